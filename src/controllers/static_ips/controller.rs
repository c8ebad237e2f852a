//! One scope's pools: reading them in rounds, and starting what each round decides.

use std::{
    collections::BTreeMap,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures::{FutureExt, future::LocalBoxFuture};
use nodeaddr_core::{Calls, CloudError, ErrorKind, Resolver, backoff};
use tokio::time::Instant;
use tracing::{debug, warn};

use super::{
    assignments::{Assignments, Stepped},
    holders,
    inheritance::Inheritance,
    round::{self, Listing},
};
use crate::{
    cluster::{
        events::Events,
        intents::Record,
        writer::{PoolCloud, Writer},
    },
    config::ScopeSetup,
    controllers::replica::Replica,
    decide::{
        node::Uid,
        policy::Policy,
        pools::{Allocation, Inputs, OwnNode, Pool, StaticIp, Step, Usage, allocate},
        problem::Reason,
        tie::Tie,
    },
    inventory::{Change, Inventory},
};

/// The wait after a round in which something happened. It doubles while nothing does.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
/// Keeps two replicas from passing the Lease back and forth when neither can assign the other's address.
const HAND_OVER_PAUSE: Duration = Duration::from_secs(300);

pub enum Progress {
    RoundDue,
    Listed(Result<Listing, CloudError>),
    Stepped(Stepped),
}

pub struct StaticIpController<'a> {
    replica: &'a Replica,
    policy: &'a Policy,
    /// None once it is retired.
    pools: &'a [Pool],
    pub setup: ScopeSetup,
    resolver: Arc<dyn Resolver>,
    cloud: PoolCloud,
    started: Instant,
    /// The reads of the round that is under way.
    listing: Option<LocalBoxFuture<'a, Result<Listing, CloudError>>>,
    next_round: Instant,
    quiet_rounds: u32,
    assignments: Assignments<'a>,
    wants_reclaims: bool,
    /// Of each Node in a pool.
    status: BTreeMap<Uid, StaticIp>,
    /// By pool.
    pub usage: BTreeMap<String, Usage>,
    pub hand_over: bool,
    /// Its scope is no longer configured.
    pub is_retired: bool,
}

impl<'a> StaticIpController<'a> {
    /// `None` if the scope has no such work.
    pub fn new(
        replica: &'a Replica,
        policy: &'a Policy,
        setup: &ScopeSetup,
        writer: &'a dyn Writer,
        calls: Calls,
    ) -> Option<Self> {
        let cloud = setup.cloud.as_ref().filter(|_| setup.has_static_ip_work)?;
        let pool_cloud = PoolCloud { static_ips: cloud.static_ips.clone()?, calls: calls.urgent() };
        Some(Self {
            replica,
            policy,
            pools: &policy.pools,
            setup: setup.clone(),
            resolver: cloud.resolver.clone(),
            cloud: pool_cloud.clone(),
            started: Instant::now(),
            listing: None,
            next_round: Instant::now(),
            quiet_rounds: 0,
            assignments: Assignments::new(replica, writer, pool_cloud),
            wants_reclaims: false,
            status: BTreeMap::new(),
            usage: BTreeMap::new(),
            hand_over: false,
            is_retired: false,
        })
    }

    pub fn retired(self) -> Self {
        Self { pools: &[], is_retired: true, ..self }
    }

    pub fn has_assignments(&self) -> bool {
        self.assignments.jobs().next().is_some()
    }

    pub fn may_have_intents(&self) -> bool {
        !matches!(self.assignments.inheritance, Inheritance::Complete) || self.has_assignments()
    }

    pub fn is_done(&self) -> bool {
        self.pools.is_empty() && !self.may_have_intents()
    }

    pub fn status(&self, uid: &str) -> Option<&StaticIp> {
        self.status.get(uid)
    }

    /// Keeps track of who is in a pool. A Node whose instance cannot be read stays where it was.
    pub fn on_change(&mut self, change: &Change, inventory: &Inventory<'_>) {
        let (Change::Node(uid) | Change::Answer(uid) | Change::Removed(uid)) = change else { return };
        if self.pools.is_empty() {
            return;
        }
        let entry = inventory.get(uid).filter(|entry| entry.is_in(&self.setup.scope));
        if entry.is_some_and(|entry| entry.answers.instance().is_none()) {
            return;
        }
        let needs_round = if entry.and_then(|entry| entry.pool(self.policy)).is_none() {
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

    /// `None` while one is under way.
    pub fn next_round(&self) -> Option<Instant> {
        self.listing.is_none().then_some(self.next_round)
    }

    pub fn poll_task(&mut self, context: &mut Context<'_>) -> Option<Progress> {
        if let Some(stepped) = self.assignments.poll_step(context) {
            return Some(Progress::Stepped(stepped));
        }
        let Poll::Ready(listing) = self.listing.as_mut()?.poll_unpin(context) else { return None };
        self.listing = None;
        Some(Progress::Listed(listing))
    }

    /// Returns the Nodes whose status has changed.
    pub fn on_progress(
        &mut self,
        progress: Progress,
        inventory: &mut Inventory<'_>,
        events: &mut Events<'_>,
    ) -> Vec<Uid> {
        let mut changed = Vec::new();
        match progress {
            Progress::RoundDue => self.start_round(inventory),
            Progress::Listed(listing) => {
                changed = match listing {
                    Ok(listing) => self.conclude_round(listing, inventory),
                    Err(error) => self.report_unlisted(&error, inventory),
                };
                self.schedule_round(inventory);
            }
            Progress::Stepped(stepped) => {
                if self.assignments.conclude_step(stepped, inventory, events) {
                    self.hurry();
                }
            }
        }
        changed
    }

    fn hurry(&mut self) {
        self.quiet_rounds = 0;
        self.next_round = self.next_round.min(Instant::now() + SHORTEST_PAUSE);
    }

    fn schedule_round(&mut self, inventory: &Inventory<'_>) {
        let periods = self.policy.periods;
        let new_node_waits =
            self.status.keys().filter_map(|uid| inventory.get(uid)).any(|it| !it.node.is_initialized());
        let is_busy = new_node_waits || self.has_assignments() || self.assignments.ledger.awaits_grace();
        let longest = if is_busy { periods.monitor.min(periods.refresh) } else { periods.refresh };
        self.next_round =
            self.next_round.min(Instant::now() + backoff::delay(SHORTEST_PAUSE, longest, self.quiet_rounds));
        self.quiet_rounds = self.quiet_rounds.saturating_add(1);
    }

    fn start_round(&mut self, inventory: &Inventory<'_>) {
        self.next_round = Instant::now() + self.policy.periods.refresh;
        let in_scope = inventory.entries().filter(|entry| entry.is_in(&self.setup.scope));
        let of_nodes = in_scope.filter_map(|entry| self.cloud.static_ips.location(entry.answers.instance()?));
        let of_assignments = self.assignments.jobs().filter_map(|job| job.intent.location.clone());
        let has_pools = !self.pools.is_empty();
        let request = round::Request {
            scope: self.setup.scope.clone(),
            resolver: self.resolver.clone(),
            locations: of_nodes.chain(of_assignments).collect(),
            load_intents: self.assignments.inheritance.is_due(),
            has_work: has_pools || self.has_assignments(),
            ask_for_standby: has_pools && self.replica.own_node.is_some(),
            unwatched_own_node: self
                .replica
                .own_node
                .clone()
                .filter(|name| has_pools && inventory.named(name).is_none()),
            holders: holders::doubtful(self.assignments.ledger.records().filter(|_| self.wants_reclaims), inventory),
        };
        self.listing = Some(round::read(request, &*self.replica.api, self.cloud.clone()).boxed_local());
    }

    /// An outage is told only to new Nodes, so that it writes to no healthy one. A refusal is told to all who wait.
    fn report_unlisted(&mut self, error: &CloudError, inventory: &Inventory<'_>) -> Vec<Uid> {
        let is_refused = error.kind == ErrorKind::Denied;
        if self.pools.is_empty() && is_refused && !self.has_assignments() {
            // A role that never had pools need not have the right.
            debug!(%error, "cannot look for recorded assignments");
            return Vec::new();
        }
        warn!(scope = &*self.setup.scope.name, %error, "cannot read the static IP pools; retrying");
        let mut changed = Vec::new();
        self.usage.values_mut().for_each(|usage| usage.waiting = 0);
        // What was not seen to last starts its grace period anew.
        self.assignments.ledger.due(std::iter::empty(), Duration::ZERO);
        for (uid, status) in &mut self.status {
            let Some(entry) = inventory.get(uid) else { continue };
            if *status == StaticIp::Undecided && (is_refused || !entry.node.is_initialized()) {
                *status = StaticIp::missing(Reason::StaticIPFailed, format!("the pool cannot be read: {error}"), true);
                changed.push(uid.clone());
            }
            if let Some(pool) = entry.pool(self.policy) {
                let usage = self.usage.entry(pool.name.clone()).or_default();
                usage.waiting += usize::from(matches!(status, StaticIp::Missing { .. }));
            }
        }
        changed
    }

    fn conclude_round(&mut self, mut listing: Listing, inventory: &mut Inventory<'_>) -> Vec<Uid> {
        if let Some(stored) = listing.inherited.take() {
            self.assignments.inherit(stored);
        }
        if !self.pools.is_empty() {
            self.assignments.ledger.compare(&listing);
        }
        let Allocation { steps, start, status, usage, hand_over, reclaims, wants_reclaims, .. } =
            self.allocate(&listing, inventory);
        self.usage = usage;
        self.hand_over = hand_over;
        if wants_reclaims && !std::mem::replace(&mut self.wants_reclaims, true) {
            self.hurry();
        }
        self.wants_reclaims = wants_reclaims;

        self.assignments.advance(steps, &listing.addresses);
        for intent in start {
            let instance = inventory.named(&intent.node).and_then(|entry| entry.answers.instance());
            let record = Record::new(intent, &self.setup.scope, instance.map(|it| it.provider_id.clone()));
            self.assignments.begin(record, Step::Attach);
        }
        // One at a time, and only while no instance may be without its address.
        let must_wait = self.assignments.jobs().any(|job| job.reclaims || job.in_doubt);
        if let Some(record) =
            self.assignments.ledger.due(reclaims.into_keys(), self.policy.deletion.grace_period).cloned()
            && !must_wait
            && !self.assignments.has(&record.intent.slot)
        {
            self.assignments.begin(Record { reclaims: true, ..record }, Step::Detach);
        }

        let mut changed = Vec::new();
        for (uid, status) in status {
            let instance = inventory.get(&uid).and_then(|entry| entry.answers.instance());
            let shows = |ip| instance.is_some_and(|instance| instance.external_ips().any(|shown| shown == ip));
            // The Node keeps naming the cause while the assignment is tried again.
            let slot = instance.and_then(|instance| instance.public_slot.as_deref());
            let is_retry =
                status.is_being_assigned() && slot.is_some_and(|it| self.assignments.setbacks().has_failed(it));
            if is_retry && self.status.get(&uid).is_some_and(StaticIp::has_failed) {
                continue;
            }
            if matches!(status, StaticIp::Attached(ip) if !shows(ip)) && !inventory.sync.is_reading(&uid) {
                inventory.sync.read_now(&uid);
            }
            if self.status.insert(uid.clone(), status.clone()) != Some(status) {
                changed.push(uid);
            }
        }
        changed
    }

    fn allocate(&self, listing: &Listing, inventory: &Inventory<'_>) -> Allocation {
        let static_ips = &self.cloud.static_ips;
        // One that is still searched for may turn out to be this scope's.
        let entries = inventory.entries().filter(|entry| entry.scope.is_none() || entry.is_in(&self.setup.scope));
        let own_node = self.replica.own_node.as_deref();
        let own = own_node.map(|name| inventory.own_machine(name, listing.own_provider_id.as_deref()));
        let own_entry = own_node.and_then(|name| inventory.named(name));
        let is_own_unmatched = own_entry.is_some_and(|it| {
            it.node.provider_id.is_none() && it.answers.latest.is_none() && inventory.policy_of(it).manages(&it.node)
        });
        let mut members: Vec<_> = entries.map(|entry| inventory.member(entry, own.as_ref())).collect();
        for member in &mut members {
            // Until the controller's own instance is known, any claim may be to that.
            member.instance.take_if(|_| is_own_unmatched && member.identity.tie(member.node) != Tie::Confirmed);
            // A Node in another region may have joined since this round began. The next one covers it.
            member
                .instance
                .take_if(|it| static_ips.location(it).is_some_and(|place| !listing.locations.contains(&place)));
        }
        let jobs: Vec<_> = self.assignments.jobs().cloned().collect();
        let mut given_up = holders::given_up(&listing.holders, &listing.addresses, inventory, own.as_ref());
        // A reclaim may have ended since they were read.
        given_up.retain(|ip, _| self.assignments.ledger.get(*ip).is_some());
        allocate(&Inputs {
            pools: self.pools,
            members: &members,
            addresses: &listing.addresses,
            jobs: &jobs,
            location: &|instance| static_ips.location(instance),
            own_node: self.own_node(listing),
            failures: self.assignments.setbacks().failures(|slot| self.assignments.has(slot)),
            suspect: self.assignments.setbacks().suspect_addresses(),
            spare_running_nodes: self.assignments.setbacks().spares_running_nodes(),
            given_up,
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
}
