//! The one rule by which a Node's name is that of an instance, for matching and for all that follows from it.

pub fn first_label(name: &str) -> &str {
    name.split_once('.').map_or(name, |(label, _)| label)
}

/// Ignoring case, a domain on one of them, and `.` or `_` turned into `-`. `web.prod` is not `web.staging`.
pub fn are_alike(a: &str, b: &str) -> bool {
    let (short, long) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    let plain = |byte: u8| if matches!(byte, b'.' | b'_') { b'-' } else { byte.to_ascii_lowercase() };
    let ends_or_has_domain = matches!(long.as_bytes().get(short.len()), None | Some(b'.'));
    !short.is_empty() && ends_or_has_domain && short.bytes().zip(long.bytes()).all(|(a, b)| plain(a) == plain(b))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_may_differ_only_as_a_hostname_does() {
        for (node, cloud) in [("web-1", "Web_1"), ("web-1.novalocal", "web-1"), ("web-eu-1", "web.eu.1")] {
            assert!(are_alike(node, cloud), "{node}");
        }
        assert!(are_alike("web", "web.example.com") && are_alike("web-1.novalocal", "web.1"));
        assert!(!are_alike("web.staging", "web.prod") && !are_alike("web.1", "web.2"));
        for (node, cloud) in [("web-1", "web-10"), ("web", "web-1"), ("eu", "web.eu"), (".a", ".b")] {
            assert!(!are_alike(node, cloud), "{node}");
        }
    }
}
