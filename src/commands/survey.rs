//! One look at the cluster and the cloud, put through the controller's own planning code.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use anyhow::Context;
use kube::{Api, Client, api::ListParams};
use nodeaddr_core::{Calls, CloudError, ErrorKind, Lookup, static_ips::Reserved};
use tokio::time::{Instant, timeout_at};

use super::terminal::{self, Progress};
use crate::{
    cli::Options,
    kubernetes::{self, call},
    lifecycle::{self, Cause, Withheld},
    node::{Node, Uid, Watched},
    plan::{
        Plan, Situation, StaticIp,
        moves::{Census, FirstPlan},
        plan,
    },
    pools::{self, Inputs, Job, Member, Store, Usage},
    settings::Settings,
    sync::{Periods, SyncManager},
};

/// How long lookups that failed in passing, or whose labels are late, get for another try.
const SECOND_CHANCE: Duration = Duration::from_secs(2);
/// Long enough that nothing is read twice.
const NEVER: Duration = Duration::from_secs(24 * 3600);

pub struct Assessment {
    pub node: Node,
    pub lookup: Option<Lookup>,
    pub plan: Plan,
    pub pool: Option<String>,
    pub static_ip: StaticIp,
    /// For a Node that is not Ready and whose instance is gone: its fate if that lasts.
    pub deletion: Option<Result<Cause, Withheld>>,
}

pub struct Survey {
    pub nodes: Vec<Assessment>,
    /// `None` without pools.
    pub pools: Option<Result<Pools, CloudError>>,
}

pub struct Pools {
    pub usage: BTreeMap<String, Usage>,
    pub addresses: Vec<Reserved>,
}

/// Loads the configuration, and mentions its likely mistakes.
pub fn settings(options: &Options) -> anyhow::Result<Settings> {
    let settings = Settings::load(options, &Default::default())?;
    settings.warnings.iter().for_each(|warning| terminal::aside(&format!("{}: {warning}", options.config_name())));
    Ok(settings)
}

pub fn calls(settings: &Settings, options: &Options) -> Calls {
    settings.calls(options, Box::new(|_, _, _| ()))
}

pub async fn connect(options: &Options) -> anyhow::Result<Client> {
    kubernetes::client(kubernetes::config(options).await?)
}

/// The Nodes that the flags select, by name.
pub async fn list_nodes(client: &Client, options: &Options) -> anyhow::Result<Vec<Node>> {
    let (api, selection, progress) = (Api::<Watched>::all(client.clone()), kubernetes::selection(options), Progress);
    let mut params = ListParams {
        label_selector: selection.label_selector,
        field_selector: selection.field_selector,
        limit: selection.page_size,
        ..ListParams::default()
    };
    let mut nodes = Vec::new();
    loop {
        progress.update(&format!("Listing Nodes: {}", nodes.len()));
        let page = call(api.list(&params)).await.context("cannot list the Nodes")?;
        nodes.extend(page.items.into_iter().map(|watched| watched.node));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            nodes.sort_by(|a, b| a.name.cmp(&b.name));
            return Ok(nodes);
        }
    }
}

async fn look_up(nodes: &[&Node], settings: &Settings, calls: &Calls) -> HashMap<Uid, Lookup> {
    let periods = Periods { refresh: NEVER, monitor: NEVER };
    let mut sync =
        SyncManager::new(settings.cloud.resolver.clone(), calls.clone(), periods, tokio::runtime::Handle::current());
    let queries: Vec<_> = nodes.iter().filter_map(|node| Some((&node.uid, settings.policy.query(node)?))).collect();
    queries.iter().for_each(|(uid, query)| sync.want(uid, query.clone(), false));
    let (mut lookups, progress) = (HashMap::new(), Progress);
    let provisional = |lookup: &Lookup| match lookup {
        Lookup::Unknown(error) => matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Throttled),
        lookup => lookup.instance().is_some_and(|instance| instance.labels_pending),
    };
    let mut last_call = Instant::now() + NEVER;
    while lookups.len() < queries.len() || lookups.values().any(provisional) {
        progress.update(&format!("Reading instances: {} of {}", lookups.len(), queries.len()));
        if lookups.len() == queries.len() {
            last_call = last_call.min(Instant::now() + SECOND_CHANCE);
        }
        let Ok((uid, _)) = timeout_at(last_call, sync.next()).await else { break };
        lookups.extend(sync.get(&uid).map(|lookup| (uid.clone(), lookup.clone())));
    }
    lookups
}

/// Plans every Node, after looking up those that `wanted` picks.
pub async fn survey(
    client: &Client,
    options: &Options,
    settings: &Settings,
    nodes: Vec<Node>,
    wanted: impl Fn(&Node) -> bool,
) -> Survey {
    let calls = calls(settings, options);
    let lookups = look_up(&nodes.iter().filter(|node| wanted(node)).collect::<Vec<_>>(), settings, &calls).await;
    let instance_of = |node: &Node| lookups.get(&node.uid).and_then(Lookup::instance).map(|it| &**it);
    let members: Vec<_> = nodes.iter().map(|node| Member { node, instance: instance_of(node) }).collect();
    let (pools, mut static_ips) = match read_pools(client, options, settings, &members, &calls).await {
        Some(Ok((pools, status))) => (Some(Ok(pools)), status),
        Some(Err(error)) => (Some(Err(error)), HashMap::new()),
        None => (None, HashMap::new()),
    };
    let ready = nodes.iter().filter(|node| node.ready);
    let holders: HashMap<_, _> = ready
        .filter_map(|node| Some((settings.cloud.resolver.instance_id(node.provider_id.as_ref()?)?, &node.name)))
        .collect();
    let visible: BTreeSet<_> = members.iter().filter_map(|it| it.instance?.account.as_deref()).collect();
    let visible: Vec<_> = visible.into_iter().collect();

    let mut census = Census::default();
    let mut situations = Vec::new();
    for Member { node, instance } in &members {
        let in_pool = instance.is_some_and(|instance| pools::pool_of(&settings.pools, node, instance).is_some());
        let situation = Situation {
            held_by: instance
                .filter(|_| node.provider_id.is_none())
                .and_then(|it| holders.get(&it.id))
                .map(|name| (*name).clone()),
            static_ip: static_ips.remove(&node.uid).unwrap_or(if in_pool {
                StaticIp::Undecided
            } else {
                StaticIp::NotNeeded
            }),
            hold_move: false,
        };
        if node.ready {
            census.count(
                FirstPlan::Awaited.after(
                    plan(node, lookups.get(&node.uid), &situation, &settings.policy)
                        .primary_move
                        .is_some_and(|it| it.voluntary),
                ),
            );
        }
        situations.push(situation);
    }
    let hold_move = census.is_over_limit() && !options.allow_primary_ip_moves;
    let assess = |(node, situation): (&Node, Situation)| {
        let (lookup, situation) = (lookups.get(&node.uid), Situation { hold_move, ..situation });
        let deletion = match (lookup, &settings.policy.lifecycle) {
            (Some(Lookup::Gone(gone)), Some(policy)) if !node.ready => {
                Some(lifecycle::permit(node, *gone, &visible, policy))
            }
            _ => None,
        };
        Assessment {
            plan: plan(node, lookup, &situation, &settings.policy),
            node: node.clone(),
            lookup: lookup.cloned(),
            pool: instance_of(node).and_then(|it| pools::pool_of(&settings.pools, node, it)).map(|it| it.name.clone()),
            static_ip: situation.static_ip,
            deletion,
        }
    };
    Survey { nodes: nodes.iter().zip(situations).map(assess).collect(), pools }
}

async fn read_pools(
    client: &Client,
    options: &Options,
    settings: &Settings,
    members: &[Member<'_>],
    calls: &Calls,
) -> Option<Result<(Pools, HashMap<Uid, StaticIp>), CloudError>> {
    let cloud = settings.cloud.static_ips.as_ref().filter(|_| !settings.pools.is_empty())?;
    let locations: BTreeSet<_> = members.iter().filter_map(|it| cloud.location(it.instance?)).collect();
    // Without the right to read the intents, assignments in progress merely look as if they had not begun.
    let jobs: Vec<_> =
        Store::new(client.clone(), options).load().await.unwrap_or_default().into_iter().map(Job::from).collect();
    Some(cloud.list(&Vec::from_iter(locations), calls).await.map(|addresses| {
        let decision = pools::decide(&Inputs {
            pools: &settings.pools,
            members,
            addresses: &addresses,
            jobs: &jobs,
            location: &|instance| cloud.location(instance),
            own_node: None,
            resting: Default::default(),
            suspect: Default::default(),
            spare_running_nodes: false,
        });
        (Pools { usage: decision.usage, addresses }, decision.status)
    }))
}

impl Assessment {
    /// Every change in words, the gravest first.
    pub fn changes(&self) -> Vec<String> {
        let deletion =
            self.deletion.and_then(Result::ok).map(|cause| format!("delete the Node, as {}", cause.describe()));
        let assigned_from = self.pool.as_ref().filter(|_| self.static_ip.is_being_assigned());
        let assignment = assigned_from.map(|pool| format!("attach an address of the pool {pool}"));
        deletion.into_iter().chain(self.plan.changes()).chain(assignment).collect()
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
    pub reason: crate::problem::Reason,
    pub message: String,
    pub fix: &'static str,
}

impl From<&crate::problem::Problem> for Advice {
    fn from(problem: &crate::problem::Problem) -> Self {
        Self { reason: problem.reason, message: problem.message.clone(), fix: problem.reason.fix() }
    }
}
