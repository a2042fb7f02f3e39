//! `demo`: three real nodes on loopback. Every step is a real command, and is checked.

pub mod agent;
mod stage;

use std::{fs, sync::mpsc};

use bedo_api::{
    Error, Result,
    fleet::{GetBoard, Where},
    rights::{GetAudit, ListCards},
    threads::{MessageKind, Read},
    web::OpenPage,
};
use serde_json::json;

use self::stage::{Demo, GPU, LAPTOP, MAC, PATIENCE, failed};
use crate::{
    session::{Session, Status},
    web,
};

const CHECKOUT: &str = "project";
const LOOPBACK: &str = "127.0.0.1:0";
const BUILDER: &str = r#"read -r work; echo "Done on $BEDO_MACHINE: $work""#;

pub fn run(session: &Session, with_page: bool) -> Result<Status> {
    // Ctrl-C ends the commands that the demo runs. This process stays, to clean up after them.
    let (interrupt, interrupted) = mpsc::channel();
    bedo_sys::process::on_interrupt(move || _ = interrupt.send(())).map_err(Error::internal)?;
    let mut demo = Demo::new(session.printer.json)?;
    demo.join()?;
    demo.exec_under_grant()?;
    demo.hand_off()?;
    demo.supervise()?;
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

    fn supervise(&mut self) -> Result<()> {
        self.tell(
            "\n4. An agent on the GPU box fixes a typo in the laptop's checkout. It is a scripted stand-in for \
             Claude or Codex.",
        );
        let file = self.folder.path().join(CHECKOUT).join(agent::FILE);
        self.git(&["init", "--quiet", CHECKOUT])?;
        fs::write(&file, agent::WRONG).map_err(|error| Error::io("write", &file, &error))?;
        self.git(&["-C", CHECKOUT, "add", "."])?;
        self.git(&["-C", CHECKOUT, "commit", "--quiet", "--message", "Greet the fleet"])?;
        let program = bedo_sys::program::installed().map_err(Error::internal)?;
        let program = program.to_string_lossy();
        self.run(GPU, &["recruit", "dev", "--harness", "demo", "--", &program, agent::SUBCOMMAND])?;
        self.await_some("the new Bedo", || {
            let machines = self.call(LAPTOP, &GetBoard(Where::default()))?.machines;
            Ok(machines
                .iter()
                .flat_map(|it| &it.bedos)
                .any(|bedo| bedo.id.as_str() == "dev")
                .then_some(()))
        })?;
        self.run(LAPTOP, &["handoff", "--to", "@dev", "--repo", CHECKOUT, "Fix the greeting."])?;

        let card = self.await_some("the agent's card", || {
            Ok(self.call(LAPTOP, &ListCards { all: false })?.cards.pop())
        })?;
        let (task, thread) = (
            card.task.short(),
            card.thread.ok_or_else(|| failed("the card has no thread"))?.short(),
        );
        self.show(LAPTOP, &["approvals"])?;
        self.run(LAPTOP, &["approve", &card.id.short()])?;
        let answer = self.show(LAPTOP, &["task", "wait", &task, "--timeout", PATIENCE])?;
        self.check(
            "the agent's command waited for a card, and then ran",
            answer.contains("the check passes"),
        )?;
        let steps = self.show(LAPTOP, &["task", "steps", &task])?;
        self.check("the laptop sees the agent's steps", steps.contains("grep Hello"))?;

        let holds = |text| fs::read_to_string(&file).is_ok_and(|held| held == text);
        self.show(LAPTOP, &["workspace", "diff", &thread])?;
        let was_untouched = holds(agent::WRONG);
        self.show(LAPTOP, &["workspace", "apply", &thread])?;
        self.check(
            "the fix stayed in a workspace until the laptop applied it",
            was_untouched && holds(agent::RIGHT),
        )
    }

    fn write_apart(&mut self) -> Result<()> {
        let (first, second) = ("Written while gpu-box was off", "Written with no peer in reach");
        self.tell("\n5. Both sides write to a thread while they cannot reach each other.");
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
        self.tell("\n6. The Mac asks for more than its grant. A card waits for you on the page.");
        let exec =
            ["exec", "--tag", "gpu", "--start-within", "1d", "--detach", "--", "uname", "-a"];
        self.run(MAC, &exec).map(drop)
    }

    fn await_texts(&self, machine: &str, count: usize) -> Result<Vec<String>> {
        let read = Read { thread: "Release".to_owned(), last: None, all: true, unread: false };
        self.await_some("a message", || {
            let messages = self.call(machine, &read)?.messages.into_iter();
            let texts = messages.filter(|message| message.kind == MessageKind::Text);
            Ok(Some(Vec::from_iter(texts.map(|message| message.text)))
                .filter(|it| it.len() >= count))
        })
    }
}
