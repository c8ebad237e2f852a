//! The command line. Flags follow Go's habits, so that an existing argument list starts.

pub mod commands;
mod controllers;
mod flags;
mod invocation;
mod official;
#[cfg(test)]
mod tests;

#[cfg(test)]
use invocation::{Command, Output};
pub use invocation::{Invocation, parse};
