//! The commands that show a thread's work, and take it in.

use bedo_api::{
    Result, describe,
    steps::{ListTurns, ReadSteps},
    workspaces::{ApplyWorkspace, CloseWorkspace, DiffWorkspace, WhichWorkspace},
};

use super::{command::WorkspaceVerb, context::Context};

pub async fn steps(here: &Context, task: Option<String>) -> Result<String> {
    let id = match task {
        Some(id) => id,
        None => match here.calls.call(ListTurns(here.name.clone())).await?.turns.pop() {
            Some(turn) => turn.folded.summary.task.to_string(),
            None => return Ok("This machine has the steps of no turn in this thread.".to_owned()),
        },
    };
    Ok(describe::steps(&here.calls.outcome(ReadSteps { id, follow: false }).await?))
}

pub async fn workspace(
    here: &Context,
    verb: WorkspaceVerb,
    bedo: Option<String>,
) -> Result<String> {
    let which = WhichWorkspace { thread: here.name.clone(), bedo };
    Ok(match verb {
        WorkspaceVerb::Diff => describe::diff(&here.calls.call(DiffWorkspace(which)).await?),
        WorkspaceVerb::Apply => {
            describe::workspace_applied(&here.calls.change(ApplyWorkspace(which)).await?)
        }
        WorkspaceVerb::Close => here.calls.change(CloseWorkspace(which)).await?.note,
    })
}
