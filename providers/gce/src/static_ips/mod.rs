//! Reserved external addresses.
//!
//! An access config cannot be edited, so a swap deletes one and adds another, and the instance has no
//! public address in between. All that could stop the add is therefore tested before the delete.

mod addresses;
mod displaced;
mod operations;
mod permissions;
mod slot;
mod swap;

pub use swap::StaticAddresses;
