//! An apply that is cut short, or repeated.

use std::{fs, os::unix::process::CommandExt};

use rustix::process::{Pid, kill_process_group};

use super::*;
use crate::code::send;

#[test]
fn a_second_apply_finishes_what_a_killed_one_began() {
    let (mut a, _executor, repo) =
        shop("seq 20 > a-moved; seq 30 > b; echo old > large; seq 40 > z");
    let work =
        format!("mv a-moved y-moved; sed -i 1d b z; head -c 64M /dev/zero > large; {COMMIT} Work");
    let task = send(&a, &repo, "", &work);
    assert_eq!(task["state"], "completed", "{task:#}");
    repo.sh("for file in a-moved b z; do echo mine >> $file; done");

    a.stop();
    let mut command = a.command("up --foreground --json");
    command.process_group(0);
    let mut node = Running::start(command);
    assert_eq!(node.json()["ok"], true);
    let group = Pid::from_raw(a.ok("status")["pid"].as_i64().unwrap() as i32).unwrap();
    let first = a.spawn(&format!("task apply {}", text(&task["id"])));
    until_on_disk(|| fs::read(repo.top.join("b")).is_ok_and(|bytes| bytes.starts_with(b"2\n")));
    kill_process_group(group, Signal::KILL).unwrap();
    node.finish(b"");
    first.finish(b"");
    let size = repo.top.join("large").metadata().map(|meta| meta.len()).ok();
    assert!([Some(4), Some(64 << 20)].contains(&size), "neither old nor new: {size:?}");

    repo.sh("echo later >> z");
    a.start();
    apply(&a, &task);
    assert_eq!(
        repo.sh(
            "ls -A; wc -c < large; for file in y-moved b z; do sed -n '1p;/[a-z]/p' $file; done"
        ),
        ".git\nb\nlarge\ny-moved\nz\n67108864\n1\nmine\n2\nmine\n2\nmine\nlater"
    );
    assert_eq!(apply(&a, &task), json!([]));
}

#[test]
fn a_repeat_finds_its_own_ignored_files_in_place() {
    let (a, _executor, repo) = shop("echo '*.lock' > .gitignore");
    repo.sh("echo 1 > notes");
    let work = format!(
        "echo 2 > notes; echo notes >> .gitignore; touch a.lock; git add -f a.lock; {COMMIT} Lock"
    );
    let task = send(&a, &repo, "", &work);
    assert_eq!(apply(&a, &task), json!([".gitignore", "a.lock", "notes"]));
    assert_eq!(apply(&a, &task), json!([]));
}

#[test]
fn files_folders_and_links_take_each_others_places() {
    let (a, _executor, repo) = shop(
        "mkdir -p folder/in gone/deep; echo 1 > folder/in/one; echo 2 > gone/deep/two; \
         echo 3 > file; ln -s file link",
    );
    let work = "rm -r folder gone file link; echo 4 > folder; chmod +x folder; mkdir link; \
        echo 5 > link/five; ln -s folder file";
    repo.sh("mkdir folder/empty");
    apply(&a, &send(&a, &repo, "", work));
    assert_eq!(
        repo.sh("ls -A; test -x folder; readlink file; cat folder link/five"),
        ".git\nfile\nfolder\nlink\nfolder\n4\n5"
    );
}
