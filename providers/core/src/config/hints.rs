//! Guessing what a mistyped name was meant to be.

/// Names that other tools use for keys of the cloud-config.
const ALIASES: [(&str, &str); 9] = [
    ("project-id", "tenant-id"),
    ("project-name", "tenant-name"),
    ("project-domain-id", "tenant-domain-id"),
    ("project-domain-name", "tenant-domain-name"),
    ("region-name", "region"),
    ("cacert", "ca-file"),
    ("interface", "os-endpoint-type"),
    ("endpoint-type", "os-endpoint-type"),
    ("insecure", "tls-insecure"),
];

pub fn alias(key: &str) -> Option<&'static str> {
    ALIASES.iter().find(|(other, _)| other.eq_ignore_ascii_case(key)).map(|(_, meant)| *meant)
}

fn distance(a: &str, b: &str) -> usize {
    let bare = |name: &str| name.chars().filter(|c| *c != '-').take(80).collect::<String>().to_lowercase();
    strsim::damerau_levenshtein(&bare(a), &bare(b))
}

pub fn is_among(name: &str, known: &[&str]) -> bool {
    known.iter().any(|known| known.eq_ignore_ascii_case(name))
}

/// The known name that `name` is a slip of the finger away from.
pub fn near_miss<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let nearest = known.into_iter().min_by_key(|known| distance(name, known))?;
    let slips = if nearest.len() < 8 { 1 } else { 2 };
    (distance(name, nearest) <= slips).then_some(nearest)
}

/// The one of `keys` that `key` stands for. A key that stands for none must not be shown: a secret
/// on a line of its own reads as a key.
pub fn meant_key(key: &str, keys: &[&'static str]) -> Option<&'static str> {
    match alias(key) {
        Some(alias) if keys.contains(&alias) => Some(alias),
        _ => near_miss(key, keys.iter().copied()),
    }
}
