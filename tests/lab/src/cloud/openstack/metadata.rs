//! The metadata service and the config drive.

use serde_json::{Value, json};

use super::conditions::{network_id, uses_dhcp};
use crate::cloud::Instance;
use crate::cloud::http::{Answer, Reply, Request};
use crate::cloud::world::World;

pub fn item(world: &mut World, request: &Request) -> Answer {
    let server = world.local_instance().ok_or_else(|| Reply::page(404))?;
    Ok(match request.segments().as_slice() {
        ["openstack", "latest", "meta_data.json"] => Reply::json(200, meta_data(server)),
        ["openstack", "latest", "network_data.json"] => Reply::json(200, network_data(world, server)),
        ["latest", "meta-data", item] => Reply::item(ec2_items(server)[item].as_str().map(str::to_owned)),
        _ => Reply::page(404),
    })
}

/// The drive's files, by path.
pub fn config_drive(world: &World, server: &Instance) -> [(&'static str, Value); 3] {
    [
        ("openstack/latest/meta_data.json", meta_data(server)),
        ("openstack/latest/network_data.json", network_data(world, server)),
        ("ec2/latest/meta-data.json", ec2_items(server)),
    ]
}

fn meta_data(server: &Instance) -> Value {
    json!({"uuid": server.id, "name": server.name, "hostname": format!("{}.novalocal", server.name), "launch_index": 0,
        "availability_zone": server.zone, "project_id": server.account, "meta": server.tags, "devices": []})
}

/// The boot interface gets its IPv4 address by DHCP, so that address is not listed here.
fn network_data(world: &World, server: &Instance) -> Value {
    let (mut links, mut networks) = (Vec::new(), Vec::new());
    for (index, port) in server.interfaces.iter().enumerate() {
        let link = format!("tap{}", &port.id[..11]);
        links
            .push(json!({"id": link, "vif_id": port.id, "type": "ovs", "mtu": 1450, "ethernet_mac_address": port.mac}));
        let ipv4 = port.ipv4.first().map(|ip| match index == 0 || uses_dhcp(world, &port.network) {
            true => json!({"type": "ipv4_dhcp"}),
            false => json!({"type": "ipv4", "ip_address": ip, "netmask": "255.255.0.0", "routes": []}),
        });
        let ipv6 = port
            .ipv6
            .first()
            .map(|ip| json!({"type": "ipv6", "ip_address": ip, "netmask": "ffff:ffff:ffff:ffff::", "routes": []}));
        for mut network in ipv4.into_iter().chain(ipv6) {
            network["id"] = format!("network{}", networks.len()).into();
            network["link"] = link.clone().into();
            network["network_id"] = network_id(&port.network).into();
            networks.push(network);
        }
    }
    json!({"links": links, "networks": networks, "services": []})
}

/// Nova gives an empty text, not a 404, for an address that the server lacks.
fn ec2_items(server: &Instance) -> Value {
    let boot = server.interfaces.first();
    json!({
        "instance-id": format!("i-{:08x}", server.serial),
        "instance-type": server.instance_type,
        "local-hostname": format!("{}.novalocal", server.name),
        "local-ipv4": boot.and_then(|boot| boot.ipv4.first()).map(ToString::to_string).unwrap_or_default(),
        "public-ipv4": server.public_ips().first().cloned().unwrap_or_default(),
    })
}
