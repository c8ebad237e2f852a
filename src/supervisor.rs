//! The life of the process: signals, leadership and reloads.
//!
//! The controller is one future. Losing the Lease or reloading drops it, with its cache and its writes,
//! and the next one starts from a fresh list.

use std::{cell::RefCell, convert::Infallible, sync::Arc, time::Duration};

use kube::Api;
use nodeaddr_core::{Files, Source};
use tokio::{
    runtime::Handle,
    signal::unix::{SignalKind, signal},
    sync::watch,
    time::{Instant, sleep},
};
use tracing::{error, info, warn};

use crate::{
    cli::Options,
    controller::{self, Context},
    kubernetes,
    leader::{Elector, Standbys},
    settings::Settings,
    telemetry::{self, health::Health, metrics::Metrics},
};

const RELOAD_CHECK_PERIOD: Duration = Duration::from_secs(2);

/// The Node that this process runs on, from the downward API. Unset means outside the cluster.
pub fn own_node() -> Option<String> {
    std::env::var("NODE_NAME").ok().filter(|name| !name.is_empty())
}

pub async fn run(options: Options, notices: Vec<String>, lookup_runtime: Handle) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let files = Files::default();
    let settings = Settings::load(&options, &files)?;
    let config = kubernetes::config(&options).await?;

    telemetry::start_logging(&options);
    let cloud = options.cloud_provider.as_deref().unwrap_or_default();
    let source = if options.source == Source::Api { "api" } else { "metadata" };
    info!(version = env!("CARGO_PKG_VERSION"), cloud, source, dry_run = options.dry_run, "starting");
    notices.iter().for_each(|notice| warn!("{notice}"));
    log_findings(&settings, &options);
    let (metrics, health) = (Arc::new(Metrics::new(cloud, source)?), Arc::new(Health::default()));
    telemetry::server::start(&options.metrics_bind_address.0, metrics.clone(), health.clone()).await?;

    // A client of its own, without retries: a renewal must neither queue behind writes nor outlive its deadline.
    let mut lease_config = config.clone();
    lease_config.default_retry = false;
    let leases = Api::namespaced(kubernetes::client(lease_config)?, &options.leader_elect_resource_namespace);
    let (name, timing, own_node) = (options.lease_name(), options.lease_timing(), own_node());
    let mut elector =
        options.leader_elect.then(|| Elector::new(leases.clone(), name.clone(), own_node.as_deref(), timing));
    let context = Context {
        standbys: options.leader_elect.then(|| Standbys::new(leases, &name, own_node.clone(), timing)),
        client: kubernetes::client(config)?,
        lookup_runtime,
        options,
        metrics,
        health,
        own_node,
        deletions: RefCell::default(),
        handed_over: RefCell::default(),
    };
    let (publisher, settings) = watch::channel(Arc::new(settings));
    tokio::select! {
        biased;
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        never = reload(&context, files, &publisher) => match never {},
        never = take_turns(&context, elector.as_mut(), settings) => match never {},
    }
    info!("stopping");
    if let Some(elector) = &mut elector {
        elector.release().await;
    }
    Ok(())
}

fn log_findings(settings: &Settings, options: &Options) {
    let file = options.config_name();
    settings.warnings.iter().for_each(|warning| warn!(file, "{warning}"));
    settings.notices.iter().for_each(|notice| info!(file, "{notice}"));
}

async fn reload(context: &Context, mut files: Files, publisher: &watch::Sender<Arc<Settings>>) -> Infallible {
    loop {
        sleep(RELOAD_CHECK_PERIOD).await;
        if !files.changed() {
            continue;
        }
        // Lets an editor finish writing, as half a file can be a valid one.
        sleep(RELOAD_CHECK_PERIOD / 10).await;
        files = Files::default();
        let loaded = Settings::load(&context.options, &files);
        context.metrics.config_valid.set(loaded.is_ok().into());
        context.metrics.config_reloads.with_label_values(&[if loaded.is_ok() { "ok" } else { "error" }]).inc();
        match loaded {
            Ok(settings) => {
                info!("reloaded the configuration");
                log_findings(&settings, &context.options);
                publisher.send_replace(Arc::new(settings));
            }
            Err(invalid) => {
                error!(error = invalid.to_string().replace("\n ", ""), "keeping the last good configuration")
            }
        }
    }
}

/// Stands by and leads, in turn.
async fn take_turns(
    context: &Context,
    elector: Option<&mut Elector>,
    mut settings: watch::Receiver<Arc<Settings>>,
) -> Infallible {
    let Some(elector) = elector else {
        loop {
            control(context, &mut settings).await;
        }
    };
    let mut abstain_until = Instant::now();
    loop {
        let acquired = stand_by(context, elector, &settings, abstain_until).await;
        info!("leading");
        let handing_over = elector.lead(acquired, control(context, &mut settings)).await.is_some();
        context.metrics.leader.set(0);
        context.metrics.clear_node_gauges();
        if handing_over {
            info!("handing over, so that another replica can change this node's public address");
            elector.release().await;
            abstain_until = Instant::now() + elector.timing.retry_period * 3;
        } else {
            warn!("lost the Lease; standing by");
        }
    }
}

/// Returns when the Lease was acquired.
async fn stand_by(
    context: &Context,
    elector: &mut Elector,
    settings: &watch::Receiver<Arc<Settings>>,
    abstain_until: Instant,
) -> Instant {
    let timing = elector.timing;
    let mut last_error = String::new();
    loop {
        context.health.beat(timing.renew_deadline + timing.retry_period * 3);
        let mut outcome = if Instant::now() < abstain_until { Ok(None) } else { elector.try_to_lead().await };
        match outcome {
            Ok(Some(acquired)) => return acquired,
            Ok(None) => context.health.set_ready(true),
            Err(_) => {}
        }
        let has_pools = !settings.borrow().pools.is_empty();
        if let Some(standbys) = context.standbys.as_ref().filter(|_| has_pools && outcome.is_ok()) {
            outcome = standbys.announce().await.map(|()| None);
        }
        let error = outcome
            .err()
            .filter(|error| !matches!(error, kubernetes::Error::Conflict))
            .map(|error| error.to_string())
            .unwrap_or_default();
        if !error.is_empty() && error != last_error {
            warn!(error, "cannot use the Lease; retrying");
        }
        last_error = error;
        sleep(timing.retry_period.mul_f64(1.0 + fastrand::f64() / 5.0)).await;
    }
}

/// Runs the controller, anew after each reload, until it asks to hand over.
async fn control(context: &Context, settings: &mut watch::Receiver<Arc<Settings>>) {
    context.metrics.leader.set(1);
    loop {
        let current = settings.borrow_and_update().clone();
        tokio::select! {
            biased;
            Ok(()) = settings.changed() => context.metrics.clear_node_gauges(),
            controller::HandOver = controller::run(context, &current) => return,
        }
    }
}
