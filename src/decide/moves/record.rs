//! Moves as data. The Node's annotations store these, so their JSON is a stored format.

use std::{fmt, net::IpAddr};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A change of a Node's primary IPs. Each list has the leading one first.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Move {
    pub from: Vec<IpAddr>,
    pub to: Vec<IpAddr>,
    /// Such as a setting's name. It names no Node or IP, so that Nodes can be grouped by it.
    pub cause: String,
}

/// What lets a move go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Permit {
    /// There was no IP to keep.
    Forced,
    Override,
    Approval,
    AllowAll,
    Limit,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HeldMove {
    #[serde(flatten)]
    pub change: Move,
    /// A limit that it was found to be over. Only a higher one may cover it, however many Nodes move or leave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub over_limit: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LastMove {
    pub when: Timestamp,
    #[serde(flatten)]
    pub change: Move,
    pub allowed_by: Permit,
}

/// A move that an assessment has found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PrimaryMove {
    pub change: Move,
    /// `None` while it is held.
    pub permit: Option<Permit>,
}

/// The changes to the annotations about moves. An inner `None` removes one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MoveNotes {
    /// The move that the patch's addresses make.
    pub made: Option<(Move, Permit)>,
    pub held: Option<Option<HeldMove>>,
    pub chosen_by: Option<Option<String>>,
    /// The approval has been used.
    pub removes_approval: bool,
}

/// As `nodeaddr.io/allow-move` names them.
pub fn as_annotation(ips: &[IpAddr]) -> String {
    ips.iter().map(IpAddr::to_string).collect::<Vec<_>>().join(",")
}

impl Move {
    /// Such as `from 10.0.0.5 to 10.9.0.5`.
    pub fn route(&self) -> String {
        format!("from {} to {}", spelled(&self.from), spelled(&self.to))
    }
}

impl fmt::Display for Move {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} -> {}", spelled(&self.from), spelled(&self.to))
    }
}

fn spelled(ips: &[IpAddr]) -> String {
    if ips.is_empty() { "none".into() } else { as_annotation(ips) }
}

impl Permit {
    /// `None` where the cause says it all.
    pub fn describe(self) -> Option<&'static str> {
        match self {
            Self::Forced | Self::Override => None,
            Self::Approval => Some("approved by nodeaddr.io/allow-move"),
            Self::AllowAll => Some("allowed by --allow-primary-ip-moves"),
            Self::Limit => Some("allowed by --primary-ip-move-limit"),
        }
    }

    /// The cause, and who agreed.
    pub fn explain(self, change: &Move) -> String {
        self.describe().map_or(change.cause.clone(), |who| format!("{}; {who}", change.cause))
    }
}

impl MoveNotes {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
