//! The API server, as the flags select it.

use kube::{Config, runtime::watcher};

pub use crate::cluster::{
    connect::client,
    error::{Error, call},
};
use crate::{cli::Options, cluster::connect};

/// A page is held in memory whole, images and all.
const NODES_PER_PAGE: u32 = 50;

pub async fn config(options: &Options) -> anyhow::Result<Config> {
    let Options { kubeconfig, context, master, .. } = options.clone();
    connect::config(&connect::Target { kubeconfig, context, master }).await
}

/// The Nodes that the flags select.
pub fn selection(options: &Options) -> watcher::Config {
    watcher::Config {
        label_selector: options.node_selector.clone(),
        field_selector: options.node_name.as_ref().map(|name| format!("metadata.name={name}")),
        page_size: Some(NODES_PER_PAGE),
        ..watcher::Config::default()
    }
}
