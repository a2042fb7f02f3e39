//! A checkout travels with the work, and its changes come back.

use std::fs;

use crate::harness::*;

/// Every file that is not ignored, with its kind, its executable bit, and its bytes or its target.
const FINGERPRINT: &str = concat!(
    r#"find . -name .git -prune -o -name "*.ignored" -prune -o -type l "#,
    r#"-printf "%p -> %l\n" -o -type f -perm -u+x -printf "x " "#,
    r#"-exec cksum {} \; -o -type f -exec cksum {} \; | LC_ALL=C sort"#
);

pub fn send(asker: &Machine, repo: &Repo, flags: &str, script: &str) -> Value {
    asker
        .data(&format!(
            "exec --machine box --repo {} {flags} -- sh -ec {}",
            repo.top.display(),
            quoted(script)
        ))
        .1
}

fn assert_arrives_whole(asker: &Machine, repo: &Repo) {
    let (before, task) = (
        repo.state(),
        send(
            asker,
            repo,
            "",
            &format!(
                "{FINGERPRINT}; git fsck --no-dangling; git status --porcelain; echo new > new"
            ),
        ),
    );
    assert_eq!(
        (text(&task["output"]).trim_end(), &task["state"]),
        (repo.sh(FINGERPRINT).as_str(), &json!("completed")),
        "{task:#}"
    );
    assert_eq!(
        repo.sh(&format!(
            "git fsck --no-dangling; git diff --name-only {0}~ {0}",
            text(&task["branch"])
        )),
        "new"
    );
    assert_eq!(repo.state(), before);
}

#[test]
fn a_dirty_checkout_arrives_and_its_changes_and_a_large_artifact_come_back() {
    let [a, executor] = fleet(["a", "box"]);
    let repo = a.repo("shop");
    repo.commit("mkdir src; seq 9 > src/main; echo old > gone; echo '*.ignored' > .gitignore");
    repo.sh("echo staged > src/new; git add src/new; echo more >> src/new; seq 10 > src/main; \
        rm gone; echo loose > loose; echo secret > key.ignored");
    assert_arrives_whole(&a, &repo);
    assert!(!executor.files().iter().any(|file| file.ends_with("key.ignored")));

    let before = repo.state();
    let work = "sed -i 1d main; echo made > made; head -c 100M /dev/urandom > build.ignored; \
        chmod +x build.ignored; sha256sum < build.ignored";
    let task = send(&a, &a.folder_as_repo("shop/src"), "--artifact '*.ignored'", work);
    let (id, branch, changes) = (text(&task["id"]), text(&task["branch"]), &task["changes"]);
    assert_eq!([&changes["files"], &changes["added"], &changes["removed"]], [2, 1, 1]);
    assert_eq!(
        repo.sh(&format!("git fsck --no-dangling; git show {branch}:src/made {branch}~:loose")),
        "made\nloose"
    );
    assert!(repo.sh(&text(&changes["commands"][0])).contains("+made"));
    assert_eq!(repo.state(), before);
    a.ok(&format!("task fetch {id} --out saved"));
    assert_eq!(
        repo.sh("test -x ../saved/build.ignored; sha256sum < ../saved/build.ignored"),
        text(&task["output"]).trim_end()
    );
    assert!(text(&task["output"]).starts_with(&text(&task["artifacts"][0]["sha256"])));
    executor.folder_as_repo("home/code/stores").sh("git -C */store.git fsck");
}

#[test]
fn awkward_repositories_give_the_exact_tree() {
    let [a, _executor] = fleet(["a", "box"]);
    let unborn = a.repo("unborn");
    unborn.sh("echo first > first");
    assert_arrives_whole(&a, &unborn);

    let repo = a.repo("odd one");
    repo.commit(
        "echo 1 > one; mkdir folder; echo in > folder/in; echo '* text=auto\n\
         *.bat eol=crlf' > .gitattributes",
    );
    repo.commit(
        "printf 'a\\r\\n' > run.bat; echo x > tool; chmod +x tool; ln -s ../../outside up; \
         echo ü > 'größe 日本'; echo l > \"$(printf 'latin\\351\\nline')\"",
    );
    repo.sh("git clone -q --depth 1 \"file://$PWD\" ../shallow; \
        git worktree add -q --detach ../linked HEAD~");
    for (name, edits) in [
        ("shallow", "chmod -x tool; printf 'b\\r\\n' >> one"),
        ("linked", "rm -r folder one; mkdir one; echo 2 > one/two; ln -s one folder"),
    ] {
        let checkout = a.folder_as_repo(name);
        checkout.sh(edits);
        let (before, task) = (
            checkout.state(),
            send(&a, &checkout, "", &format!("({FINGERPRINT}) | cksum; touch new")),
        );
        assert_eq!(
            text(&task["output"]).trim_end(),
            checkout.sh(&format!("({FINGERPRINT}) | cksum")),
            "{name}"
        );
        checkout.sh(&format!("git fsck --no-dangling; git show {}:new", text(&task["branch"])));
        assert_eq!(checkout.state(), before);
    }

    let wide = a.folder_as_repo("");
    wide.sh("git init -q --object-format=sha256 wide");
    assert_arrives_whole(&a, a.folder_as_repo("wide").commit("echo 1 > one"));
}

#[test]
fn submodules_and_lfs_files_arrive_whole_or_are_named_before_any_work() {
    let [a, _executor] = fleet(["a", "box"]);
    a.repo("library").commit("echo code > lib");
    let repo = a.repo("shop");
    // A filter that stands in for git-lfs: the repository gets a pointer, and the disk keeps the file.
    let pointer =
        "printf 'version https://git-lfs.github.com/spec/v1\\noid sha256:%064d\\nsize 5\\n' 7";
    repo.sh(&format!(
        "git config filter.lfs.clean {}",
        quoted(&format!("cat >/dev/null; {pointer}"))
    ));
    repo.commit(
        "git submodule -q add ../library vendor; echo '*.bin filter=lfs' > .gitattributes; \
         echo real > model.bin",
    );
    repo.sh("echo edit >> vendor/lib; git clone -q . ../bare");
    assert_arrives_whole(&a, &repo);

    let ran = a.run("exec --machine box --repo bare --detach -- true");
    assert!(
        ran.stderr.contains("the submodule vendor will be missing")
            && ran.stderr.contains("the LFS file model.bin will be missing"),
        "{ran:?}"
    );
}

#[test]
fn a_worktree_is_reused_warm_and_clean_and_tasks_side_by_side_get_their_own() {
    let [a, executor] = fleet(["a", "box"]);
    let repo = a.repo("shop");
    repo.commit("echo 1 > one; echo '*.ignored' > .gitignore");
    let first = send(
        &a,
        &repo,
        "",
        "pwd; touch cache.ignored stray; echo 2 > one; git branch mine; exit 3",
    );
    assert_eq!((&first["state"], &first["changes"]["files"]), (&json!("failed"), &json!(2)));
    let second = send(&a, &repo, "", "pwd; ls; cat one; git branch mine");
    assert_eq!(
        (text(&second["output"]), &second["branch"], &second["sent_bytes"]),
        (text(&first["output"]) + "cache.ignored\none\n1\n", &Value::Null, &json!(0))
    );

    make_pipe(&executor.path("gate"));
    let held = send(
        &a,
        &repo,
        "--detach",
        &format!("touch early; cat {}", executor.path("gate").display()),
    );
    let _gate = executor.at_gate();
    assert_eq!(send(&a, &repo, "", "ls")["output"], "one\n");
    assert_eq!(a.ok(&format!("task cancel {}", text(&held["id"])))["changes"]["files"], 1);
}

#[test]
fn the_snapshot_is_of_the_moment_of_the_command() {
    let [a, mut executor] = fleet(["a", "box"]);
    let repo = a.repo("shop");
    repo.commit("echo committed > one").sh("echo then > one");
    executor.stop();
    let id = text(&send(&a, &repo, "--detach", "cat one")["id"]);
    repo.commit("echo later > one");
    executor.start();
    assert_eq!(a.until_state(&id, "completed")["output"], "then\n");
    assert_eq!(a.ok(&format!("task retry {id} --wait"))["output"], "then\n");
}

#[test]
fn apply_merges_beside_uncommitted_edits_or_changes_nothing() {
    let [a, _executor] = fleet(["a", "box"]);
    let repo = a.repo("shop");
    repo.commit("seq 20 > list; echo x > gone").sh("echo 21 >> list");
    let id = text(&send(&a, &repo, "", "sed -i s/^1$/one/ list; rm gone; echo new > new")["id"]);
    let apply = format!("task apply {id}");
    for (edit, undo) in [
        ("sed -i s/^1$/uno/ list", "sed -i s/uno/1/ list"),
        ("echo new >> .git/info/exclude; echo mine > new", "rm new; : > .git/info/exclude"),
    ] {
        repo.sh(edit);
        let before = repo.state();
        a.refused(&apply, "CONFLICT");
        assert_eq!(repo.state(), before);
        repo.sh(undo);
    }
    repo.sh("echo 22 >> list");
    assert_eq!(a.ok(&apply)["files"], json!(["gone", "list", "new"]));
    assert_eq!(
        repo.sh("sed -n '1p;21,$p' list; git status --porcelain"),
        "one\n21\n22\n D gone\n M list\n?? new"
    );
    assert_eq!(a.ok(&apply)["files"], json!([]));
}

#[test]
fn a_bedo_sends_its_checkout_and_is_told_how_to_take_the_changes_in() {
    let [a, mac] = fleet(["a", "mac"]);
    let (a, mac) = (a.with_agent("lead"), mac.with_agent("chief"));
    let repo = a.repo("shop");
    repo.commit("echo 1 > one");
    a.ok("project add shop shop");
    mac.ok("config set callers.trust_models true");
    a.ok("recruit lead --project shop");
    // A Bedo that has seen its command end gets no report, so the command waits until it has looked.
    let gate = mac.path("gate").display().to_string();
    let build =
        format!("port it => run {BEDO} exec --machine mac --detach -- cat {gate}; echo > {gate}");
    mac.rules(&[
        "port it => run echo 2 > two; git add two; \
         git -c user.name=n -c user.email=e commit -qm Port",
        &build,
        "Report on task => run echo 3 > three",
    ]);
    mac.reach(&a);
    let id = a.use_tool(
        "@lead",
        "bedos_handoff",
        json!({ "machine": "mac", "repo": ".", "text": "port it" }),
    )["id"]
        .take();
    a.settled("report", 1);
    let branch = text(&a.ok(&format!("task show {}", text(&id)))["branch"]);
    assert!(
        a.prompts()[1].contains(&format!("2 files changed (+2 -0) on the branch {branch}")),
        "{:?}",
        a.prompts()
    );
    assert_eq!(repo.sh(&format!("git log --format=%s -2 {branch}~")), "Port\nwork");
    assert_eq!(
        a.use_tool("@lead", "bedos_task", json!({ "id": id, "apply": true }))["files"],
        json!(["three", "two"])
    );
}

#[test]
fn code_needs_its_right_at_both_ends() {
    let [a, executor, member] = fleet(["a", "box", "member"]);
    let repo = member.repo("shop");
    repo.commit("echo 1 > one");
    a.ok("grant new --to member --allow exec --on box");
    executor.ok("recruit scout -- cat");
    [&a, &executor].iter().for_each(|machine| machine.reach(&member));
    assert_eq!(send(&member, &repo, "", "true")["state"], "waiting");
    assert_eq!(member.data("handoff --to scout --artifact .env --wait hello").0, 125);
    assert_eq!(column(&executor.ok("approvals")["cards"], "needs"), json!(["code", "code"]));
    assert!(!executor.home().join("code").exists());
    a.ok("grant new --to member --allow code --on box");
    a.reach(&member);
    assert_eq!(send(&member, &repo, "", "cat one")["output"], "1\n");

    let a = a.with_agent("lead");
    a.repo("private").commit("echo 1 > one");
    a.reach(&member);
    let asked = member.use_tool(
        "@lead",
        "bedos_exec",
        json!({ "machine": "member", "repo": a.path("private"), "command": ["true"] }),
    );
    assert_eq!(asked["error"]["code"], "FORBIDDEN");
}

#[test]
fn no_artifact_leaves_its_folder() {
    let [a, executor] = fleet(["a", "box"]);
    for glob in ["../up", "/etc/passwd", ".git/config"] {
        a.refused(&format!("exec --artifact {glob} -- true"), "USAGE");
    }
    fs::write(executor.path("secret"), "private").unwrap();
    let work = format!(
        "mkdir -p out/.git; echo 1 > out/.git/config; echo ok > out/ok; ln -s {0}secret out/link; \
         ln -s {0} door",
        executor.path("").display()
    );
    let task = a.ok(&format!(
        "exec --machine box --artifact out --artifact door/secret --artifact none -- sh -ec {}",
        quoted(&work)
    ));
    assert_eq!(
        (column(&task["artifacts"], "path"), list(&task["warnings"]).len()),
        (json!(["out/ok"]), 3)
    );

    let (fetch, here) =
        (format!("task fetch {} --out saved", text(&task["id"])), a.folder_as_repo(""));
    here.sh("mkdir saved elsewhere; ln -s ../elsewhere saved/out");
    a.refused(&format!("{fetch} --force"), "CONFLICT");
    here.sh("rm saved/out; mkdir saved/out; echo mine > saved/out/ok");
    a.refused(&fetch, "CONFLICT");
    a.ok(&format!("{fetch} --force"));
    assert_eq!(here.sh("ls elsewhere; cat saved/out/ok"), "ok");
}

#[test]
fn what_cannot_travel_gets_a_clear_error_and_leaves_nothing_half_written() {
    let [a, executor] = fleet(["a", "box"]);
    a.refused("exec --repo . -- true", "NOT_A_REPOSITORY");
    let repo = a.repo("shop");
    repo.commit("head -c 2M /dev/urandom > big");
    a.ok("config set code.max_mb 1");
    assert!(a.refused("exec --repo shop -- true", "TOO_LARGE").contains("code.max_mb"));
    a.ok("config unset code.max_mb");
    executor.ok("config set code.max_mb 1");
    assert!(
        text(&send(&a, &repo, "", &executor.tally())["error"])
            .contains("the pack is over the limit of 1 MiB")
    );
    assert_eq!(executor.tallied(), 0);

    repo.commit("rm big; echo 1 > one");
    let task = send(&a, &repo, "--artifact big", "head -c 2M /dev/urandom > big");
    assert_eq!((&task["error_code"], &task["exit_code"]), (&json!("NOT_BROUGHT_BACK"), &json!(0)));
    for machine in [&a, &executor] {
        assert!(!machine.files().iter().any(|file| {
            [".part", "tmp_", ".tmp"].iter().any(|sign| file.to_string_lossy().contains(sign))
        }));
    }
}

#[test]
fn a_checkout_that_holds_the_home_folder_does_not_send_it() {
    let [a, _executor] = fleet(["a", "box"]);
    let dotfiles = a.repo("");
    assert_eq!(send(&a, &dotfiles, "", "ls -A")["output"], ".git\n.gitconfig\n");
}

#[test]
fn worktrees_go_by_size_and_by_age() {
    let [a, executor] = fleet(["a", "box"]);
    let stores = executor.folder_as_repo("home/code/stores");
    for name in ["old", "new"] {
        send(
            &a,
            a.repo(name).commit(&format!("echo cache > .gitignore; touch {name}")),
            "",
            "head -c 3M /dev/urandom > cache",
        );
    }
    for (setting, left) in [("keep_mb 5", "new"), ("keep 0s", "")] {
        executor.ok(&format!("config set code.{setting}"));
        executor.ok("tidy");
        assert_eq!(stores.sh("find . -name old -printf %f -o -name new -printf %f"), left);
    }

    assert_eq!(send(&a, &a.folder_as_repo("old"), "", "ls")["output"], "old\n");
}

#[test]
fn apply_destroys_nothing_that_was_not_sent_and_keeps_a_file_private() {
    let [a, _executor] = fleet(["a", "box"]);
    let repo = a.repo("shop");
    repo.commit("printf 'data/\\ndoor\\n' > .gitignore; echo 1 > key; chmod 600 key")
        .sh("mkdir data; echo precious > data/db; ln -s data door; git init -q nested; \
            touch nested/file");
    let before = repo.state();
    for work in [
        "ln -s /mnt data",
        "rm -r nested; ln -s /opt nested",
        "mkdir door; touch door/in; : > .gitignore",
    ] {
        a.refused(&format!("task apply {}", text(&send(&a, &repo, "", work)["id"])), "CONFLICT");
        assert_eq!(repo.state(), before);
    }
    a.ok(&format!("task apply {}", text(&send(&a, &repo, "", "echo 2 > key")["id"])));
    assert_eq!(repo.sh("cat key; stat -c %a key"), "2\n600");
}

#[test]
fn sparse_checkouts_private_ignores_and_side_branches_are_respected() {
    let [a, _executor] = fleet(["a", "box"]);
    let repo = a.repo("shop");
    repo.commit("mkdir in out; echo 1 > in/one; echo 2 > out/two")
        .sh("git config uploadpack.allowFilter true; git sparse-checkout set in; \
            echo target >> .git/info/exclude");
    let task = send(
        &a,
        &repo,
        "",
        "cat out/two; touch target; git checkout -qb fix; touch new; git add -A; \
         git -c user.name=n -c user.email=e commit -qm Fix; git checkout -q -",
    );
    assert_eq!(
        (
            text(&task["output"]),
            repo.sh(&format!("git diff --name-only HEAD {}", text(&task["branch"])))
        ),
        ("2\n".to_owned(), "new".to_owned())
    );
    repo.sh("git clone -q --filter=blob:none --sparse \"file://$PWD\" ../partial");
    assert!(a.refused("exec --repo partial -- true", "GIT_FAILED").contains("partial clone"));
    a.folder_as_repo("partial").sh("git archive HEAD >/dev/null");
    assert_eq!(a.ok("exec --repo partial -- cat out/two")["output"], "2\n");
}
