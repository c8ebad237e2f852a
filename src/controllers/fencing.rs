//! The fencing controller: it gathers the evidence that an instance is off, and allows its Node to be fenced.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::replica::Replica;
use crate::{
    decide::{
        fencing::{self, Fence, FencingPolicy},
        node::Uid,
    },
    inventory::{Change, Entry, Inventory, Read},
};

/// This many fenced Nodes are each read once a monitor period. More are read less often.
const FENCED_READS_PER_PERIOD: usize = 10;

pub struct FencingController<'a> {
    replica: &'a Replica,
    /// The Nodes that are not Ready and whose instance is off, each with the verdict on the last read.
    candidates: BTreeMap<Uid, Fence>,
    fenced: BTreeSet<Uid>,
}

impl<'a> FencingController<'a> {
    pub fn new(replica: &'a Replica) -> Self {
        Self { replica, candidates: BTreeMap::new(), fenced: BTreeSet::new() }
    }

    /// A permission lapses with the answer that it rests on, so a write that had to wait needs a new read.
    pub fn verdict(&self, entry: &Entry) -> Fence {
        match self.candidates.get(&entry.node.uid) {
            Some(Fence::Now) if !self.is_confirmed(entry) => Fence::NotYet,
            verdict => verdict.copied().unwrap_or_default(),
        }
    }

    pub fn on_change(&mut self, change: &Change, inventory: &Inventory<'_>) {
        if let Change::Node(uid) | Change::Answer(uid) | Change::Removed(uid) = change {
            self.track(uid, inventory);
        }
    }

    /// Returns whether the Node needs another look.
    pub fn on_read(&mut self, Read { uid, .. }: &Read, inventory: &Inventory<'_>) -> bool {
        self.track(uid, inventory);
        let (Some(entry), Some(policy)) = (inventory.get(uid), self.policy()) else { return false };
        if !self.candidates.contains_key(uid) || !self.is_confirmed(entry) {
            return false;
        }
        let mut recent = self.replica.fencings.borrow_mut();
        let has_room = recent.has(uid) || recent.try_add(uid.clone(), policy.limit(inventory.entries().len()));
        self.candidates.insert(uid.clone(), if has_room { Fence::Now } else { Fence::OverLimit });
        true
    }

    /// Keeps reading: a candidate to see that it stays off, and a fenced one to see it return.
    pub fn on_tick(&mut self, inventory: &mut Inventory<'_>) {
        let monitor = inventory.policy.periods.monitor;
        let rounds = |count: usize| count.div_ceil(FENCED_READS_PER_PERIOD).max(1) as u32;
        let mut withheld = 0;
        for (uid, verdict) in &self.candidates {
            withheld += usize::from(*verdict == Fence::OverLimit);
            let evidence = inventory.get(uid).and_then(|entry| entry.answers.evidence_of_stop());
            let grace_left = self.policy().zip(evidence).map(|(it, seen)| it.grace_period.saturating_sub(seen.off_for));
            let period = match grace_left {
                Some(left) if !left.is_zero() => monitor.min(left),
                _ => monitor * rounds(withheld),
            };
            read_every(period, uid, inventory);
        }
        for uid in &self.fenced {
            read_every(monitor * rounds(self.fenced.len()), uid, inventory);
        }
        self.replica.metrics.fenced_nodes.set(self.fenced.len() as i64);
        self.replica.metrics.fencings_withheld.set(withheld as i64);
    }

    fn policy(&self) -> Option<FencingPolicy> {
        self.replica.options.fencing
    }

    fn is_confirmed(&self, entry: &Entry) -> bool {
        self.policy().zip(entry.answers.evidence_of_stop()).is_some_and(|(policy, seen)| policy.is_confirmed(seen))
    }

    fn track(&mut self, uid: &Uid, inventory: &Inventory<'_>) {
        let entry = inventory.get(uid);
        let is_candidate = |it: &Entry| {
            let is_down = it.node.provider_id.is_some() && fencing::is_candidate(&it.node, it.answers.power());
            is_down && !inventory.identity(it).may_be_elsewhere(&it.node)
        };
        if self.policy().is_some() && entry.is_some_and(is_candidate) {
            self.candidates.entry(uid.clone()).or_default();
        } else {
            self.candidates.remove(uid);
        }
        if entry.is_some_and(|entry| entry.node.is_fenced()) {
            self.fenced.insert(uid.clone());
        } else {
            self.fenced.remove(uid);
        }
    }
}

/// A lookup that fails is left to its own retries.
fn read_every(period: Duration, uid: &Uid, inventory: &mut Inventory<'_>) {
    let last = inventory.get(uid).and_then(|entry| entry.answers.found());
    if last.is_some_and(|found| found.asked_at.elapsed() >= period) && !inventory.sync.is_reading(uid) {
        inventory.sync.read_after(uid, Duration::ZERO);
    }
}
