//! One look at the cluster and the cloud, put through the controllers' own inventory and assessment.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::Context;
use futures::StreamExt;
use nodeaddr_core::{Calls, CloudError, ErrorKind, Facts, Lookup, static_ips::Reserved};
use tokio::{
    runtime::Handle,
    time::{Instant, timeout_at},
};

use super::terminal::{self, Progress};
use crate::{
    cluster::{
        api::{ApiServer, WatchEvent},
        connect,
        live::LiveApiServer,
    },
    config::{Options, Settings, process_environment},
    decide::{
        assess::{Assessment, Snapshot, assess},
        moves::Tally,
        node::{Node, Uid},
        policy::Periods,
        pools::{Allocation, Inputs, Job, StaticIp, allocate, pool_of},
        problem::{Problem, Reason},
    },
    inventory::{Entry, Inventory, count_moves},
    sync::SyncManager,
};

/// How long lookups that failed in passing, or whose labels are late, get for another try.
const SECOND_CHANCE: Duration = Duration::from_secs(2);
/// Long enough that nothing is read twice.
const NEVER: Duration = Duration::from_secs(24 * 3600);

/// One Node, assessed as the controller would if the cloud kept giving the same answer.
pub struct Surveyed {
    pub node: Node,
    pub lookup: Option<Lookup>,
    pub facts: Facts,
    pub assessment: Assessment,
    pub pool: Option<String>,
    pub static_ip: StaticIp,
}

pub struct Survey {
    /// By name.
    pub nodes: Vec<Surveyed>,
    /// `None` without pools.
    pub pools: Option<Result<Pools, CloudError>>,
}

pub struct Pools {
    pub allocation: Allocation,
    pub addresses: Vec<Reserved>,
}

/// Loads the configuration, and mentions its likely mistakes.
pub fn settings(options: &Options) -> anyhow::Result<Settings> {
    let settings = Settings::load(options, &Default::default(), &process_environment())?;
    for warning in &settings.warnings {
        terminal::aside(&format!("{}: {warning}", options.cloud.file_names()));
    }
    Ok(settings)
}

pub fn calls(settings: &Settings, options: &Options) -> Calls {
    settings.calls(options, Box::new(|_, _, _| ()))
}

pub async fn connect(options: &Options) -> anyhow::Result<LiveApiServer> {
    let config = connect::config(&options.api_server).await?;
    LiveApiServer::new(&config, options.selection.clone(), &options.lease.namespace, &options.lease.name)
}

/// The Nodes that the flags select: the list with which a watch begins.
pub async fn list_nodes(api: &dyn ApiServer) -> anyhow::Result<Vec<Node>> {
    let mut watch = api.watch_nodes();
    let mut nodes = Vec::new();
    let progress = Progress::start();
    loop {
        match watch.next().await {
            Some(WatchEvent::Applied(node)) => nodes.push(*node),
            Some(WatchEvent::Failed(error)) => return Err(error).context("cannot list the Nodes"),
            Some(WatchEvent::Listing | WatchEvent::Deleted(_)) => {}
            Some(WatchEvent::Listed) | None => return Ok(nodes),
        }
        progress.update(format!("Listing Nodes: {}", nodes.len()));
    }
}

/// Assesses every Node, after looking up those that `wanted` picks.
pub async fn survey(
    api: &dyn ApiServer,
    options: &Options,
    settings: &Settings,
    nodes: Vec<Node>,
    wanted: impl Fn(&Node) -> bool,
) -> Survey {
    let policy = &settings.policy;
    let calls = calls(settings, options);
    let once = Periods { refresh: NEVER, monitor: NEVER };
    let sync = SyncManager::new(settings.cloud.resolver.clone(), calls.clone(), once, Handle::current());
    let mut inventory = Inventory::new(policy, sync);
    let mut names = BTreeMap::new();
    let mut awaited = BTreeSet::new();
    for node in nodes {
        let uid = node.uid.clone();
        let is_read = wanted(&node) && policy.manages(&node);
        names.insert(node.name.clone(), uid.clone());
        inventory.apply(node);
        if is_read {
            awaited.insert(uid);
        } else {
            inventory.sync.forget(&uid);
        }
    }
    look_up(&mut inventory, awaited).await;

    let pools = read_pools(api, settings, &inventory, &calls).await;
    let allocation = pools.as_ref().and_then(|pools| pools.as_ref().ok()).map(|pools| &pools.allocation);
    // The answers that the controller would wait for are taken to repeat these.
    let guard = Tally { awaited: 0, ..count_moves(&inventory, |_| false).tally }.judge(policy.moves);
    let mut nodes = Vec::new();
    for uid in names.values() {
        let Some(entry) = inventory.get(uid) else { continue };
        let pool = entry.answers.instance().and_then(|instance| pool_of(&policy.pools, &entry.node, instance));
        let static_ip = match (pool, allocation.and_then(|allocation| allocation.status.get(uid))) {
            (None, _) => StaticIp::NotNeeded,
            (Some(_), None) => StaticIp::Undecided,
            (Some(_), Some(status)) => status.clone(),
        };
        let snapshot = Snapshot { guard, static_ip: static_ip.clone(), ..inventory.snapshot(entry) }.if_it_lasts();
        let surveyed = Surveyed {
            assessment: assess(&snapshot, policy),
            node: entry.node.clone(),
            lookup: entry.answers.latest.clone(),
            facts: entry.answers.last_found.as_ref().map(|found| found.facts.clone()).unwrap_or_default(),
            pool: pool.map(|pool| pool.name.clone()),
            static_ip,
        };
        inventory.expect(uid, &surveyed.assessment.patch);
        nodes.push(surveyed);
    }
    Survey { nodes, pools }
}

/// Runs lookups until each awaited Node has an answer.
async fn look_up(inventory: &mut Inventory<'_>, mut awaited: BTreeSet<Uid>) {
    let is_provisional = |entry: &Entry| match &entry.answers.latest {
        Some(Lookup::Unknown(error)) => matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Throttled),
        _ => entry.answers.instance().is_some_and(|instance| instance.labels_pending),
    };
    let total = awaited.len();
    let progress = Progress::start();
    let mut provisional = BTreeSet::new();
    let mut last_call = Instant::now() + NEVER;
    while !awaited.is_empty() || !provisional.is_empty() {
        progress.update(format!("Reading instances: {} of {total}", total - awaited.len()));
        if awaited.is_empty() {
            last_call = last_call.min(Instant::now() + SECOND_CHANCE);
        }
        let Ok(read) = timeout_at(last_call, inventory.next_answer()).await else { break };
        awaited.remove(&read.uid);
        if inventory.get(&read.uid).is_some_and(is_provisional) {
            provisional.insert(read.uid);
        } else {
            provisional.remove(&read.uid);
        }
    }
}

async fn read_pools(
    api: &dyn ApiServer,
    settings: &Settings,
    inventory: &Inventory<'_>,
    calls: &Calls,
) -> Option<Result<Pools, CloudError>> {
    let pools = &settings.policy.pools;
    let cloud = settings.cloud.static_ips.as_ref().filter(|_| !pools.is_empty())?;
    let members: Vec<_> = inventory.entries().map(Entry::member).collect();
    let locations: BTreeSet<_> = members.iter().filter_map(|it| cloud.location(it.instance?)).collect();
    // Without the right to read the intents, assignments in progress merely look as if they had not begun.
    let records = api.load_intents().await.unwrap_or_default();
    let jobs: Vec<_> = records.into_iter().map(|record| Job::inherited(record.intent)).collect();
    Some(cloud.list(&Vec::from_iter(locations), calls).await.map(|addresses| {
        let allocation = allocate(&Inputs {
            pools,
            members: &members,
            addresses: &addresses,
            jobs: &jobs,
            location: &|instance| cloud.location(instance),
            own_node: None,
            failures: BTreeMap::new(),
            suspect: BTreeSet::new(),
            spare_running_nodes: false,
        });
        Pools { allocation, addresses }
    }))
}

impl Surveyed {
    /// Every change in words, the gravest first.
    pub fn changes(&self) -> Vec<String> {
        let mut changes = Vec::new();
        if let Some(Ok(cause)) = self.assessment.deletion {
            changes.push(format!("delete the Node, as {}", cause.describe()));
        }
        changes.extend(self.assessment.changes());
        if let Some(pool) = &self.pool
            && self.static_ip.is_being_assigned()
        {
            changes.push(format!("attach an address of the pool {pool}"));
        }
        changes
    }

    /// Why the cloud gave no answer, unless it is a miss by name, which is the Node's own problem.
    pub fn cloud_error(&self) -> Option<&CloudError> {
        match &self.lookup {
            Some(Lookup::Unknown(error)) if !error.is_miss() => Some(error),
            _ => None,
        }
    }
}

/// A problem as the commands print it.
#[derive(serde::Serialize)]
pub struct Advice {
    pub reason: Reason,
    pub message: String,
    pub fix: &'static str,
}

impl From<&Problem> for Advice {
    fn from(problem: &Problem) -> Self {
        Self { reason: problem.reason, message: problem.message.clone(), fix: problem.reason.fix() }
    }
}
