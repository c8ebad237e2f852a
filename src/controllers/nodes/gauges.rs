//! The gauges about Nodes. They are counted anew only after something has happened.

use std::collections::BTreeMap;

use jiff::Timestamp;
use nodeaddr_core::Lookup;
use tokio::time::Instant;

use crate::{
    controllers::replica::Replica,
    decide::{assess::State, node::Uid},
    inventory::{Entry, Inventory},
    telemetry::metrics::set_each,
};

#[derive(Default)]
pub struct Gauges {
    /// The inventory's revision at the last count.
    counted_at: Option<u64>,
    oldest_tainted: Option<Timestamp>,
    oldest_answer: Option<Instant>,
}

impl Gauges {
    pub fn outdate(&mut self) {
        self.counted_at = None;
    }

    /// `status_of` gives a Node's state, and whether a move of its primary IP is held.
    pub fn update(&mut self, replica: &Replica, inventory: &Inventory<'_>, status_of: impl Fn(&Uid) -> (State, bool)) {
        if self.counted_at != Some(inventory.revision()) {
            self.count(replica, inventory, status_of);
        }
        replica.metrics.oldest_tainted.set(self.oldest_tainted.map_or(0.0, |created| replica.age(created)));
        replica.metrics.stalest_instance.set(self.oldest_answer.map_or(0.0, |at| at.elapsed().as_secs_f64()));
    }

    fn count(&mut self, replica: &Replica, inventory: &Inventory<'_>, status_of: impl Fn(&Uid) -> (State, bool)) {
        *self = Self { counted_at: Some(inventory.revision()), ..Self::default() };
        let mut states = BTreeMap::<State, usize>::new();
        let mut ready_without_instance = 0;
        let mut moves_held = 0;
        for Entry { node, answers, .. } in inventory.entries() {
            let (state, holds_move) = status_of(&node.uid);
            *states.entry(state).or_default() += 1;
            ready_without_instance += i64::from(state == State::Gone && node.ready);
            moves_held += i64::from(holds_move);

            let has_no_instance = matches!(answers.latest, Some(Lookup::Gone(_) | Lookup::OutOfScope(_)));
            if !node.is_initialized() && !matches!(state, State::Ignored | State::Paused) {
                lower(&mut self.oldest_tainted, node.created);
            } else if node.is_initialized() && inventory.policy.manages(node) && !has_no_instance {
                lower(&mut self.oldest_answer, answers.fresh_at());
            }
        }
        let metrics = &replica.metrics;
        set_each(&metrics.nodes, |state: State| states.get(&state).copied().unwrap_or(0));
        metrics.ready_without_instance.set(ready_without_instance);
        metrics.moves_held.set(moves_held);
    }
}

fn lower<T: Ord + Copy>(least: &mut Option<T>, value: T) {
    *least = Some(least.map_or(value, |least| least.min(value)));
}
