use nodeaddr_core::Instance;

use super::*;
use crate::decide::node::{
    Node,
    fixtures::{instance, running_node},
};

const GPU: &str = "node-role.kubernetes.io/gpu";

fn pairs(text: &str) -> Vec<(String, String)> {
    text.split_whitespace().filter_map(|pair| pair.split_once('=')).map(|(k, v)| (k.into(), v.into())).collect()
}

/// For the Node `a`, and an instance that the cloud calls `name`.
fn decided(labels: &str, owned: &str, tags: &str, name: &str) -> LabelChanges {
    let policy = LabelPolicy {
        tags: vec!["team".parse().unwrap(), format!("role={GPU}").parse().unwrap()],
        prefixes: vec!["k8s/".into()],
        ..LabelPolicy::default()
    };
    let owned_labels = (!owned.is_empty()).then(|| owned.into());
    let node = Node { labels: pairs(labels).into_iter().collect(), owned_labels, ..running_node("") };
    let instance =
        Instance { tags: pairs(tags), names: vec![name.into()], details: Some(Box::default()), ..instance("") };
    changes(&node, &instance, &policy)
}

#[test]
fn chosen_tags_become_labels_and_are_recorded() {
    let changes = decided("", "", "team=red role= k8s/disk=ssd other=x", "a");
    assert_eq!(changes.set, pairs(&format!("disk=ssd {GPU}= team=red")));
    assert_eq!(changes.owned, Some(format!("disk,{GPU},team")));
}

#[test]
fn only_labels_that_are_recorded_or_named_by_a_line_are_removed() {
    let changes = decided("team=red disk=ssd rack=7", "disk", "", "a");
    assert_eq!((changes.remove, changes.owned), (vec!["disk".into(), "team".into()], Some(String::new())));
    assert_eq!(decided("team=red", "", "team=red", "a"), LabelChanges::default());
}

#[test]
fn a_kubelet_neither_earns_nor_sheds_a_protected_label() {
    let stranger = decided("", "", "role=yes k8s/node-role.kubernetes.io/admin=yes", "b");
    assert_eq!((stranger.set.len(), stranger.skipped.len()), (0, 2));
    let quarantine = "node-restriction.kubernetes.io/quarantine";
    // It stays on record, so that it goes once a line names it again.
    assert_eq!(decided(&format!("{quarantine}=yes"), quarantine, "", "a"), LabelChanges::default());
}

#[test]
fn a_rule_needs_a_valid_key_and_must_name_a_protected_one() {
    for wrong in ["a b", "=x", "a=", "a=Example.com/x", GPU, "zone=topology.kubernetes.io/zone"] {
        assert!(wrong.parse::<TagRule>().is_err(), "{wrong}");
    }
    assert_eq!("cost centre = cost".parse(), Ok(TagRule { tag: "cost centre".into(), label: "cost".into() }));
}
