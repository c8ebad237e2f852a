//! The model cloud's answers, true and false.
//!
//! A wrong answer that went on for ever could not be told from the truth, so each kind has a bound.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use nodeaddr_core::{
    Address, AddressKind, Answers, Calls, Caveats, Changed, Check, CloudError, ErrorKind, Gone, Instance, InstanceType,
    Interface, Lookup, Power, Query, Resolver, Role,
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{
    impostors::{VICTIM, is_contradicted},
    story::{Claim, CloudFault, ScopeFault},
    world::{Ips, Life, POOL_TAG, Shared, World, instance_id, lasts, name, number, seconds},
};

/// For how long answers in a row may be stale or partial.
const MISREPORT_FOR: Duration = Duration::from_millis(1500);
/// For how long two services may contradict each other.
const CONTRADICT_FOR: Duration = Duration::from_secs(25);
/// How many reads in a row may miss an instance while others are found.
const MOST_FALSE_MISSES: u32 = 4;

pub struct ModelCloud {
    pub world: Shared,
    account: Account,
    polled_at: Mutex<Instant>,
}

/// What a scope's credentials reach.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Account {
    First,
    Second,
    /// Valid, and with no machine of the cluster.
    Wrong,
}

impl ModelCloud {
    pub fn new(world: &Shared, account: Account) -> Self {
        Self { world: world.clone(), account, polled_at: Mutex::new(Instant::now()) }
    }

    fn has(&self, world: &World, machine: usize) -> bool {
        self.account == if world.machines[machine].spec.in_second_scope { Account::Second } else { Account::First }
    }

    /// The outage of the second scope alone.
    async fn reach(&self, calls: &Calls) -> Result<(), CloudError> {
        let meets = |fault| self.account != Account::First && lasts(&self.world.lock().faults.scope, fault).is_some();
        if meets(ScopeFault::Hang) {
            calls.run("read", std::future::pending()).await
        } else if meets(ScopeFault::Down) {
            Err(CloudError::new(ErrorKind::Unavailable, "connection refused"))
        } else {
            Ok(())
        }
    }
}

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
    caveats: Caveats,
    is_true: bool,
}

#[async_trait]
impl Resolver for ModelCloud {
    async fn lookup(&self, queries: &[Query], calls: &Calls, answers: &Answers) {
        let asked_at = Instant::now();
        // A true answer ends a run of wrong ones only for whoever gets it. The sync manager's lookups are
        // tasks, and the reads for reclaiming are not.
        let reaches_inventory = tokio::task::try_id().is_some();
        let answer = |world: &mut World, query: &Query| {
            // A read for reclaiming has the name of the Node that asked for the address.
            let machine = number(query.provider_id.as_ref().filter(|_| !reaches_inventory).unwrap_or(&query.name));
            if !self.has(world, machine) {
                missing(query, Gone::NotFound, false)
            } else if world.machines[machine].is_impostor() {
                reply_to_impostor(world, query, machine)
            } else {
                reply(world, query, machine, asked_at)
            }
        };
        let read = |world: &mut World| Ok(queries.iter().map(|query| answer(world, query)).collect::<Vec<_>>());
        let reading = async {
            self.reach(calls).await?;
            call(&self.world, calls, "read", read).await
        };
        let replies = match reading.await {
            Ok(replies) => replies,
            Err(error) => return answers.fail(queries, &error),
        };
        let mut world = self.world.lock();
        for (query, Reply { lookup, caveats, is_true }) in queries.iter().zip(replies) {
            if is_true && reaches_inventory {
                let machine = &mut world.machines[number(&query.name)];
                // One that was overtaken by a wrong one has been thrown away.
                machine.misreported_since.take_if(|since| *since <= asked_at);
                machine.false_misses = 0;
            }
            answers.send_with(query, lookup, caveats);
        }
    }

    fn instance_id(&self, provider_id: &str) -> Option<String> {
        Some(instance_id(number(provider_id)))
    }

    async fn poll_changes(&self, calls: &Calls) -> Result<Changed, CloudError> {
        let (since, began) = (*self.polled_at.lock(), Instant::now());
        let read = |world: &mut World| {
            let has_changed = |at: &usize| world.machines[*at].ips_changed_at >= since && self.has(world, *at);
            Ok((0..world.machines.len()).filter(has_changed).map(instance_id).collect())
        };
        let changed = call(&self.world, calls, "poll", read).await?;
        *self.polled_at.lock() = began;
        Ok(Changed::Instances(changed))
    }

    async fn check(&self, _: &Calls) -> Vec<Check> {
        Vec::new()
    }
}

fn missing(query: &Query, gone: Gone, is_true: bool) -> Reply {
    let by_name = || Lookup::Unknown(CloudError::new(ErrorKind::NoMatch, "no instance has this name"));
    let lookup = query.provider_id.as_ref().map_or_else(by_name, |_| Lookup::Gone(gone));
    Reply { lookup, caveats: Caveats::default(), is_true }
}

/// It tells the truth about the victim, and about the instance that the systemUUID names.
fn reply_to_impostor(world: &World, query: &Query, machine: usize) -> Reply {
    let victim = &world.machines[VICTIM];
    let is_contradicted = is_contradicted(world, machine);
    if lasts(&world.faults.cloud, CloudFault::AllNotFound).is_some() || query.provider_id.is_none() && !is_contradicted
    {
        return missing(query, Gone::NotFound, false);
    }
    let mut reply = match victim.life {
        Life::Terminated => missing(query, Gone::Terminated, true),
        Life::Vanished => missing(query, Gone::NotFound, true),
        Life::Running | Life::Off => {
            let lookup = Lookup::Found(Arc::new(describe(world, VICTIM, victim.ips)));
            Reply { lookup, caveats: Caveats::default(), is_true: true }
        }
    };
    reply.caveats.named_by_uuid = is_contradicted.then(|| instance_id(machine));
    reply
}

fn reply(world: &mut World, query: &Query, machine: usize, asked_at: Instant) -> Reply {
    let missing = |gone, is_true| missing(query, gone, is_true);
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
    let mut caveats = Caveats::default();
    if wrong_for < CONTRADICT_FOR && strikes(world, CloudFault::Contradict) {
        instance.addresses.remove(0);
        caveats.disputed.push(truth.first);
    } else if wrong_for < MISREPORT_FOR && strikes(world, CloudFault::Partial) {
        instance.addresses.remove(world.random.usize(..instance.addresses.len()));
    } else if wrong_for < MISREPORT_FOR && former != truth && strikes(world, CloudFault::Stale) {
        instance = describe(world, machine, former);
        world.machines[machine].stale_at = Some(Instant::now());
    } else {
        return Reply { lookup: Lookup::Found(Arc::new(instance)), caveats, is_true: true };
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
    Reply { lookup: Lookup::Found(Arc::new(instance)), caveats, is_true: false }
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
    let is_its_name = |other: &usize| match world.machines[*other].spec.claim {
        Claim::Honest => *other == machine,
        Claim::Namesake => machine == VICTIM,
        Claim::OwnName | Claim::Copied => false,
    };
    Instance {
        id: instance_id(machine),
        names: (0..world.machines.len()).filter(is_its_name).map(name).collect(),
        provider_id: format!("model:///{}", name(machine)),
        account: Some(if it.spec.in_second_scope { "theirs" } else { "ours" }.into()),
        power: if it.life == Life::Off { Power::Off } else { Power::Running },
        details: Some(Box::default()),
        stopped: it.life == Life::Off,
        addresses: [Some(first), second, public].into_iter().flatten().collect(),
        names_primary: world.story.names_primary,
        instance_type: Some(InstanceType::Named(format!("size-{}", it.size))),
        tags: it.spec.in_pool.then(|| (POOL_TAG.into(), String::new())).into_iter().collect(),
        public_slot: Some(name(machine)),
        ..Instance::default()
    }
}
