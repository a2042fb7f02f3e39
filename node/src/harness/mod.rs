//! The programs that tasks run, and their output. It knows nothing of rights or states.

mod live;
mod log;
mod process;
pub mod supervisor;

use std::{
    collections::BTreeMap,
    net::Shutdown,
    os::unix::net::UnixStream,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
    time::{Duration, Instant},
};

use bedo_proto::{
    TaskId,
    wire::{Chunk, Page, Read, ReadMode},
};
use tokio::sync::watch;

use self::live::Live;
use crate::{config::Home, sys};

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
    /// With none, a fresh folder that is deleted afterwards.
    pub cwd: Option<PathBuf>,
    pub env: Vec<(String, String)>,
    pub stdin: Vec<u8>,
    pub live: bool,
    /// Its stdout is an answer.
    pub answers: bool,
    pub output_limit: u64,
}

#[derive(Debug, Default)]
pub struct Exit {
    /// `None` if the supervisor was killed before it could say.
    pub status: Option<supervisor::Report>,
    /// The end of both streams, masked.
    pub output: String,
    pub answer: String,
}

impl Exit {
    fn unstarted(cause: String) -> Self {
        Self { status: Some(Err(cause)), ..Self::default() }
    }
}

struct Running {
    control: Mutex<Option<UnixStream>>,
    supervisor: OnceLock<u32>,
    live: Option<Live>,
    /// Also notifies of new output.
    ended: watch::Sender<Option<Instant>>,
}

impl Running {
    fn close_control(&self) {
        if let Some(control) = lock(&self.control).take() {
            control.shutdown(Shutdown::Write).ok();
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Clone)]
pub struct Harness {
    home: Home,
    tasks: Arc<Mutex<BTreeMap<TaskId, Arc<Running>>>>,
}

impl Harness {
    pub fn new(home: Home) -> Self {
        Self { home, tasks: Arc::default() }
    }

    /// Kills what the `sessions` of a node that crashed left running, and clears its folders.
    pub fn clean_up(&self, sessions: &[String]) {
        sessions.iter().for_each(|session| supervisor::end_session(session));
        std::fs::remove_dir_all(self.home.work()).ok();
    }

    /// From this call on the task can be stopped and read. The future runs it.
    pub fn start(&self, launch: Launch) -> impl Future<Output = Exit> + use<> {
        let sockets = UnixStream::pair();
        let running = Arc::new(Running {
            control: Mutex::new(sockets.as_ref().ok().and_then(|(ours, _)| ours.try_clone().ok())),
            supervisor: OnceLock::new(),
            live: launch.live.then(Live::new),
            ended: watch::Sender::new(None),
        });
        lock(&self.tasks).insert(launch.task, running.clone());
        let harness = self.clone();
        async move {
            let (home, shared) = (harness.home.clone(), running.clone());
            let exit = tokio::task::spawn_blocking(move || match sockets {
                Ok(sockets) => process::run(&home, launch, &shared, sockets),
                Err(error) => Exit::unstarted(format!("cannot start it: {error}")),
            });
            let exit = exit.await.unwrap_or_default();
            running.close_control();
            running.ended.send_replace(Some(Instant::now()));
            harness.forget_ended();
            exit
        }
    }

    pub fn stop(&self, task: TaskId) {
        if let Some(running) = self.get(task) {
            running.close_control();
            running.live.iter().for_each(Live::let_go);
        }
    }

    /// The task in whose process tree `pid` is.
    pub fn task_of(&self, pid: u32) -> Option<TaskId> {
        let supervisors: BTreeMap<u32, TaskId> = (lock(&self.tasks).iter())
            .filter(|(_, running)| running.ended.borrow().is_none())
            .filter_map(|(task, running)| Some((*running.supervisor.get()?, *task)))
            .collect();
        if supervisors.is_empty() {
            return None;
        }
        sys::process::lineage(pid).find_map(|pid| supervisors.get(&pid).copied())
    }

    /// A page of the output of a task that has started.
    pub async fn read(&self, read: Read) -> Page {
        let running = self.get(read.task);
        let mut ended = running.as_ref().map(|running| running.ended.subscribe());
        let exact = matches!(read.mode, ReadMode::Live | ReadMode::Hold);
        let running = running.filter(|_| exact);
        running.iter().flat_map(|running| &running.live).for_each(|live| live.acknowledge(read.at));
        if read.mode == ReadMode::Hold {
            return Page::default();
        }
        let until = tokio::time::Instant::now() + READ_WAIT;
        loop {
            let over = ended.as_mut().is_none_or(|ended| ended.borrow_and_update().is_some());
            let live = running.as_ref().and_then(|running| running.live.as_ref());
            let chunks = [self.chunk(read, 0, live).await, self.chunk(read, 1, live).await];
            let empty = chunks.iter().all(|chunk| chunk.bytes.is_empty());
            let more =
                match ended.as_mut().filter(|_| empty && !over && read.mode != ReadMode::Stored) {
                    Some(ended) => tokio::time::timeout_at(until, ended.changed())
                        .await
                        .is_ok_and(|changed| changed.is_ok()),
                    None => false,
                };
            if !more {
                return Page { chunks, last: empty && (over || read.mode == ReadMode::Stored) };
            }
        }
    }

    async fn chunk(&self, read: Read, stream: usize, live: Option<&Live>) -> Chunk {
        let offset = read.at[stream];
        let exact = live.map(|live| live.read(stream, offset, PAGE));
        if let Some(exact) = exact.as_ref().filter(|exact| exact.offset == offset) {
            return exact.clone();
        }
        let dir = self.home.output().join(read.task.to_string());
        let stored =
            tokio::task::spawn_blocking(move || log::read(&dir, stream, offset, PAGE as u64));
        let stored = stored.await.unwrap_or(Chunk { offset, bytes: Vec::new() });
        exact
            .filter(|exact| stored.bytes.is_empty() || exact.offset <= stored.offset)
            .unwrap_or(stored)
    }

    /// Frees the memory of ended tasks, and keeps all logs within `limit` bytes. It blocks.
    pub fn tidy(&self, limit: u64) {
        self.forget_ended();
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
                Some(((*running.ended.borrow())?, *task, running.live.as_ref().map(Live::size)))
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
