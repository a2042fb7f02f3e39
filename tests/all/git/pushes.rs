//! Where a commit card pushes, and in which checkouts it works.

use super::*;

/// Proposes a commit of every change, and approves it. Gives the outcome.
fn commit(machine: &Machine, repo: &Repo) -> String {
    let id =
        machine.id(&format!("commit -m Change --repo {}", quoted(&repo.top.to_string_lossy())));
    machine.ok(&format!("approve {id}"));
    text(&machine.until_state(&id, "completed")["answer"])
}

#[test]
fn a_card_pushes_where_git_would_and_otherwise_to_the_branchs_own_name() {
    let [a] = fleet(["a"]);
    let repo = a.repo("shop");
    repo.commit("touch one");
    repo.sh("for name in origin fork; do
        git clone -q --bare . ../$name; git remote add $name ../$name; git fetch -q $name
    done");
    for (branch, setting, remote, target) in [
        ("plain", "push.default simple", "origin", "refs/heads/plain"),
        ("a", "branch.a.pushRemote fork", "fork", "refs/heads/a"),
        ("b", "remote.pushDefault fork", "fork", "refs/heads/b"),
        ("c", "remote.origin.push 'refs/heads/*:refs/heads/ann/*'", "origin", "refs/heads/ann/c"),
        ("d", "remote.origin.push HEAD:refs/for/main", "origin", "refs/for/main"),
        ("e", "push.default upstream", "origin", "refs/heads/main"),
    ] {
        repo.sh(&format!(
            "git checkout -qb {branch} origin/main; git config {setting}; touch {branch}"
        ));
        let said = commit(&a, &repo);
        let holders = "for name in origin fork; do git -C ../$name for-each-ref \
            --points-at $(git rev-parse HEAD) --format=\"$name %(refname)\"; done";
        assert_eq!(repo.sh(holders), format!("{remote} {target}"), "{setting}: {said}");
        repo.sh(&format!("git config --unset {}", setting.split(' ').next().unwrap()));
    }

    repo.sh("git checkout -q --no-track -b new; git config push.autoSetupRemote true; touch new");
    assert!(commit(&a, &repo).contains("pushed it to origin/new"));
    repo.sh("git checkout -qb later origin/main");
    repo.commit("touch later");
    let id = a.id("push --repo shop");
    a.ok(&format!("approve {id}"));
    assert!(text(&a.until_state(&id, "completed")["answer"]).contains("to origin/later"));
}

#[test]
fn a_checkouts_path_may_hold_any_character() {
    let [a] = fleet(["a"]);
    let repo = a.repo("cafe\u{301} \"a:b\" \\");
    repo.commit("touch one").sh("touch two");
    commit(&a, &repo);
    assert_eq!(repo.sh("git show --format= --name-only"), "two");
}

/// Leaves `side` with a change to `one` that collides with that of `main`.
const DIVERGE: &str = "echo 1 > one; git add one; git commit -qm One
    git checkout -qb side; echo 2 > one; git commit -qam Two
    git checkout -q main; echo 3 > one; git commit -qam Three";

#[test]
fn a_conflict_from_a_stash_is_never_committed() {
    let [a] = fleet(["a"]);
    let repo = a.repo("shop");
    repo.sh(&format!(
        "{DIVERGE}; echo 4 > one; git stash -q; git checkout -q side; ! git stash pop"
    ));
    assert!(a.refused("commit --repo shop -m Markers", "WRONG_STATE").contains("conflict in one"));
}

#[test]
fn a_cherry_pick_or_a_revert_is_seen_in_a_reftable_repository() {
    let [a] = fleet(["a"]);
    let repo = a.repo("");
    if repo.sh("git init -q --ref-format=reftable shop || echo unknown") == "unknown" {
        eprintln!("skipped: a reftable repository needs git 2.45 or later");
        return;
    }
    let repo = a.folder_as_repo("shop");
    repo.sh(DIVERGE);
    for verb in ["cherry-pick", "revert"] {
        repo.sh(&format!("git {verb} side || git add one"));
        assert!(a.refused("commit --repo shop -m Markers", "WRONG_STATE").contains(verb));
        repo.sh(&format!("git {verb} --abort"));
    }
    repo.sh("touch two");
    commit(&a, &repo);
    assert_eq!(a.ok("exec --repo shop -- touch three")["changes"]["files"], 1);
}
