//! Many gated workflows at once, and one that fails as it starts.

use crate::harness::*;

const GATED: &str = "workflow start exec --param command=true --param gate=Ready?";

#[test]
fn every_workflow_that_starts_gets_its_gate() {
    let [a] = fleet(["a"]);
    for _ in 0..34 {
        assert_eq!(a.ok(GATED)["error"], Value::Null);
    }
    assert_eq!(list(&a.ok("approvals")["cards"]).len(), 34);
    // The gates leave an agent its own cards.
    assert_eq!(a.data("--as chief config set tasks.max_running 2 --machine a").0, 125);
}

#[test]
fn a_workflow_that_fails_as_it_starts_gives_a_failing_status() {
    let [a] = fleet(["a"]);
    let (status, workflow) =
        a.data("workflow start exec --param command=true --param start_within=0s");
    assert_eq!((status, &workflow["state"]), (1, &json!("failed")), "{workflow}");
}
