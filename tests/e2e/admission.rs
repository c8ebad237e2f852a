//! The chart's admission policies. A DaemonSet's pod may change its own Node, and only what nodeaddr writes.

mod kubelets;

use nodeaddr_lab::{Nodes, chart};

use crate::metadata::{daemon_lab, node_bound_token};
use crate::support::*;

const DISPLACED_IPS: &str = "nodeaddr.io/displaced-ips";
const WRITTEN_LABELS: &str = "nodeaddr.io/labels";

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

/// The patch with which nodeaddr writes a label, or removes it.
fn labelling(key: &str, value: Option<&str>) -> Value {
    json!({"metadata": {"labels": {key: value}, "annotations": {WRITTEN_LABELS: value.and(Some(key))}}})
}

#[tokio::test]
async fn a_pod_may_write_only_the_labels_that_are_configured() -> Result<()> {
    const GPU: &str = "node-role.kubernetes.io/gpu";
    const FACTS: [&str; 2] = ["nodeaddr.io/capacity-type", "topology.openstack.org/host-id"];
    const PROTECTED: [&str; 3] = ["node-role.kubernetes.io/control-plane", "kubernetes.io/role", "a.k8s.io/b"];
    let named = json!({"from-tag": ["team, rack", "role=example.test/role"], "facts": "capacity-type, host"});
    type Keys<'a> = &'a [&'a str];
    let cases: [(Value, Keys, Keys, Keys); 3] = [
        (json!({}), &[], &[], &["team", FACTS[0]]),
        (named, &["extra"], &["team", "rack", "example.test/role", FACTS[0], FACTS[1], "extra"], &["role", GPU]),
        (json!({"from-tag-prefix": "label/"}), &[], &["team", "not-kubernetes.io/a"], &[GPU]),
    ];
    for (section, extra, allowed, refused) in cases {
        let values = json!({
            "source": "metadata",
            "cloudConfig": {"nodeLabels": section},
            "admissionPolicy": {"extraLabels": extra},
        });
        let lab = lab_with(Kind::OpenStack, values).await?;
        let (own, other) = (lab.join("own").await?.name, lab.join("other").await?.name);
        let pod = Nodes::new(lab.plane.client_as(Some(&node_bound_token(&lab, &own).await?)).await?, None);
        let on_another = async || denied(pod.patch(&other, labelling("team", Some("a"))).await);
        lab.until("the policy to be in force", on_another).await?;

        for &key in allowed {
            for value in [Some("a"), None] {
                pod.patch(&own, labelling(key, value)).await.with_context(|| format!("{key} with {section}"))?;
            }
        }
        for &key in refused.iter().chain(&PROTECTED) {
            let label = json!({"metadata": {"labels": {key: "a"}}});
            denied(pod.patch(&own, label).await).with_context(|| format!("{key} with {section}"))?;
            denied(pod.annotate(&own, WRITTEN_LABELS, Some(key)).await).with_context(|| format!("listing {key}"))?;
        }

        // What an earlier config had written may go. The kubelet can list a protected label, so that one stays.
        lab.nodes.patch(&own, labelling("former", Some("a"))).await?;
        pod.patch(&own, labelling("former", None)).await?;
        lab.nodes.patch(&own, labelling(PROTECTED[0], Some("a"))).await?;
        denied(pod.patch(&own, labelling(PROTECTED[0], None)).await)?;
        if allowed.is_empty() {
            lab.nodes.patch(&own, json!({"metadata": {"labels": {"foreign": "a"}}})).await?;
            denied(pod.patch(&own, labelling("foreign", None)).await)?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_pods_token_changes_a_selectors_label_only_if_nodeaddr_must() -> Result<()> {
    const ZONE_ID: &str = "topology.k8s.aws/zone-id";
    let values = json!({
        "source": "metadata",
        "managedNodeSelector": format!("pool,team,{ZONE_ID},{ZONE}"),
        "cloudConfig": {"nodeLabels": {"from-tag": "team", "from-tag-prefix": "label/"}},
        "admissionPolicy": {"kubelets": true},
    });
    let lab = lab_with(Kind::Aws, values).await?;
    let own = lab.join("own").await?.name;
    let pod = Nodes::new(lab.plane.client_as(Some(&node_bound_token(&lab, &own).await?)).await?, None);
    let label = async |key: &str, value: &str| pod.patch(&own, json!({"metadata": {"labels": {key: value}}})).await;
    lab.until("the policy to be in force", async || denied(label("pool", &fresh_value()).await)).await?;

    for key in ["unused", "team", ZONE, ZONE_ID] {
        label(key, "a").await.context(key)?;
    }
    denied(label(ZONE_ID, "b").await)?;
    lab.nodes.patch(&own, labelling("pool", Some("a"))).await?;
    denied(pod.patch(&own, labelling("pool", None)).await)
}

/// A write that came before a policy must not make the next one change nothing.
fn fresh_value() -> String {
    fastrand::u64(..).to_string()
}
