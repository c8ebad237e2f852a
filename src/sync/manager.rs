//! Gathering due reads into batches, and running them.
//!
//! Nobody waits for the cloud: [`SyncManager::poll_answer`] yields each answer as it comes. A Node has at most
//! one lookup in flight, and asking for a read always leads to one that starts after the asking.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    panic::AssertUnwindSafe,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures::FutureExt;
use nodeaddr_core::{Answers, Calls, Caveats, Changed, CloudError, ErrorKind, Lookup, Query, Resolver};
use tokio::{
    runtime::Handle,
    sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    task::JoinSet,
    time::Instant,
};
use tracing::{debug, warn};

use super::{
    polling::ChangePoll,
    schedule::{Due, Lane, Schedule},
};
use crate::decide::{
    node::{ByUid, Uid},
    policy::Periods,
};

const LANES: [Lane; 3] = [Lane::Urgent, Lane::Background, Lane::Trickle];
const TRICKLE_BATCH: usize = 16;
/// A read that has waited this long is not held back again, as others may keep the rate limit in debt for good.
const HELD_BACK_WITHIN: Duration = Duration::from_secs(2);

impl Lane {
    /// How long a read waits for company.
    fn gathering(self) -> Duration {
        Duration::from_millis(if self == Self::Urgent { 10 } else { 100 })
    }

    /// The least time between two batches. The trickle goes on sooner, once its last batch is done.
    fn spacing(self) -> Duration {
        match self {
            Self::Urgent => Duration::from_millis(100),
            Self::Background => Duration::from_millis(250),
            Self::Trickle => Duration::from_secs(10),
        }
    }
}

#[derive(Clone)]
pub struct Answer {
    pub uid: Uid,
    pub lookup: Lookup,
    pub caveats: Caveats,
    pub asked_at: Instant,
    /// The resolver had to look at the instance itself, which a routine refresh does not promise.
    pub direct: bool,
}

enum Message {
    Answer(u64, Lookup, Caveats),
    /// The resolver has returned from the batch with these tickets.
    Done(Lane, Range<u64>),
    Polled(Result<Changed, CloudError>),
}

struct Flight {
    uid: Uid,
    direct: bool,
    asked_at: Instant,
    jitter: f64,
}

struct Queue {
    /// The reads that are due at some time, of Nodes with no lookup in flight.
    waiting: BTreeSet<(Instant, Uid)>,
    closed_until: Instant,
}

pub struct SyncManager {
    resolver: Arc<dyn Resolver>,
    calls: Calls,
    periods: Periods,
    schedules: ByUid<Box<Schedule>>,
    /// By lane.
    queues: [Queue; 3],
    flights: BTreeMap<u64, Flight>,
    next_ticket: u64,
    next_refresh: Instant,
    poll: Option<ChangePoll>,
    sender: UnboundedSender<Message>,
    receiver: UnboundedReceiver<Message>,
    /// Dropping the manager ends its lookups.
    tasks: JoinSet<()>,
    runtime: Handle,
}

impl SyncManager {
    /// Lookups run on `runtime`.
    pub fn new(resolver: Arc<dyn Resolver>, calls: Calls, periods: Periods, runtime: Handle) -> Self {
        let (sender, receiver) = unbounded_channel();
        let now = Instant::now();
        Self {
            resolver,
            calls,
            periods,
            schedules: ByUid::default(),
            queues: LANES.map(|_| Queue { waiting: BTreeSet::new(), closed_until: now }),
            flights: BTreeMap::new(),
            next_ticket: 0,
            next_refresh: now + periods.refresh,
            poll: periods.change_poll.map(|period| ChangePoll::new(period, periods.refresh)),
            sender,
            receiver,
            tasks: JoinSet::new(),
            runtime,
        }
    }

    /// The instance that a providerID names.
    pub fn instance_id(&self, provider_id: &str) -> Option<String> {
        self.resolver.instance_id(provider_id)
    }

    pub fn could_have(&self, query: &Query) -> bool {
        self.resolver.could_have(query)
    }

    pub fn wants(&self, uid: &str) -> bool {
        self.schedules.contains_key(uid)
    }

    /// Says what to ask about a Node, and whether to poll it. Repeating it costs no call.
    pub fn want(&mut self, uid: &Uid, query: Query, poll: bool) {
        let first_poll = poll.then_some(self.periods.monitor);
        let Some(schedule) = self.schedules.get_mut(uid) else {
            let schedule = Schedule::new(query, first_poll);
            let due = Due::exactly(schedule.first_lane(), Instant::now());
            self.schedules.insert(uid.clone(), Box::new(schedule));
            return self.set_due(uid, Some(due));
        };
        schedule.query = query;
        if poll != schedule.poll.is_some() {
            schedule.poll = first_poll;
            if poll {
                self.read_after(uid, Duration::ZERO);
            }
        }
    }

    pub fn forget(&mut self, uid: &Uid) {
        self.set_due(uid, None);
        self.schedules.swap_remove(uid);
    }

    /// Asks again, ahead of routine reads.
    pub fn read_now(&mut self, uid: &Uid) {
        self.read_out_of_turn(uid, Lane::Urgent, Duration::ZERO);
    }

    pub fn read_after(&mut self, uid: &Uid, delay: Duration) {
        self.read_out_of_turn(uid, Lane::Background, delay);
    }

    /// Asks again at once, and throws away the answer that is on its way.
    pub fn start_over(&mut self, uid: &Uid) {
        if let Some(schedule) = self.schedules.get_mut(uid) {
            schedule.outdated = schedule.flight.is_some();
        }
        self.read_now(uid);
    }

    /// Whether an answer will come soon without being asked for again.
    pub fn is_reading(&self, uid: &str) -> bool {
        let is_asked_for = |due: Due| due.lane == Lane::Urgent;
        self.schedules.get(uid).is_some_and(|it| it.flight.is_some() || it.due.is_some_and(is_asked_for))
    }

    /// Takes in one piece of news from the lookups, which need not be an answer.
    pub fn poll_answer(&mut self, context: &mut Context<'_>) -> Poll<Option<Answer>> {
        match ready!(self.receiver.poll_recv(context)) {
            Some(Message::Answer(ticket, lookup, caveats)) => return Poll::Ready(self.accept(ticket, lookup, caveats)),
            Some(Message::Done(lane, tickets)) => self.close_batch(lane, tickets),
            Some(Message::Polled(result)) => self.read_changed(result),
            None => return Poll::Pending,
        }
        Poll::Ready(None)
    }

    fn close_batch(&mut self, lane: Lane, tickets: Range<u64>) {
        while self.tasks.try_join_next().is_some() {}
        if lane == Lane::Trickle {
            self.queues[lane as usize].closed_until = Instant::now();
        }
        for (ticket, _) in self.flights.range(tickets) {
            let silence = CloudError::new(ErrorKind::BadReply, "the lookup ended without an answer");
            let _ = self.sender.send(Message::Answer(*ticket, Lookup::Unknown(silence), Caveats::default()));
        }
    }

    fn read_out_of_turn(&mut self, uid: &Uid, lane: Lane, delay: Duration) {
        if let Some(due) = self.schedules.get_mut(uid).map(|schedule| schedule.out_of_turn(lane, delay)) {
            self.set_due(uid, Some(due));
        }
    }

    fn set_due(&mut self, uid: &Uid, due: Option<Due>) {
        let Some(schedule) = self.schedules.get_mut(uid) else { return };
        if let Some(old) = std::mem::replace(&mut schedule.due, due) {
            self.queues[old.lane as usize].waiting.remove(&(old.at, uid.clone()));
        }
        if let Some(due) = due
            && schedule.flight.is_none()
        {
            self.queues[due.lane as usize].waiting.insert((due.at, uid.clone()));
        }
    }

    /// When the lane's next batch leaves.
    fn departure(&self, lane: Lane) -> Option<Instant> {
        let queue = &self.queues[lane as usize];
        let (first, _) = queue.waiting.first()?;
        Some((*first + lane.gathering()).max(queue.closed_until))
    }

    /// Sends the batches that are due, and says when to call it again. Call it after every change, too.
    pub fn dispatch_due(&mut self, now: Instant) -> Instant {
        let poll_at = self.poll_if_due(now);
        if self.next_refresh <= now {
            self.next_refresh = now + self.periods.refresh;
            self.refresh(now, true);
        }
        for lane in LANES {
            if self.departure(lane).is_none_or(|at| at > now) {
                continue;
            }
            let backlog = self.backlog_to_wait_out(lane, now);
            if backlog.is_zero() {
                self.dispatch(lane, self.ready_in(lane, now));
                self.queues[lane as usize].closed_until = now + lane.spacing();
            } else {
                self.queues[lane as usize].closed_until = now + backlog;
            }
        }
        LANES.into_iter().filter_map(|lane| self.departure(lane)).chain(poll_at).fold(self.next_refresh, Instant::min)
    }

    /// An urgent batch would only queue behind the other calls, so it grows meanwhile.
    fn backlog_to_wait_out(&self, lane: Lane, now: Instant) -> Duration {
        let oldest = self.queues[lane as usize].waiting.first();
        let can_wait = lane == Lane::Urgent && oldest.is_some_and(|(due_at, _)| now < *due_at + HELD_BACK_WITHIN);
        if can_wait { self.calls.backlog() } else { Duration::ZERO }
    }

    fn ready_in(&self, lane: Lane, now: Instant) -> Vec<Uid> {
        let may_leave =
            |uid: &&Uid| self.schedules.get(*uid).and_then(|it| it.due).is_some_and(|due| due.earliest <= now);
        let waiting = self.queues[lane as usize].waiting.iter().map(|(_, uid)| uid);
        let most = if lane == Lane::Trickle { TRICKLE_BATCH } else { usize::MAX };
        waiting.filter(may_leave).take(most).cloned().collect()
    }

    /// Returns when the next poll is due. Its calls are background ones, so new Nodes go first.
    fn poll_if_due(&mut self, now: Instant) -> Option<Instant> {
        let poll = self.poll.as_mut()?;
        if poll.next_at? > now {
            return poll.next_at;
        }
        poll.begin();
        let (resolver, calls, sender) = (self.resolver.clone(), self.calls.clone(), self.sender.clone());
        let has_nodes = !self.schedules.is_empty();
        let polling = async move {
            let mut result = Ok(Changed::Instances(Vec::new()));
            if has_nodes {
                let outcome = AssertUnwindSafe(resolver.poll_changes(&calls)).catch_unwind().await;
                result = outcome.unwrap_or_else(|_| Err(CloudError::new(ErrorKind::BadReply, "the poll broke off")));
            }
            let _ = sender.send(Message::Polled(result));
        };
        self.tasks.spawn_on(polling, &self.runtime);
        None
    }

    fn read_changed(&mut self, result: Result<Changed, CloudError>) {
        while self.tasks.try_join_next().is_some() {}
        let pause = result.as_ref().err().and_then(|error| error.retry_after).unwrap_or_default();
        let at_least = self.resolver.shortest_poll_period(self.schedules.len()).max(pause);
        if let Some(poll) = &mut self.poll {
            poll.end(result.is_err(), at_least);
        }
        match result {
            Ok(Changed::Instances(ids)) if ids.is_empty() => {}
            Ok(Changed::Instances(ids)) => {
                debug!(instances = ids.len(), "the poll has found changes");
                let ids = BTreeSet::from_iter(ids);
                let is_meant = |schedule: &Schedule| match &schedule.query.provider_id {
                    Some(provider_id) => self.instance_id(provider_id).is_some_and(|id| ids.contains(&id)),
                    // It has just been found by name, and may be any of them.
                    None => schedule.refresh_lane == Some(Lane::Background),
                };
                let changed = self.schedules.iter().filter(|(_, schedule)| is_meant(schedule));
                for uid in changed.map(|(uid, _)| uid.clone()).collect::<Vec<_>>() {
                    self.read_after(&uid, Duration::ZERO);
                }
            }
            Ok(Changed::Anything) => self.refresh(Instant::now(), false),
            Err(error) => warn!(%error, "cannot poll for changes; the refresh goes on"),
        }
    }

    /// `with_gone` takes along the instances that are gone, which can cost a call each.
    fn refresh(&mut self, now: Instant, with_gone: bool) {
        let (mut batch, mut gone) = (Vec::new(), Vec::new());
        for (uid, schedule) in self.schedules.iter().filter(|(_, schedule)| schedule.flight.is_none()) {
            // A read that is owed already keeps its place.
            let is_owed = schedule.due.is_some_and(|due| due.lane == Lane::Urgent || due.at <= now);
            match schedule.refresh_lane {
                Some(Lane::Background) => batch.push(uid.clone()),
                Some(Lane::Trickle) if with_gone && !is_owed => gone.push(uid.clone()),
                _ => {}
            }
        }
        self.dispatch(Lane::Background, batch);
        for uid in &gone {
            self.set_due(uid, Some(Due::exactly(Lane::Trickle, now)));
        }
    }

    fn dispatch(&mut self, lane: Lane, uids: Vec<Uid>) {
        if uids.is_empty() {
            return;
        }
        let asked_at = Instant::now();
        let jitter = 0.5 + fastrand::f64() / 2.0;
        let first_ticket = self.next_ticket;
        let mut queries = Vec::with_capacity(uids.len());
        for uid in uids {
            let Some(schedule) = self.schedules.get_mut(&uid) else { continue };
            let direct = schedule.due.is_some() || schedule.poll.is_some() || !schedule.query.initialized;
            schedule.begin_lookup(self.next_ticket, asked_at);
            queries.push(Query { ticket: self.next_ticket, routine: !direct, ..schedule.query.clone() });
            self.set_due(&uid, None);
            self.flights.insert(self.next_ticket, Flight { uid, direct, asked_at, jitter });
            self.next_ticket += 1;
        }

        let calls = if lane == Lane::Urgent { self.calls.urgent() } else { self.calls.clone() };
        let resolver = self.resolver.clone();
        let sender = self.sender.clone();
        let done = Message::Done(lane, first_ticket..self.next_ticket);
        let lookup = async move {
            let answering = sender.clone();
            let answers = Answers::new(move |ticket, lookup, caveats| {
                drop(answering.send(Message::Answer(ticket, lookup, caveats)))
            });
            // Even after a panic, each query must be released for another try.
            let _ = AssertUnwindSafe(resolver.lookup(&queries, &calls, &answers)).catch_unwind().await;
            let _ = sender.send(done);
        };
        self.tasks.spawn_on(lookup, &self.runtime);
    }

    fn accept(&mut self, ticket: u64, lookup: Lookup, caveats: Caveats) -> Option<Answer> {
        let Flight { uid, direct, asked_at, jitter } = self.flights.remove(&ticket)?;
        if let Some(poll) = &mut self.poll {
            poll.throttled |= matches!(&lookup, Lookup::Unknown(error) if error.kind == ErrorKind::Throttled);
        }
        // A Node that was forgotten and wanted again since has an answer of its own coming.
        let schedule = self.schedules.get_mut(&uid).filter(|schedule| schedule.flight == Some(ticket))?;
        let outdated = std::mem::take(&mut schedule.outdated);
        let next = schedule.answered(&lookup, jitter, self.periods);
        self.set_due(&uid, next);
        (!outdated).then_some(Answer { uid, lookup, caveats, asked_at, direct })
    }
}

impl Drop for SyncManager {
    /// What a resolver has started on the side, such as a label's fetch, ends here too.
    fn drop(&mut self) {
        self.calls.close();
    }
}
