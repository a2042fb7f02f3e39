//! The files of a checkout as a git tree, byte for byte as they are on disk.
//!
//! Submodules and nested repositories become plain folders, and LFS files plain files, so whoever
//! gets the tree needs no other server.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::ErrorKind,
    path::{Path, PathBuf},
};

use bedo_api::Result;
use bedo_proto::code::{InnerPath, Oid};
use bedo_sys::files;

use super::{
    Git, LARGE_FILE, as_path,
    change::{Change, Entry},
    fields,
    settings::Settings,
    some_of, succeeded, too_large,
};
use crate::sandbox::Sandbox;

const MAX_NESTING: usize = 16;

pub struct Listing {
    top: PathBuf,
    sandbox: Sandbox,
    /// Nothing in this folder is listed.
    private: Option<PathBuf>,
    files: BTreeMap<Vec<u8>, Found>,
    /// Submodules that are not checked out, and files outside a sparse checkout.
    absent: BTreeMap<Vec<u8>, Entry>,
    /// The top folders of the repositories inside this one, each before those inside it.
    pub nested: Vec<Vec<u8>>,
    /// The files and folders that could not be looked at, each with the reason.
    pub unreadable: BTreeMap<Vec<u8>, String>,
}

struct Found {
    size: u64,
    is_link: bool,
    /// As the checkout's own index has it.
    tracked: Option<Entry>,
}

/// What became of a worktree's changes.
pub struct Written {
    pub tree: Oid,
    /// These changed files are in the tree as they were before.
    pub too_large: Vec<Vec<u8>>,
    pub unreadable: Vec<Vec<u8>>,
    /// Git allows no file of these names, such as `.GIT`.
    pub refused: Vec<Vec<u8>>,
}

impl Listing {
    /// What `git` tracks in its folder, and what else is there and not ignored. Nothing in the
    /// folder `private` is listed.
    pub fn of(git: &Git, private: Option<&Path>) -> Result<Self> {
        let mut listing = Self {
            top: git.dir.clone(),
            sandbox: git.sandbox.clone(),
            private: private.map(Path::to_owned),
            files: BTreeMap::new(),
            absent: BTreeMap::new(),
            nested: Vec::new(),
            unreadable: BTreeMap::new(),
        };
        listing.add(git, &[], 0)?;
        Ok(listing)
    }

    pub fn is_private(&self, whole: &Path) -> bool {
        self.private.as_ref().is_some_and(|private| whole.starts_with(private))
    }

    fn add(&mut self, git: &Git, prefix: &[u8], depth: usize) -> Result<()> {
        let args = ["ls-files", "-z", "-t", "--stage", "--others", "--exclude-standard"];
        let output = git.attempt(&args, b"")?;
        for (folder, why) in String::from_utf8_lossy(&output.stderr).lines().filter_map(unopened) {
            self.unreadable.insert([prefix, folder.as_bytes()].concat(), why.to_owned());
        }
        let listed = succeeded(&args, output)?;
        let mut is_linked = BTreeMap::<&Path, bool>::new();
        for line in fields(&listed) {
            let (tag, rest) = line.split_at(2);
            let (inner, tracked) = match Entry::listed(rest).filter(|_| tag != b"? ") {
                Some((inner, entry)) => (inner, Some(entry)),
                None => (rest.strip_suffix(b"/").unwrap_or(rest), None),
            };
            let (name, whole) = ([prefix, inner].concat(), git.dir.join(as_path(inner)));
            let parent = as_path(inner).parent().unwrap_or(Path::new(""));
            let behind_link = *is_linked
                .entry(parent)
                .or_insert_with(|| files::link_on_the_way(&git.dir, parent).is_some());
            match whole.symlink_metadata() {
                Err(_) if tag == b"S " && depth == 0 => {
                    self.absent.extend(tracked.map(|entry| (name, entry)));
                }
                _ if behind_link || self.is_private(&whole) => {}
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    self.unreadable.insert(name, error.kind().to_string());
                }
                Err(_) => {}
                Ok(meta) if meta.is_file() || meta.is_symlink() => {
                    let found = Found { size: meta.len(), is_link: meta.is_symlink(), tracked };
                    self.files.insert(name, found);
                }
                Ok(_) if whole.join(".git").exists() && depth < MAX_NESTING => {
                    self.nested.push(name.clone());
                    let prefix = [&name[..], b"/"].concat();
                    if let Err(error) =
                        self.add(&Git::nested(&whole, &self.sandbox), &prefix, depth + 1)
                    {
                        self.unreadable.insert(name, error.to_string());
                    }
                }
                Ok(_) => {
                    self.absent.extend(tracked.filter(Entry::is_submodule).map(|it| (name, it)));
                }
            }
        }
        Ok(())
    }

    /// Lists the paths of `changes` too, where they are on disk and the checkout ignores them.
    pub fn include(&mut self, changes: &[Change]) {
        for change in changes {
            let whole = self.top.join(change.path());
            let parent = change.path().parent().unwrap_or(Path::new(""));
            if self.is_private(&whole) || files::link_on_the_way(&self.top, parent).is_some() {
                continue;
            }
            let Ok(meta) = whole.symlink_metadata() else { continue };
            if meta.is_file() || meta.is_symlink() {
                let found = Found { size: meta.len(), is_link: meta.is_symlink(), tracked: None };
                let found = self.files.entry(change.name.clone()).or_insert(found);
                found.tracked = found.tracked.or(change.new);
            }
        }
    }

    /// Whether the file at `inner` is not listed.
    pub fn leaves_out(&self, inner: &Path) -> bool {
        !self.files.contains_key(files::path_bytes(inner))
    }

    pub fn exclude(&mut self, names: &BTreeSet<InnerPath>) {
        for name in names {
            self.files.remove(name.as_str().as_bytes());
        }
    }

    /// The submodules that are not checked out.
    pub fn absent_submodules(&self) -> impl Iterator<Item = &Path> {
        self.absent.iter().filter(|(_, entry)| entry.is_submodule()).map(|(name, _)| as_path(name))
    }

    /// Warnings about what the snapshot will lack: absent submodules, LFS content and unreadable
    /// files.
    pub fn gaps(&self) -> Vec<String> {
        let sight = self.sandbox.sight();
        let says = |name: &[u8], words: &[u8]| {
            sight
                .read(&self.top.join(as_path(name)))
                .is_ok_and(|bytes| bytes.windows(words.len()).any(|window| window == words))
        };
        let uses_lfs = self
            .files
            .keys()
            .any(|name| name.ends_with(b".gitattributes") && says(name, b"filter=lfs"));
        let pointers = self.files.iter().filter(|(name, found)| {
            uses_lfs
                && (100..1024).contains(&found.size)
                && says(name, b"version https://git-lfs.github.com/spec/v1\n")
        });
        let pointers = pointers.map(|(name, _)| {
            format!(
                "the LFS file {} will be missing: only its pointer is here (`git lfs pull`)",
                as_path(name).display()
            )
        });
        let submodules = self.absent_submodules().map(|path| {
            format!(
                "the submodule {} will be missing: it is not checked out here \
                 (`git submodule update --init`)",
                path.display()
            )
        });
        let unreadable = self
            .unreadable
            .iter()
            .map(|(name, why)| format!("{} will be missing: {why}", as_path(name).display()));
        submodules.chain(pointers).chain(unreadable).collect()
    }

    /// Warns of the files that git would pass through a filter, which may be what encrypts them.
    /// LFS is left out, since it hides nothing.
    pub fn unfiltered(&self, settings: &Settings) -> Result<Vec<String>> {
        let mut by_filter = BTreeMap::<String, Vec<Vec<u8>>>::new();
        let mut note = |git: &Git, settings: &Settings, prefix: &[u8]| -> Result<()> {
            let filters: BTreeSet<&str> = settings
                .filters()
                .map(|it| it.name)
                .filter(|name| *name != super::settings::LFS)
                .collect();
            if filters.is_empty() {
                return Ok(());
            }
            let inner = self.files.keys().filter_map(|name| name.strip_prefix(prefix));
            for attribute in git.attributes(&inner.map(<[u8]>::to_vec).collect::<Vec<_>>())? {
                if attribute.name == "filter" && filters.contains(attribute.value.as_str()) {
                    let name = [prefix, &attribute.file].concat();
                    by_filter.entry(attribute.value).or_default().push(name);
                }
            }
            Ok(())
        };
        note(&Git::at(&self.top, &self.sandbox), settings, b"")?;
        for name in self.nested.iter().filter(|name| !self.unreadable.contains_key(*name)) {
            let git = Git::nested(&self.top.join(as_path(name)), &self.sandbox);
            note(&git, &Settings::of(&git)?, &[name, &b"/"[..]].concat())?;
        }
        let warning = |(filter, names): (String, Vec<Vec<u8>>)| {
            format!(
                "files are sent as they are on disk, not as git's filter `{filter}` stores them, \
                 so the other machine can read {}",
                some_of(names)
            )
        };
        Ok(by_filter.into_iter().map(warning).collect())
    }

    /// Updates the index of `git` to these files, and returns its tree. Only changed files are
    /// read.
    pub fn write(&self, git: Git, settings: &Settings, limit: u64) -> Result<Oid> {
        if self.files.values().map(|found| found.size).sum::<u64>() > limit {
            return Err(too_large("the checkout's files are", limit));
        }
        let git = settings.with_modes(git);
        let listed = git.feed(&["ls-files", "-z", "--stage"], b"")?;
        let mut indexed: BTreeMap<_, _> = fields(&listed).filter_map(Entry::listed).collect();
        // Where git does not trust the disk, a file keeps the mode of its entry in the index. So
        // that entry must have the mode which the checkout's own index has.
        let is_right = |found: &Found, entry: &Entry| {
            let mode = found.tracked.as_ref().map_or(Entry::FILE, |tracked| tracked.mode);
            settings.trusts_modes() || entry.mode == mode
        };
        let wrong = indexed.extract_if(.., |name, entry| {
            !self.files.get(*name).is_some_and(|found| is_right(found, entry))
        });
        remove(&git, wrong.map(|(name, _)| name))?;
        if !settings.trusts_modes() {
            let new = self.files.iter().filter(|(name, _)| !indexed.contains_key(&name[..]));
            set_entries(
                &git,
                new.filter_map(|(name, found)| Some((name, found.tracked.as_ref()?))),
            )?;
        }
        self.finish(&git, self.files.keys())
    }

    /// Updates the index of `git`, which holds a commit, to these files. Unreadable files are left
    /// out, and so are the largest ones if the changed files together exceed `limit`.
    pub fn write_changes(&self, git: &Git, limit: u64) -> Result<Written> {
        let list = |flags: &[&str]| -> Result<BTreeSet<Vec<u8>>> {
            let listed = git.feed(&[&["ls-files", "-z"], flags].concat(), b"")?;
            Ok(fields(&listed).map(<[u8]>::to_vec).collect())
        };
        let (indexed, modified) = (list(&[])?, list(&["--modified"])?);
        let is_hidden = |name: &[u8]| {
            self.unreadable.keys().any(|folder| as_path(name).starts_with(as_path(folder)))
        };
        let is_gone = |name: &&Vec<u8>| !self.files.contains_key(*name) && !is_hidden(name);
        remove(git, indexed.iter().filter(is_gone))?;

        let is_changed = |name: &Vec<u8>| !indexed.contains(name) || modified.contains(name);
        let mut changed: Vec<_> = self.files.iter().filter(|(name, _)| is_changed(name)).collect();
        changed.sort_by_key(|(_, found)| found.size);
        let (mut taken, mut too_large, mut unreadable) = (BTreeSet::new(), Vec::new(), Vec::new());
        let (mut room, sight) = (limit, self.sandbox.sight());
        for (name, found) in changed {
            if !found.is_link && sight.open(&self.top.join(as_path(name))).is_err() {
                unreadable.push(name.clone());
            } else if found.size > room {
                too_large.push(name.clone());
            } else {
                room -= found.size;
                taken.insert(name.clone());
            }
        }
        let tree = self.finish(git, &taken)?;
        let refused = taken.difference(&list(&[])?).cloned().collect();
        Ok(Written { tree, too_large, unreadable, refused })
    }

    /// Reads `names` into the index, and gives its tree.
    fn finish<'a>(&self, git: &Git, names: impl IntoIterator<Item = &'a Vec<u8>>) -> Result<Oid> {
        // With `core.fsyncMethod=batch`, git fails on a large file that follows a small one.
        let (large, small): (Vec<_>, Vec<_>) =
            names.into_iter().partition(|name| self.files[*name].size > LARGE_FILE);
        for names in [large, small] {
            git.feed_each(
                &["update-index", "-z", "--add", "--remove", "--replace", "--stdin"],
                names,
            )?;
        }
        set_entries(git, &self.absent)?;
        git.oid(&["write-tree"])
    }
}

/// Puts entries into the index without reading their files.
fn set_entries<'a>(
    git: &Git,
    entries: impl IntoIterator<Item = (&'a Vec<u8>, &'a Entry)>,
) -> Result<()> {
    let lines =
        entries.into_iter().map(|(name, entry)| [format!("{entry}\t").as_bytes(), name].concat());
    git.feed_each(&["update-index", "-z", "--index-info"], lines).map(drop)
}

fn remove(git: &Git, names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<()> {
    git.feed_each(&["update-index", "-z", "--force-remove", "--stdin"], names).map(drop)
}

/// The folder and the reason, if `line` is git's warning that it could not open a folder.
fn unopened(line: &str) -> Option<(&str, &str)> {
    line.strip_prefix("warning: could not open directory '")?.rsplit_once("/': ")
}
