//! Answering queries from the API: Nova finds the servers, and Neutron completes them in batches.

pub mod api_resolver;
mod check;
mod instance_reader;
mod name_match;
mod server_cache;
mod server_search;
