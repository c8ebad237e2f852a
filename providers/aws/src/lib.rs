//! Amazon EC2: its API through the SDK, or the local instance metadata service.

mod aws;
mod config;
mod credential_source;
mod elastic_ips;
mod errors;
mod imds;
mod instance;
mod labels;
mod login;
mod login_failure;
mod metadata;
mod profile;
pub mod provider_id;
mod region;
mod resolver;
mod scope;
mod session;
#[cfg(test)]
mod tests;
mod transport;
mod vetting;

use std::sync::Arc;

use nodeaddr_core::{Context, Provider, Setup, Source, metadata::MetadataResolver};

pub const PROVIDER: Provider = Provider {
    name: "aws",
    setup,
    adapt_to_scope: scope::adapt_to_scope,
    vet: vetting::vet,
    users_file: vetting::users_file,
};

/// Reads the configuration. `None` means that an error was reported to `context.config`.
fn setup(context: &Context<'_>) -> Option<Setup> {
    let (settings, addresses) = config::read(context);
    let imds = imds::Imds::configure(context, &settings)?;
    if context.source == Source::Metadata {
        let metadata = metadata::Metadata { imds, needs_details: context.needs_details };
        return Some(Setup::new(MetadataResolver(metadata), addresses));
    }
    let aws = Arc::new(aws::Aws::configure(context, settings, imds)?);
    let setup = Setup::new(resolver::ApiResolver::new(aws.clone(), context.needs_details), addresses);
    Some(Setup { static_ips: Some(Arc::new(elastic_ips::ElasticIps(aws))), ..setup })
}
