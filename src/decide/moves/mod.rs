//! A primary IP that the instance holds changes only when somebody has asked for that move.

pub mod limit;
mod passage;
mod pin;
mod record;
#[cfg(test)]
mod tests;

pub use passage::{Case, MovePolicy, Passage, pass};
pub use record::{HeldMove, LastMove, Move, MoveNotes, Permit, PrimaryMove, as_annotation};
