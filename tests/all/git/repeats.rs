//! Sending one checkout again and again, where the nodes skip what they take to be unchanged.

use super::*;

/// Every file with its kind, its mode and its bytes.
const LOOK: &str = "find . -name .git -prune -o -printf '%p %y %l\\n' -type f -perm -100 -print | sort; \
    find . -name .git -prune -o -type f -print | sort | xargs cksum";

fn send(asker: &Machine, script: &str) -> Value {
    asker.ok(&format!("exec --machine box --repo shop -- sh -c {}", quoted(script)))
}

/// Makes the files older than the index that comes next, so that their stamps are trusted.
fn await_next_second() {
    let second = || jiff::Timestamp::now().as_second();
    let start = second();
    until_on_disk(|| second() > start);
}

#[test]
fn every_kind_of_edit_arrives_also_if_it_keeps_the_size_and_the_date() {
    let (a, _executor, repo) =
        shop("mkdir src; for name in one two three four five; do echo 1234 > src/$name; done");
    await_next_second();
    send(&a, "true");
    let edits = [
        "touch -r src/one date; echo 4321 > src/one; touch -r date src/one; rm date",
        "echo 5678 > src/one; touch -d 2020-01-01 src/one",
        "echo 6789 > src/one; touch -d 2020-01-01 src/one",
        "echo 7890 > src/one; touch -d 2020-01-01 src/one",
        "chmod +x src/two",
        "rm src/three; ln -s 1234x src/three",
        "mv src/four src/six; mkdir src/four; echo in > src/four/inner",
        "git checkout -q src/one",
    ];
    for edit in edits {
        repo.sh(edit);
        let task = send(&a, LOOK);
        assert_eq!(
            (text(&task["output"]).trim_end(), &task["changes"]),
            (repo.sh(LOOK).as_str(), &Value::Null),
            "{edit}"
        );
    }
}

#[test]
fn a_change_that_keeps_the_size_and_the_date_comes_back_and_the_next_task_does_not_see_it() {
    let (a, _executor, repo) = shop("echo 1234 > one; echo 1234 > two");
    send(&a, "true");
    await_next_second();
    repo.sh("echo new > three");
    send(&a, "true");
    let task =
        send(&a, "touch -r one date; echo 4321 > one; touch -r date one; rm date; chmod +x two");
    assert_eq!(task["changes"]["files"], 2);
    assert_eq!(send(&a, "cat one; test ! -x two")["output"], "1234\n");
}

#[test]
fn a_store_of_many_snapshots_keeps_few_packs_and_still_serves_the_first() {
    let (a, executor, repo) = shop("head -c 200000 /dev/urandom > large");
    for round in 0..40 {
        repo.sh(&format!("echo {round} > round"));
        assert_eq!(send(&a, "cat round")["output"], format!("{round}\n"));
    }
    let packs = executor
        .files()
        .iter()
        .filter(|file| file.extension().is_some_and(|it| it == "pack"))
        .count();
    assert!(packs < 20, "{packs}");
    repo.sh("echo 0 > round");
    let task = send(&a, "cat round; git fsck");
    assert!(
        text(&task["output"]).starts_with("0\n") && task["sent_bytes"].as_u64() < Some(10_000),
        "{task}"
    );
}

#[test]
fn a_long_history_is_known_by_its_own_first_commit_after_new_commits_and_on_an_unrelated_branch() {
    let [a] = fleet(["a"]);
    let repo = a.repo("shop");
    let grow = |branch: &str, count: usize| {
        repo.sh(&format!(
            "git checkout -q {branch}; \
            for n in $(seq {count}); do git commit -q --allow-empty -m \"$n of {branch}\"; done"
        ));
    };
    let keys = |folder: &str| {
        a.call("repository", json!(a.path(folder)))["ok"]["repository"]["keys"].take()
    };
    // A new copy has nothing remembered.
    let as_if_new = |number: usize| {
        repo.sh(&format!("cp -r . ../copy{number}"));
        keys(&format!("copy{number}"))
    };
    grow("-b trunk", 120);
    let first = keys("shop");
    grow("trunk", 3);
    assert_eq!([keys("shop"), as_if_new(1)], [first.clone(), first.clone()]);
    grow("--orphan pages", 120);
    let other = keys("shop");
    assert!(other != first && other == as_if_new(2) && list(&other).len() == 1, "{other}");
    grow("trunk", 0);
    assert_eq!(keys("shop"), first);
}
