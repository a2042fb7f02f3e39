//! Programs that outlive the node.
//!
//! Such a program has an [`outer`] supervisor, a process outside the sandbox that runs it just as the node would. It
//! owns the log, the terminal, the time limit and the exit status. The node is only its client, so a later run of
//! the node can take over. That may be a later release, so a [`Request`] and an [`Ending`] must stay readable.

pub mod outer;

use std::{ffi::OsString, fs, io, path::PathBuf, process::Stdio, sync::Arc, time::Duration};

use bedo_api::{
    SESSION_VARIABLE,
    config::{Home, KEPT_EXTENSION},
};
use bedo_mesh::stream;
use bedo_proto::{
    Nonce, TaskId,
    channel::Viewer,
    wire::{MAX_FRAME, OutputPage, Read},
};
use bedo_sys::{
    files, identity, service,
    sockets::{self, AsyncLocalStream, LocalStream},
};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::{oneshot, watch},
};

use super::{
    Exit, Job, Progress, Runner, Running, SocketFolder, SocketOwner, console,
    environment::Environment,
    process::{self, Supervised},
    shared_program,
    supervisor::{self, Program},
};

/// How often the node tries again to reach a supervisor that is alive.
const RETRY: Duration = Duration::from_millis(100);

/// What the node records of an outer supervisor, before it lets that start anything.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Supervisor {
    /// Names its socket, and the folder of its sandbox's sockets.
    pub id: Nonce,
    process: String,
    is_sandboxed: bool,
}

/// What an outer supervisor reads on its stdin, as JSON.
#[derive(Serialize, Deserialize)]
struct Brief {
    home: Home,
    id: Nonce,
    task: TaskId,
    session: String,
    /// The command line of the inner supervisor, with its sandbox.
    inner: Vec<OsString>,
    program: Program,
    console: Option<console::Kind>,
    live: bool,
    output_limit: u64,
    max_runtime: Duration,
}

/// The first value on each connection to an outer supervisor.
#[derive(Serialize, Deserialize)]
enum Request {
    /// The node sends each [`Order`], and gets the [`Ending`].
    Follow,
    Page(Read, usize),
    /// The connection becomes a channel to the program's console.
    Channel(Option<Viewer>),
}

#[derive(Serialize, Deserialize)]
enum Order {
    Acknowledge([u64; 2]),
    ReadSecrets,
}

#[derive(Clone, Serialize, Deserialize)]
struct Ending {
    status: Option<supervisor::Report>,
    output: String,
    orphans: u32,
    is_overdue: bool,
}

fn socket_of(home: &Home, id: Nonce) -> io::Result<PathBuf> {
    Ok(home
        .task_sockets()
        .map_err(io::Error::other)?
        .join(id.short())
        .with_extension(KEPT_EXTENSION))
}

fn ending_file(home: &Home, task: TaskId) -> PathBuf {
    home.output().join(task.to_string()).join("ending")
}

/// The node's way to the outer supervisor of one task.
#[derive(Default)]
pub struct Link {
    /// Set once the supervisor listens, and to `Some(None)` if it never will.
    socket: watch::Sender<Option<Option<PathBuf>>>,
    acknowledged: watch::Sender<[u64; 2]>,
}

impl Link {
    /// Notes that the supervisor will not come, unless it already has.
    pub fn give_up(&self) {
        self.socket.send_modify(|socket| _ = socket.get_or_insert(None));
    }

    pub fn acknowledge(&self, at: [u64; 2]) {
        self.acknowledged.send_replace(at);
    }

    /// `None` if the supervisor has gone, and so only its log is left.
    pub async fn page(&self, read: Read, size: usize) -> Option<OutputPage> {
        stream::receive(&mut self.ask(&Request::Page(read, size)).await.ok()?, MAX_FRAME).await.ok()
    }

    pub async fn channel(&self, viewer: Option<Viewer>) -> io::Result<AsyncLocalStream> {
        self.ask(&Request::Channel(viewer)).await
    }

    async fn ask(&self, request: &Request) -> io::Result<AsyncLocalStream> {
        let mut known = self.socket.subscribe();
        let path = known.wait_for(Option::is_some).await.ok().and_then(|path| path.clone()?);
        let mut socket = AsyncLocalStream::connect(path.ok_or(io::ErrorKind::NotFound)?).await?;
        stream::send(&mut socket, request).await.map(|()| socket)
    }
}

impl Runner {
    /// Runs the job's program under an outer supervisor, which ends it after `max_runtime`.
    pub(super) async fn run_kept(&self, job: Job, max_runtime: Duration) -> Result<Exit, String> {
        let (runner, job) = (self.clone(), Arc::new(job));
        let (launch, prepared) = (&job.launch, job.clone());
        let spawned = tokio::task::spawn_blocking(move || {
            let cwd = process::folder_for(&runner.home, &prepared.launch)?;
            runner
                .spawn_outer(&prepared, &cwd, max_runtime)
                .map_err(|error| format!("cannot start it: {error}"))
        });
        let (record, supervised, brief, mut control) =
            spawned.await.map_err(|error| error.to_string())??;
        let (tell_recorded, recorded) = oneshot::channel();
        job.tell(Progress::Kept(record.clone(), tell_recorded)).await;
        // A supervisor that gets no brief ends, and has started nothing.
        if recorded.await.is_ok() {
            control.write_all(&brief).await.ok();
        }
        control.shutdown().await.ok();
        // It closes this once it listens.
        control.read_to_end(&mut Vec::new()).await.ok();
        Ok(self.follow(launch.task, &job.running, &record, supervised).await)
    }

    fn spawn_outer(
        &self,
        Job { launch, .. }: &Job,
        cwd: &std::path::Path,
        max_runtime: Duration,
    ) -> io::Result<(Supervisor, Supervised, Vec<u8>, AsyncLocalStream)> {
        let environment = Environment::new(self, &launch.session, &launch.bounds, None)?;
        let id = environment
            .sockets
            .as_ref()
            .map_or_else(|| Nonce(bedo_sys::random()), |sockets| sockets.id);
        let brief = serde_json::to_vec(&Brief {
            home: self.home.clone(),
            id,
            task: launch.task,
            session: launch.session.clone(),
            inner: environment.supervisor(),
            program: process::program_of(launch, cwd, &environment),
            console: launch.console,
            live: launch.live,
            output_limit: launch.output_limit,
            max_runtime,
        })?;

        let mut words =
            Vec::from_iter(service::way_out().unwrap_or_default().iter().map(OsString::from));
        words.extend([shared_program(&self.home)?.into(), outer::SUBCOMMAND.into()]);
        let (control, theirs) = LocalStream::pair()?;
        let mut command = process::command_for(self, Some(&launch.session), &words);
        // Whatever has this variable is ended with the task, and the supervisor must outlast that.
        command.env_remove(SESSION_VARIABLE);
        command.stdin(sockets::into_stdio(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        let pid = environment.start(&mut command)?.id();
        let record = Supervisor {
            id,
            process: identity::of(pid)
                .ok_or_else(|| io::Error::other("its supervisor ended at once"))?,
            is_sandboxed: environment.is_sandboxed(),
        };
        Ok((
            record,
            Supervised::new(self, pid, &launch.session, environment.sockets),
            brief,
            sockets::into_async(control)?,
        ))
    }

    /// Takes over a program that an earlier run of the node has started. It is never started again.
    pub fn adopt(
        &self,
        task: TaskId,
        session: &str,
        record: Supervisor,
    ) -> impl Future<Output = Exit> + use<> {
        let (runner, running) = (self.clone(), self.register(task, Running::kept()));
        let owner = SocketOwner::Task(session.to_owned());
        let sockets = record
            .is_sandboxed
            .then(|| SocketFolder::open(&self.home, record.id, owner, self.arrivals.clone()));
        let sockets = sockets.and_then(|opened| {
            opened
                .inspect_err(|error| tracing::warn!(%error, "a kept task cannot reach the node"))
                .ok()
        });
        // The id of a supervisor that has gone may be another process's by now.
        let pid = record.pid().unwrap_or_default();
        let supervised = Supervised::new(self, pid, session, sockets);
        async move {
            let exit = runner.follow(task, &running, &record, supervised).await;
            runner.conclude(&running, &exit).await;
            exit
        }
    }

    /// Waits for the end of a kept program, and passes a stop on to it.
    async fn follow(
        &self,
        task: TaskId,
        running: &Arc<Running>,
        record: &Supervisor,
        mut supervised: Supervised,
    ) -> Exit {
        supervised.sockets.iter_mut().for_each(|sockets| sockets.outlives_node = true);
        if let Some(link) = &running.kept {
            link.socket.send_replace(Some(socket_of(&self.home, record.id).ok()));
        }
        let (tell_ending, mut told) = watch::channel(None);
        tokio::spawn(self.clone().keep_in_touch(running.clone(), record.clone(), tell_ending));
        let stop = async {
            running.stopped.notified().await;
            record.stop();
            std::future::pending().await
        };
        let told = tokio::select! {
            told = told.wait_for(Option::is_some) => told.ok().and_then(|told| told.clone()),
            never = stop => never,
        };
        supervised.sockets.iter_mut().for_each(|sockets| sockets.outlives_node = false);
        let home = self.home.clone();
        let conclude = move || {
            let ending = told
                .or_else(|| serde_json::from_slice(&fs::read(ending_file(&home, task)).ok()?).ok());
            if ending.is_none() {
                supervisor::end_session(&supervised.session);
            }
            ending
        };
        let ending = tokio::task::spawn_blocking(conclude).await.ok().flatten();
        ending.map_or_else(Exit::default, |Ending { status, output, orphans, is_overdue }| Exit {
            status,
            output,
            orphans,
            is_overdue,
            ..Exit::default()
        })
    }

    /// Stays connected for as long as the supervisor lives, which may be a little longer than its program.
    async fn keep_in_touch(
        self,
        running: Arc<Running>,
        record: Supervisor,
        ending: watch::Sender<Option<Ending>>,
    ) {
        let (Some(link), Some(pid)) = (&running.kept, record.pid()) else { return };
        while record.pid().is_some() {
            if let Ok(socket) = link.ask(&Request::Follow).await {
                let (mut input, output) = socket.into_split();
                let listen = async {
                    while let Ok(told) = stream::receive(&mut input, MAX_FRAME).await {
                        ending.send_replace(Some(told));
                    }
                };
                tokio::select! {
                    () = listen => {}
                    _ = self.give_orders(link, output) => {}
                }
            }
            tokio::time::sleep(RETRY).await;
        }
        tokio::task::spawn_blocking(move || bedo_sys::process::reap(pid));
    }

    async fn give_orders(
        &self,
        link: &Link,
        mut output: impl AsyncWriteExt + Unpin,
    ) -> io::Result<()> {
        let (mut acknowledged, mut secrets) =
            (link.acknowledged.subscribe(), self.secrets.subscribe());
        secrets.mark_changed();
        loop {
            let order = tokio::select! {
                _ = acknowledged.changed() => Order::Acknowledge(*acknowledged.borrow_and_update()),
                _ = secrets.changed() => Order::ReadSecrets,
            };
            // What the supervisor said last is still read after it has gone.
            if stream::send(&mut output, &order).await.is_err() {
                return std::future::pending().await;
            }
        }
    }

    /// Has each kept program's output masked by the secrets as they are now.
    pub fn note_new_secrets(&self) {
        self.secrets.send_replace(());
    }
}

impl Supervisor {
    /// `None` once it has ended.
    fn pid(&self) -> Option<u32> {
        identity::pid_in(&self.process).filter(|_| identity::is_alive(&self.process))
    }

    fn stop(&self) {
        if let Some(pid) = self.pid() {
            bedo_sys::process::terminate(pid);
        }
    }
}

/// Stops each outer supervisor of `home` that is not among `known`, as after a backup was restored.
pub async fn stop_strays(home: &Home, known: &[Nonce]) {
    let known = Vec::from_iter(known.iter().flat_map(|id| socket_of(home, *id)));
    for path in home.task_sockets().iter().flat_map(|all| files::children(all)) {
        if path.extension() == Some(KEPT_EXTENSION.as_ref())
            && !known.contains(&path)
            && let Ok(socket) = AsyncLocalStream::connect(&path).await
            && let Ok(sockets::Peer { pid: Some(pid), .. }) = sockets::Peer::of(&socket)
        {
            bedo_sys::process::terminate(pid);
        }
    }
}
