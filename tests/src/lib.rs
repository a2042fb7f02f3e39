//! One function for each parser that reads a peer's or a user's bytes. Each panics if the parser
//! does, or breaks its contract. The fuzzers and the seeded tests both call these.

mod outside;

use bedo::simulation::{Disk, Machine, Output};
use bedo_crdt::{Change, Content, Entry};
use bedo_proto::{
    Body, FleetId, Kind, MachineId, Nonce, Record, SecretKey, Signer, ThreadId, Time,
    cbor::{self, Nested},
    grant::{Grant, Judge, Pattern},
    join_key::{JoinKey, read_recovery_key},
    ledger::Ledger,
    membership::{Admission, Founding, Membership, Person},
    rights::{Policy, Right, Role},
    task::{Command, Request, Work},
    wire::{Frame, Greeting, ThreadFrame, Verdict},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::outside::{apps, forge_answers, streams, told_of};

const NOW: Time = Time(1_800_000_000_000);

pub type Target = (&'static str, fn(&[u8]), fn() -> Vec<Vec<u8>>);

/// Each target's name, its function, and valid inputs to start from.
pub const TARGETS: [Target; 8] = [
    ("records", records, record_samples),
    ("changes", changes, change_samples),
    ("join_keys", join_keys, key_samples),
    ("grants", grants, grant_samples),
    ("roster", roster, roster_samples),
    ("streams", streams, outside::stream_samples),
    ("apps", apps, outside::app_samples),
    ("forge_answers", forge_answers, outside::forge_samples),
];

/// An owner, and a member whose key signs whatever it is given.
struct Pair {
    owner: SecretKey,
    member: SecretKey,
    ledger: Vec<Record>,
    fleet: FleetId,
}

/// Any CBOR, under any kind.
#[derive(Serialize, Deserialize)]
struct Raw<const KIND: u16>(ciborium::Value);

impl<const KIND: u16> Body for Raw<KIND> {
    const KIND: Kind = Kind(KIND);
}

fn sign_raw(signer: &Signer, kind: u8, body: &[u8]) -> Option<Record> {
    macro_rules! kinds { ($($kind:literal)*) => { [$(|signer: &Signer, value| signer.sign(&Raw::<$kind>(value))),*] }; }
    let signers = kinds!(2 3 4 5 6 7 8 99 256 257 512 513 514 515 516 517);
    signers[usize::from(kind) % signers.len()](signer, cbor::decode(body).ok()?).ok()
}

impl Pair {
    fn new() -> Self {
        let [owner, member] = [1, 2].map(|seed| SecretKey::from_seed([seed; 32]));
        let person = |key: &SecretKey| Person::of_machine(key.id(), "someone".to_owned());
        let founding = Founding {
            recovery: MachineId([9; 32]),
            name: "owner".parse().unwrap(),
            person: person(&owner),
            at: NOW,
        };
        let founding = owner.signer(FleetId::default()).sign(&founding).unwrap();
        let admission = Admission {
            machine: member.id(),
            name: "member".parse().unwrap(),
            person: person(&member),
            role: Role::Member,
            at: NOW,
            until: None,
        };
        let fleet = FleetId(founding.id().0);
        Self {
            ledger: vec![founding, owner.signer(fleet).sign(&admission).unwrap()],
            owner,
            member,
            fleet,
        }
    }

    /// The owner's real engine, linked with the member and in one thread with it. Gives that
    /// thread's first change too.
    fn node(&self) -> (Machine, ThreadId, Record) {
        let mut node = Machine::start(
            Disk::new(&self.ledger[0], NOW),
            &self.owner,
            [0; 32],
            NOW,
            Some((self.ledger.clone(), Vec::new())),
        );
        node.link(vec![self.member.id()], true);
        node.call("thread.new", json!({ "title": "t", "with": ["member"] }), None).unwrap();
        let pushed = |output| {
            if let Output::Send(_, Frame::Thread(ThreadFrame::Push { thread, record })) = output {
                Some((thread, record))
            } else {
                None
            }
        };
        let (thread, first) = node.outputs.drain(..).find_map(pushed).unwrap();
        (node, thread, first)
    }

    fn change(&self, thread: ThreadId, parent: &Record, content: Content) -> Change {
        let (person, settings) = (
            Person::of_machine(self.member.id(), String::new()).id,
            [bedo_crdt::Setting::Title("new".to_owned()).encode()].into(),
        );
        Change {
            thread,
            parents: [parent.id()].into(),
            origin: None,
            person,
            at: NOW,
            entries: vec![Nested::new(&Entry::new(None, content))],
            settings,
        }
    }
}

/// The node must go on serving, and must have started nothing for a mere member.
fn assert_unharmed(node: &mut Machine, thread: ThreadId) {
    node.now.0 += 11_000;
    node.tick();
    assert!(!node.outputs.iter().any(|output| matches!(output, Output::Start(_))));
    for (op, args) in [
        ("fleet", json!({})),
        ("threads", json!({})),
        ("grants", json!({ "all": true })),
        ("approvals", json!({ "all": true })),
    ] {
        node.call(op, args, None).unwrap();
    }
    node.list_tasks();
    assert_eq!(node.merged_texts(thread), node.texts(thread));
}

/// The bytes as a record, a greeting and a frame. And after the first, which picks the kind, as
/// the body of a record with a valid signature.
pub fn records(bytes: &[u8]) {
    let Some((kind, body)) = bytes.split_first() else { return };
    assert!(Record::verify(bytes.to_vec()).ok().is_none_or(|record| record.bytes() == bytes));
    cbor::decode::<Verdict>(body).ok();
    let (greeting, frame) = (cbor::decode::<Greeting>(body).ok(), cbor::decode::<Frame>(body).ok());
    if cbor::decode::<ciborium::Value>(body).is_err() {
        return;
    }
    let pair = Pair::new();
    let ((mut node, thread, _), peer) = (pair.node(), pair.member.id());
    greeting.map(|greeting| node.judge(MachineId([7; 32]), greeting));
    let mut frames = Vec::from_iter(frame);
    if let Some(record) = sign_raw(&pair.member.signer(pair.fleet), *kind, body) {
        use bedo_proto::wire::FleetFrame::{Ledger, Profile};
        frames.extend([
            Frame::Fleet(Ledger(vec![record.clone()])),
            Frame::Fleet(Profile(record.clone())),
            Frame::Mail(record),
        ]);
    }
    node.receive(frames.into_iter().map(|frame| (peer, frame)).collect());
    assert_unharmed(&mut node, thread);
}

fn record_samples() -> Vec<Vec<u8>> {
    let pair = Pair::new();
    let (thread, start) = (pair.node().1, Nonce::derive("start", &[&[0; 32]]));
    let work = Nested::new(&Work::Command(Command {
        argv: vec!["true".to_owned()],
        ..Command::default()
    }));
    let request = Request {
        task: bedo_proto::TaskId::new([1; 8], pair.member.id()),
        executor: pair.owner.id(),
        start,
        work,
        handoff: false,
        deadline: Time(i64::MAX),
        asked: None,
        clock_offset: 0,
        max_runtime_ms: 1,
        live: false,
        cause: Default::default(),
        grants: Vec::new(),
    };
    let own = [
        (10, cbor::encode(&request)),
        (0, cbor::encode(&Frame::Thread(ThreadFrame::Want { thread, have: Vec::new() }))),
    ];
    // The body of each stored record is tried under every kind.
    let wire = wire_samples().into_iter().flat_map(|(kind, bytes)| match kind {
        "record" => (0..16).map(|kind| (kind, bytes[71..bytes.len() - 64].to_vec())).collect(),
        _ => vec![(0, bytes)],
    });
    own.into_iter().chain(wire).map(|(kind, body)| [vec![kind], body].concat()).collect()
}

/// The wire samples of every format.
pub fn wire_samples() -> Vec<(&'static str, Vec<u8>)> {
    let files = [include_str!("../fixtures/wire-1.txt"), include_str!("../fixtures/wire-2.txt")];
    files.into_iter().flat_map(read_samples).collect()
}

/// Each line of a file of wire samples: what it is, and its bytes.
pub fn read_samples(file: &'static str) -> Vec<(&'static str, Vec<u8>)> {
    let read = |line: &'static str| {
        let (kind, hex) = line.split_once(' ').unwrap();
        (kind, data_encoding::HEXLOWER.decode(hex.as_bytes()).unwrap())
    };
    file.lines().map(read).collect()
}

/// The bytes as a change that a participant has signed. A sound one must still get in after it.
pub fn changes(bytes: &[u8]) {
    if cbor::decode::<Change>(bytes).is_err() {
        return;
    }
    let pair = Pair::new();
    let ((mut node, thread, first), signer) = (pair.node(), pair.member.signer(pair.fleet));
    let Some(record) = sign_raw(&signer, 9, bytes) else { return };
    let sound = signer
        .sign(&pair.change(thread, &first, Content::Text { text: "sound".to_owned(), masked: 0 }))
        .unwrap();
    let claimed = record.open::<Change>().map_or(thread, |change| change.thread);
    node.receive(
        [(claimed, record), (thread, sound)]
            .map(|(thread, record)| {
                (pair.member.id(), Frame::Thread(ThreadFrame::Push { thread, record }))
            })
            .into(),
    );
    assert!(node.texts(thread).contains(&"sound".to_owned()));
    assert_unharmed(&mut node, thread);
}

fn change_samples() -> Vec<Vec<u8>> {
    let pair = Pair::new();
    let ((_, thread, first), party) = (pair.node(), bedo_crdt::Party::Person(Default::default()));
    let contents = [
        Content::Text { text: "hello".to_owned(), masked: 0 },
        Content::Invite(party.clone()),
        Content::Remove(party),
        Content::Task { task: Default::default(), text: "card".to_owned() },
    ];
    contents.map(|content| cbor::encode(&pair.change(thread, &first, content))).into()
}

/// A key that reads must say the same when it is written out and read again.
pub fn join_keys(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    read_recovery_key(&text).ok();
    bedo_proto::mask::text(&text);
    if let Ok(key) = text.parse::<JoinKey>() {
        assert_eq!(key.to_string().parse::<JoinKey>().unwrap().to_string(), key.to_string());
    }
}

fn key_samples() -> Vec<Vec<u8>> {
    let key = JoinKey {
        helpers: Vec::new(),
        fleet: FleetId([1; 32]),
        inviter: MachineId([2; 32]),
        addresses: vec!["192.0.2.7:4717".to_owned()],
        secret: Nonce([3; 16]),
        expires: NOW,
    };
    vec![
        key.to_string().into(),
        bedo_proto::join_key::spell_recovery_key(&SecretKey::from_seed([4; 32])).into(),
    ]
}

/// The bytes as a pattern, and as a grant. One from the member gives it nothing on the owner's
/// machine, and one from the owner gives only what it names.
pub fn grants(bytes: &[u8]) {
    let argv = ["cargo", "test"].map(String::from).to_vec();
    String::from_utf8_lossy(bytes).parse::<Pattern>().map(|pattern| pattern.matches(&argv)).ok();
    let Ok(grant) = cbor::decode::<Grant>(bytes) else { return };
    let (pair, work) = (Pair::new(), Work::Command(Command { argv, ..Command::default() }));
    for (issuer, may_give) in [(&pair.member, false), (&pair.owner, true)] {
        let mut ledger = Ledger::found(pair.ledger[0].clone()).unwrap();
        pair.ledger
            .iter()
            .chain(&sign_raw(&issuer.signer(pair.fleet), 5, bytes))
            .for_each(|record| _ = ledger.insert(record));
        let judge = Judge {
            ledger: &ledger,
            fleet: &Membership::of(&ledger),
            executor: pair.owner.id(),
            policy: &Policy::default(),
            used: &Default::default(),
            now: NOW,
        };
        let names_it = grant.holder == pair.member.id()
            && grant.rights.contains(&Right::Exec)
            && grant.covers(pair.owner.id())
            && grant.expires > NOW;
        assert!(
            judge.allows(pair.member.id(), Right::Exec, Some(&work)).is_err()
                || (may_give && names_it)
        );
    }
}

fn grant_samples() -> Vec<Vec<u8>> {
    let pair = Pair::new();
    let grant = Grant {
        ports: Default::default(),
        sandbox: Default::default(),
        holder: pair.member.id(),
        rights: [Right::Exec].into(),
        machines: Some([pair.owner.id()].into()),
        commands: vec!["cargo t* ...".parse().unwrap()],
        bedo: None,
        project: None,
        uses: Some(2),
        issued: NOW,
        expires: Time(NOW.0 + 1000),
        delegate: true,
        parent: None,
        nonce: Nonce::default(),
    };
    vec![cbor::encode(&grant), b"cargo 'a b' t?st* ...".to_vec()]
}

/// A file that cannot be read must say where.
pub fn roster(bytes: &[u8]) {
    if let Err(message) = bedo::simulation::read_roster(bytes) {
        assert!(message.contains(", line "), "{message}");
    }
}

fn roster_samples() -> Vec<Vec<u8>> {
    let file = r#"{"bedos": [ // comment
  {"id": "b", "job": "On {device}", "slots": ["mac-[0-9]*"], "project": "../x", "command": "./run {slot}", "routines": [
    {"label": "a", "goal": "g", "everyMinutes": 1.5, "atStart": true},
    {"label": "b", "goal": "g", "everyDays": 2, "at": "02:30", "tz": "Europe/Berlin"},
    {"label": "c", "goal": "g", "cron": "*/5 7 1,15 * mon-fri"},]}]}"#;
    vec![file.into(), format!("\u{feff}{file}").encode_utf16().flat_map(u16::to_le_bytes).collect()]
}
