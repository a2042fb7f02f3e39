//! What an agent may do: cards for its own requests, `unattended`, and the Chief's tools.

use crate::harness::*;

#[test]
fn a_shell_command_waits_for_somebody_who_holds_exec() {
    let [a, host, member] = fleet(["a", "box", "member"]);
    let host = host.with_agent("scout");
    host.reach(&member);
    let task = member.ask("@scout", &format!("ask {}\nask echo second", host.tally()));
    let (id, card) = (text(&task["id"]), text(&task["card"]));
    let shown = a.until("approvals", |data| !list(&data["cards"]).is_empty())["cards"][0].take();
    assert_eq!(
        [&shown["needs"], &shown["summary"], &task["state"]],
        ["exec", &host.tally(), "waiting"]
    );
    member.refused(&format!("approve {card}"), "FORBIDDEN");
    assert!(!host.ok("read desk:chief.box").to_string().contains("tally"));

    // Nothing reaches an agent that waits for a person, not even an interruption.
    let typed = text(&member.ok("say @scout --when now 'say yes'")["tasks"][0]);
    member.until_state(&typed, "delivered");
    assert_eq!((host.journal().len(), host.tallied()), (1, 0));

    a.ok(&format!("approve {card}"));
    a.until("approvals", |data| data["cards"][0]["summary"] == "echo second");
    a.ok(&format!("deny {id}"));
    assert_eq!(member.until_state(&id, "completed")["answer"], "allowed\n\nrefused");
    member.until_state(&typed, "completed");
    assert_eq!(
        (column(&host.ok("audit")["entries"][0]["permissions"], "allowed"), host.tallied()),
        (json!([true, false]), 1)
    );
}

#[test]
fn unattended_spares_the_card_only_for_a_role_that_holds_the_right() {
    let [a, host, member] = fleet(["a", "box", "member"]);
    let host = host.with_agent("scout");
    host.ok("config set unattended.owner exec");
    host.ok("config set unattended.member exec");
    [&a, &member].iter().for_each(|asker| host.reach(asker));
    assert_eq!(a.ask("@scout", "ask true")["answer"], "allowed");
    let held = member.ask("@scout", "ask true");
    assert_eq!(held["state"], "waiting");
    assert_eq!(member.ok(&format!("task cancel {}", text(&held["id"])))["state"], "cancelled");
    assert_eq!(host.ok("approvals")["cards"], json!([]));
    a.refused("config set unattended.admin exec --machine box", "FORBIDDEN");
}

#[test]
fn the_chief_recruits_and_keeps_routines_and_a_setting_needs_a_card() {
    let [a, member] = fleet(["a", "member"]);
    a.install_agent("scripted");
    a.reach(&member);
    a.use_tool("@chief.a", "bedos_recruit", json!({ "id": "scribe", "job": "Writes" }));
    assert_eq!(a.next_card()["title"], "@chief.a wants to recruit or change a Bedo on a");
    a.ok("say @chief.a /approve");
    a.settled("report", 1);
    a.use_tool(
        "@chief.a",
        "bedos_routines",
        json!({
            "action": "add",
            "bedo": "@scribe",
            "label": "digest",
            "goal": "Sum up",
            "cron": "0 7 * * 1-5",
        }),
    );
    assert_eq!(column(&a.ok("routines")["routines"], "label"), json!(["digest"]));

    let asked = a.use_tool("@chief.a", "bedos_settings", json!({ "key": "tags", "value": "fast" }))
        ["task"]
        .take();
    assert_eq!((&asked["state"], a.ok("tags")["tags"].clone()), (&json!("waiting"), json!([])));
    a.ok("say @chief.a /approve");
    a.settled("report", 2);
    assert_eq!(a.ok("tags")["tags"], json!(["fast"]));

    // It has only the rights of whoever woke it.
    assert_eq!(
        member.use_tool("@chief.a", "bedos_recruit", json!({ "id": "mole" }))["task"]["state"],
        "waiting"
    );
    assert_eq!(
        member.use_tool("@chief.a", "bedos_board", json!({ "tags": "fast" }))["error"]["code"],
        "INVALID_INPUT"
    );
}

#[test]
fn a_bedo_shows_one_person_nothing_of_anothers_threads_or_tasks() {
    let [a, member] = fleet(["a", "member"]);
    let a = a.with_agent("scout");
    a.reach(&member);
    let private = a.ask("@scout", "say the plan");
    let command = a.id("exec --machine a -- echo the plan");
    assert_eq!(
        member.use_tool("@scout", "bedos_read", json!({ "thread": private["thread"] }))["error"]["code"],
        "NOT_IN_THREAD"
    );
    for id in [text(&private["id"]), command] {
        assert_eq!(
            member.use_tool("@scout", "bedos_task", json!({ "id": id }))["error"]["code"],
            "AGENT_FORBIDDEN"
        );
    }
    member.use_tool("@scout", "bedos_task", json!({}));
    assert!(!member.has_on_disk("the plan"));
}

#[test]
fn the_small_tools_do_what_they_say() {
    let a = Machine::found("a").0.with_agent("scout");
    a.allow_commands();
    let call = |tool, arguments| a.use_tool("@scout", tool, arguments);
    call("bedos_status_line", json!({ "text": "Counting" }));
    assert_eq!(
        call("bedos_board", json!({ "harness": "scripted" }))["machines"][0]["bedos"][0]["status"],
        "Counting"
    );
    assert_eq!(call("bedos_board", json!({ "tag": "ios" }))["machines"], json!([]));
    assert_eq!(call("bedos_exec", json!({ "command": ["echo", "hi"] }))["output"], "hi\n");
    call("bedos_share_link", json!({ "url": "https://example.com/pull/7", "title": "The fix" }));
    assert_eq!(
        row(&a.ok("read @scout")["messages"], "kind", "link")["url"],
        "https://example.com/pull/7"
    );
    assert_eq!(
        call("bedos_share_link", json!({ "url": "javascript:alert(1)" }))["error"]["code"],
        "INVALID_INPUT"
    );
    call("bedos_say", json!({ "text": "midway" }));
    assert_eq!(
        row(&call("bedos_read", json!({}))["messages"], "text", "midway")["author"],
        "@scout.a"
    );
    // It saw the command end, so there is nothing to report.
    assert_eq!(a.settled("report", 0), [Value::Null; 0]);
}

#[test]
fn a_card_is_withdrawn_when_its_agent_dies() {
    let a = Machine::found("a").0.with_agent("scout");
    let id = text(&a.ask("@scout", "start cat ~/gate; kill -KILL $PPID\nask true")["id"]);
    drop(a.at_gate());
    assert_eq!(a.until_state(&id, "failed")["error_code"], "AGENT_CRASHED");
    assert_eq!(a.ok("approvals")["cards"], json!([]));
}
