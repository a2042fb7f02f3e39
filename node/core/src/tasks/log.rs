//! A task's lines in the node's log, by which `bedo logs --task` follows it.

use std::sync::Arc;

use bedo_proto::TaskId;
use tracing::Span;

use crate::{
    engine::{Effect, Tx},
    node::Runtime,
};

/// Whatever is logged within this span names the task.
pub fn span(task: TaskId) -> Span {
    // The error level keeps the span enabled under every filter that lets any of its lines through.
    tracing::error_span!("task", id = %task)
}

/// Logs what has become of a task, but only once that is on disk.
pub fn note(tx: &mut Tx, task: TaskId, news: String) {
    tx.effect(Line(task, news));
}

struct Line(TaskId, String);

impl Effect for Line {
    fn release(self: Box<Self>, _: &Arc<Runtime>) {
        span(self.0).in_scope(|| tracing::info!("{}", self.1));
    }
}
