//! Durations as Go writes them, such as `1m30s`.

use std::time::Duration;

/// Longer than any period makes sense, and short enough never to overflow a clock.
const MAX: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
const UNITS: [(&str, f64); 8] =
    [("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("μs", 1e3), ("ms", 1e6), ("s", 1e9), ("m", 60e9), ("h", 3600e9)];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a duration with its unit, such as 30s or 1m30s")]
pub struct InvalidDuration;

/// Parses a duration that is not negative.
pub fn parse(text: &str) -> Result<Duration, InvalidDuration> {
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    if rest == "0" {
        return Ok(Duration::ZERO);
    }
    let in_number = |c: char| c.is_ascii_digit() || c == '.';
    let mut nanos = 0.0;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !in_number(c)).ok_or(InvalidDuration)?);
        let (unit, tail) = tail.split_at(tail.find(in_number).unwrap_or(tail.len()));
        let (_, scale) = UNITS.iter().find(|(name, _)| *name == unit).ok_or(InvalidDuration)?;
        nanos += number.parse::<f64>().map_err(|_| InvalidDuration)? * scale;
        rest = tail;
        if rest.is_empty() {
            return Some(Duration::from_nanos(nanos.round() as u64))
                .filter(|total| *total <= MAX)
                .ok_or(InvalidDuration);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_go() {
        for (text, millis) in [("90s", 90_000), ("1m30s", 90_000), ("1.5h", 5_400_000), ("250ms", 250), ("0", 0)] {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "90", "s", "-1s", "1d", "1m30", "1 s", "99999999999h", "1..2s"] {
            assert_eq!(parse(text), Err(InvalidDuration), "{text}");
        }
    }
}
