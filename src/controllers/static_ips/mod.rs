//! The static IP controller: giving chosen Nodes reserved public addresses.
//!
//! An assignment is tested, recorded as an intent, attached, and forgotten only once the cloud's list shows
//! it. Any leader can finish or undo a recorded intent, even with no pool left.

mod assignment;
mod controller;
mod round;
mod setbacks;

pub use controller::StaticIpController;
