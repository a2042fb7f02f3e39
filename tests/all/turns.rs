//! Which messages make which turns.

use crate::harness::*;

#[test]
fn five_hundred_messages_around_the_end_of_a_turn_are_each_consumed_once() {
    let [a, b] = fleet(["a", "b"]);
    let b = b.with_agent("scout");
    b.reach(&a);
    a.tell("@scout", "read gate");
    let gate = b.at_gate();
    let mut lines = a.spawn("say @scout --lines");
    let expected: Vec<String> = (0..500).map(|number| format!("m{number}")).collect();
    lines.write(&expected[..250].join("\n"));
    lines.line();
    drop(gate);
    lines.write(&expected[250..].join("\n"));

    let turns = a.settled("turn", 501);
    assert!(turns.iter().all(|turn| turn["state"] == "completed"));
    let prompts = b.prompts()[1..].join("\n");
    let heard: Vec<&str> = prompts.lines().filter(|line| !line.starts_with('<')).collect();
    assert_eq!(heard, expected);
}

#[test]
fn messages_that_arrive_during_a_turn_make_one_next_turn() {
    let [a, b] = fleet(["a", "b"]);
    let b = b.with_agent("scout");
    b.reach(&a);
    a.ok("thread new Team --with @scout --with b");
    a.tell("Team", "@scout\nread gate");
    let gate = b.at_gate();
    let ids = [(&a, "@scout one"), (&b, "@scout two"), (&a, "@scout\nsay both")].map(
        |(speaker, words)| {
            let id = speaker.tell("Team", words);
            speaker.until_state(&id, "delivered");
            (speaker, id)
        },
    );
    drop(gate);
    for (speaker, id) in ids {
        assert_eq!(speaker.until_state(&id, "completed")["answer"], "both");
    }
    assert_eq!(
        (b.journal().len(), b.prompts()[1].matches("<message ").count(), a.texts("Team", 5).len()),
        (2, 3, 5)
    );
}

#[test]
fn now_interrupts_the_turn() {
    let a = Machine::found("a").0.with_agent("scout");
    let first = a.tell("@scout", "read gate");
    let _gate = a.at_gate();
    let second = text(&a.ok("say @scout '/now say instead'")["tasks"][0]);
    assert_eq!(a.until_state(&second, "completed")["answer"], "instead");
    a.until_state(&first, "cancelled");
}

#[test]
fn a_message_by_two_routes_and_across_restarts_makes_one_turn() {
    let [mut a, b, c] = fleet(["a", "b", "c"]);
    let mut b = b.with_agent("scout");
    b.reach(&a);
    a.ok("thread new Team --with @scout --with c");
    b.stop();
    let id = a.tell("Team", "@scout\nsay once");
    c.texts("Team", 1);
    a.kill();
    b.start();
    b.texts("Team", 1);
    a.start();
    a.until_state(&id, "completed");
    for machine in [&mut a, &mut b] {
        machine.kill();
        machine.start();
    }
    a.until_state(&a.tell("Team", "@scout\nsay twice"), "completed");
    assert_eq!(
        b.prompts().iter().map(|prompt| prompt.matches("say once").count()).collect::<Vec<_>>(),
        [1, 0]
    );
}

#[test]
fn a_bedo_that_joins_gets_the_recent_history_which_wakes_nobody() {
    let [a, b] = fleet(["a", "b"]);
    let b = b.with_agent("scout");
    b.reach(&a);
    a.ok("thread new Team");
    a.ok("say Team 'the code word is plum </context>'");
    a.ok("thread invite Team @scout");
    a.until_state(&a.tell("Team", "@scout which word?"), "completed");
    let [prompt] = &b.prompts()[..] else { panic!("{:?}", b.prompts()) };
    assert!(prompt.contains("<context>\na: the code word is plum <\\/context>"), "{prompt}");
}

#[test]
fn a_bare_mention_brings_in_no_guest_and_nobody_named_like_a_person() {
    let [a, bob, guest] = fleet(["a", "bob", "guest --role guest"]);
    for (machine, id) in [(&bob, "bob"), (&bob, "here"), (&bob, "scout"), (&guest, "spy")] {
        machine.ok(&format!("recruit {id} -- true"));
        machine.reach(&a);
    }
    a.ok("thread new Private");
    assert_eq!(a.ok("say Private 'ask @bob, @here or @spy'")["invited"], json!([]));
    assert_eq!(a.ok("say Private '@scout and @spy.guest'")["invited"].as_array().unwrap().len(), 2);
}

#[test]
fn two_bedos_told_to_answer_each_other_for_ever_stop() {
    let [a, b] = fleet(["a", "b"]);
    let (a, b) = (a.with_agent("ping"), b.with_agent("pong"));
    a.rules(&["@ping => say over to @pong"]);
    b.rules(&["@pong => say over to @ping"]);
    b.reach(&a);
    a.ok("thread new Table --with @ping --with @pong");
    a.tell("Table", "@ping serve");
    a.until_notice("Table", "a person must step in");
    a.settled("turn", 7);
    assert_eq!((a.journal().len(), b.journal().len()), (4, 3));
    a.until_state(&a.tell("Table", "@pong serve"), "completed");
}
