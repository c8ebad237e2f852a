//! One round's decision: each Node's standing, each job's next step, and the assignments to start.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use nodeaddr_core::{
    Instance,
    static_ips::{Intent, Reserved},
};

use super::{
    job::{self, Job, Step},
    pool::{Member, Pool, StaticIp},
};
use crate::decide::{
    node::{Node, Uid},
    problem::Reason,
};

/// Assignments in progress at once. Of those, only one may be on a running Node.
const MAX_JOBS: usize = 8;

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
    /// For the members that [are the controller's own](Member::is_own).
    pub own_node: OwnNode,
    /// Slots that must wait after a failure, with its message.
    pub failures: BTreeMap<&'a str, &'a str>,
    /// Addresses that have failed before. They are tried last.
    pub suspect: BTreeSet<&'a str>,
    /// A swap on a running Node has just failed, so no other is risked for now.
    pub spare_running_nodes: bool,
    /// Addresses that their holders have given up, each with the name that the holder's Node has or had.
    pub given_up: BTreeMap<IpAddr, &'a str>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub free: usize,
    pub used: usize,
    /// Nodes that have none of the pool's addresses.
    pub waiting: usize,
}

#[derive(Debug, Default)]
pub struct Allocation {
    /// For each job, in order.
    pub steps: Vec<Step>,
    /// New assignments, each without its `id`.
    pub start: Vec<Intent>,
    pub status: BTreeMap<Uid, StaticIp>,
    /// The address that each waiting Node gets if nothing changes before its turn.
    pub planned: BTreeMap<Uid, IpAddr>,
    /// Those of the planned addresses that must be reclaimed first, each with its holder's Node.
    pub reclaims: BTreeMap<IpAddr, String>,
    /// A pool that may reclaim has no free address for some Node.
    pub wants_reclaims: bool,
    pub usage: BTreeMap<String, Usage>,
    pub hand_over: bool,
}

/// A Node that a pool selects.
struct Applicant<'a> {
    node: &'a Node,
    instance: &'a Instance,
    pool: &'a Pool,
    member: &'a Member<'a>,
}

impl Applicant<'_> {
    fn slot(&self) -> &str {
        self.instance.public_slot.as_deref().unwrap_or_default()
    }
}

struct Allocator<'a> {
    inputs: &'a Inputs<'a>,
    /// The addresses in use, by what holds them and by IP.
    by_holder: BTreeMap<&'a str, Vec<&'a Reserved>>,
    by_ip: BTreeMap<IpAddr, &'a Reserved>,
    /// An address that a Node still shows is kept for that Node: the list may lag, or it has drifted off.
    shown_by: BTreeMap<IpAddr, &'a Uid>,
    free: Vec<&'a Reserved>,
    /// No further swap may start on a running Node.
    swapping: bool,
    result: Allocation,
}

pub fn allocate(inputs: &Inputs<'_>) -> Allocation {
    let mut applicants: Vec<_> = inputs.members.iter().filter_map(applicant).collect();
    // New Nodes first, the oldest of them foremost. The controller's own Node needs a hand-over, so it comes last.
    applicants.sort_by_key(|Applicant { node, member, .. }| {
        (member.is_own, node.is_initialized(), node.created, node.name.as_str())
    });
    let mut allocator = Allocator::new(inputs, &applicants);
    for applicant in &applicants {
        let status = allocator.standing(applicant).unwrap_or_else(|| allocator.assign(applicant));
        if let Some(usage) = allocator.result.usage.get_mut(&applicant.pool.name) {
            usage.waiting += usize::from(matches!(status, StaticIp::Missing { .. }));
        }
        allocator.result.status.insert(applicant.node.uid.clone(), status);
    }
    allocator.result
}

fn applicant<'a>(member: &'a Member<'a>) -> Option<Applicant<'a>> {
    Some(Applicant { node: member.node, instance: member.instance?, pool: member.pool?, member })
}

impl<'a> Allocator<'a> {
    fn new(inputs: &'a Inputs<'a>, applicants: &[Applicant<'a>]) -> Self {
        let mut allocator = Self {
            inputs,
            by_holder: BTreeMap::new(),
            by_ip: BTreeMap::new(),
            shown_by: BTreeMap::new(),
            free: Vec::new(),
            swapping: inputs.spare_running_nodes,
            result: Allocation::default(),
        };
        for Applicant { node, instance, .. } in applicants {
            allocator.shown_by.extend(instance.external_ips().map(|ip| (ip, &node.uid)));
        }
        for address in inputs.addresses {
            if let Some(holder) = &address.holder {
                allocator.by_holder.entry(holder).or_default().push(address);
                allocator.by_ip.insert(address.ip, address);
            } else if inputs.jobs.iter().all(|job| job.intent.address_id != address.id) {
                allocator.free.push(address);
            }
        }
        let shown_by = &allocator.shown_by;
        allocator
            .free
            .sort_by_key(|it| (!shown_by.contains_key(&it.ip), inputs.suspect.contains(it.id.as_str()), it.ip));

        for job in inputs.jobs {
            // During a relist, a deleted Node is still there beside the one that has taken its name.
            let namesakes = inputs.members.iter().filter(|it| it.node.name == job.intent.node);
            let member = namesakes.max_by_key(|it| it.node.created);
            let is_own_node = member.is_some_and(|it| it.is_own);
            allocator.result.steps.push(job::next_step(job, member, inputs.pools, inputs.addresses, is_own_node));
            allocator.swapping |= member.is_some_and(|it| it.node.is_initialized());
        }
        for pool in inputs.pools {
            let addresses = || inputs.addresses.iter().filter(|it| pool.contains(it));
            let free = addresses().filter(|it| it.holder.is_none()).count();
            let usage = Usage { free, used: addresses().count() - free, waiting: 0 };
            allocator.result.usage.insert(pool.name.clone(), usage);
        }
        allocator
    }

    /// Where a Node stands that does not need a free address now.
    fn standing(&self, applicant: &Applicant<'_>) -> Option<StaticIp> {
        let Applicant { node, instance, pool, member } = applicant;
        let (slot, name) = (applicant.slot(), &pool.name);
        let in_slot = self.by_holder.get(slot).map_or(&[][..], Vec::as_slice);
        let elsewhere_on_instance = instance.external_ips().filter_map(|ip| self.by_ip.get(&ip));
        if let Some(address) = in_slot.iter().chain(elsewhere_on_instance).find(|it| pool.contains(it)) {
            return Some(StaticIp::Attached(address.ip));
        }
        if let Some(Reserved { ip, .. }) = in_slot.first() {
            let message = format!(
                "the instance has the reserved address {ip}, which is not in the pool {name} and is left in place"
            );
            return Some(StaticIp::missing(Reason::StaticIPForeign, message, pool.wait));
        }
        let job = self.inputs.jobs.iter().zip(&self.result.steps).find(|(job, _)| job.intent.slot == slot);
        if let Some((job, Step::Attach)) = job {
            return Some(if job.attached { StaticIp::Attached(job.intent.ip) } else { StaticIp::pending(name) });
        }
        if let Some(failure) = self.inputs.failures.get(slot) {
            let message = format!("an address of the pool {name} could not be attached: {failure}");
            return Some(StaticIp::missing(Reason::StaticIPFailed, message, true));
        }
        let is_starting = self.result.start.iter().any(|intent| intent.slot == slot);
        if instance.stopped || node.paused || job.is_some() || is_starting {
            return Some(StaticIp::Undecided);
        }
        if !member.is_vouched_for(pool) {
            let message = format!("the pool {name} selects by labels alone, and {}", member.identity.evidence(node));
            return Some(StaticIp::missing(Reason::StaticIPUnconfirmed, message, pool.wait));
        }
        if slot.is_empty() {
            let message = format!("the instance has no IPv4 interface that could take an address of the pool {name}");
            return Some(StaticIp::missing(Reason::StaticIPFailed, message, pool.wait));
        }
        None
    }

    /// Sets a free address aside for the Node, and starts the assignment if its turn has come.
    fn assign(&mut self, applicant: &Applicant<'_>) -> StaticIp {
        let Applicant { node, instance, pool, member } = applicant;
        let name = &pool.name;
        let location = (self.inputs.location)(instance);
        let suits = |it: &Reserved| (it.location.is_none() || it.location == location) && pool.contains(it);
        let fits = |it: &&Reserved| suits(it) && self.shown_by.get(&it.ip).is_none_or(|uid| **uid == node.uid);
        let own = member.is_own.then_some(self.inputs.own_node);
        let Some(index) = self.free.iter().position(fits) else {
            if pool.reclaim
                && own != Some(OwnNode::Alone)
                && let Some(status) = self.reclaim(applicant, suits)
            {
                return status;
            }
            let message = format!("the pool {name} has no free address for this instance");
            return StaticIp::missing(Reason::StaticIPPoolEmpty, message, pool.wait);
        };
        if own == Some(OwnNode::Alone) {
            let message = format!(
                "nodeaddr's only replica runs on this Node, and an address of the pool {name} would cut it off"
            );
            return StaticIp::missing(Reason::StaticIPOwnNode, message, false);
        }
        let address = self.free.remove(index);
        self.result.planned.insert(node.uid.clone(), address.ip);

        let had_public_ip = instance.external_ips().next().is_some();
        let busy = self.inputs.jobs.len() + self.result.start.len();
        let too_risky = had_public_ip && self.inputs.jobs.iter().any(|job| job.in_doubt);
        let must_wait = too_risky || node.is_initialized() && self.swapping;
        if let Some(own) = own {
            self.result.hand_over = own == OwnNode::CanHandOver && busy == 0 && !must_wait;
        } else if busy < MAX_JOBS && !must_wait {
            self.swapping |= node.is_initialized();
            self.result.start.push(Intent {
                id: String::new(),
                pool: name.clone(),
                node: node.name.clone(),
                slot: applicant.slot().into(),
                address_id: address.id.clone(),
                ip: address.ip,
                location,
                had_public_ip,
            });
        }
        StaticIp::pending(name)
    }

    /// Sets aside for the Node an address that is being reclaimed, or else one that could be.
    fn reclaim(&mut self, applicant: &Applicant<'_>, suits: impl Fn(&Reserved) -> bool) -> Option<StaticIp> {
        let Applicant { node, pool, .. } = applicant;
        let Inputs { addresses, jobs, given_up, failures, .. } = self.inputs;
        self.result.wants_reclaims = true;
        let failure = |it: &Reserved| failures.get(it.holder.as_deref()?);
        let under_way = jobs.iter().filter(|job| job.reclaims).map(|job| (job.intent.ip, job.intent.node.as_str()));
        let mut offers: Vec<_> = under_way
            .chain(given_up.iter().map(|(ip, holder)| (*ip, *holder)))
            .filter(|(ip, _)| !self.result.reclaims.contains_key(ip))
            .filter_map(|(ip, holder)| Some((addresses.iter().find(|it| it.ip == ip && suits(it))?, holder)))
            .collect();
        offers.sort_by_key(|(address, _)| failure(address).is_some());
        let &(address, holder) = offers.first()?;
        let ip = address.ip;
        if let Some(failure) = failure(address) {
            let message = format!("{ip} could not be reclaimed from the instance of {holder}: {failure}");
            return Some(StaticIp::missing(Reason::StaticIPFailed, message, pool.wait));
        }
        self.result.planned.insert(node.uid.clone(), ip);
        self.result.reclaims.insert(ip, holder.into());
        let message = format!("the pool {} is empty, so {ip} is reclaimed from the instance of {holder}", pool.name);
        Some(StaticIp::missing(Reason::StaticIPPending, message, pool.wait))
    }
}
