//! Replies that start again, are empty, or never come.

use crate::{harness::*, harnesses::posing_as};

fn chunk(kind: &str, words: &str, meta: Value) -> String {
    let content = json!({ "type": "text", "text": words });
    format!("update {}", json!({ "sessionUpdate": kind, "content": content, "_meta": meta }))
}

fn retry() -> String {
    chunk("agent_thought_chunk", "Retrying", json!({ "retry": true }))
}

#[test]
fn an_answer_that_gemini_starts_again_is_posted_once() {
    let a = posing_as("gemini");
    a.ok("config set unattended.owner exec");
    let again = chunk("agent_message_chunk", "It is 42.", json!({ "retry": true, "reset": true }));
    assert_eq!(a.ask("@scout", &format!("say It i\n{}\n{again}", retry()))["answer"], "It is 42.");
    // What came before a tool call was an earlier reply of the model, and stays.
    let task = a.ask("@scout", &format!("say Looking.\nask true\n{again}"));
    assert_eq!(task["answer"], "Looking.\n\nIt is 42.");
}

#[test]
fn a_reply_that_gemini_ends_with_nothing_fails_and_says_so() {
    let a = posing_as("gemini");
    for orders in ["nothing".to_owned(), format!("say It i\n{}", retry())] {
        let task = a.ask("@scout", &orders);
        assert_eq!(task["error_code"], "MODEL_ERROR", "{task:#}");
        assert!(text(&task["error"]).contains("empty or blocked"), "{task:#}");
    }
    let call = json!({
        "sessionUpdate": "tool_call", "toolCallId": "t", "title": "Read", "status": "completed",
    });
    assert_eq!(a.ask("@scout", &format!("update {call}"))["state"], "completed");
}

#[test]
fn the_end_of_stderr_is_kept_when_an_agent_crashes_hangs_or_is_stopped() {
    let a = Machine::found("a").0.with_agent("scout");
    let complain = "run printf 'first\\nsecond\\nghp_%036d\\nthird\\n' 7 >&2";
    let check = |task: Value, code: &str| {
        assert_eq!(task["error_code"], code, "{task:#}");
        let logs = a.ok(&format!("task logs {}", text(&task["id"])));
        for kept in [text(&logs["stderr"]), text(&task["output"])] {
            assert!(kept.starts_with("first\nsecond\n") && kept.contains("third"), "{kept}");
            assert!(!kept.contains("000007"), "{kept}");
        }
        text(&task["error"])
    };
    let crashed = check(a.ask("@scout", &format!("{complain}\ncrash")), "AGENT_CRASHED");
    assert!(crashed.contains("third | out of memory"), "{crashed}");

    let id = a.tell("@scout", &format!("{complain}\nread gate"));
    let gate = a.at_gate();
    a.ok(&format!("task cancel {id}"));
    check(a.until_state(&id, "cancelled"), "CANCELLED");
    drop(gate);

    // The process is already there, so the short limit does not have to cover its start.
    a.ask("@scout", complain);
    a.ok("config set agents.silence 1s");
    let hung = check(a.ask("@scout", "hang"), "HUNG");
    assert!(hung.contains("third"), "{hung}");
}
