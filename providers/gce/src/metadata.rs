//! The metadata server: the controller's own place and token, and the local instance.

use async_trait::async_trait;
use futures::try_join;
use nodeaddr_core::{Calls, CloudError, Context, ErrorKind, Instance, http, metadata::LocalInstance};
use url::Url;

use crate::{
    instance::{Vm, last_segment},
    provider_id,
};

const DEFAULT_HOST: &str = "169.254.169.254";

pub struct MetadataServer {
    base: Url,
    http: reqwest::Client,
}

fn base_url(host: Option<&str>) -> Option<Url> {
    let host = Some(host.unwrap_or(DEFAULT_HOST)).filter(|host| !host.contains('/'))?;
    http::parse_endpoint(&format!("http://{host}/computeMetadata/v1/")).ok()
}

impl MetadataServer {
    pub fn configure(context: &Context<'_>) -> Option<Self> {
        let base = base_url(context.env("GCE_METADATA_HOST"))
            .ok_or("GCE_METADATA_HOST: expected HOST or HOST:PORT, with no scheme");
        Some(Self {
            base: base.map_err(|why| context.config.error(why)).ok()?,
            http: http::metadata_client().map_err(|why| context.config.error(why)).ok()?,
        })
    }

    pub async fn get(&self, path: &'static str, calls: &Calls) -> Result<String, CloudError> {
        let request = self.http.get(format!("{}{path}", self.base)).header("Metadata-Flavor", "Google");
        let item = calls.run_now("metadata", async { Ok(http::send(request).await?.success()?.text()) }).await?;
        if item.is_empty() {
            return Err(CloudError::new(ErrorKind::BadReply, format!("the metadata server's {path} is empty")));
        }
        Ok(item)
    }

    pub async fn zone(&self, calls: &Calls) -> Result<String, CloudError> {
        Ok(last_segment(&self.get("instance/zone", calls).await?).into())
    }
}

#[async_trait]
impl LocalInstance for MetadataServer {
    async fn read(&self, _: bool, calls: &Calls) -> Result<Instance, CloudError> {
        let get = |path| self.get(path, calls);
        let (project, zone, name) = try_join!(get("project/project-id"), self.zone(calls), get("instance/name"))?;
        let (id, machine_type, nics) = try_join!(
            get("instance/id"),
            get("instance/machine-type"),
            get("instance/network-interfaces/?recursive=true")
        )?;
        let vm = Vm {
            id: Some(id),
            name,
            machine_type: Some(machine_type),
            network_interfaces: http::parse_json(nics.as_bytes())?,
            ..Vm::default()
        };
        let instance = Instance { account: None, ..vm.to_instance(&project, &zone, false) };
        if provider_id::parse(&instance.provider_id).is_none() {
            return Err(CloudError::new(
                ErrorKind::BadReply,
                "the metadata server gave a malformed project, zone or name",
            ));
        }
        Ok(instance)
    }

    fn instance_id(&self, provider_id: &str) -> Option<String> {
        provider_id::parse(provider_id).map(|id| id.instance_id())
    }

    fn is_named_by(&self, instance: &Instance, provider_id: &str) -> bool {
        provider_id::parse(provider_id) == provider_id::parse(&instance.provider_id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_server_is_the_link_local_address() {
        assert_eq!(base_url(None).unwrap().as_str(), "http://169.254.169.254/computeMetadata/v1/");
        assert_eq!(base_url(Some("http://127.0.0.1")), None);
    }
}
