//! The built binary, a real API server and simulated clouds, used as an operator uses them.

#[macro_use]
mod support;

mod admission;
mod aws;
mod cases;
mod cloud_calls;
mod commands;
mod compatibility;
mod config_files;
mod connections;
mod election;
mod fault_run;
mod fights;
mod gce;
mod gce_pools;
mod guide;
mod history;
mod initializing;
mod isolation;
mod lifecycle;
mod logins;
mod lost_addresses;
mod matching;
mod metadata;
mod openstack;
mod overrides;
mod policies;
mod pools;
mod reload;
mod scale;
mod starting;
mod syncing;
