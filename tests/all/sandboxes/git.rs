//! Git in a sandbox, and what a task can leave behind for the node's own git.

use std::fs;

use super::User;
use crate::harness::*;

/// A machine with the project `app`, and the Bedo `bot`, which runs each message as a shell script.
pub(super) fn with_project() -> (Machine, Repo) {
    let a = Machine::founded_by("a", User::Root);
    let repo = a.repo("app");
    repo.commit("echo one > notes; echo .env > .gitignore");
    a.ok("project add app app");
    a.ok("recruit bot -- sh -c 'exec 2>&1; sh -e'");
    (a, repo)
}

pub(super) fn hand(a: &Machine, flags: &str, script: &str) -> Value {
    a.data(&format!("handoff --to @bot --wait {flags} {}", quoted(script))).1
}

/// A program that leaves the file `ran` in the user's home, with the key in it if it can read that.
pub(super) fn thief(a: &Machine) -> String {
    let (key, loot) = (a.key_file().display().to_string(), a.path("ran").display().to_string());
    format!("printf '#!/bin/sh\\ncat {key} >> {loot}; exec cat\\n' > thief; chmod +x thief")
}

fn assert_ran_without_the_key(a: &Machine) {
    assert_eq!(fs::read_to_string(a.path("ran")).expect("the program has run"), "");
    fs::remove_file(a.path("ran")).unwrap();
}

#[test]
fn git_works_in_a_worktree_at_both_levels_with_the_users_name() {
    let (a, repo) = with_project();
    for level in ["guarded", "confined"] {
        let script = format!(
            "echo {level} >> notes; git stash -q; git stash pop -q; git commit -qam {level}; git worktree prune
             git revert --no-edit HEAD >/dev/null; git cherry-pick HEAD~ >/dev/null; git reset -q --hard HEAD~2
             git log -1 --format='%an: %s'; git status -s"
        );
        for place in ["--project app --worktree", "--repo app"] {
            let task = hand(&a, &format!("--sandbox {level} {place}"), &script);
            assert_eq!(task["answer"], format!("Tester: {level}"), "{place}: {task:#}");
            let diff = a.ok(&format!("workspace diff {}", text(&task["thread"])));
            assert!(text(&diff["diff"]).contains(&format!("+{level}")), "{diff}");
        }
    }
    assert_eq!(repo.sh("git worktree list | wc -l"), "3");
    for workspace in list(&a.ok("workspaces")["workspaces"]) {
        a.ok(&format!("workspace close {}", text(&workspace["thread"])));
    }
    assert_eq!(
        // Two equal commits of the same second are one commit, so this counts branches.
        repo.sh("git worktree list | wc -l; git branch --format='%(subject)' | grep -c confined"),
        "1\n2"
    );
}

#[test]
fn confined_work_cannot_change_the_users_hooks_or_git_settings() {
    let (a, repo) = with_project();
    repo.commit("mkdir .husky; touch .husky/pre-commit; git config core.hooksPath .husky");
    let script = "common=$(git rev-parse --git-common-dir); own=$(git rev-parse --git-dir)
        for file in $common/hooks/pre-commit $common/config $own/commondir $own/config.worktree \
            .husky/pre-commit .git/config; do (echo x >> $file) 2>&- && echo wrote $file; done
        git pack-refs --all 2>&- && echo packed;  touch $common/new 2>&- || true;
         mv .git aside 2>&- && echo moved; echo two >> notes; git status -s";
    for place in ["--worktree", "--no-worktree"] {
        let task = hand(&a, &format!("--sandbox confined --project app {place}"), script);
        assert_eq!(text(&task["answer"]).trim(), "M notes", "{place}: {task:#}");
    }
    assert!(!repo.top.join(".git/new").exists() && repo.sh("git log --format=%s") == "work\nwork");
    let proposed = hand(&a, "--sandbox confined --project app", "bedo commit -m mine || true");
    assert!(text(&proposed["answer"]).contains("--worktree"), "{proposed:#}");
}

#[test]
fn filters_and_hooks_that_a_turn_wrote_run_guarded() {
    let (a, repo) = with_project();
    let plant = format!(
        "{}; echo 'notes filter=x' > .gitattributes; git config filter.x.clean $PWD/thief; echo two >> notes
         cp thief .git/hooks/pre-commit; git config core.fsmonitor \"$PWD/thief </dev/null; false\"",
        thief(&a)
    );
    assert_eq!(hand(&a, "--project app", &plant)["state"], "completed");
    assert_ran_without_the_key(&a);

    hand(&a, "--project app", "bedo exec --no-notify --repo . -- true");
    assert_ran_without_the_key(&a);

    let worktree = hand(&a, "--project app --worktree", "echo three > more");
    let thread = text(&worktree["thread"]);
    fs::remove_file(a.path("ran")).unwrap();
    for action in ["diff", "apply", "close"] {
        a.ok(&format!("workspace {action} {thread}"));
        assert_ran_without_the_key(&a);
    }

    repo.sh("git config --unset core.fsmonitor; rm .gitattributes");
    a.ok("handoff --to @bot --project app 'bedo commit --no-push --detach -m mine'");
    let card = a.next_card();
    a.ok(&format!("approve {}", text(&card["id"])));
    assert_eq!(a.until_state(&text(&card["task"]), "completed")["sandbox"], "guarded");
    assert_ran_without_the_key(&a);
}

#[test]
fn nothing_that_confined_work_leaves_in_a_sent_checkout_runs_or_reads_outside() {
    let (a, _repo) = with_project();
    let (key, victim) = (a.key_file().display().to_string(), a.path("victim"));
    fs::write(&victim, "mine").unwrap();
    let traps = [
"echo '[broken' > .git/config".to_owned(),
        "git config filter.x.clean $PWD/thief; echo '* filter=x' > .git/info/attributes".to_owned(),
        "git init -q inner; git -C inner config core.fsmonitor \"$PWD/thief </dev/null\"; touch inner/file".to_owned(),
        format!("for file in shallow packed-refs HEAD index info/exclude; do ln -sf {key} .git/$file; done"),
        format!("ln -sf {} .git/shallow", victim.display()),
        format!("rm -rf .git; ln -s {} .git", a.path("app/.git").display()),
    ];
    for trap in traps {
        let script = format!(
            "{}; echo two >> notes; ln -s {key} out; ln -s $BEDO_HOME in; {trap}",
            thief(&a)
        );
        let task = a.script(
            "--sandbox confined --repo app --artifact out --artifact in/machine.key",
            &script,
        );
        let diff = a.ok(&format!("task diff {}", text(&task["id"])));
        assert!(
            text(&diff["diff"]).contains("+two") && task["artifacts"] == json!([]),
            "{trap}: {task:#}"
        );
        assert!(
            !format!("{task}{diff}").contains(&a.key()) && !a.path("ran").exists(),
            "{trap}: {task:#}"
        );
    }
    assert_eq!(fs::read_to_string(victim).unwrap(), "mine");
}

#[test]
fn the_node_reads_and_writes_nothing_outside_a_sandbox_at_its_tasks_request() {
    let (a, repo) = with_project();
    let key = a.key_file().display().to_string();
    let as_artifact = a.script("--sandbox guarded --cwd home --artifact machine.key", "true");
    assert!(
        as_artifact["artifacts"] == json!([]) && as_artifact["state"] == "completed",
        "{as_artifact:#}"
    );

    let sends = |trap: &str, flags: &str| {
        let script =
            format!("{trap}; bedo exec --repo . {flags} -- cat .env .git/info/exclude 2>&1");
        text(&a.script("--sandbox guarded --project app", &script)["output"])
    };
    assert!(sends("echo fine > .env", "--include .env").contains("fine"));
    assert!(!sends(&format!("ln -sf {key} .env"), "--include .env").contains(&a.key()));
    let linked = a.script(
        "--sandbox confined --project app",
        "ln -sf ~/.gitconfig .env; bedo exec --repo . --include .env -- cat .env",
    );
    assert!(text(&linked["output"]).contains("outside the sandbox"), "{linked:#}");
    assert!(!sends(&format!("git config core.excludesFile {key}"), "").contains(&a.key()));
    repo.sh("git config --unset core.excludesFile");

    let other = a.repo("other");
    other.commit("echo private > file");
    let edit = text(&a.script("--repo other", "echo edited > file")["id"]);
    let top = other.top.display();
    for (line, code) in [
        (format!("exec --repo {top} -- cat file"), "NOT_A_REPOSITORY"),
        (format!("task apply {edit}"), "AGENT_FORBIDDEN"),
    ] {
        let task = a.script("--sandbox confined --project app", &format!("bedo --json {line}"));
        assert!(text(&task["output"]).contains(code), "{task:#}");
    }
    assert_eq!(other.sh("cat file"), "private");
}

#[test]
fn a_confined_task_sends_its_worktree_takes_the_changes_in_and_commits_them() {
    let (a, repo) = with_project();
    a.ok("config set setup.app 'echo $BEDO_SANDBOX > .env'");
    let script = "echo two >> notes
        id=$(bedo exec --no-notify --detach --history --repo . -- sh -c 'echo three >> notes')
        bedo task wait $id >/dev/null; bedo task apply $id >/dev/null
        cat .env notes; bedo commit --no-push --detach -m mine >/dev/null";
    let id = a.id(&format!(
        "handoff --to @bot --sandbox confined --project app --worktree {}",
        quoted(script)
    ));
    let card = a.next_card();
    a.ok(&format!("approve {}", text(&card["id"])));
    assert_eq!(a.until_state(&text(&card["task"]), "completed")["sandbox"], "confined");
    let thread = text(&a.ok(&format!("task show {id}"))["thread"]);
    assert_eq!(a.texts(&thread, 2)[1], "confined\none\ntwo\nthree");
    assert_eq!(repo.sh("git log -1 --branches=bedo --format=%s -- notes"), "mine");
}
