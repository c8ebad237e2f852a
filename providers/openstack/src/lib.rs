//! OpenStack: Keystone v3, Nova and Neutron over plain HTTP, or the local metadata.

mod client;
mod clouds_yaml;
mod config;
mod floating_ips;
mod instance;
mod login;
mod metadata;
mod neutron;
mod nova;
pub mod provider_id;
mod resolver;

use std::sync::Arc;

use nodeaddr_core::{Context, Setup, Source, metadata::MetadataResolver};

/// Reads the configuration. `None` means that an error was reported to `context.config`.
pub fn setup(context: &Context<'_>) -> Option<Setup> {
    let (global, metadata) = (config::Global::read(context), context.config.section("Metadata"));
    let (mapping, addresses) = config::mapping(context, &global);
    let timeout = metadata.duration("request-timeout").filter(|timeout| !timeout.is_zero());
    if context.source == Source::Metadata {
        let resolver = MetadataResolver(metadata::Metadata::configure(context, mapping)?);
        return Some(Setup { timeout, ..Setup::new(resolver, addresses) });
    }
    metadata.without_effect(&metadata::KEYS, "with --source=api");
    let client = Arc::new(client::Client::configure(context, &global)?);
    let setup = Setup::new(resolver::ApiResolver::new(client.clone(), mapping), addresses);
    Some(Setup { static_ips: Some(Arc::new(floating_ips::FloatingIps::new(client))), timeout, ..setup })
}
