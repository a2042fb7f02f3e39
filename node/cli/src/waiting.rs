//! How a command that has made a task ends: at once, or when the task has.

use bedo_api::{
    Period, Result, describe,
    tasks::{ShowTask, Task, TaskKind},
};
use bedo_proto::TaskId;

use crate::{
    follow,
    session::{Session, Status},
    transfer,
};

#[derive(Clone, Copy, clap::Args)]
pub struct Waiting {
    /// Wait until it ends
    #[arg(long, conflicts_with = "detach")]
    wait: bool,
    /// Return at once
    #[arg(long)]
    pub detach: bool,
    /// Stop waiting after this long, with exit status 124; the work goes on
    #[arg(long, value_name = "DURATION")]
    pub timeout: Option<Period>,
}

impl Waiting {
    /// Ends a command that returns at once unless it was told to wait.
    pub fn then(self, session: &mut Session, id: TaskId) -> Result<Status> {
        if self.wait || (self.timeout.is_some() && !self.detach) {
            return wait(session, id, self.timeout, |task| {
                format!("{}\n{}", outcome(task).trim_end(), transfer::brought(task))
            });
        }
        session.ask(&ShowTask(id.to_string()), |task| {
            let thread = task
                .thread
                .map(|thread| format!(", or read its thread with `bedo read {}`", thread.short()))
                .unwrap_or_default();
            format!(
                "{}{}\nFollow it with `bedo task wait {}`{thread}.",
                transfer::brought(task),
                describe::task(task),
                task.id.short()
            )
        })
    }
}

pub fn wait(
    session: &mut Session,
    id: TaskId,
    timeout: Option<Period>,
    render: fn(&Task) -> String,
) -> Result<Status> {
    let task = follow::wait_for(session, id, timeout)?;
    let status = follow::status(std::slice::from_ref(&task));
    if status != Status::DONE {
        session.remark(&describe::task(&task));
    }
    session.show(task, render).map(|_| status)
}

/// What the work gave: a Bedo's answer, or the end of what a command printed.
pub fn outcome(task: &Task) -> String {
    let printed =
        task.output.clone().filter(|_| matches!(task.kind, TaskKind::Exec | TaskKind::Shell));
    task.answer.clone().or(printed).unwrap_or_default()
}
