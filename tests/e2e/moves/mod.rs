//! A primary IP moves only when somebody asks, a hold pins nothing else, and a gap removes nothing.

mod approving;
mod gaps;
mod holds;
pub mod support;
