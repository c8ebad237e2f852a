//! Static IP pools: giving chosen Nodes reserved public addresses.
//!
//! An assignment is recorded as an intent, attached, and forgotten only once the cloud's list shows it.
//! Any leader can finish or undo a recorded intent.

mod decide;
mod manager;
mod selector;
mod store;

pub use decide::{Inputs, Job, Member, OwnNode, Usage, decide};
pub use manager::{Manager, News, Surroundings};
use nodeaddr_core::{Instance, config::Config, static_ips::Reserved};
pub use selector::Selector;
pub use store::Store;

use crate::{node::Node, plan::labels};

pub const SECTION: &str = "StaticIPPool";

#[derive(Clone, Debug)]
pub struct Pool {
    pub name: String,
    pub nodes: Option<Selector>,
    pub instances: Option<Selector>,
    pub addresses: Selector,
    /// A new Node stays tainted while it cannot get an address.
    pub wait: bool,
}

impl Pool {
    pub fn contains(&self, address: &Reserved) -> bool {
        self.addresses.matches_tags(&address.tags)
    }
}

/// The first pool that selects the Node. Labels that it is about to get count.
pub fn pool_of<'a>(pools: &'a [Pool], node: &Node, instance: &Instance) -> Option<&'a Pool> {
    let coming = labels::changes(node, instance);
    let label = |key: &str| {
        coming.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str()).or(node.labels.get(key))
    };
    pools.iter().find(|pool| {
        pool.nodes.iter().all(|it| it.matches(label)) && pool.instances.iter().all(|it| it.matches_tags(&instance.tags))
    })
}

pub fn read_config(config: &Config) -> Vec<Pool> {
    let unnamed = config.section(SECTION);
    if unnamed.exists() {
        unnamed.error("", format!("a pool needs a name, as in [{SECTION} \"egress\"]"));
    }
    let mut pools = Vec::new();
    for section in config.subsections(SECTION) {
        // Repeats of a key add up, as the terms between commas do.
        let [nodes, instances, addresses] = ["node-selector", "instance-selector", "address-selector"].map(|key| {
            let terms: Vec<_> = section.list(key).iter().map(|item| item.value).collect();
            (!terms.is_empty()).then(|| terms.join(",").parse::<Selector>().map_err(|why| section.error(key, why)))
        });
        let wait = section.parsed("when-empty", |text| match text.to_ascii_lowercase().as_str() {
            "wait" => Ok(true),
            "continue" => Ok(false),
            _ => Err("expected wait or continue"),
        });
        section.refuse_other_keys();
        if nodes.is_none() && instances.is_none() {
            section.error("", "it needs an instance-selector, a node-selector or both");
        }
        if addresses.as_ref().is_none_or(|parsed| parsed.as_ref().is_ok_and(|selector| !selector.requires_something()))
        {
            section.error(
                "address-selector",
                "it is required, and must name a tag that the pool's addresses have, as in pool=egress",
            );
        }
        if let (Ok(nodes), Ok(instances), Some(Ok(addresses))) = (nodes.transpose(), instances.transpose(), addresses) {
            pools.push(Pool {
                name: nodeaddr_core::plain_text(section.subsection(), 63),
                nodes,
                instances,
                addresses,
                wait: wait.unwrap_or(true),
            });
        }
    }
    pools
}
