//! The one scheduler of writes to Nodes: how many go at once, and when a failed one may be tried again.
//!
//! It never repeats a write. It says when the Node is due, and the write is then decided anew.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use nodeaddr_core::backoff::Backoff;
use tokio::time::{Instant, sleep_until};
use tracing::warn;

use super::{
    error::Error,
    writer::{Action, NodeWrite, Writer, Written},
};
use crate::decide::{
    node::{ByUid, Node, Uid},
    patch::NodePatch,
};

/// How long a write waits for the watch to show it before the Node is assessed again anyway.
const WATCH_PATIENCE: Duration = Duration::from_secs(30);
/// A write that takes longer is probably held by a webhook, and gives up its slot.
const SLOW_AFTER: Duration = Duration::from_secs(2);
/// With the slow ones, this many times the slots can be in flight.
const OVERCOMMIT: usize = 8;

/// Each kind fails and backs off alone: a refused list must not keep the condition from saying so.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Patch,
    Condition,
    Delete,
}

impl Kind {
    pub fn of(patch: &NodePatch) -> Self {
        let condition_alone = NodePatch { condition: patch.condition.clone(), ..NodePatch::default() };
        if *patch == condition_alone { Self::Condition } else { Self::Patch }
    }

    fn of_action(action: &Action) -> Self {
        match action {
            Action::Patch(patch) => Self::of(patch),
            Action::Delete(_) => Self::Delete,
        }
    }
}

/// Retries have slots of their own, so that Nodes which keep failing hold up no others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attempt {
    First,
    Retry,
}

pub enum Progress {
    Finished(Box<Written>),
    /// The Node's wait is over.
    Due(Uid),
    /// A slow write has given up its slot.
    SlotFreed,
}

struct Failures {
    backoff: Backoff,
    retry_at: Instant,
    refusal: Option<String>,
}

/// Why a Node cannot simply be written.
#[derive(Default)]
struct Hindrance {
    in_flight: bool,
    /// These resourceVersions are known to be past, so the Node waits for the watch to bring a newer one.
    past_versions: Vec<String>,
    watch_deadline: Option<Instant>,
    /// The end of a pause that the API server asked for.
    throttled_until: Option<Instant>,
    failures: BTreeMap<Kind, Failures>,
}

#[derive(Default)]
struct Lane {
    in_flight: usize,
    /// The writes that still hold a slot, by when they lose it.
    holding_slots: BTreeSet<(Instant, Uid)>,
}

pub struct WriteQueue<'a> {
    writer: &'a dyn Writer,
    slots: usize,
    in_flight: FuturesUnordered<LocalBoxFuture<'a, (Attempt, Instant, Written)>>,
    /// By attempt.
    lanes: [Lane; 2],
    hindrances: ByUid<Hindrance>,
    timers: BTreeSet<(Instant, Uid)>,
}

impl<'a> WriteQueue<'a> {
    pub fn new(writer: &'a dyn Writer, slots: usize) -> Self {
        Self {
            writer,
            slots,
            in_flight: FuturesUnordered::new(),
            lanes: Default::default(),
            hindrances: ByUid::default(),
            timers: BTreeSet::new(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.lanes[Attempt::First as usize].holding_slots.is_empty()
    }

    pub fn has_slot(&self, attempt: Attempt) -> bool {
        let lane = &self.lanes[attempt as usize];
        lane.holding_slots.len() < self.slots && lane.in_flight < self.slots * OVERCOMMIT
    }

    /// What the Node's next write would be.
    pub fn attempt(&self, uid: &str) -> Attempt {
        let has_failed = self.hindrances.get(uid).is_some_and(|it| !it.failures.is_empty());
        if has_failed { Attempt::Retry } else { Attempt::First }
    }

    /// Whether the Node waits for anything. If not, a new resourceVersion alone changes nothing for it.
    pub fn is_waiting(&self, uid: &str) -> bool {
        self.hindrances.contains_key(uid)
    }

    /// Whether this view of the Node may be from before a write, and so is no ground for a decision.
    pub fn is_behind(&self, node: &Node) -> bool {
        self.hindrances.get(&node.uid).is_some_and(|it| {
            let awaits_watch = it.watch_deadline.is_some_and(|deadline| Instant::now() < deadline);
            it.in_flight || awaits_watch && it.past_versions.contains(&node.resource_version)
        })
    }

    pub fn is_backing_off(&self, uid: &str, kind: Kind) -> bool {
        self.hindrances.get(uid).is_some_and(|it| {
            let retry_at = it.failures.get(&kind).map(|failures| failures.retry_at);
            retry_at.max(it.throttled_until).is_some_and(|at| Instant::now() < at)
        })
    }

    /// The API server's reason, if it has refused this kind of write since the last success.
    pub fn refusal(&self, uid: &str, kind: Kind) -> Option<&str> {
        self.hindrances.get(uid)?.failures.get(&kind)?.refusal.as_deref()
    }

    /// Starts the write, and returns whether there is one to wait for.
    pub fn submit(&mut self, write: NodeWrite) -> bool {
        let uid = write.node.uid.clone();
        let Some(writing) = self.writer.write_node(write) else { return false };
        let (attempt, slow_at) = (self.attempt(&uid), Instant::now() + SLOW_AFTER);
        let lane = &mut self.lanes[attempt as usize];
        lane.in_flight += 1;
        lane.holding_slots.insert((slow_at, uid.clone()));
        self.hindrances.entry(uid).or_default().in_flight = true;
        self.in_flight.push(writing.map(move |written| (attempt, slow_at, written)).boxed_local());
        true
    }

    /// Makes the Node due at a later time.
    pub fn remind(&mut self, uid: &Uid, at: Instant) {
        self.hindrances.entry(uid.clone()).or_default();
        self.timers.insert((at, uid.clone()));
    }

    /// The Node, as it is now, needs no patch.
    pub fn settle(&mut self, uid: &str) {
        let Some(hindrance) = self.hindrances.get_mut(uid) else { return };
        hindrance.failures.retain(|kind, _| *kind == Kind::Delete);
        let is_throttled = hindrance.throttled_until.is_some_and(|until| Instant::now() < until);
        if hindrance.failures.is_empty() && !is_throttled {
            self.hindrances.swap_remove(uid);
        }
    }

    pub fn forget(&mut self, uid: &Uid) {
        self.hindrances.swap_remove(uid);
        self.writer.forget(uid);
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> Progress {
        loop {
            let deadlines = self.lanes.iter().map(|lane| &lane.holding_slots).chain([&self.timers]);
            let alarm = deadlines.filter_map(|it| Some(it.first()?.0)).min();
            tokio::select! {
                biased;
                Some((attempt, slow_at, written)) = self.in_flight.next() => {
                    let lane = &mut self.lanes[attempt as usize];
                    lane.in_flight -= 1;
                    lane.holding_slots.remove(&(slow_at, written.write.node.uid.clone()));
                    self.note_result(&written);
                    return Progress::Finished(Box::new(written));
                }
                () = sleep_until_some(alarm) => {}
            }
            if self.lanes.iter_mut().any(|lane| pop_due(&mut lane.holding_slots).is_some()) {
                return Progress::SlotFreed;
            }
            while let Some(uid) = pop_due(&mut self.timers) {
                if self.is_waiting(&uid) {
                    return Progress::Due(uid);
                }
            }
        }
    }

    fn note_result(&mut self, Written { write, status_version, result }: &Written) {
        let NodeWrite { node, action } = write;
        let Some(hindrance) = self.hindrances.get_mut(&node.uid) else { return };
        let (now, kind) = (Instant::now(), Kind::of_action(action));
        hindrance.in_flight = false;

        let is_stale = matches!(result, Ok(()) | Err(Error::Conflict | Error::NotFound));
        let writes_spec = matches!(action, Action::Patch(patch) if patch.writes_spec());
        hindrance.past_versions.clear();
        if is_stale || status_version.is_some() {
            hindrance.past_versions.push(node.resource_version.clone());
            hindrance.watch_deadline = Some(now + WATCH_PATIENCE);
            self.timers.insert((now + WATCH_PATIENCE, node.uid.clone()));
        }
        if is_stale && writes_spec {
            hindrance.past_versions.extend(status_version.clone());
        }

        let error = match result {
            Ok(()) => return drop(hindrance.failures.remove(&kind)),
            Err(Error::Conflict | Error::NotFound) => return,
            Err(error) => error,
        };
        warn!(node = node.name, %error, "cannot write the Node; retrying");
        let failures = hindrance.failures.entry(kind).or_insert(Failures {
            backoff: Backoff::default(),
            retry_at: now,
            refusal: None,
        });
        // Those that failed together must not return together.
        let jitter = fastrand::f64();
        if let Error::Throttled(pause) = error {
            // The API server lengthens its pauses by itself.
            failures.retry_at = now + pause.mul_f64(1.0 + jitter);
            hindrance.throttled_until = Some(failures.retry_at);
        } else {
            failures.retry_at = now + failures.backoff.fail().mul_f64(0.5 + jitter / 2.0);
        }
        if let Error::Refused(message) = error {
            failures.refusal = Some(message.clone());
        }
        self.timers.insert((failures.retry_at, node.uid.clone()));
    }
}

async fn sleep_until_some(alarm: Option<Instant>) {
    match alarm {
        Some(at) => sleep_until(at).await,
        None => std::future::pending().await,
    }
}

fn pop_due(timers: &mut BTreeSet<(Instant, Uid)>) -> Option<Uid> {
    if timers.first()?.0 > Instant::now() {
        return None;
    }
    timers.pop_first().map(|(_, uid)| uid)
}
