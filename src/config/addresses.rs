//! The `[NodeAddresses]` section.

use ipnet::IpNet;
use nodeaddr_core::{AddressDefaults, Family, config::Config};

use crate::decide::{addresses::AddressPolicy, node_ip::NodeIps};

pub const SECTION: &str = "NodeAddresses";

/// The section's keys take the place of the cloud's own settings.
pub fn read(config: &Config, defaults: AddressDefaults, node_ips: NodeIps) -> AddressPolicy {
    let section = config.section(SECTION);
    let ranges = |key| {
        section.parsed_list(key, |text| {
            text.parse::<IpNet>().map_err(|_| "is not a CIDR such as 10.0.0.0/8; one address takes /32 or /128")
        })
    };
    let families = section.parsed_list("ip-families", |text| match text.to_ascii_lowercase().as_str() {
        "ipv4" => Ok(Family::V4),
        "ipv6" => Ok(Family::V6),
        _ => Err("is not ipv4 or ipv6"),
    });
    let sort_order = ranges("address-sort-order");
    let policy = AddressPolicy {
        families: if families.is_empty() { defaults.families } else { families },
        sort_order: if sort_order.is_empty() { defaults.sort_order } else { sort_order },
        exclude: ranges("exclude-cidr"),
        show_secondary: section.flag("secondary-addresses"),
        overlay: ranges("overlay-cidr"),
        node_ips,
    };
    section.refuse_other_keys();
    policy
}
