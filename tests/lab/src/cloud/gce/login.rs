//! Google's token endpoints.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use super::replies::error_for_status;
use crate::cloud::SECRET;
use crate::cloud::http::{Answer, Reply, Request, text};
use crate::cloud::world::World;

pub const SERVICE_ACCOUNT: &str = "nodeaddr@demo-project.iam.gserviceaccount.com";

pub fn bearer(request: &Request) -> &str {
    request.header("authorization").trim_start_matches("Bearer ")
}

/// Whether a JWT claims to be from the lab's service account. The signature is not checked.
pub fn is_own_jwt(token: &str) -> bool {
    let claims = token.split('.').nth(1).and_then(|claims| BASE64_URL_SAFE_NO_PAD.decode(claims).ok());
    claims
        .and_then(|claims| serde_json::from_slice::<Value>(&claims).ok())
        .is_some_and(|claims| claims["iss"] == SERVICE_ACCOUNT)
}

pub fn access_token(world: &mut World, method: &str) -> Value {
    json!({"access_token": world.log_in(method, ""), "token_type": "Bearer",
        "expires_in": world.settings.token_lifetime.as_secs(),
        "issued_token_type": "urn:ietf:params:oauth:token-type:access_token"})
}

pub fn oauth_token(world: &mut World, request: &Request) -> Answer {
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
pub fn exchange_token(world: &mut World, request: &Request) -> Answer {
    if world.account_of(bearer(request)).is_none() || request.body != SECRET {
        return Err(error_for_status(401));
    }
    Ok(Reply::json(200, json!({"accessToken": world.log_in("token-url", ""), "expireTime": world.token_expiry()})))
}
