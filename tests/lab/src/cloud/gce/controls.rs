//! What a test can set and see on GCE alone.

use serde_json::Value;

use super::state::GceSettings;
use super::{access_configs, addresses, instances};
use crate::cloud::{Cloud, Instance};

impl Cloud {
    pub fn set_gce(&self, change: impl FnOnce(&mut GceSettings)) {
        let mut world = self.shared.world();
        change(&mut world.gce_mut().settings);
        // An instance is rendered once for each change, and its links depend on the settings.
        let ids: Vec<_> = world.instances().map(|instance| instance.id.clone()).collect();
        for id in ids {
            world.update(&id, |_| {});
        }
    }

    /// Grants a permission on a resource, such as `projects/P` or `projects/P/regions/R/subnetworks/NAME`.
    pub fn grant(&self, resource: &str, permission: &str) {
        self.shared.world().gce_mut().grants.insert((resource.to_owned(), permission.to_owned()));
    }

    /// Takes back a grant. At first, both projects grant what the manual asks for.
    pub fn revoke(&self, resource: &str, permission: &str) {
        let was_granted = self.shared.world().gce_mut().grants.remove(&(resource.to_owned(), permission.to_owned()));
        assert!(was_granted, "{permission} was not granted on {resource}");
    }

    /// From now on the list of addresses shows them as they are now. Direct reads stay true.
    pub fn freeze_address_list(&self) {
        let mut world = self.shared.world();
        world.gce_mut().stale_addresses = Some(addresses::all(&world));
    }

    pub fn thaw_address_list(&self) {
        self.shared.world().gce_mut().stale_addresses = None;
    }

    /// The access config of an interface, as the API shows it.
    pub fn access_config(&self, id: &str, index: usize) -> Option<Value> {
        let world = self.shared.world();
        instances::access_config(&world, &world.instance(id).expect("no such instance").interfaces[index])
    }

    /// Sets the name, tier, PTR name and security policy of an access config, in the API's spelling.
    pub fn configure_access(&self, id: &str, index: usize, config: &Value) {
        access_configs::configure(&mut self.shared.world(), id, index, config);
    }

    /// Adds a Dynamic NIC to `nic0`.
    pub fn attach_dynamic_nic(&self, id: &str, vlan: u16) -> Instance {
        let mut world = self.shared.world();
        let mut interface_id = String::new();
        let instance = world.update(id, |instance| interface_id = instance.attach_interface().id.clone());
        world.gce_mut().vlans.insert(interface_id, vlan);
        instance.expect("no such instance")
    }

    /// The writes that were accepted, and have not yet taken effect.
    pub fn running_operations(&self) -> usize {
        self.shared.world().gce().operations.iter().filter(|operation| operation.pending.is_some()).count()
    }
}
