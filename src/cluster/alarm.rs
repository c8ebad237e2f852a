//! A timer for the branches of the event loop, which are started anew at every turn.

use std::{future::pending, pin::Pin};

use tokio::time::{Instant, Sleep, sleep_until};

/// Stays set between turns, where a new sleep would be entered into tokio's timer wheel and removed each time.
#[derive(Default)]
pub struct Alarm(Option<Pin<Box<Sleep>>>);

impl Alarm {
    /// Returns at that time, and never if there is none. Cancel-safe.
    pub async fn wait_until(&mut self, time: Option<Instant>) {
        let Some(time) = time else { return pending().await };
        let sleep = self.0.get_or_insert_with(|| Box::pin(sleep_until(time)));
        if sleep.deadline() != time {
            sleep.as_mut().reset(time);
        }
        sleep.await;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::timeout;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn it_rings_at_the_time_that_was_last_asked_for() {
        let start = Instant::now();
        let at = |seconds| Some(start + Duration::from_secs(seconds));
        let mut alarm = Alarm::default();
        // The time asked for, how long to wait for it, and when the wait ends.
        for (time, patience, ends) in
            [(at(5), 1, 1), (at(9), 60, 9), (at(9), 60, 9), (at(50), 1, 10), (at(12), 60, 12), (None, 60, 72)]
        {
            let _ = timeout(Duration::from_secs(patience), alarm.wait_until(time)).await;
            assert_eq!(start.elapsed().as_secs(), ends);
        }
    }
}
