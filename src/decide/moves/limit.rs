//! `--primary-ip-move-limit`: it approves held moves while there are few. Nothing else depends on a count.

use jiff::{SignedDuration, Timestamp};

use super::record::{HeldMove, Move, Permit};
use crate::decide::{node::Node, problem::Reason};

/// A move counts for this long after it was made, so that a cause which reaches Node after Node is held too.
const COUNTS_FOR: SignedDuration = SignedDuration::from_mins(10);

/// What the limit has said of one move.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ruling {
    pub change: Move,
    pub is_covered: bool,
}

/// Whether the limit covers the moves. `None` while the Nodes that are `unread` could tip the count.
pub fn covers(limit: usize, moving: usize, unread: usize) -> Option<bool> {
    if moving > limit { Some(false) } else { (moving + unread <= limit).then_some(true) }
}

/// Until when the Node's last move counts.
pub fn counts_until(node: &Node) -> Option<Timestamp> {
    let last = node.last_move.as_ref().filter(|last| last.allowed_by != Permit::Forced)?;
    last.when.checked_add(COUNTS_FOR).ok()
}

/// The limit, no lower than this one, that the Node's move was found to be over.
pub fn found_over(node: &Node, change: &Move, limit: usize) -> Option<usize> {
    match node.held_move.as_deref() {
        Some(HeldMove { change: held, over_limit }) => over_limit.filter(|over| held == change && *over >= limit),
        // Stored format 2 has a hold in the condition alone.
        None => node.reported(Reason::PrimaryIPMoveHeld).map(|_| limit),
    }
}
