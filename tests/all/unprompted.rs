//! What an agent says and asks for between turns.

use crate::harness::*;

/// Orders that the agent carries out after its turn, once the test has opened the gate.
fn afterwards(orders: &[&str]) -> String {
    let orders: String = orders.iter().map(|order| format!("then {order}\n")).collect();
    format!("say started\nthen read gate\n{orders}then rest")
}

#[test]
fn its_words_are_posted_and_its_tools_work() {
    let a = Machine::found("a").0.with_agent("scout");
    let orders =
        afterwards(&["say built", "read gate2", r#"tool bedos_status_line {"text":"Done"}"#]);
    make_pipe(&a.path("gate2"));
    assert_eq!(a.ask("@scout", &orders)["answer"], "started");
    drop(a.at_gate());
    a.until("tasks", |data| row(&data["tasks"], "kind", "report")["state"] == "running");
    std::fs::write(a.path("gate2"), "").unwrap();
    assert!(a.texts("@scout", 3)[2].starts_with("built\n"));
    assert_eq!(row(&a.ok("bedos")["bedos"], "id", "scout")["status"], "Done");
    assert_eq!(a.ask("@scout", "say next")["answer"], "next");
    assert_eq!(a.journal().len(), 2);
}

#[test]
fn its_request_gets_a_card_by_the_rights_of_whoever_woke_it_last() {
    let [host, member] = fleet(["box", "member"]);
    let host = host.with_agent("scout");
    host.ok("config set unattended.owner exec");
    host.reach(&member);
    member.ask("@scout", &afterwards(&[&format!("ask {}", host.tally())]));
    drop(host.at_gate());
    let card = host.until("approvals", |data| !list(&data["cards"]).is_empty())["cards"][0].take();
    assert_eq!((text(&card["summary"]), host.tallied()), (host.tally(), 0));
    host.ok(&format!("approve {}", text(&card["id"])));
    assert_eq!(member.texts("@scout", 3)[2], "allowed");
    assert_eq!(host.tallied(), 1);
}

#[test]
fn it_may_act_in_its_workspace_but_not_in_a_checkout_whose_handoff_has_ended() {
    let a = Machine::found("a").0.with_agent("scout");
    a.ok("config set unattended.owner exec");
    a.repo("kept").commit("touch one");
    a.repo("lent").commit("touch two");
    let orders = quoted(&afterwards(&[&format!("ask {}", a.tally())]));
    let thread = a.ok(&format!("handoff --to @scout --repo kept --wait {orders}"))["thread"].take();
    drop(a.at_gate());
    assert_eq!(a.settled("report", 1)[0]["answer"], "allowed");

    a.ok(&format!("handoff --to @scout --thread {} --repo lent --wait {orders}", text(&thread)));
    drop(a.at_gate());
    assert_eq!(a.settled("report", 2)[1]["answer"], "refused");
    assert_eq!(a.tallied(), 1);
}

#[test]
fn its_words_do_not_open_the_answer_to_a_message_that_was_waiting() {
    let a = Machine::found("a").0.with_agent("scout");
    a.ask("@scout", &afterwards(&["say built"]));
    a.ok("config set tasks.max_running 1");
    let blocker = a.id("exec --machine a --detach -- sleep 100");
    a.until_state(&blocker, "running");
    let next = a.tell("@scout", "say next");
    drop(a.at_gate());
    a.until_notice("@scout", "goes on by itself");
    a.ok(&format!("task cancel {blocker}"));
    assert_eq!(a.until_state(&next, "completed")["answer"], "next");
    assert_eq!(a.settled("report", 1)[0]["state"], "completed");
    assert_eq!(a.texts("@scout", 5)[3..], ["built", "next"]);
}

#[test]
fn words_that_overlap_a_prompt_are_a_message_of_their_own_unless_they_answer_it() {
    let a = Machine::found("a").0.with_agent("scout");
    assert_eq!(a.ask("@scout", "say built\nrest\nsay next")["answer"], "next");
    assert_eq!(a.texts("@scout", 3)[1..], ["built", "next"]);
    assert_eq!(a.ask("@scout", "say both\nrest")["answer"], "both");
    assert_eq!(a.ask("@scout", "say a\ncost 0\nsay b\nrest\nsay c")["answer"], "a\nb\nc");
}
