//! Reading ports, networks and floating IPs, many at a time.

use nodeaddr_core::{
    Calls, CloudError, ErrorKind,
    batch::{BatchSize, Pages},
};
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    client::Client,
    keystone::Session,
    paging::{Link, next_marker},
};

/// The objects that are accepted for each value of a filter, such as the ports of one server.
const ITEMS_PER_FILTER: usize = 100;
/// On top of those, for the odd server with very many.
const SPARE_ITEMS: usize = 1000;
/// The objects that are accepted in a list of the whole project.
const MAX_ITEMS: usize = 50_000;
/// Neutron has no page size of its own by default.
const ITEMS_PER_PAGE: &str = "1000";

/// A Neutron collection, trimmed to the fields that are read.
pub trait Resource: DeserializeOwned {
    const COLLECTION: &str;
    const OPERATION: &str;
    const FIELDS: &[&str];
    /// It comes with a plugin that a cloud may lack.
    const IS_OPTIONAL: bool = false;
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Port {
    pub id: String,
    #[serde(default)]
    pub device_id: String,
    #[serde(default)]
    pub network_id: String,
    #[serde(default)]
    pub mac_address: String,
    pub fixed_ips: Vec<FixedIp>,
    pub trunk_details: Option<Trunk>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct FixedIp {
    pub ip_address: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Trunk {
    #[serde(default)]
    sub_ports: Vec<SubPort>,
}

#[derive(Clone, Debug, Deserialize)]
struct SubPort {
    port_id: String,
}

impl Port {
    pub fn ips(&self) -> impl Iterator<Item = &str> {
        self.fixed_ips.iter().map(|fixed| fixed.ip_address.as_str())
    }

    pub fn subport_ids(&self) -> impl Iterator<Item = &str> {
        self.trunk_details.iter().flat_map(|trunk| &trunk.sub_ports).map(|subport| subport.port_id.as_str())
    }
}

impl Resource for Port {
    const COLLECTION: &str = "ports";
    const OPERATION: &str = "list_ports";
    const FIELDS: &[&str] = &["id", "device_id", "network_id", "mac_address", "fixed_ips", "trunk_details"];
}

/// A [`Port`] with only what a look for changes compares.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct SlimPort(pub Port);

impl Resource for SlimPort {
    const COLLECTION: &str = "ports";
    const OPERATION: &str = "poll_ports";
    const FIELDS: &[&str] = &["id", "device_id", "fixed_ips", "trunk_details"];
}

#[derive(Deserialize)]
pub struct Network {
    pub id: String,
    pub name: String,
}

impl Resource for Network {
    const COLLECTION: &str = "networks";
    const OPERATION: &str = "list_networks";
    const FIELDS: &[&str] = &["id", "name"];
}

#[derive(Debug, Deserialize)]
pub struct FloatingIp {
    pub id: String,
    pub floating_ip_address: String,
    pub port_id: Option<String>,
    pub fixed_ip_address: Option<String>,
    pub router_id: Option<String>,
    pub revision_number: Option<u64>,
    #[serde(default)]
    pub tags: Vec<String>,
}

impl Resource for FloatingIp {
    const COLLECTION: &str = "floatingips";
    const OPERATION: &str = "list_floating_ips";
    const IS_OPTIONAL: bool = true;
    const FIELDS: &[&str] =
        &["id", "floating_ip_address", "port_id", "fixed_ip_address", "router_id", "revision_number", "tags"];
}

/// Likewise for a [`FloatingIp`].
#[derive(Deserialize)]
#[serde(transparent)]
pub struct SlimFloatingIp(pub FloatingIp);

impl Resource for SlimFloatingIp {
    const COLLECTION: &str = "floatingips";
    const OPERATION: &str = "poll_floating_ips";
    const IS_OPTIONAL: bool = true;
    const FIELDS: &[&str] = &["id", "floating_ip_address", "port_id"];
}

#[derive(Deserialize)]
struct Page<T> {
    #[serde(rename = "ports", alias = "networks", alias = "floatingips")]
    items: Vec<T>,
    #[serde(default, rename = "ports_links", alias = "networks_links", alias = "floatingips_links")]
    links: Vec<Link>,
}

/// All pages of a collection. Repeats of one filter are alternatives; no filter lists everything.
pub async fn list<T: Resource>(client: &Client, calls: &Calls, filters: &[(&str, &str)]) -> Result<Vec<T>, CloudError> {
    let at_most = if filters.is_empty() { MAX_ITEMS } else { SPARE_ITEMS + filters.len() * ITEMS_PER_FILTER };
    let mut items = Vec::new();
    walk(client, calls, filters, at_most, |item| items.push(item)).await?;
    Ok(items)
}

/// Shows `visit` each object of the project, and holds one page at a time.
pub async fn visit_project<T: Resource>(
    client: &Client,
    calls: &Calls,
    visit: impl FnMut(T),
) -> Result<(), CloudError> {
    let session = client.session(calls).await?;
    let mut filters = vec![("limit", ITEMS_PER_PAGE)];
    // An administrator would otherwise get those of the whole cloud.
    filters.extend(session.project_id.as_deref().map(|id| ("project_id", id)));
    walk(client, calls, &filters, MAX_ITEMS, visit).await
}

async fn walk<T: Resource>(
    client: &Client,
    calls: &Calls,
    filters: &[(&str, &str)],
    at_most: usize,
    mut visit: impl FnMut(T),
) -> Result<(), CloudError> {
    let fields: Vec<_> = T::FIELDS.iter().map(|field| ("fields", field)).collect();
    let mut pages = Pages::for_at_most(at_most);
    let mut marker = None;
    loop {
        let request = |http: &reqwest::Client, at: &Session| {
            http.get(at.neutron(&[T::COLLECTION])).query(filters).query(&fields).query(&[("marker", &marker)])
        };
        let page: Page<T> = match client.call(calls, T::OPERATION, request, |reply| reply.json()).await {
            // A collection that is absent has no items. On a later page, it is the marker that is not found.
            Err(error) if T::IS_OPTIONAL && error.kind == ErrorKind::NotFound && marker.is_none() => return Ok(()),
            page => page?,
        };
        marker = pages.after(page.items.len(), next_marker(&page.links)?)?;
        page.items.into_iter().for_each(&mut visit);
        if marker.is_none() {
            return Ok(());
        }
    }
}

/// The objects whose `key` is one of `values`, in as many calls as the URL's length needs.
pub async fn select<T: Resource>(
    client: &Client,
    calls: &Calls,
    size: &BatchSize,
    key: &str,
    mut values: Vec<&str>,
) -> Result<Vec<T>, CloudError> {
    values.sort_unstable();
    values.dedup();
    let filters: Vec<_> = values.into_iter().map(|value| (key, value)).collect();
    let mut items = Vec::new();
    let mut rest = filters.as_slice();
    while !rest.is_empty() {
        let read = |count: usize| async move {
            let (batch, after) = rest.split_at(count.min(rest.len()));
            Ok((list::<T>(client, calls, batch).await?, after))
        };
        let (found, after) = size.page(rest.len(), read).await?;
        items.extend(found);
        rest = after;
    }
    Ok(items)
}
