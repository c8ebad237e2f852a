//! A fresh control plane full of realistic Nodes, and the cloud that they run in.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::StreamExt;
use jiff::Timestamp;
use kube::Client;
use nodeaddr_lab::audit::ApiCall;
use nodeaddr_lab::control_plane::{Token, post};
use nodeaddr_lab::{Cloud, ControlPlane, Instance, Kind, NodeExt, Nodes};
use serde_json::{Value, json};
use tokio::time::{MissedTickBehavior, interval};
use tokio_util::task::AbortOnDropHandle;

pub const CLOUD_LATENCY: Duration = Duration::from_millis(20);
/// A kubelet with nothing new to say reports this often.
const STATUS_PERIOD: Duration = Duration::from_secs(300);
const NAMESPACE: &str = "kube-system";
const ACCOUNT: &str = "bench";

pub struct Cluster {
    pub kind: Kind,
    pub plane: Arc<ControlPlane>,
    pub nodes: Nodes,
    /// Those that have a Node.
    pub instances: Vec<Instance>,
    account_size: usize,
    _kubelets: AbortOnDropHandle<()>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    Tainted,
    Initialized,
}

impl Cluster {
    pub async fn start(kind: Kind, count: usize, account_size: usize, start: Start) -> Result<Self> {
        let plane = ControlPlane::start().await?;
        let client = plane.client().await?;
        create_account(&client).await?;
        let (nodes, instances) = (Nodes::new(client, None), cloud(kind, count).await?.instances());
        let specs = instances.iter().map(|instance| {
            let mut spec = instance.node().realistic();
            if start == Start::Initialized {
                spec = spec.untainted();
                merge(&mut spec.0, &initialized_status(instance));
            }
            spec
        });
        nodes.register_all(specs).await?;
        let names = instances.iter().map(|instance| instance.name.clone()).collect();
        let _kubelets = AbortOnDropHandle::new(tokio::spawn(report_status(nodes.clone(), names)));
        Ok(Self { kind, plane, nodes, instances, account_size: account_size.max(count), _kubelets })
    }

    /// A copy of the cloud, so that each contender has call counts and rate limits of its own.
    pub async fn cloud(&self) -> Result<Cloud> {
        cloud(self.kind, self.account_size).await
    }

    /// The audit log tells contenders apart by their tokens.
    pub async fn token(&self) -> Result<Token> {
        self.plane.token(NAMESPACE, ACCOUNT, None).await
    }

    /// When each Node had both its status and its spec written. Reading the audit log costs the
    /// API server nothing, whereas a watch would slow it.
    pub fn initialized_by(&self, token: &Token) -> Result<HashMap<String, Timestamp>> {
        let mut writes = HashMap::<_, [Option<Timestamp>; 2]>::new();
        for call in self.plane.calls_by(token)?.into_iter().filter(|call| call.is_node_write() && call.status == 200) {
            writes.entry(call.name).or_default()[usize::from(call.resource == "nodes")].get_or_insert(call.answered);
        }
        Ok(writes.into_iter().filter_map(|(name, [status, spec])| Some((name, status?.max(spec?)))).collect())
    }

    pub fn count_calls(&self, token: &Token, counts: impl Fn(&ApiCall) -> bool) -> Result<usize> {
        Ok(self.plane.calls_by(token)?.iter().filter(|call| counts(call)).count())
    }

    /// A fast run counts only if it did the work.
    pub async fn verify(&self) -> Result<()> {
        for node in self.nodes.list().await? {
            let labelled = node.label("topology.kubernetes.io/zone").is_some();
            ensure!(
                node.is_initialized() && labelled && node.internal_ips().len() == 2,
                "{:?} is not initialized as dual-stack: {:?}",
                node.metadata.name,
                node.addresses()
            );
        }
        Ok(())
    }
}

async fn cloud(kind: Kind, instances: usize) -> Result<Cloud> {
    let cloud = Cloud::start(kind).await?;
    cloud.set(|settings| settings.latency = CLOUD_LATENCY);
    for number in 0..instances {
        cloud.launch(&format!("worker-{number:05}"));
    }
    Ok(cloud)
}

/// Unlike the admin, a service account is audited, and subject to priority and fairness.
async fn create_account(client: &Client) -> Result<()> {
    let name = json!({"name": ACCOUNT});
    post(client, &format!("/api/v1/namespaces/{NAMESPACE}/serviceaccounts"), &json!({"metadata": name})).await?;
    let binding = json!({
        "metadata": name,
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "namespace": NAMESPACE, "name": ACCOUNT}],
    });
    post(client, "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", &binding).await.map(drop)
}

async fn report_status(nodes: Nodes, mut names: Vec<String>) {
    fastrand::shuffle(&mut names);
    let mut ticks = interval(STATUS_PERIOD / names.len() as u32);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Burst);
    let due = futures::stream::unfold((ticks, names.into_iter().cycle()), async |(mut ticks, mut names)| {
        ticks.tick().await;
        Some((names.next()?, (ticks, names)))
    });
    let report = |name: String| {
        let nodes = nodes.clone();
        // It fails while the API server restarts, as a kubelet's does.
        async move { drop(nodes.heartbeat(&name, Timestamp::now()).await) }
    };
    due.for_each_concurrent(16, report).await;
}

/// The addresses and labels that a controller gives the instance's Node, as a merge patch.
pub fn initialized_status(instance: &Instance) -> Value {
    let (kind, region, hostname) = (instance.kind, instance.kind.region(), instance.hostname());
    let public_ip = &instance.public_ips()[0];
    let mut addresses = vec![("InternalIP", instance.primary_ip()), ("ExternalIP", public_ip.clone())];
    let mut labels = json!({});
    if kind == Kind::Aws {
        let public_name = format!("ec2-{}.{region}.compute.amazonaws.com", public_ip.replace('.', "-"));
        addresses.extend([("InternalDNS", hostname.clone()), ("Hostname", hostname), ("ExternalDNS", public_name)]);
        labels["topology.k8s.aws/zone-id"] = "euw1-az2".into();
    } else {
        addresses.push(("Hostname", hostname));
    }
    addresses.push(("InternalIP", instance.interfaces[0].ipv6[0].to_string()));
    for (stable, beta, key, value) in [
        ("node", "beta", "instance-type", instance.instance_type.as_str()),
        ("topology", "failure-domain.beta", "zone", &instance.zone),
        ("topology", "failure-domain.beta", "region", region),
    ] {
        labels[format!("{stable}.kubernetes.io/{key}")] = value.into();
        labels[format!("{beta}.kubernetes.io/{key}")] = value.into();
    }
    let account = if kind == Kind::Gce { instance.account.clone() } else { format!("{}/{region}", instance.account) };
    let addresses: Value = addresses.iter().map(|(kind, address)| json!({"type": kind, "address": address})).collect();
    json!({
        "metadata": {"labels": labels, "annotations": {"nodeaddr.io/account": account}},
        "status": {"addresses": addresses},
    })
}

fn merge(object: &mut Value, patch: &Value) {
    match patch.as_object() {
        Some(fields) => fields.iter().for_each(|(key, value)| merge(&mut object[key], value)),
        None => object.clone_from(patch),
    }
}
