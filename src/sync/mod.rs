//! The sync manager: it keeps asking the cloud about the Nodes, in batches, and hands on the answers.

mod manager;
mod schedule;
#[cfg(test)]
mod tests;

pub use manager::{Answer, SyncManager};
