//! Reading a [`Node`] from the API server's JSON.

use std::{borrow::Cow, collections::BTreeMap};

use jiff::Timestamp;
use k8s_openapi::{ClusterResourceScope, api::core::v1::Taint};
use kube::{Resource, api::ObjectMeta};
use nodeaddr_core::AddressKind;
use serde::{Deserialize, Deserializer, de::IgnoredAny};

use super::{CONDITION, Condition, FIELD_MANAGER, Node, NodeAddress};

/// A Node with the little metadata that kube's watcher needs.
#[derive(Clone, Debug)]
pub struct Watched {
    meta: ObjectMeta,
    pub node: Node,
}

impl Resource for Watched {
    type DynamicType = ();
    type Scope = ClusterResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        "Node".into()
    }

    fn group((): &()) -> Cow<'_, str> {
        "".into()
    }

    fn version((): &()) -> Cow<'_, str> {
        "v1".into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        "nodes".into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}

impl<'de> Deserialize<'de> for Watched {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Object::deserialize(deserializer).map(Self::from)
    }
}

/// Text that is mostly looked at and dropped, so it is not copied unless it has escapes.
#[derive(Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    spec: Spec,
    status: Status<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata<'a> {
    name: String,
    #[serde(borrow)]
    uid: Text<'a>,
    resource_version: String,
    creation_timestamp: Option<Timestamp>,
    deletion_timestamp: Option<IgnoredAny>,
    labels: BTreeMap<Text<'a>, Text<'a>>,
    annotations: Annotations,
    managed_fields: Vec<ManagedFields<'a>>,
}

#[derive(Default, Deserialize)]
struct Annotations {
    #[serde(rename = "alpha.kubernetes.io/provided-node-ip")]
    provided_ip: Option<String>,
    #[serde(rename = "nodeaddr.io/account")]
    account: Option<String>,
    #[serde(rename = "nodeaddr.io/refresh")]
    refresh: Option<String>,
    #[serde(rename = "nodeaddr.io/paused")]
    paused: Option<String>,
    #[serde(rename = "nodeaddr.io/never-delete")]
    never_delete: Option<String>,
}

#[derive(Deserialize)]
struct ManagedFields<'a> {
    #[serde(borrow)]
    manager: Option<Text<'a>>,
    time: Option<Text<'a>>,
    #[serde(rename = "fieldsV1")]
    fields: Option<Fields>,
}

#[derive(Deserialize)]
struct Fields {
    #[serde(rename = "f:status")]
    status: Option<StatusFields>,
}

#[derive(Deserialize)]
struct StatusFields {
    #[serde(rename = "f:addresses")]
    addresses: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(rename = "providerID")]
    provider_id: Option<String>,
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status<'a> {
    #[serde(borrow)]
    addresses: Vec<Entry<'a>>,
    conditions: Vec<AnyCondition<'a>>,
    node_info: NodeInfo,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry<'a> {
    #[serde(borrow)]
    r#type: Text<'a>,
    address: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AnyCondition<'a> {
    #[serde(borrow)]
    r#type: Text<'a>,
    status: Text<'a>,
    reason: Text<'a>,
    message: Text<'a>,
    last_transition_time: Option<Text<'a>>,
}

#[derive(Default, Deserialize)]
struct NodeInfo {
    #[serde(rename = "bootID")]
    boot_id: Option<String>,
    #[serde(rename = "systemUUID")]
    system_uuid: Option<String>,
}

pub fn address_kind(name: &str) -> Option<AddressKind> {
    AddressKind::ALL.into_iter().find(|kind| kind.as_str() == name)
}

impl From<Object<'_>> for Watched {
    fn from(Object { metadata, spec, status }: Object<'_>) -> Self {
        let filled = |text: Option<String>| text.filter(|text| !text.is_empty());
        let switched_on = |text: Option<String>| text.is_some_and(|text| text != "false");
        let address_writers = metadata.managed_fields.into_iter().filter_map(|entry| {
            entry.fields?.status?.addresses?;
            Some((entry.time, entry.manager.filter(|name| name.0 != FIELD_MANAGER && name.0 != "kubelet")?))
        });
        let (annotations, mut taints) = (metadata.annotations, spec.taints);
        taints.shrink_to_fit();
        let node = Node {
            name: metadata.name,
            uid: metadata.uid.0.into(),
            resource_version: metadata.resource_version,
            created: metadata.creation_timestamp.unwrap_or_default(),
            deleting: metadata.deletion_timestamp.is_some(),
            labels: metadata.labels.into_iter().map(|(key, value)| (key.0, value.0)).collect(),
            provider_id: filled(spec.provider_id),
            taints,
            addresses: status
                .addresses
                .into_iter()
                .map(|entry| NodeAddress { kind: address_kind(&entry.r#type.0), address: entry.address })
                .collect(),
            ready: status.conditions.iter().any(|it| it.r#type.0 == "Ready" && it.status.0 == "True"),
            condition: status.conditions.into_iter().find(|it| it.r#type.0 == CONDITION).map(|it| {
                let since = it.last_transition_time.and_then(|time| time.0.parse().ok());
                Box::new(Condition { reason: it.reason.0.into(), message: it.message.0.into(), since })
            }),
            boot_id: filled(status.node_info.boot_id),
            system_uuid: filled(status.node_info.system_uuid),
            provided_ip: filled(annotations.provided_ip),
            account: filled(annotations.account),
            refresh: annotations.refresh,
            paused: switched_on(annotations.paused),
            never_delete: switched_on(annotations.never_delete),
            other_writer: address_writers.max().map(|(_, name)| name.0.into()),
        };
        Self {
            meta: ObjectMeta { resource_version: Some(node.resource_version.clone()), ..ObjectMeta::default() },
            node,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_with_escapes_is_read_like_any_other() {
        let json = r#"{"metadata": {"labels": {"a\u002fb": "c"}}, "status": {"conditions": [
            {"type": "Ready", "status": "True"}, {"type": "NodeAddressProblem", "message": "\"a\" \u003e b"}]}}"#;
        let Watched { node, .. } = serde_json::from_str(json).unwrap();
        assert_eq!((node.labels.get("a/b"), node.ready), (Some("c"), true));
        assert_eq!(node.condition.unwrap().message, r#""a" > b"#);
    }
}
