//! Question cards.

use crate::harness::*;

#[test]
fn questions_and_their_answers_stay_in_the_thread_and_reach_the_agent() {
    let [owner, host, member] = fleet(["owner", "box", "member"]);
    let host = host.with_agent("scout");
    host.reach(&member);
    let questions = json!([{ "text": "Which database?", "choices": ["Postgres", "SQLite"] }, { "text": "Its name?" }]);
    let asked = member.use_tool("@scout", "bedos_question", json!({ "questions": questions }));
    assert_eq!(asked["state"], "waiting", "{asked}");
    let card = member.next_card();
    let id = text(&card["id"]);
    assert_eq!(
        json!([card["kind"], card["bedo"], card["approvers"]]),
        json!(["question", "@scout.box", ["box", "member"]])
    );
    assert_eq!(card["questions"][0]["choices"], questions[0]["choices"]);
    member.until("bedos", |data| row(&data["bedos"], "id", "scout")["waiting"] == true);

    for wrong in ["approve ID", "answer ID SQLite", "answer ID MySQL shop", "answer ID 3 shop"] {
        member.refused(&wrong.replace("ID", &id), "INVALID_INPUT");
    }
    let answered = member.ok(&format!("answer {id} 2 'the plum shop'"));
    assert_eq!(answered["answers"], json!(["SQLite", "the plum shop"]));
    host.settled("report", 1);
    assert!(
        host.prompts()[1].contains("Which database? → SQLite\nIts name? → the plum shop"),
        "{:?}",
        host.prompts()
    );
    member.until_notice("@scout", "member answered");

    for look in
        ["read desk:chief.box", "approvals --all", "audit --machine box", "tasks --machine box"]
    {
        let seen = owner.ok(look).to_string();
        assert!(!seen.contains("database") && !seen.contains("plum"), "{look}: {seen}");
    }
    assert!(!owner.has_on_disk("Which database") && !owner.has_on_disk("plum shop"));
}

#[test]
fn a_card_with_no_question_or_too_many_is_refused() {
    let a = Machine::found("a").0.with_agent("scout");
    for questions in
        [json!([]), json!([{ "text": " " }]), json!(vec![json!({ "text": "Why?" }); 9])]
    {
        let refused = a.use_tool("@scout", "bedos_question", json!({ "questions": questions }));
        assert_eq!(refused["error"]["code"], "INVALID_INPUT", "{refused}");
    }
}
