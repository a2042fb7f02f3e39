//! What each released format stored and sent. Every later version must read these.

use std::{collections::BTreeSet, fs, path::Path};

use bedo_proto::{
    Body, Kind, Record,
    card::{Answer, Card, Shown},
    cbor,
    grant::{Grant, Revocation},
    join_key::JoinKey,
    membership::*,
    presence::Profile,
    sealed::{OfflineFrame, Payload, Sealed},
    task::{Cancel, Inquiry, Receipt, Request, Work},
    wire::{Circuit, Frame, Greeting, Verdict},
};
use ciborium::Value as Cbor;

use crate::harness::*;

/// Whether `new` says all that `old` did.
fn keeps(new: &Cbor, old: &Cbor) -> bool {
    match (new, old) {
        (Cbor::Map(new), Cbor::Map(old)) => old
            .iter()
            .all(|(key, old)| new.iter().any(|(other, new)| other == key && keeps(new, old))),
        (Cbor::Array(new), Cbor::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| keeps(new, old))
        }
        _ => new == old,
    }
}

fn reread<T: serde::Serialize + serde::de::DeserializeOwned>(bytes: &[u8]) {
    let again = cbor::encode(&cbor::decode::<T>(bytes).unwrap());
    assert!(
        keeps(&cbor::decode(&again).unwrap(), &cbor::decode(bytes).unwrap()),
        "{}",
        std::any::type_name::<T>()
    );
}

fn body<B: Body>() -> (Kind, fn(&[u8])) {
    (B::KIND, reread::<B>)
}

fn reread_record(bytes: &[u8]) -> Kind {
    let readers = [
        body::<Founding>(),
        body::<Admission>(),
        body::<Removal>(),
        body::<RoleChange>(),
        body::<Recovery>(),
        body::<Pin>(),
        body::<Grant>(),
        body::<Revocation>(),
        body::<Profile>(),
        body::<bedo_crdt::Change>(),
        body::<Request>(),
        body::<Receipt>(),
        body::<Cancel>(),
        body::<Card>(),
        body::<Answer>(),
        body::<Inquiry>(),
        body::<OfflineFrame>(),
        body::<Sealed>(),
    ];
    let record = Record::verify(bytes.to_vec()).unwrap();
    let (_, reread_body) = readers.iter().find(|(kind, _)| *kind == record.kind()).unwrap();
    reread_body(&bytes[71..bytes.len() - 64]);
    if let Ok(request) = record.open::<Request>() {
        reread::<Work>(request.work.bytes());
    }
    if let Ok(card) = record.open::<Card>() {
        reread::<Shown>(card.shown.bytes());
    }
    for entry in record.open::<bedo_crdt::Change>().iter().flat_map(|change| &change.entries) {
        reread::<bedo_crdt::Entry>(entry.bytes());
    }
    record.kind()
}

/// Gives the number of kinds of record among the samples.
fn reread_wire(samples: &'static str) -> usize {
    let mut kinds = BTreeSet::new();
    for (what, bytes) in bedo_tests::read_samples(samples) {
        match what {
            "frame" => reread::<Frame>(&bytes),
            "greeting" => reread::<Greeting>(&bytes),
            "verdict" => reread::<Verdict>(&bytes),
            "circuit" => reread::<Circuit>(&bytes),
            "letter" => reread::<Payload>(&bytes),
            "work" => reread::<Work>(&bytes),
            "key" => {
                let key = str::from_utf8(&bytes).unwrap();
                assert_eq!(key.parse::<JoinKey>().unwrap().to_string(), key);
            }
            _ => _ = kinds.insert(reread_record(&bytes).0),
        }
    }
    kinds.len()
}

#[test]
fn the_wire_of_format_1_is_read_whole() {
    assert_eq!(reread_wire(include_str!("../fixtures/wire-1.txt")), 15);
}

#[test]
fn the_wire_of_format_2_is_read_whole() {
    assert_eq!(reread_wire(include_str!("../fixtures/wire-2.txt")), 18);
}

fn fixture(name: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name);
    path.to_str().unwrap().to_owned()
}

fn with_home(name: &str, home: &str) -> Machine {
    let machine = Machine::new(name);
    machine.folder_as_repo("").sh(&format!("cp -R {} home", quoted(&fixture(home))));
    machine.ok("doctor");
    machine
}

/// Checks that each chosen command in the file `answers` still says all that it said.
fn answers_as_before(machine: &Machine, answers: &str, is_chosen: impl Fn(&str) -> bool) {
    let expected: Value = serde_json::from_slice(&fs::read(fixture(answers)).unwrap()).unwrap();
    for (line, old) in expected.as_object().unwrap().iter().filter(|(line, _)| is_chosen(line)) {
        let new = machine.ok(line);
        let [new_cbor, old_cbor] = [&new, old].map(|data| Cbor::serialized(data).unwrap());
        assert!(keeps(&new_cbor, &old_cbor), "`{line}` gave\n{old}\nand now gives\n{new}");
    }
}

#[test]
fn a_home_of_format_1_opens_whole() {
    let mut a = with_home("a", "home-1");
    a.start();
    answers_as_before(&a, "home-1.json", |_| true);
    assert_eq!(a.ask("@shout", "again")["answer"], "AGAIN");
}

/// A node gives up the open tasks of a store that it knows to be a copy. This one is to stand for
/// the home of a user who upgrades, so it loses the date by which the node would know.
fn in_place(name: &str) -> Machine {
    let mut machine = with_home(name, &format!("fleet-2/{name}"));
    let store = rusqlite::Connection::open(machine.home().join("store.db")).unwrap();
    assert_eq!(store.execute("DELETE FROM meta WHERE key = 'born'", []), Ok(1));
    drop(store);
    machine.start();
    machine
}

/// One test, since its nodes have the same keys and would find those of another.
#[test]
fn the_homes_and_the_backup_of_format_2_open_whole_and_their_work_goes_on() {
    let mut a = in_place("a");
    answers_as_before(&a, "fleet-2.json", |_| true);
    let tasks = a.ok("tasks")["tasks"].take();
    let states = BTreeSet::from_iter(list(&column(&tasks, "state")).iter().map(text));
    assert_eq!(states.len(), 11, "{states:?}");
    let task = |summary| text(&row(&tasks, "summary", summary)["id"]);

    a.ok(&format!("approve {}", task("printf held")));
    assert_eq!(a.until_state(&task("printf held"), "completed")["output"], "held");
    let handoff = task("Fix the parser");
    a.ok(&format!("--as dev task start {handoff}"));
    a.ok(&format!("--as dev task reply {handoff} Fixed"));
    assert_eq!(a.until_state(&handoff, "completed")["answer"], "Fixed");
    let workflow = row(&a.ok("workflows")["workflows"], "state", "waiting");
    a.ok(&format!("approve {}", text(&workflow["steps"][0]["card"])));
    a.until(&format!("workflow show {}", text(&workflow["id"])), |it| it["state"] == "completed");
    a.until_state(&text(&a.ok("routine run @shout sweep")["task"]), "completed");

    // `a` keeps a sealed request from b for c, and has a task of its own that c matches.
    assert_eq!(a.ok("status")["kept"], 1);
    let mut c = in_place("c");
    c.ok(&format!("connect {}", text(&a.ok("status")["addresses"][0])));
    c.until("tasks", |data| {
        row(&data["tasks"], "summary", "echo carried")["output"] == "carried\n"
    });
    assert_eq!(a.until_state(&task("echo later"), "completed")["output"], "later\n");
    a.stop();
    c.stop();

    let mut heir = Machine::new("a");
    heir.ok(&format!("restore {}", quoted(&fixture("fleet-2/a.bedo"))));
    heir.start();
    let is_unchanged = |line: &str| {
        ["read @", "read 'Launch", "routines", "tags"].iter().any(|it| line.starts_with(it))
    };
    answers_as_before(&heir, "fleet-2.json", is_unchanged);
    assert_eq!(column(&heir.ok("tasks")["tasks"], "id"), column(&tasks, "id"));
    assert_eq!(heir.ask("@shout", "again")["answer"], "AGAIN");
}
