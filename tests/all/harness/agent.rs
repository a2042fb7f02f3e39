//! The scripted ACP agent of `tests/src/agent.rs`, as a machine's harness.

use std::fs::{self, File};

use super::*;

pub const AGENT: &str = env!("CARGO_BIN_EXE_scripted-agent");

pub fn quoted(text: &str) -> String {
    shlex::try_quote(text).unwrap().into_owned()
}

impl Machine {
    /// Makes it the machine's first harness, called `name`. It ignores SIGTERM.
    pub fn install_agent(&self, name: &str) {
        let command = json!(["sh", "-c", "trap '' TERM; exec \"$0\" \"$1\"", AGENT, self.path("")]);
        self.ok(&format!("config set harnesses.{name} {}", quoted(&command.to_string())));
        make_pipe(&self.path("gate"));
    }

    /// Runs `line` with stand-ins for Node of that version and for npm, which installs the scripted agent under the
    /// name of each adapter. A file `offline` makes npm fail, and a file `login` logs the agent in.
    pub fn with_stand_in_npm(&self, node_version: &str, line: &str) -> Ran {
        let folder = quoted(self.path("").to_str().unwrap());
        let node = format!(r#"[ "$1" = --version ] && echo v{node_version} || exec sh "$@""#);
        let adapter = format!("[ $# = 0 ] && exec {AGENT} {folder} || test -e {folder}/login");
        let npm = format!(
            r#"echo "$@" > {folder}/npm-args; [ ! -e {folder}/offline ] || {{ echo ENOTFOUND >&2; exit 1; }}
            mkdir -p node_modules/.bin; cd node_modules/.bin; echo {} | tee claude-agent-acp > codex-acp"#,
            quoted(&adapter)
        );
        // A shell writes them, since a file that this process has open for writing may not be run by a child yet.
        self.folder_as_repo("").sh(&format!(
            r"mkdir -p tools; cd tools; printf '#!/bin/sh\n%s\n' {} > node
            printf '#!/bin/sh\n%s\n' {} > npm; chmod +x *",
            quoted(&node),
            quoted(&npm)
        ));
        let mut command = self.command(&format!("--json {line}"));
        command.env("PATH", format!("{}:/usr/bin:/bin", self.path("tools").display()));
        Running::start(command).finish(b"")
    }

    pub fn with_agent(self, id: &str) -> Self {
        self.install_agent("scripted");
        self.ok(&format!("recruit {id} --harness scripted"));
        self
    }

    pub fn rules(&self, rules: &[&str]) {
        fs::write(self.path("rules"), rules.join("\n")).unwrap();
    }

    /// Returns when an agent has come to the order `read gate`. Dropping the result lets it go on.
    pub fn at_gate(&self) -> File {
        let (gate, (send, opened)) = (self.path("gate"), std::sync::mpsc::channel());
        std::thread::spawn(move || send.send(File::create(gate).unwrap()));
        opened.recv_timeout(process::PATIENCE).expect("no agent came to the gate")
    }

    /// One entry for each turn that an agent has taken here.
    pub fn journal(&self) -> Vec<Value> {
        fs::read_to_string(self.path("journal"))
            .unwrap_or_default()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    pub fn prompts(&self) -> Vec<String> {
        self.journal().iter().map(|turn| text(&turn["prompt"])).collect()
    }

    /// Says it, and gives the id of the one turn that it asks for.
    pub fn tell(&self, thread: &str, words: &str) -> String {
        text(&self.ok(&format!("say {thread} {}", quoted(words)))["tasks"][0])
    }

    /// The task of the turn, once it has ended or a card holds it.
    pub fn ask(&self, handle: &str, words: &str) -> Value {
        self.data(&format!("ask {handle} {}", quoted(words))).1
    }

    /// What one MCP tool gives the Bedo, in a turn that this machine asks for.
    pub fn use_tool(&self, handle: &str, tool: &str, arguments: Value) -> Value {
        let task = self.ask(handle, &format!("tool {tool} {arguments}"));
        serde_json::from_str(text(&task["answer"]).trim_matches('`')).unwrap()
    }

    /// The machine's tasks, once `count` of this kind have ended and no task is open.
    pub fn settled(&self, kind: &str, count: usize) -> Vec<Value> {
        let of_kind = |data: &Value| {
            list(&data["tasks"])
                .iter()
                .filter(|task| task["kind"] == kind)
                .cloned()
                .collect::<Vec<_>>()
        };
        let is_open = |task: &Value| {
            ["queued", "sent", "delivered", "running", "waiting"]
                .contains(&task["state"].as_str().unwrap())
        };
        of_kind(&self.until("tasks --last 2000", |data| {
            of_kind(data).len() >= count && !list(&data["tasks"]).iter().any(is_open)
        }))
    }

    pub fn until_notice(&self, thread: &str, words: &str) {
        self.until(&format!("read {thread} --all"), |data| {
            list(&data["messages"]).iter().any(|message| {
                message["kind"] == "notice" && text(&message["text"]).contains(words)
            })
        });
    }

    /// The first card that waits, once there is one.
    pub fn next_card(&self) -> Value {
        self.until("approvals", |data| !list(&data["cards"]).is_empty())["cards"][0].take()
    }

    /// Lets an agent that acts for the fleet's owner run any command here without a card.
    pub fn allow_commands(&self) {
        self.ok("config set unattended.owner exec");
    }
}
