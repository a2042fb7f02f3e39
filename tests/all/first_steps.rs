//! What a newcomer meets first: `bedo` alone, the help, the manual pages, and `harness install`.

use std::fs;

use crate::harness::*;

fn advice(machine: &Machine) -> String {
    let ran = machine.run("");
    assert_eq!(ran.status, 2, "{ran:?}");
    ran.text()
}

#[test]
fn bedo_alone_says_what_to_do_next() {
    let mut a = Machine::new("a");
    assert!(advice(&a).contains("bedo init") && !a.home().exists());
    a.run("--json").refusal("USAGE");
    a.ok(&format!("init {}", a.setup()));
    assert!(advice(&a).contains("bedo up"));
    a.start_with(&[("PATH", "/nonexistent")]);
    let alone = advice(&a);
    assert!(
        alone.contains("bedo invite --mine") && alone.contains("bedo harness install"),
        "{alone}"
    );
    assert!(a.run("doctor").text().contains("bedo harness install claude"));

    let b = a.admit("b", "");
    a.ok(&format!("config set harnesses.scripted {AGENT}"));
    b.ok("exec --machine a --detach -- true");
    a.next_card();
    let busy = advice(&a);
    assert!(busy.contains("bedo approvals") && busy.contains("bedo chat"), "{busy}");
    assert!(!busy.contains("invite") && !busy.contains("harness"), "{busy}");
    b.ok("fleet wait --machine a --harness scripted");
    let has_own = b.ok("status")["machine"]["harnesses"] != json!([]);
    assert_eq!(advice(&b).contains("bedo chat"), has_own);
}

#[test]
fn init_points_to_the_adapter_where_there_is_no_harness() {
    let a = Machine::new("a");
    let mut init = a.command("init --listen 127.0.0.1:0");
    init.env("PATH", "/nonexistent");
    assert!(Running::start(init).finish(b"").text().contains("`bedo harness install claude`"));
}

#[test]
fn the_help_and_the_manual_pages_give_examples() {
    let a = Machine::new("a");
    let help = a.run("--help").text();
    assert!(help.contains("Every day:\n  handoff ") && !help.contains("__"), "{help}");
    assert!(a.run("exec --help").text().contains("Example:\n  bedo exec --tag gpu"));

    assert!(a.run("man").text().contains(".TH bedo 1"));
    let files = a.ok("man --out pages")["files"].take();
    assert_eq!(list(&files).len(), files_under(&a.path("pages")).len());
    let page = |name: &str| fs::read_to_string(a.path(&format!("pages/{name}.1"))).unwrap();
    assert!(page("bedo-task-steps").contains(r"\-\-follow") && page("bedo-cp").contains("Example"));
    a.refused("man --out pages/bedo.1", "IO");
}

#[test]
fn an_adapter_is_installed_once_at_the_tested_version_and_a_sandbox_can_only_read_it() {
    let [mut a] = fleet(["a"]);
    let tested: Value = serde_json::from_str(include_str!("../agents/package.json")).unwrap();
    for (name, package) in [("claude", "claude-agent-acp"), ("codex", "codex-acp")] {
        let package = format!("@agentclientprotocol/{package}");
        let installed =
            a.with_stand_in_npm("22.1.0", &format!("harness install {name}")).envelope()["data"]
                .take();
        let version = &tested["dependencies"][&package];
        assert_eq!(json!([installed["version"], installed["logged_in"]]), json!([version, false]));
        let asked = fs::read_to_string(a.path("npm-args")).unwrap();
        assert!(
            asked.contains("--ignore-scripts")
                && asked.ends_with(&format!("{package}@{}\n", text(version)))
        );
    }
    fs::write(a.path("login"), "").unwrap();
    let again = a.with_stand_in_npm("22.1.0", "harness install claude").envelope()["data"].take();
    assert_eq!([&again["installed"], &again["logged_in"]], [false, true]);

    a.ok("recruit dev --harness claude --sandbox guarded");
    let adapter = text(&again["path"]);
    let answer =
        a.ask("@dev", &format!("print touch {adapter}/changed || echo read-only"))["answer"].take();
    assert!(text(&answer).contains("read-only"), "{answer}");

    fs::remove_file(a.path("tools/node")).unwrap();
    a.stop();
    a.start();
    assert!(a.run("loadouts").text().contains("bedo harness install claude"));
}

#[test]
fn an_adapter_that_cannot_be_installed_changes_nothing() {
    let [a] = fleet(["a"]);
    let refusal = |node, code| a.with_stand_in_npm(node, "harness install claude").refusal(code);
    assert!(refusal("20.20.2", "NOT_FOUND").contains("Node.js 22 or later"));
    fs::write(a.path("offline"), "").unwrap();
    assert!(refusal("24.0.0", "IO").contains("ENOTFOUND"));
    assert_eq!(a.home().join("adapters").read_dir().unwrap().count(), 0);
    a.refused("config get harnesses.claude", "NOT_FOUND");

    a.ok("config set harnesses.claude 'my-wrapper --flag'");
    assert!(refusal("24.0.0", "CONFLICT").contains("bedo config unset harnesses.claude"));
}
