//! The API resolver: DescribeInstances, for many Nodes at a time.

mod api;
mod by_id;
mod by_name;
mod check;
mod own_instance;
mod reading;

pub use api::ApiResolver;
