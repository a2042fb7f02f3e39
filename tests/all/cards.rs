//! Cards: raised by the executor, answered anywhere, settled once.

use crate::harness::*;

/// Asks for something beyond the asker's rights, and gives the ids of the task and its card.
fn raise(asker: &Machine, command: &str) -> (String, String) {
    let (status, task) = asker.data(&format!("exec --machine box -- {command}"));
    assert_eq!((status, &task["state"]), (125, &json!("waiting")), "{task}");
    (text(&task["id"]), text(&task["card"]))
}

fn card_in(machine: &Machine, id: &str, state: &str) -> Value {
    row(
        &machine.until("approvals --all", |data| row(&data["cards"], "id", id)["state"] == state)["cards"],
        "id",
        id,
    )
}

#[test]
fn a_card_shows_the_work_outlasts_restarts_and_is_answered_elsewhere() {
    let [mut a, mut executor, member] = fleet(["a", "box", "member"]);
    a.stop();
    let (task, card) = raise(&member, &executor.tally());
    member.refused(&format!("approve {card}"), "FORBIDDEN");
    assert_eq!(row(&executor.ok("read desk:chief.box")["messages"], "kind", "card")["card"], card);
    executor.kill();
    executor.start();
    a.start();
    let shown = card_in(&a, &card, "waiting");
    assert_eq!(
        (text(&shown["summary"]), &shown["needs"], executor.tallied()),
        (executor.tally(), &json!("exec"), 0)
    );

    a.ok(&format!("approve {}", &card[..10]));
    member.until_state(&task, "completed");
    for machine in [&a, &executor, &member] {
        assert_eq!(card_in(machine, &card, "approved")["answered_by"], "a");
    }
    assert!(executor.refused(&format!("deny {card}"), "WRONG_STATE").contains("approved from a"));
    let entry = executor.ok("audit")["entries"][0].take();
    assert_eq!(
        [&entry["asker"], &entry["approver"], &entry["state"]],
        ["member", "a", "completed"]
    );
    assert_eq!(executor.tallied(), 1);
}

#[test]
fn a_card_can_be_denied_withdrawn_or_left_to_expire() {
    let [executor, member] = fleet(["box", "member"]);
    let (task, card) = raise(&member, &executor.tally());
    executor.ok(&format!("deny {card}"));
    member.until_state(&task, "denied");

    let (task, card) = raise(&member, &executor.tally());
    member.ok(&format!("task cancel {task}"));
    card_in(&executor, &card, "withdrawn");

    executor.ok("config set cards.expire 200ms");
    let task = member.id(&format!("exec --machine box --detach -- {}", executor.tally()));
    let card = text(&member.until_state(&task, "expired")["card"]);
    card_in(&member, &card, "expired");
    executor.refused(&format!("approve {card}"), "WRONG_STATE");
    assert_eq!((executor.tallied(), executor.ok("approvals")["cards"].clone()), (0, json!([])));
}

#[test]
fn an_approval_with_a_duration_lets_the_same_asker_repeat_the_same_request() {
    let [executor, member, other] = fleet(["box", "member", "other"]);
    executor.ok(&format!("approve {}", raise(&member, "echo once").1));
    raise(&member, "echo once");
    let card = raise(&member, "echo again").1;
    assert!(executor.ok(&format!("approve {card} 30m"))["repeat_until"].is_string());
    member.ok("exec --machine box -- echo again");
    raise(&member, "echo again more");
    raise(&other, "echo again");
    assert!(executor.ok(&format!("deny {card}"))["repeat_until"].is_null());
    executor.refused(&format!("approve {card} 7d"), "WRONG_STATE");
    raise(&member, "echo again");
}

#[test]
fn a_card_for_a_turn_is_shown_in_its_thread() {
    let [executor, member] = fleet(["box", "member"]);
    executor.ok("recruit scout -- cat");
    executor.ok("config set rights.member ''");
    executor.reach(&member);
    let (status, task) = member.data("ask @scout hello");
    assert_eq!(status, 125);
    member.until("read @scout", |data| {
        row(&data["messages"], "kind", "card")["card"] == task["card"]
    });
    executor.ok(&format!("approve {}", text(&task["card"])));
    assert_eq!(member.texts("@scout", 2), ["hello", "hello"]);
}

#[test]
fn two_admins_answer_differently_while_apart_and_one_outcome_stands() {
    let [mut yes, mut no, mut executor, member] =
        fleet(["yes", "no --role admin", "box", "member"]);
    let (task, card) = raise(&member, &executor.tally());
    card_in(&yes, &card, "waiting");
    card_in(&no, &card, "waiting");
    executor.stop();
    no.stop();
    assert_eq!(yes.ok(&format!("approve {card}"))["state"], "waiting");
    yes.stop();
    no.start();
    no.ok(&format!("deny {card}"));
    yes.start();
    executor.start();

    let ended = member.until(&format!("task show {task}"), |task| {
        task["state"] == "completed" || task["state"] == "denied"
    });
    let (outcome, runs) =
        if ended["state"] == "completed" { ("approved", 1) } else { ("denied", 0) };
    for machine in [&yes, &no, &executor, &member] {
        card_in(machine, &card, outcome);
    }
    assert_eq!(executor.tallied(), runs);
}

#[test]
fn agents_cannot_answer_cards_or_change_rights() {
    let [executor, member] = fleet(["box", "member"]);
    let (_, card) = raise(&member, "true");
    executor.ok("recruit agent -- sh");
    let home = format!("--json --home {}", executor.home().display());
    let orders = [
        format!("approve {card}"),
        "grant new --to member --allow exec --on-all".to_owned(),
        "invite".to_owned(),
        "machine role member admin".to_owned(),
        "config set rights.member talk".to_owned(),
    ];
    // With its token; with it dropped; and as an orphan with no environment at all.
    for disguise in ["ORDER", "env -u BEDO_SESSION ORDER", "(env -i ORDER &) | cat"] {
        let script: Vec<String> = orders
            .iter()
            .map(|order| disguise.replace("ORDER", &format!("{BEDO} {home} {order}")))
            .collect();
        let answer = executor
            .feed("ask @agent --message-file -", (script.join("\n") + "\ntrue").as_bytes())
            .text();
        assert_eq!(answer.matches("AGENT_FORBIDDEN").count(), orders.len(), "{disguise}: {answer}");
    }
    executor.refused(&format!("--as agent approve {card}"), "AGENT_FORBIDDEN");
    card_in(&executor, &card, "waiting");
}
