//! What `doctor` finds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::operations;

operations! {
    Diagnose: "doctor", Reads(Logs) => Vec<Finding>;
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Diagnose;

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Node,
    Port,
    Nat,
    Relay,
    Keeper,
    Clock,
    Version,
    Disk,
    Harness,
    Sandbox,
    Secret,
    Right,
    Task,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// Something does not work.
    Problem,
    /// Something works, but could work better.
    Note,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub level: Level,
    pub subject: Subject,
    pub message: String,
    pub hint: String,
}

impl Finding {
    pub fn problem(subject: Subject, message: String, hint: &str) -> Self {
        Self { level: Level::Problem, subject, message, hint: hint.to_owned() }
    }

    pub fn note(subject: Subject, message: String, hint: &str) -> Self {
        Self { level: Level::Note, ..Self::problem(subject, message, hint) }
    }
}
