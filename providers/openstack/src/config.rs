//! The keys of cloud.conf, read as the official controller reads them.

use std::collections::BTreeMap;

use nodeaddr_core::{AddressDefaults, Context, Source};
use secrecy::{ExposeSecret, SecretString};

use crate::{clouds_yaml, instance::Mapping};

const SECRET_KEYS: [&str; 4] = ["password", "application-credential-secret", "trustee-password", "token"];
const PLAIN_KEYS: [&str; 22] = [
    "auth-url",
    "region",
    "os-endpoint-type",
    "username",
    "user-id",
    "tenant-id",
    "tenant-name",
    "user-domain-id",
    "user-domain-name",
    "tenant-domain-id",
    "tenant-domain-name",
    "domain-id",
    "domain-name",
    "application-credential-id",
    "application-credential-name",
    "trust-id",
    "trustee-id",
    "ca-file",
    "cafilecontents",
    "cert-file",
    "key-file",
    "tls-insecure",
];

/// `[Global]`, completed from clouds.yaml. No value is empty.
#[derive(Default)]
pub struct Global(pub BTreeMap<&'static str, SecretString>);

impl Global {
    pub fn read(context: &Context<'_>) -> Self {
        let section = context.config.section("Global");
        let secrets = SECRET_KEYS.into_iter().filter_map(|key| Some((key, section.secret(key)?)));
        let plain = PLAIN_KEYS.into_iter().filter_map(|key| Some((key, section.string(key)?.into())));
        let mut global = Self(secrets.chain(plain).collect());
        match context.source {
            Source::Api => clouds_yaml::apply(context, &mut global),
            Source::Metadata => {
                section.without_effect(&["auth-url", "use-clouds", "clouds-file", "cloud"], "with --source=metadata");
            }
        }
        global
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(ExposeSecret::expose_secret)
    }
}

/// How servers map to instances, and the address settings of `[Networking]`.
pub fn mapping(context: &Context<'_>, global: &Global) -> (Mapping, AddressDefaults) {
    let networking = context.config.section("Networking");
    let names = |key| networking.list(key).iter().map(|item| item.value.to_owned()).collect();
    let mapping = Mapping {
        region: global.get("region").map(str::to_owned),
        regional_provider_id: context.env("OS_CCM_REGIONAL") == Some("true"),
        public_networks: names("public-network-name"),
        internal_networks: names("internal-network-name"),
        ipv6_disabled: networking.flag("ipv6-support-disabled"),
        keep_tags: context.pools,
    };
    if context.source == Source::Metadata {
        let when = "with --source=metadata, which has no network names; use exclude-cidr";
        networking.without_effect(&["public-network-name", "internal-network-name"], when);
    }
    let mut defaults = AddressDefaults::default();
    if let Some(&item) = networking.list("address-sort-order").last() {
        for word in item.value.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty()) {
            match word.parse() {
                Ok(range) => defaults.sort_order.push(range),
                Err(_) => {
                    networking.warn_item("address-sort-order", item, format!("`{word}` is not a CIDR, and is skipped"))
                }
            }
        }
    }
    (mapping, defaults)
}
