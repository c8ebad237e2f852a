//! The write path: attaching reserved public addresses. Unused unless a pool is configured.

use std::net::IpAddr;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{
    calls::Calls,
    error::CloudError,
    instance::{Instance, Tags},
    resolver::Check,
};

/// An Elastic IP, a GCE address or a floating IP.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reserved {
    pub id: String,
    pub ip: IpAddr,
    pub tags: Tags,
    /// What holds it; `None` means free. For an instance's primary interface this is its
    /// [`Instance::public_slot`].
    pub holder: Option<String>,
    /// Only instances with this [`StaticIps::location`] can take it.
    pub location: Option<String>,
}

/// One assignment. It is stored before the first cloud write, so its JSON form must stay readable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Intent {
    /// A random UUID, from which request IDs are derived.
    pub id: String,
    pub pool: String,
    pub node: String,
    pub slot: String,
    pub address_id: String,
    pub ip: IpAddr,
    /// The [`StaticIps::location`] of the instance.
    pub location: Option<String>,
    /// The instance had a public address, and must not be left without one.
    pub had_public_ip: bool,
}

/// What an attachment takes away, in the provider's own JSON. It is stored with the [`Intent`].
/// Null where nothing is taken away, and in an intent of stored format 1.
pub type Displaced = serde_json::Value;

/// For an [`Intent`] or a request. It need be unique, not secret.
pub fn random_id() -> uuid::Uuid {
    uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid()
}

#[async_trait]
pub trait StaticIps: Send + Sync {
    /// Every reserved address, in a pool or not, in these locations.
    async fn list(&self, locations: &[String], calls: &Calls) -> Result<Vec<Reserved>, CloudError>;

    /// Where an address must be for the instance to take it, if that matters.
    fn location(&self, instance: &Instance) -> Option<String>;

    /// Tests, by direct reads, all that could stop the attachment half-way. It writes nothing, and
    /// only after it has succeeded is the intent recorded.
    async fn prepare(&self, _: &Intent, _: &Calls) -> Result<Displaced, CloudError> {
        Ok(Displaced::Null)
    }

    /// Attaches the address unless it is in use. Safe to repeat after a failure at any step.
    async fn attach(&self, intent: &Intent, displaced: &Displaced, calls: &Calls) -> Result<(), CloudError>;

    /// Gives back what an abandoned [`Self::attach`] took away. Safe to repeat.
    async fn restore(&self, _: &Intent, _: &Displaced, _: &Calls) -> Result<(), CloudError> {
        Ok(())
    }

    /// Tries the rights that attaching `address` to `slot` needs, without doing so.
    async fn check(&self, address: &Reserved, slot: &str, calls: &Calls) -> Vec<Check>;

    /// Whether the cloud is still carrying out a change to the instance's public address, whoever
    /// asked for it. Nothing is undone or forgotten before that has ended.
    async fn is_busy(&self, _intent: &Intent, _calls: &Calls) -> Result<bool, CloudError> {
        Ok(false)
    }

    /// Tests, by direct reads, all that could stop [`Self::detach`] or the [`Self::restore`] after it.
    /// `intent` and `displaced` are those with which the address was attached, but for a new `id`.
    async fn prepare_detach(&self, intent: &Intent, displaced: &Displaced, calls: &Calls) -> Result<(), CloudError>;

    /// Takes the intent's address off the intent's slot. If the address is anywhere else, it changes nothing.
    async fn detach(&self, intent: &Intent, calls: &Calls) -> Result<(), CloudError>;

    /// Tries the rights that taking `address` off `slot` needs, without doing so.
    async fn check_detach(&self, address: &Reserved, slot: &str, calls: &Calls) -> Vec<Check>;
}
