//! Authenticated calls to the Compute v1 API.

use std::{sync::Arc, time::Duration};

use nodeaddr_core::{
    Calls, CloudError, Context, ErrorKind,
    batch::{BatchSize, Pages},
    http::{self, Reply},
    renewing::Renewing,
};
use reqwest::{Method, StatusCode};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use url::Url;

use crate::{
    auth::Auth,
    config::Settings,
    instance::{FIELDS, Vm},
    metadata::MetadataServer,
    provider_id::region_of,
};

const MAX_RESULTS: usize = 500;
/// A zone that is added to the region is searched after this long.
const ZONES_KEPT_FOR: Duration = Duration::from_secs(3600);
/// A project whose ID may not be read goes by its number, but the refusal may be a passing one.
const PROJECT_NUMBER_KEPT_FOR: Duration = Duration::from_secs(60);

pub struct Compute {
    http: reqwest::Client,
    endpoint: Url,
    pub auth: Auth,
    server: MetadataServer,
    configured_project: Option<String>,
    configured_zone: Option<String>,
    multizone: bool,
    project: Renewing<String>,
    zones: Renewing<Vec<String>>,
    page_size: BatchSize,
}

/// A call on a path under the project.
pub struct Request<'a> {
    pub operation: &'static str,
    pub method: Method,
    pub path: &'a [&'a str],
    pub query: &'a [(&'a str, &'a str)],
    pub body: Option<Value>,
}

impl<'a> Request<'a> {
    pub fn get(operation: &'static str, path: &'a [&'a str], query: &'a [(&'a str, &'a str)]) -> Self {
        Self { operation, method: Method::GET, path, query, body: None }
    }
}

fn default_endpoint(universe: Option<&str>) -> String {
    format!("https://compute.{}/compute/v1/", universe.unwrap_or("googleapis.com"))
}

impl Compute {
    pub fn configure(context: &Context<'_>, settings: Settings, server: MetadataServer) -> Option<Self> {
        let report = |why: &str| context.config.error(why);
        let auth = Auth::configure(context, settings.tokens).map_err(|why| report(&why)).ok()?;
        let endpoint =
            settings.endpoint.map_or_else(|| http::parse_endpoint(&default_endpoint(auth.universe.as_deref())), Ok);
        Some(Self {
            http: http::build(http::api_client()).map_err(|why| report(&why)).ok()?,
            endpoint: endpoint.map_err(|_| report("the credentials file's universe_domain is not a domain")).ok()?,
            auth,
            server,
            configured_project: settings.project,
            configured_zone: settings.zone,
            multizone: settings.multizone,
            project: Renewing::default(),
            zones: Renewing::default(),
            page_size: BatchSize::new(10, MAX_RESULTS),
        })
    }

    /// The project's ID: configured or discovered, and looked up if given as a number.
    pub async fn project(&self, calls: &Calls) -> Result<Arc<String>, CloudError> {
        let find = || async {
            let mut project = match &self.configured_project {
                Some(project) => project.clone(),
                None => self
                    .server
                    .get("project/project-id", calls)
                    .await
                    .map_err(|error| error.during("project-id is not set"))?,
            };
            if project.chars().all(|c| c.is_ascii_digit()) {
                match self
                    .send::<Named>(&project, &Request::get("get_project", &[], &[("fields", "name")]), calls)
                    .await
                {
                    Ok(named) => project = named.name,
                    Err(error) if error.is_refusal() => return Ok((project, PROJECT_NUMBER_KEPT_FOR)),
                    Err(error) => return Err(error),
                }
            }
            Ok((project, Duration::MAX))
        };
        self.project.get(find).await
    }

    /// Whether a providerID's `project` is this one, by its ID or by the configured number.
    pub fn is_own(&self, id: &str, project: &str) -> bool {
        project == id || Some(project) == self.configured_project.as_deref()
    }

    /// The zones in which a Node is searched by name.
    pub async fn search_zones(&self, calls: &Calls) -> Result<Arc<Vec<String>>, CloudError> {
        let find = || async {
            let local = match &self.configured_zone {
                Some(zone) => zone.clone(),
                None => self.server.zone(calls).await.map_err(|error| error.during("local-zone is not set"))?,
            };
            let mut zones = vec![local.clone()];
            if self.multizone {
                // Filtered here, since a filtered list draws on a further quota.
                let all: Vec<Named> = self.list("list_zones", &["zones"], "name", None, calls).await?;
                zones.extend(
                    all.into_iter()
                        .map(|zone| zone.name)
                        .filter(|zone| *zone != local && region_of(zone) == region_of(&local)),
                );
            }
            Ok((zones, ZONES_KEPT_FOR))
        };
        self.zones.get(find).await
    }

    pub async fn call<T: DeserializeOwned>(&self, request: Request<'_>, calls: &Calls) -> Result<T, CloudError> {
        self.send(&self.project(calls).await?, &request, calls).await
    }

    async fn send<T: DeserializeOwned>(
        &self,
        project: &str,
        request: &Request<'_>,
        calls: &Calls,
    ) -> Result<T, CloudError> {
        let url = http::join(&http::join(&self.endpoint, &["projects", project]), request.path);
        let attempt = || async {
            let headers = self.auth.headers(&self.http, &self.server, calls).await?;
            let builder = self.http.request(request.method.clone(), url.clone()).headers((*headers).clone());
            let builder = builder.query(request.query).query(&[("prettyPrint", "false")]);
            let builder = match &request.body {
                Some(body) => builder.json(body),
                None if request.method == Method::POST => builder.header("Content-Length", 0),
                None => builder,
            };
            let reply = http::send(builder).await?;
            if reply.status == StatusCode::UNAUTHORIZED {
                self.auth.discard(&headers).await;
            }
            Ok::<_, CloudError>(reply)
        };
        let call = async {
            let mut reply = attempt().await?;
            if reply.status == StatusCode::UNAUTHORIZED {
                reply = attempt().await?;
            }
            if reply.status.is_success() { reply.json() } else { Err(failure(&reply, request.path)) }
        };
        calls.run(request.operation, call).await
    }

    /// A direct read. `None` is Compute's own "not found" about this very instance.
    pub async fn instance(&self, zone: &str, name: &str, calls: &Calls) -> Result<Option<Vm>, CloudError> {
        let path = ["zones", zone, "instances", name];
        match self.call::<Vm>(Request::get("get_instance", &path, &[("fields", FIELDS)]), calls).await {
            // The API also takes a numeric ID in the place of a name.
            Ok(vm) if vm.name != name => {
                Err(CloudError::new(ErrorKind::BadReply, format!("the reply for {name} is about {}", vm.name)))
            }
            Ok(vm) => Ok(Some(vm)),
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// All pages of a collection. A partial result is an error.
    pub async fn list<T: DeserializeOwned>(
        &self,
        operation: &'static str,
        path: &[&str],
        fields: &str,
        filter: Option<&str>,
        calls: &Calls,
    ) -> Result<Vec<T>, CloudError> {
        let fields = format!("nextPageToken,warning,items({fields})");
        let (mut items, mut pages, mut token) = (Vec::new(), Pages::default(), None::<String>);
        loop {
            let (fields, page_token) = (fields.as_str(), token.as_deref());
            let read = |size: usize| async move {
                let size = size.to_string();
                let query = [
                    ("fields", Some(fields)),
                    ("maxResults", Some(&size)),
                    ("filter", filter),
                    ("pageToken", page_token),
                ];
                let query: Vec<_> = query.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
                self.call::<Page<T>>(Request::get(operation, path, &query), calls).await
            };
            let page = self.page_size.page(MAX_RESULTS, read).await?;
            if let Some(Warning { code }) =
                page.warning.filter(|warning| ["UNREACHABLE", "PARTIAL_SUCCESS"].contains(&warning.code.as_str()))
            {
                return Err(CloudError::new(
                    ErrorKind::BadReply,
                    format!("{operation}: the result is partial ({code})"),
                ));
            }
            items.extend(page.items.into_iter().flatten());
            token = pages.next(page.next_page_token)?;
            if token.is_none() {
                return Ok(items);
            }
        }
    }
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<T> {
    items: Option<Vec<T>>,
    next_page_token: Option<String>,
    warning: Option<Warning>,
}

#[derive(Deserialize)]
struct Warning {
    #[serde(default)]
    code: String,
}

fn failure(reply: &Reply, path: &[&str]) -> CloudError {
    let body: Value = reply.json().unwrap_or_default();
    let message = body["error"]["message"].as_str();
    let mut error = reply.failure(message);
    // A wrong project or zone is "not found" too, so the message must name what was asked for.
    let subject = path[path.len().saturating_sub(2)..].join("/");
    let about_subject = message.unwrap_or_default().split(['\'', '"', ' ']).any(|word| word.ends_with(&subject));
    match body["error"]["errors"][0]["reason"].as_str().unwrap_or_default() {
        "rateLimitExceeded" | "userRateLimitExceeded" | "quotaExceeded" => error.kind = ErrorKind::Throttled,
        "notFound" if reply.status == StatusCode::NOT_FOUND => {
            error.kind = if about_subject { ErrorKind::NotFound } else { ErrorKind::Rejected }
        }
        "resourceNotReady" => error.kind = ErrorKind::Unavailable,
        _ => {}
    }
    error
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn kind(status: StatusCode, reason: &str, message: &str) -> ErrorKind {
        let body = json!({ "error": { "message": message, "errors": [{ "reason": reason }] } }).to_string().into();
        failure(&Reply { status, headers: Default::default(), body }, &["zones", "z", "instances", "a"]).kind
    }

    #[test]
    fn only_a_404_about_the_instance_means_not_found() {
        let missing = |name| kind(StatusCode::NOT_FOUND, "notFound", &format!("The resource '{name}' was not found"));
        assert_eq!(missing("projects/p/zones/z/instances/a"), ErrorKind::NotFound);
        assert_eq!(missing("projects/p"), ErrorKind::Rejected);
        assert_eq!(kind(StatusCode::NOT_FOUND, "", "instances/a"), ErrorKind::Unavailable);
    }

    #[test]
    fn a_403_is_throttling_or_a_missing_permission_by_its_reason() {
        assert_eq!(kind(StatusCode::FORBIDDEN, "rateLimitExceeded", ""), ErrorKind::Throttled);
        assert_eq!(kind(StatusCode::FORBIDDEN, "forbidden", ""), ErrorKind::Denied);
    }

    #[test]
    fn the_default_endpoint_is_googles() {
        assert_eq!(default_endpoint(None), "https://compute.googleapis.com/compute/v1/");
    }
}
