//! Keystone, Nova and Neutron.

pub mod client;
mod credentials;
pub mod keystone;
pub mod neutron;
pub mod nova;
mod paging;
