//! The reads with which a round begins.

use std::{collections::BTreeSet, sync::Arc};

use nodeaddr_core::{CloudError, ErrorKind, Resolver, static_ips::Reserved};

use super::holders::{self, Sighting};
use crate::{
    cluster::{
        api::ApiServer,
        intents::{Record, Stored, as_cloud_error},
        writer::PoolCloud,
    },
    decide::scopes::Scope,
};

pub struct Request {
    pub scope: Arc<Scope>,
    pub resolver: Arc<dyn Resolver>,
    pub locations: BTreeSet<String>,
    pub load_intents: bool,
    /// Whether the addresses are needed even if there are none.
    pub has_work: bool,
    pub ask_for_standby: bool,
    /// The Node that the controller runs on, if the watch does not show it.
    pub unwatched_own_node: Option<String>,
    /// The finished assignments whose instances are to be read.
    pub holders: Vec<Record>,
}

#[derive(Default)]
pub struct Listing {
    pub locations: BTreeSet<String>,
    pub addresses: Vec<Reserved>,
    /// `None` unless they were asked for.
    pub inherited: Option<Stored>,
    /// `None` if that was not, or could not be, read.
    pub standby_elsewhere: Option<bool>,
    pub own_provider_id: Option<String>,
    pub holders: Vec<Sighting>,
}

pub async fn read(request: Request, api: &dyn ApiServer, cloud: PoolCloud) -> Result<Listing, CloudError> {
    let mut listing = Listing { locations: request.locations, ..Listing::default() };
    if request.load_intents {
        let stored = api.load_intents().await.map_err(as_cloud_error)?.of_scope(&request.scope);
        listing.locations.extend(stored.intents.iter().filter_map(|record| record.intent.location.clone()));
        listing.inherited = Some(stored);
    }
    if request.ask_for_standby {
        listing.standby_elsewhere = api.has_standby_elsewhere().await.ok();
    }
    if let Some(name) = &request.unwatched_own_node {
        let unreadable =
            |error| CloudError::new(ErrorKind::Unavailable, format!("the Node {name} cannot be read: {error}"));
        listing.own_provider_id = api.node_named(name).await.map_err(unreadable)?.and_then(|node| node.provider_id);
    }
    if request.has_work || listing.inherited.as_ref().is_some_and(|stored| !stored.intents.is_empty()) {
        let locations: Vec<_> = listing.locations.iter().cloned().collect();
        listing.addresses = cloud.static_ips.list(&locations, &cloud.calls).await?;
    }
    // Last, so that a reclaim starts from the freshest answer.
    listing.holders = holders::read(request.holders, &*request.resolver, &cloud.calls).await;
    Ok(listing)
}
