//! What depends on a Node's primary IP, for the commands.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Pod, Service};
use kube::{Api, Client, Resource, ResourceExt, api::ListParams};
use serde::de::DeserializeOwned;

use super::error::{Error, call};

const PAGE_SIZE: u32 = 250;

/// Each is `None` if the user may not list it. Names are `namespace/name`.
#[derive(Default)]
pub struct Dependents {
    pub load_balancers: Option<Vec<String>>,
    /// By Node.
    pub host_network_pods: Option<BTreeMap<String, Vec<String>>>,
}

impl Dependents {
    pub async fn of(client: &Client, nodes: &[&str]) -> Self {
        let on_node = match nodes {
            [] => return Self::default(),
            [only] => format!(",spec.nodeName={only}"),
            _ => String::new(),
        };
        let running = format!("spec.hostNetwork=true,status.phase!=Succeeded,status.phase!=Failed{on_node}");
        let mut pods = BTreeMap::<_, Vec<_>>::new();
        let listing_pods = visit(client, &running, |pod: Pod| {
            let node = pod.spec.as_ref().and_then(|spec| spec.node_name.clone());
            pods.entry(node.unwrap_or_default()).or_default().push(full_name(&pod));
        });
        let mut services = Vec::new();
        // Before Kubernetes 1.31 no field selector knows the type.
        let listing_services = visit(client, "", |service: Service| {
            if service.spec.as_ref().is_some_and(|spec| spec.type_.as_deref() == Some("LoadBalancer")) {
                services.push(full_name(&service));
            }
        });
        let (has_pods, has_services) = tokio::join!(listing_pods, listing_services);
        Self { load_balancers: has_services.ok().map(|()| services), host_network_pods: has_pods.ok().map(|()| pods) }
    }
}

fn full_name(object: &impl ResourceExt) -> String {
    format!("{}/{}", object.namespace().unwrap_or_default(), object.name_any())
}

async fn visit<T>(client: &Client, fields: &str, mut see: impl FnMut(T)) -> Result<(), Error>
where
    T: Resource<DynamicType = ()> + Clone + DeserializeOwned + std::fmt::Debug,
{
    let mut params = ListParams::default().fields(fields).limit(PAGE_SIZE);
    loop {
        let page = call(Api::<T>::all(client.clone()).list(&params)).await?;
        page.items.into_iter().for_each(&mut see);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(());
        }
    }
}
