//! Reading the pools in rounds, and running each assignment's next step.

use std::{collections::BTreeMap, time::Duration};

use futures::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use nodeaddr_core::{Calls, CloudError, ErrorKind, backoff, static_ips::Intent};
use tokio::time::{Instant, sleep_until};
use tracing::{debug, info, warn};

use super::{
    assignment::{Assignment, Interruption, Task},
    round::{self, Listing},
    setbacks::Setbacks,
};
use crate::{
    cluster::{
        events::Events,
        writer::{PoolCloud, Writer},
    },
    config::Settings,
    controllers::replica::Replica,
    decide::{
        node::Uid,
        policy::Policy,
        pools::{Allocation, Inputs, Member, OwnNode, Pool, StaticIp, Step, allocate, pool_of},
        problem::Reason,
    },
    inventory::{Change, Entry, Inventory},
};

/// The wait after a round in which something happened. It doubles while nothing does.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
/// Keeps two replicas from passing the Lease back and forth when neither can assign the other's address.
const HAND_OVER_PAUSE: Duration = Duration::from_secs(300);

pub enum Progress {
    RoundDue,
    Listed(Result<Listing, CloudError>),
    Stepped(Box<Task>, Result<(), Interruption>),
}

pub struct StaticIpController<'a> {
    replica: &'a Replica,
    policy: &'a Policy,
    writer: &'a dyn Writer,
    /// `None` when there is nothing left to do.
    cloud: Option<PoolCloud>,
    started: Instant,
    intents_loaded: bool,
    listing: bool,
    next_round: Instant,
    quiet_rounds: u32,
    tasks: FuturesUnordered<LocalBoxFuture<'a, Progress>>,
    /// By slot.
    assignments: BTreeMap<String, Assignment>,
    setbacks: Setbacks,
    /// Of each Node in a pool.
    status: BTreeMap<Uid, StaticIp>,
    hand_over: bool,
}

impl<'a> StaticIpController<'a> {
    pub fn new(replica: &'a Replica, settings: &'a Settings, writer: &'a dyn Writer, calls: Calls) -> Self {
        for pool in &settings.policy.pools {
            for outcome in ["ok", "error"] {
                replica.metrics.pool_assignments.with_label_values(&[&pool.name, outcome]);
            }
        }
        Self {
            replica,
            policy: &settings.policy,
            writer,
            cloud: settings.cloud.static_ips.clone().map(|static_ips| PoolCloud { static_ips, calls }),
            started: Instant::now(),
            intents_loaded: false,
            listing: false,
            next_round: Instant::now(),
            quiet_rounds: 0,
            tasks: FuturesUnordered::new(),
            assignments: BTreeMap::new(),
            setbacks: Setbacks::default(),
            status: BTreeMap::new(),
            hand_over: false,
        }
    }

    /// Whether this replica's own Node needs an address, which another replica must attach.
    pub fn wants_hand_over(&self) -> bool {
        self.hand_over
    }

    pub fn status(&self, entry: &Entry) -> StaticIp {
        self.status.get(&entry.node.uid).cloned().unwrap_or_default()
    }

    /// Keeps track of who is in a pool. A Node whose instance cannot be read stays where it was.
    pub fn on_change(&mut self, change: &Change, inventory: &Inventory<'_>) {
        let (Change::Node(uid) | Change::Answer(uid) | Change::Removed(uid)) = change else { return };
        let entry = inventory.get(uid);
        if self.policy.pools.is_empty() || entry.is_some_and(|entry| entry.answers.instance().is_none()) {
            return;
        }
        let needs_round = if entry.and_then(|entry| self.pool_of(entry)).is_none() {
            self.status.remove(uid).is_some()
        } else if self.status.contains_key(uid) {
            matches!(change, Change::Answer(_))
        } else {
            self.status.insert(uid.clone(), StaticIp::Undecided);
            true
        };
        if needs_round {
            self.hurry();
        }
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> Progress {
        if self.cloud.is_none() {
            return std::future::pending().await;
        }
        tokio::select! {
            biased;
            Some(progress) = self.tasks.next() => progress,
            () = sleep_until(self.next_round), if !self.listing => Progress::RoundDue,
        }
    }

    /// Returns the Nodes whose status has changed.
    pub fn on_progress(
        &mut self,
        progress: Progress,
        inventory: &mut Inventory<'_>,
        events: &mut Events<'_>,
    ) -> Vec<Uid> {
        let Some(cloud) = self.cloud.clone() else { return Vec::new() };
        let mut changed = Vec::new();
        match progress {
            Progress::RoundDue => self.start_round(cloud, inventory),
            Progress::Listed(listing) => {
                self.listing = false;
                changed = match listing {
                    Ok(listing) => self.conclude_round(listing, &cloud, inventory),
                    Err(error) => self.report_unlisted(&error, inventory),
                };
                self.schedule_round(inventory);
            }
            Progress::Stepped(task, result) => self.conclude_step(*task, result, inventory, events),
        }
        changed
    }

    fn pool_of(&self, entry: &Entry) -> Option<&'a Pool> {
        pool_of(&self.policy.pools, &entry.node, entry.answers.instance()?)
    }

    fn hurry(&mut self) {
        self.quiet_rounds = 0;
        self.next_round = self.next_round.min(Instant::now() + SHORTEST_PAUSE);
    }

    fn schedule_round(&mut self, inventory: &Inventory<'_>) {
        if self.intents_loaded && self.policy.pools.is_empty() && self.assignments.is_empty() {
            self.cloud = None;
        }
        let periods = self.policy.periods;
        let new_node_waits =
            self.status.keys().filter_map(|uid| inventory.get(uid)).any(|it| !it.node.is_initialized());
        let is_busy = new_node_waits || !self.assignments.is_empty();
        let longest = if is_busy { periods.monitor.min(periods.refresh) } else { periods.refresh };
        self.next_round =
            self.next_round.min(Instant::now() + backoff::delay(SHORTEST_PAUSE, longest, self.quiet_rounds));
        self.quiet_rounds = self.quiet_rounds.saturating_add(1);
    }

    fn start_round(&mut self, cloud: PoolCloud, inventory: &Inventory<'_>) {
        self.listing = true;
        self.next_round = Instant::now() + self.policy.periods.refresh;
        let of_nodes = inventory.entries().filter_map(|entry| cloud.static_ips.location(entry.answers.instance()?));
        let of_assignments = self.assignments.values().filter_map(|it| it.job.intent.location.clone());
        let has_pools = !self.policy.pools.is_empty();
        let request = round::Request {
            locations: of_nodes.chain(of_assignments).collect(),
            load_intents: !self.intents_loaded,
            has_work: has_pools || !self.assignments.is_empty(),
            ask_for_standby: has_pools && self.replica.own_node.is_some(),
        };
        self.tasks.push(round::read(request, &*self.replica.api, cloud).map(Progress::Listed).boxed_local());
    }

    /// An outage is told only to new Nodes, so that it writes to no healthy one. A refusal is told to all who wait.
    fn report_unlisted(&mut self, error: &CloudError, inventory: &Inventory<'_>) -> Vec<Uid> {
        let is_refused = error.kind == ErrorKind::Denied;
        if self.policy.pools.is_empty() && is_refused && !self.intents_loaded {
            // A role that never had pools need not have the right.
            debug!(%error, "cannot look for recorded assignments");
            return Vec::new();
        }
        warn!(%error, "cannot read the static IP pools; retrying");
        let mut changed = Vec::new();
        let mut waiting = BTreeMap::<&str, i64>::new();
        for (uid, status) in &mut self.status {
            let Some(Entry { node, answers, .. }) = inventory.get(uid) else { continue };
            if *status == StaticIp::Undecided && (is_refused || !node.is_initialized()) {
                *status = StaticIp::missing(Reason::StaticIPFailed, format!("the pool cannot be read: {error}"), true);
                changed.push(uid.clone());
            }
            if let Some(pool) = answers.instance().and_then(|instance| pool_of(&self.policy.pools, node, instance)) {
                *waiting.entry(&pool.name).or_default() += i64::from(matches!(status, StaticIp::Missing { .. }));
            }
        }
        for (pool, count) in waiting {
            self.replica.metrics.pool_nodes_waiting.with_label_values(&[pool]).set(count);
        }
        changed
    }

    fn conclude_round(&mut self, mut listing: Listing, cloud: &PoolCloud, inventory: &mut Inventory<'_>) -> Vec<Uid> {
        self.intents_loaded = true;
        for record in listing.inherited.drain(..) {
            info!(node = record.intent.node, ip = %record.intent.ip, "resuming a recorded assignment");
            self.assignments.insert(record.intent.slot.clone(), Assignment::inherited(record));
        }
        let Allocation { steps, start, status, usage, hand_over, .. } = self.allocate(&listing, cloud, inventory);
        self.setbacks.prune(&listing.addresses, |slot| self.assignments.contains_key(slot));
        if hand_over {
            self.hand_over = true;
            self.replica.handed_over.set(Some(Instant::now()));
        }
        for (pool, usage) in &usage {
            let metrics = &self.replica.metrics;
            metrics.pool_addresses.with_label_values(&[pool, "free"]).set(usage.free as i64);
            metrics.pool_addresses.with_label_values(&[pool, "used"]).set(usage.used as i64);
            metrics.pool_nodes_waiting.with_label_values(&[pool]).set(usage.waiting as i64);
        }

        let slots: Vec<_> = self.assignments.keys().cloned().collect();
        for (slot, step) in slots.iter().zip(steps) {
            self.run(slot, step, cloud);
        }
        for intent in start {
            let slot = intent.slot.clone();
            self.assignments.insert(slot.clone(), Assignment::new(intent));
            self.run(&slot, Step::Attach, cloud);
        }

        let mut changed = Vec::new();
        for (uid, status) in status {
            let instance = inventory.get(&uid).and_then(|entry| entry.answers.instance());
            let shows = |ip| instance.is_some_and(|instance| instance.external_ips().any(|shown| shown == ip));
            if matches!(status, StaticIp::Attached(ip) if !shows(ip)) && !inventory.sync.is_reading(&uid) {
                inventory.sync.read_now(&uid);
            }
            if self.status.insert(uid.clone(), status.clone()) != Some(status) {
                changed.push(uid);
            }
        }
        changed
    }

    fn allocate(&self, listing: &Listing, cloud: &PoolCloud, inventory: &Inventory<'_>) -> Allocation {
        let mut members: Vec<Member<'_>> = inventory.entries().map(Entry::member).collect();
        for member in &mut members {
            // A Node in another region may have joined since this round began. The next one covers it.
            member
                .instance
                .take_if(|it| cloud.static_ips.location(it).is_some_and(|place| !listing.locations.contains(&place)));
        }
        let jobs: Vec<_> = self.assignments.values().map(|assignment| assignment.job.clone()).collect();
        allocate(&Inputs {
            pools: &self.policy.pools,
            members: &members,
            addresses: &listing.addresses,
            jobs: &jobs,
            location: &|instance| cloud.static_ips.location(instance),
            own_node: self.replica.own_node.as_deref().map(|name| (name, self.own_node(listing))),
            failures: self.setbacks.failures(|slot| self.assignments.contains_key(slot)),
            suspect: self.setbacks.suspect_addresses(),
            spare_running_nodes: self.setbacks.spares_running_nodes(),
        })
    }

    fn own_node(&self, listing: &Listing) -> OwnNode {
        let lease = &self.replica.options.lease;
        let has_just_handed_over = self.replica.handed_over.get().is_some_and(|at| at.elapsed() < HAND_OVER_PAUSE);
        match listing.standby_elsewhere {
            _ if !lease.elect || has_just_handed_over => OwnNode::Alone,
            Some(true) => OwnNode::CanHandOver,
            Some(false) if self.started.elapsed() >= lease.timing.standby_patience() => OwnNode::Alone,
            _ => OwnNode::Unsure,
        }
    }

    fn run(&mut self, slot: &str, step: Step, cloud: &PoolCloud) {
        let Some(mut task) = self.assignments.get_mut(slot).and_then(|assignment| assignment.begin(step)) else {
            return;
        };
        let (writer, cloud) = (self.writer, cloud.clone());
        let stepping = async move {
            let result = task.run(writer, &cloud).await;
            Progress::Stepped(Box::new(task), result)
        };
        self.tasks.push(stepping.boxed_local());
    }

    fn conclude_step(
        &mut self,
        task: Task,
        result: Result<(), Interruption>,
        inventory: &mut Inventory<'_>,
        events: &mut Events<'_>,
    ) {
        let (step, intent) = (task.step(), task.intent().clone());
        let Intent { slot, ip, pool, .. } = &intent;
        let Some(assignment) = self.assignments.get_mut(slot) else { return };
        let restore_error = assignment.end(task);
        let node = inventory.named(&intent.node).map(|entry| &entry.node);
        let on_running_node = node.is_some_and(|node| node.is_initialized());
        let count = |outcome| self.replica.metrics.pool_assignments.with_label_values(&[pool.as_str(), outcome]).inc();

        // Only a step that has moved things on brings the next round forward.
        let has_moved_on = result.is_ok() || step == Step::Attach && matches!(result, Err(Interruption::Failed(_)));
        match (step, result) {
            (_, Err(Interruption::NotYet)) => {}
            (_, Err(Interruption::Skipped)) => drop(self.assignments.remove(slot)),
            (Step::Attach, Ok(())) => {
                info!(node = intent.node, pool, %ip, "attached a reserved address");
                assignment.attached();
            }
            (Step::Attach, Err(Interruption::Failed(error))) => {
                warn!(node = intent.node, %ip, %error, "cannot attach the reserved address");
                if assignment.not_attached(&error) {
                    count("error");
                    self.setbacks.failed(&intent, error.message, on_running_node, self.policy.periods.monitor);
                }
            }
            (Step::Finish, Ok(())) => {
                count("ok");
                self.assignments.remove(slot);
                self.setbacks.succeeded(slot, on_running_node);
                if let Some(node) = node {
                    events.normal(node, "StaticIPAssigned", &format!("Attached {ip} from the pool {pool}"));
                }
            }
            (Step::Undo, Ok(())) => {
                info!(node = intent.node, %ip, "undid an assignment");
                self.assignments.remove(slot);
            }
            (Step::Finish | Step::Undo, Err(Interruption::Failed(error))) => {
                warn!(node = intent.node, %ip, %error, "cannot conclude an assignment; retrying");
                assignment.rest_after(&error);
            }
        }
        if let Some(error) = restore_error {
            let loss = format!("the instance's former public address cannot be given back: {error}");
            self.setbacks.add_to_message(slot, &loss);
            let note =
                format!("After a failed swap {loss}. No other address is swapped until this instance has one again");
            match node {
                Some(node) => events.warning(node, "StaticIPNotRestored", &note),
                None => warn!(node = intent.node, "{note}"),
            }
        }
        if has_moved_on {
            if let Some(uid) = node.map(|node| node.uid.clone()) {
                inventory.sync.read_now(&uid);
            }
            self.hurry();
        }
    }
}
