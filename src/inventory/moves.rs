//! Counting, for the guard against renumbering, how many primary IPs would move.

use nodeaddr_core::Lookup;
use tokio::time::Instant;

use super::{entry::Entry, nodes::Inventory};
use crate::decide::{
    addresses::order,
    moves::{self, Tally},
    node::Uid,
    policy::Policy,
};

pub struct MoveCount {
    /// The Nodes that would make a voluntary move.
    pub movers: Vec<Uid>,
    pub tally: Tally,
}

/// It goes by the last good answers, so a failed lookup takes no Node out of the count.
/// `has_moved` says which Nodes made such a move a short while ago.
pub fn count_moves(inventory: &Inventory<'_>, has_moved: impl Fn(&Uid) -> bool) -> MoveCount {
    let policy = inventory.policy;
    let counts = |entry: &&Entry| entry.node.is_initialized() && !entry.node.paused && policy.manages(&entry.node);
    let (movers, others): (Vec<_>, Vec<_>) = inventory.entries().filter(counts).partition(|it| would_move(it, policy));

    // If a change in the cloud caused a move, answers from before it say nothing about the other Nodes.
    let changed_at = movers.iter().filter_map(|entry| entry.answers.last_found.as_ref()?.changed_at).max();
    let ready = inventory.entries().filter(|entry| entry.node.ready).count();
    let mut tally = Tally { ready, moving: movers.len(), ..Tally::default() };
    for entry in others {
        if has_moved(&entry.node.uid) {
            tally.moving += 1;
        } else if !is_known_to_stay(entry, changed_at, policy) {
            match &entry.answers.latest {
                None | Some(Lookup::Found(_)) => tally.awaited += 1,
                Some(_) => tally.unreadable += 1,
            }
        }
    }
    MoveCount { movers: movers.into_iter().map(|entry| entry.node.uid.clone()).collect(), tally }
}

fn would_move(Entry { node, answers, .. }: &Entry, policy: &Policy) -> bool {
    let Some(found) = &answers.last_found else { return false };
    let Ok(list) = order(node, &found.instance, &policy.addresses).list else { return false };
    moves::find(node, &found.instance, &list, &policy.addresses).is_some_and(|wanted| wanted.voluntary)
}

/// For a Node that no answer moves.
fn is_known_to_stay(Entry { node, answers, .. }: &Entry, changed_at: Option<Instant>, policy: &Policy) -> bool {
    let never_seen = answers.last_found.is_none() && node.account.is_none();
    match (&answers.latest, &answers.last_found) {
        (Some(Lookup::OutOfScope(_)), _) => true,
        // Of a Ready Node that is ours, "not found" is probably false.
        (Some(Lookup::Gone(_)), _) if !node.ready || never_seen => true,
        (_, Some(found)) => {
            let may_be_partial =
                answers.absences().iter().any(|it| it.lasted < policy.loss_confirmed_after(it.disputed));
            !may_be_partial && changed_at.is_none_or(|at| found.asked_at >= at)
        }
        (_, None) => false,
    }
}
