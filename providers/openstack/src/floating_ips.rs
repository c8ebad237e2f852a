//! Floating IPs as reserved addresses. A slot is `<port>/<fixed IP>`.

use std::sync::Arc;

use async_trait::async_trait;
use nodeaddr_core::{
    Calls, Check, CloudError, ErrorKind, Instance,
    static_ips::{Intent, Reserved, StaticIps},
};
use serde_json::json;
use tokio::sync::OnceCell;

use crate::api::{
    client::Client,
    keystone::Session,
    neutron::{self, FloatingIp},
};

pub struct FloatingIps {
    client: Arc<Client>,
    guard_confirmed: OnceCell<()>,
}

impl FloatingIps {
    pub fn new(client: Arc<Client>) -> Self {
        Self { client, guard_confirmed: OnceCell::new() }
    }

    /// Without this extension Neutron ignores `If-Match`, and a write would take an address in use.
    async fn confirm_guard(&self, calls: &Calls) -> Result<(), CloudError> {
        let request = |http: &reqwest::Client, at: &Session| http.get(at.neutron(&["extensions", "revision-if-match"]));
        let confirming =
            self.guard_confirmed.get_or_try_init(|| self.client.call(calls, "get_extension", request, |_| Ok(())));
        confirming.await.copied().map_err(|error| error.during("Neutron's revision-if-match extension is needed"))
    }
}

fn holder(ip: &FloatingIp) -> Option<String> {
    match (&ip.port_id, &ip.router_id) {
        (Some(port), _) => Some(format!("{port}/{}", ip.fixed_ip_address.as_deref().unwrap_or_default())),
        // With a router and no port, it serves port forwarding.
        (None, router) => router.as_ref().map(|router| format!("router {router}")),
    }
}

#[async_trait]
impl StaticIps for FloatingIps {
    async fn list(&self, _: &[String], calls: &Calls) -> Result<Vec<Reserved>, CloudError> {
        let reserved = |ip: FloatingIp| {
            let tags = ip.tags.iter().map(|tag| tag.split_once('=').unwrap_or((tag, "")));
            let tags = tags.map(|(key, value)| (key.into(), value.into())).collect();
            Some(Reserved {
                ip: ip.floating_ip_address.parse().ok()?,
                tags,
                holder: holder(&ip),
                location: None,
                id: ip.id,
            })
        };
        Ok(neutron::list(&self.client, calls, &[]).await?.into_iter().filter_map(reserved).collect())
    }

    fn location(&self, _: &Instance) -> Option<String> {
        None
    }

    async fn attach(&self, intent: &Intent, calls: &Calls) -> Result<(), CloudError> {
        self.confirm_guard(calls).await?;
        let listed: Vec<FloatingIp> = neutron::list(&self.client, calls, &[("id", &intent.address_id)]).await?;
        let current = listed.iter().find(|ip| ip.id == intent.address_id);
        let current =
            current.ok_or_else(|| CloudError::new(ErrorKind::NotFound, "the floating IP no longer exists"))?;
        match holder(current) {
            Some(holder) if holder == intent.slot => return Ok(()),
            Some(_) => return Err(CloudError::new(ErrorKind::Conflict, "the floating IP is in use")),
            None => {}
        }
        let (Some(revision), Some((port, fixed))) = (current.revision_number, intent.slot.split_once('/')) else {
            return Err(CloudError::new(
                ErrorKind::Rejected,
                "the floating IP has no revision number to guard the write",
            ));
        };
        let request = |http: &reqwest::Client, at: &Session| {
            http.put(at.neutron(&["floatingips", &intent.address_id]))
                .header("If-Match", format!("revision_number={revision}"))
                .json(&json!({ "floatingip": { "port_id": port, "fixed_ip_address": fixed } }))
        };
        self.client.call(calls, "update_floating_ip", request, |_| Ok(())).await
    }

    async fn check(&self, _: &Reserved, _: &str, calls: &Calls) -> Check {
        let result =
            self.confirm_guard(calls).await.map(|()| "present; update_floatingip itself has no dry run".into());
        Check::required("revision-if-match", result, "Ask the cloud's operator to enable Neutron's revisions plugin.")
    }
}
