//! gce_pools
