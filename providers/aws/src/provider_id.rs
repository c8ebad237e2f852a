//! `aws:///<zone>/<instance-id>` and its older forms.

#[derive(Debug, PartialEq, Eq)]
pub struct ProviderId<'a> {
    /// Empty if the providerID names none.
    pub zone: &'a str,
    pub instance: &'a str,
}

/// Parses the providerID of an EC2 instance. Fargate, hybrid and other clouds' Nodes give `None`.
pub fn parse(text: &str) -> Option<ProviderId<'_>> {
    let path = match text.split_once("://") {
        Some(("aws", path)) if path.contains('/') => path,
        Some(_) => return None,
        None => text,
    };
    let mut segments = path.rsplit('/');
    let instance = segments.next().filter(|id| is_instance_id(id))?;
    Some(ProviderId { zone: segments.next().unwrap_or_default(), instance })
}

pub fn is_instance_id(text: &str) -> bool {
    text.strip_prefix("i-")
        .is_some_and(|rest| (1..=32).contains(&rest.len()) && rest.chars().all(|c| c.is_ascii_alphanumeric()))
}

/// The leading groups of letters and the number after them: `us-west-2-lax-1a` is in `us-west-2`.
pub fn region_of(zone: &str) -> Option<&str> {
    let (letters, rest) = zone.split_at(zone.find(|c: char| !c.is_ascii_alphabetic() && c != '-')?);
    let digits = rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len());
    (letters.len() > 1 && letters.ends_with('-') && digits > 0).then(|| &zone[..letters.len() + digits])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accepts_every_form_ever_issued_and_no_other_kind_of_node() {
        for (text, zone) in
            [("aws:///eu-west-1a/i-0c4e", "eu-west-1a"), ("aws:////i-0c4e", ""), ("aws:///i-0c4e", ""), ("i-0c4e", "")]
        {
            assert_eq!(parse(text), Some(ProviderId { zone, instance: "i-0c4e" }), "{text}");
        }
        for text in
            ["aws://i-0c4e", "aws:///z/x/fargate-10.0.0.1", "eks-hybrid:///r/c/i-0c4e", "aws:///z/i-", "aws:///z/i-*"]
        {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    #[test]
    fn zones_name_their_region() {
        assert_eq!(
            ["eu-west-1b", "us-west-2-lax-1a", "nova", "1a"].map(region_of),
            [Some("eu-west-1"), Some("us-west-2"), None, None]
        );
    }
}
