//! The writes to a Node. Each carries the resourceVersion that it was planned from.

use http::{HeaderValue, header::ACCEPT};
use jiff::Timestamp;
use kube::{
    api::{DeleteParams, Patch, PatchParams, Preconditions, ValidationDirective},
    core::Request,
};
use nodeaddr_core::calls::TokenBucket;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Context;
use crate::{
    kubernetes::{Error, call},
    lifecycle::Cause,
    node::{ACCOUNT_ANNOTATION, CONDITION, FIELD_MANAGER, Node},
    plan::{ConditionChange, Plan},
};

/// Spares the API server from sending the whole Node back.
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

pub struct Writer<'a> {
    context: &'a Context,
    nodes: Request,
    bucket: Mutex<TokenBucket>,
}

pub enum Change {
    Plan { plan: Box<Plan>, status_landed: bool },
    Delete(Cause),
}

pub struct Written {
    /// As it was planned from.
    pub node: Node,
    pub change: Change,
    /// The resourceVersions that were written over, or found to be stale.
    pub past_versions: Vec<String>,
    pub result: Result<(), Error>,
}

#[derive(Deserialize)]
struct Reply {
    metadata: ReplyMetadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReplyMetadata {
    #[serde(default)]
    resource_version: String,
}

impl<'a> Writer<'a> {
    pub fn new(context: &'a Context) -> Self {
        let bucket = TokenBucket::new(context.options.kube_api_qps, context.options.kube_api_burst);
        Self { context, nodes: Request::new("/api/v1/nodes"), bucket: Mutex::new(bucket) }
    }

    pub async fn wait_for_turn(&self) {
        TokenBucket::take(&self.bucket).await;
    }

    /// The status first, so that a Node has its addresses and labels before it loses its taint.
    pub async fn apply(&self, node: Node, plan: Plan) -> Written {
        // Strategic patches without a search for unknown fields are the API server's cheapest writes.
        let params = PatchParams {
            field_manager: Some(FIELD_MANAGER.into()),
            field_validation: Some(ValidationDirective::Ignore),
            ..PatchParams::default()
        };
        let (mut past_versions, mut status_landed) = (vec![node.resource_version.clone()], false);
        let writing = async {
            let mut version = node.resource_version.clone();
            if plan.writes_status() {
                let patch = Patch::Strategic(status_patch(&node, &plan));
                version =
                    self.send("status", self.nodes.patch_subresource("status", &node.name, &params, &patch)).await?;
                status_landed = true;
            }
            if plan.writes_spec() {
                let patch = Patch::Strategic(spec_patch(&node, &plan, &version));
                past_versions.push(version);
                self.send("spec", self.nodes.patch(&node.name, &params, &patch)).await?;
            }
            Ok(())
        };
        let result = writing.await;
        Written { node, change: Change::Plan { plan: Box::new(plan), status_landed }, past_versions, result }
    }

    /// Fails with a conflict if the Node has been recreated, or has changed in any way, since the verdict.
    pub async fn delete(&self, node: Node, cause: Cause) -> Written {
        let preconditions =
            Preconditions { uid: Some(node.uid.to_string()), resource_version: Some(node.resource_version.clone()) };
        let params = DeleteParams { preconditions: Some(preconditions), ..DeleteParams::default() };
        let result = self.send("delete", self.nodes.delete(&node.name, &params)).await.map(drop);
        Written { past_versions: vec![node.resource_version.clone()], node, change: Change::Delete(cause), result }
    }

    /// Returns the new resourceVersion.
    async fn send(
        &self,
        kind: &str,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<String, Error> {
        let mut request = request.map_err(kube::Error::BuildRequest)?;
        if kind != "delete" {
            request.headers_mut().insert(ACCEPT, HeaderValue::from_static(METADATA_ONLY));
        }
        self.wait_for_turn().await;
        let result = call(self.context.client.request::<Reply>(request)).await;
        let outcome = match &result {
            Ok(_) => "ok",
            Err(Error::Conflict | Error::NotFound) => "conflict",
            Err(Error::Timeout) => "timeout",
            Err(Error::Other(_)) => "error",
        };
        self.context.metrics.writes.with_label_values(&[kind, outcome]).inc();
        Ok(result?.metadata.resource_version)
    }
}

/// A strategic merge, which leaves the kubelet's conditions alone.
fn status_patch(node: &Node, plan: &Plan) -> Value {
    let mut patch = json!({ "metadata": { "resourceVersion": node.resource_version } });
    for (key, value) in &plan.labels {
        patch["metadata"]["labels"][key] = json!(value);
    }
    if let Some(account) = &plan.account {
        patch["metadata"]["annotations"][ACCOUNT_ANNOTATION] = json!(account);
    }
    if let Some(list) = &plan.addresses {
        // Merged by type, two addresses of one type would overwrite each other. An empty list has nothing to merge with.
        let replace = (!node.addresses.is_empty()).then(|| json!({ "$patch": "replace" }));
        patch["status"]["addresses"] = list.iter().map(|entry| json!(entry)).chain(replace).collect();
    }
    match &plan.condition {
        Some(ConditionChange::Set(problem)) => {
            let now = Timestamp::now();
            let since = node.condition.as_ref().and_then(|present| present.since).unwrap_or(now);
            patch["status"]["conditions"] = json!([{
                "type": CONDITION,
                "status": "True",
                "reason": problem.reason,
                "message": problem.message,
                "lastHeartbeatTime": format!("{now:.0}"),
                "lastTransitionTime": format!("{since:.0}"),
            }]);
        }
        Some(ConditionChange::Remove) => {
            patch["status"]["conditions"] = json!([{ "type": CONDITION, "$patch": "delete" }])
        }
        None => {}
    }
    patch
}

/// Taints have no merge key, so their list is replaced whole.
fn spec_patch(node: &Node, plan: &Plan, version: &str) -> Value {
    let mut patch = json!({ "metadata": { "resourceVersion": version } });
    if let Some(id) = &plan.provider_id {
        patch["spec"]["providerID"] = json!(id);
    }
    if let Some(taints) = plan.taints(node) {
        patch["spec"]["taints"] = json!(taints);
    }
    patch
}
