//! Who can revoke a grant, and what the listing says of one that still holds somewhere.

use crate::harness::*;

fn listed(machine: &Machine, grant: &str) -> Value {
    row(&machine.ok("grants")["grants"], "id", grant)
}

fn runs(asker: &Machine, on: &str) -> bool {
    asker.data(&format!("exec --machine {on} -- true")).1["state"] == "completed"
}

#[test]
fn a_grant_that_is_revoked_on_one_machine_says_where_it_still_holds() {
    let [a, b, c, guest] = fleet(["a", "b", "c", "guest --role guest"]);
    let grant = a.id("grant new --to guest --allow exec --on b,c");
    a.reach(&b);
    b.ok(&format!("grant revoke {grant}"));
    b.reach(&a);
    for machine in [&a, &b] {
        assert_eq!(listed(machine, &grant)["revoked_on"], json!(["b"]));
        let line = machine.run("grants").text();
        let words = ["partly revoked", "only on b, and still holds on c", "on one of a, guest"];
        assert!(words.iter().all(|words| line.contains(words)), "{line}");
    }
    assert_eq!([runs(&guest, "b"), runs(&guest, "c")], [false, true]);

    c.ok(&format!("grant revoke {grant}"));
    c.reach(&a);
    let ended = listed(&a, &grant);
    assert_eq!((&ended["state"], &ended["note"]), (&json!("revoked"), &Value::Null));
}

#[test]
fn a_persons_other_machine_revokes_what_they_granted_and_the_issuer_countersigns() {
    let [mut a, laptop, b, guest] = fleet(["a", "laptop --mine", "b", "guest --role guest"]);
    let grant = a.id("grant new --to guest --allow exec --on b");
    a.reach(&laptop);
    assert!(runs(&guest, "b"));
    a.stop();

    let revoked = laptop.ok(&format!("grant revoke {grant}"));
    assert!(text(&revoked["note"]).contains("until a signs"), "{revoked}");
    laptop.reach(&b);
    assert!(!runs(&guest, "b"));

    a.start();
    meet(&[&a, &laptop]);
    laptop.reach(&a);
    laptop.until("grants", |data| data["grants"][0]["note"].is_null());
}

#[test]
fn a_machine_whose_rank_forbids_it_is_told_who_can_revoke() {
    let [a, _laptop, phone, other, _guest] = fleet([
        "a",
        "laptop --mine",
        "phone --mine --role member",
        "other --role admin",
        "guest --role guest",
    ]);
    let grant = a.id("grant new --to guest --allow exec --on a");
    for (machine, why) in [(&phone, "role is too low"), (&other, "not in that grant's chain")] {
        a.reach(machine);
        let refusal = machine.refused(&format!("grant revoke {grant}"), "FORBIDDEN");
        assert!(refusal.contains(why) && refusal.contains("one of a, guest, laptop;"), "{refusal}");
    }
}
