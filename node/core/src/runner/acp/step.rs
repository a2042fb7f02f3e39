//! A tool call as a step.

use bedo_api::config::agents::Act;
use bedo_proto::{
    Short, mask,
    step::{MAX_OUTPUT, Step, StepKind, StepState, end_of},
};
use serde_json::{Value, json};

use super::tools::Call;

fn masked<const MAX: usize>(text: &str) -> Short<MAX> {
    Short::cut(&mask::text(text).0)
}

impl Call {
    /// `None` while the model is still writing the call's arguments.
    pub fn step(&self) -> Option<Step> {
        if self.fields["rawInput"] == json!({}) && !self.has_ended() {
            return None;
        }
        let kind = match (self.act(), self.fields["kind"].as_str()) {
            _ if self.mcp_tool().is_some() => StepKind::Tool,
            (Act::Exec, _) => StepKind::Command,
            (Act::Edit, _) => StepKind::Edit,
            (Act::Read, _) => StepKind::Read,
            (Act::Fetch, _) => StepKind::Fetch,
            (Act::Other, Some("switch_mode")) => StepKind::Plan,
            (Act::Other, _) => StepKind::Tool,
        };
        let exit_code = self.exit_code();
        let state = match self.fields["status"].as_str() {
            _ if self.is_denied => StepState::Denied,
            Some("completed") if exit_code.is_none_or(|code| code == 0) => StepState::Completed,
            Some("completed" | "failed") => StepState::Failed,
            _ => StepState::Running,
        };
        let paths = Vec::from_iter(self.paths().into_iter().map(|path| self.shown(path)));
        let title = match (kind, self.mcp_tool()) {
            (_, Some((server, tool))) => format!("{tool} of {server}"),
            (StepKind::Edit, _) if !paths.is_empty() => paths.join(", "),
            _ => self.fields["title"].as_str().unwrap_or_default().to_owned(),
        };
        // Gemini gives a command only as the title.
        let command = self.command().or(Some(title.clone())).filter(|_| kind == StepKind::Command);
        Some(Step {
            exit_code,
            title: masked(command.as_ref().unwrap_or(&title)),
            command: command.as_deref().map(masked),
            output: self.output().map(|output| end_of(&output, MAX_OUTPUT).into()),
            path: paths.first().map(|path| masked(path)),
            diff: self.diff().as_deref().map(masked),
            ..Step::new(kind, state)
        })
    }

    /// The status in the fields of Claude and Codex, of Codex's reads, or of OpenCode.
    fn exit_code(&self) -> Option<i32> {
        let fields = [
            "/_meta/terminal_exit/exit_code",
            "/rawOutput/exit_code",
            "/rawOutput/exitCode",
            "/rawOutput/metadata/exit",
        ];
        fields.into_iter().find_map(|field| self.fields.pointer(field)?.as_i64()?.try_into().ok())
    }

    /// What the call printed or returned, masked.
    fn output(&self) -> Option<String> {
        if !self.printed.is_empty() {
            return Some(String::from_utf8_lossy(&self.printed).into_owned());
        }
        let texts =
            Vec::from_iter(self.content("content").filter_map(|it| it["content"]["text"].as_str()));
        let raw = &self.fields["rawOutput"];
        let named =
            ["aggregated_output", "output", "stdout", "stderr"].map(|name| raw[name].as_str());
        let text = match raw {
            _ if !texts.is_empty() => texts.join("\n"),
            Value::String(text) => text.clone(),
            _ if named.iter().any(Option::is_some) => named.into_iter().flatten().collect(),
            Value::Null => return None,
            _ if self.act() == Act::Exec => return None,
            other => other.to_string(),
        };
        Some(mask::text(&text).0.into_owned()).filter(|text| !text.is_empty())
    }
}
