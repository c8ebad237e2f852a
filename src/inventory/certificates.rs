//! Gathering what the judgement of a certificate request needs to know of the other Nodes.

use std::{collections::BTreeMap, net::IpAddr};

use super::{entry::Entry, index::Index, nodes::Inventory};
use crate::decide::{
    certificates::{Case, Request, Verdict, judge},
    node::{NodeAddress, Uid},
    node_ip,
    policy::Policy,
};

/// Keeps track of who claims which IP in `overlay-cidr`, if those are trusted at all.
#[derive(Default)]
pub struct RequestJudge {
    claims: BTreeMap<Uid, Vec<IpAddr>>,
    claimants: Index<IpAddr>,
}

impl RequestJudge {
    /// Call it for each Node that has come, changed or gone.
    pub fn note(&mut self, uid: &Uid, inventory: &Inventory<'_>) {
        let policy = inventory.policy;
        if !policy.certificates.as_ref().is_some_and(|it| it.trust_overlay) {
            return;
        }
        for ip in self.claims.remove(uid).unwrap_or_default() {
            self.claimants.remove(&ip, uid);
        }
        let Some(entry) = inventory.get(uid) else { return };
        let listed = entry.node.addresses.iter().filter_map(NodeAddress::ip);
        let ips: Vec<_> = listed.chain(overriding_ips(entry, policy)).filter(|ip| policy.in_any_overlay(*ip)).collect();
        ips.iter().for_each(|ip| self.claimants.insert(*ip, uid));
        self.claims.insert(uid.clone(), ips);
    }

    /// By the latest answer, however old that is.
    pub fn judge(&self, request: &Request, inventory: &Inventory<'_>) -> Verdict {
        let Some(entry) = request.node().and_then(|name| inventory.named(name)) else { return Verdict::Leave };
        let Entry { node, answers, .. } = entry;
        let policy = inventory.policy_of(entry);
        let Some(rules) = policy.certificates.as_ref().filter(|_| policy.manages(node)) else { return Verdict::Leave };

        let addresses = answers.instance().map(|instance| policy.addresses_for(node, instance));
        let mut overlay_ips = overriding_ips(entry, policy);
        overlay_ips.retain(|ip| addresses.is_some_and(|it| it.in_overlay(*ip)));
        overlay_ips.retain(|ip| self.claimants.get(ip).iter().all(|uid| *uid == node.uid));
        let case = Case {
            node,
            lookup: answers.latest.as_ref(),
            is_ours: answers.last_found.is_some(),
            identity: inventory.identity(entry),
            claimants: inventory.claimants(entry),
            overlay_ips,
        };
        judge(request, &case, rules)
    }
}

fn overriding_ips(Entry { node, .. }: &Entry, policy: &Policy) -> Vec<IpAddr> {
    let provided = || node_ip::parse_ips(node.provided_ip.as_deref()?).ok();
    policy.addresses.node_ips.by_node.get(&node.name).cloned().or_else(provided).unwrap_or_default()
}
