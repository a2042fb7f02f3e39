//! Each way that a commit card and a push card can go.

use crate::harness::*;

/// A Bedo in a checkout with edits, its remote, and a colleague's clone.
struct Shop {
    a: Machine,
    repo: Repo,
    theirs: Repo,
}

impl Shop {
    fn new() -> Self {
        let a = Machine::found("a").0.with_agent("dev");
        let repo = a.repo("shop");
        repo.commit("seq 9 > fix; seq 9 > mine; seq 9 > other");
        repo.sh("git clone -q --bare . ../remote; git clone -q ../remote ../theirs; \
            git remote add origin ../remote; git push -qu origin main");
        repo.sh("echo fixed >> fix; echo added > '*new'; echo staged >> mine; git add mine; \
            echo unstaged >> mine");
        a.ok("project add shop shop");
        a.ok("recruit dev --project shop");
        Self { theirs: a.folder_as_repo("theirs"), a, repo }
    }

    fn propose(&self, arguments: Value) -> String {
        let task = self.a.use_tool("@dev", "bedos_commit", arguments);
        assert_eq!(task["state"], "waiting", "{task}");
        text(&task["id"])
    }

    fn propose_commit(&self) -> String {
        self.propose(json!({ "message": "Fix it", "files": ["fix", "*new"] }))
    }

    /// Gives what the thread was told, which the Bedo must have heard too.
    fn answer(&self, verb: &str, id: &str) -> String {
        let reports = self
            .a
            .journal()
            .iter()
            .filter(|turn| text(&turn["prompt"]).contains("Report on task"))
            .count();
        self.a.ok(&format!("{verb} {id}"));
        self.a.settled("report", reports + 1);
        let task = self.a.ok(&format!("task show {id}"));
        let said =
            task["answer"].as_str().or(task["error"].as_str()).unwrap().trim_end().to_owned();
        self.a.until_notice("@dev", &said);
        assert!(self.a.prompts().last().unwrap().contains(&said));
        said
    }

    fn hook(&self, name: &str, script: &str) {
        self.repo.sh(&format!(
            "printf '#!/bin/sh\\n%s\\n' {} > .git/hooks/{name}; chmod +x .git/hooks/{name}",
            quoted(script)
        ));
    }

    fn remote_log(&self) -> String {
        self.repo.sh("git -C ../remote log --format=%s")
    }

    /// Answers a new card after `meanwhile`, and checks that the answer changed nothing.
    fn comes_to_nothing(&self, meanwhile: &str, verb: &str, cause: &str) {
        let id = self.propose_commit();
        self.repo.sh(meanwhile);
        let before = (self.repo.state(), self.remote_log());
        let said = self.answer(verb, &id);
        assert!(said.contains(cause), "{said}");
        assert_eq!((self.repo.state(), self.remote_log()), before);
    }
}

#[test]
fn exactly_the_shown_files_are_committed_with_hooks_rebased_and_pushed() {
    let shop = Shop::new();
    shop.hook("commit-msg", "echo 'Checked: yes' >> $1");
    shop.theirs.commit("echo theirs >> other").sh("git push -q");
    let before = shop.repo.state();
    let id = shop.propose_commit();
    let card = shop.a.ok("approvals")["cards"][0].take();
    for shown in
        ["commit 'Fix it'", "branch main", "origin/main at ../remote", "file A *new, file M fix)"]
    {
        assert!(text(&card["summary"]).contains(shown), "{card}");
    }
    assert_eq!((&card["needs"], shop.repo.state()), (&json!("configure"), before));

    let said = shop.answer("approve", &id);
    assert_eq!(
        said,
        format!(
            "Committed {} on main, rebased, and pushed it to origin/main.",
            shop.repo.sh("git rev-parse --short=10 HEAD")
        )
    );
    assert_eq!(shop.remote_log(), "Fix it Checked: yes\nwork\nwork");
    assert_eq!(
        shop.repo.sh(
            "git show --format= --name-only; git status --porcelain --branch; tail -n 1 other; \
             git fsck --no-dangling"
        ),
        "*new\nfix\n## main...origin/main\nMM mine\ntheirs"
    );
}

#[test]
fn a_no_a_later_edit_or_a_failing_hook_changes_nothing() {
    let shop = Shop::new();
    shop.comes_to_nothing("", "deny", "denied");
    shop.comes_to_nothing("echo later >> fix", "approve", "the files changed");
    shop.comes_to_nothing("git commit -qm mine", "approve", "the branch moved");
    for (hook, script, cause) in [
        ("pre-commit", "echo lint failed; exit 1", "lint failed"),
        ("pre-commit", "git add mine", "did not show: mine"),
        ("pre-push", "echo tests failed; exit 1", "tests failed"),
    ] {
        shop.hook(hook, script);
        shop.comes_to_nothing("", "approve", cause);
        shop.repo.sh(&format!("rm .git/hooks/{hook}"));
    }
    shop.comes_to_nothing("git remote set-url origin ../theirs", "approve", "the remote changed");
}

#[test]
fn a_conflict_leaves_the_checkout_as_it_was() {
    for (file, cause) in
        [("fix", "conflict with origin/main in fix"), ("mine", "conflict with uncommitted edits")]
    {
        let shop = Shop::new();
        shop.theirs.commit(&format!("echo theirs >> {file}")).sh("git push -q");
        shop.comes_to_nothing("", "approve", cause);
    }
}

#[test]
fn a_hook_that_hangs_ends_with_its_task_and_cannot_answer_cards() {
    let shop = Shop::new();
    let tried = shop.a.path("tried");
    shop.hook(
        "pre-push",
        &format!(
            "{BEDO} --json invite > {}; cat {}",
            tried.display(),
            shop.a.path("gate").display()
        ),
    );
    let (before, id) = (shop.repo.state(), shop.propose_commit());
    shop.a.ok(&format!("approve {id}"));
    let _gate = shop.a.at_gate();
    assert_eq!(shop.a.ok(&format!("task cancel {id}"))["state"], "cancelled");
    assert_eq!(shop.repo.state(), before);
    assert!(std::fs::read_to_string(tried).unwrap().contains("AGENT_FORBIDDEN"));
}

#[test]
fn a_commit_stays_when_the_remote_is_away_and_a_push_card_pushes_exactly_what_it_showed() {
    let shop = Shop::new();
    let id = shop.propose_commit();
    shop.repo.sh("mv ../remote ../away");
    assert!(shop.answer("approve", &id).contains("but the push to origin/main failed"));
    shop.repo.sh("mv ../away ../remote");

    let id = shop.propose(json!({}));
    let summary = text(&shop.a.ok("approvals")["cards"][0]["summary"]);
    assert!(summary.contains("Fix it") && summary.contains("file M fix"), "{summary}");
    shop.repo.sh("git commit -qm later");
    assert!(shop.answer("approve", &id).starts_with("Pushed"));
    assert_eq!(shop.remote_log(), "Fix it\nwork");

    shop.theirs.sh("git pull -q");
    shop.theirs.commit("touch theirs").sh("git push -q");
    assert!(shop.answer("approve", &shop.propose(json!({}))).contains("rejected"));
    assert_eq!(shop.remote_log(), "work\nFix it\nwork");
}

#[test]
fn the_command_line_proposes_too_also_a_first_commit() {
    let [a] = fleet(["a"]);
    let repo = a.repo("new");
    a.refused("commit --repo new -m Start", "WRONG_STATE");
    repo.sh("echo 1 > one");
    let id = a.id("commit --repo new -m Start");
    assert_eq!(a.id("commit --repo new -m Start"), id);
    a.ok(&format!("approve {id}"));
    assert!(text(&a.until_state(&id, "completed")["answer"]).contains("not pushed"));
    assert_eq!(repo.sh("git log --format=%s; git status --porcelain"), "Start");
    assert!(a.refused("push --repo new", "WRONG_STATE").contains("no remote"));
}

#[test]
fn what_the_user_does_while_a_hook_runs_is_neither_undone_nor_pushed() {
    for meanwhile in ["git commit -qnam private", "git checkout -qb other; git commit -qnm private"]
    {
        let shop = Shop::new();
        shop.hook("pre-commit", &format!("cat {}", shop.a.path("gate").display()));
        let id = shop.propose_commit();
        shop.a.ok(&format!("approve {id}"));
        let gate = shop.a.at_gate();
        shop.repo.sh(meanwhile);
        let before = shop.repo.state();
        drop(gate);
        shop.a.until_state(&id, "failed");
        assert_eq!((shop.repo.state(), shop.remote_log()), (before, "work".to_owned()));
    }
}

#[test]
fn a_remote_cannot_replace_an_ignored_file_or_get_back_what_it_dropped() {
    let shop = Shop::new();
    shop.theirs.commit("echo theirs > .env").sh("git push -q");
    shop.comes_to_nothing(
        "echo .env >> .git/info/exclude; echo mine > .env",
        "approve",
        "would replace .env",
    );
    shop.repo.sh("git commit -qm leak; git push -qf");
    shop.theirs.sh("git push -qf origin HEAD~:main");
    shop.comes_to_nothing("", "approve", "was rewritten");
}
