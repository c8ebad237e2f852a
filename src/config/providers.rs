//! The registry of clouds.

use nodeaddr_core::{Context, Setup};

/// Reads a cloud's configuration. `None` means that it reported an error.
pub type Configure = fn(&Context<'_>) -> Option<Setup>;

pub const ALL: &[(&str, Configure)] = &[
    #[cfg(feature = "aws")]
    ("aws", nodeaddr_aws::setup),
    #[cfg(feature = "openstack")]
    ("openstack", nodeaddr_openstack::setup),
    #[cfg(feature = "gce")]
    ("gce", nodeaddr_gce::setup),
];
