//! `cp`. A sender that misbehaves is tested in the crate `bedo-copy`.

use super::*;

const TREE: &str =
    "mkdir -p tree/sub/empty; cd tree; head -c 3000000 /dev/urandom > big; : > nothing
    echo 'exit 0' > 'sub/run me'; chmod 750 'sub/run me'; printf x > \"$(printf 'caf\\351')\"
    ln -s big link; ln -s /nowhere sub/broken; chmod 555 sub/empty
    touch -h -d '2020-02-03 04:05:06.789' big link 'sub/run me' sub";

/// Each name below `folder` with its kind, mode, time, target and contents.
fn inventory(machine: &Machine, folder: &str) -> String {
    machine.sh(&format!(
        "cd {folder}; find . -printf '%p %y %m %T@ %l\\n' | LC_ALL=C sort
        find . -type f -exec cksum {{}} + | LC_ALL=C sort"
    ))
}

#[test]
fn a_folder_goes_there_back_and_between_with_modes_times_and_links() {
    let [a, b, c] = fleet(["a", "b", "c"]);
    a.sh(TREE);
    let copied = a.ok("cp -r tree b:");
    assert_eq!(
        json!([copied["files"], copied["bytes"], copied["links"]]),
        json!([4, 3_000_008, 2])
    );
    a.ok("cp -r b:tree back");
    a.ok("cp -r b:~/tree c:moved");
    for (machine, folder) in [(&b, "tree"), (&a, "back"), (&c, "moved")] {
        assert_eq!(inventory(machine, folder), inventory(&a, "tree"));
    }
    assert_eq!(column(&a.ok("tasks")["tasks"], "state"), json!(vec!["completed"; 4]));
    assert_eq!(row(&b.ok("audit")["entries"], "kind", "copy")["state"], "completed");
}

#[test]
fn what_is_there_is_skipped_and_a_change_of_the_same_size_and_time_is_not() {
    let [a, b] = fleet(["a", "b"]);
    a.sh(TREE);
    a.ok("cp -r tree b:");
    b.sh("cd tree/sub; echo 'exit 1' > 'run me'; touch -d '2020-02-03 04:05:06.789' 'run me'");
    let again = a.ok("cp -r tree b:");
    assert_eq!(json!([again["files"], again["bytes"], again["skipped"]]), json!([1, 7, 3]));
    assert_eq!(inventory(&b, "tree"), inventory(&a, "tree"));
}

#[test]
fn a_target_that_ends_in_a_slash_gets_the_folder_inside_it_each_time() {
    let [a, b] = fleet(["a", "b"]);
    a.sh("mkdir data; touch data/one");
    a.refused("cp -r b:missing sets/", "NOT_FOUND");
    assert!(!a.path("sets").exists());
    for _ in 0..2 {
        a.ok("cp -r data b:sets/");
        assert_eq!(b.sh("find sets -type f"), "sets/data/one");
    }
}

#[test]
fn several_sources_and_a_wildcard_go_into_a_folder() {
    let [a, b] = fleet(["a", "b"]);
    b.sh("mkdir logs; cd logs; touch one.log two.log .hidden.log notes");
    a.sh("mkdir here");
    a.ok("cp b:logs/*.log b:logs/notes here");
    assert_eq!(a.sh("ls -A here | xargs"), "notes one.log two.log");
}

#[test]
fn each_error_names_its_machine_and_what_to_do() {
    let [a, b] = fleet(["laptop", "gpu"]);
    a.sh("mkdir folder; touch file clash folder/file; ln -s file link");
    b.sh("mkdir folder clash; touch file");
    let cases = [
        ("cp gpu:missing .", "NOT_FOUND", "check the path on gpu"),
        ("cp missing gpu:", "NOT_FOUND", "check the path on laptop"),
        ("cp file gpu:no/where", "NOT_FOUND", "check the path on gpu"),
        ("cp gpu:folder .", "INVALID_INPUT", "gpu:"),
        ("cp folder gpu:", "INVALID_INPUT", "add -r"),
        ("cp clash gpu:", "CONFLICT", "move it away on gpu"),
        ("cp file clash gpu:file", "NOT_FOUND", "no folder to copy into"),
        ("cp file clash", "USAGE", "MACHINE:PATH"),
        ("cp file folder/file gpu:", "INVALID_INPUT", "the same name"),
        ("cp gpu:file link", "CONFLICT", "is a link to file"),
        ("cp file gpu:new/", "NOT_FOUND", "create it on gpu"),
        ("cp -r gpu:*/file .", "NOT_FOUND", "the only wildcards"),
        ("cp gpu:file -", "USAGE", "bedo exec"),
        ("cp file :there", "USAGE", "--in"),
        ("cp file nobody:", "NO_MATCH", "nobody"),
    ];
    for (line, code, words) in cases {
        let said = a.refused(line, code);
        assert!(said.contains(words), "{line}: {said}");
    }
}

#[test]
fn a_copy_waits_for_a_card_and_obeys_the_sandbox() {
    let [host, member] = fleet(["host", "member"]);
    host.sh("echo plum > note; mkdir app");
    host.ok("project add app app");
    let copying = member.spawn("--json cp host:note .");
    assert!(text(&host.approve_next()["summary"]).contains("send a copy of note"));
    assert_eq!(copying.finish(b"").envelope()["data"]["files"], 1);

    let grant = host.grant(&member, "--allow exec");
    member.refused("cp host:home/machine.key .", "NOT_FOUND");
    assert!(
        member
            .refused("cp note host:home/planted", "FORBIDDEN")
            .contains("outside what a guarded task")
    );
    host.ok(&format!("grant revoke {grant}"));

    host.grant(&member, "--allow exec --sandbox confined");
    member.refused("cp note host:planted", "FORBIDDEN");
    member.ok("cp --project app note host:");
    assert_eq!(host.sh("find . -name planted; cat app/note"), "plum");
}

#[test]
#[ignore = "needs tests/isolated"]
fn a_full_disk_names_its_machine_and_leaves_the_old_file() {
    let [a, b] = fleet(["laptop", "gpu"]);
    for (full, other, line) in [(&b, &a, "cp big gpu:small/"), (&a, &b, "cp gpu:big small/")] {
        other.sh("head -c 5000000 /dev/urandom > big");
        full.sh("mkdir small; mount -t tmpfs -o size=2m none small; echo old > small/big");
        let said = a.refused(line, "DISK_FULL");
        assert_eq!(full.sh("ls -A small; cat small/big; umount small"), "big\nold");
        assert!(said.contains(&format!("free some space on {}", full.name)), "{said}");
    }
}
