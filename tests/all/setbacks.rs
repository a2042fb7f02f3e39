//! A follow-up that fails for one task holds up no other, and `doctor` names it.

use rusqlite::Connection;

use crate::harness::*;

/// Makes every change to one task's row in `table` fail, until the trigger `fault` is dropped.
fn plant_fault(machine: &Machine, table: &str, task: &str) -> Connection {
    let store = Connection::open(machine.home().join("store.db")).unwrap();
    let trigger = format!(
        "CREATE TRIGGER fault BEFORE UPDATE ON {table} WHEN new.id = x'{task}'
         BEGIN SELECT raise(ABORT, 'a planted fault'); END"
    );
    store.execute_batch(&trigger).unwrap();
    store
}

fn setbacks(machine: &Machine) -> Vec<String> {
    let messages = column(&machine.ok("doctor")["findings"], "message");
    list(&messages).iter().map(text).filter(|message| message.contains("has failed")).collect()
}

/// Queues three tasks while the executor is down, and plants a fault for the first in one store.
fn only_the_broken_task_waits(is_on_asker: bool, follow_up: &str) {
    let [mut asker, mut executor] = fleet(["a", "b"]);
    executor.stop();
    asker.until_offline(&executor);
    let line = format!("exec --machine b --detach -- {}", executor.tally());
    let [broken, others @ ..] = [(); 3].map(|()| asker.id(&line));
    asker.stop();
    let (side, table) = if is_on_asker { (&asker, "tasks") } else { (&executor, "runs") };
    let store = plant_fault(side, table, &broken);
    executor.start();
    asker.start();
    let side = if is_on_asker { &asker } else { &executor };

    for task in others.into_iter().chain([asker.id(&line)]) {
        asker.until_state(&task, "completed");
    }
    assert_eq!(executor.tallied(), 3);
    let [setback] = &setbacks(side)[..] else { panic!("{:?}", setbacks(side)) };
    for words in [follow_up, &broken, "a planted fault"] {
        assert!(setback.contains(words), "{setback}");
    }

    store.execute_batch("DROP TRIGGER fault").unwrap();
    asker.until_state(&broken, "completed");
    assert_eq!(executor.tallied(), 4);
    assert_eq!(setbacks(side), [""; 0]);
}

#[test]
fn a_task_that_the_asker_cannot_send_holds_up_no_other() {
    only_the_broken_task_waits(true, "sending tasks");
}

#[test]
fn a_task_that_the_executor_cannot_start_holds_up_no_other() {
    only_the_broken_task_waits(false, "running tasks");
}

#[test]
fn a_message_whose_turn_cannot_start_holds_up_no_later_message_to_that_bedo() {
    let [a] = fleet(["a"]);
    let a = a.with_agent("dev");
    a.tell("@dev", "read gate");
    let gate = a.at_gate();
    let broken = a.tell("@dev", "say never");
    a.until_state(&broken, "delivered");
    let _store = plant_fault(&a, "runs", &broken);
    let later = a.tell("@dev", "say later");
    drop(gate);
    assert_eq!(a.until_state(&later, "completed")["answer"], "later");
    assert_eq!(a.ok(&format!("task show {broken}"))["state"], "delivered");
}
