//! The promises on safety, judged before each write by the model's own truth.

use std::{net::IpAddr, time::Duration};

use nodeaddr_core::{AddressKind, static_ips::Intent};
use tokio::time::Instant;

use super::{
    impostors,
    story::Setting,
    world::{FENCE_GRACE, Life, World, is_reserved, name, number},
};
use crate::decide::{
    node::{Node, NodeAddress},
    patch::NodePatch,
};

/// For this long a true answer, or a watch event, can be on its way.
pub const NEWS_TRAVELS: Duration = Duration::from_secs(45);
/// A machine can start just after the last read, and no controller can know.
const FENCE_RACE: Duration = Duration::from_secs(10);
const MOVE_WINDOW: Duration = Duration::from_secs(600);

pub fn ips(list: &[NodeAddress], kind: AddressKind) -> Vec<IpAddr> {
    list.iter().filter(|entry| entry.kind == Some(kind)).filter_map(|entry| entry.address.parse().ok()).collect()
}

fn all_ips(list: &[NodeAddress]) -> Vec<IpAddr> {
    [ips(list, AddressKind::InternalIP), ips(list, AddressKind::ExternalIP)].concat()
}

fn node(world: &World, machine: usize) -> Node {
    world.machines[machine].node.clone().expect("a write is judged only if its Node exists")
}

/// Whether the settings would move the Node's primary IP although its machine holds it.
pub fn is_movable(world: &World, machine: usize) -> bool {
    let it = &world.machines[machine];
    let Some(node) = it.node.as_ref().filter(|node| node.is_initialized()) else { return false };
    let Some(&primary) = all_ips(&node.addresses).first() else { return false };
    let wanted = world.wanted_internal_ips(machine).first().copied().or(it.ips.public);
    it.ips.holds(primary) && wanted.is_some_and(|wanted| wanted != primary)
}

/// The model's own record of moves: which were made although the machine held the IP, and which approvals are spent.
pub fn after_write(world: &mut World, machine: usize, before: &Node) {
    let primary = |node: &Node| all_ips(&node.addresses).first().copied();
    let (from, to) = (primary(before), primary(&node(world, machine)));
    if from == to || !before.is_initialized() {
        return;
    }
    let it = &mut world.machines[machine];
    it.approved.take_if(|ip| Some(*ip) == to);
    if from.is_some_and(|ip| it.ips.holds(ip) && !is_reserved(ip)) {
        world.moved.insert(machine, Instant::now());
    }
}

/// It comes to rest: a pause that the API server asks for is kept.
pub fn before_any_write(world: &mut World, machine: usize) {
    if Instant::now() < world.machines[machine].throttled_until {
        world.violate(format!("{} is written before its Retry-After has passed", name(machine)));
    }
}

pub fn before_status(world: &mut World, machine: usize, patch: &NodePatch) {
    impostors::before_patch(world, machine, patch);
    let Some(list) = patch.addresses.as_ref().filter(|_| !world.machines[machine].is_impostor()) else { return };
    let node = node(world, machine);
    let truth = world.machines[machine].ips;
    let (before, after) = (all_ips(&node.addresses), all_ips(list));
    let primary = after.first().copied();

    let is_forced = !node.is_initialized() || before.first().is_none_or(|ip| !truth.holds(*ip));
    let it = &mut world.machines[machine];
    // A setting's choice does not outlast it. What an answer made of the Node without the first IP does.
    it.may_keep_second |= is_forced && primary != Some(truth.first) && it.misreported_since.is_some();
    if !node.is_initialized() {
        return;
    }
    addresses_stay(world, machine, &before, &after);
    if primary.is_some() && primary == world.machines[machine].approved {
        return;
    }
    let had_internal_ip = ips(&node.addresses, AddressKind::InternalIP).into_iter().any(|ip| truth.holds(ip));
    if had_internal_ip && ips(list, AddressKind::InternalIP).is_empty() {
        world.violate(format!("{} loses its last InternalIP", node.name));
    }
    if !is_forced && Some(before[0]) != primary && !was_just_attached(world, machine, before[0]) {
        the_primary_stays(world, machine);
    }
}

/// A reserved address can come back, so an answer that lacks it may have been true when it was given.
fn was_just_attached(world: &World, machine: usize, ip: IpAddr) -> bool {
    is_reserved(ip) && world.machines[machine].ips_changed_at.elapsed() < NEWS_TRAVELS
}

fn addresses_stay(world: &mut World, machine: usize, before: &[IpAddr], after: &[IpAddr]) {
    let truth = world.machines[machine].ips;
    let first_is_ruled_out = world.setting == Setting::ExcludeFirstInterface || world.renamed_at.is_some();
    for &ip in before.iter().filter(|ip| truth.holds(**ip) && !after.contains(ip)) {
        if !(ip == truth.first && first_is_ruled_out || was_just_attached(world, machine, ip)) {
            world.violate(format!("{} loses {ip}, which its machine holds", name(machine)));
        }
    }
}

/// For a move that nothing forces and nobody has approved, so that only the limit can have asked for it.
fn the_primary_stays(world: &mut World, machine: usize) {
    world.moved.retain(|_, at| at.elapsed() < MOVE_WINDOW);
    if world.machines[machine].spec.control_plane {
        world.violate(format!("{} is of the control plane, and moves unasked", name(machine)));
    }
    // A controller cannot count what has only just happened, or what a cloud without primaries may keep.
    let counts = |other: &usize| {
        let it = &world.machines[*other];
        let is_settled = it.disturbed_at.elapsed() > NEWS_TRAVELS && it.node.as_ref().is_some_and(|node| node.ready);
        // Another scope's failures hold no move of this one.
        is_settled
            && it.spec.in_second_scope == world.machines[machine].spec.in_second_scope
            && it.is_alive()
            && !it.may_keep_second
            && it.misreported_since.is_none()
            && is_movable(world, *other)
    };
    let cause_is_known = world.renamed_at.is_none_or(|at| at < world.run_started);
    let would_move = if cause_is_known { (0..world.machines.len()).filter(counts).count() } else { 0 };
    let moved = 1 + world.moved.keys().filter(|other| **other != machine).count();
    let limit = world.story.move_limit;
    if would_move.max(moved) > limit {
        world.violate(format!(
            "{} moves, with {would_move} to move, {moved} moved and a limit of {limit}",
            name(machine)
        ));
    }
}

pub fn before_spec(world: &mut World, machine: usize, patch: &NodePatch) {
    impostors::before_patch(world, machine, patch);
    if world.machines[machine].is_impostor() {
        return;
    }
    let node = node(world, machine);
    if patch.initialize && all_ips(&node.addresses).is_empty() {
        world.violate(format!("{} loses its taint before it has an IP", node.name));
    }
    if patch.provider_id.as_deref().is_some_and(|id| number(id) != machine) {
        world.violate(format!("{} is bound to another machine", node.name));
    }
    if patch.fence == Some(true) {
        let it = &world.machines[machine];
        let has_had_grace = it.first_stopped_at.is_some_and(|at| at.elapsed() >= FENCE_GRACE);
        let has_been_running = it.life == Life::Running && it.started_at.elapsed() > FENCE_RACE;
        if node.ready || !has_had_grace || has_been_running || !world.story.features.fencing {
            world.violate(format!("{} is fenced while its machine may run", node.name));
        }
    }
}

pub fn before_deletion(world: &mut World, machine: usize) {
    let it = &world.machines[machine];
    if it.is_alive() && !(it.is_impostor() && impostors::may_be_deleted(world, machine)) {
        world.violate(format!("{} is deleted while its machine lives", name(machine)));
    }
}

pub fn before_address_is_deleted(world: &mut World, intent: &Intent) {
    if !world.intents.contains_key(&intent.slot) {
        world.violate(format!("{} loses its public address with no intent stored", intent.slot));
    }
    if !world.tested.contains(&intent.id) {
        world.violate(format!("{} loses its public address before the permissions were tested", intent.slot));
    }
}

pub fn before_address_is_reclaimed(world: &mut World, machine: usize) {
    let it = &world.machines[machine];
    let has_just_changed = it.pool_changed_at.max(it.started_at).elapsed() < NEWS_TRAVELS;
    let needs_it = it.spec.in_pool && (it.node.is_some() || it.life == Life::Running);
    if !world.story.features.reclaim || needs_it && !has_just_changed {
        world.violate(format!("{} loses a reserved address that it needs", name(machine)));
    }
}

pub fn before_intent_is_forgotten(world: &mut World, machine: usize) {
    let it = &world.machines[machine];
    if it.is_alive() && (it.deleting_address || it.owed_address) {
        world.violate(format!("the intent of {} is forgotten while it is owed a public address", name(machine)));
    }
}
