//! Workspaces in a project's own clone, and turns in its own folder.

use std::{fs, path::Path};

use crate::harness::*;

/// The owner's machine, and one with the agents `one` and `two` and the project `app`.
fn with_project() -> (Machine, Machine, Repo) {
    let [a, host] = fleet(["a", "box"]);
    let host = host.with_agent("one");
    host.ok("recruit two --harness scripted");
    let repo = host.repo("app");
    repo.commit("seq 3 > notes; echo built > .gitignore");
    host.ok("project add app app");
    host.reach(&a);
    (a, host, repo)
}

fn hand(machine: &Machine, flags: &str, orders: &str) -> Value {
    machine.data(&format!("handoff --project app {flags} {}", quoted(orders))).1
}

#[test]
fn two_agents_work_in_one_project_at_once_without_touching_each_others_files() {
    let (a, host, repo) = with_project();
    let before = repo.sh("git status --porcelain; cat notes");
    let first = hand(&a, "--to @one --worktree", "run echo one >> notes\nread gate");
    let gate = host.at_gate();
    let second =
        hand(&a, "--to @two --worktree --wait", "run echo two >> notes; git log --format=%s > log");
    drop(gate);
    a.until_state(&text(&first["id"]), "completed");

    let listed = a.ok("workspaces")["workspaces"].take();
    assert_ne!(listed[0]["port"], listed[1]["port"]);
    for (workspace, own) in list(&listed).iter().zip(["one", "two"]) {
        let notes = fs::read_to_string(Path::new(&text(&workspace["path"])).join("notes")).unwrap();
        assert_eq!((notes, &workspace["project"]), (format!("1\n2\n3\n{own}\n"), &json!("app")));
    }
    assert_eq!(repo.sh("git status --porcelain; cat notes"), before);
    assert!(text(&a.ok(&format!("task diff {}", text(&second["id"])))["diff"]).contains("+work\n"));
    assert!(
        !a.ok(&format!("read {}", text(&second["thread"]))).to_string().contains("same folder")
    );

    let thread = text(&second["thread"]);
    assert_eq!(a.ok(&format!("workspace apply {thread}"))["files"], json!(["log", "notes"]));
    a.until_state(&a.tell(&thread, "run sed -i s/two/deux/ notes"), "completed");
    assert_eq!(a.ok(&format!("workspace apply {thread}"))["files"], json!(["notes"]));
    assert_eq!(repo.sh("tail -1 notes"), "deux");

    for task in [&first, &second] {
        a.ok(&format!("workspace close {}", text(&task["thread"])));
    }
    assert_eq!(
        column(&host.ok("tidy --branches")["branches"], "branch"),
        json!([listed[1]["branch"]])
    );
    assert_eq!(
        repo.sh(&format!(
            "git show {}:notes | tail -1; git worktree list | wc -l",
            text(&listed[0]["branch"])
        )),
        "one\n1"
    );
}

#[test]
fn without_a_worktree_the_thread_hears_of_the_other_agent_and_each_turn_has_a_diff() {
    let (a, host, repo) = with_project();
    repo.sh("echo earlier > untouched");
    hand(&a, "--to @one", "read gate");
    let gate = host.at_gate();
    let second = hand(&a, "--to @two --wait", "run echo two >> notes\nsay Done.");
    drop(gate);
    let thread = text(&second["thread"]);
    a.until_notice(&thread, "@one is at work in the same folder as @two");
    let diff = text(&a.ok(&format!("task diff {}", text(&second["id"])))["diff"]);
    assert!(diff.contains("+two\n") && !diff.contains("untouched"), "{diff}");
    a.texts(&thread, 2);
    assert!(a.run(&format!("read {thread}")).text().contains("1 file changed, +1 -0"));
    a.refused(&format!("workspace diff {thread}"), "NOT_FOUND");
}

#[test]
fn the_set_up_command_runs_until_it_has_succeeded_once() {
    let (a, host, _repo) = with_project();
    let setup = format!("test -e {} && echo $BEDO_PORT >> built", host.path("mended").display());
    a.ok(&format!(
        "project add app {} --setup {} --machine box",
        host.path("app").display(),
        quoted(&setup)
    ));
    let failed = hand(&a, "--to @one --worktree --wait", "say Hello.");
    assert!(
        text(&failed["error"]).contains("set-up command failed") && host.journal().is_empty(),
        "{failed}"
    );
    assert_eq!(a.ok(&format!("task steps {}", text(&failed["id"])))["steps"][0]["exit_code"], 1);

    fs::write(host.path("mended"), "").unwrap();
    let thread = text(&failed["thread"]);
    for _ in 0..2 {
        a.until_state(&a.tell(&thread, "say Hello."), "completed");
    }
    let port = a.ok("workspaces")["workspaces"][0]["port"].take();
    assert_eq!(a.ok(&format!("exec --in {thread} -- cat built"))["output"], format!("{port}\n"));
}

#[test]
fn one_card_shows_the_diff_and_commits_and_pushes_the_new_branch() {
    let (a, host, repo) = with_project();
    host.ok("recruit one --project app --worktree");
    let propose = |orders: &str| {
        a.ask("@one", &format!("{orders}\ntool bedos_commit {}", json!({ "message": "Count on" })));
        let card = a.next_card();
        a.ok(&format!("approve {}", text(&card["id"])));
        (host.until_state(&text(&card["task"]), "completed"), card)
    };
    let (done, _) = propose("run echo 4 >> notes");
    assert!(
        text(&done["answer"]).contains("not pushed, because the repository has no remote"),
        "{done}"
    );
    host.settled("report", 1);

    repo.sh(
        "git init -q --bare ../hub; git remote add origin \"$PWD/../hub\"; git push -q origin main",
    );
    let (_, card) = propose("run echo 5 >> notes");
    assert_eq!(
        json!([card["kind"], card["title"]]),
        json!(["commit", "@one.box wants to commit and push on box"])
    );
    assert!(text(&card["diff"]).contains("+5\n") && text(&card["diff"]).contains("+4\n"), "{card}");
    let branch = text(&a.ok("workspaces")["workspaces"][0]["branch"]);
    assert_eq!(
        repo.sh(&format!(
            "git -C ../hub show {branch}:notes | tail -1; git config branch.{branch}.remote"
        )),
        "5\norigin"
    );
}

#[test]
fn the_chief_chooses_a_worktree_where_there_can_be_one() {
    let (a, host, _repo) = with_project();
    fs::create_dir(host.path("plain")).unwrap();
    host.ok("project add plain plain");
    for (project, count) in [("plain", 0), ("app", 1)] {
        let task = a.use_tool(
            "@chief.box",
            "bedos_start_task",
            json!({ "project": project, "to": "@one", "text": project }),
        );
        host.until_state(&text(&task["id"]), "completed");
        assert_eq!(list(&host.ok("workspaces")["workspaces"]).len(), count);
    }
    let refused = a.data("handoff --project plain --to @one --worktree --wait hello").1;
    assert!(text(&refused["error"]).contains("no git checkout"), "{refused}");
    host.refused("recruit two --worktree", "USAGE");
}

#[test]
fn a_worktree_with_work_in_a_nested_repository_is_not_closed() {
    let (a, _host, _repo) = with_project();
    let nest = "run git init -q lib; git -C lib -c user.name=n -c user.email=e commit -qm Lib --allow-empty";
    let thread = text(&hand(&a, "--to @one --worktree --wait", nest)["thread"]);
    a.refused(&format!("workspace close {thread}"), "CONFLICT");
    a.ok(&format!("exec --in {thread} -- rm -r lib"));
    a.ok(&format!("workspace close {thread}"));
}
