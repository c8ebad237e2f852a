//! Connecting to the API server.

use std::time::Duration;

use anyhow::{Context, anyhow};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
    runtime::watcher,
};
use nodeaddr_core::{error_chain, plain_text};

use crate::cli::Options;

/// The deadline of every call but a watch. It differs from the cloud's, so that a log tells them apart.
const DEADLINE: Duration = Duration::from_secs(20);
/// Longer than a watch lasts, so that it ends only a list that hangs.
const READ_TIMEOUT: Duration = Duration::from_secs(310);
/// A page is held in memory whole, images and all.
const NODES_PER_PAGE: u32 = 50;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the object has changed")]
    Conflict,
    #[error("the object does not exist")]
    NotFound,
    #[error("the API server gave no answer in time")]
    Timeout,
    #[error("{0}")]
    Other(String),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.code == 409 => Self::Conflict,
            kube::Error::Api(status) if status.code == 404 => Self::NotFound,
            kube::Error::Api(status) => Self::Other(plain_text(&status.message, 600)),
            // A credential plugin's error can hold its output, and so a token.
            kube::Error::Auth(_) => Self::Other("the kubeconfig's credentials cannot be used".into()),
            error => Self::Other(plain_text(&error_chain(&error), 600)),
        }
    }
}

/// Runs one call under the deadline.
pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
    Ok(tokio::time::timeout(DEADLINE, request).await.map_err(|_| Error::Timeout)??)
}

/// Makes no call, so an API server that is down is no error.
pub async fn config(options: &Options) -> anyhow::Result<Config> {
    let master = options
        .master
        .as_ref()
        .map(|url| if url.contains("://") { url.parse() } else { format!("https://{url}").parse() });
    let master = master.transpose().context("--master is not a URL")?;
    let wants_file = options.kubeconfig.is_some()
        || options.context.is_some()
        || std::env::var_os("KUBECONFIG").is_some_and(|it| !it.is_empty());
    let mut config = match Config::incluster() {
        Ok(config) if !wants_file => config,
        _ => match (from_file(options).await, master.clone()) {
            (Err(_), Some(url)) if !wants_file => Config::new(url),
            (config, _) => config?,
        },
    };
    config.cluster_url = master.unwrap_or(config.cluster_url);
    config.read_timeout = Some(READ_TIMEOUT);
    Ok(config)
}

async fn from_file(options: &Options) -> anyhow::Result<Config> {
    let describe = |error| match error {
        // The parser's own message shows the lines around the mistake, keys included.
        KubeconfigError::Parse(_) => anyhow!("the kubeconfig is not valid YAML"),
        error => anyhow!("the kubeconfig cannot be used ({}); set --kubeconfig, or run in a pod", error_chain(&error)),
    };
    let file = options.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from).map_err(describe)?;
    Config::from_custom_kubeconfig(file, &KubeConfigOptions { context: options.context.clone(), ..Default::default() })
        .await
        .map_err(describe)
}

pub fn client(config: Config) -> anyhow::Result<Client> {
    Client::try_from(config).map_err(Error::from).context("cannot set up the Kubernetes client")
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
