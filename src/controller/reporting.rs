//! The gauges about Nodes, and the differences that a dry run finds.

use prometheus::IntGaugeVec;
use tracing::info;

use super::{Controller, reconciling::age};
use crate::{
    lifecycle::{Verdict, Withheld},
    node::Node,
    plan::{Plan, Situation, State, moves::FirstPlan},
    telemetry::metrics::DIFFERENCE_KINDS,
};

/// What a dry run would change on one Node.
#[derive(Default)]
pub struct Differences {
    /// Those of [`DIFFERENCE_KINDS`] that apply.
    kinds: Vec<&'static str>,
    logged: String,
}

impl Differences {
    pub fn update(&mut self, node: &Node, plan: &Plan, situation: &Situation) {
        // While the instance is being read again, the last word stands.
        if plan == &Plan::default() || plan.state == State::Unknown && plan.problem.is_none() {
            return;
        }
        let kinds = [
            ("initialize", plan.initialize),
            ("primary_ip", plan.primary_move.is_some()),
            ("addresses", plan.addresses.is_some()),
            ("labels", !plan.labels.is_empty()),
            ("taints", plan.shutdown.is_some()),
            ("static_ip", situation.static_ip.is_being_assigned()),
        ];
        self.kinds = kinds.into_iter().filter_map(|(kind, applies)| applies.then_some(kind)).collect();
        let problem = plan.problem.as_ref().map(|problem| format!("report {}", problem.reason));
        let changes = plan.changes().into_iter().chain(problem).collect::<Vec<_>>().join("; ");
        if changes != self.logged && !changes.is_empty() {
            info!(node = node.name, changes, "would change the Node");
        }
        self.logged = changes;
    }
}

fn set_all<const N: usize>(gauges: &IntGaugeVec, labels: [&str; N], values: [i64; N]) {
    labels.iter().zip(values).for_each(|(label, value)| gauges.with_label_values(&[label]).set(value));
}

impl Controller<'_> {
    pub(super) fn update_gauges(&self) {
        let (mut states, mut withheld, mut differences) =
            ([0; State::ALL.len()], [0; Withheld::ALL.len()], [0; DIFFERENCE_KINDS.len()]);
        let (mut oldest_tainted, mut ready_without_instance, mut moves) = (0.0f64, 0, 0);
        for tracked in self.nodes.values() {
            states[tracked.state as usize] += 1;
            if let Verdict::Withhold(why) = tracked.verdict {
                withheld[why as usize] += 1;
            }
            if self.context.options.dry_run {
                for (count, kind) in differences.iter_mut().zip(DIFFERENCE_KINDS) {
                    *count += i64::from(
                        tracked.differences.kinds.contains(&kind)
                            || kind == "delete" && matches!(tracked.verdict, Verdict::Delete(_)),
                    );
                }
            }
            if !tracked.node.is_initialized() && !matches!(tracked.state, State::Ignored | State::Paused) {
                oldest_tainted = oldest_tainted.max(age(&tracked.node));
            }
            ready_without_instance += i64::from(tracked.state == State::Gone && tracked.node.ready);
            moves += i64::from(tracked.first_plan == FirstPlan::Moves);
        }
        let metrics = &self.context.metrics;
        set_all(&metrics.nodes, State::ALL.map(State::as_str), states);
        set_all(&metrics.deletions_withheld, Withheld::ALL.map(Withheld::as_str), withheld);
        set_all(&metrics.differences, DIFFERENCE_KINDS, differences);
        metrics.oldest_tainted.set(oldest_tainted);
        metrics.ready_without_instance.set(ready_without_instance);
        metrics.moves_held.set(if self.holds_moves() { moves } else { 0 });
    }
}
