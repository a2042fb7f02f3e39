//! Listing, reading and exporting threads. The work runs on reader connections.

use std::{sync::Arc, time::Duration};

use bedo_api::{
    Base64, Result,
    threads::*,
    web::{FetchThread, MarkSeen},
};
use bedo_crdt::Origin;
use bedo_proto::{MachineId, ThreadId};
use tokio::{sync::Mutex, time::Instant};

use crate::{
    access::Caller,
    engine::{Tx, events},
    node::{
        Node, Runtime,
        operation::{Inspect, Items, Reading, Transact, Wait, register},
    },
    store::Db,
    threads::{Thread, export, messages, unread, view::Scope},
};

/// How long the first read of a desk waits for its changes to arrive.
const FETCH_PATIENCE: Duration = Duration::from_secs(5);
const DEFAULT_COUNT: u32 = 50;

/// A reading that finds the thread which `name` means to `caller`, and then runs `read`.
pub fn with_thread<T>(
    node: &Node,
    tx: &Tx,
    caller: &Caller,
    name: &str,
    read: impl FnOnce(&Db, &Scope, Thread) -> Result<T> + Send + 'static,
) -> Result<Reading<T>> {
    let viewer = caller.viewer(node);
    let scope = viewer.scope(tx.now);
    let wanted = viewer.parse(tx, name)?;
    Ok(Box::new(move |db| read(db, &scope, scope.find(db, wanted)?)))
}

/// Runs [`with_thread`] for an operation that waits.
async fn read_thread<T: Send + 'static>(
    runtime: &Arc<Runtime>,
    caller: &Caller,
    name: String,
    read: impl FnOnce(&Db, &Scope, Thread) -> Result<T> + Send + 'static,
) -> Result<T> {
    let caller = caller.clone();
    let prepare = move |node: &mut Node, tx: &mut Tx| with_thread(node, tx, &caller, &name, read);
    runtime.read(runtime.engine.run(prepare).await?).await
}

register!(Inspect for ListThreads);
impl Inspect for ListThreads {
    fn prepare(self, node: &Node, tx: &Tx, caller: &Caller) -> Result<Reading<Threads>> {
        let scope = caller.viewer(node).scope(tx.now);
        Ok(Box::new(move |db| Ok(Threads { threads: scope.list(db, self.all)? })))
    }
}

register!(Inspect for ShowThread);
impl Inspect for ShowThread {
    fn prepare(self, node: &Node, tx: &Tx, caller: &Caller) -> Result<Reading<Self::Output>> {
        with_thread(node, tx, caller, &self.0, |db, scope, thread| scope.view(db, &thread))
    }
}

register!(Wait for SaveThread);
impl Wait for SaveThread {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, _: Items<()>) -> Result<Base64> {
        /// An export holds its whole thread in memory, so only one runs at a time.
        static EXPORTING: Mutex<()> = Mutex::const_new(());
        let guard = EXPORTING.lock().await;
        let save = move |db: &Db, scope: &Scope, thread: Thread| {
            // The read goes on if the client leaves, so it holds the lock itself.
            let _guard = guard;
            export::file(db, scope, &thread)
        };
        read_thread(&runtime, &caller, self.0, save).await.map(Base64)
    }
}

/// Finds a thread for reading. A desk that may be out of date here is fetched first.
pub async fn open(runtime: &Arc<Runtime>, caller: &Caller, name: String) -> Result<ThreadId> {
    let thread = read_thread(runtime, caller, name, |_, _, thread| Ok(thread)).await?;
    if let Origin::Desk { bedo } = &thread.origin {
        fetch_desk(runtime, thread.id, bedo.machine, thread.is_unwritten()).await?;
    }
    Ok(thread.id)
}

/// Pulls a desk's changes. Its `host` pushes every change to earlier readers, so a linked host is
/// asked only on the first read. If the host is out of reach, every linked machine is asked.
async fn fetch_desk(runtime: &Runtime, id: ThreadId, host: MachineId, is_new: bool) -> Result<()> {
    runtime.summon(host).await;
    let pull = move |node: &mut Node, tx: &mut Tx| {
        let sources = if !node.fleet.reaches(host) {
            node.fleet.linked().collect()
        } else if is_new && host != node.fleet.me {
            vec![host]
        } else {
            Vec::new()
        };
        for peer in &sources {
            node.threads.pull(tx, &node.fleet, *peer, id)?;
        }
        Ok(!sources.is_empty())
    };
    let mut is_pulling = runtime.engine.run(pull).await?;
    let until = Instant::now() + FETCH_PATIENCE;
    while is_pulling && Instant::now() < until {
        runtime.spread(1).await;
        is_pulling =
            runtime.engine.run(move |node, _| Ok(node.threads.is_pulling(&node.fleet, id))).await?;
    }
    Ok(())
}

register!(Wait for Read);
impl Wait for Read {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, _: Items<()>) -> Result<Messages> {
        let Read { thread, last, all, unread } = self;
        let id = open(&runtime, &caller, thread).await?;
        let viewer = caller.clone();
        let scope =
            runtime.engine.run(move |node, tx| Ok(viewer.viewer(node).scope(tx.now))).await?;
        let read = runtime.read(move |db| {
            let found = if unread {
                unread::all(db, id)?
            } else {
                messages::last(db, id, (!all).then(|| last.unwrap_or(DEFAULT_COUNT)))?
            };
            let messages =
                found.into_iter().map(|it| scope.message(db, it)).collect::<Result<_>>()?;
            Ok((Messages { messages }, events::latest(db)?))
        });
        let (messages, cursor) = read.await?;
        if caller.is_person() {
            // On a full disk this fails, and the messages can still be read.
            runtime.engine.run(move |_, tx| unread::mark_read(tx.db, id, cursor)).await.ok();
        }
        Ok(messages)
    }
}

register!(Wait for FetchThread);
impl Wait for FetchThread {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, _: Items<()>) -> Result<()> {
        open(&runtime, &caller, self.0).await.map(drop)
    }
}

register!(Transact for MarkSeen);
impl Transact for MarkSeen {
    fn run(self, _: &mut Node, tx: &mut Tx, _: &Caller) -> Result<()> {
        self.messages
            .into_iter()
            .try_for_each(|message| unread::mark_seen(tx.db, self.thread, message))
    }
}
