//! Keeps every Kubernetes Node's addresses right on AWS, OpenStack and GCE.
//!
//! ```text
//! Node watch ──wants──▶ sync ──batches──▶ resolver ──▶ cloud API or instance metadata
//!      │                 │ cached lookup
//!      └──────▶ plan(node, lookup, policy) ──▶ Plan ──▶ controller::write ──▶ API server
//! ```
//!
//! `ordering`, `plan`, `lifecycle` and `pools::decide` are pure. The controller and the commands both
//! call them, so they cannot disagree.

mod cli;
mod cluster;
mod commands;
mod controller;
mod kubernetes;
mod leader;
mod lifecycle;
mod node;
pub mod node_ip;
mod ordering;
mod plan;
mod pools;
mod problem;
mod providers;
mod settings;
mod supervisor;
mod sync;
mod telemetry;

use std::{ffi::OsString, io::Write, process::ExitCode};

use tokio::runtime::Builder;

/// Runs the command line, program name included.
pub fn main(args: impl IntoIterator<Item = OsString>) -> ExitCode {
    let invocation = match cli::parse(args) {
        Ok(invocation) => invocation,
        Err(error) => {
            let _ = error.print();
            // Not clap's 2, which from `plan` means that there are changes.
            return if error.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS };
        }
    };
    run(invocation).unwrap_or_else(|error| {
        let _ = writeln!(std::io::stderr(), "error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(invocation: cli::Invocation) -> anyhow::Result<ExitCode> {
    // The controller shares a thread with its connections, as waking another costs more than a write does.
    let runtime = Builder::new_current_thread().enable_all().build()?;
    // Cloud replies are large. Two workers let a new Node's lookup pass a refresh.
    let lookups = Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let result = runtime.block_on(async {
        match invocation.command {
            Some(command) => commands::run(command, invocation.notices).await,
            None => supervisor::run(invocation.options, invocation.notices, lookups.handle().clone())
                .await
                .map(|()| ExitCode::SUCCESS),
        }
    });
    // A DNS lookup that hangs must not delay the exit.
    runtime.shutdown_background();
    lookups.shutdown_background();
    result
}
