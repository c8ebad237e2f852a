//! `approve`, and what the commands say of moves.

use nodeaddr_lab::chart::NAMESPACE;
use nodeaddr_lab::control_plane::post;
use nodeaddr_lab::controller::Output;

use super::support::*;
use crate::plugin::support::{assert_line, assert_omits, create};

/// A control-plane Node and two workers, whose moves are held.
async fn held_cluster() -> Result<(Lab, [Instance; 3], Controller)> {
    let lab = lab(Kind::Gce).await?;
    let instances = ["control", "a", "b"].map(|name| launch(&lab, name));
    lab.nodes.register(running(&instances[0], &[0, 1]).label(CONTROL_PLANE, "")).await?;
    lab.nodes.register_all(instances[1..].iter().map(|instance| running(instance, &[0, 1]))).await?;
    let controller = patient(&lab).config(SECOND_FIRST).spawn().await?;
    for instance in &instances {
        lab.problem(&instance.name, HELD).await?;
    }
    Ok((lab, instances, controller))
}

fn ipv6(instance: &Instance) -> String {
    instance.interfaces[0].ipv6[0].to_string()
}

async fn approve(lab: &Lab, words: &[&str], code: i32) -> Result<String> {
    let output = lab.nodeaddr().bare().as_admin().args(words.iter().copied()).run(&["approve"]).await?;
    assert_eq!(output.code, code, "{output}");
    Ok(output.to_string())
}

async fn report(lab: &Lab, words: &[&str]) -> Result<Output> {
    patient(lab).as_admin().config(SECOND_FIRST).run(words).await
}

#[tokio::test]
async fn the_right_to_nodes_moves_one_node_and_it_remembers_why() -> Result<()> {
    const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
    let (lab, [_, a, b], _controller) = held_cluster().await?;
    let name = lab.name("operator");
    let rules = json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["get", "patch"]}]);
    create(&lab, "serviceaccounts", &json!({"metadata": {"name": name}})).await?;
    post(&lab.client, &format!("{RBAC}/clusterroles"), &json!({"metadata": {"name": name}, "rules": rules})).await?;
    let binding = json!({"metadata": {"name": name}, "roleRef": {"kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": NAMESPACE}]});
    post(&lab.client, &format!("{RBAC}/clusterrolebindings"), &binding).await?;
    let token = lab.plane.token(NAMESPACE, &name, None).await?;
    let nodes = kube::Api::<Node>::all(lab.plane.client_as(Some(&token)).await?);
    lab.until("the operator's rights", async || Ok(nodes.get(&a.name).await?)).await?;

    let output = lab.nodeaddr().bare().token(token).run(&["approve", &format!("node/{}", a.name)]).await?;
    assert_eq!(output.code, 0, "{output}");
    assert_mentions(&output, &["address-sort-order", "certificate", "load balancers", "host-network pods", "moved"]);
    let node = lab.nodes.get(&a.name).await?;
    assert_eq!((&node.internal_ips()[0], node.problem(), node.annotation(ALLOW_MOVE)), (&second_ip(&a), None, None));
    assert_eq!(looked_up_again(&lab, &b).await?.internal_ips()[0], b.primary_ip());

    let mut last: Value = serde_json::from_str(node.annotation("nodeaddr.io/last-move").context("no last move")?)?;
    let when = serde_json::from_value::<jiff::Timestamp>(last["when"].take())?.to_string();
    let (from, to) = ([a.primary_ip(), ipv6(&a)], [second_ip(&a), ipv6(&a)]);
    assert_eq!(
        last,
        json!({"when": null, "from": from, "to": to, "cause": "address-sort-order", "allowedBy": "approval"})
    );
    assert_mentions(lab.event(&a.name, "PrimaryIPChanged").await?.note.unwrap_or_default(), &["address-sort-order"]);
    assert_line(&report(&lab, &["explain", &a.name]).await?.stdout, &["Last move:", &when, "address-sort-order"]);
    let status = report(&lab, &["status"]).await?.stdout;
    assert_line(&status, &["address-sort-order", "1 of 3", &b.name, "(control plane)"]);
    Ok(())
}

#[tokio::test]
async fn a_selector_approves_the_workers_and_the_control_plane_needs_its_flag() -> Result<()> {
    let (lab, [control, a, b], _controller) = held_cluster().await?;
    let selector = lab.nodes.selector().context("no selector")?;
    assert_mentions(approve(&lab, &["-l", &selector, "--control-plane", "--dry-run"], 0).await?, &["etcd", "dry run"]);
    assert_mentions(approve(&lab, &[&a.name, "no-such-node"], 1).await?, &["no Node \"no-such-node\""]);
    assert_eq!(looked_up_again(&lab, &a).await?.problem(), Some(HELD));

    assert_line(&approve(&lab, &["-l", &selector], 1).await?, &[&control.name, "refused", "--control-plane"]);
    for (instance, ip) in [(&control, control.primary_ip()), (&a, second_ip(&a)), (&b, second_ip(&b))] {
        assert_eq!(primary(&lab, instance).await?, ip);
    }
    assert_line(&approve(&lab, &[&a.name], 1).await?, &["refused", "no move is held"]);
    approve(&lab, &["--control-plane", &control.name], 0).await?;
    assert_eq!(primary(&lab, &control).await?, second_ip(&control));
    assert_mentions(approve(&lab, &["-l", &selector], 0).await?, &["No move is held"]);
    Ok(())
}

#[tokio::test]
async fn a_node_that_does_not_move_stops_the_rest_and_an_annotation_allows_only_its_move() -> Result<()> {
    let (lab, [_, a, b], controller) = held_cluster().await?;
    drop(controller);
    let output = approve(&lab, &[&a.name, &b.name, "--timeout=500ms"], 1).await?;
    assert_line(&output, &[&a.name, "did not move", "kubectl annotate"]);
    assert_line(&output, &["not approved", &b.name]);
    assert_eq!(lab.nodes.get(&b.name).await?.annotation(ALLOW_MOVE), None);

    lab.nodes.annotate(&b.name, ALLOW_MOVE, Some("10.99.9.9")).await?;
    let _controller = patient(&lab).config(SECOND_FIRST).spawn().await?;
    leads_with(&lab, &a, &second_ip(&a)).await?;
    assert_eq!(looked_up_again(&lab, &b).await?.internal_ips()[0], b.primary_ip());
    lab.nodes.annotate(&b.name, ALLOW_MOVE, Some(&format!(" {}, {} ", second_ip(&b), ipv6(&b)))).await?;
    leads_with(&lab, &b, &second_ip(&b)).await.map(drop)
}

#[tokio::test]
async fn plan_and_approve_name_what_a_move_affects() -> Result<()> {
    let (lab, [_, a, b], _controller) = held_cluster().await?;
    let (agent, app, ingress) = (lab.name("agent"), lab.name("app"), lab.name("ingress"));
    for (name, on_host) in [(&agent, true), (&app, false)] {
        let account = lab.release.as_ref().map(|release| &release.service_account);
        let spec = json!({"nodeName": a.name, "hostNetwork": on_host, "serviceAccountName": account,
            "containers": [{"name": "a", "image": "localhost/a"}]});
        create(&lab, "pods", &json!({"metadata": {"name": name}, "spec": spec})).await?;
    }
    let spec = json!({"type": "LoadBalancer", "ports": [{"port": 80}]});
    create(&lab, "services", &json!({"metadata": {"name": ingress}, "spec": spec})).await?;

    let plan = report(&lab, &["plan"]).await?.stdout;
    assert_mentions(&plan, &["the control plane:", "the kubelet's certificate:", &ingress, &agent]);
    assert_omits(&plan, &[&app]);
    assert_mentions(approve(&lab, &["--dry-run", &a.name], 0).await?, &[&ingress, &agent]);

    let excluded = json!({"node.kubernetes.io/exclude-from-external-load-balancers": ""});
    lab.nodes.patch(&b.name, json!({"metadata": {"labels": excluded}})).await?;
    assert_omits(
        &approve(&lab, &["--dry-run", &b.name], 0).await?,
        &["load balancers", "host-network", "control plane"],
    );
    Ok(())
}
