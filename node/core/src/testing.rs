//! A node for unit tests: the real engine and features, with a store in memory and no processes.
//!
//! Its fleet has numbered machines, named `m0`, `m1` and so on. Machine 0 is the owner. A test
//! holds every machine's key, so it can sign what the others would send.

use std::{sync::Arc, time::Duration};

use bedo_api::{
    Call, Operation, Result,
    config::{Config, Home},
};
use bedo_proto::{
    Body, FleetId, MachineId, Nonce, Record, RecordId, SecretKey, TaskId, Time,
    cbor::Nested,
    membership::{Admission, Founding, Person},
    rights::Role,
    task::{Command, Request, Work},
    wire::Frame,
};
use bedo_sys::clocks::Clocks;

use crate::{
    access::Credentials,
    daemon::dispatch,
    engine::{Engine, Tx},
    fleet::Fleet,
    node::{Facts, Node},
    store::Db,
};

/// When every test begins: in November 2023.
pub const START: Time = Time(1_700_000_000_000);

pub fn key(machine: u8) -> SecretKey {
    SecretKey::from_seed([machine; 32])
}

pub fn id(machine: u8) -> MachineId {
    key(machine).id()
}

fn admission(machine: u8, role: Role) -> Admission {
    let name = format!("m{machine}");
    Admission {
        machine: id(machine),
        name: name.parse().unwrap(),
        person: Person::of_machine(id(machine), name),
        role,
        at: START,
        until: None,
    }
}

/// Work that runs the command `line`, split at its spaces.
pub fn command(line: &str) -> Work {
    let argv = line.split(' ').map(String::from).collect();
    Work::Command(Command { argv, ..Command::default() })
}

pub struct TestNode {
    engine: Engine<Node>,
    fleet: FleetId,
    pub now: Time,
    /// How much time has passed since [`START`].
    elapsed: Duration,
}

impl TestNode {
    /// The running node of machine `me`, in a fleet where machine `n + 1` has `roles[n]`. Nodes
    /// that are made with the same `roles` are in the same fleet. It has no links.
    pub fn new(me: u8, roles: &[Role]) -> Self {
        let Admission { name, person, .. } = admission(0, Role::Owner);
        let founding = Founding { recovery: id(u8::MAX), name, person, at: START };
        let founding = key(0).signer(FleetId::default()).sign(&founding).unwrap();
        let db = Db::in_memory().unwrap();
        Fleet::found(&db, &founding, START).unwrap();
        let home = Home::locate(Some("/nonexistent".into())).unwrap();
        let node = Node::load(&db, home, &key(me), Nonce([me; 16]), Facts::default()).unwrap();
        let fleet = node.fleet.id();
        let engine =
            Engine::new(db, node, Config::default(), [me; 32], clocks(START, Duration::ZERO));
        let mut test = Self { engine, fleet, now: START, elapsed: Duration::ZERO };
        for (machine, role) in (1..).zip(roles) {
            test.learn(0, &admission(machine, *role));
        }
        test.step(|node, tx| node.start(tx)).unwrap();
        test
    }

    /// Runs one step and its follow-ups, and commits them. Their effects are dropped.
    pub fn step<T: Send + 'static>(
        &mut self,
        run: impl FnOnce(&mut Node, &mut Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.engine.step(run)
    }

    /// Calls an operation that does not wait, as the operator.
    pub fn call<O: Operation>(&mut self, op: &O) -> Result<O::Output> {
        self.call_as(Credentials::operator(), op)
    }

    pub fn call_as<O: Operation>(&mut self, credentials: Credentials, op: &O) -> Result<O::Output> {
        let (args, identity) = (serde_json::to_value(op)?, credentials.identity.clone());
        let call = Call { op: O::NAME.to_owned(), args, identity, idem: None };
        let output = self.step(move |node, tx| dispatch::run_step(node, tx, &credentials, call))?;
        Ok(serde_json::from_value(output)?)
    }

    /// Changes the settings in memory.
    pub fn configure(&mut self, change: impl FnOnce(&mut Config) + Send + 'static) {
        let step = |_: &mut Node, tx: &mut Tx| {
            change(Arc::make_mut(tx.config));
            Ok(())
        };
        self.step(step).unwrap();
    }

    /// Lets time pass, and runs the timers that are then due.
    pub fn advance(&mut self, time: Duration) {
        self.elapsed += time;
        self.set_clock_forward(time);
    }

    /// Moves the wall clock alone.
    pub fn set_clock_forward(&mut self, time: Duration) {
        self.now = self.now + time;
        self.engine.advance(clocks(self.now, self.elapsed));
        self.step(|_, _| Ok(())).unwrap();
    }

    pub fn sign(&self, by: u8, body: &impl Body) -> Record {
        key(by).signer(self.fleet).sign(body).unwrap()
    }

    /// Adds a record that machine `by` has signed to the ledger, such as a grant or a removal.
    pub fn learn(&mut self, by: u8, body: &impl Body) -> RecordId {
        let record = self.sign(by, body);
        let record_id = record.id();
        self.step(move |node, tx| node.fleet.add_records(tx, &[record], id(by))).unwrap();
        record_id
    }

    /// Delivers a record from the outbox of machine `by`, such as a request or an answer to a card.
    pub fn deliver(&mut self, by: u8, body: &impl Body) {
        let frame = Frame::Mail(self.sign(by, body));
        self.step(move |node, tx| node.receive(tx, id(by), frame)).unwrap();
    }

    /// Has machine `by` ask this one for `work`. A task that starts stays `running`.
    pub fn request(&mut self, by: u8, work: &Work) -> TaskId {
        let request = self.new_request(by, work);
        self.deliver(by, &request);
        request.task
    }

    /// A request from machine `by` that may start within 15 minutes, and run for an hour.
    pub fn new_request(&mut self, by: u8, work: &Work) -> Request {
        let look =
            |node: &mut Node, tx: &mut Tx| Ok((node.fleet.me, node.fleet.start, tx.random()));
        let (executor, start, random) = self.step(look).unwrap();
        Request {
            task: TaskId::new(random, id(by)),
            executor,
            start,
            work: Nested::new(work),
            handoff: false,
            deadline: self.now + Duration::from_secs(900),
            asked: None,
            clock_offset: 0,
            max_runtime_ms: 3_600_000,
            live: false,
            cause: Default::default(),
            grants: Vec::new(),
        }
    }
}

fn clocks(wall: Time, steady: Duration) -> Clocks {
    Clocks { wall, steady, awake: steady }
}
