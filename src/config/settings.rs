//! The options and the files together, as one value that a reload replaces whole.

use std::fmt;

use nodeaddr_core::{
    Environment, Files, Provider, Source,
    config::{Config, Finding, Report},
};

use super::{
    addresses, certificates,
    files::{self, SCOPE_SECTION},
    labels,
    options::Options,
    pools, providers,
    scope_setup::{Cloud, ScopeSetup, can_have_pools, unreadable},
    scopes::{Loaded, Loader, Vet, fingerprint},
};
use crate::decide::{
    addresses::AddressPolicy,
    policy::Policy,
    pools::Pool,
    scopes::{MAIN, ScopeName},
    words::listed,
};

const MOST_FINDINGS_SHOWN: usize = 20;
/// The error of every lookup in a scope of [`Settings::broken`], for a command.
pub const BROKEN_SCOPE: &str = "the cloud is not asked, as its configuration has a mistake";

pub fn process_environment() -> Environment {
    let variables = std::env::vars_os();
    variables.filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?))).collect()
}

pub struct Settings {
    /// What all scopes share.
    pub policy: Policy,
    pub scopes: Vec<ScopeSetup>,
    /// The scopes whose files are broken, with their mistakes. Each has its last good settings, if it had any.
    pub broken: Vec<(ScopeName, Vec<Finding>)>,
    pub warnings: Vec<Finding>,
    pub notices: Vec<Finding>,
    policy_fingerprint: u64,
}

/// The files as they were read, with each scope valid or not by itself.
struct Draft {
    policy: Policy,
    policy_fingerprint: u64,
    scopes: Vec<Loaded>,
    /// About what belongs to no one scope.
    report: Report,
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
        let draft = Draft::read(options, files, environment, None)?;
        if !draft.is_valid() {
            return Err(draft.into_invalid(options));
        }
        Ok(draft.settle(options, |_| None))
    }

    /// For files that are not the user's own. A scope that is refused, or has a mistake, fails every lookup.
    pub fn load_vetted(
        options: &Options,
        files: &Files,
        environment: &Environment,
        vet: &Vet<'_>,
    ) -> Result<Self, Invalid> {
        let draft = Draft::read(options, files, environment, Some(vet))?;
        Ok(draft.settle(options, |cloud| Some(Cloud { setup: Some(unreadable(BROKEN_SCOPE)), ..cloud })))
    }

    /// For when the files cannot be had at all.
    pub fn without_cloud(options: &Options, why: &str) -> Self {
        let provider = find_provider(options).map_or("", |provider| provider.name);
        let cloud = Cloud { name: MAIN.into(), provider, selector: None, setup: Some(unreadable(why)), fingerprint: 0 };
        let certificates = options.approve_certificates.then(Default::default);
        Self::new(options, Policy { certificates, ..policy_of_flags(options) }, vec![cloud], 0)
    }

    /// Reads the files again. A broken scope keeps its last good settings, and an unchanged one all that it has.
    pub fn reload(&self, options: &Options, files: &Files, environment: &Environment) -> Result<Self, Invalid> {
        let draft = Draft::read(options, files, environment, None)?;
        let has_usable_cloud = draft.scopes.iter().any(|it| it.cloud.setup.is_some() && it.report.errors.is_empty());
        if !has_usable_cloud {
            return Err(draft.into_invalid(options));
        }
        // A scope that is set up without tags would take every Node out of its pool or group.
        let needs_more = draft.policy.needs_details() && !self.policy.needs_details();
        if needs_more && !draft.is_valid() {
            return Err(draft.into_invalid(options));
        }
        let last_good = |name: &str| self.scopes.iter().find(|it| &*it.scope.name == name);
        let mut new = draft.settle(options, |cloud| last_good(&cloud.name).map(ScopeSetup::to_cloud));
        if new.goes_on_from(self) {
            for scope in &mut new.scopes {
                if let Some(old) = last_good(&scope.scope.name).filter(|old| old.fingerprint == scope.fingerprint) {
                    *scope = old.clone();
                }
            }
        }
        Ok(new)
    }

    /// Whether the controllers can go on running, with only their scopes exchanged.
    pub fn goes_on_from(&self, old: &Self) -> bool {
        let has_scopes = |it: &Self| it.scopes.len() + it.broken.len() > 1;
        self.policy_fingerprint == old.policy_fingerprint && (has_scopes(self) || has_scopes(old))
    }

    pub fn new(options: &Options, policy: Policy, clouds: Vec<Cloud>, policy_fingerprint: u64) -> Self {
        let scopes = clouds.into_iter().map(|cloud| ScopeSetup::new(cloud, &policy, options)).collect();
        Self { policy, scopes, broken: Vec::new(), warnings: Vec::new(), notices: Vec::new(), policy_fingerprint }
    }
}

impl Draft {
    /// An error means a mistake that belongs to no one scope.
    fn read(
        options: &Options,
        files: &Files,
        environment: &Environment,
        vet: Option<&Vet<'_>>,
    ) -> Result<Self, Invalid> {
        let fatal = |finding| {
            let report = files::locate(Report { errors: vec![finding], ..Report::default() });
            Invalid { files: options.cloud.file_names(), report }
        };
        let provider = find_provider(options).map_err(fatal)?;
        let document = files::read(&options.cloud, files).map_err(fatal)?;
        let is_policy = |section: &str| files::is_own(section) && !section.eq_ignore_ascii_case(SCOPE_SECTION);
        let policy_fingerprint = fingerprint(document.filtered(is_policy));

        let config = Config::new(document.clone());
        let policy = read_policy(&config, options);
        let needs_details = policy.needs_details();
        let loader = Loader { options, files, environment, vet, provider, document: &document, needs_details };
        let named = loader.named(&config);
        let (main, report) = loader.main(config);
        let draft = Self { policy, policy_fingerprint, scopes: main.into_iter().chain(named).collect(), report };
        if draft.report.errors.is_empty() { Ok(draft) } else { Err(draft.into_invalid(options)) }
    }

    fn is_valid(&self) -> bool {
        self.scopes.iter().all(|scope| scope.report.errors.is_empty())
    }

    fn into_invalid(self, options: &Options) -> Invalid {
        let mut report = self.report;
        for scope in self.scopes {
            report.errors.extend(scope.report.errors);
            report.warnings.extend(scope.report.warnings);
        }
        Invalid { files: options.cloud.file_names(), report }
    }

    /// `stand_in` gives what takes the place of a broken scope, if anything does.
    fn settle(self, options: &Options, stand_in: impl Fn(Cloud) -> Option<Cloud>) -> Settings {
        let Report { mut warnings, mut notices, .. } = self.report;
        let (mut clouds, mut broken) = (Vec::new(), Vec::new());
        for Loaded { cloud, report } in self.scopes {
            warnings.extend(report.warnings);
            notices.extend(report.notices);
            if report.errors.is_empty() {
                clouds.push(cloud);
            } else {
                let name = cloud.name.clone();
                clouds.extend(stand_in(cloud));
                broken.push((name, report.errors));
            }
        }
        Settings { broken, warnings, notices, ..Settings::new(options, self.policy, clouds, self.policy_fingerprint) }
    }
}

fn find_provider(options: &Options) -> Result<Provider, Finding> {
    options.cloud.provider.as_deref().and_then(providers::find).ok_or_else(|| {
        let names = listed(providers::names());
        Finding::general(format!("--cloud-provider is required: one of {names}"))
    })
}

/// What the flags alone decide.
pub fn policy_of_flags(options: &Options) -> Policy {
    Policy {
        controllers: options.controllers,
        periods: options.periods,
        addresses: AddressPolicy { node_ips: options.node_ips.clone(), ..AddressPolicy::default() },
        moves: options.moves,
        deletion: options.deletion.clone(),
        fencing: options.fencing,
        is_confined: options.cloud.source == Source::Metadata,
        ..Policy::default()
    }
}

fn read_policy(config: &Config, options: &Options) -> Policy {
    let (addresses, groups) = addresses::read(config, options.node_ips.clone());
    Policy {
        addresses,
        groups,
        labels: labels::read(config, options.cloud.source),
        certificates: certificates::read(config, options.approve_certificates),
        pools: read_pools(config, options),
        ..policy_of_flags(options)
    }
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
