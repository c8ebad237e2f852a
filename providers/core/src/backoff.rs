//! How long to wait before trying again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

/// This many doublings take a nanosecond past 500 years.
const MAX_DOUBLINGS: u32 = 64;

/// `first` for attempt 0, then twice as long for each attempt, up to `longest`. It has no jitter.
pub fn delay(first: Duration, longest: Duration, attempt: u32) -> Duration {
    let mut delays =
        ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest).without_max_times().build();
    delays.nth(attempt.min(MAX_DOUBLINGS) as usize).unwrap_or(longest)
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
