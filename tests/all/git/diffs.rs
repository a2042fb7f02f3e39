//! Patches, statistics and merges, which the node works out in its own process.

use std::fs;

use super::*;
use crate::code::send;

const FORMATS: [&str; 2] = ["sha1", "sha256"];

/// A repository named after its hash function, with one commit by `script`.
fn repo_in(format: &str, asker: &Machine, script: &str) -> Repo {
    let repo = asker.repo(format);
    repo.sh(&format!("rm -r .git; git init -q --object-format={format}"));
    repo.commit(script);
    repo
}

fn diff(asker: &Machine, task: &Value) -> Value {
    let mut reply = asker.call("task.diff", task["id"].clone());
    assert!(reply["ok"].is_object(), "{reply:#}");
    reply["ok"].take()
}

fn counts(task: &Value) -> [&Value; 3] {
    ["files", "added", "removed"].map(|field| &task["changes"][field])
}

#[test]
fn a_patch_is_the_one_that_git_prints_whatever_the_users_settings_are() {
    let [a, _executor] = fleet(["a", "box"]);
    let files = "seq 30 > edited; seq 100 130 > alt; echo x > gone; echo y > tool; touch 'a\\b'";
    let work = "sed -i s/^9$/nine/ edited; mv alt größe; rm gone; chmod +x tool; ln -s tool link; \
        printf 'no end' > new; printf 'a\\0b' > bild.ä; echo 1 > 'a\\b'";
    for format in FORMATS {
        let repo = repo_in(format, &a, files);
        let task = send(&a, &repo, "", work);
        let branch = text(&task["branch"]);
        let by_git = repo.sh(&format!("git -c core.quotePath=false diff HEAD {branch}")) + "\n";
        assert_eq!(counts(&task), [8, 4, 2], "{task:#}");

        repo.sh("git config --global diff.noprefix true; git config --global core.abbrev 12
            mkdir -p ~/.config/git; echo '* -diff' > ~/.config/git/attributes");
        assert_eq!(diff(&a, &task), json!({ "patch": by_git, "clipped": false }), "{format}");
        // Once the node's own repository has gone, the patch is made from the branch.
        fs::remove_dir_all(a.home().join("code/sources")).unwrap();
        assert_eq!(diff(&a, &task)["patch"], by_git, "{format}");
        fs::remove_dir_all(a.path(".config/git")).unwrap();
    }
}

#[test]
fn a_long_patch_is_cut_and_a_file_that_became_a_link_counts_once() {
    let (a, _executor, repo) = shop("echo 1 > one");
    let task = send(&a, &repo, "", "seq 300000 > long; ln -sf long one");
    assert_eq!(counts(&task), [2, 300_001, 1]);
    let diff = diff(&a, &task);
    let patch = text(&diff["patch"]);
    assert!(((1 << 20) - 16..=1 << 20).contains(&patch.len()) && diff["clipped"] == true);
    assert!(patch.contains("diff --git a/one b/one\n"), "the file after the long one is missing");
}

#[test]
fn large_files_are_counted_shown_and_merged_without_being_loaded() {
    let (a, _executor, repo) =
        shop("yes | head -c 70M > moved; yes n | head -c 70M > edited; seq 50 > old; touch mine");
    let before = a.peak_memory();
    let work = "mv moved there; echo end >> edited; yes ok | head -c 70M > added; \
        mv old new; echo 51 >> new";
    let task = send(&a, &repo, "", work);
    assert_eq!(counts(&task), [4, 1, 0], "{task:#}");
    assert!(text(&diff(&a, &task)["patch"]).contains("rename from moved\nrename to there\n"));

    repo.sh("echo mine >> edited");
    assert!(a.refused(&format!("task apply {}", text(&task["id"])), "CONFLICT").contains("edited"));
    repo.sh("git checkout -q edited; rm mine");
    assert_eq!(apply(&a, &task), json!(["added", "edited", "moved", "new", "old", "there"]));
    assert_eq!(repo.sh("ls; tail -n 1 edited"), "added\nedited\nnew\nthere\nend");
    assert!(a.peak_memory() < before + (48 << 20), "the node loaded a large file");
}

#[test]
fn an_edit_follows_a_renamed_file_and_a_second_apply_changes_nothing() {
    let [a, _executor] = fleet(["a", "box"]);
    for format in FORMATS {
        let repo = repo_in(format, &a, "seq 40 > old; (printf '\\0'; seq 500 900) > image");
        let work = "mv old new; sed -i 1d new; mv image photo; echo more >> photo";
        let task = send(&a, &repo, "", work);
        repo.sh("echo mine >> old");
        assert_eq!(apply(&a, &task), json!(["image", "new", "old", "photo"]), "{format}");
        assert_eq!(repo.sh("sed -n '1p;$p' new"), "2\nmine");
        assert_eq!(apply(&a, &task), json!([]), "{format}");
    }
}

#[test]
fn a_merge_that_would_lose_or_move_a_file_of_the_users_is_refused() {
    let [a, _executor] = fleet(["a", "box"]);
    for format in FORMATS {
        let repo = repo_in(format, &a, "touch empty; seq 20 > plain");
        for (work, mine, named) in [
            // `lib.rs` sorts between `lib` and `lib/mine`.
            ("echo 1 > lib; echo 2 > lib.rs", "mkdir lib; echo 3 > lib/mine", "lib"),
            ("mkdir lib; echo 1 > lib/theirs; echo 2 > lib.rs", "echo 3 > lib", "lib"),
            ("rm empty; touch unrelated", "echo mine > empty", "empty"),
            ("mv plain moved", "ln -sf empty plain", "plain"),
        ] {
            let task = send(&a, &repo, "", work);
            repo.sh(mine);
            let before = repo.state();
            let why = a.refused(&format!("task apply {}", text(&task["id"])), "CONFLICT");
            assert!(why.contains(&format!("yours in {named}")), "{format}, {work}: {why}");
            assert_eq!(repo.state(), before);
            repo.sh("git clean -dfq; git checkout -q .");
        }
    }
}

#[test]
fn each_commit_is_converted_by_the_attributes_that_it_has() {
    let [a, _executor] = fleet(["a", "box"]);
    let write = |name| format!("printf 'x\\r\\n' > {name}; {COMMIT} {name}");
    let rules = |line| format!("echo '{line}' > .gitattributes; {COMMIT} Rules");
    let work = [write("a"), rules("b text"), write("b"), write("c"), rules("e text"), write("e")];
    for format in FORMATS {
        let repo = repo_in(format, &a, "touch one");
        let branch = text(&send(&a, &repo, "", &work.join("; "))["branch"]);
        let shown = format!("git fsck --no-dangling; git show {branch}:a {branch}:b {branch}:c");
        assert_eq!(repo.sh(&format!("({shown} {branch}:e) | tr '\\r' R")), "xR\nx\nxR\nx");
        assert_eq!(repo.sh(&format!("git log --format=%an:%s -2 {branch}")), "Ann:e\nAnn:Rules");
    }
}

#[test]
fn a_commit_with_a_path_that_no_disk_can_hold_gets_no_branch() {
    let (a, _executor, repo) = shop("touch one");
    let path = vec!["x".repeat(200); 21].join("/");
    let commit = "git -c user.name=n -c user.email=e commit -qm Deep";
    let work = format!(
        "git update-index --add --cacheinfo 100644,$(git rev-parse HEAD:one),{path}; {commit}; \
         git read-tree HEAD~; {commit}; touch two"
    );
    let task = send(&a, &repo, "", &work);
    assert_falls_short(&task, "a path of more than 4096 bytes");
    assert_eq!(apply(&a, &task), json!(["two"]));
}

#[test]
fn a_hundred_commits_cost_no_more_starts_of_git_than_one() {
    let [mut a, mut executor] = fleet(["a", "box"]);
    let (shim, log) = (a.repo("shim"), a.path("starts"));
    let git = shim.sh("command -v git");
    let script = format!("#!/bin/sh\necho >> {}\nexec {git} \"$@\"", log.display());
    shim.sh(&format!("echo {} > git; chmod +x git", quoted(&script)));
    let path = std::env::var("PATH").unwrap();
    for machine in [&mut a, &mut executor] {
        machine.stop();
        machine.start_with(&[("PATH", &format!("{}:{path}", shim.top.display()))]);
    }
    meet(&[&a, &executor]);

    let starts = |name: &str, files: &str, work: &str| {
        let repo = a.repo(name);
        repo.commit(files);
        fs::write(&log, "").unwrap();
        // The work's own git is not counted.
        let task = send(&a, &repo, "", &format!("PATH={}; {work}", quoted(&path)));
        assert!(task["branch"].is_string(), "{task:#}");
        let count = fs::read_to_string(&log).unwrap().lines().count();
        println!("{name}: {count} starts of git");
        count
    };
    let commits =
        |count| format!("for n in $(seq {count}); do echo $n >> one; {COMMIT} Step; done");
    // Each node asks for git's version once, which falls to this task.
    starts("first", "touch one", "echo 1 > one");
    starts("one-change", "touch one", "echo 1 > one");
    for (name, files) in [("plain", "touch one"), ("text", "echo '* text=auto' > .gitattributes")] {
        let one = starts(&format!("{name}-1-commit"), files, &commits(1));
        assert_eq!(starts(&format!("{name}-100-commits"), files, &commits(100)), one);
    }
}

#[test]
fn an_edit_follows_a_short_file_that_either_side_renamed() {
    let (a, _executor, repo) = shop(r"printf 'a  \nb\n\n\n\n\nf\n' | tee one > two; echo 2 >> two");
    let task = send(&a, &repo, "", "sed -i 's/ *$//' one; mv one first; echo x >> two");
    repo.sh("echo x >> one; mv two second");
    assert_eq!(apply(&a, &task), json!(["first", "one", "second"]));
    assert_eq!(repo.sh("cat first second | tr '\\n ' /_"), "a/b/////f/x/a__/b/////f/2/x/");
}

#[test]
fn a_new_file_in_a_folder_that_the_user_has_renamed_is_a_conflict() {
    let (a, _executor, repo) = shop("mkdir d; seq 20 > d/one");
    let task = send(&a, &repo, "", "echo 1 > d/new");
    repo.sh("git mv d e");
    assert!(a.refused(&format!("task apply {}", text(&task["id"])), "CONFLICT").contains("d/new"));
}

#[test]
fn a_commit_with_a_malformed_author_can_be_sent() {
    let (a, _executor, repo) = shop("touch one");
    repo.sh("git cat-file commit HEAD | sed 's/^author .*/author x 1 +0000/' > .git/odd
        git reset -q $(git hash-object -t commit -w --literally .git/odd)");
    assert_eq!(apply(&a, &send(&a, &repo, "", "echo 1 > one")), json!(["one"]));
}

#[test]
fn a_small_file_that_is_packed_as_a_delta_on_a_huge_one_is_not_loaded() {
    let (a, _executor, repo) = shop("touch one");
    let before = a.peak_memory();
    let work = format!(
        "seq 14000000 > data; git add data; {COMMIT} Huge; truncate -s 4000000 data; {COMMIT} Small
        git -c core.bigFileThreshold=1g repack -adfq"
    );
    let task = send(&a, &repo, "", &work);
    // It counts as binary, like a file that is itself large.
    assert_eq!(counts(&task), [1, 0, 0], "{task:#}");
    assert_eq!(apply(&a, &task), json!(["data"]));
    assert_eq!(fs::metadata(repo.top.join("data")).unwrap().len(), 4_000_000);
    assert!(a.peak_memory() < before + (48 << 20), "the node loaded the huge file");
}
