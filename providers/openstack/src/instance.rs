//! From a server and its ports to an [`Instance`]. No I/O.

use std::net::IpAddr;

use indexmap::IndexMap;
use nodeaddr_core::{Address, AddressKind, Gaps, Instance, InstanceType, Interface, Role, is_label_value};

use crate::{
    neutron::{Port, Wiring},
    nova::Server,
    provider_id::{self, ProviderId},
};

// The classes of interface, best first.
const ACCESS: u32 = 0;
pub const ATTACHED: u32 = 1;
const UNLISTED: u32 = 2;
const SUBPORT: u32 = 3;

/// The settings that decide how a server is reported.
#[derive(Debug, Default)]
pub struct Mapping {
    pub region: Option<String>,
    pub regional_provider_id: bool,
    pub public_networks: Vec<String>,
    pub internal_networks: Vec<String>,
    pub ipv6_disabled: bool,
    pub keep_tags: bool,
}

impl Mapping {
    pub fn uses_network_names(&self) -> bool {
        !self.public_networks.is_empty() || !self.internal_networks.is_empty()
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

    /// `flavor` is `None` while the flavor's name is not known, and `Some(None)` if it has none.
    pub fn instance(&self, server: &Server, wiring: &Wiring, flavor: Option<Option<String>>) -> Instance {
        let (mut addresses, public_slot) = self.port_addresses(server, wiring);
        let access = Interface::new((ACCESS, 0), "access IP");
        for value in [&server.access_ipv4, &server.access_ipv6].into_iter().flatten().filter(|value| !value.is_empty())
        {
            let mut address = Address::new(AddressKind::ExternalIP, value, &access, Role::Plain);
            address.excluded_by =
                addresses.iter().find(|fixed| fixed.ip() == address.ip()).and_then(|fixed| fixed.excluded_by);
            addresses.push(address);
        }
        let metadata = || server.metadata.iter().flatten();
        addresses.extend(metadata().find(|(key, _)| *key == "hostname").map(|(_, name)| hostname(name)));

        let cache_empty = server.entries().next().is_none();
        let gaps =
            Gaps { external_ips: cache_empty, interface_order: cache_empty && wiring.ports_of(&server.id).len() > 1 };
        let embedded = server.flavor.as_ref().and_then(|flavor| flavor.name.clone());
        let flavor = embedded.map(Some).or(flavor);
        Instance {
            account: server
                .tenant_id
                .as_ref()
                .map(|project| format!("{project}/{}", self.region.as_deref().unwrap_or_default())),
            stopped: matches!(server.status.as_str(), "SHUTOFF" | "SHELVED" | "SHELVED_OFFLOADED"),
            gaps,
            labels_pending: flavor.is_none() && server.flavor_id().is_some(),
            instance_type: match flavor {
                Some(Some(name)) if is_label_value(&name) => Some(InstanceType::Named(name)),
                Some(Some(_)) => server.flavor_id().map(|id| InstanceType::Named(id.into())),
                Some(None) => server.flavor_id().map(|id| InstanceType::Fallback(id.into())),
                None => None,
            },
            tags: metadata().filter(|_| self.keep_tags).map(|(key, value)| (key.clone(), value.clone())).collect(),
            public_slot: public_slot.filter(|_| self.keep_tags && !gaps.interface_order),
            ..self.base(&server.id, server.zone.as_deref(), addresses)
        }
    }

    /// The fixed and floating IPs, and the first place that could take a floating IP.
    fn port_addresses(&self, server: &Server, wiring: &Wiring) -> (Vec<Address>, Option<String>) {
        let ports = wiring.ports_of(&server.id);
        let mut addresses = Vec::new();
        // Attachment order is the first appearance of each MAC.
        let mut attached: IndexMap<String, (&str, Interface)> = IndexMap::new();
        for (network, entry) in server.entries() {
            let (mac, rank) = (entry.mac.as_deref().unwrap_or(network).to_ascii_lowercase(), attached.len() as u32);
            // Nova's copy can lag, so Neutron decides for each port that it shows.
            let in_neutron = ports.iter().any(|port| port.mac_address.eq_ignore_ascii_case(&mac));
            let (_, interface) =
                attached.entry(mac).or_insert_with(|| (network, Interface::new((ATTACHED, rank), network)));
            if entry.kind.as_deref() == Some("floating") {
                addresses.push(Address::new(AddressKind::ExternalIP, &entry.addr, interface, Role::Plain));
            } else if !in_neutron {
                addresses.push(self.fixed(&entry.addr, network, interface));
            }
        }

        let subports: Vec<_> = wiring.subports_of(&server.id).collect();
        let mut own: Vec<_> =
            ports.iter().filter(|port| subports.iter().all(|subport| subport.id != port.id)).collect();
        own.sort_by_key(|port| &port.id);
        let network_of = |port: &Port| wiring.network_names.get(&port.network_id).map_or("", String::as_str);
        let mut slots = Vec::new();
        for (port, index) in own.into_iter().zip(0..) {
            let listed = attached.get(&port.mac_address.to_ascii_lowercase()).cloned();
            let (network, interface) = listed
                .unwrap_or_else(|| (network_of(port), Interface::new((UNLISTED, index), &format!("port {}", port.id))));
            for fixed in &port.fixed_ips {
                let address = self.fixed(&fixed.ip_address, network, &interface);
                if let (AddressKind::InternalIP, None, Some(IpAddr::V4(ip))) =
                    (address.kind, address.excluded_by, address.ip())
                {
                    slots.push((interface.rank, ip, &port.id));
                }
                addresses.push(address);
            }
        }
        for port in subports {
            let interface = Interface::new((SUBPORT, 0), &format!("subport {}", port.id));
            addresses
                .extend(port.fixed_ips.iter().map(|fixed| self.fixed(&fixed.ip_address, network_of(port), &interface)));
        }
        (addresses, slots.into_iter().min().map(|(_, ip, port)| format!("{port}/{ip}")))
    }

    fn fixed(&self, ip: &str, network: &str, interface: &Interface) -> Address {
        let named_in = |names: &[String]| names.iter().any(|name| name == network);
        if named_in(&self.public_networks) {
            return Address::new(AddressKind::ExternalIP, ip, interface, Role::Plain);
        }
        let excluded = !self.internal_networks.is_empty() && !named_in(&self.internal_networks);
        Address {
            excluded_by: excluded.then_some("internal-network-name"),
            ..Address::new(AddressKind::InternalIP, ip, interface, Role::Plain)
        }
    }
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

    fn port(id: &str, ips: &[&str]) -> Port {
        let fixed_ips: Vec<_> = ips.iter().map(|ip| json!({ "ip_address": ip })).collect();
        serde_json::from_value(json!({ "id": id, "mac_address": id, "fixed_ips": fixed_ips })).unwrap()
    }

    fn instance(addresses: serde_json::Value, ports: Vec<Port>) -> Instance {
        let server = serde_json::from_value(json!({ "id": "s", "addresses": addresses })).unwrap();
        Mapping::default().instance(&server, &Wiring { ports: [("s".into(), ports)].into(), ..Wiring::default() }, None)
    }

    fn ranked(instance: Instance) -> Vec<((u32, u32), String)> {
        let mut ranked: Vec<_> =
            instance.addresses.into_iter().map(|address| (address.interface.rank, address.value)).collect();
        ranked.sort();
        ranked
    }

    #[test]
    fn the_order_of_neutrons_reply_never_matters() {
        let nova = json!({ "net": [{ "addr": "10.0.0.9", "OS-EXT-IPS-MAC:mac_addr": "c" }] });
        let mut ports = vec![port("a", &["10.0.1.1", "fd00::1"]), port("b", &["10.0.2.1"]), port("c", &["10.0.0.9"])];
        let expected = ranked(instance(nova.clone(), ports.clone()));
        assert_eq!(expected[0].1, "10.0.0.9");
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            random.shuffle(&mut ports);
            ports.iter_mut().for_each(|port| random.shuffle(&mut port.fixed_ips));
            assert_eq!(ranked(instance(nova.clone(), ports.clone())), expected, "seed {seed}");
        }
    }

    #[test]
    fn neutron_corrects_novas_stale_copy() {
        let nova = json!({ "net": [{ "addr": "10.0.0.9", "OS-EXT-IPS-MAC:mac_addr": "a" }] });
        assert_eq!(ranked(instance(nova, vec![port("a", &["10.0.0.7"])])), [((ATTACHED, 0), "10.0.0.7".into())]);
    }

    #[test]
    fn an_empty_address_cache_leaves_gaps() {
        let gaps = instance(json!({}), vec![port("a", &["10.0.0.1"]), port("b", &["10.0.0.2"])]).gaps;
        assert_eq!(gaps, Gaps { external_ips: true, interface_order: true });
    }

    #[test]
    fn a_zone_cut_to_length_is_still_a_label() {
        assert_eq!(zone_label(&format!("{} b", "a".repeat(62))), "a".repeat(62));
    }
}
