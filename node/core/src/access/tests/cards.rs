use std::time::Duration;

use bedo_api::{
    Code,
    rights::{AnswerCard, Card, CardState, ListCards, ShowCard},
};
use bedo_proto::{
    card::{self, Answer, Outcome, Shown},
    cbor::Nested,
    membership::Removal,
    rights::Right,
};

use super::*;
use crate::testing::{START, id};

const MINUTE: Duration = Duration::from_secs(60);

/// The card on which a member's request to run `line` waits.
pub(super) fn raise(node: &mut TestNode, line: &str) -> Card {
    let task = node.request(MEMBER, &command(line));
    let waiting = node.call(&ListCards { all: false }).unwrap().cards;
    waiting.into_iter().find(|card| card.task == task).unwrap()
}

fn answer(node: &mut TestNode, by: u8, card: &Card, allow: bool) -> CardState {
    node.deliver(by, &Answer::new(card.id, allow));
    node.call(&ShowCard(card.id)).unwrap().state
}

#[test]
fn only_a_machine_that_holds_the_right_settles_a_card() {
    let mut node = node();
    let card = raise(&mut node, "make");
    assert_eq!(card.needs, Right::Exec);
    assert_eq!(card.approvers, ["m0", "m1", "m4"]);
    for by in [MEMBER, GUEST] {
        assert_eq!(answer(&mut node, by, &card, true), CardState::Waiting);
    }
    assert_eq!(answer(&mut node, ADMIN, &card, true), CardState::Approved);
    assert_eq!(node.state_of(card.task), State::Running);
}

#[test]
fn the_first_answer_counts() {
    let mut node = node();
    let card = raise(&mut node, "make");
    assert_eq!(answer(&mut node, ADMIN, &card, false), CardState::Denied);
    assert_eq!(answer(&mut node, OWNER, &card, true), CardState::Denied);
    let late = AnswerCard { id: card.id.to_string(), allow: true, ..AnswerCard::default() };
    assert_eq!(node.call(&late).unwrap_err().code, Code::WrongState);
    assert_eq!(node.state_of(card.task), State::Denied);
}

#[test]
fn a_card_that_has_expired_takes_no_answer() {
    let mut node = node();
    let card = raise(&mut node, "make");
    node.advance(card.expires.0.since(node.now));
    assert_eq!(answer(&mut node, OWNER, &card, true), CardState::Expired);
    assert_eq!(node.state_of(card.task), State::Expired);
}

#[test]
fn a_machine_that_is_removed_stops_being_an_approver() {
    let mut node = node();
    let card = raise(&mut node, "make");
    node.learn(OWNER, &Removal { machine: id(ADMIN), keep: [].into(), at: START, reason: None });
    assert_eq!(node.call(&ShowCard(card.id)).unwrap().approvers, ["m0", "m4"]);
    assert_eq!(answer(&mut node, ADMIN, &card, true), CardState::Waiting);
}

#[test]
fn an_approval_for_a_while_covers_the_same_work_until_it_ends_or_is_taken_back() {
    let approved = || {
        let mut node = node();
        let card = raise(&mut node, "make");
        node.deliver(ADMIN, &Answer { repeat_ms: Some(60_000), ..Answer::new(card.id, true) });
        assert_eq!(node.verdict(MEMBER, "make"), State::Running);
        (node, card)
    };
    let (mut node, _) = approved();
    assert_eq!(node.verdict(MEMBER, "make install"), State::Waiting);
    node.advance(MINUTE);
    assert_eq!(node.verdict(MEMBER, "make"), State::Waiting);

    let (mut node, card) = approved();
    answer(&mut node, OWNER, &card, false);
    assert_eq!(node.verdict(MEMBER, "make"), State::Waiting);
}

/// A card that another machine raised for a request by `asker`. Only the owner can answer it.
fn foreign_card(asker: u8, outcome: Option<Outcome>) -> card::Card {
    let shown = Shown {
        about: Default::default(),
        task: TaskId::new([1; 8], id(asker)),
        thread: None,
        asker: id(asker),
        needs: Right::Exec,
        summary: "make".to_owned(),
        reason: String::new(),
        raised: START,
        expires: START + MINUTE,
    };
    let approvers = [id(OWNER)].into();
    card::Card {
        shown: Nested::new(&shown),
        approvers,
        outcome,
        repeat_until: None,
        remarks: Default::default(),
    }
}

#[test]
fn a_copy_is_kept_only_by_those_it_concerns_and_never_opens_again() {
    let mut node = node();
    let states = |node: &mut TestNode| {
        let all = node.call(&ListCards { all: true }).unwrap().cards;
        Vec::from_iter(all.iter().map(|card| card.state))
    };
    node.deliver(ADMIN, &foreign_card(MEMBER, None));
    assert_eq!(states(&mut node), []);

    let own = foreign_card(HERE, None);
    node.deliver(ADMIN, &own);
    assert_eq!(states(&mut node), [CardState::Waiting]);
    let own_answer =
        AnswerCard { id: own.id(id(ADMIN)).to_string(), allow: true, ..AnswerCard::default() };
    assert_eq!(node.call(&own_answer).unwrap_err().code, Code::Forbidden);

    node.deliver(ADMIN, &foreign_card(HERE, Some(Outcome::Denied { by: id(OWNER) })));
    node.deliver(ADMIN, &own);
    assert_eq!(states(&mut node), [CardState::Denied]);
}
