//! Which scopes are asked about a Node. Its annotations have no say in that.

use std::{
    collections::BTreeMap,
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use nodeaddr_core::{Lookup, Query};
use tokio::time::{Instant, sleep_until};
use tracing::warn;

use super::{
    manager::{Answer, SyncManager},
    scope::{ScopeSync, Scopes},
    search::Search,
};
use crate::decide::{
    node::{Node, Uid},
    scopes::Scope,
};

pub struct Router {
    /// In the order of the configuration.
    scopes: Vec<ScopeSync>,
    /// Of the Nodes that several scopes could have. Any other is known to one sync manager alone.
    searches: BTreeMap<Uid, Box<Search>>,
    /// The scope that is listened to first, so that a flood of answers in one holds up no other.
    turn: usize,
}

/// Where a Node's questions go.
pub struct Route {
    /// `None` while it is searched for.
    pub scope: Option<Arc<Scope>>,
    /// Other scopes were asked before, so their answers no longer count.
    pub has_changed: bool,
}

impl Router {
    pub fn new(scopes: Vec<ScopeSync>) -> Self {
        Self { scopes, searches: BTreeMap::new(), turn: 0 }
    }

    pub fn scopes(&self) -> &[ScopeSync] {
        &self.scopes
    }

    /// Keeps those that are among `scopes` as they run, and starts the others, by position.
    /// Every Node must then be wanted again.
    pub fn set_scopes(&mut self, scopes: &[Arc<Scope>], mut start: impl FnMut(usize) -> ScopeSync) {
        let mut running = std::mem::take(&mut self.scopes);
        for (position, scope) in scopes.iter().enumerate() {
            let kept = running.iter().position(|it| Arc::ptr_eq(&it.scope, scope));
            self.scopes.push(kept.map_or_else(|| start(position), |at| running.swap_remove(at)));
        }
        for it in &mut self.scopes {
            it.overlaps.take_if(|name| running.iter().any(|stopped| stopped.scope.name == *name));
        }
    }

    /// The scope that has the Node by its labels.
    pub fn claimant(&self, node: &Node) -> Option<&Arc<Scope>> {
        let scopes = || self.scopes.iter().map(|it| &it.scope);
        // A Node with a cloud's providerID is never bare metal, whatever labels its kubelet gives it.
        let scheme = node.provider_id.as_ref().and_then(|id| id.split_once("://")).map(|(scheme, _)| scheme);
        let has_clouds_form = || node.provider_id.as_ref().is_some_and(|id| self.instance_id(id).is_some());
        let is_in_cloud = || scopes().any(|it| Some(it.cloud) == scheme && !it.policy.bare_metal) || has_clouds_form();
        let may_have = |scope: &&Arc<Scope>| scope.selects(node) && !(scope.policy.bare_metal && is_in_cloud());
        scopes().find(may_have).or_else(|| scopes().find(|scope| scope.policy.is_unmanaged(node)))
    }

    /// The instance that a providerID names.
    pub fn instance_id(&self, provider_id: &str) -> Option<String> {
        self.scopes.iter().find_map(|it| it.manager.as_ref()?.instance_id(provider_id))
    }

    /// Says what to ask about a Node, and whether to poll it. `home` is the scope that last found its instance.
    pub fn want(&mut self, node: &Node, home: Option<&Arc<Scope>>, query: Query, poll: bool) -> Route {
        let uid = &node.uid;
        let asked = self.scopes_to_ask(node, home, &query);
        let is_asked = |scope: &Arc<Scope>| asked.iter().any(|it| Arc::ptr_eq(it, scope));
        let left_by = home.filter(|home| self.scopes.iter().all(|it| it.scope.name != home.name));
        let is_search = asked.len() > 1 || left_by.is_some();

        let has_changed = match self.searches.get(uid) {
            Some(search) => match &search.home {
                Some(home) => is_search || !is_asked(home),
                None => {
                    let asks_the_same = search.scopes().count() == asked.len() && search.scopes().all(is_asked);
                    !(is_search && asks_the_same)
                }
            },
            None => is_search || !self.scopes.iter().any(|it| is_asked(&it.scope) && it.wants(uid)),
        };
        if has_changed {
            self.forget(uid);
        }
        for it in self.scopes.iter_mut().filter(|it| is_asked(&it.scope)) {
            it.manager.iter_mut().for_each(|manager| manager.want(uid, query.clone(), poll));
        }
        if !is_search {
            return Route { scope: asked.into_iter().next(), has_changed };
        }
        let search = self.searches.entry(uid.clone()).or_insert_with(|| Box::new(Search::new(asked)));
        search.query = query;
        search.account.clone_from(&node.account);
        search.left_by = left_by.map(|scope| scope.name.clone());
        Route { scope: None, has_changed }
    }

    fn scopes_to_ask(&self, node: &Node, home: Option<&Arc<Scope>>, query: &Query) -> Vec<Arc<Scope>> {
        if let Some(scope) = self.claimant(node) {
            return vec![scope.clone()];
        }
        let clouds = || self.scopes.iter().filter_map(|it| Some((&it.scope, it.manager.as_ref()?)));
        let able = || clouds().filter(|(_, manager)| self.scopes.len() == 1 || manager.could_have(query));
        if let Some((scope, _)) = able().find(|(scope, _)| home.is_some_and(|home| Arc::ptr_eq(home, scope))) {
            return vec![scope.clone()];
        }
        let able: Vec<_> = able().map(|(scope, _)| scope.clone()).collect();
        if !able.is_empty() {
            return able;
        }
        // One of the Node's own cloud says best why it is not there.
        let knows_form = |manager: &SyncManager| query.provider_id.iter().any(|id| manager.instance_id(id).is_some());
        let nearest = clouds().find(|(_, manager)| knows_form(manager)).or_else(|| clouds().next());
        nearest.into_iter().map(|(scope, _)| scope.clone()).collect()
    }

    fn managers(&mut self) -> impl Iterator<Item = &mut SyncManager> {
        self.scopes.iter_mut().filter_map(|it| it.manager.as_mut())
    }

    pub fn forget(&mut self, uid: &Uid) {
        self.searches.remove(uid);
        self.managers().for_each(|manager| manager.forget(uid));
    }

    /// Asks again, ahead of routine reads.
    pub fn read_now(&mut self, uid: &Uid) {
        self.managers().for_each(|manager| manager.read_now(uid));
    }

    pub fn read_after(&mut self, uid: &Uid, delay: Duration) {
        self.managers().for_each(|manager| manager.read_after(uid, delay));
    }

    /// Asks again at once, and throws away the answers that are on their way.
    pub fn start_over(&mut self, uid: &Uid) {
        if let Some(search) = self.searches.get_mut(uid) {
            search.discard_answers();
        }
        self.managers().for_each(|manager| manager.start_over(uid));
    }

    /// Whether an answer will come soon without being asked for again.
    pub fn is_reading(&self, uid: &str) -> bool {
        let search = self.searches.get(uid);
        let mut awaited = self.scopes.iter().filter(|it| search.is_none_or(|search| search.waits_for(&it.scope)));
        awaited.any(|it| it.manager.as_ref().is_some_and(|manager| manager.is_reading(uid)))
    }

    /// Whether some scope has yet to say if it finds an instance that another has.
    pub fn is_comparing(&self) -> bool {
        self.searches.values().any(|search| search.home.is_some())
    }

    /// Runs lookups until there is an answer to pass on. Cancel-safe.
    pub async fn next(&mut self) -> (Answer, Scopes) {
        loop {
            if let Some(answer) = self.step().await {
                return answer;
            }
        }
    }

    /// Waits for one piece of news from the lookups. Cancel-safe.
    pub async fn step(&mut self) -> Option<(Answer, Scopes)> {
        let now = Instant::now();
        let Some(wake) = self.managers().map(|manager| manager.dispatch_due(now)).min() else {
            return std::future::pending().await;
        };
        let (position, answer) = tokio::select! {
            biased;
            news = poll_fn(|context| self.poll_answer(context)) => news?,
            () = sleep_until(wake) => return None,
        };
        self.accept(position, answer)
    }

    fn poll_answer(&mut self, context: &mut Context<'_>) -> Poll<Option<(usize, Answer)>> {
        for _ in 0..self.scopes.len() {
            self.turn = (self.turn + 1) % self.scopes.len();
            if let Some(Poll::Ready(answer)) = self.scopes[self.turn].manager.as_mut().map(|it| it.poll_answer(context))
            {
                return Poll::Ready(answer.map(|answer| (self.turn, answer)));
            }
        }
        Poll::Pending
    }

    fn accept(&mut self, position: usize, mut answer: Answer) -> Option<(Answer, Scopes)> {
        let source = &mut self.scopes[position];
        source.note(&answer.lookup);
        let (scope, alone) = (source.scope.clone(), source.alone.clone());
        if let Lookup::Unknown(error) = &mut answer.lookup
            && !scope.is_main()
        {
            *error = error.clone().during(&format!("scope {}", scope.name));
        }
        let uid = answer.uid.clone();
        let Some(mut search) = self.searches.remove(&uid) else { return Some((answer, alone)) };

        search.record(&scope, answer.clone());
        let result = match search.home.clone() {
            Some(home) if Arc::ptr_eq(&home, &scope) => Some((answer, alone)),
            Some(_) => None,
            None => search.conclude(|scope, account| self.find(scope).is_some_and(|it| it.accounts.contains(account))),
        };
        if let Some(outdated) = search.outdated.take() {
            let asked = self.scopes.iter_mut().filter(|it| Arc::ptr_eq(&it.scope, &outdated));
            asked.filter_map(|it| it.manager.as_mut()).for_each(|manager| manager.start_over(&uid));
        }
        let moved = self.release_others(&uid, &mut search);
        if search.home.is_none() || !search.is_answered_by_all() {
            self.searches.insert(uid, search);
        }
        moved.or(result)
    }

    fn find(&self, scope: &Arc<Scope>) -> Option<&ScopeSync> {
        self.scopes.iter().find(|it| Arc::ptr_eq(&it.scope, scope))
    }

    /// Once a Node has a home, each other scope is asked no more after its first answer. If that finds the
    /// same instance, the earlier of the two has it, whichever was quicker. Returns the answer of a new home.
    fn release_others(&mut self, uid: &Uid, search: &mut Search) -> Option<(Answer, Scopes)> {
        let former = search.home.clone()?;
        let provider_id = |scope: &Arc<Scope>| Some(search.answer_of(scope)?.lookup.instance()?.provider_id.clone());
        let has_it = |it: &ScopeSync| {
            let is_twin = it.wants(uid) && provider_id(&it.scope).is_some_and(|id| Some(id) == provider_id(&former));
            is_twin || Arc::ptr_eq(&it.scope, &former)
        };
        let twins: Vec<_> = self.scopes.iter().map(has_it).collect();
        let first = &self.scopes[twins.iter().position(|is_twin| *is_twin)?];
        let (home, alone) = (first.scope.clone(), first.alone.clone());
        for (it, is_twin) in self.scopes.iter_mut().zip(twins).filter(|(it, _)| !Arc::ptr_eq(&it.scope, &home)) {
            if is_twin && it.overlaps.replace(home.name.clone()).is_none() {
                let (scope, other) = (&*it.scope.name, &*home.name);
                warn!(scope, other, "two scopes reach the same instances, so the earlier one has them; remove one");
            }
            if search.answer_of(&it.scope).is_some() {
                it.manager.iter_mut().for_each(|manager| manager.forget(uid));
            }
        }
        let answer = search.answer_of(&home).filter(|_| !Arc::ptr_eq(&home, &former)).cloned();
        search.home = Some(home);
        Some((answer?, alone))
    }
}
