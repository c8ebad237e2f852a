//! The DaemonSet's admission policy: a pod may change its own Node, and only what nodeaddr writes.

use nodeaddr_lab::{Nodes, chart};

use crate::metadata::{daemon_lab, node_bound_token};
use crate::support::*;

const DISPLACED_IPS: &str = "nodeaddr.io/displaced-ips";

fn denied(outcome: Result<()>) -> Result<()> {
    let error = outcome.err().context("it was allowed")?.to_string();
    ensure!(error.contains("ValidatingAdmissionPolicy"), "it failed for another reason: {error}");
    Ok(())
}

#[tokio::test]
async fn a_pod_may_write_only_nodeaddrs_part_of_its_own_node() -> Result<()> {
    let lab = daemon_lab(Kind::Aws).await?;
    let (own, other) = (lab.join("own").await?.name, lab.join("other").await?.name);
    let pod = Nodes::new(lab.plane.client_as(Some(&node_bound_token(&lab, &own).await?)).await?, None);
    let address = ["InternalIP=192.0.2.1"];
    let set_address = async |nodes: &Nodes, name| nodes.overwrite_addresses(name, "nodeaddr", &address).await;
    lab.until("the policy to be in force", async || denied(set_address(&pod, &other).await)).await?;

    for patch in [
        json!({"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}}),
        json!({"metadata": {"labels": {"kubernetes.io/os": null}}}),
        json!({"metadata": {"annotations": {"nodeaddr.io/account": "x"}}}),
        json!({"metadata": {"finalizers": ["example.test/keep"]}}),
        json!({"spec": {"unschedulable": true}}),
        json!({"spec": {"taints": []}}),
    ] {
        denied(pod.patch(&own, patch.clone()).await).with_context(|| patch.to_string())?;
    }
    denied(pod.set_ready(&own, false).await)?;
    denied(pod.report_status(&own, json!({"capacity": {"cpu": "64"}})).await)?;
    assert!(pod.delete(&own).await.is_err());

    let account = &lab.release.as_ref().context("no chart")?.service_account;
    let unbound = lab.plane.token(chart::NAMESPACE, account, None).await?;
    denied(set_address(&Nodes::new(lab.plane.client_as(Some(&unbound)).await?, None), &own).await)?;

    set_address(&pod, &own).await?;
    pod.patch(&own, json!({"metadata": {"labels": {ZONE: "eu-west-1a"}}})).await?;
    assert_eq!(lab.nodes.get(&own).await?.addresses(), address);
    for value in [Some("192.0.2.2"), None] {
        pod.annotate(&own, DISPLACED_IPS, value).await?;
        assert_eq!(lab.nodes.get(&own).await?.annotation(DISPLACED_IPS), value);
    }
    denied(pod.annotate(&other, DISPLACED_IPS, Some("192.0.2.2")).await)?;
    Ok(())
}
