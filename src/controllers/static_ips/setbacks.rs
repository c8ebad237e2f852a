//! What failed assignments hold back, and for how long.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use nodeaddr_core::{
    backoff::Backoff,
    static_ips::{Intent, Reserved},
};
use tokio::time::Instant;

/// A failed swap on GCE costs an ephemeral address, so repeats become rare.
const LONGEST_REST: Duration = Duration::from_secs(3600);

#[derive(Default)]
struct Rest {
    backoff: Backoff,
    until: Option<Instant>,
}

impl Rest {
    fn extend(&mut self, first: Duration) {
        self.until = Some(Instant::now() + self.backoff.fail_within(first, LONGEST_REST));
    }

    fn lasts(&self) -> bool {
        self.until.is_some_and(|until| Instant::now() < until)
    }
}

#[derive(Default)]
pub struct Setbacks {
    /// By slot, with the last failure's message.
    slots: BTreeMap<String, (Rest, String)>,
    addresses: BTreeSet<String>,
    /// Swaps on running Nodes that failed in a row.
    swaps: Rest,
}

impl Setbacks {
    pub fn failed(&mut self, intent: &Intent, message: String, on_running_node: bool, first_rest: Duration) {
        let (rest, last_message) = self.slots.entry(intent.slot.clone()).or_default();
        rest.extend(first_rest);
        *last_message = message;
        self.addresses.insert(intent.address_id.clone());
        if on_running_node {
            self.swaps.extend(first_rest);
        }
    }

    /// Says more about a slot's failure, without counting another.
    pub fn add_to_message(&mut self, slot: &str, more: &str) {
        let (_, message) = self.slots.entry(slot.into()).or_default();
        *message = if message.is_empty() { more.into() } else { format!("{message}; {more}") };
    }

    pub fn succeeded(&mut self, slot: &str, on_running_node: bool) {
        self.slots.remove(slot);
        if on_running_node {
            self.swaps.backoff = Backoff::default();
        }
    }

    /// Drops what is about addresses that are gone, and about failures long past.
    pub fn prune(&mut self, addresses: &[Reserved], has_job: impl Fn(&str) -> bool) {
        let is_recent = |rest: &Rest| rest.until.is_some_and(|until| until.elapsed() < LONGEST_REST);
        self.slots.retain(|slot, (rest, _)| is_recent(rest) || has_job(slot));
        self.addresses.retain(|id| addresses.iter().any(|address| address.id == *id));
    }

    /// The slots that rest, or whose failed assignment is still being undone.
    pub fn failures(&self, has_job: impl Fn(&str) -> bool) -> BTreeMap<&str, &str> {
        let current = self.slots.iter().filter(|(slot, (rest, _))| rest.lasts() || has_job(slot));
        current.map(|(slot, (_, message))| (slot.as_str(), message.as_str())).collect()
    }

    /// Whether the slot's last assignment failed, even if the rest after that is over.
    pub fn has_failed(&self, slot: &str) -> bool {
        self.slots.contains_key(slot)
    }

    pub fn suspect_addresses(&self) -> BTreeSet<&str> {
        self.addresses.iter().map(String::as_str).collect()
    }

    pub fn spares_running_nodes(&self) -> bool {
        self.swaps.lasts()
    }
}
