//! The caps on one task.

use std::fs;

use super::write_script;
use crate::harness::*;

#[test]
fn a_task_over_its_memory_or_processes_is_ended_and_the_node_goes_on() {
    let [a] = fleet(["a"]);
    a.ok("config set limits.memory_mb 64");
    a.ok("config set limits.processes 12");
    let greedy = [
        (
            "python3 -c 'import time; held = b\"x\" * (200 << 20); time.sleep(150)'",
            "`limits.memory_mb`",
        ),
        ("for each in $(seq 20); do sleep 150 & done; wait", "`limits.processes`"),
    ];
    for (level, (script, setting)) in
        ["none", "confined"].into_iter().flat_map(|it| greedy.map(|each| (it, each)))
    {
        let task = a.script(&format!("--sandbox {level}"), script);
        assert!(task["exit_code"] == 137 && text(&task["output"]).contains(setting), "{task:#}");
    }
    assert_eq!(
        a.script("--sandbox guarded", "for each in 1 2 3; do sleep 0.3 & done; wait")["state"],
        "completed"
    );
    let filled = a.script("--sandbox confined", "head -c 100M /dev/zero > /tmp/file; sleep 150");
    assert!(text(&filled["output"]).contains("`limits.memory_mb`"), "{filled:#}");
    assert!(a.ok("doctor").to_string().contains("has no systemd"));
}

#[test]
fn a_task_keeps_to_its_share_of_the_cores() {
    let [a] = fleet(["a"]);
    a.ok("config set limits.cpu_percent 1");
    assert_eq!(a.script("--sandbox guarded", "nproc; test $(nice) -ge 10")["output"], "1\n");
    for value in ["0", "101"] {
        a.refused(&format!("config set limits.cpu_percent {value}"), "INVALID_INPUT");
    }
}

#[test]
fn where_the_user_has_a_systemd_each_task_gets_a_scope() {
    let [mut a] = fleet(["a"]);
    let (bin, calls) = (a.path("bin"), a.path("calls"));
    let stand_in = format!(
        r#"echo "$@" >> {}; while [ "${{1#-}}" != "$1" ]; do shift; done; exec "$@""#,
        calls.display()
    );
    write_script(&bin.join("systemd-run"), &stand_in);
    a.stop();
    a.start_with(&[("PATH", &format!("{}:{}", bin.display(), std::env::var("PATH").unwrap()))]);
    a.ok("exec -- true");
    assert!(!calls.exists());
    a.ok("config set limits.memory_mb 512");
    a.ok("exec --sandbox guarded -- true");
    let calls = fs::read_to_string(calls).unwrap();
    let last = calls.lines().last().unwrap();
    assert!(
        last.starts_with("--user --scope") && last.contains("--property=MemoryMax=512M"),
        "{last}"
    );
    assert!(!a.ok("doctor").to_string().contains("has no systemd"));
}
