//! The folders under `code/`, and the order in which they are deleted.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use bedo_api::config::{Home, Travel};
use bedo_proto::{Digest, MachineId, Name, TaskId, code::Snapshot, workspace::WorkspaceId};
use bedo_sys::files::{self, Inode};

/// How long a source repository is safe from deletion, since a snapshot is taken before its task
/// exists.
const GRACE: Duration = Duration::from_secs(600);

pub fn source(home: &Home, repo: Digest) -> PathBuf {
    home.code().join(format!("sources/{repo}"))
}

/// The folder of a guarded worker. Nothing can be added to its sandbox later, so that shows two folders in
/// here from the start: `files` for the worktrees and scratch folders of its tasks, and `stores` read-only.
pub fn worker(home: &Home, id: &Name) -> PathBuf {
    home.code().join(format!("workers/{id}"))
}

pub const WORKERS_FILES: &str = "files";
/// Where a worker's folder has what is [`beside`] its worktrees.
pub const WORKERS_NOTES: &str = "notes";

/// The path of the node's file with this `ending` for the worktree at `top`. No task can write there.
pub(super) fn beside(top: &Path, ending: &str) -> PathBuf {
    match top.parent().zip(top.file_name()) {
        Some((folder, name)) if folder.ends_with(WORKERS_FILES) => {
            folder.with_file_name(WORKERS_NOTES).join(name).with_extension(ending)
        }
        _ => top.with_extension(ending),
    }
}

pub fn store(
    home: &Home,
    asker: MachineId,
    snapshot: &Snapshot,
    for_worker: Option<&Name>,
) -> PathBuf {
    // A store promises that it has all that its commits lead to, so histories of different depths
    // cannot share one.
    let mut parts = vec![&asker.0[..], &snapshot.repo.0];
    parts.extend(snapshot.history.as_ref().map(|history| &history.depth.0[..]));
    for_worker
        .map_or(home.code(), |id| worker(home, id))
        .join("stores")
        .join(Digest::derive("store", &parts).to_string())
}

pub fn workspace(home: &Home, id: WorkspaceId) -> PathBuf {
    home.workspaces().join(id.short())
}

/// The ignored files that came with a task's code, until its worktree is ready for them.
pub fn included(home: &Home, task: TaskId) -> PathBuf {
    home.code().join(format!("included/{task}"))
}

/// Deletes the included files that no task uses, as after a crash or a task that never started.
pub fn discard_included(home: &Home, spares: &[Spare], is_in_use: impl Fn(&Path) -> bool) {
    for folder in files::children(&home.code().join("included")).iter().filter(|it| !is_in_use(it))
    {
        files::remove_tree(folder);
    }
    for spare in spares.iter().filter(|spare| !is_in_use(&spare.path)) {
        super::included::remove(&spare.path);
    }
}

pub fn disk_usage(path: &Path) -> u64 {
    let mut size = 0;
    files::walk(path, &mut |_, meta| {
        size += Inode::of(meta).disk_usage;
        true
    });
    size
}

/// What this machine holds for the task's other machine to fetch.
pub fn outgoing(home: &Home, task: TaskId) -> PathBuf {
    home.code().join(format!("outgoing/{task}"))
}

pub fn incoming(home: &Home, task: TaskId) -> PathBuf {
    home.code().join(format!("incoming/{task}"))
}

pub fn artifacts(home: &Home, task: TaskId) -> PathBuf {
    home.code().join(format!("artifacts/{task}"))
}

/// Where the first commit of the checkout at `top` is remembered.
pub fn root(home: &Home, top: &Path) -> PathBuf {
    home.code().join(format!("roots/{}", Digest::derive("checkout", &[files::path_bytes(top)])))
}

pub fn trash(home: &Home) -> PathBuf {
    home.code().join("trash")
}

/// A folder that may be deleted, unless it is in use.
pub struct Spare {
    pub path: PathBuf,
    size: u64,
    idle: Duration,
}

/// Every [`Spare`] folder, the longest unused first. A store comes after its worktrees.
pub fn survey(home: &Home) -> Vec<Spare> {
    let under = |name: &str| files::children(&home.code().join(name));
    let weigh = |path: PathBuf| {
        let size = disk_usage(&path);
        let used =
            fs::metadata(&path).and_then(|meta| meta.modified()).unwrap_or(SystemTime::UNIX_EPOCH);
        Spare { path, size, idle: used.elapsed().unwrap_or_default() }
    };
    let mut all: Vec<Spare> = ["outgoing", "incoming", "artifacts", "roots"]
        .into_iter()
        .flat_map(under)
        .map(weigh)
        .collect();
    all.extend(under("sources").into_iter().map(weigh).filter(|source| source.idle > GRACE));
    let of_workers = |name: &'static str| {
        under("workers").into_iter().flat_map(move |it| files::children(&it.join(name)))
    };
    all.extend(of_workers(WORKERS_FILES).map(weigh));
    for store in under("stores").into_iter().chain(of_workers("stores")) {
        let is_worktree = |path: &PathBuf| path.is_dir() && path.extension().is_none();
        let worktrees: Vec<Spare> =
            files::children(&store).into_iter().filter(is_worktree).map(weigh).collect();
        let objects = weigh(store.join("store.git"));
        let idle = worktrees.iter().map(|worktree| worktree.idle).fold(objects.idle, Duration::min);
        all.extend(worktrees);
        all.push(Spare { path: store, idle, size: objects.size });
    }
    all.sort_by_key(|spare| std::cmp::Reverse(spare.idle));
    all
}

/// Moves folders that are too old, or over the size limit, into the trash. A rename is quick, and
/// [`files::remove_tree`] is not.
pub fn discard(
    home: &Home,
    spares: &[Spare],
    settings: &Travel,
    is_in_use: impl Fn(&Path) -> bool,
) {
    let mut total: u64 = spares.iter().map(|spare| spare.size).sum();
    for (number, spare) in spares.iter().enumerate().filter(|(_, spare)| !is_in_use(&spare.path)) {
        if spare.idle > settings.keep.0 || total > u64::from(settings.keep_mb) << 20 {
            files::create_private_dir(&trash(home))
                .and_then(|()| fs::rename(&spare.path, trash(home).join(number.to_string())))
                .ok();
            fs::remove_file(beside(&spare.path, "index")).ok();
            total -= spare.size;
        }
    }
}
