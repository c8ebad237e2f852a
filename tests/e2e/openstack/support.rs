//! What the OpenStack tests share.

pub use crate::support::*;
