//! Backups, and stores that are copied, damaged, too new, or on a full disk.

use std::{fs, os::unix::fs::FileExt};

use crate::harness::*;

fn post(machine: &Machine, thread: &str, words: &[String]) {
    assert_eq!(
        machine.feed(&format!("say {thread} --lines"), words.join("\n").as_bytes()).status,
        0
    );
}

#[test]
fn a_restored_machine_gets_its_later_messages_back_and_reruns_nothing() {
    for copy_back in ["", "rm -r home; mv copy home", "cp -a copy/. home"] {
        let by_hand = !copy_back.is_empty();
        let [a, mut b, member] = fleet(["a", "b", "member"]);
        a.ok("thread new Plan --with b");
        b.ok("recruit scout -- cat");
        let held = text(&member.data(&format!("exec --machine b -- {}", b.tally())).1["id"]);
        if by_hand {
            b.stop();
            b.folder_as_repo("").sh("cp -a home copy");
            b.start();
        } else {
            b.ok("backup saved");
        }
        meet(&[&a, &b, &member]);
        b.ok(&format!("approve {held}"));
        member.until_state(&held, "completed");
        b.ok("say Plan later");
        for line in ["old", "older"] {
            b.ok(&format!("--as scout status-line {line}"));
        }
        a.texts("Plan", 1);

        let mut events = b.watch("");
        b.ok("tags add last");
        let cursor = events.json()["cursor"].take();
        if !by_hand {
            b.refused("restore saved", "ALREADY_RUNNING");
        }
        b.stop();
        if by_hand {
            b.folder_as_repo("").sh(copy_back);
        } else {
            b.refused("restore home/config.toml", "INVALID_INPUT");
            assert!(b.ok("restore saved")["replaced"].is_string());
        }
        b.start();
        b.refused(&format!("approve {held}"), "WRONG_STATE");
        b.ok("--as scout status-line newest");
        assert_eq!(b.texts("Plan", 1), ["later"]);
        b.ok("say Plan after");
        assert_eq!(a.texts("Plan", 2), ["later", "after"]);
        assert_eq!(
            b.watch(&format!("--thread Plan --since {cursor}")).json()["message"]["text"],
            "later"
        );
        a.until("bedos", |data| row(&data["bedos"], "id", "scout")["status"] == "newest");
        assert_eq!(
            (b.tallied(), &member.ok(&format!("task show {held}"))["state"]),
            (1, &json!("completed"))
        );
    }
}

#[test]
fn a_backup_makes_a_new_home_the_same_machine() {
    let [mut a] = fleet(["a"]);
    a.ok("tags set gpu");
    a.folder_as_repo("home").sh("mkdir -p skills/own; echo mine > skills/own/SKILL.md");
    a.ok("backup saved");
    a.refused("backup saved", "CONFLICT");
    a.refused("--as chief backup other", "AGENT_FORBIDDEN");
    let (before, mut heir) = (a.ok("status")["machine"].take(), Machine::new("a"));
    a.stop();
    heir.ok(&format!("restore {}", a.path("saved").display()));
    heir.start();
    let after = heir.ok("status")["machine"].take();
    assert_eq!(
        (&after["id"], &after["tags"], column(&heir.ok("skill list")["skills"], "name")),
        (&before["id"], &json!(["gpu"]), json!(["own"]))
    );
}

#[test]
fn a_damaged_store_is_reported_never_served_and_refilled_from_peers() {
    let [a, mut b] = fleet(["a", "b"]);
    a.ok("thread new Plan --with b");
    let mut said: Vec<String> =
        (0..300).map(|number| format!("the plan has step {number}")).collect();
    said.chunks(10).for_each(|words| post(&a, "Plan", words));
    for damage in ["a letter", "pages", "the header", "the length", "the file"] {
        b.texts("Plan", said.len());
        b.stop();
        let (store, bytes) =
            (b.home().join("store.db"), fs::read(b.home().join("store.db")).unwrap());
        let file = fs::OpenOptions::new().write(true).open(&store).unwrap();
        match damage {
            "a letter" => (0..bytes.len())
                .filter(|at| bytes[*at..].starts_with(b"step 123"))
                .for_each(|at| file.write_all_at(b"stop", at as u64).unwrap()),
            "pages" => file.write_all_at(&[0x5a; 40_000], bytes.len() as u64 / 2).unwrap(),
            "the header" => file.write_all_at(&[0; 200], 0).unwrap(),
            "the length" => file.set_len(0).unwrap(),
            _ => fs::remove_file(&store).unwrap(),
        }
        if damage == "a letter" {
            b.start();
            b.refused("read Plan --all", "STORE_DAMAGED");
            b.stop();
        } else {
            b.refused("up", "STORE_DAMAGED");
        }
        assert!(b.refused("doctor", "STORE_DAMAGED").contains("doctor --repair"), "{damage}");
        b.ok("doctor --repair");
        b.start();
        assert_eq!(b.texts("Plan", said.len()), said, "{damage}");
        said.push(format!("after {damage}"));
        post(&b, "Plan", &said[said.len() - 1..]);
        assert_eq!(a.texts("Plan", said.len()), said);
        assert!(b.ok("doctor")["damage"].is_null());
    }
}

#[test]
fn a_repair_keeps_what_only_this_machine_had() {
    let [mut a, mut b] = fleet(["a", "b"]);
    a.ok("thread new Plan --with b");
    a.ok("say Plan 'from the other'");
    b.texts("Plan", 1);
    a.stop();
    b.ok("say Plan unsent");
    b.ok("recruit scout -- cat");
    b.stop();
    b.folder_as_repo("home").sh("LC_ALL=C sed -i 's/from the other/from the 0ther/g' store.db");
    assert!(b.ok("doctor --repair")["repair"].is_object());
    b.start();
    a.start();

    assert_eq!(a.texts("Plan", 2), ["from the other", "unsent"]);
    assert_eq!(b.ask("@scout", "hello")["answer"], "hello");
}

#[test]
fn a_store_from_a_newer_version_is_refused_untouched() {
    let [mut a] = fleet(["a"]);
    a.stop();
    let store = a.home().join("store.db");
    fs::OpenOptions::new()
        .write(true)
        .open(&store)
        .unwrap()
        .write_all_at(&99u32.to_be_bytes(), 60)
        .unwrap();
    let before = fs::read(&store).unwrap();
    for line in ["up", "doctor --repair", "backup saved"] {
        a.refused(line, "STORE_TOO_NEW");
    }
    assert!(fs::read(&store).unwrap() == before);
}

#[test]
fn a_watcher_that_stops_reading_slows_nobody_and_misses_nothing() {
    let [a, b] = fleet(["a", "b"]);
    a.ok("thread new Plan --with b");
    let mut frozen = b.watch("--thread Plan");
    a.ok("say Plan first");
    let cursor = frozen.json()["cursor"].take();
    frozen.signal(Signal::STOP);
    // Far more than the socket and the pipe hold.
    let said: Vec<String> =
        (0..2000).map(|number| format!("{number} {}", "x".repeat(2000))).collect();
    post(&a, "Plan", &said);
    assert_eq!(b.texts("Plan", 2001).len(), 2001);
    frozen.signal(Signal::CONT);
    for mut watcher in [frozen, b.watch(&format!("--thread Plan --since {cursor}"))] {
        assert!(said.iter().all(|words| watcher.json()["message"]["text"] == *words));
    }
}

#[test]
#[ignore = "needs tests/isolated"]
fn a_full_disk_refuses_the_write_serves_reads_and_recovers_unaided() {
    let (a, mut b) = (Machine::found("a").0, Machine::new("b"));
    let folder = b.folder_as_repo("");
    folder.sh("mkdir home; mount -t tmpfs -o size=16m,mode=700 none home");
    b.ok(&format!("join {} {}", a.invite(""), b.setup()));
    b.start();
    meet(&[&a, &b]);
    a.ok("thread new Plan --with b");
    b.ok("say Plan before");
    folder.sh("cat /dev/zero > home/filler || true");

    fs::write(b.path("long"), "x".repeat(1 << 20)).unwrap();
    let refused = std::iter::repeat_with(|| b.run("--json say Plan --message-file long"))
        .take(8)
        .position(|ran| ran.status != 0 && ran.refusal("DISK_FULL").contains("free some space"));
    let stored = 1 + refused.unwrap();
    a.ok(&format!("say Plan --message-file {}", b.path("long").display()));
    a.ok("tags set changed");
    for line in ["read Plan", "fleet", "tasks", "status", "threads", "search before"].repeat(5) {
        b.ok(line);
    }

    folder.sh("rm home/filler");
    b.ok("say Plan after");
    assert_eq!(a.texts("Plan", stored + 2), b.texts("Plan", stored + 2));
    b.stop();
    b.ok("doctor");
    folder.sh("umount home");
}

#[test]
fn a_store_that_has_lost_the_end_of_its_log_reruns_nothing() {
    let [mut a, member] = fleet(["a", "member"]);
    let held = text(&member.data(&format!("exec --machine a -- {}", a.tally())).1["id"]);
    a.stop();
    a.start();
    a.ok(&format!("approve {held}"));
    a.until_state(&held, "completed");
    drop(member);
    a.kill();
    fs::remove_file(a.home().join("store.db-wal")).unwrap();
    a.start();
    assert_eq!(
        (&a.ok(&format!("task show {held}"))["error_code"], a.tallied()),
        (&json!("RESTORED"), 1)
    );
}

#[test]
fn a_lone_machine_keeps_what_is_sound_behind_a_broken_header_or_end() {
    for damage in [
        "printf X | dd of=store.db conv=notrunc 2>/dev/null",
        "truncate -s -1 store.db; printf '\\377' | dd of=store.db bs=1 seek=30 conv=notrunc \
         2>/dev/null",
    ] {
        let [mut a] = fleet(["a"]);
        a.ok("recruit scout -- cat");
        a.ask("@scout", "hello");
        a.stop();
        a.folder_as_repo("home").sh(damage);
        assert!(a.ok("doctor --repair")["repair"].is_object(), "{damage}");
        a.start();
        assert_eq!(
            (a.texts("@scout", 2).len(), &a.ask("@scout", "again")["answer"]),
            (2, &json!("again"))
        );
    }
}
