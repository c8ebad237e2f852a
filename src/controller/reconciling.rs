//! Planning queued Nodes, starting their writes, and taking in the results.

use std::time::Duration;

use futures::FutureExt;
use jiff::Timestamp;
use nodeaddr_core::Lookup;
use tokio::time::Instant;
use tracing::{info, warn};

use super::{
    Controller, Tracked, Turn,
    write::{Change, Written},
};
use crate::{
    kubernetes::Error,
    node::{Node, Uid},
    plan::{
        ConditionChange, Plan, Situation, State,
        moves::{Census, FirstPlan},
        plan,
    },
    problem::{Reason, listed},
};

/// How long a write waits for the watch to show it before the Node is planned again anyway.
const WATCH_PATIENCE: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const MAX_RETRY: Duration = Duration::from_secs(30);

impl Tracked {
    pub(super) fn is_free(&mut self) -> bool {
        let free = match &self.turn {
            Turn::Free => true,
            Turn::Writing => false,
            Turn::Behind { versions, until } => {
                !versions.contains(&self.node.resource_version) || Instant::now() >= *until
            }
            Turn::BackingOff { until } => Instant::now() >= *until,
        };
        if free {
            self.turn = Turn::Free;
        }
        free
    }
}

pub fn age(node: &Node) -> f64 {
    Timestamp::now().duration_since(node.created).as_secs_f64().max(0.0)
}

impl Controller<'_> {
    fn has_room(&self) -> bool {
        self.writes.len() < self.context.options.concurrent_node_syncs.into()
    }

    pub(super) fn reconcile_queued(&mut self) {
        while self.listed
            && self.has_room()
            && let Some(uid) = self.queues.iter_mut().find_map(|queue| queue.pop_front())
        {
            self.reconcile(&uid);
        }
    }

    /// Queues the Nodes whose wait has ended: for a retry, for the watch, or for the count of moves.
    pub(super) fn requeue_waiting(&mut self) {
        let mut census = Census::default();
        self.nodes.values().filter(|tracked| tracked.node.ready).for_each(|tracked| census.count(tracked.first_plan));
        self.census = Some(census);
        let mut due = Vec::new();
        for (uid, tracked) in &mut self.nodes {
            let move_decided = census.allows_moves() || census.is_over_limit() && !tracked.move_reported;
            if !matches!(tracked.turn, Turn::Free) && tracked.is_free()
                || tracked.first_plan == FirstPlan::Moves && move_decided
            {
                due.push(uid.clone());
            }
        }
        due.iter().for_each(|uid| self.enqueue(uid));
    }

    pub(super) fn holds_moves(&self) -> bool {
        !self.context.options.allow_primary_ip_moves && !self.census.is_some_and(|census| census.allows_moves())
    }

    fn situation(&mut self, uid: &Uid) -> Option<Situation> {
        let tracked = self.nodes.get(uid)?;
        let instance = self.sync.get(uid).and_then(Lookup::instance);
        let holder = instance.filter(|_| tracked.node.provider_id.is_none()).and_then(|instance| {
            self.nodes
                .values()
                .find(|other| other.claim.as_ref() == Some(&instance.id) && other.node.ready && other.node.uid != *uid)
        });
        Some(Situation {
            held_by: holder.map(|other| other.node.name.clone()),
            hold_move: matches!(tracked.first_plan, FirstPlan::Awaited | FirstPlan::Moves) && self.holds_moves(),
            static_ip: self
                .pools
                .as_mut()
                .zip(instance)
                .map(|(pools, instance)| pools.status(&tracked.node, instance))
                .unwrap_or_default(),
        })
    }

    fn reconcile(&mut self, uid: &Uid) {
        let Some(situation) = self.situation(uid) else { return };
        let Some(tracked) = self.nodes.get_mut(uid) else { return };
        tracked.queued = false;
        if !tracked.is_free() {
            return;
        }
        let lookup = self.sync.get(uid);
        let plan = plan(&tracked.node, lookup, &situation, &self.settings.policy);
        tracked.state = plan.state;
        if !matches!(plan.state, State::Pending | State::Unknown) {
            tracked.first_plan = tracked.first_plan.after(plan.primary_move.is_some_and(|it| it.voluntary));
        }
        if let Some(held) = plan.primary_move.filter(|it| it.held && !tracked.move_reported)
            && let Some(census) = self.census.filter(Census::is_over_limit)
        {
            tracked.move_reported = true;
            let note = format!(
                "The primary IP would move from {} to {}, as would that of over {} Ready Nodes; correct the configuration, or set --allow-primary-ip-moves",
                held.from,
                held.to,
                census.limit(),
            );
            self.events.warning(&tracked.node, "PrimaryIPMoveHeld", note);
        }
        if self.context.options.dry_run {
            return tracked.differences.update(&tracked.node, &plan, &situation);
        }
        if !plan.writes_status() && !plan.writes_spec() {
            return;
        }
        if plan.provider_id.is_some() {
            tracked.claim = lookup.and_then(Lookup::instance).map(|instance| instance.id.clone());
        }
        if plan.addresses.is_some() {
            tracked.written.clone_from(&plan.addresses);
        }
        tracked.turn = Turn::Writing;
        self.writes.push(self.writer.apply(tracked.node.clone(), plan).boxed_local());
    }

    pub(super) fn finish_write(&mut self, Written { node, change, past_versions, result }: Written) {
        match &change {
            Change::Plan { plan, status_landed } => {
                if *status_landed {
                    self.report_status(&node, plan);
                }
                if result.is_ok() {
                    self.report_spec(&node, plan);
                }
            }
            Change::Delete(cause) if result.is_ok() => {
                self.context.metrics.deletions.with_label_values(&[cause.as_str()]).inc();
                self.events.normal(&node, "NodeDeleted", format!("Deleted the Node, as {}", cause.describe()));
            }
            Change::Delete(_) => {}
        }
        let Some(tracked) = self.nodes.get_mut(&node.uid) else { return };
        let now = Instant::now();
        tracked.turn = match result {
            Ok(()) | Err(Error::Conflict | Error::NotFound) => {
                tracked.write_failures = 0;
                Turn::Behind { versions: past_versions, until: now + WATCH_PATIENCE }
            }
            Err(error) => {
                warn!(node = node.name, %error, "cannot write the Node; retrying");
                let wait = (FIRST_RETRY * 2u32.pow(tracked.write_failures.min(8).into())).min(MAX_RETRY);
                tracked.write_failures = tracked.write_failures.saturating_add(1);
                Turn::BackingOff { until: now + wait.mul_f64(0.5 + fastrand::f64() / 2.0) }
            }
        };
        self.enqueue(&node.uid);
    }

    /// `node` is as it was before the write.
    fn report_status(&mut self, node: &Node, plan: &Plan) {
        if let Some(list) = plan.addresses.as_ref().filter(|_| !plan.initialize) {
            info!(node = node.name, from = listed(&node.addresses), to = listed(list), "changed the addresses");
        }
        if let Some(moved) = plan.primary_move.filter(|it| !it.held) {
            self.context.metrics.primary_ip_changes.inc_by(node.is_initialized().into());
            self.events.normal(
                node,
                "PrimaryIPChanged",
                format!("The primary IP changed from {} to {}", moved.from, moved.to),
            );
            if let Some(tracked) =
                self.nodes.get_mut(&node.uid).filter(|tracked| tracked.first_plan == FirstPlan::Moves)
            {
                tracked.first_plan = FirstPlan::Moved;
            }
        }
        if let Some(ConditionChange::Set(problem)) = &plan.condition {
            let (reason, note) = (
                problem.reason.to_string(),
                format!("{}. {}", problem.message.trim_end_matches('.'), problem.reason.fix()),
            );
            if problem.reason == Reason::StaticIPPending {
                self.events.normal(node, &reason, note)
            } else {
                self.events.warning(node, &reason, note)
            }
        }
    }

    fn report_spec(&mut self, node: &Node, plan: &Plan) {
        if plan.initialize {
            // Addresses land first, so the first sync ends with the taint's removal.
            self.context.metrics.taint_removal_delay.observe(age(node));
            self.context.metrics.initial_sync_delay.observe(age(node));
            let addresses = listed(plan.addresses.as_ref().unwrap_or(&node.addresses));
            self.events.when_idle(node, "Initialized", format!("Initialized with {addresses}"));
        }
        if plan.shutdown == Some(true) {
            self.events.normal(
                node,
                "InstanceStopped",
                "The instance is powered off, so the Node has the shutdown taint until it is Ready".into(),
            );
        }
    }
}
