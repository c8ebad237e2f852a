//! The registry of clouds.

use nodeaddr_core::Provider;

pub const ALL: &[Provider] = &[
    #[cfg(feature = "aws")]
    nodeaddr_aws::PROVIDER,
    #[cfg(feature = "openstack")]
    nodeaddr_openstack::PROVIDER,
    #[cfg(feature = "gce")]
    nodeaddr_gce::PROVIDER,
];

pub fn find(name: &str) -> Option<Provider> {
    ALL.iter().copied().find(|provider| provider.name == name)
}

pub fn names() -> impl Iterator<Item = &'static str> {
    ALL.iter().map(|provider| provider.name)
}
