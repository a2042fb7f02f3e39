//! Files that go while they are needed, and processes that go while they write one.

use std::fs;

use crate::harness::*;

#[test]
fn a_node_whose_store_has_gone_acknowledges_nothing_says_why_and_stops() {
    for loss in ["rm store.db", "rm store.db-wal", "cp store.db copy; mv copy store.db"] {
        let [mut a] = fleet(["a"]);
        a.ok("thread new Plan");
        let (mut say, mut events) = (a.spawn("--json say Plan --lines"), a.watch(""));
        say.write("before");
        assert_eq!(say.json()["line"], 1);
        events.json();
        a.folder_as_repo("home").sh(loss);
        say.write("after");
        assert_eq!(say.json()["ok"], false, "{loss}");
        let reason = a.await_end().refusal("STORE_FAILED");
        assert!(reason.contains("store.db") && reason.contains("deleted"), "{reason}");
        assert!(!events.finish(b"").text().contains("after"));
        match loss {
            "rm store.db" => assert!(a.refused("status", "NODE_NOT_RUNNING").contains("--repair")),
            "rm store.db-wal" => {
                a.start();
                assert_eq!(a.texts("Plan", 1), ["before"]);
            }
            _ => {}
        }
    }
}

#[test]
fn a_node_whose_home_has_gone_runs_nothing_more_and_leaves_the_board() {
    let [a, mut b] = fleet(["a", "b"]);
    let lifeline = Lifeline::at(b.path("lifeline"));
    a.ok(&format!("exec --machine b --detach -- {}", lifeline.stubborn()));
    lifeline.await_start();
    // One step, where a deletion would race with what the node still writes.
    fs::rename(b.home(), b.path("bin")).unwrap();
    a.ok(&format!("exec --machine b --detach -- {}", b.tally()));
    b.await_end().refusal("STORE_FAILED");
    lifeline.await_end();
    a.until_offline(&b);
    assert_eq!((b.tallied(), b.home().exists()), (0, false));
}

#[test]
fn a_killed_backup_leaves_the_key_in_no_file() {
    let [mut a] = fleet(["a"]);
    a.stop();
    let key = fs::read_to_string(a.home().join("machine.key")).unwrap();
    let folder = a.folder_as_repo("");
    folder.sh(
        "mkdir out; mkdir -p home/skills/big; head -c 4000000 /dev/zero > home/skills/big/data",
    );
    a.ok("backup whole");
    let whole = a.path("whole").metadata().unwrap().len();
    fs::remove_file(a.path("whole")).unwrap();

    // The system kills a process that writes past this size: while it copies the store, and while it
    // adds the key and the skills.
    for size in [whole / 100, whole / 2] {
        let script = format!(r#"ulimit -c 0; ulimit -f {}; exec "$@""#, size / 512);
        let backup = a.command_in(&script, &format!("backup {}", a.path("out/saved").display()));
        assert_eq!(Running::start(backup).finish(b"").status, -1);
        assert_eq!(folder.sh("ls -A out"), "");
        assert_eq!(folder.sh(&format!("grep -rl {}  .", key.trim())), "./home/machine.key");
    }
    a.start();
    assert_eq!(folder.sh("find home -name '*partial*' -o -name '.tmp*'"), "");
}
