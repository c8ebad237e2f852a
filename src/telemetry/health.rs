//! Liveness and readiness. They follow the progress of the loops, and never the cloud's health.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

/// How late a loop may be before it counts as stalled.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Health {
    next_beat: Mutex<Instant>,
    ready: AtomicBool,
}

impl Default for Health {
    fn default() -> Self {
        Self { next_beat: Mutex::new(Instant::now()), ready: AtomicBool::new(false) }
    }
}

impl Health {
    /// A loop has made a turn, and will make the next `within` this time.
    pub fn beat(&self, within: Duration) {
        *self.next_beat.lock() = Instant::now() + within;
    }

    pub fn set_ready(&self, ready: bool) {
        self.ready.store(ready, Relaxed);
    }

    pub fn is_alive(&self) -> bool {
        self.next_beat.lock().elapsed() < PATIENCE
    }

    pub fn is_ready(&self) -> bool {
        self.is_alive() && self.ready.load(Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_stalled_loop_fails_both_probes() {
        let health = Health::default();
        health.set_ready(true);
        health.beat(Duration::from_secs(1));
        tokio::time::sleep(PATIENCE).await;
        assert!(health.is_ready());
        tokio::time::sleep(Duration::from_secs(2)).await;
        assert!(!health.is_alive() && !health.is_ready());
    }
}
