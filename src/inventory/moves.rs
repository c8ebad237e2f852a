//! Counting the Nodes for `--primary-ip-move-limit`.

use std::collections::BTreeSet;

use nodeaddr_core::Lookup;
use tokio::time::Instant;

use super::{entry::Entry, nodes::Inventory};
use crate::decide::{moves::limit, node::Uid};

/// Whether the limit covers the move of `mover`. `None` until enough is known of the other Nodes.
///
/// `moving` would move or just have. A cause in the cloud that showed at `since` may reach any Node not read since.
pub fn limit_covers(
    inventory: &Inventory<'_>,
    mover: &Entry,
    since: Option<Instant>,
    moving: &BTreeSet<Uid>,
    is_undecided: impl Fn(&Uid) -> bool,
) -> Option<bool> {
    let may_move_too = |entry: &&Entry| {
        let Entry { node, answers, scope, .. } = entry;
        let counts = node.is_initialized() && !node.paused && inventory.policy_of(entry).manages(node);
        let is_read = answers.last_found.as_ref().is_some_and(|found| since.is_none_or(|at| found.asked_at >= at));
        let may_be_partial = || !answers.absences().is_empty();
        let was_seen = answers.last_found.is_some() || node.account.is_some();
        let is_elsewhere = scope.as_ref().is_some_and(|scope| !mover.is_in(scope));
        let is_open = match &answers.latest {
            None | Some(Lookup::Found(_)) => !is_read || is_undecided(&node.uid),
            Some(Lookup::OutOfScope(_)) => false,
            // Of a Ready Node that is ours, "not found" is probably false.
            Some(Lookup::Gone(_)) if !node.ready || !was_seen => false,
            // One scope's outage holds no other's moves.
            Some(Lookup::Gone(_) | Lookup::Unknown(_)) => (!is_read || may_be_partial()) && !is_elsewhere,
        };
        counts && is_open && !moving.contains(&node.uid)
    };
    let limit = inventory.policy.moves.limit;
    let room = limit.saturating_add(1).saturating_sub(moving.len());
    limit::covers(limit, moving.len(), inventory.entries().filter(may_move_too).take(room).count())
}
