//! Reading ports, networks and floating IPs, many at a time.

use std::collections::HashMap;

use nodeaddr_core::{
    Calls, CloudError,
    batch::{BatchSize, Pages},
};
use serde::{Deserialize, de::DeserializeOwned};

use crate::client::{Client, Link, next_marker};

/// A Neutron collection, trimmed to the fields that are read.
pub trait Resource: DeserializeOwned {
    const COLLECTION: &str;
    const OPERATION: &str;
    const FIELDS: &[&str];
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
    pub fn subport_ids(&self) -> impl Iterator<Item = &str> {
        self.trunk_details.iter().flat_map(|trunk| &trunk.sub_ports).map(|subport| subport.port_id.as_str())
    }
}

impl Resource for Port {
    const COLLECTION: &str = "ports";
    const OPERATION: &str = "list_ports";
    const FIELDS: &[&str] = &["id", "device_id", "network_id", "mac_address", "fixed_ips", "trunk_details"];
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

#[derive(Deserialize)]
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
    const FIELDS: &[&str] =
        &["id", "floating_ip_address", "port_id", "fixed_ip_address", "router_id", "revision_number", "tags"];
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
    let fields: Vec<_> = T::FIELDS.iter().map(|field| ("fields", field)).collect();
    let (mut items, mut pages, mut marker) = (Vec::new(), Pages::default(), None);
    loop {
        let request = |http: &reqwest::Client, at: &crate::client::Session| {
            http.get(at.neutron(&[T::COLLECTION])).query(filters).query(&fields).query(&[("marker", &marker)])
        };
        let page: Page<T> = client.call(calls, T::OPERATION, request, |reply| reply.json()).await?;
        items.extend(page.items);
        marker = pages.next(next_marker(&page.links)?)?;
        if marker.is_none() {
            return Ok(items);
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
    let (mut items, mut rest) = (Vec::new(), filters.as_slice());
    while !rest.is_empty() {
        let read =
            |count: usize| async move { Ok((list(client, calls, &rest[..count.min(rest.len())]).await?, count)) };
        let (found, count): (Vec<T>, _) = size.page(rest.len(), read).await?;
        items.extend(found);
        rest = &rest[count.min(rest.len())..];
    }
    Ok(items)
}

/// What Neutron knows about a batch of servers.
#[derive(Debug, Default)]
pub struct Wiring {
    /// By server.
    pub ports: HashMap<String, Vec<Port>>,
    /// By port.
    pub subports: HashMap<String, Port>,
    /// By network. Filled only for ports that Nova does not list, and only when names matter.
    pub network_names: HashMap<String, String>,
}

impl Wiring {
    pub fn ports_of(&self, server: &str) -> &[Port] {
        self.ports.get(server).map_or(&[], Vec::as_slice)
    }

    /// A subport that no longer exists is left out.
    pub fn subports_of(&self, server: &str) -> impl Iterator<Item = &Port> {
        self.ports_of(server).iter().flat_map(Port::subport_ids).filter_map(|id| self.subports.get(id))
    }
}
