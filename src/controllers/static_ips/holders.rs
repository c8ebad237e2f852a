//! Finding the addresses that nodeaddr assigned and that their instances no longer need.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use nodeaddr_core::{Answers, Calls, Instance, Query, Resolver, static_ips::Reserved};
use parking_lot::Mutex;

use crate::{
    cluster::intents::Record,
    decide::{
        pools::{Holder, Member, has_given_up},
        tie::Identity,
    },
    inventory::{Entry, Inventory, OwnMachine},
};

/// A finished assignment, with its instance as a direct read has just shown it.
pub struct Sighting {
    pub record: Record,
    instance: Arc<Instance>,
}

/// Those that are not known to be on a Node of their pool, and so are worth a read.
pub fn doubtful<'a>(ledger: impl Iterator<Item = &'a Record>, inventory: &Inventory<'_>) -> Vec<Record> {
    let is_in_place = |Record { intent, .. }: &Record| {
        inventory.named(&intent.node).is_some_and(|entry| {
            let has_slot = entry.answers.instance().is_some_and(|it| it.public_slot.as_ref() == Some(&intent.slot));
            has_slot && entry.pool(inventory.policy).is_some_and(|pool| pool.name == intent.pool)
        })
    };
    ledger.filter(|record| record.provider_id.is_some() && !is_in_place(record)).cloned().collect()
}

/// An instance that cannot be read is left out, and so keeps its address.
pub async fn read(records: Vec<Record>, resolver: &dyn Resolver, calls: &Calls) -> Vec<Sighting> {
    if records.is_empty() {
        return Vec::new();
    }
    let query = |(record, ticket): (&Record, u64)| Query {
        ticket,
        name: record.intent.node.clone(),
        provider_id: record.provider_id.clone(),
        initialized: true,
        ..Query::default()
    };
    let queries: Vec<_> = records.iter().zip(0..).map(query).collect();
    let found = Arc::new(Mutex::new(BTreeMap::new()));
    let collected = found.clone();
    let answers = Answers::new(move |ticket, lookup, _| {
        collected.lock().extend(lookup.instance().map(|instance| (ticket, instance.clone())));
    });
    resolver.lookup(&queries, calls, &answers).await;
    let mut found = found.lock();
    let sighting = |(record, ticket)| found.remove(&ticket).map(|instance| Sighting { record, instance });
    records.into_iter().zip(0..).filter_map(sighting).collect()
}

/// Each address with the name of its holder's Node. The `own` machine never gives one up, as that would cut the leader off.
pub fn given_up<'a>(
    sightings: &'a [Sighting],
    addresses: &[Reserved],
    inventory: &Inventory<'_>,
    own: Option<&OwnMachine>,
) -> BTreeMap<IpAddr, &'a str> {
    let policy = inventory.policy;
    let is_given_up = |Sighting { record, instance }: &Sighting| {
        let intent = &record.intent;
        let is_where_it_was_put =
            |it: &&Reserved| it.id == intent.address_id && it.holder.as_ref() == Some(&intent.slot);
        let address = addresses.iter().find(is_where_it_was_put)?;
        let pool = policy.pools.iter().find(|pool| pool.reclaim && pool.contains(address))?;
        if !instance.has_known_tags() {
            return None;
        }

        // A Node of that name which has yet to be matched may be this very instance's.
        let namesake = inventory.named(&intent.node).filter(|it| it.answers.instance().is_none());
        let is_elsewhere = |it: &&Entry| it.answers.instance().is_some_and(|other| other.account != instance.account);
        let entries = inventory.with_instance(&instance.id).filter(|it| !is_elsewhere(it)).chain(namesake);
        let member = |entry| {
            let known = inventory.member(entry, own);
            let identity = Identity { instance: Some(instance), ..known.identity };
            Member { instance: Some(instance), pool: policy.pool_of(known.node, instance), identity, ..known }
        };
        let nodes: Vec<_> = entries.map(member).collect();
        let is_own =
            own.is_some_and(|own| own.is(&intent.node, Some(&instance.id))) || nodes.iter().any(|it| it.is_own);
        Some(!is_own && has_given_up(&Holder { instance, nodes }, address, pool))
    };
    let given_up = sightings.iter().filter(|sighting| is_given_up(sighting) == Some(true));
    given_up.map(|Sighting { record, .. }| (record.intent.ip, record.intent.node.as_str())).collect()
}
