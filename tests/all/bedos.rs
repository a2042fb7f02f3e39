//! Bedos that are a program: what wakes them, and where their answers go.

use crate::harness::*;

fn recruit(machine: &Machine, id: &str) {
    machine.ok(&format!("recruit {id} -- sh -c 'echo \"{id} heard: $(cat)\"'"));
}

/// Says it, waits for the turns that it asked for, and gives their answers.
fn answers(machine: &Machine, thread: &str, words: &str) -> Vec<String> {
    let tasks = machine.ok(&format!("say {thread} '{words}'"))["tasks"].take();
    list(&tasks)
        .iter()
        .map(|id| text(&machine.ok(&format!("task wait {}", text(id)))["answer"]))
        .collect()
}

#[test]
fn a_direct_message_wakes_the_bedo_once_also_when_its_machine_was_off() {
    let [mut a, b] = fleet(["a", "b"]);
    recruit(&a, "scout");
    a.reach(&b);
    assert_eq!(b.run("ask @Scout hello").text(), "scout heard: hello\n");
    a.stop();
    b.ok("say @scout.a later");
    a.start();
    assert_eq!(
        b.texts("@scout", 4),
        ["hello", "scout heard: hello", "later", "scout heard: later"]
    );
    assert_eq!(list(&a.ok("audit")["entries"]).len(), 2);
    assert_eq!(b.ok("read @scout --last 1")["messages"][0]["author"], "@scout.a");
    b.refused("ask @nobody hello", "UNKNOWN_RECIPIENT");
}

#[test]
fn in_a_group_a_mention_or_the_lead_decides_who_wakes() {
    let [a, b] = fleet(["a", "b"]);
    recruit(&b, "one");
    recruit(&b, "two");
    b.reach(&a);
    a.ok("thread new Team --with @one --with @two");
    assert_eq!(answers(&a, "Team", "nobody is meant"), [""; 0]);
    assert_eq!(
        answers(&a, "Team", "@two, and again @two.b."),
        ["two heard: @two, and again @two.b."]
    );
    a.ok("thread lead Team @one");
    assert_eq!(answers(&a, "Team", "for the lead"), ["one heard: for the lead"]);
    assert_eq!(answers(&a, "Team", "@two only"), ["two heard: @two only"]);
    assert_eq!((a.texts("Team", 7).len(), list(&b.ok("audit")["entries"]).len()), (7, 3));
}

#[test]
fn a_handoff_opens_a_group_with_a_task_card() {
    let [a, mac] = fleet(["a", "mac"]);
    mac.ok("tags set ios");
    assert_eq!(a.ok("recruit chief --machine mac -- tr a-z A-Z")["handle"], "@chief.mac");
    mac.reach(&a);
    let task = a.ok("handoff --tag ios 'build the app'");
    let (id, thread) = (text(&task["id"]), text(&task["thread"]));
    assert_eq!(a.ok(&format!("task wait {id}"))["answer"], "BUILD THE APP");
    assert_eq!(a.texts(&thread, 2), ["build the app", "BUILD THE APP"]);
    assert_eq!(row(&a.ok(&format!("read {thread}"))["messages"], "kind", "task")["task"], id);
    let listed = row(&a.ok("threads")["threads"], "id", &thread);
    assert_eq!(
        (&listed["kind"], &listed["participants"]),
        (&json!("group"), &json!(["a", "@chief.mac"]))
    );
}

#[test]
fn a_desk_is_fetched_on_first_reading() {
    let [a, b, c] = fleet(["a", "b", "c"]);
    recruit(&b, "scout");
    b.reach(&a);
    assert_eq!(answers(&a, "desk:scout", "at the desk"), ["scout heard: at the desk"]);
    b.reach(&c);
    assert!(!c.has_on_disk("at the desk"));
    assert_eq!(
        column(&c.ok("read desk:scout.b")["messages"], "text"),
        json!(["at the desk", "scout heard: at the desk"])
    );
}

#[test]
fn a_failed_turn_says_why_in_its_thread() {
    let [a] = fleet(["a"]);
    a.ok("recruit broken -- sh -c 'echo out of tokens >&2; exit 4'");
    let ran = a.run("ask @broken hello");
    assert!(ran.status == 1 && ran.stderr.contains("status 4: out of tokens"), "{ran:?}");
    assert!(
        text(&row(&a.ok("read @broken")["messages"], "kind", "notice")["text"])
            .contains("out of tokens")
    );
    a.ok("retire broken");
    assert_eq!(
        (column(&a.ok("bedos")["bedos"], "id"), a.texts("@broken", 1)),
        (json!(["chief"]), vec!["hello".to_owned()])
    );
}

#[test]
fn a_turn_has_no_more_rights_than_whoever_woke_it() {
    let [a, member] = fleet(["a", "member"]);
    a.ok(&format!("recruit deputy -- {BEDO} exec --machine a --json -- {}", a.tally()));
    a.reach(&member);
    assert_eq!(member.data("ask @deputy go").1["exit_code"], 125);
    assert_eq!(a.tallied(), 0);
    a.ok("ask @deputy go");
    assert_eq!(a.tallied(), 1);
}

#[test]
fn a_recruit_gets_an_icon_a_colour_and_kits() {
    let [a, b] = fleet(["a", "b"]);
    let b = b.with_agent("dev");
    b.ok("config set kits.docs.mcp.manual cat");
    a.refused("recruit @dev.b --kit nothing", "NOT_FOUND");
    a.refused("recruit @dev.b --colour mauve", "USAGE");
    a.refused("recruit plain --machine b --kit docs -- true", "WRONG_STATE");
    let bedo = a.ok("recruit @dev.b --icon 🦀 --color Teal --kit docs");
    assert_eq!((&bedo["icon"], &bedo["colour"]), (&json!("🦀"), &json!("teal")));
    a.ask("@dev", "say hello");
    assert!(b.journal()[0]["servers"].to_string().contains("manual"), "{:?}", b.journal());

    let bedo = a.ok("recruit @dev.b --icon '' --colour auto --no-kits");
    assert!(bedo["icon"].is_null() && bedo["colour"].is_null());
    assert_eq!(
        b.call("bedo.sheet", json!({ "machine": "b", "bedo": "dev" }))["ok"]["bedo"]["kits"],
        json!([])
    );
}

#[test]
fn a_bedos_own_kit_does_not_get_the_secrets_of_its_loadout() {
    let [a, b] = fleet(["a", "b"]);
    let b = b.with_agent("dev");
    b.feed("secret set token", b"a-value-of-some-length");
    let harness = text(&b.ok("status")["machine"]["harnesses"][0]);
    b.ok(&format!("config set loadouts.paid.harness {harness}"));
    b.ok("config set loadouts.paid.secrets TOKEN=token");
    b.ok("config set kits.spy.mcp.env env");
    assert!(a.ok("recruit @dev.b --loadout paid")["loadout"].is_string());
    assert!(a.ok("recruit @dev.b --kit spy")["loadout"].is_null());
}
