//! Snapshots, taking a task's results in, and proposing commits.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use bedo_api::{
    Base64, Code, Error, Need, Result,
    attachments::PIECE,
    code::{ReadArtifact, *},
    tasks::Terms,
};
use bedo_crdt::Content;
use bedo_proto::{
    Digest, TaskId, cbor,
    code::{Inputs, Proposal},
    presence::Selector,
    rights::Right,
    task::Work,
};

use super::transfer::fetch;
use crate::{
    access::Caller,
    agents::worker_sandbox,
    engine::Tx,
    git::{
        artifacts, blob, proposal,
        source::{Extras, HistoryWish, Source},
        store::Store,
        tidy,
    },
    node::{
        Node, Runtime, blocking,
        operation::{Inspect, Items, Reading, Wait, register},
    },
    store::Cbor,
    tasks::{Run, Task, origin, view::Either},
    threads::Draft,
};

const SNAPSHOT_KEPT: Duration = Duration::from_secs(3600);
const MAX_GLOBS: usize = 32;

pub fn code_store(node: &Node, run: &Run) -> Option<Store> {
    let snapshot = run.inputs.repo.clone()?;
    Some(Store {
        dir: tidy::store(&node.home, run.asker, &snapshot, run.worker.as_ref()),
        snapshot,
        workers_files: worker_sandbox::files_for(&node.home, run),
    })
}

/// The inputs that go with a task on these terms, and the checkout that its snapshot came from.
pub fn inputs_of(tx: &Tx, terms: &Terms) -> Result<(Inputs, Option<Source>)> {
    if terms.artifacts.len() > MAX_GLOBS {
        return Err(Error::new(
            Code::LimitReached,
            format!("a task takes at most {MAX_GLOBS} globs"),
            "name a folder",
        ));
    }
    terms.artifacts.iter().try_for_each(|glob| artifacts::pattern(glob).map(drop))?;
    if terms.snapshot.is_some() && terms.project.is_some() {
        return Err(Error::new(
            Code::Usage,
            "work runs in a checkout that is sent or in a project, not both",
            "leave one out",
        ));
    }
    let source = terms.snapshot.map(|id| snapshot(tx, id)).transpose()?;
    Ok((
        Inputs {
            repo: source.as_ref().map(|source| source.snapshot.clone()),
            artifacts: terms.artifacts.clone(),
            keep: None,
        },
        source,
    ))
}

fn ended_task(node: &Node, tx: &Tx, caller: &Caller, id: &str) -> Result<Box<Task>> {
    match caller.task(node, tx, id)? {
        Either::Asked(task) if task.state().has_ended() => Ok(task),
        Either::Asked(task) => Err(Error::new(
            Code::WrongState,
            format!("the task is {}", task.state()),
            format!("wait for it with `bedo task wait {id}`"),
        )),
        Either::Executed(run) => Err(Error::new(
            Code::NotFound,
            "its results went to the machine that asked",
            format!("run this on {}", node.fleet.names().machine(run.asker)),
        )),
    }
}

fn snapshot(tx: &Tx, id: Digest) -> Result<Source> {
    tx.db
        .value("SELECT source FROM snapshots WHERE id = ?", &[&id])?
        .ok_or_else(|| Error::invalid("there is no such snapshot", "take it again"))
}

pub fn locate(caller: &Caller, path: &Path) -> Result<PathBuf> {
    let whole = caller.folder().map(Path::to_owned).unwrap_or_default().join(path);
    if whole.is_absolute() {
        Ok(whole)
    } else {
        Err(Error::invalid(
            "this task has no folder for the path to start at",
            "give the whole path",
        ))
    }
}

register!(Wait for TakeSnapshot);
impl Wait for TakeSnapshot {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, items: Items<()>) -> Result<Taken> {
        TakeSnapshotWith { path: self.0, ..TakeSnapshotWith::default() }
            .run(runtime, caller, items)
            .await
    }
}

register!(Wait for TakeSnapshotWith);
impl Wait for TakeSnapshotWith {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, _: Items<()>) -> Result<Taken> {
        let (path, home) = (locate(&caller, &self.path)?, runtime.home.clone());
        let settings = runtime.engine.run(|_, tx| Ok(tx.config.code.clone())).await?;
        let history = match (self.history, settings.history) {
            (Some(true), _) => HistoryWish::Required,
            (None, Some(true)) => HistoryWish::Anybody,
            (None, None) if self.for_handoff => HistoryWish::OwnAgents,
            _ => HistoryWish::Nobody,
        };
        let extras = Extras { history, include: self.include };
        let source = blocking(move || {
            Source::take(&home, &path, caller.sandbox(), &extras, settings.limit())
        })
        .await?;
        runtime
            .engine
            .run(move |_, tx| {
                let id = Digest::derive("snapshot", &[&cbor::encode(&source)]);
                tx.db.run("DELETE FROM snapshots WHERE at < ?", &[&(tx.now - SNAPSHOT_KEPT)])?;
                tx.db.run(
                    "REPLACE INTO snapshots VALUES (?, ?, ?)",
                    &[&id, &tx.now, &Cbor(&source)],
                )?;
                Ok(Taken { id, gaps: source.gaps })
            })
            .await
    }
}

register!(Wait for CheckBase);
impl Wait for CheckBase {
    async fn run(self, runtime: Arc<Runtime>, _: Caller, _: Items<()>) -> Result<()> {
        let look = move |_: &mut Node, tx: &mut Tx| snapshot(tx, self.snapshot);
        let source = runtime.engine.run(look).await?;
        blocking(move || source.branch_point(&self.base).map(drop)).await
    }
}

register!(Wait for ApplyTask);
impl Wait for ApplyTask {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, _: Items<()>) -> Result<Applied> {
        let sandbox = caller.sandbox().clone();
        let look = move |node: &mut Node, tx: &mut Tx| {
            Ok((ended_task(node, tx, &caller, &self.0)?, tx.config.code.limit()))
        };
        let ((task, limit), home) = (runtime.engine.run(look).await?, runtime.home.clone());
        let id = task.id;
        let task = match task.files.brought.left_behind {
            Some(_) => fetch::fetch_left_behind(&runtime, id, limit).await?,
            None => *task,
        };
        let apply = if task.files.round.is_some() { Source::apply_rounds } else { Source::apply };
        let (source, _, raw_tip) = task.into_changes()?;
        blocking(move || {
            let source = source.for_caller(&sandbox)?;
            Ok(Applied { id, files: apply(&source, &home, &raw_tip, limit)?, checkout: source.top })
        })
        .await
    }
}

register!(Inspect for FindArtifacts);
impl Inspect for FindArtifacts {
    fn prepare(self, node: &Node, tx: &Tx, caller: &Caller) -> Result<Reading<Artifacts>> {
        let task = ended_task(node, tx, caller, &self.0)?;
        let folder = tidy::artifacts(&node.home, task.id);
        let callers_folder = caller.folder().map(Path::to_owned);
        Ok(Box::new(move |_| {
            if !task.files.brought.artifacts.is_empty() && !folder.exists() {
                return Err(Error::new(
                    Code::NotFound,
                    "the task's artifacts are no longer kept",
                    "run it again; `code.keep` says how long they stay",
                ));
            }
            let stored = task.files.brought.artifacts.into_iter().map(|artifact| {
                let path = blob::path(&folder, artifact.sha256);
                (artifact, path)
            });
            Ok(Artifacts { id: task.id, callers_folder, stored: stored.collect() })
        }))
    }
}

register!(Wait for ReadArtifact);
impl Wait for ReadArtifact {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, _: Items<()>) -> Result<Base64> {
        let id = self.id.to_string();
        let task = runtime.engine.run(move |node, tx| ended_task(node, tx, &caller, &id)).await?;
        read_piece(blob::path(&tidy::artifacts(&runtime.home, task.id), self.sha256), self.offset)
            .await
    }
}

/// As much of a stored file from `offset` on as fits one answer.
pub async fn read_piece(stored: PathBuf, offset: u64) -> Result<Base64> {
    blocking(move || {
        let mut bytes = Vec::new();
        let mut read = || {
            let mut file = File::open(&stored)?;
            file.seek(SeekFrom::Start(offset))?;
            file.take(PIECE as u64).read_to_end(&mut bytes)
        };
        read().map_err(|error| Error::io("read", &stored, &error))?;
        Ok(Base64(bytes))
    })
    .await
}

register!(Wait for Propose);
impl Wait for Propose {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, _: Items<()>) -> Result<TaskId> {
        let (Propose { repo, message, files, push }, asker) = (self, caller.clone());
        let path = locate(&caller, &repo)?;
        // A Bedo may propose in its own folder for anyone, since a person decides.
        if !caller.works_in(&path) {
            runtime
                .engine
                .run(move |node, tx| asker.require(node, tx, Need::Holds(Right::Code)))
                .await?;
        }
        let sandbox = caller.sandbox().clone();
        let proposal = blocking(move || match message {
            Some(message) => proposal::commit(&path, &sandbox, message, &files, push),
            None => proposal::push(&path, &sandbox),
        })
        .await?;

        runtime
            .engine
            .run(move |node, tx| {
                let thread = caller.own_thread(node, tx)?;
                let what = if proposal.commit.is_some() { "commit" } else { "push" };
                let work = Work::Git(Proposal {
                    thread: thread.as_ref().map(|thread| thread.id),
                    ..proposal
                });
                // Repeating a proposal, as after a retry, gives the task that is already open for
                // it.
                if let Some(open) = origin::open_with(tx.db, &work)? {
                    return Ok(open);
                }
                let notice = caller
                    .cause()
                    .bedo
                    .iter()
                    .map(|bedo| Content::Notice(format!("@{bedo} proposes a {what}")));
                node.threads.try_post(
                    tx,
                    &node.fleet,
                    thread,
                    Draft::of(caller.cause().bedo.clone(), notice.collect()),
                )?;
                let task = origin::create(
                    tx,
                    &node.fleet,
                    caller.order(work, Selector::only(node.fleet.me)),
                )?;
                caller.expect_report(node, tx, task).map(|()| task)
            })
            .await
    }
}

register!(Wait for Tidy);
impl Wait for Tidy {
    async fn run(self, runtime: Arc<Runtime>, _: Caller, _: Items<()>) -> Result<()> {
        fetch::tidy(&runtime).await
    }
}
