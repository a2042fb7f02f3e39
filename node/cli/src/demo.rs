//! `demo`: three real nodes on loopback. Every step is a real command, and is checked.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    sync::mpsc,
};

use bedo_api::{
    Code, Error, Identity, Operation, Result,
    client::Client,
    config::Home,
    fleet::{GetBoard, Where},
    rights::GetAudit,
    text,
    threads::{MessageKind, Read},
    web::OpenPage,
};
use bedo_proto::task::command_line;
use bedo_sys::spawn;
use serde_json::json;
use tempfile::TempDir;

use crate::{
    session::{self, Session, Status},
    web,
};

const LAPTOP: &str = "laptop";
const GPU: &str = "gpu-box";
const MAC: &str = "mac";
const LOOPBACK: &str = "127.0.0.1:0";
const PATIENCE: &str = "15s";
const BUILDER: &str = r#"read -r work; echo "Done on $BEDO_MACHINE: $work""#;

pub fn run(session: &Session, with_page: bool) -> Result<Status> {
    // Ctrl-C ends the commands that the demo runs. This process stays, to clean up after them.
    let (interrupt, interrupted) = mpsc::channel();
    bedo_sys::process::on_interrupt(move || _ = interrupt.send(())).map_err(Error::internal)?;
    let folder = TempDir::with_prefix("bedo-demo-")
        .map_err(|error| Error::io("create a folder in", &std::env::temp_dir(), &error))?;
    let mut demo =
        Demo { nodes: BTreeMap::new(), folder, json: session.printer.json, checks: Vec::new() };
    demo.join()?;
    demo.exec_under_grant()?;
    demo.hand_off()?;
    demo.write_apart()?;
    let checks = std::mem::take(&mut demo.checks);
    if with_page {
        demo.leave_a_card()?;
        let url = demo.call(LAPTOP, &OpenPage { port: None, machine: None })?.url;
        let again = format!("bedo --home {} web", demo.folder.path().join(LAPTOP).display());
        let status = session.show(json!({ "checks": checks, "url": url }), |_| {
            format!(
                "\nThe laptop's page: {url}\nThat link works once; `{again}` makes another.\n\
                 Ctrl-C stops the nodes and removes their folders."
            )
        })?;
        web::open(&url);
        interrupted.recv().ok();
        return Ok(status);
    }
    drop(demo);
    session.show(json!({ "checks": checks }), |_| {
        format!(
            "\nAll {} checks passed. The nodes have stopped and their folders are gone.\n\
             Found your own fleet with `bedo init`.",
            checks.len()
        )
    })
}

struct Demo {
    nodes: BTreeMap<&'static str, Child>,
    folder: TempDir,
    json: bool,
    checks: Vec<&'static str>,
}

impl Drop for Demo {
    fn drop(&mut self) {
        for node in self.nodes.values_mut() {
            node.kill().and_then(|()| node.wait()).ok();
        }
    }
}

impl Demo {
    fn join(&mut self) -> Result<()> {
        self.tell("1. Three machines join by key. None of them is a host.");
        self.run(LAPTOP, &["init", "--name", LAPTOP, "--listen", LOOPBACK, "--no-start"])?;
        self.start(LAPTOP)?;
        for (machine, tag) in [(GPU, "gpu"), (MAC, "ios")] {
            let key = self.run(LAPTOP, &["invite"])?;
            self.run(
                machine,
                &[
                    "join",
                    key.trim(),
                    "--name",
                    machine,
                    "--tag",
                    tag,
                    "--listen",
                    LOOPBACK,
                    "--no-start",
                ],
            )?;
            self.start(machine)?;
        }
        self.meet()?;
        self.run(MAC, &["recruit", "builder", "--", "sh", "-c", BUILDER])?;
        self.run(MAC, &["--as", "builder", "status-line", "Ready for iOS builds"])?;
        self.show(GPU, &["fleet"])?;
        let board = self.call(GPU, &GetBoard(Where::default()))?.machines;
        let has_status =
            board.iter().flat_map(|machine| &machine.bedos).any(|bedo| bedo.status.is_some());
        self.check(
            "gpu-box sees all three online, and the Bedo's status line",
            has_status && board.iter().filter(|machine| machine.online).count() == 3,
        )
    }

    fn exec_under_grant(&mut self) -> Result<()> {
        self.tell(
            "\n2. The Mac is a plain member. A grant lets it run one command on the GPU box.",
        );
        self.show(
            LAPTOP,
            &[
                "grant",
                "new",
                "--to",
                MAC,
                "--allow",
                "exec",
                "--on",
                GPU,
                "--command",
                "printenv BEDO_MACHINE",
            ],
        )?;
        let output = self.show(
            MAC,
            &["exec", "--tag", "gpu", "--timeout", PATIENCE, "--", "printenv", "BEDO_MACHINE"],
        )?;
        let by_grant = self
            .call(GPU, &GetAudit { last: 1 })?
            .entries
            .iter()
            .any(|entry| entry.grants.len() == 1);
        self.check("the command ran on gpu-box, under the grant", output.trim() == GPU && by_grant)
    }

    fn hand_off(&mut self) -> Result<()> {
        self.tell("\n3. The laptop hands work to a Bedo on the machine tagged ios.");
        let answer = self.show(
            LAPTOP,
            &["handoff", "--tag", "ios", "--to", "builder", "--timeout", PATIENCE, "build the app"],
        )?;
        self.check("the Bedo answered from mac", answer.trim() == "Done on mac: build the app")
    }

    fn write_apart(&mut self) -> Result<()> {
        let (first, second) = ("Written while gpu-box was off", "Written with no peer in reach");
        self.tell("\n4. Both sides write to a thread while they cannot reach each other.");
        self.run(LAPTOP, &["thread", "new", "Release", "--with", GPU, "--with", MAC])?;
        self.stop(GPU)?;
        self.run(LAPTOP, &["say", "Release", first])?;
        self.stop(LAPTOP)?;
        self.stop(MAC)?;
        self.start(GPU)?;
        self.run(GPU, &["say", "Release", second])?;
        self.start(MAC)?;
        self.start(LAPTOP)?;
        self.meet()?;

        let mut readings = Vec::new();
        for machine in [LAPTOP, GPU, MAC] {
            readings.push(self.await_texts(machine, 2)?);
            self.show(machine, &["read", "Release", "--last", "2"])?;
        }
        let has_both = readings[0] == [first, second] || readings[0] == [second, first];
        self.check(
            "all three read the same messages in the same order",
            has_both && readings.iter().all(|texts| *texts == readings[0]),
        )
    }

    fn leave_a_card(&self) -> Result<()> {
        self.tell("\n5. The Mac asks for more than its grant. A card waits for you on the page.");
        let exec =
            ["exec", "--tag", "gpu", "--start-within", "1d", "--detach", "--", "uname", "-a"];
        self.run(MAC, &exec).map(drop)
    }

    fn await_texts(&self, machine: &str, count: usize) -> Result<Vec<String>> {
        let read = Read { thread: "Release".to_owned(), last: None, all: true, unread: false };
        let texts = || -> Result<Vec<String>> {
            let messages = self.call(machine, &read)?.messages.into_iter();
            Ok(messages
                .filter(|message| message.kind == MessageKind::Text)
                .map(|message| message.text)
                .collect())
        };
        // `watch` has no time limit, and the demo must end by itself.
        for _ in 0..500 {
            if texts()?.len() >= count {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        texts()
    }

    fn meet(&self) -> Result<()> {
        [LAPTOP, GPU, MAC].iter().try_for_each(|machine| {
            self.output(machine, &["fleet", "wait", "--count", "3", "--timeout", PATIENCE])
                .map(drop)
        })
    }

    fn start(&mut self, machine: &'static str) -> Result<()> {
        self.echo(machine, &["up"]);
        let mut command = self.command(machine, &["up", "--foreground", "--json"])?;
        command.stdout(Stdio::piped()).stderr(Stdio::null());
        let mut node = spawn::start(&mut command).map_err(Error::internal)?;
        let said = node
            .stdout
            .take()
            .and_then(|stdout| BufReader::new(stdout).lines().next()?.ok())
            .unwrap_or_default();
        self.nodes.insert(machine, node);
        let started = serde_json::from_str::<serde_json::Value>(&said)
            .is_ok_and(|envelope| envelope["ok"] == true);
        if started {
            Ok(())
        } else {
            Err(failed(&format!("the node of {machine} did not start: {said}")))
        }
    }

    fn stop(&mut self, machine: &str) -> Result<()> {
        self.run(machine, &["down"])?;
        self.nodes
            .remove(machine)
            .map_or(Ok(()), |mut node| node.wait().map(drop).map_err(Error::internal))
    }

    fn command(&self, machine: &str, args: &[&str]) -> Result<Command> {
        let mut command = Command::new(bedo_sys::process::own_program().map_err(Error::internal)?);
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"BEDO_"))
        {
            command.env_remove(name);
        }
        command.env("BEDO_HOME", self.folder.path().join(machine)).args(args).stdin(Stdio::null());
        Ok(command)
    }

    fn output(&self, machine: &str, args: &[&str]) -> Result<String> {
        let output = spawn::output(&mut self.command(machine, args)?).map_err(Error::internal)?;
        if !output.status.success() {
            return Err(failed(&format!(
                "`bedo {}` on {machine}: {}",
                args[0],
                String::from_utf8_lossy(&output.stderr).trim()
            )));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    fn run(&self, machine: &str, args: &[&str]) -> Result<String> {
        self.echo(machine, args);
        self.output(machine, args)
    }

    fn show(&self, machine: &str, args: &[&str]) -> Result<String> {
        self.run(machine, args)
            .inspect(|output| self.tell(&text::indented(&text::indented(output))))
    }

    fn call<O: Operation>(&self, machine: &str, op: &O) -> Result<O::Output> {
        Client::connect(
            &Home::locate(Some(self.folder.path().join(machine)))?,
            Identity::default(),
        )?
        .call(op)
    }

    fn check(&mut self, claim: &'static str, holds: bool) -> Result<()> {
        if !holds {
            return Err(failed(&format!("it is not true that {claim}")));
        }
        self.checks.push(claim);
        self.tell(&format!("  ok: {claim}"));
        Ok(())
    }

    fn echo(&self, machine: &str, args: &[&str]) {
        let args: Vec<String> = args
            .iter()
            .map(|arg| if arg.starts_with("bedo1") { "KEY" } else { arg }.to_owned())
            .collect();
        self.tell(&format!("  {machine}$ bedo {}", command_line(&args)));
    }

    fn tell(&self, lines: &str) {
        if self.json { session::warn(lines.trim_end()) } else { _ = session::print(lines) }
    }
}

fn failed(cause: &str) -> Error {
    Error::failed(
        Code::Internal,
        format!("the demo failed: {cause}"),
        "unless you interrupted it, please report this with the lines above",
    )
}
