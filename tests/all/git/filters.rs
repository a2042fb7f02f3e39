//! A branch holds what the user's git would have stored, although raw files travel.

use super::*;
use crate::code::send;

/// Stands in for git-crypt. Its command is a file of the checkout.
const ENCRYPT: &str = "echo 'tr a-z n-za-m' > rot13; echo '*.key filter=crypt' > .gitattributes
    git config filter.crypt.clean 'sh ./rot13'; git config filter.crypt.smudge 'sh ./rot13'";

fn assert_nowhere_in_git(repo: &Repo, word: &str) {
    repo.sh("git fsck --no-dangling");
    let objects = repo.sh("git cat-file --batch-all-objects --batch");
    assert!(!objects.contains(word), "the repository holds `{word}`");
}

#[test]
fn a_filtered_file_is_sent_with_a_warning_and_never_stored_raw() {
    let (a, _executor, repo) =
        shop(&format!("{ENCRYPT}; echo secret > a.key; echo secret > b.key"));
    let ran = a.run("exec --machine box --repo shop --detach -- true");
    assert!(ran.stderr.contains("`crypt`") && ran.stderr.contains("read a.key, b.key"), "{ran:?}");

    let work = format!("cat a.key; echo secret two >> a.key; {COMMIT} Two; echo secret > c.key");
    let task = send(&a, &repo, "", &work);
    let (branch, commands) = (text(&task["branch"]), &task["changes"]["commands"]);
    assert_eq!(task["output"], "secret\n");
    assert_nowhere_in_git(&repo, "secret");
    assert_eq!(
        repo.sh(&format!(
            "git show {branch}:a.key {branch}:c.key; git log --format=%an:%s {branch}~"
        )),
        "frperg\nfrperg gjb\nfrperg\nAnn:Two\nTester:work"
    );
    assert_eq!(repo.sh(&format!("{} --name-only", text(&commands[0]))), "a.key\nc.key");
    assert_eq!(repo.sh(&format!("{} -q; cat c.key", text(&commands[2]))), "secret");

    repo.sh("echo secret edit >> b.key");
    let task = send(&a, &repo, "", "sed -i 1d b.key");
    assert_eq!(apply(&a, &task), json!(["b.key"]));
    assert_eq!(
        repo.sh(&format!("cat b.key; git show {}~:b.key", text(&task["branch"]))),
        "secret edit\nfrperg\nfrperg rqvg"
    );
    assert_nowhere_in_git(&repo, "secret");
}

#[test]
fn the_filter_is_the_users_own_and_holds_whatever_is_checked_out_by_then() {
    let (a, mut executor, repo) = shop(&format!("{ENCRYPT}; echo secret > a.key"));
    executor.stop();
    let work = "echo 'echo replaced' > rot13; echo secret > new.key";
    let id = text(&send(&a, &repo, "--detach", work)["id"]);
    repo.sh("git checkout -qb plain; git rm -q .gitattributes a.key; git commit -qm Plain");
    executor.start();
    let branch = text(&a.until_state(&id, "completed")["branch"]);
    assert_eq!(repo.sh(&format!("git show {branch}:new.key")), "frperg");
}

#[test]
fn an_ignored_attributes_file_counts() {
    let (a, _executor, repo) =
        shop(&format!("{ENCRYPT}; echo .gitattributes > .gitignore; echo secret > a.key"));
    assert_eq!(send(&a, &repo, "", "echo secret two > a.key")["state"], "completed");
    assert_nowhere_in_git(&repo, "secret");
}

#[test]
fn a_filter_that_fails_costs_only_the_branch() {
    let (a, _executor, repo) = shop(&format!("{ENCRYPT}; echo secret > a.key"));
    repo.sh("git config filter.crypt.clean false");
    let task = send(&a, &repo, "", "echo secret two > a.key");
    assert_falls_short(&task, "no branch could be made");
    assert!(!task.to_string().contains("BEDO_CHECKOUT"), "{task}");
    assert_eq!(task["branch"], Value::Null);
    assert_nowhere_in_git(&repo, "secret");
    assert_eq!(apply(&a, &task), json!(["a.key"]));
}

#[test]
fn line_ends_are_stored_as_git_would() {
    let (a, _executor, repo) = shop("printf 'old\\r\\n' > legacy");
    repo.sh("git config core.autocrlf true");
    repo.commit("printf 'a\\r\\n' > edited; printf 'b\\r\\n' > untouched");
    let task = send(&a, &repo, "", "printf 'more\\r\\n' | tee -a edited legacy");
    assert_eq!(
        repo.sh(&format!("git diff --numstat HEAD {}", text(&task["branch"]))),
        "1\t0\tedited\n1\t0\tlegacy"
    );
    apply(&a, &task);
    assert_eq!(repo.sh("tr '\\r' R < edited"), "aR\nmoreR");
}

#[test]
fn a_submodule_stays_one_and_its_changes_come_by_apply() {
    let [a, _executor] = fleet(["a", "box"]);
    a.repo("library").commit("echo secret > lib");
    let repo = a.repo("shop");
    repo.commit("git submodule -q add ../library vendor");
    repo.sh(&format!("cd vendor; {ENCRYPT}; echo secret > a.key"));
    let task = send(&a, &repo, "", "echo more >> vendor/lib; touch new");
    assert_warns(&task, "can read vendor/a.key");
    assert_warns(&task, "only `bedo task apply` brings those to vendor/lib");
    assert_eq!(repo.sh(&format!("git diff --name-only HEAD {}", text(&task["branch"]))), "new");
    assert_nowhere_in_git(&repo, "secret");
    assert_eq!(apply(&a, &task), json!(["new", "vendor/lib"]));
}

#[test]
fn a_workflow_goes_on_from_the_raw_files_and_pushes_the_stored_ones() {
    let (a, executor, repo) = shop(&format!("{ENCRYPT}; echo secret > a.key"));
    repo.sh(
        "git init -q --bare ../origin; git remote add origin ../origin; git push -qu origin main",
    );
    executor.ok("recruit dev -- sh -c 'cat >/dev/null; echo secret >> a.key; echo Done.'");
    executor.reach(&a);
    let check = quoted("check=test $(grep -c secret a.key) = 3");
    let id =
        a.id(&format!("workflow start fix-ci --param {check} --param bedo=dev --param repo=shop"));
    let held = a.data(&format!("workflow wait {id}")).1;
    a.ok(&format!("approve {}", text(&row(&held["steps"], "key", "push")["task"])));
    a.until(&format!("workflow show {id}"), |workflow| workflow["state"] == "completed");
    assert_eq!(repo.sh("git -C ../origin show main:a.key"), "frperg\nfrperg\nfrperg");
    assert_nowhere_in_git(&repo, "secret");
}

#[test]
fn a_copy_of_a_filtered_file_under_a_name_with_no_filter_is_warned_of() {
    let (a, _executor, repo) = shop(&format!("{ENCRYPT}; echo secret > a.key"));
    let work = "cp a.key b.key; mv a.key a.bak; echo other > notes";
    let ran = a.run(&format!("exec --machine box --repo shop -- sh -c {}", quoted(work)));
    assert!(ran.stderr.contains("a filtered file in a.bak, which"), "{ran:?}");
    assert_eq!(ran.stderr.matches("`crypt`").count(), 1, "{ran:?}");
    assert_eq!(repo.sh("git show $(git branch --list 'bedo/*'):b.key"), "frperg");
}

#[test]
fn a_change_that_a_filter_does_not_store_is_named() {
    let by_name =
        "echo 's filter=up' > .gitattributes; git config filter.up.clean 'tr a-z A-Z < %f'";
    let (a, _executor, repo) = shop(&format!("{by_name}; echo old > s"));
    let task = send(&a, &repo, "", "echo new > s");
    assert_warns(&task, "stores no change to s,");
    assert_eq!(apply(&a, &task), json!(["s"]));
    assert_eq!(repo.sh("cat s"), "new");
}

#[test]
fn a_setting_gives_back_branches_that_hold_the_files_as_they_are_on_disk() {
    let (a, _executor, repo) = shop(&format!("{ENCRYPT}; echo secret > a.key"));
    repo.sh("git config bedo.filterBranches false");
    let task = send(&a, &repo, "", "echo more >> a.key");
    assert_eq!(repo.sh(&format!("git show {}:a.key", text(&task["branch"]))), "secret\nmore");
    assert_eq!(apply(&a, &task), json!(["a.key"]));
}
