//! The address rules: one pure function that names no cloud.
//!
//! Validate, exclude, hide, then order each type by [`Rule`]. A list without an IP is never the result.

#[cfg(test)]
mod tests;
mod verdict;

use std::net::IpAddr;

use ipnet::IpNet;
use nodeaddr_core::{Address, AddressKind, Family, Instance, Interface, Role};
pub use verdict::{Override, Rule, Verdict};

use crate::{
    node::{Node, NodeAddress},
    node_ip::{self, NodeIps},
    problem::{Problem, Reason, listed},
};

/// The interface rank of addresses that are kept from the Node.
const KEPT_RANK: u32 = u32::MAX;

/// The operator's address settings.
#[derive(Clone, Debug, Default)]
pub struct AddressPolicy {
    /// The families that are shown, in order.
    pub families: Vec<Family>,
    pub sort_order: Vec<IpNet>,
    pub exclude: Vec<IpNet>,
    pub show_secondary: bool,
    pub overlay: Vec<IpNet>,
    pub node_ips: NodeIps,
}

impl AddressPolicy {
    pub fn in_overlay(&self, ip: IpAddr) -> bool {
        self.overlay.iter().any(|range| range.contains(&ip))
    }

    fn excludes(&self, ip: IpAddr) -> bool {
        self.exclude.iter().any(|range| range.contains(&ip))
    }

    fn preference(&self, ip: Option<IpAddr>) -> usize {
        ip.and_then(|ip| self.sort_order.iter().position(|range| range.contains(&ip))).unwrap_or(usize::MAX)
    }
}

/// One address and what became of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    pub kind: AddressKind,
    /// In canonical form, if it is valid.
    pub value: String,
    pub ip: Option<IpAddr>,
    pub interface: Interface,
    pub verdict: Verdict,
    role: Role,
    /// Its place in the override, if that chose it.
    chosen: Option<usize>,
    /// The Node leads with it now, and the cloud names no better one.
    current: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ordered {
    /// Every address: those shown in their order, then the others.
    pub decisions: Vec<Decision>,
    pub applied: Option<Override>,
    pub list: Result<Vec<NodeAddress>, Problem>,
}

pub fn order(node: &Node, instance: &Instance, policy: &AddressPolicy) -> Ordered {
    // A tainted Node's addresses are the kubelet's guess, and count for nothing.
    let present = if node.is_initialized() { node.addresses.as_slice() } else { &[] };
    let mut decisions: Vec<_> = instance.addresses.iter().map(|address| screen(address, policy)).collect();
    if instance.gaps.external_ips && node.is_initialized() {
        keep(&mut decisions, node, AddressKind::ExternalIP, policy);
    }
    if !decisions.iter().any(|it| it.kind == AddressKind::Hostname && it.verdict.is_shown()) {
        keep(&mut decisions, node, AddressKind::Hostname, policy);
    }
    drop_repeats(&mut decisions);
    hide_secondaries(&mut decisions, present, policy);
    if !instance.names_primary {
        mark_current(&mut decisions, present, policy);
    }
    sort(&mut decisions, policy);

    let found = find_override(node, policy);
    let overridden =
        found.clone().and_then(|found| found.map_or(Ok(()), |found| apply(&found, &mut decisions, policy)));
    sort(&mut decisions, policy);
    name_rules(&mut decisions, policy);
    let list = overridden.and_then(|()| shown(&decisions));
    Ordered { decisions, applied: found.ok().flatten(), list }
}

/// Validates, excludes, and hides a family that is not selected.
fn screen(address: &Address, policy: &AddressPolicy) -> Decision {
    let ip = address.ip();
    let is_name = |text: &str| {
        (1..=253).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c))
    };
    let verdict = if !(ip.is_some() || !address.kind.is_ip() && is_name(&address.value)) {
        Verdict::Malformed
    } else if let Some(setting) = address.excluded_by {
        Verdict::Excluded(setting)
    } else if ip.is_some_and(|ip| policy.excludes(ip)) {
        Verdict::Excluded("exclude-cidr")
    } else if ip.map(Family::of).or(address.goes_with).is_some_and(|family| !policy.families.contains(&family)) {
        Verdict::FamilyNotSelected
    } else {
        Verdict::Shown(Rule::Only)
    };
    let value = ip.map_or_else(|| address.value.clone(), |ip| ip.to_string());
    Decision {
        kind: address.kind,
        value,
        ip,
        interface: address.interface.clone(),
        verdict,
        role: address.role,
        chosen: None,
        current: false,
    }
}

/// Adds the Node's own addresses of one type, after all of the cloud's.
fn keep(decisions: &mut Vec<Decision>, node: &Node, kind: AddressKind, policy: &AddressPolicy) {
    for (entry, position) in node.addresses_of(kind).zip(0..) {
        let mut kept = screen(
            &Address::new(kind, &entry.address, &Interface::new((KEPT_RANK, position), ""), Role::Plain),
            policy,
        );
        let excluded_by_cloud =
            decisions.iter().any(|it| it.value == kept.value && matches!(it.verdict, Verdict::Excluded(_)));
        if kept.verdict.is_shown() {
            kept.verdict = Verdict::Shown(Rule::Kept);
        }
        decisions.extend((!excluded_by_cloud).then_some(kept));
    }
}

impl Decision {
    /// Shown, or hidden but still within an override's reach.
    fn is_available(&self) -> bool {
        matches!(self.verdict, Verdict::Shown(_) | Verdict::Secondary | Verdict::FamilyNotSelected)
    }

    fn group(&self) -> (AddressKind, Option<Family>) {
        (self.kind, self.ip.map(Family::of))
    }

    /// What each of the ordering rules makes of it, strongest first.
    fn rank(&self, policy: &AddressPolicy) -> [(Rule, u128); 7] {
        let family = self.ip.and_then(|ip| policy.families.iter().position(|family| *family == Family::of(ip)));
        let number = self.ip.map_or(0, |ip| match ip {
            IpAddr::V4(ip) => ip.to_bits().into(),
            IpAddr::V6(ip) => ip.to_bits(),
        });
        [
            (Rule::Override, self.chosen.unwrap_or(usize::MAX) as u128),
            (Rule::SortOrder, policy.preference(self.ip) as u128),
            (Rule::Family, family.unwrap_or(usize::MAX) as u128),
            (Rule::Current, u128::from(!self.current)),
            (Rule::InterfaceRank, u128::from(self.interface.rank.0) << 32 | u128::from(self.interface.rank.1)),
            (Rule::InterfacePrimary, self.role as u128),
            (Rule::Numeric, number),
        ]
    }
}

/// Of equal entries the best placed one stays, whatever the order of the reply.
fn drop_repeats(decisions: &mut [Decision]) {
    let key = |it: &Decision| {
        (
            it.kind,
            it.value.clone(),
            !it.is_available(),
            !it.verdict.is_shown(),
            it.role == Role::Secondary,
            it.interface.clone(),
            it.role,
            it.verdict,
        )
    };
    decisions.sort_by_cached_key(key);
    for repeats in decisions.chunk_by_mut(|a, b| a.kind == b.kind && a.value == b.value) {
        repeats.iter_mut().skip(1).filter(|it| it.is_available()).for_each(|it| it.verdict = Verdict::Repeated);
    }
}

/// Each interface shows one of its candidates, unless it has a primary of that family.
fn hide_secondaries(decisions: &mut [Decision], present: &[NodeAddress], policy: &AddressPolicy) {
    decisions.sort_by_cached_key(|it| {
        // With all of them shown, the choice must agree with the order, or it would change once more.
        let preference = if policy.show_secondary { policy.preference(it.ip) } else { 0 };
        let position =
            present.iter().position(|entry| entry.kind == Some(it.kind) && entry.ip() == it.ip).unwrap_or(usize::MAX);
        (
            it.kind,
            it.ip.map(|ip| ip.is_ipv6()),
            it.interface.rank,
            !it.is_available(),
            it.role,
            preference,
            position,
            it.ip,
        )
    });
    for interface in decisions.chunk_by_mut(|a, b| a.group() == b.group() && a.interface.rank == b.interface.rank) {
        for (index, it) in interface.iter_mut().enumerate() {
            if it.role == Role::Candidate {
                it.role = if index == 0 { Role::Primary } else { Role::Secondary };
            }
            if it.role == Role::Secondary && it.verdict.is_shown() && !policy.show_secondary {
                it.verdict = Verdict::Secondary;
            }
        }
    }
}

/// Marks the Node's first address of each type and family, unless `address-sort-order` prefers another.
fn mark_current(decisions: &mut [Decision], present: &[NodeAddress], policy: &AddressPolicy) {
    for index in 0..decisions.len() {
        let it = &decisions[index];
        let first = present
            .iter()
            .filter(|entry| entry.kind == Some(it.kind))
            .filter_map(NodeAddress::ip)
            .find(|ip| Some(Family::of(*ip)) == it.group().1);
        let outranked = || {
            let mut rivals = decisions.iter().filter(|rival| rival.group() == it.group() && rival.verdict.is_shown());
            rivals.any(|rival| policy.preference(rival.ip) < policy.preference(it.ip))
        };
        decisions[index].current = first.is_some() && first == it.ip && !outranked();
    }
}

fn sort(decisions: &mut [Decision], policy: &AddressPolicy) {
    decisions.sort_by_cached_key(|it| {
        (!it.verdict.is_shown(), it.kind, it.rank(policy).map(|(_, rank)| rank), it.value.clone())
    });
}

fn find_override(node: &Node, policy: &AddressPolicy) -> Result<Option<Override>, Problem> {
    if let Some(ips) = policy.node_ips.by_node.get(&node.name) {
        return Ok(Some(Override::Flag(ips.clone())));
    }
    if let Some(text) = &node.provided_ip {
        let invalid = |why| {
            Problem::new(
                Reason::NodeIPInvalid,
                format!("the annotation alpha.kubernetes.io/provided-node-ip is invalid: {why}"),
            )
        };
        return node_ip::parse_ips(text).map(|ips| Some(Override::Kubelet(ips))).map_err(invalid);
    }
    let ranges = &policy.node_ips.ranges;
    Ok((!ranges.is_empty()).then(|| Override::Ranges(ranges.clone())))
}

/// The chosen IPs lead, and the others of their types go. `decisions` must be sorted.
fn apply(applied: &Override, decisions: &mut Vec<Decision>, policy: &AddressPolicy) -> Result<(), Problem> {
    let usable = |it: &&Decision| it.is_available() && it.ip.is_some();
    let refuse = |what: String| {
        let has = listed(decisions.iter().filter(usable).map(|it| &it.value));
        Problem::new(Reason::NodeIPNotOwned, format!("{applied} asks for {what}; the instance has {has}"))
    };
    let mut choices = Vec::new();
    match applied {
        Override::Flag(ips) | Override::Kubelet(ips) => {
            for &ip in ips {
                let known = || decisions.iter().filter(|it| it.ip == Some(ip));
                if known().any(|it| it.is_available()) {
                    choices.push((ip, None));
                } else if let Some(excluded) = known().next() {
                    return Err(refuse(format!("{ip}, which is {}", excluded.verdict)));
                } else if policy.in_overlay(ip) && !policy.excludes(ip) {
                    choices.push((ip, Some(AddressKind::InternalIP)));
                } else {
                    return Err(refuse(format!("{ip}, which the instance does not own")));
                }
            }
        }
        Override::Ranges(ranges) => {
            for range in ranges {
                let same_family = |ip: IpAddr| ip.is_ipv4() == range.addr().is_ipv4();
                if choices.iter().any(|(ip, _)| same_family(*ip)) {
                    continue;
                }
                let best_in = |range: &IpNet| {
                    let inside =
                        |it: &&Decision| it.role != Role::Secondary && it.ip.is_some_and(|ip| range.contains(&ip));
                    decisions
                        .iter()
                        .filter(usable)
                        .filter(inside)
                        .min_by_key(|it| it.kind)
                        .and_then(|it| Some((it.ip?, Some(it.kind))))
                };
                let best = ranges.iter().filter(|range| same_family(range.addr())).find_map(best_in);
                choices.push(best.ok_or_else(|| refuse(format!("an address in {range} that is not a secondary")))?);
            }
        }
    }

    for (position, (ip, kind)) in choices.into_iter().enumerate() {
        if decisions.iter().all(|it| it.ip != Some(ip)) {
            let overlay = Address::new(
                AddressKind::InternalIP,
                ip.to_string(),
                &Interface::new((0, 0), "overlay-cidr"),
                Role::Plain,
            );
            decisions.push(screen(&overlay, policy));
        }
        for it in decisions
            .iter_mut()
            .filter(|it| it.ip == Some(ip) && it.is_available() && kind.is_none_or(|kind| kind == it.kind))
        {
            (it.chosen, it.verdict) = (Some(position), Verdict::Shown(Rule::Override));
        }
    }
    let narrowed: Vec<_> = decisions.iter().filter(|it| it.chosen.is_some()).map(|it| it.kind).collect();
    for it in
        decisions.iter_mut().filter(|it| it.verdict.is_shown() && it.chosen.is_none() && narrowed.contains(&it.kind))
    {
        it.verdict = Verdict::Overridden;
    }
    Ok(())
}

/// Names, for each address shown, the rule that puts it before the next (the last: after the one before).
fn name_rules(decisions: &mut [Decision], policy: &AddressPolicy) {
    for group in decisions.chunk_by_mut(|a, b| a.kind == b.kind && a.verdict.is_shown() == b.verdict.is_shown()) {
        for index in 0..group.len() {
            if group.len() > 1 && group[index].verdict == Verdict::Shown(Rule::Only) {
                let neighbour = &group[if index + 1 < group.len() { index + 1 } else { index - 1 }];
                let mut rules = group[index].rank(policy).into_iter().zip(neighbour.rank(policy));
                group[index].verdict =
                    Verdict::Shown(rules.find(|(a, b)| a != b).map_or(Rule::Numeric, |((rule, _), _)| rule));
            }
        }
    }
}

fn shown(decisions: &[Decision]) -> Result<Vec<NodeAddress>, Problem> {
    let shown = || decisions.iter().filter(|it| it.verdict.is_shown());
    // IPs kept from the Node do not count: alone, they would replace an InternalIP that the cloud forgot.
    if shown().any(|it| it.ip.is_some() && it.interface.rank.0 != KEPT_RANK) {
        return Ok(shown().map(|it| NodeAddress { kind: Some(it.kind), address: it.value.clone() }).collect());
    }
    let unusable = decisions
        .iter()
        .filter(|it| it.kind.is_ip() && !it.verdict.is_shown())
        .map(|it| format!("{} ({})", it.value, it.verdict));
    Err(Problem::new(Reason::NoUsableIP, format!("no IP of the instance can be used; it has {}", listed(unusable))))
}
