//! The RBAC that the controller needs, and asking the API server about it.

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use kube::{Api, Client};

use crate::{
    cluster::{
        error::{Error, call},
        intents::Store,
        lease::Standbys,
    },
    config::Options,
};

/// One verb on one resource.
pub struct Need(ResourceAttributes);

/// What the controller would do with these flags.
pub fn needs(options: &Options, pools: bool) -> Vec<Need> {
    let mut needs = Vec::new();
    let mut add = |verbs: &[&str], group: &str, resource: &str, namespace: Option<&str>, name: Option<String>| {
        let (resource, subresource) =
            resource.split_once('/').map_or((resource, None), |(resource, sub)| (resource, Some(sub.into())));
        needs.extend(verbs.iter().map(|verb| {
            Need(ResourceAttributes {
                verb: Some((*verb).into()),
                group: Some(group.into()),
                resource: Some(resource.into()),
                subresource: subresource.clone(),
                namespace: namespace.map(Into::into),
                // A create cannot be limited to a name.
                name: name.clone().filter(|_| *verb != "create"),
                ..ResourceAttributes::default()
            })
        }));
    };
    let namespace = Some(options.lease.namespace.as_str());
    let lease = &options.lease.name;
    let node = || options.selection.name.clone();
    add(&["list", "watch"], "", "nodes", None, node());
    if !options.dry_run {
        add(&["patch"], "", "nodes", None, node());
        add(&["patch"], "", "nodes/status", None, node());
        add(&["create"], "events.k8s.io", "events", Some("default"), None);
    }
    if !options.dry_run && options.controllers.lifecycle {
        add(&["delete"], "", "nodes", None, node());
    }
    if options.lease.elect {
        add(&["create", "get", "update"], "coordination.k8s.io", "leases", namespace, Some(lease.clone()));
    }
    if options.lease.elect && pools {
        add(&["get", "update"], "coordination.k8s.io", "leases", namespace, Some(Standbys::lease_name(lease)));
    }
    if pools {
        add(
            if options.dry_run { &["get"] } else { &["create", "get", "patch"] },
            "",
            "configmaps",
            namespace,
            Some(Store::name(lease)),
        );
    }
    needs
}

impl Need {
    /// A review stores nothing.
    pub async fn is_allowed(&self, client: &Client) -> Result<bool, Error> {
        let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(self.0.clone()), ..Default::default() };
        let review = call(
            Api::all(client.clone())
                .create(&Default::default(), &SelfSubjectAccessReview { spec, ..Default::default() }),
        )
        .await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }
}

impl std::fmt::Display for Need {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let it = &self.0;
        for (before, part) in
            [("", &it.verb), (" ", &it.resource), ("/", &it.subresource), (" ", &it.name), (" in ", &it.namespace)]
        {
            part.iter().try_for_each(|part| write!(f, "{before}{part}"))?;
        }
        Ok(())
    }
}
