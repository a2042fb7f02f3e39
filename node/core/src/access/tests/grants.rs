use std::time::Duration;

use bedo_api::{
    Code, Period,
    rights::{ListGrants, NewGrant, RevokeGrant},
};
use bedo_proto::{
    Nonce, RecordId,
    grant::{Grant, Revocation},
    rights::Right,
};

use super::*;
use crate::{
    access,
    testing::{START, id},
};

const HOUR: Duration = Duration::from_secs(3600);

/// `exec` on one machine, for an hour.
fn terms(holder: u8, on: u8) -> NewGrant {
    NewGrant {
        isolation: Default::default(),
        to: format!("m{holder}"),
        allow: vec![Right::Exec],
        on: vec![format!("m{on}")],
        on_all: false,
        commands: Vec::new(),
        ports: Default::default(),
        bedo: None,
        project: None,
        uses: None,
        expires: Period(HOUR),
        delegate: false,
        from: None,
    }
}

/// The grant of [`terms`], as the record that another machine would sign.
fn record(holder: u8, on: u8) -> Grant {
    Grant {
        sandbox: Default::default(),
        holder: id(holder),
        rights: [Right::Exec].into(),
        machines: Some([id(on)].into()),
        commands: Vec::new(),
        ports: Default::default(),
        bedo: None,
        project: None,
        uses: None,
        issued: START,
        expires: START + HOUR,
        delegate: false,
        parent: None,
        nonce: Nonce::default(),
    }
}

fn listed_state(node: &mut TestNode, grant: RecordId) -> String {
    let all = node.call(&ListGrants { all: true }).unwrap().grants;
    all.into_iter().find(|listed| listed.id == grant).unwrap().state
}

#[test]
fn a_grant_allows_its_holder_its_commands_until_it_expires() {
    let mut node = node();
    let commands = vec!["cargo test ...".to_owned()];
    let grant = node.call(&NewGrant { commands, ..terms(GUEST, HERE) }).unwrap().id;
    assert_eq!(node.verdict(GUEST, "cargo test --all"), State::Running);
    assert_eq!(node.verdict(GUEST, "cargo run"), State::Denied);
    assert_eq!(node.verdict(MEMBER, "cargo test"), State::Waiting);
    node.advance(HOUR);
    assert_eq!(node.verdict(GUEST, "cargo test"), State::Denied);
    assert_eq!(listed_state(&mut node, grant), "expired");
}

#[test]
fn each_start_takes_one_use() {
    let mut node = node();
    let grant = node.call(&NewGrant { uses: Some(2), ..terms(GUEST, HERE) }).unwrap().id;
    let verdicts = [(); 3].map(|()| node.verdict(GUEST, "true"));
    assert_eq!(verdicts, [State::Running, State::Running, State::Denied]);
    assert_eq!(listed_state(&mut node, grant), "used");
}

#[test]
fn a_store_that_may_have_forgotten_uses_has_none_left() {
    let mut node = node();
    node.call(&NewGrant { uses: Some(5), ..terms(GUEST, HERE) }).unwrap();
    node.step(|node, tx| access::spend_counted(tx.db, &node.fleet)).unwrap();
    assert_eq!(node.verdict(GUEST, "true"), State::Denied);
}

#[test]
fn a_grant_is_worth_nothing_if_its_issuer_lacks_the_right() {
    let mut node = node();
    node.learn(MEMBER, &record(GUEST, HERE));
    assert_eq!(node.verdict(GUEST, "true"), State::Denied);
    node.learn(ADMIN, &record(GUEST, HERE));
    assert_eq!(node.verdict(GUEST, "true"), State::Running);
}

#[test]
fn a_member_gives_rights_elsewhere_only_by_passing_on_a_grant_that_allows_it() {
    let mut node = node();
    let wanted = NewGrant { expires: Period(5 * HOUR), ..terms(GUEST, MEMBER) };
    assert_eq!(node.call(&wanted).unwrap_err().code, Code::Forbidden);
    node.learn(ADMIN, &record(HERE, MEMBER));
    assert!(node.call(&wanted).unwrap_err().message.contains("--delegate"));

    let parent = node.learn(ADMIN, &Grant { delegate: true, ..record(HERE, MEMBER) });
    let child = node.call(&wanted).unwrap();
    assert_eq!((child.parent, child.expires.0), (Some(parent), START + HOUR));
    let wider = NewGrant { allow: vec![Right::Exec, Right::Code], ..terms(GUEST, MEMBER) };
    for refused in [wider, terms(GUEST, ADMIN)] {
        assert_eq!(node.call(&refused).unwrap_err().code, Code::Forbidden);
    }
}

#[test]
fn revoking_a_grant_ends_those_that_were_passed_on_from_it() {
    let mut node = node();
    let parent = node.learn(ADMIN, &Grant { delegate: true, ..record(MEMBER, HERE) });
    let child = node.learn(MEMBER, &Grant { parent: Some(parent), ..record(GUEST, HERE) });
    node.learn(GUEST, &Revocation { grant: parent });
    assert_eq!(node.verdict(GUEST, "true"), State::Running, "the guest is below that grant");
    node.learn(ADMIN, &Revocation { grant: parent });
    assert_eq!(node.verdict(GUEST, "true"), State::Denied);
    assert_eq!(listed_state(&mut node, child), "revoked");
}

#[test]
fn a_machine_outside_the_chain_revokes_a_grant_only_for_itself() {
    let mut node = node();
    let elsewhere = node.learn(ADMIN, &record(GUEST, MEMBER));
    let refused = node.call(&RevokeGrant { id: elsewhere.to_string() });
    assert_eq!(refused.unwrap_err().code, Code::Forbidden);

    let everywhere = node.learn(ADMIN, &Grant { machines: None, ..record(GUEST, HERE) });
    let revoked = node.call(&RevokeGrant { id: everywhere.to_string() }).unwrap();
    assert_eq!(revoked.revoked_on, ["m4"]);
    assert_eq!(node.verdict(GUEST, "true"), State::Denied);
}
