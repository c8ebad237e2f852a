//! The options and the files together, as one value that a reload replaces whole.

use std::{collections::BTreeMap, fmt};

use nodeaddr_core::{
    Calls, Context, Files, Setup, Source,
    calls::Observer,
    config::{Config, Finding, Report},
};

use super::{addresses, files, options::Options, pools, providers};
use crate::decide::{addresses::AddressPolicy, policy::Policy, pools::Pool, words::listed};

const MOST_FINDINGS_SHOWN: usize = 20;

pub type Environment = BTreeMap<String, String>;

pub fn process_environment() -> Environment {
    let variables = std::env::vars_os();
    variables.filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?))).collect()
}

pub struct Settings {
    pub policy: Policy,
    /// Its `static_ips` is set only if there may be work for it: pools, or intents from before.
    pub cloud: Setup,
    pub warnings: Vec<Finding>,
    pub notices: Vec<Finding>,
}

/// Every mistake in a configuration.
#[derive(Debug, thiserror::Error)]
pub struct Invalid {
    files: String,
    pub report: Report,
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the configuration ({}) is not valid:", self.files)?;
        for error in self.report.errors.iter().take(MOST_FINDINGS_SHOWN) {
            write!(f, "\n  {error}")?;
        }
        // A warning is often the cause of an error, as `project-name` is of a missing project.
        for warning in self.report.warnings.iter().take(MOST_FINDINGS_SHOWN) {
            write!(f, "\n  also, {warning}")?;
        }
        Ok(())
    }
}

impl Settings {
    /// Every file that is read goes through `files`, even if the result is an error.
    pub fn load(options: &Options, files: &Files, environment: &Environment) -> Result<Self, Invalid> {
        let invalid = |report| Invalid { files: options.cloud.file_names(), report };
        let fatal = |finding| invalid(files::locate(Report { errors: vec![finding], ..Report::default() }));
        let configure = find_provider(options).map_err(fatal)?;
        let config = Config::new(files::read(&options.cloud, files).map_err(fatal)?);

        let pools = read_pools(&config, options);
        let source = options.cloud.source;
        let cloud = configure(&Context { config: &config, source, files, environment, pools: !pools.is_empty() });
        let defaults = cloud.as_ref().map(|cloud| cloud.addresses.clone()).unwrap_or_default();
        let addresses = addresses::read(&config, defaults, options.node_ips.clone());
        let report = files::locate(config.finish());
        match cloud {
            Some(cloud) if report.errors.is_empty() => Ok(Self {
                warnings: report.warnings,
                notices: report.notices,
                ..Self::new(options, cloud, addresses, pools)
            }),
            _ => Err(invalid(report)),
        }
    }

    pub fn new(options: &Options, mut cloud: Setup, addresses: AddressPolicy, pools: Vec<Pool>) -> Self {
        // A swap may have begun under a pool that is gone. A shadow, or a process for one Node, leaves that to others.
        let finishes_swaps = can_have_pools(options) && !options.dry_run && options.selection.name.is_none();
        if pools.is_empty() && !finishes_swaps {
            cloud.static_ips = None;
        }
        let policy = Policy {
            controllers: options.controllers,
            periods: options.periods,
            addresses,
            moves: options.moves,
            deletion: options.deletion.clone(),
            pools,
            unmanaged_label: cloud.unmanaged_label,
        };
        Self { policy, cloud, warnings: Vec::new(), notices: Vec::new() }
    }

    pub fn calls(&self, options: &Options, observer: Observer) -> Calls {
        let per_second = options.cloud.calls_per_second;
        match options.cloud.timeout.or(self.cloud.timeout) {
            Some(deadline) => Calls::new(per_second, deadline, observer),
            None => Calls::with_growing_deadline(per_second, observer),
        }
    }
}

fn find_provider(options: &Options) -> Result<providers::Configure, Finding> {
    let provider = providers::ALL.iter().find(|(name, _)| options.cloud.provider.as_deref() == Some(name));
    provider.map(|(_, configure)| *configure).ok_or_else(|| {
        let names = listed(providers::ALL.iter().map(|(name, _)| name));
        Finding::general(format!("--cloud-provider is required: one of {names}"))
    })
}

fn can_have_pools(options: &Options) -> bool {
    options.cloud.source == Source::Api && options.controllers.nodes
}

fn read_pools(config: &Config, options: &Options) -> Vec<Pool> {
    let pools = pools::read(config);
    if can_have_pools(options) {
        return pools;
    }
    for pool in config.subsections(pools::SECTION) {
        pool.without_effect(&["address-selector"], "without cloud-node-controller and --source=api");
    }
    Vec::new()
}
