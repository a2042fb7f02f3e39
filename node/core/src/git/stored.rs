//! Commits as the user's git would have stored them.
//!
//! What travels is *raw*: the bytes on disk. A branch in the user's repository must not be, since it
//! can be pushed, and a clean filter may be all that keeps a file secret. So each raw commit is made
//! again by the user's git, with their filters and line-end rules, in a scratch folder.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use bedo_api::{Error, Result};
use bedo_proto::code::Oid;
use bedo_sys::files;

use super::{
    Git, as_path,
    change::{Change, Entry},
    failed, fields,
    own::Scratch,
    settings::{Attribute, LFS, Settings},
    source::{Opened, Source},
};

/// The attributes by which git stores other bytes than a file has.
const CONVERTING: [&str; 6] = ["filter", "text", "eol", "crlf", "ident", "working-tree-encoding"];
/// What would make the user's git take the scratch folder for their checkout, or refuse a file.
const SCRATCH_SETTINGS: [&str; 8] = [
    "core.filemode=true",
    "core.fsmonitor=false",
    "core.fsync=committed",
    "core.safecrlf=false",
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "index.sparse=false",
];
/// A filter starts in the real checkout. In the scratch folder, a command such as `./clean.sh`
/// would be a file that another machine wrote.
const BEFORE_FILTER: &str = "cd \"$BEDO_CHECKOUT\" || exit; \
    unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_OBJECT_DIRECTORY GIT_CONFIG_PARAMETERS;";

/// The commits from the user's HEAD to a task's last one.
#[derive(Default)]
pub struct History {
    /// The stored commit for each raw one.
    commits: BTreeMap<Oid, Oid>,
    /// The files in submodules that the task changed. Git stores none of those.
    pub nested_changes: BTreeSet<Vec<u8>>,
    /// Copies of filtered files, under names that no filter covers. Git stores those as they are.
    pub unfiltered_copies: BTreeSet<Vec<u8>>,
    /// The files that the task changed, and that come out of their filter as they were before.
    pub filtered_away: BTreeSet<Vec<u8>>,
}

impl History {
    pub fn stored<'a>(&'a self, raw: &'a Oid) -> &'a Oid {
        self.commits.get(raw).unwrap_or(raw)
    }
}

pub struct Converter<'a> {
    opened: &'a Opened,
    source: &'a Source,
    settings: &'a Settings,
}

/// One raw commit's changes, by what git does with them.
struct Sorted {
    scratch: Scratch,
    /// The user's git, on the scratch folder.
    git: Git,
    plain: Vec<Change>,
    converted: Vec<Change>,
    nested: Vec<Change>,
    /// The names of the files with a filter that may hide their content. LFS hides nothing.
    filtered: BTreeSet<Vec<u8>>,
}

impl<'a> Converter<'a> {
    pub fn new(opened: &'a Opened, source: &'a Source, settings: &'a Settings) -> Self {
        Self { opened, source, settings }
    }

    /// The stored form of a snapshot that has just been taken. The checkout is asked which files
    /// are edited, so the others need no filter, and keep the bytes that HEAD has.
    pub fn snapshot(&self) -> Result<Oid> {
        let (head, raw) = (self.source.snapshot.head.as_ref(), &self.source.snapshot.commit);
        if self.settings.wants_raw_branches() {
            return Ok(raw.clone());
        }
        let mut sorted = self.sort(head, raw)?;
        if sorted.converted.is_empty() && sorted.nested.is_empty() {
            return Ok(raw.clone());
        }
        let edited = self.opened.edited()?;
        sorted.converted.retain(|change| edited.contains(&change.name));
        let tree = sorted.write(head, &self.submodules())?;
        self.opened.commit_unless_same(&tree, head)
    }

    /// A commit that needs no conversion keeps its id.
    pub fn history(&self, tip: &Oid) -> Result<History> {
        if self.settings.wants_raw_branches() {
            return Ok(History::default());
        }
        let git = &self.opened.own.git;
        let snapshot = self.source.stored.clone().filter(|(_, stored)| self.opened.own.has(stored));
        let mut history = History { commits: snapshot.into_iter().collect(), ..History::default() };
        let mut hidden = self.hidden_blobs()?;
        let mut args = vec!["rev-list", "--reverse", "--topo-order", "--parents", tip.as_str()];
        args.extend(self.source.snapshot.head.iter().flat_map(|head| ["--not", head.as_str()]));
        for line in git.run(&args)?.lines() {
            let ids = line.split(' ').map(|id| Oid::try_from(id.to_owned()));
            let mut parents = ids.collect::<Result<Vec<_>, _>>().map_err(Error::internal)?;
            let raw = parents.remove(0);
            if history.commits.contains_key(&raw) {
                continue;
            }
            let stored: Vec<Oid> = parents.iter().map(|it| history.stored(it).clone()).collect();
            let sorted = self.sort(parents.first(), &raw)?;
            hidden.extend(sorted.files(true).map(|change| change.new.oid.clone()));
            let copies = sorted.files(false).filter(|change| hidden.contains(&change.new.oid));
            history.unfiltered_copies.extend(copies.map(|change| change.name.clone()));
            if stored == parents && sorted.converted.is_empty() && sorted.nested.is_empty() {
                continue;
            }
            history.nested_changes.extend(sorted.nested.iter().map(|it| it.name.clone()));
            let mut filtered = BTreeSet::from_iter(sorted.files(true).map(|it| it.name.clone()));
            let tree = sorted.write(stored.first(), &BTreeMap::new())?;
            if !filtered.is_empty() && raw != self.source.snapshot.commit {
                for change in git.changes(stored.first(), &tree)? {
                    filtered.remove(&change.name);
                }
                history.filtered_away.extend(filtered);
            }
            if stored != parents || tree != git.tree(&raw)? {
                let commit = self.copy_commit(&raw, &tree, &stored)?;
                history.commits.insert(raw, commit);
            }
        }
        Ok(history)
    }

    /// The raw blobs of the snapshot that a filter turns into something else.
    fn hidden_blobs(&self) -> Result<BTreeSet<String>> {
        if self.settings.filters().all(|filter| filter.name == LFS) {
            return Ok(BTreeSet::new());
        }
        let snapshot = &self.source.snapshot;
        let sorted = self.sort(snapshot.head.as_ref(), &snapshot.commit)?;
        Ok(sorted.files(true).map(|change| change.new.oid.clone()).collect())
    }

    fn sort(&self, parent: Option<&Oid>, raw: &Oid) -> Result<Sorted> {
        let own = &self.opened.own;
        let (nested, changes): (Vec<_>, Vec<_>) =
            own.git.changes(parent, raw)?.into_iter().partition(|change| {
                self.source.nested.iter().any(|top| change.path().starts_with(as_path(top)))
            });
        let scratch = own.scratch(raw)?;
        let git = self.users_git(&scratch);
        self.copy_ignored_attributes(&changes, &scratch.files)?;
        let attributes = git.attributes(changes.iter().map(|change| &change.name))?;
        let hides = |it: &&Attribute| it.name == "filter" && it.value != LFS;
        let filtered = attributes.iter().filter(hides).map(|it| it.file.clone()).collect();
        let marked: BTreeSet<Vec<u8>> = attributes
            .into_iter()
            .filter(|attribute| CONVERTING.contains(&attribute.name.as_str()))
            .map(|attribute| attribute.file)
            .collect();
        let (converted, plain) = changes.into_iter().partition(|change| {
            change.new.is_file()
                && (self.settings.converts_line_ends() || marked.contains(&change.name))
        });
        Ok(Sorted { scratch, git, plain, converted, nested, filtered })
    }

    /// It writes its objects to the node's repository, and nothing to the user's.
    fn users_git(&self, scratch: &Scratch) -> Git {
        let Opened { user, own, git_dir, .. } = self.opened;
        let mut git = Git::at(&scratch.files)
            .without_hooks()
            .with("GIT_DIR", git_dir)
            .with("GIT_WORK_TREE", &scratch.files)
            .with("GIT_INDEX_FILE", &scratch.index)
            .with("GIT_OBJECT_DIRECTORY", own.objects())
            .with("BEDO_CHECKOUT", &user.dir);
        git.settings.extend(SCRATCH_SETTINGS.map(String::from));
        for filter in self.settings.filters() {
            git = git
                .setting(format!("{}={BEFORE_FILTER} {}", filter.key, filter.command))
                // Otherwise git stores the raw bytes when the filter fails.
                .setting(format!("filter.{}.required=true", filter.name));
        }
        git
    }

    /// A `.gitattributes` that is ignored is in no commit, and git obeys it all the same.
    fn copy_ignored_attributes(&self, changes: &[Change], into: &Path) -> Result<()> {
        let user = &self.opened.user;
        let folders: BTreeSet<&Path> =
            changes.iter().flat_map(|change| change.path().ancestors().skip(1)).collect();
        let mut present: Vec<PathBuf> =
            folders.iter().map(|it| it.join(".gitattributes")).collect();
        present.retain(|path| user.dir.join(path).is_file());
        if present.is_empty() {
            return Ok(());
        }
        let names: Vec<&[u8]> = present.iter().map(|path| files::path_bytes(path)).collect();
        let ignored = user.attempt(&["check-ignore", "-z", "--stdin"], &names.join(&0))?.stdout;
        for path in fields(&ignored).map(as_path) {
            let (from, to) = (user.dir.join(path), into.join(path));
            fs::create_dir_all(to.parent().unwrap_or(into))
                .and_then(|()| fs::copy(&from, &to))
                .map_err(failed("copy", &from))?;
        }
        Ok(())
    }

    /// The commit at which each submodule of the checkout itself stands.
    fn submodules(&self) -> BTreeMap<Vec<u8>, Entry> {
        let nested = &self.source.nested;
        let is_outermost = |name: &[u8]| {
            !nested
                .iter()
                .any(|other| other[..] != *name && as_path(name).starts_with(as_path(other)))
        };
        let entries = nested.iter().filter(|name| is_outermost(name)).filter_map(|name| {
            let head = Git::at(&self.opened.user.dir.join(as_path(name))).head()?;
            Some((name.to_vec(), Entry { mode: Entry::SUBMODULE, oid: head.to_string() }))
        });
        entries.collect()
    }

    /// With the author, the dates and the message of `raw`. A signature would no longer fit.
    fn copy_commit(&self, raw: &Oid, tree: &Oid, parents: &[Oid]) -> Result<Oid> {
        let git = &self.opened.own.git;
        let mut copy = format!("tree {tree}\n").into_bytes();
        copy.extend(parents.iter().flat_map(|parent| format!("parent {parent}\n").into_bytes()));
        let mut is_message = false;
        let original = git.feed(&["cat-file", "commit", raw.as_str()], b"")?;
        for line in original.split_inclusive(|byte| *byte == b'\n') {
            is_message |= line == b"\n";
            let is_kept = |header: &&str| line.starts_with(header.as_bytes());
            if is_message || ["author ", "committer ", "encoding "].iter().any(is_kept) {
                copy.extend(line);
            }
        }
        let id = git.feed(&["hash-object", "-t", "commit", "-w", "--stdin"], &copy)?;
        String::from_utf8_lossy(&id).trim_end().to_owned().try_into().map_err(Error::internal)
    }
}

impl Sorted {
    /// The files that it writes: either those with a filter, or the others.
    fn files(&self, is_filtered: bool) -> impl Iterator<Item = &Change> {
        let files = self.plain.iter().chain(&self.converted).filter(|change| change.new.is_file());
        files.filter(move |change| self.filtered.contains(&change.name) == is_filtered)
    }

    /// The tree of the stored commit `parent` with these changes and `submodules`.
    fn write(self, parent: Option<&Oid>, submodules: &BTreeMap<Vec<u8>, Entry>) -> Result<Oid> {
        let converted = || self.converted.iter().map(|change| &change.name);
        self.scratch.extract(converted())?;
        self.git.read_tree(parent)?;
        self.git.set_entries(self.plain.iter().map(|it| (&it.name, &it.new)).chain(submodules))?;
        self.git
            .feed_each(&["update-index", "-z", "--add", "--replace", "--stdin"], converted())
            .map_err(|error| {
            let message = error.message.replace(&format!("{BEFORE_FILTER} "), "");
            let hint = "check that the filter's program is on the node's PATH, and works";
            error.with_message(message).with_hint(hint)
        })?;
        self.git.oid(&["write-tree"])
    }
}
