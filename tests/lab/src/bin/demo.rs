//! Shows nodeaddr at work on a real API server and a simulated cloud. It needs no cloud account.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use nodeaddr_lab::{
    Cloud, ControlPlane, Controller, Fault, Invocation, Kind, Lab, NodeExt, NodeSpec, repository, tools,
};
use serde_json::Value;
use tokio::signal::ctrl_c;

/// Shows nodeaddr at work on a real API server and a simulated cloud.
#[derive(Parser)]
struct Options {
    /// The cloud to simulate. The first build for aws is long.
    #[arg(long, default_value = "openstack")]
    cloud: Kind,
    /// A nodeaddr binary to run, instead of building one.
    #[arg(long)]
    binary: Option<PathBuf>,
    /// Stay up afterwards for kubectl, until Ctrl-C.
    #[arg(long)]
    keep: bool,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    let binary = options.binary.map_or_else(|| build(options.cloud), Ok)?;
    // Ctrl-C drops the story, and with it every process and file of the lab.
    tokio::select! {
        outcome = run(options.cloud, binary, options.keep) => outcome,
        interrupted = ctrl_c() => Ok(interrupted?),
    }
}

fn build(cloud: Kind) -> Result<PathBuf> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo
        .args(["build", "--package=nodeaddr", "--no-default-features", "--message-format=json-render-diagnostics"])
        .arg(format!("--features={cloud}"))
        .current_dir(repository())
        .stderr(Stdio::inherit());
    // Build scripts watch these variables, which `cargo run` has set for the demo itself.
    for (name, _) in
        env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        cargo.env_remove(name);
    }
    let messages = tools::run(&mut cargo)?;
    let executable = |line| Some(serde_json::from_str::<Value>(line).ok()?["executable"].as_str()?.into());
    messages.lines().find_map(executable).context("cargo built no executable")
}

async fn run(cloud: Kind, binary: PathBuf, keep: bool) -> Result<()> {
    println!("Starting etcd, kube-apiserver and a simulated {cloud} on loopback...\n");
    let lab = Lab::new(ControlPlane::start().await?, Cloud::start(cloud).await?, binary).await?;
    let controller = tell_the_story(&lab).await?;
    if keep {
        println!("\nThe cluster stays up until Ctrl-C. Try:\n");
        println!("  export KUBECONFIG={}", lab.plane.admin_kubeconfig().display());
        println!("  {} get nodes -o wide", tools::kubernetes("kubectl")?.display());
        println!("  curl http://{}/metrics", controller.address()?);
        std::future::pending::<()>().await;
    }
    Ok(())
}

fn nodeaddr(lab: &Lab) -> Invocation<'_> {
    let flags = ["--leader-elect=false", "--node-status-update-frequency=1s"];
    lab.nodeaddr().args(flags).config("[NodeAddresses]\nip-families = ipv4, ipv6")
}

async fn tell_the_story(lab: &Lab) -> Result<Controller> {
    let [one, two, three] = ["web-1", "web-2", "web-3"].map(|name| lab.cloud.launch(name));
    let three = lab.cloud.attach_interface(&three.id);

    heading("1. Three kubelets register. Their Nodes are tainted and have no IP.");
    lab.nodes.register_all([&one, &two, &three].map(|instance| NodeSpec::new(&instance.name))).await?;
    show_nodes(lab).await?;
    show_command(nodeaddr(lab), &["plan"]).await?;

    heading("2. nodeaddr starts and initializes them.");
    let controller = nodeaddr(lab).spawn().await?;
    lab.all_initialized().await?;
    show_nodes(lab).await?;

    heading("3. web-1 gets a second interface with a lower address and ID. Its primary stays first.");
    let second_ip = lab.cloud.attach_interface(&one.id).interfaces[1].ipv4[0].to_string();
    lab.node_where(&one.name, "the new address", |node| node.internal_ips().contains(&second_ip)).await?;
    show_nodes(lab).await?;

    heading("4. web-2's IPv6 address is renumbered. Its IPv4 addresses stay.");
    let ipv6 = "2001:db8:2::99".parse()?;
    lab.cloud.update(&two.id, |instance| instance.interfaces[0].ipv6 = vec![ipv6]);
    lab.node_where(&two.name, "the new address", |node| node.internal_ips().contains(&ipv6.to_string())).await?;
    show_nodes(lab).await?;

    let chosen = three.interfaces[1].ipv4[0].to_string();
    let node_ip = format!("--node-ip={}={chosen}", three.name);
    heading(&format!("5. {node_ip} is planned, and nodeaddr restarts with it. The ExternalIP stays."));
    show_command(nodeaddr(lab), &["plan", &node_ip]).await?;
    drop(controller);
    let controller = nodeaddr(lab).arg(&node_ip).spawn().await?;
    lab.node_where(&three.name, "the override", |node| node.internal_ips() == [chosen.as_str()]).await?;
    show_nodes(lab).await?;
    show_command(nodeaddr(lab), &["explain", &three.name, &node_ip]).await?;

    heading("6. The cloud answers every call with 500. No Node loses an address.");
    let addresses = async || anyhow::Ok(lab.nodes.list().await?.iter().map(Node::addresses).collect::<Vec<_>>());
    let before = addresses().await?;
    let outage = lab.cloud.inject(Fault::Status(500));
    outage.struck(4).await?;
    ensure!(addresses().await? == before, "the outage changed a Node");
    show_nodes(lab).await?;
    println!("  ({} cloud calls failed)", outage.hits());
    outage.clear();
    Ok(controller)
}

fn heading(text: &str) {
    println!("{text}\n");
}

async fn show_command(nodeaddr: Invocation<'_>, command: &[&str]) -> Result<()> {
    let output = nodeaddr.run(command).await?;
    ensure!(output.code != 1, "{output}");
    println!("  $ nodeaddr {}", command.join(" "));
    output.stdout.lines().for_each(|line| println!("  {line}"));
    println!();
    Ok(())
}

async fn show_nodes(lab: &Lab) -> Result<()> {
    let list = |items: Vec<String>| if items.is_empty() { "-".to_owned() } else { items.join(", ") };
    let mut rows = vec![["NODE", "STATE", "ZONE", "INTERNAL-IP", "EXTERNAL-IP"].map(String::from)];
    rows.extend(lab.nodes.list().await?.iter().map(|node| {
        let state = if node.is_initialized() { "initialized" } else { "tainted" };
        let zone = node.label("topology.kubernetes.io/zone").unwrap_or("-");
        [node.name_any(), state.into(), zone.into(), list(node.internal_ips()), list(node.external_ips())]
    }));
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or_default();
    for row in &rows {
        let cells: Vec<_> = row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}", width(column))).collect();
        println!("  {}", cells.join("   ").trim_end());
    }
    println!();
    Ok(())
}
