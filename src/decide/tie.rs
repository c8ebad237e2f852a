//! Which instance a Node is, and who says so. Every job goes by this.
//!
//! A kubelet can write its Node's `systemUUID` and an empty providerID, but its credentials fix the name.

use std::net::IpAddr;

use nodeaddr_core::{Instance, Match, names::are_alike};
use serde::Serialize;

use super::{
    node::{Node, primary_ip},
    problem::{Problem, Reason},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Tie {
    /// The cloud knows the instance by the Node's name.
    Confirmed,
    /// Only the kubelet says so.
    #[default]
    Claimed,
    /// The `systemUUID` names another instance.
    Contradicted,
}

/// What is known about a Node and the instance that it names or matches.
#[derive(Clone, Copy, Debug, Default)]
pub struct Identity<'a> {
    /// As it was last found.
    pub instance: Option<&'a Instance>,
    /// The ID of another instance, which the Node's `systemUUID` names.
    pub named_by_uuid: Option<&'a str>,
    /// Another Node to which this one leaves the instance.
    pub rival: Option<&'a str>,
}

/// A contradiction outweighs the other two.
pub fn tie(node: &Node, instance: Option<&Instance>, named_by_uuid: Option<&str>) -> Tie {
    let knows_name = |instance: &Instance| {
        let mut names = instance.names.iter().chain([&instance.id]);
        instance.matched_by == Match::LocalInstance || names.any(|name| are_alike(&node.name, name))
    };
    if named_by_uuid.is_some() {
        Tie::Contradicted
    } else if instance.is_some_and(knows_name) {
        Tie::Confirmed
    } else {
        Tie::Claimed
    }
}

/// Whether a Node leaves its instance to another. `other_is_bound` says that the other has it, or is about to.
pub fn yields(node: &Node, own: Tie, other: &Node, others: Tie, other_is_bound: bool) -> bool {
    match (own, others) {
        (Tie::Claimed, Tie::Confirmed) => true,
        (_, Tie::Contradicted) | (Tie::Confirmed, Tie::Claimed) => false,
        // Among equals the first comer stays, for as long as it is Ready.
        _ => other_is_bound && other.ready && came_later(node, other),
    }
}

fn came_later(node: &Node, other: &Node) -> bool {
    let is_younger = (node.created, &node.name) > (other.created, &other.name);
    node.provider_id.is_none() || other.provider_id.is_some() && is_younger
}

impl Identity<'_> {
    pub fn tie(&self, node: &Node) -> Tie {
        tie(node, self.instance, self.named_by_uuid)
    }

    /// Why the instance's answers say nothing about this Node.
    pub fn problem(&self, node: &Node) -> Option<Problem> {
        let id = self.instance.map(|instance| instance.id.as_str()).or(node.provider_id.as_deref()).unwrap_or_default();
        if let Some(other) = self.named_by_uuid {
            let message = format!("the Node's systemUUID names the instance {other}, and not {id}");
            return Some(Problem::new(Reason::InstanceMismatch, message));
        }
        let message = match self.rival {
            Some(rival) => format!("the instance {id} belongs to the Node {rival}"),
            None => {
                format!("another Node has had the instance {id}, which lacks this Node's IP {}", self.kept_ip(node)?)
            }
        };
        Some(Problem::new(Reason::InstanceInUse, message))
    }

    /// The IP of a running machine that has yielded. Its rival's absence is no reason to give it the rival's.
    fn kept_ip(&self, node: &Node) -> Option<IpAddr> {
        let has_yielded = node.reported(Reason::InstanceInUse).is_some() && self.tie(node) == Tie::Claimed;
        let is_running = node.is_initialized() && node.kubelet_reports;
        let (ip, instance) = primary_ip(&node.addresses).zip(self.instance)?;
        (has_yielded && is_running && !instance.holds(ip)).then_some(ip)
    }

    /// Whether the Node's machine may run, whatever becomes of the instance.
    pub fn may_be_elsewhere(&self, node: &Node) -> bool {
        match self.tie(node) {
            Tie::Confirmed => false,
            Tie::Claimed => node.kubelet_reports || self.rival.is_some(),
            Tie::Contradicted => true,
        }
    }

    /// What the tie rests on.
    pub fn evidence(&self, node: &Node) -> String {
        match (self.tie(node), self.instance, self.named_by_uuid) {
            (_, _, Some(other)) => format!("the Node's systemUUID names the instance {other}"),
            (Tie::Confirmed, Some(Instance { matched_by: Match::LocalInstance, .. }), _) => {
                "nodeaddr runs on the instance itself".into()
            }
            (Tie::Confirmed, ..) => "the cloud knows the instance by the Node's name".into(),
            (_, Some(instance), _) => why_unconfirmed(node, instance),
            (_, None, _) => "the cloud has not shown the instance".into(),
        }
    }
}

/// For a claim.
pub fn why_unconfirmed(node: &Node, instance: &Instance) -> String {
    let id = &instance.id;
    match instance.unvouched_name.as_ref().filter(|it| are_alike(&node.name, &it.name)) {
        Some(unvouched) => format!("other instances may have the name of {id} too, and {}", unvouched.why),
        None => format!("the cloud does not know the instance {id} by the name {}", node.name),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::node::fixtures::{instance, new_node, running_node};

    #[test]
    fn a_name_confirms_and_a_contradiction_outweighs_it() {
        let named = |name: &str| Instance { id: "id".into(), names: vec![name.into()], ..instance("") };
        let node = running_node("");
        let ties = [tie(&node, Some(&named("A.example")), None), tie(&node, Some(&named("b")), None)];
        assert_eq!(ties, [Tie::Confirmed, Tie::Claimed]);
        assert_eq!(tie(&node, Some(&named("a")), Some("other")), Tie::Contradicted);
    }

    #[test]
    fn a_claim_yields_to_a_confirmed_node_and_never_the_reverse() {
        let (bound, unbound) = (running_node(""), new_node());
        assert!(yields(&bound, Tie::Claimed, &unbound, Tie::Confirmed, false));
        assert!(!yields(&unbound, Tie::Confirmed, &bound, Tie::Claimed, true));
        assert!(!yields(&unbound, Tie::Claimed, &bound, Tie::Contradicted, true));
        for equal in [Tie::Claimed, Tie::Confirmed] {
            assert!(yields(&unbound, equal, &bound, equal, true) && !yields(&bound, equal, &bound, equal, true));
            let later = Node { name: "z".into(), ..bound.clone() };
            assert!(yields(&later, equal, &bound, equal, true) && !yields(&bound, equal, &later, equal, true));
        }
    }
}
