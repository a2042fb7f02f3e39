//! Waiting for tasks, and turning how they stand into an exit status.

use std::{
    collections::BTreeMap,
    io::{self, IsTerminal},
    sync::mpsc::{self, Receiver, Sender},
    thread,
    time::Duration,
};

use bedo_api::{
    Error, Period, Result,
    client::Client,
    describe,
    tasks::{CancelTask, ReadOutput, ShowTask, Task, WaitForTasks},
};
use bedo_proto::{TaskId, task::State, wire::ReadMode};

use crate::{
    output::{Copied, Copier},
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

fn wait(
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

pub fn wait_for(session: &mut Session, id: TaskId, timeout: Option<Period>) -> Result<Task> {
    let json = session.printer.json;
    wait(session.client()?, vec![id], timeout, json)?
        .pop()
        .ok_or_else(|| Error::internal("the node named no task"))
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

fn cancel(session: &mut Session, ids: &[TaskId]) -> Result<Vec<Task>> {
    let tasks =
        ids.iter().map(|id| session.call(&CancelTask(id.to_string()))).collect::<Result<_>>()?;
    confirm_cancel(session, tasks)
}

enum News {
    Interrupted,
    Waited(Result<Vec<Task>>),
    Copied(Result<Copied>),
}

/// Follows the tasks of an `exec`, and cancels them on Ctrl-C.
pub struct Follower {
    tell: Sender<News>,
    news: Receiver<News>,
}

impl Follower {
    pub fn new() -> Result<Self> {
        let (tell, news) = mpsc::channel();
        let interrupt = tell.clone();
        bedo_sys::process::on_interrupt(move || _ = interrupt.send(News::Interrupted))
            .map_err(Error::internal)?;
        Ok(Self { tell, news })
    }

    fn beside(
        &self,
        session: &Session,
        call: impl FnOnce(&mut Client) -> News + Send + 'static,
    ) -> Result<()> {
        let (mut node, tell) = (session.connect()?, self.tell.clone());
        thread::spawn(move || tell.send(call(&mut node)));
        Ok(())
    }

    fn begin(&self, session: &Session, ids: &[TaskId], timeout: Option<Period>) -> Result<()> {
        let (ids, json) = (ids.to_vec(), session.printer.json);
        self.beside(session, move |node| News::Waited(wait(node, ids, timeout, json)))
    }

    pub fn wait(
        self,
        session: &mut Session,
        ids: Vec<TaskId>,
        timeout: Option<Period>,
    ) -> Result<Vec<Task>> {
        self.begin(session, &ids, timeout)?;
        match self.news.recv() {
            Ok(News::Waited(tasks)) => tasks,
            _ => cancel(session, &ids),
        }
    }

    /// Passes the output through as it comes, and exits as the command did.
    pub fn pass_through(
        self,
        session: &mut Session,
        ids: Vec<TaskId>,
        timeout: Option<Period>,
        all: bool,
    ) -> Result<Status> {
        for id in ids.iter().copied() {
            let copier = if all {
                Copier::for_person(session.call(&ShowTask(id.to_string()))?.machine.as_deref())
            } else {
                Copier::exact()
            };
            self.beside(session, move |node| {
                News::Copied(copier.copy(node, &ReadOutput { id, mode: ReadMode::Live }))
            })?;
        }
        self.begin(session, &ids, timeout)?;

        let (mut copies, mut whole, mut waited) = (0, true, None::<Vec<Task>>);
        // The output of a task that has ended is still copied to its end.
        while waited
            .as_ref()
            .is_none_or(|tasks| copies < tasks.iter().filter(|task| task.state.has_ended()).count())
        {
            match self.news.recv().map_err(Error::internal)? {
                News::Waited(tasks) => waited = Some(tasks?),
                News::Copied(Ok(Copied::ReaderGone)) => {
                    return cancel(session, &ids).map(|_| Status::READER_GONE);
                }
                News::Copied(copied) => {
                    copies += 1;
                    whole &= copied.inspect_err(|error| _ = session.printer.fail(error))
                        == Ok(Copied::Whole);
                }
                News::Interrupted => {
                    for task in cancel(session, &ids)? {
                        session::warn(&describe::task(&task));
                    }
                    return Ok(Status::INTERRUPTED);
                }
            }
        }

        let tasks = waited.unwrap_or_default();
        for said in tasks.iter().map(transfer::brought).filter(|said| !said.is_empty()) {
            session::warn(said.trim_end());
        }
        let speaks_for_itself = |task: &&Task| {
            task.state == State::Completed || (!all && task.exit_code.is_some_and(|code| code != 0))
        };
        for task in tasks.iter().filter(|task| !speaks_for_itself(task)) {
            session::warn(&describe::task(task));
        }
        Ok(match (status(&tasks), &tasks[..]) {
            (Status::DONE, _) if !whole => Status::NOT_RUN,
            (Status::FAILED, [task]) if !all => task
                .exit_code
                .filter(|code| *code != 0)
                .and_then(|code| code.try_into().ok())
                .map_or(Status::NOT_RUN, Status),
            (status, _) => status,
        })
    }
}
