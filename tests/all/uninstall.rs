//! `uninstall`, and the end of a fleet.

use std::{fs, path::PathBuf};

use crate::harness::*;

fn paths(items: &Value) -> Vec<PathBuf> {
    list(items).iter().filter_map(|item| item["path"].as_str()).map(PathBuf::from).collect()
}

/// Runs `line` in a folder of the machine's.
fn run_in(machine: &Machine, folder: &str, line: &str) -> Ran {
    let mut command = machine.command(&format!("--json {line}"));
    command.current_dir(machine.path(folder));
    Running::start(command).finish(b"")
}

fn uninstall(machine: &Machine, flags: &str) -> Value {
    without_service_manager(machine, &format!("uninstall {flags}"))
}

/// Runs `line` with an empty PATH, so that the test cannot reach a real one.
fn without_service_manager(machine: &Machine, line: &str) -> Value {
    let mut command = machine.command(&format!("--json {line}"));
    command.env("PATH", "/nonexistent");
    let ran = Running::start(command).finish(b"");
    assert_eq!(ran.status, 0, "{ran:?}");
    ran.envelope()["data"].take()
}

#[test]
fn it_takes_out_what_this_home_put_in_and_says_what_stays() {
    let [_a, b] = fleet(["a", "b"]);
    let real = |name: &str| b.path(name).canonicalize().unwrap();
    let settings = "{\n  \"theme\": \"dark\"\n}\n";
    fs::write(b.path(".claude.json"), settings).unwrap();
    b.ok("mcp install claude");
    b.ok("--home other mcp install codex");
    let unit = PathBuf::from(text(&b.ok("service install --no-start")["path"]));
    b.repo("shop").commit("touch a");
    assert_eq!(run_in(&b, "shop", "reservations hook").status, 0);
    b.repo("own").commit("mkdir -p .git/hooks; echo true > .git/hooks/pre-commit; touch b");
    let refusal = run_in(&b, "own", "reservations hook").refusal("CONFLICT");
    fs::write(
        b.path("own/.git/hooks/pre-commit"),
        refusal.split_once("add this line to it: ").unwrap().1,
    )
    .unwrap();
    let (hook, own_hook) = (real("shop/.git/hooks/pre-commit"), real("own/.git/hooks/pre-commit"));

    let plan = uninstall(&b, "--dry-run");
    assert!(unit.exists() && hook.exists() && b.ok("status")["running"] == true);
    let done = uninstall(&b, "");
    assert_eq!([&plan["removed"], &plan["kept"]], [&done["removed"], &done["kept"]]);
    let (removed, kept) = (paths(&done["removed"]), paths(&done["kept"]));
    assert!(
        [&unit, &hook, &b.path(".claude.json")].iter().all(|it| removed.contains(it)),
        "{done:#}"
    );
    assert!(
        kept.contains(&own_hook) && kept.contains(&b.home().canonicalize().unwrap()),
        "{done:#}"
    );
    assert!(done["kept"].to_string().contains("bedo machine remove b"), "{done:#}");

    assert!(!unit.exists() && !hook.exists() && !b.path(".claude").exists());
    assert_eq!(fs::read_to_string(b.path(".claude.json")).unwrap(), settings);
    assert!(
        own_hook.exists()
            && b.path(".codex/config.toml").exists()
            && b.home().join("machine.key").exists()
    );
    b.refused("status", "NODE_NOT_RUNNING");
    assert_eq!(uninstall(&b, "")["removed"], json!([]));
}

#[test]
fn a_settings_file_that_cannot_be_read_is_kept_and_named() {
    let [a] = fleet(["a"]);
    a.ok("mcp install gemini");
    fs::write(a.path(".claude.json"), "{ broken").unwrap();
    let done = uninstall(&a, "");
    assert!(done["kept"].to_string().contains(".claude.json"), "{done:#}");
    assert!(!a.path(".gemini").exists());
}

#[test]
fn a_hook_to_which_a_person_has_added_stays() {
    let [a] = fleet(["a"]);
    let shop = a.repo("shop");
    shop.commit("touch a");
    assert_eq!(run_in(&a, "shop", "reservations hook").status, 0);
    shop.sh("echo 'make lint' >> .git/hooks/pre-commit");
    assert!(uninstall(&a, "")["kept"].to_string().contains("pre-commit"));
    assert!(a.path("shop/.git/hooks/pre-commit").exists());
}

#[test]
fn the_home_is_deleted_only_on_request_and_never_with_work_or_other_files_in_it() {
    let [a] = fleet(["a"]);
    let mut a = a.with_agent("dev");
    a.repo("shop").commit("touch a");
    let thread = text(&a.ok("handoff --to @dev --repo shop --wait 'run touch b'")["thread"]);
    a.ok("search touch");
    Visitor::of(&a);
    assert!(a.refused("uninstall --delete-home", "CONFLICT").contains("workspace close"));
    a.ok(&format!("workspace close {thread}"));
    a.until("tidy", |_| a.home().join("code/workspaces").read_dir().unwrap().count() == 0);
    let job = a.id("exec --keep --detach -- sleep 100");
    a.until_state(&job, "running");
    assert!(a.refused("uninstall --delete-home", "CONFLICT").contains("task cancel"));
    a.stop();
    assert!(a.refused("uninstall --delete-home", "CONFLICT").contains("task cancel"));
    a.start();
    a.ok(&format!("task cancel {job}"));
    a.until_state(&job, "cancelled");

    let mine = ["config.toml.mine", "left-overs", "notes.txt"].map(|name| a.home().join(name));
    mine.iter().for_each(|file| fs::write(file, "mine").unwrap());
    uninstall(&a, "--delete-home");
    assert_eq!(bedo_sys::files::children(&a.home()), mine);

    // A mistyped home has never held a fleet.
    fs::create_dir_all(a.path("work/code")).unwrap();
    uninstall(&a, "--delete-home --home work");
    assert!(a.path("work/code").exists());

    let [b] = fleet(["b"]);
    uninstall(&b, "--delete-home");
    assert!(!b.home().exists());

    let c = Machine::new("c");
    c.with_stand_in_npm("24.0.0", "harness install claude");
    assert_eq!(list(&uninstall(&c, "--delete-home")["removed"]).len(), 1);
    assert!(!c.home().exists());
}

#[test]
fn a_task_cannot_uninstall_or_end_the_fleet() {
    let [a] = fleet(["a"]);
    for line in ["uninstall", "leave", "harness install claude"] {
        let output = a.data(&format!("exec -- {BEDO} --json {line}")).1["output"].take();
        assert!(text(&output).contains("AGENT_FORBIDDEN"), "{line}: {output}");
    }
}

#[test]
fn the_last_machine_leaves_keeps_its_threads_and_can_start_anew() {
    let [mut a, b] = fleet(["a", "b"]);
    a.ok("thread new Notes");
    a.ok("say Notes kept");
    let old = a.ok("status")["fleet"].take();
    a.refused("leave", "FORBIDDEN");
    b.ok("leave");
    a.until("fleet", |board| list(&board["machines"]).len() == 1);

    let unit = PathBuf::from(text(&a.ok("service install --no-start")["path"]));
    let left = without_service_manager(&a, "leave");
    assert!(!unit.exists());
    assert_eq!(left["removed"], json!(["a"]));
    a.await_end();
    a.refused("threads", "NO_FLEET");
    assert_ne!(a.ok(&format!("init {}", a.setup()))["fleet"], old);
    a.start();
    a.refused("read Notes", "NOT_FOUND");

    let mut former = Machine::new("former");
    fs::rename(text(&left["kept_in"]), former.home()).unwrap();
    assert_eq!(former.ok("config get listen")["value"], json!(["127.0.0.1:0"]));
    former.start();
    assert_eq!(former.texts("Notes", 1), ["kept"]);
}
