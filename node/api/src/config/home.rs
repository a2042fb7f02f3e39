//! The folder that holds one machine's key, store and settings.

use std::{
    fs::{self, File, TryLockError},
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use bedo_proto::{Digest, SecretKey};
use bedo_sys::files;
use data_encoding::HEXLOWER_PERMISSIVE as HEX;
use serde::{Deserialize, Serialize};

use crate::{Code, Error, Result, SOCKET_VARIABLE};

/// A Unix socket's path must fit 104 bytes on macOS.
const MAX_SOCKET_PATH: usize = 100;
/// For `/ID/NAME.sock`, below the folder of the sockets for sandboxes.
const TASK_SOCKET_ROOM: usize = 24;

/// The node's own folders in the home, but for `skills`, in which a person may work too.
const FOLDERS: [&str; 10] = [
    "adapters",
    "attachments",
    "code",
    "market",
    "output",
    "run",
    "secrets",
    "sessions",
    "vapps",
    "work",
];
/// How the names start of the folders that the node has set aside. A time in milliseconds follows.
const SET_ASIDE: [&str; 3] = ["replaced-", "damaged-", "left-"];
/// The same for what it has not finished writing.
const DRAFTS: [&str; 2] = ["bedo-partial-", ".tmp"];
/// The node's files in the home.
const FILES: [&str; 16] = [
    "config.toml",
    "fleet.cbor",
    "hooks.list",
    "machine.key",
    "node.lock",
    "node.log",
    "node.log.1",
    "node.sock",
    "search.db",
    "search.db-shm",
    "search.db-wal",
    "store.db",
    "store.db-shm",
    "store.db-wal",
    "store.mark",
    "web.json",
];
/// Of the socket on which the supervisor of a kept program listens, among those for sandboxes.
pub const KEPT_EXTENSION: &str = "kept";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Home(PathBuf);

/// Held by the one process that may change a home. The system frees it when that process ends.
pub struct Lock(#[expect(dead_code, reason = "held for its lock")] File);

impl Home {
    pub fn locate(chosen: Option<PathBuf>) -> Result<Self> {
        let path = chosen.or_else(bedo_sys::host::default_home).ok_or_else(|| {
            Error::invalid("this user has no home folder", "name one with --home or BEDO_HOME")
        })?;
        let whole = fs::canonicalize(&path).or_else(|_| std::path::absolute(&path));
        whole.map(Self).map_err(|error| Error::io("find", &path, &error))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn config(&self) -> PathBuf {
        self.0.join("config.toml")
    }

    pub fn store(&self) -> PathBuf {
        self.0.join("store.db")
    }

    pub fn search_index(&self) -> PathBuf {
        self.0.join("search.db")
    }

    pub fn log(&self) -> PathBuf {
        self.0.join("node.log")
    }

    pub fn output(&self) -> PathBuf {
        self.0.join("output")
    }

    pub fn work(&self) -> PathBuf {
        self.0.join("work")
    }

    /// Where agents with no project work, in a folder for each thread and Bedo.
    pub fn sessions(&self) -> PathBuf {
        self.0.join("sessions")
    }

    pub fn code(&self) -> PathBuf {
        self.0.join("code")
    }

    pub fn workspaces(&self) -> PathBuf {
        self.code().join("workspaces")
    }

    /// What `harness install` has installed. It is in sight of every sandbox.
    pub fn adapters(&self) -> PathBuf {
        self.0.join("adapters")
    }

    /// The paths of the pre-commit hooks that call this node, with a zero byte between them.
    pub fn hook_list(&self) -> PathBuf {
        self.0.join("hooks.list")
    }

    /// The browsers that are signed in to this machine's page.
    pub fn page_passes(&self) -> PathBuf {
        self.0.join("web.json")
    }

    pub fn attachments(&self) -> PathBuf {
        self.0.join("attachments")
    }

    pub fn skills(&self) -> PathBuf {
        self.0.join("skills")
    }

    /// The skills that the node writes anew at each start. Like the others, they are in sight of every sandbox.
    pub fn generated_skills(&self) -> PathBuf {
        self.skills().join(".generated")
    }

    /// Not named `apps`, since the home can be a user's own, which may well have such a folder.
    pub fn apps(&self) -> PathBuf {
        self.0.join("vapps")
    }

    /// The copies of published skills and apps, which this machine serves to others.
    pub fn market(&self) -> PathBuf {
        self.0.join("market")
    }

    pub fn secrets(&self) -> PathBuf {
        self.0.join("secrets")
    }

    /// Whether the real path `path` is the home, or is or could be one of the node's own files in it. A person may
    /// keep folders there too, such as a kit's skills, and a server's user may have it as their own home.
    pub fn owns(&self, path: &Path) -> bool {
        let Ok(inner) = path.strip_prefix(&self.0) else { return false };
        let Some(first) = inner.iter().next().map(|name| name.to_string_lossy()) else {
            return true;
        };
        FOLDERS.contains(&&*first)
            || SET_ASIDE.iter().chain(&DRAFTS).any(|prefix| first.starts_with(prefix))
            || !(first.starts_with('.') || self.0.join(&*first).is_dir())
    }

    /// The entries of the home that are surely the node's, and the others. In a folder that bedo has never locked
    /// nothing is the node's, since a mistyped `--home` can well hold a folder named `code`.
    pub fn contents(&self) -> (Vec<PathBuf>, Vec<PathBuf>) {
        let is_home = self.lock_file().exists();
        files::children(&self.0).into_iter().partition(|path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_number =
                |text: &str| text.len() > 12 && text.chars().all(|c| c.is_ascii_hexdigit());
            let is_numbered =
                |prefix: &str, name: &str| name.strip_prefix(prefix).is_some_and(is_number);
            let is_own = FOLDERS.iter().chain(&FILES).any(|own| *own == name)
                || *path == self.skills()
                || name.starts_with(DRAFTS[0])
                || SET_ASIDE.iter().any(|prefix| is_numbered(prefix, &name))
                || name.strip_suffix(".json").is_some_and(|stem| is_numbered("web-", stem));
            is_home && is_own
        })
    }

    /// Whether this process runs in a sandbox that hides the home. Only the node can then get at its files.
    pub fn is_hidden(&self) -> bool {
        self.task_socket().is_some()
    }

    /// For a process in a sandbox of this home's node: the socket that the node made for it.
    fn task_socket(&self) -> Option<PathBuf> {
        let named = std::env::var_os(SOCKET_VARIABLE).map(PathBuf::from);
        let linked = fs::read_link(self.0.join("node.sock")).ok();
        let folder = self.task_sockets_path();
        named.into_iter().chain(linked).find(|socket| socket.starts_with(&folder))
    }

    fn task_sockets_path(&self) -> PathBuf {
        let inside = self.0.join("run");
        if inside.as_os_str().len() + TASK_SOCKET_ROOM <= MAX_SOCKET_PATH {
            inside
        } else {
            self.short_name("run")
        }
    }

    /// The folder of the sockets that the node makes for sandboxes. Like [`Self::socket`], it may be elsewhere.
    pub fn task_sockets(&self) -> Result<PathBuf> {
        self.prepared(self.task_sockets_path())
    }

    /// How many kept programs run, which they do with or without a node.
    pub fn kept_programs(&self) -> usize {
        let sockets = files::children(&self.task_sockets_path()).into_iter();
        let kept = sockets.filter(|path| path.extension().is_some_and(|it| it == KEPT_EXTENSION));
        kept.filter(|path| bedo_sys::sockets::LocalStream::connect(path).is_ok()).count()
    }

    /// A short path that is particular to this home, in a folder of the user's.
    fn short_name(&self, ending: &str) -> PathBuf {
        let digest = Digest::derive("home", &[files::path_bytes(&self.real())]);
        Self::short_folder().join(format!("{digest}.{ending}"))
    }

    /// Where the sockets of this user's nodes are, if their homes' paths are too long.
    pub fn short_folder() -> PathBuf {
        format!("/tmp/bedo-{}", bedo_sys::process::user_id()).into()
    }

    fn real(&self) -> PathBuf {
        fs::canonicalize(&self.0).unwrap_or_else(|_| self.0.clone())
    }

    /// Gives `path`, once its folder exists if that is [`Self::short_folder`].
    fn prepared(&self, path: PathBuf) -> Result<PathBuf> {
        let folder = Self::short_folder();
        if path.parent() != Some(&folder) {
            return Ok(path);
        }
        files::create_private_dir(&folder).map_err(|error| Error::io("create", &folder, &error))?;
        if !files::is_private_dir(&folder) {
            let message = format!("{} is open to other users", folder.display());
            return Err(Error::new(Code::Io, message, "remove it, or use a shorter --home"));
        }
        Ok(path)
    }

    /// The file from which the node can find its fleet again if the store is lost.
    pub fn lifeline(&self) -> PathBuf {
        self.0.join("fleet.cbor")
    }

    pub fn rollback_guard(&self) -> PathBuf {
        self.0.join("store.mark")
    }

    pub fn key(&self) -> PathBuf {
        self.0.join("machine.key")
    }

    fn lock_file(&self) -> PathBuf {
        self.0.join("node.lock")
    }

    /// The node's socket: in the home, or in a private folder if that path would be too long.
    pub fn socket(&self) -> Result<PathBuf> {
        if let Some(own) = self.task_socket() {
            return Ok(own);
        }
        let inside = self.real().join("node.sock");
        self.prepared(if inside.as_os_str().len() <= MAX_SOCKET_PATH {
            inside
        } else {
            self.short_name("sock")
        })
    }

    pub fn create(&self) -> Result<()> {
        files::create_private_dir(&self.0)
            .and_then(|()| files::sync_entry(&self.0))
            .map_err(|error| Error::io("create", &self.0, &error))
    }

    pub fn has_fleet(&self) -> bool {
        self.store().exists() || self.lifeline().exists() || self.is_hidden()
    }

    pub fn require_fleet(&self) -> Result<()> {
        if self.has_fleet() {
            return Ok(());
        }
        let message = format!("this machine is in no fleet yet (home: {})", self.0.display());
        Err(Error::new(
            Code::NoFleet,
            message,
            "found one with `bedo init`, or run `bedo join KEY`",
        ))
    }

    pub fn read_key(&self) -> Result<SecretKey> {
        let path = self.key();
        let text = fs::read(&path).map_err(|error| Error::io("read", &path, &error))?;
        let seed = HEX.decode(text.trim_ascii()).ok().and_then(|seed| seed.try_into().ok());
        seed.map(SecretKey::from_seed).ok_or_else(|| {
            let message = format!("{} does not hold a key", path.display());
            Error::new(Code::Io, message, "restore it from a backup, or join again with a new home")
        })
    }

    /// The key is on disk before any other machine hears of it, so an interrupted join resumes.
    pub fn read_or_create_key(&self) -> Result<SecretKey> {
        if !self.key().exists() {
            self.write_key(&SecretKey::from_seed(bedo_sys::random()))?;
        }
        self.read_key()
    }

    pub fn write_key(&self, key: &SecretKey) -> Result<()> {
        let text = HEX.encode(&key.seed()) + "\n";
        files::write_durably(&self.key(), text.as_bytes())
            .map_err(|error| Error::io("write", &self.key(), &error))
    }

    pub fn lock(&self) -> Result<Lock> {
        if self.is_hidden() {
            let hint = "ask a person to run it in a terminal";
            return Err(Error::new(
                Code::AgentForbidden,
                "a sandbox hides the node's home from this process",
                hint,
            ));
        }
        let path = self.lock_file();
        let failed = |error| Error::io("lock", &path, &error);
        let mut file = files::private().open(&path).map_err(failed)?;
        // A node that was just killed holds its lock until the system has finished with it.
        for _ in 0..25 {
            match file.try_lock() {
                Ok(()) => {
                    file.set_len(0)
                        .and_then(|()| writeln!(file, "{}", std::process::id()))
                        .map_err(failed)?;
                    return Ok(Lock(file));
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(20)),
                Err(TryLockError::Error(error)) => return Err(failed(error)),
            }
        }
        let pid = fs::read_to_string(&path).unwrap_or_default();
        Err(Error::new(
            Code::AlreadyRunning,
            format!("a node already runs on {}, as process {}", self.0.display(), pid.trim()),
            "use that one, stop it with `bedo down`, or choose another --home",
        ))
    }

    /// Blocks until no process holds the lock.
    pub fn wait_until_free(&self) -> Result<()> {
        let path = self.lock_file();
        File::open(&path)
            .and_then(|file| file.lock_shared())
            .map_err(|error| Error::io("lock", &path, &error))
    }
}
