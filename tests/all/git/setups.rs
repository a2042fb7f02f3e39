//! Git's version and settings, and what is counted and checked by git's rules.

use super::*;
use crate::code::send;

#[test]
fn modes_come_from_the_index_where_git_does_not_trust_the_disk() {
    let (a, _executor, repo) = shop("touch plain tool; chmod +x tool; ln -s plain link");
    repo.sh("chmod +x plain; chmod -x tool; rm link; printf plain > link; touch new; chmod +x new");
    let look = "find . -name .git -prune -o -type l -printf '%f link\\n' -o -type f -perm -u+x \
        -print | sort";
    assert_eq!(send(&a, &repo, "", look)["output"], "./new\n./plain\n");

    repo.sh("git config core.filemode false; git config core.symlinks false");
    let task =
        send(&a, &repo, "", &format!("{look}; echo 1 > plain; ln -sf tool link; cp tool copy"));
    assert_eq!(task["output"], "./tool\nlink link\n");
    assert_eq!(repo.sh(&format!("git diff --name-only HEAD {}~", text(&task["branch"]))), "new");
    assert_eq!(apply(&a, &task), json!(["copy", "link", "plain"]));
    assert_eq!(repo.sh("test ! -L link; cat link"), "tool");
    assert_eq!(apply(&a, &task), json!([]));
}

#[test]
fn changes_are_counted_as_git_counts_them() {
    let (a, _executor, repo) = shop("seq 50 > old; echo 1 > one");
    let changes = send(&a, &repo, "", "mv old new; echo 51 >> new; echo 2 > one")["changes"].take();
    assert_eq!(
        repo.sh(&format!("{} --shortstat", text(&changes["commands"][0]))),
        " 2 files changed, 2 insertions(+), 1 deletion(-)"
    );
    assert_eq!([&changes["files"], &changes["added"], &changes["removed"]], [2, 2, 1]);
}

#[test]
fn a_git_that_is_too_old_is_refused_by_name_and_doctor_reports_it() {
    let (a, mut executor, repo) = shop("touch one");
    let old = executor.repo("old");
    let script = format!(
        "#!/bin/sh\ncase \"$*\" in *version) echo git version 2.34.1;; *) exec {} \"$@\";; esac",
        old.sh("command -v git")
    );
    old.sh(&format!("echo {} > git; chmod +x git", quoted(&script)));
    executor.stop();
    let path = format!("{}:{}", old.top.display(), std::env::var("PATH").unwrap());
    executor.start_with(&[("PATH", &path)]);

    for line in ["exec --repo old -- true", "commit --repo old -m Start"] {
        let why = executor.refused(line, "GIT_FAILED");
        assert!(why.contains("git 2.34 is too old") && why.contains("2.38"), "{why}");
    }
    assert!(text(&send(&a, &repo, "", "true")["error"]).contains("git 2.34 is too old"));
    let finding = || row(&executor.ok("doctor")["findings"], "subject", "version");
    assert!(text(&finding()["message"]).contains("git 2.34 is too old"));

    old.sh("rm git");
    assert_eq!(finding(), Value::Null);
    assert_eq!(send(&a, &repo, "", "true")["state"], "completed");
}

#[test]
fn a_hook_goes_into_a_shared_folder_only_when_that_is_asked_for() {
    let [a] = fleet(["a"]);
    let repo = a.repo("shop");
    repo.commit("touch one");
    let hook = |flags: &str| {
        let home = a.home();
        repo.sh(&format!("{BEDO} --home {} reservations hook {flags} 2>&1 || true", home.display()))
    };
    for setting in ["--global core.hooksPath '~/hooks'", "core.hooksPath ../hooks"] {
        repo.sh(&format!("git config {setting}"));
        assert!(hook("").contains("not this repository's alone"), "{setting}");
        assert!(!a.path("hooks/pre-commit").exists());
        assert!(hook("--shared").starts_with("Commits in every repository"));
        assert!(a.path("hooks/pre-commit").exists());
        assert!(hook("--undo").starts_with("Commits in every repository"));
    }
    repo.sh("git config --unset core.hooksPath; git config --global core.hooksPath .githooks");
    assert!(hook("").starts_with("Commits here"));
    assert!(repo.top.join(".githooks/pre-commit").exists());
}

#[test]
fn a_review_with_a_bad_base_is_refused_before_any_step() {
    let (a, executor, repo) = shop("touch one");
    repo.sh("git branch apart $(git commit-tree -m Apart HEAD^{tree})");
    executor.ok("recruit dev -- cat");
    executor.reach(&a);
    let params = ["reviewer=dev", "author=dev", "prompt=Work", "repo=shop"];
    let start = format!("workflow start review --param {}", params.join(" --param "));
    for (base, cause) in
        [("mian", "no branch or commit"), ("--all", "no branch or commit"), ("apart", "no history")]
    {
        let why = a.refused(&format!("{start} --param base={base}"), "INVALID_INPUT");
        assert!(why.contains(&format!("`{base}`")) && why.contains(cause), "{why}");
    }
    assert_eq!(a.ok("workflows")["workflows"], json!([]));
}
