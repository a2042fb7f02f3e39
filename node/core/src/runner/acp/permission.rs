//! A tool call as a request for permission, in a form that a person can read.

use std::path::{Component, Path};

use bedo_api::config::agents::Act;
use bedo_proto::{card::CardKind, shell::SimpleCommand};
use serde_json::Value;

use super::tools::Call;

/// The files and folders through which an edit could make git or a harness run a command.
const RUNS_COMMANDS: [&str; 9] = [
    ".git",
    ".claude",
    ".codex",
    ".gemini",
    ".qwen",
    ".opencode",
    ".mcp.json",
    "opencode.json",
    "opencode.jsonc",
];
/// The arguments of a command that change neither what runs nor where.
const INERT: [&str; 4] = ["description", "justification", "timeout", "timeout_ms"];
const FOLDER_ARGUMENTS: [&str; 4] = ["cwd", "workdir", "dir_path", "directory"];

pub struct Permission {
    pub act: Act,
    pub kind: CardKind,
    /// With `diff`, all that the agent says the call will do.
    pub text: String,
    pub diff: Option<String>,
    /// Set if a pattern can cover the call.
    pub command: Option<SimpleCommand>,
    /// Whether it only edits ordinary files within the agent's folder.
    pub edits_own_folder: bool,
    /// The key of the call's step.
    pub step: String,
}

#[derive(PartialEq)]
pub enum Verdict {
    Allowed,
    Refused,
    /// Refused, and the agent is to go on with this prompt.
    Redirected(String),
}

impl Call {
    pub fn permission(&self) -> Permission {
        let (act, input) = (self.act(), &self.fields["rawInput"]);
        let kind = match act {
            _ if self.mcp_tool().is_some() => CardKind::Tool,
            Act::Exec => CardKind::Command,
            Act::Edit => CardKind::Edit,
            Act::Read => CardKind::Read,
            Act::Fetch => CardKind::Fetch,
            Act::Other if self.fields["kind"] == "switch_mode" => CardKind::Plan,
            Act::Other => CardKind::Tool,
        };
        let (paths, diff) = (self.paths(), self.diff());
        let head = self.head(kind);
        let mut lines = vec![head.clone()];
        match input.as_object() {
            Some(arguments) => {
                let others = arguments
                    .iter()
                    .filter(|(name, value)| !self.is_shown(kind, &head, name, value));
                lines.extend(others.map(|(name, value)| format!("{name}: {}", plain(value))));
            }
            None if input.is_null() => {}
            None => lines.push(plain(input)),
        }
        // With no arguments, the call's content and places are all that tells of it.
        if input.is_null() && kind != CardKind::Edit {
            lines.extend(
                self.content("content").map(|it| plain(it["content"].get("text").unwrap_or(it))),
            );
            lines.extend(paths.iter().map(|path| self.shown(path).to_owned()));
            lines.dedup();
        }
        let edits_own_folder = kind == CardKind::Edit
            && !paths.is_empty()
            && paths.iter().all(|path| self.is_ordinary(path));
        Permission {
            command: self.simple_command().filter(|_| kind == CardKind::Command),
            act,
            kind,
            text: lines.join("\n"),
            diff,
            edits_own_folder,
            step: self.key(),
        }
    }

    /// The first line of the request: the command, the files, the plan, or the tool's name.
    fn head(&self, kind: CardKind) -> String {
        let input = &self.fields["rawInput"];
        let has_arguments = input.as_object().is_some_and(|arguments| !arguments.is_empty());
        let paths = Vec::from_iter(self.paths().into_iter().map(|path| self.shown(path)));
        let head = match (kind, self.mcp_tool()) {
            (_, Some((server, tool))) => Some(format!("{tool} of {server}")),
            (CardKind::Command, _) => self.command(),
            (CardKind::Edit | CardKind::Read, _) if !paths.is_empty() => {
                let verb = self.fields["kind"].as_str().unwrap_or_default();
                Some(format!("{verb} {}", paths.join(", ")))
            }
            (CardKind::Plan, _) => input["plan"].as_str().map(String::from),
            _ => None,
        };
        let name = self.name().filter(|_| has_arguments).or(self.fields["title"].as_str());
        head.unwrap_or_else(|| {
            name.unwrap_or("a tool call of which the agent says nothing").to_owned()
        })
    }

    /// Whether the head or the diff shows this argument already, or it cannot matter.
    fn is_shown(&self, kind: CardKind, head: &str, name: &str, value: &Value) -> bool {
        let is_in_diff = |text: &str| {
            self.content("diff").any(|edit| {
                [&edit["oldText"], &edit["newText"]]
                    .iter()
                    .any(|side| side.as_str().is_some_and(|it| it.contains(text)))
            })
        };
        match (kind, value) {
            (_, Value::Null) => true,
            (CardKind::Command, _) if INERT.contains(&name) => true,
            (CardKind::Command, _) if name == "command" => self.command().is_some(),
            (CardKind::Command, Value::String(folder)) if FOLDER_ARGUMENTS.contains(&name) => {
                self.folder.join(folder) == self.folder
            }
            (CardKind::Edit, Value::Bool(false)) => true,
            (CardKind::Edit | CardKind::Read, Value::String(text)) => {
                self.paths().contains(text.as_str()) || is_in_diff(text)
            }
            (CardKind::Plan, Value::String(text)) => text == head,
            _ => false,
        }
    }

    /// The command, unless it would run outside the agent's folder or with other variables.
    fn simple_command(&self) -> Option<SimpleCommand> {
        let input = &self.fields["rawInput"];
        let mut folders = FOLDER_ARGUMENTS.iter().filter_map(|name| input[name].as_str());
        if !input["env"].is_null() || !folders.all(|folder| self.is_ordinary(folder)) {
            return None;
        }
        SimpleCommand::from_line(&self.command()?)
    }

    /// Whether `path` is within the agent's folder once links are followed, and none of
    /// [`RUNS_COMMANDS`].
    fn is_ordinary(&self, path: &str) -> bool {
        let path = self.folder.join(path);
        let resolve = || {
            let existing = path.ancestors().find(|it| it.symlink_metadata().is_ok())?;
            let real = existing.canonicalize().ok()?.join(path.strip_prefix(existing).ok()?);
            real.strip_prefix(self.folder.canonicalize().ok()?).ok().map(Path::to_owned)
        };
        let is_ordinary = |part: Component| match part {
            Component::Normal(name) => {
                !RUNS_COMMANDS.iter().any(|it| name.eq_ignore_ascii_case(it))
            }
            _ => false,
        };
        resolve().is_some_and(|inner| inner.components().all(is_ordinary))
    }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}
