//! The reads with which a round begins.

use std::collections::BTreeSet;

use nodeaddr_core::{CloudError, static_ips::Reserved};

use crate::cluster::{
    api::ApiServer,
    intents::{Record, as_cloud_error},
    writer::PoolCloud,
};

pub struct Request {
    pub locations: BTreeSet<String>,
    /// Whether the recorded intents have yet to be loaded.
    pub load_intents: bool,
    /// Whether the addresses are needed even if there are none.
    pub has_work: bool,
    pub ask_for_standby: bool,
}

#[derive(Default)]
pub struct Listing {
    pub locations: BTreeSet<String>,
    pub addresses: Vec<Reserved>,
    pub inherited: Vec<Record>,
    /// `None` if that was not, or could not be, read.
    pub standby_elsewhere: Option<bool>,
}

pub async fn read(request: Request, api: &dyn ApiServer, cloud: PoolCloud) -> Result<Listing, CloudError> {
    let mut listing = Listing { locations: request.locations, ..Listing::default() };
    if request.load_intents {
        listing.inherited = api.load_intents().await.map_err(as_cloud_error)?;
        listing.locations.extend(listing.inherited.iter().filter_map(|record| record.intent.location.clone()));
    }
    if request.ask_for_standby {
        listing.standby_elsewhere = api.has_standby_elsewhere().await.ok();
    }
    if request.has_work || !listing.inherited.is_empty() {
        let locations: Vec<_> = listing.locations.iter().cloned().collect();
        listing.addresses = cloud.static_ips.list(&locations, &cloud.calls).await?;
    }
    Ok(listing)
}
