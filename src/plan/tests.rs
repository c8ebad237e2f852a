use std::sync::Arc;

use nodeaddr_core::{CloudError, ErrorKind, Family, InstanceType};

use super::*;
use crate::node::{
    Condition,
    fixtures::{instance, new_node, running_node, taint},
};

fn planned(node: &Node, lookup: Lookup, situation: Situation) -> Plan {
    let addresses = AddressPolicy { families: vec![Family::V4], ..AddressPolicy::default() };
    let policy =
        Policy { addresses, initialize: true, lifecycle: Some(DeletionPolicy::default()), unmanaged_label: None };
    plan(node, Some(&lookup), &situation, &policy)
}

fn found(instance: Instance) -> Lookup {
    Lookup::Found(Arc::new(instance))
}

fn outage(message: &str) -> Lookup {
    Lookup::Unknown(CloudError::new(ErrorKind::Unavailable, message))
}

fn is_quiet(plan: &Plan) -> bool {
    !plan.writes_status() && !plan.writes_spec()
}

#[test]
fn only_a_found_instance_writes_to_a_running_node() {
    for lookup in
        [outage("500"), Lookup::Gone(Gone::NotFound), Lookup::Gone(Gone::Terminated), Lookup::out_of_scope("edge")]
    {
        assert!(is_quiet(&planned(&running_node("InternalIP=10.0.0.1"), lookup, Situation::default())));
    }
}

#[test]
fn types_that_interleave_differently_need_no_write() {
    let node = running_node("Hostname=a InternalIP=10.0.0.1 ExternalIP=203.0.113.1 InternalIP=10.0.0.2");
    let same = instance("InternalIP=10.0.0.1 InternalIP=10.0.0.2 ExternalIP=203.0.113.1");
    assert!(is_quiet(&planned(&node, found(same), Situation::default())));
}

#[test]
fn initializing_leaves_other_taints_alone() {
    let mut node = new_node();
    node.taints.push(taint("dedicated"));
    let plan = planned(&node, found(instance("InternalIP=10.0.0.1")), Situation::default());
    assert_eq!((plan.taints(&node), plan.provider_id.as_deref()), (Some(vec![taint("dedicated")]), Some("test:///a")));
}

#[test]
fn a_node_without_an_ip_or_with_a_taken_instance_is_not_bound() {
    let taken = Situation { held_by: Some("b".into()), ..Situation::default() };
    for (list, situation, reason) in [
        ("Hostname=a", Situation::default(), Reason::NoUsableIP),
        ("InternalIP=10.0.0.1", taken, Reason::InstanceInUse),
    ] {
        let plan = planned(&new_node(), found(Instance { account: Some("x".into()), ..instance(list) }), situation);
        assert!(!plan.writes_spec() && plan.addresses.is_none() && plan.account.is_none());
        assert_eq!(plan.problem.unwrap().reason, reason);
    }
}

#[test]
fn the_condition_is_not_rewritten_for_each_error_and_goes_with_the_problem() {
    let condition =
        Some(Box::new(Condition { reason: "CloudUnavailable".into(), message: "request 1".into(), since: None }));
    let node = Node { condition, ..new_node() };
    assert!(is_quiet(&planned(&node, outage("request 2"), Situation::default())));
    assert_eq!(
        planned(&node, found(instance("InternalIP=10.0.0.1")), Situation::default()).condition,
        Some(ConditionChange::Remove)
    );
}

#[test]
fn only_the_taint_waits_for_a_reserved_address() {
    let attached = Situation { static_ip: StaticIp::Attached("203.0.113.1".parse().unwrap()), ..Situation::default() };
    let waiting = planned(&new_node(), found(instance("InternalIP=10.0.0.1 ExternalIP=203.0.113.9")), attached.clone());
    assert!(!waiting.initialize && waiting.provider_id.is_some() && waiting.addresses.is_some());
    assert!(planned(&new_node(), found(instance("InternalIP=10.0.0.1 ExternalIP=203.0.113.1")), attached).initialize);
}

#[test]
fn a_move_is_held_only_while_the_instance_has_the_old_ip() {
    let (node, hold) = (running_node("InternalIP=10.0.0.2"), Situation { hold_move: true, ..Situation::default() });
    assert!(is_quiet(&planned(&node, found(instance("InternalIP=10.0.0.1 InternalIP=10.0.0.2")), hold.clone())));
    assert!(planned(&node, found(instance("InternalIP=10.0.0.1")), hold).addresses.is_some());
}

#[test]
fn the_type_follows_a_resize_but_a_running_nodes_zone_stays() {
    let keys = [
        "node.kubernetes.io/instance-type",
        "beta.kubernetes.io/instance-type",
        "topology.kubernetes.io/zone",
        "failure-domain.beta.kubernetes.io/zone",
    ];
    let node = Node { labels: keys.into_iter().map(|key| (key, "old")).collect(), ..running_node("") };
    let changed = |instance_type| {
        labels::changes(
            &node,
            &Instance { instance_type: Some(instance_type), zone: Some("new".into()), ..instance("") },
        )
    };
    assert_eq!(changed(InstanceType::Named("new".into())).iter().map(|(key, _)| key).collect::<Vec<_>>(), keys[..2]);
    assert_eq!(changed(InstanceType::Fallback("id".into())), []);
}

#[test]
fn the_shutdown_taint_needs_a_stopped_instance_and_goes_without_the_cloud() {
    let stopped = || found(Instance { stopped: true, ..instance("InternalIP=10.0.0.1") });
    let node = running_node("InternalIP=10.0.0.1");
    assert_eq!(planned(&node, stopped(), Situation::default()).shutdown, None);
    assert_eq!(planned(&Node { ready: false, ..node.clone() }, stopped(), Situation::default()).shutdown, Some(true));
    assert_eq!(
        planned(&Node { taints: vec![taint(SHUTDOWN_TAINT)], ..node }, outage("500"), Situation::default()).shutdown,
        Some(false)
    );
}
