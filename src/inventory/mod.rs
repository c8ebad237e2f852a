//! The Nodes, and what the cloud has said of each. The controllers and the commands read it through snapshots.

mod answers;
mod entry;
mod moves;
mod nodes;

pub use entry::Entry;
pub use moves::count_moves;
pub use nodes::{Change, Inventory, Read};
