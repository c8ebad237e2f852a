//! Everything that the operator has decided.

use std::time::Duration;

use nodeaddr_core::Query;

use super::{
    addresses::AddressPolicy,
    deletion::DeletionPolicy,
    moves::MovePolicy,
    node::{Node, NodeAddress},
    pools::Pool,
};

/// How long an address must stay out of the answers before it leaves its Node. A cloud's replicas agree sooner.
const CONFIRM_LOSS_AFTER: Duration = Duration::from_secs(2);
/// The same in monitor periods, while another of the cloud's services still shows the address.
const DISPUTE_PERIODS: u32 = 6;

#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub controllers: Controllers,
    pub periods: Periods,
    pub addresses: AddressPolicy,
    pub moves: MovePolicy,
    pub deletion: DeletionPolicy,
    pub pools: Vec<Pool>,
    /// Nodes on which this label is `true` are left alone.
    pub unmanaged_label: Option<&'static str>,
}

/// Which controllers are on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Controllers {
    pub nodes: bool,
    pub lifecycle: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Periods {
    pub refresh: Duration,
    /// The first wait between polls of a Node that is not Ready.
    pub monitor: Duration,
}

impl Policy {
    /// Whether the cloud is asked about the Node at all.
    pub fn manages(&self, node: &Node) -> bool {
        let needs_matching = self.controllers.nodes && !node.is_initialized();
        !self.is_unmanaged(node) && (node.provider_id.is_some() || needs_matching)
    }

    /// What to ask the cloud about a Node that it [manages](Self::manages).
    pub fn query(&self, node: &Node) -> Query {
        let mut query = Query {
            name: node.name.clone(),
            provider_id: node.provider_id.clone(),
            initialized: node.is_initialized(),
            ..Query::default()
        };
        if node.provider_id.is_none() {
            let ips = node.addresses.iter().filter_map(NodeAddress::ip);
            query.reported_ips = ips.filter(|ip| !self.addresses.in_overlay(*ip)).collect();
            query.system_uuid = node.system_uuid.clone();
        }
        query
    }

    pub fn is_unmanaged(&self, node: &Node) -> bool {
        self.unmanaged_label.is_some_and(|key| node.labels.get(key) == Some("true"))
    }

    /// How long every answer must have lacked an address before it is taken from its Node.
    pub fn loss_confirmed_after(&self, disputed: bool) -> Duration {
        if disputed { self.periods.monitor * DISPUTE_PERIODS } else { self.periods.monitor.min(CONFIRM_LOSS_AFTER) }
    }
}
