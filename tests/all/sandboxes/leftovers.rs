//! What confined work leaves in a project must not widen a later sandbox, or run outside one.

use std::fs;

use super::{
    git::{hand, thief, with_project},
    write_script,
};
use crate::harness::*;

fn confined(a: &Machine, script: &str) -> String {
    text(&a.script("--sandbox confined --project app", &format!("exec 2>&-; {script}"))["output"])
}

#[test]
fn a_link_left_at_a_path_that_the_settings_name_shows_nothing() {
    let (a, _repo) = with_project();
    let private = a.path("private");
    fs::create_dir(&private).unwrap();
    fs::write(private.join("file"), "mine").unwrap();
    std::os::unix::fs::symlink(a.path("app/data"), a.path("shortcut")).unwrap();
    a.ok("config set sandbox.read ~/shortcut,~/missing");
    a.ok("config set sandbox.write ~/app/cache");
    let private = private.display();
    confined(&a, &format!("ln -s {private} data; ln -s {private} cache"));
    for place in ["--project app", ""] {
        let task = a.script(&format!("--sandbox confined {place}"), &format!("cat {private}/file"));
        assert_eq!(task["state"], "failed", "{task:#}");
    }
    let findings = a.ok("doctor").to_string();
    for words in
        ["shortcut, which lies within", "cache, which lies within", "missing, which does not exist"]
    {
        assert!(findings.contains(words), "{findings}");
    }
    a.refused("config set sandbox.env RUSTFLAGS=-g", "INVALID_INPUT");
}

#[test]
fn protected_files_cannot_be_moved_aside_with_their_folder() {
    let (mut a, repo) = with_project();
    repo.commit(
        "mkdir -p tools/hooks tools/bin libs; touch tools/hooks/pre-commit; git config core.hooksPath tools/hooks
        git init -q libs/own; git init -q libs/sub; git -C libs/sub commit -q --allow-empty -m sub
        echo libs/own >> .gitignore; git submodule -q add ./libs/sub libs/sub",
    );
    a.ok("project add own app/libs/own");
    a.stop();
    let launcher = fs::read_to_string(a.path("launcher")).unwrap();
    write_script(
        &a.path("launcher"),
        &format!("PATH=$PATH:{}\n{launcher}", a.path("app/tools/bin").display()),
    );
    a.start();
    let script = "for folder in tools libs libs/own libs/sub; do mv $folder aside && echo moved $folder; done
        for file in tools/bin/git libs/own/.git/config libs/sub/.git/config .gitmodules; do
            (echo >> $file) && echo wrote $file
        done
        touch tools/new libs/own/new libs/sub/new && echo edited";
    assert_eq!(confined(&a, script), "edited\n");
}

#[test]
fn the_node_runs_nothing_from_a_repository_that_was_left_in_a_project() {
    let (a, _repo) = with_project();
    let plant = "git init -q inner; touch inner/file; git -C inner add file
        git -C inner config core.fsmonitor \"$PWD/thief </dev/null\"";
    confined(&a, &format!("{}; {plant}", thief(&a)));
    assert_eq!(a.script("--repo app", "ls inner")["output"], "file\n");
    assert!(!a.path("ran").exists());
}

#[test]
fn a_link_left_among_the_reflogs_does_not_reach_the_users_git() {
    let (a, repo) = with_project();
    let script = "logs=$(git rev-parse --git-common-dir)/logs
        for log in $logs/HEAD $logs/refs/heads/*; do ln -sf ~/.bashrc $log || true; done
        mv $logs/refs $logs/aside || true; git commit -q --allow-empty -m mine";
    assert_eq!(
        hand(&a, "--sandbox confined --project app --worktree", script)["state"],
        "completed"
    );
    assert_eq!(repo.sh("find .git/logs -type l -o -name aside"), "");
}

#[test]
fn a_repository_that_borrows_objects_from_outside_is_not_sent() {
    let (a, _repo) = with_project();
    let other = a.repo("other");
    other.commit("echo private > file");
    let objects = other.top.join(".git/objects");
    let objects = objects.display();
    for trap in [
        format!("echo {objects} > .git/objects/info/alternates"),
        format!("ln -s {objects}/pack .git/objects/ab"),
    ] {
        let script = format!("git init -q; touch file; {trap}; bedo exec --repo . -- true 2>&1");
        let task = a.script("--sandbox confined", &script);
        assert!(text(&task["output"]).contains("objects from outside the sandbox"), "{task:#}");
    }
}

#[test]
fn an_approved_commit_gets_no_folder_to_which_its_checkout_has_become_a_link() {
    let (a, _repo) = with_project();
    let other = a.repo("other");
    let script = format!(
        "git init -q -b main inner; touch inner/file; (cd inner; bedo commit --no-push --detach -m mine)
        mv inner aside; ln -s {} inner",
        other.top.display()
    );
    a.ok(&format!("handoff --to @bot --sandbox confined --project app {}", quoted(&script)));
    let card = a.next_card();
    a.until("tasks", |_| a.path("app/inner").is_symlink());
    a.ok(&format!("approve {}", text(&card["id"])));
    let task = a.until_state(&text(&card["task"]), "failed");
    assert!(text(&task["error"]).ends_with("inner in its sandbox"), "{task:#}");
}
