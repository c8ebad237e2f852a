//! The local server, from the config drive or the metadata service.

mod documents;
pub mod reader;
mod service_url;
