//! Keeping some primary IPs in their places, while the rest of a list follows the cloud.

use std::net::IpAddr;

use nodeaddr_core::AddressKind;

use crate::decide::node::{NodeAddress, primary_ips, primary_kind};

#[derive(Clone, Debug)]
pub struct Pins {
    pub kind: AddressKind,
    /// Each stays the first of its family.
    pub ips: Vec<IpAddr>,
    /// One of them that also stays ahead of the other family.
    pub leader: Option<IpAddr>,
}

impl Pins {
    /// The primary IPs of `list` that `stays` picks.
    pub fn of(list: &[NodeAddress], stays: impl Fn(AddressKind, IpAddr) -> bool) -> Self {
        let kind = primary_kind(list);
        let mut ips = primary_ips(list);
        let leader = ips.first().copied().filter(|ip| stays(kind, *ip));
        ips.retain(|ip| stays(kind, *ip));
        Self { kind, ips, leader }
    }

    pub fn are_kept_by(&self, list: &[NodeAddress]) -> bool {
        let primaries = primary_ips(list);
        let keeps_leader = self.leader.is_none_or(|leader| primaries.first() == Some(&leader));
        keeps_leader && self.ips.iter().all(|ip| primaries.contains(ip)) && !self.lose_internal_ip_in(list)
    }

    /// Without an InternalIP little in a cluster works, even if the same IP stays as an ExternalIP.
    pub fn lose_internal_ip_in(&self, list: &[NodeAddress]) -> bool {
        self.kind == AddressKind::InternalIP && !self.ips.is_empty() && primary_kind(list) != self.kind
    }

    pub fn apply(&self, wanted: &[NodeAddress]) -> Vec<NodeAddress> {
        let mut list = wanted.to_vec();
        if self.are_kept_by(wanted) {
            return list;
        }
        // Any InternalIP would take the lead from an ExternalIP.
        if self.kind == AddressKind::ExternalIP {
            list.retain(|entry| entry.kind != Some(AddressKind::InternalIP));
        }
        for &ip in self.ips.iter().rev() {
            let pinned = NodeAddress { kind: Some(self.kind), address: ip.to_string() };
            list.retain(|entry| *entry != pinned);
            let is_behind = |entry: &NodeAddress| {
                entry.kind != pinned.kind || entry.ip().is_some_and(|other| other.is_ipv4() == ip.is_ipv4())
            };
            let place = if self.leader == Some(ip) { Some(0) } else { list.iter().position(is_behind) };
            list.insert(place.unwrap_or(list.len()), pinned);
        }
        list
    }
}
