//! Repairing lists that someone else changed, without fighting them.

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

use super::Controller;
use crate::node::Uid;

/// This many foreign changes within the window are a controller's, not a person's.
const CONTESTED_AT: usize = 10;
/// Two rounds of the official controller.
const WINDOW: Duration = Duration::from_secs(600);
const FIRST_DELAY: Duration = Duration::from_secs(5);
const MAX_DELAY: Duration = Duration::from_secs(300);
const WARNING_PERIOD: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Contest {
    /// The latest changes, at most [`CONTESTED_AT`].
    changes: VecDeque<Instant>,
    since: Option<Instant>,
    warned: Option<Instant>,
}

impl Contest {
    /// Notes a foreign change, and says how long its repair waits: as long as the contest has lasted.
    fn delay(&mut self, now: Instant) -> Duration {
        self.changes.push_back(now);
        self.changes.drain(..self.changes.len().saturating_sub(CONTESTED_AT));
        let contested = self.changes.len() == CONTESTED_AT && now < self.changes[0] + WINDOW;
        self.since = contested.then(|| self.since.unwrap_or(now));
        self.since.map_or(Duration::ZERO, |since| (now - since).clamp(FIRST_DELAY, MAX_DELAY))
    }
}

impl Controller<'_> {
    /// The other writer may know something newer than the cache, so the instance is read again first.
    pub(super) fn repair_foreign_change(&mut self, uid: &Uid) {
        let now = Instant::now();
        let delay = self.contest.delay(now);
        self.context.metrics.foreign_changes.inc();
        self.sync.invalidate(uid, delay);
        if let Some(tracked) = self.nodes.get(uid)
            && !delay.is_zero()
            && self.contest.warned.is_none_or(|at| now >= at + WARNING_PERIOD)
        {
            self.contest.warned = Some(now);
            let manager = tracked.node.other_writer.as_deref().unwrap_or("kubelet");
            let note = format!(
                "The field manager \"{manager}\" keeps changing Node addresses, so repairs are slowed; turn off its node controller"
            );
            self.events.warning(&tracked.node, "AddressesContested", note);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repairs_slow_down_while_changes_keep_coming_and_recover_after() {
        let (mut contest, start) = (Contest::default(), Instant::now());
        let mut delay_at = |second| contest.delay(start + Duration::from_secs(second)).as_secs();
        assert!((0..9).all(|second| delay_at(second) == 0));
        assert_eq!([9, 29, 500, 2000].map(delay_at), [5, 20, 300, 0]);
    }
}
