//! The sockets that the node makes for sandboxes. Each is the only one that its sandbox can see, so a
//! connection to it tells who is calling.

use std::{
    io,
    path::{Path, PathBuf},
};

use bedo_api::{SOCKET_VARIABLE, config::Home};
use bedo_proto::{Name, Nonce};
use bedo_sys::{
    files,
    sandbox::{Access, View},
    sockets::{self, AsyncLocalStream, LocalStream},
};
use tokio::{sync::mpsc, task::JoinSet};

use super::{Runner, lock};

const NODE_SOCKET: &str = "node.sock";

/// Whose sockets they are.
#[derive(Clone, Debug)]
pub enum SocketOwner {
    /// The task with this session token.
    Task(String),
    Worker(Name),
}

/// A connection, and the socket through which it came.
pub type Arrival = (AsyncLocalStream, SocketOwner);

/// A folder of sockets that one sandbox sees. Dropping it closes them.
pub struct SocketFolder {
    pub id: Nonce,
    folder: PathBuf,
    /// Whether the sandbox outlives the node, and so needs the very same folder afterwards.
    pub outlives_node: bool,
    listeners: JoinSet<()>,
}

impl SocketFolder {
    /// Listens for calls to the node. A sandbox that outlives the node gets its socket back by the same `id`.
    pub fn open(
        home: &Home,
        id: Nonce,
        owner: SocketOwner,
        arrivals: mpsc::Sender<Arrival>,
    ) -> io::Result<Self> {
        let folder = folder_of(home, id)?;
        files::create_private_dir(&folder)?;
        let mut sockets = Self {
            id,
            folder,
            outlives_node: matches!(owner, SocketOwner::Worker(_)),
            listeners: JoinSet::new(),
        };
        sockets.listen(NODE_SOCKET, move |client| {
            let (arrivals, owner) = (arrivals.clone(), owner.clone());
            async move { _ = arrivals.send((client, owner)).await }
        })?;
        Ok(sockets)
    }

    /// Adds the socket `name`, whose connections `serve` gets. Each ends when the folder is dropped.
    pub fn listen<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        name: &str,
        serve: impl Fn(AsyncLocalStream) -> F + Send + 'static,
    ) -> io::Result<PathBuf> {
        let path = self.folder.join(name);
        std::fs::remove_file(&path).ok();
        let listener = sockets::listen(&path)?;
        self.listeners.spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                match listener.accept().await {
                    Ok((client, _)) => _ = connections.spawn(serve(client)),
                    Err(_) => tokio::time::sleep(std::time::Duration::from_millis(200)).await,
                }
                while connections.try_join_next().is_some() {}
            }
        });
        Ok(path)
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.join(NODE_SOCKET)
    }

    /// Makes this the node's socket for the processes in `view`, also at the path where clients look for it.
    pub fn show(&self, view: &mut View, home: &Home) {
        view.show(&self.folder, Access::Read);
        view.set_variable(SOCKET_VARIABLE, &self.socket());
        view.back_with(&self.folder.join("private"));
        let usual = [home.path().join(NODE_SOCKET)].into_iter().chain(home.socket());
        usual.for_each(|path| view.link(&path, &self.socket()));
    }
}

impl Drop for SocketFolder {
    fn drop(&mut self) {
        if !self.outlives_node {
            files::remove_tree(&self.folder);
        }
    }
}

fn folder_of(home: &Home, id: Nonce) -> io::Result<PathBuf> {
    Ok(home.task_sockets().map_err(io::Error::other)?.join(id.short()))
}

/// Deletes what an earlier run of the node left, except the folders with the ids in `kept`, and what still listens.
pub fn sweep(home: &Home, kept: &[Nonce]) {
    let is_kept = |path: &Path| {
        kept.iter().any(|id| path.with_extension("").ends_with(id.short()))
            || LocalStream::connect(path).is_ok()
    };
    for path in
        home.task_sockets().iter().flat_map(|all| files::children(all)).filter(|it| !is_kept(it))
    {
        files::remove_tree(&path);
        std::fs::remove_file(&path).ok();
    }
}

impl Runner {
    /// Opens the socket of the worker `name`, and has `show` put it in the worker's view.
    pub fn admit_worker(
        &self,
        name: &Name,
        id: Nonce,
        show: impl FnOnce(&SocketFolder),
    ) -> io::Result<()> {
        let sockets = SocketFolder::open(
            &self.home,
            id,
            SocketOwner::Worker(name.clone()),
            self.arrivals.clone(),
        )?;
        show(&sockets);
        lock(&self.workers).insert(name.clone(), sockets);
        Ok(())
    }

    /// Closes the socket of the worker `name` for good, if it has one.
    pub fn dismiss_worker(&self, name: &Name) {
        if let Some(sockets) = lock(&self.workers).remove(name) {
            files::remove_tree(&sockets.folder);
        }
    }
}
