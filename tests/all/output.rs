//! A task's output: live, exact, resumed and capped.

use std::fs;

use rand::{Rng, SeedableRng, rngs::ChaCha8Rng};

use crate::harness::*;

#[test]
fn output_is_exact_however_large_and_is_capped_on_disk() {
    let [a, b] = fleet(["a", "b"]);
    b.ok("config set tasks.output_mb 1");
    let mut bytes = vec![0; 12 << 20];
    ChaCha8Rng::seed_from_u64(1).fill_bytes(&mut bytes);
    fs::write(b.path("blob"), &bytes).unwrap();

    let ran = a.run("exec --machine b --cwd '~' -- cat blob");
    assert!(ran.status == 0 && ran.stdout == bytes, "status {}: {}", ran.status, ran.stderr);
    let kept: u64 = files_under(&b.home().join("output"))
        .iter()
        .map(|file| file.metadata().unwrap().len())
        .sum();
    assert!((1..=1 << 20).contains(&kept), "{kept}");
    let logs = a.run(&format!("task logs {}", text(&a.ok("tasks")["tasks"][0]["id"])));
    assert!(
        logs.stdout.len() as u64 == kept
            && bytes.ends_with(&logs.stdout)
            && logs.stderr.contains("no longer kept")
    );
}

#[test]
fn output_is_live_and_resumes_after_a_broken_link() {
    let [a, b] = fleet(["a", "b"]);
    make_pipe(&b.path("gate"));
    let mut exec =
        a.spawn("exec --machine b --cwd '~' -- sh -c 'echo before; cat gate; seq 50000'");
    assert_eq!(exec.line(), "before");

    a.signal(Signal::STOP);
    b.until_offline(&a);
    fs::write(b.path("gate"), "apart\n").unwrap();
    b.until("tasks", |data| data["tasks"][0]["state"] == "completed");
    a.signal(Signal::CONT);

    let (ran, numbers) = (exec.finish(b""), (1..=50_000).map(|number| format!("{number}\n")));
    assert!(
        ran.status == 0 && ran.text() == format!("apart\n{}", numbers.collect::<String>()),
        "{ran:?}"
    );
}

#[test]
fn a_supervisor_that_was_started_ahead_gives_its_task_the_session_and_ends_with_the_node() {
    let [mut a] = fleet(["a"]);
    let pid = a.ok("status")["pid"].as_u64().unwrap() as u32;
    let children =
        || Vec::from_iter(bedo_sys::process::descendants(pid).iter().map(u32::to_string));
    // The node sends no event for it.
    let await_standby = |used: &str| {
        let start = std::time::Instant::now();
        loop {
            if let [only] = &children()[..]
                && only != used
            {
                return only.clone();
            }
            assert!(start.elapsed() < PATIENCE, "{:?}", children());
            std::thread::yield_now();
        }
    };
    let look = format!(
        "exec --machine a -- sh -c 'echo $PPID ${{#BEDO_SESSION}}; {BEDO} --json invite | grep -o AGENT_FORBIDDEN'"
    );
    let first = text(&a.ok(&look)["output"]);
    let (used, rest) = first.split_once(' ').unwrap();
    let standby = await_standby(used);
    assert_eq!(a.ok(&look)["output"], format!("{standby} {rest}"));

    let last = await_standby(&standby);
    a.stop();
    let last = rustix::process::Pid::from_raw(last.parse().unwrap()).unwrap();
    assert_eq!(rustix::process::test_kill_process(last), Err(rustix::io::Errno::SRCH));
}

/// On macOS that would be a child which has left the program's session. Here the test takes its part.
#[cfg(target_os = "linux")]
#[test]
fn a_task_ends_with_its_program_although_a_stray_process_holds_its_output_open() {
    let [a] = fleet(["a"]);
    make_pipe(&a.path("gate"));
    let gate = a.path("gate");
    let mut exec = a.spawn(&format!("exec -- sh -c 'echo $$; cat {}'", gate.display()));
    let pid = exec.line();
    let _held = [1, 2]
        .map(|fd| fs::File::options().write(true).open(format!("/proc/{pid}/fd/{fd}")).unwrap());
    fs::write(gate, "last\n").unwrap();
    let ran = exec.finish(b"");
    assert_eq!((ran.status, ran.text().as_str()), (0, "last\n"), "{ran:?}");
}
