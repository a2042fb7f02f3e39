//! Errands: slow async jobs for a task, other than running its program, such as fetching its code.

use std::sync::Arc;

use bedo_api::Result;
use bedo_proto::TaskId;
use futures::future::BoxFuture;
use tracing::Instrument;

use super::{asker::task::TASKS, executor::run::RUNS, log};
use crate::{
    delivery::OUTBOX,
    engine::{Effect, Tx},
    node::{Node, Runtime},
};

type Job = Box<dyn FnOnce(Arc<Runtime>) -> BoxFuture<'static, Result<()>> + Send>;

/// An async job that a follow-up requests whenever it finds the job undone. Only one errand runs
/// for a task at a time, and any requested meanwhile are dropped.
pub struct Errand(TaskId, Job);

impl Errand {
    pub fn new<F>(task: TaskId, job: impl FnOnce(Arc<Runtime>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        Self(task, Box::new(|runtime| Box::pin(job(runtime))))
    }
}

impl Effect for Errand {
    fn release(self: Box<Self>, runtime: &Arc<Runtime>) {
        let Self(task, job) = *self;
        let Some(claimed) = runtime.errands.take(task) else { return };
        let runtime = runtime.clone();
        let errand = async move {
            let done = job(runtime.clone()).await;
            drop(claimed);
            // An errand that was dropped while this one held the claim must be asked for again.
            let look_again = move |_: &mut Node, tx: &mut Tx| {
                tx.notify(RUNS, task);
                tx.notify(TASKS, task);
                tx.touch(OUTBOX);
                Ok(())
            };
            match done {
                Ok(()) => runtime.engine.post(look_again).await,
                Err(error) => tracing::warn!(%error, "an errand will be tried again"),
            }
        };
        tokio::spawn(errand.instrument(log::span(task)));
    }
}
