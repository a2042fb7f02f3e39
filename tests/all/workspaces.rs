//! A thread keeps the checkout that was sent to its Bedo.

use std::{fs, path::PathBuf};

use crate::harness::*;

struct Scene {
    laptop: Machine,
    host: Machine,
    repo: Repo,
    thread: String,
    first: Value,
}

impl Scene {
    /// Hands `orders` to the agent `dev`, with a checkout whose file `notes` has nine lines.
    fn after(flags: &str, orders: &str) -> Self {
        let [laptop, host] = fleet(["laptop", "box --mine"]);
        let host = host.with_agent("dev");
        host.reach(&laptop);
        let repo = laptop.repo("app");
        repo.commit("seq 9 > notes; echo .env > .gitignore").sh("echo TOKEN=plum > .env");
        let first =
            laptop.ok(&format!("handoff --to @dev --repo app {flags} --wait {}", quoted(orders)));
        Self { thread: text(&first["thread"]), first, laptop, host, repo }
    }

    fn reply(&self, orders: &str) -> Value {
        self.laptop.until_state(&self.laptop.tell(&self.thread, orders), "completed")
    }

    fn send_again(&self, orders: &str) -> Value {
        self.laptop.ok(&format!(
            "handoff --thread {} --to @dev --repo app --wait {}",
            self.thread,
            quoted(orders)
        ))
    }

    fn workspace(&self, verb: &str) -> Value {
        self.laptop.ok(&format!("workspace {verb} {}", self.thread))
    }

    fn folder(&self) -> PathBuf {
        text(&self.host.journal()[0]["folder"]).into()
    }

    fn notes(&self) -> String {
        self.repo.sh("paste -s -d ' ' notes")
    }
}

#[test]
fn a_reply_goes_on_in_the_same_files_session_and_branch_also_after_a_restart() {
    let mut scene = Scene::after("", "run sed -i s/1/one/ notes");
    scene.host.kill();
    scene.host.start();
    meet(&[&scene.laptop, &scene.host]);
    let second = scene.reply("run sed -i s/one/uno/ notes; echo new > added");
    let Scene { laptop, host, repo, first, thread } = &scene;
    let journal = host.journal();
    assert_eq!(
        json!([journal[1]["folder"], journal[1]["session"], journal[1]["resumed"]]),
        json!([journal[0]["folder"], journal[0]["session"], true])
    );
    assert_eq!(second["branch"], first["branch"]);
    assert_eq!(
        repo.sh(&format!("git rev-parse {}~", text(&first["branch"]))),
        first["changes"]["tip"]
    );
    let own_diff = text(&laptop.ok(&format!("task diff {}", text(&second["id"])))["diff"]);
    assert!(own_diff.contains("-one\n+uno\n"), "{own_diff}");
    assert!(text(&scene.workspace("diff")["diff"]).contains("-1\n+uno\n"));

    let listed = laptop.ok("workspaces")["workspaces"][0].take();
    assert_eq!(
        json!([
            listed["machine"],
            listed["thread"],
            listed["bedo"],
            listed["branch"],
            listed["path"]
        ]),
        json!(["box", thread, "@dev.box", first["branch"], journal[0]["folder"]])
    );
    let check = laptop.ok(&format!("exec --in {thread} -- sh -c 'cat added; echo $BEDO_PORT'"));
    assert_eq!(check["output"], format!("new\n{}\n", listed["port"]));
    assert_eq!(scene.workspace("apply")["files"], json!(["added", "notes"]));
    assert_eq!(scene.notes(), "uno 2 3 4 5 6 7 8 9");
}

#[test]
fn an_apply_takes_in_only_what_is_new() {
    let scene = Scene::after("", "run sed -i s/1/one/ notes");
    let first = text(&scene.first["id"]);
    scene.laptop.ok(&format!("task apply {first}"));
    scene.repo.sh("sed -i s/one/mine/ notes");
    let second = text(&scene.reply("run sed -i s/9/nine/ notes")["id"]);
    scene.laptop.ok(&format!("task apply {second}"));
    assert_eq!(scene.notes(), "mine 2 3 4 5 6 7 8 nine");
    for again in [scene.workspace("apply"), scene.laptop.ok(&format!("task apply {first}"))] {
        assert_eq!(again["files"], json!([]));
    }
    // Changes that the user has thrown away count as not applied.
    scene.repo.sh("git checkout -q .");
    scene.workspace("apply");
    assert_eq!(scene.notes(), "one 2 3 4 5 6 7 8 nine");
}

#[test]
fn sending_again_merges_newer_edits_and_shows_the_agent_a_conflict() {
    let scene = Scene::after("", "run sed -i s/1/one/ notes");
    scene.workspace("apply");
    scene.reply("run sed -i 's/one/uno/; s/5/five/' notes");
    scene.repo.commit("sed -i s/9/nine/ notes");
    let merged = scene.send_again("run cp notes seen");
    assert_eq!(
        fs::read_to_string(scene.folder().join("seen")).unwrap(),
        "uno\n2\n3\n4\nfive\n6\n7\n8\nnine\n"
    );
    assert_eq!((&merged["branch"], &merged["warnings"]), (&scene.first["branch"], &json!([])));

    scene.repo.sh("sed -i s/5/cinq/ notes");
    let collided = scene.send_again("run cp notes seen; sed -i '/^[<=>]/d; /five/d' notes");
    assert!(
        fs::read_to_string(scene.folder().join("seen")).unwrap().contains("five\n=======\ncinq\n")
    );
    assert!(scene.host.prompts()[3].contains(r#"collide with yours in ["notes"]"#));
    assert!(text(&collided["warnings"][0]).contains("collided"), "{collided}");
    assert_eq!(scene.host.journal()[3]["session"], scene.host.journal()[0]["session"]);
    scene.workspace("apply");
    assert_eq!(scene.notes(), "uno 2 3 4 cinq 6 7 8 nine");
}

#[test]
fn a_conflict_in_a_file_that_is_no_text_loses_neither_side() {
    let scene =
        Scene::after("", r"run printf 'a\0' > data; rm notes; mkdir thing; touch thing/inner");
    scene.repo.sh(r"printf 'b\0' > data; echo more >> notes; echo file > thing");
    scene.send_again("say Seen.");
    let read = |name: &str| fs::read_to_string(scene.folder().join(name)).unwrap();
    assert_eq!(
        ["data", "data.sent", "thing/inner", "thing.sent"].map(read),
        ["a\0", "b\0", "", "file\n"]
    );
    assert!(read("notes").ends_with("more\n"));
}

#[test]
fn the_agents_own_commits_survive_later_rounds() {
    let commit = "git -c user.name=n -c user.email=e commit -qam";
    for flags in ["--history", "--no-history"] {
        let scene = Scene::after(flags, "run sed -i s/1/one/ notes");
        scene.reply(&format!("run sed -i s/2/two/ notes; {commit} Second; echo x > loose"));
        let last = scene.reply(&format!("run sed -i s/3/three/ notes; {commit} Third"));
        let subjects = scene.repo.sh(&format!("git log --format=%s {}", text(&last["branch"])));
        assert!(subjects.contains("Second") && subjects.contains("Third"), "{flags}: {subjects}");
        assert_eq!(scene.workspace("apply")["files"], json!(["loose", "notes"]));
        assert_eq!(scene.notes(), "one two three 4 5 6 7 8 9");
    }
}

#[test]
fn a_turn_from_another_machine_comes_back_too_and_closing_loses_nothing() {
    let mut scene = Scene::after("", "run echo 1 > one");
    let (thread, folder) = (scene.thread.clone(), scene.folder());
    scene.host.until_state(&scene.host.tell(&thread, "run echo 2 > two"), "completed");
    scene.laptop.settled("configure", 1);
    assert_eq!(scene.repo.sh(&format!("git show {}:two", text(&scene.first["branch"]))), "2");
    assert_eq!(scene.workspace("apply")["files"], json!(["one", "two"]));

    scene.laptop.tell(&thread, "read gate");
    let gate = scene.host.at_gate();
    scene.laptop.refused(&format!("workspace close {thread}"), "WRONG_STATE");
    drop(gate);
    scene.laptop.settled("turn", 1);

    fs::write(folder.join("three"), "3").unwrap();
    scene.laptop.stop();
    scene.host.ok("config set code.keep 1ms");
    scene.host.ok("tidy");
    assert!(!folder.exists());
    scene.laptop.start();
    meet(&[&scene.laptop, &scene.host]);
    scene.laptop.until_notice(&thread, "Its last changes are saved");
    assert_eq!(scene.workspace("apply")["files"], json!(["three"]));
    scene.host.ok("tidy");
    assert_eq!(scene.laptop.ok("workspaces")["workspaces"], json!([]));
    assert_eq!(files_under(&scene.host.home().join("code/workspaces")), Vec::<PathBuf>::new());
}

#[test]
fn what_has_come_back_can_be_applied_while_the_executor_is_away() {
    let mut scene = Scene::after("", "run echo 1 > one");
    scene.host.stop();
    scene.laptop.until_offline(&scene.host);
    assert_eq!(scene.laptop.ok("workspaces")["out_of_reach"], json!(["box"]));
    let applied = scene.workspace("apply");
    assert!(
        applied["files"] == json!(["one"]) && text(&applied["note"]).contains("out of reach"),
        "{applied}"
    );
    scene.laptop.refused(&format!("workspace close {}", scene.thread), "UNREACHABLE");
}

#[test]
fn an_included_file_enters_no_branch_and_goes_with_the_workspace() {
    let commit = "git add -f .env; git -c user.name=n -c user.email=e commit -qm Leak";
    let scene = Scene::after(
        "--include .env",
        &format!("run wc -c < .env > size; : > .gitignore; {commit}"),
    );
    let branch = text(&scene.first["branch"]);
    assert_eq!(
        scene.repo.sh(&format!("git show {branch}:size; git log --oneline {branch} -- .env")),
        "11"
    );
    assert_eq!(scene.reply("run cat .env | wc -l > size")["changes"]["files"], 2);
    scene.workspace("close");
    assert_eq!(scene.workspace("apply")["files"], json!([".gitignore", "size"]));
    assert!(!scene.folder().exists() && !scene.host.has_on_disk("TOKEN=plum"));

    assert_eq!(scene.repo.sh("git log --all --oneline -- .env"), "");
    scene.repo.sh("git checkout -q .gitignore");
    let ran =
        scene.laptop.ok("exec --machine box --repo app --include .env -- sh -c 'wc -c < .env'");
    assert_eq!(ran["output"], "11\n");
    assert!(!scene.host.has_on_disk("TOKEN=plum"));
    scene.laptop.refused("exec --machine box --repo app --include .evn -- true", "NOT_FOUND");
}

#[test]
fn a_branch_that_the_user_has_checked_out_is_not_moved() {
    let scene = Scene::after("", "run echo 1 > one");
    let branch = text(&scene.first["branch"]);
    scene.repo.sh(&format!("git switch -q {branch}"));
    let second = scene.reply("run echo 2 > two");
    assert_ne!(second["branch"], branch);
    assert_eq!(
        scene.repo.sh("git status --porcelain; git rev-parse HEAD"),
        scene.first["changes"]["tip"]
    );
}

#[test]
fn tidy_deletes_only_the_branches_that_were_applied_or_merged() {
    let [a] = fleet(["a"]);
    let repo = a.repo("app");
    repo.commit("touch base");
    let [applied, merged, open] = ["applied", "merged", "open"]
        .map(|name| a.ok(&format!("exec --machine a --repo app -- touch {name}")));
    a.ok(&format!("task apply {}", text(&applied["id"])));
    repo.sh(&format!("git branch mine; git merge -q {}", text(&merged["branch"])));
    assert_eq!(list(&a.ok("tidy --branches")["branches"]).len(), 2);
    assert_eq!(
        repo.sh("git branch --format='%(refname:short)'"),
        format!("{}\nmain\nmine", text(&open["branch"]))
    );
}

#[test]
fn chat_sends_a_file_and_shows_and_takes_in_the_work() {
    let scene = Scene::after("", "run echo 1 > one\nsay Written.");
    fs::write(scene.laptop.path("my notes"), "x").unwrap();
    let lines = b"/steps\n/workspace\n/workspace diff\n/workspace apply\n/usage\n/attach 'my notes' here's more\n";
    let ran = scene.laptop.feed(&format!("chat {}", scene.thread), lines);
    for words in [
        "     | Written.",
        &text(&scene.first["branch"]),
        "+++ b/one",
        "Changed in",
        "TOKENS",
        "[my notes, 1 B",
    ] {
        assert!(ran.text().contains(words), "{words}: {ran:?}");
    }
    assert!(scene.host.prompts()[1].contains("here's more"));
    let proposed = scene.reply(&format!("tool bedos_commit {}", json!({ "message": "No" })));
    assert!(text(&proposed["answer"]).contains("goes back as a branch by itself"), "{proposed}");
}

#[test]
fn applying_again_brings_back_a_file_that_was_undone_and_keeps_later_edits() {
    let scene = Scene::after("", "run sed -i s/1/one/ notes; echo new > added");
    scene.workspace("apply");
    scene.repo.sh("rm added; sed -i s/one/mine/ notes");
    assert_eq!(scene.workspace("apply")["files"], json!(["added"]));
    assert_eq!(scene.notes(), "mine 2 3 4 5 6 7 8 9");
}

#[test]
fn a_conflict_that_the_agent_left_unresolved_is_not_applied() {
    let scene = Scene::after("", "run sed -i s/1/one/ notes");
    scene.repo.sh("sed -i s/1/uno/ notes");
    scene.send_again("say Later.");
    let before = scene.repo.state();
    scene.laptop.refused(&format!("workspace apply {}", scene.thread), "CONFLICT");
    assert_eq!(scene.repo.state(), before);
    scene.reply("run echo both > notes");
    scene.workspace("apply");
    assert_eq!(scene.notes(), "both");
}

#[test]
fn a_stash_that_does_not_come_back_is_named_in_any_round() {
    let scene = Scene::after("", "run echo 1 > one");
    let second = scene.reply("run echo 10 >> notes; git -c user.name=n -c user.email=e stash -q");
    assert!(second["warnings"].to_string().contains("refs/stash"), "{second}");
}
