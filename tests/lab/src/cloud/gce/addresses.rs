//! Static addresses, access configs, and the operations that change them.

use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::instances::{instance_link, named};
use super::{CREATED, error, link, list_reply, not_found, project, reply};
use crate::cloud::Reserved;
use crate::cloud::http::{Answer, Reply, Request, text};
use crate::cloud::world::World;

/// An accepted change takes effect this much later.
const OPERATION_TIME: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Operations {
    all: Vec<Operation>,
    /// They finish in order, so this many are done.
    finished: usize,
}

struct Operation {
    request_id: Option<String>,
    interface_id: String,
    change: Change,
    due: Instant,
    object: Value,
}

#[derive(Clone)]
enum Change {
    Add(Value),
    Delete(String),
}

pub fn list(world: &mut World, request: &Request) -> Answer {
    list_reply(world, request, "compute#addressList", in_region(world, request)?)
}

pub fn get(world: &mut World, request: &Request) -> Answer {
    let address = in_region(world, request)?.into_iter().find(|address| address["name"] == request.segments()[7]);
    reply(request, address.ok_or_else(|| not_found(&request.segments()[2..].join("/")))?)
}

fn in_region(world: &World, request: &Request) -> Result<Vec<Value>, Reply> {
    let here = project(world, request)? == world.kind.account() && request.segments()[5] == world.kind.region();
    Ok(world.reserved.values().filter(|_| here).map(|address| address_object(world, address)).collect())
}

fn address_object(world: &World, address: &Reserved) -> Value {
    let region = link(world.kind.account(), &format!("regions/{}", world.kind.region()));
    let user = world.holder(address.ip).map(|(instance, _)| [instance_link(instance)]);
    json!({"kind": "compute#address", "id": address.ip.to_bits().to_string(), "name": address.id, "address": address.ip,
        "addressType": "EXTERNAL", "status": if user.is_some() { "IN_USE" } else { "RESERVED" }, "users": user,
        "networkTier": address.network_tier, "labels": address.tags, "labelFingerprint": "42WmSpB8rSM=",
        "creationTimestamp": CREATED, "selfLink": format!("{region}/addresses/{}", address.id), "region": region})
}

/// `addAccessConfig` and `deleteAccessConfig`. A repeated `requestId` gives the first operation again.
pub fn change_access_config(world: &mut World, request: &Request) -> Answer {
    let instance = named(world, request)?;
    let request_id = request.param("requestId").map(str::to_owned);
    if let Some(id) = &request_id {
        if !uuid::Uuid::try_parse(id).is_ok_and(|id| !id.is_nil()) {
            return Err(error(400, "invalid", "Invalid value for field 'requestId'. It must be a non-zero UUID."));
        }
        if let Some(earlier) = world.operations.all.iter().find(|earlier| earlier.request_id == request_id) {
            return reply(request, earlier.object.clone());
        }
    }
    let interface = request
        .param("networkInterface")
        .and_then(|name| instance.interfaces.get(name.strip_prefix("nic")?.parse::<usize>().ok()?))
        .ok_or_else(|| error(400, "invalid", "Invalid value for field 'networkInterface'."))?;
    let method = request.segments()[8];
    let change = match method {
        "deleteAccessConfig" => Change::Delete(request.param("accessConfig").unwrap_or_default().to_owned()),
        _ if interface.public_ip.is_some() => {
            return Err(error(400, "badRequest", "At most one access config currently supported."));
        }
        _ => Change::Add(request.json()),
    };
    let number = world.operations.all.len() + 1;
    let zone = link(&instance.account, &format!("zones/{}", instance.zone));
    let object = json!({"kind": "compute#operation", "id": number.to_string(), "name": format!("operation-{number}"),
        "operationType": method, "targetLink": instance_link(instance), "targetId": instance.id, "status": "RUNNING",
        "clientOperationId": request_id, "progress": 0, "insertTime": CREATED,
        "selfLink": format!("{zone}/operations/operation-{number}"), "zone": zone});
    let (interface_id, due) = (interface.id.clone(), Instant::now() + OPERATION_TIME);
    world.operations.all.push(Operation { request_id, interface_id, change, due, object: object.clone() });
    reply(request, object)
}

pub fn get_operation(world: &mut World, request: &Request) -> Answer {
    project(world, request)?;
    let operation = world.operations.all.iter().find(|operation| operation.object["name"] == request.segments()[7]);
    reply(request, operation.ok_or_else(|| not_found(&request.segments()[2..8].join("/")))?.object.clone())
}

pub fn finish_due_operations(world: &mut World) {
    while let Some(operation) =
        world.operations.all.get(world.operations.finished).filter(|next| next.due <= Instant::now())
    {
        let (interface_id, change) = (operation.interface_id.clone(), operation.change.clone());
        let outcome = carry_out(world, &interface_id, &change);
        let object = &mut world.operations.all[world.operations.finished].object;
        object["status"] = "DONE".into();
        object["progress"] = 100.into();
        if let Err((code, message)) = outcome {
            object["httpErrorStatusCode"] = 400.into();
            object["httpErrorMessage"] = "BAD REQUEST".into();
            object["error"] = json!({"errors": [{"code": code, "message": message}]});
        }
        world.operations.finished += 1;
    }
}

fn carry_out(world: &mut World, interface_id: &str, change: &Change) -> Result<(), (&'static str, &'static str)> {
    let (instance, index) =
        world.interface(interface_id).ok_or(("RESOURCE_NOT_FOUND", "The instance was not found."))?;
    let (id, interface) = (instance.id.clone(), &instance.interfaces[index]);
    let config = match change {
        // Deleting by a wrong name succeeds and removes nothing.
        Change::Delete(name) => {
            if *name == interface.access_config {
                world.set_public_ip(interface_id, None);
            }
            return Ok(());
        }
        Change::Add(_) if interface.public_ip.is_some() => {
            return Err(("INVALID_USAGE", "At most one access config currently supported."));
        }
        Change::Add(config) => config,
    };
    let ip = match text(&config["natIP"]).parse() {
        Err(_) => Ipv4Addr::from_bits(Ipv4Addr::new(198, 19, 0, 1).to_bits() + world.operations.finished as u32),
        Ok(ip) => {
            let address = world.reserved.get(&ip).ok_or(("INVALID_USAGE", "The external IP address was not found."))?;
            if world.holder(ip).is_some() {
                return Err(("IP_IN_USE_BY_ANOTHER_RESOURCE", "The external IP address is already in use."));
            }
            if config["networkTier"].as_str().unwrap_or("PREMIUM") != address.network_tier {
                return Err(("INVALID_USAGE", "The network tier differs from that of the address."));
            }
            if world.settings.fail_reserved_adds {
                return Err(("CONDITION_NOT_MET", "A constraint of the organization forbids this address."));
            }
            ip
        }
    };
    let name = config["name"].as_str().unwrap_or("external-nat").to_owned();
    world.update(&id, |instance| instance.interfaces[index].access_config = name);
    world.set_public_ip(interface_id, Some(ip));
    Ok(())
}
