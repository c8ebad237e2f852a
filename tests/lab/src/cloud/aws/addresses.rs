//! Elastic IPs.

use serde_json::{Value, json};

use super::instances::tag_list;
use super::{READ_LIMIT, admit, error, reply, xml};
use crate::cloud::http::{Answer, Request};
use crate::cloud::world::World;

pub fn describe(world: &mut World, request: &Request) -> Answer {
    let account = admit(world, request, READ_LIMIT)?;
    let addresses = world.reserved.values().filter(|_| account == world.kind.account()).map(|address| {
        let mut object = json!({"PublicIp": address.ip, "AllocationId": address.id, "Domain": "vpc",
            "PublicIpv4Pool": "amazon", "NetworkBorderGroup": world.kind.region(), "Tags": tag_list(&address.tags)});
        if let Some((instance, index)) = world.holder(address.ip) {
            object["InstanceId"] = json!(instance.id);
            object["AssociationId"] = json!(association_id(&address.id));
            object["NetworkInterfaceId"] = json!(instance.interfaces[index].id);
            object["PrivateIpAddress"] = json!(instance.interfaces[index].ipv4.first());
        }
        object
    });
    reply(request, &xml::ec2(&world.disordered(json!({"AddressesSet": addresses.collect::<Value>()}))))
}

/// As on EC2, the guard protects the address only: what the interface had is displaced.
pub fn associate(world: &mut World, request: &Request) -> Answer {
    admit(world, request, (50.0, 5.0))?;
    let allocation = request.param("AllocationId").unwrap_or_default();
    let interface = request.param("NetworkInterfaceId").unwrap_or_default();
    let Some(ip) = world.reserved.values().find(|address| address.id == allocation).map(|address| address.ip) else {
        let message = format!("The allocation ID '{allocation}' does not exist");
        return Err(error(400, "InvalidAllocationID.NotFound", &message));
    };
    if world.interface(interface).is_none() {
        let message = format!("The networkInterface ID '{interface}' does not exist");
        return Err(error(400, "InvalidNetworkInterfaceID.NotFound", &message));
    }
    let association = association_id(allocation);
    if world.holder(ip).is_some() && request.param("AllowReassociation") == Some("false") {
        let message = format!("resource {allocation} is already associated with associate-id {association}");
        return Err(error(400, "Resource.AlreadyAssociated", &message));
    }
    world.set_public_ip(interface, Some(ip));
    reply(request, &xml::ec2(&json!({"Return": true, "AssociationId": association})))
}

fn association_id(allocation: &str) -> String {
    allocation.replace("eipalloc", "eipassoc")
}
