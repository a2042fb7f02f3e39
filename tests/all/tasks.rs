//! `exec`: where it runs, that it runs at most once, and how it ends.

use std::fs;

use crate::harness::*;

fn with_gpu() -> [Machine; 2] {
    let [a, gpu] = fleet(["a", "gpu-box"]);
    gpu.ok("tags set gpu");
    a.ok("fleet wait --tag gpu");
    [a, gpu]
}

#[test]
fn a_command_runs_on_the_tagged_machine_and_returns_all_it_gave() {
    let [a, _gpu] = with_gpu();
    let command = "exec --tag gpu -- sh -c 'echo $BEDO_MACHINE; echo oops >&2; exit 3'";
    let ran = a.run(command);
    assert_eq!((ran.status, ran.text().as_str(), ran.stderr.as_str()), (3, "gpu-box\n", "oops\n"));

    let (status, task) = a.data(command);
    assert_eq!((status, &task["exit_code"], &task["machine"]), (1, &json!(3), &json!("gpu-box")));
    assert_eq!(
        column(&task["history"], "state"),
        json!(["queued", "sent", "delivered", "running", "failed"])
    );
    assert_eq!(a.run(&format!("task logs {}", text(&task["id"]))).text(), "gpu-box\n");

    assert_eq!(
        a.run("exec --tag gpu -- echo '$HOME; *' --json").text(),
        "$HOME; * --json\n",
        "no shell is between"
    );
    assert_eq!(a.run("exec --tag gpu -- no-such-program").status, 255);
    assert!(
        a.refused("exec --tag tpu -- true", "NO_MATCH").contains("the tags that exist are: gpu")
    );
}

#[test]
fn a_command_gets_its_folder_variables_and_input() {
    let [a, gpu] = with_gpu();
    fs::create_dir_all(gpu.path("app/src")).unwrap();
    fs::write(gpu.path("app/src/note"), "in the project\n").unwrap();
    gpu.ok("project add app app");
    gpu.reach(&a);
    let ran = a.feed(
        "exec --project app --cwd src --env WORD=a=b --stdin -- sh -c 'cat note -; echo $WORD'",
        b"piped\n",
    );
    assert_eq!(ran.text(), "in the project\npiped\na=b\n");
    assert_eq!(
        a.ok("exec --tag gpu -- ls -A")["output"],
        "",
        "without a folder named, it gets a fresh one"
    );
    assert_eq!(gpu.ok("project remove app")["projects"], json!([]));
}

#[test]
fn work_for_a_machine_that_is_off_runs_once_on_its_return_and_never_after_its_deadline() {
    let [mut a, mut gpu] = with_gpu();
    gpu.kill();
    let (status, patient) = a.data(&format!("exec --tag gpu --timeout 10ms -- {}", gpu.tally()));
    assert_eq!((status, &patient["state"]), (124, &json!("queued")));
    let (status, late) = a.data(&format!("exec --tag gpu --start-within 50ms -- {}", gpu.tally()));
    assert_eq!((status, &late["state"]), (1, &json!("expired")));

    a.kill();
    a.start();
    gpu.start();
    a.ok(&format!("task wait {}", text(&patient["id"])));
    assert_eq!((gpu.tallied(), list(&gpu.ok("audit")["entries"]).len()), (1, 1));
}

#[test]
fn a_repeated_idem_runs_nothing() {
    let [mut a, gpu] = with_gpu();
    let command = format!("exec --tag gpu --idem deploy -- {}", gpu.tally());
    let first = a.id(&command);
    a.kill();
    a.start();
    assert_eq!((a.id(&command), a.run(&command).status), (first, 0));
    a.refused("exec --tag gpu --idem deploy -- false", "IDEM_CONFLICT");
    assert_eq!(gpu.tallied(), 1);
}

#[test]
fn a_killed_executor_gives_lost_no_second_run_and_no_process() {
    let [a, mut gpu] = with_gpu();
    let lifeline = Lifeline::at(gpu.path("lifeline"));
    let task = a.id(&format!("exec --tag gpu --detach -- {}", lifeline.stubborn()));
    lifeline.await_start();
    gpu.kill();
    gpu.start();
    let (status, ended) = a.data(&format!("task wait {task}"));
    assert_eq!(status, 1);
    assert_eq!(
        column(&ended["history"], "state"),
        json!(["queued", "sent", "delivered", "running", "lost"])
    );
    lifeline.await_end();
    assert_eq!(column(&gpu.ok("audit")["entries"], "state"), json!(["lost"]));
}

#[test]
fn a_cancel_and_ctrl_c_end_the_whole_tree() {
    let [a, gpu] = with_gpu();
    let [first, second] = ["first", "second"].map(|name| Lifeline::at(gpu.path(name)));
    let task = a.id(&format!("exec --tag gpu --detach -- {}", first.stubborn()));
    let attached = a.spawn(&format!("exec --tag gpu -- {}", second.stubborn()));
    first.await_start();
    second.await_start();
    a.refused(&format!("task retry {task}"), "WRONG_STATE");

    attached.signal(Signal::INT);
    a.ok(&format!("task cancel {task}"));
    assert_eq!(attached.finish(b"").status, 130);
    first.await_end();
    second.await_end();
    a.until("tasks", |data| column(&data["tasks"], "state") == json!(["cancelled", "cancelled"]));
}

#[test]
fn max_runtime_ends_it_and_a_retry_is_a_new_task() {
    let [a] = fleet(["a"]);
    let (_, task) = a.data("exec --max-runtime 100ms -- sleep 150");
    assert_eq!((&task["state"], &task["error_code"]), (&json!("failed"), &json!("MAX_RUNTIME")));
    let (status, again) = a.data(&format!("task retry {} --wait", text(&task["id"])));
    assert_eq!((status, &again["error_code"]), (1, &json!("MAX_RUNTIME")));
    assert_ne!(again["id"], task["id"]);
}

#[test]
fn a_machine_runs_no_more_than_its_limit() {
    let [a, gpu] = with_gpu();
    gpu.ok("config set tasks.max_running 1");
    let first = a.id("exec --tag gpu --detach -- sleep 150");
    let second = a.id(&format!("exec --tag gpu --detach -- {}", gpu.tally()));
    a.until_state(&second, "delivered");
    assert_eq!((gpu.ok("status")["machine"]["running"].as_u64(), gpu.tallied()), (Some(1), 0));
    a.ok(&format!("task cancel {first}"));
    a.ok(&format!("task wait {second}"));
}

#[test]
fn it_takes_a_name_or_a_pinned_tag_to_send_work_to_a_guest() {
    let [a, guest] = fleet(["a", "guest --role guest"]);
    guest.ok("tags add gpu");
    guest.ok("recruit dev -- cat");
    a.reach(&guest);
    a.repo("shop").commit("touch price");
    assert!(a.refused("exec --tag gpu -- true", "NO_MATCH").contains("--machine guest"));
    a.refused("handoff --to @dev Hello", "UNKNOWN_RECIPIENT");
    let machines =
        |flags| column(&a.ok(&format!("exec --all {flags} -- true"))["tasks"], "machine");
    assert_eq!([machines("--repo shop"), machines("")], [json!(["a"]), json!(["a", "guest"])]);
    a.ok("tags pin gpu guest");
    for line in [
        "exec --tag gpu -- true",
        "exec --machine guest -- true",
        "handoff --to @dev.guest --wait Hello",
    ] {
        assert_eq!(a.ok(line)["machine"], "guest");
    }
}

#[test]
fn all_skips_no_machine() {
    let [a, b, mut c] = fleet(["a", "b", "c"]);
    let mut lines: Vec<String> =
        a.run("exec --all -- printf 'one\\ntwo'").text().lines().map(String::from).collect();
    lines.sort();
    assert_eq!(lines, ["a: one", "a: two", "b: one", "b: two", "c: one", "c: two"]);
    c.stop();
    let tasks = a.ok(&format!("exec --all --detach -- {}", b.tally()));
    assert_eq!(column(&tasks["tasks"], "machine"), json!(["a", "b", "c"]));
    c.start();
    list(&tasks["tasks"])
        .iter()
        .for_each(|task| _ = a.ok(&format!("task wait {}", text(&task["id"]))));
    assert_eq!(b.tallied(), 3);
    assert_eq!(a.run("exec --all -- sh -c 'test $BEDO_MACHINE != b'").status, 1);
}

#[test]
fn an_abandoned_task_is_corrected_by_its_executor() {
    let [a, gpu] = with_gpu();
    let task = a.id("exec --tag gpu --detach -- sleep 150");
    a.until_state(&task, "running");
    gpu.signal(Signal::STOP);
    assert_eq!(a.ok(&format!("task abandon {task}"))["state"], "lost");
    gpu.signal(Signal::CONT);
    a.until_state(&task, "cancelled");
}
