//! Runs the engine on a thread of its own, with the machine's real clocks.

use std::{thread::JoinHandle, time::Duration};

use bedo_api::{Error, Result};
use bedo_sys::clocks::Clocks;
use tokio::sync::{mpsc, oneshot};

use super::{Committed, Engine, State, Step, Tx};
use crate::store::Db;

const QUEUE: usize = 1024;
/// Enough to share one flush widely, and few enough that the first step's reply is prompt.
const BATCH: usize = 128;
/// Timers stop while a machine sleeps, so the wall clock is read at least this often.
const LOOK: Duration = Duration::from_secs(1);

enum Order<S> {
    Run(Step<S>),
    Stop,
}

pub struct Handle<S>(mpsc::Sender<Order<S>>);

pub struct Queue<S>(mpsc::Receiver<Order<S>>);

pub fn channel<S>() -> (Handle<S>, Queue<S>) {
    let (send, receive) = mpsc::channel(QUEUE);
    (Handle(send), Queue(receive))
}

impl<S: State + Send> Handle<S> {
    /// Queues a step, and gives a future for its result once that is on disk.
    pub async fn submit<T: Send + 'static, F>(
        &self,
        run: F,
    ) -> impl Future<Output = Result<T>> + use<S, T, F>
    where
        F: FnOnce(&mut S, &mut Tx) -> Result<T> + Send + 'static,
    {
        let (send, receive) = oneshot::channel();
        self.0.send(Order::Run(Step::new(run, |result| _ = send.send(result)))).await.ok();
        async { receive.await.unwrap_or_else(|_| Err(Error::node_stopped())) }
    }

    pub async fn run<T: Send + 'static>(
        &self,
        run: impl FnOnce(&mut S, &mut Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.submit(run).await.await
    }

    /// Queues a step whose result nobody waits for.
    pub async fn post(&self, run: impl FnOnce(&mut S, &mut Tx) -> Result<()> + Send + 'static) {
        let log = |result: Result<()>| {
            _ = result.inspect_err(|error| tracing::warn!(%error, "a step was refused"))
        };
        self.0.send(Order::Run(Step::new(run, log))).await.ok();
    }

    /// Ends the thread after the steps that are queued.
    pub async fn stop(&self) {
        self.0.send(Order::Stop).await.ok();
    }
}

impl<S: State + Send> Queue<S> {
    pub fn serve(
        mut self,
        mut engine: Engine<S>,
        mut release: impl FnMut(&Db, Committed) + Send + 'static,
    ) -> std::io::Result<JoinHandle<()>> {
        let runtime = tokio::runtime::Handle::current();
        std::thread::Builder::new().name("engine".to_owned()).spawn(move || {
            let _effects_can_spawn = runtime.enter();
            let mut stopping = false;
            while !stopping {
                let wait = engine
                    .deadline()
                    .map_or(LOOK, |deadline| deadline.since(bedo_sys::now()).min(LOOK));
                let mut orders = Vec::new();
                let next = async {
                    tokio::time::timeout(wait, self.0.recv_many(&mut orders, BATCH)).await
                };
                stopping = runtime.block_on(next) == Ok(0);

                let now = Clocks::read();
                engine.advance(now);
                let mut steps = Vec::new();
                for order in orders {
                    match order {
                        Order::Run(step) => steps.push(step),
                        Order::Stop => stopping = true,
                    }
                }
                if !steps.is_empty()
                    || engine.deadline().is_some_and(|deadline| deadline <= now.wall)
                {
                    engine.run(steps, &mut release);
                }
            }
            // Empty the write-ahead log, so that a stopped node's store is one file.
            engine.db.batch("PRAGMA wal_checkpoint(TRUNCATE)").ok();
        })
    }
}
