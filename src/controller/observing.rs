//! Taking in what the watch and the sync manager report.

use std::time::Duration;

use kube::runtime::watcher::{self, Event};
use nodeaddr_core::{Lookup, error_chain, plain_text};
use tokio::time::Instant;
use tracing::{debug, info, warn};

use super::{Controller, Tracked, Turn};
use crate::{
    lifecycle::Verdict,
    node::{Node, Uid, Watched, same_addresses},
    plan::{State, moves::FirstPlan},
};

/// An outage fails every Node alike, so it is logged once in this long.
const CLOUD_WARNING_PERIOD: Duration = Duration::from_secs(10);

impl Controller<'_> {
    pub(super) fn observe(&mut self, event: Result<Event<Watched>, watcher::Error>) {
        match event {
            Ok(Event::Init) => self.listing += 1,
            Ok(Event::InitApply(watched) | Event::Apply(watched)) => self.update(watched.node),
            Ok(Event::Delete(watched)) => self.remove(&watched.node.uid),
            Ok(Event::InitDone) => {
                let left: Vec<_> = self
                    .nodes
                    .iter()
                    .filter(|(_, tracked)| tracked.listing != self.listing)
                    .map(|(uid, _)| uid.clone())
                    .collect();
                left.iter().for_each(|uid| self.remove(uid));
                info!(nodes = self.nodes.len(), "listed the Nodes");
                if let Some(name) = self.context.options.node_name.as_ref().filter(|_| self.nodes.is_empty()) {
                    warn!(node = name, "the Node of --node-name does not exist yet; waiting for it");
                }
                self.listed = true;
                self.context.health.set_ready(true);
                self.tick();
            }
            Err(watcher::Error::WatchError(status)) if status.code == 410 => {
                debug!("the watch has expired; listing again")
            }
            Err(error) => {
                warn!(error = plain_text(&error_chain(&error), 400), "cannot watch the Nodes; retrying");
                self.context.health.set_ready(self.listed);
            }
        }
    }

    fn remove(&mut self, uid: &Uid) {
        self.at_rest = false;
        self.sync.forget(uid);
        if let (Some(_), Some(pools)) = (self.nodes.remove(uid), &mut self.pools) {
            pools.forget(uid);
        }
    }

    fn update(&mut self, node: Node) {
        if let Some(tracked) = self.nodes.get_mut(&node.uid) {
            tracked.listing = self.listing;
            tracked.node.resource_version.clone_from(&node.resource_version);
            // A heartbeat, or a relist.
            if tracked.is_settled() && tracked.node == node {
                return;
            }
        }
        let uid = node.uid.clone();
        match self.settings.policy.query(&node) {
            Some(query) => self.sync.want(&uid, query, !node.ready && self.settings.policy.lifecycle.is_some()),
            None => self.sync.forget(&uid),
        }
        let claim = |node: &Node| node.provider_id.as_ref().and_then(|id| self.settings.cloud.resolver.instance_id(id));
        let Some(tracked) = self.nodes.get_mut(&uid) else {
            let tracked = Tracked {
                claim: claim(&node),
                first_plan: if self.listed || !node.is_initialized() { FirstPlan::Stays } else { FirstPlan::Awaited },
                node,
                listing: self.listing,
                queued: false,
                turn: Turn::Free,
                write_failures: 0,
                written: None,
                incarnation: None,
                state: State::Pending,
                move_reported: false,
                verdict: Verdict::Keep,
                differences: Default::default(),
            };
            self.nodes.insert(uid.clone(), Box::new(tracked));
            return self.enqueue(&uid);
        };
        let old = std::mem::replace(&mut tracked.node, node);
        let new = &tracked.node;
        if old.provider_id != new.provider_id {
            tracked.claim = claim(new);
        }
        let machine_changed =
            old.boot_id != new.boot_id || old.system_uuid != new.system_uuid || new.ready && !old.ready;
        let operator_asks = old.refresh != new.refresh || old.paused && !new.paused;
        let own_write = tracked.written.take_if(|written| same_addresses(written, &new.addresses)).is_some();
        let managed = self.settings.policy.initialize && !matches!(tracked.state, State::Ignored) && !new.paused;
        if managed && old.is_initialized() && !own_write && !same_addresses(&old.addresses, &new.addresses) {
            self.repair_foreign_change(&uid);
        }
        if machine_changed || operator_asks {
            self.sync.invalidate(&uid, Duration::ZERO);
        }
        self.enqueue(&uid);
    }

    pub(super) fn answered(&mut self, uid: &Uid, replaced: Option<Lookup>) {
        let (Some(tracked), Some(lookup)) = (self.nodes.get_mut(uid), self.sync.get(uid)) else { return };
        self.at_rest = false;
        let as_before = replaced.as_ref() == Some(lookup);
        if as_before && tracked.is_settled() {
            return;
        }
        let node = tracked.node.name.as_str();
        let changed = replaced.as_ref().map(std::mem::discriminant) != Some(std::mem::discriminant(lookup));
        match lookup {
            Lookup::Found(instance) => {
                let earlier = std::mem::replace(&mut tracked.incarnation, instance.incarnation);
                if earlier.is_some() && earlier != instance.incarnation {
                    self.events.normal(
                        &tracked.node,
                        "InstanceRecreated",
                        format!("The instance {} was created anew under the same name", instance.id),
                    );
                }
            }
            Lookup::Gone(how) if changed => info!(node, ?how, "the instance is gone"),
            Lookup::OutOfScope(why) if changed => info!(node, why, "leaving the Node alone"),
            // A miss by name is reported on the Node itself.
            Lookup::Unknown(error) if tracked.node.provider_id.is_none() && error.is_miss() => {}
            Lookup::Unknown(error) if self.last_cloud_warning.is_none_or(|at| at.elapsed() >= CLOUD_WARNING_PERIOD) => {
                self.last_cloud_warning = Some(Instant::now());
                warn!(node, %error, "cannot read the instance; addresses stay as they are");
            }
            _ => {}
        }
        if let Some(pools) = self.pools.as_mut().filter(|_| !as_before) {
            pools.instance_changed(uid);
        }
        self.enqueue(uid);
    }
}
