//! A day's work with a real agent: watching it, steering it, and taking its changes in.

use super::{
    model::{self, Move},
    point_at,
};
use crate::{attachments::write_picture, harness::*};

/// Each step prints a word that its command line does not hold, by which the model knows how far it is.
const JOB: &str = r#"case $1 in
look) echo "did-$1" ;;
test) grep -q right sum || { echo "did-$1: $((2-1)) failed"; exit 1; }; echo "did-re$1" ;;
pause) cat GATE; echo "did-$1" ;;
fix) echo right > sum; echo "did-$1" ;;
more) cat sum NOTES.md > both; echo "did-$1" ;;
esac"#;

fn worker(heard: &str) -> Move {
    let has = |words| heard.contains(words);
    let job = |step| Move::Shell(format!("sh job.sh {step}"));
    match () {
        () if has("did-more") => Move::Say("Both rounds are done.".to_owned()),
        () if has("One more thing") && has("did-retest") => job("more"),
        () if has("the written word") => {
            let sees = has(r#""type":"image""#) || has("input_image");
            Move::Say(format!(
                "It passes. I {} the screenshot.",
                if sees { "saw" } else { "missed" }
            ))
        }
        () if has("Write it down instead") => Move::Write("NOTES.md", "the written word"),
        () if has("rm -rf build") => Move::Say("I was refused, and do not know why.".to_owned()),
        () if has("did-retest") => Move::Shell("rm -rf build".to_owned()),
        () if has("did-fix") => job("test"),
        () if has("did-pause") => job("fix"),
        () if has("did-test") => job("pause"),
        () if has("did-look") => job("test"),
        () => job("look"),
    }
}

fn is_supervised(harness: &str) {
    let ([laptop, mut host], model) = (fleet(["laptop", "box --mine"]), model::serve(worker));
    point_at(&mut host, model);
    meet(&[&laptop, &host]);
    make_pipe(&host.path("gate"));
    host.ok(&format!("recruit dev --harness {harness}"));
    host.reach(&laptop);
    let repo = laptop.repo("app");
    std::fs::write(
        repo.top.join("job.sh"),
        JOB.replace("GATE", host.path("gate").to_str().unwrap()),
    )
    .unwrap();
    repo.commit("echo wrong > sum");
    write_picture(&laptop);

    let task = laptop.ok("handoff --to @dev --repo app --attach shot.png 'Make the test pass.'");
    let (id, thread) = (text(&task["id"]), text(&task["thread"]));
    let card_with = |words: &str| {
        let cards = laptop.until("approvals", |data| {
            data["cards"][0]["summary"].as_str().is_some_and(|it| it.contains(words))
        });
        cards["cards"][0].clone()
    };
    assert_eq!(card_with("sh job.sh look")["title"], "@dev.box wants to run a command on box");
    laptop.ok(&format!("approve {id} --always 'sh job.sh ...'"));

    let gate = host.at_gate();
    let mut following = laptop.spawn(&format!("task steps {id} --follow"));
    std::iter::repeat_with(|| following.line()).find(|line| line.contains("1 failed"));
    let failed = row(&laptop.ok(&format!("task steps {id}"))["steps"], "state", "failed");
    assert!(
        text(&failed["command"]).contains("sh job.sh test") && failed["exit_code"] == 1,
        "{failed}"
    );
    assert_eq!(laptop.ok(&format!("task show {id}"))["state"], "running");
    drop(gate);

    card_with("rm -rf build");
    laptop.ok(&format!("deny {id} --reason 'Write it down instead.'"));
    let edit = card_with("NOTES.md");
    assert!(
        edit["summary"] == "edit NOTES.md" && text(&edit["diff"]).ends_with("+the written word\n"),
        "{edit:#}"
    );
    laptop.ok(&format!("approve {id} --always edits"));
    let done = laptop.until_state(&id, "completed");
    assert!(
        text(&done["answer"]).ends_with("It passes. I saw the screenshot.")
            && done["usage"]["tokens"].as_u64() > Some(0),
        "{done:#}"
    );

    point_at(&mut host, model);
    meet(&[&laptop, &host]);
    let reply = laptop.until_state(&laptop.tell(&thread, "One more thing."), "completed");
    assert_eq!(reply["answer"], "Both rounds are done.");
    assert_eq!(list(&laptop.ok("approvals --all")["cards"]).len(), 3);
    assert_eq!(
        laptop.ok(&format!("workspace apply {thread}"))["files"],
        json!(["NOTES.md", "both", "sum"])
    );
    assert_eq!(repo.sh("cat both"), "right\nthe written word");
    host.stop();
}

#[test]
#[ignore = "needs tests/isolated"]
fn claude_is_supervised() {
    is_supervised("claude");
}

#[test]
#[ignore = "needs tests/isolated"]
fn codex_is_supervised() {
    is_supervised("codex");
}
