//! Notifications, which leave the fleet for a person's phone or chat.
//!
//! One machine keeps a target, and alone knows its address. The machine that added the target lists a [`Subscription`]
//! in its own profile, so no machine can ask for another's events. Whichever machine first sees an event then tells
//! the target's machine, also while the subscriber sleeps.

use std::{collections::BTreeSet, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{
    Body, CardId, Digest, Kind, MachineId, MessageId, Short, TargetId, TaskId, ThreadId, Time,
    WorkflowId, rights::words,
};

/// How many targets one machine may add.
pub const MAX_SUBSCRIPTIONS: usize = 16;

words! {
    /// What a person can be notified of.
    Occasion {
        /// A card that they can answer.
        Card = "card",
        Failed = "failed",
        Finished = "finished",
        Mention = "mention",
    }
}

words! {
    /// The shape of the request that a target gets.
    TargetFormat {
        Ntfy = "ntfy",
        Slack = "slack",
        Json = "json",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subscription {
    pub target: TargetId,
    /// The machine that keeps the target.
    pub sender: MachineId,
    /// Occasions, as text, so that a later release can add one.
    pub on: Vec<Short<32>>,
    pub with_text: bool,
    pub since: Time,
}

impl Subscription {
    pub fn wants(&self, occasion: Occasion) -> bool {
        self.on.iter().any(|word| **word == *occasion.as_str())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notification {
    /// Every machine derives the same id for one event.
    pub id: Digest,
    pub occasion: Occasion,
    /// Where it happened.
    pub machine: MachineId,
    pub place: Place,
    /// Only for a subscription `with_text`.
    pub text: Option<Short<1024>>,
}

/// What a notification links to. It is no path, so a machine cannot make the link lead elsewhere.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Card(CardId),
    Task(TaskId, Option<ThreadId>),
    Workflow(WorkflowId),
    Message(ThreadId, MessageId),
}

/// A record about one target.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TargetNews {
    /// To the target's machine.
    Notify(TargetId, Notification),
    /// To the target's machine, and to its subscriber.
    Remove(TargetId),
}

impl Body for TargetNews {
    const KIND: Kind = Kind::NOTIFICATION;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Terms {
    pub format: TargetFormat,
    pub on: BTreeSet<Occasion>,
    pub with_text: bool,
}

/// A target as its machine keeps it, without its address.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Target {
    pub id: TargetId,
    pub subscriber: MachineId,
    pub terms: Terms,
    pub added: Time,
    pub delivered: Option<Time>,
    /// The latest failure, until the next delivery.
    pub error: Option<(Time, Short<512>)>,
    /// How many notifications it has yet to take.
    pub waiting: u32,
}

/// These travel as queries, since a record with an address in it would be stored on its way.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TargetQuery {
    /// Changes the terms, if the asker has added this address before.
    Add(SecretAddress, Terms),
    /// The targets of the asker's person.
    List,
    /// Sends one test notification.
    Test(TargetId),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SecretAddress(pub String);

impl fmt::Debug for SecretAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SecretAddress")
    }
}
