//! Access tokens: from the metadata server, from `token-url`, or by Application Default Credentials.

use std::sync::Arc;

use nodeaddr_core::{Calls, CloudError, Context, ErrorKind, http, renewing::Renewing};
use reqwest::header::HeaderMap;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::{
    config::TokenSource,
    credentials::{IamToken, OAuthToken, Token},
    key_file::{self, KeyFile},
    metadata::MetadataServer,
};

pub struct Auth {
    source: TokenSource,
    pub server: MetadataServer,
    file: Option<Result<KeyFile, CloudError>>,
    headers: Renewing<HeaderMap>,
}

/// The way in which tokens are really obtained.
enum Login<'a> {
    Vm,
    File { file: Result<&'a KeyFile, CloudError> },
    Url { url: &'a Url, body: Option<&'a SecretString> },
}

impl Auth {
    /// `None` means that an error was reported to `context.config`.
    pub fn configure(context: &Context<'_>, source: TokenSource, server: MetadataServer) -> Option<Self> {
        let file = match source {
            TokenSource::ApplicationDefault => {
                KeyFile::find(context).map_err(|why| key_file::report(context, &why)).ok()?.map(Ok)
            }
            // A VM never uses the file, so a broken one is reported only by the login that tries it.
            TokenSource::Unset => {
                KeyFile::find(context).map_err(|why| CloudError::new(ErrorKind::Denied, why)).transpose()
            }
            TokenSource::Url { .. } => None,
        };
        Some(Self { source, server, file, headers: Renewing::default() })
    }

    async fn login(&self) -> Login<'_> {
        match (&self.source, &self.file) {
            (TokenSource::Url { url, body }, _) => Login::Url { url, body: body.as_ref() },
            // Also the last step of Application Default Credentials, here without a proxy in the way.
            (_, None) => Login::Vm,
            (TokenSource::Unset, Some(_)) if self.server.exists().await => Login::Vm,
            (_, Some(file)) => Login::File { file: file.as_ref().map_err(Clone::clone) },
        }
    }

    pub async fn describe(&self) -> &'static str {
        match self.login().await {
            Login::Vm => "the VM's service account",
            Login::File { .. } => "Application Default Credentials",
            Login::Url { .. } => "a token from token-url",
        }
    }

    /// The endpoint at which the credentials file is valid, if that is what is used.
    pub async fn endpoint_of_file(&self) -> Result<Option<&Url>, CloudError> {
        match self.login().await {
            Login::File { file } => Ok(Some(&file?.endpoint)),
            Login::Vm | Login::Url { .. } => Ok(None),
        }
    }

    /// The VM's access scopes, one to a line, if its own token is what is used.
    pub async fn access_scopes(&self, calls: &Calls) -> Result<Option<String>, CloudError> {
        match self.login().await {
            Login::Vm => self.server.get_optional("instance/service-accounts/default/scopes", calls).await,
            Login::File { .. } | Login::Url { .. } => Ok(None),
        }
    }

    pub async fn headers(&self, http: &reqwest::Client, calls: &Calls) -> Result<Arc<HeaderMap>, CloudError> {
        let fetch = || async {
            match self.login().await {
                Login::Vm => vm_token(&self.server, calls).await,
                Login::File { file } => calls.run_now("login", file?.credentials.token(http)).await,
                Login::Url { url, body } => {
                    let (vm, _) = vm_token(&self.server, calls).await?;
                    calls.run_now("login", url_token(http, url, body, vm)).await
                }
            }
        };
        self.headers.get(fetch).await
    }

    pub fn discard(&self, refused: &Arc<HeaderMap>) {
        self.headers.discard(refused);
    }
}

async fn vm_token(server: &MetadataServer, calls: &Calls) -> Result<Token, CloudError> {
    let reply = server.get("instance/service-accounts/default/token", calls).await;
    http::parse_json::<OAuthToken>(reply.map_err(|error| error.during("the VM's token"))?.as_bytes())?.token()
}

async fn url_token(
    client: &reqwest::Client,
    url: &Url,
    body: Option<&SecretString>,
    vm: HeaderMap,
) -> Result<Token, CloudError> {
    let body = body.map(|body| body.expose_secret()).unwrap_or_default();
    let request = client.post(url.clone()).headers(vm).body(body.to_owned());
    http::send_hiding(request, &[body]).await?.success()?.json::<IamToken>()?.token()
}
