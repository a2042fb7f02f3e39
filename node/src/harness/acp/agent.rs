//! One agent's process, its connection, and its session.

use std::{
    io,
    os::{fd::OwnedFd, unix::net::UnixStream as StdStream},
    sync::Arc,
    time::Duration,
};

use agent_client_protocol::{
    self as acp, JsonRpcRequest, Lines,
    schema::ProtocolVersion,
    v1::{ConnectionTo, Responder, schema::*},
};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::UnixStream,
    sync::{mpsc, oneshot},
    task::JoinHandle,
    time::timeout,
};

use super::{Failure, Setup};
use crate::{
    api::{SESSION_VARIABLE, bedos::MCP_SERVER},
    harness::{
        Harness, Launch,
        process::{self, Supervised},
        supervisor::{self, Program, Report},
    },
    sys::{self, files},
};

/// The longest message from an agent. A tool's result may hold a whole file.
const MAX_LINE: u64 = 32 << 20;
/// How long an agent has to save its session after a cancel.
const CANCEL_GRACE: Duration = Duration::from_secs(1);
/// The modes in which the known agents ask before they act. Most start in one that does not.
const ASKING_MODES: [&str; 3] = ["default", "read-only", "ask"];

pub enum Incoming {
    Update(Box<SessionNotification>),
    Permission(Box<RequestPermissionRequest>, Box<Responder<RequestPermissionResponse>>),
}

pub struct Agent {
    pub setup: Arc<Setup>,
    pub session: SessionId,
    pub connection: ConnectionTo<acp::Agent>,
    pub inbox: mpsc::Receiver<Incoming>,
    /// Whether a prompt is under way.
    pub prompted: Option<JoinHandle<acp::Result<PromptResponse>>>,
    /// Closing this ends the process tree.
    control: UnixStream,
    stderr: JoinHandle<String>,
    _connected: oneshot::Sender<()>,
    _supervised: Supervised,
}

pub struct Opening {
    pub remembers: bool,
    /// It has its standing instructions without their being in the prompt.
    pub instructed: bool,
}

/// What is left of an agent whose processes have gone.
pub struct Remains {
    report: Option<Report>,
    stderr: String,
}

impl Agent {
    pub async fn start(harness: &Harness, launch: &Launch, setup: Setup) -> io::Result<Self> {
        if setup.cwd.starts_with(harness.home.path()) {
            files::create_private_dir(&setup.cwd)?;
        } else if !setup.cwd.is_dir() {
            return Err(io::Error::other(format!(
                "there is no folder {} on this machine",
                setup.cwd.display()
            )));
        }
        let ((control, their_control), (talk, their_talk)) =
            (StdStream::pair()?, StdStream::pair()?);
        let (mut child, supervised) = process::spawn(
            harness,
            &launch.session,
            &setup.cwd,
            their_control,
            OwnedFd::from(their_talk).into(),
        )?;
        let stderr = child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let stderr = tokio::task::spawn_blocking(move || {
            let tail = process::last_words(stderr);
            child.wait().ok();
            tail
        });
        let mut control = asynchronous(control)?;
        control.write_all(&program(launch, &setup).line()?).await?;

        let (deliver, inbox) = mpsc::channel(64);
        let ((hand_over, connection), (connected, closed)) =
            (oneshot::channel(), oneshot::channel::<()>());
        tokio::spawn(connect(asynchronous(talk)?, deliver, hand_over, closed));
        let connection = connection.await.map_err(io::Error::other)?;
        let (setup, session) = (Arc::new(setup), SessionId::new(""));
        Ok(Self {
            setup,
            session,
            connection,
            inbox,
            prompted: None,
            control,
            stderr,
            _connected: connected,
            _supervised: supervised,
        })
    }

    pub fn is_alive(&self) -> bool {
        !self.connection.is_incoming_closed() && !self.stderr.is_finished()
    }

    /// Makes sure of a session that asks before it acts. One that cannot be resumed starts afresh.
    pub async fn open(
        &mut self,
        harness: &Harness,
        launch: &Launch,
        resume: Option<String>,
        patience: Duration,
    ) -> Result<Opening, Failure> {
        while self.inbox.try_recv().map(decline).is_ok() {}
        if !self.session.0.is_empty() {
            return Ok(Opening { remembers: true, instructed: true });
        }
        let notices = ClientSessionCapabilities::new().notices(NoticeCapabilities::new());
        let hello = InitializeRequest::new(ProtocolVersion::V1)
            .client_capabilities(ClientCapabilities::new().session(notices));
        let abilities = self.call(hello, patience).await?.agent_capabilities;
        let setup = self.setup.clone();
        let standing = abilities.session_capabilities.system_prompt.map(|_| {
            SystemPrompt::new(vec![setup.instructions.clone().into()])
                .mode(SystemPromptMode::Append)
        });
        let servers = servers(harness, launch, &setup)
            .map_err(|error| Failure::CannotStart(error.to_string()))?;

        let mut resumed = None;
        if let Some(id) = resume.filter(|_| abilities.load_session).map(SessionId::new) {
            let load = LoadSessionRequest::new(id.clone(), &setup.cwd)
                .mcp_servers(servers.clone())
                .system_prompt(standing.clone());
            match self.call(load, patience).await {
                Ok(loaded) => resumed = Some((id, loaded.modes, loaded.config_options)),
                Err(Failure::Model(cause)) => {
                    tracing::warn!(cause, "an agent's session could not be resumed")
                }
                Err(failure) => return Err(failure),
            }
        }
        let remembers = resumed.is_some();
        let (session, modes, options) = match resumed {
            Some(resumed) => resumed,
            None => {
                let new = self
                    .call(
                        NewSessionRequest::new(&setup.cwd)
                            .mcp_servers(servers)
                            .system_prompt(standing.clone()),
                        patience,
                    )
                    .await?;
                (new.session_id, new.modes, new.config_options)
            }
        };
        self.configure(&session, modes, &options.unwrap_or_default(), patience).await?;
        self.session = session;
        // Instructions may have changed since the session's last process, so they are said again.
        Ok(Opening { remembers, instructed: standing.is_some() })
    }

    async fn configure(
        &mut self,
        session: &SessionId,
        modes: Option<SessionModeState>,
        options: &[SessionConfigOption],
        patience: Duration,
    ) -> Result<(), Failure> {
        let option =
            |category| options.iter().find(|option| option.category.as_ref() == Some(&category));
        let choose = |option: &SessionConfigOption, value: &str| {
            SetSessionConfigOptionRequest::new(
                session.clone(),
                option.id.clone(),
                SessionConfigValueId::new(value),
            )
        };
        if option(SessionConfigOptionCategory::Model).is_some_and(|model| {
            serde_json::to_value(model)
                .is_ok_and(|model| model["currentValue"] == "unknown/unknown")
        }) {
            return Err(Failure::NotLoggedIn(format!(
                "{} has no model to use",
                self.setup.equipment.harness
            )));
        }
        if let Some(model) = self
            .setup
            .equipment
            .model
            .clone()
            .filter(|_| self.setup.equipment.harness.as_str() != "gemini")
        {
            let option = option(SessionConfigOptionCategory::Model).ok_or_else(|| {
                Failure::Model("this harness offers no choice of model".to_owned())
            })?;
            self.call(choose(option, &model), patience).await?;
        }
        // The mode comes last, since a change of model may reset it.
        let offered = modes.map(|modes| modes.available_modes).unwrap_or_default();
        if let Some(mode) = ASKING_MODES
            .iter()
            .find_map(|wanted| offered.iter().find(|mode| *mode.id.0 == **wanted))
        {
            self.call(SetSessionModeRequest::new(session.clone(), mode.id.clone()), patience)
                .await?;
        } else if let Some(option) = option(SessionConfigOptionCategory::Mode) {
            let listed = serde_json::to_value(option).unwrap_or_default();
            let values: Vec<&Value> = listed["options"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|choice| &choice["value"])
                .collect();
            if let Some(mode) =
                ASKING_MODES.iter().find(|wanted| values.iter().any(|value| value == wanted))
            {
                self.call(choose(option, mode), patience).await?;
            }
        }
        Ok(())
    }

    /// A request outside a turn. What the agent sends meanwhile, such as a replayed history, is dropped.
    async fn call<R: JsonRpcRequest>(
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
                    return response.map_err(|_| Failure::Hung(format!("it did not answer `{method}`")))?.map_err(|error| self.failure(&error));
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
            _ => Failure::Model(format!("{}{detail}", error.message)),
        }
    }

    /// Ends what the turn left running in the background. The agent and its own children stay.
    pub async fn end_orphans(&mut self) {
        self.control.write_all(supervisor::END_ORPHANS).await.ok();
    }

    pub async fn cancel(mut self) {
        if let Some(prompt) = self.prompted.take() {
            self.connection.send_notification(CancelNotification::new(self.session.clone())).ok();
            let drain = async { while self.inbox.recv().await.map(decline).is_some() {} };
            timeout(CANCEL_GRACE, futures::future::select(prompt, Box::pin(drain))).await.ok();
        }
        self.close().await;
    }

    pub async fn close(mut self) -> Remains {
        let mut report = Vec::new();
        self.control.shutdown().await.ok();
        self.control.read_to_end(&mut report).await.ok();
        let report = serde_json::from_slice(&report).ok();
        if report.is_none() {
            let session = self._supervised.session.clone();
            tokio::task::spawn_blocking(move || supervisor::end_session(&session)).await.ok();
        }
        Remains {
            report,
            stderr: timeout(CANCEL_GRACE, self.stderr)
                .await
                .ok()
                .and_then(Result::ok)
                .unwrap_or_default(),
        }
    }
}

impl Remains {
    pub fn explain(self, failure: Failure) -> Failure {
        let said = Some(self.stderr)
            .filter(|said| !said.is_empty())
            .map(|said| format!(": {said}"))
            .unwrap_or_default();
        match (failure, self.report) {
            (Failure::Crashed(_), Some(Err(cause))) => Failure::CannotStart(cause),
            (Failure::Crashed(_), Some(Ok(status))) => {
                Failure::Crashed(format!("the agent ended in mid-turn, with status {status}{said}"))
            }
            (Failure::Crashed(_), None) => Failure::Crashed(format!("the agent was killed{said}")),
            (failure, _) => failure,
        }
    }
}

fn decline(incoming: Incoming) {
    if let Incoming::Permission(_, responder) = incoming {
        responder.respond(RequestPermissionResponse::new(RequestPermissionOutcome::Cancelled)).ok();
    }
}

fn asynchronous(socket: StdStream) -> io::Result<UnixStream> {
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket)
}

fn program(launch: &Launch, setup: &Setup) -> Program {
    let (mut argv, mut env) = (setup.equipment.argv.clone(), launch.env.clone());
    match setup.equipment.harness.as_str() {
        "gemini" => {
            argv.extend(
                setup.equipment.model.iter().flat_map(|model| ["-m".to_owned(), model.clone()]),
            );
            // In a folder that it does not trust, it drops every MCP server without a word.
            env.push(("GEMINI_CLI_TRUST_WORKSPACE".to_owned(), "true".to_owned()));
        }
        "codex" => env.push(("INITIAL_AGENT_MODE".to_owned(), "read-only".to_owned())),
        // It has no asking mode, by default allows everything, and passes on no subagent's request.
        "opencode" => env.push((
            "OPENCODE_PERMISSION".to_owned(),
            r#"{"bash":"ask","edit":"ask","webfetch":"ask","task":"deny","*_*":"ask","bedo_bedos_*":"allow"}"#.to_owned(),
        )),
        _ => {}
    }
    Program { argv, env, stdin: None }
}

/// The node's own tools, and the kit's. Not every agent passes its environment on to them.
fn servers(harness: &Harness, launch: &Launch, setup: &Setup) -> io::Result<Vec<McpServer>> {
    let env = vec![
        EnvVariable::new("BEDO_HOME", harness.home.path().to_string_lossy()),
        EnvVariable::new(SESSION_VARIABLE, &launch.session),
    ];
    let own = McpServerStdio::new(MCP_SERVER, sys::process::own_program()?)
        .args(vec!["mcp".to_owned()])
        .env(env);
    let others =
        setup.equipment.kit.mcp.iter().filter(|(name, _)| !name.as_str().starts_with(MCP_SERVER));
    let others = others.map(|(name, command)| {
        McpServerStdio::new(name.as_str(), &command.0[0]).args(command.0[1..].to_vec())
    });
    Ok([own].into_iter().chain(others).map(McpServer::Stdio).collect())
}

async fn connect(
    socket: UnixStream,
    inbox: mpsc::Sender<Incoming>,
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
