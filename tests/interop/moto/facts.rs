//! Fencing, labels from tags, address groups and reclaiming.

use anyhow::Result;
use nodeaddr_lab::NodeExt;

use super::Moto;
use crate::brisk;
use crate::scenarios::{Outside, Scene};

const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

#[tokio::test]
async fn a_stopped_instance_is_fenced_until_it_runs() -> Result<()> {
    let scene = Scene::<Moto>::new().await?;
    let (cloud, lab) = (&scene.cloud, &scene.lab);
    let (server, bystander) = (scene.join("worker").await?, scene.join("worker").await?);
    let fencing = ["--fence-stopped-nodes", "--fence-grace-period=1s"];
    let _nodeaddr = brisk(lab).access(cloud.access()).args(fencing).spawn().await?;
    lab.all_initialized().await?;
    lab.nodes.set_ready(&bystander.name, false).await?;
    lab.nodes.set_ready(&server.name, false).await?;

    cloud.stop(&server).await?;
    lab.node_where(&server.name, "the fence", |node| node.has_taint(OUT_OF_SERVICE)).await?;
    assert!(!lab.nodes.get(&bystander.name).await?.has_taint(OUT_OF_SERVICE));
    cloud.call("StartInstances", &format!("InstanceId.1={}", server.id)).await?;
    lab.node_where(&server.name, "no fence", |node| !node.has_taint(OUT_OF_SERVICE)).await.map(drop)
}

#[tokio::test]
async fn labels_follow_tags() -> Result<()> {
    const GPU: &str = "node-role.kubernetes.io/gpu";
    let scene = Scene::<Moto>::new().await?;
    let (cloud, lab) = (&scene.cloud, &scene.lab);
    let server = scene.join("worker").await?;
    cloud.tag(&server, "gpu", "yes").await?;
    let section = format!("[NodeLabels]\nfrom-tag = role\nfrom-tag = gpu={GPU}\nfacts = capacity-type, host");
    let _nodeaddr = brisk(lab).access(cloud.access()).config(&section).spawn().await?;
    let node = lab.initialized(&server.name).await?;
    let labels = ["role", GPU, "nodeaddr.io/capacity-type", "nodeaddr.io/host-id"].map(|key| node.label(key));
    assert_eq!(labels, [Some("worker"), Some("yes"), Some("on-demand"), None]);

    cloud.tag(&server, "role", "storage").await?;
    cloud.call("DeleteTags", &format!("ResourceId.1={}&Tag.1.Key=gpu", server.id)).await?;
    lab.node_where(&server.name, "the new role", |node| node.label("role") == Some("storage")).await?;
    lab.node_where(&server.name, "no GPU label", |node| node.label(GPU).is_none()).await.map(drop)
}

#[tokio::test]
async fn a_group_leads_with_another_interface() -> Result<()> {
    let scene = Scene::<Moto>::new().await?;
    let (cloud, lab) = (&scene.cloud, &scene.lab);
    let (gpu, plain) = (scene.join("gpu").await?, scene.join("worker").await?);
    let (of_gpu, of_plain) = (cloud.attach_interface(&gpu).await?, cloud.attach_interface(&plain).await?);
    let order = format!("address-sort-order = {}/32, {}/32", of_gpu.ip, of_plain.ip);
    let section = format!("[NodeAddresses \"gpu\"]\ninstance-selector = role=gpu\n{order}");
    let _nodeaddr = brisk(lab).access(cloud.access()).config(&section).spawn().await?;
    scene.expect(&gpu, "InternalIP", &[&of_gpu.ip, &gpu.primary_ip]).await?;
    scene.expect(&plain, "InternalIP", &[&plain.primary_ip, &of_plain.ip]).await?;

    cloud.tag(&plain, "role", "gpu").await?;
    scene.approve(&plain).await?;
    scene.expect(&plain, "InternalIP", &[&of_plain.ip, &plain.primary_ip]).await
}

#[tokio::test]
async fn an_address_is_reclaimed_from_one_that_left_the_pool_and_from_one_that_stopped() -> Result<()> {
    let scene = Scene::<Moto>::new().await?;
    let (cloud, lab) = (&scene.cloud, &scene.lab);
    let pool = lab.name("egress");
    let (address, by_hand) = (cloud.reserve(&pool).await?, cloud.reserve(&pool).await?);
    let outsider = scene.join("worker").await?;
    cloud.assign(&by_hand, Some(&outsider)).await?;
    let first = scene.join("egress").await?;
    let selectors = format!("instance-selector = role=egress\naddress-selector = pool={pool}");
    let section = format!("[StaticIPPool \"egress\"]\n{selectors}\nreclaim = true");
    let with_pool = || brisk(lab).access(cloud.access()).config(&section);
    let _nodeaddr = with_pool().spawn().await?;
    scene.expect(&first, "ExternalIP", &[&address.ip]).await?;
    let check = with_pool().run(&["check"]).await?;
    assert!(check.code == 0 && check.stdout.contains("ec2:DisassociateAddress"), "{check}");

    let second = scene.join("egress").await?;
    lab.node_where(&second.name, "an empty pool", |node| node.problem() == Some("StaticIPPoolEmpty")).await?;
    assert_eq!(cloud.holder(&address).await?.as_ref(), Some(&first.boot_interface));
    cloud.tag(&first, "role", "worker").await?;
    scene.expect(&second, "ExternalIP", &[&address.ip]).await?;
    scene.expect(&first, "ExternalIP", &[]).await?;

    cloud.stop(&second).await?;
    lab.nodes.delete(&second.name).await?;
    let third = scene.join("egress").await?;
    scene.expect(&third, "ExternalIP", &[&address.ip]).await?;
    assert_eq!(cloud.holder(&address).await?, Some(third.boot_interface));
    assert_eq!(cloud.holder(&by_hand).await?, Some(outsider.boot_interface));
    Ok(())
}
