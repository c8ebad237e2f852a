//! cloud_calls
