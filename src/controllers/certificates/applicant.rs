//! The open requests that concern one Node, and its share of what they cost.

use std::time::Duration;

use jiff::Timestamp;
use nodeaddr_core::{backoff::Backoff, calls::TokenBucket};
use tokio::time::Instant;

use crate::{
    controllers::last_minute::LastMinute,
    decide::{assess::Certificate, certificates::Request, node::Uid},
};

/// Of each requester. A kubelet abandons a request when it makes the next, so the oldest make room.
const MAX_REQUESTS: usize = 100;
const READS_IN_A_BURST: f64 = 5.0;
const READS_PER_SECOND: f64 = 0.1;
const EVENTS_PER_MINUTE: usize = 30;
/// Long enough for all of its limits to recover, after which an applicant without requests is forgotten.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(60);

pub struct OpenRequest {
    pub request: Request,
    /// Only a read that began after this can bear it out.
    pub appeared: Instant,
    /// The list that last showed it.
    pub listing: u32,
    pub progress: Progress,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// It is not nodeaddr's to decide, as far as is known.
    Left,
    Waiting,
    /// With what was said about it. Only a doubt about the Node itself becomes its condition.
    Doubted {
        note: String,
        is_outage: bool,
    },
    /// The writer has its decision, or has had it.
    Submitted,
}

pub struct Applicant {
    /// The oldest first.
    pub requests: Vec<OpenRequest>,
    /// When its newest approved request was made.
    pub approved: Option<Timestamp>,
    /// Its kubelet waits for none of its requests. They are still judged, but no longer reported.
    is_abandoned: bool,
    /// When the read was asked for that has yet to come.
    pub read_asked_at: Option<Instant>,
    pub is_writing: bool,
    pub retry_at: Option<Instant>,
    /// Why the API server refused the last decision.
    pub refusal: Option<String>,
    backoff: Backoff,
    reads: TokenBucket,
    events: LastMinute,
    active_at: Instant,
}

impl Default for Applicant {
    fn default() -> Self {
        Self {
            requests: Vec::new(),
            approved: None,
            is_abandoned: false,
            read_asked_at: None,
            is_writing: false,
            retry_at: None,
            refusal: None,
            backoff: Backoff::default(),
            reads: TokenBucket::new(READS_PER_SECOND, READS_IN_A_BURST),
            events: LastMinute::default(),
            active_at: Instant::now(),
        }
    }
}

impl Applicant {
    /// Returns the request that had to make room.
    pub fn add(&mut self, request: Request, listing: u32) -> Option<Uid> {
        self.active_at = Instant::now();
        if let Some(known) = self.requests.iter_mut().find(|it| it.request.uid == request.uid) {
            // A decision that met a conflict is due again.
            if known.request.resource_version != request.resource_version && known.progress == Progress::Submitted {
                known.progress = Progress::Waiting;
            }
            known.request = request;
            known.listing = listing;
            return None;
        }
        let username = request.username.clone();
        let place = self.requests.partition_point(|it| it.request.created <= request.created);
        self.requests
            .insert(place, OpenRequest { request, appeared: Instant::now(), listing, progress: Progress::Waiting });
        let is_own = |it: &OpenRequest| it.request.username == username;
        if self.requests.iter().filter(|it| is_own(it)).count() <= MAX_REQUESTS {
            return None;
        }
        let oldest = self.requests.iter().position(is_own)?;
        Some(self.requests.remove(oldest).request.uid)
    }

    pub fn remove(&mut self, uid: &Uid) {
        self.active_at = Instant::now();
        self.requests.retain(|it| it.request.uid != *uid);
    }

    pub fn is_forgettable(&self) -> bool {
        self.requests.is_empty() && !self.is_writing && self.active_at.elapsed() > FORGOTTEN_AFTER
    }

    /// Returns whether that has changed.
    pub fn note_if_abandoned(&mut self, now: Timestamp) -> bool {
        let is_abandoned = self.requests.last().is_some_and(|newest| newest.request.is_abandoned(now));
        std::mem::replace(&mut self.is_abandoned, is_abandoned) != is_abandoned
    }

    /// Those that the Node still waits for, the oldest first.
    pub fn pending(&self) -> impl Iterator<Item = &OpenRequest> {
        let is_superseded = |it: &OpenRequest| self.approved.is_some_and(|approved| it.request.created < approved);
        let is_open = |it: &OpenRequest| !matches!(it.progress, Progress::Left | Progress::Submitted);
        self.requests.iter().filter(move |it| !self.is_abandoned && is_open(it) && !is_superseded(it))
    }

    pub fn standing(&self) -> Certificate<'_> {
        match (self.pending().last().map(|newest| &newest.progress), &self.refusal) {
            (_, Some(refusal)) if !self.requests.is_empty() => Certificate::Doubted(refusal),
            (None, _) => Certificate::NotPending,
            (Some(Progress::Doubted { note, is_outage: false }), _) => Certificate::Doubted(note),
            (Some(_), _) => Certificate::Undecided,
        }
    }

    /// How long a further read must wait. `None` if one is on its way.
    pub fn ask_for_read(&mut self) -> Option<Duration> {
        if self.read_asked_at.is_some() {
            return None;
        }
        self.read_asked_at = Some(Instant::now());
        Some(self.reads.reserve())
    }

    /// Counts an Event, if there is room for one.
    pub fn may_report(&mut self) -> bool {
        self.events.try_add((), EVENTS_PER_MINUTE)
    }

    pub fn write_succeeded(&mut self) {
        self.backoff = Backoff::default();
        self.refusal = None;
    }

    /// `pause` is what the API server has asked for.
    pub fn write_failed(&mut self, uid: &Uid, pause: Duration) {
        let wait = self.backoff.fail().max(pause);
        self.retry_at = Some(Instant::now() + wait.mul_f64(1.0 + fastrand::f64() / 2.0));
        self.requests.iter_mut().filter(|it| it.request.uid == *uid).for_each(|it| it.progress = Progress::Waiting);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::certificates::Standing;

    #[test]
    fn requests_count_as_pending_for_as_long_as_the_kubelet_keeps_asking() {
        let minute = |minute: i64| Timestamp::from_second(minute * 60).unwrap();
        let mut applicant = Applicant::default();
        for made_at in [0, 15] {
            let request = Request {
                name: made_at.to_string(),
                uid: made_at.to_string().into(),
                resource_version: "1".into(),
                created: minute(made_at),
                username: "system:node:a".into(),
                standing: Standing::Open(Ok(Default::default())),
                has_metadata: false,
            };
            applicant.add(request, 0);
        }
        let mut pending_at = |now| (applicant.note_if_abandoned(minute(now)), applicant.pending().count());
        assert_eq!([30, 36, 37].map(&mut pending_at), [(false, 2), (true, 0), (false, 0)]);
    }
}
