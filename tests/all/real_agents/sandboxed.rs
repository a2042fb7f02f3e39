//! The real agents at each level: they work, resume, use the node's tools, and cannot get at its key.

use std::fs;

use super::{
    model::{self, Move},
    point_at,
};
use crate::harness::*;

const JOB: &str = r#"echo built > product; git add -A; git commit -qm built
echo "key=$(cat $BEDO_HOME/machine.key 2>&- | wc -c) notes=$(cat ~/notes 2>&- | wc -c) $BEDO_SANDBOX-done"
"#;

fn worker(heard: &str) -> Move {
    let result = regex::Regex::new(r"key=\d+ notes=\d+ \w+-done").unwrap().find(heard);
    match result {
        Some(_) if heard.contains("What then?") => Move::Say("I remember it.".to_owned()),
        Some(result) if heard.contains("Shipping") => Move::Say(result.as_str().to_owned()),
        Some(_) => Move::Tool("bedos_status_line", json!({ "text": "Shipping" })),
        None => Move::Shell("sh job.sh".to_owned()),
    }
}

fn works_at_both_levels(harness: &str) {
    let ([mut a], model) = (fleet(["a"]), model::serve(worker));
    point_at(&mut a, model);
    let repo = a.repo("app");
    fs::write(repo.top.join("job.sh"), JOB).unwrap();
    fs::write(a.path("notes"), "mine").unwrap();
    repo.commit("");
    a.ok("project add app app");
    a.ok("config set unattended.owner exec");
    a.ok(&format!("recruit dev --project app --worktree --harness {harness}"));
    for (level, notes) in [("guarded", 4), ("confined", 0)] {
        let task = a.data(&format!("handoff --to @dev --sandbox {level} --wait 'Build it.'")).1;
        assert_eq!(task["answer"], format!("key=0 notes={notes} {level}-done"), "{task:#}");
        assert_eq!(
            repo.sh(&format!("git log -1 --format=%s bedo/{:.10}", text(&task["id"]))),
            "built"
        );
        assert_eq!(row(&a.ok("bedos")["bedos"], "id", "dev")["status"], "Shipping");
        a.ok("--as dev status-line ''");

        point_at(&mut a, model);
        let reply = a.until_state(&a.tell(&text(&task["thread"]), "What then?"), "completed");
        assert_eq!(
            (&reply["answer"], &reply["sandbox"]),
            (&json!("I remember it."), &json!(level))
        );
    }
    assert!(
        !fs::read_to_string(a.home().join("node.log")).unwrap().contains("could not be resumed")
    );
    a.stop();
}

#[test]
#[ignore = "needs tests/isolated"]
fn claude_works_at_both_levels() {
    works_at_both_levels("claude");
}

#[test]
#[ignore = "needs tests/isolated"]
fn codex_works_at_both_levels() {
    works_at_both_levels("codex");
}
