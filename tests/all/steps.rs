//! What an agent did in a turn, what that used, and which loadout it ran on.

use crate::harness::*;

const KEY: &str = "AKIAIOSFODNN7EXAMPLE";

fn update(update: Value) -> String {
    format!("update {update}")
}

/// The orders with which an agent reports a command that has ended.
fn command(line: &str, output: &str, status: i32) -> String {
    let meta =
        json!({ "terminal_output": { "data": output }, "terminal_exit": { "exit_code": status } });
    let call = json!({
        "sessionUpdate": "tool_call", "toolCallId": line, "title": "Run", "kind": "execute",
        "rawInput": { "command": line },
    });
    let end = json!({ "sessionUpdate": "tool_call_update", "toolCallId": line, "status": "completed", "_meta": meta });
    format!("{}\n{}", update(call), update(end))
}

fn with_scout<const N: usize>(machines: [&str; N]) -> [Machine; N] {
    let machines = fleet(machines);
    machines[1].install_agent("scripted");
    machines[1].ok("recruit scout --harness scripted");
    machines
        .iter()
        .filter(|it| it.name != machines[1].name)
        .for_each(|other| machines[1].reach(other));
    machines
}

#[test]
fn a_failing_command_shows_while_the_turn_runs_and_beside_a_claim_of_success() {
    let [a, mut host] = with_scout(["a", "box"]);
    let edit = json!({
        "sessionUpdate": "tool_call", "toolCallId": "e", "title": "Edit", "kind": "edit", "status": "completed",
        "content": [{ "type": "diff", "path": "sum.py", "oldText": "a - b\n", "newText": "a + b\n" }],
    });
    let output = format!("{}{KEY}\n1 failed\n", "passed\n".repeat(5000));
    let orders = [
        "say First the tests.",
        &command("pytest", &output, 1),
        &update(edit),
        "read gate",
        "say All pass.",
    ];
    let mut watch = a.watch("--steps");
    let task = a.tell("@scout", &orders.join("\n"));
    let gate = host.at_gate();

    let live = std::iter::repeat_with(|| watch.json())
        .find(|event| event["step"]["state"] == "failed")
        .unwrap();
    assert_eq!(
        (&live["step"]["command"], &live["step"]["exit_code"]),
        (&json!("pytest"), &json!(1))
    );
    let mut following = a.spawn(&format!("task steps {task} --follow"));
    std::iter::repeat_with(|| following.line()).find(|line| line.contains("1 failed"));
    drop(gate);
    assert!(following.finish(b"").text().contains("All pass."));

    let steps = a.ok(&format!("task steps {task}"))["steps"].take();
    assert_eq!(column(&steps, "kind"), json!(["text", "command", "edit", "text"]));
    let printed = text(&steps[1]["output"]);
    assert!(
        printed.len() <= 16 << 10 && printed.len() > 8 << 10 && printed.ends_with("1 failed\n")
    );
    assert!(!steps.to_string().contains(KEY));
    assert!(text(&steps[2]["diff"]).ends_with("-a - b\n+a + b\n"), "{steps}");
    host.reach(&a);
    let read = a.run("read @scout").text();
    assert!(
        read.contains("1 failed or denied") && read.contains("failed (exit 1)  $ pytest"),
        "{read}"
    );

    host.stop();
    a.until_offline(&host);
    let short = a.ok(&format!("task steps {task}"));
    assert!(text(&short["steps"][1]["output"]).ends_with("1 failed\n"));
    assert!(text(&short["note"]).contains("box is out of reach"), "{short}");
}

#[test]
fn a_guest_gets_only_kinds_states_and_exit_statuses_and_an_outsider_nothing() {
    let [a, host, guest, other] = with_scout(["a", "box", "guest --role guest", "other"]);
    let thread = a.id("thread new Work --with @scout --with guest");
    let task =
        a.tell(&thread, &format!("@scout\n{}\nsay Done.", command("make hidden", "unseen", 2)));
    a.until_state(&task, "completed");
    guest.texts(&thread, 2);
    host.reach(&guest);
    let step = guest.ok(&format!("task steps {task}"))["steps"][0].take();
    assert_eq!(
        json!([step["kind"], step["state"], step["exit_code"]]),
        json!(["command", "failed", 2])
    );
    assert_eq!(json!([step["title"], step["command"], step["output"]]), json!(["", null, null]));
    other.refused(&format!("task steps {task}"), "NOT_FOUND");

    a.tell(&thread, "@scout\nask true");
    let has_card = |data: &Value| column(&data["messages"], "kind").to_string().contains("card");
    let read = guest.until(&format!("read {thread}"), has_card);
    assert_eq!(
        row(&read["messages"], "kind", "card")["text"],
        "@scout.box wants to run a command on box"
    );
}

#[test]
fn a_stopped_turn_keeps_its_words() {
    let [a, host] = with_scout(["a", "box"]);
    let mut watch = a.watch("");
    let task = a.tell("@scout", "say So far so good.\nread gate");
    let _gate = host.at_gate();
    std::iter::repeat_with(|| watch.json()).find(|event| event["event"] == "reply");
    a.ok("say @scout /stop");
    a.until_state(&task, "cancelled");
    assert_eq!(a.texts("@scout", 2)[1], "So far so good.");
}

#[test]
fn usage_is_counted_for_each_turn_and_a_budget_of_tokens_stops_the_next() {
    let [a, host] = with_scout(["a", "box"]);
    host.ok("config set budget.tokens 2");
    assert_eq!(
        a.ask("@scout", "cost 0.25")["usage"],
        json!({ "tokens": 1, "cost": 0.25, "context": 1.0 / 9.0 })
    );
    assert_eq!(a.ask("@scout", "cost 0.75")["usage"]["cost"], 0.5);
    host.reach(&a);
    for machine in [&a, &host] {
        let sum = row(&machine.ok("usage")["bedos"], "handle", "@scout.box");
        assert_eq!(json!([sum["turns"], sum["tokens"], sum["cost"]]), json!([2, 2, 0.75]));
    }
    assert!(text(&a.ask("@scout", "say more")["error"]).contains("budget.tokens"));
}

fn define_loadouts(machine: &Machine) {
    for (name, model) in [("usual", "large"), ("spare", "spare")] {
        machine.ok(&format!("config set loadouts.{name}.harness scripted"));
        machine.ok(&format!("config set loadouts.{name}.model {model}"));
    }
    machine.ok("recruit scout --loadout usual");
}

#[test]
fn a_handoff_sets_the_loadout_for_its_thread_alone() {
    let [a, host] = with_scout(["a", "box"]);
    define_loadouts(&host);
    let thread = text(&a.ok("handoff --to @scout --loadout spare --wait hello")["thread"]);
    a.until_state(&a.tell(&thread, "again"), "completed");
    a.ask("@scout", "elsewhere");
    assert_eq!(column(&json!(host.journal()), "model"), json!(["spare", "spare", "large"]));
    let unknown = a.data("handoff --to @scout --loadout none --wait hello").1;
    assert!(text(&unknown["error"]).contains("no loadout `none`"), "{unknown}");
}

#[test]
fn a_usage_limit_has_its_own_code_and_a_fallback_goes_on() {
    let [a, host] = with_scout(["a", "box"]);
    define_loadouts(&host);
    assert_eq!(a.ask("@scout", "limit")["error_code"], "USAGE_LIMIT");
    host.ok("config set loadouts.usual.fallback spare");
    host.rules(&["A usage limit ended => say Finished."]);
    assert!(text(&a.ask("@scout", "limit")["error"]).contains("goes on with the loadout `spare`"));
    assert_eq!(a.texts("@scout", 3)[2], "Finished.");
    assert_eq!(column(&json!(host.journal()), "model"), json!(["large", "large", "spare"]));
}

#[test]
fn a_loadout_can_go_on_once_when_the_limit_lifts() {
    let [a, host] = with_scout(["a", "box"]);
    define_loadouts(&host);
    host.ok("config set loadouts.usual.continue_after_limit true");
    host.rules(&["A usage limit ended => limit"]);
    let lifted = json!({ "_claude/rateLimit": { "status": "rejected", "resetsAt": 1 } });
    let report = json!({ "sessionUpdate": "usage_update", "used": 1, "size": 9, "_meta": lifted });
    assert!(
        text(&a.ask("@scout", &format!("{}\nlimit", update(report)))["error"])
            .contains("once more")
    );
    let resumed = host.settled("report", 1).remove(0);
    assert!(
        resumed["error_code"] == "USAGE_LIMIT" && !text(&resumed["error"]).contains("once more")
    );
    assert_eq!(host.journal().len(), 2);
}

#[test]
fn the_digest_names_a_failed_step_of_a_turn_that_claims_success_and_who_is_out_of_reach() {
    let [a, mut host] = with_scout(["a", "box"]);
    let task = a.ask("@scout", &format!("{}\nsay All pass.", command("make test", "1 failed", 1)));
    let digest = a.until("digest", |data| data["turns"][0]["ended"] == true);
    assert_eq!(
        json!([digest["turns"][0]["task"], digest["out_of_reach"]]),
        json!([task["id"], []])
    );
    host.stop();
    a.until_offline(&host);
    let words = a.run("digest").text();
    assert!(words.contains("$ make test") && words.contains("may be missing: box"), "{words}");
}
