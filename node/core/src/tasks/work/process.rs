//! The async half of a run: starting its program, and passing its progress and exit to the engine.

use std::{sync::Arc, time::Duration};

use bedo_proto::TaskId;
use tokio::sync::mpsc;
use tracing::Instrument;

use super::outcome::{exited, packed, progressed};
use crate::{
    engine::{Effect, Tx},
    git::store::Workspace,
    node::{Node, Runtime, blocking},
    runner::{Launch, Progress, Verdict},
    tasks::log,
};

/// Starts a run's program, in its workspace if it has one.
pub struct Start {
    pub launch: Launch,
    pub workspace: Option<Workspace>,
}

impl Effect for Start {
    fn release(self: Box<Self>, runtime: &Arc<Runtime>) {
        let span = log::span(self.launch.task);
        tokio::spawn(execute(runtime.clone(), *self).instrument(span));
    }
}

/// The runner hears of the task before this returns, so that a stop in the same batch finds it.
fn execute(runtime: Arc<Runtime>, Start { launch, workspace }: Start) -> impl Future<Output = ()> {
    let task = launch.task;
    let (progress, news) = mpsc::channel(64);
    let unprepared = workspace.clone();
    let prepared = async {
        match unprepared {
            Some(it) => blocking(move || it.prepare()).await.map_err(|error| error.in_words()),
            None => Ok(()),
        }
    };
    let running = runtime.runner.start(launch, progress, prepared);
    async move {
        let exit = Arc::new(tokio::join!(running, pass_on(&runtime, task, news)).0);
        let outputs = match workspace.filter(|_| !matches!(exit.status, Some(Err(_)))) {
            Some(it) => blocking(move || Ok((it.task, it.collect()))).await.ok(),
            None => None,
        };
        // While the disk is full the exit cannot be stored, and must not be forgotten.
        loop {
            let (exit, outputs) = (exit.clone(), outputs.clone());
            let end = move |node: &mut Node, tx: &mut Tx| {
                if let Some((whose, outputs)) = outputs {
                    packed(tx, whose, outputs)?;
                }
                exited(node, tx, task, &exit)
            };
            match runtime.engine.run(end).await {
                Err(error) if error.is_failure() => {
                    tokio::time::sleep(Duration::from_secs(2)).await
                }
                _ => break,
            }
        }
    }
}

/// Passes a task's progress to the engine. Text that queues up meanwhile is joined into one piece,
/// and only the latest of several states of a step is kept.
async fn pass_on(runtime: &Runtime, task: TaskId, mut news: mpsc::Receiver<Progress>) {
    let mut batch = Vec::new();
    while news.recv_many(&mut batch, 64).await > 0 {
        batch.dedup_by(|next, last| match (last, next) {
            (Progress::Said(text), Progress::Said(more)) if text.len() < 32 << 10 => {
                text.push_str(more);
                true
            }
            (Progress::Step(key, step), Progress::Step(same, later)) if key == same => {
                std::mem::swap(step, later);
                true
            }
            _ => false,
        });
        for progress in batch.drain(..) {
            let asks = matches!(progress, Progress::Asks(..));
            let taken = runtime.engine.run(move |node, tx| progressed(node, tx, task, progress));
            if taken.await.is_err() && asks {
                runtime.runner.answer(task, Verdict::Refused);
            }
        }
    }
}
