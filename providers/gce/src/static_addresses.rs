//! Reserved external addresses. A slot is `<zone>/<instance name>`.
//!
//! An access config cannot be edited, so a swap deletes one and adds another. Each step looks at the
//! instance first and carries a request ID derived from the intent, so any leader can repeat it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use nodeaddr_core::{
    Calls, Check, CloudError, ErrorKind, Instance,
    static_ips::{Intent, Reserved, StaticIps, random_id},
};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use crate::{
    compute::{Compute, Request},
    instance::{Nic, last_segment},
};

const ADDRESS_FIELDS: &str = "name,address,addressType,status,users,labels,networkTier";
const ACCESS_CONFIG_NAME: &str = "External NAT";
const PERMISSIONS: [&str; 2] = ["compute.instances.deleteAccessConfig", "compute.instances.addAccessConfig"];
const OPERATION_PATIENCE: Duration = Duration::from_secs(180);

pub struct StaticAddresses(pub Arc<Compute>);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Address {
    name: String,
    address: String,
    address_type: Option<String>,
    status: String,
    users: Vec<String>,
    labels: BTreeMap<String, String>,
    network_tier: Option<String>,
}

#[derive(Deserialize)]
struct Operation {
    name: String,
    status: String,
    error: Option<Value>,
}

#[derive(Clone, Copy)]
enum Step {
    Delete = 1,
    Add = 2,
}

impl Address {
    fn holder(&self) -> Option<String> {
        let user = self
            .users
            .first()
            .map(|url| url.rsplit_once("/zones/").map_or(url.clone(), |(_, rest)| rest.replace("/instances/", "/")));
        user.or_else(|| (self.status != "RESERVED").then(|| self.status.clone()))
    }
}

fn request_id(intent: &Intent, step: Step) -> Uuid {
    Uuid::from_u128(Uuid::parse_str(&intent.id).unwrap_or_default().as_u128() ^ step as u128)
}

fn split(slot: &str) -> (&str, &str) {
    slot.split_once('/').unwrap_or_default()
}

impl StaticAddresses {
    /// `None` if the instance is gone.
    async fn primary_nic(&self, slot: &str, calls: &Calls) -> Result<Option<Nic>, CloudError> {
        let (zone, name) = split(slot);
        Ok(self.0.instance(zone, name, calls).await?.and_then(|vm| vm.primary_nic().cloned()))
    }

    /// The permissions for a swap that the credentials lack.
    async fn missing_permissions(&self, slot: &str, calls: &Calls) -> Result<Vec<&'static str>, CloudError> {
        let (zone, name) = split(slot);
        let (path, body) =
            (["zones", zone, "instances", name, "testIamPermissions"], Some(json!({ "permissions": PERMISSIONS })));
        let reply: Value = self
            .0
            .call(Request { operation: "test_permissions", method: Method::POST, path: &path, query: &[], body }, calls)
            .await?;
        let granted = reply["permissions"].as_array().cloned().unwrap_or_default();
        Ok(PERMISSIONS.into_iter().filter(|needed| !granted.contains(&json!(needed))).collect())
    }

    async fn add(
        &self,
        slot: &str,
        nic: &Nic,
        mut config: Value,
        request_id: Uuid,
        calls: &Calls,
    ) -> Result<(), CloudError> {
        (config["type"], config["name"]) = ("ONE_TO_ONE_NAT".into(), ACCESS_CONFIG_NAME.into());
        let (zone, name) = split(slot);
        let (path, id) = (["zones", zone, "instances", name, "addAccessConfig"], request_id.to_string());
        let query = [("networkInterface", nic.name.as_str()), ("requestId", &id)];
        self.complete(
            zone,
            Request {
                operation: "add_access_config",
                method: Method::POST,
                path: &path,
                query: &query,
                body: Some(config),
            },
            calls,
        )
        .await
    }

    /// Sends a write, and polls its operation to the end.
    async fn complete(&self, zone: &str, request: Request<'_>, calls: &Calls) -> Result<(), CloudError> {
        let step = request.operation;
        let mut operation: Operation = self.0.call(request, calls).await?;
        let (started, mut pause) = (Instant::now(), Duration::from_millis(100));
        while operation.status != "DONE" {
            if started.elapsed() > OPERATION_PATIENCE {
                return Err(CloudError::new(
                    ErrorKind::Timeout,
                    format!("{step}: operation {} has not ended", operation.name),
                ));
            }
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(2));
            let path = ["zones", zone, "operations", last_segment(&operation.name)];
            // The write goes on whatever happens to the poll, so its failure is never a refusal.
            let polled = self.0.call(Request::get("get_operation", &path, &[]), calls).await;
            operation = polled.map_err(|error| CloudError { kind: ErrorKind::Unavailable, ..error })?;
        }
        let Some(error) = operation.error else { return Ok(()) };
        let first = &error["errors"][0];
        let message = first["message"].as_str().or(first["code"].as_str()).unwrap_or("the operation failed");
        Err(CloudError::new(ErrorKind::Rejected, message).during(step))
    }
}

#[async_trait]
impl StaticIps for StaticAddresses {
    async fn list(&self, regions: &[String], calls: &Calls) -> Result<Vec<Reserved>, CloudError> {
        let mut reserved = Vec::new();
        for region in regions {
            let listed: Vec<Address> =
                self.0.list("list_addresses", &["regions", region, "addresses"], ADDRESS_FIELDS, None, calls).await?;
            for address in listed.into_iter().filter(|address| address.address_type.as_deref() != Some("INTERNAL")) {
                let Ok(ip) = address.address.parse::<std::net::Ipv4Addr>() else { continue };
                let (holder, tags) = (address.holder(), address.labels.into_iter().collect());
                reserved.push(Reserved {
                    id: format!("{region}/{}", address.name),
                    ip: ip.into(),
                    tags,
                    holder,
                    location: Some(region.clone()),
                });
            }
        }
        Ok(reserved)
    }

    fn location(&self, instance: &Instance) -> Option<String> {
        instance.region.clone()
    }

    async fn attach(&self, intent: &Intent, calls: &Calls) -> Result<(), CloudError> {
        let gone = || CloudError::new(ErrorKind::NotFound, "the instance no longer exists");
        let (nic, ip) = (self.primary_nic(&intent.slot, calls).await?.ok_or_else(gone)?, intent.ip.to_string());
        if nic.access_configs.iter().any(|config| config.nat_ip.as_ref() == Some(&ip)) {
            return Ok(());
        }
        let (region, address_name) = split(&intent.address_id);
        let path = ["regions", region, "addresses", address_name];
        let address: Address =
            self.0.call(Request::get("get_address", &path, &[("fields", ADDRESS_FIELDS)]), calls).await?;
        if address.holder().is_some() {
            return Err(CloudError::new(ErrorKind::Conflict, format!("the address {ip} is in use")));
        }
        if let Some(old) = nic.access_configs.first() {
            // With the right to delete but not to add, the instance would be left with nothing.
            if let Some(missing) = self.missing_permissions(&intent.slot, calls).await.unwrap_or_default().first() {
                return Err(CloudError::new(ErrorKind::Denied, format!("the credentials lack {missing}")));
            }
            let (zone, name) = split(&intent.slot);
            let (path, id) = (
                ["zones", zone, "instances", name, "deleteAccessConfig"],
                request_id(intent, Step::Delete).to_string(),
            );
            let query = [("networkInterface", nic.name.as_str()), ("accessConfig", &old.name), ("requestId", &id)];
            self.complete(
                zone,
                Request {
                    operation: "delete_access_config",
                    method: Method::POST,
                    path: &path,
                    query: &query,
                    body: None,
                },
                calls,
            )
            .await?;
        }
        let config = json!({ "natIP": ip, "networkTier": address.network_tier.as_deref().unwrap_or("PREMIUM") });
        self.add(&intent.slot, &nic, config, request_id(intent, Step::Add), calls).await
    }

    async fn restore(&self, intent: &Intent, calls: &Calls) -> Result<(), CloudError> {
        match self.primary_nic(&intent.slot, calls).await? {
            // A new request ID each time, as a repeat of a failed one would only replay its failure.
            Some(nic) if intent.had_public_ip && nic.access_configs.is_empty() => {
                self.add(&intent.slot, &nic, json!({}), random_id(), calls).await
            }
            _ => Ok(()),
        }
    }

    async fn check(&self, _: &Reserved, slot: &str, calls: &Calls) -> Check {
        let result = self.missing_permissions(slot, calls).await.and_then(|missing| match missing.is_empty() {
            true => Ok(()),
            false => Err(CloudError::new(ErrorKind::Denied, format!("the credentials lack {}", missing.join(" and ")))),
        });
        Check::permission(&PERMISSIONS.join(" and "), result)
    }
}
