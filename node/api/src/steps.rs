//! What agents did in their turns, and what that used.

use bedo_proto::{
    CardId, TaskId, ThreadId,
    step::{self, StepKind, StepState, TurnSummary, Usage},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Period, Stamp, operations};

operations! {
    ReadSteps: "task.steps", Anyone => Steps, streams Step;
    ListTurns: "thread.turns", Anyone => Turns;
    GetUsage: "usage", Reads(Logs) => UsageReport;
}

/// One thing that an agent did or said in a turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    /// Its place in the turn, from 1.
    pub number: u32,
    pub at: Stamp,
    pub kind: StepKind,
    pub title: String,
    pub state: StepState,
    pub command: Option<String>,
    pub exit_code: Option<i32>,
    /// The end of what the step printed. For words, a thought or a plan, it is their text.
    pub output: Option<String>,
    pub path: Option<String>,
    pub diff: Option<String>,
    /// The card on which a person was asked to allow the step.
    pub card: Option<CardId>,
    /// The task that ran the command, if the agent asked a node to run it.
    pub task: Option<TaskId>,
}

impl From<step::Step> for Step {
    fn from(step: step::Step) -> Self {
        Self {
            number: step.number,
            at: Stamp(step.at),
            kind: step.kind,
            title: step.title.into(),
            state: step.state,
            command: step.command.map(String::from),
            exit_code: step.exit_code,
            output: step.output.map(String::from),
            path: step.path.map(String::from),
            diff: step.diff.map(String::from),
            card: step.card,
            task: step.task,
        }
    }
}

/// Reads the steps of a turn from its machine. If that is out of reach, the answer holds the short
/// form that this machine keeps.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ReadSteps {
    /// The id of the turn's task, or the start of it.
    pub id: String,
    /// Streams each new state of a step, and answers when the turn has ended.
    #[serde(default)]
    pub follow: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Steps {
    pub id: TaskId,
    pub thread: Option<ThreadId>,
    pub bedo: Option<String>,
    pub steps: Vec<Step>,
    pub usage: Usage,
    /// Why steps are shortened or missing.
    pub note: Option<String>,
}

/// A new state of a step, in a turn that is under way.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LiveStep {
    pub thread: ThreadId,
    pub task: TaskId,
    pub author: String,
    pub step: Step,
}

/// A turn with its steps folded away.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FoldedTurn {
    #[serde(flatten)]
    pub summary: TurnSummary,
    /// The last few steps that failed or were denied, as far as this machine has them.
    pub failures: Vec<Step>,
}

/// The latest 200 turns in a thread of which this machine has steps, oldest first.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListTurns(pub String);

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Turns {
    pub turns: Vec<Turn>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Turn {
    #[serde(flatten)]
    pub folded: FoldedTurn,
    pub bedo: String,
    pub started: Stamp,
    /// False until this machine has heard of the turn's end.
    pub ended: bool,
}

#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct GetUsage {
    /// Count the turns that started within this time
    #[arg(long, value_name = "DURATION", default_value = "24h")]
    pub since: Period,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct UsageReport {
    pub since: Stamp,
    /// This machine's Bedos, and the other machines' agents in this machine's threads.
    pub bedos: Vec<BedoUsage>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct BedoUsage {
    pub handle: String,
    pub turns: u64,
    /// Null if none of the turns reported any.
    pub tokens: Option<u64>,
    pub cost: Option<f64>,
    /// How full the model's context was after the latest turn that reported it, from 0 to 1.
    pub context: Option<f64>,
}
