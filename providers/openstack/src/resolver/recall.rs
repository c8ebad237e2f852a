//! Refreshing a small cluster in a large project. Neutron can batch where Nova cannot, so a routine
//! refresh asks Neutron whether anything moved, and reads from Nova only the servers where it did.

use std::{
    collections::{BTreeSet, HashMap},
    net::IpAddr,
    sync::Arc,
    time::Duration,
};

use futures::future::join_all;
use nodeaddr_core::{Answers, Calls, CloudError, Match};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{ApiResolver, Found, finding::Wanted};
use crate::{neutron::FloatingIp, nova::Server};

/// Access IPs, the hostname and the flavor are Nova's alone, and lag by at most this many refreshes.
const REUSES: u8 = 4;
/// Bounds that lag when refreshes are rare, and lets go of servers whose Nodes have left.
const KEPT_FOR: Duration = Duration::from_secs(600);

struct Remembered {
    server: Arc<Server>,
    read_at: Instant,
    reuses_left: u8,
}

/// Servers that were read singly a short while ago.
#[derive(Default)]
pub struct Recent(Mutex<HashMap<String, Remembered>>);

impl Recent {
    pub fn remember(&self, server: &Arc<Server>) {
        let mut servers = self.0.lock();
        // Swept only when about to grow, which keeps the cost of a call constant on average.
        if servers.len() == servers.capacity() {
            servers.retain(|_, known| known.read_at.elapsed() < KEPT_FOR);
        }
        servers.insert(
            server.id.clone(),
            Remembered { server: server.clone(), read_at: Instant::now(), reuses_left: REUSES },
        );
    }

    pub fn forget(&self, id: &str) {
        self.0.lock().remove(id);
    }

    fn reuse(&self, id: &str) -> Option<Arc<Server>> {
        let mut servers = self.0.lock();
        let known = servers.get_mut(id).filter(|known| known.read_at.elapsed() < KEPT_FOR)?;
        known.reuses_left = known.reuses_left.checked_sub(1)?;
        known.server.addresses.is_some().then(|| known.server.clone())
    }
}

impl ApiResolver {
    /// Answers the routine queries that Neutron shows unchanged, and returns the others.
    pub(super) async fn recall<'a>(
        &self,
        mut wanted: Vec<Wanted<'a>>,
        calls: &Calls,
        answers: &Answers,
    ) -> Vec<Wanted<'a>> {
        let reusable = |wanted: &Wanted<'a>| {
            let server = self.recent.reuse(wanted.id.as_deref().filter(|_| wanted.query.routine)?)?;
            Some(Found { query: wanted.query, server, matched_by: Match::ProviderID })
        };
        let known: Vec<_> = wanted.iter().filter_map(reusable).collect();
        let batches: Vec<_> =
            known.chunks(self.ids_per_call.get()).map(|batch| self.answer_unchanged(batch, calls, answers)).collect();
        let answered: BTreeSet<u64> = join_all(batches).await.into_iter().flatten().flatten().collect();
        wanted.retain(|wanted| !answered.contains(&wanted.query.ticket));
        wanted
    }

    async fn answer_unchanged(
        &self,
        batch: &[Found<'_>],
        calls: &Calls,
        answers: &Answers,
    ) -> Result<Vec<u64>, CloudError> {
        let wiring = self.wiring(batch, calls).await?;
        let port_ids = wiring.ports.values().flatten().map(|port| port.id.as_str()).collect();
        let floating: Vec<FloatingIp> = self.select(calls, "port_id", port_ids).await?;
        self.load_flavors(batch, calls).await;
        let mut answered = Vec::new();
        for found in batch {
            let ports = wiring.ports_of(&found.server.id);
            let fixed = ports.iter().flat_map(|port| &port.fixed_ips).map(|fixed| &fixed.ip_address);
            let attached = floating.iter().filter(|ip| ports.iter().any(|port| ip.port_id.as_ref() == Some(&port.id)));
            let in_neutron = ips(fixed.chain(attached.map(|ip| &ip.floating_ip_address)));
            if !in_neutron.is_empty() && in_neutron == ips(found.server.entries().map(|(_, entry)| &entry.addr)) {
                self.answer(found, &wiring, answers);
                answered.push(found.query.ticket);
            }
        }
        Ok(answered)
    }
}

fn ips<'a>(texts: impl Iterator<Item = &'a String>) -> BTreeSet<IpAddr> {
    texts.filter_map(|text| text.parse().ok()).collect()
}
