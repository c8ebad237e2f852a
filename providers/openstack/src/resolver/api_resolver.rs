//! One lookup: the search for servers feeds the reading of their ports.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::{FutureExt, StreamExt, future::join, stream};
use nodeaddr_core::{Answers, Calls, Check, Query, Resolver};
use tokio::{
    sync::mpsc::{UnboundedReceiver, unbounded_channel},
    time::{Instant, timeout_at},
};

use super::{
    check,
    instance_reader::{IDS_PER_CALL, InstanceReader},
    server_search::{SearchState, ServerSearch},
};
use crate::{api::client::Client, instance::mapping::Mapping};

/// How long servers that are found wait for slower ones, to share a Neutron call.
const LINGER: Duration = Duration::from_secs(1);

pub struct ApiResolver {
    client: Arc<Client>,
    reader: InstanceReader,
    search_state: SearchState,
}

impl ApiResolver {
    pub fn new(client: Arc<Client>, mapping: Mapping) -> Self {
        Self { reader: InstanceReader::new(client.clone(), mapping), client, search_state: SearchState::default() }
    }
}

async fn next_batch<T>(mut found: UnboundedReceiver<T>) -> Option<(Vec<T>, UnboundedReceiver<T>)> {
    let mut batch = vec![found.recv().await?];
    let until = Instant::now() + LINGER;
    while batch.len() < IDS_PER_CALL
        && let Ok(Some(next)) = timeout_at(until, found.recv()).await
    {
        batch.push(next);
    }
    Some((batch, found))
}

#[async_trait]
impl Resolver for ApiResolver {
    async fn lookup(&self, queries: &[Query], calls: &Calls, answers: &Answers) {
        let (found, receiver) = unbounded_channel();
        let search = ServerSearch {
            client: &self.client,
            reader: &self.reader,
            state: &self.search_state,
            calls,
            answers,
            found,
        };
        let batches = stream::unfold(receiver, next_batch);
        let reading = batches.for_each_concurrent(None, |batch| self.reader.answer(batch, calls, answers));
        join(search.run(queries).boxed(), reading.boxed()).await;
    }

    fn instance_id(&self, provider_id: &str) -> Option<String> {
        self.reader.mapping.server_id(provider_id).ok()
    }

    async fn check(&self, calls: &Calls) -> Vec<Check> {
        check::run(&self.client, &self.reader.mapping.networks, calls).await
    }
}
