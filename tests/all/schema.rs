//! `bedo schema`. `tests/browser/schema.test.js` checks real answers against what it prints.

use crate::harness::*;

#[test]
fn schemas_are_printed_with_no_node() {
    let machine = Machine::new("alone");
    let all = machine.ok("schema");
    let printed: Value = serde_json::from_str(&machine.run("schema say").text()).unwrap();
    assert_eq!(printed, row(&all["operations"], "name", "say"));
    assert_eq!(printed["args"]["required"], json!(["thread", "texts"]));
    assert_eq!((&printed["need"], &printed["item"]), (&json!("anyone"), &Value::Null));

    assert_eq!(machine.ok("schema grant.new")["need"], "operator");
    assert_eq!(machine.ok("schema task.wait")["item"]["title"], "Task");
    machine.refused("schema nonsense", "NOT_FOUND");
}
