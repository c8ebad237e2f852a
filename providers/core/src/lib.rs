//! What nodeaddr asks of a cloud, and the parts that every cloud shares.
//!
//! A provider turns a cloud-config into a [`Resolver`], which reports facts about instances. It
//! orders nothing and cannot reach the cluster.

pub mod backoff;
pub mod batch;
mod batch_size;
pub mod calls;
pub mod config;
mod deadline;
mod details;
pub mod duration;
mod error;
pub mod http;
mod instance;
pub mod label_cache;
pub mod metadata;
pub mod names;
mod pages;
mod provider;
pub mod proxy;
pub mod renewing;
mod resolver;
mod scope;
pub mod secrets;
pub mod static_ips;
pub mod tls;
mod turns;
pub mod vetting;

pub use calls::Calls;
pub use details::{Capacity, Details};
pub use error::{CloudError, ErrorKind, error_chain, plain_text};
pub use instance::{
    Address, AddressKind, Family, Gaps, Instance, InstanceType, Interface, Match, Power, Role, Tags, UnvouchedName,
    is_label_value,
};
pub use provider::{AddressDefaults, Context, Environment, Files, Provider, Setup, Source};
pub use resolver::{Answers, Caveats, Changed, Check, Gone, Lookup, Query, Resolver, choose_match};
pub use scope::ScopeConfig;
