//! Measures nodeaddr beside the official controllers. `tests/bench/run` builds and starts it.

mod cluster;
mod contender;
mod floor;
mod join;
mod latency;
mod plot;
mod quiet;
mod report;
mod results;
mod targets;
mod usage;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use futures::future::try_join_all;
use nodeaddr_lab::{ControlPlane, Kind};

use crate::contender::Contender;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Scenario {
    /// Installs the control plane, which needs the network
    Install,
    /// The controller starts and finds every Node tainted
    Join,
    /// Nothing changes but the kubelets' heartbeats; then the API server restarts
    Quiet,
    /// Single Nodes join while the others are refreshed
    Latency,
    /// Rewrites the tables and the plot from the results
    Report,
}

#[derive(Parser)]
#[command(name = "tests/bench/run", args_override_self = true)]
struct Options {
    scenario: Scenario,
    #[arg(long, value_delimiter = ',', default_value = "aws,openstack,gce")]
    clouds: Vec<Kind>,
    #[arg(long, value_delimiter = ',', default_value = "1000")]
    nodes: Vec<usize>,
    /// nodeaddr, official, tuned or floor; NAME:N sets the concurrency
    #[arg(long, value_delimiter = ',', default_value = "nodeaddr")]
    contenders: Vec<Contender>,
    /// Quiet runs go side by side, the others one after another
    #[arg(long, default_value_t = 3)]
    runs: usize,
    /// Instances in the account, if there are more than Nodes
    #[arg(long, default_value_t = 0)]
    instances: usize,
    /// How many times five minutes a quiet run lasts
    #[arg(long, default_value_t = 1)]
    windows: u32,
    /// Joins in a latency run
    #[arg(long, default_value_t = 100)]
    joins: usize,
    /// The file that each run is appended to
    #[arg(long, default_value = "docs/performance/results.jsonl")]
    results: PathBuf,
    #[arg(long, default_value = "target/release/nodeaddr")]
    nodeaddr: PathBuf,
    /// The official controller for each of --clouds, in that order
    #[arg(long, value_delimiter = ',')]
    official: Vec<PathBuf>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    let cells: Vec<_> =
        options.nodes.iter().flat_map(|&nodes| options.clouds.iter().map(move |&kind| (kind, nodes))).collect();
    match options.scenario {
        Scenario::Install => drop(ControlPlane::start().await?),
        Scenario::Report => report::write(&options.results)?,
        Scenario::Quiet => {
            try_join_all(cells.iter().map(|&(kind, nodes)| quiet::run(&options, kind, nodes))).await?;
        }
        Scenario::Join => {
            // Taking turns spreads any drift of the machine over all contenders.
            for &(kind, nodes) in std::iter::repeat_n(&cells, options.runs).flatten() {
                for &contender in &options.contenders {
                    join::run(&options, kind, nodes, contender).await?;
                }
            }
        }
        Scenario::Latency => {
            for (kind, nodes) in cells {
                latency::run(&options, kind, nodes).await?;
            }
        }
    }
    Ok(())
}
