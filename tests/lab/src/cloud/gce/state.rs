//! What the simulated GCE knows beyond the model that all clouds share.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use serde_json::{Map, Value};

use crate::cloud::Kind;
use crate::cloud::world::World;

/// What docs/permissions.md and docs/static-ips.md ask for, and nothing else.
const DOCUMENTED_ROLE: [&str; 13] = [
    "compute.addresses.get",
    "compute.addresses.list",
    "compute.addresses.use",
    "compute.instances.addAccessConfig",
    "compute.instances.deleteAccessConfig",
    "compute.instances.get",
    "compute.instances.list",
    "compute.projects.get",
    "compute.subnetworks.list",
    "compute.subnetworks.useExternalIp",
    "compute.zoneOperations.get",
    "compute.zoneOperations.list",
    "compute.zones.list",
];

/// Lasting conditions that only GCE has.
pub struct GceSettings {
    /// The access scope of the VM's own token, such as `compute.readonly`.
    pub access_scope: &'static str,
    /// The networks belong to [`Kind::other_account`], as the host project.
    pub shared_vpc: bool,
    /// The organization policy `compute.vmExternalIpAccess` allows no new access config.
    pub external_ips_forbidden: bool,
    /// The caller is a verified owner of the domains that it names in PTR records.
    pub owns_ptr_domains: bool,
    /// An accepted `deleteAccessConfig` takes effect this much later.
    pub delete_time: Duration,
    pub add_time: Duration,
    /// Every page of a list names another.
    pub endless_pages: bool,
}

pub struct State {
    pub settings: GceSettings,
    /// A resource, such as `projects/P`, and a permission on it and on all beneath it.
    pub grants: BTreeSet<(String, String)>,
    /// The tokens that an access scope limits.
    pub vm_tokens: HashSet<String>,
    pub operations: Vec<Operation>,
    /// By interface ID: the tier, PTR name and security policy of its access config.
    pub access_options: HashMap<String, Map<String, Value>>,
    /// By interface ID: the VLAN of a Dynamic NIC on `nic0`.
    pub vlans: HashMap<String, u16>,
    /// What the list of addresses shows while it lags.
    pub stale_addresses: Option<Vec<Value>>,
}

pub struct Operation {
    pub interface_id: String,
    /// `None` once it is done.
    pub pending: Option<Change>,
    pub due: Instant,
    pub object: Value,
}

pub enum Change {
    /// With the request's body.
    Add(Value),
    /// With the access config's name.
    Delete(String),
}

impl Default for State {
    fn default() -> Self {
        let mut grants = BTreeSet::new();
        for project in [Kind::Gce.account(), Kind::Gce.other_account()] {
            grants.extend(DOCUMENTED_ROLE.map(|permission| (format!("projects/{project}"), permission.to_owned())));
        }
        let settings = GceSettings {
            access_scope: "cloud-platform",
            shared_vpc: false,
            external_ips_forbidden: false,
            owns_ptr_domains: true,
            delete_time: Duration::from_millis(100),
            add_time: Duration::from_millis(100),
            endless_pages: false,
        };
        Self {
            settings,
            grants,
            vm_tokens: HashSet::new(),
            operations: Vec::new(),
            access_options: HashMap::new(),
            vlans: HashMap::new(),
            stale_addresses: None,
        }
    }
}

impl World {
    pub fn gce(&self) -> &State {
        &self.operations
    }

    pub fn gce_mut(&mut self) -> &mut State {
        &mut self.operations
    }
}
