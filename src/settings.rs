//! The flags and the cloud-config, read into one value that a reload replaces whole.

use std::{collections::BTreeMap, fmt, time::Duration};

use ipnet::IpNet;
use nodeaddr_core::{
    AddressDefaults, Calls, Context, Family, Files, Setup, Source,
    calls::Observer,
    config::{Config, Document, Finding, Report},
};

use crate::{
    cli::Options,
    lifecycle::DeletionPolicy,
    ordering::AddressPolicy,
    plan::Policy,
    pools::{self, Pool},
    providers,
};

const DEFAULT_CLOUD_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Settings {
    pub policy: Policy,
    pub cloud: Setup,
    pub pools: Vec<Pool>,
    pub warnings: Vec<Finding>,
    pub notices: Vec<Finding>,
}

/// Every mistake in a configuration.
#[derive(Debug, thiserror::Error)]
pub struct Invalid {
    file: String,
    pub report: Report,
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the configuration ({}) is not valid:", self.file)?;
        // A warning is often the cause of an error, as `project-name` is of a missing project.
        self.report.errors.iter().take(20).try_for_each(|error| write!(f, "\n  {error}"))?;
        self.report.warnings.iter().take(20).try_for_each(|warning| write!(f, "\n  also, {warning}"))
    }
}

impl Settings {
    /// Every file that is read goes through `files`, even if the result is an error.
    pub fn load(options: &Options, files: &Files) -> Result<Self, Invalid> {
        let invalid = |report| Invalid { file: options.config_name(), report };
        let fatal = |finding| invalid(Report { errors: vec![finding], ..Report::default() });
        let provider = providers::ALL.iter().find(|(name, _)| options.cloud_provider.as_deref() == Some(name));
        let names = || crate::problem::listed(providers::ALL.iter().map(|(name, _)| name));
        let (_, configure) = provider
            .ok_or_else(|| fatal(Finding::general(format!("--cloud-provider is required: one of {}", names()))))?;
        let bytes = options.cloud_config.as_ref().map(|path| files.read(path)).transpose();
        let bytes =
            bytes.map_err(|error| fatal(Finding::general(format!("--cloud-config cannot be read: {error}"))))?;
        let config = Config::new(Document::parse(&bytes.unwrap_or_default()).map_err(fatal)?);

        let mut pools = pools::read_config(&config);
        if options.source == Source::Metadata || !options.controllers.node {
            let when = "without cloud-node-controller and --source=api";
            config.subsections(pools::SECTION).iter().for_each(|pool| pool.without_effect(&["address-selector"], when));
            pools.clear();
        }
        let environment: BTreeMap<_, _> = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        let cloud = configure(&Context {
            config: &config,
            source: options.source,
            files,
            environment: &environment,
            pools: !pools.is_empty(),
        });
        let addresses =
            address_policy(&config, options, cloud.as_ref().map(|cloud| cloud.addresses.clone()).unwrap_or_default());
        let report = config.finish();
        let Some(cloud) = cloud.filter(|_| report.errors.is_empty()) else { return Err(invalid(report)) };

        let lifecycle = options.controllers.lifecycle.then_some(DeletionPolicy {
            grace_period: options.node_deletion_grace_period,
            delete_orphans: options.delete_orphaned_nodes,
            limit: options.node_deletion_limit,
        });
        let policy = Policy {
            addresses,
            initialize: options.controllers.node,
            lifecycle,
            unmanaged_label: cloud.unmanaged_label,
        };
        Ok(Self { policy, cloud, pools, warnings: report.warnings, notices: report.notices })
    }

    pub fn calls(&self, options: &Options, observer: Observer) -> Calls {
        Calls::new(
            options.cloud_qps,
            options.cloud_timeout.or(self.cloud.timeout).unwrap_or(DEFAULT_CLOUD_TIMEOUT),
            observer,
        )
    }
}

/// `[NodeAddresses]`, over the cloud's own settings.
fn address_policy(config: &Config, options: &Options, defaults: AddressDefaults) -> AddressPolicy {
    let section = config.section("NodeAddresses");
    let ranges = |key| {
        section.parsed_list(key, |text| {
            text.parse::<IpNet>().map_err(|_| "is not a CIDR such as 10.0.0.0/8; one address takes /32 or /128")
        })
    };
    let families = section.parsed_list("ip-families", |text| match text.to_ascii_lowercase().as_str() {
        "ipv4" => Ok(Family::V4),
        "ipv6" => Ok(Family::V6),
        _ => Err("is not ipv4 or ipv6"),
    });
    let sort_order = ranges("address-sort-order");
    let policy = AddressPolicy {
        families: if families.is_empty() { defaults.families } else { families },
        sort_order: if sort_order.is_empty() { defaults.sort_order } else { sort_order },
        exclude: ranges("exclude-cidr"),
        show_secondary: section.flag("secondary-addresses"),
        overlay: ranges("overlay-cidr"),
        node_ips: options.node_ips.clone(),
    };
    section.refuse_other_keys();
    policy
}
