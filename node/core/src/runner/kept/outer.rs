//! The process that holds a kept program. It is a [`Runner`] with one task, behind a socket.

use std::{
    io::{self, Read},
    net::Shutdown,
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use bedo_api::config::secrets::SecretStore;
use bedo_mesh::stream;
use bedo_proto::{
    TaskId,
    wire::{self, ReadMode},
};
use bedo_sys::{
    files, inherited,
    sockets::{self, AsyncLocalStream, LocalListener, LocalStream},
    spawn,
};
use tokio::{
    sync::{Notify, mpsc, watch},
    time::{sleep, timeout},
};

use super::{Brief, Ending, Order, Request, ending_file, socket_of};
use crate::runner::{Exit, Job, Launch, Runner, Running, process};

/// The hidden subcommand that runs [`supervise`].
pub const SUBCOMMAND: &str = "__keep";
/// How often it looks whether its home is still there, and tries again to store the ending on a full disk.
const LOOK_EVERY: Duration = Duration::from_secs(2);
const MAX_REQUEST: usize = 4 << 10;

struct Outer {
    runner: Runner,
    task: TaskId,
    running: Arc<Running>,
    ending: watch::Sender<Option<Ending>>,
    /// A node has been sent the ending.
    delivered: Notify,
}

pub fn supervise() -> io::Result<()> {
    let (mut node, mut brief) = (sockets::from_stdin()?, Vec::new());
    bedo_sys::process::detach();
    inherited::keep_exit_statuses()?;
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let entered = runtime.enter();
    let stop = bedo_sys::process::interrupted()?;
    node.read_to_end(&mut brief)?;
    let brief: Brief = serde_json::from_slice(&brief)?;
    SecretStore::of(&brief.home).mask_all();
    let path = socket_of(&brief.home, brief.id)?;
    let listener = sockets::listen(&path)?;
    node.shutdown(Shutdown::Both).ok();
    drop(entered);

    runtime.block_on(async {
        let runner =
            Runner::new(brief.home.clone(), mpsc::unbounded_channel().0, mpsc::channel(1).0);
        let running = runner.register(brief.task, Running::here(brief.live, brief.console));
        let outer = Arc::new(Outer {
            runner,
            task: brief.task,
            running,
            ending: watch::Sender::new(None),
            delivered: Notify::new(),
        });
        tokio::spawn(outer.clone().serve(listener));
        tokio::spawn(outer.clone().stop_at(stop));
        outer.run(brief).await;
    });
    std::fs::remove_file(path).ok();
    runtime.shutdown_background();
    Ok(())
}

impl Outer {
    async fn run(&self, brief: Brief) {
        let Brief { home, task, session, inner, program, output_limit, max_runtime, .. } = brief;
        let launch = Launch { task, session, output_limit, ..Launch::default() };
        let job = Job { launch, running: self.running.clone(), progress: mpsc::channel(1).0 };
        let runner = self.runner.clone();
        let attend = move |control: LocalStream, theirs: LocalStream| {
            let start = || {
                let mut command = process::command_for(&runner, Some(&job.launch.session), &inner);
                spawn::start(
                    command
                        .stdin(sockets::into_stdio(theirs))
                        .stdout(Stdio::piped())
                        .stderr(Stdio::piped()),
                )
            };
            let attended = start()
                .and_then(|child| process::attend(&runner.home, &job, child, control, &program));
            attended.unwrap_or_else(|error| Exit::unstarted(format!("cannot start it: {error}")))
        };
        let mut ran = std::pin::pin!(async {
            let (control, theirs) = LocalStream::pair()?;
            let ran = self.running.until_stopped(control, move |control| attend(control, theirs));
            self.running.keeping_awake(ran).await
        });
        let (exit, is_overdue) = match timeout(max_runtime, &mut ran).await {
            Ok(exit) => (exit, false),
            Err(_elapsed) => {
                self.runner.stop(task);
                (ran.await, true)
            }
        };
        let exit =
            exit.unwrap_or_else(|error| Exit::unstarted(format!("cannot start it: {error}")));
        let ending = Ending {
            status: exit.status.clone(),
            output: exit.output.clone(),
            orphans: exit.orphans,
            is_overdue,
        };
        let (file, bytes) =
            (ending_file(&home, task), serde_json::to_vec(&ending).unwrap_or_default());
        let store = || {
            !home.has_fleet()
                || files::create_private_dir(files::folder_of(&file))
                    .and_then(|()| files::write_durably(&file, &bytes))
                    .is_ok()
        };
        let mut is_safe = store();
        self.runner.conclude(&self.running, &exit).await;
        self.ending.send_replace(Some(ending));
        while !is_safe {
            is_safe = timeout(LOOK_EVERY, self.delivered.notified()).await.is_ok() || store();
        }
        // The log is masked and may have lost its start, so a live reader gets the rest from here.
        let running = self.running.clone();
        tokio::task::spawn_blocking(move || {
            running.live.as_ref().map(|live| live.wait_until_read())
        })
        .await
        .ok();
    }

    /// Stops the program at `signal`, or once the home has been deleted, since nobody could reach it then.
    async fn stop_at(self: Arc<Self>, signal: impl Future<Output = ()>) {
        let homeless = async {
            while self.runner.home.has_fleet() {
                sleep(LOOK_EVERY).await;
            }
        };
        tokio::select! {
            () = signal => {}
            () = homeless => {}
        }
        self.runner.stop(self.task);
    }

    async fn serve(self: Arc<Self>, listener: LocalListener) {
        loop {
            match listener.accept().await {
                Ok((node, _)) => _ = tokio::spawn(self.clone().answer(node)),
                Err(_) => sleep(LOOK_EVERY).await,
            }
        }
    }

    async fn answer(self: Arc<Self>, mut node: AsyncLocalStream) -> io::Result<()> {
        match stream::receive(&mut node, MAX_REQUEST).await? {
            Request::Page(read, size) => {
                stream::send(&mut node, &self.runner.page(read, size).await).await
            }
            Request::Channel(viewer) => {
                self.running
                    .console
                    .as_ref()
                    .ok_or(io::ErrorKind::Unsupported)?
                    .serve(viewer, node)
                    .await
            }
            Request::Follow => {
                let (input, mut output) = node.into_split();
                let tell = async {
                    let ending = self
                        .ending
                        .subscribe()
                        .wait_for(Option::is_some)
                        .await
                        .ok()
                        .and_then(|it| it.clone());
                    stream::send(&mut output, &ending).await.map(|()| self.delivered.notify_one())
                };
                tokio::try_join!(tell, self.obey(input)).map(drop)
            }
        }
    }

    async fn obey(&self, mut node: impl tokio::io::AsyncRead + Unpin) -> io::Result<()> {
        loop {
            match stream::receive(&mut node, MAX_REQUEST).await? {
                Order::Acknowledge(at) => self.runner.acknowledge(wire::Read {
                    task: self.task,
                    at,
                    mode: ReadMode::Live,
                }),
                Order::ReadSecrets => SecretStore::of(&self.runner.home).mask_all(),
            }
        }
    }
}
