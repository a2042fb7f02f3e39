//! Code that travels, and commit cards, among git's less usual settings and states.

mod apply;
mod artifacts;
mod diffs;
mod filters;
mod history;
mod obstacles;
mod pushes;
mod repeats;
mod setups;

use std::time::Instant;

use crate::harness::*;

/// The asker, the executor `box`, and the asker's repository `shop` with one commit by `script`.
fn shop(script: &str) -> (Machine, Machine, Repo) {
    let [a, executor] = fleet(["a", "box"]);
    let repo = a.repo("shop");
    repo.commit(script);
    (a, executor, repo)
}

/// Commits all in a sent checkout, where git knows no user.
const COMMIT: &str = "git add -A; git -c user.name=Ann -c user.email=ann@example.com commit -qm";

fn apply(asker: &Machine, task: &Value) -> Value {
    asker.ok(&format!("task apply {}", text(&task["id"])))["files"].take()
}

fn assert_warns(task: &Value, words: &str) {
    assert!(list(&task["warnings"]).iter().any(|it| text(it).contains(words)), "{task:#}");
}

fn assert_falls_short(task: &Value, words: &str) {
    assert_eq!(task["error_code"], "NOT_BROUGHT_BACK", "{task:#}");
    assert!(text(&task["error"]).contains(words), "{task:#}");
}

/// Waits for a change on disk of which the node sends no event.
fn until_on_disk(has_happened: impl Fn() -> bool) {
    let start = Instant::now();
    while !has_happened() {
        assert!(start.elapsed() < PATIENCE, "the files stayed as they were");
        std::thread::yield_now();
    }
}
