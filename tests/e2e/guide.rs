//! The commands that begin a migration on each cloud's page, as they are printed, on a workstation with no metadata service.

use std::path::Path;
use std::process::Command;

use nodeaddr_lab::control_plane::{free_address, post};
use nodeaddr_lab::process::Process;
use nodeaddr_lab::{Login, repository, tools};

use crate::support::*;

/// The first block of shell commands in the page's section on migration.
fn commands(page: &str) -> Result<String> {
    let guide = std::fs::read_to_string(repository().join("docs").join(page))?;
    let (_, section) = guide.split_once("## Coming from the official controller\n").context("no such heading")?;
    let (_, block) = section.split_once("```sh\n").context("no commands")?;
    Ok(block.split_once("```").context("the block does not end")?.0.to_owned())
}

/// The guide names no Nodes, so it gets a cluster of its own.
async fn cluster(cloud: Cloud) -> Result<Lab> {
    Lab::new(ControlPlane::start().await?, cloud, binary()).await
}

/// Runs the commands in a home that has a kubeconfig. They must end in a plan for a new Node.
async fn follow(lab: &Lab, page: &str, environment: &[(&str, String)]) -> Result<()> {
    let instance = lab.join("worker").await?;
    let home = lab.dir.path();
    lab.dir.write(".kube/config", std::fs::read(lab.plane.admin_kubeconfig())?)?;
    let bin = home.join("bin");
    std::fs::create_dir(&bin)?;
    std::os::unix::fs::symlink(std::path::absolute(binary())?, bin.join("nodeaddr"))?;
    std::os::unix::fs::symlink(tools::kubernetes("kubectl")?, bin.join("kubectl"))?;

    // Nothing listens here. As the proxy, it also keeps a mistake in the guide from reaching a real cloud.
    let nowhere = free_address()?;
    let mut shell = Command::new("sh");
    shell.args(["-ec", &commands(page)?]).current_dir(home).env_clear();
    shell.env("HOME", home).env("PATH", std::env::join_paths([&bin, Path::new("/usr/bin"), Path::new("/bin")])?);
    shell.env("AWS_EC2_METADATA_SERVICE_ENDPOINT", format!("http://{nowhere}"));
    shell.env("GCE_METADATA_HOST", nowhere.to_string());
    shell.env("HTTPS_PROXY", format!("http://{nowhere}")).env("NO_PROXY", "127.0.0.1");
    shell.envs(environment.iter().cloned());

    let run = Process::spawn(&mut shell, &home.join("shell.log"))?;
    assert_eq!(run.exited().await?.code(), Some(2), "{}", run.log());
    assert_mentions(run.log(), &[&instance.name, &instance.primary_ip()]);
    Ok(())
}

#[tokio::test]
async fn openstack_from_the_official_charts_secret() -> Result<()> {
    let lab = cluster(Cloud::start_tls(Kind::OpenStack).await?).await?;
    let config = lab.cloud.access().config;
    let ca_file = config.lines().find_map(|line| line.strip_prefix("ca-file = ")).context("no CA")?;
    let files = json!({"cloud.conf": config.replace(ca_file, "/etc/config/ca.pem"), "ca.pem": std::fs::read_to_string(ca_file)?});
    let secret = json!({"metadata": {"name": "cloud-config"}, "stringData": files});
    post(&lab.client, "/api/v1/namespaces/kube-system/secrets", &secret).await?;
    follow(&lab, "openstack.md", &[]).await
}

#[tokio::test]
async fn aws_with_the_clis_credentials_and_no_config() -> Result<()> {
    let lab = cluster(Cloud::start(Kind::Aws).await?).await?;
    lab.cloud.access_by(Login::CredentialsFile)?;
    lab.dir.write(".aws/credentials", std::fs::read(lab.cloud.login_file("credentials"))?)?;
    follow(&lab, "aws.md", &[("AWS_ENDPOINT_URL", lab.cloud.url())]).await
}

#[tokio::test]
async fn gce_with_gclouds_credentials() -> Result<()> {
    let lab = cluster(Cloud::start(Kind::Gce).await?).await?;
    lab.cloud.access_by(Login::AuthorizedUser)?;
    let credentials = std::fs::read(lab.cloud.login_file("google.json"))?;
    lab.dir.write(".config/gcloud/application_default_credentials.json", credentials)?;
    lab.dir.write("cloud.conf", format!("[global]\napi-endpoint = {}/compute/v1/", lab.cloud.url()))?;
    follow(&lab, "gce.md", &[]).await
}
