//! Authenticated calls to Nova and Neutron.

use std::time::Duration;

use jiff::Timestamp;
use nodeaddr_core::{
    Calls, CloudError, Context, ErrorKind,
    http::{self, Reply},
    renewing::Renewing,
};
use reqwest::{Certificate, Identity, RequestBuilder, StatusCode, header::HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use crate::{config::Global, login};

pub struct Client {
    http: reqwest::Client,
    tokens_url: Url,
    login_body: SecretString,
    region: Option<String>,
    interface: String,
    session: Renewing<Session>,
}

pub struct Session {
    token: HeaderValue,
    compute: Url,
    network: Url,
    /// Who is logged in to what, for people.
    pub identity: String,
}

impl Session {
    pub fn nova(&self, path: &[&str]) -> Url {
        http::join(&self.compute, path)
    }

    pub fn neutron(&self, path: &[&str]) -> Url {
        http::join(&self.network, path)
    }
}

impl Client {
    pub fn configure(context: &Context<'_>, global: &Global) -> Option<Self> {
        let section = context.config.section("Global");
        let auth_url =
            global.get("auth-url").ok_or("it is required: Keystone's address, in the file given by --cloud-config");
        let auth_url = auth_url.and_then(http::parse_endpoint).map_err(|why| section.error("auth-url", why));
        let login = login::request(global).map_err(|(key, why)| section.error(key, why));
        let http = http_client(context, global).map_err(|(key, why)| section.error(key, why));
        let interface = global.get("os-endpoint-type").unwrap_or("public");
        if !["public", "internal", "admin"].contains(&interface) {
            section.error("os-endpoint-type", "expected public, internal or admin");
        }
        Some(Self {
            http: http.ok()?,
            tokens_url: tokens_url(&auth_url.ok()?),
            login_body: login.ok()?.to_string().into(),
            region: global.get("region").map(str::to_owned),
            interface: interface.into(),
            session: Renewing::default(),
        })
    }

    pub async fn session(&self, calls: &Calls) -> Result<std::sync::Arc<Session>, CloudError> {
        self.session.get(|| calls.run_now("login", self.login())).await
    }

    /// Sends a request with the token, logging in again once if the token is refused.
    pub async fn call<T>(
        &self,
        calls: &Calls,
        operation: &'static str,
        request: impl Fn(&reqwest::Client, &Session) -> RequestBuilder,
        read: impl FnOnce(Reply) -> Result<T, CloudError>,
    ) -> Result<T, CloudError> {
        let send = async |session: &Session| {
            let request = request(&self.http, session).header("X-Auth-Token", session.token.clone());
            http::send(request.header("Accept", "application/json")).await
        };
        let call = async {
            let session = self.session(calls).await?;
            let mut reply = send(&session).await?;
            if reply.status == StatusCode::UNAUTHORIZED {
                self.session.discard(&session).await;
                reply = send(&*self.session(calls).await?).await?;
            }
            read(checked(reply)?)
        };
        calls.run(operation, call).await
    }

    async fn login(&self) -> Result<(Session, Duration), CloudError> {
        let request = self.http.post(self.tokens_url.clone()).header("Content-Type", "application/json");
        let reply = http::send(request.body(self.login_body.expose_secret().to_owned())).await?;
        if !reply.status.is_success() {
            // Keystone's own message can quote the request, secret included.
            let hint = "check auth-url and the credentials, project and domain in the cloud-config";
            return Err(reply.failure(reply.status.is_client_error().then_some(hint)));
        }
        let header = reply.headers.get("X-Subject-Token").and_then(|value| value.to_str().ok());
        let header = header.ok_or_else(|| CloudError::new(ErrorKind::BadReply, "the reply has no X-Subject-Token"))?;
        let token = reply.json::<TokenReply>()?.token;
        // Keystone's two times, so that a skewed local clock does not matter.
        let lifetime = token.expires_at.duration_since(token.issued_at.unwrap_or_else(Timestamp::now));
        let describe =
            |named: &Option<Named>| named.as_ref().map_or("none".into(), |it| format!("{} ({})", it.name, it.id));
        let session = Session {
            token: http::secret_header(header)?,
            compute: with_version(self.endpoint(&token.catalog, "compute")?, "v2.1"),
            network: with_version(self.endpoint(&token.catalog, "network")?, "v2.0"),
            identity: format!("user {}, project {}", describe(&token.user), describe(&token.project)),
        };
        Ok((session, lifetime.try_into().unwrap_or_default()))
    }

    fn endpoint(&self, catalog: &[Service], kind: &str) -> Result<Url, CloudError> {
        let offered = || catalog.iter().filter(|service| service.r#type == kind).flat_map(|service| &service.endpoints);
        let in_region = |endpoint: &Endpoint| {
            self.region.is_none() || endpoint.region == self.region || endpoint.region_id == self.region
        };
        let chosen = offered().find(|endpoint| endpoint.interface == self.interface && in_region(endpoint));
        let url = chosen.and_then(|endpoint| http::parse_endpoint(&endpoint.url).ok());
        url.ok_or_else(|| {
            let others: Vec<_> = offered().map(|it| format!("{} in {}", it.interface, it.region.as_deref().unwrap_or("?"))).collect();
            let message = format!(
                "the catalog has no {} {kind} endpoint in region {}, only [{}]; check region, os-endpoint-type and the project",
                self.interface,
                self.region.as_deref().unwrap_or("(any)"),
                others.join(", "),
            );
            CloudError::new(ErrorKind::Rejected, message)
        })
    }
}

fn tokens_url(auth_url: &Url) -> Url {
    let mut url = auth_url.clone();
    let root = auth_url.path().trim_end_matches('/').trim_end_matches("/v3").trim_end_matches("/v2.0");
    url.set_path(&format!("{root}/v3/auth/tokens"));
    url
}

fn with_version(url: Url, version: &str) -> Url {
    let versioned = url.path().split('/').any(|segment| segment == "v2" || segment.starts_with("v2."));
    if versioned { url } else { http::join(&url, &[version]) }
}

/// Turns an error reply into an error. Only the services' own shapes can mean "not found".
fn checked(reply: Reply) -> Result<Reply, CloudError> {
    if reply.status.is_success() {
        return Ok(reply);
    }
    let body: Value = reply.json().unwrap_or_default();
    let fault = body.as_object().and_then(|body| body.iter().next());
    let mut error = reply.failure(fault.and_then(|(_, fault)| fault["message"].as_str()));
    let own_shape = fault.is_some_and(|(name, _)| name == "itemNotFound" || name == "NeutronError");
    if reply.status == StatusCode::NOT_FOUND && own_shape {
        error.kind = ErrorKind::NotFound;
    }
    Err(error)
}

fn http_client(context: &Context<'_>, global: &Global) -> Result<reqwest::Client, (&'static str, String)> {
    let read =
        |key, path: &str| context.files.read(path).map_err(|error| (key, format!("cannot read {path}: {error}")));
    let mut builder = http::api_client();
    let roots = match (global.get("ca-file"), global.get("cafilecontents")) {
        (Some(path), _) => Some(("ca-file", read("ca-file", path)?)),
        (None, inline) => inline.map(|pem| ("cafilecontents", pem.into())),
    };
    if let Some((key, pem)) = roots {
        let roots = Certificate::from_pem_bundle(&pem).ok().filter(|roots| !roots.is_empty());
        builder = builder.tls_certs_only(roots.ok_or((key, "it holds no PEM certificate".into()))?);
    }
    if let (Some(cert), Some(key)) = (global.get("cert-file"), global.get("key-file")) {
        let pem = [read("cert-file", cert)?, read("key-file", key)?].join(&b'\n');
        let unusable = |_| ("cert-file", "it and key-file are not a PEM certificate and its key".into());
        builder = builder.identity(Identity::from_pem(&pem).map_err(unusable)?);
    }
    if global.get("tls-insecure") == Some("true") {
        context
            .config
            .section("Global")
            .warn("tls-insecure", "the cloud's certificates are not verified; prefer ca-file");
        builder = builder.tls_danger_accept_invalid_certs(true);
    }
    http::build(builder).map_err(|why| ("", why))
}

#[derive(Deserialize)]
struct TokenReply {
    token: Token,
}

#[derive(Deserialize)]
struct Token {
    issued_at: Option<Timestamp>,
    expires_at: Timestamp,
    user: Option<Named>,
    project: Option<Named>,
    #[serde(default)]
    catalog: Vec<Service>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    id: String,
    name: String,
}

#[derive(Deserialize)]
struct Service {
    r#type: String,
    #[serde(default)]
    endpoints: Vec<Endpoint>,
}

#[derive(Deserialize)]
struct Endpoint {
    interface: String,
    region: Option<String>,
    region_id: Option<String>,
    url: String,
}

/// An entry of `servers_links`, `ports_links` and the like.
#[derive(Deserialize)]
pub struct Link {
    rel: String,
    href: String,
}

/// The marker of the next page. The link's host is the operator's guess, so it is not followed.
pub fn next_marker(links: &[Link]) -> Result<Option<String>, CloudError> {
    let Some(next) = links.iter().find(|link| link.rel == "next") else { return Ok(None) };
    let query = next.href.split_once('?').unwrap_or_default().1;
    let marker = url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == "marker");
    let missing = || CloudError::new(ErrorKind::BadReply, "the link to the next page has no marker");
    Ok(Some(marker.ok_or_else(missing)?.1.into_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keystone_is_reached_at_v3_however_auth_url_ends() {
        for end in ["", "/", "/v3", "/v3/", "/v2.0"] {
            let url = Url::parse(&format!("https://keystone.test/identity{end}")).unwrap();
            assert_eq!(tokens_url(&url).path(), "/identity/v3/auth/tokens");
        }
    }
}
