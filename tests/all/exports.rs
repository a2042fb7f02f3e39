//! `thread export --format automerge`, as other programs read it.

use std::{fs, process::Command};

use automerge::{AutoSerde, Automerge};
use bedo_crdt::{Content, Entry};
use bedo_proto::cbor;

use crate::harness::*;

const SAID: [&str; 2] = ["naïve 🙂 <b>", "two\nlines"];

/// Writes `plan.automerge` on the first machine, and gives the JSON export of the same thread.
fn export_of_two_authors() -> ([Machine; 2], Value) {
    let [a, b] = fleet(["a", "b"]);
    a.ok("thread new Draft --with b");
    a.ok(&format!("say Draft {}", quoted(SAID[0])));
    b.texts("Draft", 1);
    b.ok("thread title Draft Plan");
    b.ok(&format!("say Plan {}", quoted(SAID[1])));
    assert_eq!(a.texts("Plan", 2), SAID);
    a.ok("thread export Plan --out plan.automerge");
    let expected = a.ok("thread export Plan --format json");
    ([a, b], expected)
}

#[test]
fn an_automerge_export_holds_the_json_exports_values_and_the_signed_bytes() {
    let ([a, _b], expected) = export_of_two_authors();
    let document = Automerge::load(&fs::read(a.path("plan.automerge")).unwrap()).unwrap();
    let shown = serde_json::to_value(AutoSerde::from(&document)).unwrap();
    assert_eq!(
        [&shown["thread"], &shown["messages"]],
        [&expected["thread"], &expected["messages"]]
    );

    let bytes = |value: &Value| serde_json::from_value::<Vec<u8>>(value.clone()).unwrap();
    assert_eq!(cbor::decode::<String>(&bytes(&shown["title"])).unwrap(), "Plan");
    let entries = shown.as_object().unwrap().iter().filter(|(key, _)| key.starts_with('~'));
    let said = entries.rev().filter_map(|(_, entry)| {
        match cbor::decode::<Entry>(&bytes(entry)).unwrap().content {
            Content::Text { text, .. } => Some(text),
            _ => None,
        }
    });
    assert_eq!(Vec::from_iter(said), SAID);
}

#[test]
#[ignore = "needs tests/isolated"]
fn the_javascript_library_shows_the_text_of_an_export() {
    let ([a, _b], expected) = export_of_two_authors();
    let tests = env!("CARGO_MANIFEST_DIR");
    let mut reader = Command::new("node");
    reader.arg(format!("{tests}/agents/automerge_export.cjs")).arg(a.path("plan.automerge"));
    let ran = Running::start(reader).finish(b"");
    assert_eq!(ran.status, 0, "{ran:?}");
    let shown: Value = serde_json::from_str(&ran.text()).unwrap();
    assert_eq!(
        [&shown["thread"], &shown["messages"]],
        [&expected["thread"], &expected["messages"]]
    );
    // One key for each message, and the title.
    assert_eq!(list(&shown["signed"]).len(), list(&expected["messages"]).len() + 1);
}
