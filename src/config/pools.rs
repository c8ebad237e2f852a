//! The `[StaticIPPool]` sections.

use nodeaddr_core::{
    config::{Config, Section},
    plain_text,
};

use crate::decide::{pools::Pool, selector::Selector};

pub const SECTION: &str = "StaticIPPool";

pub fn read(config: &Config) -> Vec<Pool> {
    let unnamed = config.section(SECTION);
    if unnamed.exists() {
        unnamed.error("", format!("a pool needs a name, as in [{SECTION} \"egress\"]"));
    }
    config.subsections(SECTION).iter().filter_map(read_pool).collect()
}

/// `None` after a mistake, which is reported.
fn read_pool(section: &Section<'_>) -> Option<Pool> {
    let nodes = read_selector(section, "node-selector");
    let instances = read_selector(section, "instance-selector");
    let addresses = read_selector(section, "address-selector");
    let wait = section.parsed("when-empty", |text| match text.to_ascii_lowercase().as_str() {
        "wait" => Ok(true),
        "continue" => Ok(false),
        _ => Err("expected wait or continue"),
    });
    section.refuse_other_keys();
    if nodes == Ok(None) && instances == Ok(None) {
        section.error("", "it needs an instance-selector, a node-selector or both");
    }
    let addresses = addresses.ok()?.filter(Selector::requires_something);
    if addresses.is_none() {
        let message = "it is required, and must name a tag that the pool's addresses have, as in pool=egress";
        section.error("address-selector", message);
    }
    Some(Pool {
        name: plain_text(section.subsection(), 63),
        nodes: nodes.ok()?,
        instances: instances.ok()?,
        addresses: addresses?,
        wait: wait.unwrap_or(true),
    })
}

/// Repeats of a key add up, as the terms between commas do.
fn read_selector(section: &Section<'_>, key: &'static str) -> Result<Option<Selector>, ()> {
    let terms: Vec<_> = section.list(key).iter().map(|item| item.value).collect();
    if terms.is_empty() {
        return Ok(None);
    }
    terms.join(",").parse().map(Some).map_err(|why| section.error(key, why))
}
