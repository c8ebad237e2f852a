//! A pool, and who is in it.

use std::net::IpAddr;

use nodeaddr_core::{Instance, static_ips::Reserved};

use crate::decide::{
    labels,
    node::Node,
    problem::{Problem, Reason},
    selector::Selector,
};

#[derive(Clone, Debug)]
pub struct Pool {
    pub name: String,
    pub nodes: Option<Selector>,
    pub instances: Option<Selector>,
    pub addresses: Selector,
    /// A new Node stays tainted while it cannot get an address.
    pub wait: bool,
}

impl Pool {
    pub fn contains(&self, address: &Reserved) -> bool {
        self.addresses.matches_tags(&address.tags)
    }
}

/// Any Node of the cluster. `instance` is `None` while the cloud has not found it.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub node: &'a Node,
    pub instance: Option<&'a Instance>,
}

/// The first pool that selects the Node. Labels that it is about to get count.
pub fn pool_of<'a>(pools: &'a [Pool], node: &Node, instance: &Instance) -> Option<&'a Pool> {
    if pools.is_empty() {
        return None;
    }
    let coming = labels::changes(node, instance);
    let label = |key: &str| {
        coming.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str()).or(node.labels.get(key))
    };
    pools.iter().find(|pool| {
        pool.nodes.iter().all(|it| it.matches(label)) && pool.instances.iter().all(|it| it.matches_tags(&instance.tags))
    })
}

/// Where a Node stands with its pool.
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
    pub fn missing(reason: Reason, message: String, wait: bool) -> Self {
        Self::Missing { problem: Problem::new(reason, message), wait }
    }

    /// The address is not named: until its turn comes, another may take its place.
    pub(super) fn pending(pool: &str) -> Self {
        Self::missing(
            Reason::StaticIPPending,
            format!("waiting for an address of the pool {pool} to be attached"),
            true,
        )
    }

    pub fn is_being_assigned(&self) -> bool {
        matches!(self, Self::Missing { problem, .. } if problem.reason == Reason::StaticIPPending)
    }
}
