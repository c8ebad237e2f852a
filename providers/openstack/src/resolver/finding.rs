//! Finding each Node's server. Nova cannot select a set of servers, so this lists the project or
//! reads singly, whichever is cheaper.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::future::{OptionFuture, join_all};
use nodeaddr_core::{Answers, Calls, CloudError, ErrorKind, Gone, Lookup, Match, Query, choose_match};
use parking_lot::Mutex;
use tokio::{sync::mpsc::UnboundedSender, time::Instant};
use uuid::Uuid;

use super::{ApiResolver, Found};
use crate::nova::{self, Listing, Server};

/// A list is preferred while it has at most this many rows for each single read that it saves.
const ROWS_PER_SINGLE_READ: usize = 25;
/// Below this many servers, no other way saves a call.
const FEW: usize = 3;
/// After this long the project may have shrunk, or listing been allowed.
const PROJECT_KNOWN_FOR: Duration = Duration::from_secs(3600);

/// The least that listing the project is known to cost, in rows.
#[derive(Default)]
pub struct Project(Mutex<Option<(usize, Instant)>>);

impl Project {
    fn rows(&self) -> usize {
        self.0.lock().filter(|(_, at)| at.elapsed() < PROJECT_KNOWN_FOR).map_or(0, |(rows, _)| rows)
    }

    fn learn(&self, rows: usize, exact: bool) {
        if exact || rows > self.rows() {
            *self.0.lock() = Some((rows, Instant::now()));
        }
    }
}

/// A query, with the server that its providerID names, if it has one.
pub struct Wanted<'a> {
    pub query: &'a Query,
    pub id: Option<String>,
}

pub struct Search<'r, 'a> {
    pub resolver: &'r ApiResolver,
    pub calls: &'r Calls,
    pub answers: &'r Answers,
    pub found: UnboundedSender<Found<'a>>,
}

impl<'a> Search<'_, 'a> {
    pub async fn run(self, queries: &'a [Query]) {
        let mut wanted = Vec::new();
        for query in queries {
            match query.provider_id.as_deref().map(|text| self.resolver.mapping.server_id(text)).transpose() {
                Ok(id) => wanted.push(Wanted { query, id }),
                Err(why) => self.answers.send(query, Lookup::out_of_scope(why)),
            }
        }
        let budget = wanted.len() * ROWS_PER_SINGLE_READ;
        if wanted.len() >= FEW && self.resolver.project.rows() >= budget {
            wanted = self.resolver.recall(wanted, self.calls, self.answers).await;
        } else if wanted.len() >= FEW
            && let Err(error) = self.list(&mut wanted, budget).await
        {
            // One single read tells a list that is broken or forbidden from a cloud that is down.
            let probe =
                wanted.iter().find_map(|wanted| wanted.id.as_ref()).filter(|_| error.kind != ErrorKind::Throttled);
            let probe = OptionFuture::from(probe.map(|id| nova::server(&self.resolver.client, self.calls, id)));
            if !matches!(probe.await, Some(Ok(_))) {
                return self.answers.fail(wanted.iter().map(|wanted| wanted.query), &error);
            }
            if error.kind == ErrorKind::Denied {
                self.resolver.project.learn(usize::MAX, true);
            }
        }
        let reads: Vec<_> = wanted.iter().map(|wanted| self.read_singly(wanted)).collect();
        join_all(reads).await;
    }

    /// Lists up to `budget` rows, and takes what that settles out of `wanted`.
    async fn list(&self, wanted: &mut Vec<Wanted<'a>>, budget: usize) -> Result<(), CloudError> {
        let by_name = wanted.iter().filter(|wanted| wanted.id.is_none());
        let mut namesakes: HashMap<_, Vec<Arc<Server>>> =
            by_name.map(|wanted| (wanted.query.short_name().to_owned(), Vec::new())).collect();
        let mut listing = Listing::new(&self.resolver.client, self.calls, &self.resolver.page_size, None);
        let mut rows = 0;
        while !listing.complete && !wanted.is_empty() && rows < budget {
            let page = listing.next_page(budget - rows).await?;
            rows += page.len();
            self.resolver.project.learn(rows, listing.complete);
            let page: HashMap<_, _> =
                page.into_iter().map(|server| (server.id.to_ascii_lowercase(), Arc::new(server))).collect();
            for server in page.values() {
                let name = server.name.as_deref().unwrap_or_default().to_lowercase();
                if let Some(servers) = namesakes.get_mut(name.split('.').next().unwrap_or_default()) {
                    servers.push(server.clone());
                }
            }
            // Only a direct read may say that a server is gone.
            let listed =
                |wanted: &Wanted<'_>| page.get(wanted.id.as_ref()?).filter(|server| server.status != "DELETED");
            wanted.retain(|wanted| {
                let Some(server) = listed(wanted) else { return true };
                self.resolver.recent.forget(&server.id);
                self.accept(wanted.query, server.clone(), Match::ProviderID);
                false
            });
        }
        if listing.complete {
            let named: Vec<_> = wanted.extract_if(.., |wanted| wanted.id.is_none()).collect();
            let matching = named.iter().map(|Wanted { query, .. }| async {
                let result =
                    self.match_name(query, namesakes.get(query.short_name()).cloned().unwrap_or_default()).await;
                result.unwrap_or_else(|error| self.answers.fail([*query], &error));
            });
            join_all(matching.collect::<Vec<_>>()).await;
        }
        Ok(())
    }

    async fn read_singly(&self, wanted: &Wanted<'a>) {
        let result = match &wanted.id {
            Some(id) => self.read_by_id(wanted.query, id).await,
            None => self.read_by_name(wanted.query).await,
        };
        result.unwrap_or_else(|error| self.answers.fail([wanted.query], &error));
    }

    async fn read_by_id(&self, query: &'a Query, id: &str) -> Result<(), CloudError> {
        self.resolver.recent.forget(id);
        match nova::server(&self.resolver.client, self.calls, id).await? {
            None => self.answers.send(query, Lookup::Gone(Gone::NotFound)),
            Some(server) if server.status == "DELETED" => self.answers.send(query, Lookup::Gone(Gone::Terminated)),
            Some(server) => {
                let server = Arc::new(server);
                self.resolver.recent.remember(&server);
                self.accept(query, server, Match::ProviderID);
            }
        }
        Ok(())
    }

    async fn read_by_name(&self, query: &'a Query) -> Result<(), CloudError> {
        // Databases differ in their escapes, so an odd character becomes a wildcard; names are compared again below.
        let short = query.short_name().replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', ".");
        let regex = format!(r"^{short}(\..*)?$");
        let mut listing = Listing::new(&self.resolver.client, self.calls, &self.resolver.page_size, Some(regex));
        let mut namesakes = Vec::new();
        while !listing.complete {
            namesakes.extend(listing.next_page(usize::MAX).await?.into_iter().map(Arc::new));
        }
        self.match_name(query, namesakes).await
    }

    /// The exact name, then the systemUUID, then the name with or without its domain.
    async fn match_name(&self, query: &'a Query, namesakes: Vec<Arc<Server>>) -> Result<(), CloudError> {
        let choose = |test: &dyn Fn(&str) -> bool| {
            let live = namesakes.iter().filter(|server| server.status != "DELETED");
            let matches = live.filter(|server| server.name.as_deref().is_some_and(test)).cloned().collect();
            choose_match(&query.name, matches, |server| &server.id)
        };
        let exact = choose(&|name| name == query.name);
        if let Ok(Some(server)) = exact {
            self.accept(query, server, Match::Name);
            return Ok(());
        }
        let uuid =
            query.system_uuid.as_deref().and_then(|text| Uuid::parse_str(text).ok()).filter(|uuid| !uuid.is_nil());
        let mut miss = format!("no server of the project is named {}", query.name);
        if let Some(uuid) = uuid {
            let server = nova::server(&self.resolver.client, self.calls, &uuid.to_string()).await?;
            if let Some(server) = server.filter(|server| server.status != "DELETED") {
                self.accept(query, Arc::new(server), Match::SystemUUID);
                return Ok(());
            }
            // A similar name would be contradicted by this UUID.
            miss += &format!(" or has the Node's systemUUID {uuid}");
        }
        exact?;
        if uuid.is_none()
            && let Some(server) =
                choose(&|name| name.eq_ignore_ascii_case(&query.name) || query.resembles(&name.to_lowercase()))?
        {
            self.accept(query, server, Match::SimilarName);
            return Ok(());
        }
        Err(CloudError::new(ErrorKind::NoMatch, miss))
    }

    fn accept(&self, query: &'a Query, server: Arc<Server>, matched_by: Match) {
        if server.addresses.is_none() {
            let message = format!("Nova has only a stub of server {}, as when its cell is down", server.id);
            return self.answers.fail([query], &CloudError::new(ErrorKind::Unavailable, message));
        }
        // The receiver lives until this search ends.
        let _ = self.found.send(Found { query, server, matched_by });
    }
}
