//! The labels that a Node should have.

mod changes;
mod policy;
mod standard;
#[cfg(test)]
mod tests;

pub use changes::{LabelChanges, changes};
pub use policy::{LabelPolicy, TagRule, is_protected};
pub use standard::describe;
