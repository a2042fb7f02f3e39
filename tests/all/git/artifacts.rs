//! Which artifacts come back, and what is said of them.

use std::fs;

use super::*;
use crate::{code::send, inbox::next_task};

#[test]
fn an_artifact_that_the_task_did_not_write_gets_a_warning() {
    let (a, _executor, repo) = shop("echo out > .gitignore");
    let write = "mkdir -p out; echo passed > out/report; echo 1 > out/log";
    for _ in 0..2 {
        assert_eq!(send(&a, &repo, "--artifact out", write)["warnings"], json!([]));
    }
    let failed = send(&a, &repo, "--artifact out", "echo 2 > out/log; exit 1");
    assert_eq!(column(&failed["artifacts"], "path"), json!(["out/log", "out/report"]));
    assert_eq!(
        failed["warnings"],
        json!(["this task did not write the artifact out/report: it was there before"])
    );
}

#[test]
fn an_artifact_that_is_too_large_for_either_machine_costs_no_other() {
    let [a, executor] = fleet(["a", "box"]);
    for machine in [&a, &executor] {
        machine.ok("config set code.max_mb 1");
        let work = "mkdir out; head -c 2M /dev/zero > out/big; echo 1 > out/small";
        let task = a.data(&format!("exec --machine box --artifact out -- sh -c '{work}'")).1;
        assert_falls_short(&task, "left out out/big");
        let fetch = format!("task fetch {} --out {}", text(&task["id"]), machine.name);
        a.ok(&fetch);
        assert_eq!(a.folder_as_repo(&machine.name).sh("cat out/*"), "1");
        machine.ok("config unset code.max_mb");
    }
}

#[test]
fn the_first_thousand_artifacts_come_back() {
    let [a] = fleet(["a"]);
    let work = "mkdir out; cd out; seq -w 1002 | xargs touch";
    let task = a.data(&format!("exec --artifact out -- sh -c '{work}'")).1;
    assert_falls_short(&task, "out/1001 and all after it");
    assert_eq!(list(&task["artifacts"]).len(), 1000);
}

#[test]
fn a_cancel_that_races_a_reply_loses_no_artifact() {
    let [a, executor] = fleet(["a", "box"]);
    executor.ok("register dev");
    executor.reach(&a);
    let id = a.id("handoff --to @dev --artifact out 'Build it.'");
    let started = executor.ok(&format!("--as dev task start {}", next_task(&executor, "dev")));
    let folder = text(&started["folder"]);
    executor
        .folder_as_repo(&folder)
        .sh("mkdir out; head -c 100M /dev/zero > out/large; echo 1 > out/small");

    let reply = executor.spawn(&format!("--as dev task reply {id} Built."));
    until_on_disk(|| {
        !fs::exists(&folder).unwrap() || executor.home().join("code/outgoing").join(&id).exists()
    });
    executor.run(&format!("task cancel {id}"));
    let state = if reply.finish(b"").status == 0 { "completed" } else { "cancelled" };
    let task = a.until_state(&id, state);
    assert_eq!(column(&task["artifacts"], "path"), json!(["out/large", "out/small"]), "{task:#}");
    until_on_disk(|| !fs::exists(&folder).unwrap());
}
