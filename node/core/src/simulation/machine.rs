//! A node's real engine and features, with a store in memory and a clock that the caller sets.

use std::{
    any::Any,
    collections::BTreeSet,
    sync::{Arc, mpsc},
};

use bedo_api::{
    Call, Code, Error, Identity, Result,
    config::{Config, Home},
};
use bedo_crdt::Content;
use bedo_mesh::{LinkPlan, Path, Route, Routes};
use bedo_proto::{
    MachineId, Nonce, Record, SecretKey, TaskId, ThreadId, Time,
    wire::{Frame, Greeting, Refusal, Verdict},
};
use bedo_sys::clocks::Clocks;
use serde_json::Value;

use crate::{
    access::Credentials,
    daemon::dispatch,
    engine::{Effect, Engine, Step, Tx},
    fleet::{Fleet, PROFILE, effects::SendFrame},
    node::{Facts, Node},
    runner::Exit,
    store::Db,
    tasks::{
        self,
        executor::ending::Stop,
        work::{outcome::exited, process::Start},
    },
    threads::{export, messages},
};

/// All that survives a crash.
pub struct Disk {
    db: Db,
    /// Whether the node will detect that this store is an earlier copy.
    pub is_copy: bool,
}

impl Disk {
    pub fn new(founding: &Record, now: Time) -> Self {
        Self::holding(Db::in_memory().expect("SQLite opens in memory"), founding, now)
    }

    /// In a temporary file, for a fleet whose stores would not all fit in memory.
    pub fn in_file(founding: &Record, now: Time) -> Self {
        Self::holding(Db::temporary().expect("a temporary file can be made"), founding, now)
    }

    fn holding(db: Db, founding: &Record, now: Time) -> Self {
        Fleet::found(&db, founding, now).expect("an empty store takes a record");
        Self { db, is_copy: false }
    }
}

/// What the node asks of the world.
#[derive(Debug)]
pub enum Output {
    Send(MachineId, Frame),
    /// The node's current greeting, and the machines with which it keeps links.
    Connect(Option<Greeting>, BTreeSet<MachineId>),
    /// The machines that the node does not dial.
    Spare(BTreeSet<MachineId>),
    Start(TaskId),
    Stop(TaskId),
}

/// What goes wrong with the disk during one batch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    Writes,
    Commit,
}

pub struct Machine {
    engine: Engine<Node>,
    /// The machine's wall clock.
    pub now: Time,
    /// How far the wall clock has been set since the start, in milliseconds.
    set_by: i64,
    pub outputs: Vec<Output>,
    pub mishap: Option<Mishap>,
    has_had_mishap: bool,
}

/// Without a mishap, every step but a call must succeed, so these panic on an error.
impl Machine {
    /// `welcome` is the ledger and profiles that an inviter gave a machine that has just joined.
    /// The same `seed` gives the same start nonce, as when a machine resumes from a snapshot.
    pub fn start(
        disk: Disk,
        key: &SecretKey,
        seed: [u8; 32],
        now: Time,
        welcome: Option<(Vec<Record>, Vec<Record>)>,
    ) -> Self {
        let Disk { db, is_copy } = disk;
        let home = Home::locate(Some("/nonexistent".into())).expect("the path is absolute");
        let node = Node::load(&db, home, key, Nonce::derive("start", &[&seed]), Facts::default())
            .expect("the store loads");
        let dice = bedo_proto::RecordId::derive("dice", &[&seed, &now.0.to_le_bytes()]).0;
        let mut machine = Self {
            engine: Engine::new(db, node, Config::default(), dice, clocks(now, 0)),
            now,
            set_by: 0,
            outputs: Vec::new(),
            mishap: None,
            has_had_mishap: false,
        };
        machine.must(move |node, tx| {
            if let Some((ledger, profiles)) = &welcome {
                node.fleet.take_welcome(tx, ledger, profiles)?;
            }
            if is_copy {
                node.distrust(tx)?;
            }
            node.start(tx)
        });
        machine
    }

    pub fn crash(self) -> Disk {
        Disk { db: self.engine.into_store(), is_copy: false }
    }

    pub fn backup(&self) -> Disk {
        Disk {
            db: self.engine.store().copy_in_memory().expect("the store can be copied"),
            is_copy: true,
        }
    }

    /// Runs an operation that is one step. The error is its code and message.
    pub fn call(&mut self, op: &str, args: Value, idem: Option<String>) -> Result<Value, String> {
        let call = Call { op: op.to_owned(), args, identity: Identity::default(), idem };
        let result = self
            .batch([|node: &mut Node, tx: &mut Tx| {
                dispatch::run_step(node, tx, &Credentials::operator(), call)
            }])
            .remove(0);
        result.map_err(|error| format!("{:?}: {error}", error.code))
    }

    pub fn judge(&mut self, peer: MachineId, greeting: Greeting) -> Option<Verdict> {
        self.must(move |node, tx| node.fleet.judge(tx, peer, greeting))
    }

    pub fn refused_by(&mut self, peer: MachineId, refusal: Refusal) {
        self.must(move |node, tx| node.fleet.refused_by(tx, peer, refusal));
    }

    /// Notes in one batch that the links to `peers` have come up, or gone.
    pub fn link(&mut self, peers: Vec<MachineId>, up: bool) {
        let path = Path { route: Route::Quic(([127, 0, 0, 1], 0).into()), measured: None };
        self.must(move |node, tx| {
            peers.into_iter().try_for_each(|peer| node.link(tx, peer, up.then_some(path)))
        });
    }

    /// The latest profile of `machine` that it holds.
    pub fn profile(&self, machine: MachineId) -> Option<Record> {
        self.engine
            .store()
            .one("SELECT record FROM profiles WHERE machine = ?", &[&machine])
            .expect("the store can be read")
    }

    /// Takes in the profiles of other machines, as from an inviter.
    pub fn learn(&mut self, profiles: Vec<Record>) {
        self.must(move |node, tx| node.fleet.take_welcome(tx, &[], &profiles));
    }

    pub fn become_keeper(&mut self) {
        self.must(|_, tx| {
            Arc::make_mut(tx.config).keeper = true;
            tx.touch(PROFILE);
            Ok(())
        });
    }

    /// Handles `frames` in one batch, as if they had arrived together.
    pub fn receive(&mut self, frames: Vec<(MachineId, Frame)>) {
        let steps = frames
            .into_iter()
            .map(|(peer, frame)| move |node: &mut Node, tx: &mut Tx| node.receive(tx, peer, frame));
        self.batch(steps);
    }

    /// Reports that the task's process has exited. Says whether the node stored that.
    pub fn exited(&mut self, task: TaskId, code: i32) -> bool {
        let exit = Exit { status: Some(Ok(code)), ..Exit::default() };
        self.must(move |node, tx| exited(node, tx, task, &exit)).is_some()
    }

    /// When the next timer is due, by this machine's wall clock.
    pub fn deadline(&self) -> Option<Time> {
        self.engine.deadline()
    }

    /// Sets the wall clock, with no time passing.
    pub fn jump_clock(&mut self, by_ms: i64) {
        self.now.0 += by_ms;
        self.set_by += by_ms;
        self.tick();
    }

    /// Runs the timers that are due.
    pub fn tick(&mut self) {
        self.must(|_, _| Ok(()));
    }

    /// What was said in a thread, in reading order.
    pub fn texts(&self, id: ThreadId) -> Vec<String> {
        let all = messages::last(self.engine.store(), id, None).expect("the index can be read");
        all.iter().filter_map(|message| message.text().map(String::from)).collect()
    }

    /// As [`Machine::texts`], but read from the thread's Automerge export.
    pub fn merged_texts(&mut self, id: ThreadId) -> Vec<String> {
        let said = |entry: bedo_crdt::Entry| {
            if let Content::Text { text, .. } = entry.content { Some(text) } else { None }
        };
        let mut history = export::history(self.engine.store(), id).expect("the log can be read");
        history.entries().expect("the export can be read").into_iter().filter_map(said).collect()
    }

    /// What `bedo tasks` lists. That operation itself needs a runtime.
    pub fn list_tasks(&mut self) -> Option<Vec<bedo_api::tasks::Task>> {
        self.must(|node, tx| {
            let recent = tasks::listing::recent(tx.db, node.fleet.me, u32::MAX)?;
            recent.iter().map(|task| task.view(tx, &node.fleet)).collect()
        })
    }

    fn must<T: Send + 'static>(
        &mut self,
        run: impl FnOnce(&mut Node, &mut Tx) -> Result<T> + Send + 'static,
    ) -> Option<T> {
        let excused = self.mishap.is_some();
        self.batch([run])
            .remove(0)
            .inspect_err(|error| assert!(excused, "a step failed: {error}"))
            .ok()
    }

    fn batch<T: Send + 'static, F>(&mut self, runs: impl IntoIterator<Item = F>) -> Vec<Result<T>>
    where
        F: FnOnce(&mut Node, &mut Tx) -> Result<T> + Send + 'static,
    {
        let (send, results) = mpsc::channel();
        let step = |run| {
            let send = send.clone();
            Step::new(run, move |result| _ = send.send(result))
        };
        let (mishap, mut steps): (_, Vec<_>) =
            (self.mishap.take(), runs.into_iter().map(step).collect());
        let set = |engine: &Engine<Node>, sql| engine.store().batch(sql).expect("a pragma is set");
        match mishap {
            Some(Mishap::Writes) => set(&self.engine, "PRAGMA query_only = ON"),
            // SQLite checks a deferred foreign key only on commit, so this makes the commit fail.
            Some(Mishap::Commit) => steps.push(Step::new(|_, tx: &mut Tx| tx.db.batch(DOOM), drop)),
            None => {}
        }
        let outputs = &mut self.outputs;
        self.engine.advance(clocks(self.now, self.set_by));
        self.engine
            .run(steps, |_, done| outputs.extend(done.effects.into_iter().filter_map(output)));
        if mishap == Some(Mishap::Writes) {
            set(&self.engine, "PRAGMA query_only = OFF");
        }

        if mishap.is_some() {
            self.has_had_mishap = true;
        }
        let setback = self.engine.setbacks().next().filter(|_| !self.has_had_mishap);
        assert_eq!(setback.map(ToString::to_string), None);

        let is_excused = |error: &Error| {
            !error.is_failure() || (mishap.is_some() && error.code == Code::StoreFailed)
        };
        results
            .try_iter()
            .inspect(|result| {
                assert!(result.as_ref().err().is_none_or(is_excused), "{:?}", result.as_ref().err())
            })
            .collect()
    }
}

/// A simulated process goes on while its machine sleeps, so the machine counts as awake.
fn clocks(wall: Time, set_by: i64) -> Clocks {
    let steady = wall.since(Time(set_by));
    Clocks { wall, steady, awake: steady }
}

const DOOM: &str = "CREATE TEMP TABLE doom
    (id INTEGER PRIMARY KEY, other REFERENCES doom DEFERRABLE INITIALLY DEFERRED);
    INSERT INTO doom VALUES (1, 2)";

fn output(effect: Box<dyn Effect>) -> Option<Output> {
    let effect: &dyn Any = &*effect;
    if let Some(SendFrame { to, frame }) = effect.downcast_ref() {
        Some(Output::Send(*to, frame.clone()))
    } else if let Some(LinkPlan { hello, peers }) = effect.downcast_ref() {
        Some(Output::Connect(hello.clone(), peers.keys().copied().collect()))
    } else if let Some(Routes { spare, .. }) = effect.downcast_ref() {
        Some(Output::Spare(spare.clone()))
    } else if let Some(Start { launch, .. }) = effect.downcast_ref() {
        Some(Output::Start(launch.task))
    } else {
        effect.downcast_ref().map(|Stop(task)| Output::Stop(*task))
    }
}
