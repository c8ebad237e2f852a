//! The API resolver: Nova finds the servers, and Neutron completes them in batches.

mod finding;
mod recall;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use futures::{
    FutureExt, StreamExt,
    future::{join, join_all},
    stream,
};
use nodeaddr_core::{
    Answers, Calls, Check, CloudError, ErrorKind, Instance, Match, Query, Resolver,
    batch::{BatchSize, read_in_batches},
    label_cache::LabelCache,
};
use tokio::{
    sync::mpsc::{UnboundedReceiver, unbounded_channel},
    time::{Instant, timeout_at},
};

use crate::{
    client::Client,
    instance::Mapping,
    neutron::{self, Network, Port, Wiring},
    nova::{self, Listing, Server},
};

/// About 170 IDs fit in a URL of 8 KiB, and proxies may allow less.
const IDS_PER_CALL: usize = 100;
const SERVERS_PER_PAGE: usize = 250;
/// How long servers that are found wait for slower ones, to share a Neutron call.
const LINGER: Duration = Duration::from_secs(1);

pub struct ApiResolver {
    client: Arc<Client>,
    mapping: Mapping,
    page_size: BatchSize,
    ids_per_call: BatchSize,
    project: finding::Project,
    recent: recall::Recent,
    flavors: LabelCache<Option<String>>,
}

/// A server that answers a query, before its ports are known.
struct Found<'a> {
    query: &'a Query,
    server: Arc<Server>,
    matched_by: Match,
}

impl ApiResolver {
    pub fn new(client: Arc<Client>, mapping: Mapping) -> Self {
        Self {
            client,
            mapping,
            page_size: BatchSize::new(10, SERVERS_PER_PAGE),
            ids_per_call: BatchSize::new(1, IDS_PER_CALL),
            project: finding::Project::default(),
            recent: recall::Recent::default(),
            flavors: LabelCache::default(),
        }
    }

    async fn select<T: neutron::Resource>(
        &self,
        calls: &Calls,
        key: &str,
        values: Vec<&str>,
    ) -> Result<Vec<T>, CloudError> {
        neutron::select(&self.client, calls, &self.ids_per_call, key, values).await
    }

    async fn complete_in_parts(&self, batch: Vec<Found<'_>>, calls: &Calls, answers: &Answers) {
        let read = |part| self.complete(part, calls, answers).boxed();
        let fail = |part: &[Found<'_>], error: &CloudError| answers.fail(part.iter().map(|found| found.query), error);
        read_in_batches(&batch, &self.ids_per_call, |_| "", read, fail).boxed().await;
    }

    async fn complete(&self, batch: &[Found<'_>], calls: &Calls, answers: &Answers) -> Result<(), CloudError> {
        let (wiring, ()) = join(self.wiring(batch, calls), self.load_flavors(batch, calls)).await;
        let wiring = wiring?;
        batch.iter().for_each(|found| self.answer(found, &wiring, answers));
        Ok(())
    }

    fn answer(&self, found: &Found<'_>, wiring: &Wiring, answers: &Answers) {
        let flavor = found.server.flavor_id().and_then(|id| self.flavors.get(id));
        let instance =
            Instance { matched_by: found.matched_by, ..self.mapping.instance(&found.server, wiring, flavor) };
        answers.send(found.query, found.query.confirm(instance));
    }

    async fn wiring(&self, batch: &[Found<'_>], calls: &Calls) -> Result<Wiring, CloudError> {
        let mut wiring = Wiring::default();
        let servers: Vec<_> = batch.iter().map(|found| ("device_id", found.server.id.as_str())).collect();
        for port in neutron::list::<Port>(&self.client, calls, &servers).await? {
            wiring.ports.entry(port.device_id.clone()).or_default().push(port);
        }
        let subport_ids = wiring.ports.values().flatten().flat_map(Port::subport_ids).collect();
        let subports: Vec<Port> = self.select(calls, "id", subport_ids).await?;
        wiring.subports = subports.into_iter().map(|port| (port.id.clone(), port)).collect();
        if self.mapping.uses_network_names() {
            let mut unnamed: Vec<_> = wiring.subports.values().map(|port| port.network_id.as_str()).collect();
            for Found { server, .. } in batch {
                let listed = |port: &Port| {
                    server.entries().any(|(_, entry)| {
                        entry.mac.as_ref().is_some_and(|mac| mac.eq_ignore_ascii_case(&port.mac_address))
                    })
                };
                unnamed.extend(
                    wiring
                        .ports_of(&server.id)
                        .iter()
                        .filter(|port| !listed(port))
                        .map(|port| port.network_id.as_str()),
                );
            }
            let networks: Vec<Network> = self.select(calls, "id", unnamed).await?;
            wiring.network_names = networks.into_iter().map(|network| (network.id, network.name)).collect();
        }
        Ok(wiring)
    }

    async fn load_flavors(&self, batch: &[Found<'_>], calls: &Calls) {
        let ids: BTreeSet<_> = batch.iter().filter_map(|found| found.server.flavor_id()).collect();
        let load = async |id: &str| {
            let (client, calls, owned) = (self.client.clone(), calls.urgent(), id.to_owned());
            let fetch = |_| async move {
                let name = match nova::flavor_name(&client, &calls, &owned).await {
                    Err(error) if error.kind == ErrorKind::Denied => None,
                    name => name?,
                };
                Ok(HashMap::from([(owned, name)]))
            };
            self.flavors.load(&[id], fetch).await;
        };
        let loads: Vec<_> = ids.into_iter().map(load).collect();
        join_all(loads).await;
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
        let finding = finding::Search { resolver: self, calls, answers, found }.run(queries).boxed();
        let batches = stream::unfold(receiver, next_batch);
        let completing =
            batches.for_each_concurrent(None, |batch| self.complete_in_parts(batch, calls, answers)).boxed();
        join(finding, completing).await;
    }

    fn instance_id(&self, provider_id: &str) -> Option<String> {
        self.mapping.server_id(provider_id).ok()
    }

    async fn check(&self, calls: &Calls) -> Vec<Check> {
        let identity = self.client.session(calls).await.map(|session| session.identity.clone());
        let mut checks =
            vec![Check::required("identity", identity, "Correct auth-url and the credentials under [Global].")];
        if checks[0].result.is_err() {
            return checks;
        }
        let listed = Listing::new(&self.client, calls, &self.page_size, None).next_page(1).await;
        let sample = listed.as_ref().ok().and_then(|servers| servers.first()).cloned().unwrap_or_default();
        let nothing = uuid::Uuid::nil().to_string();
        let id = if sample.id.is_empty() { &nothing } else { &sample.id };
        let listed = listed.and_then(|servers| match servers.is_empty() {
            true => Err(CloudError::new(
                ErrorKind::NoMatch,
                "allowed, but the project has no servers; is it the cluster's?",
            )),
            false => Ok(()),
        });
        checks.extend([
            Check::permission("os_compute_api:servers:show", nova::server(&self.client, calls, id).await),
            Check::permission("os_compute_api:servers:detail", listed)
                .optional("servers are read one by one, and not found by name"),
            Check::permission("get_port", self.select::<Port>(calls, "device_id", vec![id]).await),
            Check::permission(
                "reading flavors",
                nova::flavor_name(&self.client, calls, sample.flavor_id().unwrap_or(id)).await,
            )
            .optional("the instance-type label is the flavor's ID"),
        ]);
        if self.mapping.uses_network_names() {
            checks.push(Check::permission("get_network", self.select::<Network>(calls, "id", vec![&nothing]).await));
        }
        checks
    }
}
