//! Every metric. No label takes a value from a Node or the cloud, so all are bounded.

use std::time::Duration;

use prometheus::{
    Gauge, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
    Result, TextEncoder, core::Collector, exponential_buckets,
};
use strum::{EnumIter, IntoEnumIterator, IntoStaticStr};

use super::scope_metrics::ScopeMetrics;
use crate::decide::{
    assess::State,
    deletion::{Cause, Withheld},
};

/// What a dry run would change on a Node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Difference {
    Initialize,
    PrimaryIp,
    Addresses,
    Labels,
    Taints,
    Delete,
    StaticIp,
    Certificate,
}

/// Sets the gauge of each value that its one label can have.
pub fn set_each<L: IntoEnumIterator + Copy + Into<&'static str>>(gauges: &IntGaugeVec, count: impl Fn(L) -> usize) {
    for label in L::iter() {
        let name: &str = label.into();
        gauges.with_label_values(&[name]).set(count(label) as i64);
    }
}

pub struct Metrics {
    registry: Registry,
    pub taint_removal_delay: Histogram,
    pub initial_sync_delay: Histogram,
    cloud_requests: IntCounterVec,
    cloud_request_duration: HistogramVec,
    pub stalest_instance: Gauge,
    pub nodes: IntGaugeVec,
    pub oldest_tainted: Gauge,
    pub primary_ip_changes: IntCounter,
    pub writes: IntCounterVec,
    pub foreign_changes: IntCounter,
    pub watch_errors: IntCounter,
    pub leader: IntGauge,
    pub deletions: IntCounterVec,
    pub deletions_withheld: IntGaugeVec,
    pub ready_without_instance: IntGauge,
    pub moves_held: IntGauge,
    pub moves_allowed: IntGauge,
    pub config_valid: IntGauge,
    pub config_reloads: IntCounterVec,
    pub differences: IntGaugeVec,
    pub pool_addresses: IntGaugeVec,
    pub pool_nodes_waiting: IntGaugeVec,
    pub pool_assignments: IntCounterVec,
    pub pool_reclaims: IntCounterVec,
    pub fencings: IntCounter,
    pub fenced_nodes: IntGauge,
    pub fencings_withheld: IntGauge,
    pub tags_skipped: IntGauge,
    pub group_nodes: IntGaugeVec,
    pub certificate_decisions: IntCounterVec,
    pub requests_pending: IntGauge,
    pub oldest_pending_request: Gauge,
    pub scopes: ScopeMetrics,
    tasks: IntGauge,
}

struct Builder(Registry);

impl Builder {
    fn add<T: Collector + Clone + 'static>(&self, collector: Result<T>) -> Result<T> {
        let collector = collector?;
        self.0.register(Box::new(collector.clone()))?;
        Ok(collector)
    }

    fn counters(&self, name: &str, labels: &[&str], help: &str) -> Result<IntCounterVec> {
        self.add(IntCounterVec::new(Opts::new(name, help), labels))
    }

    fn gauges(&self, name: &str, labels: &[&str], help: &str) -> Result<IntGaugeVec> {
        self.add(IntGaugeVec::new(Opts::new(name, help), labels))
    }

    /// With the official controller's buckets, so that existing dashboards keep working.
    fn delay(&self, name: &str, help: &str) -> Result<Histogram> {
        self.add(Histogram::with_opts(HistogramOpts::new(name, help).buckets(exponential_buckets(1.0, 4.0, 6)?)))
    }
}

impl Metrics {
    pub fn new(cloud: &str, source: &str) -> Result<Self> {
        let b = Builder(Registry::new());
        #[cfg(target_os = "linux")]
        b.0.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;
        let build = b.gauges("nodeaddr_build_info", &["version", "cloud", "source"], "Always 1.")?;
        build.with_label_values(&[env!("CARGO_PKG_VERSION"), cloud, source]).set(1);
        let durations =
            HistogramOpts::new("nodeaddr_cloud_request_duration_seconds", "Duration of cloud calls, failed ones too.");
        let metrics = Self {
            taint_removal_delay: b.delay(
                "node_controller_cloud_provider_taint_removal_delay_seconds",
                "From a Node's creation to the removal of its taint.",
            )?,
            initial_sync_delay: b.delay(
                "node_controller_initial_node_sync_delay_seconds",
                "From a Node's creation to the end of its first sync.",
            )?,
            cloud_requests: b.counters("nodeaddr_cloud_requests_total", &["operation", "outcome"], "Cloud calls.")?,
            cloud_request_duration: b.add(HistogramVec::new(durations, &["operation"]))?,
            stalest_instance: b.add(Gauge::new(
                "nodeaddr_stalest_instance_age_seconds",
                "Time since the least recently read instance was read.",
            ))?,
            nodes: b.gauges("nodeaddr_nodes", &["state"], "Nodes by state.")?,
            oldest_tainted: b.add(Gauge::new(
                "nodeaddr_oldest_tainted_node_age_seconds",
                "Age of the oldest Node that is not initialized.",
            ))?,
            primary_ip_changes: b.add(IntCounter::new(
                "nodeaddr_primary_ip_changes_total",
                "Changes of an initialized Node's primary IP.",
            ))?,
            writes: b.counters("nodeaddr_node_writes_total", &["kind", "outcome"], "Writes to Nodes.")?,
            foreign_changes: b.add(IntCounter::new(
                "nodeaddr_foreign_address_changes_total",
                "Address lists that someone else changed.",
            ))?,
            watch_errors: b.add(IntCounter::new(
                "nodeaddr_watch_errors_total",
                "Times that the Node watch failed, was refused or went silent.",
            ))?,
            leader: b.add(IntGauge::new("nodeaddr_leader", "1 while this replica runs the controller."))?,
            deletions: b.counters("nodeaddr_node_deletions_total", &["reason"], "Nodes deleted.")?,
            deletions_withheld: b.gauges(
                "nodeaddr_node_deletions_withheld",
                &["reason"],
                "Nodes that stay although their instance is gone.",
            )?,
            ready_without_instance: b
                .add(IntGauge::new("nodeaddr_ready_nodes_without_instance", "Ready Nodes whose instance is gone."))?,
            moves_held: b.add(IntGauge::new(
                "nodeaddr_primary_ip_moves_held",
                "Moves of a primary IP that wait for an approval.",
            ))?,
            moves_allowed: b.add(IntGauge::new(
                "nodeaddr_primary_ip_moves_allowed",
                "1 while --allow-primary-ip-moves is set, so that no move is held.",
            ))?,
            config_valid: b.add(IntGauge::new(
                "nodeaddr_config_valid",
                "0 while the files are broken and the last good ones are in force.",
            ))?,
            config_reloads: b.counters(
                "nodeaddr_config_reloads_total",
                &["outcome"],
                "Reloads of the configuration.",
            )?,
            differences: b.gauges(
                "nodeaddr_dry_run_differences",
                &["kind"],
                "Nodes that a run without --dry-run would change.",
            )?,
            pool_addresses: b.gauges(
                "nodeaddr_static_ip_pool_addresses",
                &["pool", "state"],
                "Reserved addresses of each pool.",
            )?,
            pool_nodes_waiting: b.gauges(
                "nodeaddr_static_ip_nodes_waiting",
                &["pool"],
                "Nodes of each pool that have none of its addresses.",
            )?,
            pool_assignments: b.counters(
                "nodeaddr_static_ip_assignments_total",
                &["pool", "outcome"],
                "Assignments of reserved addresses.",
            )?,
            pool_reclaims: b.counters(
                "nodeaddr_static_ip_reclaims_total",
                &["pool", "outcome"],
                "Addresses taken from instances that no longer needed them.",
            )?,
            fencings: b.add(IntCounter::new("nodeaddr_node_fencings_total", "Out-of-service taints set."))?,
            fenced_nodes: b.add(IntGauge::new("nodeaddr_fenced_nodes", "Nodes that nodeaddr has fenced."))?,
            fencings_withheld: b
                .add(IntGauge::new("nodeaddr_node_fencings_withheld", "Nodes that --fence-limit keeps unfenced."))?,
            tags_skipped: b
                .add(IntGauge::new("nodeaddr_label_tags_skipped", "Tags that were asked for and give no label."))?,
            group_nodes: b.gauges("nodeaddr_address_group_nodes", &["group"], "Nodes of each address group.")?,
            certificate_decisions: b.counters(
                "nodeaddr_certificate_decisions_total",
                &["decision"],
                "Requests for serving certificates that were decided.",
            )?,
            requests_pending: b.add(IntGauge::new(
                "nodeaddr_certificate_requests_pending",
                "Undecided requests for serving certificates that no approved one has superseded.",
            ))?,
            oldest_pending_request: b.add(Gauge::new(
                "nodeaddr_oldest_pending_certificate_request_age_seconds",
                "Age of the oldest of the pending requests.",
            ))?,
            scopes: ScopeMetrics::new(&b.0)?,
            tasks: b.add(IntGauge::new("nodeaddr_tasks", "Tasks alive in the async runtime."))?,
            registry: b.0,
        };
        // A counter that first appears at 1 shows no increase.
        for kind in ["status", "spec", "delete"] {
            for outcome in ["ok", "conflict", "error", "timeout"] {
                metrics.writes.with_label_values(&[kind, outcome]);
            }
        }
        for cause in Cause::iter() {
            metrics.deletions.with_label_values(&[<&str>::from(cause)]);
        }
        for outcome in ["ok", "error"] {
            metrics.config_reloads.with_label_values(&[outcome]);
        }
        for decision in ["approved", "denied"] {
            metrics.certificate_decisions.with_label_values(&[decision]);
        }
        metrics.config_valid.set(1);
        metrics.clear_node_gauges();
        Ok(metrics)
    }

    pub fn observe_call(&self, operation: &str, outcome: &str, duration: Duration) {
        self.cloud_requests.with_label_values(&[operation, outcome]).inc();
        self.cloud_request_duration.with_label_values(&[operation]).observe(duration.as_secs_f64());
    }

    /// A replica that does not run the controller knows nothing about the Nodes.
    pub fn clear_node_gauges(&self) {
        set_each(&self.nodes, |_: State| 0);
        set_each(&self.deletions_withheld, |_: Withheld| 0);
        set_each(&self.differences, |_: Difference| 0);
        self.stalest_instance.set(0.0);
        self.oldest_tainted.set(0.0);
        self.ready_without_instance.set(0);
        self.moves_held.set(0);
        for gauge in [&self.fenced_nodes, &self.fencings_withheld, &self.tags_skipped, &self.requests_pending] {
            gauge.set(0);
        }
        self.oldest_pending_request.set(0.0);
        self.group_nodes.reset();
        self.scopes.clear_leader_gauges();
        self.pool_addresses.reset();
        self.pool_nodes_waiting.reset();
    }

    pub fn render(&self) -> Result<String> {
        self.tasks.set(tokio::runtime::Handle::current().metrics().num_alive_tasks() as i64);
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}
