//! One answer may be a partial one, so whatever costs a Node something needs a second read.

use std::{collections::BTreeSet, time::Duration};

use super::{assessment::Assessment, snapshot::Snapshot};
use crate::decide::{node::NodeAddress, policy::Policy};

/// If `list` drops an address that the answers have not lacked for long enough: how much longer.
pub fn wait_for_addresses(snapshot: &Snapshot<'_>, list: &[NodeAddress], policy: &Policy) -> Option<Duration> {
    if snapshot.absences.is_empty() {
        return None;
    }
    let kept: BTreeSet<_> = list.iter().map(|entry| entry.address.as_str()).collect();
    let dropped = snapshot.absences.iter().filter(|absence| !kept.contains(absence.address));
    let waits = dropped.map(|absence| policy.loss_confirmed_after(absence.disputed).saturating_sub(absence.lasted));
    waits.max().filter(|wait| !wait.is_zero())
}

/// The same if tags that only one answer has shown may be why the addresses change, or a label goes.
pub fn wait_for_tags(snapshot: &Snapshot<'_>, assessment: &Assessment, policy: &Policy) -> Option<Duration> {
    let patch = &assessment.patch;
    let changes_addresses = patch.addresses.is_some() || patch.moves.held.is_some();
    let is_at_stake = !patch.removed_labels.is_empty() || changes_addresses && !policy.groups.is_empty();
    let wait = policy.loss_confirmed_after(false).saturating_sub(snapshot.tags_lasted);
    (is_at_stake && policy.goes_by_tags() && snapshot.node.is_initialized() && !wait.is_zero()).then_some(wait)
}
