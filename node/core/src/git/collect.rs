//! Packing what the work changed in its worktree. A file or commit that cannot be packed is left
//! out and reported, and the rest still goes back.

use std::{fs, path::Path};

use bedo_api::{Error, Result};
use bedo_proto::code::{Oid, Outputs};
use bedo_sys::files;

use super::{
    Git, MAX_NAMED, as_path, capture::Listing, failed, fields, included, objects::Objects,
    own::Own, some_of, stamps::Indexed, too_large, worktree::Worktree,
};

const STASH: &str = "refs/stash";

pub(super) struct Collector<'a> {
    pub worktree: &'a Worktree,
    /// The last commit of the changes so far, on which these build. At first it is the snapshot.
    pub previous: &'a Oid,
    /// The message of the commit that holds what the work left uncommitted.
    pub title: &'a str,
    /// Where the pack goes.
    pub blobs: &'a Path,
    pub limit: u64,
}

impl Collector<'_> {
    pub fn changes(&self) -> Outputs {
        let worktree = self.worktree;
        // The work may have repacked the history that it was sent, besides adding to it.
        worktree
            .with_commits(self.limit.saturating_mul(2), |own, git| self.with_commits(own, git))
            .or_else(|error| {
                worktree.with_files(|own, git| self.as_one_commit(own, git)).map(|mut outputs| {
                    outputs.warnings.push(format!(
                        "the files come back without any commits that the work made: {error}"
                    ));
                    outputs
                })
            })
            .unwrap_or_else(|error| Outputs {
                shortfall: Some(error.in_words()),
                ..Outputs::default()
            })
    }

    /// The work's own commits, and one more for what it left uncommitted.
    fn with_commits(&self, own: &Own, git: &Git) -> Result<Outputs> {
        let base = self.previous;
        let parents = self.parents(&own.objects)?;
        // This comes before the listing, so that an ignored file which the work committed stays.
        let mut indexed = Indexed::of(git, &own.objects)?;
        if indexed.tree(&own.objects) != Some(own.objects.tree_of(&parents[0])?) {
            git.run(&["read-tree", "--reset", parents[0].as_str()])?;
            indexed = Indexed::of(git, &own.objects)?;
        }
        let (mut listing, mut outputs) = (Listing::of(git, None)?, Outputs::default());
        if let Some(head) = parents.get(1) {
            listing.include(&own.objects.changes(self.worktree.snapshot.head.as_ref(), head)?);
        }
        let mut tip =
            self.commit(own, (git, &indexed), listing, &parents, self.limit, &mut outputs)?;

        let mut others = self.refs_left_out(&own.objects, &tip)?;
        // If HEAD has no change and exactly one branch has, that branch is the result.
        let branches = others.iter().filter(|(name, _)| name != STASH).count();
        if branches == 1 && tip == *base && own.objects.leads_to(base, &others[0].1) {
            tip = others.remove(0).1;
        }
        let left = |(name, _)| format!("the work left commits on {name}, which do not come back");
        outputs.warnings.extend(others.into_iter().map(left));
        outputs.warnings.extend(self.staged_but_ignored(own, git, &tip));
        self.require_no_included_file(&own.objects, &tip)?;
        self.pack(own, tip, outputs)
    }

    /// What the next commit stands on. The work's HEAD stays where the work left it, so commits that
    /// it has made since may not descend from the earlier changes, and are then merged with them.
    fn parents(&self, objects: &Objects) -> Result<Vec<Oid>> {
        let (previous, start) = (self.previous.clone(), self.worktree.snapshot.head.as_ref());
        let Some(head) = objects.head().filter(|head| !objects.leads_to(head, &previous)) else {
            return Ok(vec![previous]);
        };
        if objects.leads_to(&previous, &head) {
            return Ok(vec![head]);
        }
        let root = start.unwrap_or(&self.worktree.snapshot.commit);
        let is_on_top = objects
            .history(&head, Some(root))
            .is_ok_and(|commits| commits.iter().all(|it| !it.parents.is_empty()));
        Ok(if is_on_top { vec![previous, head] } else { vec![previous] })
    }

    fn require_no_included_file(&self, objects: &Objects, tip: &Oid) -> Result<()> {
        let included = included::paths(&self.worktree.top);
        if included.is_empty() {
            return Ok(());
        }
        for commit in objects.history(tip, Some(self.previous))? {
            let tree = objects.find_tree(&commit.id)?;
            if let Some(path) =
                included.iter().find(|path| tree.get_path(path.as_str().as_ref()).is_ok())
            {
                return Err(Error::invalid(
                    format!("a commit holds {path}, which came with --include"),
                    "",
                ));
            }
        }
        Ok(())
    }

    /// The first branches, and then the stash, that build on the snapshot and do not lead to `tip`.
    fn refs_left_out(&self, objects: &Objects, tip: &Oid) -> Result<Vec<(String, Oid)>> {
        let snapshot = &self.worktree.snapshot;
        // With history, the work's commits stand on the asker's HEAD and not on the snapshot.
        let start =
            snapshot.history.as_ref().and(snapshot.head.as_ref()).unwrap_or(&snapshot.commit);
        let is_left_out = |(name, commit): &(String, Oid)| {
            (name.starts_with("refs/heads/") || name == STASH)
                && objects.leads_to(start, commit)
                && !objects.leads_to(commit, tip)
        };
        Ok(objects.refs()?.into_iter().filter(is_left_out).take(MAX_NAMED).collect())
    }

    /// Warns of ignored files that the work staged but never committed. The `git` program reads the
    /// work's index, because libgit2 cannot read a split or sparse one.
    fn staged_but_ignored(&self, own: &Own, nodes_git: &Git, tip: &Oid) -> Option<String> {
        let index = own.dir.join("index");
        if fs::read(&index).ok() == fs::read(nodes_git.index_file()?).ok() {
            return None;
        }
        let git = own.on(&self.worktree.top, &index);
        let args = ["diff-index", "--cached", "--name-only", "-z", "--diff-filter=A", tip.as_str()];
        let staged = git.feed(&args, b"").ok()?;
        // A submodule, or a file that has become a folder, comes back as the files in it.
        let is_left_out = |name: &&[u8]| {
            self.worktree
                .top
                .join(as_path(name))
                .symlink_metadata()
                .is_ok_and(|meta| !meta.is_dir())
        };
        let names = Vec::from_iter(fields(&staged).filter(is_left_out));
        (!names.is_empty()).then(|| {
            format!(
                "the work staged {} without a commit, and an ignored file comes back only in a \
                 commit or with --artifact",
                some_of(&names)
            )
        })
    }

    /// The files alone. It needs nothing of the worktree's
    /// `.git`, which the work may have damaged, or filled with commits that are too large.
    fn as_one_commit(&self, own: &Own, git: &Git) -> Result<Outputs> {
        fs::write(own.dir.join("info/exclude"), &self.worktree.snapshot.ignores)
            .map_err(failed("set up", &own.dir))?;
        let (listing, index) = (Listing::of(git, None)?, own.dir.join("index"));
        own.objects.write_index(&index, Some(self.previous), &[])?;
        let git = own.on(&self.worktree.top, &index);
        // The pack of files that do not compress is a little larger than they are.
        let (room, mut outputs) = (self.limit / 16 * 15, Outputs::default());
        let tip = self.commit(
            own,
            (&git, &Indexed::of(&git, &own.objects)?),
            listing,
            std::slice::from_ref(self.previous),
            room,
            &mut outputs,
        )?;
        self.pack(own, tip, outputs)
    }

    /// Commits the files on top of `parents`, whose first the index holds, and notes what is left out.
    fn commit(
        &self,
        own: &Own,
        (git, indexed): (&Git, &Indexed),
        mut listing: Listing,
        parents: &[Oid],
        room: u64,
        outputs: &mut Outputs,
    ) -> Result<Oid> {
        listing.exclude(&included::paths(&self.worktree.top));
        let written =
            listing.write_changes(git, indexed, own.objects.tree_of(&parents[0])?, room)?;
        if !written.too_large.is_empty() {
            let what =
                format!("left out {}, with which the changes are", some_of(&written.too_large));
            outputs.fall_short(too_large(&what, self.limit).in_words());
        }
        if !written.unreadable.is_empty() {
            outputs.fall_short(format!("cannot read {}", some_of(&written.unreadable)));
        }
        if !written.refused.is_empty() {
            let names = some_of(&written.refused);
            outputs
                .warnings
                .push(format!("git allows no file of such a name, and left out {names}"));
        }
        for (name, why) in listing.unreadable.iter().take(MAX_NAMED) {
            let path = as_path(name).display();
            outputs.warnings.push(format!("any changes to {path} are left out: {why}"));
        }
        let is_filled = |path: &&Path| !files::children(&self.worktree.top.join(path)).is_empty();
        for path in listing.absent_submodules().filter(is_filled).take(MAX_NAMED) {
            outputs.warnings.push(format!(
                "the files in {} are left out: it is a submodule that was not checked out",
                path.display()
            ));
        }
        if let [parent] = parents
            && written.tree == own.objects.tree_of(parent)?
        {
            return Ok(parent.clone());
        }
        let now = bedo_sys::now().0 / 1000;
        own.objects.commit_on(&written.tree, parents, self.title, now)
    }

    fn pack(&self, own: &Own, tip: Oid, mut outputs: Outputs) -> Result<Outputs> {
        if tip != *self.previous {
            let blob = own.pack(
                &["--thin"],
                &tip,
                std::slice::from_ref(self.previous),
                self.blobs,
                self.limit,
            )?;
            outputs.changes = Some((tip, blob));
        }
        Ok(outputs)
    }
}
