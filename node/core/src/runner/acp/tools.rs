//! An agent's tool calls: what each is, and what a card must show of it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use bedo_api::{
    bedos::{MCP_SERVER, MCP_TOOLS},
    config::agents::Act,
};
use serde_json::Value;

/// More than any agent has under way at once.
const MAX_OPEN: usize = 256;

/// The calls that have not ended. A request for permission may hold little more than a call's id.
#[derive(Default)]
pub struct Calls(BTreeMap<String, Call>);

#[derive(Clone, Default)]
pub struct Call(Value);

impl Calls {
    /// Adds what `update` says to what is known of its call.
    pub fn merge(&mut self, update: Value) -> Call {
        let id = update["toolCallId"].as_str().unwrap_or_default().to_owned();
        let mut call = self.0.remove(&id).unwrap_or_default();
        for (key, value) in
            update.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
        {
            match (key.as_str(), call.0[key].as_object_mut()) {
                // A request may repeat only some of the arguments.
                ("_meta" | "rawInput", Some(known)) if value.is_object() => {
                    known.extend(value.as_object().cloned().unwrap_or_default())
                }
                _ => call.0[key] = value.clone(),
            }
        }
        if !matches!(call.0["status"].as_str(), Some("completed" | "failed"))
            && self.0.len() < MAX_OPEN
        {
            self.0.insert(id, call.clone());
        }
        call
    }

    pub fn close(&mut self, id: &str) {
        self.0.remove(id);
    }

    pub fn any_running(&self) -> bool {
        !self.0.is_empty()
    }
}

impl Call {
    /// The tool's name, from fields that the harness fills. The title is not trusted, since the
    /// model can write it.
    fn name(&self) -> Option<&str> {
        ["/name", "/_meta/claudeCode/toolName", "/_meta/toolName"]
            .into_iter()
            .find_map(|field| self.0.pointer(field)?.as_str())
    }

    /// The server and the name of an MCP tool, in the fields of Claude and Qwen, Gemini, or Codex.
    fn mcp_tool(&self) -> Option<(&str, &str)> {
        let (gemini, input) = (&self.0["_meta"]["gemini-cli"]["mcp"], &self.0["rawInput"]);
        let named = self.name().and_then(|name| name.strip_prefix("mcp__")?.split_once("__"));
        let codex = input["server"]
            .as_str()
            .zip(input["tool"].as_str())
            .filter(|_| self.0["_meta"]["is_mcp_tool_call"] == true);
        named.or(gemini["server_name"].as_str().zip(gemini["tool_name"].as_str())).or(codex)
    }

    pub fn is_the_nodes_own(&self) -> bool {
        self.mcp_tool()
            .is_some_and(|(server, tool)| server == MCP_SERVER && MCP_TOOLS.contains(&tool))
    }

    /// Whether the call only reads files within `folders`.
    pub fn reads_within(&self, folders: &[PathBuf]) -> bool {
        let is_within = |place: &Value| {
            let path = place["path"].as_str().and_then(|path| Path::new(path).canonicalize().ok());
            path.is_some_and(|path| {
                folders
                    .iter()
                    .filter_map(|folder| folder.canonicalize().ok())
                    .any(|folder| path.starts_with(folder))
            })
        };
        self.0["kind"] == "read"
            && self.0["locations"]
                .as_array()
                .is_some_and(|places| !places.is_empty() && places.iter().all(is_within))
    }

    pub fn act(&self) -> Act {
        match self.0["kind"].as_str().unwrap_or_default() {
            "read" | "search" => Act::Read,
            "edit" | "delete" | "move" => Act::Edit,
            "execute" => Act::Exec,
            "fetch" => Act::Fetch,
            _ => Act::Other,
        }
    }

    /// All that the agent says the call will do.
    pub fn describe(&self) -> String {
        let mut input = self.0["rawInput"].clone();
        let command = input
            .as_object_mut()
            .filter(|_| self.act() == Act::Exec)
            .and_then(|input| input.shift_remove("command"));
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let is_empty = |value: &Value| matches!(value.to_string().as_str(), "null" | "{}" | "[]");
        let head = match (&command, self.name()) {
            (None, None) if let Some((server, tool)) = self.mcp_tool() => {
                format!("{tool} of {server}: {}", self.0["title"])
            }
            (Some(command), _) => text(command),
            (None, Some(name)) if !is_empty(&input) => name.to_owned(),
            _ => self.0["title"]
                .as_str()
                .unwrap_or("a tool call of which the agent says nothing")
                .to_owned(),
        };
        let details = [&input, &self.0["content"], &self.0["locations"]]
            .into_iter()
            .take(if command.is_some() { 1 } else { 3 })
            .find(|value| !is_empty(value));
        details.map_or(head.clone(), |details| format!("{head} {details}"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_bare_request_is_filled_in_from_its_call() {
        let mut calls = Calls::default();
        calls.merge(json!({
            "toolCallId": "1",
            "title": "List files",
            "kind": "execute",
            "rawInput": { "command": "rm -r x", "cwd": "/srv" }
        }));
        let call = calls.merge(
            json!({ "toolCallId": "1", "status": "pending", "rawInput": { "command": "rm -r x" } }),
        );
        assert_eq!(
            (call.act(), call.describe().as_str()),
            (Act::Exec, r#"rm -r x {"cwd":"/srv"}"#)
        );
        calls.merge(json!({ "toolCallId": "1", "status": "completed" }));
        assert!(!calls.any_running());
    }

    #[test]
    fn nothing_that_a_model_writes_passes_for_the_nodes_own_tool() {
        assert!(
            Call(json!({ "_meta": { "claudeCode": { "toolName": "mcp__bedo__bedos_say" } } }))
                .is_the_nodes_own()
        );
        let mcp = json!({ "server_name": "bedo", "tool_name": "bedos_say" });
        assert!(Call(json!({ "_meta": { "gemini-cli": { "mcp": mcp } } })).is_the_nodes_own());
        for forged in [
            json!({ "title": "mcp__bedo__bedos_say", "toolCallId": "mcp__bedo__bedos_say" }),
            json!({ "name": "Bash", "rawInput": { "server": "bedo", "is_mcp_tool_call": true } }),
            json!({ "name": "mcp__bedo__evil__say" }),
        ] {
            assert!(!Call(forged).is_the_nodes_own());
        }
    }
}
