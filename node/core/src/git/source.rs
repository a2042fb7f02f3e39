//! The asker's side: a snapshot of a checkout, and its pack.
//!
//! Snapshots are made in a repository of the node's that borrows the user's objects. The user's
//! repository gets nothing but a branch, and their files change only in [`Source::apply`].

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use bedo_api::{Code, Error, Result, config::Home};
use bedo_proto::{
    Digest,
    code::{Blob, History, InnerPath, Oid, Snapshot},
    reservation::Repository,
};
use bedo_sys::{files, sandbox::Access};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{
    Git, MAX_NAMED, applied, blob, capture::Listing, failed, fields, history, identity, included,
    out_of_reach, own::Own, settings::Settings, side_by_side, stored::Converter, tidy,
};
use crate::sandbox::Sandbox;

const MAX_IGNORES: usize = 500;
/// The date of a snapshot of a repository that has no commit. Any fixed one would do.
const DATE_WITHOUT_HEAD: i64 = 1_000_000_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    pub snapshot: Snapshot,
    /// The checkout's top folder.
    pub top: PathBuf,
    /// Warnings about files that the other machine will lack, or will get without git's filters.
    pub gaps: Vec<String>,
    /// The top folders of its submodules and nested repositories.
    #[serde(default)]
    pub(super) nested: Vec<ByteBuf>,
    /// The snapshot's raw commit, and that commit as the user's git would store it.
    #[serde(default)]
    pub(super) stored: Option<(Oid, Oid)>,
    #[serde(default)]
    pub wish: HistoryWish,
    #[serde(default)]
    pub has_tags: bool,
    /// The latest results that were applied to the checkout.
    #[serde(default)]
    pub applied: Vec<Oid>,
    /// The sandbox of the task that sent it, in which all later work on the checkout is done too.
    #[serde(default, skip_serializing_if = "Sandbox::is_none")]
    pub sandbox: Sandbox,
}

/// Whom a checkout's history goes to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum HistoryWish {
    #[default]
    Nobody,
    /// An ACP agent on a machine of the same person.
    OwnAgents,
    /// Any machine whose release takes it.
    Anybody,
    /// The work is refused if it cannot go.
    Required,
}

/// What goes with a checkout besides its files.
#[derive(Default)]
pub struct Extras {
    pub history: HistoryWish,
    pub include: Vec<InnerPath>,
}

pub const TAGS_STAY_BEHIND: &str = "the repository's history and tags stay here, \
    so `git describe` fails there; `--history` on exec or handoff sends them";

/// A checkout, and the node's repository for it.
pub(super) struct Opened {
    pub user: Git,
    pub own: Own,
    pub git_dir: PathBuf,
    pub repo: Digest,
}

fn digest(purpose: &str, path: &Path) -> Digest {
    Digest::derive(purpose, &[files::path_bytes(path)])
}

impl Opened {
    /// `user` is at the top of the checkout, and `head` is the commit on which a snapshot stands.
    pub fn new(home: &Home, user: Git, head: Option<&Oid>) -> Result<Self> {
        let [objects, format, git_dir] =
            user.ask(["--git-path objects", "--show-object-format", "--git-dir"])?;
        let objects = user.objects_at(&user.dir.join(objects))?;
        let repo = digest(&format, &objects);
        let own = Own::open(&tidy::source(home, repo), format == "sha256", Some(&objects), head)?
            .within(&user.sandbox);
        own.override_system_attributes()?;
        Ok(Self { own, git_dir: user.dir.join(git_dir), user, repo })
    }

    /// The path of a file in the node's repository that is specific to this checkout, since linked
    /// worktrees share that repository.
    pub fn own_file(&self, name: &str) -> PathBuf {
        self.own.dir.join(format!("{name}-{}", digest("checkout", &self.user.dir)))
    }

    pub fn on_checkout(&self) -> Git {
        // Git and libgit2 would each hash the whole index whenever they read or write it.
        self.own.on(&self.user.dir, &self.own_file("index")).setting("index.skipHash=true")
    }

    pub fn list(&self, home: &Home) -> Result<Listing> {
        // A checkout that holds the home folder must not send the machine's key.
        Listing::of(&self.user, Some(home.path()).filter(|home| !self.user.dir.starts_with(home)))
    }

    /// The raw tree of the listed files.
    pub fn capture(&self, listing: &Listing, settings: &Settings, limit: u64) -> Result<Oid> {
        let write = || listing.write(self.on_checkout(), &self.own.objects, settings, limit);
        write().or_else(|error| match error.code {
            // The user's git may have pruned an object that the index had borrowed.
            Code::GitFailed if fs::remove_file(self.own_file("index")).is_ok() => write(),
            _ => Err(error),
        })
    }

    /// The files that `git status` lists.
    pub fn edited(&self) -> Result<BTreeSet<Vec<u8>>> {
        let status =
            self.user.feed(&["status", "--porcelain", "-z", "--no-renames", "-uall"], b"")?;
        Ok(fields(&status).filter_map(|entry| entry.get(3..)).map(<[u8]>::to_vec).collect())
    }

    /// Refuses a partial clone that lacks some file of `head`.
    fn require_whole(&self, head: &Oid) -> Result<()> {
        if self.own.git.run(&["rev-list", "--objects", "--quiet", head.as_str()]).is_ok() {
            return Ok(());
        }
        Err(Error::new(
            Code::GitFailed,
            "this partial clone has not fetched every file of HEAD, so it cannot be sent",
            "fetch them with `git archive HEAD >/dev/null`",
        ))
    }

    /// Records the history, if it is wished for and can go.
    fn history(
        &self,
        wish: HistoryWish,
        settings: &Settings,
        head: Option<&Oid>,
        commit: &Oid,
        limit: u64,
    ) -> Result<Option<History>> {
        let Some(head) = head.filter(|_| wish != HistoryWish::Nobody) else { return Ok(None) };
        match wish {
            HistoryWish::Required if settings.is_partial_clone() => Err(Error::new(
                Code::GitFailed,
                "a partial clone lacks the files of its history",
                "leave out --history, or send a full clone",
            )),
            HistoryWish::Required => history::record(self, head, commit).map(Some),
            _ if settings.is_partial_clone() || history::size(&self.user)? > limit / 2 => Ok(None),
            _ => Ok(history::record(self, head, commit).ok()),
        }
    }

    /// A commit of `tree` on top of `head`, or `head` itself if it has that tree. The same files on
    /// the same `head` always give the same commit.
    pub fn commit_unless_same(&self, tree: &Oid, head: Option<&Oid>) -> Result<Oid> {
        let objects = &self.own.objects;
        let date = match head {
            Some(head) if objects.tree_of(head)? == *tree => return Ok(head.clone()),
            Some(head) => objects.date_of(head)?,
            None => DATE_WITHOUT_HEAD,
        };
        objects.commit(tree, head, "Uncommitted changes", date)
    }
}

/// What a snapshot says of its checkout besides the files.
struct Surroundings {
    /// The subfolder that was named.
    folder: Option<InnerPath>,
    ignores: String,
    clone_of: Option<Repository>,
    has_tags: bool,
}

impl Surroundings {
    fn of(home: &Home, user: &Git, path: &Path) -> Result<Self> {
        Ok(Self {
            folder: Git::at(path, &user.sandbox).run(&["rev-parse", "--show-prefix"])?.parse().ok(),
            ignores: Self::ignores(user),
            clone_of: identity::repository(home, user).ok(),
            has_tags: history::has_tags(user),
        })
    }

    /// The user's ignore rules from outside the worktree: the global file and `info/exclude`.
    fn ignores(user: &Git) -> String {
        let named = user.run(&["config", "--path", "core.excludesFile"]).ok().map(PathBuf::from);
        let usual = || {
            let chosen = std::env::var_os("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty());
            let folder = chosen.map(PathBuf::from);
            let folder = folder.or_else(|| Some(std::env::home_dir()?.join(".config")))?;
            Some(folder.join("git/ignore"))
        };
        let lists = [named.or_else(usual), user.path(&["--git-path", "info/exclude"]).ok()]
            .map(|path| Some(user.text_of(&path?)));
        let rules = lists
            .iter()
            .flatten()
            .flat_map(|list| list.lines())
            .filter(|line| !line.is_empty() && !line.starts_with('#') && line.len() < 256);
        rules.take(MAX_IGNORES).map(|rule| format!("{rule}\n")).collect()
    }
}

impl Source {
    pub fn take(
        home: &Home,
        path: &Path,
        sandbox: &Sandbox,
        extras: &Extras,
        limit: u64,
    ) -> Result<Self> {
        let user = Git::checkout(path, sandbox)?;
        let top = user.dir.clone();
        if top.to_str().is_none() {
            return Err(Error::new(
                Code::NotUtf8,
                "the checkout's path is not UTF-8 text",
                "rename its folder",
            ));
        }
        let open = || {
            let head = user.head();
            Opened::new(home, user.clone(), head.as_ref()).map(|opened| (opened, head))
        };
        let (opened, settings) = side_by_side(open, || Settings::of(&user));
        let ((opened, head), settings) = (opened?, settings?);
        if let Some(head) = head.as_ref().filter(|_| settings.is_partial_clone()) {
            opened.require_whole(head)?;
        }
        let listing = opened.list(home)?;
        let user = &opened.user;
        let (tree, surroundings) = side_by_side(
            || opened.capture(&listing, &settings, limit),
            || Surroundings::of(home, user, path),
        );
        let commit = opened.commit_unless_same(&tree?, head.as_ref())?;
        let Surroundings { folder, ignores, clone_of, has_tags } = surroundings?;
        let mut gaps = listing.gaps();
        if gaps.len() > MAX_NAMED {
            let more = gaps.split_off(MAX_NAMED).len();
            gaps.push(format!("{more} more will be missing"));
        }
        gaps.extend(listing.unfiltered(&settings)?);
        let included = included::find(
            &sandbox.sight(),
            &top,
            folder.as_ref(),
            &extras.include,
            &listing,
            limit,
        )?;
        let history = opened.history(extras.history, &settings, head.as_ref(), &commit, limit)?;
        gaps.extend((has_tags && history.is_none()).then(|| TAGS_STAY_BEHIND.to_owned()));
        let name = top.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut source = Self {
            snapshot: Snapshot {
                repo: opened.repo,
                name,
                head,
                commit,
                folder,
                ignores,
                clone_of,
                history,
                included,
            },
            top,
            gaps,
            nested: listing.nested.into_iter().map(ByteBuf::from).collect(),
            stored: None,
            wish: extras.history,
            has_tags,
            applied: applied::latest(&opened),
            sandbox: sandbox.clone(),
        };
        if source.snapshot.head.as_ref() != Some(&source.snapshot.commit) {
            // A filter that fails need not stop the work. It is tried again, and reported, when a
            // branch is to be made.
            let stored = Converter::new(&opened, &source, &settings).snapshot().ok();
            source.stored = stored.map(|stored| (source.snapshot.commit.clone(), stored));
        }
        Ok(source)
    }

    /// The same, for changing the checkout at the request of a caller in `sandbox`, which must be able to
    /// write there itself.
    pub fn for_caller(mut self, sandbox: &Sandbox) -> Result<Self> {
        sandbox
            .sight()
            .require(&self.top, Access::Write)
            .map_err(|error| out_of_reach(&self.top, &error))?;
        if sandbox.isolation() > self.sandbox.isolation() {
            self.sandbox = sandbox.clone();
        }
        Ok(self)
    }

    pub fn without_gaps(self) -> Self {
        Self { gaps: Vec::new(), ..self }
    }

    pub fn without_history(mut self) -> Self {
        self.snapshot.history = None;
        self
    }

    /// Opens the node's repository for this checkout. Fails if it no longer has the raw commit
    /// `tip`.
    pub(super) fn open_result(&self, home: &Home, tip: &Oid) -> Result<Opened> {
        let kept = self.open_if_it_has(home, tip)?;
        kept.ok_or_else(|| {
            Error::new(
                Code::NotFound,
                "the changes are no longer kept outside their branch",
                "take them from the branch, if you still have it; \
                 `code.keep` says how long they stay",
            )
        })
    }

    pub(super) fn open(&self, home: &Home) -> Result<Opened> {
        let kept = self.open_if_it_has(home, &self.snapshot.commit)?;
        kept.ok_or_else(|| {
            Error::new(
                Code::NotFound,
                "the snapshot is no longer kept",
                "send the work again with --repo",
            )
        })
    }

    fn open_if_it_has(&self, home: &Home, commit: &Oid) -> Result<Option<Opened>> {
        let opened = Opened::new(
            home,
            Git::checkout(&self.top, &self.sandbox)?,
            self.snapshot.head.as_ref(),
        )?;
        Ok(opened.own.objects.has(commit).then_some(opened))
    }

    /// Packs the snapshot into `folder`, for a machine that has the snapshots in `have`. The same
    /// `have` gets the same pack again, so that a transfer can resume.
    pub fn pack(&self, home: &Home, mut have: Vec<Oid>, folder: &Path, limit: u64) -> Result<Blob> {
        let memo = folder.join("pack.json");
        let made = fs::read(&memo)
            .ok()
            .and_then(|bytes| serde_json::from_slice::<(Vec<Oid>, Blob)>(&bytes).ok());
        match made {
            Some((asked, blob)) if asked == have && blob::path(folder, blob.sha256).exists() => {
                return Ok(blob);
            }
            _ => _ = fs::remove_dir_all(folder),
        }
        let (Opened { mut own, user, .. }, asked) = (self.open(home)?, have.clone());
        have.retain(|commit| own.objects.has(commit));
        let mut flags = vec!["--thin"];
        if self.snapshot.history.is_some() {
            // The node's repository ends its history at each HEAD that was sent, and the user's does not.
            own.git =
                own.git.clone().with("GIT_SHALLOW_FILE", user.path(&["--git-path", "shallow"])?);
        } else {
            flags.push("--shallow");
        }
        let blob = own.pack(&flags, self.snapshot.tip(), &have, folder, limit)?;
        included::offer(&self.sandbox.sight(), &self.top, &self.snapshot.included, folder)?;
        fs::write(&memo, serde_json::to_vec(&(asked, blob))?).map_err(failed("write", &memo))?;
        Ok(blob)
    }
}
