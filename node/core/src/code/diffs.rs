//! The diff of a turn. Its machine keeps it with the task's output, and shows it to the thread's machines.

use std::{fs, path::PathBuf, sync::Arc};

use bedo_api::{
    Code, Error, Result,
    config::Home,
    web::{Diff, ReadDiff},
};
use bedo_proto::{
    MachineId, TaskId, mask,
    presence::Feature,
    wire::{Query, Response},
};
use bedo_sys::files;

use crate::{
    access::Caller,
    agents::steps,
    daemon::queries,
    engine::Tx,
    fleet::Fleet,
    node::{
        Node, Runtime, blocking,
        operation::{Items, Wait, register},
    },
    tasks::Task,
};

fn path(home: &Home, task: TaskId) -> PathBuf {
    home.output().join(task.to_string()).join("diff.json")
}

/// It blocks.
pub fn keep(home: &Home, task: TaskId, Diff { patch, clipped }: Diff) -> Result<()> {
    let (path, diff) =
        (path(home, task), Diff { patch: mask::text(&patch).0.into_owned(), clipped });
    let bytes = serde_json::to_vec(&diff)?;
    files::create_private_dir(files::folder_of(&path))
        .and_then(|()| fs::write(&path, bytes))
        .map_err(|error| Error::io("write", &path, &error))
}

pub fn response(Diff { patch, clipped }: Diff) -> Response {
    Response::Diff { patch: mask::text(&patch).0.into_owned(), clipped }
}

pub fn require_no_guest(fleet: &Fleet, peer: MachineId) -> Result<()> {
    if peer != fleet.me && fleet.is_guest(peer) {
        return Err(Error::new(
            Code::Forbidden,
            "a guest is shown no diff of another machine's files",
            "ask a member of the thread",
        ));
    }
    Ok(())
}

fn no_diff() -> Error {
    Error::new(
        Code::NotFound,
        "the task has no diff",
        "only work with --repo that changes files, or a turn in a git folder, has one",
    )
}

/// The answer to [`Query::TurnDiff`].
pub async fn serve(runtime: &Runtime, peer: MachineId, task: TaskId) -> Result<Response> {
    let check = move |node: &mut Node, tx: &mut Tx| {
        require_no_guest(&node.fleet, peer)?;
        steps::ops::shared_turn(node, tx, peer, task)?.ok_or_else(no_diff)
    };
    runtime.engine.run(check).await?;
    let bytes = tokio::fs::read(path(&runtime.home, task)).await.map_err(|_| no_diff())?;
    Ok(response(serde_json::from_slice(&bytes)?))
}

/// Asks `machine` for a diff.
pub async fn fetch(runtime: &Runtime, machine: MachineId, query: Query) -> Result<Diff> {
    let me = runtime.engine.run(|node, _| Ok(node.fleet.me)).await?;
    runtime.summon(machine).await;
    match queries::ask(runtime, me, machine, query).await? {
        Some(Response::Diff { patch, clipped }) => Ok(Diff { patch, clipped }),
        _ => {
            let message = format!(
                "the diff is on {}, which is out of reach",
                runtime.names().await?.machine(machine)
            );
            Err(Error::new(Code::Unreachable, message, "try again when it is back"))
        }
    }
}

register!(Wait for ReadDiff);
impl Wait for ReadDiff {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, _: Items<()>) -> Result<Diff> {
        let look = move |node: &mut Node, tx: &mut Tx| {
            let named = steps::ops::find(node, tx, &caller, &self.0)?;
            if !named.has_ended {
                return Err(Error::new(
                    Code::WrongState,
                    "the task has not ended",
                    format!("wait for it with `bedo task wait {}`", self.0),
                ));
            }
            let host = named
                .bedo
                .map(|it| it.machine)
                .filter(|it| node.fleet.has_feature(*it, Feature::Workspaces));
            Ok((named.task, Task::load(tx.db, named.task)?, host))
        };
        let (id, asked, host) = runtime.engine.run(look).await?;
        let from = asked.as_ref().and_then(|task| task.files.round.clone()).map(|round| round.from);
        match asked.and_then(|task| task.into_changes().ok()) {
            Some((source, changes, tip)) => {
                blocking(move || source.diff(&runtime.home, from.as_ref(), &tip, &changes)).await
            }
            None => fetch(&runtime, host.ok_or_else(no_diff)?, Query::TurnDiff(id)).await,
        }
    }
}
