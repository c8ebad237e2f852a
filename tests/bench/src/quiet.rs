//! What a controller costs while nothing changes, and its peak memory with a relist.
//!
//! The contenders share one API server. They agree on every Node, so none gives another any work.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::{try_join, try_join_all};
use jiff::Timestamp;
use nodeaddr_lab::audit::ApiCall;
use nodeaddr_lab::{Kind, wait};
use tokio::time::sleep;

use crate::Options;
use crate::cluster::{Cluster, Start};
use crate::contender::{Entrant, Program};
use crate::results::Run;
use crate::usage::{cpu_seconds, peak_mib};

const WINDOW: Duration = Duration::from_secs(300);
const NODEADDR_REFRESHES_IN_A_WINDOW: f64 = 5.0;
/// Puts the edges of a window between two refreshes.
const WARM_UP: Duration = Duration::from_secs(45);
const POLL: Duration = Duration::from_secs(2);
/// The Lease must outlast the API server's restart, or the controller would start over, not relist.
const FLAGS: [&str; 3] = ["--v=2", "--leader-elect-lease-duration=5m", "--leader-elect-renew-deadline=4m"];
const COUNTERS: [&str; 3] = ["cpu_seconds", "cloud_calls", "node_writes"];

pub async fn run(options: &Options, kind: Kind, nodes: usize) -> Result<()> {
    let cluster = Cluster::start(kind, nodes, options.instances, Start::Initialized).await?;
    let mut entrants = Vec::new();
    for &contender in std::iter::repeat_n(&options.contenders, options.runs).flatten() {
        entrants.push(Entrant::prepare(options, &cluster, contender).await?);
    }
    for entrant in &mut entrants {
        entrant.start(options, &FLAGS).await?;
    }
    let runs = try_join_all(entrants.iter().map(|entrant| observe(&cluster, entrant, options.windows))).await?;
    cluster.verify().await?;

    let restarted = Timestamp::now();
    cluster.plane.restart_api_server().await?;
    for entrant in &entrants {
        wait::within(WINDOW, "a relist", async || has_relisted(&cluster, entrant, restarted)).await?;
    }
    // The watch opens before the list has been worked through.
    sleep(5 * POLL).await;
    for (entrant, mut run) in entrants.iter().zip(runs) {
        run.set("peak_mib", peak_mib(entrant.process()?.pid())?);
        run.append_to(&options.results)?;
    }
    Ok(())
}

async fn observe(cluster: &Cluster, entrant: &Entrant, windows: u32) -> Result<Run> {
    let (nodes, cloud) = (cluster.instances.len(), &entrant.lab.cloud);
    let is_nodeaddr = entrant.contender.program == Program::Nodeaddr;
    let counters = || -> Result<[f64; 3]> {
        let writes = cluster.count_calls(&entrant.token, ApiCall::is_node_write)?;
        Ok([cpu_seconds(entrant.process()?.pid())?, cloud.total_calls() as f64, writes as f64])
    };
    let first_refresh = async || {
        while !entrant.has_refreshed(nodes).await? {
            sleep(POLL).await;
        }
        Ok(cloud.total_calls() as f64)
    };
    let per_window = async {
        sleep(WARM_UP).await;
        // The official controller's first refresh can outlast several windows.
        if is_nodeaddr {
            first_refresh().await?;
        }
        let before = counters()?;
        sleep(WINDOW * windows).await;
        let after = counters()?;
        anyhow::Ok(std::array::from_fn::<_, 3, _>(|index| (after[index] - before[index]) / f64::from(windows)))
    };
    let (first_calls, per_window @ [_, calls, _]) = try_join(first_refresh(), per_window).await?;

    let mut run = Run::new("quiet", cluster.kind, entrant.contender, nodes);
    COUNTERS.iter().zip(per_window).for_each(|(figure, value)| run.set(figure, value));
    run.set("calls_per_refresh", if is_nodeaddr { calls / NODEADDR_REFRESHES_IN_A_WINDOW } else { first_calls });
    run.set("windows", windows.into());
    Ok(run)
}

fn has_relisted(cluster: &Cluster, entrant: &Entrant, since: Timestamp) -> Result<()> {
    let calls = cluster.plane.calls_by(&entrant.token)?;
    let reads = calls.iter().filter(|call| call.resource == "nodes" && call.received > since);
    let mut from_the_list = reads.skip_while(|call| call.verb != "list" || call.status != 200);
    ensure!(from_the_list.any(|call| call.verb == "watch"), "{} has not listed and watched", entrant.contender);
    Ok(())
}
