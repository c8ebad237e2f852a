//! The metrics by scope. They have series only while there are several scopes.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use prometheus::{GaugeVec, IntCounterVec, IntGaugeVec, Opts, Registry, Result, core::Collector};

pub struct ScopeMetrics {
    are_several: AtomicBool,
    requests: IntCounterVec,
    config_valid: IntGaugeVec,
    pub up: IntGaugeVec,
    pub nodes: IntGaugeVec,
    pub stalest_instance: GaugeVec,
    pub overlaps: IntGaugeVec,
}

impl ScopeMetrics {
    pub(super) fn new(registry: &Registry) -> Result<Self> {
        let opts = |name: &str, help: &str| Opts::new(format!("nodeaddr_scope_{name}"), help);
        let gauges = |name, help| IntGaugeVec::new(opts(name, help), &["scope"]);
        let stalest = opts("stalest_instance_age_seconds", "Time since the least recently read instance was read.");
        let metrics = Self {
            are_several: AtomicBool::new(false),
            requests: IntCounterVec::new(opts("cloud_requests_total", "Cloud calls."), &["scope", "outcome"])?,
            config_valid: gauges("config_valid", "0 while the scope's files are broken.")?,
            up: gauges("up", "0 while the scope's lookups fail.")?,
            nodes: IntGaugeVec::new(opts("nodes", "Nodes by scope and state."), &["scope", "state"])?,
            stalest_instance: GaugeVec::new(stalest, &["scope"])?,
            overlaps: gauges("overlaps", "1 if the scope finds instances that another has.")?,
        };
        let collectors: [Box<dyn Collector>; 6] = [
            Box::new(metrics.requests.clone()),
            Box::new(metrics.config_valid.clone()),
            Box::new(metrics.up.clone()),
            Box::new(metrics.nodes.clone()),
            Box::new(metrics.stalest_instance.clone()),
            Box::new(metrics.overlaps.clone()),
        ];
        collectors.into_iter().try_for_each(|collector| registry.register(collector))?;
        Ok(metrics)
    }

    fn are_several(&self) -> bool {
        self.are_several.load(Relaxed)
    }

    /// Says which scopes there are, and whether the files of each are valid.
    pub fn configure(&self, scopes: &[(&str, bool)]) {
        self.are_several.store(scopes.len() > 1, Relaxed);
        self.config_valid.reset();
        if !self.are_several() {
            return self.requests.reset();
        }
        for (name, is_valid) in scopes {
            self.config_valid.with_label_values(&[name]).set((*is_valid).into());
        }
        self.forget_calls_of_others(scopes);
    }

    fn forget_calls_of_others(&self, scopes: &[(&str, bool)]) {
        for series in self.requests.collect().iter().flat_map(|family| family.get_metric()) {
            let labels: HashMap<_, _> = series.get_label().iter().map(|label| (label.name(), label.value())).collect();
            if scopes.iter().all(|(name, _)| labels.get("scope") != Some(name)) {
                let _ = self.requests.remove(&labels);
            }
        }
    }

    pub fn count_call(&self, scope: &str, outcome: &str) {
        if self.are_several() {
            self.requests.with_label_values(&[scope, outcome]).inc();
        }
    }

    pub fn clear_leader_gauges(&self) {
        self.up.reset();
        self.nodes.reset();
        self.stalest_instance.reset();
        self.overlaps.reset();
    }
}
