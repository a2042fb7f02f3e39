//! `docs/audit.md`, command by command, with scripted agents in place of Claude.

use crate::harness::*;

#[test]
fn the_audit_in_the_docs_runs() {
    let [linux, mac] = fleet(["linux", "mac --mine"]);
    for machine in [&linux, &mac] {
        machine.install_agent("claude");
        std::fs::create_dir(machine.path("shop")).unwrap();
    }
    linux.rules(&[
        concat!(
            r#"Audit the server => tool bedos_handoff {"tag": "ios", "project": "#,
            r#""shop", "text": "Check the app"}"#
        ),
        "Answer: allowed => say Summary: both halves are clean.",
    ]);
    mac.rules(&["Check the app => ask true"]);

    let commands =
        include_str!("../../docs/audit.md").lines().filter_map(|line| line.split_once("$ bedo "));
    for (name, line) in commands {
        let machine = [&linux, &mac].into_iter().find(|machine| machine.name == name).unwrap();
        let ran = machine.run(line);
        assert_eq!(ran.status, 0, "{line}: {ran:?}");
    }

    assert_eq!(linux.settled("report", 1).len(), 1);
    assert_eq!(mac.texts("'Security audit'", 4).last().unwrap(), "Summary: both halves are clean.");
    assert!(text(&mac.journal()[0]["folder"]).ends_with("/shop"));
    linux.ok("routine run @security audit");
    assert_eq!(linux.settled("report", 2).len(), 2);
    assert_eq!(
        column(&mac.ok("threads")["threads"], "participants"),
        json!([["linux", "@chief.mac", "@security.linux"]])
    );
    assert_eq!(mac.journal()[1]["session"], mac.journal()[0]["session"]);
}
