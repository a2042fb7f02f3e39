//! One obstacle, on either machine, never costs the rest of a task's changes.

use super::*;
use crate::code::send;

#[test]
fn a_branch_named_bedo_changes_only_the_name_of_the_tasks_branch() {
    let (a, _executor, repo) = shop("touch one");
    repo.sh("git branch bedo");
    let task = send(&a, &repo, "", "echo 2 > two");
    assert_eq!(task["state"], "completed", "{task:#}");
    assert!(text(&task["branch"]).starts_with("bedo-"));
    assert!(repo.sh(&text(&task["changes"]["commands"][0])).contains("+2"));
    assert_eq!(apply(&a, &task), json!(["two"]));
}

#[test]
fn changes_that_the_asker_could_not_take_are_fetched_again_by_apply() {
    let (a, mut executor, repo) = shop("touch one");
    a.ok("config set code.max_mb 1");
    let task = send(&a, &repo, "--artifact one", "head -c 2M /dev/urandom > big");
    assert_falls_short(&task, "fetches the changes again");
    assert_eq!(column(&task["artifacts"], "path"), json!(["one"]));
    let again = format!("task apply {}", text(&task["id"]));
    a.refused(&again, "TOO_LARGE");
    a.ok("config unset code.max_mb");
    executor.stop();
    a.until_offline(&executor);
    assert!(a.refused(&again, "UNREACHABLE").contains("still on box"));
    executor.start();
    meet(&[&a, &executor]);
    assert_eq!(apply(&a, &task), json!(["big"]));

    let (top, moved) = (repo.top.display(), a.path("moved"));
    let task = send(&a, &repo, "", &format!("touch two; mv {top} {}", moved.display()));
    assert_falls_short(&task, "not in a git checkout");
    std::fs::rename(moved, &repo.top).unwrap();
    assert_eq!(apply(&a, &task), json!(["two"]));
    let shown = a.ok(&format!("task show {}", text(&task["id"])));
    repo.sh(&format!("git show {}:two", text(&shown["branch"])));
}

#[test]
fn a_file_that_is_too_large_is_left_out_also_if_the_work_committed_it() {
    let (a, executor, repo) = shop("echo 1 > one; echo small > big");
    executor.ok("config set code.max_mb 1");
    let work = "echo 2 > one; head -c 2M /dev/urandom > big";
    for work in [work.to_owned(), format!("{work}; {COMMIT} Big")] {
        let task = send(&a, &repo, "", &work);
        assert_falls_short(&task, "left out big");
        assert_eq!(
            repo.sh(&format!("git show {0}:one {0}:big", text(&task["branch"]))),
            "2\nsmall"
        );
    }
}

#[test]
fn a_large_file_comes_back_beside_a_small_one() {
    let (a, _executor, repo) = shop("touch one");
    let task = send(&a, &repo, "", "echo 1 > first; head -c 5M /dev/zero > large");
    assert_eq!((&task["state"], &task["warnings"]), (&json!("completed"), &json!([])), "{task:#}");
    assert_eq!(apply(&a, &task), json!(["first", "large"]));
}

#[test]
fn what_git_cannot_take_in_a_worktree_is_named_and_the_rest_comes_back() {
    let (a, _executor, repo) = shop("echo '*.ignored' > .gitignore");
    repo.sh("git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),vendor; mkdir vendor");
    for (obstacle, warning) in [
        ("rm -rf .git; ln -s . .git", "without any commits"),
        ("rm -rf .git; echo broken > .git", "without any commits"),
        ("git init -q inner; echo broken > inner/.git/index", "changes to inner are left out"),
        ("touch .GIT", "left out .GIT"),
        ("touch vendor/file", "the files in vendor are left out"),
        ("echo x >> .gitignore; git -c user.name=n -c user.email=e stash -q", "refs/stash"),
    ] {
        let task = send(&a, &repo, "", &format!("touch new cache.ignored; {obstacle}"));
        assert_warns(&task, warning);
        let branch = text(&task["branch"]);
        assert_eq!(
            repo.sh(&format!("git diff --name-only {branch}~ {branch}")),
            "new",
            "{obstacle}"
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_that_cannot_be_read_is_named_and_not_taken_for_deleted() {
    let (a, mut executor, repo) = shop("mkdir shut; echo 1 > shut/one; echo 2 > two");
    executor.stop();
    let up = executor.command("up --foreground --json");
    // Root reads any file, unless it gives up the right to.
    let mut command = std::process::Command::new("setpriv");
    if rustix::process::geteuid().is_root() {
        command.arg("--bounding-set=-dac_override,-dac_read_search");
    }
    command.arg(up.get_program()).args(up.get_args()).env_clear();
    command.envs(up.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let mut node = Running::start(command);
    assert_eq!(node.json()["ok"], true);

    let task = send(&a, &repo, "", "touch new; echo 3 > two; chmod 0 two shut");
    assert_falls_short(&task, "cannot read two");
    assert_warns(&task, "changes to shut are left out");
    assert_eq!(apply(&a, &task), json!(["new"]));
    assert_eq!(send(&a, &repo, "", "cat shut/one two")["output"], "1\n2\n");
}

#[test]
fn an_ignored_file_that_the_work_only_staged_is_named() {
    let (a, _executor, repo) = shop("echo dist > .gitignore; echo one > moved; echo two > gone");
    let task = send(&a, &repo, "", "mkdir dist; git mv moved dist; rm gone; touch dist/built");
    assert_warns(&task, "staged dist/moved without a commit");
    assert_eq!(apply(&a, &task), json!(["gone", "moved"]));
    let task = send(&a, &repo, "", "rm .gitignore; mkdir .gitignore; touch .gitignore/inner");
    assert!(!task["warnings"].to_string().contains("staged"), "{task:#}");
}
