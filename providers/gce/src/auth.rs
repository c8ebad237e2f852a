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

use crate::{config::TokenSource, metadata::MetadataServer};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
/// The library renews its own token, so its headers are asked for again well before any expiry.
const LIBRARY_HEADERS_KEPT_FOR: Duration = Duration::from_secs(30);

pub struct Auth {
    source: TokenSource,
    /// The domain that takes the place of `googleapis.com`.
    pub universe: Option<String>,
    headers: Renewing<HeaderMap>,
    library: Mutex<Option<Credentials>>,
}

impl Auth {
    pub fn configure(context: &Context<'_>, mut source: TokenSource) -> Result<Self, String> {
        let mut universe = None;
        if matches!(source, TokenSource::ApplicationDefault) {
            match credentials_file(context)? {
                Some(file) => universe = file.universe_domain,
                // The last step of Application Default Credentials, here without a proxy in the way.
                None => source = TokenSource::MetadataServer,
            }
        }
        Ok(Self { source, universe, headers: Renewing::default(), library: Mutex::default() })
    }

    pub fn describe(&self) -> &'static str {
        match self.source {
            TokenSource::MetadataServer => "the VM's service account",
            TokenSource::ApplicationDefault => "Application Default Credentials",
            TokenSource::Url { .. } => "a token from token-url",
        }
    }

    pub async fn headers(
        &self,
        http: &reqwest::Client,
        server: &MetadataServer,
        calls: &Calls,
    ) -> Result<Arc<HeaderMap>, CloudError> {
        let fetch = || async {
            match &self.source {
                TokenSource::MetadataServer => vm_token(server, calls).await,
                TokenSource::ApplicationDefault => calls.run_now("login", self.library_headers()).await,
                TokenSource::Url { url, body } => {
                    let (vm, _) = vm_token(server, calls).await?;
                    calls.run_now("login", url_token(http, url, body.as_ref(), vm)).await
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
            Err(error) if !error.is_transient() => {
                Err(CloudError::new(ErrorKind::Denied, "the credentials file gave no token; check its key"))
            }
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

fn credentials_file(context: &Context<'_>) -> Result<Option<CredentialsFile>, String> {
    let named = context.env("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from);
    let usual =
        context.env("HOME").map(|home| Path::new(home).join(".config/gcloud/application_default_credentials.json"));
    let Some(path) = named.as_ref().or(usual.as_ref()) else { return Ok(None) };
    match context.files.read(path) {
        Ok(bytes) => http::parse_json(&bytes)
            .map(Some)
            .map_err(|_| format!("{} is not a Google credentials file in UTF-8 JSON", path.display())),
        Err(_) if named.is_none() => Ok(None),
        Err(error) => Err(format!("GOOGLE_APPLICATION_CREDENTIALS: cannot read {}: {error}", path.display())),
    }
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
    let body = body.map(|body| body.expose_secret().to_owned()).unwrap_or_default();
    let token: Token = http::send(client.post(url.clone()).headers(vm).body(body)).await?.success()?.json()?;
    Ok((
        bearer(&token.access_token)?,
        token.expire_time.duration_since(Timestamp::now()).try_into().unwrap_or_default(),
    ))
}
