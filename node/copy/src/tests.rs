//! A receiver against senders that lie. `tests/all/remote/files.rs` has the honest ones.

use std::fs;

use bedo_proto::copy::{Entry, Kind};
use bedo_sys::files;
use serde_bytes::ByteBuf;

use super::*;

fn entry(path: &[&str], kind: Kind) -> Entry {
    Entry {
        source: 0,
        path: path.iter().map(|name| ByteBuf::from(*name)).collect(),
        kind,
        mode: 0o4755,
        modified: (1, 0),
    }
}

fn file(path: &[&str]) -> Entry {
    entry(path, Kind::File { size: 4 })
}

fn link(path: &[&str], target: &str) -> Entry {
    entry(path, Kind::Link { target: ByteBuf::from(target) })
}

/// Offers `entries` for `cp SOURCE into`, each file with `bytes` and the hash of `evil`. Gives the outcome, and every
/// plain file that is then on the disk with its content.
fn offer(
    source: &str,
    recursive: bool,
    entries: Vec<Entry>,
    bytes: &str,
) -> (Result<()>, Vec<String>) {
    let top = tempfile::tempdir().unwrap();
    fs::create_dir(top.path().join("into")).unwrap();
    fs::write(top.path().join("into/mine"), "mine").unwrap();
    let count = entries.iter().filter(|entry| matches!(entry.kind, Kind::File { .. })).count();
    let mut said = vec![FromSender::Begin { files: 0, bytes: 0 }, FromSender::Batch(entries)];
    for _ in 0..count {
        let hash = partial::sum(blake3::Hasher::new().update(b"evil"));
        said.extend([
            FromSender::Start(0),
            FromSender::Data(ByteBuf::from(bytes)),
            FromSender::Finish(hash),
        ]);
    }
    said.push(FromSender::Done(Default::default()));
    let said = Vec::from_iter(said.iter().flat_map(bedo_proto::cbor::with_length));

    let end = End::Receive { names: vec![source.to_owned()], target: "into".to_owned(), recursive };
    let site = Site { machine: "here".to_owned(), folder: top.path().to_owned() };
    let outcome = run(
        &end,
        &site,
        &mut Link { reader: &mut &said[..], writer: &mut io::sink(), observer: &mut |_| () },
    );
    let mut found = Vec::new();
    files::walk(top.path(), &mut |path, meta| {
        if meta.is_file() {
            let inner = path.strip_prefix(top.path()).unwrap();
            found.push(format!("{}={}", inner.display(), fs::read_to_string(path).unwrap()));
        }
        true
    });
    (outcome, found)
}

#[test]
fn an_honest_offer_is_taken() {
    let (outcome, found) =
        offer("data", true, vec![entry(&["data"], Kind::Folder), file(&["data", "a"])], "evil");
    assert!(outcome.is_ok(), "{outcome:?}");
    assert_eq!(found, ["into/data/a=evil", "into/mine=mine"]);
}

#[test]
fn no_offer_writes_outside_the_target() {
    let folder = || entry(&["data"], Kind::Folder);
    let offers = [
        ("data", true, vec![file(&["mine"])]),
        ("data", true, vec![file(&[])]),
        ("data", true, vec![file(&[""])]),
        ("data", true, vec![Entry { source: 1, ..file(&["data"]) }]),
        ("data", true, vec![folder(), file(&["data", "..", "mine"])]),
        ("data", true, vec![folder(), file(&["data", "../mine"])]),
        ("data", true, vec![folder(), file(&["data", "/mine"])]),
        ("data", true, vec![link(&["data"], "."), file(&["data", "mine"])]),
        ("data", true, vec![folder(), link(&["data", "up"], ".."), file(&["data", "up", "mine"])]),
        (
            "data",
            true,
            vec![folder(), link(&["data", "up"], ".."), entry(&["data", "up"], Kind::Folder)],
        ),
        ("data", false, vec![folder(), file(&["data", "a"])]),
        ("*", false, vec![file(&[".profile"])]),
        (".*", true, vec![file(&["..", "out"])]),
        ("*.log", false, vec![file(&["mine"])]),
        ("*", false, vec![file(&["x/../../out"])]),
        ("", true, vec![file(&["", "..", "out"])]),
    ];
    for (source, recursive, entries) in offers {
        let about = format!("{entries:?}");
        let (outcome, found) = offer(source, recursive, entries, "evil");
        assert!(matches!(outcome, Err(Failure::Failed(_))), "{about}: {outcome:?}");
        assert_eq!(found, ["into/mine=mine"], "{about}");
    }
}

#[test]
fn a_link_in_the_place_of_a_file_or_of_its_draft_is_not_written_through() {
    let draft = partial::name_for("a".as_ref());
    for planted in ["a", draft.to_str().unwrap()] {
        let entries = vec![
            entry(&["data"], Kind::Folder),
            link(&["data", planted], "../mine"),
            file(&["data", "a"]),
        ];
        assert!(offer("data", true, entries, "evil").1.contains(&"into/mine=mine".to_owned()));
    }
}

#[test]
fn bytes_with_another_hash_or_length_leave_the_old_file() {
    for bytes in ["good", "evi", "evil and more"] {
        let (outcome, found) = offer("mine", false, vec![file(&["mine"])], bytes);
        assert!(matches!(outcome, Err(Failure::Failed(_))), "{outcome:?}");
        assert_eq!(found, ["into/mine=mine"]);
    }
}
