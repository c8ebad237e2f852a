//! The user of a kubeconfig or a pod: a token, a client certificate, or a plugin that gives either.

use std::{
    io::IsTerminal,
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use anyhow::{Context, anyhow, bail};
use http::HeaderValue;
use kube::{
    Config,
    client::{ConfigExt, middleware::AuthLayer},
    config::{AuthInfo, ExecInteractiveMode},
};
use nodeaddr_core::{http::secret_header, tls::Identity};
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use tokio::time::Instant;

use super::kubeconfig::data_or_file;
use crate::cluster::error::Error;

/// The kubelet renews a pod's token minutes before it expires.
const TOKEN_FILE_KEPT_FOR: Duration = Duration::from_secs(60);
const NOT_A_HEADER: &str = "holds a line break or another control character";

pub struct Credentials {
    /// Sets the `Authorization` header, unless `token_file` does.
    pub layer: Option<AuthLayer>,
    pub token_file: Option<TokenFile>,
    pub identity: Option<Identity>,
}

impl Credentials {
    pub fn load(config: &Config) -> anyhow::Result<Self> {
        let mut config = config.clone();
        let user = &mut config.auth_info;
        user.token.take_if(|token| token.expose_secret().is_empty());
        check_tokens(user)?;
        // A plugin that may talk to the user writes to nodeaddr's own log.
        if let Some(exec) = &mut user.exec
            && !std::io::stdin().is_terminal()
        {
            exec.interactive_mode = Some(ExecInteractiveMode::Never);
        }
        let mut identity = client_certificate(user)?;
        if user.token.is_none()
            && let Some(path) = user.token_file.take_if(|path| !path.is_empty())
        {
            return Ok(Self { layer: None, token_file: Some(TokenFile::open(path)?), identity });
        }
        // kube panics on a plugin's token that is no valid header and never expires.
        let layer = catch_unwind(AssertUnwindSafe(|| config.auth_layer().map_err(Error::from)))
            .map_err(|_| anyhow!("the credential plugin's token {NOT_A_HEADER}"))??;
        if layer.is_none() && config.auth_info.exec.is_some() {
            identity = Some(plugin_certificate(config)?);
        }
        Ok(Self { layer, token_file: None, identity })
    }
}

fn check_tokens(user: &AuthInfo) -> anyhow::Result<()> {
    let own = user.token.as_ref().map(|token| token.expose_secret());
    let from_provider = user.auth_provider.as_ref().and_then(|provider| provider.config.get("id-token"));
    for token in [own, from_provider.map(String::as_str)].into_iter().flatten() {
        if secret_header(token).is_err() {
            bail!("the kubeconfig's token {NOT_A_HEADER}");
        }
    }
    Ok(())
}

fn client_certificate(user: &AuthInfo) -> anyhow::Result<Option<Identity>> {
    let certificate =
        data_or_file("client-certificate", user.client_certificate_data.as_deref(), &user.client_certificate)?;
    let key_data = user.client_key_data.as_ref().map(|data| data.expose_secret());
    match (certificate, data_or_file("client-key", key_data, &user.client_key)?) {
        (Some(certificate), Some(key)) => Identity::from_pem(&certificate, &key).map(Some).map_err(anyhow::Error::msg),
        (None, None) => Ok(None),
        _ => bail!("the kubeconfig needs both client-certificate and client-key, or neither"),
    }
}

/// kube gives a plugin's certificate only as a part of its own TLS settings.
fn plugin_certificate(mut config: Config) -> anyhow::Result<Identity> {
    config.root_cert = Some(Vec::new());
    let tls = config.rustls_client_config().map_err(Error::from)?;
    Ok(Identity::from_resolver(tls.client_auth_cert_resolver))
}

/// A token in a file that may be replaced. Unlike kube's, it may end in a newline, as in Go.
pub struct TokenFile {
    path: String,
    latest: Mutex<(HeaderValue, Instant)>,
}

impl TokenFile {
    fn open(path: String) -> anyhow::Result<Self> {
        let token = std::fs::read_to_string(&path).with_context(|| format!("cannot read the token file {path}"))?;
        let header = bearer(&token).with_context(|| format!("the token file {path} is empty, or {NOT_A_HEADER}"))?;
        Ok(Self { path, latest: Mutex::new((header, Instant::now())) })
    }

    /// The last good token serves while the file cannot be used.
    pub async fn header(&self) -> HeaderValue {
        let (known, read_at) = self.latest.lock().clone();
        if read_at.elapsed() < TOKEN_FILE_KEPT_FOR {
            return known;
        }
        let token = tokio::fs::read_to_string(&self.path).await.unwrap_or_default();
        let header = bearer(&token).unwrap_or(known);
        *self.latest.lock() = (header.clone(), Instant::now());
        header
    }
}

fn bearer(token: &str) -> Option<HeaderValue> {
    match token.trim() {
        "" => None,
        token => secret_header(&format!("Bearer {token}")).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_token_file_is_read_again_and_its_last_good_token_is_kept() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "first\n").unwrap();
        let token = TokenFile::open(file.path().display().to_string()).unwrap();
        assert_eq!(token.header().await, "Bearer first");
        for contents in ["second\r\n", "", "two\nlines"] {
            std::fs::write(&file, contents).unwrap();
            tokio::time::advance(TOKEN_FILE_KEPT_FOR).await;
            assert_eq!(token.header().await, "Bearer second");
        }
    }
}
