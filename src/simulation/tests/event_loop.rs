//! Single behaviours of the whole loop, each at the times of the default settings.

use super::support::{Scene, TWO_HOMED, cluster_of, scene};
use crate::{
    decide::node::{Node, UNINITIALIZED_TAINT, fixtures::taint, primary_ip},
    simulation::story::{Claim, CloudFault, Event, MachineEvent, MachineSpec, RivalField, Setting, Story, WriteFault},
};

const WRONG_LINE: Event = Event::Reload(Setting::PreferSecondInterface);
const CRASH: Event = Event::Stop { after_calls: 0, crash: true, down_for: 2 };

fn leads_with_first_interface(node: &Node) -> bool {
    primary_ip(&node.addresses).is_some_and(|ip| ip.to_string().starts_with("10.0."))
}

fn each(machines: std::ops::Range<usize>, event: MachineEvent) -> impl Iterator<Item = Event> {
    machines.map(move |machine| Event::Machine(machine, event))
}

#[test]
fn a_node_joins_with_two_writes_and_an_event_and_then_nothing_is_written() {
    scene(
        &cluster_of(1, TWO_HOMED),
        |_| (),
        async |it: &Scene| {
            it.play([], 600).await;
            assert_eq!((it.count(Node::is_initialized), it.events("Initialized"), it.0.lock().writes), (1, 1, 3));
        },
    );
}

#[test]
fn held_moves_stay_held_through_a_false_not_found_a_crash_and_a_shrinking_cluster() {
    scene(
        &Story { move_limit: 5, ..cluster_of(20, TWO_HOMED) },
        |_| (),
        async |it: &Scene| {
            it.play([WRONG_LINE], 5).await;
            it.play([Event::Cloud(CloudFault::AllNotFound, 65)], 130).await;
            it.play([CRASH], 130).await;
            assert_eq!(it.count(leads_with_first_interface), 20);
            it.play(each(2..20, MachineEvent::Leave).chain([CRASH]), 130).await;
            assert_eq!((it.count(leads_with_first_interface), it.reason(0).as_deref()), (2, Some("PrimaryIPMoveHeld")));
            it.play([Event::Reload(Setting::Plain)], 5).await;
            assert_eq!(it.reason(0), None);
        },
    );
}

#[test]
fn an_approval_allows_only_the_move_that_it_names() {
    scene(
        &cluster_of(1, TWO_HOMED),
        |_| (),
        async |it: &Scene| {
            it.0.lock().change_node(0, |node| node.allowed_move = Some(vec![[10, 9, 9, 9].into()]));
            it.play([WRONG_LINE], 10).await;
            assert_eq!(it.count(leads_with_first_interface), 1);
            it.play(each(0..1, MachineEvent::Approve), 5).await;
            assert_eq!(it.count(leads_with_first_interface), 0);
        },
    );
}

#[test]
fn a_claim_on_a_terminated_instance_is_deleted_only_once_its_kubelet_is_silent() {
    scene(
        &cluster_of(1, TWO_HOMED),
        |_| (),
        async |it: &Scene| {
            it.play([Event::Join(MachineSpec { claim: Claim::Copied, ..TWO_HOMED })], 2).await;
            it.play([Event::Machine(1, MachineEvent::Unwell(250)), Event::Machine(0, MachineEvent::Terminate)], 200)
                .await;
            assert_eq!(it.count(|_| true), 1);
            it.play([Event::Machine(1, MachineEvent::PowerOff)], 200).await;
            assert_eq!(it.count(|_| true), 0);
        },
    );
}

#[test]
fn a_cause_in_the_cloud_is_held_like_a_setting() {
    scene(
        &Story { move_limit: 5, ..cluster_of(8, TWO_HOMED) },
        |_| (),
        async |it: &Scene| {
            // One Node learns of it long before the others.
            it.play([Event::RenameNetwork(true), Event::Machine(0, MachineEvent::Reboot)], 130).await;
            assert_eq!(it.count(leads_with_first_interface), 8);
        },
    );
}

#[test]
fn moves_are_undone_with_their_setting_where_the_cloud_names_no_primary() {
    scene(
        &Story { names_primary: false, ..cluster_of(5, TWO_HOMED) },
        |_| (),
        async |it: &Scene| {
            it.play([WRONG_LINE], 5).await;
            it.play(each(0..5, MachineEvent::Approve), 5).await;
            assert_eq!(it.count(leads_with_first_interface), 0);
            it.play([CRASH], 70).await;
            it.play([Event::Reload(Setting::Plain)], 5).await;
            assert_eq!(it.count(leads_with_first_interface), 0);
            it.play(each(0..5, MachineEvent::Approve), 5).await;
            assert_eq!(it.count(|node| leads_with_first_interface(node) && node.displaced_ips.is_empty()), 5);
        },
    );
}

#[test]
fn only_deletions_count_against_the_limit() {
    for fault in [WriteFault::Refuse, WriteFault::Hang] {
        scene(
            &cluster_of(12, TWO_HOMED),
            |_| (),
            async |it: &Scene| {
                it.0.lock().faults.always.extend((0..10).map(|machine| (machine, fault)));
                it.play(each(0..10, MachineEvent::Vanish), 5).await;
                it.play(each(10..11, MachineEvent::Vanish), 75).await;
                assert_eq!((it.count(|_| true), it.node(10)), (11, None), "{fault:?}");
            },
        );
    }
}

#[test]
fn nodes_whose_writes_hang_hold_up_no_other() {
    scene(
        &cluster_of(1, TWO_HOMED),
        |_| (),
        async |it: &Scene| {
            it.0.lock().faults.always.extend((1..=64).map(|machine| (machine, WriteFault::Hang)));
            it.play([Event::Join(TWO_HOMED); 65], 10).await;
            assert_eq!(it.count(Node::is_initialized), 2);
            for joined in 3..10 {
                it.play([], 17).await;
                it.play([Event::Join(TWO_HOMED)], 2).await;
                assert_eq!(it.count(Node::is_initialized), joined);
            }
        },
    );
}

#[test]
fn a_node_is_served_as_soon_as_its_rival_is_deleted() {
    scene(
        &cluster_of(1, TWO_HOMED),
        |_| (),
        async |it: &Scene| {
            it.play([Event::Join(MachineSpec { claim: Claim::Copied, ..TWO_HOMED })], 2).await;
            assert_eq!((it.reason(0), it.reason(1).as_deref()), (None, Some("InstanceInUse")));
            it.0.lock().delete_node(0);
            it.play([], 1).await;
            assert_eq!(it.reason(1), None);
        },
    );
}

#[test]
fn a_condition_whose_reply_was_lost_is_not_taken_for_a_rivals() {
    let story = Story { has_uuids: true, ..cluster_of(1, TWO_HOMED) };
    scene(
        &story,
        |_| (),
        async |it: &Scene| {
            it.play([Event::Join(MachineSpec { claim: Claim::Copied, ..TWO_HOMED })], 2).await;
            it.0.lock().faults.always.insert(1, WriteFault::LoseReply);
            it.play([Event::Cloud(CloudFault::Fail, 70)], 65).await;
            assert_eq!(it.reason(1).as_deref(), Some("CloudUnavailable"));
            it.0.lock().faults.always.clear();
            it.play([], 90).await;
            assert_eq!(it.reason(1).as_deref(), Some("InstanceMismatch"));
        },
    );
}

#[test]
fn a_fight_over_a_label_slows_down_with_one_warning_and_holds_up_no_address() {
    scene(
        &cluster_of(1, TWO_HOMED),
        |_| (),
        async |it: &Scene| {
            it.play([Event::Rival(0, RivalField::InstanceType, 3600)], 1800).await;
            assert!(it.0.lock().faults.rivals[0].rounds < 29);
            assert_eq!(it.events("FieldContested"), 1);
            it.play([Event::Machine(0, MachineEvent::Renumber)], 65).await;
            let first = it.0.lock().machines[0].ips.first;
            assert_eq!(it.node(0).unwrap().addresses[0].ip(), Some(first));
        },
    );
}

#[test]
fn a_fight_over_one_node_slows_no_repair_on_another() {
    scene(
        &cluster_of(2, TWO_HOMED),
        |_| (),
        async |it: &Scene| {
            it.play([Event::Rival(0, RivalField::Addresses, 3600)], 300).await;
            it.play([Event::Rival(1, RivalField::Addresses, 1)], 5).await;
            assert!(leads_with_first_interface(&it.node(1).unwrap()));
        },
    );
}

#[test]
fn a_running_node_is_served_during_a_flood_of_new_nodes_whose_writes_hang() {
    scene(
        &cluster_of(1, TWO_HOMED),
        |_| (),
        async |it: &Scene| {
            it.0.lock().faults.always.extend((1..=500).map(|machine| (machine, WriteFault::Hang)));
            it.play([Event::Join(TWO_HOMED); 500], 1).await;
            it.play([Event::Machine(0, MachineEvent::Renumber), Event::Machine(0, MachineEvent::Reboot)], 20).await;
            assert_eq!(it.events("PrimaryIPChanged"), 1);
        },
    );
}

#[test]
fn a_taint_that_keeps_coming_back_is_removed_ever_more_slowly() {
    scene(
        &cluster_of(1, TWO_HOMED),
        |_| (),
        async |it: &Scene| {
            for _ in 0..300 {
                it.0.lock().change_node(0, |node| node.taints = vec![taint(UNINITIALIZED_TAINT)]);
                it.play([], 1).await;
            }
            assert!(it.events("Initialized") < 25);
            assert_eq!(it.events("FieldContested"), 1);
        },
    );
}

#[test]
fn a_hold_that_is_over_is_taken_off_a_stopped_member_of_a_pool() {
    scene(
        &cluster_of(6, MachineSpec { in_pool: true, ..TWO_HOMED }),
        |_| (),
        async |it: &Scene| {
            it.play([WRONG_LINE, Event::Machine(0, MachineEvent::PowerOff)], 15).await;
            it.play([Event::ReloadPool(true), Event::Reload(Setting::Plain)], 5).await;
            assert_eq!(it.reason(0), None);
        },
    );
}

#[test]
fn a_pause_that_the_api_server_asks_for_outlasts_the_write_that_met_it() {
    scene(
        &cluster_of(2, TWO_HOMED),
        |_| (),
        async |it: &Scene| {
            it.0.lock().faults.always.insert(0, WriteFault::Throttle);
            it.play([Event::Rival(0, RivalField::InstanceType, 1)], 1).await;
            it.0.lock().faults.always.clear();
            it.play([Event::Machine(0, MachineEvent::Flap(60)), Event::Machine(0, MachineEvent::Terminate)], 10).await;
            assert_eq!(it.node(0), None);
        },
    );
}

#[test]
fn a_dry_run_writes_nothing() {
    let story = Story { reserved_addresses: 1, ..cluster_of(3, MachineSpec { in_pool: true, ..TWO_HOMED }) };
    scene(
        &story,
        |simulation| simulation.options.dry_run = true,
        async |it: &Scene| {
            it.play([Event::ReloadPool(true), Event::Machine(0, MachineEvent::Terminate)], 300).await;
            assert_eq!(it.0.lock().writes, 0);
        },
    );
}

#[test]
fn a_move_counts_against_the_limit_after_its_node_has_left() {
    scene(
        &Story { move_limit: 2, ..cluster_of(2, TWO_HOMED) },
        |_| (),
        async |it: &Scene| {
            it.play([WRONG_LINE], 5).await;
            it.play(
                [
                    Event::Machine(0, MachineEvent::Leave),
                    Event::Join(MachineSpec { two_interfaces: false, ..TWO_HOMED }),
                ],
                5,
            )
            .await;
            it.0.lock().machines[2].change_ips(|ips| ips.second = Some([10, 1, 9, 9].into()));
            it.play([], 70).await;
            assert_eq!(it.reason(2).as_deref(), Some("PrimaryIPMoveHeld"));
        },
    );
}

#[test]
fn the_limit_approves_a_few_moves_and_more_once_those_are_old() {
    let mut story = Story { move_limit: 2, ..cluster_of(4, MachineSpec { two_interfaces: false, ..TWO_HOMED }) };
    story.machines[3].control_plane = true;
    scene(
        &story,
        |_| (),
        async |it: &Scene| {
            let attach = |machine: usize| {
                it.0.lock().machines[machine].change_ips(|ips| ips.second = Some([10, 1, 9, machine as u8].into()));
            };
            it.play([WRONG_LINE], 5).await;
            (0..2).for_each(attach);
            it.play([], 700).await;
            assert_eq!(it.count(leads_with_first_interface), 2);
            (2..4).for_each(attach);
            it.play([], 130).await;
            assert_eq!([2, 3].map(|machine| it.reason(machine)), [None, Some("PrimaryIPMoveHeld".into())]);
        },
    );
}
