//! Machines that are never awake together, and the keeper between them.

use std::fs;

use crate::harness::*;

const SECRET: &str = "the-plain-words";

/// The asker, the executor and the keeper. The keeper is nobody's, so it is in no thread.
fn with_keeper() -> [Machine; 3] {
    let [laptop, desk, server] = fleet(["laptop", "desk --mine", "server"]);
    server.ok("config set keeper true");
    [laptop, desk, server]
}

fn held_by(machine: &Machine, task: &str, holder: &str) -> Value {
    machine.until(&format!("task show {task}"), |task| task["held_by"] == holder)
}

/// Makes the keeper what it was before it held anything.
fn lose_mail(keeper: &mut Machine) {
    keeper.stop();
    keeper.ok("restore empty");
    keeper.start();
}

/// A handoff with code and an artifact, while only one of its two machines is up at a time.
pub fn hand_off_in_turns([laptop, desk, server]: &mut [Machine; 3], is_keeper_forgetful: bool) {
    server.ok("backup empty");
    let work = format!(
        "sh -c 'echo ran >> {}; cat - notes; echo more >> notes; cp notes out.log'",
        desk.path("tally").display()
    );
    desk.ok(&format!("recruit dev -- {work}"));
    laptop.until("bedos", |data| !row(&data["bedos"], "id", "dev").is_null());
    desk.stop();
    laptop.until_offline(desk);

    let repo = laptop.repo("app");
    repo.commit(&format!(
        "echo {SECRET}-in-code > notes; echo '*.log' > .gitignore; \
         head -c 700000 /dev/urandom > big"
    ));
    let task = laptop.ok(&format!(
        "handoff --to @dev.desk --repo app --artifact out.log --start-within 12h {SECRET}-asked"
    ));
    let (thread, task) = (text(&task["thread"]), text(&task["id"]));
    assert!(text(&held_by(laptop, &task, "server")["note"]).contains("server keeps it for desk"));
    if is_keeper_forgetful {
        laptop.stop();
        lose_mail(server);
        assert_eq!(server.ok("status")["kept"], 0);
        laptop.start();
        meet(&[laptop, server]);
        laptop.reach(server);
        server.reach(laptop);
    }
    laptop.stop();
    assert!(server.ok("status")["kept"].as_u64() > Some(4) && !server.has_on_disk(SECRET));

    desk.start();
    desk.until_state(&task, "completed");
    held_by(desk, &task, "server");
    desk.stop();
    assert!(!server.has_on_disk(SECRET));

    laptop.start();
    let done = laptop.until_state(&task, "completed");
    assert!(
        text(&done["answer"]).contains("-asked") && text(&done["answer"]).contains("-in-code"),
        "{done}"
    );
    assert_eq!(
        repo.sh(&format!("git show {}:notes", text(&done["branch"]))),
        format!("{SECRET}-in-code\nmore")
    );
    laptop.ok(&format!("task fetch {task} --out got"));
    assert!(fs::read_to_string(laptop.path("got/out.log")).unwrap().ends_with("more\n"));
    assert!(laptop.texts(&thread, 2)[1].contains("-in-code"));
    assert_eq!((desk.tallied(), &done["held_by"]), (1, &Value::Null));
}

#[test]
fn a_handoff_with_its_code_and_its_result_gets_through_a_keeper_that_reads_none_of_it() {
    hand_off_in_turns(&mut with_keeper(), false);
}

#[test]
fn a_keeper_that_loses_its_mail_is_given_it_again() {
    hand_off_in_turns(&mut with_keeper(), true);
}

#[test]
fn work_that_several_machines_match_stays_for_the_first_that_wakes() {
    let [laptop, mut desk, server] = with_keeper();
    let mut spare = laptop.admit("spare", "--mine");
    for machine in [&mut desk, &mut spare] {
        machine.ok("tags add gpu");
        laptop.ok(&format!("fleet wait --machine {} --tag gpu", machine.name));
        machine.stop();
        laptop.until_offline(machine);
    }
    let (either, only) = (
        laptop.id("exec --tag gpu --detach -- true"),
        laptop.id("exec --machine desk --detach -- true"),
    );
    assert_eq!(held_by(&laptop, &only, &server.name)["state"], "sent");
    assert_eq!(held_by(&laptop, &either, "laptop")["state"], "queued");
    spare.start();
    assert_eq!(laptop.until_state(&either, "completed")["machine"], "spare");
}

#[test]
fn a_cancel_takes_the_place_of_its_request_and_a_restored_machine_runs_nothing_that_was_kept() {
    let [mut laptop, mut desk, _server] = with_keeper();
    desk.ok("backup earlier");
    for end in ["cancelled", "lost"] {
        desk.stop();
        laptop.until_offline(&desk);
        let task = laptop.id(&format!("exec --machine desk --detach -- {}", desk.tally()));
        held_by(&laptop, &task, "server");
        match end {
            "cancelled" => _ = laptop.data(&format!("task cancel {task}")),
            _ => _ = desk.ok("restore earlier"),
        }
        laptop.stop();
        desk.start();
        desk.until_state(&task, end);
        laptop.start();
        laptop.until_state(&task, end);
    }
    assert_eq!(desk.tallied(), 0);
}

#[test]
fn code_that_does_not_fit_a_keeper_waits_for_a_link_and_the_task_says_so() {
    let [laptop, mut desk, server] = with_keeper();
    server.ok("config set mail.max_mb 1");
    desk.stop();
    laptop.until_offline(&desk);
    laptop.repo("app").commit("head -c 3000000 /dev/urandom > big");
    let task = laptop.id("exec --machine desk --repo app --detach -- test -s big");
    let says_so =
        |task: &Value| task["note"].as_str().is_some_and(|note| note.contains("mail.max_mb"));
    assert_eq!(laptop.until(&format!("task show {task}"), says_so)["held_by"], "laptop");
    desk.start();
    laptop.until_state(&task, "completed");
}

#[test]
fn kept_work_does_not_run_under_a_right_that_the_keeper_knows_to_be_gone() {
    let [mut laptop, mut desk, server] = with_keeper();
    let guest = laptop.admit("guest", "--role guest");
    meet(&[&laptop, &desk, &server, &guest]);
    let grant = laptop.id("grant new --to guest --allow exec --on desk");
    desk.stop();
    guest.until_offline(&desk);
    let task = guest.id(&format!("exec --machine desk --detach -- {}", desk.tally()));
    held_by(&guest, &task, "server");
    // Frozen, the guest neither hears of the revocation nor sends the request itself.
    guest.signal(Signal::STOP);
    laptop.ok(&format!("grant revoke {grant}"));
    laptop.reach(&server);
    laptop.stop();
    desk.start();
    desk.until_state(&task, "denied");
    assert_eq!(desk.tallied(), 0);
}

#[test]
fn code_goes_to_every_keeper_that_has_room_and_outlasts_the_loss_of_one() {
    let [mut laptop, mut desk, mut first] = with_keeper();
    let (second, small) = (laptop.admit("second", ""), laptop.admit("small", ""));
    small.ok("config set mail.max_mb 1");
    for keeper in [&second, &small] {
        keeper.ok("config set keeper true");
    }
    meet(&[&laptop, &desk, &first, &second, &small]);
    desk.stop();
    laptop.until_offline(&desk);
    laptop.repo("app").commit("head -c 3000000 /dev/urandom > big");
    let task = laptop.id("exec --machine desk --repo app --detach -- test -s big");
    laptop.until(&format!("task show {task}"), |task| {
        task["state"] == "sent" && task["held_by"] != "laptop"
    });
    first.kill();
    laptop.ok("machine remove server");
    held_by(&laptop, &task, "second");
    laptop.stop();
    desk.start();
    desk.until_state(&task, "completed");
}
