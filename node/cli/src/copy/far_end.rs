//! The end of a copy that runs on another machine, as a task that lasts while this process holds it.

use std::{
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::Duration,
};

use bedo_api::{
    Code, Error, Result,
    client::pipe::{Reader, Writer},
    tasks::Task,
    tunnels::{Connect, StartCopy},
};
use bedo_proto::{channel::Channel, task::State};

use crate::{channel::Patience, follow::Progress, session::Connector};

/// How long the news of a task's end may take, once its channel has shown that it has ended.
const NEWS_PATIENCE: Duration = Duration::from_secs(2);

pub struct FarEnd {
    connector: Connector,
    request: StartCopy,
    /// Each state of the task. It disconnects after the last.
    states: Receiver<Result<Task>>,
    task: Option<Task>,
    /// A task has run, so a node that is down now will probably be back.
    has_run: bool,
    progress: Progress,
}

impl FarEnd {
    pub fn new(connector: Connector, request: StartCopy, json: bool) -> Self {
        let states = hold(&connector, &request);
        Self {
            connector,
            request,
            states,
            task: None,
            has_run: false,
            progress: Progress::new(json).past_cards(),
        }
    }

    pub fn machine(&self) -> &str {
        self.task.as_ref().and_then(|task| task.machine.as_deref()).unwrap_or("the other machine")
    }

    /// A channel for the next attempt. `None` if the task has completed, and so the copy has.
    pub fn open(&mut self, patience: &mut Patience) -> Result<Option<(Reader, Writer)>> {
        let mut wait = Duration::ZERO;
        loop {
            let error = match self.settle(wait) {
                Ok(task) if task.state == State::Completed => return Ok(None),
                Ok(task) if task.state == State::Running => {
                    self.has_run = true;
                    let connect = Connect { task: task.id, machine: None, channel: Channel::Files };
                    match self.connector.open(&connect) {
                        Ok(pipe) => return Ok(Some(pipe)),
                        Err(error) if error.code == Code::WrongState => {
                            wait = NEWS_PATIENCE;
                            patience.bear(crate::channel::broken(self.machine()))?;
                        }
                        Err(error) => _ = patience.bear(error)?,
                    }
                    continue;
                }
                Ok(task) if task.was_interrupted() => crate::channel::broken(self.machine()),
                Ok(task) => return Err(task.failure()),
                Err(error) if self.has_run => error,
                Err(error) => return Err(error),
            };
            patience.bear(error)?;
            self.task = None;
            self.states = hold(&self.connector, &self.request);
        }
    }

    /// The latest state of the task, once it runs or has ended. It waits up to `wait` for a new one.
    fn settle(&mut self, mut wait: Duration) -> Result<Task> {
        loop {
            let settled =
                self.task.clone().filter(|it| it.state == State::Running || it.state.has_ended());
            match (
                self.states.recv_timeout(if settled.is_some() { wait } else { Duration::MAX }),
                settled,
            ) {
                (Ok(task), _) => {
                    let task = self.task.insert(task?);
                    if task.state != State::Running && !task.state.has_ended() {
                        self.progress.show(task.clone());
                    }
                    wait = Duration::ZERO;
                }
                (Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected), Some(task)) => {
                    return Ok(task);
                }
                (Err(_), None) => return Err(Error::node_stopped()),
            }
        }
    }

    /// Waits briefly until the task has completed. If this process went first, the task would count as cancelled.
    pub fn await_end(&mut self) {
        while self.states.recv_timeout(NEWS_PATIENCE).is_ok() {}
    }
}

fn hold(connector: &Connector, request: &StartCopy) -> Receiver<Result<Task>> {
    let ((tell, states), connector, request) =
        (mpsc::channel(), connector.clone(), request.clone());
    thread::spawn(move || {
        let pass_on =
            |task| tell.send(Ok(task)).map_err(|_| Error::internal("nobody waits for the copy"));
        tell.send(connector.connect().and_then(|mut node| node.stream(&request, None, pass_on)))
            .ok();
    });
    states
}
