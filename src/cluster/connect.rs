//! Connecting to the API server.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, anyhow};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};
use nodeaddr_core::error_chain;

use super::error::Error;

/// Longer than a watch lasts, so that it ends only a list that hangs.
const READ_TIMEOUT: Duration = Duration::from_secs(310);

/// Which API server to use, and as whom. The default is the usual search.
#[derive(Clone, Debug, Default)]
pub struct Target {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub master: Option<String>,
}

/// Makes no call, so an API server that is down is no error.
pub async fn config(target: &Target) -> anyhow::Result<Config> {
    let master = target
        .master
        .as_ref()
        .map(|url| if url.contains("://") { url.parse() } else { format!("https://{url}").parse() });
    let master = master.transpose().context("--master is not a URL")?;
    let wants_file = target.kubeconfig.is_some()
        || target.context.is_some()
        || std::env::var_os("KUBECONFIG").is_some_and(|it| !it.is_empty());
    let mut config = match Config::incluster() {
        Ok(config) if !wants_file => config,
        _ => match (from_file(target).await, master.clone()) {
            (Err(_), Some(url)) if !wants_file => Config::new(url),
            (config, _) => config?,
        },
    };
    config.cluster_url = master.unwrap_or(config.cluster_url);
    config.read_timeout = Some(READ_TIMEOUT);
    Ok(config)
}

async fn from_file(target: &Target) -> anyhow::Result<Config> {
    let describe = |error| match error {
        // The parser's own message shows the lines around the mistake, keys included.
        KubeconfigError::Parse(_) => anyhow!("the kubeconfig is not valid YAML"),
        error => anyhow!("the kubeconfig cannot be used ({}); set --kubeconfig, or run in a pod", error_chain(&error)),
    };
    let file = target.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from).map_err(describe)?;
    Config::from_custom_kubeconfig(file, &KubeConfigOptions { context: target.context.clone(), ..Default::default() })
        .await
        .map_err(describe)
}

pub fn client(config: Config) -> anyhow::Result<Client> {
    Client::try_from(config).map_err(Error::from).context("cannot set up the Kubernetes client")
}
