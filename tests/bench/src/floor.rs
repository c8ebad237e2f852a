//! The bare writes of a join: no process to start, nothing to list or watch, no cloud and no Events.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use kube::Client;
use nodeaddr_lab::Instance;
use serde_json::json;

use crate::cluster::initialized_status;

type Write = http::Request<Vec<u8>>;

/// The status and then the spec, built before the clock starts. A merge patch or a PUT would be slower.
pub fn writes(instance: &Instance) -> Result<[Write; 2]> {
    let write = |path: &str, body| -> Result<Write> {
        let uri = format!("/api/v1/nodes/{}{path}?fieldManager=floor&fieldValidation=Ignore", instance.name);
        let request = http::Request::patch(uri)
            .header("content-type", "application/strategic-merge-patch+json")
            .header("accept", "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1");
        Ok(request.body(serde_json::to_vec(&body)?)?)
    };
    let mut status = initialized_status(instance);
    if let Some(addresses) = status["status"]["addresses"].as_array_mut() {
        addresses.push(json!({"$patch": "replace"}));
    }
    Ok([write("/status", status)?, write("", json!({"spec": {"taints": []}}))?])
}

pub async fn send(client: &Client, writes: Vec<[Write; 2]>, concurrency: usize) -> Result<()> {
    let write_node = async |writes: [Write; 2]| {
        for write in writes {
            let reply = client.send(write.map(Into::into)).await?;
            anyhow::ensure!(reply.status().is_success(), "the API server answered {}", reply.status());
            reply.into_body().collect_bytes().await?;
        }
        Ok(())
    };
    stream::iter(writes).map(write_node).buffer_unordered(concurrency).try_collect().await
}
