//! The programs that tasks run, and their output. It knows nothing of rights or states.

mod acp;
pub mod console;
mod conversation;
mod enclosures;
mod environment;
mod findings;
mod intake;
pub mod kept;
mod live;
mod log;
pub mod order;
mod process;
mod setup;
pub mod socket_folder;
mod standby;
pub mod supervisor;
mod tail;

use std::{
    collections::BTreeMap,
    net::Shutdown,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use bedo_api::config::Home;
use bedo_proto::{
    Name, TaskId,
    channel::Viewer,
    step::{Statistics, Step, Usage},
    wire::{Chunk, OutputPage, Read, ReadMode},
};
use bedo_sys::{
    awake, files,
    sockets::{AsyncLocalStream, LocalStream},
};
use tokio::sync::{Notify, mpsc, oneshot, watch};

use self::{
    console::{Console, Screen},
    live::Live,
    process::Watcher,
    standby::Standby,
};

pub use self::findings::Findings;
pub use acp::{
    AgentTurn, Failure, Occasion, Permission, Prompt, RELAY, Setup, SkillList, Unprompted, Verdict,
    relay,
};
pub use conversation::Conversation;
pub use enclosures::Enclosure;
pub use environment::{Bounds, shared_program};
pub use socket_folder::{Arrival, SocketFolder, SocketOwner};

const PAGE: usize = 1 << 20;
/// How long a read waits for output before it answers with none.
pub const READ_WAIT: Duration = Duration::from_secs(10);
/// Memory for the exact output of tasks that have ended.
const LINGERING_BYTES: usize = 64 << 20;

#[derive(Debug, Default)]
pub struct Launch {
    pub task: TaskId,
    /// Marks every process of the task, and tells the node who is calling.
    pub session: String,
    pub argv: Vec<String>,
    /// With `None`, the task runs in its [`fresh_folder`], which is deleted afterwards.
    pub cwd: Option<PathBuf>,
    pub env: Vec<(String, String)>,
    pub stdin: Vec<u8>,
    /// With one, the input comes on channels, and `stdin` is not used.
    pub console: Option<console::Kind>,
    /// If set, the program outlives the node, and is ended after this long.
    pub kept_for: Option<Duration>,
    pub live: bool,
    /// Whether the program's stdout is the task's answer.
    pub answers: bool,
    pub output_limit: u64,
    /// If set, the task is an agent's turn, whose setup replaces `argv` and `cwd`.
    pub agent: Option<Box<AgentTurn>>,
    /// A shell command that must succeed in `cwd` first.
    pub setup: Option<String>,
    pub enclosures: Vec<Enclosure>,
    pub bounds: Bounds,
}

#[derive(Debug, Default)]
pub struct Exit {
    /// `None` if the supervisor was killed before it could say.
    pub status: Option<supervisor::Report>,
    /// The end of both streams, or of the stderr of an agent that did not complete. It is masked.
    pub output: String,
    pub answer: String,
    /// What an agent said unprompted, before it handled its prompt.
    pub aside: String,
    pub failure: Option<Failure>,
    /// What the agent reported. Its `cost` is that of the whole session so far.
    pub usage: Usage,
    /// What a turn changed in its git folder, which is added once it has ended.
    pub changed: Option<Statistics>,
    /// How many processes the program left running, which were ended.
    pub orphans: u32,
    /// A kept program was ended at its time limit.
    pub is_overdue: bool,
}

impl Exit {
    fn unstarted(cause: String) -> Self {
        Self { status: Some(Err(cause)), ..Self::default() }
    }
}

/// What a task tells the node while it runs.
pub enum Progress {
    /// More of its answer, masked.
    Said(String),
    /// An agent that has just started says which version it is.
    Greeted { harness: Name, version: Option<String> },
    /// The agent has a session, and is about to get its prompt.
    Opened {
        /// The agent's own id for the session.
        id: String,
        /// Whether the prompt tells it what it has missed in the thread.
        is_caught_up: bool,
        /// The prompt waits for this, so that after a crash the store says whether it may have been given.
        recorded: oneshot::Sender<()>,
    },
    /// A new state of the step with this key.
    Step(String, Box<Step>),
    /// The set-up command has succeeded.
    SetUp,
    /// The agent waits until [`Runner::answer`] is called.
    Asks(Box<Permission>),
    /// The program starts once this is stored and the sender is used.
    Kept(kept::Supervisor, oneshot::Sender<()>),
}

#[derive(Default)]
struct Running {
    stopped: Notify,
    answer: Mutex<Option<oneshot::Sender<Verdict>>>,
    live: Option<Live>,
    console: Option<Arc<Console>>,
    /// Set for a kept program. Its outer supervisor then has the live window and the console.
    kept: Option<kept::Link>,
    /// When the task ended. Subscribers are also woken whenever there is new output.
    ended: watch::Sender<Option<Instant>>,
}

impl Running {
    /// With `is_awaited`, the task's asker reads the output as it comes.
    fn here(is_awaited: bool, console: Option<console::Kind>) -> Self {
        let has_terminal = matches!(console, Some(console::Kind::Terminal(_)));
        let console = console.map(|kind| Arc::new(Console::new(kind, is_awaited)));
        Self { live: (is_awaited && !has_terminal).then(Live::new), console, ..Self::default() }
    }

    fn kept() -> Self {
        Self { kept: Some(kept::Link::default()), ..Self::default() }
    }

    /// The bytes that it holds for a reader that comes late. `None` if none is expected.
    fn lingering_size(&self) -> Option<usize> {
        let screen = self.console.as_ref().and_then(|console| console.screen.as_ref());
        self.live
            .as_ref()
            .map(Live::size)
            .or(screen.map(Screen::memory))
            .or(self.kept.as_ref().map(|_| 0))
    }

    /// Keeps the machine awake during `work`. An open terminal is no reason for that, and a kept program's outer
    /// supervisor sees to it by itself.
    async fn keeping_awake<T>(&self, work: impl Future<Output = T>) -> T {
        let has_terminal = self.console.as_ref().is_some_and(|console| console.screen.is_some());
        let work = std::pin::pin!(work);
        if has_terminal || self.kept.is_some() { work.await } else { awake::during(work).await }
    }

    /// Runs `attend` on a thread, and gives it `control`, the socket to a supervisor. A stop closes that.
    async fn until_stopped(
        &self,
        control: LocalStream,
        attend: impl FnOnce(LocalStream) -> Exit + Send + 'static,
    ) -> std::io::Result<Exit> {
        let given = control.try_clone()?;
        let mut exit = tokio::task::spawn_blocking(move || attend(given));
        tokio::select! {
            exit = &mut exit => return Ok(exit.unwrap_or_default()),
            () = self.stopped.notified() => control.shutdown(Shutdown::Write).ok(),
        };
        // The stop also holds for whatever the task would run next.
        self.stopped.notify_one();
        Ok(exit.await.unwrap_or_default())
    }
}

/// Where a channel to a program's console leads.
pub enum ConsoleEnd {
    Here(Arc<Console>),
    /// A connection to an outer supervisor, which serves the channel.
    Kept(AsyncLocalStream),
}

/// What the code that runs a program or an agent needs of its task.
struct Job {
    launch: Launch,
    running: Arc<Running>,
    progress: mpsc::Sender<Progress>,
}

impl Job {
    async fn tell(&self, progress: Progress) {
        self.progress.send(progress).await.ok();
    }

    async fn record_session(&self, id: String, is_caught_up: bool) {
        let (recorded, wait) = oneshot::channel();
        self.tell(Progress::Opened { id, is_caught_up, recorded }).await;
        wait.await.ok();
    }

    async fn ask(&self, permission: Permission) -> Verdict {
        let (send, answer) = oneshot::channel();
        *lock(&self.running.answer) = Some(send);
        self.tell(Progress::Asks(permission.into())).await;
        answer.await.unwrap_or(Verdict::Refused)
    }
}

pub fn fresh_folder(home: &Home, task: TaskId) -> PathBuf {
    home.work().join(task.to_string())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Clone)]
pub struct Runner {
    home: Home,
    tasks: Arc<Mutex<BTreeMap<TaskId, Arc<Running>>>>,
    /// The session token of each supervisor, by process id.
    supervisors: Arc<Mutex<BTreeMap<u32, String>>>,
    idle: acp::Idle,
    standby: Standby,
    arrivals: mpsc::Sender<Arrival>,
    /// The sockets of the workers, by their ids.
    workers: Arc<Mutex<BTreeMap<Name, SocketFolder>>>,
    /// Changes when the stored secrets do.
    secrets: watch::Sender<()>,
}

impl Runner {
    /// `unprompted` hears of each agent that goes on by itself between turns, and `arrivals` gets
    /// the connections from sandboxes.
    pub fn new(
        home: Home,
        unprompted: mpsc::UnboundedSender<Unprompted>,
        arrivals: mpsc::Sender<Arrival>,
    ) -> Self {
        Self {
            home,
            tasks: Arc::default(),
            supervisors: Arc::default(),
            idle: acp::Idle::new(unprompted),
            standby: Standby::default(),
            arrivals,
            workers: Arc::default(),
            secrets: watch::Sender::default(),
        }
    }

    /// Kills what the `sessions` of a node that crashed left running, and clears the folders of all tasks but the
    /// `kept`.
    pub fn clean_up(&self, sessions: &[String], kept: &[TaskId]) {
        sessions.iter().for_each(|session| supervisor::end_session(session));
        let spared = Vec::from_iter(kept.iter().map(|task| fresh_folder(&self.home, *task)));
        for folder in files::children(&self.home.work()).iter().filter(|it| !spared.contains(it)) {
            files::remove_tree(folder);
        }
    }

    fn register(&self, task: TaskId, running: Running) -> Arc<Running> {
        let running = Arc::new(running);
        lock(&self.tasks).insert(task, running.clone());
        running
    }

    /// Tells the task's readers that it has ended.
    async fn conclude(&self, running: &Running, exit: &Exit) {
        if let Some(console) = &running.console {
            console.close(exit.status.clone().and_then(Result::ok)).await;
        }
        if let Some(link) = &running.kept {
            link.give_up();
        }
        running.ended.send_replace(Some(Instant::now()));
        self.forget_ended();
    }

    /// Registers the task, which can be stopped and read from now on. The returned future awaits
    /// `prepared`, which sets up the task's folder and says what it found there, and
    /// then runs the task.
    pub fn start<F: Future<Output = Result<Findings, String>>>(
        &self,
        mut launch: Launch,
        progress: mpsc::Sender<Progress>,
        prepared: F,
    ) -> impl Future<Output = Exit> + use<F> {
        let running = if launch.kept_for.is_some() {
            Running::kept()
        } else {
            Running::here(launch.live, launch.console)
        };
        let running = self.register(launch.task, running);
        let (runner, turn) = (self.clone(), launch.agent.take());
        async move {
            let job = Job { launch, running: running.clone(), progress };
            let exit = match prepared.await {
                Ok(findings) => running.keeping_awake(runner.run(job, turn, findings)).await,
                Err(cause) => Exit::unstarted(cause),
            };
            runner.conclude(&running, &exit).await;
            exit
        }
    }

    async fn run(&self, mut job: Job, turn: Option<Box<AgentTurn>>, findings: Findings) -> Exit {
        if let Err(cause) = async {
            enclosures::copy(&job).await?;
            setup::run(self, &job).await
        }
        .await
        {
            return Exit::unstarted(cause);
        }
        if let Some(turn) = turn {
            return acp::run(self, &job, findings.tell(*turn)).await;
        }
        job.launch.env.extend(findings.variables());
        if let Some(max_runtime) = job.launch.kept_for {
            return self.run_kept(job, max_runtime).await.unwrap_or_else(Exit::unstarted);
        }
        self.run_program(job)
            .await
            .unwrap_or_else(|error| Exit::unstarted(format!("cannot start it: {error}")))
    }

    async fn run_program(&self, job: Job) -> std::io::Result<Exit> {
        let (runner, running) = (self.clone(), job.running.clone());
        let (control, watcher) = match self.standby.take(&job.launch.bounds) {
            Some((child, control)) => (control, Watcher::Ready(child)),
            None => {
                LocalStream::pair().map(|(control, theirs)| (control, Watcher::ToStart(theirs)))?
            }
        };
        running
            .until_stopped(control, move |control| process::run(&runner, &job, control, watcher))
            .await
    }

    /// The way to the task's terminal for `viewer`, or with `None` to its input. There is none soon after its end.
    pub async fn console(&self, task: TaskId, viewer: Option<Viewer>) -> Option<ConsoleEnd> {
        let running = self.get(task)?;
        match &running.kept {
            Some(link) => link.channel(viewer).await.ok().map(ConsoleEnd::Kept),
            None => running.console.clone().map(ConsoleEnd::Here),
        }
    }

    pub fn stop(&self, task: TaskId) {
        if let Some(running) = self.get(task) {
            running.stopped.notify_one();
            if let Some(live) = &running.live {
                live.let_go();
            }
        }
    }

    /// Answers the request for permission on which the task's agent waits.
    pub fn answer(&self, task: TaskId, verdict: Verdict) {
        if let Some(waiting) = self.get(task).and_then(|running| lock(&running.answer).take()) {
            waiting.send(verdict).ok();
        }
    }

    /// Ends the processes that wait for work.
    pub async fn close_idle(&self) {
        self.standby.dismiss();
        self.idle.close_all().await;
    }

    pub async fn close_idle_agent(&self, session: &str) {
        if let Some(agent) = self.idle.take(session).await {
            agent.close().await;
        }
    }

    /// The session token of the first of `pids` that is a task's supervisor.
    pub fn session_among(&self, mut pids: impl Iterator<Item = u32>) -> Option<String> {
        let supervisors = lock(&self.supervisors);
        pids.find_map(|pid| supervisors.get(&pid).cloned())
    }

    /// Acknowledges all before `read`, and gives the page that follows.
    pub async fn read(&self, read: Read) -> OutputPage {
        self.acknowledge(read);
        if read.mode == ReadMode::Hold {
            OutputPage::default()
        } else {
            self.page(read, PAGE).await
        }
    }

    /// Notes that the live reader is there, and has everything before `read`.
    pub fn acknowledge(&self, read: Read) {
        if matches!(read.mode, ReadMode::Live | ReadMode::Hold)
            && let Some(running) = self.get(read.task)
        {
            if let Some(live) = &running.live {
                live.acknowledge(read.at);
            }
            if let Some(link) = &running.kept {
                link.acknowledge(read.at);
            }
        }
    }

    /// A page of the output of a task that has started, with up to `size` bytes of each stream.
    pub async fn page(&self, read: Read, size: usize) -> OutputPage {
        let running = self.get(read.task);
        if let Some(link) = running.as_ref().and_then(|running| running.kept.as_ref())
            && read.mode != ReadMode::Stored
            && let Some(page) = link.page(read, size).await
        {
            return page;
        }
        let mut ended = running.as_ref().map(|running| running.ended.subscribe());
        let running = running.filter(|_| read.mode == ReadMode::Live);
        let until = tokio::time::Instant::now() + READ_WAIT;
        loop {
            let over = ended.as_mut().is_none_or(|ended| ended.borrow_and_update().is_some());
            let live = running.as_ref().and_then(|running| running.live.as_ref());
            let chunks =
                [self.chunk(read, 0, live, size).await, self.chunk(read, 1, live, size).await];
            let empty = chunks.iter().all(|chunk| chunk.bytes.is_empty());
            let more =
                match ended.as_mut().filter(|_| empty && !over && read.mode != ReadMode::Stored) {
                    Some(ended) => tokio::time::timeout_at(until, ended.changed())
                        .await
                        .is_ok_and(|changed| changed.is_ok()),
                    None => false,
                };
            if !more {
                return OutputPage {
                    chunks,
                    last: empty && (over || read.mode == ReadMode::Stored),
                };
            }
        }
    }

    async fn chunk(&self, read: Read, stream: usize, live: Option<&Live>, size: usize) -> Chunk {
        let offset = read.at[stream];
        let mut exact = live.map(|live| live.read(stream, offset, size));
        if let Some(exact) = exact.take_if(|exact| exact.offset == offset) {
            return exact;
        }
        let dir = self.home.output().join(read.task.to_string());
        let stored =
            tokio::task::spawn_blocking(move || log::read(&dir, stream, offset, size as u64));
        let stored = stored.await.unwrap_or(Chunk { offset, bytes: Vec::new() });
        exact
            .filter(|exact| stored.bytes.is_empty() || exact.offset <= stored.offset)
            .unwrap_or(stored)
    }

    /// Frees the memory of ended tasks, and keeps all logs within `limit` bytes. It blocks.
    pub fn tidy(&self, limit: u64) {
        self.forget_ended();
        self.standby.dismiss_if_unused();
        let in_use = |name: &str| {
            name.parse().is_ok_and(|task| {
                self.get(task).is_some_and(|running| running.ended.borrow().is_none())
            })
        };
        log::prune(&self.home.output(), limit, in_use);
    }

    fn get(&self, task: TaskId) -> Option<Arc<Running>> {
        lock(&self.tasks).get(&task).cloned()
    }

    fn forget_ended(&self) {
        let mut tasks = lock(&self.tasks);
        let mut ended: Vec<_> = (tasks.iter())
            .filter_map(|(task, running)| {
                Some(((*running.ended.borrow())?, *task, running.lingering_size()))
            })
            .collect();
        ended.sort_by_key(|(at, ..)| std::cmp::Reverse(*at));
        let mut total = 0;
        for (at, task, size) in ended {
            total += size.unwrap_or(0);
            if size.is_none() || total > LINGERING_BYTES || at.elapsed() > live::PATIENCE {
                tasks.remove(&task);
            }
        }
    }
}
