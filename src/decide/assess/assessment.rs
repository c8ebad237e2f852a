//! What an assessment finds.

use std::time::Duration;

use serde::Serialize;
use strum::{EnumIter, IntoStaticStr};

use crate::decide::{
    deletion::{Cause, Withheld},
    moves::PrimaryMove,
    patch::NodePatch,
    problem::Problem,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, EnumIter, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Synced,
    /// Not looked up yet, about to be initialized, or waiting for a change to be confirmed.
    #[default]
    Pending,
    Blocked,
    Unknown,
    Gone,
    Paused,
    Ignored,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assessment {
    pub state: State,
    pub problem: Option<Problem>,
    pub patch: NodePatch,
    /// The move that is held, or else the one that the patch makes.
    pub primary_move: Option<PrimaryMove>,
    /// The Node would lose something, so a further read, after this long, must say the same.
    pub confirm_after: Option<Duration>,
    /// For a Node that is not Ready and has no instance: its fate if that lasts.
    pub deletion: Option<Result<Cause, Withheld>>,
    /// The group whose address settings apply.
    pub group: Option<String>,
    /// Why each tag that was asked for gives no label.
    pub skipped_tags: Vec<String>,
}

impl Assessment {
    pub(super) fn in_state(state: State) -> Self {
        Self { state, ..Self::default() }
    }

    pub(super) fn blocked(problem: Problem) -> Self {
        Self { problem: Some(problem), ..Self::in_state(State::Blocked) }
    }

    pub fn holds_move(&self) -> bool {
        self.primary_move.as_ref().is_some_and(|wanted| wanted.permit.is_none())
    }

    /// The changes to the Node that an operator would notice, in words.
    pub fn changes(&self) -> Vec<String> {
        let moved = self.primary_move.as_ref().map(|PrimaryMove { change, permit }| {
            format!("primary IP {change}{}", if permit.is_none() { " (held)" } else { "" })
        });
        moved.into_iter().chain(self.patch.describe()).collect()
    }
}
