//! What format 1 stored and sent. Every later version must read these, so they never change.

use std::fs;

use bedo_proto::{
    Body, Kind, Record,
    card::{Answer, Card},
    cbor,
    grant::{Grant, Revocation},
    join_key::JoinKey,
    membership::*,
    presence::Profile,
    task::{Cancel, Inquiry, Receipt, Request},
    wire::{Frame, Greeting, Verdict},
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

#[test]
fn the_wire_of_format_1_is_read_whole() {
    let mut unseen = vec![
        body::<Founding>(),
        body::<Admission>(),
        body::<Removal>(),
        body::<RoleChange>(),
        body::<Pin>(),
        body::<Grant>(),
        body::<Revocation>(),
        body::<Profile>(),
        body::<bedo_crdt::Change>(),
        body::<Request>(),
        body::<Receipt>(),
        body::<Cancel>(),
        body::<Inquiry>(),
        body::<Card>(),
        body::<Answer>(),
    ];
    for (kind, bytes) in bedo_tests::wire_samples() {
        match kind {
            "frame" => reread::<Frame>(&bytes),
            "greeting" => reread::<Greeting>(&bytes),
            "verdict" => reread::<Verdict>(&bytes),
            "key" => assert_eq!(
                str::from_utf8(&bytes).unwrap().parse::<JoinKey>().unwrap().to_string().as_bytes(),
                bytes
            ),
            _ => {
                let record = Record::verify(bytes.clone()).unwrap();
                let (_, reread) = unseen
                    .remove(unseen.iter().position(|(kind, _)| *kind == record.kind()).unwrap());
                reread(&bytes[71..bytes.len() - 64]);
                if let Ok(request) = record.open::<Request>() {
                    reread_work(&request);
                }
            }
        }
    }
    assert_eq!(unseen.len(), 0);
}

fn reread_work(request: &Request) {
    reread::<bedo_proto::task::Work>(request.work.bytes());
}

#[test]
fn a_home_of_format_1_opens_whole() {
    let (mut a, fixture) =
        (Machine::new("a"), std::path::Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures")));
    a.folder_as_repo("")
        .sh(&format!("cp -R {} home", quoted(&fixture.join("home-1").to_string_lossy())));
    a.ok("doctor");
    a.start();
    let expected: Value =
        serde_json::from_slice(&fs::read(fixture.join("home-1.json")).unwrap()).unwrap();
    for (line, old) in expected.as_object().unwrap() {
        let [new, old] = [&a.ok(line), old].map(|data| Cbor::serialized(data).unwrap());
        assert!(keeps(&new, &old), "`{line}` gives {new:?}");
    }
    assert_eq!(a.ask("@shout", "again")["answer"], "AGAIN");
}
