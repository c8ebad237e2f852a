//! The guard against renumbering: one valid but wrong setting must not move many primary IPs.
//!
//! Its verdict is worked out anew each time from the Nodes and the last good answers, so no restart,
//! reload or failed lookup can reset it.

use std::net::IpAddr;

use nodeaddr_core::Instance;
use serde::Serialize;

use super::{
    addresses::{AddressPolicy, Ordered},
    node::{Node, NodeAddress, primary_ip},
    problem::{Problem, Reason},
};

const DEFAULT_LIMIT: usize = 5;
/// The default limit grows to one in this many Ready Nodes.
const DEFAULT_SHARE: usize = 20;

#[derive(Clone, Copy, Debug, Default)]
pub struct MovePolicy {
    pub allow_all: bool,
    /// `None` means max(5, 5% of the Ready Nodes).
    pub limit: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct PrimaryMove {
    pub from: IpAddr,
    pub to: IpAddr,
    /// The Node is initialized and its instance still holds `from`, so only a setting or a rule asks for it.
    pub voluntary: bool,
    pub held: bool,
}

/// The move, if any, that writing `list` would be.
pub fn find(node: &Node, instance: &Instance, list: &[NodeAddress], policy: &AddressPolicy) -> Option<PrimaryMove> {
    let from = primary_ip(&node.addresses)?;
    let to = primary_ip(list)?;
    let still_usable = instance.holds(from) || policy.in_overlay(from);
    (from != to).then_some(PrimaryMove { from, to, voluntary: node.is_initialized() && still_usable, held: false })
}

/// A count over the initialized Nodes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub ready: usize,
    /// Nodes that would make a voluntary move, or have just made one.
    pub moving: usize,
    /// Nodes that might, as their answers have yet to come.
    pub awaited: usize,
    /// Nodes that might, as their instances cannot be read.
    pub unreadable: usize,
}

/// What the guard says of the voluntary moves that were counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Guard {
    /// The move has not been counted yet, or answers that could tip the count are on their way.
    #[default]
    Counting,
    /// Instances that cannot be read could tip the count.
    Blind,
    OverLimit,
    Open,
}

impl Tally {
    /// Moves go ahead only if they stay within the limit whatever the cloud says of the rest.
    pub fn judge(&self, policy: MovePolicy) -> Guard {
        let limit = policy.limit.unwrap_or((self.ready / DEFAULT_SHARE).max(DEFAULT_LIMIT));
        if self.moving > limit {
            Guard::OverLimit
        } else if self.moving + self.unreadable > limit {
            Guard::Blind
        } else if self.moving + self.unreadable + self.awaited > limit {
            Guard::Counting
        } else {
            Guard::Open
        }
    }
}

pub enum Passage {
    Go,
    /// Until the guard has finished counting.
    Wait,
    Held(Problem),
}

/// Whether one Node's move passes the guard.
pub fn pass(node: &Node, wanted: PrimaryMove, ordered: &Ordered, guard: Guard, policy: MovePolicy) -> Passage {
    if !wanted.voluntary || policy.allow_all {
        return Passage::Go;
    }
    let PrimaryMove { from, to, .. } = wanted;
    let cause = ordered.why_displaced(from, to);
    let held = |why: &str| {
        Problem::new(
            Reason::PrimaryIPMoveHeld,
            format!("the primary IP would move from {from} to {to} ({cause}), {why}"),
        )
    };
    let over_limit = held(&match policy.limit {
        Some(limit) => format!("which is held as more Nodes would move than --primary-ip-move-limit={limit} allows"),
        None => "which is held as more than 5 Nodes, and 5% of the Ready ones, would move".into(),
    });
    // The message names the move, its cause and the limit. While the Node shows it, none of them has
    // changed, so the move stays held although the other Nodes that counted may have left.
    if node.reported(Reason::PrimaryIPMoveHeld) == Some(&over_limit.message) {
        return Passage::Held(over_limit);
    }
    match guard {
        Guard::Open => Passage::Go,
        Guard::Counting => Passage::Wait,
        Guard::Blind => Passage::Held(held("which waits until the cloud tells how many other Nodes would move too")),
        Guard::OverLimit => Passage::Held(over_limit),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(ready: usize, moving: usize, limit: Option<usize>) -> Guard {
        Tally { ready, moving, ..Tally::default() }.judge(MovePolicy { limit, allow_all: false })
    }

    #[test]
    fn the_default_limit_is_five_or_five_percent() {
        assert_eq!([judge(5, 5, None), judge(200, 10, None)], [Guard::Open; 2]);
        assert_eq!([judge(6, 6, None), judge(200, 11, None)], [Guard::OverLimit; 2]);
    }

    #[test]
    fn a_limit_replaces_the_default_and_zero_holds_every_move() {
        assert_eq!([judge(200, 2, Some(1)), judge(3, 1, Some(0))], [Guard::OverLimit; 2]);
        assert_eq!(judge(20, 20, Some(20)), Guard::Open);
    }

    #[test]
    fn no_move_goes_while_unanswered_nodes_could_tip_the_count() {
        let one_move = Tally { ready: 16, moving: 1, ..Tally::default() };
        assert_eq!(Tally { awaited: 5, ..one_move }.judge(MovePolicy::default()), Guard::Counting);
        assert_eq!(Tally { unreadable: 5, ..one_move }.judge(MovePolicy::default()), Guard::Blind);
        assert_eq!(Tally { unreadable: 2, awaited: 2, ..one_move }.judge(MovePolicy::default()), Guard::Open);
    }
}
