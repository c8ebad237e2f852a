//! What Neutron knows about a batch of servers.

use std::collections::HashMap;

use crate::api::neutron::Port;

#[derive(Debug, Default)]
pub struct Ports {
    pub by_server: HashMap<String, Vec<Port>>,
    /// By port ID.
    pub subports: HashMap<String, Port>,
    /// By network ID. Filled only where Nova and Neutron do not show the same ports, and a setting needs it.
    pub network_names: HashMap<String, String>,
}

impl Ports {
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
