//! Running either controller until it has dealt with every Node.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Node;
use nodeaddr_lab::cases::by_type;
use nodeaddr_lab::process::Process;
use nodeaddr_lab::{ControlPlane, Kind, Lab, NodeExt, NodeSpec, wait};

use crate::{lab_on, tool};

/// What a controller made of a Node. It is empty if the Node is still tainted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Written {
    /// Grouped by type, since the order counts only within one.
    pub addresses: Vec<String>,
    pub provider_id: Option<String>,
    pub labels: BTreeMap<String, String>,
}

impl Written {
    pub fn on(node: &Node) -> Self {
        if !node.is_initialized() {
            return Self::default();
        }
        let (provider_id, labels) = (node.provider_id().map(str::to_owned), node.metadata.labels.clone());
        Self { addresses: by_type(node.addresses()), provider_id, labels: labels.unwrap_or_default() }
    }

    /// The first InternalIP, or else the first ExternalIP.
    pub fn primary_ip(&self) -> Option<&str> {
        let first = |prefix| self.addresses.iter().find_map(|entry| entry.strip_prefix(prefix));
        first("InternalIP=").or_else(|| first("ExternalIP="))
    }

    pub fn address_set(&self) -> BTreeSet<&String> {
        self.addresses.iter().collect()
    }
}

/// A simulated cloud and a whole cluster, since the official controllers take every Node.
pub struct Bench {
    pub lab: Lab,
    config: String,
}

impl Bench {
    pub async fn new(plane: Arc<ControlPlane>, kind: Kind, config: &str) -> Result<Self> {
        let lab = lab_on(plane, kind).await?;
        lab.cloud.set(|settings| settings.rate_limits = false);
        Ok(Self { lab, config: config.to_owned() })
    }

    /// Replaces all Nodes of the cluster.
    pub async fn register(&self, specs: impl IntoIterator<Item = NodeSpec>) -> Result<()> {
        self.lab.nodes.api.delete_collection(&Default::default(), &Default::default()).await?;
        self.lab.nodes.register_all(specs).await
    }

    /// Returns the Nodes in order of name.
    pub async fn run_nodeaddr(&self) -> Result<Vec<Node>> {
        let flags = ["--leader-elect=false", "--allow-primary-ip-moves", "--controllers=cloud-node"];
        let nodeaddr = self.lab.nodeaddr().config(&self.config).args(flags).spawn().await?;
        let settled = async || {
            let synced = nodeaddr.metric(r#"nodeaddr_nodes{state="synced"}"#).await?;
            let nodes = self.lab.nodes.list().await?;
            let refused = nodes.iter().filter(|node| node.problem().is_some()).count();
            ensure!(synced as usize + refused == nodes.len(), "{synced} are synced and {refused} refused");
            Ok(nodes)
        };
        self.lab.until("nodeaddr to deal with every Node", settled).await
    }

    pub async fn run_official(&self) -> Result<Vec<Node>> {
        let before = self.lab.nodes.list().await?;
        let official = self.start_official()?;
        let settled = async || {
            let log = official.log();
            for node in &before {
                let name = node.metadata.name.as_deref().unwrap_or_default();
                let signs = match node.is_initialized() {
                    true => vec![format!("Update {} nodes status took", before.len())],
                    false => vec![format!("initialized node {name} "), format!("error syncing '{name}'")],
                };
                ensure!(signs.iter().any(|sign| log.contains(sign)), "it has not come to {name}");
            }
            self.lab.nodes.list().await
        };
        wait::until("the official controller", settled).await.with_context(|| official.log_tail())
    }

    /// The lab's config and environment name the simulator as both the API and the metadata service.
    fn start_official(&self) -> Result<Process> {
        let Lab { cloud, dir, plane, .. } = &self.lab;
        let access = cloud.access();
        let mut command = Command::new(tool(&format!("official-{}", cloud.kind()))?);
        command.env_clear().env("HOME", dir.path()).envs(access.env);
        command.arg("--kubeconfig").arg(plane.admin_kubeconfig());
        command.arg("--cloud-config").arg(dir.write("official.conf", access.config + &self.config)?);
        command.arg(format!("--cloud-provider={}", cloud.kind())).args([
            "--controllers=cloud-node",
            "--leader-elect=false",
            "--secure-port=0",
            "--webhook-secure-port=0",
            "--concurrent-node-syncs=8",
            "--node-status-update-frequency=1s",
            "--kube-api-qps=1000",
            "--kube-api-burst=1000",
            "--v=2",
        ]);
        Process::spawn(&mut command, &dir.write("official.log", "")?)
    }
}
