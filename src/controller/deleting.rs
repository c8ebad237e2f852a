//! Acting on the verdicts about Nodes whose instances are gone.

use std::collections::BTreeSet;

use futures::FutureExt;
use nodeaddr_core::Lookup;
use tokio::time::Instant;
use tracing::info;

use super::{Controller, Turn};
use crate::{
    lifecycle::{Cause, Verdict, Withheld, judge},
    plan::State,
};

impl Controller<'_> {
    pub(super) fn delete_gone_nodes(&mut self) {
        let Some(policy) = &self.settings.policy.lifecycle else { return };
        let mut gone = Vec::new();
        for (uid, tracked) in &mut self.nodes {
            let candidate = matches!(tracked.state, State::Gone | State::Paused) && !tracked.node.deleting;
            match candidate.then(|| self.sync.evidence(uid, tracked.node.account.as_deref())).flatten() {
                Some(evidence) => gone.push((uid.clone(), evidence)),
                None => tracked.verdict = Verdict::Keep,
            }
        }
        if gone.is_empty() {
            return;
        }
        gone.sort_by_key(|(uid, evidence)| (evidence.since, uid.clone()));
        let accounts: BTreeSet<_> =
            self.sync.lookups().filter_map(Lookup::instance).filter_map(|it| it.account.as_deref()).collect();
        let accounts: Vec<_> = accounts.into_iter().map(str::to_owned).collect();
        let visible: Vec<_> = accounts.iter().map(String::as_str).collect();

        let now = Instant::now();
        let mut allowance = self.context.deletions.borrow_mut().allowance(policy, self.nodes.len(), now);
        let mut control_reads = BTreeSet::new();
        for (uid, evidence) in gone {
            let Some(tracked) = self.nodes.get_mut(&uid) else { continue };
            let mut verdict = judge(&tracked.node, &evidence, &visible, policy, now);
            let shown_already = self.context.options.dry_run
                && matches!(tracked.verdict, Verdict::Delete(_))
                && verdict != Verdict::Keep;
            if shown_already || !tracked.is_free() {
                continue;
            }
            // Checked before any further read, so that Nodes over the limit cost no calls.
            if !matches!(verdict, Verdict::Keep | Verdict::Withhold(_) | Verdict::Delete(Cause::Terminated)) {
                match allowance.checked_sub(1) {
                    Some(left) => allowance = left,
                    None => verdict = Verdict::Withhold(Withheld::Limit),
                }
            }
            let changed = std::mem::replace(&mut tracked.verdict, verdict) != verdict;
            match verdict {
                Verdict::Withhold(why) if changed => {
                    self.events.warning(
                        &tracked.node,
                        "DeletionWithheld",
                        format!("The instance is gone, but the Node stays: {}", why.describe()),
                    );
                }
                Verdict::Keep | Verdict::Withhold(_) => {}
                Verdict::NeedsControlRead => drop(control_reads.insert(tracked.node.account.clone())),
                Verdict::NeedsConfirmation => self.sync.refresh(&uid),
                Verdict::Delete(cause) if self.context.options.dry_run => {
                    info!(node = tracked.node.name, "would delete the Node, as {}", cause.describe())
                }
                Verdict::Delete(cause) if self.writes.len() < self.context.options.concurrent_node_syncs.into() => {
                    if cause != Cause::Terminated {
                        self.context.deletions.borrow_mut().record(now);
                    }
                    tracked.turn = Turn::Writing;
                    self.writes.push(self.writer.delete(tracked.node.clone(), cause).boxed_local());
                }
                Verdict::Delete(_) => {}
            }
        }
        control_reads.iter().for_each(|account| self.sync.control_read(account.as_deref()));
    }
}
