//! From a server and its ports to an [`Instance`] and its [`Facts`].

use std::net::IpAddr;

use nodeaddr_core::{
    Address, AddressKind, Context, Facts, Gaps, Instance, InstanceType, Interface, Power, Role, is_label_value,
    plain_text,
};

use super::{addresses::ServerAddresses, networks::NetworkFilter, ports::Ports};
use crate::{
    api::nova::Server,
    config::{global::Global, networking::Networking},
    provider_id::{self, ProviderId},
};

/// The settings that decide how a server is reported.
#[derive(Debug, Default)]
pub struct Mapping {
    pub networks: NetworkFilter,
    region: Option<String>,
    regional_provider_id: bool,
    ipv6_disabled: bool,
    keep_tags: bool,
}

impl Mapping {
    pub fn new(context: &Context<'_>, global: &Global, networking: &Networking) -> Self {
        Self {
            networks: NetworkFilter {
                public: networking.public_networks.clone(),
                internal: networking.internal_networks.clone(),
            },
            region: global.get("region").map(str::to_owned),
            regional_provider_id: context.env("OS_CCM_REGIONAL") == Some("true"),
            ipv6_disabled: networking.ipv6_disabled,
            keep_tags: context.pools,
        }
    }

    /// The server that a providerID names, or why that is none of this region's.
    pub fn server_id(&self, text: &str) -> Result<String, String> {
        let id = provider_id::parse(text)
            .ok_or_else(|| format!("the providerID {text} is not openstack:///UUID or openstack://REGION/UUID"))?;
        let region = self.region.as_deref().unwrap_or_default();
        if !id.region.is_empty() && id.region != region {
            return Err(format!("the providerID names the region {}, but `region` is \"{region}\"", id.region));
        }
        Ok(id.server.to_ascii_lowercase())
    }

    /// What the API and the metadata have in common.
    pub fn base(&self, id: &str, zone: Option<&str>, mut addresses: Vec<Address>) -> Instance {
        if self.ipv6_disabled {
            for address in addresses.iter_mut().filter(|address| address.ip().is_some_and(|ip| ip.is_ipv6())) {
                address.excluded_by = Some("ipv6-support-disabled");
            }
        }
        addresses.shrink_to_fit();
        let region = self.region.as_deref().filter(|_| self.regional_provider_id).unwrap_or_default();
        Instance {
            id: id.to_ascii_lowercase(),
            provider_id: ProviderId { region, server: id }.to_string(),
            addresses,
            zone: zone.map(zone_label),
            region: self.region.clone(),
            ..Instance::default()
        }
    }

    /// `flavor_name` is `None` while it is not known, and `Some(None)` if the flavor has none.
    pub fn instance(&self, server: &Server, ports: &Ports, flavor_name: Option<Option<String>>) -> (Instance, Facts) {
        let ServerAddresses { mut addresses, disputed, public_slot } =
            ServerAddresses::of(server, ports, &self.networks);
        let metadata = server.metadata.as_ref();
        addresses.extend(metadata.and_then(|metadata| metadata.get("hostname")).map(|name| hostname(name)));

        let cache_is_empty = server.entries().next().is_none();
        let gaps =
            Gaps { external_ips: cache_is_empty, interface_order: cache_is_empty && ports.of(&server.id).len() > 1 };
        let embedded_name = server.flavor.as_ref().and_then(|flavor| flavor.name.clone());
        let flavor_name = embedded_name.map(Some).or(flavor_name);
        let region = self.region.as_deref().unwrap_or_default();
        let mut instance = Instance {
            account: server.tenant_id.as_ref().map(|project| format!("{project}/{region}")),
            stopped: matches!(server.status.as_str(), "SHUTOFF" | "SHELVED" | "SHELVED_OFFLOADED"),
            gaps,
            labels_pending: flavor_name.is_none() && server.flavor_id().is_some(),
            instance_type: flavor_name.and_then(|name| instance_type(server, name)),
            public_slot: if gaps.interface_order { None } else { public_slot },
            ..self.base(&server.id, server.zone.as_deref(), addresses)
        };
        if self.keep_tags {
            instance.tags = metadata.cloned().unwrap_or_default().into_iter().collect();
        }
        (instance, facts(&server.status, disputed))
    }
}

fn instance_type(server: &Server, flavor_name: Option<String>) -> Option<InstanceType> {
    match flavor_name {
        Some(name) if is_label_value(&name) => Some(InstanceType::Named(name)),
        Some(_) => server.flavor_id().map(|id| InstanceType::Named(id.into())),
        None => server.flavor_id().map(|id| InstanceType::Fallback(id.into())),
    }
}

fn facts(status: &str, disputed: Vec<IpAddr>) -> Facts {
    let power = match status {
        "ACTIVE" | "PASSWORD" | "VERIFY_RESIZE" => Power::Running,
        "BUILD" | "REBOOT" | "HARD_REBOOT" | "REBUILD" | "RESCUE" | "RESIZE" | "REVERT_RESIZE" | "MIGRATING" => {
            Power::Changing
        }
        "SHUTOFF" | "SHELVED" | "SHELVED_OFFLOADED" | "SOFT_DELETED" => Power::Off,
        "PAUSED" | "SUSPENDED" => Power::Suspended,
        "ERROR" => Power::Failed,
        _ => Power::Unknown,
    };
    let mut facts = Facts::new(power, plain_text(status, 40));
    facts.disputed = disputed;
    facts
}

pub fn hostname(name: &str) -> Address {
    Address::new(AddressKind::Hostname, name, &Interface::default(), Role::Plain)
}

/// Each run of characters that a label cannot hold becomes one `-`.
fn zone_label(zone: &str) -> String {
    let words: Vec<_> = zone
        .split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c))
        .filter(|word| !word.is_empty())
        .collect();
    let cut: String = words.join("-").trim_start_matches(['-', '_', '.']).chars().take(63).collect();
    cut.trim_end_matches(['-', '_', '.']).into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::neutron::Port;

    #[test]
    fn an_empty_address_cache_leaves_gaps() {
        let server = serde_json::from_value(json!({ "id": "s", "addresses": {} })).unwrap();
        let ports = Ports { by_server: [("s".into(), vec![Port::default(); 2])].into(), ..Ports::default() };
        let (instance, _) = Mapping::default().instance(&server, &ports, None);
        assert_eq!(instance.gaps, Gaps { external_ips: true, interface_order: true });
    }

    #[test]
    fn novas_status_comes_with_its_meaning() {
        for (status, power) in [
            ("ACTIVE", Power::Running),
            ("MIGRATING", Power::Changing),
            ("SHUTOFF", Power::Off),
            ("SUSPENDED", Power::Suspended),
            ("ERROR", Power::Failed),
            ("UNKNOWN", Power::Unknown),
        ] {
            let server = Server { status: status.into(), ..Server::default() };
            assert_eq!(Mapping::default().instance(&server, &Ports::default(), None).1, Facts::new(power, status));
        }
    }

    #[test]
    fn a_zone_cut_to_length_is_still_a_label() {
        assert_eq!(zone_label(&format!("{} b", "a".repeat(62))), "a".repeat(62));
    }
}
