//! Programs that outlive their node, and the processes that do not outlive their command.

use super::*;

/// Starts a kept job that prints a line, waits for the pipe `gate`, prints what that brings, and exits with 9.
fn start_job(asker: &Machine, host: &Machine, flags: &str) -> String {
    make_pipe(&host.path("gate"));
    make_pipe(&host.path("started"));
    let script = "echo ran >> tally; echo before; echo > started; cat gate; exit 9";
    let task = asker.id(&format!(
        "exec --machine {} --keep --detach --cwd . {flags} -- sh -c '{script}'",
        host.name
    ));
    host.sh("cat started");
    task
}

/// Does `act` with the process that holds the machine's only kept program, and waits until that has ended.
fn outlive_supervisor(host: &Machine, act: impl FnOnce(rustix::process::Pid)) {
    let keepers =
        std::process::Command::new("pgrep").args(["-f", "__keep"]).output().unwrap().stdout;
    let is_keeper =
        |pid: &u32| String::from_utf8_lossy(&keepers).lines().any(|it| it == pid.to_string());
    let of_host = bedo_sys::process::with_variable("BEDO_HOME", host.home().to_str().unwrap());
    let pid = of_host.into_iter().find(is_keeper).unwrap();
    let (identity, start) = (bedo_sys::identity::of(pid).unwrap(), std::time::Instant::now());
    act(rustix::process::Pid::from_raw(pid.cast_signed()).unwrap());
    // No portable event tells of the end of a process that is no child.
    while bedo_sys::identity::is_alive(&identity) {
        assert!(start.elapsed() < PATIENCE, "the supervisor runs on");
        std::thread::yield_now();
    }
}

#[test]
fn a_kept_job_is_taken_over_after_a_stop_and_a_crash_with_its_output_and_status() {
    for sandbox in ["none", "guarded"] {
        let [a, mut b] = fleet(["a", "b"]);
        let task = start_job(&a, &b, &format!("--max-runtime none --sandbox {sandbox}"));
        let mut following = a.spawn(&format!("attach {task}"));
        assert_eq!(following.line(), "before");
        b.stop();
        b.start();
        b.kill();
        b.start();
        assert_eq!(b.ok(&format!("task show {task}"))["state"], "running");
        b.sh("echo after > gate");
        let rest = following.finish(b"");
        assert_eq!((rest.status, rest.text().as_str()), (9, "after\n"), "{rest:?}");
        let ended = a.until_state(&task, "failed");
        assert_eq!(
            json!([ended["exit_code"], ended["output"], b.tallied()]),
            json!([9, "before\nafter\n", 1])
        );
    }
}

#[test]
fn a_kept_job_is_followed_from_another_machine_of_its_person() {
    let [laptop, desk, gpu, colleague] =
        fleet(["laptop", "desk --mine", "gpu", "colleague --role admin"]);
    let task = start_job(&laptop, &gpu, "");
    assert_eq!(column(&desk.ok("shells")["terminals"], "id"), json!([task]));
    colleague.refused(&format!("attach {task}"), "NOT_FOUND");
    let mut following = desk.spawn(&format!("attach {}", &task[..8]));
    assert_eq!(following.line(), "before");
    gpu.sh("echo after > gate");
    let rest = following.finish(b"");
    assert_eq!((rest.status, rest.text().as_str()), (9, "after\r\n"), "{rest:?}");
}

#[test]
fn a_waiting_exec_misses_nothing_of_a_kept_job_across_a_restart() {
    let [a, mut b] = fleet(["a", "b"]);
    make_pipe(&b.path("gate"));
    let mut waiting =
        a.spawn("exec --machine b --keep --cwd . -- sh -c 'echo before; cat gate; exit 9'");
    assert_eq!(waiting.line(), "before");
    b.kill();
    b.sh("echo meanwhile > gate");
    b.start();
    let rest = waiting.finish(b"");
    assert_eq!((rest.status, rest.text().as_str()), (9, "meanwhile\n"), "{rest:?}");
}

#[test]
fn its_end_and_its_time_limit_need_no_node() {
    for (limit, code) in [("1h", "EXIT_STATUS"), ("5s", "MAX_RUNTIME")] {
        let [mut a] = fleet(["a"]);
        let task = start_job(&a, &a, &format!("--max-runtime {limit}"));
        a.kill();
        outlive_supervisor(&a, |_| {
            if limit == "1h" {
                a.sh("echo after > gate");
            }
        });
        a.start();
        assert_eq!(a.until_state(&task, "failed")["error_code"], code);
        assert!(a.run(&format!("task logs {task}")).text().starts_with("before\n"));
    }
}

#[test]
fn a_job_whose_supervisor_was_killed_is_lost_and_never_started_again() {
    let [mut a] = fleet(["a"]);
    let task = start_job(&a, &a, "");
    a.kill();
    outlive_supervisor(&a, |pid| rustix::process::kill_process(pid, Signal::KILL).unwrap());
    a.start();
    assert!(text(&a.until_state(&task, "lost")["error"]).contains("not started again"));
    assert_eq!(a.tallied(), 1);
}

#[test]
fn a_job_that_was_taken_over_can_be_cancelled_with_all_its_processes() {
    let [mut a] = fleet(["a"]);
    let lifeline = Lifeline::at(a.path("lifeline"));
    let task = a.id(&format!("exec --keep --detach -- {}", lifeline.stubborn()));
    lifeline.await_start();
    a.stop();
    a.start();
    a.ok(&format!("task cancel {task}"));
    lifeline.await_end();
    a.until_state(&task, "cancelled");
}

#[test]
fn down_and_restart_say_which_tasks_they_end() {
    let [a, b] = fleet(["a", "b"]);
    let kept = start_job(&a, &b, "");
    let plain = a.id("exec --machine b --detach -- sleep 150");
    a.until_state(&plain, "running");
    let preview = b.ok("down --dry-run");
    assert_eq!(
        [column(&preview["ended"], "id"), column(&preview["kept"], "id")],
        [json!([plain]), json!([kept])]
    );
    let said = a.run("ask @chief.b '/restart b'").text();
    let (ended, going_on) = said.split_once("These are kept").expect(&said);
    assert!(ended.contains(&plain[..8]) && going_on.contains(&kept[..8]), "{said}");
}

#[test]
fn under_systemd_the_supervisor_gets_a_scope_or_the_task_says_that_it_has_none() {
    for (script, has_scope) in [
        (
            "echo \"$*\" >> \"$HOME/scopes\"; while [ \"${1#--}\" != \"$1\" ]; do shift; done; exec \"$@\"",
            true,
        ),
        ("exit 1", false),
    ] {
        let [mut a] = fleet(["a"]);
        fs::write(a.path("script"), format!("#!/bin/sh\n{script}\n")).unwrap();
        a.sh("mkdir bin; install script bin/systemd-run; touch scopes");
        a.stop();
        let path = format!("{}:{}", a.path("bin").display(), std::env::var("PATH").unwrap());
        a.start_with(&[("INVOCATION_ID", "1"), ("PATH", &path)]);
        let task = start_job(&a, &a, "");
        let warnings = a.ok(&format!("task show {task}"))["warnings"].to_string();
        assert_eq!(
            a.sh("cat scopes")
                .lines()
                .any(|line| line.contains("--scope") && line.ends_with("__keep")),
            has_scope
        );
        assert_eq!(warnings.contains("enable-linger"), !has_scope, "{warnings}");
    }
}

#[test]
fn a_command_that_leaves_processes_behind_says_so_and_names_keep() {
    let [a, _b] = fleet(["a", "b"]);
    let ran = a.run("exec --machine b -- sh -c 'nohup sleep 150 >/dev/null 2>&1 &'");
    assert!(
        ran.status == 0 && ran.stderr.contains("1 process") && ran.stderr.contains("--keep"),
        "{ran:?}"
    );
    assert_eq!(a.run("exec --machine b -- sh -c 'sleep 0 & wait'").stderr, "");
    let piped = a.run("exec --machine b -- 'ls | wc'");
    assert!(piped.status == 255 && piped.stderr.contains("-- sh -c 'ls | wc'"), "{piped:?}");
}
