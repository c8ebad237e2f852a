//! The guard against one valid but wrong line renumbering a cluster.

/// What the first plan after a start or reload had in store for a Node's primary IP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FirstPlan {
    /// The cloud has not answered for it yet.
    Awaited,
    Stays,
    Moves,
    Moved,
}

impl FirstPlan {
    /// Takes in a plan that rests on an answer from the cloud.
    pub fn after(self, voluntary_move: bool) -> Self {
        match (self, voluntary_move) {
            (Self::Awaited | Self::Moves, true) => Self::Moves,
            (Self::Awaited | Self::Moves, false) => Self::Stays,
            (settled, _) => settled,
        }
    }
}

/// A count over the Ready Nodes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Census {
    ready: usize,
    awaited: usize,
    pub moves: usize,
}

impl Census {
    pub fn count(&mut self, first: FirstPlan) {
        self.ready += 1;
        self.awaited += usize::from(first == FirstPlan::Awaited);
        self.moves += usize::from(matches!(first, FirstPlan::Moves | FirstPlan::Moved));
    }

    pub fn limit(&self) -> usize {
        (self.ready / 20).max(5)
    }

    pub fn is_over_limit(&self) -> bool {
        self.moves > self.limit()
    }

    /// Moves may go ahead only if they stay within the limit whatever the cloud says of the rest.
    pub fn allows_moves(&self) -> bool {
        self.moves + self.awaited <= self.limit()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn census(stays: usize, awaited: usize, moves: usize) -> Census {
        let mut census = Census::default();
        for (first, count) in [(FirstPlan::Stays, stays), (FirstPlan::Awaited, awaited), (FirstPlan::Moves, moves)] {
            (0..count).for_each(|_| census.count(first));
        }
        census
    }

    #[test]
    fn the_limit_is_five_or_five_percent() {
        assert_eq!(
            [census(0, 0, 5), census(0, 0, 6), census(190, 0, 10), census(189, 0, 11)].map(|it| it.allows_moves()),
            [true, false, true, false]
        );
    }

    #[test]
    fn no_move_goes_while_unanswered_nodes_could_tip_the_count() {
        assert!(!census(10, 5, 1).allows_moves() && !census(10, 5, 1).is_over_limit());
    }
}
