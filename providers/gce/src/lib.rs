//! Google Compute Engine: the Compute v1 API over plain HTTP, or the local metadata server.

mod auth;
mod compute;
mod config;
mod instance;
mod metadata;
pub mod provider_id;
mod resolver;
mod static_addresses;

use std::sync::Arc;

use nodeaddr_core::{Context, Setup, Source, metadata::MetadataResolver};

/// Reads the configuration. `None` means that an error was reported to `context.config`.
pub fn setup(context: &Context<'_>) -> Option<Setup> {
    let (settings, addresses) = config::read(context);
    let server = metadata::MetadataServer::configure(context)?;
    let unmanaged_label = Some("components.gke.io/gke-unmanaged-node");
    if context.source == Source::Metadata {
        return Some(Setup { unmanaged_label, ..Setup::new(MetadataResolver(server), addresses) });
    }
    let compute = Arc::new(compute::Compute::configure(context, settings, server)?);
    let setup = Setup::new(resolver::ApiResolver::new(compute.clone(), context.pools), addresses);
    Some(Setup { static_ips: Some(Arc::new(static_addresses::StaticAddresses(compute))), unmanaged_label, ..setup })
}
