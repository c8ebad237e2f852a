//! The flags and the files, read into plain values.

mod addresses;
mod certificates;
mod files;
mod labels;
mod members;
mod options;
mod pools;
pub mod providers;
mod scope_setup;
mod scopes;
mod settings;

pub use options::{CloudOptions, LeaseOptions, Options};
pub use scope_setup::ScopeSetup;
pub use settings::{BROKEN_SCOPE, Invalid, Settings, process_environment};
#[cfg(test)]
pub use {scope_setup::Cloud, settings::policy_of_flags};
