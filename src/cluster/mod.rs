//! All that touches the API server. The controllers see it through [`api::ApiServer`] and [`writer::Writer`].

pub mod api;
pub mod connect;
pub mod dry_run;
pub mod error;
pub mod events;
pub mod intents;
pub mod lease;
pub mod live;
mod patches;
pub mod watch;
mod wire;
pub mod write_queue;
pub mod writer;
