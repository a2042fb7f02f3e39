//! Fetching a task's code for its executor, and its results for its asker.
//!
//! An errand that loses its link just ends. A follow-up starts it again, and it resumes from what
//! is already on disk.

use std::{path::Path, time::Duration};

use bedo_api::{Code, Error, Result, code::Transfer};
use bedo_proto::{
    TaskId,
    code::{Blob, Oid, Outputs},
    wire::{Query, Response},
};
use bedo_sys::files;

use super::fetcher::{Fetcher, unexpected};
use crate::{
    code::{
        ops::code_store,
        outputs::{self, Brought},
        workspaces,
    },
    engine::Tx,
    git::{
        self, artifacts,
        blob::{self, Arrival},
        results::Returned,
        store::Store,
        tidy,
    },
    node::{Node, Runtime, blocking},
    tasks::{Phase, Run, Task, executor},
    threads::attachments,
};

const BUSY_PAUSE: Duration = Duration::from_millis(500);

impl Fetcher<'_> {
    async fn code(&self, store: Store, limit: u64) -> Result<bool> {
        let (task, folder, asking) =
            (self.task, tidy::incoming(&self.runtime.home, self.task), store.clone());
        let included = store.snapshot.included.clone();
        let have = match blocking(move || asking.have()).await? {
            None if included.is_empty() => return Ok(true),
            // The asker offers the included files when it is asked for a pack, which is then empty.
            None => vec![store.snapshot.tip().clone()],
            Some(have) => have,
        };
        if included.iter().fold(0, |sum: u64, file| sum.saturating_add(file.size)) > limit {
            return Err(git::too_large("the included files are", limit));
        }
        let blob = match self.ask(Query::Pack { task, have }).await? {
            Some(Response::Blob(blob)) if blob.size > limit => {
                return Err(git::too_large("the pack is", limit));
            }
            Some(Response::Blob(blob)) => blob,
            Some(Response::Busy) | None => {
                tokio::time::sleep(BUSY_PAUSE).await;
                return Ok(false);
            }
            Some(_) => return Err(unexpected()),
        };
        let is_wanted = move |_: &mut Node, tx: &mut Tx, _| Ok(awaits_code(tx, task)?.is_some());
        if !self.fetch(blob, &folder, is_wanted).await? {
            return Ok(false);
        }
        for file in included {
            if !self
                .fetch(file.blob(), &tidy::included(&self.runtime.home, task), is_wanted)
                .await?
            {
                return Ok(false);
            }
        }
        blocking(move || store.take(&blob::path(&folder, blob.sha256))).await?;
        self.finish().await.map(|()| true)
    }

    /// Fetches the changes and takes them into the node's repository. `None` if the link was lost.
    async fn changes<F>(
        &self,
        task: &Task,
        (tip, blob): (Oid, Blob),
        limit: u64,
        is_wanted: F,
    ) -> Result<Option<Returned>>
    where
        F: Fn(&mut Node, &mut Tx, u64) -> Result<bool> + Copy + Send + 'static,
    {
        let (home, names) = (self.runtime.home.clone(), task.branch_names());
        let source = task.files.source.clone().ok_or_else(unexpected)?;
        if blob.size > limit {
            return Err(git::too_large("the changes are", limit));
        }
        let folder = tidy::incoming(&home, self.task);
        if !self.fetch(blob, &folder, is_wanted).await? {
            return Ok(None);
        }
        let pack = blob::path(&folder, blob.sha256);
        let round = task.files.round.clone();
        blocking(move || source.take_back(&home, &pack, &tip, &names, round.as_ref()).map(Some))
            .await
    }

    /// Fetches as many of the offered outputs as it can, but only those that the task asked for.
    /// `None` if the link was lost.
    async fn outputs(&self, task: &Task, offered: Outputs, limit: u64) -> Result<Option<Brought>> {
        let (id, mut brought, mut missed) = (self.task, Brought::default(), Outputs::default());
        let report = |before: u64, total: u64| {
            move |node: &mut Node, tx: &mut Tx, done: u64| {
                let Some(mut task) =
                    Task::load(tx.db, id)?.filter(|task| task.files.held.is_some())
                else {
                    return Ok(false);
                };
                task.files.transfer = Some(Transfer { back: true, done: before + done, total });
                task.save(tx, &node.fleet).map(|()| true)
            }
        };

        if let Some(changes) = offered.changes.filter(|_| task.files.source.is_some()) {
            match self.changes(task, changes.clone(), limit, report(0, changes.1.size)).await {
                Ok(None) => return Ok(None),
                Ok(Some(returned)) => missed.shortfall = task.note_changes(&mut brought, returned),
                Err(error) => {
                    brought.left_behind = Some(changes);
                    missed.fall_short(format!(
                        "{}. `bedo task apply {}` fetches the changes again",
                        error.in_words(),
                        id.short()
                    ));
                }
            }
        }

        let patterns =
            task.files.globs.iter().map(artifacts::pattern).collect::<Result<Vec<_>>>()?;
        let mut wanted = offered.artifacts;
        wanted.retain(|artifact| {
            let path = artifact.path.as_str().as_ref();
            patterns.iter().any(|pattern| artifacts::names(pattern, path))
        });
        let (wanted, why) = artifacts::within(wanted, limit, |it| (it.size, &it.path));
        if let Some(why) = why {
            missed.fall_short(why);
        }
        let (folder, mut failures) = (tidy::artifacts(&self.runtime.home, id), Vec::new());
        let (total, mut before) = (wanted.iter().map(|artifact| artifact.size).sum(), 0);
        for artifact in wanted {
            let fetched = self.fetch(artifact.blob(), &folder, report(before, total)).await;
            before += artifact.size;
            match fetched {
                Ok(false) => return Ok(None),
                Ok(true) => brought.artifacts.push(artifact),
                Err(error) => {
                    Arrival::discard(&folder, artifact.blob());
                    failures.push((artifact.path, error));
                }
            }
        }
        artifacts::note_failures(&failures, &mut missed);
        Ok(Some(Brought { shortfall: missed.shortfall, ..brought }))
    }
}

fn awaits_code(tx: &Tx, task: TaskId) -> Result<Option<Run>> {
    Ok(Run::load(tx.db, task)?.filter(|run| run.phase == Phase::Fetching))
}

async fn remove(folder: std::path::PathBuf) {
    tokio::task::spawn_blocking(move || files::remove_tree(&folder)).await.ok();
}

pub async fn fetch_code(runtime: &Runtime, task: TaskId) -> Result<()> {
    let look = move |node: &mut Node, tx: &mut Tx| {
        Ok(awaits_code(tx, task)?
            .and_then(|run| Some((code_store(node, &run)?, run.asker, tx.config.code.limit()))))
    };
    let Some((store, peer, limit)) = runtime.engine.run(look).await? else { return Ok(()) };
    let fetched = Fetcher::new(runtime, task, peer).await?.code(store, limit).await;
    if fetched == Ok(false)
        && runtime.engine.run(move |_, tx| awaits_code(tx, task)).await?.is_some()
    {
        return Ok(());
    }
    remove(tidy::incoming(&runtime.home, task)).await;
    runtime
        .engine
        .run(move |node, tx| match (awaits_code(tx, task)?, fetched) {
            (Some(mut run), Err(error)) => executor::decline(
                tx,
                &node.fleet,
                &mut run,
                &format!("cannot take the code: {}", error.in_words()),
            ),
            (Some(run), Ok(true)) => Run { phase: Phase::Ready, ..run }.save(tx),
            (Some(_), Ok(false)) | (None, _) => Ok(()),
        })
        .await
}

pub async fn fetch_outputs(runtime: &Runtime, id: TaskId) -> Result<()> {
    let (task, limit) = runtime
        .engine
        .run(move |_, tx| Ok((Task::load(tx.db, id)?, tx.config.code.limit())))
        .await?;
    let Some(task) = task else { return Ok(()) };
    let (Some(peer), Some(outputs)) =
        (task.machine(), task.files.held.as_ref().and_then(|held| held.outputs.clone()))
    else {
        return Ok(());
    };
    let fetcher = Fetcher::new(runtime, id, peer).await?;
    let Some(brought) = fetcher.outputs(&task, outputs, limit).await? else { return Ok(()) };
    let is_left_behind = brought.left_behind.is_some();
    remove(tidy::incoming(&runtime.home, id)).await;
    runtime
        .engine
        .run(move |node, tx| {
            Task::load(tx.db, id)?.map_or(Ok(()), |mut task| {
                outputs::release(tx, &node.fleet, &mut node.threads, &mut task, brought)
            })
        })
        .await?;
    if is_left_behind { Ok(()) } else { fetcher.finish().await }
}

/// Tries again to fetch changes that could not be taken when the task ended. Returns the updated
/// task.
pub async fn fetch_left_behind(runtime: &Runtime, id: TaskId, limit: u64) -> Result<Task> {
    let load = move |tx: &Tx| {
        Task::load(tx.db, id)?.ok_or_else(|| Error::internal("a task is not stored"))
    };
    let _claimed = runtime.errands.wait_for(id).await;
    let task = runtime.engine.run(move |_, tx| load(tx)).await?;
    let Some((peer, changes)) = task.machine().zip(task.files.brought.left_behind.clone()) else {
        return Ok(task);
    };
    let fetcher = Fetcher::new(runtime, id, peer).await?;
    let Some(returned) = fetcher.changes(&task, changes, limit, |_, _, _| Ok(true)).await? else {
        let name = runtime.names().await?.machine(peer);
        let message = format!("the changes are still on {name}, which is out of reach");
        return Err(Error::new(Code::Unreachable, message, "apply them when it is back"));
    };
    remove(tidy::incoming(&runtime.home, id)).await;
    let note = move |node: &mut Node, tx: &mut Tx| {
        let mut task = load(tx)?;
        let mut brought = std::mem::take(&mut task.files.brought);
        let no_branch = task.note_changes(&mut brought, returned);
        brought.warnings.extend(no_branch);
        task.files.brought = brought;
        workspaces::sent::note(tx.db, &task)?;
        task.save(tx, &node.fleet).map(|()| task)
    };
    let task = runtime.engine.run(note).await?;
    fetcher.finish().await.map(|()| task)
}

/// Deletes the code, worktrees and artifacts that are too old or too many.
pub async fn tidy(runtime: &Runtime) -> Result<()> {
    workspaces::actions::tidy(runtime).await?;
    attachments::tidy(runtime).await?;
    let home = runtime.home.clone();
    let spares = blocking(move || Ok(tidy::survey(&home))).await?;
    // This runs on the engine, so that no task can start to use a folder between the check and the
    // move to the trash.
    runtime
        .engine
        .run(move |node, tx| {
            let (home, mut used) =
                (&node.home, workspaces::repositories_in_use(tx.db, &node.home)?);
            for task in Task::open(tx.db)? {
                used.extend(
                    [tidy::outgoing, tidy::incoming, tidy::artifacts]
                        .map(|folder| folder(home, task.id)),
                );
                used.extend(
                    task.files.source.map(|source| tidy::source(home, source.snapshot.repo)),
                );
            }
            for run in Run::open(tx.db)? {
                used.extend(
                    [tidy::outgoing, tidy::incoming, tidy::included]
                        .map(|folder| folder(home, run.id)),
                );
                if let Some(store) = code_store(node, &run) {
                    used.extend(
                        run.worktree.map(|number| store.top(number)).into_iter().chain([store.dir]),
                    );
                }
                used.extend(run.folder);
            }
            let is_in_use = |path: &Path| used.iter().any(|used| used.starts_with(path));
            tidy::discard_included(home, &spares, is_in_use);
            tidy::discard(home, &spares, &tx.config.code, is_in_use);
            Ok(())
        })
        .await?;
    remove(tidy::trash(&runtime.home)).await;
    Ok(())
}
