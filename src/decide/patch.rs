//! What to write to one Node.

use super::{
    labels,
    node::{Node, NodeAddress, SHUTDOWN_TAINT, Taint, UNINITIALIZED_TAINT},
    problem::Problem,
    words::listed,
};

/// Each field that is set differs from the Node as it is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodePatch {
    pub addresses: Option<Vec<NodeAddress>>,
    /// The new value of [`Node::displaced_ips`]. It changes only together with the addresses.
    pub displaced_ips: Option<Vec<NodeAddress>>,
    pub labels: Vec<(String, String)>,
    pub account: Option<String>,
    pub condition: Option<ConditionChange>,
    pub provider_id: Option<String>,
    /// The uninitialized taint goes.
    pub initialize: bool,
    /// The shutdown taint comes or goes.
    pub shutdown: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ConditionChange {
    Set(Problem),
    Remove,
}

impl NodePatch {
    pub fn writes_status(&self) -> bool {
        self.addresses.is_some() || !self.labels.is_empty() || self.account.is_some() || self.condition.is_some()
    }

    pub fn writes_spec(&self) -> bool {
        self.provider_id.is_some() || self.initialize || self.shutdown.is_some()
    }

    pub fn is_empty(&self) -> bool {
        !self.writes_status() && !self.writes_spec()
    }

    /// The Node's taints after the patch, if they change.
    pub fn taints(&self, node: &Node) -> Option<Vec<Taint>> {
        if !self.initialize && self.shutdown.is_none() {
            return None;
        }
        let mut taints = node.taints.clone();
        if self.initialize {
            taints.retain(|taint| taint.key != UNINITIALIZED_TAINT);
        }
        match self.shutdown {
            Some(true) => {
                taints.push(Taint { key: SHUTDOWN_TAINT.into(), effect: "NoSchedule".into(), ..Taint::default() })
            }
            Some(false) => taints.retain(|taint| taint.key != SHUTDOWN_TAINT),
            None => {}
        }
        Some(taints)
    }

    /// The changes that an operator would notice, in words. The condition and the annotations are not among them.
    pub fn describe(&self) -> Vec<String> {
        let changes = [
            self.initialize.then(|| "remove the uninitialized taint".into()),
            self.provider_id.as_ref().map(|id| format!("providerID {id}")),
            self.addresses.as_ref().map(|list| format!("addresses {}", listed(list))),
            (!self.labels.is_empty()).then(|| format!("labels {}", labels::describe(&self.labels))),
            self.shutdown.map(|on| format!("{} the shutdown taint", if on { "add" } else { "remove" })),
        ];
        changes.into_iter().flatten().collect()
    }
}
