//! The lifecycle controller: it gathers the evidence that an instance is gone, and deletes its Node.

use std::{collections::BTreeMap, sync::Arc};

use tokio::time::Instant;

use super::replica::Replica;
use crate::{
    cluster::{
        error::Error,
        events::Events,
        write_queue::{Kind, WriteQueue},
        writer::{Action, NodeWrite, Written},
    },
    decide::{
        assess::assess,
        deletion::{self, Cause, Evidence, Step, Withheld},
        node::Uid,
        scopes::{Scope, ScopeName},
    },
    inventory::{Change, Entry, Inventory, Read},
    telemetry::metrics::set_each,
};

/// How many other instances are read to find one witness.
const WITNESS_READS: usize = 3;

/// A direct read that found an instance, and so shows that the credentials reach its account.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Witness {
    asked_at: Instant,
    answered_at: Instant,
}

/// A Node whose instance is missing.
#[derive(Default)]
struct Suspect {
    withheld: Option<Withheld>,
    /// The witness after which the confirming read was asked for.
    witness: Option<Witness>,
    /// The writer has its deletion, or has had it.
    submitted: bool,
    deletion_failed: bool,
}

pub struct LifecycleController<'a> {
    replica: &'a Replica,
    suspects: BTreeMap<Uid, Suspect>,
    /// The latest in each scope and account. One says nothing about another scope's credentials.
    witnesses: BTreeMap<(ScopeName, String), Witness>,
    deletions_in_flight: usize,
    gauges_are_zero: bool,
}

impl<'a> LifecycleController<'a> {
    pub fn new(replica: &'a Replica) -> Self {
        Self {
            replica,
            suspects: BTreeMap::new(),
            witnesses: BTreeMap::new(),
            deletions_in_flight: 0,
            gauges_are_zero: true,
        }
    }

    pub fn withheld(&self, uid: &str) -> Option<Withheld> {
        self.suspects.get(uid)?.withheld
    }

    pub fn on_change(&mut self, change: &Change, inventory: &Inventory<'_>) {
        let (Change::Node(uid) | Change::Answer(uid) | Change::Removed(uid)) = change else { return };
        if inventory.get(uid).is_some_and(|entry| entry.answers.missing.is_some() && !entry.node.ready) {
            self.suspects.entry(uid.clone()).or_default();
        } else if let Some(suspect) = self.suspects.remove(uid)
            && suspect.deletion_failed
            && matches!(change, Change::Removed(_))
        {
            self.count_deletion(uid);
        }
    }

    pub fn on_read(&mut self, read: &Read, inventory: &Inventory<'_>) {
        if !read.direct || self.suspects.is_empty() {
            return;
        }
        let Some(entry) = inventory.get(&read.uid) else { return };
        let (Some(scope), Some(account)) = (&entry.scope, account_found_in(entry)) else { return };
        let witness = Witness { asked_at: read.asked_at, answered_at: Instant::now() };
        let latest = self.witnesses.entry((scope.name.clone(), account.into())).or_insert(witness);
        *latest = witness.max(*latest);
    }

    /// Takes each suspect's next step. Returns the Nodes that now stay for another reason than before.
    pub fn judge(
        &mut self,
        inventory: &mut Inventory<'_>,
        writes: &mut WriteQueue<'_>,
        events: &mut Events<'_>,
    ) -> Vec<Uid> {
        if self.suspects.is_empty() && self.gauges_are_zero {
            return Vec::new();
        }
        let mut allowance = self.allowance(inventory);
        let mut needs_witness = BTreeMap::new();
        let mut changed = Vec::new();
        for (uid, step) in self.next_steps(inventory) {
            let (Some(entry), Some(suspect)) = (inventory.get(&uid), self.suspects.get_mut(&uid)) else { continue };
            let mut withheld = suspect.deletion_failed.then_some(Withheld::Refused);
            let must_wait =
                suspect.submitted || writes.is_behind(&entry.node) || writes.is_backing_off(&uid, Kind::Delete);
            let mut goes_on = false;
            match step {
                Step::Wait => withheld = None,
                Step::Withhold(why) => withheld = Some(why),
                _ if must_wait => withheld = withheld.or(suspect.withheld),
                Step::Delete(Cause::Terminated) => goes_on = true,
                // The limit comes before any further read, so that Nodes over it cost no calls.
                _ if allowance > 0 => {
                    allowance -= 1;
                    goes_on = true;
                }
                // A deletion in flight may yet be refused, and so not count.
                _ if self.deletions_in_flight > 0 => withheld = suspect.withheld,
                _ => withheld = withheld.or(Some(Withheld::Limit)),
            }
            if std::mem::replace(&mut suspect.withheld, withheld) != withheld {
                if let Some(why) = withheld {
                    let note = format!("The instance is gone, but the Node stays: {}", why.describe());
                    events.warning(&entry.node, "DeletionWithheld", &note);
                }
                changed.push(uid.clone());
            }
            match step {
                _ if !goes_on => {}
                Step::ReadWitness => {
                    for scope in entry.answers.said_by() {
                        let account = account_seen_in(entry).map(str::to_owned);
                        needs_witness.insert((scope.name.clone(), account), scope.clone());
                    }
                }
                Step::Delete(cause) => self.delete(entry, cause, writes),
                _ => self.read_again(&uid, step, inventory),
            }
        }
        for ((_, account), scope) in needs_witness {
            read_witnesses(&scope, account.as_deref(), inventory);
        }
        self.update_gauges();
        changed
    }

    pub fn on_written(&mut self, Written { write, result, .. }: &Written, events: &mut Events<'_>) {
        let NodeWrite { node, action: Action::Delete(cause) } = write else { return };
        self.deletions_in_flight -= 1;
        let Err(error) = result else {
            self.replica.metrics.deletions.with_label_values(&[<&str>::from(cause)]).inc();
            return events.normal(node, "NodeDeleted", &format!("Deleted the Node, as {}", cause.describe()));
        };
        let had_no_effect =
            matches!(error, Error::Conflict | Error::NotFound | Error::Refused(_) | Error::Throttled(_));
        let suspect = self.suspects.get_mut(&node.uid);
        // Only deletions count. If only the reply was lost, the Node has left, or counts when it does.
        if had_no_effect || suspect.is_some() {
            self.replica.deletions.borrow_mut().remove(&node.uid);
        }
        if let Some(suspect) = suspect {
            suspect.submitted = false;
            suspect.deletion_failed |= matches!(error, Error::Refused(_)) || !had_no_effect;
        }
    }

    fn count_deletion(&self, uid: &Uid) {
        let mut recent = self.replica.deletions.borrow_mut();
        recent.remove(uid);
        recent.add(uid.clone());
    }

    fn allowance(&self, inventory: &Inventory<'_>) -> usize {
        let recent = self.replica.deletions.borrow().count();
        inventory.policy.deletion.allowance(inventory.entries().len(), recent)
    }

    /// Those that have been missing longest come first, and those whose deletion has failed last.
    fn next_steps(&self, inventory: &Inventory<'_>) -> Vec<(Uid, Step)> {
        let mut steps = Vec::new();
        for (uid, suspect) in &self.suspects {
            let Some(entry) = inventory.get(uid) else { continue };
            let step = self.next_step(entry, suspect, inventory).unwrap_or(Step::Wait);
            steps.push((suspect.deletion_failed, entry.answers.missing.map(|it| it.since), uid.clone(), step));
        }
        steps.sort_by_key(|(failed, since, ..)| (*failed, *since));
        steps.into_iter().map(|(.., uid, step)| (uid, step)).collect()
    }

    fn next_step(&self, entry: &Entry, suspect: &Suspect, inventory: &Inventory<'_>) -> Option<Step> {
        let outlook = assess(&inventory.snapshot(entry), inventory.policy_of(entry)).deletion?;
        let missing = entry.answers.missing?;
        let began = |witness: Witness| witness.asked_at - missing.since;
        let evidence = Evidence {
            gone: deletion::absence(entry.answers.latest.as_ref()?)?,
            now: missing.since.elapsed(),
            reads: missing.reads,
            witness: self.latest_witness(entry).map(began),
            witness_before_answer: suspect.witness.filter(|it| it.answered_at <= missing.last_asked_at).map(began),
        };
        Some(deletion::next_step(outlook, &evidence, &inventory.policy.deletion))
    }

    /// Each scope that says "not found" needs one, and the oldest counts. For an orphan, any account will do.
    fn latest_witness(&self, entry: &Entry) -> Option<Witness> {
        let seen_in = account_seen_in(entry);
        let latest_in = |scope: &Arc<Scope>| {
            let fits =
                |(name, account): &(ScopeName, String)| *name == scope.name && seen_in.is_none_or(|it| it == account);
            self.witnesses.iter().filter(|(key, _)| fits(key)).map(|(_, witness)| *witness).max()
        };
        entry.answers.said_by().iter().map(latest_in).min().flatten()
    }

    fn read_again(&mut self, uid: &Uid, step: Step, inventory: &mut Inventory<'_>) {
        let Some(entry) = inventory.get(uid).filter(|_| !inventory.sync.is_reading(uid)) else { return };
        // Reads in quick succession would all meet the same passing fault.
        let monitor = inventory.policy.periods.monitor;
        if step == Step::ReadAgain && entry.answers.missing.is_some_and(|it| it.last_asked_at.elapsed() < monitor) {
            return;
        }
        let witness = self.latest_witness(entry);
        if let Some(suspect) = self.suspects.get_mut(uid) {
            suspect.witness = witness;
        }
        inventory.sync.read_now(uid);
    }

    fn delete(&mut self, entry: &Entry, cause: Cause, writes: &mut WriteQueue<'_>) {
        let uid = &entry.node.uid;
        let Some(suspect) = self.suspects.get_mut(uid).filter(|_| writes.has_slot(writes.attempt(uid))) else { return };
        suspect.submitted = true;
        if !writes.submit(NodeWrite { node: entry.node.clone(), action: Action::Delete(cause) }) {
            return;
        }
        self.deletions_in_flight += 1;
        if cause != Cause::Terminated {
            self.count_deletion(uid);
        }
    }

    fn update_gauges(&mut self) {
        let count = |why| self.suspects.values().filter(|suspect| suspect.withheld == Some(why)).count();
        set_each::<Withheld>(&self.replica.metrics.deletions_withheld, count);
        self.gauges_are_zero = self.suspects.is_empty();
    }
}

fn account_found_in(entry: &Entry) -> Option<&str> {
    entry.answers.instance()?.account.as_deref()
}

/// A Node without a providerID was never seen, whatever its annotation says.
fn account_seen_in(entry: &Entry) -> Option<&str> {
    entry.node.provider_id.as_ref().and(entry.node.account.as_deref())
}

/// Reads a few of the scope's instances that were last found in `account`, or in any. Those of Ready Nodes come first.
fn read_witnesses(scope: &Arc<Scope>, account: Option<&str>, inventory: &mut Inventory<'_>) {
    let in_account = |entry: &&Entry| account_found_in(entry).is_some_and(|found| account.is_none_or(|it| it == found));
    let in_scope = |entry: &&Entry| entry.is_in(scope);
    let candidates =
        |ready| inventory.entries().filter(in_scope).filter(in_account).filter(move |entry| entry.node.ready == ready);
    let chosen = candidates(true).chain(candidates(false)).take(WITNESS_READS).map(|entry| entry.node.uid.clone());
    for uid in chosen.collect::<Vec<_>>() {
        if !inventory.sync.is_reading(&uid) {
            inventory.sync.read_now(&uid);
        }
    }
}
