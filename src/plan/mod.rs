//! What to write to one Node, decided from values alone.

pub mod labels;
pub mod moves;
#[cfg(test)]
mod tests;

use std::net::IpAddr;

use k8s_openapi::api::core::v1::Taint;
use nodeaddr_core::{AddressKind, Gone, Instance, Lookup, Query};
use serde::Serialize;

use crate::{
    lifecycle::DeletionPolicy,
    node::{Node, NodeAddress, SHUTDOWN_TAINT, UNINITIALIZED_TAINT, primary_ip, same_addresses},
    ordering::{AddressPolicy, order},
    problem::{Problem, Reason, listed},
};

/// Everything that the operator has decided.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub addresses: AddressPolicy,
    /// Whether the cloud-node controller is on.
    pub initialize: bool,
    /// `None` when the lifecycle controller is off.
    pub lifecycle: Option<DeletionPolicy>,
    pub unmanaged_label: Option<&'static str>,
}

impl Policy {
    /// What to ask the cloud about a Node. `None` for one that is left alone without asking.
    pub fn query(&self, node: &Node) -> Option<Query> {
        let by_name = node.provider_id.is_none();
        if self.is_unmanaged(node) || by_name && (node.is_initialized() || !self.initialize) {
            return None;
        }
        let reported =
            node.addresses.iter().filter_map(NodeAddress::ip).filter(|ip| by_name && !self.addresses.in_overlay(*ip));
        Some(Query {
            name: node.name.clone(),
            provider_id: node.provider_id.clone(),
            system_uuid: node.system_uuid.clone().filter(|_| by_name),
            reported_ips: reported.collect(),
            initialized: node.is_initialized(),
            ..Query::default()
        })
    }

    fn is_unmanaged(&self, node: &Node) -> bool {
        self.unmanaged_label.is_some_and(|key| node.labels.get(key) == Some("true"))
    }
}

/// Where a Node stands with its pool of reserved addresses.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum StaticIp {
    #[default]
    NotNeeded,
    /// It is in a pool whose addresses have not been read yet.
    Undecided,
    Attached(IpAddr),
    /// `wait` keeps a new Node tainted.
    Missing {
        problem: Problem,
        wait: bool,
    },
}

impl StaticIp {
    pub fn is_being_assigned(&self) -> bool {
        matches!(self, Self::Missing { problem, .. } if problem.reason == Reason::StaticIPPending)
    }
}

/// What the rest of the cluster means for one Node.
#[derive(Clone, Debug, Default)]
pub struct Situation {
    /// Another Ready Node that holds the instance which this one was matched to.
    pub held_by: Option<String>,
    pub static_ip: StaticIp,
    /// A move of the primary IP that the cloud does not force must wait.
    pub hold_move: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Synced,
    /// Not looked up yet, or about to be initialized.
    #[default]
    Pending,
    Blocked,
    Unknown,
    Gone,
    Paused,
    Ignored,
}

impl State {
    pub const ALL: [Self; 7] =
        [Self::Synced, Self::Pending, Self::Blocked, Self::Unknown, Self::Gone, Self::Paused, Self::Ignored];

    pub fn as_str(self) -> &'static str {
        ["synced", "pending", "blocked", "unknown", "gone", "paused", "ignored"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct PrimaryMove {
    pub from: IpAddr,
    pub to: IpAddr,
    /// The Node is Ready and its instance still holds `from`, so only a setting or a rule asks for it.
    pub voluntary: bool,
    pub held: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ConditionChange {
    Set(Problem),
    Remove,
}

/// Each field that is set differs from the Node as it is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    pub addresses: Option<Vec<NodeAddress>>,
    pub labels: Vec<(String, String)>,
    pub account: Option<String>,
    pub condition: Option<ConditionChange>,
    pub provider_id: Option<String>,
    /// The uninitialized taint goes.
    pub initialize: bool,
    /// The shutdown taint comes or goes.
    pub shutdown: Option<bool>,

    pub state: State,
    pub problem: Option<Problem>,
    pub primary_move: Option<PrimaryMove>,
}

impl Plan {
    pub fn writes_status(&self) -> bool {
        self.addresses.is_some() || !self.labels.is_empty() || self.account.is_some() || self.condition.is_some()
    }

    pub fn writes_spec(&self) -> bool {
        self.provider_id.is_some() || self.initialize || self.shutdown.is_some()
    }

    /// The Node's taints after the plan, if they change.
    pub fn taints(&self, node: &Node) -> Option<Vec<Taint>> {
        let goes = |key: &str| {
            self.initialize && key == UNINITIALIZED_TAINT || self.shutdown == Some(false) && key == SHUTDOWN_TAINT
        };
        let added = (self.shutdown == Some(true)).then(|| Taint {
            key: SHUTDOWN_TAINT.into(),
            effect: "NoSchedule".into(),
            ..Taint::default()
        });
        let kept = node.taints.iter().filter(|taint| !goes(&taint.key)).cloned();
        (self.initialize || self.shutdown.is_some()).then(|| kept.chain(added).collect())
    }

    /// The changes that an operator would notice, in words. The condition and the account record are not among them.
    pub fn changes(&self) -> Vec<String> {
        let moved = self
            .primary_move
            .map(|it| format!("primary IP {} -> {}{}", it.from, it.to, if it.held { " (held)" } else { "" }));

        let changes = [
            moved,
            self.initialize.then(|| "remove the uninitialized taint".into()),
            self.provider_id.as_ref().map(|id| format!("providerID {id}")),
            self.addresses.as_ref().map(|list| format!("addresses {}", listed(list))),
            (!self.labels.is_empty()).then(|| format!("labels {}", labels::describe(&self.labels))),
            self.shutdown.map(|on| format!("{} the shutdown taint", if on { "add" } else { "remove" })),
        ];
        changes.into_iter().flatten().collect()
    }
}

/// `lookup` is `None` until the cloud has answered. Only a found instance changes an address.
pub fn plan(node: &Node, lookup: Option<&Lookup>, situation: &Situation, policy: &Policy) -> Plan {
    if policy.is_unmanaged(node) {
        return Plan { state: State::Ignored, ..Plan::default() };
    }
    if node.paused {
        return Plan { state: State::Paused, ..Plan::default() };
    }
    let unresolved = |state, problem: Problem| Plan {
        state,
        problem: (!node.is_initialized()).then_some(problem),
        ..Plan::default()
    };
    let mut plan = match lookup {
        None if policy.query(node).is_none() => Plan { state: State::Ignored, ..Plan::default() },
        None => Plan::default(),
        Some(Lookup::OutOfScope(why)) => unresolved(State::Ignored, Problem::new(Reason::ProviderIDOutOfScope, why)),
        Some(Lookup::Unknown(error)) => unresolved(State::Unknown, error.into()),
        Some(Lookup::Gone(gone)) => {
            let how = if *gone == Gone::Terminated { "is terminated" } else { "was not found" };
            let message = format!("the instance {} {how}", node.provider_id.as_deref().unwrap_or_default());
            unresolved(State::Gone, Problem::new(Reason::InstanceGone, message))
        }
        Some(Lookup::Found(instance)) if policy.initialize => follow(node, instance, situation, policy),
        Some(Lookup::Found(_)) => Plan { state: State::Synced, ..Plan::default() },
    };
    let instance = lookup.and_then(Lookup::instance);
    if policy.initialize {
        let settled = instance.is_some() && situation.static_ip != StaticIp::Undecided;
        plan.condition = condition_change(node, plan.problem.as_ref(), settled);
    }
    if policy.lifecycle.is_some() && plan.state != State::Ignored {
        let bound = instance.filter(|_| node.provider_id.is_some() || plan.provider_id.is_some());
        plan.account = bound.and_then(|instance| instance.account.clone()).filter(|_| node.account.is_none());
        plan.shutdown = match (node.ready, node.has_taint(SHUTDOWN_TAINT)) {
            (true, true) => Some(false),
            (false, false) if bound.is_some_and(|instance| instance.stopped) => Some(true),
            _ => None,
        };
    }
    plan
}

/// Brings the Node in line with its instance.
fn follow(node: &Node, instance: &Instance, situation: &Situation, policy: &Policy) -> Plan {
    let blocked = |problem| Plan { state: State::Blocked, problem: Some(problem), ..Plan::default() };
    let new = !node.is_initialized();
    if let Some(other) = &situation.held_by {
        return blocked(Problem::new(
            Reason::InstanceInUse,
            format!("the instance {} belongs to the Ready Node {other}", instance.id),
        ));
    }
    if new && instance.gaps.interface_order {
        return blocked(Problem::new(
            Reason::InstanceNotReady,
            "the instance has several interfaces, and the cloud has not told their order yet",
        ));
    }
    let list = match order(node, instance, &policy.addresses).list {
        Ok(list) => list,
        Err(problem) => return blocked(problem),
    };
    let (problem, wait) = static_ip_problem(&situation.static_ip, &list, new);
    let primary_move =
        primary_ip(&node.addresses).zip(primary_ip(&list)).filter(|(from, to)| from != to).map(|(from, to)| {
            let voluntary = !new && node.ready && (instance.holds(from) || policy.addresses.in_overlay(from));
            PrimaryMove { from, to, voluntary, held: voluntary && situation.hold_move }
        });
    let held = primary_move.is_some_and(|it| it.held);
    Plan {
        addresses: (!held && !same_addresses(&node.addresses, &list)).then_some(list),
        labels: labels::changes(node, instance),
        provider_id: node.provider_id.is_none().then(|| instance.provider_id.clone()),
        initialize: new && !wait,
        state: match (&problem, new) {
            _ if held => State::Blocked,
            (Some(_), true) if wait => State::Blocked,
            (_, true) => State::Pending,
            (_, false) => State::Synced,
        },
        problem,
        primary_move,
        ..Plan::default()
    }
}

/// What to say about the pool, and whether the taint waits for it.
fn static_ip_problem(static_ip: &StaticIp, list: &[NodeAddress], new: bool) -> (Option<Problem>, bool) {
    let shows = |ip| list.iter().any(|entry| entry.kind == Some(AddressKind::ExternalIP) && entry.ip() == Some(ip));
    match static_ip {
        StaticIp::Attached(ip) if new && !shows(*ip) => (
            Some(Problem::new(
                Reason::StaticIPPending,
                format!("{ip} is attached, but does not show as an ExternalIP yet"),
            )),
            true,
        ),
        StaticIp::NotNeeded | StaticIp::Attached(_) => (None, false),
        StaticIp::Undecided => (None, true),
        StaticIp::Missing { problem, wait } => (Some(problem.clone()), *wait),
    }
}

/// `settled` says that no problem really means none, rather than not knowing.
fn condition_change(node: &Node, problem: Option<&Problem>, settled: bool) -> Option<ConditionChange> {
    let Some(present) = &node.condition else { return problem.cloned().map(ConditionChange::Set) };
    let is = |reason: Reason| present.reason == reason.to_string();
    match problem {
        // The Node may be another nodeaddr's, whose word counts for more.
        Some(problem) if problem.reason == Reason::ProviderIDOutOfScope => None,
        Some(problem)
            if is(problem.reason) && (problem.reason.quotes_the_cloud() || present.message == problem.message) =>
        {
            None
        }
        Some(problem) => Some(ConditionChange::Set(problem.clone())),
        None => (settled || node.is_initialized() && Reason::OF_LOOKUPS.into_iter().any(is))
            .then_some(ConditionChange::Remove),
    }
}
