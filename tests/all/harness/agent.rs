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
