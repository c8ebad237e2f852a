//! From the controller's start until the last waiting Node has its addresses and has lost its taint.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use nodeaddr_lab::Kind;
use nodeaddr_lab::audit::ApiCall;
use tokio::time::sleep;

use crate::cluster::{Cluster, Start};
use crate::contender::{Contender, Entrant, Program};
use crate::results::Run;
use crate::usage::{cpu_seconds, machine_cpu_seconds, peak_mib};
use crate::{Options, floor};

const POLL: Duration = Duration::from_millis(500);
const PATIENCE_SECONDS: f64 = 3600.0;
const FLOOR_CONCURRENCY: usize = 16;

pub async fn run(options: &Options, kind: Kind, nodes: usize, contender: Contender) -> Result<()> {
    let cluster = Cluster::start(kind, nodes, options.instances, Start::Tainted).await?;
    let mut entrant = Entrant::prepare(options, &cluster, contender).await?;
    let is_floor = contender.program == Program::Floor;
    let floor_client = cluster.plane.client_as(Some(&entrant.token)).await?;
    let floor_writes = cluster.instances.iter().filter(|_| is_floor).map(floor::writes);
    let floor_writes = floor_writes.collect::<Result<_>>()?;

    let server = cluster.plane.api_server_pid();
    let (started, server_before, machine_before) = (Timestamp::now(), cpu_seconds(server)?, machine_cpu_seconds()?);
    if is_floor {
        floor::send(&floor_client, floor_writes, contender.concurrency.unwrap_or(FLOOR_CONCURRENCY)).await?;
    } else {
        entrant.start(options, &[]).await?;
    }
    let finished = loop {
        let initialized = cluster.initialized_by(&entrant.token)?;
        if initialized.len() == nodes {
            break initialized.into_values().max().context("there are no Nodes")?;
        }
        if !is_floor {
            entrant.process()?;
        }
        ensure!(Timestamp::now().duration_since(started).as_secs_f64() < PATIENCE_SECONDS, "the join never ended");
        sleep(POLL).await;
    };
    let mut run = Run::new("join", kind, contender, nodes);
    run.set("seconds", finished.duration_since(started).as_secs_f64());
    run.set("api_server_cpu_seconds", cpu_seconds(server)? - server_before);
    run.set("machine_cpu_seconds", machine_cpu_seconds()? - machine_before);
    if !is_floor {
        finish_events(&cluster, &entrant).await?;
        let pid = entrant.process()?.pid();
        run.set("cpu_seconds", cpu_seconds(pid)?);
        run.set("peak_mib", peak_mib(pid)?);
        run.set("cloud_calls", entrant.lab.cloud.total_calls() as f64);
    }
    run.set("node_writes", cluster.count_calls(&entrant.token, ApiCall::is_node_write)? as f64);
    cluster.verify().await?;
    run.append_to(&options.results)
}

/// The Events of a join are part of its CPU time, whenever they are sent.
async fn finish_events(cluster: &Cluster, entrant: &Entrant) -> Result<()> {
    let events = || cluster.count_calls(&entrant.token, |call| call.resource == "events");
    loop {
        let before = events()?;
        sleep(POLL).await;
        if events()? == before {
            return Ok(());
        }
    }
}
