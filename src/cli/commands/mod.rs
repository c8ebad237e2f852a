//! The commands. `status`, `explain`, `plan` and `check` only read, and `approve` writes one annotation.

mod approve;
mod check;
mod complete;
mod diagnosis;
mod effects;
mod explain;
mod look;
mod move_table;
mod plan;
mod pool_table;
mod release_report;
mod scope_table;
mod status;
pub mod survey;
mod terminal;

use std::process::ExitCode;

use super::invocation::Command;

pub async fn run(command: Command, notices: Vec<String>) -> anyhow::Result<ExitCode> {
    notices.iter().for_each(|notice| terminal::aside(notice));
    match command {
        Command::Status(report) => status::run(&report).await,
        Command::Explain(report) => explain::run(&report).await,
        Command::Plan(report) => plan::run(&report).await,
        Command::Check(report) => check::run(&report).await,
        Command::Approve(approval) => approve::run(&approval).await,
        Command::Completions { shell, as_plugin } => complete::script(shell, as_plugin).map(|()| ExitCode::SUCCESS),
        Command::Complete(words) => complete::answer_kubectl(&words).await.map(|()| ExitCode::SUCCESS),
    }
}
