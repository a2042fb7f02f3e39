//! One agent's process, its connection, and its session.

use std::{io, sync::Arc, time::Duration};

use agent_client_protocol::{
    self as acp, JsonRpcRequest, Lines,
    schema::ProtocolVersion,
    v1::{ConnectionTo, Responder, schema::*},
};
use bedo_api::config::{agents::Equipment, harnesses::Known};
use bedo_proto::TaskId;
use bedo_sys::{
    files,
    sockets::{self, AsyncLocalStream, LocalStream},
};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    sync::{mpsc, oneshot},
    task::JoinHandle,
    time::timeout,
};

use super::{Failure, Setup, launch};
use crate::runner::{
    Job, Launch, Progress, Runner,
    process::{self, Supervised},
    supervisor::{self, Report},
};

/// The longest message from an agent. A tool's result may hold a whole file.
const MAX_LINE: u64 = 32 << 20;
/// How long an agent has to save its session after a cancel.
const CANCEL_GRACE: Duration = Duration::from_secs(1);
/// How many lines of stderr a failure quotes. The last is often only the version of Node.
const LAST_LINES: usize = 3;
/// The modes in which the known agents ask before they act. Most start in one that does not.
const ASKING_MODES: [&str; 3] = ["default", "read-only", "ask"];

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
    pub session: SessionId,
    pub connection: ConnectionTo<acp::Agent>,
    pub inbox: mpsc::Receiver<Incoming>,
    /// The agent's first message or request since its last turn. Later ones wait in `inbox`.
    pub unread: Option<Incoming>,
    pub last_prompt: TaskId,
    /// The pending response, while a prompt is under way.
    pub prompted: Option<JoinHandle<acp::Result<PromptResponse>>>,
    /// Closing this ends the process tree.
    control: AsyncLocalStream,
    stderr: JoinHandle<String>,
    _connected: oneshot::Sender<()>,
    supervised: Supervised,
}

pub struct Opening {
    pub remembers: bool,
    /// Whether the session already has the standing instructions, so that the prompt can omit them.
    pub instructed: bool,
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
        } else if !setup.cwd.is_dir() {
            return Err(io::Error::other(format!(
                "there is no folder {} on this machine",
                setup.cwd.display()
            )));
        }
        let program = launch::program(launch, &setup)?.line()?;
        let ((control, their_control), (talk, their_talk)) =
            (LocalStream::pair()?, LocalStream::pair()?);
        let (mut child, supervised) = process::spawn(
            runner,
            &launch.session,
            &setup.cwd,
            their_control,
            sockets::into_stdio(their_talk),
        )?;
        let stderr = child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let stderr = tokio::task::spawn_blocking(move || {
            let tail = process::masked_end(stderr);
            child.wait().ok();
            tail
        });
        let mut control = sockets::into_async(control)?;
        control.write_all(&program).await?;

        let (deliver, inbox) = mpsc::channel(64);
        let ((hand_over, connection), (connected, closed)) =
            (oneshot::channel(), oneshot::channel::<()>());
        tokio::spawn(connect(sockets::into_async(talk)?, deliver, hand_over, closed));
        let connection = connection.await.map_err(io::Error::other)?;
        Ok(Self {
            setup,
            session: SessionId::new(""),
            connection,
            inbox,
            unread: None,
            last_prompt: launch.task,
            prompted: None,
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

    pub fn is_alive(&self) -> bool {
        !self.connection.is_incoming_closed() && !self.stderr.is_finished()
    }

    /// Opens a session in which the agent asks before it acts, unless one is open. If `resume`
    /// cannot be loaded, a new session is started.
    pub async fn open(
        &mut self,
        runner: &Runner,
        job: &Job,
        resume: Option<String>,
        patience: Duration,
    ) -> Result<Opening, Failure> {
        if !self.session.0.is_empty() {
            return Ok(Opening { remembers: true, instructed: true });
        }
        let notices = ClientSessionCapabilities::new().notices(NoticeCapabilities::new());
        let hello = InitializeRequest::new(ProtocolVersion::V1)
            .client_capabilities(ClientCapabilities::new().session(notices));
        let greeting = self.call(hello, patience).await?;
        let (abilities, setup) = (greeting.agent_capabilities, self.setup.clone());
        let version = greeting.agent_info.map(|info| info.version);
        let named = setup.equipment.harness.clone();
        job.tell(Progress::Greeted { harness: named, version: version.clone() }).await;
        let standing = abilities.session_capabilities.system_prompt.map(|_| {
            SystemPrompt::new(vec![setup.instructions.clone().into()])
                .mode(SystemPromptMode::Append)
        });
        let servers = launch::servers(runner, &job.launch, &setup)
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
        let options = options.unwrap_or_default();
        self.choose_model(&session, &options, patience).await?;
        // The mode comes last, since a change of model may reset it.
        let asks = self.choose_asking_mode(&session, modes, &options, patience).await?;
        require_asking(&setup.equipment, asks, version.as_deref())?;
        self.session = session;
        // Instructions may have changed since the session's last process, so they are said again.
        Ok(Opening { remembers, instructed: standing.is_some() })
    }

    async fn choose_model(
        &mut self,
        session: &SessionId,
        options: &[SessionConfigOption],
        patience: Duration,
    ) -> Result<(), Failure> {
        let setup = self.setup.clone();
        let Equipment { harness, known, model, .. } = &setup.equipment;
        let option = option(options, SessionConfigOptionCategory::Model);
        if serde_json::to_value(option).is_ok_and(|it| it["currentValue"] == "unknown/unknown") {
            return Err(Failure::NotLoggedIn(format!("{harness} has no model to use")));
        }
        // Gemini takes its model as an argument.
        if let Some(model) = model.as_ref().filter(|_| *known != Some(Known::Gemini)) {
            let option = option.ok_or_else(|| {
                Failure::Model("this harness offers no choice of model".to_owned())
            })?;
            self.call(choice(session, option, model), patience).await?;
        }
        Ok(())
    }

    /// Switches the agent to a mode in which it asks before it acts. Returns false if it has none.
    async fn choose_asking_mode(
        &mut self,
        session: &SessionId,
        modes: Option<SessionModeState>,
        options: &[SessionConfigOption],
        patience: Duration,
    ) -> Result<bool, Failure> {
        let offered = modes.map(|modes| modes.available_modes).unwrap_or_default();
        let is_offered = |wanted: &&str| offered.iter().any(|mode| *mode.id.0 == **wanted);
        if let Some(mode) = ASKING_MODES.into_iter().find(is_offered) {
            let request = SetSessionModeRequest::new(session.clone(), SessionModeId::new(mode));
            return self.call(request, patience).await.map(|_| true);
        }
        let Some(option) = option(options, SessionConfigOptionCategory::Mode) else {
            return Ok(false);
        };
        let listed = serde_json::to_value(option).unwrap_or_default();
        let values = listed["options"].as_array().map(Vec::as_slice).unwrap_or_default();
        let is_listed = |wanted: &&str| values.iter().any(|choice| choice["value"] == *wanted);
        match ASKING_MODES.into_iter().find(is_listed) {
            Some(mode) => self.call(choice(session, option, mode), patience).await.map(|_| true),
            None => Ok(false),
        }
    }

    /// Sends a request outside a turn. Whatever the agent sends meanwhile, such as a replayed
    /// history, is dropped.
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
            _ => Failure::Model(format!("{}{detail}", error.message)),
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
        let report = serde_json::from_slice(&report).ok();
        if report.is_none() {
            let session = self.supervised.session.clone();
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

fn option(
    options: &[SessionConfigOption],
    category: SessionConfigOptionCategory,
) -> Option<&SessionConfigOption> {
    options.iter().find(|option| option.category.as_ref() == Some(&category))
}

fn choice(
    session: &SessionId,
    option: &SessionConfigOption,
    value: &str,
) -> SetSessionConfigOptionRequest {
    let value = SessionConfigValueId::new(value);
    SetSessionConfigOptionRequest::new(session.clone(), option.id.clone(), value)
}

/// Refuses a known harness that would act with no card.
fn require_asking(
    equipment: &Equipment,
    is_in_asking_mode: bool,
    version: Option<&str>,
) -> Result<(), Failure> {
    let Equipment { harness, known, must_ask, .. } = equipment;
    let asks = match known {
        // OpenCode takes its rules from a variable and does not confirm them. The variable differs
        // between major versions, so only known versions are trusted.
        Some(known @ Known::OpenCode) => known.knows_major(version),
        _ => is_in_asking_mode,
    };
    if asks || !must_ask {
        return Ok(());
    }
    Err(Failure::CannotStart(format!(
        "the node cannot make {harness} (version {:.64}) ask before it acts, so it was given no \
         prompt. Upgrade it or bedo. To let it act with no card, run \
         `bedo config set unattended.harnesses {harness}` on its machine",
        version.unwrap_or("unknown")
    )))
}

fn decline(incoming: Incoming) {
    if let Incoming::Permission(_, responder) = incoming {
        responder.respond(RequestPermissionResponse::new(RequestPermissionOutcome::Cancelled)).ok();
    }
}

async fn connect(
    socket: AsyncLocalStream,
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
