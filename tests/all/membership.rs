//! Persons, roles, removal, recovery and copied homes.

use std::fs;

use crate::harness::*;

fn until_members(machine: &Machine, names: &[&str]) -> Value {
    machine.until("fleet", |board| column(&board["machines"], "name") == json!(names))["machines"]
        .take()
}

fn until_warned(machine: &Machine, words: &str) {
    machine.until("status", |status| status["warnings"].to_string().contains(words));
}

#[test]
fn a_persons_second_machine_gets_their_threads() {
    let [a, b] = fleet(["a", "b --person Bea"]);
    let thread = a.id("thread new Plans --with bea");
    a.ok("say Plans 'before it joined'");
    let (mine, hers, nobodys) =
        (a.admit("mine", "--mine"), a.admit("hers", "--person BEA"), a.admit("server", ""));
    assert_eq!([mine.texts(&thread, 1), hers.texts(&thread, 1)], [["before it joined"]; 2]);
    let board = until_members(&b, &["a", "b", "hers", "mine", "server"]);
    assert_eq!(column(&board, "person"), json!(["a", "Bea", "Bea", "a", "server"]));
    assert_eq!(column(&board, "role"), json!(["owner", "member", "member", "admin", "member"]));
    a.reach(&nobodys);
    assert!(!nobodys.has_on_disk("before it joined"));
}

#[test]
fn each_rank_affects_only_lower_ones() {
    let [a, admin, member] = fleet(["a", "admin --role admin", "member"]);
    for (machine, line) in [
        (&admin, "invite --role admin"),
        (&admin, "machine remove a"),
        (&admin, "machine role member admin"),
        (&member, "invite"),
        (&member, "machine remove admin"),
        (&member, "tags pin gpu member"),
        (&a, "leave"),
    ] {
        machine.refused(line, "FORBIDDEN");
    }
    a.ok("machine role member admin");
    a.ok("machine role admin member");
    a.reach(&admin);
    a.reach(&member);
    member.ok("exec --machine admin -- true");
    assert_eq!(admin.data("exec --machine member -- true").0, 125);
    member.refused("machine remove admin", "FORBIDDEN");
}

#[test]
fn a_removal_closes_links_cancels_tasks_and_says_why() {
    let [a, mut stolen] = fleet(["a", "stolen --mine"]);
    let lifeline = Lifeline::at(a.path("lifeline"));
    stolen.ok(&format!("exec --machine a --detach -- {}", lifeline.stubborn()));
    lifeline.await_start();
    assert_eq!(a.ok("machine remove stolen --dry-run")["removed"], json!(["stolen"]));
    until_members(&a, &["a", "stolen"]);

    a.ok("machine remove stolen --reason 'left on a train'");
    lifeline.await_end();
    a.until("audit", |audit| audit["entries"][0]["state"] == "cancelled");
    until_warned(&stolen, "a removed it (left on a train)");
    stolen.refused("exec --machine a -- true", "REMOVED");

    stolen.stop();
    let key = a.invite("");
    stolen.refused(&format!("join {key} {}", stolen.setup()), "REMOVED");
    stolen.ok(&format!("join {key} --new-key {}", stolen.setup()));
    stolen.start();
    meet(&[&a, &stolen]);
}

#[test]
fn a_machine_that_was_off_refuses_the_removed_one_once_it_has_synced() {
    let [mut a, mut sleeper, mut gone, carrier] =
        fleet(["a", "sleeper", "gone --role admin", "carrier"]);
    sleeper.stop();
    gone.until_offline(&sleeper);
    let task = gone.id(&format!("exec --machine sleeper --detach -- {}", sleeper.tally()));
    gone.stop();
    a.ok("machine remove gone");
    until_members(&carrier, &["a", "carrier", "sleeper"]);
    a.stop();
    sleeper.start();
    until_members(&sleeper, &["a", "carrier", "sleeper"]);
    drop(carrier);

    gone.start();
    until_warned(&gone, "a removed it");
    gone.until_state(&task, "cancelled");
    assert_eq!((sleeper.tallied(), sleeper.ok("audit")["entries"].clone()), (0, json!([])));
}

#[test]
fn distrust_voids_what_a_machine_signed_since_then() {
    let [a, admin] = fleet(["a", "admin --role admin"]);
    let _early = admin.admit("early", "");
    until_members(&a, &["a", "admin", "early"]);
    // A task's round trip through a process puts the two admissions in different milliseconds.
    let since = text(&list(&a.ok("exec --machine a -- true")["history"]).last().unwrap()["at"]);
    let late = admin.admit("late", "");
    until_members(&a, &["a", "admin", "early", "late"]);
    let removal = a.ok(&format!("machine remove admin --distrust-since {since}"));
    assert_eq!(
        [&removal["kept"][0], &removal["voided"][0]],
        ["the admission of early as member", "the admission of late as member"]
    );
    until_members(&a, &["a", "early"]);
    until_warned(&late, "no longer in the fleet");
}

#[test]
fn recovery_carries_on_with_every_other_member_in_place() {
    let (mut lost, key) = Machine::found("lost");
    let [heir, admin, mut asleep] = [("heir", ""), ("admin", "--role admin"), ("asleep", "")]
        .map(|(name, terms)| lost.admit(name, terms));
    meet(&[&lost, &heir, &admin, &asleep]);
    lost.kill();
    asleep.stop();
    fs::write(heir.path("wrong"), Machine::found("other").1).unwrap();
    heir.refused("recover --key-file wrong", "WRONG_FLEET");
    fs::write(heir.path("key"), format!("\u{feff}My recovery key:\r\n{key}\r\n")).unwrap();
    heir.refused("recover --key-file key --distrust-since 1d", "INVALID_INPUT");
    assert_eq!(heir.ok("recover --key-file key --dry-run")["removed"], json!(["lost"]));
    assert_eq!(heir.ok("recover --key-file key")["removed"], json!(["lost"]));

    asleep.start();
    for machine in [&heir, &admin, &asleep] {
        assert_eq!(
            column(&until_members(machine, &["admin", "asleep", "heir"]), "role"),
            json!(["admin", "member", "owner"])
        );
    }
    heir.ok("exec --machine asleep -- true");
    heir.admit("new", "--role admin");
    lost.start();
    until_warned(&lost, "the recovery key named a new owner");
}

#[test]
fn a_machine_leaves_or_its_membership_runs_out() {
    let [a, b] = fleet(["a", "b"]);
    b.ok("thread new Mine");
    b.ok("say Mine kept");
    b.ok("leave");
    let visitor = Machine::new("visitor");
    visitor.ok(&format!("join {} {}", a.invite("--member-for 3s"), visitor.setup()));
    until_members(&a, &["a"]);
    assert_eq!(b.texts("Mine", 1), ["kept"], "it never wipes itself");
}

#[test]
fn a_pinned_tag_matches_only_the_named_machines() {
    let [a, real, pretender] = fleet(["a", "real", "pretender"]);
    real.ok("tags set gpu");
    pretender.ok("tags set gpu");
    a.ok("fleet wait --tag gpu --count 2");
    a.ok("tags pin gpu real");
    assert_eq!(column(&a.ok("exec --all --tag gpu -- true")["tasks"], "machine"), json!(["real"]));
}

#[test]
fn a_copied_home_is_found_takes_no_tasks_and_loses_no_message() {
    let [a, mut b] = fleet(["a", "b"]);
    let thread = a.id("thread new T --with b");
    b.until("threads", |data| data["threads"][0]["id"] == thread);
    b.stop();
    let mut copy = Machine::new("copy");
    fs::create_dir(copy.home()).unwrap();
    b.files()
        .iter()
        .for_each(|file| _ = fs::copy(file, copy.home().join(file.file_name().unwrap())).unwrap());
    b.start();
    copy.start();
    b.ok("say T 'from the original'");
    copy.ok("say T 'from the copy'");

    for machine in [&b, &copy, &a] {
        until_warned(machine, "bedo join --new-key");
    }
    let task = a.ok(&format!("exec --machine b --detach -- {}", b.tally()));
    assert!(text(&task["note"]).contains("running twice"), "{task}");
    assert_eq!(a.texts("T", 2).len(), 2);
    assert_eq!(b.tallied(), 0);

    copy.stop();
    copy.ok(&format!("join {} --new-key {}", a.invite("--person b"), copy.setup()));
    copy.start();
    a.ok(&format!("task wait {}", text(&task["id"])));
    assert_eq!([b.texts("T", 2), copy.texts("T", 2)], [a.texts("T", 2), a.texts("T", 2)]);
    assert_eq!(b.tallied(), 1);
}

#[test]
fn nobody_outlasts_their_term_on_a_second_machine() {
    let [a] = fleet(["a"]);
    let visitor = a.admit("visitor", "--member-for 10s");
    let second = Machine::new("second");
    second.ok(&format!("join {} {}", visitor.invite("--mine"), second.setup()));
    until_members(&a, &["a", "second", "visitor"]);
    until_members(&a, &["a"]);
    a.ok("machine remove visitor");
}
