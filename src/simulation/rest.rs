//! What must be true once the last fault is over, judged by the model's own truth.

use nodeaddr_core::AddressKind;

use super::{
    promises::{ips, is_movable},
    world::{INSTANCE_TYPE, Life, World, is_reserved, name},
};
use crate::decide::node::{Node, SHUTDOWN_TAINT};

/// More rounds than this of one fight with one leader mean that nodeaddr does not back out.
const MOST_ROUNDS_IN_A_FIGHT: u32 = 20;

fn reason(node: &Node) -> &str {
    node.condition.as_ref().map_or("", |condition| &condition.reason)
}

fn ensure(holds: bool, otherwise: &str) -> Result<(), &str> {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// The first thing that is not as it must be at rest.
pub fn complaint(world: &World) -> Option<String> {
    if let Some(slot) = world.intents.keys().next() {
        return Some(format!("the intent of {slot} is neither finished nor undone"));
    }
    if let Some(rival) = world.faults.rivals.iter().find(|rival| rival.writes > MOST_ROUNDS_IN_A_FIGHT) {
        return Some(format!("the fight over {} has had {} rounds", name(rival.machine), rival.writes));
    }
    (0..world.machines.len()).find_map(|machine| complaint_about(world, machine))
}

/// The same for the Nodes that one refresh must put right. The others wait for something that takes longer:
/// a grace period, a pool, a count of moves, a fight's end, or the slow retries of a name.
pub fn complaint_after_one_refresh(world: &World) -> Option<String> {
    let is_plain = |machine: &usize| {
        let it = &world.machines[*machine];
        let is_bound = it.node.as_ref().is_some_and(|node| node.provider_id.is_some());
        let is_fought_over = world.faults.rivals.iter().any(|rival| rival.machine == *machine);
        it.is_alive() && is_bound && !it.spec.in_pool && !is_fought_over && !world.ever_movable.contains(machine)
    };
    (0..world.machines.len()).filter(is_plain).find_map(|machine| complaint_about(world, machine))
}

fn complaint_about(world: &World, machine: usize) -> Option<String> {
    let it = &world.machines[machine];
    let result = match &it.node {
        _ if it.is_alive() && it.owed_address => Err("is left with no public address"),
        None => Ok(()),
        Some(node) if it.is_alive() => live_node(world, machine, node),
        Some(node) => dead_node(world, machine, node),
    };
    Some(format!("{} {}: {:?} on {:?}", name(machine), result.err()?, it.node, it.ips))
}

fn dead_node(world: &World, machine: usize, node: &Node) -> Result<(), &'static str> {
    let is_terminated = world.machines[machine].life == Life::Terminated && node.provider_id.is_some();
    let has_witness = world.machines.iter().any(|other| other.is_alive() && other.node.is_some());
    let was_seen = node.provider_id.is_some() && node.account.is_some();
    ensure(!(is_terminated || has_witness && (was_seen || world.story.delete_orphans)), "is dead and stays")?;
    ensure(
        ["DeletionWithheld", "InstanceGone", "InstanceNotFound"].contains(&reason(node)),
        "does not say why it stays",
    )
}

fn live_node(world: &World, machine: usize, node: &Node) -> Result<(), &'static str> {
    let it = &world.machines[machine];
    let internal = ips(&node.addresses, AddressKind::InternalIP);
    let wanted = world.wanted_internal_ips(machine);
    if wanted.is_empty() {
        let says_why = ["NoUsableIP", "NoInternalIP"].contains(&reason(node)) || reason(node).starts_with("StaticIP");
        // Unlike a name that stops matching, a range may be meant to leave only the public address.
        let is_meant = !world.renamed && internal.is_empty() && it.ips.public.is_some();
        return ensure(says_why || is_meant, "has no usable InternalIP, and does not say so");
    }
    if reason(node) == "PrimaryIPMoveHeld" {
        ensure(is_movable(world, machine), "reports a move that nothing asks for")?;
        return ensure(world.ever_movable.len() > world.move_limit(), "is held although the limit was never passed");
    }
    let mut reversed = wanted.clone();
    reversed.reverse();
    let may_keep_order = !world.story.names_primary && it.may_keep_second && wanted[0] == it.ips.first;
    ensure(internal == wanted || may_keep_order && internal == reversed, "has the wrong InternalIPs")?;
    ensure(ips(&node.addresses, AddressKind::ExternalIP) == Vec::from_iter(it.ips.public), "has the wrong ExternalIP")?;
    ensure(node.labels.get(INSTANCE_TYPE) == Some(&format!("size-{}", it.size)), "has the wrong type")?;
    ensure(node.provider_id.is_some() && node.account.is_some(), "is not bound to its machine")?;
    ensure(node.has_taint(SHUTDOWN_TAINT) == (it.life == Life::Off), "has the wrong shutdown taint")?;

    let lacks_address = world.pool_configured && it.spec.in_pool && !it.ips.public.is_some_and(is_reserved);
    if !lacks_address {
        ensure(node.is_initialized(), "is still tainted")?;
        return ensure(node.condition.is_none(), "reports a problem that is over");
    }
    if it.life == Life::Off {
        return Ok(());
    }
    let in_use = world.machines.iter().filter(|other| other.ips.public.is_some_and(is_reserved)).count();
    ensure(in_use == world.story.reserved_addresses, "waits although an address is free")?;
    ensure(reason(node) == "StaticIPPoolEmpty", "does not say that its pool is empty")
}
