//! What Neutron knows about a batch of servers.

use std::collections::HashMap;

use crate::api::neutron::{FloatingIp, Port};

#[derive(Debug, Default)]
pub struct Ports {
    pub by_server: HashMap<String, Vec<Port>>,
    /// By port ID.
    pub subports: HashMap<String, Port>,
    /// By network ID. Filled only where Nova and Neutron do not show the same ports, and a setting needs it.
    pub network_names: HashMap<String, String>,
    /// Those of `public-network-name` that no network has.
    pub unknown_public_names: Vec<String>,
    pub floating: Floating,
}

/// What Neutron says of floating IPs. It does not show another project's.
#[derive(Debug, Default)]
pub enum Floating {
    /// The user may not list them, so Nova's copy is all there is.
    #[default]
    NotRead,
    /// Earlier answers may have been newer than Nova's copy is.
    Failed,
    /// Those on the ports, and any others that Nova lists for the servers.
    Read(Vec<FloatingIp>),
}

impl Ports {
    pub fn floating_ips(&self) -> &[FloatingIp] {
        if let Floating::Read(ips) = &self.floating { ips } else { &[] }
    }

    pub fn floating_ips_on<'a>(&'a self, port: &'a Port) -> impl Iterator<Item = &'a str> {
        let attached = self.floating_ips().iter().filter(|ip| ip.port_id.as_ref() == Some(&port.id));
        attached.map(|ip| ip.floating_ip_address.as_str())
    }

    /// The fixed and floating IPs that Neutron shows on the server's own ports.
    pub fn ips_of(&self, server: &str) -> impl Iterator<Item = &str> {
        self.of(server).iter().flat_map(|port| port.ips().chain(self.floating_ips_on(port)))
    }

    pub fn of(&self, server: &str) -> &[Port] {
        self.by_server.get(server).map_or(&[], Vec::as_slice)
    }

    /// A subport that no longer exists is left out.
    pub fn subports_of(&self, server: &str) -> impl Iterator<Item = &Port> {
        self.of(server).iter().flat_map(Port::subport_ids).filter_map(|id| self.subports.get(id))
    }

    pub fn network_name(&self, port: &Port) -> &str {
        self.network_names.get(&port.network_id).map_or("", String::as_str)
    }

    /// Names need not be unique.
    pub fn network_ids<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.network_names.iter().filter(move |(_, known)| *known == name).map(|(id, _)| id.as_str())
    }
}
