//! Grants, with real processes.

use crate::harness::*;

fn state(machine: &Machine, command: &str) -> String {
    text(&machine.data(&format!("exec --machine box {command}")).1["state"])
}

fn denial(machine: &Machine, command: &str) -> String {
    let (status, task) = machine.data(&format!("exec --machine box {command}"));
    assert_eq!((status, &task["state"]), (1, &json!("denied")), "{task}");
    text(&task["error"])
}

#[test]
fn a_member_runs_what_its_grant_spells_out_until_it_is_revoked() {
    let [a, executor, member] = fleet(["a", "box", "member"]);
    assert_eq!(state(&member, "-- echo hi"), "waiting");
    let grant = a.id("grant new --to member --allow exec --on box --command 'echo h* ...'");
    a.reach(&member);
    assert_eq!(state(&member, "-- echo hi there"), "completed");
    assert_eq!(executor.ok("audit --last 1")["entries"][0]["grants"], json!([grant]));
    for outside in [
        "-- echo bye",
        "-- sh -c 'echo hi'",
        "--env A=b -- echo hi",
        "--cwd / -- echo hi",
        "--stdin -- echo hi",
    ] {
        assert_eq!(state(&member, outside), "waiting", "{outside}");
    }
    assert_eq!(a.ok(&format!("grant revoke {}", &grant[..8]))["state"], "revoked");
    a.reach(&executor);
    assert_eq!(state(&member, "-- echo hi"), "waiting");
}

#[test]
fn a_guest_with_a_one_command_grant_can_run_that_and_nothing_else() {
    let [a, executor, guest] = fleet(["a", "box", "guest --role guest --person Contractor"]);
    executor.ok("recruit chief -- cat");
    a.ok("grant new --to guest --allow exec --on box --command 'echo ok' --uses 2");
    executor.reach(&guest);
    a.reach(&guest);
    assert_eq!(guest.run("exec --machine box -- echo ok").text(), "ok\n");
    assert!(denial(&guest, "-- echo ok more").contains("lacks the right `exec` on box: grant "));
    assert_eq!(guest.data("exec --machine a -- echo ok").1["state"], "denied");
    assert_eq!(guest.data("ask @chief.box hello").1["state"], "denied");
    guest.refused("read desk:chief.box", "NOT_IN_THREAD");
    guest.refused("config set tags x --machine box", "FORBIDDEN");
    guest.refused("invite --role guest", "FORBIDDEN");
    guest.refused("grant new --to guest --allow exec --on box", "FORBIDDEN");
    assert_eq!(a.ok("approvals")["cards"], json!([]), "a guest raises no card");

    assert_eq!(state(&guest, "-- echo ok"), "completed");
    assert!(denial(&guest, "-- echo ok").contains("use"));
    assert_eq!(executor.ok("grants")["grants"][0]["used"], 2);
}

#[test]
fn a_chain_is_four_deep_needs_nobody_online_and_dies_with_any_link() {
    let [mut a, executor, g1, g2, g3, g4] = fleet([
        "a",
        "box",
        "g1 --role guest",
        "g2 --role guest",
        "g3 --role guest",
        "g4 --role guest",
    ]);
    a.ok("grant new --to g1 --allow exec --on box --command 'echo ...' --delegate");
    a.reach(&g1);
    a.stop();
    let pass_on = |from: &Machine, to: &Machine| {
        let id = from.id(&format!("grant new --to {} --allow exec --on box --delegate", to.name));
        from.reach(to);
        id
    };
    let [_, third, _] = [pass_on(&g1, &g2), pass_on(&g2, &g3), pass_on(&g3, &g4)];
    assert!(
        g4.refused("grant new --to g1 --allow exec --on box", "FORBIDDEN")
            .contains("4 delegations deep")
    );
    assert_eq!(state(&g4, "-- echo hi"), "completed");
    denial(&g4, "-- true");
    let tree = g4.run("grants").text();
    assert!(
        tree.lines()
            .nth(3)
            .is_some_and(|line| line.starts_with("      └─ ") && line.contains("g3 -> g4")),
        "{tree}"
    );

    g4.refused(&format!("grant revoke {third}"), "FORBIDDEN");
    g1.ok(&format!("grant revoke {third}"));
    g1.reach(&executor);
    assert!(denial(&g4, "-- echo hi").contains(&third[..10]), "the refusal names the link");
    assert_eq!(state(&g2, "-- echo hi"), "completed");
}

#[test]
fn a_grant_holds_only_for_its_bedo_its_project_and_its_time() {
    let [executor, guest] = fleet(["box", "guest --role guest"]);
    for line in [
        "recruit one -- cat",
        "recruit two -- cat",
        "project add app .",
        "grant new --to guest --allow talk --on box --bedo one",
        "grant new --to guest --allow exec --on box --project app --command true",
    ] {
        executor.ok(line);
    }
    executor.reach(&guest);
    assert_eq!(guest.ok("ask @one hi")["answer"], "hi");
    assert_eq!(guest.data("ask @two hi").1["state"], "denied");
    assert_eq!(state(&guest, "--project app -- true"), "completed");
    denial(&guest, "-- true");
    let past = executor.ok("grant new --to guest --allow exec --on-all --expires 0s");
    assert_eq!(past["state"], "expired");
    denial(&guest, "-- true");
}

#[test]
fn a_machine_narrows_what_even_the_owner_may_do_there() {
    let [a, laptop] = fleet(["a", "box --mine"]);
    laptop.ok("config set rights.owner talk,configure");
    assert_eq!(state(&a, "-- true"), "waiting");
    a.ok("grant new --to a --allow exec --on box");
    assert_eq!(state(&a, "-- true"), "waiting");
    a.refused("config set rights.owner exec --machine box", "FORBIDDEN");
    assert_eq!(a.data("recruit shell --machine box -- sh").0, 125);
    let card = text(&a.ok("approvals")["cards"][0]["id"]);
    a.refused(&format!("approve {card}"), "FORBIDDEN");
    laptop.ok(&format!("approve {card}"));
}

#[test]
fn the_owner_revokes_an_admins_grant_and_a_demotion_ends_its_own() {
    let [a, admin, executor, member] = fleet(["a", "admin --role admin", "box", "member"]);
    let grant = admin.id("grant new --to member --allow exec --on box");
    admin.ok("grant new --to admin --allow exec --on-all");
    admin.reach(&a);
    assert_eq!(
        (state(&member, "-- true"), state(&admin, "-- true")),
        ("completed".to_owned(), "completed".to_owned())
    );
    a.ok(&format!("grant revoke {grant}"));
    a.ok("machine role admin member");
    a.reach(&executor);
    assert_eq!([state(&member, "-- true"), state(&admin, "-- true")], ["waiting"; 2]);
}
