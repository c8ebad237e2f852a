//! What Nova and Neutron do alike.

use serde_json::{Value, json};

use super::keystone;
use crate::cloud::http::{Reply, Request};
use crate::cloud::world::World;

pub const CREATED: &str = "2026-01-12T08:30:00Z";

/// The project of the request's token.
pub fn project(world: &World, request: &Request) -> Result<String, Reply> {
    world.account_of(request.header("x-auth-token")).ok_or_else(|| keystone::error(401))
}

/// The link to the page after `marker`. It keeps the filters.
pub fn next_link(world: &World, request: &Request, marker: &str) -> Value {
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(request.params.iter().filter(|(key, _)| key != "marker")).append_pair("marker", marker);
    json!([{"rel": "next", "href": format!("{}{}?{}", world.url, request.path(), query.finish())}])
}
