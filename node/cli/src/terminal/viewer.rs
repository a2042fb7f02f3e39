//! Joining this terminal to a task's, through any number of broken links.

use std::{
    io::{self, IsTerminal},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        mpsc::{self, Receiver, Sender},
    },
    thread,
    time::Duration,
};

use bedo_api::{Code, Error, Period, Result, client::pipe, tasks::Task, tunnels::Connect};
use bedo_proto::{
    MachineId, Nonce, TaskId,
    channel::{self, Channel, FromProgram},
};
use bedo_sys::terminal::{self, Event, RawMode};

use super::{display::Display, keys};
use crate::{
    channel::{Backlog, Patience, broken},
    follow,
    session::{self, Connector, Session, Status},
};

/// A shorter break in the link is not worth a word.
const NOTICE_AFTER: Duration = Duration::from_secs(1);

/// The terminal to show.
#[derive(Clone)]
pub struct Target {
    pub task: TaskId,
    pub machine: String,
    /// Needed where another machine has asked for the task.
    pub machine_id: Option<MachineId>,
    /// This command has asked for it, and so shows all of its output and tells it of the end of stdin.
    pub is_new: bool,
    pub is_read_only: bool,
}

/// Why a terminal is no longer shown.
pub enum Parting {
    /// Its program has ended, with this exit status.
    Ended(Option<i32>),
    Detached,
    /// A signal came, or this terminal or pipe has closed. The command exits with this status.
    Cut(Status),
}

enum News {
    Parted(Result<Parting>),
    Waited(Box<Result<Task>>),
    Resized,
}

/// From its making on, no signal ends the process before the terminal is restored.
pub struct Viewer {
    tell: Sender<News>,
    news: Receiver<News>,
}

impl Viewer {
    pub fn new() -> Result<Self> {
        let (tell, news) = mpsc::channel();
        let (interrupts, events) = (tell.clone(), tell.clone());
        let cut = |status| News::Parted(Ok(Parting::Cut(status)));
        bedo_sys::process::on_interrupt(move || _ = interrupts.send(cut(Status::INTERRUPTED)))
            .map_err(Error::internal)?;
        terminal::on_events(move |event| {
            let news = match event {
                Event::Resized => News::Resized,
                Event::HungUp => cut(Status::HUNG_UP),
            };
            events.send(news).ok();
        })
        .map_err(Error::internal)?;
        Ok(Self { tell, news })
    }

    /// As [`follow::until_started`]. `None` if a signal comes first.
    pub fn until_started(
        &self,
        session: &Session,
        id: TaskId,
        timeout: Option<Period>,
    ) -> Result<Option<Task>> {
        let (mut node, json) = (session.connect()?, session.printer.json);
        self.await_task(move || follow::until_started(&mut node, id, timeout, json))
    }

    /// The task once its end has reached this machine. `None` if a signal comes first.
    pub fn until_ended(&self, session: &Session, id: TaskId) -> Result<Option<Task>> {
        let (mut node, json) = (session.connect()?, session.printer.json);
        self.await_task(move || follow::only(follow::wait(&mut node, vec![id], None, json)?))
    }

    fn await_task(
        &self,
        wait: impl FnOnce() -> Result<Task> + Send + 'static,
    ) -> Result<Option<Task>> {
        let tell = self.tell.clone();
        thread::spawn(move || tell.send(News::Waited(wait().into())));
        loop {
            match self.news.recv().map_err(Error::internal)? {
                News::Waited(task) => return task.map(Some),
                News::Parted(_) => return Ok(None),
                News::Resized => {}
            }
        }
    }

    /// Shows the terminal until it ends, the person leaves, or `timeout` has passed.
    pub fn show(
        &self,
        session: &Session,
        target: Target,
        timeout: Option<Period>,
    ) -> Result<Parting> {
        let has_keyboard = io::stdin().is_terminal();
        let _raw = has_keyboard.then(RawMode::enter).transpose().map_err(Error::internal)?;
        let backlog = Backlog::default();
        self.read_keys(&target, has_keyboard, backlog.clone());
        let display = Arc::new(Mutex::new(Display::new(session.printer.json, terminal::size())));
        let limit = if has_keyboard { Duration::MAX } else { Patience::UNATTENDED };
        let line = Line {
            connector: session.connector(),
            reached: target.is_new.then_some(0),
            target,
            backlog: backlog.clone(),
            display: display.clone(),
        };
        let tell = self.tell.clone();
        thread::spawn(move || tell.send(News::Parted(line.run(Patience::new(limit)))));

        let start = std::time::Instant::now();
        let parting = loop {
            let left =
                timeout.map_or(Duration::MAX, |whole| whole.0.saturating_sub(start.elapsed()));
            match self.news.recv_timeout(left) {
                Ok(News::Parted(parting)) => break parting,
                Ok(_) => {
                    terminal::size().inspect(|size| lock(&display).resize(*size));
                    backlog.resize(terminal::size());
                }
                Err(_) => break Ok(Parting::Cut(Status::TIMED_OUT)),
            }
        };
        lock(&display).close();
        parting
    }

    fn read_keys(&self, target: &Target, has_keyboard: bool, backlog: Backlog) {
        let (tell, &Target { is_new, is_read_only, .. }) = (self.tell.clone(), target);
        thread::spawn(move || {
            if has_keyboard {
                let has_detached = keys::from_keyboard((!is_read_only).then_some(&backlog));
                let parting =
                    if has_detached { Parting::Detached } else { Parting::Cut(Status::HUNG_UP) };
                tell.send(News::Parted(Ok(parting))).ok();
            } else if !is_read_only {
                keys::from_pipe(&backlog, is_new);
            }
        });
    }
}

fn lock(display: &Mutex<Display>) -> MutexGuard<'_, Display> {
    display.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The channels to one terminal, one after the other.
struct Line {
    connector: Connector,
    target: Target,
    backlog: Backlog,
    display: Arc<Mutex<Display>>,
    reached: Option<u64>,
}

impl Line {
    fn run(mut self, mut patience: Patience) -> Result<Parting> {
        let id = Nonce(bedo_sys::random());
        loop {
            let Target { task, machine_id: machine, is_read_only, .. } = self.target;
            let viewer =
                channel::Viewer { id, reached: self.reached, size: terminal::size(), is_read_only };
            let error = match self.connector.open(&Connect {
                task,
                machine,
                channel: Channel::Terminal(viewer),
            }) {
                Ok((reader, writer)) => {
                    patience.renew();
                    self.backlog.send_on(writer);
                    match self.follow(reader) {
                        Ok(Some(ended)) => return Ok(ended),
                        Ok(None) => broken(&self.target.machine),
                        Err(error) => return session::unprintable(error).map(Parting::Cut),
                    }
                }
                // Its program could not be started.
                Err(error) if error.code == Code::WrongState => return Ok(Parting::Ended(None)),
                Err(error) => error,
            };
            let words = format!("{}. Waiting; {} detaches.", error.message, keys::TO_DETACH);
            if patience.bear(error)? >= NOTICE_AFTER {
                lock(&self.display).notice(&words).ok();
            }
        }
    }

    /// Shows what one channel brings. `None` if it breaks.
    fn follow(&mut self, mut reader: pipe::Reader) -> io::Result<Option<Parting>> {
        lock(&self.display).withdraw_notice()?;
        while let Ok(said) = pipe::receive(&mut reader) {
            match said {
                FromProgram::Output { bytes, reached } => {
                    lock(&self.display).write(&bytes)?;
                    self.reached = Some(reached);
                }
                FromProgram::Redraw { bytes, reached } => {
                    lock(&self.display).redraw(&bytes)?;
                    self.reached = Some(reached);
                }
                FromProgram::Taken(count) => self.backlog.acknowledge(count),
                FromProgram::InputClosed => {}
                FromProgram::Ended(status) => return Ok(Some(Parting::Ended(status))),
            }
        }
        Ok(None)
    }
}
