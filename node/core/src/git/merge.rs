//! Three-way merges of trees and of texts.

use std::collections::{BTreeMap, BTreeSet};

use bedo_api::{Code, Error, Result};
use bedo_proto::code::Oid;
use git2::{Index, MergeFileInput, MergeFileOptions, MergeOptions, ObjectType};

use super::{
    as_path,
    change::{Change, Edit, Entry, apply_edits, find},
    git_failed,
    objects::{Objects, failure},
    renames, some_of,
};

/// The largest file whose lines are merged. All three versions of it are then in the node's memory.
const MAX_MERGED_FILE: u64 = 32 << 20;
/// Among more changed files than this, only exact renames are found. It is git's default.
const RENAME_LIMIT: u32 = 7000;

/// What a conflict marker calls the workspace's side.
const OUR_LABEL: &str = "this workspace";

type Names = BTreeSet<Vec<u8>>;

pub enum Merge {
    Clean(Oid),
    /// The paths at which the two sides' changes collide.
    Conflicts(Names),
}

/// Both sides' changes to one text, or `None` where they collide.
pub fn texts(base: &[u8], ours: &[u8], theirs: &[u8]) -> Result<Option<Vec<u8>>> {
    let [base, ours, theirs] = [base, ours, theirs].map(input);
    let merged = git2::merge_file(&base, &ours, &theirs, None).map_err(failure)?;
    Ok(merged.is_automergeable().then(|| merged.content().to_vec()))
}

/// Merges the changes from `base` to `ours` with those from `base` to `theirs`. Each is a tree or a
/// commit.
pub(super) fn trees(objects: &Objects, base: &Oid, ours: &Oid, theirs: &Oid) -> Result<Merge> {
    let our_changes = objects.changes(Some(base), ours)?;
    if our_changes.is_empty() {
        return objects.edit(Some(theirs), &[]).map(Merge::Clean);
    }
    let their_changes = objects.changes(Some(base), theirs)?;
    let aligned = renames::align(objects, base, [(ours, &our_changes), (theirs, &their_changes)])?;
    let renames::Aligned { base, sides: [ours, theirs], conflicts } = &aligned;
    let our_changes = objects.changes(Some(base), ours)?;
    let their_changes = objects.changes(Some(base), theirs)?;
    let mut by_path = ByPath { conflicts: conflicts.clone(), ..ByPath::default() };
    by_path.settle(objects, &our_changes, &their_changes)?;
    by_path.settle(objects, &their_changes, &our_changes)?;

    let removals: Vec<Edit> = by_path.settled.keys().map(|name| (*name, None)).collect();
    let [base, ours, theirs] =
        [base, ours, theirs].map(|side| objects.find_tree(&objects.edit(Some(side), &removals)?));
    let mut options = MergeOptions::new();
    options.find_renames(true).target_limit(RENAME_LIMIT);
    let mut index =
        objects.repo.merge_trees(&base?, &ours?, &theirs?, Some(&options)).map_err(failure)?;

    let ByPath { settled, mut conflicts } = by_path;
    let settled = Vec::from_iter(settled);
    conflicts.extend(conflicts_in(&index).map_err(failure)?);
    conflicts.extend(files_in_place_of_folders(&index, &settled));
    if !conflicts.is_empty() {
        return Ok(Merge::Conflicts(conflicts));
    }
    apply_edits(&mut index, &settled)?;
    objects.write_tree(&mut index).map(Merge::Clean)
}

/// As [`trees`], but a conflict does not stop it. A text gets conflict markers. Of any other file
/// that both sides have, theirs is put beside ours with `.sent` after its name. Also gives the paths
/// that conflicted.
pub(super) fn with_markers(
    objects: &Objects,
    base: &Oid,
    ours: &Oid,
    theirs: &Oid,
) -> Result<(Oid, Names)> {
    let (mut sides, mut conflicts) = ([base, ours, theirs].map(Oid::clone), Names::new());
    let mut marked = BTreeMap::new();
    loop {
        let names = match trees(objects, &sides[0], &sides[1], &sides[2])? {
            Merge::Clean(tree) => {
                let edits = Vec::from_iter(
                    marked.iter().map(|(name, entry): (&Vec<u8>, _)| (&name[..], Some(*entry))),
                );
                return Ok((objects.edit(Some(&tree), &edits)?, conflicts));
            }
            Merge::Conflicts(names) => names,
        };
        if names.is_subset(&conflicts) {
            return Err(git_failed(format!("cannot merge {}", some_of(names))));
        }
        let found = sides.each_ref().map(|side| objects.find_tree(side));
        let [base, ours, theirs] = found;
        let found = [base?, ours?, theirs?];
        let is_folder = |name: &[u8]| {
            found.iter().any(|tree| {
                tree.get_path(as_path(name)).is_ok_and(|it| it.kind() == Some(ObjectType::Tree))
            })
        };
        for name in &names {
            let versions = found.each_ref().map(|tree| {
                let entry = tree
                    .get_path(as_path(name))
                    .ok()
                    .filter(|it| it.kind() != Some(ObjectType::Tree))?;
                Some(Entry { mode: entry.filemode().cast_unsigned(), id: entry.id() })
            });
            let beside = [name, &b".sent"[..]].concat();
            match (marked_text(objects, versions)?, versions) {
                (_, [_, ours, theirs]) if is_folder(name) => {
                    marked.extend(ours.or(theirs).map(|it| (beside, it)))
                }
                (Some(text), _) => marked.extend([(name.clone(), text)]),
                (None, [_, Some(ours), Some(theirs)]) => {
                    marked.extend([(name.clone(), ours), (beside, theirs)])
                }
                (None, [_, ours, theirs]) => {
                    marked.extend(ours.or(theirs).map(|it| (name.clone(), it)))
                }
            }
        }
        let removals = Vec::from_iter(names.iter().map(|name| (&name[..], None)));
        for side in &mut sides {
            *side = objects.edit(Some(side), &removals)?;
        }
        conflicts.extend(names);
    }
}

/// The merge of a text that both sides have, with markers where they collide.
fn marked_text(
    objects: &Objects,
    [base, ours, theirs]: [Option<Entry>; 3],
) -> Result<Option<Entry>> {
    let Some(mode) = ours.zip(theirs).map(|(ours, _)| ours.mode) else { return Ok(None) };
    let mut texts = Vec::new();
    for version in [base, ours, theirs] {
        let Some(entry) = version else {
            texts.push(Vec::new());
            continue;
        };
        let blob =
            if entry.is_file() { objects.small_blob(entry.id, MAX_MERGED_FILE)? } else { None };
        let Some(text) = blob.filter(|blob| !blob.is_binary()) else { return Ok(None) };
        texts.push(text.content().to_vec());
    }
    let mut options = MergeFileOptions::new();
    options
        .our_label(OUR_LABEL)
        .and_then(|it| it.their_label("the checkout that was sent"))
        .map_err(failure)?;
    let merged = git2::merge_file(
        &input(&texts[0]),
        &input(&texts[1]),
        &input(&texts[2]),
        Some(&mut options),
    );
    Ok(Some(Entry { mode, ..objects.file(merged.map_err(failure)?.content())? }))
}

/// Refuses `changes` that would bring the markers of [`with_markers`] into the user's files.
pub(super) fn require_resolved(objects: &Objects, changes: &[Change]) -> Result<()> {
    let marker = format!("<<<<<<< {OUR_LABEL}");
    let is_marked = |entry: Option<Entry>| -> Result<bool> {
        let Some(file) = entry.filter(|entry| entry.is_file()) else { return Ok(false) };
        let blob = objects.small_blob(file.id, MAX_MERGED_FILE)?;
        let is_marker = |line: &[u8]| line.trim_ascii_end() == marker.as_bytes();
        Ok(blob.is_some_and(|blob| blob.content().split(|byte| *byte == b'\n').any(is_marker)))
    };
    for change in changes.iter().filter(|change| change.old.is_some()) {
        if is_marked(change.new)? && !is_marked(change.old)? {
            return Err(Error::new(
                Code::Conflict,
                format!("the workspace has an unresolved conflict in {}", change.path().display()),
                "nothing was changed; ask its Bedo to resolve it, or merge its branch with git",
            ));
        }
    }
    Ok(())
}

fn input(bytes: &[u8]) -> MergeFileInput<'_> {
    let mut input = MergeFileInput::new();
    input.content(bytes);
    input
}

/// The paths that are merged by comparing ids, and are hidden from libgit2.
#[derive(Default)]
struct ByPath<'a> {
    /// What the merged tree has at each.
    settled: BTreeMap<&'a [u8], Option<Entry>>,
    /// Those that the two sides changed in different ways.
    conflicts: Names,
}

impl<'a> ByPath<'a> {
    /// Settles by id those of one side's `changes` that libgit2 would mishandle. Both lists are
    /// sorted by name.
    fn settle(&mut self, objects: &Objects, changes: &'a [Change], other: &[Change]) -> Result<()> {
        for change in changes {
            let is_same = find(other, &change.name).map(|other| other.new == change.new);
            // libgit2 would load the whole file, even just to look for a rename.
            let is_large = !objects.can_load(change, MAX_MERGED_FILE)?;
            // libgit2 would take any new empty file for a rename of the deleted one.
            let deletes_empty_file = change.new.is_none() && objects.can_load(change, 0)?;
            // libgit2 reports a conflict if both sides renamed and edited a binary file alike.
            let is_written_by_both = change.new.is_some() && is_same == Some(true);
            if is_large || deletes_empty_file || is_written_by_both {
                self.settled.insert(&change.name, change.new);
                if is_same == Some(false) {
                    self.conflicts.insert(change.name.clone());
                }
            }
        }
        Ok(())
    }
}

fn conflicts_in(index: &Index) -> Result<Names, git2::Error> {
    let mut names = Names::new();
    for conflict in index.conflicts()? {
        let conflict = conflict?;
        let sides = [conflict.ancestor, conflict.our, conflict.their];
        names.extend(sides.into_iter().flatten().map(|entry| entry.path));
    }
    Ok(names)
}

/// The paths at which the merge has both a file and a folder. libgit2 misses such a pair when
/// another changed path sorts between the two, and would then write a tree that lacks one of them.
fn files_in_place_of_folders(index: &Index, settled: &[Edit]) -> Names {
    let mut files: Names = index.iter().map(|entry| entry.path).collect();
    files.extend(settled.iter().filter(|(_, new)| new.is_some()).map(|(name, _)| name.to_vec()));
    let is_also_folder = |name: &&Vec<u8>| {
        let folder = [name.as_slice(), b"/"].concat();
        files.range(folder.clone()..).next().is_some_and(|next| next.starts_with(&folder))
    };
    files.iter().filter(is_also_folder).cloned().collect()
}
