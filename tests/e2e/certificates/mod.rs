//! Requests for kubelet serving certificates, under the Node authorizer, NodeRestriction and the chart's RBAC.

mod commands;
mod dishonest;
mod honest;
mod settings;
pub mod support;
