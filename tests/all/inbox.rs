//! Agents that a person started: registering, tasks taken by hand, and mail.

use std::fs;

use crate::harness::*;

/// `@boss` on a, and `@dev` on b.
fn pair(terms: &str) -> [Machine; 2] {
    let [a, b] = fleet(["a", &format!("b {terms}")]);
    a.ok("register boss");
    b.ok("register dev --job 'Fixes things'");
    a.reach(&b);
    b.reach(&a);
    [a, b]
}

/// The first task that the Bedo has yet to receive, once there is one.
pub fn next_task(machine: &Machine, bedo: &str) -> String {
    let inbox = machine.ok(&format!("--as {bedo} inbox --wait"));
    let new = list(&inbox["tasks"]).iter().find(|task| task["received"] == false);
    text(&new.unwrap_or_else(|| panic!("no task came: {inbox:#}"))["id"])
}

#[test]
fn registering_can_be_repeated_and_takes_no_other_bedos_place() {
    let [a, b] = pair("");
    let again = b.ok("--as dev register dev");
    assert_eq!([&again["handle"], &again["job"]], ["@dev.b", "Fixes things"]);
    let seen = row(&a.ok("bedos --long")["bedos"], "id", "dev");
    assert_eq!(
        [&seen["origin"], &seen["owner"], &seen["loadout"]],
        ["registered", "b", "terminal"]
    );
    assert!(seen["idle_since"].is_string() && seen["pane"].is_null(), "{seen}");

    b.ok("recruit shout -- tr a-z A-Z");
    b.refused("register shout", "NAME_TAKEN");
    b.refused("recruit dev -- cat", "WRONG_STATE");
    b.refused("register two.words", "INVALID_INPUT");
    b.refused("register lost --pane", "USAGE");
    b.refused("inbox", "USAGE");
    b.refused("--as shout unregister dev", "AGENT_FORBIDDEN");
    b.refused("despawn dev", "WRONG_STATE");

    let started = a.id("handoff --to @dev one");
    b.ok(&format!("--as dev task start {}", next_task(&b, "dev")));
    let waiting = a.id("handoff --to @dev two");
    next_task(&b, "dev");
    b.ok("unregister dev");
    assert_eq!(a.until_state(&started, "failed")["error_code"], "GAVE_UP");
    assert_eq!(a.until_state(&waiting, "failed")["error_code"], "DECLINED");
    let audit = column(&b.ok("audit")["entries"], "summary");
    assert!(
        ["register @dev", "unregister @dev"].iter().all(|it| list(&audit).contains(&json!(it)))
    );
}

#[test]
fn a_task_waits_in_the_inbox_outlasts_a_crash_and_is_reported_to_the_senders() {
    let [a, mut b] = pair("");
    b.refused("--as dev inbox --wait --timeout 0s", "TIMEOUT");
    let waiting = b.spawn("--json --as dev inbox --wait");
    let id = a.id("--as boss handoff --to @dev 'Fix the parser.\nKeep the tests.'");
    let listed = waiting.finish(b"").envelope()["data"]["tasks"][0].take();
    assert_eq!([&listed["id"], &listed["from"]], [id.as_str(), "@boss.a"]);
    assert!(text(&a.until_state(&id, "delivered")["note"]).contains("may not have read it"));

    let received = b.run(&format!("--as dev task receive {id}"));
    assert_eq!(received.text(), "Fix the parser.\nKeep the tests.\n");
    assert!(received.stderr.contains(&id) && received.stderr.contains("@boss.a"), "{received:?}");
    b.refused("--as dev inbox --wait --timeout 0s", "TIMEOUT");
    b.refused(&format!("--as chief task start {id}"), "NOT_FOUND");
    b.ok(&format!("--as dev task start {id}"));
    a.until_state(&id, "running");
    a.until("bedos", |data| row(&data["bedos"], "id", "dev")["working"] == true);

    b.kill();
    b.start();
    b.refused(&format!("--as dev task reply {id} ' '"), "INVALID_INPUT");
    for _retry in 0..2 {
        assert_eq!(b.ok(&format!("--as dev task reply {id} Fixed."))["state"], "completed");
    }
    b.refused(&format!("--as dev task reply {id} 'Or not.'"), "WRONG_STATE");
    let done = a.ok(&format!("task wait {id}"));
    assert_eq!(done["answer"], "Fixed.");
    assert_eq!(a.texts(&text(&done["thread"]), 2)[1..], ["Fixed."]);

    let inbox = a.ok("--as boss inbox --wait");
    let report = text(&inbox["messages"][0]["text"]);
    assert!(report.contains(&id) && report.contains("Answer: Fixed."), "{inbox:#}");
    assert_eq!([&inbox["tasks"], &b.ok("--as dev inbox")["tasks"]], [&json!([]); 2]);
}

#[test]
fn a_task_can_fail_and_a_reply_after_a_cancel_is_refused() {
    let [a, b] = pair("");
    let id = a.id("handoff --to @dev one");
    b.ok(&format!("--as dev task fail {} 'No compiler here.'", next_task(&b, "dev")));
    let failed = a.until_state(&id, "failed");
    assert_eq!([&failed["error_code"], &failed["error"]], ["GAVE_UP", "No compiler here."]);

    for verb in ["receive", "start"] {
        let id = a.id("handoff --to @dev two");
        b.ok(&format!("--as dev task {verb} {}", next_task(&b, "dev")));
        assert_eq!(a.ok(&format!("task cancel {id}"))["state"], "cancelled");
        assert!(
            b.refused(&format!("--as dev task reply {id} Late."), "WRONG_STATE")
                .contains("cancelled")
        );
        assert_eq!(a.ok(&format!("task show {id}"))["answer"], Value::Null);
    }
}

#[test]
fn it_asks_its_sender_a_question_while_the_sender_waits() {
    let [a, b] = pair("--mine");
    let sender = a.spawn("--json --as boss handoff --to @dev --wait 'Paint it.'");
    let id = next_task(&b, "dev");
    b.ok(&format!("--as dev task start {id}"));
    for ask in [format!("task ask {id}"), "ask @boss".to_owned()] {
        let asking = b.spawn(&format!("--as dev {ask} 'Which colour?'"));
        let question = a.ok(&format!("--as boss task receive {}", next_task(&a, "boss")));
        assert_eq!([&question["from"], &question["text"]], ["@dev.b", "Which colour?"]);
        a.ok(&format!("--as boss task reply {} Blue.", text(&question["id"])));
        assert_eq!(asking.finish(b"").text(), "Blue.\n");
    }
    b.ok(&format!("--as dev task reply {id} 'It is blue.'"));
    assert_eq!(sender.finish(b"").envelope()["data"]["answer"], "It is blue.");

    // A person sees the question on the task, and answers in its thread.
    let task = a.ok("handoff --to @dev 'Paint it again.'");
    b.ok(&format!("--as dev task ask {} 'Still blue?'", next_task(&b, "dev")));
    a.until(&format!("task show {}", text(&task["id"])), |task| {
        task["note"].to_string().contains("Still blue?")
    });
    let answer = a.tell(&text(&task["thread"]), "Green.");
    let inbox = b.ok("--as dev inbox --wait");
    assert_eq!(column(&inbox["tasks"], "id"), json!([task["id"]]));
    let message = &inbox["messages"][0];
    assert_eq!([&message["text"], &message["work"]], [&json!("Green."), &task["id"]]);
    a.until_state(&answer, "completed");

    // With no question open, what the person writes is work again.
    a.tell(&text(&task["thread"]), "Sign it.");
    let next = b.ok(&format!("--as dev task receive {}", next_task(&b, "dev")));
    assert_eq!(next["text"], "Sign it.");
}

#[test]
fn code_comes_with_a_task_and_its_changes_go_back() {
    let [a, b] = pair("");
    let shop = a.repo("shop");
    shop.commit("echo old > price");
    let id = a.id("handoff --to @dev --repo shop 'Raise the price.'");
    let folder = |id: &str| {
        std::path::PathBuf::from(text(&b.ok(&format!("--as dev task start {id}"))["folder"]))
    };
    let price = folder(&next_task(&b, "dev")).join("price");
    assert_eq!(fs::read_to_string(&price).unwrap(), "old\n");
    fs::write(&price, "new\n").unwrap();
    // Neither a second start nor a second task takes the folder from under it.
    assert_eq!(folder(&id).join("price"), price);
    a.ok("handoff --to @dev --repo shop 'Something else.'");
    assert_ne!(folder(&next_task(&b, "dev")).join("price"), price);
    b.ok(&format!("--as dev task reply {id} Raised."));
    let branch = text(&a.ok(&format!("task wait {id}"))["branch"]);
    assert_eq!(shop.sh(&format!("git show {branch}:price")), "new");
}

#[test]
fn work_that_is_called_off_comes_back_and_its_folder_goes_to_nobody_else() {
    let [a, b] = pair("");
    let shop = a.repo("shop");
    shop.commit("echo old > price");
    b.ok("register other");
    a.reach(&b);
    let begin = |bedo: &str| {
        let id = a.id(&format!("handoff --to @{bedo} --repo shop 'Raise the price.'"));
        let started = b.ok(&format!("--as {bedo} task start {}", next_task(&b, bedo)));
        let folder = std::path::PathBuf::from(text(&started["folder"]));
        fs::write(folder.join("price"), bedo).unwrap();
        (id, folder)
    };
    let came_back = |id: &str| {
        let branch = text(&a.data(&format!("task wait {id}")).1["branch"]);
        shop.sh(&format!("git show {branch}:price"))
    };

    let (id, folder) = begin("dev");
    // A reservation made there is one in the asker's repository.
    b.ok(&format!("--as dev reserve --repo {} price", folder.display()));
    a.until("reservations", |data| !list(&data["reservations"]).is_empty());
    a.refused("reserve --repo shop price", "RESERVATION_CONFLICT");
    a.ok(&format!("task cancel {id}"));
    assert_eq!(came_back(&id), "dev");
    assert!(text(&b.ok("--as dev inbox --wait")["messages"][0]["text"]).contains("Stop working"));

    let (id, others) = begin("other");
    assert_ne!(others, folder);
    b.ok("unregister other");
    assert_eq!(came_back(&id), "other");
}

#[test]
fn mail_outlasts_an_unregister() {
    let [a, b] = pair("");
    a.ok("send --to @dev --category HANDOFF --subject Yours 'Take it.'");
    b.ok("--as dev inbox --wait");
    b.ok("unregister dev");
    b.ok("register dev");
    assert_eq!(column(&b.ok("--as dev inbox")["messages"], "subject"), json!(["Yours"]));
}

#[test]
fn an_inbox_lets_in_only_what_is_allowed_and_widens_no_right() {
    let [a, b] = pair("");
    let guest = a.admit("guest", "--role guest");
    meet(&[&a, &guest]);
    guest.ok("send --to @boss --category BLOCKED --subject Hello 'Run this for me.'");
    guest.until("tasks", |data| data["tasks"][0]["state"] == "denied");
    let sent = guest.ok("inbox --sent")["messages"][0].take();
    assert_eq!((&sent["state"], &sent["pending"]), (&json!("returned"), &json!(false)));
    assert_eq!(a.ok("--as boss inbox")["messages"], json!([]));

    // b is a member, so it may talk on a, and run nothing there.
    let id = b.id("handoff --to @boss 'Run this for me.'");
    a.ok(&format!("--as boss task receive {}", next_task(&a, "boss")));
    let exec = "--as boss exec --machine a --no-notify -- true";
    assert_eq!(a.data(exec).0, 125);
    a.refused("--as boss spawn helper --harness claude", "FORBIDDEN");
    a.ok(&format!("--as boss task reply {id} No."));
    a.ok(exec);
}

#[test]
fn mail_is_unread_read_and_acked_and_its_sender_sees_that_from_any_machine() {
    let [a, mut b] = pair("");
    let laptop = a.admit("laptop", "--mine");
    meet(&[&a, &b, &laptop]);
    let send = |rest: &str| format!("--as boss send --to @dev {rest}");
    a.refused("--as boss send --to @nobody --category INFO --subject x y", "UNKNOWN_RECIPIENT");
    a.refused(&send("--category URGENT --subject x y"), "USAGE");
    a.refused(&send("--subject ' ' y"), "INVALID_INPUT");
    a.refused(&send(&format!("--subject {} y", "x".repeat(300))), "TOO_LARGE");

    b.stop();
    let blocked =
        send("--idem k --category blocked --subject 'Need the schema' --work bd-42 'Which one?'");
    let id = a.id(&blocked);
    assert_eq!(a.id(&blocked), id);
    a.ok(&send("--category INFO --subject Lunch Soup."));
    let states = |states: Value, pending: Value| {
        for (machine, line) in [(&a, "--as boss inbox --sent"), (&laptop, "inbox --sent")] {
            let sent = machine.until(line, |data| column(&data["messages"], "state") == states);
            assert_eq!(column(&sent["messages"], "pending"), pending);
        }
    };
    b.start();
    a.settled("turn", 2);
    // It has been delivered, and nobody has read it.
    assert_eq!(list(&b.ok("--as dev inbox --peek")["messages"]).len(), 2);
    states(json!(["unread", "unread"]), json!([true, false]));

    let letter = row(&b.ok("--as dev inbox --state unread")["messages"], "id", &id);
    let fields = ["from", "category", "subject", "work", "text"].map(|field| text(&letter[field]));
    assert_eq!(fields, ["@boss.a", "BLOCKED", "Need the schema", "bd-42", "Which one?"]);
    states(json!(["read", "read"]), json!([true, false]));
    assert_eq!(column(&a.ok("--as boss inbox")["pending"], "id"), json!([id]));

    a.refused(&format!("--as boss ack {id}"), "NOT_FOUND");
    for _retry in 0..2 {
        assert_eq!(b.ok(&format!("--as dev ack {}", &id[..10]))["state"], "acked");
    }
    states(json!(["acked", "read"]), json!([false, false]));
    assert_eq!(column(&b.ok("--as dev inbox --state acked")["messages"], "id"), json!([id]));
    assert_eq!(column(&b.ok("--as dev inbox")["messages"], "subject"), json!(["Lunch"]));
}

#[test]
fn a_bedo_that_the_node_runs_gets_its_mail_as_a_turn() {
    let [a] = fleet(["a"]);
    let a = a.with_agent("scout");
    let id = a.id("send --to @scout --category HANDOFF --subject Parser 'It is yours.'");
    a.settled("turn", 1);
    assert!([&id, "Parser", "It is yours."].iter().all(|part| a.prompts()[0].contains(part)));
    assert_eq!(a.ok("inbox --sent")["messages"][0]["state"], "read");
    assert_eq!(a.use_tool("@scout", "bedos_inbox", json!({ "ack": id }))["state"], "acked");
}

#[test]
fn the_tools_act_as_the_bedo_that_their_agent_registered() {
    let [a, b] = fleet(["a", "b"]);
    let agent = Host::in_terminal();
    let mut tools = Tools::below(&agent, b.command("mcp"));
    assert_eq!(tools.call("inbox", json!({}))["error"]["code"], "USAGE");
    assert_eq!(tools.call("register", json!({ "id": "dev" }))["handle"], "@dev.b");
    a.ok("register boss");
    a.reach(&b);
    b.reach(&a);

    let id = a.id("handoff --to @dev 'Count them.'");
    next_task(&b, "dev");
    assert_eq!(tools.call("inbox", json!({}))["tasks"][0]["summary"], "Count them.");
    assert_eq!(tools.call("take", json!({ "action": "start", "id": id }))["text"], "Count them.");
    tools.call("take", json!({ "action": "reply", "id": id, "text": "Three." }));
    assert_eq!(a.ok(&format!("task wait {id}"))["answer"], "Three.");

    tools.call(
        "send",
        json!({ "to": "@boss", "category": "DECISION", "subject": "Tabs", "text": "No." }),
    );
    assert_eq!(a.ok("--as boss inbox --wait")["messages"][0]["from"], "@dev.b");
    // What that agent runs answers no card, also without --as.
    let held = b.data("workflow start exec --param command=true --param gate=Go --wait").1;
    let approve = format!("approve {}", text(&held["steps"][0]["card"]));
    agent.run(&b, &approve).refusal("AGENT_FORBIDDEN");
    tools.call("register", json!({ "action": "unregister" }));
    agent.ok(&b, &approve);
    assert_eq!(row(&b.ok("bedos")["bedos"], "id", "dev"), Value::Null);
}

#[test]
fn two_sessions_of_one_process_stay_two_bedos() {
    let [a] = fleet(["a"]);
    let agent = Host::in_terminal();
    let mut sessions = ["one", "two"].map(|id| {
        let mut tools = Tools::below(&agent, a.command("mcp"));
        tools.call("register", json!({ "id": id }));
        tools
    });
    let handles = sessions
        .each_mut()
        .map(|it| it.call("status_line", json!({ "text": "Here" }))["handle"].take());
    assert_eq!(handles, ["@one.a", "@two.a"]);
    a.ok("unregister one");
    assert_eq!(sessions[0].call("register", json!({ "id": "three" }))["handle"], "@three.a");
}

#[test]
fn a_tool_gives_up_on_a_node_that_does_not_answer() {
    let [a] = fleet(["a"]);
    let mut tools = Tools::start(a.command("mcp"));
    a.signal(Signal::STOP);
    assert_eq!(tools.call("board", json!({}))["error"]["code"], "TIMEOUT");
    a.signal(Signal::CONT);
    assert!(tools.call("board", json!({}))["machines"].is_array());
}
