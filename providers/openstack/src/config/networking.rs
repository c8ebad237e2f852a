//! The keys of `[Networking]`.

use nodeaddr_core::{AddressDefaults, Context, Source, config::Section};
use uuid::Uuid;

pub const PUBLIC_KEY: &str = "public-network-name";
pub const INTERNAL_KEY: &str = "internal-network-name";

pub struct Networking {
    /// Names or IDs.
    pub public_networks: Vec<String>,
    /// Names or IDs.
    pub internal_networks: Vec<String>,
    /// A setting whose names were dropped.
    pub with_unusable_name: Option<&'static str>,
    pub ipv6_disabled: bool,
    pub address_defaults: AddressDefaults,
}

impl Networking {
    pub fn read(context: &Context<'_>) -> Self {
        let section = context.config.section("Networking");
        let list = |key| section.list(key).iter().map(|item| item.value.to_owned()).collect();
        let mut networking = Self {
            public_networks: list(PUBLIC_KEY),
            internal_networks: list(INTERNAL_KEY),
            with_unusable_name: None,
            ipv6_disabled: section.flag("ipv6-support-disabled"),
            address_defaults: address_defaults(&section),
        };
        if context.source == Source::Metadata {
            networking.drop_network_names(&section);
        }
        networking
    }

    /// Metadata knows networks by ID only.
    fn drop_network_names(&mut self, section: &Section<'_>) {
        let is_name = |network: &String| !is_network_id(network);
        let when = "with --source=metadata where it holds a network's name; write the network's ID";
        // Any network could be the named one, so none may be excluded.
        if self.internal_networks.iter().any(is_name) {
            section.without_effect(&[INTERNAL_KEY], when);
            self.internal_networks.clear();
            self.with_unusable_name = Some(INTERNAL_KEY);
        }
        if self.public_networks.iter().any(is_name) {
            section.without_effect(&[PUBLIC_KEY], when);
            self.public_networks.retain(|network| is_network_id(network));
            self.with_unusable_name = Some(PUBLIC_KEY);
        }
    }
}

pub fn is_network_id(text: &str) -> bool {
    Uuid::try_parse(text).is_ok()
}

fn address_defaults(section: &Section<'_>) -> AddressDefaults {
    let mut defaults = AddressDefaults::default();
    let Some(&item) = section.list("address-sort-order").last() else { return defaults };
    for word in item.value.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty()) {
        match word.parse() {
            Ok(range) => defaults.sort_order.push(range),
            Err(_) => section.warn_item("address-sort-order", item, format!("`{word}` is not a CIDR, and is skipped")),
        }
    }
    defaults
}
