//! An agent's cards in words, the patterns that spare later ones, and the reasons for a denial.

use std::fs;

use crate::harness::*;

/// The owner's machine, and one with an agent that works in the folder `app`.
fn with_scout() -> [Machine; 2] {
    let [a, host] = fleet(["a", "box"]);
    let host = host.with_agent("scout");
    fs::create_dir(host.path("app")).unwrap();
    host.ok("project add app app");
    host.ok("recruit scout --project app");
    host.reach(&a);
    [a, host]
}

fn edit(path: &str) -> String {
    let content = json!([{ "type": "diff", "path": path, "oldText": "old\n", "newText": "new\n" }]);
    let input =
        json!({ "file_path": path, "old_string": "old", "new_string": "new", "replace_all": true });
    format!(
        "request {}",
        json!({ "toolCallId": path, "kind": "edit", "content": content, "rawInput": input })
    )
}

/// Denies the card on which the turn waits, and gives what it was for.
fn deny_next(machine: &Machine, task: &Value) -> String {
    assert_eq!(task["state"], "waiting", "{task}");
    let card = machine.until("approvals", |data| data["cards"][0]["id"] == task["card"])["cards"]
        [0]
    .take();
    machine.ok(&format!("deny {}", text(&card["id"])));
    machine.until_state(&text(&task["id"]), "completed");
    text(&card["summary"])
}

#[test]
fn a_card_says_who_wants_what_and_the_bedo_shows_as_waiting() {
    let [a, host] = with_scout();
    let plan = json!({ "toolCallId": "p", "kind": "switch_mode", "rawInput": { "plan": "1. Look\n2. Fix" } });
    let task = a.tell("@scout", &format!("{}\nrequest {plan}", edit("src/sum.py")));
    let card = a.next_card();
    assert_eq!(
        json!([card["title"], card["bedo"], card["kind"], card["summary"]]),
        json!([
            "@scout.box wants to edit files on box",
            "@scout.box",
            "edit",
            "edit src/sum.py\nreplace_all: true"
        ])
    );
    assert_eq!(card["diff"], "--- src/sum.py\n+++ src/sum.py\n@@ -1 +1 @@\n-old\n+new\n");
    assert!(a.run("approvals").text().contains("  | -old\n  | +new\n"));
    let bedos = a.until("bedos", |data| row(&data["bedos"], "id", "scout")["waiting"] == true);
    assert_eq!(row(&bedos["bedos"], "id", "scout")["working"], false);
    assert!(a.run("status").text().contains("1 waiting"));
    assert_eq!(host.ok(&format!("task steps {task}"))["steps"][0]["card"], card["id"]);

    a.ok(&format!("approve {task}"));
    a.until("approvals", |data| {
        data["cards"][0]["kind"] == "plan" && data["cards"][0]["summary"] == "1. Look\n2. Fix"
    });
}

#[test]
fn a_pattern_spares_single_commands_in_one_thread_until_it_is_revoked() {
    let [a, host] = with_scout();
    let task = a.tell("@scout", "ask touch one\nask touch two three");
    let card = a.next_card();
    assert_eq!(card["suggestion"], "touch one ...");
    a.refused(&format!("approve {task} --always \"touch '\""), "INVALID_INPUT");
    a.ok(&format!("approve {task} --always 'touch ...' 1h"));
    assert_eq!(a.until_state(&task, "completed")["answer"], "allowed\n\nallowed");
    assert!(host.path("app/three").exists());

    for line in ["touch a; touch b", "touch $(id)", "touch a > b", "rm one"] {
        assert_eq!(deny_next(&a, &a.ask("@scout", &format!("ask {line}"))), line);
    }
    deny_next(&a, &a.data("handoff --to @scout --wait 'ask touch four'").1);

    let listed = a.ok("allowances")["allowances"].take();
    assert_eq!(
        (column(&listed, "id"), column(&listed, "pattern")),
        (json!([card["id"]]), json!(["touch ..."]))
    );
    a.ok(&format!("allowance revoke {}", text(&card["id"])));
    a.until("allowances", |data| data["allowances"] == json!([]));
    a.refused(&format!("allowance revoke {}", text(&card["id"])), "NOT_FOUND");
    deny_next(&a, &a.ask("@scout", "ask touch five"));
}

#[test]
fn one_choice_allows_the_edits_within_the_folder_and_no_others() {
    let [a, host] = with_scout();
    std::os::unix::fs::symlink(host.path(""), host.path("app/out")).unwrap();
    let task = a.tell("@scout", &[edit("one"), edit("deep/er/two")].join("\n"));
    a.next_card();
    a.refused(&format!("approve {task} --always 'cargo ...'"), "INVALID_INPUT");
    a.ok("say @scout '/approve --always edits'");
    assert_eq!(a.until_state(&task, "completed")["answer"], "allowed\n\nallowed");
    for path in [
        "../beside",
        "/etc/passwd",
        "out/rules",
        "new/../../x",
        ".git/hooks/pre-commit",
        ".claude/settings.json",
    ] {
        deny_next(&a, &a.ask("@scout", &edit(path)));
    }
    deny_next(&a, &a.ask("@scout", "ask edits"));
}

#[test]
fn unattended_takes_patterns() {
    let [a, host] = with_scout();
    host.refused("config set unattended.owner exce", "INVALID_INPUT");
    host.ok("config set unattended.owner 'read,touch ...,exec:true'");
    assert_eq!(
        host.ok("config get unattended.owner")["value"],
        json!(["read", "exec:true", "touch ..."])
    );
    assert_eq!(a.ask("@scout", "ask touch a\nask true")["answer"], "allowed\n\nallowed");
    deny_next(&a, &a.ask("@scout", "ask touch a && rm a"));
}

#[test]
fn the_reason_for_a_denial_reaches_the_agent_within_its_turn() {
    let [a, host] = with_scout();
    host.rules(&["use staging => say Staging, then.", "leave it => say Left."]);
    let task = a.tell("@scout", "ask touch production\nask touch second");
    a.next_card();
    assert_eq!(a.ok(&format!("deny {task} --reason 'use staging'"))["denial"], "use staging");
    assert!(text(&a.until_state(&task, "completed")["answer"]).ends_with("Staging, then."));
    assert!(host.prompts()[1].contains("touch production"), "{:?}", host.prompts());
    a.until_notice("@scout", "denied from a: use staging");

    let task = a.tell("@scout", "ask touch other");
    a.next_card();
    a.ok("say @scout '/now leave it'");
    assert!(text(&a.until_state(&task, "completed")["answer"]).ends_with("Left."));
    assert_eq!(
        (files_under(&host.path("app")).len(), list(&a.ok("approvals --all")["cards"]).len()),
        (0, 2)
    );
}
