//! The task of a terminal: asking for a new one, and ending the command as that task has ended.

use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use bedo_api::{
    Period, Result, describe,
    tasks::{Exec, ShowTask, Task, TaskKind},
};
use bedo_proto::{
    Name, TaskId,
    task::{State, Terminal},
};

use super::{
    keys,
    viewer::{Parting, Target, Viewer},
};
use crate::{
    follow, node,
    session::{self, Session, Status},
    waiting::Waiting,
};

/// How long `--detach` waits for the start, so that an `attach` right after it finds the terminal.
const START_PATIENCE: Period = Period(Duration::from_secs(10));

/// Asks for `request` on a new terminal, and shows that.
pub fn open(
    session: &mut Session,
    request: Exec,
    terminal: Terminal,
    waiting: Waiting,
) -> Result<Status> {
    node::require_restarted(session, "a terminal")?;
    let size = bedo_sys::terminal::size().unwrap_or_default();
    let (name, keep) = (terminal.name.clone(), request.keep);
    let request =
        Exec { terminal: Some(Terminal { size, ..terminal }), live: !waiting.detach, ..request };
    let viewer = Viewer::new()?;
    let id = session.change(&request)?[0];
    let timeout = if waiting.detach { Some(START_PATIENCE) } else { waiting.timeout };
    let task = match viewer.until_started(session, id, timeout)? {
        Some(task) => task,
        None => return give_up(session, id, Status::INTERRUPTED),
    };
    if waiting.detach && task.state != State::Failed && task.state != State::Denied {
        return session.show(task, |task| task.id.to_string());
    }
    if !task.has_started() {
        return conclude(session, task);
    }

    let machine = task.machine.clone().unwrap_or_default();
    if io::stdin().is_terminal() && task.kind == TaskKind::Shell {
        session.remark(&format!(
            "This is a shell on {machine}. {} detaches from it.",
            keys::TO_DETACH
        ));
    }
    let target = Target { task: id, machine, machine_id: None, is_new: true, is_read_only: false };
    let status = match viewer.show(session, target.clone(), waiting.timeout)? {
        Parting::Ended(_) => {
            return viewer
                .until_ended(session, id)?
                .map_or(Ok(Status::INTERRUPTED), |task| conclude(session, task));
        }
        Parting::Cut(status) if !keep && status != Status::TIMED_OUT => {
            return give_up(session, id, status);
        }
        Parting::Cut(status) => status,
        Parting::Detached => Status::DONE,
    };
    say_how_to_return(session, &target, name);
    // This machine's node may be down, which is a reason to detach.
    let task =
        session.connect().and_then(|mut node| node.call(&ShowTask(id.to_string()))).unwrap_or(task);
    session.show(task, |_| String::new()).map(|_| status)
}

pub fn say_how_to_return(
    session: &Session,
    Target { task, machine, .. }: &Target,
    name: Option<Name>,
) {
    let name = name.map_or(task.short(), |name| name.to_string());
    session.remark(&format!("Detached from {machine}. `bedo attach {name}` goes back."));
}

/// Cancels the task, and exits with `status`.
fn give_up(session: &mut Session, id: TaskId, status: Status) -> Result<Status> {
    let task = follow::only(follow::cancel(session, &[id])?)?;
    if !session.printer.json {
        session::warn(&describe::task(&task));
    }
    session.show(task, |_| String::new()).map(|_| status)
}

/// Exits as `exec` does.
pub fn conclude(session: &Session, task: Task) -> Result<Status> {
    let tasks = std::slice::from_ref(&task);
    let status = if session.printer.json {
        follow::status(tasks)
    } else {
        follow::conclude(tasks, false, true)
    };
    session.show(task, |_| String::new()).map(|_| status)
}
