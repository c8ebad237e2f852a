//! nodeaddr backs out of fights with other writers.

use crate::support::*;

#[tokio::test]
async fn two_clouds_that_cannot_find_a_node_leave_one_stable_condition() -> Result<()> {
    let aws = lab(Kind::Aws).await?;
    let openstack = lab(Kind::OpenStack).await?;
    let name = aws.name("nowhere");
    aws.nodes.register(NodeSpec::new(&name)).await?;
    let same_nodes = format!("--node-selector={}", aws.nodes.selector().context("no scope")?);
    let controllers = [aws.quick().spawn().await?, openstack.quick().arg(same_nodes).spawn().await?];

    for controller in &controllers {
        aws.metric_rises(controller, r#"nodeaddr_node_writes_total{outcome="ok"}"#).await?;
    }
    aws.more_reads(2).await?;
    openstack.more_reads(2).await?;
    for controller in &controllers {
        assert_eq!(controller.metric(r#"nodeaddr_node_writes_total{outcome="ok"}"#).await?, 1.0);
    }
    aws.problem(&name, "InstanceNotFound").await.map(drop)
}

#[tokio::test]
async fn a_label_that_another_controller_keeps_gets_one_warning_and_slow_repairs() -> Result<()> {
    let lab = lab(Kind::Gce).await?;
    let instance = lab.join("a").await?;
    let controller = lab.quick().spawn().await?;
    lab.follows(&instance).await?;

    let rival =
        async || lab.nodes.patch(&instance.name, json!({"metadata": {"labels": {INSTANCE_TYPE: "theirs"}}})).await;
    lab.until("a Warning about the rival", async || {
        rival().await?;
        ensure!(controller.log().contains("FieldContested"), "there is none");
        Ok(())
    })
    .await?;
    // The fight holds up no address.
    let renumbered = lab.cloud.renumber(&instance.id);
    lab.until("the new address", async || {
        rival().await?;
        ensure!(lab.nodes.get(&instance.name).await?.internal_ips()[0] == renumbered.primary_ip(), "not yet");
        Ok(())
    })
    .await?;
    assert!(controller.metric(r#"nodeaddr_node_writes_total{outcome="ok"}"#).await? < 20.0);
    assert_eq!(controller.log().matches("FieldContested").count(), 1);
    Ok(())
}
