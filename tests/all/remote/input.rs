//! `exec --stdin`.

use super::*;

const OVER_THE_LIMIT: usize = (4 << 20) + 1;

#[test]
fn a_tar_pipe_of_any_size_arrives_whole() {
    let [a, b] = fleet(["a", "b"]);
    let sum = a.sh("mkdir tree; head -c 40000000 /dev/urandom > tree/big; cksum tree/big");
    let command = a
        .command_in(r#"tar c -C "$HOME" tree | "$@""#, "exec --machine b --cwd . --stdin -- tar x");
    assert_eq!(Running::start(command).finish(b"").status, 0);
    assert_eq!(b.sh("cksum tree/big"), sum);
    assert!(text(&a.task_of("exec")["summary"]).contains("streamed stdin"));
}

#[test]
fn small_input_is_signed_and_slow_input_is_answered_line_by_line() {
    let [a, _b] = fleet(["a", "b"]);
    let signed =
        a.feed("--idem once --json exec --machine b --stdin -- cat", b"plum").envelope()["data"]
            .take();
    assert!(
        signed["output"] == "plum" && !text(&signed["summary"]).contains("streamed"),
        "{signed}"
    );

    let mut talking = a.spawn("exec --machine b --stdin -- cat");
    for word in ["one", "two"] {
        talking.write(word);
        assert_eq!(talking.line(), word);
    }
    assert_eq!(talking.finish(b"three").text(), "three");
}

#[test]
fn endless_input_waits_for_a_program_that_does_not_read() {
    let [a, b] = fleet(["a", "b"]);
    // It takes 30 MB, lets the windows fill while it waits for a second task, and then leaves.
    make_pipe(&b.path("gate"));
    let program = "sh -c 'head -c 30000000 | wc -c; cat gate'";
    let mut sending = Running::start(a.command_in(
        r#"exec "$@" < /dev/zero"#,
        &format!("exec --machine b --cwd . --stdin -- {program}"),
    ));
    assert_eq!(sending.line(), "30000000");
    a.ok("exec --machine b -- dd if=/dev/urandom of=/dev/null bs=1M count=300");
    assert!(sending.peak_memory() < 100 << 20);
    b.sh("echo > gate");
    assert_eq!(sending.finish(b"").status, 0);
}

#[test]
fn the_input_of_a_kept_job_resumes_after_a_crash_with_no_byte_lost_or_repeated() {
    let [a, mut b] = fleet(["a", "b"]);
    let mut talking = a.spawn("exec --machine b --keep --stdin -- cat -n");
    talking.write("one");
    assert_eq!(talking.line().trim(), "1\tone");
    b.kill();
    talking.write("two");
    b.start();
    assert_eq!(talking.line().trim(), "2\ttwo");
    let rest = talking.finish(b"");
    assert_eq!((rest.status, rest.text().as_str()), (0, ""), "{rest:?}");
}

#[test]
fn a_program_never_takes_a_part_of_its_input_for_the_whole() {
    let [mut a, b] = fleet(["a", "b"]);
    for signal in [Some(Signal::INT), Some(Signal::KILL), None] {
        let mut talking =
            a.spawn("exec --machine b --keep --cwd . --stdin -- sh -c 'cat && touch whole'");
        talking.write("one");
        assert_eq!(talking.line(), "one");
        match signal {
            Some(signal) => talking.signal(signal),
            None => {
                a.kill();
                a.start();
            }
        }
        a.until_state(&text(&a.task_of("exec")["id"]), "cancelled");
    }
    assert!(!fs::exists(b.path("whole")).unwrap());
}

#[test]
fn input_that_must_be_known_in_advance_is_read_whole_under_the_limit() {
    let [host, member] = fleet(["host", "member"]);
    for (asker, flags, why) in
        [(&host, "--detach", "--detach"), (&host, "--all", "--all"), (&member, "", "card")]
    {
        let ran = asker.feed(
            &format!("--json exec --machine host {flags} --stdin -- cat"),
            &vec![0; OVER_THE_LIMIT],
        );
        assert!(ran.refusal("TOO_LARGE").contains(why), "{ran:?}");
    }

    // The asker takes itself for allowed, and learns only from the host that a card is needed.
    let admin = host.admit("admin", "--role admin");
    meet(&[&host, &admin]);
    host.ok("config set rights.admin talk");
    for asker in [&member, &admin] {
        let slow = r#"(echo early; sleep 1; echo late) | "$@""#;
        let ran =
            Running::start(asker.command_in(slow, "--json exec --machine host --stdin -- cat"))
                .finish(b"");
        assert_eq!(ran.status, 125, "{ran:?}");
        assert!(text(&host.approve_next()["summary"]).contains("late"));
        let task = text(&ran.envelope()["data"]["id"]);
        assert_eq!(asker.until_state(&task, "completed")["output"], "early\nlate\n");
    }
}
