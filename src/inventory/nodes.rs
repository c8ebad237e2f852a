//! Taking in what the watch and the sync manager report.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem::discriminant,
    time::Duration,
};

use nodeaddr_core::Lookup;
use tokio::time::Instant;
use tracing::{info, warn};

use super::{answers::Answers, entry::Entry};
use crate::{
    decide::{
        assess::Snapshot,
        deletion::Accounts,
        node::{Node, Uid},
        patch::NodePatch,
        policy::Policy,
    },
    sync::{Answer, SyncManager},
};

/// An outage fails every Node alike, so it is logged once in this long.
const CLOUD_WARNING_PERIOD: Duration = Duration::from_secs(10);

pub enum Change {
    /// It needs another look.
    Node(Uid),
    /// Only its resourceVersion is new.
    Heartbeat(Uid),
    /// The cloud says something new of it.
    Answer(Uid),
    Removed(Uid),
    /// Somebody else has changed its addresses.
    ForeignAddresses,
    /// Its instance was created anew under the same name.
    Recreated(Uid),
}

/// That an answer has come, whatever it said.
pub struct Read {
    pub uid: Uid,
    pub asked_at: Instant,
    pub direct: bool,
}

pub struct Inventory<'a> {
    pub policy: &'a Policy,
    /// For asking about a Node out of turn.
    pub sync: SyncManager,
    entries: BTreeMap<Uid, Box<Entry>>,
    by_instance: BTreeMap<String, Vec<Uid>>,
    accounts: Accounts,
    listing: u32,
    listed: bool,
    revision: u64,
    changes: Vec<Change>,
    last_cloud_warning: Option<Instant>,
}

impl<'a> Inventory<'a> {
    pub fn new(policy: &'a Policy, sync: SyncManager) -> Self {
        Self {
            policy,
            sync,
            entries: BTreeMap::new(),
            by_instance: BTreeMap::new(),
            accounts: Accounts::new(),
            listing: 0,
            listed: false,
            revision: 0,
            changes: Vec::new(),
            last_cloud_warning: None,
        }
    }

    /// Whether the first list is complete. Nothing is looked up or written before.
    pub fn is_listed(&self) -> bool {
        self.listed
    }

    /// Grows with every answer and every change but a heartbeat.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn get(&self, uid: &str) -> Option<&Entry> {
        self.entries.get(uid).map(|entry| &**entry)
    }

    /// This is a search, for what is rare. Anything that happens to every Node goes by UID.
    pub fn named(&self, name: &str) -> Option<&Entry> {
        self.entries().find(|entry| entry.node.name == name)
    }

    pub fn entries(&self) -> impl ExactSizeIterator<Item = &Entry> {
        self.entries.values().map(|entry| &**entry)
    }

    pub fn snapshot<'s>(&'s self, entry: &'s Entry) -> Snapshot<'s> {
        Snapshot {
            missing_for: entry.answers.missing_for(),
            absences: entry.answers.absences(),
            rival: self.rival(entry),
            ..Snapshot::new(&entry.node, entry.answers.latest.as_ref(), &self.accounts)
        }
    }

    /// What has happened since the last call.
    pub fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }

    pub fn begin_listing(&mut self) {
        self.listing += 1;
    }

    pub fn end_listing(&mut self) {
        let left = self.entries().filter(|entry| entry.listing != self.listing);
        for uid in left.map(|entry| entry.node.uid.clone()).collect::<Vec<_>>() {
            self.remove(&uid);
        }
        self.listed = true;
        self.revision += 1;
    }

    pub fn apply(&mut self, node: Node) {
        let uid = node.uid.clone();
        let Some(entry) = self.entries.get_mut(&uid) else {
            self.entries.insert(uid.clone(), Box::new(Entry::new(node, self.listing)));
            return self.node_changed(&uid);
        };
        entry.listing = self.listing;
        entry.node.resource_version.clone_from(&node.resource_version);
        if entry.node == node {
            return self.changes.push(Change::Heartbeat(uid));
        }
        let update = entry.update(node);
        let in_scope = !matches!(entry.answers.latest, Some(Lookup::OutOfScope(_)));
        let is_ours = self.policy.controllers.nodes && in_scope && self.policy.manages(&entry.node);
        let is_foreign = update.foreign_addresses && is_ours;
        if is_foreign {
            self.changes.push(Change::ForeignAddresses);
        }
        // Whoever changed the list may know something newer, so the instance is read before any repair.
        if update.outdates_answers || is_foreign {
            self.edit_answers(&uid, |answers, _| answers.discard_latest());
            self.sync.start_over(&uid);
        }
        self.node_changed(&uid);
    }

    pub fn remove(&mut self, uid: &Uid) {
        if !self.entries.contains_key(uid) {
            return;
        }
        self.sync.forget(uid);
        self.edit_answers(uid, |answers, _| answers.discard_latest());
        self.index(uid, None);
        self.entries.remove(uid);
        self.revision += 1;
        self.changes.push(Change::Removed(uid.clone()));
    }

    /// Runs lookups until an answer comes, and records it. Cancel-safe.
    pub async fn next_answer(&mut self) -> Read {
        let answer = self.sync.next().await;
        let read = Read { uid: answer.uid.clone(), asked_at: answer.asked_at, direct: answer.direct };
        self.revision += 1;
        self.report(&answer);
        if self.edit_answers(&read.uid, |answers, node| answers.record(node, answer)) == Some(true) {
            self.reindex(&read.uid);
            self.changes.push(Change::Answer(read.uid.clone()));
        } else if self.get(&read.uid).is_some_and(|entry| entry.answers.lacks_something()) {
            self.changes.push(Change::Node(read.uid.clone()));
        }
        read
    }

    /// A patch is on its way. Its echo is no foreign change, and no other Node may take its instance.
    pub fn expect(&mut self, uid: &str, patch: &NodePatch) {
        let Some(entry) = self.entries.get_mut(uid) else { return };
        entry.binding |= patch.provider_id.is_some();
        if patch.addresses.is_some() {
            entry.written.clone_from(&patch.addresses);
        }
    }

    fn node_changed(&mut self, uid: &Uid) {
        let Some(entry) = self.entries.get_mut(uid) else { return };
        let node = &entry.node;
        if self.policy.manages(node) {
            self.sync.want(uid, self.policy.query(node), self.policy.controllers.lifecycle && !node.ready);
            entry.answers.compare(node);
        } else {
            self.sync.forget(uid);
            self.edit_answers(uid, |answers, _| *answers = Answers::new());
        }
        self.reindex(uid);
        self.revision += 1;
        self.changes.push(Change::Node(uid.clone()));
    }

    /// Changes a Node's answers, and keeps the count of accounts in step.
    fn edit_answers<T>(&mut self, uid: &str, edit: impl FnOnce(&mut Answers, &Node) -> T) -> Option<T> {
        let entry = self.entries.get_mut(uid)?;
        let before = entry.answers.latest.as_ref().and_then(Lookup::instance).cloned();
        let result = edit(&mut entry.answers, &entry.node);
        let before = before.as_ref().and_then(|instance| instance.account.as_ref());
        let after = entry.answers.instance().and_then(|instance| instance.account.as_ref());
        if before != after {
            if let Some(count) = before.and_then(|account| self.accounts.get_mut(account)) {
                *count -= 1;
            }
            if let Some(account) = after {
                *self.accounts.entry(account.clone()).or_default() += 1;
            }
            self.accounts.retain(|_, count| *count > 0);
        }
        Some(result)
    }

    fn reindex(&mut self, uid: &Uid) {
        let Some(entry) = self.entries.get(uid) else { return };
        let instance_id = match (&entry.node.provider_id, &entry.answers.last_found) {
            (Some(provider_id), _) => self.sync.instance_id(provider_id),
            (None, found) => found.as_ref().map(|found| found.instance.id.clone()),
        };
        self.index(uid, instance_id);
    }

    /// Files the Node under an instance, and wakes the Nodes whose rival it was or is.
    fn index(&mut self, uid: &Uid, instance_id: Option<String>) {
        let Some(entry) = self.entries.get_mut(uid) else { return };
        let former = std::mem::replace(&mut entry.instance_id, instance_id.clone());
        if former != instance_id {
            entry.binding = false;
            if let Some(id) = &former
                && let Some(nodes) = self.by_instance.get_mut(id)
            {
                nodes.retain(|other| other != uid);
                if nodes.is_empty() {
                    self.by_instance.remove(id);
                }
            }
            if let Some(id) = instance_id.clone() {
                self.by_instance.entry(id).or_insert_with(|| Vec::with_capacity(1)).push(uid.clone());
            }
        }
        let neighbours = [former, instance_id].into_iter().filter_map(|id| self.by_instance.get(&id?)).flatten();
        let unbound = |other: &&Uid| *other != uid && self.entries.get(*other).is_some_and(|it| !it.holds_instance());
        let waiting: BTreeSet<_> = neighbours.filter(unbound).cloned().collect();
        self.changes.extend(waiting.into_iter().map(Change::Node));
    }

    fn rival(&self, entry: &Entry) -> Option<&str> {
        if entry.node.provider_id.is_some() {
            return None;
        }
        let others = self.by_instance.get(entry.instance_id.as_ref()?)?.iter().filter(|uid| **uid != entry.node.uid);
        let holder = others.filter_map(|uid| self.get(uid)).find(|other| other.node.ready && other.holds_instance());
        holder.map(|other| other.node.name.as_str())
    }

    /// Tells what is worth telling of an answer that is about to be recorded.
    fn report(&mut self, Answer { uid, lookup, .. }: &Answer) {
        let Some(Entry { node, answers, .. }) = self.entries.get(uid).map(|entry| &**entry) else { return };
        let is_news = answers.latest.as_ref().map(discriminant) != Some(discriminant(lookup));
        let may_warn = self.last_cloud_warning.is_none_or(|at| at.elapsed() >= CLOUD_WARNING_PERIOD);
        match lookup {
            Lookup::Found(instance) => {
                let earlier = answers.last_found.as_ref().and_then(|found| found.instance.incarnation);
                if earlier.is_some() && earlier != instance.incarnation {
                    self.changes.push(Change::Recreated(uid.clone()));
                }
            }
            Lookup::Gone(how) if is_news => info!(node = node.name, ?how, "the instance is gone"),
            Lookup::OutOfScope(why) if is_news => info!(node = node.name, why, "leaving the Node alone"),
            // A miss by name is reported on the Node itself.
            Lookup::Unknown(error) if node.provider_id.is_none() && error.is_miss() => {}
            Lookup::Unknown(error) if may_warn => {
                warn!(node = node.name, %error, "cannot read the instance; addresses stay as they are");
                self.last_cloud_warning = Some(Instant::now());
            }
            _ => {}
        }
    }
}
