//! The demo's stand-in for a coding agent. It speaks ACP and really edits and runs files, but has no model: whatever it
//! is asked, it mends the one typo of the demo's repository.

use std::{fs, io, process::Command};

use bedo_sys::spawn;
use serde_json::{Value, json};

use crate::session;

pub const SUBCOMMAND: &str = "__demo-agent";
pub const FILE: &str = "greeting.txt";
pub const WRONG: &str = "Helo, fleet\n";
pub const RIGHT: &str = "Hello, fleet\n";
const CHECK: [&str; 3] = ["grep", "Hello", FILE];
const SESSION: &str = "demo";

/// Answers requests on stdin until it closes.
pub fn serve() -> io::Result<()> {
    while let Some(request) = receive()? {
        let result = match request["method"].as_str().unwrap_or_default() {
            "initialize" => json!({ "protocolVersion": 1 }),
            "session/new" => json!({ "sessionId": SESSION }),
            "session/prompt" => turn().map(|()| json!({ "stopReason": "end_turn" }))?,
            _ => json!({}),
        };
        if !request["id"].is_null() {
            send(json!({ "id": request["id"], "result": result }))?;
        }
    }
    Ok(())
}

fn turn() -> io::Result<()> {
    let path = std::path::absolute(FILE)?;
    let before = fs::read_to_string(&path)?;
    step("read", &format!("Read {FILE}"), json!({ "locations": [{ "path": path }] }))?;
    let after = before.replace(WRONG, RIGHT);
    fs::write(&path, &after)?;
    let diff = json!({ "type": "diff", "path": path, "oldText": before, "newText": after });
    step("edit", &format!("Edit {FILE}"), json!({ "content": [diff] }))?;

    let line = CHECK.join(" ");
    let answer = if is_allowed(&line)? {
        let ran = spawn::output(Command::new(CHECK[0]).args(&CHECK[1..]))?;
        let output = json!({ "output": String::from_utf8_lossy(&ran.stdout), "exit_code": ran.status.code() });
        step("execute", &line, json!({ "rawInput": { "command": line }, "rawOutput": output }))?;
        if ran.status.success() {
            "I fixed the typo, and the check passes."
        } else {
            "The check fails."
        }
    } else {
        "I fixed the typo, but was not allowed to check it."
    };
    update(
        json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": answer } }),
    )
}

/// Reports a tool call that has ended. A turn has one of each `kind`, so that is also its id.
fn step(kind: &str, title: &str, mut call: Value) -> io::Result<()> {
    let fields = [
        ("sessionUpdate", "tool_call"),
        ("toolCallId", kind),
        ("kind", kind),
        ("title", title),
        ("status", "completed"),
    ];
    for (field, value) in fields {
        call[field] = value.into();
    }
    update(call)
}

fn is_allowed(command: &str) -> io::Result<bool> {
    let input = json!({ "command": command });
    let call =
        json!({ "toolCallId": "execute", "kind": "execute", "title": command, "rawInput": input });
    let options = ["allow_once", "reject_once"]
        .map(|kind| json!({ "optionId": kind, "name": kind, "kind": kind }));
    let params = json!({ "sessionId": SESSION, "toolCall": call, "options": options });
    send(json!({ "id": "permission", "method": "session/request_permission", "params": params }))?;
    while let Some(message) = receive()? {
        if message["id"] == "permission" {
            return Ok(message["result"]["outcome"]["optionId"] == "allow_once");
        }
    }
    Ok(false)
}

fn update(update: Value) -> io::Result<()> {
    send(
        json!({ "method": "session/update", "params": { "sessionId": SESSION, "update": update } }),
    )
}

fn send(mut message: Value) -> io::Result<()> {
    message["jsonrpc"] = "2.0".into();
    session::print_json(&message)
}

fn receive() -> io::Result<Option<Value>> {
    io::stdin().lines().next().map(|line| Ok(serde_json::from_str(&line?)?)).transpose()
}
