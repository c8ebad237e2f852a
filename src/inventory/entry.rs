//! One Node of the inventory.

use super::answers::Answers;
use crate::decide::{
    node::{Node, NodeAddress, same_addresses},
    pools::Member,
};

pub struct Entry {
    pub node: Node,
    pub answers: Answers,
    /// The list that last showed it. One that a relist leaves out is gone.
    pub(super) listing: u32,
    /// Its key in the index: the instance that its providerID names, or that its name matches.
    pub(super) instance_id: Option<String>,
    /// A providerID is being written to it.
    pub(super) binding: bool,
    /// Addresses that were written and that the watch has not shown yet.
    pub(super) written: Option<Vec<NodeAddress>>,
}

/// What a new version of a Node means for the answers about it.
pub(super) struct Update {
    /// They may be about another machine, or somebody knows better.
    pub outdates_answers: bool,
    pub foreign_addresses: bool,
}

impl Entry {
    pub(super) fn new(node: Node, listing: u32) -> Self {
        Self { node, answers: Answers::new(), listing, instance_id: None, binding: false, written: None }
    }

    pub fn member(&self) -> Member<'_> {
        Member { node: &self.node, instance: self.answers.instance() }
    }

    /// Whether it has the instance of its index key, or is about to.
    pub(super) fn holds_instance(&self) -> bool {
        self.node.provider_id.is_some() || self.binding
    }

    pub(super) fn update(&mut self, node: Node) -> Update {
        let old = std::mem::replace(&mut self.node, node);
        let (new, instance) = (&self.node, self.answers.instance());
        let machine_changed =
            old.boot_id != new.boot_id || old.system_uuid != new.system_uuid || new.ready && !old.ready;
        let operator_asks = old.refresh != new.refresh || old.paused && !new.paused;
        let names_another =
            old.provider_id != new.provider_id && instance.map(|it| &it.provider_id) != new.provider_id.as_ref();

        let own_write = self.written.take_if(|written| same_addresses(written, &new.addresses)).is_some();
        let others_write = !own_write && !same_addresses(&old.addresses, &new.addresses);
        // The IPs that a kubelet reports help to match a name.
        let new_hints = others_write && new.provider_id.is_none() && instance.is_none();
        Update {
            outdates_answers: machine_changed || operator_asks || names_another || new_hints,
            foreign_addresses: others_write && old.is_initialized() && !new.paused,
        }
    }
}
