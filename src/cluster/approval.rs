//! What `approve` reads and writes: Nodes, and nothing else.

use std::net::IpAddr;

use kube::{
    Api, Client,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::json;

use super::{
    error::{Error, call},
    wire::Watched,
};
use crate::decide::{
    moves::as_annotation,
    node::{ALLOW_MOVE_ANNOTATION, Node},
};

const PAGE_SIZE: u32 = 500;

pub struct Approvals(Api<Watched>);

impl Approvals {
    pub fn new(client: Client) -> Self {
        Self(Api::all(client))
    }

    pub async fn node(&self, name: &str) -> Result<Node, Error> {
        Ok(call(self.0.get(name)).await?.node)
    }

    pub async fn nodes(&self, selector: &str) -> Result<Vec<Node>, Error> {
        let mut params = ListParams::default().labels(selector).limit(PAGE_SIZE);
        let mut nodes = Vec::new();
        loop {
            let page = call(self.0.list(&params)).await?;
            nodes.extend(page.items.into_iter().map(|watched| watched.node));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(nodes);
            }
        }
    }

    /// Lets the Node get these primary IPs. It fails if the name has passed to another Node.
    pub async fn allow(&self, node: &Node, ips: &[IpAddr]) -> Result<(), Error> {
        let patch = json!({"metadata": {"uid": node.uid, "annotations": {ALLOW_MOVE_ANNOTATION: as_annotation(ips)}}});
        let params = PatchParams { field_manager: Some("kubectl-nodeaddr".into()), ..PatchParams::default() };
        call(self.0.patch(&node.name, &params, &Patch::Merge(patch))).await.map(drop)
    }
}
