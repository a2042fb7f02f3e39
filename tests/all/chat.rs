//! `chat`, slash commands, and what can be done with a whole thread.

use std::fs;

use crate::harness::*;

fn slash(machine: &Machine, thread: &str, line: &str) -> String {
    text(&machine.ok(&format!("say {thread} {}", quoted(line)))["answer"])
}

#[test]
fn a_chat_shows_cards_takes_their_answer_and_prints_each_reply_once() {
    let a = Machine::found("a").0.with_agent("scout");
    a.rules(&["tidy up => ask true"]);
    let mut chat = a.spawn("chat @scout");
    chat.write("tidy up");
    std::iter::repeat_with(|| chat.line()).find(|line| line.contains("/approve"));
    let rest = chat.finish(b"/aprove\n/approve\n//help\n");
    assert!(rest.status == 0 && rest.stderr.contains("there is no command /aprove"), "{rest:?}");
    assert_eq!(rest.text().matches("  allowed").count(), 1, "{rest:?}");
    assert!(a.prompts()[1].contains("\n/help\n"));
}

#[test]
fn slash_commands_work_in_any_thread_and_wake_nobody() {
    let [a, b] = fleet(["a", "b"]);
    let b = b.with_agent("scout");
    b.reach(&a);
    let id = a.id("thread new Team");
    for (line, said) in [
        ("/invite @scout b", "@scout.b"),
        ("/lead @scout", "lead:"),
        ("/title Crew", "Crew"),
        ("/remove b", "a, @scout.b"),
        ("/bedos", "@chief.a"),
        ("/fleet", "online"),
        ("/status", "idle"),
        ("/health", "b (member, person b)"),
        ("/health", "iB free"),
        ("/routines", "No routines"),
        ("/approvals", "No card"),
        ("/loadout", "scripted"),
        ("/stop", "no turn"),
        ("/fork", "Crew (fork)"),
    ] {
        let answer = slash(&a, &id, line);
        assert!(answer.contains(said), "{line}: {answer}");
    }
    a.refused(&format!("say {id} /title"), "USAGE");
    assert_eq!(a.settled("turn", 0).len(), 0);
    a.until_state(&a.tell(&id, "/usr/bin is full"), "completed");
}

#[test]
fn a_slash_command_has_only_the_rights_of_whoever_typed_it() {
    let [a, b] = fleet(["a", "b"]);
    let a = a.with_agent("scout");
    let [shared, private] =
        ["Shared --with @scout", "Private"].map(|it| a.id(&format!("thread new {it}")));
    b.ok("exec --machine a --detach -- true");
    let cards = a.until("approvals", |data| data["cards"][0]["state"] == "waiting");
    let card = text(&cards["cards"][0]["id"]);

    a.refused(&format!("--as scout say {shared} '/approve {card}'"), "AGENT_FORBIDDEN");
    assert_eq!(a.ok("approvals")["cards"][0]["state"], "waiting");
    a.refused(&format!("--as scout say {private} '/title Mine'"), "NOT_IN_THREAD");
    assert_eq!(a.data(&format!("--as scout say {shared} '/restart b'")).0, 125);

    assert!(slash(&a, &shared, &format!("/approve {card}")).starts_with("Approved on a"));
}

#[test]
fn a_retried_slash_command_acts_once() {
    let a = Machine::found("a").0.with_agent("scout");
    let id = a.id("thread new Team --with @scout --with @chief");
    for (key, line) in [("one", "/fork"), ("two", "/stop")] {
        let say = format!("--idem {key} say {id} {line}");
        assert_eq!(a.ok(&say), a.ok(&say));
    }
    assert_eq!(a.ok("threads")["threads"].to_string().matches("Team (fork)").count(), 1);
    a.settled("configure", 2);
}

#[test]
fn a_direct_thread_keeps_an_answer_that_every_machine_knows() {
    let [a] = fleet(["a"]);
    let help = slash(&a, "@chief", "/help");
    slash(&a, "@chief", "/logs");
    let kept = a.ok("read @chief")["messages"].take();
    assert_eq!((list(&kept).len(), &kept[0]["kind"]), (1, &json!("notice")));
    assert_eq!(text(&kept[0]["text"]).trim_end(), format!("/help\n{}", help.trim_end()));
}

#[test]
fn a_node_that_restarts_itself_still_answers() {
    let [a] = fleet(["a"]);
    let answer = slash(&a, "@chief", "/restart");
    assert!(answer.contains("is restarting") || answer.contains("should be back"), "{answer}");
}

#[test]
fn logs_and_restart_need_their_rights() {
    let [a, b, member] = fleet(["a", "b", "member"]);
    for (line, right) in [("/logs", "logs"), ("/restart", "maintain")] {
        assert_eq!(member.data(&format!("say @chief.b {line}")).0, 125);
        assert!(!row(&b.ok("approvals")["cards"], "needs", right).is_null());
    }
    let (log, token) = (b.home().join("node.log"), format!("ghp_{}", "a1B2c3".repeat(6)));
    std::io::Write::write_all(
        &mut fs::OpenOptions::new().append(true).open(log).unwrap(),
        format!("{token}\n").as_bytes(),
    )
    .unwrap();
    let shown = slash(&a, "@chief.b", "/logs");
    assert!(
        shown.contains("the node is up") && shown.contains("[masked]") && !a.has_on_disk(&token),
        "{shown}"
    );

    let mut events = a.watch("");
    slash(&a, "@chief.b", "/restart");
    for online in [false, true] {
        std::iter::repeat_with(|| events.json())
            .find(|event| event["machine"]["name"] == "b" && event["machine"]["online"] == online);
    }
    assert_eq!(slash(&a, "@chief.b", "/logs").matches("the node is up").count(), 2);
}

#[test]
fn a_fork_quotes_the_history_and_goes_its_own_way() {
    let [a, b] = fleet(["a", "b"]);
    a.ok("thread new Plan --with b");
    b.ok("say Plan first");
    a.texts("Plan", 1);
    assert_eq!(a.ok("thread fork Plan Other")["participants"], json!(["a", "b"]));
    a.ok("say Other second");
    assert_eq!(
        (b.texts("Other", 2), b.texts("Plan", 1).len()),
        (vec!["first".to_owned(), "second".to_owned()], 1)
    );
    assert_eq!(row(&b.ok("read Other")["messages"], "text", "first")["author"], "a, quoting b");
}

#[test]
fn an_archived_thread_is_off_the_list_until_somebody_writes() {
    let [a, b] = fleet(["a", "b"]);
    a.ok("thread new Plan --with b");
    a.ok("thread archive Plan");
    b.until("threads", |data| data["threads"] == json!([]));
    assert_eq!(b.ok("threads --all")["threads"][0]["archived"], true);
    b.ok("say Plan again");
    a.until("threads", |data| data["threads"][0]["archived"] == false);
}

#[test]
fn an_export_holds_every_message_as_text() {
    let [a] = fleet(["a"]);
    a.ok("thread new '<b>Plan'");
    a.ok("say '<b>Plan' '```\n## forged'");
    let page = a.run("thread export '<b>Plan'").text();
    assert!(
        page.starts_with("# \\<b\\>Plan\n") && page.ends_with("````text\n```\n## forged\n````\n"),
        "{page}"
    );
    ["plan.json", "plan.automerge"]
        .iter()
        .for_each(|file| _ = a.ok(&format!("thread export '<b>Plan' --out {file}")));
    let exported: Value = serde_json::from_slice(&fs::read(a.path("plan.json")).unwrap()).unwrap();
    assert_eq!(exported["messages"], a.ok("read '<b>Plan' --all")["messages"]);
    let document =
        automerge::Automerge::load(&fs::read(a.path("plan.automerge")).unwrap()).unwrap();
    let keys = Vec::from_iter(automerge::ReadDoc::keys(&document, automerge::ROOT));
    assert_eq!(keys.len(), 4);
    assert_eq!(keys[..3], ["messages", "thread", "title"]);
    a.refused("thread export '<b>Plan' --out plan.json", "IO");
}

#[test]
fn retention_forgets_a_quiet_thread_until_somebody_writes() {
    let [mut a, b] = fleet(["a", "b"]);
    b.ok("thread new Old --with a");
    b.ok("say Old before");
    a.texts("Old", 1);
    a.stop();
    a.ok("config set retention 0s");
    a.start();
    a.ok("config unset retention");
    meet(&[&a, &b]);
    b.reach(&a);
    assert_eq!(
        (a.ok("threads")["threads"].take(), a.ok("search before")["messages"].take()),
        (json!([]), json!([]))
    );
    b.ok("say Old after");
    assert_eq!(a.texts("Old", 2), ["before", "after"]);
}
