//! Completing servers with their ports and flavors, many at a time, and sending the answers.

use std::{
    collections::{BTreeSet, HashMap},
    net::IpAddr,
    sync::Arc,
    time::Duration,
};

use futures::{
    FutureExt,
    future::{join, join_all},
};
use nodeaddr_core::{
    Answers, Calls, CloudError, ErrorKind, Instance, Lookup, Match, Query,
    batch::{BatchSize, read_in_batches},
    label_cache::LabelCache,
};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::fingerprints::Fingerprints;
use crate::{
    api::{
        client::Client,
        neutron::{self, FloatingIp, Network, Port, Resource},
        nova::{self, Server},
    },
    instance::{
        mapping::Mapping,
        ports::{Floating, Ports},
    },
};

/// About 170 IDs fit in a URL of 8 KiB, and proxies may allow less.
pub const IDS_PER_CALL: usize = 100;

/// The server that answers a query, before its ports are known.
pub struct MatchedServer<'a> {
    pub query: &'a Query,
    pub server: Arc<Server>,
    pub matched_by: Match,
}

pub struct InstanceReader {
    client: Arc<Client>,
    pub mapping: Mapping,
    pub ids_per_call: BatchSize,
    pub fingerprints: Mutex<Fingerprints>,
    flavor_names: LabelCache<Option<String>>,
}

impl InstanceReader {
    pub fn new(client: Arc<Client>, mapping: Mapping) -> Self {
        Self {
            client,
            mapping,
            ids_per_call: BatchSize::new(1, IDS_PER_CALL),
            fingerprints: Mutex::default(),
            flavor_names: LabelCache::default(),
        }
    }

    /// Answers each query, with its instance or with the error that prevented that.
    pub async fn answer(&self, servers: Vec<MatchedServer<'_>>, calls: &Calls, answers: &Answers) {
        let read = |batch| self.answer_batch(batch, calls, answers).boxed();
        let fail =
            |batch: &[MatchedServer<'_>], error: &CloudError| answers.fail(batch.iter().map(|it| it.query), error);
        read_in_batches(&servers, &self.ids_per_call, |_| "", read, fail).boxed().await;
    }

    /// Answers from those cached servers whose IPs Neutron confirms, and returns their queries' tickets.
    pub async fn answer_unchanged(
        &self,
        cached: &[MatchedServer<'_>],
        calls: &Calls,
        answers: &Answers,
    ) -> BTreeSet<u64> {
        let batches = cached.chunks(self.ids_per_call.get());
        let reads: Vec<_> = batches.map(|batch| self.answer_unchanged_batch(batch, calls, answers)).collect();
        // The servers of a batch that failed are read from Nova, like those that changed.
        join_all(reads).await.into_iter().flat_map(Result::unwrap_or_default).collect()
    }

    async fn answer_batch(
        &self,
        batch: &[MatchedServer<'_>],
        calls: &Calls,
        answers: &Answers,
    ) -> Result<(), CloudError> {
        let (ports, ()) = join(self.read_ports(batch, calls), self.load_flavors(batch, calls)).await;
        let mut ports = ports?;
        // Nova's copy of the floating IPs lags, and for good if it misses a notice.
        ports.floating = match self.read_floating_ips(batch, &ports, calls).await {
            Ok(ips) => Floating::Read(ips),
            Err(error) if error.kind == ErrorKind::Denied => Floating::NotRead,
            Err(_) => Floating::Failed,
        };
        batch.iter().for_each(|matched| self.send(matched, &ports, Duration::ZERO, answers));
        Ok(())
    }

    async fn answer_unchanged_batch(
        &self,
        batch: &[MatchedServer<'_>],
        calls: &Calls,
        answers: &Answers,
    ) -> Result<Vec<u64>, CloudError> {
        let asked_at = Instant::now();
        let mut ports = self.read_ports(batch, calls).await?;
        ports.floating = Floating::Read(self.floating_ips_on(&ports, calls).await?);
        self.load_flavors(batch, calls).await;
        let mut answered = Vec::new();
        for matched in batch {
            if has_same_ips(&matched.server, &ports) {
                let age = matched.server.read_at.map_or(Duration::ZERO, |read_at| asked_at - read_at);
                self.send(matched, &ports, age, answers);
                answered.push(matched.query.ticket);
            }
        }
        Ok(answered)
    }

    fn send(&self, matched: &MatchedServer<'_>, ports: &Ports, age: Duration, answers: &Answers) {
        let flavor_name = matched.server.flavor_id().and_then(|id| self.flavor_names.get(id));
        let (instance, mut caveats) = self.mapping.instance(&matched.server, ports, flavor_name, &matched.query.name);
        caveats.age = age;
        match matched.query.confirm(Instance { matched_by: matched.matched_by, ..instance }) {
            found @ Lookup::Found(_) => {
                let nova_lags = matches!(ports.floating, Floating::Read(_)) && !has_same_ips(&matched.server, ports);
                self.fingerprints.lock().record(&matched.server, ports, nova_lags);
                answers.send_with(matched.query, found, caveats);
            }
            refused => answers.send(matched.query, refused),
        }
    }

    async fn read_ports(&self, batch: &[MatchedServer<'_>], calls: &Calls) -> Result<Ports, CloudError> {
        let mut ports = Ports::default();
        let filters: Vec<_> = batch.iter().map(|matched| ("device_id", matched.server.id.as_str())).collect();
        for port in neutron::list::<Port>(&self.client, calls, &filters).await? {
            ports.by_server.entry(port.device_id.clone()).or_default().push(port);
        }
        let subport_ids = ports.by_server.values().flatten().flat_map(Port::subport_ids).collect();
        let subports: Vec<Port> = self.select(calls, "id", subport_ids).await?;
        ports.subports = subports.into_iter().map(|port| (port.id.clone(), port)).collect();
        if self.mapping.networks.is_set() {
            let networks = self.read_networks(batch, &ports, calls).await?;
            ports.network_names = networks.into_iter().map(|network| (network.id, network.name)).collect();
            ports.unknown_public_names = self.unknown_public_names(batch, calls).await?;
        }
        Ok(ports)
    }

    async fn floating_ips_on(&self, ports: &Ports, calls: &Calls) -> Result<Vec<FloatingIp>, CloudError> {
        self.select(calls, "port_id", ports.by_server.values().flatten().map(|port| port.id.as_str()).collect()).await
    }

    /// Those on the ports, and the others that Nova lists. One that Neutron does not show may be another project's.
    async fn read_floating_ips(
        &self,
        batch: &[MatchedServer<'_>],
        ports: &Ports,
        calls: &Calls,
    ) -> Result<Vec<FloatingIp>, CloudError> {
        let mut shown = self.floating_ips_on(ports, calls).await?;
        let mut missing = Vec::new();
        for (_, entry) in batch.iter().flat_map(|matched| matched.server.entries()) {
            if entry.is_floating() && !shown.iter().any(|ip| ip.floating_ip_address == entry.addr) {
                missing.push(entry.addr.as_str());
            }
        }
        shown.extend(self.select(calls, "floating_ip_address", missing).await?);
        Ok(shown)
    }

    /// Nova knows a network by name, and a port by ID. Where only one of them shows an IP, this links the two.
    async fn read_networks(
        &self,
        batch: &[MatchedServer<'_>],
        ports: &Ports,
        calls: &Calls,
    ) -> Result<Vec<Network>, CloudError> {
        let configured_ids = self.mapping.networks.ids();
        let mut ids: Vec<_> = ports.subports.values().map(|port| port.network_id.as_str()).collect();
        for MatchedServer { server, .. } in batch {
            let own_ports = ports.of(&server.id);
            let only_in_neutron = own_ports.iter().filter(|port| !server.lists_mac(&port.mac_address));
            ids.extend(only_in_neutron.map(|port| port.network_id.as_str()));
            let all_have_ports =
                server.entries().all(|(_, entry)| own_ports.iter().any(|port| entry.has_mac(&port.mac_address)));
            if !all_have_ports {
                ids.extend(configured_ids.iter().map(String::as_str));
            }
        }
        self.select(calls, "id", ids).await
    }

    /// The names in `public-network-name` that no network has, as after a rename.
    async fn unknown_public_names(
        &self,
        batch: &[MatchedServer<'_>],
        calls: &Calls,
    ) -> Result<Vec<String>, CloudError> {
        let is_in_use = |name: &str| batch.iter().flat_map(|it| it.server.entries()).any(|(used, _)| used == name);
        let mut names: Vec<_> = self.mapping.networks.public_names().filter(|name| !is_in_use(name)).collect();
        let known: Vec<Network> = match self.select(calls, "name", names.clone()).await {
            Err(error) if error.kind == ErrorKind::Denied => Vec::new(),
            known => known?,
        };
        names.retain(|name| known.iter().all(|network| network.name != *name));
        Ok(names.into_iter().map(str::to_owned).collect())
    }

    async fn select<T: Resource>(&self, calls: &Calls, key: &str, values: Vec<&str>) -> Result<Vec<T>, CloudError> {
        neutron::select(&self.client, calls, &self.ids_per_call, key, values).await
    }

    async fn load_flavors(&self, batch: &[MatchedServer<'_>], calls: &Calls) {
        let ids: BTreeSet<_> = batch.iter().filter_map(|matched| matched.server.flavor_id()).collect();
        let loads: Vec<_> = ids.into_iter().map(|id| self.load_flavor(id, calls)).collect();
        join_all(loads).await;
    }

    async fn load_flavor(&self, id: &str, calls: &Calls) {
        let client = self.client.clone();
        let calls = calls.urgent();
        let owned_id = id.to_owned();
        let fetch = |_| async move {
            let name = match nova::flavor_name(&client, &calls, &owned_id).await {
                Err(error) if error.kind == ErrorKind::Denied => None,
                name => name?,
            };
            Ok(HashMap::from([(owned_id, name)]))
        };
        self.flavor_names.load(&[id], fetch).await;
    }
}

/// Whether Neutron shows just the IPs that Nova's copy has.
fn has_same_ips(server: &Server, ports: &Ports) -> bool {
    let in_neutron = parse_ips(ports.ips_of(&server.id));
    let in_nova = parse_ips(server.entries().map(|(_, entry)| entry.addr.as_str()));
    !in_neutron.is_empty() && in_neutron == in_nova
}

fn parse_ips<'a>(texts: impl Iterator<Item = &'a str>) -> BTreeSet<IpAddr> {
    texts.filter_map(|text| text.parse().ok()).collect()
}
