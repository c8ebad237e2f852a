//! The approver of held moves that `--primary-ip-move-limit` covers.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use tokio::time::Instant;

use crate::{
    decide::{
        assess::{Assessment, State},
        moves::{
            Move, Permit,
            limit::{self, Ruling},
        },
        node::Uid,
    },
    inventory::{Entry, Inventory, limit_covers},
};

struct Wanted {
    change: Move,
    /// When the cloud showed the change that may have caused it.
    since: Option<Instant>,
    is_covered: Option<bool>,
}

#[derive(Default)]
pub struct MoveLimit {
    /// Moves that nothing forces, until the Node shows them.
    wanted: BTreeMap<Uid, Wanted>,
    /// Until when each move that was made counts, even if its Node leaves.
    made: BTreeMap<Uid, Timestamp>,
}

impl MoveLimit {
    pub fn ruling(&self, uid: &str) -> Option<Ruling> {
        let wanted = self.wanted.get(uid)?;
        Some(Ruling { change: wanted.change.clone(), is_covered: wanted.is_covered? })
    }

    pub fn note(&mut self, Entry { node, answers, .. }: &Entry, assessment: &Assessment) {
        self.made.extend(limit::counts_until(node).map(|until| (node.uid.clone(), until)));
        match assessment.primary_move.as_ref().filter(|it| it.permit != Some(Permit::Forced)) {
            Some(it) if self.wanted.get(&node.uid).is_some_and(|known| known.change == it.change) => {}
            Some(it) => {
                let since = answers.last_found.as_ref().and_then(|found| found.changed_at);
                self.wanted.insert(node.uid.clone(), Wanted { change: it.change.clone(), since, is_covered: None });
            }
            // A lookup that fails takes no Node out of the count.
            None if matches!(assessment.state, State::Pending | State::Unknown) => {}
            None if assessment.state == State::Gone && node.ready => {}
            None => self.forget(&node.uid),
        }
    }

    pub fn forget(&mut self, uid: &str) {
        self.wanted.remove(uid);
    }

    /// Rules on the moves that wait, and returns their Nodes.
    pub fn rule(&mut self, inventory: &Inventory<'_>, now: Timestamp, is_undecided: impl Fn(&Uid) -> bool) -> Vec<Uid> {
        self.made.retain(|_, until| now < *until);
        let moving: BTreeSet<_> = self.wanted.keys().chain(self.made.keys()).cloned().collect();
        let mut ruled = Vec::new();
        for (uid, wanted) in self.wanted.iter_mut().filter(|(_, wanted)| wanted.is_covered.is_none()) {
            let Some(mover) = inventory.get(uid) else { continue };
            wanted.is_covered = limit_covers(inventory, mover, wanted.since, &moving, &is_undecided);
            ruled.extend(wanted.is_covered.map(|_| uid.clone()));
        }
        ruled
    }
}
