//! Fetching a task's code for its executor, and its results for its asker.
//!
//! An errand that loses its link just ends. The engine asks for it again, and what has arrived
//! is still on disk.

use std::{path::Path, sync::Arc, time::Duration};

use bedo_proto::{
    MachineId, TaskId,
    code::{Parcel, Returns},
    sealed::Envelope,
    task::State,
    wire::{Query, Response},
};
use futures::StreamExt;

use super::{
    Node, Runtime, blocking, bundles,
    queries::{self, REPORT_EVERY},
    skills,
};
use crate::{
    api::{Error, Result, code::Transfer},
    engine::{Errand, Topic, Tx},
    git::{
        self, artifacts,
        parcel::{self, Arrival, CHUNK},
        store::Store,
        tidy,
    },
    sys::files,
    tasks::{
        Run, Task,
        custody::{self, Pickup},
        executor,
        returns::{self, Brought, Cargo},
    },
};

/// Chunks that are asked for at once, so that a long round trip does not slow the transfer.
const IN_FLIGHT: usize = 8;
const BUSY_PAUSE: Duration = Duration::from_millis(500);

pub fn start(runtime: &Arc<Runtime>, tokio: &tokio::runtime::Handle, task: TaskId, errand: Errand) {
    let (runtime, Some(claimed)) = (runtime.clone(), runtime.errands.take(task)) else { return };
    tokio.spawn(async move {
        let done = match errand {
            Errand::FetchCode => fetch_code(&runtime, task).await,
            Errand::FetchReturns => fetch_returns(&runtime, task).await,
            Errand::Salvage => super::inbox::salvage(&runtime, task).await,
            Errand::Consign(keeper) => bundles::consign(&runtime, task, keeper).await,
            Errand::Chore(workflow) => super::workflows::do_chore(&runtime, workflow).await,
            Errand::Skill(action) => skills::carry_out(&runtime, task, action).await,
        };
        drop(claimed);
        match done {
            // The link may have come back, or the next errand been asked for, while this one held the claim.
            Ok(()) => {
                runtime
                    .engine
                    .post(|_, tx| {
                        [Topic::Runs, Topic::Tasks, Topic::Mail]
                            .into_iter()
                            .for_each(|topic| tx.touch(topic));
                        Ok(())
                    })
                    .await
            }
            Err(error) => tracing::warn!(%error, ?task, "an errand will be tried again"),
        }
    });
}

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
                custody::pickup(tx.db, &node.fleet, peer, task)?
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
                Ok(bundles::read(self.runtime, keeper, self.peer, wanted)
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
            .run(move |node, tx| custody::picked_up(tx, &node.fleet, peer, task, is_told))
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
        blocking(move || store.take(&parcel::path(&folder, parcel.sha256))).await?;
        self.finish().await.map(|()| true)
    }

    /// Takes only what was asked for. `brought` keeps the branch if the artifacts then fail.
    async fn returns(
        &self,
        cargo: Cargo,
        returns: Returns,
        branch: String,
        limit: u64,
        brought: &mut Brought,
    ) -> Result<bool> {
        let (task, home) = (self.task, self.runtime.home.clone());
        let patterns = cargo.globs.iter().map(artifacts::pattern).collect::<Result<Vec<_>>>()?;
        let mut wanted = returns.artifacts;
        wanted.retain(|artifact| {
            patterns
                .iter()
                .any(|pattern| artifacts::names(pattern, artifact.path.as_str().as_ref()))
        });
        let report = |before: u64, total: u64| {
            move |node: &mut Node, tx: &mut Tx, done: u64| {
                let Some(mut task) =
                    Task::load(tx.db, task)?.filter(|task| task.cargo.held.is_some())
                else {
                    return Ok(false);
                };
                task.cargo.transfer = Some(Transfer { back: true, done: before + done, total });
                task.save(tx, &node.fleet).map(|()| true)
            }
        };

        if let Some((source, (tip, parcel))) = cargo.source.zip(returns.changes) {
            let (folder, home) = (tidy::incoming(&home, task), home.clone());
            if parcel.size > limit {
                return Err(git::too_large("the changes are", limit));
            }
            if !self.fetch(parcel, &folder, report(0, parcel.size)).await? {
                return Ok(false);
            }
            brought.changes = Some(
                blocking(move || {
                    source.take_back(&home, &parcel::path(&folder, parcel.sha256), &tip, &branch)
                })
                .await?,
            );
        }
        let (total, mut before) =
            (wanted.iter().map(|artifact| artifact.size).fold(0, u64::saturating_add), 0);
        if total > limit {
            return Err(git::too_large("the artifacts are", limit));
        }
        for artifact in &wanted {
            if !self
                .fetch(artifact.parcel(), &tidy::artifacts(&home, task), report(before, total))
                .await?
            {
                return Ok(false);
            }
            before += artifact.size;
        }
        brought.artifacts = wanted;
        Ok(true)
    }
}

fn unexpected() -> Error {
    Error::invalid(
        "the other machine gave an answer that makes no sense",
        "check that both run a current bedo",
    )
}

fn in_words(error: &Error) -> String {
    if error.hint.is_empty() { error.message.clone() } else { format!("{error}; {}", error.hint) }
}

fn awaits_code(tx: &Tx, task: TaskId) -> Result<Option<Run>> {
    Ok(Run::load(tx.db, task)?.filter(|run| run.state() == State::Delivered && !run.has_code))
}

async fn remove(folder: std::path::PathBuf) {
    tokio::task::spawn_blocking(move || files::remove_tree(&folder)).await.ok();
}

async fn fetch_code(runtime: &Runtime, task: TaskId) -> Result<()> {
    let look = move |node: &mut Node, tx: &mut Tx| {
        Ok(awaits_code(tx, task)?
            .and_then(|run| Some((node.store(&run)?, run.asker, tx.config.code.limit()))))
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
                &format!("cannot take the code: {}", in_words(&error)),
            ),
            (Some(run), Ok(has_code)) => Run { has_code, ..run }.save(tx),
            (None, _) => Ok(()),
        })
        .await
}

async fn fetch_returns(runtime: &Runtime, id: TaskId) -> Result<()> {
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
    let (courier, mut brought) = (Courier::new(runtime, id, peer).await?, Brought::default());
    match courier.returns(task.cargo.clone(), returns, task.branch(), limit, &mut brought).await {
        Ok(true) => {}
        Ok(false) => return Ok(()),
        Err(error) => {
            brought.shortfall = Some(in_words(&error));
            remove(tidy::artifacts(&runtime.home, id)).await;
        }
    }
    remove(tidy::incoming(&runtime.home, id)).await;
    runtime
        .engine
        .run(move |node, tx| {
            Task::load(tx.db, id)?.map_or(Ok(()), |mut task| {
                returns::release(tx, &node.fleet, &mut node.threads, &mut task, brought)
            })
        })
        .await?;
    courier.finish().await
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
            for (_, task) in Task::open(tx.db)? {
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
                used.extend(node.store(&run).map(|store| {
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
