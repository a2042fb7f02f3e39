//! The steps of an agent's turn, and how much of each another machine gets.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Body, CardId, Kind, Name, Short, TaskId, ThreadId, Time, rights::words, shorten};

/// How many steps of one turn are recorded.
pub const MAX_STEPS: u32 = 2000;
pub const MAX_TITLE: usize = 256;
/// Bytes of a step's command, or of its path.
pub const MAX_COMMAND: usize = 4 << 10;
/// Bytes of the end of a step's output.
pub const MAX_OUTPUT: usize = 16 << 10;
pub const MAX_DIFF: usize = 32 << 10;

words! {
    StepKind {
        Text = "text",
        Thought = "thought",
        Plan = "plan",
        Command = "command",
        Edit = "edit",
        Read = "read",
        Fetch = "fetch",
        Tool = "tool",
    }
}

words! {
    StepState {
        Running = "running",
        Completed = "completed",
        Failed = "failed",
        Denied = "denied",
    }
}

/// One thing that an agent did or said. Its text is masked before it is put here.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// Its place in the turn, from 1.
    pub number: u32,
    /// Counts the changes to all of the turn's steps, so a higher one is a later state.
    pub revision: u32,
    pub at: Time,
    pub kind: StepKind,
    pub state: StepState,
    pub exit_code: Option<i32>,
    pub title: Short<MAX_TITLE>,
    pub command: Option<Short<MAX_COMMAND>>,
    pub output: Option<Short<MAX_OUTPUT>>,
    pub path: Option<Short<MAX_COMMAND>>,
    pub diff: Option<Short<MAX_DIFF>>,
    pub card: Option<CardId>,
    /// The task that ran the command, if the agent asked a node to run it.
    pub task: Option<TaskId>,
}

impl Step {
    /// A step with no text, and no place in a turn yet.
    pub fn new(kind: StepKind, state: StepState) -> Self {
        Self {
            number: 0,
            revision: 0,
            at: Time(0),
            kind,
            state,
            exit_code: None,
            title: Short::default(),
            command: None,
            output: None,
            path: None,
            diff: None,
            card: None,
            task: None,
        }
    }

    /// Whether the agent acts in this step, and does not only speak, think or plan.
    pub fn is_action(&self) -> bool {
        self.kind >= StepKind::Command
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.state, StepState::Failed | StepState::Denied)
    }

    /// What the thread's machines keep. A failure keeps more of its output than a success.
    pub fn short(self) -> Self {
        fn start<const MAX: usize>(text: Short<MAX>, max: usize) -> Short<MAX> {
            shorten(&text, max).into()
        }
        let output = match self.kind {
            StepKind::Text | StepKind::Plan => self.output.clone().map(|it| start(it, 1024)),
            _ if self.has_failed() => self.output.as_deref().map(|it| end_of(it, 2048).into()),
            StepKind::Command => self.output.as_deref().map(|it| end_of(it, 512).into()),
            _ => None,
        };
        Self {
            output,
            command: self.command.map(|command| start(command, 512)),
            path: self.path.map(|path| start(path, 512)),
            diff: self.diff.map(|diff| start(diff, 1024)),
            ..self
        }
    }

    /// What a guest gets: the kind, the state and the exit status.
    pub fn bare(self) -> Self {
        let Self { number, revision, at, kind, state, exit_code, .. } = self;
        Self { number, revision, at, exit_code, ..Self::new(kind, state) }
    }
}

/// The last `max` bytes of `text`, after an ellipsis if anything was cut.
pub fn end_of(text: &str, max: usize) -> String {
    if text.len() <= max {
        return text.to_owned();
    }
    format!("…{}", &text[text.ceil_char_boundary(text.len() - max + '…'.len_utf8())..])
}

/// What one turn used. A field is null where the agent does not report it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Usage {
    pub tokens: Option<u64>,
    /// In the currency that the agent reports.
    pub cost: Option<f64>,
    /// How full the model's context was at the end of the turn, from 0 to 1.
    pub context: Option<f64>,
}

/// The size of a change to a checkout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Statistics {
    pub files: u64,
    pub added: u64,
    pub removed: u64,
}

/// A turn in numbers. It holds no text, so it can go to everyone in the thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TurnSummary {
    pub task: TaskId,
    /// How many commands, edits, reads, fetches and tool calls the turn had.
    pub actions: u32,
    /// How many of those failed or were denied.
    pub failed: u32,
    pub usage: Usage,
    /// What the turn changed, if it worked in a git checkout.
    pub changed: Option<Statistics>,
}

/// Some steps of a turn, from the Bedo's machine. While the turn runs they travel as frames, and
/// when it ends all of them travel again as records, which also reach a machine that was away.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepBatch {
    pub thread: ThreadId,
    pub task: TaskId,
    pub bedo: Name,
    pub started: Time,
    pub steps: Vec<Step>,
    /// Set once the turn has ended.
    pub summary: Option<TurnSummary>,
}

impl Body for StepBatch {
    const KIND: Kind = Kind::STEPS;
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failed_test_run() -> Step {
        Step {
            title: Short::cut("make secret"),
            command: Some(Short::cut("make secret")),
            output: Some(Short::cut(&format!("{}1 failed", "é".repeat(4000)))),
            path: Some(Short::cut("secret")),
            diff: Some(Short::cut("+secret")),
            exit_code: Some(2),
            ..Step::new(StepKind::Command, StepState::Failed)
        }
    }

    #[test]
    fn the_short_form_keeps_the_end_of_a_failure_and_is_not_shortened_again() {
        let short = failed_test_run().short();
        let output = short.output.clone().unwrap();
        assert!(output.len() <= 2048 && output.starts_with('…') && output.ends_with("1 failed"));
        assert_eq!(short.clone().short(), short);
    }

    #[test]
    fn the_bare_form_holds_no_text() {
        let expected =
            Step { exit_code: Some(2), ..Step::new(StepKind::Command, StepState::Failed) };
        assert_eq!(failed_test_run().bare(), expected);
    }
}
