//! Zonal operations: accepting a write, and reading how far it is.

use std::time::Instant;

use serde_json::{Value, json};

use super::iam::{project, require};
use super::instances::instance_link;
use super::replies::{CREATED, error, link, list_reply, not_found, reply};
use super::state::{Change, Operation};
use crate::cloud::Instance;
use crate::cloud::http::{Answer, Reply, Request};
use crate::cloud::world::World;

/// The operation that an earlier request with this `requestId` began.
pub fn repeated(world: &World, request: &Request) -> Result<Option<Value>, Reply> {
    let Some(id) = request.param("requestId") else { return Ok(None) };
    if !uuid::Uuid::try_parse(id).is_ok_and(|id| !id.is_nil()) {
        return Err(error(400, "invalid", "Invalid value for field 'requestId'. It must be a non-zero UUID."));
    }
    let earlier = world.gce().operations.iter().find(|earlier| earlier.object["clientOperationId"] == id);
    Ok(earlier.map(|earlier| earlier.object.clone()))
}

pub fn begin(world: &mut World, request: &Request, instance: &Instance, index: usize, change: Change) -> Answer {
    let gce = world.gce_mut();
    let number = gce.operations.len() + 1;
    let zone = link(&instance.account, &format!("zones/{}", instance.zone));
    let object = json!({"kind": "compute#operation", "id": number.to_string(), "name": format!("operation-{number}"),
        "operationType": request.segments()[8], "targetLink": instance_link(instance), "targetId": instance.id,
        "status": "RUNNING", "clientOperationId": request.param("requestId"), "progress": 0, "insertTime": CREATED,
        "selfLink": format!("{zone}/operations/operation-{number}"), "zone": zone});
    let time = match change {
        Change::Add(_) => gce.settings.add_time,
        Change::Delete(_) => gce.settings.delete_time,
    };
    gce.operations.push(Operation {
        interface_id: instance.interfaces[index].id.clone(),
        pending: Some(change),
        due: Instant::now() + time,
        object: object.clone(),
    });
    reply(request, object)
}

fn in_zone(world: &World, request: &Request) -> Result<Vec<Value>, Reply> {
    let zone = link(project(world, request)?, &format!("zones/{}", request.segments()[5]));
    let objects = world.gce().operations.iter().map(|operation| &operation.object);
    Ok(objects.filter(|object| object["zone"] == zone).cloned().collect())
}

pub fn get(world: &mut World, request: &Request) -> Answer {
    require(world, request, "compute.zoneOperations.get")?;
    let operation = in_zone(world, request)?.into_iter().find(|object| object["name"] == request.segments()[7]);
    reply(request, operation.ok_or_else(|| not_found(&request.segments()[2..8].join("/")))?)
}

pub fn list(world: &mut World, request: &Request) -> Answer {
    require(world, request, "compute.zoneOperations.list")?;
    list_reply(world, request, "compute#operationList", in_zone(world, request)?)
}
