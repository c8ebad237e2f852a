//! One lookup: the search for servers feeds the reading of their ports.

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::{FutureExt, StreamExt, future::join, stream};
use nodeaddr_core::{Answers, Calls, Changed, Check, CloudError, Query, Resolver};
use tokio::{
    sync::mpsc::{Receiver, channel},
    time::{Instant, timeout_at},
};

use super::{
    change_poll::{self, ChangePoll},
    check,
    instance_reader::{IDS_PER_CALL, InstanceReader},
    server_search::{SearchState, ServerSearch},
    system_uuid::{self, HardwareUuids},
};
use crate::{api::client::Client, instance::mapping::Mapping};

/// How long servers that are found wait for slower ones, to share a Neutron call.
const LINGER: Duration = Duration::from_secs(1);
/// With this many batches waiting for Neutron the search pauses, so that a large project is never in memory whole.
const BATCHES_AT_ONCE: usize = 8;
const UUID_READS_AT_ONCE: usize = 8;

pub struct ApiResolver {
    client: Arc<Client>,
    reader: InstanceReader,
    search_state: SearchState,
    hardware_uuids: HardwareUuids,
}

impl ApiResolver {
    pub fn new(client: Arc<Client>, mapping: Mapping) -> Self {
        Self {
            reader: InstanceReader::new(client.clone(), mapping),
            client,
            search_state: SearchState::default(),
            hardware_uuids: HardwareUuids::default(),
        }
    }

    /// The Node's systemUUID, if its providerID names a server with another ID.
    fn differing_uuid(&self, query: &Query) -> Option<String> {
        let uuid = system_uuid::of(query)?;
        (self.instance_id(query.provider_id.as_deref()?)? != uuid).then_some(uuid)
    }

    /// Each answer also says whether the systemUUID names a server.
    async fn find_doubtful(&self, queries: Vec<Query>, calls: &Calls, answers: &Answers) {
        let ask = async |query: Query| {
            let uuid = self.differing_uuid(&query).unwrap_or_default();
            let exists = self.hardware_uuids.names_a_server(&query, &uuid, &self.client, calls).await;
            (query, exists.map(|exists| exists.then_some(uuid)))
        };
        let asking: Vec<_> = queries.into_iter().map(|query| ask(query).boxed()).collect();
        let (mut checked, mut named) = (Vec::new(), HashMap::new());
        for (query, outcome) in stream::iter(asking).buffered(UUID_READS_AT_ONCE).collect::<Vec<_>>().boxed().await {
            match outcome {
                Ok(other) => {
                    named.extend(other.map(|id| (query.ticket, id)));
                    checked.push(query);
                }
                Err(error) => answers.fail([&query], &error),
            }
        }
        let answers = answers.amended(move |ticket, caveats| caveats.named_by_uuid = named.get(&ticket).cloned());
        self.find(&checked, calls, &answers).await;
    }

    async fn find(&self, queries: &[Query], calls: &Calls, answers: &Answers) {
        let (found, receiver) = channel(IDS_PER_CALL);
        let search = ServerSearch {
            client: &self.client,
            reader: &self.reader,
            state: &self.search_state,
            calls,
            answers,
            found,
        };
        let batches = stream::unfold(receiver, next_batch);
        let reading = batches.for_each_concurrent(BATCHES_AT_ONCE, |batch| self.reader.answer(batch, calls, answers));
        join(search.run(queries).boxed(), reading.boxed()).await;
    }
}

async fn next_batch<T>(mut found: Receiver<T>) -> Option<(Vec<T>, Receiver<T>)> {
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
        self.hardware_uuids.forget_old();
        if queries.iter().all(|query| self.differing_uuid(query).is_none()) {
            return self.find(queries, calls, answers).await;
        }
        let (doubtful, plain): (Vec<_>, Vec<_>) =
            queries.iter().cloned().partition(|it| self.differing_uuid(it).is_some());
        join(self.find(&plain, calls, answers).boxed(), self.find_doubtful(doubtful, calls, answers).boxed()).await;
    }

    fn instance_id(&self, provider_id: &str) -> Option<String> {
        self.reader.mapping.server_id(provider_id).ok()
    }

    async fn check(&self, calls: &Calls) -> Vec<Check> {
        check::run(&self.client, &self.reader.mapping.networks, calls).await
    }

    async fn poll_changes(&self, calls: &Calls) -> Result<Changed, CloudError> {
        let SearchState { page_size, cache, .. } = &self.search_state;
        let poll = ChangePoll { client: &self.client, calls, page_size, ids_per_call: &self.reader.ids_per_call };
        let changed = poll.run(&self.reader.fingerprints).await?;
        match &changed {
            Changed::Instances(ids) => ids.iter().for_each(|id| cache.remove(id)),
            _ => cache.clear(),
        }
        Ok(changed)
    }

    fn shortest_poll_period(&self, instances: usize) -> Duration {
        change_poll::shortest_period(instances)
    }

    async fn check_polling(&self, calls: &Calls) -> Vec<Check> {
        check::polling(&self.client, calls).await
    }
}
