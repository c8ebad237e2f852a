//! Admission rules that get in nodeaddr's way, for some Nodes of a shared control plane.

use kube::api::{DeleteParams, Patch, PatchParams};
use nodeaddr_lab::control_plane::post;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::support::*;

const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";

#[derive(Clone, Copy, PartialEq)]
pub enum Denied {
    Deletion,
    AddressChanges,
}

fn node_rules(operation: &str) -> Value {
    json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": ["nodes", "nodes/status"]}])
}

async fn try_address_change(lab: &Lab, name: &str) -> kube::Result<Node> {
    let patch = Patch::Merge(json!({"status": {"addresses": [{"type": "Hostname", "address": "probe"}]}}));
    lab.nodes.api.patch_status(name, &PatchParams::default().dry_run(), &patch).await
}

/// Returns once the policy is in force.
pub async fn deny(lab: &Lab, nodes: &[&str], what: Denied) -> Result<()> {
    let name = lab.name("deny");
    let (operation, allowed) = match what {
        Denied::Deletion => ("DELETE", "false"),
        Denied::AddressChanges => ("UPDATE", "object.status.?addresses == oldObject.status.?addresses"),
    };
    let policy = json!({"metadata": {"name": name}, "spec": {
        "matchConstraints": {"resourceRules": node_rules(operation)},
        "matchConditions": [{"name": "chosen", "expression": format!("request.name in {nodes:?}")}],
        "validations": [{"expression": allowed, "message": "this Node is frozen"}],
    }});
    let binding = json!({"metadata": {"name": name}, "spec": {"policyName": name, "validationActions": ["Deny"]}});
    post(&lab.client, &format!("{ADMISSION}/validatingadmissionpolicies"), &policy).await?;
    post(&lab.client, &format!("{ADMISSION}/validatingadmissionpolicybindings"), &binding).await?;
    lab.until("the policy to be in force", async || {
        let refusal = match what {
            Denied::Deletion => lab.nodes.api.delete(nodes[0], &DeleteParams::default().dry_run()).await.err(),
            Denied::AddressChanges => try_address_change(lab, nodes[0]).await.err(),
        };
        ensure!(refusal.is_some_and(|error| error.to_string().contains("frozen")), "it is not");
        Ok(())
    })
    .await
}

/// A webhook that never answers, for updates of the Nodes with this label. `probe` is one of them.
pub async fn silent_webhook(lab: &Lab, label: &str, probe: &str) -> Result<AbortOnDropHandle<()>> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let webhook = json!({"metadata": {"name": lab.name("silent")}, "webhooks": [{
        "name": "silent.example.com",
        "clientConfig": {"url": format!("https://{}/", listener.local_addr()?)},
        "rules": node_rules("UPDATE"),
        "objectSelector": {"matchExpressions": [{"key": label, "operator": "Exists"}]},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
        "timeoutSeconds": 30,
    }]});
    post(&lab.client, &format!("{ADMISSION}/validatingwebhookconfigurations"), &webhook).await?;
    let probing = lab.until("the webhook to be called", async || {
        tokio::select! {
            accepted = listener.accept() => Ok(accepted?),
            _ = try_address_change(lab, probe) => anyhow::bail!("it is not in force"),
        }
    });
    let mut held = vec![probing.await?];
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        while let Ok(connection) = listener.accept().await {
            held.push(connection);
        }
    })))
}
