//! Carrying out the decisions: reading the pools in rounds, and running each intent's next step.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    time::Duration,
};

use futures::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use nodeaddr_core::{
    Calls, CloudError, ErrorKind, Instance,
    static_ips::{Intent, Reserved, StaticIps, random_id},
};
use tokio::time::{Instant, sleep_until};
use tracing::{info, warn};

use super::{
    Inputs, Job, Member, OwnNode, Pool, Store, decide,
    decide::{Decision, Step},
    pool_of,
};
use crate::{
    leader::Standbys,
    node::{Node, Uid},
    plan::StaticIp,
    problem::{Problem, Reason},
    sync::Periods,
    telemetry::metrics::Metrics,
};

/// The wait after a round in which something happened. It doubles while nothing does.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
/// Tries of one intent that may fail without a clear "no" before it is undone.
const MAX_TRIES: u32 = 5;
/// How long the cloud's list may lag an attachment, or a write whose reply was lost may still land.
const SETTLE_TIME: Duration = Duration::from_secs(20);
/// A failed swap on GCE costs an ephemeral address, so repeats become rare.
const LONGEST_REST: Duration = Duration::from_secs(3600);

pub struct Surroundings<'a> {
    pub pools: &'a [Pool],
    pub cloud: &'a dyn StaticIps,
    pub calls: Calls,
    pub store: Store,
    pub standbys: Option<&'a Standbys>,
    pub own_node: Option<&'a str>,
    /// No hand-over before then.
    pub hand_over_from: Option<Instant>,
    pub dry_run: bool,
    pub metrics: &'a Metrics,
    pub periods: Periods,
}

pub enum News {
    /// A round is due.
    Due,
    Listed(Result<Listing, CloudError>),
    Stepped {
        slot: String,
        step: Step,
        result: Result<(), CloudError>,
    },
}

pub struct Listing {
    locations: Vec<String>,
    addresses: Vec<Reserved>,
    /// The recorded intents, in the first round only.
    inherited: Vec<Intent>,
    /// `None` if that could not be read.
    standby_elsewhere: Option<bool>,
}

/// What the controller must do next.
#[derive(Default)]
pub struct Effects {
    pub changed: Vec<Uid>,
    pub read_again: Vec<Uid>,
    pub assigned: Vec<Intent>,
    pub hand_over: bool,
}

struct Progress {
    job: Job,
    running: bool,
    tries: u32,
    retry_at: Instant,
    /// Until then a write whose outcome is unknown may still land, so the intent stays recorded.
    unsettled_until: Instant,
}

struct Failure {
    count: u32,
    until: Instant,
    message: String,
}

pub struct Manager<'a> {
    around: Surroundings<'a>,
    started: Instant,
    inherited: bool,
    listing: bool,
    next_round: Instant,
    pause: Duration,
    tasks: FuturesUnordered<LocalBoxFuture<'a, News>>,
    /// By slot, as are the failures.
    jobs: BTreeMap<String, Progress>,
    failures: HashMap<String, Failure>,
    suspect_addresses: HashSet<String>,
    /// Swaps on running Nodes that failed in a row, and until when no other starts.
    failed_swaps: (u32, Instant),
    status: HashMap<Uid, StaticIp>,
}

fn store_error(error: crate::kubernetes::Error) -> CloudError {
    CloudError::new(ErrorKind::Unavailable, format!("the ConfigMap of intents cannot be used: {error}"))
}

impl<'a> Manager<'a> {
    pub fn new(around: Surroundings<'a>) -> Self {
        for (pool, outcome) in around.pools.iter().flat_map(|pool| [(pool, "ok"), (pool, "error")]) {
            around.metrics.pool_assignments.with_label_values(&[&pool.name, outcome]);
        }
        let now = Instant::now();
        Self {
            around,
            started: now,
            inherited: false,
            listing: false,
            next_round: now,
            pause: SHORTEST_PAUSE,
            tasks: FuturesUnordered::new(),
            jobs: BTreeMap::new(),
            failures: HashMap::new(),
            suspect_addresses: HashSet::new(),
            failed_swaps: (0, now),
            status: HashMap::new(),
        }
    }

    /// Where a Node stands. One that is new to its pool brings the next round forward.
    pub fn status(&mut self, node: &Node, instance: &Instance) -> StaticIp {
        if pool_of(self.around.pools, node, instance).is_none() {
            self.status.remove(&node.uid);
            return StaticIp::NotNeeded;
        }
        if !self.status.contains_key(&node.uid) {
            self.hurry();
        }
        self.status.entry(node.uid.clone()).or_insert(StaticIp::Undecided).clone()
    }

    pub fn instance_changed(&mut self, uid: &str) {
        if self.status.contains_key(uid) {
            self.hurry();
        }
    }

    pub fn forget(&mut self, uid: &str) {
        if self.status.remove(uid).is_some() {
            self.hurry();
        }
    }

    fn hurry(&mut self) {
        self.pause = SHORTEST_PAUSE;
        self.next_round = self.next_round.min(Instant::now() + SHORTEST_PAUSE);
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> News {
        tokio::select! {
            Some(news) = self.tasks.next() => news,
            () = sleep_until(self.next_round), if !self.listing => News::Due,
        }
    }

    pub fn take(&mut self, news: News, members: Vec<Member<'_>>) -> Effects {
        let mut effects = Effects::default();
        match news {
            News::Due => self.start_round(&members),
            News::Listed(listing) => {
                self.listing = false;
                match listing {
                    Ok(listing) => self.conclude_round(listing, &members, &mut effects),
                    Err(error) => self.report_unlisted(&error, &members, &mut effects),
                }
                let waiting = |it: &Member<'_>| !it.node.is_initialized() && self.status.contains_key(&it.node.uid);
                let Periods { refresh, monitor } = self.around.periods;
                let longest =
                    if !self.jobs.is_empty() || members.iter().any(waiting) { monitor.min(refresh) } else { refresh };
                self.next_round = self.next_round.min(Instant::now() + self.pause.min(longest));
                self.pause = (self.pause * 2).min(refresh);
            }
            News::Stepped { slot, step, result } => self.conclude_step(&slot, step, result, &members, &mut effects),
        }
        effects
    }

    fn locations(&self, members: &[Member<'_>]) -> BTreeSet<String> {
        let of_nodes = members.iter().filter_map(|it| self.around.cloud.location(it.instance?));
        of_nodes.chain(self.jobs.values().filter_map(|progress| progress.job.intent.location.clone())).collect()
    }

    fn start_round(&mut self, members: &[Member<'_>]) {
        (self.listing, self.next_round) = (true, Instant::now() + self.around.periods.refresh);

        let (cloud, calls, standbys) = (
            self.around.cloud,
            self.around.calls.clone(),
            self.around.standbys.filter(|_| self.around.own_node.is_some()),
        );
        let (store, mut locations) = ((!self.inherited).then(|| self.around.store.clone()), self.locations(members));
        let listing = async move {
            let inherited = if let Some(store) = store { store.load().await.map_err(store_error)? } else { Vec::new() };
            locations.extend(inherited.iter().filter_map(|intent| intent.location.clone()));
            let locations: Vec<_> = locations.into_iter().collect();
            let standby_elsewhere =
                if let Some(standbys) = standbys { standbys.any_elsewhere().await.ok() } else { Some(false) };
            Ok(Listing { addresses: cloud.list(&locations, &calls).await?, locations, inherited, standby_elsewhere })
        };
        self.tasks.push(listing.map(News::Listed).boxed_local());
    }

    /// Only new Nodes are told, so that an outage writes to no healthy one.
    fn report_unlisted(&mut self, error: &CloudError, members: &[Member<'_>], effects: &mut Effects) {
        warn!(%error, "cannot read the static IP pools; retrying");
        for node in members.iter().map(|it| it.node).filter(|node| !node.is_initialized()) {
            if let Some(status @ StaticIp::Undecided) = self.status.get_mut(&node.uid) {
                *status = StaticIp::Missing {
                    problem: Problem::new(Reason::StaticIPFailed, format!("the pool cannot be read: {error}")),
                    wait: true,
                };
                effects.changed.push(node.uid.clone());
            }
        }
    }

    fn conclude_round(&mut self, listing: Listing, members: &[Member<'_>], effects: &mut Effects) {
        let now = Instant::now();
        self.inherited = true;
        for intent in listing.inherited.iter().cloned() {
            info!(node = intent.node, ip = %intent.ip, "resuming a recorded assignment");
            self.track(intent, now + SETTLE_TIME);
        }
        // A Node in another region has joined since this round began, and the next one covers it.
        let covered = |it: &Member<'_>| {
            it.instance
                .and_then(|it| self.around.cloud.location(it))
                .is_none_or(|place| listing.locations.contains(&place))
        };
        let members: Vec<_> = members
            .iter()
            .map(|it| Member {
                instance: it.instance.filter(|_| covered(it) && self.status.contains_key(&it.node.uid)),
                ..*it
            })
            .collect();
        let jobs: Vec<_> = self.jobs.values().map(|progress| progress.job.clone()).collect();
        let Decision { steps, start, status, usage, hand_over } = self.decide(&listing, &members, &jobs, now);

        for (pool, usage) in &usage {
            let metrics = self.around.metrics;
            metrics.pool_addresses.with_label_values(&[pool, "free"]).set(usage.free as i64);
            metrics.pool_addresses.with_label_values(&[pool, "used"]).set(usage.used as i64);
            metrics.pool_nodes_waiting.with_label_values(&[pool]).set(usage.waiting as i64);
        }
        for member in &members {
            let Some(status) = status.get(&member.node.uid) else { continue };
            let unshown =
                |ip| !member.instance.is_some_and(|instance| instance.external_ips().any(|shown| shown == ip));
            if matches!(status, StaticIp::Attached(ip) if unshown(*ip)) {
                effects.read_again.push(member.node.uid.clone());
            }
            if self.status.insert(member.node.uid.clone(), status.clone()).as_ref() != Some(status) {
                effects.changed.push(member.node.uid.clone());
            }
        }
        self.failures.retain(|_, failure| now < failure.until + LONGEST_REST);
        self.suspect_addresses.retain(|id| listing.addresses.iter().any(|address| address.id == *id));
        if self.around.dry_run {
            return;
        }
        effects.hand_over = hand_over;
        for (job, step) in jobs.iter().zip(steps) {
            self.run(&job.intent.slot, step);
        }
        for intent in start {
            info!(node = intent.node, pool = intent.pool, ip = %intent.ip, "assigning a reserved address");
            let slot = intent.slot.clone();
            self.track(Intent { id: random_id().to_string(), ..intent }, now);
            self.run(&slot, Step::Attach);
        }
    }

    fn decide(&self, listing: &Listing, members: &[Member<'_>], jobs: &[Job], now: Instant) -> Decision {
        let own = match self.around.standbys {
            Some(_) if self.around.hand_over_from.is_some_and(|from| now < from) => OwnNode::Alone,
            Some(_) if listing.standby_elsewhere == Some(true) => OwnNode::CanHandOver,
            Some(standbys) if listing.standby_elsewhere.is_none() || now < self.started + standbys.patience() => {
                OwnNode::Unsure
            }
            _ => OwnNode::Alone,
        };
        let resting =
            self.failures.iter().filter(|(slot, failure)| now < failure.until || self.jobs.contains_key(*slot));
        decide(&Inputs {
            pools: self.around.pools,
            members,
            addresses: &listing.addresses,
            jobs,
            location: &|instance| self.around.cloud.location(instance),
            own_node: self.around.own_node.map(|name| (name, own)),
            resting: resting.map(|(slot, failure)| (slot.as_str(), failure.message.as_str())).collect(),
            suspect: self.suspect_addresses.iter().map(String::as_str).collect(),
            spare_running_nodes: now < self.failed_swaps.1,
        })
    }

    fn track(&mut self, intent: Intent, unsettled_until: Instant) {
        let progress =
            Progress { job: intent.into(), running: false, tries: 0, retry_at: Instant::now(), unsettled_until };
        self.jobs.insert(progress.job.intent.slot.clone(), progress);
    }

    fn run(&mut self, slot: &str, step: Step) {
        let now = Instant::now();
        let Some(progress) =
            self.jobs.get_mut(slot).filter(|it| !it.running && (step == Step::Finish || now >= it.retry_at))
        else {
            return;
        };
        progress.running = true;
        progress.job.abandoned |= step == Step::Undo;
        let settled = now >= progress.unsettled_until;
        let (intent, cloud, calls, store) =
            (progress.job.intent.clone(), self.around.cloud, self.around.calls.clone(), self.around.store.clone());
        let slot = slot.to_owned();
        let stepping = async move {
            match step {
                Step::Attach => {
                    store.record(&intent).await.map_err(store_error)?;
                    let result = cloud.attach(&intent, &calls).await;
                    // The instance may be without an address, so this does not wait for the next round, which repeats it.
                    if result.as_ref().is_err_and(CloudError::is_refusal) {
                        let _ = cloud.restore(&intent, &calls).await;
                    }
                    result
                }
                Step::Finish => store.remove(&intent).await.map_err(store_error),
                Step::Undo => {
                    cloud.restore(&intent, &calls).await?;
                    if !settled {
                        return Err(CloudError::new(ErrorKind::Conflict, "an earlier write may still land"));
                    }
                    store.remove(&intent).await.map_err(store_error)
                }
            }
        };
        self.tasks.push(stepping.map(move |result| News::Stepped { slot, step, result }).boxed_local());
    }

    fn conclude_step(
        &mut self,
        slot: &str,
        step: Step,
        result: Result<(), CloudError>,
        members: &[Member<'_>],
        effects: &mut Effects,
    ) {
        let Some(progress) = self.jobs.get_mut(slot) else { return };
        let (now, intent, monitor) = (Instant::now(), progress.job.intent.clone(), self.around.periods.monitor);
        let member = members.iter().find(|it| it.node.name == intent.node);
        let on_running_node = member.is_some_and(|it| it.node.is_initialized());
        let count =
            |outcome| self.around.metrics.pool_assignments.with_label_values(&[intent.pool.as_str(), outcome]).inc();
        progress.running = false;
        match (step, result) {
            (Step::Attach, Ok(())) => (progress.job.attached, progress.retry_at) = (true, now + SETTLE_TIME),
            (Step::Attach, Err(error)) => {
                warn!(node = intent.node, ip = %intent.ip, %error, "cannot attach the reserved address");
                progress.tries += 1;
                progress.job.attached = false;
                progress.retry_at = now + error.retry_after.unwrap_or(SHORTEST_PAUSE * 2u32.pow(progress.tries));
                if !error.is_refusal() && error.kind != ErrorKind::Conflict {
                    progress.unsettled_until = now + SETTLE_TIME;
                }
                if error.is_refusal() || progress.tries >= MAX_TRIES {
                    progress.job.abandoned = true;
                    count("error");
                    let rest = |count: u32| now + (monitor * 2u32.pow(count.min(16))).min(LONGEST_REST);
                    let earlier = self.failures.get(slot).map_or(0, |failure| failure.count);
                    self.failures.insert(
                        slot.into(),
                        Failure { count: earlier + 1, until: rest(earlier), message: error.message },
                    );
                    self.suspect_addresses.insert(intent.address_id);
                    if on_running_node {
                        self.failed_swaps = (self.failed_swaps.0 + 1, rest(self.failed_swaps.0));
                    }
                }
            }
            (Step::Finish, Ok(())) => {
                count("ok");
                self.jobs.remove(slot);
                self.failures.remove(slot);
                if on_running_node {
                    self.failed_swaps.0 = 0;
                }
                effects.assigned.push(intent);
            }
            (Step::Undo, Ok(())) => {
                info!(node = intent.node, ip = %intent.ip, "undid an assignment");
                self.jobs.remove(slot);
            }
            (Step::Finish | Step::Undo, Err(error)) => {
                if error.kind != ErrorKind::Conflict {
                    warn!(node = intent.node, ip = %intent.ip, %error, "cannot conclude an assignment; retrying");
                }
                // Not hurried, so the rounds slow down while this lasts.
                return;
            }
        }
        effects.read_again.extend(member.map(|it| it.node.uid.clone()));
        self.hurry();
    }
}
