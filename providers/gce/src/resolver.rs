//! The API resolver: each zone's instances are listed by name, many at a time.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use futures::{
    StreamExt,
    future::{join, join_all},
    stream,
};
use nodeaddr_core::{
    Answers, Calls, Changed, Check, CloudError, ErrorKind, Gone, Instance, Lookup, Match, Query, Resolver, choose_match,
};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    changes::{Changes, Overtaken},
    compute::{Compute, Listing},
    instance::{DETAIL_FIELDS, FIELDS, Vm},
    operation_log::OperationLog,
    provider_id::{self, is_name},
};

/// Keeps a URL with its filter under 8 KiB.
const FILTER_BYTES: usize = 7000;
/// After this long, a role that could not list may have been given the right.
const LIST_DENIED_FOR: Duration = Duration::from_secs(600);
/// More than the gate lets through at once. Each further read would only hold memory while it waits.
const SINGLE_READS_AT_ONCE: usize = 16;

pub struct ApiResolver {
    compute: Arc<Compute>,
    needs_details: bool,
    fields: String,
    changes: Changes,
    list_denied_at: Mutex<Option<Instant>>,
}

/// A query, and the name of the instance that it is after.
type Wanted<'a> = (&'a Query, &'a str);

/// An instance that has a Node's name.
struct Namesake<'a> {
    id: String,
    zone: &'a str,
    vm: &'a Vm,
}

/// One zone's answers, by name.
#[derive(Default)]
struct Search {
    found: HashMap<String, Vm>,
    failed: HashMap<String, CloudError>,
}

impl Search {
    fn outcome(&self, name: &str) -> Result<Option<&Vm>, CloudError> {
        self.failed.get(name).map_or(Ok(self.found.get(name)), |error| Err(error.clone()))
    }
}

/// One lookup in progress.
struct Reading<'a> {
    resolver: &'a ApiResolver,
    project: &'a str,
    calls: &'a Calls,
    answers: &'a Answers,
    overtaken: Overtaken,
}

/// Splits `wanted` so that each part's names fit one filter.
fn by_filter_length<'a, 'b>(mut wanted: &'b [Wanted<'a>]) -> Vec<&'b [Wanted<'a>]> {
    let mut parts = Vec::new();
    while !wanted.is_empty() {
        let mut bytes = 0;
        let fitting = wanted.iter().take_while(|(_, name)| {
            bytes += name.len() + "%7C".len();
            bytes <= FILTER_BYTES
        });
        let (part, rest) = wanted.split_at(fitting.count().max(1));
        parts.push(part);
        wanted = rest;
    }
    parts
}

impl ApiResolver {
    pub fn new(compute: Arc<Compute>, needs_details: bool) -> Self {
        let fields = if needs_details { format!("{FIELDS},{DETAIL_FIELDS}") } else { FIELDS.into() };
        Self { compute, needs_details, fields, changes: Changes::default(), list_denied_at: Mutex::default() }
    }

    async fn get(&self, zone: &str, name: &str, calls: &Calls) -> Result<Option<Vm>, CloudError> {
        self.compute.instance(zone, name, &self.fields, calls).await
    }

    /// The names hold only letters, digits and `-`, so each stands for itself in the expression.
    async fn list(&self, zone: &str, names: &[&str], calls: &Calls) -> Result<Vec<Vm>, CloudError> {
        let filter = format!("name eq \"{}\"", names.join("|"));
        let listing = Listing {
            operation: "list_instances",
            path: &["zones", zone, "instances"],
            fields: &self.fields,
            filter: Some(&filter),
            // Pages are no snapshot, so an instance can be listed more than once.
            at_most: 4 * names.len(),
        };
        self.compute.list(listing, calls).await
    }
}

impl Reading<'_> {
    /// Those of `wanted` that a list of the zone shows. `None` means: read singly.
    async fn listed(&self, zone: &str, wanted: &[Wanted<'_>]) -> Result<Option<HashMap<String, Vm>>, CloudError> {
        let denied = self.resolver.list_denied_at.lock().is_some_and(|at| at.elapsed() < LIST_DENIED_FOR);
        let names: Vec<_> = wanted.iter().map(|(_, name)| *name).collect();
        if names.len() < 2 || denied {
            return Ok(None);
        }
        match self.resolver.list(zone, &names, self.calls).await {
            Ok(vms) => Ok(Some(vms.into_iter().map(|vm| (vm.name.clone(), vm)).collect())),
            Err(error) if error.kind == ErrorKind::Throttled => Err(error),
            Err(error) => {
                // One single read tells a list that is broken or forbidden from a zone that is down.
                self.resolver.get(zone, names[0], self.calls).await?;
                if error.kind == ErrorKind::Denied {
                    *self.resolver.list_denied_at.lock() = Some(Instant::now());
                }
                Ok(None)
            }
        }
    }

    fn send_found(&self, query: &Query, vm: &Vm, zone: &str, matched_by: Match) {
        let instance = Instance { matched_by, ..vm.to_instance(self.project, zone, self.resolver.needs_details) };
        let (id, power) = (instance.id.clone(), instance.power);
        self.answers.send(query, query.confirm(instance));
        // Only now, so that every later hint finds the answer delivered.
        self.resolver.changes.found(&self.overtaken, zone, &id, power);
    }

    async fn read_ids(&self, zone: &str, wanted: &[Wanted<'_>]) {
        let listed = match self.listed(zone, wanted).await {
            Ok(listed) => listed.unwrap_or_default(),
            Err(error) => return self.answers.fail(wanted.iter().map(|(query, _)| *query), &error),
        };
        let mut missing = Vec::new();
        for &(query, name) in wanted {
            match listed.get(name) {
                Some(vm) => self.send_found(query, vm, zone, Match::ProviderID),
                None => missing.push((query, name)),
            }
        }
        drop(listed);
        // Only a direct read may say that an instance is gone.
        let read = |index: usize| self.read_directly(missing[index].0, zone, missing[index].1);
        stream::iter(0..missing.len()).for_each_concurrent(SINGLE_READS_AT_ONCE, read).await;
    }

    async fn read_directly(&self, query: &Query, zone: &str, name: &str) {
        match self.resolver.get(zone, name, self.calls).await {
            Ok(Some(vm)) => self.send_found(query, &vm, zone, Match::ProviderID),
            Ok(None) => self.answers.send(query, Lookup::Gone(Gone::NotFound)),
            Err(error) => self.answers.send(query, Lookup::Unknown(error)),
        }
    }

    /// What the zone has under the names of `wanted`.
    async fn search(&self, zone: &str, wanted: &[Wanted<'_>]) -> Result<Search, CloudError> {
        if let Some(found) = self.listed(zone, wanted).await? {
            return Ok(Search { found, failed: HashMap::new() });
        }
        let read = |index: usize| async move { (index, self.resolver.get(zone, wanted[index].1, self.calls).await) };
        let mut reads = stream::iter(0..wanted.len()).map(read).buffer_unordered(SINGLE_READS_AT_ONCE);
        let mut search = Search::default();
        while let Some((index, result)) = reads.next().await {
            match result {
                Ok(vm) => search.found.extend(vm.map(|vm| (vm.name.clone(), vm))),
                Err(error) => _ = search.failed.insert(wanted[index].1.into(), error),
            }
        }
        Ok(search)
    }

    async fn read_names(&self, wanted: &[Wanted<'_>]) {
        let zones = match self.resolver.compute.search_zones(self.calls).await {
            Ok(zones) => zones,
            Err(error) => return self.answers.fail(wanted.iter().map(|(query, _)| *query), &error),
        };
        let searches = join_all(zones.iter().map(|zone| self.search(zone, wanted)).collect::<Vec<_>>()).await;
        for &(query, name) in wanted {
            let choose = || {
                let mut matches = Vec::new();
                // A zone that gave no answer could hold a second instance of this name.
                for (zone, search) in zones.iter().zip(&searches) {
                    if let Some(vm) = search.as_ref().map_err(Clone::clone)?.outcome(name)? {
                        matches.push(Namesake { id: format!("{zone}/{name}"), zone, vm });
                    }
                }
                choose_match(name, matches, |namesake| &namesake.id)?.ok_or_else(|| self.miss(name, &zones))
            };
            match choose() {
                Ok(namesake) => self.send_found(query, namesake.vm, namesake.zone, Match::Name),
                Err(error) => self.answers.send(query, Lookup::Unknown(error)),
            }
        }
    }

    fn miss(&self, name: &str, zones: &[String]) -> CloudError {
        let mut message = format!("no instance is named {name} in {}", zones.join(", "));
        if !self.resolver.compute.multizone {
            message.push_str("; to search the region's other zones, set `multizone = true` under [global]");
        }
        CloudError::new(ErrorKind::NoMatch, message)
    }
}

#[async_trait]
impl Resolver for ApiResolver {
    async fn lookup(&self, queries: &[Query], calls: &Calls, answers: &Answers) {
        let project = match self.compute.project(calls).await {
            Ok(project) => project,
            Err(error) => return answers.fail(queries, &error),
        };
        let mut by_zone = BTreeMap::<_, Vec<Wanted<'_>>>::new();
        let mut by_name = Vec::new();
        for query in queries {
            let Some(text) = query.provider_id.as_deref() else {
                if is_name(query.short_name()) {
                    by_name.push((query, query.short_name()));
                } else {
                    answers.fail([query], &CloudError::new(ErrorKind::NoMatch, "no instance can have the Node's name"));
                }
                continue;
            };
            match provider_id::parse(text) {
                Some(id) if self.compute.is_own(&project, id.project) => {
                    by_zone.entry(id.zone).or_default().push((query, id.name));
                }
                Some(id) => {
                    let why = format!("the providerID names the project {}, not {project}", id.project);
                    answers.send(query, Lookup::out_of_scope(why));
                }
                None => {
                    let why = format!("the providerID {text} is not gce://PROJECT/ZONE/NAME");
                    answers.send(query, Lookup::out_of_scope(why));
                }
            }
        }
        let reading =
            Reading { resolver: self, project: &project, calls, answers, overtaken: self.changes.begin_lookup() };
        let mut ids = Vec::new();
        for (zone, wanted) in &by_zone {
            ids.extend(by_filter_length(wanted).into_iter().map(|part| reading.read_ids(zone, part)));
        }
        let names: Vec<_> = by_filter_length(&by_name).into_iter().map(|part| reading.read_names(part)).collect();
        join(join_all(ids), join_all(names)).await;
    }

    fn instance_id(&self, provider_id: &str) -> Option<String> {
        provider_id::parse(provider_id).map(|id| id.instance_id())
    }

    fn could_have(&self, query: &Query) -> bool {
        match query.provider_id.as_deref() {
            Some(text) => provider_id::parse(text).is_some_and(|id| self.compute.may_be_own(id.project)),
            None => is_name(query.short_name()),
        }
    }

    async fn poll_changes(&self, calls: &Calls) -> Result<Changed, CloudError> {
        self.changes.poll(&self.compute, calls).await
    }

    fn shortest_poll_period(&self, instances: usize) -> Duration {
        self.changes.shortest_period(instances)
    }

    async fn check_polling(&self, calls: &Calls) -> Vec<Check> {
        let look = async {
            let zones = self.compute.search_zones(calls).await?;
            let zone = zones.first().map_or("", String::as_str);
            OperationLog { compute: &self.compute, zone, calls }.look(None).await
        };
        vec![Check::permission("compute.zoneOperations.list", look.await)]
    }

    async fn check(&self, calls: &Calls) -> Vec<Check> {
        let place = async {
            Ok::<_, CloudError>((self.compute.project(calls).await?, self.compute.search_zones(calls).await?))
        };
        let (project, zones) = match place.await {
            Ok(place) => place,
            Err(error) => {
                let fix = "Set project-id and local-zone under [global]. With multizone, allow compute.zones.list.";
                return vec![Check::required("project and zones", Err(error), fix)];
            }
        };
        let zone = zones.first().map_or("", String::as_str);
        let name = "nodeaddr-check";
        let read = self.get(zone, name, calls).await;
        let credentials = self.compute.identity().await;
        let identity = read.clone().map(|_| format!("{credentials} in project {project}"));
        vec![
            Check::required(
                "identity",
                identity,
                "Give the VM a service account, or set `token-url = nil` and GOOGLE_APPLICATION_CREDENTIALS. \
                 On a workstation, run `gcloud auth application-default login`.",
            ),
            Check::permission("compute.instances.get", read),
            Check::permission("compute.instances.list", self.list(zone, &[name], calls).await)
                .optional("instances are read one by one"),
        ]
    }
}
