//! The recorded intents: a ConfigMap beside the Lease, which kubelets cannot write and which outlives any Node.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client,
    api::{ObjectMeta, Patch},
};
use nodeaddr_core::static_ips::Intent;
use serde_json::{Value, json};
use tracing::warn;

use crate::{
    cli::Options,
    kubernetes::{Error, call},
};

#[derive(Clone)]
pub struct Store {
    maps: Api<ConfigMap>,
    name: String,
}

/// One key for each instance, so that no instance can have two intents.
fn key(intent: &Intent) -> String {
    intent.slot.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '.', "_")
}

impl Store {
    pub fn new(client: Client, options: &Options) -> Self {
        Self { maps: Api::namespaced(client, &options.leader_elect_resource_namespace), name: Self::name(options) }
    }

    pub fn name(options: &Options) -> String {
        format!("{}-static-ips", options.lease_name())
    }

    pub async fn load(&self) -> Result<Vec<Intent>, Error> {
        let data = call(self.maps.get_opt(&self.name)).await?.and_then(|map| map.data).unwrap_or_default();
        let parse = |(key, text): (&String, &String)| {
            serde_json::from_str(text)
                .inspect_err(
                    |error| warn!(config_map = self.name, key, %error, "ignoring an intent that cannot be read"),
                )
                .ok()
        };
        Ok(data.iter().filter_map(parse).collect())
    }

    pub async fn record(&self, intent: &Intent) -> Result<(), Error> {
        let text = Value::from(json!(intent).to_string());
        match self.set(intent, &text).await {
            Err(Error::NotFound) => {}
            result => return result,
        }
        let empty = ConfigMap {
            metadata: ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() },
            ..ConfigMap::default()
        };
        match call(self.maps.create(&Default::default(), &empty)).await {
            Ok(_) | Err(Error::Conflict) => self.set(intent, &text).await,
            Err(error) => Err(error),
        }
    }

    pub async fn remove(&self, intent: &Intent) -> Result<(), Error> {
        match self.set(intent, &Value::Null).await {
            Err(Error::NotFound) => Ok(()),
            result => result,
        }
    }

    async fn set(&self, intent: &Intent, value: &Value) -> Result<(), Error> {
        call(self.maps.patch(&self.name, &Default::default(), &Patch::Merge(json!({ "data": { key(intent): value } }))))
            .await
            .map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_stored_form_is_read_whole() {
        let stored = r#"{"id":"u","pool":"egress","node":"a","slot":"z/a","addressId":"r/x","ip":"203.0.113.7","location":"r","hadPublicIp":true}"#;
        let intent: Intent = serde_json::from_str(stored).unwrap();
        assert_eq!((json!(intent).to_string().as_str(), key(&intent).as_str()), (stored, "z_a"));
    }
}
