//! nodeaddr starts with every flag and controller name that an official controller's `--help` lists.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use nodeaddr_lab::{ControlPlane, Invocation, Kind, Lab, tools};

use crate::{lab_on, tool};

struct Flag {
    name: String,
    /// Go's name for the value's type. A switch has none.
    value_type: Option<String>,
}

/// Lines such as `  -v, --v Level   number for the log level`.
fn flags(help: &str) -> Vec<Flag> {
    let mut flags = Vec::new();
    for line in help.lines() {
        // A description's later lines are indented further, and may begin with a flag's name.
        let (Some(short), Some(rest)) = (line.get(..6), line.get(6..)) else { continue };
        let is_heading = short == "      " || (short.starts_with("  -") && short.ends_with(", "));
        let Some(rest) = rest.strip_prefix("--").filter(|_| is_heading) else { continue };
        let mut words = rest.split("  ").next().unwrap_or_default().split(' ');
        flags.push(Flag { name: words.next().unwrap_or_default().into(), value_type: words.next().map(Into::into) });
    }
    flags
}

fn controllers(help: &str) -> Result<Vec<&str>> {
    let (_, rest) = help.split_once("All controllers:").context("the help lists no controllers")?;
    let (list, _) = rest.split_once("Disabled-by-default").context("the list of controllers has no end")?;
    Ok(list.split(',').map(str::trim).collect())
}

/// The flag as the words of a command line, or nothing where the lab sets it or it ends the program.
fn words(flag: &Flag, lab: &Lab) -> Vec<String> {
    let name = format!("--{}", flag.name);
    let value = match (flag.name.as_str(), flag.value_type.as_deref()) {
        ("help" | "version" | "kubeconfig" | "cloud-config" | "cloud-provider", _) => return Vec::new(),
        (_, None) => return vec![name],
        ("master", _) => &format!("https://{}", lab.plane.address()),
        ("controllers", _) => "*",
        ("logging-format", _) => "text",
        ("leader-elect-resource-namespace", _) => "kube-system",
        ("leader-elect-lease-duration", _) => "30s",
        ("leader-elect-renew-deadline", _) => "20s",
        (_, Some("duration")) => "2s",
        _ => "3",
    };
    vec![name, value.into()]
}

/// The last flag is a mistake, so nodeaddr names it only if it understood, and did not swallow, all before it.
async fn is_understood(invocation: Invocation<'_>, words: &[String]) -> Result<()> {
    let output = invocation.args(words).arg("--cloud-qps=none").run(&[]).await?;
    ensure!(output.stderr.contains("invalid value 'none' for '--cloud-qps"), "{words:?}: {output}");
    Ok(())
}

async fn every_flag_and_controller(kind: Kind) -> Result<()> {
    let official = tool(&format!("official-{kind}"))?;
    let help = tools::run(Command::new(&official).env_clear().arg("--help"))?;
    let flags = flags(&help);
    let controllers = controllers(&help)?;
    ensure!(flags.len() > 50 && controllers.len() >= 4, "the help was misread:\n{help}");
    let lab = lab_on(ControlPlane::shared().await?, kind).await?.scoped();

    let mut all = vec![format!("/bin/{kind}-cloud-controller-manager")];
    for flag in &flags {
        let words = words(flag, &lab);
        is_understood(lab.nodeaddr(), &words).await?;
        all.extend(words);
    }
    for name in &controllers {
        is_understood(lab.nodeaddr(), &[format!("--controllers=*,-{name}")]).await?;
    }
    all.push(format!("--controllers={}", controllers.join(",")));

    let instance = lab.join("a").await?;
    let _controller = lab.nodeaddr().args(all).arg("--leader-elect=false").spawn().await?;
    lab.initialized(&instance.name).await?;
    println!("result: {kind}: {} flags and {} controllers", flags.len(), controllers.len());
    Ok(())
}

#[tokio::test]
async fn aws() -> Result<()> {
    every_flag_and_controller(Kind::Aws).await
}

#[tokio::test]
async fn openstack() -> Result<()> {
    every_flag_and_controller(Kind::OpenStack).await
}

#[tokio::test]
async fn gce() -> Result<()> {
    every_flag_and_controller(Kind::Gce).await
}
