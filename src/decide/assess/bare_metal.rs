//! A machine that no cloud knows. All that there is to go by is what its kubelet says.

use nodeaddr_core::{Address, AddressKind, Instance, Interface, Role};

use super::{
    assessment::{Assessment, State},
    follow::follow,
    snapshot::Snapshot,
};
use crate::decide::{
    node::{Node, NodeAddress, primary_ip},
    node_ip,
    policy::Policy,
    problem::{Problem, Reason},
};

pub fn assess(snapshot: &Snapshot<'_>, policy: &Policy) -> Assessment {
    let node = snapshot.node;
    let has_override = node.provided_ip.is_some() || policy.addresses.node_ips.by_node.contains_key(&node.name);
    // The kubelet reports its addresses only until then, so one that a rule dropped would never come back.
    if !policy.controllers.nodes || node.is_initialized() && !has_override {
        let mut assessment = Assessment::in_state(State::Synced);
        assessment.patch.moves.held = (policy.controllers.nodes && node.held_move.is_some()).then_some(None);
        return assessment;
    }
    if !has_override && primary_ip(&node.addresses).is_none() {
        let message = "no cloud knows the machine, and its kubelet reports no IP; start it with --node-ip";
        return Assessment::blocked(Problem::new(Reason::NoUsableIP, message));
    }
    follow(snapshot, &as_instance(node, policy), policy)
}

/// The IPs of an override take the place of the InternalIPs that the Node has.
fn as_instance(node: &Node, policy: &Policy) -> Instance {
    let provided = || node_ip::parse_ips(node.provided_ip.as_deref()?).ok();
    let chosen = policy.addresses.node_ips.by_node.get(&node.name).cloned().or_else(provided).unwrap_or_default();
    let is_replaced = |entry: &NodeAddress| !chosen.is_empty() && entry.kind == Some(AddressKind::InternalIP);
    let reported = node.addresses.iter().filter(|entry| !is_replaced(entry));
    let reported = reported.filter_map(|entry| Some((entry.kind?, entry.address.clone())));
    let all = chosen.iter().map(|ip| (AddressKind::InternalIP, ip.to_string())).chain(reported);
    let address = |((kind, value), rank)| Address::new(kind, value, &Interface::new((0, rank), "kubelet"), Role::Plain);
    Instance { addresses: all.zip(0..).map(address).collect(), names_primary: true, ..Instance::default() }
}
