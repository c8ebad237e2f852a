//! What only GCE has: Dynamic NICs, gcloud's credentials, and a search that keeps to one zone.

use nodeaddr_lab::Login;
use nodeaddr_lab::cloud::Access;
use tokio::net::TcpListener;

use crate::metadata::{daemon_lab, node_bound_token};
use crate::support::*;

/// Where `gcloud auth application-default login` saves, under `HOME`.
const GCLOUD_FILE: &str = ".config/gcloud/application_default_credentials.json";

/// Saves a user's credentials as gcloud does, and returns access by a config with no `token-url`.
fn log_in_with_gcloud(lab: &Lab) -> Result<Access> {
    lab.cloud.access_by(Login::AuthorizedUser)?;
    let mut file: Value = serde_json::from_slice(&std::fs::read(lab.cloud.login_file("google.json"))?)?;
    file["account"] = "".into();
    file["quota_project_id"] = "demo-project".into();
    file["universe_domain"] = "googleapis.com".into();
    lab.dir.write(GCLOUD_FILE, serde_json::to_string_pretty(&file)?)?;
    Ok(lab.cloud.access())
}

#[tokio::test]
async fn gclouds_login_is_used_where_no_metadata_server_answers() -> Result<()> {
    let lab = lab(Kind::Gce).await?;
    let instance = lab.join("a").await?;
    let access = log_in_with_gcloud(&lab)?;
    let silent = TcpListener::bind("127.0.0.1:0").await?;
    let another_cloud = Cloud::start(Kind::Aws).await?;
    for host in [silent.local_addr()?, another_cloud.address()] {
        let workstation = lab.nodeaddr().access(access.clone()).env("GCE_METADATA_HOST", host.to_string());
        let plan = workstation.run(&["plan"]).await?;
        assert_mentions(&plan.stdout, &[&instance.primary_ip()]);
    }
    assert_eq!(lab.cloud.logins(), ["refresh_token"; 2]);
    Ok(())
}

#[tokio::test]
async fn a_vm_uses_its_own_token_whatever_gcloud_has_saved() -> Result<()> {
    let lab = lab(Kind::Gce).await?;
    let instance = lab.join("a").await?;
    log_in_with_gcloud(&lab)?;
    assert_mentions(lab.nodeaddr().run(&["plan"]).await?.stdout, &[&instance.primary_ip()]);
    lab.dir.write(GCLOUD_FILE, "not JSON")?;
    assert_mentions(lab.nodeaddr().run(&["plan"]).await?.stdout, &[&instance.primary_ip()]);
    assert_eq!(lab.cloud.logins(), ["metadata"; 2]);
    Ok(())
}

#[tokio::test]
async fn dynamic_nics_are_read_from_metadata_as_from_the_api() -> Result<()> {
    let lab = daemon_lab(Kind::Gce).await?;
    let id = lab.cloud.launch_with(&lab.name("a"), |instance| instance.interfaces[0].ipv6.clear()).id;
    lab.cloud.attach_interface(&id);
    let instance = lab.cloud.attach_dynamic_nic(&id, 7);
    let [nic0, nic1, nic0_7] = [0, 1, 2].map(|index| instance.interfaces[index].ipv4[0].to_string());
    let expected = [nic0.as_str(), &nic0_7, &nic1];

    lab.nodes.register(instance.node()).await?;
    let by_api = lab.quick().as_admin().spawn().await?;
    lab.internal_ips_become(&instance.name, &expected).await?;
    drop(by_api);

    lab.nodes.delete(&instance.name).await?;
    lab.nodes.register(instance.node()).await?;
    let daemon = lab.quick().args(["--source=metadata".to_owned(), format!("--node-name={}", instance.name)]);
    let token = node_bound_token(&lab, &instance.name).await?;
    let _by_metadata = daemon.access(lab.cloud.access_from(&id)).token(token).spawn().await?;
    let before = lab.internal_ips_become(&instance.name, &expected).await?;

    // Most VMs have no such item, so its failure is easy to take for absence.
    let history = History::record(&lab).await?;
    let outage = lab.cloud.inject(Fault::Status(500).always().containing("vlan-network-interfaces"));
    outage.struck(3).await?;
    assert_eq!(history.changes(&lab, &instance.name, Node::addresses).await?, [before.addresses()]);
    Ok(())
}

#[tokio::test]
async fn a_node_in_another_zone_is_told_of_multizone() -> Result<()> {
    let lab = lab(Kind::Gce).await?;
    let distant = lab.cloud.launch_with(&lab.name("distant"), |instance| instance.zone = Kind::Gce.zones()[1].into());
    lab.nodes.register(NodeSpec::new(&distant.name)).await?;
    let local = lab.quick().spawn().await?;
    assert_mentions(lab.problem(&distant.name, "InstanceNotFound").await?, &["europe-west4-a", "multizone"]);
    drop(local);

    let unknown = lab.name("unknown");
    lab.nodes.register(NodeSpec::new(&unknown)).await?;
    let _regional = lab.quick().config("multizone = true").spawn().await?;
    lab.follows(&distant).await?;
    let message = lab.problem(&unknown, "InstanceNotFound").await?;
    assert!(!message.contains("multizone"), "{message}");
    Ok(())
}

#[tokio::test]
async fn a_list_of_two_instances_that_never_ends_is_given_up() -> Result<()> {
    let lab = lab(Kind::Gce).await?;
    let instances = lab.join_many(2).await?;
    lab.cloud.set_gce(|gce| gce.endless_pages = true);
    // Ends the listing for a client that has no limit of its own.
    let too_many = lab.cloud.inject(Fault::Status(500).on("instances.list").after(250));

    let plan = lab.nodeaddr().arg("--cloud-qps=1000").run(&["plan"]).await?;
    assert_mentions(&plan.stdout, &[&instances[0].primary_ip(), &instances[1].primary_ip()]);
    assert!(lab.cloud.calls_to("instances.list") > 1);
    assert_eq!(too_many.hits(), 0);
    Ok(())
}
