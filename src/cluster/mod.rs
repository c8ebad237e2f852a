//! All that touches the API server.

pub mod connect;
pub mod error;
