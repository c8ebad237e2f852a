//! Which address goes to which Node, decided from values alone.

use std::collections::{BTreeMap, HashMap, HashSet};

use nodeaddr_core::{
    Instance,
    static_ips::{Intent, Reserved},
};

use super::{Pool, pool_of};
use crate::{
    node::{Node, Uid},
    plan::StaticIp,
    problem::{Problem, Reason},
};

/// Assignments in progress at once. Of those, only one may be on a running Node.
const MAX_JOBS: usize = 8;

/// Any Node of the cluster. `instance` is `None` while the cloud has not found it.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub node: &'a Node,
    pub instance: Option<&'a Instance>,
}

/// A recorded intent.
#[derive(Clone, Debug)]
pub struct Job {
    pub intent: Intent,
    /// The cloud has accepted the attachment, though its list may lag.
    pub attached: bool,
    /// It has failed for good, and must be undone.
    pub abandoned: bool,
}

impl From<Intent> for Job {
    fn from(intent: Intent) -> Self {
        Self { intent, attached: false, abandoned: false }
    }
}

/// What can be done for the Node that the controller runs on, which it must never cut off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OwnNode {
    CanHandOver,
    /// A standby may be about to announce itself.
    Unsure,
    Alone,
}

pub struct Inputs<'a> {
    pub pools: &'a [Pool],
    pub members: &'a [Member<'a>],
    pub addresses: &'a [Reserved],
    pub jobs: &'a [Job],
    pub location: &'a dyn Fn(&Instance) -> Option<String>,
    pub own_node: Option<(&'a str, OwnNode)>,
    /// Slots that must wait after a failure, with its message.
    pub resting: HashMap<&'a str, &'a str>,
    /// Addresses that have failed before. They are tried last.
    pub suspect: HashSet<&'a str>,
    /// A swap on a running Node has just failed, so no other is risked for now.
    pub spare_running_nodes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Attach,
    /// The list shows the address in place.
    Finish,
    Undo,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub free: usize,
    pub used: usize,
    /// Nodes that have none of the pool's addresses.
    pub waiting: usize,
}

#[derive(Debug, Default)]
pub struct Decision {
    /// For each job, in order.
    pub steps: Vec<Step>,
    /// New assignments, each without its `id`.
    pub start: Vec<Intent>,
    pub status: HashMap<Uid, StaticIp>,
    pub usage: BTreeMap<String, Usage>,
    pub hand_over: bool,
}

pub fn decide(inputs: &Inputs<'_>) -> Decision {
    let mut decision =
        Decision { steps: inputs.jobs.iter().map(|job| step(job, inputs)).collect(), ..Decision::default() };
    for pool in inputs.pools {
        let (free, used) =
            inputs.addresses.iter().filter(|it| pool.contains(it)).partition::<Vec<_>, _>(|it| it.holder.is_none());
        decision.usage.insert(pool.name.clone(), Usage { free: free.len(), used: used.len(), waiting: 0 });
    }
    let is_own = |node: &Node| inputs.own_node.is_some_and(|(name, _)| name == node.name);
    let selected = |member: &Member<'_>| pool_of(inputs.pools, member.node, member.instance?);
    let mut wanting: Vec<_> =
        inputs.members.iter().filter_map(|it| Some((it.node, it.instance?, selected(it)?))).collect();
    // New Nodes first, the oldest of them foremost. The controller's own Node needs a hand-over, so it comes last.
    wanting.sort_by_key(|(node, ..)| (is_own(node), node.is_initialized(), node.created, &node.name));

    // An address that a Node still shows is kept for that Node: the list may lag, or it has drifted off.
    let shown: HashMap<_, _> =
        wanting.iter().flat_map(|(node, instance, _)| instance.external_ips().map(|ip| (ip, &node.uid))).collect();
    let mut free: Vec<_> = inputs
        .addresses
        .iter()
        .filter(|it| it.holder.is_none() && inputs.jobs.iter().all(|job| job.intent.address_id != it.id))
        .collect();
    free.sort_by_key(|it| (!shown.contains_key(&it.ip), inputs.suspect.contains(it.id.as_str()), it.ip));
    let is_running = |name: &str| inputs.members.iter().any(|it| it.node.name == name && it.node.is_initialized());
    let mut swapping = inputs.spare_running_nodes || inputs.jobs.iter().any(|job| is_running(&job.intent.node));

    for (node, instance, pool) in wanting {
        let missing =
            |reason, message: String, wait| StaticIp::Missing { problem: Problem::new(reason, message), wait };
        let (slot, name) = (instance.public_slot.as_deref().unwrap_or_default(), &pool.name);
        let in_slot = |it: &&Reserved| it.holder.as_deref() == Some(slot);
        let held = |it: &&Reserved| in_slot(it) || it.holder.is_some() && instance.external_ips().any(|ip| ip == it.ip);
        let job = inputs.jobs.iter().zip(&decision.steps).find(|(job, _)| job.intent.slot == slot);
        let location = (inputs.location)(instance);
        let fits = |it: &&Reserved| {
            pool.contains(it)
                && (it.location.is_none() || it.location == location)
                && shown.get(&it.ip).is_none_or(|uid| **uid == node.uid)
        };

        let status = if let Some(address) = inputs.addresses.iter().filter(held).find(|it| pool.contains(it)) {
            StaticIp::Attached(address.ip)
        } else if let Some(other) = inputs.addresses.iter().find(in_slot) {
            missing(
                Reason::StaticIPForeign,
                format!(
                    "the instance has the reserved address {}, which is not in the pool {name} and is left in place",
                    other.ip
                ),
                pool.wait,
            )
        } else if let Some((job, Step::Attach)) = job {
            if job.attached { StaticIp::Attached(job.intent.ip) } else { attaching(&job.intent) }
        } else if let Some(failure) = inputs.resting.get(slot) {
            missing(
                Reason::StaticIPFailed,
                format!("an address of the pool {name} could not be attached: {failure}"),
                true,
            )
        } else if instance.stopped || node.paused || job.is_some() {
            StaticIp::Undecided
        } else if slot.is_empty() {
            missing(
                Reason::StaticIPFailed,
                format!("the instance has no IPv4 interface that could take an address of the pool {name}"),
                pool.wait,
            )
        } else if let Some(index) = free.iter().position(fits) {
            let own = inputs.own_node.filter(|_| is_own(node)).map(|(_, own)| own);
            if own == Some(OwnNode::Alone) {
                missing(
                    Reason::StaticIPOwnNode,
                    format!(
                        "nodeaddr's only replica runs on this Node, and an address of the pool {name} would cut it off"
                    ),
                    false,
                )
            } else {
                let address = free.remove(index);
                let intent = Intent {
                    id: String::new(),
                    pool: name.clone(),
                    node: node.name.clone(),
                    slot: slot.into(),
                    address_id: address.id.clone(),
                    ip: address.ip,
                    location,
                    had_public_ip: instance.external_ips().next().is_some(),
                };
                let status = attaching(&intent);
                let busy = inputs.jobs.len() + decision.start.len();
                if let Some(own) = own {
                    decision.hand_over =
                        own == OwnNode::CanHandOver && busy == 0 && !(swapping && node.is_initialized());
                } else if busy < MAX_JOBS && !(node.is_initialized() && std::mem::replace(&mut swapping, true)) {
                    decision.start.push(intent);
                }
                status
            }
        } else {
            missing(
                Reason::StaticIPPoolEmpty,
                format!("the pool {name} has no free address for this instance"),
                pool.wait,
            )
        };
        if let Some(usage) = decision.usage.get_mut(name) {
            usage.waiting += usize::from(matches!(status, StaticIp::Missing { .. }));
        }
        decision.status.insert(node.uid.clone(), status);
    }
    decision
}

/// The address is not named: until its turn comes, another may take its place.
fn attaching(intent: &Intent) -> StaticIp {
    StaticIp::Missing {
        problem: Problem::new(
            Reason::StaticIPPending,
            format!("waiting for an address of the pool {} to be attached", intent.pool),
        ),
        wait: true,
    }
}

fn step(Job { intent, abandoned, .. }: &Job, inputs: &Inputs<'_>) -> Step {
    let address = inputs.addresses.iter().find(|it| it.id == intent.address_id);
    let in_slot = |it: &Reserved| it.holder.as_ref() == Some(&intent.slot);
    let pool = inputs.pools.iter().find(|pool| pool.name == intent.pool);
    // A Node whose instance cannot be read for now still wants it.
    let wants = |it: &Member<'_>| {
        let same = |instance: &Instance| {
            instance.public_slot.as_ref() == Some(&intent.slot)
                && pool_of(inputs.pools, it.node, instance).is_some_and(|pool| pool.name == intent.pool)
        };
        it.node.name == intent.node && it.instance.is_none_or(same)
    };
    match address.zip(pool) {
        _ if address.is_some_and(in_slot) => Step::Finish,
        _ if *abandoned
            || inputs.own_node.is_some_and(|(name, _)| name == intent.node)
            || inputs.addresses.iter().any(in_slot) =>
        {
            Step::Undo
        }
        Some((address, pool))
            if address.holder.is_none() && pool.contains(address) && inputs.members.iter().any(wants) =>
        {
            Step::Attach
        }
        _ => Step::Undo,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::fixtures::{instance, new_node, running_node};

    /// Names that start with `new` are tainted. Addresses are `(tag, holder)`.
    fn decided(
        names: &[&str],
        addresses: &[(&str, Option<&str>)],
        jobs: &[Job],
        own_node: Option<(&str, OwnNode)>,
    ) -> Decision {
        let pools =
            [Pool { name: "p".into(), nodes: None, instances: None, addresses: "ours".parse().unwrap(), wait: true }];
        let node = |name: &&str| Node {
            name: (*name).into(),
            uid: (*name).into(),
            ..if name.starts_with("new") { new_node() } else { running_node("") }
        };
        let nodes: Vec<_> = names
            .iter()
            .map(|name| (node(name), Instance { public_slot: Some((*name).into()), ..instance("") }))
            .collect();
        let members: Vec<_> = nodes.iter().map(|(node, instance)| Member { node, instance: Some(instance) }).collect();
        let reserved = |((tag, holder), n): (&(&str, Option<&str>), u8)| Reserved {
            id: n.to_string(),
            ip: [203, 0, 113, n].into(),
            tags: vec![((*tag).into(), String::new())],
            holder: holder.map(Into::into),
            location: None,
        };
        let addresses: Vec<_> = addresses.iter().zip(0..).map(reserved).collect();
        let (resting, suspect) = Default::default();
        decide(&Inputs {
            pools: &pools,
            members: &members,
            addresses: &addresses,
            jobs,
            location: &|_| None,
            own_node,
            resting,
            suspect,
            spare_running_nodes: false,
        })
    }

    fn started(decision: &Decision) -> Vec<(&str, &str)> {
        decision.start.iter().map(|intent| (intent.node.as_str(), intent.address_id.as_str())).collect()
    }

    fn reason(decision: &Decision, name: &str) -> Option<Reason> {
        if let StaticIp::Missing { problem, .. } = &decision.status[name] { Some(problem.reason) } else { None }
    }

    #[test]
    fn only_free_addresses_of_the_pool_go_out_and_each_once() {
        let addresses = [
            ("ours", Some("elsewhere")),
            ("theirs", None),
            ("ours", None),
            ("ours", Some("new-c")),
            ("theirs", Some("new-d")),
        ];
        let decision = decided(&["new-a", "new-b", "new-c", "new-d"], &addresses, &[], None);
        assert_eq!(started(&decision), [("new-a", "2")]);
        assert_eq!(
            ["new-b", "new-c", "new-d"].map(|name| reason(&decision, name)),
            [Some(Reason::StaticIPPoolEmpty), None, Some(Reason::StaticIPForeign)]
        );
        assert_eq!(decision.usage["p"], Usage { free: 1, used: 2, waiting: 3 });
    }

    #[test]
    fn running_nodes_swap_one_at_a_time_after_new_ones() {
        let decision = decided(&["a", "b", "new"], &[("ours", None); 3], &[], None);
        assert_eq!(started(&decision), [("new", "0"), ("a", "1")]);
        assert_eq!(started(&decided(&["a", "b"], &[("ours", None); 3], &[decision.start[1].clone().into()], None)), []);
    }

    #[test]
    fn the_own_node_is_never_assigned_by_itself() {
        let own = |own| decided(&["new"], &[("ours", None)], &[], Some(("new", own)));
        assert!(
            own(OwnNode::CanHandOver).hand_over
                && own(OwnNode::CanHandOver).start.is_empty()
                && !own(OwnNode::Unsure).hand_over
        );
        assert!(matches!(own(OwnNode::Alone).status["new"], StaticIp::Missing { wait: false, .. }));
    }

    #[test]
    fn a_recorded_intent_is_resumed_finished_or_undone() {
        let jobs = [Job::from(decided(&["a"], &[("ours", None)], &[], None).start[0].clone())];
        let step = |names, addresses, own| decided(names, addresses, &jobs, own).steps[0];
        assert_eq!(step(&["a"], &[("ours", None)], None), Step::Attach);
        assert_eq!(step(&["a"], &[("ours", Some("a"))], None), Step::Finish);
        assert_eq!(step(&["a"], &[("ours", Some("b"))], None), Step::Undo);
        assert_eq!(step(&["a"], &[("ours", None), ("theirs", Some("a"))], None), Step::Undo);
        assert_eq!(step(&[], &[("ours", None)], None), Step::Undo);
        assert_eq!(step(&["a"], &[("ours", None)], Some(("a", OwnNode::Alone))), Step::Undo);
    }
}
