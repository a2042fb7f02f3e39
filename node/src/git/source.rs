//! The asker's side: a snapshot of a checkout, its pack, and the changes that come back.
//!
//! The work is done in a repository of the node's that borrows the user's objects. The user's own
//! gets nothing but a branch, and their files change only in [`Source::apply`].

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
};

use bedo_proto::{
    Digest,
    code::{Oid, Parcel, Proposal, Snapshot},
};
use serde::{Deserialize, Serialize};

use super::{
    Git,
    capture::Listing,
    diff, failed, fields, identity,
    own::{self, Own},
    parcel, proposal, tidy,
};
use crate::{
    api::{Code, Error, Result, code::Changes, listing},
    config::Home,
};

const MAX_GAPS: usize = 20;
const MAX_IGNORES: usize = 500;

#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    pub snapshot: Snapshot,
    /// The checkout's top folder.
    pub top: PathBuf,
    /// What will be missing on the other machine.
    pub gaps: Vec<String>,
}

struct Opened {
    user: Git,
    own: Own,
    repo: Digest,
}

fn digest(purpose: &str, path: &Path) -> Digest {
    Digest::derive(purpose, &[path.as_os_str().as_bytes()])
}

impl Opened {
    fn at(home: &Home, path: &Path) -> Result<Self> {
        let user = Git::checkout(path)?;
        let objects = user.path(&["--git-path", "objects"])?;
        let objects = objects.canonicalize().map_err(failed("find", &objects))?;
        let format = user.run(&["rev-parse", "--show-object-format"])?;
        let repo = digest(&format, &objects);
        Ok(Self {
            own: Own::open(&tidy::source(home, repo), format == "sha256", Some(&objects))?,
            user,
            repo,
        })
    }

    fn index(&self) -> PathBuf {
        self.own.dir.join(format!("index-{}", digest("checkout", &self.user.dir)))
    }

    fn on_checkout(&self) -> Git {
        self.own.on(&self.user.dir, &self.index())
    }

    fn capture(&self, home: &Home, limit: u64) -> Result<(Oid, Vec<String>)> {
        // A checkout that holds the home folder must not send the machine's key.
        let listing = Listing::of(
            &self.user,
            Some(home.path()).filter(|home| !self.user.dir.starts_with(home)),
        )?;
        let tree = listing.write(&self.on_checkout(), limit).or_else(|error| match error.code {
            // The user's git may have pruned an object that the index had borrowed.
            Code::GitFailed if fs::remove_file(self.index()).is_ok() => {
                listing.write(&self.on_checkout(), limit)
            }
            _ => Err(error),
        })?;
        Ok((tree, listing.gaps(&self.user.dir)))
    }

    fn require_whole(&self, head: Option<&Oid>) -> Result<()> {
        let is_partial = || {
            self.user
                .run(&[
                    "config",
                    "--get-regexp",
                    r"^remote\..*\.promisor$|^extensions\.partialclone$",
                ])
                .is_ok()
        };
        match head.filter(|_| is_partial()).is_none_or(|head| {
            self.own.git.run(&["rev-list", "--objects", "--quiet", head.as_str()]).is_ok()
        }) {
            true => Ok(()),
            false => Err(Error::new(
                Code::GitFailed,
                "this partial clone has not fetched every file of HEAD, so it cannot be sent",
                "fetch them with `git archive HEAD >/dev/null`",
            )),
        }
    }

    /// The user's rules for what to ignore that are in no file of the checkout.
    fn ignores(&self) -> String {
        let named =
            self.user.run(&["config", "--path", "core.excludesFile"]).ok().map(PathBuf::from);
        let usual = || {
            Some(
                std::env::var_os("XDG_CONFIG_HOME")
                    .map(PathBuf::from)
                    .or(Some(std::env::home_dir()?.join(".config")))?
                    .join("git/ignore"),
            )
        };
        let lists = [named.or_else(usual), self.user.path(&["--git-path", "info/exclude"]).ok()]
            .map(|path| fs::read_to_string(path?).ok());
        let rules = lists
            .iter()
            .flatten()
            .flat_map(|list| list.lines())
            .filter(|line| !line.is_empty() && !line.starts_with('#') && line.len() < 256);
        rules.take(MAX_IGNORES).map(|rule| format!("{rule}\n")).collect()
    }

    /// The same files on the same parent give the same commit.
    fn commit(&self, tree: &Oid, parent: Option<&Oid>) -> Result<Oid> {
        let git = &self.own.git;
        let stamped = parent
            .map(|parent| git.run(&["rev-list", "--max-count=1", "--timestamp", parent.as_str()]))
            .transpose()?;
        let date = format!(
            "@{} +0000",
            stamped.as_deref().and_then(|line| line.split(' ').next()).unwrap_or("1000000000")
        );
        let mut args = vec!["commit-tree", "-m", "Uncommitted changes", tree.as_str()];
        args.extend(parent.iter().flat_map(|parent| ["-p", parent.as_str()]));
        git.clone().with("GIT_AUTHOR_DATE", &date).with("GIT_COMMITTER_DATE", date).oid(&args)
    }
}

impl Source {
    pub fn take(home: &Home, path: &Path, limit: u64) -> Result<Self> {
        let opened = Opened::at(home, path)?;
        let (head, top) = (opened.user.head(), opened.user.dir.clone());
        if top.to_str().is_none() {
            return Err(Error::new(
                Code::NotUtf8,
                "the checkout's path is not UTF-8 text",
                "rename its folder",
            ));
        }
        opened.own.cut_at(head.as_ref())?;
        opened.require_whole(head.as_ref())?;
        let (tree, mut gaps) = opened.capture(home, limit)?;
        let commit = match &head {
            Some(head) if opened.own.git.tree(head)? == tree => head.clone(),
            _ => opened.commit(&tree, head.as_ref())?,
        };
        if gaps.len() > MAX_GAPS {
            let more = gaps.split_off(MAX_GAPS).len();
            gaps.push(format!("{more} more will be missing"));
        }
        let folder = Git::at(path).run(&["rev-parse", "--show-prefix"])?.parse().ok();
        let name = top.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self {
            snapshot: Snapshot {
                repo: opened.repo,
                name,
                head,
                commit,
                folder,
                ignores: opened.ignores(),
                clone_of: identity::locate(path).ok().map(|checkout| checkout.repository),
            },
            top,
            gaps,
        })
    }

    fn open(&self, home: &Home) -> Result<Opened> {
        let opened = Opened::at(home, &self.top)?;
        opened.own.cut_at(self.snapshot.head.as_ref())?;
        match opened.own.has(&self.snapshot.commit) {
            true => Ok(opened),
            false => Err(Error::new(
                Code::NotFound,
                "the snapshot is no longer kept",
                "send the work again with --repo",
            )),
        }
    }

    /// A pack in `folder` for a machine that has the snapshots in `have`. The same question gets the
    /// same pack, so that a transfer can resume.
    pub fn pack(
        &self,
        home: &Home,
        mut have: Vec<Oid>,
        folder: &Path,
        limit: u64,
    ) -> Result<Parcel> {
        let memo = folder.join("pack.json");
        let made = fs::read(&memo)
            .ok()
            .and_then(|bytes| serde_json::from_slice::<(Vec<Oid>, Parcel)>(&bytes).ok());
        match made {
            Some((asked, parcel))
                if asked == have && parcel::path(folder, parcel.sha256).exists() =>
            {
                return Ok(parcel);
            }
            _ => _ = fs::remove_dir_all(folder),
        }
        let (own, asked) = (self.open(home)?.own, have.clone());
        have.retain(|commit| own.has(commit));
        let parcel =
            own.pack(&["--thin", "--shallow"], &self.snapshot.commit, &have, folder, limit)?;
        fs::write(&memo, serde_json::to_vec(&(asked, parcel))?).map_err(failed("write", &memo))?;
        Ok(parcel)
    }

    /// Checks the pack that came back, and makes `branch` in the user's repository end at `tip`.
    pub fn take_back(&self, home: &Home, pack: &Path, tip: &Oid, branch: &str) -> Result<Changes> {
        let (Opened { user, own, .. }, base) = (self.open(home)?, &self.snapshot.commit);
        own::unpack(&own.git, &own.objects(), pack, &["--strict"])?;
        if !own.git.leads_to(base.as_str(), tip) {
            return Err(Error::invalid(
                "the changes are not on top of the snapshot",
                "do not trust that machine",
            ));
        }

        let (folder, head) =
            (pack.parent().unwrap_or(pack), Vec::from_iter(self.snapshot.head.clone()));
        let whole = own.pack(&["--local"], tip, &head, folder, u64::MAX / 2)?;
        let user = user.without_hooks().setting("core.fsync=committed");
        own::unpack(
            &user,
            &user.path(&["--git-path", "objects"])?,
            &parcel::path(folder, whole.sha256),
            &[],
        )?;
        let name = format!("refs/heads/{branch}");
        if user.oid(&["rev-parse", "--verify", "--quiet", &name]).ok().as_ref() != Some(tip) {
            user.run(&["update-ref", &name, tip.as_str(), ""])?;
        }

        let mut changes = Changes {
            base: base.clone(),
            tip: tip.clone(),
            files: 0,
            added: 0,
            removed: 0,
            commands: Vec::new(),
        };
        for line in
            own.git.run(&["diff-tree", "-r", "--numstat", base.as_str(), tip.as_str()])?.lines()
        {
            let mut counts = line.split('\t').map(|count| count.parse::<u64>().unwrap_or(0));
            changes.files += 1;
            changes.added += counts.next().unwrap_or(0);
            changes.removed += counts.next().unwrap_or(0);
        }
        Ok(changes)
    }

    /// The change up to `tip` from `since`: one of the snapshot's own commits, or else where the
    /// snapshot's history left that branch of the user's.
    pub fn patch(&self, home: &Home, since: &str, tip: &Oid) -> Result<String> {
        let (Opened { user, own, .. }, Snapshot { head, commit, .. }) =
            (self.open(home)?, &self.snapshot);
        let from = match head.as_ref().filter(|_| since != commit.as_str()) {
            Some(head) => user.oid(&["merge-base", "--end-of-options", since, head.as_str()])?,
            None => commit.clone(),
        };
        Ok(diff::between(own.git.clone(), &from, tip)?.patch)
    }

    /// Takes in the changes up to `tip`, and proposes to commit their files and push. A repeat does no harm.
    pub fn propose(&self, home: &Home, tip: &Oid, message: String, limit: u64) -> Result<Proposal> {
        let user = Git::checkout(&self.top)?;
        proposal::branch(&user)?;
        let changed = proposal::changed_files(&user, Some(self.snapshot.commit.as_str()), tip)?;
        // With no path named, a proposal would take every change of the user's.
        if changed.is_empty() {
            return Err(Error::new(
                Code::WrongState,
                "the changes undo each other",
                "there is nothing to push",
            ));
        }
        let paths: Vec<String> = changed.into_iter().map(|(_, path)| path).collect();
        let mut mixed = self.own_edits(home, tip, limit)?;
        mixed.retain(|path| paths.contains(path));
        if !mixed.is_empty() {
            return Err(Error::new(
                Code::Conflict,
                format!(
                    "a commit would also push your own edits in {}",
                    listing(mixed.iter().take(20))
                ),
                "nothing was changed; take the result with `bedo workflow apply`, and commit it yourself",
            ));
        }
        self.apply(home, tip, limit)?;
        proposal::commit(&self.top, message, &paths, true)
    }

    /// The files that are neither as they were committed nor as they are at `tip`.
    fn own_edits(&self, home: &Home, tip: &Oid, limit: u64) -> Result<Vec<String>> {
        let opened = self.open(home)?;
        let (now, _) = opened.capture(home, limit)?;
        let user = opened.user.with("GIT_OPTIONAL_LOCKS", "0");
        let status = user.feed(&["status", "--porcelain", "-z", "--no-renames", "-uall"], b"")?;
        let dirty: BTreeSet<&[u8]> = fields(&status).filter_map(|entry| entry.get(3..)).collect();
        let unlike = proposal::changed_files(&opened.own.git, Some(now.as_str()), tip)?;
        Ok(unlike
            .into_iter()
            .map(|(_, path)| path)
            .filter(|it| dirty.contains(it.as_bytes()))
            .collect())
    }

    /// Merges the changes up to `tip` into the files as they are now, all or none. Gives the paths
    /// that it changed.
    pub fn apply(&self, home: &Home, tip: &Oid, limit: u64) -> Result<Vec<String>> {
        let opened = self.open(home)?;
        let (git, (now, _)) = (&opened.own.git, opened.capture(home, limit)?);
        let ours = opened.commit(&now, Some(&self.snapshot.commit))?;
        let args = [
            "merge-tree",
            "--write-tree",
            "--name-only",
            "--no-messages",
            "-z",
            ours.as_str(),
            tip.as_str(),
        ];
        let output = git.attempt(&args, b"")?;
        let lossy = |name: &[u8]| String::from_utf8_lossy(name).into_owned();
        let collision = |paths: Vec<String>| {
            Error::new(
                Code::Conflict,
                format!("the changes collide with yours in {}", listing(paths.iter().take(20))),
                "nothing was changed; move or undo what you have there, then apply it again",
            )
        };
        if output.status.code() == Some(1) && !output.stdout.is_empty() {
            return Err(collision(fields(&output.stdout).skip(1).map(lossy).collect()));
        }
        let merged =
            fields(&super::succeeded(&args, output)?).next().map(lossy).unwrap_or_default();

        let taken = git.in_the_way(&self.top, now.as_str(), &merged)?;
        if !taken.is_empty() {
            return Err(collision(taken));
        }
        let changed =
            git.feed(&["diff-tree", "-r", "-z", "--name-only", now.as_str(), &merged], b"")?;
        let mode = |path: &Path| {
            path.symlink_metadata()
                .ok()
                .filter(fs::Metadata::is_file)
                .map(|meta| meta.permissions().mode())
        };
        let modes: Vec<_> = fields(&changed)
            .map(|name| self.top.join(OsStr::from_bytes(name)))
            .map(|path| (mode(&path), path))
            .collect();
        opened.on_checkout().run(&["read-tree", "-m", "-u", now.as_str(), &merged])?;
        // Git knows only whether a file is executable, and a private one must stay private.
        for (before, path) in modes {
            if let Some((before, after)) = before.zip(mode(&path)) {
                fs::set_permissions(
                    &path,
                    fs::Permissions::from_mode(before & 0o666 | after & (before >> 2) & 0o111),
                )
                .ok();
            }
        }
        Ok(fields(&changed).map(lossy).collect())
    }
}
