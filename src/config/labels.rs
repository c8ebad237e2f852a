//! The `[NodeLabels]` section.

use nodeaddr_core::{Source, config::Config};

use crate::decide::labels::{LabelPolicy, TagRule, is_protected};

pub const SECTION: &str = "NodeLabels";

pub fn read(config: &Config, source: Source) -> LabelPolicy {
    let section = config.section(SECTION);
    let facts = section.parsed_list("facts", |text| {
        let known = ["capacity-type", "host"].into_iter().find(|fact| fact.eq_ignore_ascii_case(text));
        known.ok_or("is not capacity-type or host")
    });
    let parse_rule = |text: &str| match text.parse::<TagRule>()? {
        // A kubelet can get the token of a pod on its Node, and so has that pod's rights.
        rule if source == Source::Metadata && is_protected(&rule.label) => {
            Err("gives a key under kubernetes.io or k8s.io, which needs --source=api: a node must not vouch for itself")
        }
        rule => Ok(rule),
    };
    let policy = LabelPolicy {
        tags: section.parsed_phrases("from-tag", parse_rule),
        prefixes: section.parsed_phrases("from-tag-prefix", str::parse::<String>),
        capacity_type: facts.contains(&"capacity-type"),
        host: facts.contains(&"host"),
        trust_provider_id: section.flag("trust-provider-id"),
    };
    section.refuse_other_keys();
    for named in config.subsections(SECTION) {
        named.error("", format!("it takes no name; write [{SECTION}]"));
    }
    policy
}
