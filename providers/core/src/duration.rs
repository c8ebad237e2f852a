//! Durations as Go writes them, such as `1m30s`.

use std::time::Duration;

use crate::config::Section;

/// Longer than any period makes sense, and short enough never to overflow a clock.
const MAX: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a duration with its unit, such as 30s or 1m30s")]
pub struct InvalidDuration;

/// Parses a duration that is not negative.
pub fn parse(text: &str) -> Result<Duration, InvalidDuration> {
    let parsed: kube_core::Duration = text.parse().map_err(|_| InvalidDuration)?;
    // The library reads an empty text as zero, where Go refuses it.
    let has_number = text.contains(|c: char| c.is_ascii_digit());
    if !has_number || parsed.is_negative() || Duration::from(parsed) > MAX {
        return Err(InvalidDuration);
    }
    Ok(parsed.into())
}

impl Section<'_> {
    pub fn duration(&self, key: &'static str) -> Option<Duration> {
        self.parsed(key, parse)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_go() {
        for (text, millis) in [
            ("90s", 90_000),
            ("1m30s", 90_000),
            ("30s1m", 90_000),
            ("1.5h", 5_400_000),
            ("250ms", 250),
            ("300ms", 300),
            ("+.5s", 500),
            ("2000µs", 2),
            ("0", 0),
        ] {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "+", "90", "s", "-1s", "1d", "1m30", "1 s", "99999999999h", "1..2s"] {
            assert_eq!(parse(text), Err(InvalidDuration), "{text}");
        }
    }
}
