//! The local server, from the config drive or the metadata service.

use std::{collections::BTreeMap, io, path::PathBuf};

use async_trait::async_trait;
use nodeaddr_core::{
    Address, AddressKind, Calls, CloudError, Context, ErrorKind, Files, Gaps, Instance, InstanceType, Interface, Role,
    http, metadata::LocalInstance,
};
use reqwest::StatusCode;
use serde::Deserialize;
use url::Url;

use crate::instance::{ATTACHED, Mapping, hostname};

/// The keys of `[Metadata]` that only this source reads.
pub const KEYS: [&str; 3] = ["search-order", "config-drive-path", "service-url"];
const DEFAULT_SERVICE: &str = "http://169.254.169.254";
const DEFAULT_DRIVE: &str = "/mnt/config";
const META_DATA: &str = "openstack/latest/meta_data.json";
const NETWORK_DATA: &str = "openstack/latest/network_data.json";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    Drive,
    Service,
}

pub struct Metadata {
    search_order: Vec<Place>,
    drive: PathBuf,
    service: Url,
    http: reqwest::Client,
    mapping: Mapping,
}

#[derive(Deserialize)]
struct MetaData {
    uuid: String,
    availability_zone: Option<String>,
    meta: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NetworkData {
    links: Vec<Link>,
    networks: Vec<Network>,
}

#[derive(Deserialize)]
struct Link {
    id: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Network {
    r#type: String,
    link: String,
    ip_address: Option<String>,
}

/// The EC2-compatible items, which alone know the address on a DHCP network.
#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Ec2Items {
    local_ipv4: Option<String>,
    public_ipv4: Option<String>,
    instance_type: Option<String>,
}

fn parse_search_order(text: &str) -> Result<Vec<Place>, &'static str> {
    let place = |word: &str| match word.trim() {
        "configDrive" => Some(Place::Drive),
        "metadataService" => Some(Place::Service),
        _ => None,
    };
    let order: Option<Vec<_>> = text.split(',').map(place).collect();
    order.filter(|order| order.len() <= 2).ok_or("expected configDrive, metadataService, or both with a comma between")
}

impl Metadata {
    pub fn configure(context: &Context<'_>, mapping: Mapping) -> Option<Self> {
        let section = context.config.section("Metadata");
        Some(Self {
            search_order: section
                .parsed("search-order", parse_search_order)
                .unwrap_or(vec![Place::Drive, Place::Service]),
            drive: section.string("config-drive-path").unwrap_or(DEFAULT_DRIVE).into(),
            service: section.parsed("service-url", http::parse_endpoint).or(DEFAULT_SERVICE.parse().ok())?,
            http: http::metadata_client().map_err(|why| context.config.error(why)).ok()?,
            mapping,
        })
    }

    /// `None` means that the item is absent.
    async fn fetch(&self, place: Place, path: &str, calls: &Calls) -> Result<Option<Vec<u8>>, CloudError> {
        if place == Place::Service {
            let url = http::join(&self.service, &path.split('/').collect::<Vec<_>>());
            let call = async {
                let reply = http::send(self.http.get(url)).await?;
                Ok(if reply.status == StatusCode::NOT_FOUND { None } else { Some(reply.success()?.body) })
            };
            return calls.run_now("metadata", call).await;
        }
        let file = self.drive.join(path);
        let unreadable =
            |why: &dyn std::fmt::Display| CloudError::new(ErrorKind::Unavailable, format!("cannot read {path}: {why}"));
        let call = async {
            match tokio::task::spawn_blocking(move || Files::read_once(&file)).await.map_err(|why| unreadable(&why))? {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
                read => read.map(Some).map_err(|why| unreadable(&why)),
            }
        };
        calls.run_now("config_drive", call).await
    }

    async fn read_from(&self, place: Place, calls: &Calls) -> Result<Instance, CloudError> {
        let fetch = |path| self.fetch(place, path, calls);
        let Some(meta) = fetch(META_DATA).await? else {
            let missing = match place {
                Place::Drive => {
                    format!("no config drive is mounted at {}; see config-drive-path", self.drive.display())
                }
                Place::Service => "the metadata service has no meta_data.json".into(),
            };
            return Err(CloudError::new(ErrorKind::Unavailable, missing));
        };
        let networks = fetch(NETWORK_DATA).await?.map(|body| http::parse_json(&body)).transpose()?;
        let text = |body: Option<Vec<u8>>| body.map(|body| String::from_utf8_lossy(&body).trim().to_owned());
        let items = match place {
            Place::Drive => fetch("ec2/latest/meta-data.json")
                .await?
                .map(|body| http::parse_json(&body))
                .transpose()?
                .unwrap_or_default(),
            Place::Service => Ec2Items {
                local_ipv4: text(fetch("latest/meta-data/local-ipv4").await?),
                public_ipv4: text(fetch("latest/meta-data/public-ipv4").await?),
                instance_type: text(fetch("latest/meta-data/instance-type").await?),
            },
        };
        // The drive is written once, so it misses a floating IP that came later.
        let gaps = Gaps { external_ips: place == Place::Drive || items.local_ipv4.is_none(), ..Gaps::default() };
        let instance = instance(&self.mapping, http::parse_json(&meta)?, networks.unwrap_or_default(), items);
        if self.instance_id(&instance.provider_id).is_none() {
            return Err(CloudError::new(ErrorKind::BadReply, "meta_data.json has no valid uuid"));
        }
        Ok(Instance { gaps, ..instance })
    }
}

fn instance(mapping: &Mapping, meta: MetaData, data: NetworkData, items: Ec2Items) -> Instance {
    let interface = |network: &Network| {
        let rank = data.links.iter().position(|link| link.id == network.link).unwrap_or(data.links.len());
        Interface::new((ATTACHED, rank as u32), &network.link)
    };
    let mut addresses = Vec::new();
    for network in &data.networks {
        let ip = network.ip_address.as_deref().and_then(|text| text.split('/').next());
        addresses.extend(ip.map(|ip| Address::new(AddressKind::InternalIP, ip, &interface(network), Role::Plain)));
    }
    let dhcp = data.networks.iter().filter(|network| network.r#type == "ipv4_dhcp").map(interface).min();
    let dhcp = dhcp.unwrap_or_else(|| Interface::new((ATTACHED, 0), "local-ipv4"));
    for (kind, value) in [(AddressKind::InternalIP, items.local_ipv4), (AddressKind::ExternalIP, items.public_ipv4)] {
        let new = value.filter(|value| !value.is_empty() && addresses.iter().all(|known| known.value != *value));
        addresses.extend(new.map(|value| Address::new(kind, value, &dhcp, Role::Plain)));
    }
    addresses.extend(meta.meta.unwrap_or_default().get("hostname").map(|name| hostname(name)));
    Instance {
        instance_type: items.instance_type.map(InstanceType::Named),
        ..mapping.base(&meta.uuid, meta.availability_zone.as_deref(), addresses)
    }
}

#[async_trait]
impl LocalInstance for Metadata {
    async fn read(&self, initialized: bool, calls: &Calls) -> Result<Instance, CloudError> {
        let mut failures = Vec::new();
        let mut without_ip = None;
        for &place in &self.search_order {
            match self.read_from(place, calls).await {
                Ok(instance) if instance.addresses.iter().any(|address| address.ip().is_some()) => return Ok(instance),
                Ok(instance) => without_ip = Some(instance),
                // The drive may be stale: good enough for a new Node, but not to correct a running one.
                Err(error) if place == Place::Service && initialized => return Err(error),
                Err(error) => failures.push(error),
            }
        }
        let messages: Vec<_> = failures.iter().map(|error| error.message.as_str()).collect();
        let kind = failures.last().map_or(ErrorKind::Unavailable, |error| error.kind);
        without_ip.filter(|_| failures.is_empty()).ok_or_else(|| CloudError::new(kind, messages.join("; ")))
    }

    fn instance_id(&self, provider_id: &str) -> Option<String> {
        // The UUID alone settles it, and metadata knows no region to compare.
        crate::provider_id::parse(provider_id).map(|id| id.server.to_ascii_lowercase())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_service_is_the_link_local_address() {
        assert_eq!(http::parse_endpoint(DEFAULT_SERVICE).unwrap().host_str(), Some("169.254.169.254"));
    }

    #[test]
    fn the_search_order_is_exact() {
        assert_eq!(parse_search_order("metadataService, configDrive"), Ok(vec![Place::Service, Place::Drive]));
        assert!(parse_search_order("configdrive").is_err());
    }
}
