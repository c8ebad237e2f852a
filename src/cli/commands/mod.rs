//! The commands that only read: `explain`, `plan` and `check`.

mod access;
mod check;
mod explain;
mod plan;
pub mod survey;
mod terminal;

use std::process::ExitCode;

use clap::CommandFactory;

use super::invocation::{Command, Invocation};

pub async fn run(command: Command, notices: Vec<String>) -> anyhow::Result<ExitCode> {
    notices.iter().for_each(|notice| terminal::aside(notice));
    match command {
        Command::Explain { node, report } => explain::run(&node, report).await,
        Command::Plan(report) => plan::run(report).await,
        Command::Check(report) => check::run(report).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Invocation::command(), "nodeaddr", &mut script);
            terminal::print(&script)?;
            Ok(ExitCode::SUCCESS)
        }
    }
}
