//! Which instance a Node is, and what a kubelet's own word earns it.

mod claims;
mod copies;
mod kubelets;
mod names;
