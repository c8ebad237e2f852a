//! The built binary, a real API server and simulated clouds, used as an operator uses them.

#[macro_use]
mod support;

mod admission;
mod cases;
mod commands;
mod config_files;
mod election;
mod fault_run;
mod history;
mod initializing;
mod lifecycle;
mod logins;
mod lost_addresses;
mod matching;
mod metadata;
mod overrides;
mod pools;
mod reload;
mod scale;
mod starting;
mod syncing;
