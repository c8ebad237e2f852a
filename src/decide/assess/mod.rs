//! The one assessment of a Node, which the controllers and the commands share.

mod assessment;
mod bare_metal;
mod condition;
mod follow;
mod losses;
mod moves;
mod node;
mod snapshot;
#[cfg(test)]
mod tests;

pub use assessment::{Assessment, State};
pub use node::assess;
pub use snapshot::{Absence, Certificate, Snapshot};
