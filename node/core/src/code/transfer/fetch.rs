//! Fetching a task's code for its executor, and its results for its asker.
//!
//! An errand that loses its link just ends. The engine asks for it again, and what has arrived
//! is still on disk.

use std::{path::Path, time::Duration};

use bedo_api::{Code, Error, Result, code::Transfer};
use bedo_proto::{
    MachineId, TaskId,
    code::{Oid, Parcel, Returns},
    sealed::Envelope,
    task::State,
    wire::{Query, Response},
};
use bedo_sys::files;
use futures::StreamExt;

use super::{
    pending::{self, Pickup},
    via_keeper,
};
use crate::{
    code::{
        ops::code_store,
        outputs::{self, Brought},
    },
    daemon::queries::{self, REPORT_EVERY},
    engine::Tx,
    git::{
        self, artifacts,
        blob::{self, Arrival, CHUNK},
        results::Returned,
        store::Store,
        tidy,
    },
    node::{Node, Runtime, blocking},
    tasks::{Phase, Run, Task, executor},
};

/// Chunks that are asked for at once, so that a long round trip does not slow the transfer.
const IN_FLIGHT: usize = 8;
const BUSY_PAUSE: Duration = Duration::from_millis(500);

struct Courier<'a> {
    runtime: &'a Runtime,
    task: TaskId,
    me: MachineId,
    peer: MachineId,
    /// Set while `peer` is out of reach, and has left the parcels with a keeper.
    pickup: Option<Pickup>,
}

impl<'a> Courier<'a> {
    async fn new(runtime: &'a Runtime, task: TaskId, peer: MachineId) -> Result<Self> {
        let look = move |node: &mut Node, tx: &mut Tx| {
            Ok((
                node.fleet.me,
                pending::pickup(tx.db, &node.fleet, peer, task)?
                    .filter(|_| !node.fleet.reaches(peer)),
            ))
        };
        let (me, pickup) = runtime.engine.run(look).await?;
        Ok(Self { runtime, task, me, peer, pickup })
    }

    async fn ask(&self, query: Query) -> Result<Option<Response>> {
        match (self.pickup, query) {
            (Some(Pickup { pack, .. }), Query::Pack { .. }) => Ok(pack.map(Response::Parcel)),
            (Some(Pickup { keeper, .. }), Query::Bytes { task, parcel, offset }) => {
                let wanted = Envelope::of_chunk(self.me, task, parcel, offset);
                Ok(via_keeper::read(self.runtime, keeper, self.peer, wanted)
                    .await?
                    .map(Response::Bytes))
            }
            (_, query) => queries::ask(self.runtime, self.me, self.peer, query).await,
        }
    }

    /// Lets the other machine, and any keeper, drop the parcels.
    async fn finish(&self) -> Result<()> {
        let Self { task, peer, .. } = *self;
        let is_told =
            self.pickup.is_none() && !matches!(self.ask(Query::Fetched(task)).await, Ok(None));
        self.runtime
            .engine
            .run(move |node, tx| pending::picked_up(tx, &node.fleet, peer, task, is_told))
            .await
    }

    /// Says whether the parcel is whole in `folder`. `is_wanted` is asked now and then, with the
    /// bytes so far.
    async fn fetch<F>(&self, parcel: Parcel, folder: &Path, is_wanted: F) -> Result<bool>
    where
        F: Fn(&mut Node, &mut Tx, u64) -> Result<bool> + Copy + Send + 'static,
    {
        let Some(mut arrival) = Arrival::resume(folder, parcel)? else { return Ok(true) };
        let offsets = (arrival.offset..parcel.size).step_by(CHUNK as usize);
        let mut chunks = futures::stream::iter(offsets)
            .map(|offset| self.ask(Query::Bytes { task: self.task, parcel: parcel.sha256, offset }))
            .buffered(IN_FLIGHT);
        while let Some(response) = chunks.next().await {
            let Some(response) = response? else { return Ok(false) };
            let Response::Bytes(bytes) = response else { return Err(unexpected()) };
            arrival = blocking(move || arrival.append(&bytes).map(|()| arrival)).await?;
            let done = arrival.offset;
            if done % REPORT_EVERY == 0
                && !self.runtime.engine.run(move |node, tx| is_wanted(node, tx, done)).await?
            {
                return Ok(false);
            }
        }
        blocking(move || arrival.finish()).await.map(|()| true)
    }

    async fn code(&self, store: Store, limit: u64) -> Result<bool> {
        let (task, folder, asking) =
            (self.task, tidy::incoming(&self.runtime.home, self.task), store.clone());
        let Some(have) = blocking(move || asking.have()).await? else { return Ok(true) };
        let parcel = match self.ask(Query::Pack { task, have }).await? {
            Some(Response::Parcel(parcel)) if parcel.size > limit => {
                return Err(git::too_large("the pack is", limit));
            }
            Some(Response::Parcel(parcel)) => parcel,
            Some(Response::Busy) | None => {
                tokio::time::sleep(BUSY_PAUSE).await;
                return Ok(false);
            }
            Some(_) => return Err(unexpected()),
        };
        if !self
            .fetch(parcel, &folder, move |_, tx, _| Ok(awaits_code(tx, task)?.is_some()))
            .await?
        {
            return Ok(false);
        }
        blocking(move || store.take(&blob::path(&folder, parcel.sha256))).await?;
        self.finish().await.map(|()| true)
    }

    /// Fetches the changes and takes them into the node's repository. `None` if the link was lost.
    async fn changes<F>(
        &self,
        task: &Task,
        (tip, parcel): (Oid, Parcel),
        limit: u64,
        is_wanted: F,
    ) -> Result<Option<Returned>>
    where
        F: Fn(&mut Node, &mut Tx, u64) -> Result<bool> + Copy + Send + 'static,
    {
        let (home, names) = (self.runtime.home.clone(), task.branch_names());
        let source = task.cargo.source.clone().ok_or_else(unexpected)?;
        if parcel.size > limit {
            return Err(git::too_large("the changes are", limit));
        }
        let folder = tidy::incoming(&home, self.task);
        if !self.fetch(parcel, &folder, is_wanted).await? {
            return Ok(None);
        }
        let pack = blob::path(&folder, parcel.sha256);
        blocking(move || source.take_back(&home, &pack, &tip, &names).map(Some)).await
    }

    /// Takes only what was asked for, and all of that which it can. `None` if the link was lost.
    async fn returns(&self, task: &Task, offered: Returns, limit: u64) -> Result<Option<Brought>> {
        let (id, mut brought, mut missed) = (self.task, Brought::default(), Returns::default());
        let report = |before: u64, total: u64| {
            move |node: &mut Node, tx: &mut Tx, done: u64| {
                let Some(mut task) =
                    Task::load(tx.db, id)?.filter(|task| task.cargo.held.is_some())
                else {
                    return Ok(false);
                };
                task.cargo.transfer = Some(Transfer { back: true, done: before + done, total });
                task.save(tx, &node.fleet).map(|()| true)
            }
        };

        if let Some(changes) = offered.changes.filter(|_| task.cargo.source.is_some()) {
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
            task.cargo.globs.iter().map(artifacts::pattern).collect::<Result<Vec<_>>>()?;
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
            let fetched = self.fetch(artifact.parcel(), &folder, report(before, total)).await;
            before += artifact.size;
            match fetched {
                Ok(false) => return Ok(None),
                Ok(true) => brought.artifacts.push(artifact),
                Err(error) => {
                    Arrival::discard(&folder, artifact.parcel());
                    failures.push((artifact.path, error));
                }
            }
        }
        artifacts::note_failures(&failures, &mut missed);
        Ok(Some(Brought { shortfall: missed.shortfall, ..brought }))
    }
}

fn unexpected() -> Error {
    Error::invalid(
        "the other machine gave an answer that makes no sense",
        "check that both run a current bedo",
    )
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
    let fetched = Courier::new(runtime, task, peer).await?.code(store, limit).await;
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

pub async fn fetch_returns(runtime: &Runtime, id: TaskId) -> Result<()> {
    let (task, limit) = runtime
        .engine
        .run(move |_, tx| Ok((Task::load(tx.db, id)?, tx.config.code.limit())))
        .await?;
    let Some(task) = task else { return Ok(()) };
    let (Some(peer), Some(returns)) =
        (task.machine(), task.cargo.held.as_ref().and_then(|held| held.returns.clone()))
    else {
        return Ok(());
    };
    let courier = Courier::new(runtime, id, peer).await?;
    let Some(brought) = courier.returns(&task, returns, limit).await? else { return Ok(()) };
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
    if is_left_behind { Ok(()) } else { courier.finish().await }
}

/// Tries once more for changes that could not be taken when the task ended. Gives the task as it
/// then is.
pub async fn fetch_left_behind(runtime: &Runtime, id: TaskId, limit: u64) -> Result<Task> {
    let load = move |tx: &Tx| {
        Task::load(tx.db, id)?.ok_or_else(|| Error::internal("a task is not stored"))
    };
    let _claimed = runtime.errands.wait_for(id).await;
    let task = runtime.engine.run(move |_, tx| load(tx)).await?;
    let Some((peer, changes)) = task.machine().zip(task.cargo.brought.left_behind.clone()) else {
        return Ok(task);
    };
    let courier = Courier::new(runtime, id, peer).await?;
    let Some(returned) = courier.changes(&task, changes, limit, |_, _, _| Ok(true)).await? else {
        let name = runtime.names().await?.machine(peer);
        let message = format!("the changes are still on {name}, which is out of reach");
        return Err(Error::new(Code::Unreachable, message, "apply them when it is back"));
    };
    remove(tidy::incoming(&runtime.home, id)).await;
    let note = move |node: &mut Node, tx: &mut Tx| {
        let mut task = load(tx)?;
        let mut brought = std::mem::take(&mut task.cargo.brought);
        let no_branch = task.note_changes(&mut brought, returned);
        brought.warnings.extend(no_branch);
        task.cargo.brought = brought;
        task.save(tx, &node.fleet).map(|()| task)
    };
    let task = runtime.engine.run(note).await?;
    courier.finish().await.map(|()| task)
}

/// Deletes the code, worktrees and artifacts that are too old or too many.
pub async fn tidy(runtime: &Runtime) -> Result<()> {
    let home = runtime.home.clone();
    let spares = blocking(move || Ok(tidy::survey(&home))).await?;
    // On the engine, so that no task can come to need a folder between the look and the move.
    runtime
        .engine
        .run(move |node, tx| {
            let (home, mut used) = (&node.home, Vec::new());
            for task in Task::open(tx.db)? {
                used.extend(
                    [tidy::outgoing, tidy::incoming, tidy::artifacts]
                        .map(|folder| folder(home, task.id)),
                );
                used.extend(
                    task.cargo.source.map(|source| tidy::source(home, source.snapshot.repo)),
                );
            }
            for run in Run::open(tx.db)? {
                used.extend([tidy::outgoing, tidy::incoming].map(|folder| folder(home, run.id)));
                used.extend(code_store(node, &run).map(|store| {
                    run.worktree.map_or(store.dir.clone(), |number| store.worktree(number))
                }));
            }
            tidy::discard(home, &spares, &tx.config.code, |path| {
                used.iter().any(|used| used.starts_with(path))
            });
            Ok(())
        })
        .await?;
    remove(tidy::trash(&runtime.home)).await;
    Ok(())
}
