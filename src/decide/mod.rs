//! Every decision, made from values alone: no I/O, no clock and no client.
//!
//! Time comes in as durations. [`assess::assess`] is the way in for one Node.

pub mod addresses;
pub mod assess;
pub mod certificates;
pub mod deletion;
pub mod fencing;
pub mod labels;
pub mod moves;
pub mod node;
pub mod node_ip;
pub mod patch;
pub mod policy;
pub mod pools;
pub mod problem;
pub mod scopes;
pub mod selector;
pub mod tie;
pub mod words;
