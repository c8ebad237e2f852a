//! How long to wait before trying again.

use std::time::Duration;

pub const FIRST_RETRY: Duration = Duration::from_millis(500);
pub const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// Counts failures in a row.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    pub fn failures(self) -> u32 {
        self.failures
    }

    /// Counts one more, and returns the usual wait after it.
    pub fn fail(&mut self) -> Duration {
        self.fail_within(FIRST_RETRY, LONGEST_RETRY)
    }

    pub fn fail_within(&mut self, first: Duration, longest: Duration) -> Duration {
        let wait = delay(first, longest, self.failures);
        self.failures = self.failures.saturating_add(1);
        wait
    }
}

/// `first` for attempt 0, then twice as long for each attempt, up to `longest`. It has no jitter.
pub fn delay(first: Duration, longest: Duration, attempt: u32) -> Duration {
    first.saturating_mul(2u32.saturating_pow(attempt)).min(longest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_up_to_the_longest() {
        let seconds = |attempt| delay(Duration::from_secs(1), Duration::from_secs(30), attempt).as_secs();
        assert_eq!([0, 1, 2, 4, 5, u32::MAX].map(seconds), [1, 2, 4, 16, 30, 30]);
    }
}
