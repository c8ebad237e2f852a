//! From EC2's description of an instance to an [`Instance`]. No I/O.

use aws_sdk_ec2::types::{self as ec2, AttachmentStatus, InstanceStateName, NetworkInterfaceStatus};
use nodeaddr_core::{Address, AddressKind, Family, Instance, InstanceType, Interface, Role};

pub const ZONE_ID_LABEL: &str = "topology.k8s.aws/zone-id";

/// What belongs to the instance as a whole, in the API and in the metadata alike.
pub struct Summary<'a> {
    pub id: &'a str,
    pub zone: &'a str,
    pub region: Option<&'a str>,
    pub instance_type: Option<&'a str>,
    pub public_ip: Option<&'a str>,
    /// The first is the Hostname.
    pub private_names: Vec<String>,
    pub public_name: Option<&'a str>,
}

impl Summary<'_> {
    pub fn into_instance(self, mut addresses: Vec<Address>) -> Instance {
        let whole = Interface::default();
        let mut add = |kind: AddressKind, value: Option<&str>, role| {
            let address = value.filter(|value| !value.is_empty()).map(|value| Address::new(kind, value, &whole, role));
            addresses.extend(address.map(|address| Address { goes_with: Some(Family::V4), ..address }));
        };
        add(AddressKind::ExternalIP, self.public_ip, Role::Primary);
        add(AddressKind::ExternalDNS, self.public_name, Role::Primary);
        add(AddressKind::Hostname, self.private_names.first().map(String::as_str), Role::Primary);
        for (index, name) in self.private_names.iter().enumerate() {
            add(AddressKind::InternalDNS, Some(name), if index == 0 { Role::Primary } else { Role::Plain });
        }
        addresses.shrink_to_fit();
        Instance {
            id: self.id.into(),
            provider_id: format!("aws:///{}/{}", self.zone, self.id),
            addresses,
            names_primary: true,
            instance_type: self.instance_type.map(|name| InstanceType::Named(name.into())),
            zone: Some(self.zone.into()),
            region: self.region.map(str::to_owned),
            ..Instance::default()
        }
    }
}

/// An instance with the little that is kept of the rest of its description.
#[derive(Clone)]
pub struct Described {
    pub instance: Instance,
    pub terminated: bool,
    pub private_name: String,
    /// The clusters that its tags name: by `kubernetes.io/cluster/*`, then by the legacy tag.
    pub clusters: Vec<String>,
    pub legacy_cluster: Option<String>,
}

/// `None` if the description has no ID. A field that is read here must be listed in [`trim`](crate::trim).
pub fn describe(source: &ec2::Instance, owner: Option<&str>, region: &str, keep_tags: bool) -> Option<Described> {
    let mut addresses = Vec::new();
    let mut public_slot = None;
    for nic in source.network_interfaces() {
        let Some(rank) = rank(nic) else { continue };
        let interface = Interface::new(rank, nic.network_interface_id().unwrap_or_default());
        let mut add = |ip: Option<&str>, role| {
            addresses.extend(ip.map(|ip| Address::new(AddressKind::InternalIP, ip, &interface, role)))
        };
        let marked = nic
            .private_ip_addresses()
            .iter()
            .find(|ip| ip.primary() == Some(true))
            .and_then(|ip| ip.private_ip_address());
        let primary = marked.or(nic.private_ip_address());
        add(primary, Role::Primary);
        for ip in nic.private_ip_addresses().iter().map(|ip| ip.private_ip_address()).filter(|ip| *ip != primary) {
            add(ip, Role::Secondary);
        }
        for ip in nic.ipv6_addresses() {
            add(ip.ipv6_address(), if ip.is_primary_ipv6() == Some(true) { Role::Primary } else { Role::Candidate });
        }
        if rank == (0, 0) && keep_tags {
            public_slot = primary.map(|ip| format!("{}/{ip}", interface.name));
        }
    }
    let summary = Summary {
        id: source.instance_id()?,
        zone: source.placement().and_then(|place| place.availability_zone()).unwrap_or_default(),
        region: Some(region),
        instance_type: source.instance_type().map(|name| name.as_str()),
        public_ip: source.public_ip_address(),
        private_names: source.private_dns_name().map(str::to_owned).into_iter().collect(),
        public_name: source.public_dns_name(),
    };
    let state = source.state().and_then(|state| state.name());
    let zone_id = source.placement().and_then(|place| place.availability_zone_id()).filter(|id| !id.is_empty());
    let tags = || source.tags().iter().filter_map(|tag| Some((tag.key()?, tag.value().unwrap_or_default())));
    Some(Described {
        instance: Instance {
            account: owner.map(|owner| format!("{owner}/{region}")),
            stopped: state == Some(&InstanceStateName::Stopped),
            extra_labels: zone_id.map(|id| (ZONE_ID_LABEL.into(), id.into())).into_iter().collect(),
            tags: tags().filter(|_| keep_tags).map(|(key, value)| (key.into(), value.into())).collect(),
            public_slot,
            ..summary.into_instance(addresses)
        },
        terminated: state == Some(&InstanceStateName::Terminated),
        private_name: source.private_dns_name().unwrap_or_default().into(),
        clusters: tags().filter_map(|(key, _)| key.strip_prefix("kubernetes.io/cluster/")).map(str::to_owned).collect(),
        legacy_cluster: tags().find(|(key, _)| *key == "KubernetesCluster").map(|(_, value)| value.into()),
    })
}

/// The network card and device index of an interface that is in use and attached.
fn rank(nic: &ec2::InstanceNetworkInterface) -> Option<(u32, u32)> {
    let attachment = nic.attachment()?;
    let usable = nic.status() == Some(&NetworkInterfaceStatus::InUse)
        && attachment.status() == Some(&AttachmentStatus::Attached);
    let index = |index: Option<i32>| index.unwrap_or(0).unsigned_abs();
    usable.then(|| (index(attachment.network_card_index()), index(attachment.device_index())))
}
