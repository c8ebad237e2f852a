//! `openstack:///<uuid>` and `openstack://<region>/<uuid>`.

#[derive(Debug, PartialEq, Eq)]
pub struct ProviderId<'a> {
    /// Empty in the plain form.
    pub region: &'a str,
    pub server: &'a str,
}

/// Parses either form, with or without the scheme.
pub fn parse(text: &str) -> Option<ProviderId<'_>> {
    let (region, server) = text.strip_prefix("openstack://").unwrap_or(text).split_once('/')?;
    let plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    // `/servers/detail` is the list, not a server.
    let valid = (1..=64).contains(&server.len()) && server.chars().all(plain) && server != "detail";
    valid.then_some(ProviderId { region, server })
}

impl std::fmt::Display for ProviderId<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "openstack://{}/{}", self.region, self.server)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accepts_every_form_ever_issued_and_no_other() {
        for (text, region) in
            [("openstack:///a-1", ""), ("openstack://north/a-1", "north"), ("/a-1", ""), ("north/a-1", "north")]
        {
            assert_eq!(parse(text), Some(ProviderId { region, server: "a-1" }), "{text}");
        }
        for text in
            ["a-1", "openstack://a-1", "aws:///a-1", "openstack:///", "openstack:///..", "openstack:///a/b", "/detail"]
        {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
