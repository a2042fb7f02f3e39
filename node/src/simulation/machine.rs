//! A node's real engine and jobs, on a store in memory and a clock that the caller turns.

use bedo_crdt::Content;
use bedo_proto::{
    MachineId, Nonce, Record, SecretKey, TaskId, ThreadId, Time,
    wire::{Frame, Greeting, Verdict},
};
use serde_json::Value;

use crate::{
    api::{Call, Error, Identity, Result},
    config::{Config, Home},
    engine::{Effect, Engine, Tx},
    fleet::Fleet,
    harness::Exit,
    ops::{Claim, Facts, Node, table},
    store::Db,
    threads::{Thread, messages},
};

/// All that survives a crash.
pub struct Disk(Db);

impl Disk {
    pub fn new(founding: &Record, now: Time) -> Self {
        let db = Db::in_memory().expect("SQLite opens in memory");
        Fleet::found(&db, founding, now).expect("an empty store takes a record");
        Self(db)
    }
}

/// What the node asks of the world.
#[derive(Debug)]
pub enum Output {
    Send(MachineId, Frame),
    /// What it now greets other machines with.
    Connect(Option<Greeting>),
    Start(TaskId),
    Stop(TaskId),
}

pub struct Machine {
    engine: Engine<Node>,
    /// The machine's wall clock.
    pub now: Time,
    pub outputs: Vec<Output>,
}

/// Every step but a call must succeed, so these panic on an error.
impl Machine {
    /// `welcome` is what the inviter gave a machine that has just joined.
    pub fn start(
        disk: Disk,
        key: &SecretKey,
        seed: [u8; 32],
        now: Time,
        welcome: Option<(Vec<Record>, Vec<Record>)>,
    ) -> Self {
        let home = Home::locate(Some("/nonexistent".into())).expect("the path is absolute");
        let node =
            Node::load(&disk.0, home, key, Nonce::derive("start", &[&seed]), Facts::default())
                .expect("the store loads");
        let mut machine = Self {
            engine: Engine::new(disk.0, node, Config::default(), seed),
            now,
            outputs: Vec::new(),
        };
        machine.must(move |node, tx| {
            welcome
                .iter()
                .try_for_each(|(ledger, profiles)| node.fleet.take_welcome(tx, ledger, profiles))?;
            node.start(tx)
        });
        machine
    }

    pub fn crash(self) -> Disk {
        Disk(self.engine.into_store())
    }

    /// Runs an operation that is one step. The error is its code and message.
    pub fn call(&mut self, op: &str, args: Value, idem: Option<String>) -> Result<Value, String> {
        let call = Call { op: op.to_owned(), args, identity: Identity::default(), idem };
        let result = self.step(|node, tx| table::run_step(node, tx, &Claim::default(), call));
        result
            .inspect_err(|error| assert!(!error.is_failure(), "{op}: {error}"))
            .map_err(|error| format!("{:?}: {error}", error.code))
    }

    pub fn judge(&mut self, peer: MachineId, greeting: Greeting) -> Verdict {
        self.must(move |node, tx| node.fleet.judge(tx, peer, greeting))
    }

    pub fn link(&mut self, peer: MachineId, up: bool) {
        self.must(move |node, tx| node.link(tx, peer, up));
    }

    pub fn receive(&mut self, peer: MachineId, frame: Frame) {
        self.must(move |node, tx| node.receive(tx, peer, frame));
    }

    pub fn exited(&mut self, task: TaskId, code: i32) {
        let exit = Exit { status: Some(Ok(code)), ..Exit::default() };
        self.must(move |node, tx| node.exited(tx, task, &exit));
    }

    /// Runs the timers that are due.
    pub fn tick(&mut self) {
        if self.engine.deadline().is_some_and(|deadline| deadline <= self.now) {
            self.must(|_, _| Ok(()));
        }
    }

    /// What was said in a thread, in reading order. Its index and its Automerge document must agree.
    pub fn texts(&mut self, id: ThreadId) -> Vec<String> {
        self.must(move |node, tx| {
            let Some(thread) = Thread::load(tx.db, id)? else { return Ok(Vec::new()) };
            let indexed: Vec<String> = messages::last(tx.db, id, None)?
                .iter()
                .filter_map(|message| message.text().map(String::from))
                .collect();
            let said = |entry: bedo_crdt::Entry| {
                if let Content::Text { text, .. } = entry.content { Some(text) } else { None }
            };
            let merged: Vec<String> =
                node.threads.document_entries(tx, &thread)?.into_iter().filter_map(said).collect();
            if indexed == merged {
                Ok(indexed)
            } else {
                Err(Error::internal("the index and the document differ"))
            }
        })
    }

    fn must<T: Send + 'static>(
        &mut self,
        run: impl FnOnce(&mut Node, &mut Tx) -> Result<T> + Send + 'static,
    ) -> T {
        self.step(run).unwrap_or_else(|error| panic!("a step failed: {error}"))
    }

    fn step<T: Send + 'static>(
        &mut self,
        run: impl FnOnce(&mut Node, &mut Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (result, effects) = self.engine.step(self.now, run);
        self.outputs.extend(effects.into_iter().filter_map(|effect| match effect {
            Effect::Send { to, frame } => Some(Output::Send(to, frame)),
            Effect::Connect(plan) => Some(Output::Connect(plan.hello)),
            Effect::Start(launch, _) => Some(Output::Start(launch.task)),
            Effect::Stop(task) => Some(Output::Stop(task)),
            Effect::Answer { .. } | Effect::Errand(..) | Effect::Reply(_) | Effect::Restart => None,
        }));
        result
    }
}
