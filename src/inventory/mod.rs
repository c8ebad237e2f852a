//! The Nodes, and what the cloud has said of each. The controllers and the commands read it through snapshots.

mod answers;
mod certificates;
mod entry;
mod identity;
mod index;
mod moves;
mod nodes;

pub use certificates::RequestJudge;
pub use entry::Entry;
pub use identity::OwnMachine;
pub use moves::limit_covers;
pub use nodes::{Change, Inventory, Read};
