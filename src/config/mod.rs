//! The flags and the files, read into plain values.

mod addresses;
mod files;
mod options;
mod pools;
pub mod providers;
mod settings;

pub use options::{CloudOptions, LeaseOptions, Options};
pub use settings::{Settings, process_environment};
