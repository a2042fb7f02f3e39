//! With history, git looks on the executor as it does at home.

use crate::harness::*;

const LOOK: &str = "git describe --dirty --tags; git describe; git status --porcelain --branch; \
    git log --format='%H %D'; git diff; git diff --cached";

fn tagged(machine: &Machine) -> Repo {
    let repo = machine.repo("app");
    repo.commit("seq 3 > notes; head -c 300000 /dev/urandom > old").sh("git tag -a v1.0 -m first");
    repo.commit("rm old; echo 4 >> notes").sh("git tag light; git init -q --bare ../hub; \
         git remote add origin ../hub; git push -qu origin main");
    repo.commit("echo 5 >> notes");
    repo
}

/// Checks that git says the same on both machines, and gives the task.
fn looks_alike(asker: &Machine, repo: &Repo, script: &str) -> Value {
    let line = format!(
        "exec --machine box --repo {} --history -- sh -c {}",
        repo.top.display(),
        quoted(script)
    );
    let task = asker.ok(&line);
    assert_eq!(text(&task["output"]).trim_end(), repo.sh(script));
    assert_eq!((&task["changes"], &task["warnings"]), (&Value::Null, &json!([])));
    task
}

#[test]
fn tags_refs_and_uncommitted_edits_are_as_at_home_and_only_what_is_missing_travels() {
    let [a, _host] = fleet(["a", "box"]);
    let repo = tagged(&a);
    // An earlier snapshot without history must not cut the history short.
    a.ok("exec --machine box --repo app -- true");
    assert!(looks_alike(&a, &repo, LOOK)["sent_bytes"].as_u64() > Some(300_000));
    repo.sh(
        "git branch -qm topic; echo staged >> notes; git add notes; echo loose >> notes; touch new",
    );
    assert!(repo.sh(LOOK).contains("-dirty"));
    assert!(looks_alike(&a, &repo, LOOK)["sent_bytes"].as_u64() < Some(5000));
    repo.sh("git commit -qam next; git switch -q --detach; git branch -qD topic");
    looks_alike(&a, &repo, LOOK);
}

#[test]
fn converted_files_and_shallow_clones_look_alike_too() {
    let [a, _host] = fleet(["a", "box"]);
    let repo = tagged(&a);
    repo.commit("echo 'notes eol=crlf' > .gitattributes")
        .sh("rm notes; git checkout -q notes; git clone -q --depth 2 \"file://$PWD\" ../shallow");
    looks_alike(&a, &repo, LOOK);
    let (shallow, log) =
        (a.folder_as_repo("shallow"), "git log --format=%H; git rev-parse --is-shallow-repository");
    looks_alike(&a, &shallow, log);
    shallow.sh("git fetch -q --unshallow");
    looks_alike(&a, &shallow, log);
}

#[test]
fn a_commit_on_top_of_uncommitted_edits_comes_back() {
    let [a, _host] = fleet(["a", "box"]);
    let repo = tagged(&a);
    repo.sh("echo mine >> notes");
    let work = "touch theirs; git add theirs; git -c user.name=n -c user.email=e commit -qm Theirs";
    let task = a.ok(&format!("exec --machine box --repo app --history -- sh -c {}", quoted(work)));
    assert!(repo.sh(&format!("git log --format=%s {}", text(&task["branch"]))).contains("Theirs"));
    assert_eq!(a.ok(&format!("task apply {}", text(&task["id"])))["files"], json!(["theirs"]));
}

#[test]
fn history_goes_by_default_only_to_ones_own_agent_and_otherwise_one_line_says_so() {
    let [a, own, other] = fleet(["a", "own --mine", "other"]);
    let (own, other) = (own.with_agent("dev"), other.with_agent("dev"));
    own.ok("recruit script -- sh");
    [&own, &other].iter().for_each(|machine| machine.reach(&a));
    tagged(&a);
    let has_history = |to: &str, flags: &str| {
        let order = if to == "@script" {
            "git describe > described"
        } else {
            "run git describe > described"
        };
        let task = a.data(&format!("handoff --to {to} --repo app {flags} --wait '{order}'")).1;
        let has_history = task["changes"]["added"] == 1;
        let is_told =
            list(&task["warnings"]).iter().filter(|it| text(it).contains("tags stay here")).count();
        assert_eq!(is_told, usize::from(!has_history), "{task}");
        has_history
    };
    assert!(has_history("@dev.own", ""));
    assert!(
        !has_history("@dev.own", "--no-history")
            && !has_history("@script", "")
            && !has_history("@dev.other", "")
    );
    a.ok("config set code.history true");
    assert!(has_history("@dev.other", ""));
    a.ok("config set code.history false");
    assert!(!has_history("@dev.own", "") && has_history("@dev.own", "--history"));
}
