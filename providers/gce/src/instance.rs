//! From a Compute Engine instance to an [`Instance`]. No I/O.

use std::collections::BTreeMap;

use nodeaddr_core::{Address, AddressKind, Instance, InstanceType, Interface, Role};
use serde::Deserialize;

use crate::provider_id::{ProviderId, region_of};

/// The mask that trims a reply to what [`Vm`] reads.
pub const FIELDS: &str = "id,name,status,machineType,labels,\
                          networkInterfaces(name,networkIP,ipv6Address,ipv6AccessType,accessConfigs(name,natIP,networkTier),ipv6AccessConfigs(externalIpv6))";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Vm {
    pub id: Option<String>,
    pub name: String,
    #[serde(default)]
    pub status: String,
    pub machine_type: Option<String>,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    #[serde(default)]
    pub network_interfaces: Vec<Nic>,
}

/// An interface, in the API's spelling or in the metadata server's.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Nic {
    pub name: String,
    #[serde(rename = "networkIP", alias = "ip")]
    network_ip: Option<String>,
    ipv6_address: Option<String>,
    ipv6s: Vec<String>,
    ipv6_access_type: Option<String>,
    pub access_configs: Vec<AccessConfig>,
    ipv6_access_configs: Vec<AccessConfig>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AccessConfig {
    pub name: String,
    #[serde(rename = "natIP", alias = "externalIp")]
    pub nat_ip: Option<String>,
    external_ipv6: Option<String>,
}

pub fn last_segment(url: &str) -> &str {
    url.rsplit('/').next().unwrap_or(url)
}

impl Nic {
    /// `nic2` is (2, 0), and the dynamic interface `nic2.15` is (2, 15).
    fn rank(&self) -> Option<(u32, u32)> {
        let number = self.name.strip_prefix("nic")?;
        let (parent, vlan) = number.split_once('.').unwrap_or((number, "0"));
        Some((parent.parse().ok()?, vlan.parse().ok()?))
    }

    /// A public IPv6 address is an InternalIP too, since it may be the interface's only one.
    fn ipv6(&self) -> Option<&str> {
        let external = self.ipv6_access_configs.iter().filter_map(|config| config.external_ipv6.as_deref()).next_back();
        let internal =
            self.ipv6_address.as_deref().filter(|ip| !ip.is_empty()).or(self.ipv6s.first().map(String::as_str));
        internal
            .or(external.filter(|_| self.ipv6_access_type.as_deref() == Some("EXTERNAL")))
            .and_then(|ip| ip.split('/').next())
    }
}

impl Vm {
    pub fn primary_nic(&self) -> Option<&Nic> {
        self.network_interfaces.iter().min_by_key(|nic| nic.rank())
    }

    pub fn to_instance(&self, project: &str, zone: &str, keep_tags: bool) -> Instance {
        let mut addresses = Vec::new();
        for (nic, index) in self.network_interfaces.iter().zip(0..) {
            let rank = nic.rank().unwrap_or((index, 0));
            let interface =
                Interface::new(rank, &if nic.name.is_empty() { format!("nic{index}") } else { nic.name.clone() });
            let internal = [nic.network_ip.as_deref(), nic.ipv6()].map(|ip| (AddressKind::InternalIP, ip));
            let external = nic.access_configs.iter().map(|config| (AddressKind::ExternalIP, config.nat_ip.as_deref()));
            for (kind, ip) in internal.into_iter().chain(external) {
                addresses
                    .extend(ip.filter(|ip| !ip.is_empty()).map(|ip| Address::new(kind, ip, &interface, Role::Primary)));
            }
        }
        addresses.shrink_to_fit();
        let id = ProviderId { project, zone, name: &self.name };
        Instance {
            id: id.instance_id(),
            incarnation: self.id.as_ref().and_then(|id| id.parse().ok()),
            provider_id: id.to_string(),
            account: Some(project.into()),
            // Unlike on EC2, TERMINATED means stopped and restartable.
            stopped: matches!(self.status.as_str(), "TERMINATED" | "STOPPED"),
            addresses,
            names_primary: true,
            instance_type: self.machine_type.as_deref().map(|url| InstanceType::Named(last_segment(url).into())),
            zone: Some(zone.into()),
            region: region_of(zone).map(str::to_owned),
            tags: self.labels.iter().filter(|_| keep_tags).map(|(key, value)| (key.clone(), value.clone())).collect(),
            public_slot: keep_tags.then(|| id.instance_id()),
            ..Instance::default()
        }
    }
}
