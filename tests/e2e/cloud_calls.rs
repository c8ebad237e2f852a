//! Batches and deadlines, against clouds and gateways that cannot cope.

use crate::support::*;

on_every_cloud!(a_gateway_that_refuses_long_urls_holds_up_no_node, two_bad_instances_hold_up_no_others);

async fn a_gateway_that_refuses_long_urls_holds_up_no_node(kind: Kind) -> Result<()> {
    let lab = lab(kind).await?;
    lab.cloud.set(|settings| settings.rate_limits = false);
    lab.join_many(60).await?;
    let gateway = lab.cloud.inject(Fault::UrlOver(700));
    // `plan` looks all Nodes up at once, and has no second try.
    let plan = lab.quick().arg("--cloud-timeout=30s").as_admin().run(&["plan", "--output=json"]).await?;
    assert!(gateway.hits() > 0, "no URL was too long");
    for instance in lab.cloud.instances() {
        assert_mentions(&plan.stdout, &[&format!("{}\"", instance.primary_ip())]);
    }
    Ok(())
}

async fn two_bad_instances_hold_up_no_others(kind: Kind) -> Result<()> {
    let lab = lab(kind).await?;
    let mut instances = lab.join_many(10).await?;
    // One in each half, whether the batch goes by name or by age.
    let faults = [instances.remove(7), instances.remove(2)]
        .map(|bad| lab.cloud.inject(Fault::Status(500).always().containing(kind.pick(&bad.id, &bad.id, &bad.name))));
    let plan = lab.quick().arg("--cloud-timeout=30s").as_admin().run(&["plan", "--output=json"]).await?;
    assert!(faults.iter().all(|fault| fault.hits() > 0));
    for instance in instances {
        assert_mentions(&plan.stdout, &[&format!("{}\"", instance.primary_ip())]);
    }
    Ok(())
}

#[tokio::test]
async fn batches_are_full_again_after_an_outage_of_timeouts() -> Result<()> {
    const NODES: usize = 60;
    let lab = lab(Kind::Aws).await?;
    let instances = lab.join_many(NODES).await?;
    let _controller = lab.quick().args(["--cloud-timeout=1s", "--controllers=cloud-node"]).spawn().await?;
    lab.all_initialized().await?;

    lab.cloud.inject(Fault::Hang.on("DescribeInstances")).struck(18).await?;
    lab.cloud.set(|settings| settings.record = true);
    lab.cloud.clear_faults();
    let calls = lab
        .until("a read of every instance", async || {
            let mut reads = lab.cloud.exchanges();
            reads.retain(|it| it.operation == "DescribeInstances");
            let first_read = |instance: &Instance| reads.iter().position(|it| it.request_body.contains(&instance.id));
            let positions: Option<Vec<_>> = instances.iter().map(first_read).collect();
            positions.and_then(|all| all.into_iter().max()).context("some are not read yet")
        })
        .await?;
    assert!(calls < NODES / 4, "{calls} calls for {NODES} Nodes");
    Ok(())
}

#[tokio::test]
async fn a_slow_nova_gets_more_time_unless_a_timeout_is_configured() -> Result<()> {
    let lab = lab(Kind::OpenStack).await?;
    let instance = lab.join("a").await?;
    lab.cloud.inject(Fault::Late(Duration::from_secs(12)).on("servers"));
    let strict = lab.quick().spawn().await?;
    assert_mentions(lab.problem(&instance.name, "CloudUnavailable").await?, &["--cloud-timeout"]);
    drop(strict);

    let _controller = lab.nodeaddr().arg("--leader-elect=false").spawn().await?;
    lab.follows(&instance).await.map(drop)
}
