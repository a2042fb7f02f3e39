//! What a transfer costs, and what becomes of one that is cut.

use crate::{code::send, harness::*};

#[test]
fn a_one_line_edit_among_ten_thousand_files_sends_little() {
    let [a, _executor] = fleet(["a", "box"]);
    let repo = a.repo("shop");
    repo.commit("seq 100000 | split -l 10 -a 4; seq 300000 > large");
    assert!(send(&a, &repo, "", "ls | wc -l")["sent_bytes"].as_u64() > Some(500_000));
    for edit in ["echo edit >> xaaaa", "echo edit >> large", "git commit -qam edit"] {
        repo.sh(edit);
        let task = send(&a, &repo, "", "tail -n 1 xaaaa");
        assert!(
            task["output"] == "edit\n" && task["sent_bytes"].as_u64() < Some(50_000),
            "{edit}: {task:#}"
        );
    }
}

#[test]
fn a_transfer_that_is_cut_resumes_and_the_work_runs_once_in_flat_memory() {
    let [mut a, mut executor] = fleet(["a", "box"]);
    let repo = a.repo("shop");
    repo.sh("head -c 150M /dev/urandom > big");
    let before = [&a, &executor].map(Machine::peak_memory);
    let mut events = a.watch("");
    let id = text(&send(&a, &repo, "--detach", &format!("{}; cksum big", executor.tally()))["id"]);
    let mut progress = move || events.json()["task"]["transfer"]["done"].as_u64();
    std::iter::repeat_with(&mut progress).find(|done| *done >= Some(16 << 20));
    a.signal(Signal::STOP);
    executor.kill();
    a.kill();
    assert!(
        executor.files().iter().any(|file| file.extension().is_some_and(|ending| ending == "part"))
    );

    a.start();
    let mut events = a.watch("");
    executor.start();
    let tasks = std::iter::repeat_with(|| events.json()["task"].take())
        .take_while(|task| task["state"] != "completed");
    let least = tasks.filter_map(|task| task["transfer"]["done"].as_u64()).min();
    assert!(least >= Some(12 << 20), "it started over, at {least:?}");
    assert_eq!(
        (text(&a.until_state(&id, "completed")["output"]).trim_end(), executor.tallied()),
        (repo.sh("cksum big").as_str(), 1)
    );
    for (machine, before) in [&a, &executor].into_iter().zip(before) {
        assert!(machine.peak_memory() < before + (48 << 20), "{} held the pack", machine.name);
    }
}

#[test]
fn a_node_that_is_stopped_keeps_the_part_of_an_artifact_that_it_has() {
    let [mut a, executor] = fleet(["a", "box"]);
    let mut events = a.watch("");
    let task = a.ok("exec --machine box --detach --artifact big -- truncate -s 150M big");
    while events.json()["task"]["transfer"]["back"] != true {}
    executor.signal(Signal::STOP);
    a.stop();
    executor.signal(Signal::CONT);
    let part = a.files().into_iter().find(|file| file.extension().is_some_and(|it| it == "part"));
    assert!(part.unwrap().metadata().unwrap().len() >= 4 << 20);

    a.start();
    assert_eq!(a.until_state(&text(&task["id"]), "completed")["artifacts"][0]["size"], 150 << 20);
}

#[test]
fn results_wait_on_the_executor_for_an_asker_that_is_off() {
    let [mut a, executor] = fleet(["a", "box"]);
    let repo = a.repo("shop");
    make_pipe(&executor.path("gate"));
    let id = text(
        &send(
            &a,
            repo.commit("touch one"),
            "--detach",
            &format!("cat {}; touch two", executor.path("gate").display()),
        )["id"],
    );
    let gate = executor.at_gate();
    a.kill();
    drop(gate);
    executor.until_state(&id, "completed");
    a.start();
    repo.sh(&format!("git show {}:two", text(&a.until_state(&id, "completed")["branch"])));
}

#[test]
#[ignore = "needs tests/isolated"]
fn a_full_disk_gets_a_clear_error_and_leaves_nothing_half_written() {
    let [a, executor] = fleet(["a", "box"]);
    let repo = a.repo("shop");
    repo.sh("head -c 8M /dev/urandom > big");
    for machine in [&a, &executor] {
        let home = machine.folder_as_repo("home");
        home.sh("mkdir -p code; mount -t tmpfs -o size=4m none code");
        let ran = a.run("--json exec --machine box --repo shop -- true");
        assert!(ran.status == 1 && ran.text().contains("free some space"), "{ran:?}");
        assert_eq!(home.sh("find code -size +100k; umount code"), "");
    }
    assert_eq!(send(&a, &repo, "", "true")["state"], "completed");
}
