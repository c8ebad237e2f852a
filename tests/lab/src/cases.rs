//! The worked cases in `tests/cases/`.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Node;
use serde::Deserialize;
use serde_json::Value;

use crate::{Kind, NodeExt, NodeSpec, repository};

#[derive(Deserialize)]
pub struct Case {
    pub id: String,
    pub why: String,
    /// Lines to add to the lab's own cloud-config.
    pub cloud_config: String,
    pub node: CaseNode,
    pub expect: Outcome,
    /// What the official controller gives, where nodeaddr differs on purpose.
    pub official: Option<Outcome>,
    /// The cloud's objects in the API's own shape, for [`crate::Cloud::load`].
    #[serde(flatten)]
    pub objects: Value,
}

#[derive(Deserialize)]
pub struct CaseNode {
    pub name: String,
    #[serde(rename = "providerID")]
    provider_id: Option<String>,
    #[serde(default)]
    addresses: Vec<String>,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
    #[serde(default)]
    initialized: bool,
}

#[derive(Deserialize)]
pub struct Outcome {
    #[serde(default)]
    pub addresses: Vec<String>,
    #[serde(rename = "providerID")]
    pub provider_id: Option<String>,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// Why the Node stays tainted, if it does.
    pub uninitialized: Option<String>,
}

pub fn load(kind: Kind) -> Result<Vec<Case>> {
    Ok(serde_json::from_slice(&std::fs::read(repository().join(format!("tests/cases/{kind}.json")))?)?)
}

impl CaseNode {
    pub fn spec(&self) -> NodeSpec {
        let mut spec = NodeSpec::new(&self.name).addresses(&self.addresses);
        if let Some(id) = &self.provider_id {
            spec = spec.provider_id(id);
        }
        for (key, value) in &self.annotations {
            spec = spec.annotation(key, value);
        }
        if self.initialized { spec.untainted() } else { spec }
    }
}

impl Outcome {
    /// Says how `node` differs from this outcome. Address order counts only within a type.
    pub fn check(&self, node: &Node) -> Result<()> {
        if let Some(why) = &self.uninitialized {
            ensure!(!node.is_initialized(), "the Node was initialized although {why}");
            return Ok(());
        }
        ensure!(node.is_initialized(), "the Node is tainted: {:?}", node.condition("NodeAddressProblem"));
        let (actual, expected) = (by_type(node.addresses()), by_type(self.addresses.clone()));
        ensure!(actual == expected, "the addresses are {actual:?}, not {expected:?}");
        if let Some(id) = &self.provider_id {
            ensure!(node.provider_id() == Some(id), "the providerID is {:?}, not {id}", node.provider_id());
        }
        for (key, value) in &self.labels {
            ensure!(node.label(key) == Some(value), "{key} is {:?}, not {value}", node.label(key));
        }
        Ok(())
    }
}

/// Groups entries such as `InternalIP=10.0.0.1` by type, keeping the order within each.
pub fn by_type(mut entries: Vec<String>) -> Vec<String> {
    entries.sort_by(|a, b| a.split('=').next().cmp(&b.split('=').next()));
    entries
}
