//! The sync manager: a cache of the cloud's answers, kept fresh in batches.
//!
//! Nobody waits for the cloud. The controller says which Nodes it wants, reads the cache, and is told
//! by [`SyncManager::next`] whose answer has come. Each Node has at most one lookup in flight.

mod entry;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    panic::AssertUnwindSafe,
    sync::Arc,
    time::Duration,
};

use entry::{ControlReads, Due, Entry, Lane};
use futures::FutureExt;
use nodeaddr_core::{Answers, Calls, CloudError, ErrorKind, Lookup, Query, Resolver};
use tokio::{
    runtime::Handle,
    sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    task::JoinSet,
    time::{Instant, sleep_until},
};

use crate::{lifecycle::Evidence, node::Uid};

/// How long a lookup waits for company, and the least time between two batches, by lane.
const GATHER: [Duration; 2] = [Duration::from_millis(10), Duration::from_millis(100)];
const SPACING: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(250)];
/// How many other instances a control read asks for.
const CONTROL_READS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub struct Periods {
    pub refresh: Duration,
    /// The first wait between polls of a Node that is not Ready.
    pub monitor: Duration,
}

enum Message {
    Answer(u64, Lookup),
    /// The resolver has returned from the batch with these tickets.
    Done(Range<u64>),
}

struct Flight {
    uid: Uid,
    routine: bool,
    batch: Arc<Batch>,
}

struct Batch {
    started: Instant,
    controls: ControlReads,
    jitter: f64,
}

pub struct SyncManager {
    resolver: Arc<dyn Resolver>,
    calls: Calls,
    periods: Periods,
    entries: HashMap<Uid, Box<Entry>>,
    flights: BTreeMap<u64, Flight>,
    next_ticket: u64,
    controls: ControlReads,
    /// By lane: when its next batch is due, and before when none may leave.
    due: [Option<Instant>; 2],
    rested: [Instant; 2],
    next_refresh: Instant,
    sender: UnboundedSender<Message>,
    receiver: UnboundedReceiver<Message>,
    /// Dropping the manager ends its lookups.
    tasks: JoinSet<()>,
    runtime: Handle,
}

impl SyncManager {
    /// Lookups run on `runtime`.
    pub fn new(resolver: Arc<dyn Resolver>, calls: Calls, periods: Periods, runtime: Handle) -> Self {
        let ((sender, receiver), now) = (unbounded_channel(), Instant::now());
        Self {
            resolver,
            calls,
            periods,
            entries: HashMap::new(),
            flights: BTreeMap::new(),
            next_ticket: 0,
            controls: ControlReads::default(),
            due: [None; 2],
            rested: [now; 2],
            next_refresh: now + periods.refresh,
            sender,
            receiver,
            tasks: JoinSet::new(),
            runtime,
        }
    }

    pub fn get(&self, uid: &str) -> Option<&Lookup> {
        self.entries.get(uid)?.lookup.as_ref()
    }

    /// Says what to ask about a Node, and whether to poll it. Repeating it costs no call.
    pub fn want(&mut self, uid: &Uid, query: Query, poll: bool) {
        let Some(entry) = self.entries.get_mut(uid) else {
            let (lane, now) = (if query.initialized { Lane::Background } else { Lane::Urgent }, Instant::now());
            let mut entry = Entry::new(query);
            entry.poll = poll.then_some(self.periods.monitor);
            self.entries.insert(uid.clone(), Box::new(entry));
            return self.schedule(uid, Due { lane, at: now, earliest: now });
        };
        let instance = entry.lookup.as_ref().and_then(Lookup::instance);
        let renamed = entry.query.provider_id != query.provider_id
            && instance.map(|it| &it.provider_id) != query.provider_id.as_ref();
        let new_hints = instance.is_none() && entry.query.reported_ips != query.reported_ips;
        let starts_polling = poll && entry.poll.is_none();
        entry.query = query;
        entry.poll = poll.then_some(entry.poll.unwrap_or(self.periods.monitor));
        if renamed || new_hints {
            self.invalidate(uid, Duration::ZERO);
        } else if starts_polling {
            self.read_out_of_turn(uid, Lane::Background, Duration::ZERO);
        }
    }

    pub fn forget(&mut self, uid: &str) {
        self.entries.remove(uid);
    }

    /// Drops the cached answer, and any in flight, and asks again after `delay`.
    pub fn invalidate(&mut self, uid: &str, delay: Duration) {
        if let Some(entry) = self.entries.get_mut(uid) {
            (entry.lookup, entry.gone, entry.outdated) = (None, None, entry.flight.is_some());
            self.read_out_of_turn(uid, if delay.is_zero() { Lane::Urgent } else { Lane::Background }, delay);
        }
    }

    /// Asks again at once, and keeps the cached answer until then.
    pub fn refresh(&mut self, uid: &str) {
        if self.entries.get(uid).is_some_and(|entry| entry.flight.is_none()) {
            self.read_out_of_turn(uid, Lane::Urgent, Duration::ZERO);
        }
    }

    /// Reads a few instances that were last found in `account` (or in any), those of Ready Nodes first.
    pub fn control_read(&mut self, account: Option<&str>) {
        let in_account = |entry: &Entry| {
            let found_in = entry.lookup.as_ref().and_then(Lookup::instance).and_then(|it| it.account.as_deref());
            found_in.is_some() && account.is_none_or(|account| Some(account) == found_in)
        };
        let mut others: Vec<_> =
            self.entries.iter().filter(|(_, entry)| in_account(entry) && entry.flight.is_none()).collect();
        others.sort_by_key(|(_, entry)| entry.poll.is_some());
        let chosen: Vec<_> = others.into_iter().take(CONTROL_READS).map(|(uid, _)| uid.clone()).collect();
        chosen.iter().for_each(|uid| self.refresh(uid));
    }

    /// For an instance that is gone. Only control reads in `account` count, or in any if it is `None`.
    pub fn evidence(&self, uid: &str, account: Option<&str>) -> Option<Evidence> {
        let entry = self.entries.get(uid)?;
        let (Some(Lookup::Gone(gone)), Some((since, before))) = (&entry.lookup, &entry.gone) else { return None };
        let last = |controls: &ControlReads| {
            controls.iter().filter(|(name, _)| account.is_none_or(|it| it == *name)).map(|(_, at)| *at).max()
        };
        Some(Evidence {
            gone: *gone,
            since: *since,
            control_before_answer: last(before),
            control: last(&self.controls),
        })
    }

    pub fn lookups(&self) -> impl Iterator<Item = &Lookup> {
        self.entries.values().filter_map(|entry| entry.lookup.as_ref())
    }

    /// Since when an initialized Node has gone longest without an answer about its instance.
    pub fn oldest_answer(&self) -> Option<Instant> {
        let relied_on = |entry: &Entry| {
            entry.query.initialized && !matches!(entry.lookup, Some(Lookup::Gone(_) | Lookup::OutOfScope(_)))
        };
        self.entries.values().filter(|entry| relied_on(entry)).map(|entry| entry.fresh_at).min()
    }

    /// Runs lookups until an answer comes, and returns whose it is and what it replaced. Cancel-safe.
    pub async fn next(&mut self) -> (Uid, Option<Lookup>) {
        loop {
            let wake = self.dispatch_due();
            let message = tokio::select! {
                biased;
                Some(message) = self.receiver.recv() => message,
                () = sleep_until(wake) => continue,
            };
            match message {
                Message::Answer(ticket, lookup) => {
                    if let Some(answered) = self.accept(ticket, lookup) {
                        return answered;
                    }
                }
                Message::Done(tickets) => {
                    while self.tasks.try_join_next().is_some() {}
                    for (ticket, _) in self.flights.range(tickets) {
                        let silence = CloudError::new(ErrorKind::BadReply, "the lookup ended without an answer");
                        let _ = self.sender.send(Message::Answer(*ticket, Lookup::Unknown(silence)));
                    }
                }
            }
        }
    }

    fn read_out_of_turn(&mut self, uid: &str, lane: Lane, delay: Duration) {
        if let Some(due) = self.entries.get_mut(uid).and_then(|entry| entry.out_of_turn(lane, delay)) {
            self.schedule(uid, due);
        }
    }

    fn schedule(&mut self, uid: &str, due: Due) {
        let Some(entry) = self.entries.get_mut(uid) else { return };
        entry.due = Some(due);
        if entry.flight.is_none() {
            note_due(&mut self.due, due);
        }
    }

    /// Sends the batches that are due, and says when the next one is.
    fn dispatch_due(&mut self) -> Instant {
        let now = Instant::now();
        let departure =
            |this: &Self, lane: Lane| this.due[lane as usize].map(|due| due.max(this.rested[lane as usize]));
        if departure(self, Lane::Urgent).is_some_and(|at| at <= now) {
            // While calls queue for the rate limit, waiting makes the batch larger and no later.
            match self.calls.backlog() {
                Duration::ZERO => self.dispatch(Lane::Urgent, false),
                backlog => self.rested[Lane::Urgent as usize] = now + backlog,
            }
        }
        let refresh = self.next_refresh <= now;
        if refresh {
            self.next_refresh = now + self.periods.refresh;
        }
        if refresh || departure(self, Lane::Background).is_some_and(|at| at <= now) {
            self.dispatch(Lane::Background, refresh);
        }
        [Lane::Urgent, Lane::Background]
            .into_iter()
            .filter_map(|lane| departure(self, lane))
            .fold(self.next_refresh, Instant::min)
    }

    fn dispatch(&mut self, lane: Lane, refresh: bool) {
        let now = Instant::now();
        let batch =
            Arc::new(Batch { started: now, controls: self.controls.clone(), jitter: 0.5 + fastrand::f64() / 2.0 });
        let (first_ticket, mut queries) = (self.next_ticket, Vec::new());
        self.due = [None; 2];
        for (uid, entry) in self.entries.iter_mut().filter(|(_, entry)| entry.flight.is_none()) {
            let asked_for = entry.due.is_some_and(|due| due.lane == lane && due.earliest <= now);
            if !(asked_for || refresh && entry.joins_refresh()) {
                entry.due.inspect(|due| note_due(&mut self.due, *due));
                continue;
            }
            let routine = entry.due.is_none() && entry.poll.is_none() && entry.query.initialized;
            (entry.due, entry.flight) = (None, Some(self.next_ticket));
            queries.push(Query { ticket: self.next_ticket, routine, ..entry.query.clone() });
            self.flights.insert(self.next_ticket, Flight { uid: uid.clone(), routine, batch: batch.clone() });
            self.next_ticket += 1;
        }
        if queries.is_empty() {
            return;
        }
        self.rested[lane as usize] = now + SPACING[lane as usize];
        let calls = if lane == Lane::Urgent { self.calls.urgent() } else { self.calls.clone() };
        let (resolver, sender, tickets) = (self.resolver.clone(), self.sender.clone(), first_ticket..self.next_ticket);
        let lookup = async move {
            let answering = sender.clone();
            let answers = Answers::new(move |ticket, lookup| drop(answering.send(Message::Answer(ticket, lookup))));
            // Even after a panic, each query must be released for another try.
            let _ = AssertUnwindSafe(resolver.lookup(&queries, &calls, &answers)).catch_unwind().await;
            let _ = sender.send(Message::Done(tickets));
        };
        self.tasks.spawn_on(lookup, &self.runtime);
    }

    fn accept(&mut self, ticket: u64, lookup: Lookup) -> Option<(Uid, Option<Lookup>)> {
        let Flight { uid, routine, batch } = self.flights.remove(&ticket)?;
        // An entry that was forgotten and wanted again since has an answer of its own coming.
        let entry = self.entries.get_mut(&uid).filter(|entry| entry.flight == Some(ticket))?;
        entry.flight = None;
        let requested = entry.due.take();
        if std::mem::take(&mut entry.outdated) {
            self.schedule(&uid, requested?);
            return None;
        }
        if let Some(account) = lookup.instance().and_then(|it| it.account.as_ref()).filter(|_| !routine)
            && self.controls.get(account).is_none_or(|at| *at < batch.started)
        {
            Arc::make_mut(&mut self.controls).insert(account.clone(), batch.started);
        }
        let replaced = entry.lookup.take();
        // Keeping the old copy of an unchanged instance keeps the heap from fragmenting.
        let lookup = replaced.clone().filter(|old| *old == lookup).unwrap_or(lookup);
        let next = entry.settle(lookup, batch.controls.clone(), batch.jitter, self.periods);
        if let Some(due) = requested.or(next) {
            self.schedule(&uid, due);
        }
        Some((uid, replaced))
    }
}

fn note_due(lanes: &mut [Option<Instant>; 2], due: Due) {
    let (at, lane) = (due.at + GATHER[due.lane as usize], &mut lanes[due.lane as usize]);
    *lane = Some(lane.map_or(at, |earlier| earlier.min(at)));
}
