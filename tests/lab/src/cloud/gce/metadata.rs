//! The metadata server.

use serde_json::{Value, json};

use super::{PROJECT_NUMBER, SERVICE_ACCOUNT, access_token};
use crate::cloud::Instance;
use crate::cloud::http::{Answer, Reply, Request, without_unset};
use crate::cloud::world::World;

pub fn item(world: &mut World, request: &Request) -> Answer {
    if request.header("metadata-flavor") != "Google" || !request.header("x-forwarded-for").is_empty() {
        return Err(Reply::page(403));
    }
    let zone = world.local_instance().map_or(world.kind.zones()[0], |instance| &instance.zone);
    let reply = match request.segments().get(2..).unwrap_or_default() {
        [] => Reply::text(200, "computeMetadata/\n"),
        ["project", "project-id"] => Reply::text(200, world.kind.account()),
        ["project", "numeric-project-id"] => Reply::text(200, PROJECT_NUMBER),
        ["instance", "zone"] => Reply::text(200, format!("projects/{PROJECT_NUMBER}/zones/{zone}")),
        ["instance", "service-accounts", "default", "token"] => Reply::json(200, access_token(world, "metadata")),
        ["instance", "service-accounts", "default", "email"] => Reply::text(200, SERVICE_ACCOUNT),
        ["instance", path @ ..] => {
            Reply::item(world.local_instance().and_then(|local| instance_item(local, path, request)))
        }
        _ => Reply::page(404),
    };
    Ok(reply.with_header("metadata-flavor", "Google"))
}

fn instance_item(instance: &Instance, path: &[&str], request: &Request) -> Option<String> {
    Some(match path {
        ["id"] => instance.id.clone(),
        ["name"] => instance.name.clone(),
        ["hostname"] => format!("{}.{}.c.{}.internal", instance.name, instance.zone, instance.account),
        ["machine-type"] => format!("projects/{PROJECT_NUMBER}/machineTypes/{}", instance.instance_type),
        ["network-interfaces"] if request.param("recursive") == Some("true") => interfaces(instance).to_string(),
        ["network-interfaces"] => (0..instance.interfaces.len()).map(|index| format!("{index}/\n")).collect(),
        _ => return None,
    })
}

fn interfaces(instance: &Instance) -> Value {
    let objects = instance.interfaces.iter().map(|interface| {
        json!({"ip": interface.ipv4.first(), "ipv6s": interface.ipv6, "mac": interface.mac, "mtu": 1460,
            "ipAliases": interface.ipv4.iter().skip(1).map(|ip| format!("{ip}/32")).collect::<Value>(),
            "accessConfigs": interface.public_ip.map(|ip| json!([{"externalIp": ip, "type": "ONE_TO_ONE_NAT"}])),
            "network": format!("projects/{PROJECT_NUMBER}/networks/{}", interface.network)})
    });
    without_unset(objects.collect())
}
