//! The task for one end of a copy. Each attempt runs that end as a process in the task's sandbox.

use std::{
    io::{self, BufReader, BufWriter},
    process::ExitCode,
    sync::Arc,
};

use bedo_api::{
    Code, Error, Result, client::pipe as values, config::resolve_dir, tasks::Task,
    tunnels::StartCopy,
};
use bedo_copy::{Failure, Link, Site};
use bedo_mesh::stream;
use bedo_proto::{
    MachineId, TaskId,
    channel::Channel,
    copy::End,
    presence::{Feature, Selector},
    task::{Files, State, Work},
};
use bedo_sys::{
    sandbox::Access,
    sockets::{self, AsyncLocalStream},
};

use super::{hold::Held, serve};
use crate::{
    access::Caller,
    code::workspaces,
    engine::Tx,
    node::{
        Node, Runtime, TaskLock, blocking,
        operation::{Items, Wait, register},
        pipe::{self, Pipe},
    },
    runner::{Bounds, Conversation},
    sandbox::Place,
    tasks::{
        Phase, Run, executor::ending, fault::refusal, load_work, ops::exec::find_workspace,
        session_token, work::command,
    },
};

/// The hidden subcommand that runs [`carry_out`]. Its argument is this machine's name.
pub const SUBCOMMAND: &str = "__copy";
/// Its exit status when the other end has gone.
const BROKEN: u8 = 75;

register!(Wait for StartCopy);
impl Wait for StartCopy {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, items: Items<Task>) -> Result<Task> {
        let StartCopy { machine, end, project, workspace, isolation } = self;
        let order = move |node: &mut Node, tx: &mut Tx| {
            let named = machine
                .map(|name| node.fleet.find_machine(&name, tx.now).map(|it| it.id))
                .transpose()?;
            let workspace =
                workspace.map(|which| find_workspace(node, tx, &caller, &which)).transpose()?;
            let machine = match (named, workspace.as_ref().map(|(_, bedo)| bedo.machine)) {
                (Some(machine), None) => machine,
                (_, Some(host)) if project.is_none() && named.is_none_or(|it| it == host) => host,
                _ => {
                    return Err(Error::new(
                        Code::Usage,
                        "a copy needs one machine: the one that is named, or that of the workspace",
                        "write MACHINE:PATH, or :PATH with --in",
                    ));
                }
            };
            node.fleet.require_feature(machine, Feature::Channels, "`cp`")?;
            let selector = Selector { project: project.clone(), ..Selector::only(machine) };
            node.fleet.require_match(&selector, tx.now)?;
            let workspace = workspace.map(|(thread, bedo)| (thread, bedo.id));
            Ok(caller.order(
                Work::Copy(Files { end, project, workspace, sandbox: isolation.demand() }),
                selector,
            ))
        };
        let mut held = Held::new(&runtime, order).await?;
        loop {
            match held.next().await? {
                task if task.state.has_ended() => return Ok(task),
                task => items.send(task).await?,
            }
        }
    }
}

pub fn start(node: &mut Node, tx: &mut Tx, run: &mut Run, files: Files) -> Result<()> {
    let base = match command::settle(node, tx, run, files.project, files.workspace)? {
        Ok(base) => base,
        Err(lack) => return ending::decline(tx, &node.fleet, run, &lack),
    };
    let workspace = workspaces::note_sandbox(tx.db, run)?;
    run.place = workspace
        .map(|it| it.place(&node.home))
        .or(base.clone().map(Place::Project))
        .unwrap_or_default();
    run.folder = base;
    run.phase = Phase::live(None);
    run.enter(tx, &node.fleet, State::Running)
}

pub struct Attempt {
    task: TaskId,
    end: End,
    conversation: Conversation,
    /// One attempt's outcome is stored before the next begins.
    _turn: TaskLock,
}

impl Attempt {
    pub async fn new(runtime: &Runtime, peer: MachineId, task: TaskId) -> Result<Self> {
        let turn = runtime.packing.wait_for(TaskId::derive("copying", &[&task.0, &peer.0])).await;
        let plan = move |node: &mut Node, tx: &mut Tx| {
            let run = serve::admit(node, tx, peer, task, Channel::Files)?;
            let Work::Copy(Files { end, .. }) = load_work(tx.db, task)? else {
                return Err(serve::not_running());
            };
            let conversation = Conversation {
                session: session_token(tx, &node.fleet),
                bounds: Bounds {
                    sandbox: run.sandbox(node, tx.config),
                    caps: tx.config.limits,
                    ..Bounds::default()
                },
                program: None,
                args: vec![SUBCOMMAND.to_owned(), node.fleet.names().machine(node.fleet.me)],
                env: Vec::new(),
                cwd: run.folder.or_else(std::env::home_dir).unwrap_or_default(),
            };
            Ok((end, conversation))
        };
        let (end, conversation) = runtime.engine.run(plan).await?;
        let attempt = Self { task, end, conversation, _turn: turn };
        blocking(move || attempt.require_lasting_target().map(|()| attempt)).await
    }

    /// A sandbox has folders of its own that can be written, and what is copied there would vanish with it.
    fn require_lasting_target(&self) -> Result<()> {
        let (End::Receive { target, .. }, Conversation { bounds, cwd, args, .. }) =
            (&self.end, &self.conversation)
        else {
            return Ok(());
        };
        let path = resolve_dir(cwd, target.as_ref());
        let present = path.ancestors().find(|it| it.exists()).unwrap_or(&path);
        bounds.sandbox.sight().require(present, Access::Write).map_err(|_| {
            let message = format!(
                "{}:{} is outside what a {} task may write",
                args[1],
                path.display(),
                bounds.sandbox.isolation().level()
            );
            Error::new(
                Code::Forbidden,
                message,
                "copy into a project with --project, or into a workspace with --in",
            )
        })
    }

    /// Ends the task, unless the attempt was only broken off.
    pub async fn serve(self, runtime: &Runtime, pipe: Pipe) -> io::Result<()> {
        let (Self { task, end, conversation, _turn }, (mut ours, theirs)) =
            (self, AsyncLocalStream::pair()?);
        let talk = async move {
            stream::send(&mut ours, &end).await?;
            pipe::join(ours, pipe).await
        };
        let (state, why) = match tokio::join!(runtime.runner.converse(conversation, theirs), talk).0
        {
            Ok((0, _)) => (State::Completed, None),
            Ok((status, _)) if status == i32::from(BROKEN) => return Ok(()),
            Ok((status, stderr)) => {
                let ended = |_| {
                    Error::new(
                        Code::Io,
                        format!("the copy ended with status {status}: {}", stderr.trim()),
                        "run it again",
                    )
                };
                (State::Failed, Some(serde_json::from_str(&stderr).unwrap_or_else(ended)))
            }
            Err(error) => (
                State::Failed,
                Some(Error::new(Code::Io, error.to_string(), "see `bedo doctor` on that machine")),
            ),
        };
        let end = move |node: &mut Node, tx: &mut Tx| match Run::load(tx.db, task)?
            .filter(Run::is_live)
        {
            Some(mut run) => run.end(tx, &node.fleet, state, why.as_ref().map(refusal)),
            None => Ok(()),
        };
        runtime.engine.run(end).await.map_err(io::Error::other)
    }
}

/// Runs one attempt, on the socket that is this process's stdin. It reads its [`End`] there first, and gives an error
/// as JSON on stderr.
pub fn carry_out() -> ExitCode {
    let attempt = || {
        let broken = |_| Failure::Broken;
        let socket = sockets::from_stdin().map_err(broken)?;
        let (mut reader, mut writer) = (
            BufReader::with_capacity(64 << 10, &socket),
            BufWriter::with_capacity(64 << 10, &socket),
        );
        let end = values::receive(&mut reader).map_err(broken)?;
        let site = Site {
            machine: std::env::args().nth(2).unwrap_or_default(),
            folder: std::env::current_dir().map_err(Error::internal)?,
        };
        bedo_copy::run(
            &end,
            &site,
            &mut Link { reader: &mut reader, writer: &mut writer, observer: &mut |_| () },
        )
    };
    match attempt() {
        Ok(()) => ExitCode::SUCCESS,
        Err(Failure::Broken) => BROKEN.into(),
        Err(Failure::Failed(error)) => {
            serde_json::to_writer(io::stderr(), &error).ok();
            ExitCode::FAILURE
        }
    }
}
