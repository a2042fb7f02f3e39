//! A member that holds a real key and speaks the real protocol, and says what a test tells it to.

use std::collections::{BTreeMap, BTreeSet};

use bedo::simulation::Impostor;
use bedo_crdt::{Change, Content, Entry};
use bedo_proto::{
    Body, FleetId, Kind, MachineId, Nonce, Record, SecretKey, TaskId, ThreadId, Time,
    cbor::Nested,
    membership::Person,
    task::{Command, Receipt, Request, State, Work},
    wire::{FleetFrame, Frame, Greeting, Refusal, ThreadFrame},
};

use super::*;

pub struct Rogue {
    pub key: SecretKey,
    pub fleet: FleetId,
    pub target: MachineId,
    pub link: Impostor,
    tasks: u64,
}

pub fn connect(key: &SecretKey, target: &Machine, proof: Vec<Record>) -> Result<Rogue, Refusal> {
    let status = target.ok("status");
    let (fleet, id) =
        (text(&status["fleet"]).parse().unwrap(), text(&status["machine"]["id"]).parse().unwrap());
    let link = Impostor::connect(
        key,
        Greeting::Hello { fleet, start: Nonce([1; 16]), proof },
        id,
        &text(&status["addresses"][0]),
    )?;
    Ok(Rogue { key: key.clone(), fleet, target: id, link, tasks: 0 })
}

pub fn key_of(machine: &Machine) -> SecretKey {
    let hex = std::fs::read_to_string(machine.home().join("machine.key")).unwrap();
    SecretKey::from_seed(hex.trim().parse::<MachineId>().unwrap().0)
}

impl Rogue {
    /// Joins `target`'s fleet by the book.
    pub fn join(target: &Machine, name: &str, role: &str) -> Self {
        let home = Machine::new(name);
        home.ok(&format!("join {} {}", target.invite(&format!("--role {role}")), home.setup()));
        connect(&key_of(&home), target, Vec::new()).unwrap()
    }

    pub fn sign(&self, body: &impl Body) -> Record {
        self.key.signer(self.fleet).sign(body).unwrap()
    }

    /// Signed with this key, but naming `author`.
    pub fn forge(&self, author: MachineId, body: &impl Body) -> Record {
        let mut bytes = self.sign(body).bytes().to_vec();
        let at = bytes.windows(32).position(|window| window == self.key.id().0).unwrap();
        bytes[at..at + 32].copy_from_slice(&author.0);
        Record::from_store(bytes).unwrap()
    }

    pub fn ask<T>(&mut self, frame: Frame, pick: impl Fn(Frame) -> Option<T>) -> Option<T> {
        self.link.exchange([frame]).into_iter().filter_map(pick).next_back()
    }

    pub fn ledger(&mut self, kind: Kind) -> Vec<Record> {
        let records = |frame| {
            if let Frame::Fleet(FleetFrame::Ledger(records)) = frame { Some(records) } else { None }
        };
        let all = self.ask(Frame::Fleet(FleetFrame::LedgerIds(BTreeSet::new())), records).unwrap();
        all.into_iter().filter(|record| record.kind() == kind).collect()
    }

    pub fn request(&mut self, command: &str) -> Request {
        let offer = self
            .ask(Frame::Probe(Nonce::default()), |frame| {
                if let Frame::Offer(offer) = frame { Some(offer) } else { None }
            })
            .unwrap();
        self.tasks += 1;
        Request {
            task: TaskId::new(self.tasks.to_le_bytes(), self.key.id()),
            executor: self.target,
            start: offer.start,
            work: Nested::new(&Work::Command(Command {
                argv: shlex::split(command).unwrap(),
                ..Command::default()
            })),
            handoff: false,
            deadline: Time(i64::MAX),
            asked: None,
            clock_offset: 0,
            max_runtime_ms: 60_000,
            live: false,
            cause: Default::default(),
            grants: Vec::new(),
        }
    }

    /// Sends a request, and gives the state in the receipt for it, if one came.
    pub fn mail(&mut self, record: Record) -> Option<State> {
        let task = record.open::<Request>().unwrap().task;
        self.ask(Frame::Mail(record), |frame| {
            let Frame::Mail(record) = frame else { return None };
            record
                .open::<Receipt>()
                .ok()
                .filter(|receipt| receipt.task == task)
                .map(|receipt| receipt.progress.state())
        })
    }

    pub fn submit(&mut self, command: &str, grants: &[Record]) -> Option<State> {
        let request = Request { grants: grants.to_vec(), ..self.request(command) };
        self.mail(self.sign(&request))
    }

    pub fn history(&mut self, thread: ThreadId) -> Vec<Record> {
        let page = |frame| {
            if let Frame::Thread(ThreadFrame::Page { records, .. }) = frame {
                Some(records)
            } else {
                None
            }
        };
        self.ask(Frame::Thread(ThreadFrame::Want { thread, have: Vec::new() }), page).unwrap()
    }

    pub fn change(&self, thread: ThreadId, parent: &Record, words: &str) -> Change {
        Change {
            thread,
            parents: [parent.id()].into(),
            origin: None,
            person: Person::of_machine(self.key.id(), String::new()).id,
            at: Time(0),
            entries: vec![Nested::new(&Entry::new(
                None,
                Content::Text { text: words.to_owned(), masked: 0 },
            ))],
            settings: BTreeMap::new(),
        }
    }

    pub fn push(&mut self, thread: ThreadId, record: Record) {
        self.link.exchange([Frame::Thread(ThreadFrame::Push { thread, record })]);
    }
}
