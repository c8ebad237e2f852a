//! Access tokens: from the metadata server, from `token-url`, or by Application Default Credentials.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use google_cloud_auth::credentials::{Builder, CacheableResource, Credentials};
use jiff::Timestamp;
use nodeaddr_core::{Calls, CloudError, Context, ErrorKind, http, renewing::Renewing};
use parking_lot::Mutex;
use reqwest::header::{AUTHORIZATION, HeaderMap};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use url::Url;

use crate::{config::TokenSource, endpoint, metadata::MetadataServer};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
/// The library renews its own token, so its headers are asked for again well before any expiry.
const LIBRARY_HEADERS_KEPT_FOR: Duration = Duration::from_secs(30);

pub struct Auth {
    source: TokenSource,
    pub server: MetadataServer,
    /// The endpoint of the credentials file's universe. `None` if there is no such file.
    file_endpoint: Option<Url>,
    headers: Renewing<HeaderMap>,
    library: Mutex<Option<Credentials>>,
}

/// The way in which tokens are really obtained.
enum Login<'a> {
    Vm,
    File { endpoint: &'a Url },
    Url { url: &'a Url, body: Option<&'a SecretString> },
}

impl Auth {
    pub fn configure(context: &Context<'_>, source: TokenSource, server: MetadataServer) -> Result<Self, String> {
        let file_endpoint = match source {
            TokenSource::ApplicationDefault => read_credentials_file(context)?,
            // A VM never uses the file, so a broken one is reported only by the login that tries it.
            TokenSource::Unset => read_credentials_file(context).unwrap_or_else(|_| endpoint::of_universe(None)),
            TokenSource::Url { .. } => None,
        };
        Ok(Self { source, server, file_endpoint, headers: Renewing::default(), library: Mutex::default() })
    }

    async fn login(&self) -> Login<'_> {
        match (&self.source, &self.file_endpoint) {
            (TokenSource::Url { url, body }, _) => Login::Url { url, body: body.as_ref() },
            // Also the last step of Application Default Credentials, here without a proxy in the way.
            (_, None) => Login::Vm,
            (TokenSource::Unset, Some(_)) if self.server.exists().await => Login::Vm,
            (_, Some(endpoint)) => Login::File { endpoint },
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
    pub async fn endpoint_of_file(&self) -> Option<&Url> {
        match self.login().await {
            Login::File { endpoint } => Some(endpoint),
            Login::Vm | Login::Url { .. } => None,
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
                Login::File { .. } => calls.run_now("login", self.library_headers()).await,
                Login::Url { url, body } => {
                    let (vm, _) = vm_token(&self.server, calls).await?;
                    calls.run_now("login", url_token(http, url, body, vm)).await
                }
            }
        };
        self.headers.get(fetch).await
    }

    pub async fn discard(&self, refused: &Arc<HeaderMap>) {
        self.headers.discard(refused).await;
        self.library.lock().take();
    }

    async fn library_headers(&self) -> Result<(HeaderMap, Duration), CloudError> {
        // Taken out while in use: after a permanent error or a hang the library never tries again.
        let kept = self.library.lock().take();
        let credentials = kept.map_or_else(|| Builder::default().with_scopes([SCOPE]).build(), Ok);
        // The library's own messages can quote the file or the token service's reply.
        let credentials = credentials.map_err(|_| {
            CloudError::new(ErrorKind::Denied, "the credentials file is incomplete or of an unknown type")
        })?;
        match credentials.headers(Default::default()).await {
            Ok(CacheableResource::New { data, .. }) => {
                *self.library.lock() = Some(credentials);
                Ok((data, LIBRARY_HEADERS_KEPT_FOR))
            }
            Err(error) if !error.is_transient() => Err(CloudError::new(
                ErrorKind::Denied,
                "the credentials file gave no token; check its key, or run `gcloud auth application-default login` again",
            )),
            _ => Err(CloudError::new(
                ErrorKind::Unavailable,
                "the token service of the credentials file cannot be reached",
            )),
        }
    }
}

#[derive(Deserialize)]
struct CredentialsFile {
    #[serde(rename = "type")]
    _kind: String,
    universe_domain: Option<String>,
}

/// Finds the file of Application Default Credentials, and gives the endpoint of its universe.
fn read_credentials_file(context: &Context<'_>) -> Result<Option<Url>, String> {
    let named = context.env("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from);
    let usual =
        context.env("HOME").map(|home| Path::new(home).join(".config/gcloud/application_default_credentials.json"));
    let Some(path) = named.as_ref().or(usual.as_ref()) else { return Ok(None) };
    let bytes = match context.files.read(path) {
        Ok(bytes) => bytes,
        Err(_) if named.is_none() => return Ok(None),
        Err(error) => return Err(format!("GOOGLE_APPLICATION_CREDENTIALS: cannot read {}: {error}", path.display())),
    };
    let file: CredentialsFile = http::parse_json(&bytes)
        .map_err(|_| format!("{} is not a Google credentials file in UTF-8 JSON", path.display()))?;
    let endpoint = endpoint::of_universe(file.universe_domain.as_deref());
    Ok(Some(endpoint.ok_or("the credentials file's universe_domain is not a domain")?))
}

fn bearer(token: &str) -> Result<HeaderMap, CloudError> {
    Ok(HeaderMap::from_iter([(AUTHORIZATION, http::secret_header(&format!("Bearer {token}"))?)]))
}

async fn vm_token(server: &MetadataServer, calls: &Calls) -> Result<(HeaderMap, Duration), CloudError> {
    #[derive(Deserialize)]
    struct Token {
        access_token: String,
        expires_in: u64,
    }
    let reply = server.get("instance/service-accounts/default/token", calls).await;
    let token: Token = http::parse_json(reply.map_err(|error| error.during("the VM's token"))?.as_bytes())?;
    Ok((bearer(&token.access_token)?, Duration::from_secs(token.expires_in)))
}

async fn url_token(
    client: &reqwest::Client,
    url: &Url,
    body: Option<&SecretString>,
    vm: HeaderMap,
) -> Result<(HeaderMap, Duration), CloudError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Token {
        access_token: String,
        expire_time: Timestamp,
    }
    let body = body.map(|body| body.expose_secret()).unwrap_or_default();
    let request = client.post(url.clone()).headers(vm).body(body.to_owned());
    let token: Token = http::send_hiding(request, &[body]).await?.success()?.json()?;
    let lifetime = token.expire_time.duration_since(Timestamp::now()).try_into().unwrap_or_default();
    Ok((bearer(&token.access_token)?, lifetime))
}
