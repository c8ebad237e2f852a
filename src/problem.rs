//! Why a Node is stuck: the stable reasons of the condition and the Events, each with its fix.

use nodeaddr_core::{CloudError, ErrorKind, plain_text};
use serde::{Deserialize, Serialize};

/// An Event's note must fit 1 kB.
const MAX_MESSAGE_CHARS: usize = 700;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    InstanceNotFound,
    InstanceAmbiguous,
    InstanceInUse,
    InstanceGone,
    InstanceNotReady,
    ProviderIDOutOfScope,
    CloudUnavailable,
    CloudAccessDenied,
    NoUsableIP,
    NodeIPInvalid,
    NodeIPNotOwned,
    StaticIPPending,
    StaticIPPoolEmpty,
    StaticIPForeign,
    StaticIPOwnNode,
    StaticIPFailed,
}

impl Reason {
    /// The reasons that only a tainted Node gets, so that an outage writes to no healthy one.
    pub const OF_LOOKUPS: [Self; 8] = [
        Self::InstanceNotFound,
        Self::InstanceAmbiguous,
        Self::InstanceInUse,
        Self::InstanceGone,
        Self::InstanceNotReady,
        Self::ProviderIDOutOfScope,
        Self::CloudUnavailable,
        Self::CloudAccessDenied,
    ];

    /// Whether the message quotes a cloud error, whose text can differ on every try.
    pub fn quotes_the_cloud(self) -> bool {
        matches!(self, Self::CloudUnavailable | Self::CloudAccessDenied)
    }

    pub fn fix(self) -> &'static str {
        match self {
            Self::InstanceNotFound => {
                "Name the Node after its instance, or start the kubelet with --provider-id. Check the region and project."
            }
            Self::InstanceAmbiguous => "Rename one of the instances, or set the Node's spec.providerID.",
            Self::InstanceInUse => "Delete whichever Node is the duplicate, or set this one's spec.providerID.",
            Self::InstanceGone => {
                "A new instance can take minutes to show. Otherwise check the account and region, or delete the Node."
            }
            Self::InstanceNotReady => "Wait for the instance to finish building.",
            Self::ProviderIDOutOfScope => {
                "Correct the cloud-config, or delete the Node and register it again with the right providerID."
            }
            Self::CloudUnavailable => "nodeaddr keeps trying. `nodeaddr check` tests the way to the cloud.",
            Self::CloudAccessDenied => {
                "Correct the credentials or their permissions; `nodeaddr check` names what is missing."
            }
            Self::NoUsableIP => {
                "Select a family that the instance has, or narrow exclude-cidr and internal-network-name."
            }
            Self::NodeIPInvalid => "Give the kubelet's --node-ip one IP, or one IPv4 and one IPv6.",
            Self::NodeIPNotOwned => "Set --node-ip to an address of the instance, or add its range to overlay-cidr.",
            Self::StaticIPPending => {
                "Wait. If it lasts, check that exclude-cidr or --node-ip does not hide the address."
            }
            Self::StaticIPPoolEmpty => {
                "Reserve another address and tag it for the pool, or set `when-empty = continue`."
            }
            Self::StaticIPForeign => "Tag the instance's reserved address for the pool, or detach it.",
            Self::StaticIPOwnNode => "Run a second replica on another node, or attach the address by hand.",
            Self::StaticIPFailed => "nodeaddr keeps trying. `nodeaddr check` tests the permissions.",
        }
    }
}

impl std::fmt::Display for Reason {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Debug::fmt(self, f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub reason: Reason,
    pub message: String,
}

impl Problem {
    pub fn new(reason: Reason, message: impl AsRef<str>) -> Self {
        Self { reason, message: plain_text(message.as_ref(), MAX_MESSAGE_CHARS) }
    }
}

impl From<&CloudError> for Problem {
    fn from(error: &CloudError) -> Self {
        let reason = match error.kind {
            ErrorKind::NoMatch => Reason::InstanceNotFound,
            ErrorKind::Ambiguous => Reason::InstanceAmbiguous,
            ErrorKind::Denied => Reason::CloudAccessDenied,
            _ => Reason::CloudUnavailable,
        };
        Self::new(reason, &error.message)
    }
}

/// Items with commas between them, or "none".
pub fn listed<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "none".into() } else { items.join(", ") }
}
