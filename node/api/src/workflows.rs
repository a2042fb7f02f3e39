//! Workflows: several tasks that the node carries through.

use std::collections::BTreeMap;

use bedo_proto::{CardId, Digest, TaskId, ThreadId, WorkflowId, task::State};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Period, Stamp, code::Applied, operations};

operations! {
    StartWorkflow: "workflow.start", Anyone => Workflow;
    ShowWorkflow: "workflow.show", Anyone => Workflow;
    ListWorkflows: "workflows", Anyone => Workflows;
    WaitForWorkflow: "workflow.wait", Anyone => Workflow, streams WorkflowStep;
    CancelWorkflow: "workflow.cancel", Anyone => Workflow;
    ApplyWorkflow: "workflow.apply", Holds(Code) => Applied<WorkflowId>;
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct StartWorkflow {
    pub template: String,
    pub params: BTreeMap<String, String>,
    /// The id that the operation `snapshot` gave for the parameter `repo`.
    pub snapshot: Option<Digest>,
    /// The machine that carries it, so that this one may sleep. With null, this one does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ShowWorkflow(pub String);

#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct ListWorkflows {
    /// The newest N, besides all that have not ended
    #[arg(long, value_name = "N", default_value_t = 50)]
    pub last: u32,
}

/// Streams each change of a step, and answers when the workflow has ended or the timeout has
/// passed.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct WaitForWorkflow {
    pub id: String,
    pub timeout: Option<Period>,
    /// Also answer as soon as the workflow is waiting only for cards.
    pub until_card: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CancelWorkflow(pub String);

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ApplyWorkflow(pub String);

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Workflow {
    pub id: WorkflowId,
    pub template: String,
    /// `running`, `waiting`, `completed`, `failed`, `cancelled` or `lost`.
    pub state: State,
    pub started: Stamp,
    pub params: BTreeMap<String, String>,
    pub steps: Vec<WorkflowStep>,
    pub answer: Option<String>,
    pub error: Option<String>,
    /// The git branch with all the changes that make up the workflow's result.
    pub branch: Option<String>,
    /// The machine that carries it, if that is another one.
    pub machine: Option<String>,
    /// Why it waits, or why its steps are not shown.
    pub note: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkflowStep {
    /// Names the step within its workflow. Each key gets exactly one task.
    pub key: String,
    pub task: TaskId,
    pub state: State,
    pub machine: Option<String>,
    pub bedo: Option<String>,
    pub thread: Option<ThreadId>,
    pub card: Option<CardId>,
    pub branch: Option<String>,
    /// Why the step is waiting, or why it did not complete.
    pub note: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Workflows {
    pub workflows: Vec<Workflow>,
}
