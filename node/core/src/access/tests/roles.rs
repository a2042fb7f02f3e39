use bedo_proto::{membership::Removal, rights::Right};

use super::*;
use crate::{
    access,
    testing::{START, id},
};

fn rights_of(node: &mut TestNode, machine: u8) -> Vec<Right> {
    let held = node.step(move |node, tx| {
        let holds = |right: &Right| access::holds(tx, &node.fleet, id(machine), *right);
        Ok(Right::ALL.iter().copied().filter(holds).collect())
    });
    held.unwrap()
}

#[test]
fn each_role_has_its_rights_and_a_machine_has_all_on_itself() {
    let mut node = node();
    for machine in [OWNER, ADMIN, HERE] {
        assert_eq!(rights_of(&mut node, machine), Right::ALL, "machine {machine}");
    }
    assert_eq!(rights_of(&mut node, MEMBER), [Right::Talk]);
    assert_eq!(rights_of(&mut node, GUEST), []);
    assert_eq!(rights_of(&mut node, 9), [], "a stranger");
}

#[test]
fn the_settings_narrow_a_role_and_never_widen_it() {
    let mut node = node();
    node.configure(|config| {
        config.rights.owner = [Right::Logs].into();
        config.rights.member = [Right::Talk, Right::Exec].into();
    });
    assert_eq!(rights_of(&mut node, OWNER), [Right::Logs]);
    assert_eq!(rights_of(&mut node, MEMBER), [Right::Talk]);
}

#[test]
fn a_removed_admin_has_no_right() {
    let mut node = node();
    node.learn(OWNER, &Removal { machine: id(ADMIN), keep: [].into(), at: START, reason: None });
    assert_eq!(rights_of(&mut node, ADMIN), []);
}

#[test]
fn a_command_runs_for_an_admin_waits_for_a_member_and_is_denied_to_a_guest() {
    let mut node = node();
    let verdicts = [ADMIN, MEMBER, GUEST].map(|asker| node.verdict(asker, "true"));
    assert_eq!(verdicts, [State::Running, State::Waiting, State::Denied]);
}

#[test]
fn work_for_several_machines_needs_the_right_of_each() {
    let check = |askers: [u8; 2]| {
        let askers = askers.map(id).into();
        let step =
            node().step(move |node, tx| access::check(tx, &node.fleet, &askers, &command("true")));
        step.unwrap().err()
    };
    assert_eq!(check([OWNER, ADMIN]), None);
    let lack = (Right::Exec, "m2 lacks the right `exec` on m4".to_owned());
    assert_eq!(check([ADMIN, MEMBER]), Some(lack));
}
