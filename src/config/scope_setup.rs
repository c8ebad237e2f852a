//! One scope, ready to run.

use std::sync::Arc;

use async_trait::async_trait;
use nodeaddr_core::{
    AddressDefaults, Answers, Calls, Check, CloudError, ErrorKind, Query, Resolver, Setup, Source, calls::Observer,
};

use super::{addresses, options::Options};
use crate::decide::{
    policy::Policy,
    scopes::{Scope, ScopeName},
    selector::Selector,
};

pub const BARE_METAL: &str = "none";

/// A scope's cloud, before the policy is known that goes with it.
#[derive(Clone)]
pub struct Cloud {
    pub name: ScopeName,
    pub provider: &'static str,
    pub selector: Option<Selector>,
    /// `None` for bare metal.
    pub setup: Option<Arc<Setup>>,
    /// Stands for all that it was made from.
    pub fingerprint: u64,
}

#[derive(Clone)]
pub struct ScopeSetup {
    pub scope: Arc<Scope>,
    /// `None` for bare metal.
    pub cloud: Option<Arc<Setup>>,
    /// Whether there may be work on static IPs: pools, or intents from before.
    pub has_static_ip_work: bool,
    pub(super) fingerprint: u64,
}

impl ScopeSetup {
    pub fn new(cloud: Cloud, shared: &Policy, options: &Options) -> Self {
        let Cloud { name, provider, selector, setup, fingerprint } = cloud;
        let mut policy = shared.clone();
        let defaults = setup.as_ref().map(|setup| setup.addresses.clone()).unwrap_or_default();
        addresses::complete(&mut policy.addresses, &defaults);
        policy.groups.iter_mut().for_each(|group| addresses::complete(&mut group.addresses, &defaults));
        policy.unmanaged_label = setup.as_ref().and_then(|setup| setup.unmanaged_label);
        policy.bare_metal = setup.is_none();
        // A swap may have begun under a pool that is gone. A shadow, or a process for one Node, leaves that to others.
        let finishes_swaps = can_have_pools(options) && !options.dry_run && options.selection.name.is_none();
        let has_static_ip_work = !policy.pools.is_empty() || finishes_swaps;
        let scope = Arc::new(Scope { name, cloud: provider, selector, policy });
        Self { scope, cloud: setup, has_static_ip_work, fingerprint }
    }

    pub(super) fn to_cloud(&self) -> Cloud {
        let Scope { name, cloud, selector, .. } = &*self.scope;
        let (setup, fingerprint) = (self.cloud.clone(), self.fingerprint);
        Cloud { name: name.clone(), provider: cloud, selector: selector.clone(), setup, fingerprint }
    }

    /// A gate of its own, so that no scope uses up another's rate limit.
    pub fn calls(&self, options: &Options, observer: Observer) -> Calls {
        let deadline = options.cloud.timeout.or(self.cloud.as_ref().and_then(|cloud| cloud.timeout));
        Calls::new(options.cloud.calls_per_second, deadline, observer)
    }
}

pub fn can_have_pools(options: &Options) -> bool {
    options.cloud.source == Source::Api && options.controllers.nodes
}

/// A cloud that cannot be set up, and says so to every question.
pub fn unreadable(why: &str) -> Arc<Setup> {
    Arc::new(Setup::new(Unreadable(CloudError::new(ErrorKind::Denied, why)), AddressDefaults::default()))
}

struct Unreadable(CloudError);

#[async_trait]
impl Resolver for Unreadable {
    async fn lookup(&self, queries: &[Query], _: &Calls, answers: &Answers) {
        answers.fail(queries, &self.0);
    }

    fn instance_id(&self, _: &str) -> Option<String> {
        None
    }

    fn could_have(&self, _: &Query) -> bool {
        true
    }

    async fn check(&self, _: &Calls) -> Vec<Check> {
        vec![Check::required("cloud", Err(self.0.clone()), "Give --cloud-provider and --cloud-config of your own.")]
    }
}
