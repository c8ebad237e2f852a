//! Nodes as a kubelet registers and updates them, and short ways to read them.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, NodeCondition};
use k8s_openapi::api::events::v1::Event;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};

pub const UNINITIALIZED_TAINT: &str = "node.cloudprovider.kubernetes.io/uninitialized";
pub const SHUTDOWN_TAINT: &str = "node.cloudprovider.kubernetes.io/shutdown";
pub const PROVIDED_NODE_IP: &str = "alpha.kubernetes.io/provided-node-ip";
const SCOPE_LABEL: &str = "lab.nodeaddr.io/scope";

/// A Node to register. It starts tainted and Ready, with a Hostname and no providerID.
#[derive(Clone)]
pub struct NodeSpec(pub Value);

impl NodeSpec {
    pub fn new(name: &str) -> Self {
        Self(json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name, "labels": {"kubernetes.io/os": "linux"}},
            "spec": {"taints": [{"key": UNINITIALIZED_TAINT, "value": "true", "effect": "NoSchedule"}]},
            "status": {
                "addresses": [{"type": "Hostname", "address": name}],
                "conditions": [ready_condition(true)],
                "nodeInfo": {"bootID": uuid::Uuid::from_u128(fastrand::u128(..)).to_string()},
            },
        }))
    }

    pub fn provider_id(mut self, id: &str) -> Self {
        self.0["spec"]["providerID"] = id.into();
        self
    }

    pub fn system_uuid(mut self, uuid: &str) -> Self {
        self.0["status"]["nodeInfo"]["systemUUID"] = uuid.into();
        self
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["labels"][key] = value.into();
        self
    }

    pub fn annotation(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["annotations"][key] = value.into();
        self
    }

    /// Replaces the addresses with entries such as `InternalIP=10.0.0.1`.
    pub fn addresses(mut self, entries: &[impl AsRef<str>]) -> Self {
        self.0["status"]["addresses"] = address_list(entries);
        self
    }

    pub fn untainted(mut self) -> Self {
        self.0["spec"]["taints"] = json!([]);
        self
    }

    pub fn not_ready(mut self) -> Self {
        self.0["status"]["conditions"][0] = ready_condition(false);
        self
    }

    /// Adds what makes a real Node large: 50 images, capacity, all conditions and system facts.
    pub fn realistic(mut self) -> Self {
        let status = &mut self.0["status"];
        status["images"] = (0..50_u64)
            .map(|number| {
                let image = format!("registry.example.test/team-{}/service-{number}", number % 7);
                let names = [format!("{image}@sha256:{number:064x}"), format!("{image}:v1.{number}.0")];
                json!({"names": names, "sizeBytes": 20_000_000 + number * 7_654_321})
            })
            .collect();
        let resources = json!({"cpu": "8", "memory": "32386520Ki", "ephemeral-storage": "104845292Ki",
            "hugepages-1Gi": "0", "hugepages-2Mi": "0", "pods": "110"});
        status["capacity"] = resources.clone();
        status["allocatable"] = resources;
        status["daemonEndpoints"] = json!({"kubeletEndpoint": {"Port": 10250}});
        for (key, value) in [
            ("architecture", "amd64"),
            ("containerRuntimeVersion", "containerd://2.1.4"),
            ("kernelVersion", "6.12.48-amd64"),
            ("kubeletVersion", "v1.34.3"),
            ("machineID", "5f0c1d6e8a7b4c39b2e1f4a6d8c09e73"),
            ("operatingSystem", "linux"),
            ("osImage", "Debian GNU/Linux 13 (trixie)"),
        ] {
            status["nodeInfo"][key] = value.into();
        }
        status["conditions"] = json!([
            status["conditions"][0],
            condition("MemoryPressure", "False", "KubeletHasSufficientMemory"),
            condition("DiskPressure", "False", "KubeletHasNoDiskPressure"),
            condition("PIDPressure", "False", "KubeletHasSufficientPID"),
        ]);
        self.label("kubernetes.io/arch", "amd64")
            .annotation("volumes.kubernetes.io/controller-managed-attach-detach", "true")
    }
}

fn ready_condition(ready: bool) -> Value {
    match ready {
        true => condition("Ready", "True", "KubeletReady"),
        false => condition("Ready", "Unknown", "NodeStatusUnknown"),
    }
}

fn condition(kind: &str, status: &str, reason: &str) -> Value {
    let now = format!("{:.0}", Timestamp::now());
    json!({"type": kind, "status": status, "reason": reason, "message": "as the kubelet last reported",
        "lastHeartbeatTime": now, "lastTransitionTime": now})
}

fn address_list(entries: &[impl AsRef<str>]) -> Value {
    let pairs = entries.iter().filter_map(|entry| entry.as_ref().split_once('='));
    pairs.map(|(kind, address)| json!({"type": kind, "address": address})).collect()
}

/// The Nodes of a cluster, or those of one scope in it, as admin.
#[derive(Clone)]
pub struct Nodes {
    pub api: Api<Node>,
    client: Client,
    scope: Option<String>,
}

impl Nodes {
    pub fn new(client: Client, scope: Option<String>) -> Self {
        Self { api: Api::all(client.clone()), client, scope }
    }

    /// The label selector of the scope.
    pub fn selector(&self) -> Option<String> {
        self.scope.as_ref().map(|scope| format!("{SCOPE_LABEL}={scope}"))
    }

    pub async fn register(&self, mut spec: NodeSpec) -> Result<()> {
        if let Some(scope) = &self.scope {
            spec = spec.label(SCOPE_LABEL, scope);
        }
        let request = http::Request::post("/api/v1/nodes?fieldManager=kubelet")
            .header("content-type", "application/json")
            .body(serde_json::to_vec(&spec.0)?)?;
        self.client.request_text(request).await?;
        Ok(())
    }

    pub async fn register_all(&self, specs: impl IntoIterator<Item = NodeSpec>) -> Result<()> {
        stream::iter(specs).map(|spec| self.register(spec)).buffer_unordered(16).try_collect().await
    }

    pub async fn get(&self, name: &str) -> Result<Node> {
        Ok(self.api.get(name).await?)
    }

    pub async fn exists(&self, name: &str) -> Result<bool> {
        Ok(self.api.get_opt(name).await?.is_some())
    }

    pub async fn list(&self) -> Result<Vec<Node>> {
        let params = ListParams { label_selector: self.selector(), ..ListParams::default() };
        Ok(self.api.list(&params).await?.items)
    }

    pub async fn delete(&self, name: &str) -> Result<()> {
        self.api.delete(name, &DeleteParams::default()).await?;
        Ok(())
    }

    /// A JSON merge patch of the metadata or the spec.
    pub async fn patch(&self, name: &str, patch: Value) -> Result<()> {
        self.api.patch(name, &manager("kubectl"), &Patch::Merge(patch)).await?;
        Ok(())
    }

    /// Sets an annotation, or removes it.
    pub async fn annotate(&self, name: &str, key: &str, value: Option<&str>) -> Result<()> {
        self.patch(name, json!({"metadata": {"annotations": {key: value}}})).await
    }

    /// A strategic merge patch of the status, as the kubelet sends it.
    pub async fn report_status(&self, name: &str, status: Value) -> Result<()> {
        self.api.patch_status(name, &manager("kubelet"), &Patch::Strategic(json!({"status": status}))).await?;
        Ok(())
    }

    pub async fn set_ready(&self, name: &str, ready: bool) -> Result<()> {
        self.report_status(name, json!({"conditions": [ready_condition(ready)]})).await
    }

    /// Moves the Ready condition's heartbeat to `time` and changes nothing else.
    pub async fn heartbeat(&self, name: &str, time: Timestamp) -> Result<()> {
        let beat = json!({"type": "Ready", "lastHeartbeatTime": format!("{time:.0}")});
        self.report_status(name, json!({"conditions": [beat]})).await
    }

    /// Replaces the address list, as the program named `writer`.
    pub async fn overwrite_addresses(&self, name: &str, writer: &str, entries: &[impl AsRef<str>]) -> Result<()> {
        let patch = Patch::Merge(json!({"status": {"addresses": address_list(entries)}}));
        self.api.patch_status(name, &manager(writer), &patch).await?;
        Ok(())
    }

    pub async fn events(&self, name: &str) -> Result<Vec<Event>> {
        let events = Api::<Event>::namespaced(self.client.clone(), "default");
        Ok(events.list(&ListParams::default().fields(&format!("regarding.name={name}"))).await?.items)
    }
}

fn manager(name: &str) -> PatchParams {
    PatchParams { field_manager: Some(name.to_owned()), ..PatchParams::default() }
}

pub trait NodeExt {
    /// Entries such as `InternalIP=10.0.0.1`, in order.
    fn addresses(&self) -> Vec<String>;
    fn has_taint(&self, key: &str) -> bool;
    fn condition(&self, kind: &str) -> Option<&NodeCondition>;
    fn provider_id(&self) -> Option<&str>;
    fn label(&self, key: &str) -> Option<&str>;
    fn annotation(&self, key: &str) -> Option<&str>;

    fn addresses_of(&self, kind: &str) -> Vec<String> {
        let prefix = format!("{kind}=");
        self.addresses().iter().filter_map(|entry| Some(entry.strip_prefix(&prefix)?.to_owned())).collect()
    }

    fn internal_ips(&self) -> Vec<String> {
        self.addresses_of("InternalIP")
    }

    fn external_ips(&self) -> Vec<String> {
        self.addresses_of("ExternalIP")
    }

    fn is_initialized(&self) -> bool {
        !self.has_taint(UNINITIALIZED_TAINT)
    }

    /// The reason of nodeaddr's own condition.
    fn problem(&self) -> Option<&str> {
        self.condition("NodeAddressProblem")?.reason.as_deref()
    }
}

impl NodeExt for Node {
    fn addresses(&self) -> Vec<String> {
        let addresses = self.status.iter().flat_map(|status| status.addresses.iter().flatten());
        addresses.map(|entry| format!("{}={}", entry.type_, entry.address)).collect()
    }

    fn has_taint(&self, key: &str) -> bool {
        self.spec.iter().flat_map(|spec| spec.taints.iter().flatten()).any(|taint| taint.key == key)
    }

    fn condition(&self, kind: &str) -> Option<&NodeCondition> {
        self.status.as_ref()?.conditions.iter().flatten().find(|condition| condition.type_ == kind)
    }

    fn provider_id(&self) -> Option<&str> {
        self.spec.as_ref()?.provider_id.as_deref()
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.as_ref()?.get(key).map(String::as_str)
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }
}
