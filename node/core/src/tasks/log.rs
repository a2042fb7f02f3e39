//! A task's lines in the node's log, by which `bedo logs --task` follows it.

use std::sync::Arc;

use bedo_api::tasks::TaskKind;
use bedo_proto::{TaskId, task::Fault};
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

/// Why a task did not complete, to follow its state. The fault of a turn can quote its thread, which
/// a reader of the log may not be in, so only its code is given.
pub fn reason(kind: TaskKind, fault: Option<&Fault>) -> String {
    match fault {
        None => String::new(),
        Some(Fault { code, message }) if kind == TaskKind::Exec || !kind.takes_a_place() => {
            format!(": {code}, {message:?}")
        }
        Some(Fault { code, .. }) => format!(": {code}"),
    }
}

struct Line(TaskId, String);

impl Effect for Line {
    fn release(self: Box<Self>, _: &Arc<Runtime>) {
        span(self.0).in_scope(|| tracing::info!("{}", self.1));
    }
}
