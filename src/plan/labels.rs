//! The labels that a Node should have.

use nodeaddr_core::{Instance, InstanceType, is_label_value};

use crate::{node::Node, problem::listed};

const INSTANCE_TYPE: [&str; 2] = ["node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type"];
const ZONE: [&str; 2] = ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"];
const REGION: [&str; 2] = ["topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"];

/// The labels to set. Once a Node runs, volumes and pods depend on its place, so only the type follows the cloud.
pub fn changes(node: &Node, instance: &Instance) -> Vec<(String, String)> {
    let new = !node.is_initialized();
    let (instance_type, follows) = match &instance.instance_type {
        Some(InstanceType::Named(name)) => (Some(name), true),
        Some(InstanceType::Fallback(id)) => (Some(id), false),
        None => (None, false),
    };
    let standard = [
        (INSTANCE_TYPE, instance_type, follows),
        (ZONE, instance.zone.as_ref(), new),
        (REGION, instance.region.as_ref(), new),
    ];
    let standard = standard
        .into_iter()
        .filter_map(|(keys, value, replaces)| value.map(|value| keys.map(|key| (key, value, replaces))))
        .flatten();
    let extra = instance.extra_labels.iter().map(|(key, value)| (key.as_str(), value, false));
    standard
        .chain(extra)
        .filter(|(key, value, replaces)| {
            is_label_value(value) && node.labels.get(key).is_none_or(|present| *replaces && present != *value)
        })
        .map(|(key, value, _)| (key.to_owned(), value.clone()))
        .collect()
}

/// Labels for people. A deprecated twin is left out where it only repeats its successor.
pub fn describe(labels: &[(String, String)]) -> String {
    let is_set = |key: &str| labels.iter().any(|(other, _)| other == key);
    let repeats = |key: &str| [INSTANCE_TYPE, ZONE, REGION].iter().any(|[new, old]| *old == key && is_set(new));
    listed(labels.iter().filter(|(key, _)| !repeats(key)).map(|(key, value)| format!("{key}={value}")))
}
