//! Whether a Node whose instance is gone may be deleted, decided from values alone.
//!
//! Wrong credentials get the same "not found" as a deleted instance. So a deletion needs, in this
//! order: "not found" for a whole grace period, a control read that finds another instance of the same
//! account, and one more "not found" after that.

use std::{collections::VecDeque, time::Duration};

use nodeaddr_core::Gone;
use tokio::time::Instant;

use crate::node::Node;

/// EC2 can take five minutes to show a new instance, and an orphan may be just that.
const ORPHAN_GRACE_PERIODS: u32 = 5;
/// An older control read says too little about the credentials as they are now.
const CONTROL_READ_FRESH_FOR: Duration = Duration::from_secs(30);
const LIMIT_WINDOW: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default)]
pub struct DeletionPolicy {
    pub grace_period: Duration,
    pub delete_orphans: bool,
    /// Deletions a minute on "not found". `None` means max(10, 10% of Nodes).
    pub limit: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Terminated,
    NotFound,
    Orphan,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Withheld {
    OptedOut,
    Orphan,
    OtherAccount,
    NoControlRead,
    Limit,
}

impl Cause {
    pub const ALL: [Self; 3] = [Self::Terminated, Self::NotFound, Self::Orphan];

    pub fn as_str(self) -> &'static str {
        ["terminated", "not_found", "orphan"][self as usize]
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Terminated => "the cloud says that its instance is terminated",
            Self::NotFound => "its instance is not found, while others of the same account are",
            Self::Orphan => "its instance was never seen, and --delete-orphaned-nodes is set",
        }
    }
}

impl Withheld {
    pub const ALL: [Self; 5] = [Self::OptedOut, Self::Orphan, Self::OtherAccount, Self::NoControlRead, Self::Limit];

    pub fn as_str(self) -> &'static str {
        ["opted_out", "orphan", "other_account", "no_control_read", "limit"][self as usize]
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::OptedOut => "it has the annotation nodeaddr.io/never-delete or nodeaddr.io/paused",
            Self::Orphan => {
                "its instance was never seen with these credentials; delete the Node by hand, or set --delete-orphaned-nodes"
            }
            Self::OtherAccount => "its instance was seen in another account or region than these credentials reach",
            Self::NoControlRead => {
                "the credentials find no other Node's instance either, so they may be the wrong ones"
            }
            Self::Limit => "--node-deletion-limit is used up for this minute",
        }
    }
}

/// Whether anything but time stands against deleting a Node that is not Ready.
/// `visible` are the accounts in which other Nodes' instances are found.
pub fn permit(node: &Node, gone: Gone, visible: &[&str], policy: &DeletionPolicy) -> Result<Cause, Withheld> {
    match (gone, node.account.as_deref()) {
        _ if node.never_delete || node.paused => Err(Withheld::OptedOut),
        (Gone::Terminated, _) => Ok(Cause::Terminated),
        (_, None) if !policy.delete_orphans => Err(Withheld::Orphan),
        _ if visible.is_empty() => Err(Withheld::NoControlRead),
        (_, None) => Ok(Cause::Orphan),
        (_, Some(account)) if visible.contains(&account) => Ok(Cause::NotFound),
        (_, Some(_)) => Err(Withheld::OtherAccount),
    }
}

/// What the sync manager knows of an instance that is gone.
#[derive(Clone, Copy, Debug)]
pub struct Evidence {
    pub gone: Gone,
    /// Since when every answer has said so.
    pub since: Instant,
    /// When the last control read began that had ended before the latest "not found" was asked for.
    pub control_before_answer: Option<Instant>,
    /// When the last control read of all began.
    pub control: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Keep,
    Withhold(Withheld),
    NeedsControlRead,
    NeedsConfirmation,
    Delete(Cause),
}

pub fn judge(node: &Node, evidence: &Evidence, visible: &[&str], policy: &DeletionPolicy, now: Instant) -> Verdict {
    let permitted = permit(node, evidence.gone, visible, policy);
    let grace_ends = match (evidence.gone, permitted) {
        (Gone::Terminated, _) => evidence.since,
        (_, Ok(Cause::Orphan)) => evidence.since + policy.grace_period * ORPHAN_GRACE_PERIODS,
        _ => evidence.since + policy.grace_period,
    };
    let counts =
        |control: Option<Instant>| control.is_some_and(|at| at >= grace_ends && now < at + CONTROL_READ_FRESH_FOR);
    match permitted {
        _ if node.ready || now < grace_ends => Verdict::Keep,
        Err(withheld) => Verdict::Withhold(withheld),
        Ok(cause) if cause == Cause::Terminated || counts(evidence.control_before_answer) => Verdict::Delete(cause),
        Ok(_) if counts(evidence.control) => Verdict::NeedsConfirmation,
        Ok(_) => Verdict::NeedsControlRead,
    }
}

/// The deletions of the last minute.
#[derive(Debug, Default)]
pub struct RecentDeletions(VecDeque<Instant>);

impl RecentDeletions {
    pub fn allowance(&mut self, policy: &DeletionPolicy, nodes: usize, now: Instant) -> usize {
        self.0.retain(|at| now < *at + LIMIT_WINDOW);
        // The share is of the cluster as it was before these deletions.
        policy.limit.unwrap_or(((nodes + self.0.len()) / 10).max(10)).saturating_sub(self.0.len())
    }

    pub fn record(&mut self, now: Instant) {
        self.0.push_back(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::fixtures::running_node;

    const POLICY: DeletionPolicy =
        DeletionPolicy { grace_period: Duration::from_secs(60), delete_orphans: false, limit: None };

    fn dead() -> Node {
        Node { ready: false, account: Some("ours".into()), ..running_node("") }
    }

    /// Times are seconds since the first "not found".
    fn verdict(node: &Node, policy: &DeletionPolicy, now: u64, control: Option<u64>, confirmed: bool) -> Verdict {
        let since = Instant::now();
        let control = control.map(|seconds| since + Duration::from_secs(seconds));
        let evidence =
            Evidence { gone: Gone::NotFound, since, control, control_before_answer: control.filter(|_| confirmed) };
        judge(node, &evidence, &["ours"], policy, since + Duration::from_secs(now))
    }

    #[test]
    fn not_found_needs_the_grace_period_then_a_control_read_then_a_confirmation() {
        assert_eq!(verdict(&dead(), &POLICY, 59, Some(58), true), Verdict::Keep);
        assert_eq!(verdict(&dead(), &POLICY, 61, Some(58), true), Verdict::NeedsControlRead);
        assert_eq!(verdict(&dead(), &POLICY, 62, Some(61), false), Verdict::NeedsConfirmation);
        assert_eq!(verdict(&dead(), &POLICY, 62, Some(61), true), Verdict::Delete(Cause::NotFound));
        assert_eq!(verdict(&dead(), &POLICY, 200, Some(61), true), Verdict::NeedsControlRead);
        assert_eq!(verdict(&Node { ready: true, ..dead() }, &POLICY, 62, Some(61), true), Verdict::Keep);
    }

    #[test]
    fn each_guard_withholds() {
        let permit = |node: Node, gone, visible: &[&str]| permit(&node, gone, visible, &POLICY);
        assert_eq!(permit(Node { never_delete: true, ..dead() }, Gone::Terminated, &["ours"]), Err(Withheld::OptedOut));
        assert_eq!(permit(Node { account: None, ..dead() }, Gone::NotFound, &["ours"]), Err(Withheld::Orphan));
        assert_eq!(permit(dead(), Gone::NotFound, &["theirs"]), Err(Withheld::OtherAccount));
        assert_eq!(permit(dead(), Gone::NotFound, &[]), Err(Withheld::NoControlRead));
        assert_eq!(permit(Node { account: None, ..dead() }, Gone::Terminated, &[]), Ok(Cause::Terminated));
    }

    #[test]
    fn an_orphan_waits_five_times_as_long() {
        let (orphan, policy) = (Node { account: None, ..dead() }, DeletionPolicy { delete_orphans: true, ..POLICY });
        assert_eq!(verdict(&orphan, &policy, 299, Some(298), true), Verdict::Keep);
        assert_eq!(verdict(&orphan, &policy, 302, Some(301), true), Verdict::Delete(Cause::Orphan));
    }

    #[test]
    fn the_limit_is_ten_or_a_tenth_each_minute() {
        let (mut recent, now) = (RecentDeletions::default(), Instant::now());
        assert_eq!([recent.allowance(&POLICY, 30, now), recent.allowance(&POLICY, 500, now)], [10, 50]);
        (0..50).for_each(|_| recent.record(now));
        assert_eq!([recent.allowance(&POLICY, 450, now), recent.allowance(&POLICY, 450, now + LIMIT_WINDOW)], [0, 45]);
    }
}
