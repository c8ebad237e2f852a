//! What the OpenStack tests share.

pub use crate::support::*;

/// nodeaddr with a deadline that a busy machine meets, so that no timeout takes the place of the expected outcome.
pub fn patient(lab: &Lab) -> Invocation<'_> {
    lab.quick().arg("--cloud-timeout=30s")
}
