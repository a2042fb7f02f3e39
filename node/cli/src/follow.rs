//! Waiting for tasks, and turning how they stand into an exit status.

use std::{
    collections::BTreeMap,
    io::{self, IsTerminal},
    time::Duration,
};

use bedo_api::{
    Error, Period, Result,
    client::Client,
    describe,
    tasks::{CancelTask, Task, WaitForTasks},
};
use bedo_proto::{TaskId, task::State};

use crate::{
    session::{self, Session, Status},
    transfer,
};

/// How long a cancel waits to hear that a reachable machine has ended the task.
const CANCEL_PATIENCE: Period = Period(Duration::from_secs(5));

/// The exit status of a command whose wait ended with `tasks` in these states.
pub fn status(tasks: &[Task]) -> Status {
    let open: Vec<State> =
        tasks.iter().map(|task| task.state).filter(|state| !state.has_ended()).collect();
    match open[..] {
        [] if tasks.iter().all(|task| task.state == State::Completed) => Status::DONE,
        [] => Status::FAILED,
        _ if open.iter().all(|state| *state == State::Waiting) => Status::NEEDS_PERSON,
        _ => Status::TIMED_OUT,
    }
}

/// Says on stderr what holds a task up, and how far its files have travelled.
pub struct Progress {
    /// Prints no notes, because a script reads the output or nobody waits.
    is_quiet: bool,
    stops_at_card: bool,
    last_notes: BTreeMap<TaskId, Option<String>>,
    bar: transfer::Bar,
}

impl Progress {
    pub fn new(json: bool) -> Self {
        Self {
            is_quiet: json,
            stops_at_card: json || !io::stderr().is_terminal(),
            last_notes: BTreeMap::new(),
            bar: transfer::Bar::default(),
        }
    }

    /// For a command that is of no use unless it waits for a card too.
    pub fn past_cards(self) -> Self {
        Self { stops_at_card: false, ..self }
    }

    /// Away from a terminal nobody would learn of a card, so a card ends the wait.
    pub fn stops_at_card(&self) -> bool {
        self.stops_at_card
    }

    pub fn show(&mut self, task: Task) {
        self.bar.show(&task);
        let ends_wait = self.stops_at_card && task.state == State::Waiting;
        let is_news = task.note.is_some() && self.last_notes.get(&task.id) != Some(&task.note);
        if is_news && !self.is_quiet && !ends_wait {
            session::warn(&describe::task(&task));
        }
        self.last_notes.insert(task.id, task.note);
    }
}

pub fn wait(
    node: &mut Client,
    ids: Vec<TaskId>,
    timeout: Option<Period>,
    json: bool,
) -> Result<Vec<Task>> {
    let mut progress = Progress::new(json);
    progress.is_quiet |= timeout == Some(Period::ZERO);
    let until_card = progress.stops_at_card;
    let tell = |task| {
        progress.show(task);
        Ok(())
    };
    Ok(node.stream(&WaitForTasks { ids, timeout, until_card }, None, tell)?.tasks)
}

/// The task once it runs or has ended, or as it is after `timeout`. It also waits while a card holds it.
pub fn until_started(
    node: &mut Client,
    id: TaskId,
    timeout: Option<Period>,
    json: bool,
) -> Result<Task> {
    let (mut progress, mut started) = (Progress::new(json).past_cards(), None);
    let waited =
        node.stream(&WaitForTasks { ids: vec![id], timeout, until_card: false }, None, |task| {
            progress.show(task.clone());
            started = Some(task).filter(|task| task.state == State::Running);
            started.as_ref().map_or(Ok(()), |_| Err(Error::internal("the wait is over")))
        });
    started.map_or_else(|| only(waited?.tasks), Ok)
}

pub fn only(mut tasks: Vec<Task>) -> Result<Task> {
    tasks.pop().ok_or_else(|| Error::internal("the node named no task"))
}

pub fn wait_for(session: &mut Session, id: TaskId, timeout: Option<Period>) -> Result<Task> {
    let json = session.printer.json;
    only(wait(session.client()?, vec![id], timeout, json)?)
}

/// The tasks once their machines have answered a cancel, or as they are if none can.
pub fn confirm_cancel(session: &mut Session, tasks: Vec<Task>) -> Result<Vec<Task>> {
    if tasks.iter().all(|task| task.out_of_reach || task.state.has_ended()) {
        return Ok(tasks);
    }
    let ids = tasks.iter().map(|task| task.id).collect();
    Ok(session
        .call(&WaitForTasks { ids, timeout: Some(CANCEL_PATIENCE), until_card: false })?
        .tasks)
}

pub fn cancel(session: &mut Session, ids: &[TaskId]) -> Result<Vec<Task>> {
    let tasks =
        ids.iter().map(|id| session.call(&CancelTask(id.to_string()))).collect::<Result<_>>()?;
    confirm_cancel(session, tasks)
}

/// Says what came of the tasks of an `exec`, and gives its exit status. `is_whole` says whether all output was shown.
pub fn conclude(tasks: &[Task], all: bool, is_whole: bool) -> Status {
    for said in tasks.iter().map(transfer::brought).filter(|said| !said.is_empty()) {
        session::warn(said.trim_end());
    }
    let speaks_for_itself = |task: &&Task| {
        task.state == State::Completed || (!all && task.exit_code.is_some_and(|code| code != 0))
    };
    for task in tasks.iter().filter(|task| !speaks_for_itself(task)) {
        session::warn(&describe::task(task));
    }
    match (status(tasks), tasks) {
        (Status::DONE, _) if !is_whole => Status::NOT_RUN,
        (Status::FAILED, [task]) if !all => {
            Status::of_program(task.exit_code.filter(|code| *code != 0))
        }
        (status, _) => status,
    }
}
