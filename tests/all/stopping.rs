//! What `/stop` ends when it cannot be carried out at once.

use crate::harness::*;

/// Starts a `/stop` that has to wait, and gives its task.
fn stop(machine: &Machine, thread: &str) -> String {
    let _waiting = machine.spawn(&format!("say {thread} /stop"));
    let stop = |data: &Value| row(&data["tasks"], "kind", "configure");
    text(&stop(&machine.until("tasks", |data| !stop(data).is_null()))["id"])
}

fn end(machine: &Machine, task: &str) -> Value {
    machine.data(&format!("task wait {task}")).1["state"].take()
}

#[test]
fn a_stop_for_an_offline_machine_ends_earlier_messages_and_no_later_one() {
    let [a, b] = fleet(["a", "b"]);
    let mut b = b.with_agent("scout");
    b.reach(&a);
    a.ask("@scout", "say hello");
    b.stop();
    a.until_offline(&b);
    let earlier = a.tell("@scout", "say earlier");
    let stop = stop(&a, "@scout");
    let later = a.tell("@scout", "say later");
    b.start();
    assert_eq!(
        [stop, earlier, later].map(|task| end(&a, &task)),
        ["completed", "cancelled", "completed"]
    );
    assert_eq!(a.texts("@scout", 5)[2..], ["say earlier", "say later", "later"]);
}

#[test]
fn a_stop_that_waited_on_a_card_spares_what_was_written_meanwhile() {
    let [a, b, member] = fleet(["a", "b", "member"]);
    let b = b.with_agent("scout");
    b.reach(&a);
    a.ok("thread new Team --with @scout --with member");
    let earlier = a.tell("Team", "@scout\nread gate");
    let _gate = b.at_gate();
    b.ok("config set rights.member '[]'");
    b.reach(&member);
    a.reach(&member);
    let stop = stop(&member, "Team");
    member.until_state(&stop, "waiting");
    let later = a.tell("Team", "@scout\nsay later");
    a.until_state(&later, "delivered");
    b.ok(&format!("approve {stop}"));
    assert_eq!([earlier, later].map(|task| end(&a, &task)), ["cancelled", "completed"]);
}

#[test]
fn a_stop_also_ends_anothers_earlier_message_that_arrives_after_it() {
    let [a, b, mut member] = fleet(["a", "b", "member"]);
    let mut b = b.with_agent("scout");
    b.reach(&a);
    a.ok("thread new Team --with @scout --with member");
    a.ok("config set tasks.start_within 1s");
    a.reach(&b);
    a.reach(&member);
    b.stop();
    a.until_offline(&b);
    member.until_offline(&b);
    let earlier = member.tell("Team", "@scout\nsay earlier");
    member.stop();
    // Dates less than a second apart are not told apart. This task's end shows that more has passed.
    let outlast =
        || a.until_state(&a.id("exec --machine b --detach --start-within 2s -- true"), "expired");
    outlast();
    let stop = stop(&a, "Team");
    outlast();
    b.start();
    assert_eq!(end(&a, &stop), "completed");
    member.start();
    let later = member.tell("Team", "@scout\nsay later");
    assert_eq!([earlier, later].map(|task| end(&member, &task)), ["cancelled", "completed"]);
}
