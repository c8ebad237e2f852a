//! The life of the process: signals, leadership and reloads.
//!
//! A run of the controllers is one future. Losing the Lease drops it, with its inventory and
//! its writes, and the next one starts from a fresh list.

use std::{collections::BTreeMap, convert::Infallible, rc::Rc, sync::Arc, time::Duration};

use nodeaddr_core::{Files, Source};
use tokio::{
    runtime::Handle,
    signal::unix::{SignalKind, signal},
    sync::watch,
    task::spawn_blocking,
    time::{Instant, sleep},
};
use tracing::{error, info, warn};

use super::{
    event_loop::{self, CurrentSettings},
    replica::Replica,
};
use crate::{
    cluster::{
        connect,
        error::Error,
        lease::{self, Elector, Standbys},
        live::{LiveApiServer, client_without_retries},
    },
    config::{Options, Settings, process_environment},
    decide::words::listed,
    telemetry::{self, metrics::Metrics},
};

const RELOAD_CHECK_PERIOD: Duration = Duration::from_secs(2);
/// Lets an editor finish writing, as half a file can be a valid one.
const RELOAD_PAUSE: Duration = Duration::from_millis(200);

struct Election {
    elector: Elector,
    standbys: Standbys,
}

pub async fn supervise(options: Options, notices: Vec<String>, lookup_runtime: Handle) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let files = Files::default();
    let settings = Settings::load(&options, &files, &process_environment())?;
    let config = connect::config(&options.api_server).await?;

    telemetry::start_logging(options.logging);
    let cloud = options.cloud.provider.as_deref().unwrap_or_default();
    let source = if options.cloud.source == Source::Api { "api" } else { "metadata" };
    info!(version = env!("CARGO_PKG_VERSION"), cloud, source, dry_run = options.dry_run, "starting");
    notices.iter().for_each(|notice| warn!("{notice}"));
    log_findings(&settings, &options);
    let metrics = Arc::new(Metrics::new(cloud, source)?);
    metrics.moves_allowed.set(options.moves.allow_all.into());

    // From the downward API.
    let own_node = std::env::var("NODE_NAME").ok().filter(|name| !name.is_empty());
    let mut election = options.lease.elect.then(|| prepare_election(&config, &options, &own_node)).transpose()?;
    let mut api =
        LiveApiServer::new(&config, options.selection.clone(), &options.lease.namespace, &options.lease.name)?;
    api.standbys = election.as_ref().map(|election| election.standbys.clone());
    api.own_node.clone_from(&own_node);
    let replica = Replica { own_node, ..Replica::new(options, Rc::new(api), metrics, lookup_runtime) };
    telemetry::server::start(&replica.options.metrics_addresses, replica.metrics.clone(), replica.health.clone())
        .await?;

    if let Some(election) = &mut election {
        election.elector.publish_view_of(replica.view.clone(), replica.health.clone());
    }
    publish_validity(&settings, &replica);
    let (publisher, settings) = watch::channel(Arc::new(settings));
    tokio::select! {
        biased;
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        never = reload(&replica, files, &publisher) => match never {},
        never = take_turns(&replica, election.as_mut(), settings) => match never {},
    }
    info!("stopping");
    if let Some(election) = &mut election {
        election.elector.release().await;
    }
    Ok(())
}

fn prepare_election(config: &kube::Config, options: &Options, own_node: &Option<String>) -> anyhow::Result<Election> {
    let lease = &options.lease;
    // A client of its own: a renewal must neither queue behind writes nor outlive its deadline.
    let leases = lease::api(client_without_retries(config)?, &lease.namespace);
    Ok(Election {
        elector: Elector::new(leases.clone(), lease.name.clone(), own_node.as_deref(), lease.timing),
        standbys: Standbys::new(leases, &lease.name, own_node.clone(), lease.timing),
    })
}

fn log_findings(settings: &Settings, options: &Options) {
    let file = options.cloud.file_names();
    settings.warnings.iter().for_each(|warning| warn!(file, "{warning}"));
    settings.notices.iter().for_each(|notice| info!(file, "{notice}"));
    for (scope, errors) in &settings.broken {
        error!(scope = &**scope, error = listed(errors), "keeping the last good configuration of this scope");
    }
}

fn publish_validity(settings: &Settings, replica: &Replica) {
    let running = settings.scopes.iter().map(|it| (&*it.scope.name, true));
    let scopes: BTreeMap<_, _> = running.chain(settings.broken.iter().map(|(name, _)| (&**name, false))).collect();
    replica.has_several_scopes.set(scopes.len() > 1);
    replica.metrics.scopes.configure(&Vec::from_iter(scopes));
}

/// Files are read on another thread: a volume that hangs must not keep this one from renewing the Lease.
async fn reload(replica: &Replica, files: Files, publisher: &watch::Sender<Arc<Settings>>) -> Infallible {
    let mut files = Arc::new(files);
    loop {
        sleep(RELOAD_CHECK_PERIOD).await;
        let known = files.clone();
        if !spawn_blocking(move || known.changed()).await.unwrap_or(false) {
            continue;
        }
        sleep(RELOAD_PAUSE).await;
        files = Arc::default();
        let (old, options, reading) = (publisher.borrow().clone(), replica.options.clone(), files.clone());
        let loaded = match spawn_blocking(move || old.reload(&options, &reading, &process_environment())).await {
            Ok(loaded) => loaded.map_err(|invalid| invalid.to_string().replace("\n ", "")),
            Err(failure) => Err(failure.to_string()),
        };
        let is_valid = loaded.as_ref().is_ok_and(|settings| settings.broken.is_empty());
        replica.view.set_config_valid(is_valid);
        replica.metrics.config_valid.set(is_valid.into());
        replica.metrics.config_reloads.with_label_values(&[if is_valid { "ok" } else { "error" }]).inc();
        match loaded {
            Ok(settings) => {
                info!("reloaded the configuration");
                log_findings(&settings, &replica.options);
                publish_validity(&settings, replica);
                publisher.send_replace(Arc::new(settings));
            }
            Err(error) => error!(error, "keeping the last good configuration"),
        }
    }
}

/// Stands by and leads, in turn.
async fn take_turns(replica: &Replica, election: Option<&mut Election>, mut settings: CurrentSettings) -> Infallible {
    let Some(election) = election else {
        loop {
            control(replica, &mut settings).await;
        }
    };
    let mut abstain_until = Instant::now();
    loop {
        let acquired = stand_by(replica, election, &settings, abstain_until).await;
        info!("leading");
        let handing_over = election.elector.lead(acquired, control(replica, &mut settings)).await.is_some();
        replica.view.set_leading(false);
        replica.metrics.leader.set(0);
        replica.forget_nodes();
        if handing_over {
            info!("handing over, so that another replica can change this node's public address");
            election.elector.release().await;
            abstain_until = Instant::now() + replica.options.lease.timing.standby_patience();
        } else {
            warn!("lost the Lease; standing by");
        }
    }
}

/// Returns when the Lease was acquired.
async fn stand_by(
    replica: &Replica,
    election: &mut Election,
    settings: &CurrentSettings,
    abstain_until: Instant,
) -> Instant {
    let timing = replica.options.lease.timing;
    let mut last_error = None;
    loop {
        replica.health.beat(timing.renew_deadline + timing.retry_period * 3);
        let attempt = if Instant::now() < abstain_until { Ok(None) } else { election.elector.try_to_lead().await };
        let error = match attempt {
            Ok(Some(acquired)) => return acquired,
            Ok(None) => {
                replica.health.set_ready(true);
                let has_pools = !settings.borrow().policy.pools.is_empty();
                if has_pools { election.standbys.announce().await.err() } else { None }
            }
            Err(Error::Conflict) => None,
            Err(error) => Some(error),
        };
        let error = error.map(|error| error.to_string());
        if error.is_some() && error != last_error {
            warn!(error, "cannot use the Lease; retrying");
        }
        last_error = error;
        sleep(timing.retry_period.mul_f64(1.0 + fastrand::f64() / 5.0)).await;
    }
}

/// Runs the controllers until they ask to hand over.
async fn control(replica: &Replica, settings: &mut CurrentSettings) {
    replica.view.set_leading(true);
    replica.metrics.leader.set(1);
    event_loop::run(replica, settings).await;
}
