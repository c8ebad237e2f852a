//! One Node's cached answer, and when to ask again.

use std::{collections::HashMap, sync::Arc, time::Duration};

use nodeaddr_core::{Lookup, Query, calls::TokenBucket};
use tokio::time::Instant;

use super::Periods;

const FIRST_RETRY: Duration = Duration::from_millis(500);
const MAX_RETRY: Duration = Duration::from_secs(30);
const MAX_RETRY_OF_NAME: Duration = Duration::from_secs(600);
/// A new Node stays in the fast lane for this many retries.
const URGENT_RETRIES: u32 = 3;
/// However its Node flaps, an instance is read once a second after this many reads in a row.
const READS_IN_A_BURST: f64 = 5.0;

/// For each account, when the last direct read that found one of its instances began.
pub type ControlReads = Arc<HashMap<String, Instant>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Urgent,
    Background,
}

#[derive(Clone, Copy, Debug)]
pub struct Due {
    pub lane: Lane,
    pub at: Instant,
    /// From then on it joins any batch that leaves, which keeps batches whole.
    pub earliest: Instant,
}

pub struct Entry {
    pub query: Query,
    pub lookup: Option<Lookup>,
    /// When it was last found, or else first wanted.
    pub fresh_at: Instant,
    /// Since when it has been gone, and the control reads as the latest answer was asked for.
    pub gone: Option<(Instant, ControlReads)>,
    pub due: Option<Due>,
    /// The ticket of the lookup in flight.
    pub flight: Option<u64>,
    /// The answer in flight was asked for before something changed, and will be thrown away.
    pub outdated: bool,
    /// The time to the next poll, while the Node is not Ready.
    pub poll: Option<Duration>,
    retries: u32,
    /// The end of a pause that the cloud asked for.
    rest_until: Option<Instant>,
    reads: TokenBucket,
}

impl Entry {
    pub fn new(query: Query) -> Self {
        let reads = TokenBucket::new(1.0, READS_IN_A_BURST);
        Self {
            query,
            lookup: None,
            fresh_at: Instant::now(),
            gone: None,
            due: None,
            flight: None,
            outdated: false,
            poll: None,
            retries: 0,
            rest_until: None,
            reads,
        }
    }

    /// A read out of turn, after `delay` or as the limit per Node allows.
    pub fn out_of_turn(&mut self, lane: Lane, delay: Duration) -> Option<Due> {
        let now = Instant::now();
        if self.due.is_some_and(|due| due.lane == Lane::Urgent && due.at == due.earliest) {
            return None;
        }
        let at = (now + delay.max(self.reads.reserve())).max(self.rest_until.unwrap_or(now));
        self.retries = 0;
        Some(Due { lane, at, earliest: at })
    }

    /// Stores an answer, and says when to ask again if that is before the next refresh.
    /// `jitter` is in 0.5..=1, and the same for a whole batch.
    pub fn settle(&mut self, lookup: Lookup, controls: ControlReads, jitter: f64, periods: Periods) -> Option<Due> {
        let now = Instant::now();
        let new = !self.query.initialized;
        let (retry_cap, retry_after) = match &lookup {
            Lookup::Unknown(error) if self.query.provider_id.is_none() && error.is_miss() => {
                (Some(MAX_RETRY_OF_NAME.min(periods.refresh * 10)), None)
            }
            Lookup::Unknown(error) => (Some(MAX_RETRY.min(periods.refresh)), error.retry_after),
            // EC2 says "not found" of an instance that is only new.
            Lookup::Gone(_) if new => (Some(MAX_RETRY.min(periods.refresh)), None),
            Lookup::Found(instance) if instance.labels_pending || new && instance.gaps.interface_order => {
                (Some(periods.refresh), None)
            }
            _ => (None, None),
        };
        self.gone = match (&lookup, self.gone.take()) {
            (Lookup::Gone(_), earlier) => Some((earlier.map_or(now, |(since, _)| since), controls)),
            _ => None,
        };
        if matches!(lookup, Lookup::Found(_)) {
            self.fresh_at = now;
        }
        let answered = matches!(lookup, Lookup::Found(_) | Lookup::Gone(_));
        self.lookup = Some(lookup);
        self.rest_until = retry_after.map(|wait| now + wait);

        let retry = retry_cap.map(|cap| (FIRST_RETRY * 2u32.pow(self.retries.min(16))).min(cap).mul_f64(jitter));
        self.retries = if retry.is_some() { self.retries.saturating_add(1) } else { 0 };
        let poll = self.poll.filter(|poll| answered && *poll < periods.refresh);
        self.poll = self.poll.map(|wait| if answered { (wait * 2).min(periods.refresh) } else { wait });
        let wait = retry.into_iter().chain(poll).min()?;
        let rest = retry_after.unwrap_or_default();
        let lane =
            if new && retry.is_some() && self.retries <= URGENT_RETRIES { Lane::Urgent } else { Lane::Background };
        Some(Due { lane, at: now + wait.max(rest), earliest: now + (wait / 2).max(rest) })
    }

    /// Whether the periodic refresh takes it along. A failing one has its own schedule.
    pub fn joins_refresh(&self) -> bool {
        !matches!(self.lookup, None | Some(Lookup::Unknown(_)))
    }
}
