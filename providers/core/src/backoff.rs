//! How long to wait before trying again.

use std::time::Duration;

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
