//! Finding each Node's server. Nova cannot select a set of servers, so this lists the project or
//! reads singly, whichever is cheaper.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::future::join_all;
use nodeaddr_core::{Answers, Calls, CloudError, ErrorKind, Gone, Lookup, Match, Query, batch::BatchSize};
use parking_lot::Mutex;
use tokio::{sync::mpsc::UnboundedSender, time::Instant};

use super::{
    instance_reader::{InstanceReader, MatchedServer},
    name_match,
    server_cache::ServerCache,
};
use crate::api::{
    client::Client,
    nova::{self, Server, ServerList},
};

const SERVERS_PER_PAGE: usize = 250;
/// More servers than this with one name are not worth paging through.
const SERVERS_PER_NAME: usize = 1000;
/// A list is preferred while it has at most this many rows for each single read that it saves.
const ROWS_PER_SINGLE_READ: usize = 25;
/// Below this many servers, no other way saves a call.
const FEW: usize = 3;
/// After this long the project may have shrunk, or listing been allowed.
const PROJECT_SIZE_KEPT_FOR: Duration = Duration::from_secs(3600);

/// The least that listing the project is known to cost, in rows.
#[derive(Default)]
struct ProjectSize(Mutex<Option<(usize, Instant)>>);

impl ProjectSize {
    fn rows(&self) -> usize {
        match *self.0.lock() {
            Some((rows, learned_at)) if learned_at.elapsed() < PROJECT_SIZE_KEPT_FOR => rows,
            _ => 0,
        }
    }

    fn learn(&self, rows: usize, exact: bool) {
        if exact || rows > self.rows() {
            *self.0.lock() = Some((rows, Instant::now()));
        }
    }
}

/// What one search leaves for the next.
pub struct SearchState {
    page_size: BatchSize,
    project_size: ProjectSize,
    cache: ServerCache,
}

impl Default for SearchState {
    fn default() -> Self {
        Self {
            page_size: BatchSize::new(10, SERVERS_PER_PAGE),
            project_size: ProjectSize::default(),
            cache: ServerCache::default(),
        }
    }
}

/// A query that has no answer yet.
struct Pending<'a> {
    query: &'a Query,
    /// From its providerID, if it has one.
    server_id: Option<String>,
}

pub struct ServerSearch<'r, 'a> {
    pub client: &'r Client,
    pub reader: &'r InstanceReader,
    pub state: &'r SearchState,
    pub calls: &'r Calls,
    pub answers: &'r Answers,
    /// Takes the servers whose ports are still to be read.
    pub found: UnboundedSender<MatchedServer<'a>>,
}

impl<'a> ServerSearch<'_, 'a> {
    pub async fn run(self, queries: &'a [Query]) {
        let mut pending = self.in_scope(queries);
        if pending.len() >= FEW {
            let budget = pending.len() * ROWS_PER_SINGLE_READ;
            if self.state.project_size.rows() >= budget {
                self.answer_from_cache(&mut pending).await;
            } else if let Err(error) = self.list(&mut pending, budget).await {
                if !self.single_reads_work(&pending, &error).await {
                    return self.answers.fail(pending.iter().map(|it| it.query), &error);
                }
                if error.kind == ErrorKind::Denied {
                    self.state.project_size.learn(usize::MAX, true);
                }
            }
        }
        let reads: Vec<_> = pending.iter().map(|it| self.read_singly(it)).collect();
        join_all(reads).await;
    }

    /// Answers the queries of other regions and clouds, and returns the rest.
    fn in_scope(&self, queries: &'a [Query]) -> Vec<Pending<'a>> {
        let mut pending = Vec::new();
        for query in queries {
            match query.provider_id.as_deref().map(|text| self.reader.mapping.server_id(text)).transpose() {
                Ok(server_id) => pending.push(Pending { query, server_id }),
                Err(why) => self.answers.send(query, Lookup::out_of_scope(why)),
            }
        }
        pending
    }

    /// Answers the routine queries that Neutron shows unchanged, and takes them out of `pending`.
    async fn answer_from_cache(&self, pending: &mut Vec<Pending<'a>>) {
        let mut cached = Vec::new();
        for Pending { query, server_id } in pending.iter().filter(|it| it.query.routine) {
            if let Some(server) = server_id.as_ref().and_then(|id| self.state.cache.reuse(id)) {
                cached.push(MatchedServer { query, server, matched_by: Match::ProviderID });
            }
        }
        let answered = self.reader.answer_unchanged(&cached, self.calls, self.answers).await;
        pending.retain(|it| !answered.contains(&it.query.ticket));
    }

    /// One single read tells a list that is broken or forbidden from a cloud that is down.
    async fn single_reads_work(&self, pending: &[Pending<'a>], list_error: &CloudError) -> bool {
        if list_error.kind == ErrorKind::Throttled {
            return false;
        }
        let Some(id) = pending.iter().find_map(|it| it.server_id.as_ref()) else { return false };
        nova::server(self.client, self.calls, id).await.is_ok()
    }

    /// Lists up to `budget` rows, and takes what that settles out of `pending`.
    async fn list(&self, pending: &mut Vec<Pending<'a>>, budget: usize) -> Result<(), CloudError> {
        let without_id = pending.iter().filter(|it| it.server_id.is_none());
        let mut by_short_name: HashMap<_, Vec<Arc<Server>>> =
            without_id.map(|it| (it.query.short_name().to_owned(), Vec::new())).collect();
        let mut list = ServerList::new(self.client, self.calls, &self.state.page_size, budget);
        let mut rows = 0;
        while !list.complete && !pending.is_empty() && rows < budget {
            let page: Vec<_> = list.next_page(budget - rows).await?.into_iter().map(Arc::new).collect();
            rows += page.len();
            self.state.project_size.learn(rows, list.complete);
            for server in &page {
                if let Some(candidates) = by_short_name.get_mut(&name_match::short_name(server)) {
                    candidates.push(server.clone());
                }
            }
            self.accept_listed(pending, &page);
        }
        if list.complete {
            let mut matches = Vec::new();
            for Pending { query, .. } in pending.extract_if(.., |it| it.server_id.is_none()) {
                let candidates = by_short_name.get(query.short_name()).map_or(&[][..], Vec::as_slice);
                matches.push(self.match_name(query, candidates));
            }
            join_all(matches).await;
        }
        Ok(())
    }

    fn accept_listed(&self, pending: &mut Vec<Pending<'a>>, page: &[Arc<Server>]) {
        // Only a direct read may say that a server is gone.
        let live = page.iter().filter(|server| !server.is_deleted());
        let by_id: HashMap<_, _> = live.map(|server| (server.id.to_ascii_lowercase(), server)).collect();
        pending.retain(|it| {
            let Some(&server) = it.server_id.as_ref().and_then(|id| by_id.get(id)) else { return true };
            self.state.cache.remove(&server.id);
            self.accept(MatchedServer { query: it.query, server: server.clone(), matched_by: Match::ProviderID });
            false
        });
    }

    async fn read_singly(&self, pending: &Pending<'a>) {
        let result = match &pending.server_id {
            Some(id) => self.read_by_id(pending.query, id).await,
            None => self.read_by_name(pending.query).await,
        };
        if let Err(error) = result {
            self.answers.fail([pending.query], &error);
        }
    }

    async fn read_by_id(&self, query: &'a Query, id: &str) -> Result<(), CloudError> {
        self.state.cache.remove(id);
        match nova::server(self.client, self.calls, id).await? {
            None => self.answers.send(query, Lookup::Gone(Gone::NotFound)),
            Some(server) if server.is_deleted() => self.answers.send(query, Lookup::Gone(Gone::Terminated)),
            Some(server) => {
                let server = Arc::new(server);
                self.state.cache.insert(&server);
                self.accept(MatchedServer { query, server, matched_by: Match::ProviderID });
            }
        }
        Ok(())
    }

    async fn read_by_name(&self, query: &'a Query) -> Result<(), CloudError> {
        let list = ServerList::new(self.client, self.calls, &self.state.page_size, SERVERS_PER_NAME);
        let mut list = list.named(name_match::name_regex(query));
        let mut candidates = Vec::new();
        while !list.complete {
            candidates.extend(list.next_page(usize::MAX).await?.into_iter().map(Arc::new));
        }
        self.match_name(query, &candidates).await;
        Ok(())
    }

    async fn match_name(&self, query: &'a Query, candidates: &[Arc<Server>]) {
        match name_match::choose(self.client, self.calls, query, candidates).await {
            Ok(matched) => self.accept(matched),
            Err(error) => self.answers.fail([query], &error),
        }
    }

    fn accept(&self, matched: MatchedServer<'a>) {
        if matched.server.addresses.is_none() {
            let message = format!("Nova has only a stub of server {}, as when its cell is down", matched.server.id);
            return self.answers.fail([matched.query], &CloudError::new(ErrorKind::Unavailable, message));
        }
        // The receiver lives until this search ends.
        let _ = self.found.send(matched);
    }
}
