//! Whether a Node gets the out-of-service taint, which takes its volumes away without an unmount.
//!
//! On a machine that still runs, that corrupts data. So direct reads must have shown the instance off
//! for the whole grace period, and the last of them must have only just come.

use std::time::Duration;

use nodeaddr_core::Power;

use super::node::{FENCE_MARK_TAINT, Node, OUT_OF_SERVICE_TAINT};

/// From the asking of the last read to the write. An older answer fences nothing.
const ANSWER_COUNTS_FOR: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug)]
pub struct FencingPolicy {
    pub grace_period: Duration,
    /// Nodes a minute. `None` means max(10, 10% of Nodes).
    pub limit: Option<usize>,
}

/// An unbroken run of direct reads that show the instance off.
#[derive(Clone, Copy, Debug)]
pub struct Evidence {
    /// From the first answer to the asking of the latest.
    pub off_for: Duration,
    /// Since that asking.
    pub age: Duration,
}

/// What the fencing controller has found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fence {
    #[default]
    NotYet,
    Now,
    OverLimit,
}

impl FencingPolicy {
    pub fn limit(&self, nodes: usize) -> usize {
        self.limit.unwrap_or((nodes / 10).max(10))
    }

    pub fn is_past_grace(&self, evidence: Evidence) -> bool {
        evidence.off_for >= self.grace_period
    }

    pub fn is_confirmed(&self, evidence: Evidence) -> bool {
        self.is_past_grace(evidence) && evidence.age < ANSWER_COUNTS_FOR
    }
}

/// Whether the Node is fenced if its instance stays as it is, once it has a providerID.
pub fn is_candidate(node: &Node, power: Power) -> bool {
    let is_down = power == Power::Off && !node.ready;
    is_down && !node.paused && !node.deleting && !node.has_taint(OUT_OF_SERVICE_TAINT)
}

/// Whether the taint comes or goes. It goes even if fencing has been turned off since.
pub fn change(node: &Node, power: Power, fence: Fence, is_on: bool) -> Option<bool> {
    if fence == Fence::Now && is_candidate(node, power) {
        return Some(true);
    }
    let is_back = node.ready || power == Power::Running;
    // A kubelet can write the annotation, so alone it counts only where nodeaddr fences.
    let is_marked = node.has_taint(FENCE_MARK_TAINT) || is_on && node.fenced_at.is_some();
    (is_marked && is_back).then_some(false)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::node::fixtures::running_node;

    #[test]
    fn only_a_settled_stop_of_a_node_that_is_not_ready_fences() {
        let down = Node { ready: false, ..running_node("") };
        assert_eq!(change(&down, Power::Off, Fence::Now, true), Some(true));
        for power in [Power::Unknown, Power::Running, Power::Changing, Power::Suspended, Power::Failed] {
            assert_eq!(change(&down, power, Fence::Now, true), None, "{power:?}");
        }
        assert_eq!(change(&running_node(""), Power::Off, Fence::Now, true), None);
    }

    #[test]
    fn the_last_read_must_follow_the_grace_period_and_be_fresh() {
        let policy = FencingPolicy { grace_period: Duration::from_secs(30), limit: None };
        let confirms = |off_for, age| {
            policy.is_confirmed(Evidence { off_for: Duration::from_secs(off_for), age: Duration::from_secs(age) })
        };
        assert_eq!([confirms(30, 1), confirms(29, 2), confirms(30, 10)], [true, false, false]);
    }
}
