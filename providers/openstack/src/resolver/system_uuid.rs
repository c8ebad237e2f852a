//! A virtual server's systemUUID is its ID, so it can contradict a name or a providerID. On bare metal it is the hardware's.

use std::{collections::HashMap, time::Duration};

use nodeaddr_core::{Calls, CloudError, Query};
use parking_lot::Mutex;
use tokio::time::Instant;
use uuid::Uuid;

use crate::api::{
    client::Client,
    nova::{self, Server},
};

const KEPT_FOR: Duration = Duration::from_secs(3600);

/// Spelled as Nova spells an ID.
pub fn of(query: &Query) -> Option<String> {
    let uuid = Uuid::parse_str(query.system_uuid.as_deref()?).ok()?;
    (!uuid.is_nil()).then(|| uuid.to_string())
}

pub async fn server(client: &Client, calls: &Calls, uuid: &str) -> Result<Option<Server>, CloudError> {
    Ok(nova::server(client, calls, uuid).await?.filter(|server| !server.is_deleted()))
}

/// By Node name, the systemUUIDs that have named no server. A refresh does not ask about them each time.
#[derive(Default)]
pub struct HardwareUuids(Mutex<HashMap<String, (String, Instant)>>);

impl HardwareUuids {
    pub async fn names_a_server(
        &self,
        query: &Query,
        uuid: &str,
        client: &Client,
        calls: &Calls,
    ) -> Result<bool, CloudError> {
        if query.routine && self.0.lock().get(&query.name).is_some_and(|(known, _)| known == uuid) {
            return Ok(false);
        }
        let exists = server(client, calls, uuid).await?.is_some();
        let mut known = self.0.lock();
        if exists {
            known.remove(&query.name);
        } else {
            known.insert(query.name.clone(), (uuid.into(), Instant::now()));
        }
        Ok(exists)
    }

    pub fn forget_old(&self) {
        self.0.lock().retain(|_, (_, since)| since.elapsed() < KEPT_FOR);
    }
}
