use nodeaddr_core::Family;

use super::{limit::Ruling, *};
use crate::decide::{
    addresses::{AddressPolicy, order},
    node::{
        Condition, Node,
        fixtures::{addresses, instance, running_node},
    },
};

const BOTH: &str = "InternalIP=10.0.0.1 InternalIP=10.1.0.1";
const SECOND_FIRST: &str = "InternalIP=10.1.0.1 InternalIP=10.0.0.1";

fn dual_stack() -> AddressPolicy {
    AddressPolicy { families: vec![Family::V4, Family::V6], ..AddressPolicy::default() }
}

fn passed_with(node: &Node, has: &str, settings: &AddressPolicy, limit: usize, ruling: Option<Ruling>) -> Passage {
    let instance = instance(has);
    let ordered = order(node, &instance, settings);
    let (instance, ruling) = (Some(&instance), ruling.as_ref());
    let case = Case { node, instance, disputed: Vec::new(), ordered: &ordered, addresses: settings, ruling };
    pass(&case, MovePolicy { limit, allow_all: false })
}

fn passed(node: &Node, has: &str, settings: &AddressPolicy) -> Passage {
    passed_with(node, has, settings, 0, None)
}

/// The move that is made, and the one that is held.
fn moves(passage: &Passage) -> [String; 2] {
    let made = passage.made.as_ref().map(|(change, permit)| format!("{change} {permit:?}"));
    [made.unwrap_or_default(), passage.held.as_ref().map(|held| held.change.to_string()).unwrap_or_default()]
}

#[test]
fn only_what_the_instance_has_lost_moves_by_itself() {
    for (shown, has, list, made, held) in [
        ("10.0.0.1", "10.0.0.1 fd00::1", "10.0.0.1 fd00::1", "", ""),
        ("10.0.0.1", "10.0.0.2", "10.0.0.2", "10.0.0.1 -> 10.0.0.2 Forced", ""),
        ("10.0.0.1 fd00::1", "10.0.0.1", "10.0.0.1", "10.0.0.1,fd00::1 -> 10.0.0.1 Forced", ""),
        ("10.0.0.1", "10.0.0.2 10.0.0.1", "10.0.0.1 10.0.0.2", "", "10.0.0.1 -> 10.0.0.2"),
        ("fd00::1", "10.0.0.1 fd00::1", "fd00::1 10.0.0.1", "", "fd00::1,10.0.0.1 -> 10.0.0.1,fd00::1"),
        (
            "10.0.0.1 fd00::1",
            "10.0.0.2 fd00::2 fd00::1",
            "10.0.0.2 fd00::1 fd00::2",
            "10.0.0.1,fd00::1 -> 10.0.0.2,fd00::1 Forced",
            "10.0.0.2,fd00::1 -> 10.0.0.2,fd00::2",
        ),
    ] {
        let internal = |ips: &str| ips.split(' ').map(|ip| format!("InternalIP={ip} ")).collect::<String>();
        let passage = passed(&running_node(&internal(shown)), &internal(has), &dual_stack());
        assert_eq!(passage.list, addresses(&internal(list)), "{shown} on {has}");
        assert_eq!(moves(&passage), [made, held], "{shown} on {has}");
    }
}

#[test]
fn a_node_that_leads_with_an_external_ip_gains_no_internal_one_unasked() {
    let node = running_node("ExternalIP=203.0.113.1");
    let passage = passed(&node, "InternalIP=10.0.0.1 ExternalIP=203.0.113.1", &dual_stack());
    assert_eq!((moves(&passage), passage.list), (["".into(), "203.0.113.1 -> 10.0.0.1".into()], node.addresses));
}

#[test]
fn an_approval_allows_that_move_only() {
    let approved = |ip: &str| Node { allowed_move: Some(vec![ip.parse().unwrap()]), ..running_node(SECOND_FIRST) };
    assert_eq!(moves(&passed(&approved("10.0.0.1"), BOTH, &dual_stack())), ["10.1.0.1 -> 10.0.0.1 Approval", ""]);
    assert_eq!(moves(&passed(&approved("10.0.0.2"), BOTH, &dual_stack())), ["", "10.1.0.1 -> 10.0.0.1"]);
}

#[test]
fn an_override_asks_only_for_a_new_ip_that_it_names() {
    let shown = "InternalIP=10.0.0.1 InternalIP=fd00::1";
    let has = "InternalIP=10.0.0.1 InternalIP=10.1.0.1 InternalIP=fd00::1";
    let naming = |ip: &str| Node { provided_ip: Some(ip.into()), ..running_node(shown) };
    assert_eq!(moves(&passed(&naming("10.1.0.1"), has, &dual_stack())), ["10.0.0.1,fd00::1 -> 10.1.0.1 Override", ""]);
    assert_eq!(moves(&passed(&naming("10.0.0.1"), has, &dual_stack())), ["", "10.0.0.1,fd00::1 -> 10.0.0.1"]);

    let without_ipv6 = AddressPolicy { families: vec![Family::V4], keep_others: true, ..dual_stack() };
    assert_eq!(
        moves(&passed(&naming("10.1.0.1"), has, &without_ipv6)),
        ["10.0.0.1,fd00::1 -> 10.1.0.1,fd00::1 Override", "10.1.0.1,fd00::1 -> 10.1.0.1"]
    );
}

#[test]
fn an_overlay_ip_is_not_lost_with_its_setting() {
    let node = running_node("InternalIP=100.64.0.1");
    let remembering = Node { chosen_by: Some("overlay-cidr".into()), ..node.clone() };
    assert_eq!(moves(&passed(&remembering, "InternalIP=10.0.0.1", &dual_stack())), ["", "100.64.0.1 -> 10.0.0.1"]);
    assert_eq!(moves(&passed(&node, "InternalIP=10.0.0.1", &dual_stack())), ["100.64.0.1 -> 10.0.0.1 Forced", ""]);
}

#[test]
fn the_limit_covers_neither_the_control_plane_nor_a_move_that_was_over_it() {
    let node = running_node(SECOND_FIRST);
    let change = passed(&node, BOTH, &dual_stack()).held.unwrap().change;
    let ruled = |node: &Node, limit, is_covered| {
        passed_with(node, BOTH, &dual_stack(), limit, Some(Ruling { change: change.clone(), is_covered }))
    };
    assert!(ruled(&node, 5, true).held.is_none());
    let master = Node { labels: [("node-role.kubernetes.io/master", "")].into_iter().collect(), ..node.clone() };
    assert!(ruled(&master, 5, true).held.is_some());

    let was_over = Node { held_move: ruled(&node, 5, false).held.map(Box::new), ..node.clone() };
    assert_eq!([5, 6].map(|limit| ruled(&was_over, limit, true).held.is_some()), [true, false]);
    let condition = Condition { reason: "PrimaryIPMoveHeld".into(), message: String::new(), since: None };
    assert!(ruled(&Node { condition: Some(Box::new(condition)), ..node }, 5, true).held.is_some());
}

#[test]
fn the_limit_says_nothing_while_unread_nodes_could_tip_the_count() {
    assert_eq!(
        [(6, 0), (1, 5), (1, 4)].map(|(moving, unread)| limit::covers(5, moving, unread)),
        [Some(false), None, Some(true)]
    );
}
