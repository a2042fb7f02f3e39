//! That a task costs the same however many others wait.

use super::*;

const SIZES: [usize; 2] = [1000, 100];
const GOAL: Goal = Goal::AtMost(2.0);

/// The processor time of a node, without its tasks, in milliseconds.
fn cpu_ms(machine: &Machine) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{}/stat", machine.ok("status")["pid"])).unwrap();
    // After the program's name, the twelfth and the thirteenth field count ticks of 10 ms.
    let ticks = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
    ticks.map(|ticks| ticks.parse::<f64>().unwrap() * 10.0).sum()
}

/// Asks for `count` tasks, and gives the last.
fn ask(asker: &Machine, count: usize) -> String {
    let ask_one = |_| asker.id("exec --tag worker --detach -- true");
    Vec::from_iter((0..count).map(ask_one)).pop().unwrap()
}

/// What a task costs the asker and the executor, if `count` wait before the first of them runs.
/// With one match they wait on the executor. With a second that is away, they wait on the asker.
fn cost(count: usize, wait_on_asker: bool) -> [f64; 2] {
    let [asker, executor, mut away] = fleet(["a", "b", "c"]);
    executor.ok("config set tasks.max_running 1");
    executor.ok("tags add worker");
    if wait_on_asker {
        away.ok("tags add worker");
    }
    away.stop();
    asker.until_offline(&away);

    let rounds = SIZES[0] / count;
    let before = [&asker, &executor].map(cpu_ms);
    for _ in 0..rounds {
        let blocker = asker.id("exec --tag worker --detach -- sleep 3600");
        asker.until_state(&blocker, "running");
        let last = ask(&asker, count);
        let state = asker.ok(&format!("task show {last}"))["state"].take();
        assert_eq!(state == "queued", wait_on_asker, "{state}");
        asker.ok(&format!("task cancel {blocker}"));
        run(asker.command(&format!("task wait {last}")));
    }
    let after = [&asker, &executor].map(cpu_ms);
    let done = asker.ok("tasks --last 2000 --state completed");
    assert_eq!(list(&done["tasks"]).len(), rounds * count);
    [0, 1].map(|side| (after[side] - before[side]) / (rounds * count) as f64)
}

#[test]
#[ignore = "a benchmark"]
fn a_task_among_many_that_wait() {
    for (place, wait_on_asker) in [("executor", false), ("asker", true)] {
        let [many, few] = SIZES.map(|count| cost(count, wait_on_asker));
        for (side, whose) in ["asker", "executor"].into_iter().enumerate() {
            let work = format!(
                "The {whose}'s CPU for a task, with 1,000 waiting on the {place}, beside 100"
            );
            ratio(&work, "ms", [many[side], few[side]], GOAL);
        }
    }
}
