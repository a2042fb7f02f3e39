//! Where a run stands on its own machine. Its `State` is the coarser view that people are shown.

use bedo_proto::task::{Fault, State};

/// How a run ends, and why if it did not complete.
pub type End = (State, Option<Fault>);

#[derive(Clone, Debug, PartialEq)]
pub enum Phase {
    /// Not yet allowed to run. It waits for its message, or for the answer to its card.
    Unadmitted,
    /// It is allowed, and its code is on the way.
    Fetching,
    /// It lacks only a place among the running tasks, or its Bedo is busy in the same thread.
    Ready,
    /// It waits for an agent in a terminal to come and take it.
    InInbox,
    /// The node runs it, and it takes one of the machine's places.
    Live {
        /// The token that its processes hold, if it has any.
        session: Option<String>,
        /// How it will end, once the processes that were told to stop have.
        stopping: Option<(State, Fault)>,
    },
    /// An agent in a terminal has taken it. It outlasts the node, and has no process to stop.
    ByHand {
        /// How it will end, once the agent's changes are packed.
        stopping: Option<(State, Fault)>,
    },
    /// Merged into another run's turn, which answers its message too. `progress.joined` names that
    /// run.
    Riding,
    /// A handoff whose turn is over while work that the turn started goes on. It ends with this
    /// `End`, unless a later turn replaces that.
    Lingering(End),
    Ended,
}

impl Phase {
    pub fn live(session: Option<String>) -> Self {
        Self::Live { session, stopping: None }
    }

    pub fn session(&self) -> Option<&String> {
        match self {
            Self::Live { session, .. } => session.as_ref(),
            _ => None,
        }
    }

    pub fn stopping(&self) -> Option<&(State, Fault)> {
        match self {
            Self::Live { stopping, .. } | Self::ByHand { stopping } => stopping.as_ref(),
            _ => None,
        }
    }

    pub fn is_by_hand(&self) -> bool {
        matches!(self, Self::ByHand { .. })
    }
}
