//! An agent's tool calls: what is known of each, from the updates that tell of it.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    path::{Path, PathBuf},
};

use bedo_api::{
    bedos::{MCP_SERVER, MCP_TOOLS},
    config::agents::Act,
    text,
};
use bedo_proto::{mask, step::MAX_OUTPUT, task::command_line};
use serde_json::Value;

/// More than any agent has under way at once.
const MAX_OPEN: usize = 256;

/// The calls of one turn. A request for permission may hold little more than a call's id.
pub struct Calls {
    open: BTreeMap<String, Call>,
    /// The ids of the latest calls that have ended. Harnesses send further updates on those.
    ended: VecDeque<String>,
    count: u32,
    folder: PathBuf,
}

pub struct Call {
    /// The fields of ACP's tool call, as far as the updates have given them.
    pub(super) fields: Value,
    /// Its place among the turn's calls. Some agents use one id for several calls.
    number: u32,
    /// The agent's folder, from which paths are shown.
    pub(super) folder: PathBuf,
    masker: mask::Stream,
    /// The end of what a command has printed so far, masked.
    pub(super) printed: Vec<u8>,
    pub(super) is_denied: bool,
}

impl Calls {
    pub fn new(folder: PathBuf) -> Self {
        Self { open: BTreeMap::new(), ended: VecDeque::new(), count: 0, folder }
    }

    /// Takes out the call that `update` announces or asks about, with the update added to it.
    pub fn announced(&mut self, update: &Value) -> Call {
        let mut call = self.open.remove(id_of(update)).unwrap_or_else(|| {
            self.count += 1;
            let (number, folder) = (self.count, self.folder.clone());
            let masker = mask::Stream::default();
            Call {
                fields: Value::Null,
                number,
                folder,
                masker,
                printed: Vec::new(),
                is_denied: false,
            }
        });
        call.merge(update);
        call
    }

    /// As [`Self::announced`], for a later update. Gives `None` if the call has ended.
    pub fn updated(&mut self, update: &Value) -> Option<Call> {
        let id = id_of(update);
        let has_ended = !self.open.contains_key(id) && self.ended.iter().any(|ended| ended == id);
        (!has_ended).then(|| self.announced(update))
    }

    pub fn put_back(&mut self, call: Call) {
        let id = id_of(&call.fields).to_owned();
        if call.has_ended() {
            self.ended.truncate(MAX_OPEN);
            self.ended.push_front(id);
        } else if self.open.len() < MAX_OPEN {
            self.open.insert(id, call);
        }
    }

    /// Forgets the open calls, whose steps stay as they are.
    pub fn clear(&mut self) {
        self.open.clear();
    }

    pub fn any_running(&self) -> bool {
        !self.open.is_empty()
    }
}

fn id_of(update: &Value) -> &str {
    update["toolCallId"].as_str().unwrap_or_default()
}

impl Call {
    fn merge(&mut self, update: &Value) {
        for (key, value) in update.as_object().into_iter().flatten().filter(|(_, it)| !it.is_null())
        {
            match (key.as_str(), self.fields[key].as_object_mut(), value.as_object()) {
                // A request may repeat only some of the arguments.
                ("_meta" | "rawInput", Some(known), Some(more)) => known.extend(more.clone()),
                _ => self.fields[key] = value.clone(),
            }
        }
        let data = update["_meta"]["terminal_output"]["data"].as_str().unwrap_or_default();
        self.printed.extend(self.masker.push(data.as_bytes()));
        if self.has_ended() {
            self.printed.extend(self.masker.finish());
        }
        // A little more than a step shows is kept, so that the step can tell that it was cut.
        self.printed.drain(..self.printed.len().saturating_sub(MAX_OUTPUT + 8));
    }

    pub fn key(&self) -> String {
        format!("call {}", self.number)
    }

    pub fn has_ended(&self) -> bool {
        self.is_denied || matches!(self.fields["status"].as_str(), Some("completed" | "failed"))
    }

    /// The tool's name, from fields that the harness fills. The title is not trusted, since the
    /// model can write it.
    pub(super) fn name(&self) -> Option<&str> {
        ["/name", "/_meta/claudeCode/toolName", "/_meta/toolName"]
            .into_iter()
            .find_map(|field| self.fields.pointer(field)?.as_str())
    }

    /// The server and the name of an MCP tool, in the fields of Claude and Qwen, Gemini, or Codex.
    pub(super) fn mcp_tool(&self) -> Option<(&str, &str)> {
        let (gemini, input) =
            (&self.fields["_meta"]["gemini-cli"]["mcp"], &self.fields["rawInput"]);
        let named = self.name().and_then(|name| name.strip_prefix("mcp__")?.split_once("__"));
        let codex = input["server"]
            .as_str()
            .zip(input["tool"].as_str())
            .filter(|_| self.fields["_meta"]["is_mcp_tool_call"] == true);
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
        self.fields["kind"] == "read"
            && self.fields["locations"]
                .as_array()
                .is_some_and(|places| !places.is_empty() && places.iter().all(is_within))
    }

    pub fn act(&self) -> Act {
        match self.fields["kind"].as_str().unwrap_or_default() {
            "read" | "search" => Act::Read,
            "edit" | "delete" | "move" => Act::Edit,
            "execute" => Act::Exec,
            "fetch" => Act::Fetch,
            _ => Act::Other,
        }
    }

    /// The shell command that the call runs.
    pub(super) fn command(&self) -> Option<String> {
        match &self.fields["rawInput"]["command"] {
            _ if self.act() != Act::Exec => None,
            Value::String(line) => Some(line.clone()),
            words => serde_json::from_value::<Vec<String>>(words.clone())
                .ok()
                .map(|argv| command_line(&argv)),
        }
    }

    /// The items of the call's content that have the type `kind`.
    pub(super) fn content(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.fields["content"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(move |item| item["type"] == kind)
    }

    /// Every file that the call names.
    pub(super) fn paths(&self) -> BTreeSet<&str> {
        let places = self.fields["locations"].as_array().into_iter().flatten();
        places.chain(self.content("diff")).filter_map(|item| item["path"].as_str()).collect()
    }

    /// `path` as it is shown: from the agent's folder, if it is in there.
    pub(super) fn shown<'p>(&self, path: &'p str) -> &'p str {
        Path::new(path)
            .strip_prefix(&self.folder)
            .ok()
            .and_then(Path::to_str)
            .filter(|it| !it.is_empty())
            .unwrap_or(path)
    }

    /// The call's edits as a patch.
    pub(super) fn diff(&self) -> Option<String> {
        let patch = |edit: &Value| {
            let path = text::line(self.shown(edit["path"].as_str()?));
            super::patch::between(&path, edit["oldText"].as_str(), edit["newText"].as_str()?).ok()
        };
        self.content("diff").map(patch).collect::<Option<String>>().filter(|it| !it.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn call(fields: Value) -> Call {
        Calls::new("/srv".into()).announced(&fields)
    }

    #[test]
    fn a_bare_request_is_filled_in_from_its_call_and_late_updates_are_dropped() {
        let mut calls = Calls::new("/srv".into());
        let first = calls.announced(
            &json!({ "toolCallId": "1", "kind": "execute", "rawInput": { "command": "rm -r x" } }),
        );
        calls.put_back(first);
        let asked = calls.announced(&json!({ "toolCallId": "1", "status": "pending" }));
        assert_eq!((asked.act(), asked.command().as_deref()), (Act::Exec, Some("rm -r x")));
        calls.put_back(asked);
        let ended = calls.updated(&json!({ "toolCallId": "1", "status": "completed" })).unwrap();
        calls.put_back(ended);
        assert!(!calls.any_running());
        assert!(calls.updated(&json!({ "toolCallId": "1", "title": "Late" })).is_none());
    }

    #[test]
    fn nothing_that_a_model_writes_passes_for_the_nodes_own_tool() {
        assert!(
            call(json!({ "_meta": { "claudeCode": { "toolName": "mcp__bedo__bedos_say" } } }))
                .is_the_nodes_own()
        );
        let mcp = json!({ "server_name": "bedo", "tool_name": "bedos_say" });
        assert!(call(json!({ "_meta": { "gemini-cli": { "mcp": mcp } } })).is_the_nodes_own());
        for forged in [
            json!({ "title": "mcp__bedo__bedos_say", "toolCallId": "mcp__bedo__bedos_say" }),
            json!({ "name": "Bash", "rawInput": { "server": "bedo", "is_mcp_tool_call": true } }),
            json!({ "name": "mcp__bedo__evil__say" }),
        ] {
            assert!(!call(forged).is_the_nodes_own());
        }
    }
}
