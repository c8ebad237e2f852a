//! Compute Engine v1, Google's token endpoints and the metadata server.

mod addresses;
mod fields;
mod instances;
mod metadata;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use regex_lite::Regex;
use serde_json::{Value, json};

pub(super) use self::addresses::{Operations, finish_due_operations};
use self::fields::Mask;
pub(super) use self::instances::describe;
use super::SECRET;
use super::http::{Answer, Reply, Request, Route, UNKNOWN_ROUTE, text, without_unset};
use super::world::World;

pub(super) const SERVICE_ACCOUNT: &str = "nodeaddr@demo-project.iam.gserviceaccount.com";
const PROJECT_NUMBER: &str = "123456789012";
const CREATED: &str = "2026-01-12T00:30:00.000-08:00";

pub(super) fn route(request: &Request) -> Route {
    let segments = request.segments();
    let in_project = match segments.as_slice() {
        ["computeMetadata", .., "token"] => return ("metadata.token", metadata::item),
        ["computeMetadata", ..] | [] => return ("metadata.item", metadata::item),
        ["oauth2", "token"] => return ("login", oauth_token),
        ["exchange"] => return ("login", exchange_token),
        ["compute", "v1", "projects", _, rest @ ..] => rest,
        _ => return UNKNOWN_ROUTE,
    };
    match (request.method.as_str(), in_project) {
        ("GET", []) => ("projects.get", get_project),
        ("GET", ["zones"]) => ("zones.list", list_zones),
        ("GET", ["zones", _, "instances"]) => ("instances.list", instances::list),
        ("GET", ["zones", _, "instances", _]) => ("instances.get", instances::get),
        ("POST", ["zones", _, "instances", _, "testIamPermissions"]) => {
            ("instances.testIamPermissions", instances::test_permissions)
        }
        ("POST", ["zones", _, "instances", _, "addAccessConfig"]) => {
            ("instances.addAccessConfig", addresses::change_access_config)
        }
        ("POST", ["zones", _, "instances", _, "deleteAccessConfig"]) => {
            ("instances.deleteAccessConfig", addresses::change_access_config)
        }
        ("GET", ["zones", _, "operations", _]) => ("zoneOperations.get", addresses::get_operation),
        ("POST", ["zones", _, "operations", _, "wait"]) => ("zoneOperations.wait", addresses::get_operation),
        ("GET", ["regions", _, "addresses"]) => ("addresses.list", addresses::list),
        ("GET", ["regions", _, "addresses", _]) => ("addresses.get", addresses::get),
        _ => UNKNOWN_ROUTE,
    }
}

pub(super) fn error_for_status(status: u16) -> Reply {
    match status {
        400 => error(400, "invalid", "Invalid value."),
        401 => error(401, "authError", "Request had invalid authentication credentials."),
        403 => error(403, "forbidden", "Required permission is missing for this resource."),
        404 => not_found("projects/unknown"),
        429 => error(403, "rateLimitExceeded", "Quota exceeded for quota metric 'Read requests'."),
        _ => error(status, "backendError", "Internal error. Please try again."),
    }
}

fn error(status: u16, reason: &str, message: &str) -> Reply {
    let detail = json!({"message": message, "domain": "global", "reason": reason});
    Reply::json(status, json!({"error": {"code": status, "message": message, "errors": [detail]}}))
}

fn not_found(resource: &str) -> Reply {
    error(404, "notFound", &format!("The resource '{resource}' was not found"))
}

/// The self link of a resource. It is a name only, and Google's own even at another endpoint.
fn link(project: &str, path: &str) -> String {
    format!("https://www.googleapis.com/compute/v1/projects/{project}/{path}")
}

fn bearer(request: &Request) -> &str {
    request.header("authorization").trim_start_matches("Bearer ")
}

/// Whether a JWT claims to be from the lab's service account. The signature is not checked.
fn is_own_jwt(token: &str) -> bool {
    let claims = token.split('.').nth(1).and_then(|claims| BASE64_URL_SAFE_NO_PAD.decode(claims).ok());
    claims
        .and_then(|claims| serde_json::from_slice::<Value>(&claims).ok())
        .is_some_and(|claims| claims["iss"] == SERVICE_ACCOUNT)
}

/// The ID of the project in the path, if the request's token is good.
fn project(world: &World, request: &Request) -> Result<&'static str, Reply> {
    if world.account_of(bearer(request)).is_none() && !is_own_jwt(bearer(request)) {
        return Err(error_for_status(401));
    }
    let named = request.segments()[3];
    let projects = [world.kind.account(), world.kind.other_account()];
    let known = projects.into_iter().find(|id| *id == named).or((named == PROJECT_NUMBER).then_some(projects[0]));
    known.ok_or_else(|| not_found(&format!("projects/{named}")))
}

fn access_token(world: &mut World, method: &str) -> Value {
    json!({"access_token": world.log_in(method, ""), "token_type": "Bearer",
        "expires_in": world.settings.token_lifetime.as_secs(),
        "issued_token_type": "urn:ietf:params:oauth:token-type:access_token"})
}

fn oauth_token(world: &mut World, request: &Request) -> Answer {
    let body = request.json();
    let field = |name| request.param(name).unwrap_or_else(|| text(&body[name]));
    let method = match ["refresh_token", "subject_token"].into_iter().find(|name| field(name) == SECRET) {
        Some(method) => method,
        None if is_own_jwt(field("assertion")) => "assertion",
        None => return Err(Reply::json(400, json!({"error": "invalid_grant"}))),
    };
    Ok(Reply::json(200, access_token(world, method)))
}

/// The `token-url` of gce.conf, which trades the VM's own token for another.
fn exchange_token(world: &mut World, request: &Request) -> Answer {
    if world.account_of(bearer(request)).is_none() || request.body != SECRET {
        return Err(error_for_status(401));
    }
    Ok(Reply::json(200, json!({"accessToken": world.log_in("token-url", ""), "expireTime": world.token_expiry()})))
}

/// Replies with the part of `object` that the request's `fields` asks for.
fn reply(request: &Request, object: Value) -> Answer {
    Ok(Reply::json(200, Mask::of(request).apply(without_unset(object))))
}

/// A filter in the regex dialect, such as `name eq "a|b"`.
struct Filter<'a> {
    field: &'a str,
    matches: Box<dyn Fn(&str) -> bool>,
}

impl<'a> Filter<'a> {
    fn of(request: &'a Request) -> Result<Option<Self>, Reply> {
        let Some(filter) = request.param("filter").filter(|filter| !filter.is_empty()) else {
            return Ok(None);
        };
        let invalid = || error(400, "invalid", &format!("Invalid value for field 'filter': '{filter}'."));
        let (field, pattern) = filter.split_once(" eq ").ok_or_else(invalid)?;
        let pattern = pattern.trim_matches(['"', '\'']);
        let words = pattern.replace(r"\-", "-");
        // A set is much faster than a regex with hundreds of branches.
        let matches: Box<dyn Fn(&str) -> bool> = if words.chars().all(|c| c.is_ascii_alphanumeric() || "-|".contains(c))
        {
            let words: std::collections::HashSet<_> = words.split('|').map(str::to_owned).collect();
            Box::new(move |value| words.contains(value))
        } else {
            let pattern = Regex::new(&format!("^(?:{pattern})$")).map_err(|_| invalid())?;
            Box::new(move |value| pattern.is_match(value))
        };
        Ok(Some(Self { field, matches }))
    }
}

/// Cuts the requested page out of `all`, and gives the token of the next.
fn page<T>(world: &World, request: &Request, all: Vec<T>) -> Result<(Vec<T>, Option<String>), Reply> {
    let size = request.number("maxResults").filter(|&size| size > 0).unwrap_or(500);
    if size > 500 {
        return Err(error(400, "invalid", "Invalid value for field 'maxResults'. Must be at most 500."));
    }
    let start = request.number("pageToken").unwrap_or_default();
    let end = start + size.min(world.settings.page_size);
    let next = (end < all.len()).then(|| end.to_string());
    let mut page: Vec<_> = all.into_iter().take(end).skip(start).collect();
    world.disorder(&mut page);
    Ok((page, next))
}

fn list_reply(world: &World, request: &Request, kind: &str, mut all: Vec<Value>) -> Answer {
    if let Some(filter) = Filter::of(request)? {
        all.retain(|object| (filter.matches)(text(&object[filter.field])));
    }
    let (items, next) = page(world, request, all)?;
    reply(request, json!({"kind": kind, "items": items, "nextPageToken": next}))
}

fn get_project(world: &mut World, request: &Request) -> Answer {
    reply(request, json!({"kind": "compute#project", "id": PROJECT_NUMBER, "name": project(world, request)?}))
}

fn list_zones(world: &mut World, request: &Request) -> Answer {
    let project = project(world, request)?;
    let names = ["asia-east1-a"].into_iter().chain(world.kind.zones()).chain(["us-east4-c"]);
    let zones = names.map(|zone| {
        json!({"kind": "compute#zone", "name": zone, "status": "UP", "selfLink": link(project, &format!("zones/{zone}")),
            "region": link(project, &format!("regions/{}", &zone[..zone.len() - 2]))})
    });
    list_reply(world, request, "compute#zoneList", zones.collect())
}
