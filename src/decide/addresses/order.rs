//! From an instance's addresses to a Node's list.
//!
//! Validate, exclude, hide, then order each type by [`Rule`]. A list without an IP is never the result.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use ipnet::IpNet;
use nodeaddr_core::{Address, AddressKind, Instance, Interface, Role};

use super::{
    overrides,
    placement::{Override, Placement, Rule},
    policy::AddressPolicy,
    ranked::{Group, RankedAddress, group_of},
};
use crate::decide::{
    node::{MAX_ADDRESSES, Node, NodeAddress},
    problem::{Problem, Reason},
    words::listed,
};

/// The interface rank of addresses that are kept from the Node.
const KEPT_RANK: u32 = u32::MAX;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ordered {
    /// Every address: those shown in their order, then the others.
    pub addresses: Vec<RankedAddress>,
    pub applied: Option<Override>,
    pub list: Result<Vec<NodeAddress>, Problem>,
    /// What [`Node::displaced_ips`] must be once the list is written.
    pub displaced_ips: Vec<NodeAddress>,
    sort_order: Vec<IpNet>,
}

pub fn order(node: &Node, instance: &Instance, policy: &AddressPolicy) -> Ordered {
    // A tainted Node's addresses are the kubelet's guess, and count for nothing.
    let present = if node.is_initialized() { node.addresses.as_slice() } else { &[] };
    let mut addresses: Vec<_> = instance.addresses.iter().map(|it| RankedAddress::screen(it, policy)).collect();
    if instance.gaps.external_ips && node.is_initialized() {
        keep(&mut addresses, node, AddressKind::ExternalIP, policy);
    }
    if !addresses.iter().any(|it| it.kind == AddressKind::Hostname && it.is_shown()) {
        keep(&mut addresses, node, AddressKind::Hostname, policy);
    }
    drop_repeats(&mut addresses);
    hide_secondaries(&mut addresses, present, policy);

    let mut incumbents = BTreeMap::new();
    if !instance.names_primary && node.is_initialized() {
        incumbents = find_incumbents(node, &addresses);
        mark_incumbents(&mut addresses, &incumbents, policy);
    }
    sort(&mut addresses, policy);

    let strongest = overrides::strongest(node, policy);
    let overridden = match &strongest {
        Ok(Some(applied)) => overrides::apply(applied, &mut addresses, policy),
        Ok(None) => Ok(()),
        Err(invalid) => Err(invalid.clone()),
    };
    sort(&mut addresses, policy);
    name_rules(&mut addresses, policy);
    Ordered {
        list: overridden.and_then(|()| shown(node, &addresses)),
        displaced_ips: displaced(node, &incumbents, &addresses),
        applied: strongest.ok().flatten(),
        sort_order: policy.sort_order.clone(),
        addresses,
    }
}

impl Ordered {
    /// The setting or rule that puts `to` in the place of `from`.
    pub fn why_displaced(&self, from: IpAddr, to: IpAddr) -> String {
        let placement = |ip| self.addresses.iter().find(|it| it.ip == Some(ip)).map(|it| it.placement);
        match (&self.applied, placement(from), placement(to)) {
            (Some(applied), ..) => format!("chosen by {applied}"),
            (_, Some(old), _) if !old.is_shown() => format!("the former is {}: {old}", old.outcome()),
            _ if !self.sort_order.is_empty() => format!("with address-sort-order = {}", listed(&self.sort_order)),
            (.., Some(new)) => new.to_string(),
            _ => "by the address rules".into(),
        }
    }

    /// A setting that rules out an InternalIP by the name of its network. Unlike a range, a name can stop matching by itself.
    pub fn internal_ip_excluded_by(&self) -> Option<&'static str> {
        self.addresses.iter().filter(|it| it.kind == AddressKind::InternalIP).find_map(|it| match it.placement {
            Placement::Excluded(setting) if setting.ends_with("-name") => Some(setting),
            _ => None,
        })
    }
}

/// Adds the Node's own addresses of one type, after all of the cloud's.
fn keep(addresses: &mut Vec<RankedAddress>, node: &Node, kind: AddressKind, policy: &AddressPolicy) {
    let excluded = addresses.iter().filter(|it| matches!(it.placement, Placement::Excluded(_)));
    let excluded: BTreeSet<_> = excluded.map(|it| it.value.clone()).collect();
    for (entry, position) in node.addresses_of(kind).zip(0..) {
        let address = Address::new(kind, &entry.address, &Interface::new((KEPT_RANK, position), ""), Role::Plain);
        let mut kept = RankedAddress::screen(&address, policy);
        if kept.is_shown() {
            kept.placement = Placement::Shown(Rule::Kept);
        }
        if !excluded.contains(&kept.value) {
            addresses.push(kept);
        }
    }
}

/// Of equal entries the best placed one stays, whatever the order of the reply.
fn drop_repeats(addresses: &mut [RankedAddress]) {
    let worth = |it: &RankedAddress| {
        (!it.is_available(), !it.is_shown(), it.role == Role::Secondary, it.interface.clone(), it.role, it.placement)
    };
    addresses.sort_by(|a, b| (a.kind, &a.value).cmp(&(b.kind, &b.value)).then_with(|| worth(a).cmp(&worth(b))));
    for repeats in addresses.chunk_by_mut(|a, b| a.kind == b.kind && a.value == b.value) {
        for repeat in repeats.iter_mut().skip(1).filter(|it| it.is_available()) {
            repeat.placement = Placement::Repeated;
        }
    }
}

/// Each interface shows one of its candidates, unless it has a primary of that family.
fn hide_secondaries(addresses: &mut [RankedAddress], present: &[NodeAddress], policy: &AddressPolicy) {
    // In reverse, so that the first of two equal entries counts.
    let positions: BTreeMap<_, _> = present.iter().enumerate().rev().map(|(at, it)| ((it.kind, it.ip()), at)).collect();
    let interface = |it: &RankedAddress| (it.kind, it.group(), it.interface.rank);
    addresses.sort_by_cached_key(|it| {
        // With all of them shown, the choice must agree with the order, or it would change once more.
        let preference = if policy.show_secondary { policy.preference(it.ip) } else { 0 };
        let position = positions.get(&(Some(it.kind), it.ip)).copied().unwrap_or(usize::MAX);
        (interface(it), !it.is_available(), it.role, preference, position, it.ip)
    });
    for siblings in addresses.chunk_by_mut(|a, b| interface(a) == interface(b)) {
        for (index, it) in siblings.iter_mut().enumerate() {
            if it.role == Role::Candidate {
                it.role = if index == 0 { Role::Primary } else { Role::Secondary };
            }
            if it.role == Role::Secondary && it.is_shown() && !policy.show_secondary {
                it.placement = Placement::Secondary;
            }
        }
    }
}

/// For each type and family, the IP that leads where no setting says otherwise: the one that a setting
/// displaced, or else the Node's first. Without that memory, a move would outlast its setting.
fn find_incumbents(node: &Node, addresses: &[RankedAddress]) -> BTreeMap<Group, IpAddr> {
    // Of any type, as a setting can change that too.
    let is_held = |(_, ip): &(Group, IpAddr)| addresses.iter().any(|it| it.ip == Some(*ip));
    leaders(&node.addresses).into_iter().chain(leaders(&node.displaced_ips)).filter(is_held).collect()
}

/// The first IP of each type and family.
fn leaders(list: &[NodeAddress]) -> BTreeMap<Group, IpAddr> {
    let mut leaders = BTreeMap::new();
    for (kind, ip) in list.iter().filter_map(|entry| entry.kind.zip(entry.ip())) {
        leaders.entry(group_of(kind, ip)).or_insert(ip);
    }
    leaders
}

/// Marks each incumbent, unless `address-sort-order` prefers another.
fn mark_incumbents(addresses: &mut [RankedAddress], incumbents: &BTreeMap<Group, IpAddr>, policy: &AddressPolicy) {
    for (&group, &ip) in incumbents {
        let mut rivals = addresses.iter().filter(|it| it.group() == Some(group) && it.is_shown());
        if rivals.any(|rival| policy.preference(rival.ip) < policy.preference(Some(ip))) {
            continue;
        }
        for address in addresses.iter_mut().filter(|it| it.group() == Some(group) && it.ip == Some(ip)) {
            address.incumbent = true;
        }
    }
}

/// The incumbents that do not lead. `addresses` must be sorted.
fn displaced(node: &Node, incumbents: &BTreeMap<Group, IpAddr>, addresses: &[RankedAddress]) -> Vec<NodeAddress> {
    // An answer that lacks a displaced IP may be a partial one, so it erases no memory.
    let mut displaced = leaders(&node.displaced_ips);
    displaced.retain(|_, ip| addresses.iter().all(|it| it.ip != Some(*ip)));
    for (&group, &ip) in incumbents {
        let leader = addresses.iter().find(|it| it.group() == Some(group) && it.is_shown());
        if leader.and_then(|it| it.ip) != Some(ip) {
            displaced.insert(group, ip);
        }
    }
    displaced.into_iter().map(|((kind, _), ip)| NodeAddress { kind: Some(kind), address: ip.to_string() }).collect()
}

fn sort(addresses: &mut [RankedAddress], policy: &AddressPolicy) {
    addresses
        .sort_by_cached_key(|it| (!it.is_shown(), it.kind, it.rank(policy).map(|(_, rank)| rank), it.value.clone()));
}

/// Names, for each address shown, the rule that puts it before the next (the last: after the one before).
fn name_rules(addresses: &mut [RankedAddress], policy: &AddressPolicy) {
    for group in addresses.chunk_by_mut(|a, b| a.kind == b.kind && a.is_shown() == b.is_shown()) {
        for index in 0..group.len() {
            if group.len() == 1 || group[index].placement != Placement::Shown(Rule::Only) {
                continue;
            }
            let neighbour = &group[if index + 1 < group.len() { index + 1 } else { index - 1 }];
            let mut rules = group[index].rank(policy).into_iter().zip(neighbour.rank(policy));
            let deciding = rules.find(|(a, b)| a != b).map_or(Rule::Numeric, |((rule, _), _)| rule);
            group[index].placement = Placement::Shown(deciding);
        }
    }
}

fn shown(node: &Node, addresses: &[RankedAddress]) -> Result<Vec<NodeAddress>, Problem> {
    let shown = || addresses.iter().filter(|it| it.is_shown());
    if node.too_many_addresses || shown().count() > MAX_ADDRESSES {
        let message = format!("the Node's list has, or would have, more than {MAX_ADDRESSES} addresses");
        return Err(Problem::new(Reason::TooManyAddresses, message));
    }
    // IPs kept from the Node do not count: alone, they would replace an InternalIP that the cloud forgot.
    if shown().any(|it| it.ip.is_some() && it.interface.rank.0 != KEPT_RANK) {
        return Ok(shown().map(|it| NodeAddress { kind: Some(it.kind), address: it.value.clone() }).collect());
    }
    let unusable = addresses.iter().filter(|it| it.kind.is_ip() && !it.is_shown());
    let unusable = listed(unusable.map(|it| format!("{} ({})", it.value, it.placement)));
    Err(Problem::new(Reason::NoUsableIP, format!("no IP of the instance can be used; it has {unusable}")))
}
