//! The targets to which a person's events are sent: ntfy, a Slack-style webhook, or any JSON endpoint.

use std::collections::BTreeSet;

use bedo_proto::{
    TargetId,
    notification::{Occasion, TargetFormat},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Stamp, operations};

operations! {
    AddTarget: "notify.add", Approver => Targets;
    ListTargets: "notify.list", Operator => Targets;
    TestTargets: "notify.test", Operator => Targets;
    RemoveTarget: "notify.remove", Approver => Targets;
}

/// The name of the secret that holds a target's address is this, and then the target's id.
pub const SECRET_PREFIX: &str = "notify-";

/// Adds a target for this machine's person, or changes the one that has this address.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct AddTarget {
    /// The address to post to, or - to read it from stdin
    pub url: String,
    /// ntfy, slack or json [default: by the host's name, else json]
    #[arg(long)]
    pub format: Option<TargetFormat>,
    /// card, failed, finished or mention [default: all]
    #[arg(long, value_name = "EVENT,...", value_delimiter = ',')]
    #[serde(default)]
    pub on: Vec<Occasion>,
    /// Also send the command or the message, which the target's owner can then read
    #[arg(long)]
    #[serde(default)]
    pub with_text: bool,
    /// The machine that keeps the address and sends; choose one that is always on [default: this one]
    #[arg(long, value_name = "NAME")]
    pub machine: Option<String>,
}

/// Lists the targets of this machine's person, and all that this machine keeps.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListTargets;

/// Sends a test to the target with this id, or with null to each. A failure shows in that target's `error`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TestTargets(pub Option<String>);

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RemoveTarget(pub String);

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Targets {
    pub targets: Vec<Target>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Target {
    pub id: TargetId,
    /// The machine that keeps its address, and sends to it.
    pub machine: String,
    pub person: String,
    /// The machine on which it was added. It gets the cards that this machine can answer.
    pub added_on: String,
    pub on: BTreeSet<Occasion>,
    pub with_text: bool,
    /// The page that its notifications link to; null if no machine of the person has `web.url`.
    pub page: Option<String>,
    /// `machine` cannot be asked now, so the fields below are not known.
    pub out_of_reach: bool,
    pub format: Option<TargetFormat>,
    pub last_delivery: Option<Stamp>,
    /// Why the latest attempt failed; null if it succeeded.
    pub error: Option<String>,
    pub error_at: Option<Stamp>,
    /// How many notifications it has yet to take.
    pub waiting: u32,
}
