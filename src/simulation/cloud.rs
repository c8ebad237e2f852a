//! The model cloud's answers, true and false.
//!
//! A wrong answer that went on for ever could not be told from the truth, so each kind has a bound.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use nodeaddr_core::{
    Address, AddressKind, Answers, Calls, Check, CloudError, ErrorKind, Facts, Gone, Instance, InstanceType, Interface,
    Lookup, Query, Resolver, Role,
};
use tokio::time::{Instant, sleep};

use super::{
    story::CloudFault,
    world::{Ips, Life, Shared, World, lasts, name, number, seconds},
};

/// For how long answers in a row may be stale or partial.
const MISREPORT_FOR: Duration = Duration::from_millis(1500);
/// For how long two services may contradict each other.
const CONTRADICT_FOR: Duration = Duration::from_secs(25);
/// How many reads in a row may miss an instance while others are found.
const MOST_FALSE_MISSES: u32 = 4;

pub struct ModelCloud(pub Shared);

/// One call that can fail, hang or come late. `act` runs when the request arrives.
pub async fn call<T>(
    shared: &Shared,
    calls: &Calls,
    operation: &'static str,
    act: impl FnOnce(&mut World) -> Result<T, CloudError>,
) -> Result<T, CloudError> {
    let calling = async {
        let latency = shared.lock().latency();
        sleep(latency).await;
        let (result, delay) = {
            let mut world = shared.lock();
            let strikes =
                |world: &mut World, fault| lasts(&world.faults.cloud, fault).is_some() && world.random.u8(..4) > 0;
            let mut delay = world.latency();
            let result = if strikes(&mut world, CloudFault::Fail) {
                Err(CloudError::new(ErrorKind::Unavailable, "HTTP 500"))
            } else if strikes(&mut world, CloudFault::Throttle) {
                Err(CloudError { retry_after: Some(seconds(3)), ..CloudError::new(ErrorKind::Throttled, "HTTP 429") })
            } else if strikes(&mut world, CloudFault::Hang) {
                delay = seconds(3600);
                Err(CloudError::new(ErrorKind::Unavailable, "reset"))
            } else {
                act(&mut world)
            };
            if strikes(&mut world, CloudFault::Late) {
                delay += seconds(world.random.u64(1..14));
            }
            world.count_call();
            (result, delay)
        };
        sleep(delay).await;
        result
    };
    calls.run(operation, calling).await
}

struct Reply {
    lookup: Lookup,
    facts: Facts,
    is_true: bool,
}

#[async_trait]
impl Resolver for ModelCloud {
    async fn lookup(&self, queries: &[Query], calls: &Calls, answers: &Answers) {
        let asked_at = Instant::now();
        let read =
            |world: &mut World| Ok(queries.iter().map(|query| reply(world, query, asked_at)).collect::<Vec<_>>());
        let replies = match call(&self.0, calls, "read", read).await {
            Ok(replies) => replies,
            Err(error) => return answers.fail(queries, &error),
        };
        let mut world = self.0.lock();
        for (query, Reply { lookup, facts, is_true }) in queries.iter().zip(replies) {
            if is_true {
                let machine = &mut world.machines[number(&query.name)];
                machine.misreported_since = None;
                machine.false_misses = 0;
            }
            answers.send_with(query, lookup, facts);
        }
    }

    fn instance_id(&self, provider_id: &str) -> Option<String> {
        Some(provider_id.strip_prefix("model:///")?.into())
    }

    async fn check(&self, _: &Calls) -> Vec<Check> {
        Vec::new()
    }
}

fn reply(world: &mut World, query: &Query, asked_at: Instant) -> Reply {
    let machine = number(&query.name);
    let missing = |gone, is_true| {
        let by_name = || Lookup::Unknown(CloudError::new(ErrorKind::NoMatch, "no instance has this name"));
        Reply {
            lookup: query.provider_id.as_ref().map_or_else(by_name, |_| Lookup::Gone(gone)),
            facts: Facts::default(),
            is_true,
        }
    };
    let strikes = |world: &mut World, fault| lasts(&world.faults.cloud, fault).is_some() && world.random.u8(..4) > 0;
    match world.machines[machine].life {
        Life::Terminated => return missing(Gone::Terminated, true),
        Life::Vanished => return missing(Gone::NotFound, true),
        Life::Running | Life::Off => {}
    }
    let may_miss = world.machines[machine].false_misses < MOST_FALSE_MISSES;
    if lasts(&world.faults.cloud, CloudFault::AllNotFound).is_some()
        || may_miss && strikes(world, CloudFault::SomeNotFound)
    {
        world.machines[machine].false_misses += 1;
        world.note(|| format!("{} is falsely not found", query.name));
        return missing(Gone::NotFound, false);
    }

    let it = &world.machines[machine];
    let (truth, former) = (it.ips, it.former_ips);
    let wrong_for = it.misreported_since.map_or(Duration::ZERO, |since| since.elapsed());
    let mut instance = describe(world, machine, truth);
    let mut facts = Facts::default();
    if wrong_for < CONTRADICT_FOR && strikes(world, CloudFault::Contradict) {
        instance.addresses.remove(0);
        facts.disputed.push(truth.first);
    } else if wrong_for < MISREPORT_FOR && strikes(world, CloudFault::Partial) {
        instance.addresses.remove(world.random.usize(..instance.addresses.len()));
    } else if wrong_for < MISREPORT_FOR && former != truth && strikes(world, CloudFault::Stale) {
        instance = describe(world, machine, former);
        // A move that the cloud forces looks like one that it does not, and may tip the guard to the safe side.
        if former.first != truth.first {
            world.ever_movable.insert(machine);
        }
    } else {
        return Reply { lookup: Lookup::Found(Arc::new(instance)), facts, is_true: true };
    }
    world.note(|| {
        format!(
            "{} is misreported as {:?}",
            query.name,
            instance.addresses.iter().map(|it| &it.value).collect::<Vec<_>>()
        )
    });
    let it = &mut world.machines[machine];
    it.misreported_since.get_or_insert(asked_at);
    it.false_misses = it.false_misses.min(MOST_FALSE_MISSES);
    Reply { lookup: Lookup::Found(Arc::new(instance)), facts, is_true: false }
}

fn describe(world: &World, machine: usize, ips: Ips) -> Instance {
    let it = &world.machines[machine];
    let role = if world.story.names_primary { Role::Primary } else { Role::Plain };
    let address =
        |kind, ip: std::net::IpAddr, rank| Address::new(kind, ip.to_string(), &Interface::new((0, rank), ""), role);
    let first = Address {
        excluded_by: world.renamed.then_some("internal-network-name"),
        ..address(AddressKind::InternalIP, ips.first, 0)
    };
    let second = ips.second.map(|ip| address(AddressKind::InternalIP, ip, 1));
    let public = ips.public.map(|ip| address(AddressKind::ExternalIP, ip, 0));
    Instance {
        id: name(machine),
        provider_id: format!("model:///{}", name(machine)),
        account: Some("ours".into()),
        stopped: it.life == Life::Off,
        addresses: [Some(first), second, public].into_iter().flatten().collect(),
        names_primary: world.story.names_primary,
        instance_type: Some(InstanceType::Named(format!("size-{}", it.size))),
        tags: it.spec.in_pool.then(|| ("egress".into(), String::new())).into_iter().collect(),
        public_slot: Some(name(machine)),
        ..Instance::default()
    }
}
