//! The programs that are measured, and how each is started.

use std::fmt;
use std::process::Command;
use std::str::FromStr;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use nodeaddr_lab::control_plane::Token;
use nodeaddr_lab::process::Process;
use nodeaddr_lab::{Controller, Kind, Lab};

use crate::Options;
use crate::cluster::Cluster;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Program {
    Nodeaddr,
    Official,
    /// The official controller with more workers and no real limit on its writes.
    Tuned,
    /// The bare writes, sent by the benchmark itself.
    Floor,
}

#[derive(Clone, Copy)]
pub struct Contender {
    pub program: Program,
    pub concurrency: Option<usize>,
}

impl Contender {
    pub const NODEADDR: Self = Self { program: Program::Nodeaddr, concurrency: None };
}

impl FromStr for Contender {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, concurrency) = text.split_once(':').map_or((text, None), |(name, count)| (name, Some(count)));
        let concurrency = concurrency.map(str::parse).transpose().map_err(|_| "not a number after the colon")?;
        Ok(Self { program: ValueEnum::from_str(name, false)?, concurrency })
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.program.to_possible_value().ok_or(fmt::Error)?.get_name())?;
        self.concurrency.map_or(Ok(()), |count| write!(f, ":{count}"))
    }
}

enum Child {
    Nodeaddr(Controller),
    Official(Process),
}

/// A controller with a cloud and a token of its own.
pub struct Entrant {
    child: Option<Child>,
    pub contender: Contender,
    pub lab: Lab,
    pub token: Token,
}

impl Entrant {
    /// All that is not part of the time.
    pub async fn prepare(options: &Options, cluster: &Cluster, contender: Contender) -> Result<Self> {
        let lab = Lab::new(cluster.plane.clone(), cluster.cloud().await?, &options.nodeaddr).await?;
        // Throttled once, the official AWS controller sleeps for minutes, which would swamp the comparison.
        lab.cloud.set(|settings| settings.rate_limits = contender.program == Program::Nodeaddr);
        Ok(Self { child: None, contender, lab, token: cluster.token().await? })
    }

    pub async fn start(&mut self, options: &Options, flags: &[&str]) -> Result<()> {
        let (Self { lab, token, .. }, Contender { program, concurrency }) = (&*self, self.contender);
        let kind = lab.cloud.kind();
        let mut access = lab.cloud.access();
        access.config += kind.pick("NodeIPFamilies = ipv4\nNodeIPFamilies = ipv6\n", "", "");
        let mut args = vec![format!("--leader-elect-resource-name=bench-{}", token.id)];
        args.extend(flags.iter().map(|&flag| flag.to_owned()));
        if program == Program::Tuned {
            // The AWS controller batches its workers' calls, so it gains from more of them.
            args.push(format!("--concurrent-node-syncs={}", kind.pick(128, 32, 32)));
            args.extend(["--kube-api-qps=2000", "--kube-api-burst=4000"].map(Into::into));
        }
        args.extend(concurrency.map(|count| format!("--concurrent-node-syncs={count}")));
        self.child = Some(match program {
            Program::Nodeaddr => {
                Child::Nodeaddr(lab.nodeaddr().access(access).token(token.clone()).args(args).spawn().await?)
            }
            Program::Official | Program::Tuned => {
                let kubeconfig = lab.plane.kubeconfig(lab.plane.address(), Some(token));
                let mut command = official(options, kind)?;
                command.env_clear().env("HOME", lab.dir.path()).envs(access.env).args(args);
                command.arg("--kubeconfig").arg(lab.dir.write("kubeconfig", kubeconfig)?);
                command.arg("--cloud-config").arg(lab.dir.write("cloud.conf", access.config)?);
                Child::Official(Process::spawn(&mut command, &lab.dir.path().join("official.log"))?)
            }
            Program::Floor => bail!("{} can only run a join", self.contender),
        });
        Ok(())
    }

    /// An error once the process has ended.
    pub fn process(&self) -> Result<&Process> {
        let process = match self.child.as_ref().context("not started")? {
            Child::Nodeaddr(controller) => controller,
            Child::Official(process) => process,
        };
        match process.exit_status() {
            Some(status) => bail!("{} ended with {status}\n{}", self.contender, process.log_tail()),
            None => Ok(process),
        }
    }

    /// Whether it has read the instances of all `nodes` once.
    pub async fn has_refreshed(&self, nodes: usize) -> Result<bool> {
        let process = self.process()?;
        Ok(match &self.child {
            Some(Child::Nodeaddr(controller)) => {
                controller.metric(r#"nodeaddr_nodes{state="synced"}"#).await.is_ok_and(|count| count == nodes as f64)
            }
            // Logged with --v=2.
            _ => process.log().contains(&format!("Update {nodes} nodes status took")),
        })
    }
}

fn official(options: &Options, kind: Kind) -> Result<Command> {
    let binary = options.clouds.iter().zip(&options.official).find(|(cloud, _)| **cloud == kind);
    let mut command = Command::new(binary.with_context(|| format!("--official names no binary for {kind}"))?.1);
    command.arg(format!("--cloud-provider={kind}")).args([
        "--controllers=cloud-node,cloud-node-lifecycle",
        "--secure-port=0",
        "--webhook-secure-port=0",
    ]);
    Ok(command)
}
