//! One agent's process, and its connection.

use std::{io, sync::Arc, time::Duration};

use agent_client_protocol::{
    self as acp, JsonRpcRequest, Lines,
    v1::{
        ConnectionTo, Responder,
        schema::{McpServer, *},
    },
};
use bedo_proto::{Digest, TaskId};
use bedo_sys::{
    files,
    sockets::{self, AsyncLocalStream, LocalStream},
};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    sync::{mpsc, oneshot, watch},
    task::JoinHandle,
    time::timeout,
};

use super::{Failure, Setup, launch, limit, tool_servers};
use crate::runner::{
    Bounds, Launch, Runner,
    environment::Environment,
    process::{self, Supervised},
    supervisor::{self, Report},
};

/// The longest message from an agent. A tool's result may hold a whole file.
const MAX_LINE: u64 = 32 << 20;
/// How long an agent has to save its session after a cancel.
const CANCEL_GRACE: Duration = Duration::from_secs(1);
/// How many lines of stderr a failure quotes. The last is often only the version of Node.
const LAST_LINES: usize = 3;
/// How long a new session has to list its commands. The known harnesses do so at once.
const COMMANDS_PATIENCE: Duration = Duration::from_secs(2);

pub enum Incoming {
    Update(Box<SessionNotification>),
    Permission(Box<RequestPermissionRequest>, Box<Responder<RequestPermissionResponse>>),
}

impl Incoming {
    /// Whether the agent speaks or acts, and does not merely report its state.
    pub fn is_work(&self) -> bool {
        match self {
            Incoming::Update(notification) => matches!(
                notification.update,
                SessionUpdate::AgentMessageChunk(_) | SessionUpdate::ToolCall(_)
            ),
            Incoming::Permission(..) => true,
        }
    }
}

pub struct Agent {
    pub setup: Arc<Setup>,
    bounds: Bounds,
    secrets: Digest,
    /// The node's own tools, and the kit's.
    pub servers: Vec<McpServer>,
    pub session: SessionId,
    pub connection: ConnectionTo<acp::Agent>,
    pub inbox: mpsc::Receiver<Incoming>,
    /// The agent's first message or request since its last turn. Later ones wait in `inbox`.
    pub unread: Option<Incoming>,
    pub last_prompt: TaskId,
    /// The pending response, while a prompt is under way.
    pub prompted: Option<JoinHandle<acp::Result<PromptResponse>>>,
    /// Whether the session has the standing instructions, so that a prompt can omit them.
    pub is_instructed: bool,
    pub takes_images: bool,
    /// The names of the harness's own commands, once it has listed them.
    commands: watch::Receiver<Option<Vec<String>>>,
    /// Closing this ends the process tree.
    control: AsyncLocalStream,
    stderr: JoinHandle<String>,
    _connected: oneshot::Sender<()>,
    supervised: Supervised,
}

/// What is left of an agent whose processes have gone.
pub struct Remains {
    report: Option<Report>,
    /// The end of the agent's stderr, with credentials masked.
    pub stderr: String,
}

impl Agent {
    pub async fn start(runner: &Runner, launch: &Launch, setup: Arc<Setup>) -> io::Result<Self> {
        if setup.cwd.starts_with(runner.home.path()) {
            files::create_private_dir(&setup.cwd)?;
        } else if !tokio::fs::metadata(&setup.cwd).await.is_ok_and(|found| found.is_dir()) {
            return Err(io::Error::other(format!(
                "there is no folder {} on this machine",
                setup.cwd.display()
            )));
        }
        let secrets = launch::secrets_digest(runner, &setup);
        let harness = setup.equipment.known.map(|known| (known.needs(), setup.kept.clone()));
        let (environment, servers, program) = tokio::task::block_in_place(|| {
            let mut environment =
                Environment::new(runner, &launch.session, &launch.bounds, harness)?;
            let servers = tool_servers::prepare(runner, launch, &setup, &mut environment)?;
            let program = launch::program(runner, launch, &setup, &environment)?.line()?;
            io::Result::Ok((environment, servers, program))
        })?;
        let ((control, their_control), (talk, their_talk)) =
            (LocalStream::pair()?, LocalStream::pair()?);
        let (child, supervised) = process::spawn(
            runner,
            &launch.session,
            environment,
            their_control,
            sockets::into_stdio(their_talk),
        )?;
        let stderr = process::reap_with_stderr(child)?;
        let mut control = sockets::into_async(control)?;
        control.write_all(&program).await?;

        let (deliver, inbox) = mpsc::channel(64);
        let ((hand_over, connection), (connected, closed)) =
            (oneshot::channel(), oneshot::channel::<()>());
        let (list_commands, commands) = watch::channel(None);
        tokio::spawn(connect(
            sockets::into_async(talk)?,
            deliver,
            list_commands,
            hand_over,
            closed,
        ));
        let connection = connection.await.map_err(io::Error::other)?;
        Ok(Self {
            setup,
            bounds: launch.bounds.clone(),
            secrets,
            servers,
            session: SessionId::new(""),
            connection,
            inbox,
            unread: None,
            last_prompt: launch.task,
            prompted: None,
            is_instructed: false,
            takes_images: false,
            commands,
            control,
            stderr,
            _connected: connected,
            supervised,
        })
    }

    /// The token by which the node knows its session.
    pub fn token(&self) -> &str {
        &self.supervised.session
    }

    /// Whether a new process for this launch and setup would be started just as this one was.
    pub fn suits(&self, runner: &Runner, launch: &Launch, setup: &Setup) -> bool {
        *self.setup == *setup
            && self.bounds == launch.bounds
            && self.secrets == launch::secrets_digest(runner, setup)
    }

    pub fn is_alive(&self) -> bool {
        !self.connection.is_incoming_closed() && !self.stderr.is_finished()
    }

    /// Whether `line` starts with one of the harness's own commands.
    pub async fn has_command(&mut self, line: &str) -> bool {
        let name = line.split_whitespace().next().and_then(|word| word.strip_prefix('/'));
        let listed = timeout(COMMANDS_PATIENCE, self.commands.wait_for(Option::is_some)).await;
        matches!(listed, Ok(Ok(names)) if names.iter().flatten().any(|it| Some(it.as_str()) == name))
    }

    /// Sends a request outside a turn. Whatever the agent sends meanwhile, such as a replayed
    /// history, is dropped.
    pub(super) async fn call<R: JsonRpcRequest>(
        &mut self,
        request: R,
        patience: Duration,
    ) -> Result<R::Response, Failure> {
        let method = request.method().to_owned();
        let mut response =
            std::pin::pin!(timeout(patience, self.connection.send_request(request).block_task()));
        loop {
            tokio::select! {
                biased;
                Some(incoming) = self.inbox.recv() => decline(incoming),
                response = &mut response => {
                    return response
                        .map_err(|_| Failure::Hung(format!("it did not answer `{method}`")))?
                        .map_err(|error| self.failure(&error));
                }
            }
        }
    }

    pub fn failure(&self, error: &acp::Error) -> Failure {
        let detail = error.data.as_ref().map(|data| format!(" ({data})")).unwrap_or_default();
        match error.code {
            _ if acp::is_incoming_transport_closed(error)
                || self.connection.termination().is_some() =>
            {
                Failure::Crashed(String::new())
            }
            acp::ErrorCode::AUTH_REQUIRED => Failure::NotLoggedIn(format!(
                "{} is not logged in: {}",
                self.setup.equipment.harness, error.message
            )),
            _ => limit::in_error(error)
                .unwrap_or_else(|| Failure::Model(format!("{}{detail}", error.message))),
        }
    }

    /// Ends what the turn left running in the background. The agent and its own children stay.
    pub async fn end_orphans(&mut self) {
        self.control.write_all(supervisor::END_ORPHANS).await.ok();
    }

    pub async fn cancel(mut self) -> Remains {
        if let Some(prompt) = self.prompted.take() {
            self.connection.send_notification(CancelNotification::new(self.session.clone())).ok();
            let drain = async { while self.inbox.recv().await.map(decline).is_some() {} };
            timeout(CANCEL_GRACE, futures::future::select(prompt, Box::pin(drain))).await.ok();
        }
        self.close().await
    }

    pub async fn close(mut self) -> Remains {
        let mut report = Vec::new();
        self.control.shutdown().await.ok();
        self.control.read_to_end(&mut report).await.ok();
        let report = supervisor::Reply::read(&report).map(|reply| reply.report);
        if report.is_none() {
            let session = self.supervised.session.clone();
            tokio::task::spawn_blocking(move || supervisor::end_session(&session)).await.ok();
        }
        let stderr =
            timeout(CANCEL_GRACE, self.stderr).await.ok().and_then(Result::ok).unwrap_or_default();
        Remains { report: report.or_else(|| process::unmade_sandbox(&stderr)), stderr }
    }
}

impl Remains {
    pub fn explain(&self, failure: Failure) -> Failure {
        let said = self.last_lines();
        match (failure, &self.report) {
            (Failure::Crashed(_), Some(Err(cause))) => Failure::CannotStart(cause.clone()),
            (Failure::Crashed(_), Some(Ok(status))) => {
                Failure::Crashed(format!("the agent ended in mid-turn, with status {status}{said}"))
            }
            (Failure::Crashed(_), None) => Failure::Crashed(format!("the agent was killed{said}")),
            (Failure::Hung(cause), _) => Failure::Hung(cause + &said),
            (failure, _) => failure,
        }
    }

    fn last_lines(&self) -> String {
        let lines = self.stderr.lines().map(str::trim).filter(|line| !line.is_empty());
        let mut last: Vec<_> =
            lines.rev().take(LAST_LINES).map(|line| format!("{line:.300}")).collect();
        if last.is_empty() {
            return String::new();
        }
        last.reverse();
        format!("; its stderr, which `bedo task logs` shows, ends with: {}", last.join(" | "))
    }
}

fn decline(incoming: Incoming) {
    if let Incoming::Permission(_, responder) = incoming {
        responder.respond(RequestPermissionResponse::new(RequestPermissionOutcome::Cancelled)).ok();
    }
}

async fn connect(
    socket: AsyncLocalStream,
    inbox: mpsc::Sender<Incoming>,
    commands: watch::Sender<Option<Vec<String>>>,
    hand_over: oneshot::Sender<ConnectionTo<acp::Agent>>,
    closed: oneshot::Receiver<()>,
) {
    let (input, output) = socket.into_split();
    let outgoing = futures::sink::unfold(output, async |mut output, line: String| {
        output.write_all((line + "\n").as_bytes()).await.map(|()| output)
    });
    let incoming = futures::stream::unfold(BufReader::new(input), async |mut input| {
        let mut line = Vec::new();
        (&mut input).take(MAX_LINE).read_until(b'\n', &mut line).await.ok()?;
        line.ends_with(b"\n")
            .then(|| (Ok(String::from_utf8_lossy(&line).trim_end().to_owned()), input))
    });
    let (updates, permissions) = (inbox.clone(), inbox);
    let served = acp::Client
        .v1()
        .on_receive_notification(
            async move |update: SessionNotification, _| {
                if let SessionUpdate::AvailableCommandsUpdate(list) = &update.update {
                    let names = list.available_commands.iter().map(|it| it.name.clone());
                    commands.send_replace(Some(names.collect()));
                }

                updates
                    .send(Incoming::Update(update.into()))
                    .await
                    .map_err(|_| acp::Error::internal_error())
            },
            acp::on_receive_notification!(),
        )
        .on_receive_request(
            async move |request: RequestPermissionRequest, responder, _| {
                permissions
                    .send(Incoming::Permission(request.into(), Box::new(responder)))
                    .await
                    .map_err(|_| acp::Error::internal_error())
            },
            acp::on_receive_request!(),
        )
        .on_receive_request(
            async |_: acp::UntypedMessage, responder: Responder, _| {
                responder.respond_with_error(acp::Error::method_not_found())
            },
            acp::on_receive_request!(),
        )
        .connect_with(Lines::new(outgoing, incoming), async |connection| {
            hand_over.send(connection).ok();
            closed.await.ok();
            Ok(())
        });
    if let Err(error) = served.await {
        tracing::debug!(%error, "an agent's connection ended");
    }
}
