//! The parsed command line.

use std::ffi::OsString;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};

use super::{flags::Flags, official};

const EXAMPLES: &str = "\
Examples:
  Run the controller:
    nodeaddr --cloud-provider=openstack --cloud-config=cloud.conf --kubeconfig=admin.conf
  See what it would change, beside a running official controller:
    nodeaddr plan --cloud-provider=aws --cloud-config=cloud.conf
  Find out why a Node is stuck:
    nodeaddr explain worker-3 --cloud-provider=gce
  Manage the local Node only, with no cloud credentials:
    nodeaddr --cloud-provider=aws --source=metadata --node-name=$NODE_NAME";

/// Keeps every Kubernetes Node's addresses right on AWS, OpenStack and GCE.
///
/// Without a command, it runs the controller.
#[derive(Debug, Parser)]
#[command(name = "nodeaddr", version, args_override_self = true, args_conflicts_with_subcommands = true, after_help = EXAMPLES)]
pub struct Invocation {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub options: Flags,
    /// One line for each flag that is accepted and has no effect.
    #[arg(skip)]
    pub notices: Vec<String>,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Show how a Node's addresses come about, or why it is stuck
    Explain {
        /// The Node's name
        node: String,
        #[command(flatten)]
        report: Report,
    },
    /// Show what would change. Exits 0 for no change, 2 for changes and 1 for an error
    Plan(Report),
    /// Test the config, the cloud's permissions, RBAC, and how the Nodes match
    Check(Report),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

/// A command that takes the controller's flags and writes nothing.
#[derive(Debug, Args)]
pub struct Report {
    /// Output format
    #[arg(short, long, value_enum, default_value_t = Output::Text)]
    pub output: Output,
    #[command(flatten)]
    pub options: Flags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Output {
    Text,
    Json,
}

pub fn parse(args: impl IntoIterator<Item = OsString>) -> Result<Invocation, clap::Error> {
    let mut command = Invocation::command();
    let (args, mut notices) = official::prepare(args, &command);
    let mut invocation = Invocation::from_arg_matches(&command.try_get_matches_from_mut(args)?)?;
    let options = match &mut invocation.command {
        None => Some(&mut invocation.options),
        Some(Command::Explain { report, .. } | Command::Plan(report) | Command::Check(report)) => {
            Some(&mut report.options)
        }
        Some(Command::Completions { .. }) => None,
    };
    if let Some(options) = options {
        options
            .settle(&mut notices)
            .map_err(|why| clap::Error::raw(clap::error::ErrorKind::ValueValidation, why + "\n"))?;
    }
    invocation.notices = notices;
    Ok(invocation)
}
