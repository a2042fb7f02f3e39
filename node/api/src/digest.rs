//! What needs a person, and what has happened while they were away.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Period, Stamp, bedos::Routine, operations, rights::Card, steps::Turn, tasks::Task,
    threads::Thread,
};

operations! {
    GetDigest: "digest", Operator => Digest;
}

#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct GetDigest {
    /// How far back to look for ended work and routine runs
    #[arg(long, value_name = "DURATION", default_value = "24h")]
    pub since: Period,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "MorningDigest")]
pub struct Digest {
    pub since: Stamp,
    /// All that wait, however old.
    pub cards: Vec<Card>,
    /// The work that has ended, and the turns that have failed, oldest first.
    pub tasks: Vec<Task>,
    /// The turns in which a step failed or was denied, however the turn ended, oldest first.
    pub turns: Vec<Turn>,
    /// All that have unread messages.
    pub threads: Vec<Thread>,
    /// Those that have run.
    pub routines: Vec<Routine>,
    /// The machines whose latest news may be missing.
    pub out_of_reach: Vec<String>,
}
