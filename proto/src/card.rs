//! Cards: an executor asks a person to approve a task.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Body, CardId, Kind, MachineId, TaskId, ThreadId, Time, cbor::Nested, rights::Right};

/// What a card shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shown {
    pub task: TaskId,
    pub thread: Option<ThreadId>,
    pub asker: MachineId,
    pub needs: Right,
    /// Exactly what will run.
    pub summary: String,
    /// Why the task needs approval.
    pub reason: String,
    pub raised: Time,
    pub expires: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Approved {
        by: MachineId,
    },
    Denied {
        by: MachineId,
    },
    Expired,
    /// The task ended, or came to be allowed, before anyone answered.
    Withdrawn,
}

/// Signed by the executor: once when it asks, and once more with the outcome.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Card {
    pub shown: Nested<Shown>,
    /// The machines whose role lets them answer.
    pub approvers: BTreeSet<MachineId>,
    pub outcome: Option<Outcome>,
    /// Until when an approval also covers repeats of the same work. A later denial cancels this.
    pub repeat_until: Option<Time>,
}

impl Card {
    /// An answer names this id, which binds it to what the person saw.
    pub fn id(&self, executor: MachineId) -> CardId {
        CardId::derive("card", &[&executor.0, self.shown.bytes()])
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    pub card: CardId,
    pub allow: bool,
    /// For how long the same asker may repeat the same work without a new card.
    pub repeat_ms: Option<u64>,
}

impl Body for Card {
    const KIND: Kind = Kind::CARD;
}

impl Body for Answer {
    const KIND: Kind = Kind::ANSWER;
}
