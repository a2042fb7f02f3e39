//! Staying with the tasks of an `exec`: their input, their output, their end, and Ctrl-C.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, Receiver, Sender},
    },
    thread,
    time::Instant,
};

use bedo_api::{
    Error, Period, Result,
    client::Client,
    describe,
    tasks::{ShowTask, Task},
};
use bedo_proto::{TaskId, wire::ReadMode};

use super::stdin::Stdin;
use crate::{
    follow::{self, cancel},
    output::{Copied, Copier},
    session::{self, Session, Status},
};

enum News {
    Interrupted,
    Started(Box<Result<Task>>),
    Waited(Result<Vec<Task>>),
    Copied(Result<Copied>),
    Fed(Result<()>),
}

/// Follows the tasks of an `exec`, and cancels them on Ctrl-C.
pub struct Follower {
    tell: Sender<News>,
    news: Receiver<News>,
    /// How much longer it waits.
    pub timeout: Option<Period>,
    /// No task is open, so Ctrl-C ends the process.
    is_idle: Arc<AtomicBool>,
    /// The program still depends on this process for its input.
    owes_input: bool,
}

impl Follower {
    pub fn new(timeout: Option<Period>) -> Result<Self> {
        let ((tell, news), is_idle) = (mpsc::channel(), Arc::new(AtomicBool::new(false)));
        let (interrupt, may_exit) = (tell.clone(), is_idle.clone());
        bedo_sys::process::on_interrupt(move || {
            if may_exit.load(Ordering::SeqCst) {
                std::process::exit(Status::INTERRUPTED.0.into());
            }
            interrupt.send(News::Interrupted).ok();
        })
        .map_err(Error::internal)?;
        Ok(Self { tell, news, timeout, is_idle, owes_input: false })
    }

    pub fn while_idle<T>(&self, work: impl FnOnce() -> T) -> T {
        self.is_idle.store(true, Ordering::SeqCst);
        let result = work();
        self.is_idle.store(false, Ordering::SeqCst);
        result
    }

    fn beside(
        &self,
        session: &mut Session,
        call: impl FnOnce(&mut Client) -> News + Send + 'static,
    ) -> Result<()> {
        let (mut node, tell) = (session.take_client()?, self.tell.clone());
        thread::spawn(move || tell.send(call(&mut node)));
        Ok(())
    }

    /// As [`follow::until_started`], for the only one of `ids`. `None` after Ctrl-C, which the next wait acts on.
    pub fn until_started(&mut self, session: &mut Session, ids: &[TaskId]) -> Result<Option<Task>> {
        let (id, timeout, json, start) =
            (ids[0], self.timeout, session.printer.json, Instant::now());
        self.beside(session, move |node| {
            News::Started(follow::until_started(node, id, timeout, json).into())
        })?;
        let news = self.news.recv().map_err(Error::internal)?;
        self.timeout = timeout.map(|whole| Period(whole.0.saturating_sub(start.elapsed())));
        let News::Started(task) = news else {
            self.tell.send(news).ok();
            return Ok(None);
        };
        task.map(Some)
    }

    /// Streams `input` to the task, if that runs.
    pub fn feed(&mut self, session: &Session, running: Option<Task>, input: Stdin) {
        self.owes_input = true;
        let Some(task) = running else { return };
        let (connector, tell, tell_failure) =
            (session.connector(), self.tell.clone(), self.tell.clone());
        let failed = move |error| _ = tell_failure.send(News::Fed(Err(error)));
        thread::spawn(move || tell.send(News::Fed(input.stream(&connector, &task, failed))));
    }

    fn begin(&self, session: &mut Session, ids: &[TaskId]) -> Result<()> {
        let (ids, timeout, json) = (ids.to_vec(), self.timeout, session.printer.json);
        self.beside(session, move |node| News::Waited(follow::wait(node, ids, timeout, json)))
    }

    /// A program that will never get the rest of its input is cancelled, so that it takes no part for the whole.
    fn next(&mut self, session: &mut Session, ids: &[TaskId]) -> Result<News> {
        let news = self.news.recv().map_err(Error::internal)?;
        match &news {
            News::Fed(Ok(())) => self.owes_input = false,
            News::Fed(Err(error)) => return cancel(session, ids).and(Err(error.clone())),
            News::Waited(Ok(tasks))
                if self.owes_input && !tasks.iter().all(|task| task.state.has_ended()) =>
            {
                cancel(session, ids)?;
                let message =
                    "the time passed before the program had all of its input, so it was cancelled";
                return Err(Error::new(
                    bedo_api::Code::Timeout,
                    message,
                    "give it a longer --timeout",
                ));
            }
            _ => {}
        }
        Ok(news)
    }

    pub fn wait(mut self, session: &mut Session, ids: Vec<TaskId>) -> Result<Vec<Task>> {
        self.begin(session, &ids)?;
        loop {
            match self.next(session, &ids)? {
                News::Waited(tasks) => return tasks,
                News::Interrupted => return cancel(session, &ids),
                _ => {}
            }
        }
    }

    /// Passes the output through as it comes, and exits as the command did.
    pub fn pass_through(
        mut self,
        session: &mut Session,
        ids: Vec<TaskId>,
        all: bool,
    ) -> Result<Status> {
        for id in ids.iter().copied() {
            let copier = if all {
                Copier::for_person(session.call(&ShowTask(id.to_string()))?.machine.as_deref())
            } else {
                Copier::exact()
            };
            self.beside(session, move |node| News::Copied(copier.copy(node, id, ReadMode::Live)))?;
        }
        self.begin(session, &ids)?;
        let (mut copies, mut whole, mut waited) = (0, true, None::<Vec<Task>>);
        // The output of a task that has ended is still copied to its end.
        while waited
            .as_ref()
            .is_none_or(|tasks| copies < tasks.iter().filter(|task| task.state.has_ended()).count())
        {
            match self.next(session, &ids)? {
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
                News::Started(_) | News::Fed(_) => {}
            }
        }
        Ok(follow::conclude(&waited.unwrap_or_default(), all, whole))
    }
}
