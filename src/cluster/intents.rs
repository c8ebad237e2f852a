//! The recorded intents: a ConfigMap beside the Lease, which kubelets cannot write and which outlives any Node.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client,
    api::{ObjectMeta, Patch},
};
use nodeaddr_core::{
    CloudError, ErrorKind,
    static_ips::{Displaced, Intent},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tracing::warn;

use super::error::{Error, call};

/// An intent as it is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    #[serde(flatten)]
    pub intent: Intent,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub displaced: Displaced,
}

impl Record {
    /// One key for each instance, so that no instance can have two intents.
    fn key(&self) -> String {
        self.intent.slot.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '.', "_")
    }
}

/// A failure of the store, as the failure of an assignment.
pub fn as_cloud_error(error: Error) -> CloudError {
    let kind = if matches!(error, Error::Refused(_)) { ErrorKind::Denied } else { ErrorKind::Unavailable };
    CloudError::new(kind, format!("the ConfigMap of intents cannot be used: {error}"))
}

pub struct Store {
    maps: Api<ConfigMap>,
    name: String,
}

impl Store {
    pub fn new(client: Client, namespace: &str, lease_name: &str) -> Self {
        Self { maps: Api::namespaced(client, namespace), name: Self::name(lease_name) }
    }

    pub fn name(lease_name: &str) -> String {
        format!("{lease_name}-static-ips")
    }

    pub async fn load(&self) -> Result<Vec<Record>, Error> {
        let data = call(self.maps.get_opt(&self.name)).await?.and_then(|map| map.data).unwrap_or_default();
        let mut records = Vec::new();
        for (key, text) in data {
            match serde_json::from_str(&text) {
                Ok(record) => records.push(record),
                Err(error) => warn!(config_map = self.name, key, %error, "ignoring an intent that cannot be read"),
            }
        }
        Ok(records)
    }

    pub async fn store(&self, record: &Record) -> Result<(), Error> {
        let text = Value::from(json!(record).to_string());
        match self.set(record, &text).await {
            Err(Error::NotFound) => {}
            result => return result,
        }
        let empty = ConfigMap {
            metadata: ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() },
            ..ConfigMap::default()
        };
        match call(self.maps.create(&Default::default(), &empty)).await {
            Ok(_) | Err(Error::Conflict) => self.set(record, &text).await,
            Err(error) => Err(error),
        }
    }

    pub async fn remove(&self, record: &Record) -> Result<(), Error> {
        match self.set(record, &Value::Null).await {
            Err(Error::NotFound) => Ok(()),
            result => result,
        }
    }

    async fn set(&self, record: &Record, value: &Value) -> Result<(), Error> {
        let patch = Patch::Merge(json!({ "data": { record.key(): value } }));
        call(self.maps.patch(&self.name, &Default::default(), &patch)).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT_1: &str = r#"{"id":"u","pool":"egress","node":"a","slot":"z/a","addressId":"r/x","ip":"203.0.113.7","location":"r","hadPublicIp":true}"#;

    #[test]
    fn the_first_stored_form_is_read_whole() {
        let record: Record = serde_json::from_str(FORMAT_1).unwrap();
        assert_eq!((json!(record).to_string().as_str(), record.key().as_str()), (FORMAT_1, "z_a"));
    }

    #[test]
    fn the_first_release_can_read_what_is_stored_now() {
        let record = Record { displaced: json!({"tier": "STANDARD"}), ..serde_json::from_str(FORMAT_1).unwrap() };
        assert_eq!(serde_json::from_value::<Record>(json!(record)).unwrap(), record);
        assert_eq!(serde_json::from_value::<Intent>(json!(record)).unwrap(), record.intent);
    }
}
