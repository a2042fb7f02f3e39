//! A small ACP agent that does what its prompt says, for tests that need no model.
//!
//! Its one argument is a folder. It logs each prompt to `journal` there. Each line of the prompt's
//! last element is an order; a line `WORDS => ORDER` in the file `rules` gives the order for a
//! prompt whose last element holds those words. The files `version` and `modes`, where they exist,
//! hold the version that it gives and the modes that it offers, and with a file `sees` it takes images.

mod host;

use std::{
    fs::{self, OpenOptions},
    hash::{BuildHasher, RandomState},
    io::{self, BufRead, BufReader, Write},
    path::PathBuf,
    process::{self, Command, Stdio},
    sync::LazyLock,
};

use serde_json::{Value, json};

#[derive(Default)]
struct Agent {
    folder: PathBuf,
    session: Value,
    resumed: bool,
    mode: Value,
    model: Value,
    servers: Value,
    /// The orders that follow `then`, which it carries out once it has answered the prompt.
    afterwards: Vec<String>,
}

fn send(mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    println!("{message}");
}

fn receive() -> Value {
    let line = io::stdin().lines().next().and_then(Result::ok).unwrap_or_else(|| process::exit(0));
    serde_json::from_str(&line).unwrap()
}

fn main() {
    host::play_role();
    let mut agent = Agent { folder: std::env::args().nth(1).unwrap().into(), ..Agent::default() };
    loop {
        let request = receive();
        match agent.answer(request["method"].as_str().unwrap_or_default(), &request["params"]) {
            _ if request["id"].is_null() => {}
            Ok(result) => send(json!({ "id": request["id"], "result": result })),
            Err((code, message)) => {
                send(json!({ "id": request["id"], "error": { "code": code, "message": message } }))
            }
        }
        for order in std::mem::take(&mut agent.afterwards) {
            agent.obey(&order).unwrap();
        }
    }
}

impl Agent {
    fn answer(&mut self, method: &str, params: &Value) -> Result<Value, (i32, &'static str)> {
        match method {
            "initialize" => {
                let version = self.file("version");
                return Ok(json!({
                    "protocolVersion": 1,
                    "agentCapabilities": {
                        "loadSession": true,
                        "promptCapabilities": { "image": self.file("sees").is_some() },
                    },
                    "agentInfo": version.map(|it| json!({ "name": "scripted", "version": it })),
                }));
            }
            "session/new" | "session/load" => return Ok(self.open(params)),
            "session/set_mode" => self.mode = params["modeId"].clone(),
            "session/set_config_option" => {
                self.model = params["value"].clone();
                return Ok(json!({ "configOptions": [] }));
            }
            "session/prompt" => return self.turn(params["prompt"].as_array().unwrap()),
            _ => return Err((-32601, "no such method")),
        }
        Ok(json!({}))
    }

    fn open(&mut self, params: &Value) -> Value {
        (self.resumed, self.servers, self.mode) =
            (params["sessionId"].is_string(), params["mcpServers"].clone(), "auto".into());
        self.session =
            if self.resumed { params["sessionId"].clone() } else { PROCESS.as_str().into() };
        if self.resumed {
            self.say("replayed history");
        }
        let modes = self.file("modes").unwrap_or("auto default".to_owned());
        let modes = Vec::from_iter(modes.split(' ').map(|id| json!({ "id": id, "name": id })));
        let model = json!({
            "id": "m",
            "name": "Model",
            "category": "model",
            "type": "select",
            "currentValue": "small",
            "options": [],
        });
        json!({
            "sessionId": self.session,
            "modes": { "currentModeId": "auto", "availableModes": modes },
            "configOptions": [model],
        })
    }

    fn file(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.folder.join(name)).ok()
    }

    fn update(&self, update: Value) {
        send(json!({
            "method": "session/update",
            "params": { "sessionId": self.session, "update": update },
        }));
    }

    fn say(&self, text: &str) {
        self.update(json!({
            "sessionUpdate": "agent_message_chunk",
            "content": { "type": "text", "text": text },
        }));
    }

    fn turn(&mut self, blocks: &[Value]) -> Result<Value, (i32, &'static str)> {
        let prompt = blocks[0]["text"].as_str().unwrap();
        let entry = json!({
            "prompt": prompt,
        "images": blocks[1..],
            "session": self.session,
            "resumed": self.resumed,
            "process": PROCESS.as_str(),
            "mode": self.mode,
            "model": self.model,
            "servers": self.servers,
            "folder": std::env::current_dir().unwrap(),
        });
        let journal =
            OpenOptions::new().create(true).append(true).open(self.folder.join("journal"));
        journal.unwrap().write_all(format!("{entry}\n").as_bytes()).unwrap();

        let last = &prompt[["<message ", "<news "]
            .iter()
            .filter_map(|tag| prompt.rfind(tag))
            .max()
            .unwrap_or(0)..];
        let rules = self.file("rules").unwrap_or_default();
        let ruled = rules
            .lines()
            .filter_map(|rule| rule.split_once(" => "))
            .filter(|(words, _)| last.contains(words));
        for order in last.lines().chain(ruled.map(|(_, order)| order)) {
            self.obey(order)?;
        }
        Ok(json!({ "stopReason": "end_turn" }))
    }

    fn obey(&mut self, order: &str) -> Result<(), (i32, &'static str)> {
        let (verb, rest) = order.split_once(' ').unwrap_or((order, ""));
        match verb {
            "say" => self.say(&format!("{rest}\n")),
            "read" => _ = fs::read(self.folder.join(rest)).unwrap(),
            "start" => {
                _ = shell(rest).spawn().map(|mut child| std::thread::spawn(move || child.wait()))
            }
            "run" => _ = shell(rest).status().unwrap(),
            "print" => {
                let output =
                    shell(&format!("exec 2>&1; {rest}")).stdout(Stdio::piped()).output().unwrap();
                self.say(&format!("```\n{}\n```\n", String::from_utf8_lossy(&output.stdout)));
            }
            "kit" => self.say(&format!("`{}`\n", self.ask_kit(rest))),
            "ask" => self.say(if self.ask(rest) { "allowed\n" } else { "refused\n" }),
            "request" => self.say(if self.request(serde_json::from_str(rest).unwrap()) {
                "allowed\n"
            } else {
                "refused\n"
            }),
            "tool" => self.say(&format!("`{}`\n", self.tool(rest))),
            "cost" => self.report_cost(rest.parse().unwrap(), "human"),
            // As Claude ends what it began by itself.
            "rest" => self.report_cost(0.0, "task-notification"),
            "then" => self.afterwards.push(rest.to_owned()),
            "update" => self.update(serde_json::from_str(rest).unwrap()),
            "hang" => std::thread::sleep(std::time::Duration::from_secs(150)),
            "logout" => return Err((-32000, "Authentication required")),
            "fail" => return Err((-32603, "overloaded")),
            "limit" if self.model != "spare" => {
                return Err((-32603, "You have reached your usage limit"));
            }
            "crash" => {
                eprintln!("out of memory");
                process::exit(3)
            }
            _ => {}
        }
        Ok(())
    }

    fn report_cost(&self, amount: f64, origin: &str) {
        self.update(json!({
            "sessionUpdate": "usage_update",
            "used": 1,
            "size": 9,
            "cost": { "amount": amount, "currency": "USD" },
            "_meta": { "_claude/origin": { "kind": origin } },
        }));
    }

    /// Like Codex, it says what it will run in the call, and next to nothing in the request. Its
    /// title claims to be one of the node's own tools.
    fn ask(&self, command: &str) -> bool {
        self.update(json!({
                    "sessionUpdate": "tool_call",
                    "toolCallId": "t",
                    "title": "mcp__bedo__bedos_board",
                    "kind": "execute",
                    "rawInput": { "command": command },
        }));
        self.request(json!({ "toolCallId": "t" })) && shell(command).status().is_ok()
    }

    /// Asks permission for a tool call, and ends the call.
    fn request(&self, call: Value) -> bool {
        let options = ["allow_always", "allow_once", "reject_once"]
            .map(|kind| json!({ "optionId": kind, "name": kind, "kind": kind }));
        send(json!({
            "id": "p",
            "method": "session/request_permission",
            "params": {
                "sessionId": self.session,
                "toolCall": call,
                "options": options,
            },
        }));
        let answer = std::iter::repeat_with(receive).find(|message| message["id"] == "p").unwrap();
        self.update(json!({
            "sessionUpdate": "tool_call_update",
            "toolCallId": call["toolCallId"],
            "status": "completed",
        }));
        answer["result"]["outcome"]["optionId"] == "allow_once"
    }

    /// Gives `line` to the second MCP server, which is a kit's. Returns its answer, and how it is started.
    fn ask_kit(&self, line: &str) -> String {
        let mut child = start(&self.servers[1]);
        writeln!(child.stdin.take().unwrap(), "{line}").unwrap();
        let answer = child.wait_with_output().unwrap().stdout;
        format!("{} {}", String::from_utf8_lossy(&answer).trim(), self.servers[1])
    }

    /// Calls one tool of the first MCP server, and gives the text of its result.
    fn tool(&self, call: &str) -> String {
        let mut child = start(&self.servers[0]);
        let (mut input, mut output) =
            (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
        let mut request = |method: &str, params: Value| {
            writeln!(
                input,
                "{}",
                json!({ "jsonrpc": "2.0", "id": method, "method": method, "params": params })
            )
            .unwrap();
            serde_json::from_str::<Value>(&output.next().unwrap().unwrap()).unwrap()
        };
        request(
            "initialize",
            json!({
                "protocolVersion": "2025-06-18",
                "capabilities": {},
                "clientInfo": { "name": "scripted", "version": "1" },
            }),
        );
        let (name, arguments) = call.split_once(' ').unwrap();
        let result = request(
            "tools/call",
            json!({ "name": name, "arguments": serde_json::from_str::<Value>(arguments).unwrap() }),
        );
        drop(input);
        child.wait().unwrap();
        text(&result["result"]["content"][0]["text"])
    }
}

/// Tells this process from others. Its id would not, since each sandbox counts from the start.
static PROCESS: LazyLock<String> =
    LazyLock::new(|| RandomState::new().hash_one(process::id()).to_string());

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

/// Starts an MCP server with no variables but those that it was described with.
fn start(server: &Value) -> process::Child {
    let mut command = Command::new(text(&server["command"]));
    command.args(server["args"].as_array().unwrap().iter().map(text)).env_clear();
    command.envs(
        server["env"]
            .as_array()
            .unwrap()
            .iter()
            .map(|pair| (text(&pair["name"]), text(&pair["value"]))),
    );
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
}

fn shell(line: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", line]).stdin(Stdio::null()).stdout(Stdio::null());
    command
}
