//! Commits as the user's git would have stored them.
//!
//! The commits that travel are *raw*: they hold the bytes on disk. A branch in the user's
//! repository must not, since it can be pushed, and a clean filter may be all that keeps a file
//! secret. So each raw commit gets a *stored* twin, whose files have passed through the user's
//! [`Filters`].

use std::collections::{BTreeMap, BTreeSet};

use bedo_api::Result;
use bedo_proto::code::Oid;

use super::{
    Git, as_path,
    change::{Change, Edit, Entry},
    filters::{Filters, Rules, changes_rules},
    objects::{Commit, Objects},
    settings::{LFS, Settings},
    source::{Opened, Source},
};

/// Past this many bytes of file names, git is asked about the commits so far, which bounds memory.
const MAX_RUN_BYTES: usize = 8 << 20;

/// The commits from the user's HEAD to a task's last one.
#[derive(Default)]
pub struct History {
    /// The stored commit for each raw one that differs from it.
    commits: BTreeMap<Oid, Oid>,
    /// The files in submodules that the task changed. Git stores none of those.
    pub nested_changes: BTreeSet<Vec<u8>>,
    /// Copies of filtered files, under names that no filter covers. Git stores those as they are.
    pub unfiltered_copies: BTreeSet<Vec<u8>>,
    /// The files that the task changed, and that come out of their filter as they were before.
    pub filtered_away: BTreeSet<Vec<u8>>,
    /// The raw blobs of the files with a filter, in the commits converted so far.
    hidden_blobs: BTreeSet<git2::Oid>,
}

impl History {
    pub fn stored<'a>(&'a self, raw: &'a Oid) -> &'a Oid {
        self.commits.get(raw).unwrap_or(raw)
    }
}

pub struct Converter<'a> {
    opened: &'a Opened,
    objects: &'a Objects,
    source: &'a Source,
    filters: Filters<'a>,
}

/// One raw commit's changes.
struct CommitChanges {
    /// Those in the checkout's own repository.
    own: Vec<Change>,
    /// Those in its submodules and nested repositories.
    nested: Vec<Change>,
}

impl<'a> Converter<'a> {
    pub fn new(opened: &'a Opened, source: &'a Source, settings: &'a Settings) -> Self {
        Self { opened, objects: &opened.own.objects, source, filters: Filters { opened, settings } }
    }

    /// The stored form of a snapshot that has just been taken. Only the files that `git status`
    /// lists are converted. The others keep the bytes that HEAD has.
    pub fn snapshot(&self) -> Result<Oid> {
        let (head, raw) = (self.source.snapshot.head.as_ref(), &self.source.snapshot.commit);
        if self.filters.settings.wants_raw_branches() {
            return Ok(raw.clone());
        }
        let changes = self.changes(head, raw)?;
        let rules = self.filters.rules(raw, names(&changes.own))?;
        let (mut converted, plain): (Vec<_>, Vec<_>) =
            changes.own.into_iter().partition(|change| rules.may_convert(change));
        if converted.is_empty() && changes.nested.is_empty() {
            return Ok(raw.clone());
        }
        let edited = self.opened.edited()?;
        converted.retain(|change| edited.contains(&change.name));
        let edits: Vec<Edit> = plain.iter().map(Change::as_edit).chain(self.submodules()).collect();
        let tree = self.filters.write_tree(raw, &rules, head, &edits, &converted)?;
        self.opened.commit_unless_same(&tree, head)
    }

    /// Converts every commit up to `tip`. One that needs no conversion keeps its id.
    pub fn history(&self, tip: &Oid) -> Result<History> {
        if self.filters.settings.wants_raw_branches() {
            return Ok(History::default());
        }
        let snapshot = self.source.stored.clone().filter(|(_, stored)| self.objects.has(stored));
        let mut history = History {
            commits: snapshot.into_iter().collect(),
            hidden_blobs: self.hidden_blobs()?,
            ..History::default()
        };
        let mut commits = self.objects.history(tip, self.source.snapshot.head.as_ref())?;
        commits.retain(|commit| !history.commits.contains_key(&commit.id));

        // Git is asked once for each run of commits that have the same attributes files.
        let mut rest = commits.as_slice();
        while let Some(first) = rest.first() {
            let (count, names) = self.run_with_same_rules(rest)?;
            let rules = self.filters.rules(&first.id, names)?;
            for commit in &rest[..count] {
                self.convert(commit, &rules, &mut history)?;
            }
            rest = &rest[count..];
        }
        Ok(history)
    }

    /// The length of the leading run of `commits` that share their attributes files, and the names
    /// of the files that this run changes.
    fn run_with_same_rules(&self, commits: &[Commit]) -> Result<(usize, BTreeSet<Vec<u8>>)> {
        let mut run = BTreeSet::new();
        let mut changed = BTreeSet::new();
        let mut changed_bytes = 0;
        for commit in commits {
            let parent = commit.parents.first();
            let changes = self.changes(parent, &commit.id)?;
            let has_same_rules = parent.is_some_and(|parent| run.contains(parent))
                && !changes.own.iter().any(changes_rules);
            if !run.is_empty() && (!has_same_rules || changed_bytes > MAX_RUN_BYTES) {
                break;
            }
            run.insert(&commit.id);
            for Change { name, .. } in changes.own {
                let size = size_of::<Vec<u8>>() + name.len();
                if changed.insert(name) {
                    changed_bytes += size;
                }
            }
        }
        Ok((run.len(), changed))
    }

    /// Adds one commit to `history`, which has its parents already.
    fn convert(&self, commit: &Commit, rules: &Rules, history: &mut History) -> Result<()> {
        let raw = &commit.id;
        let parents = Vec::from_iter(commit.parents.iter().map(|it| history.stored(it).clone()));
        let changes = self.changes(commit.parents.first(), raw)?;

        let (filtered, unfiltered): (Vec<_>, Vec<_>) = (changes.own.iter())
            .filter_map(|change| Some((&change.name, change.new_file()?)))
            .partition(|(name, _)| rules.filtered.contains(*name));
        history.hidden_blobs.extend(filtered.iter().map(|(_, blob)| *blob));
        let copies = unfiltered.iter().filter(|(_, blob)| history.hidden_blobs.contains(blob));
        history.unfiltered_copies.extend(copies.map(|(name, _)| name.to_vec()));
        history.nested_changes.extend(names(&changes.nested));
        let mut filtered = BTreeSet::from_iter(filtered.iter().map(|(name, _)| name.to_vec()));

        let (mut converted, mut plain) = (Vec::new(), Vec::new());
        for change in changes.own {
            if self.filters.must_convert(rules, &change)? {
                converted.push(change);
            } else {
                plain.push(change);
            }
        }
        if parents == commit.parents && converted.is_empty() && changes.nested.is_empty() {
            return Ok(());
        }
        let edits: Vec<Edit> = plain.iter().map(Change::as_edit).collect();
        let tree = self.filters.write_tree(raw, rules, parents.first(), &edits, &converted)?;

        if !filtered.is_empty() && *raw != self.source.snapshot.commit {
            for change in self.objects.changes(parents.first(), &tree)? {
                filtered.remove(&change.name);
            }
            history.filtered_away.extend(filtered);
        }
        if parents != commit.parents || tree != self.objects.tree_of(raw)? {
            history.commits.insert(raw.clone(), self.objects.copy_commit(raw, &tree, &parents)?);
        }
        Ok(())
    }

    /// The raw blobs of the snapshot that a filter turns into something else.
    fn hidden_blobs(&self) -> Result<BTreeSet<git2::Oid>> {
        if self.filters.settings.filters().all(|filter| filter.name == LFS) {
            return Ok(BTreeSet::new());
        }
        let snapshot = &self.source.snapshot;
        let changes = self.changes(snapshot.head.as_ref(), &snapshot.commit)?.own;
        let rules = self.filters.rules(&snapshot.commit, names(&changes))?;
        let filtered = changes.iter().filter(|change| rules.filtered.contains(&change.name));
        Ok(filtered.filter_map(Change::new_file).collect())
    }

    fn changes(&self, parent: Option<&Oid>, raw: &Oid) -> Result<CommitChanges> {
        let (nested, own) = self.objects.changes(parent, raw)?.into_iter().partition(|change| {
            self.source.nested.iter().any(|top| change.path().starts_with(as_path(top)))
        });
        Ok(CommitChanges { own, nested })
    }

    /// The commit at which each submodule of the checkout itself stands.
    fn submodules(&self) -> Vec<Edit<'a>> {
        let nested = &self.source.nested;
        let is_outermost = |name: &[u8]| {
            !nested
                .iter()
                .any(|other| other[..] != *name && as_path(name).starts_with(as_path(other)))
        };
        let entries = nested.iter().filter(|name| is_outermost(name)).filter_map(|name| {
            let user = &self.opened.user;
            let head = Git::at(&user.dir.join(as_path(name)), &user.sandbox).head()?;
            Some((name.as_slice(), Some(Entry::new(Entry::SUBMODULE, head.as_str())?)))
        });
        entries.collect()
    }
}

fn names(changes: &[Change]) -> BTreeSet<Vec<u8>> {
    changes.iter().map(|change| change.name.clone()).collect()
}
