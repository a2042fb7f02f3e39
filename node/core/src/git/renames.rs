//! Following renames in a merge, where libgit2 would differ from git.
//!
//! libgit2's merge misses the rename of a short file, reports a conflict for a file that both sides
//! renamed alike, and knows nothing of renamed folders. So a renamed file first gets its new name in
//! all three trees, which leaves libgit2 only its lines to merge.

use std::collections::{BTreeMap, BTreeSet};

use bedo_api::Result;
use bedo_proto::code::Oid;

use super::{
    as_path,
    change::{Change, Edit, find},
    diff,
    objects::Objects,
};

/// One side of a merge: its tree or commit, and its changes from the base.
pub type Side<'a> = (&'a Oid, &'a [Change]);

/// The new name of each renamed file, by its old name.
type Renames = BTreeMap<Vec<u8>, Vec<u8>>;

/// The three trees of a merge, in which a file that both sides changed has one name.
pub struct Aligned {
    pub base: Oid,
    pub sides: [Oid; 2],
    /// The files that one side added to a folder which the other side renamed, and those that one
    /// side renamed and the other made into a link. Git leaves those to a person.
    pub conflicts: BTreeSet<Vec<u8>>,
}

pub fn align(objects: &Objects, base: &Oid, sides: [Side; 2]) -> Result<Aligned> {
    let [ours, theirs] = sides.map(|side| renames_of(objects, base, side));
    let renames = [ours?, theirs?];
    let mut base_edits: Vec<Edit> = Vec::new();
    let mut side_edits: [Vec<Edit>; 2] = Default::default();
    let mut conflicts = BTreeSet::new();
    for (this, other) in [(0, 1), (1, 0)] {
        let (_, other_changes) = sides[other];
        for (old_name, new_name) in &renames[this] {
            let Some(change) = find(other_changes, old_name) else { continue };
            let moved = |entry| [(old_name.as_slice(), None), (new_name.as_slice(), entry)];
            if renames[other].get(old_name) == Some(new_name) {
                base_edits.extend(moved(change.old));
            } else if change.old.zip(change.new).is_some_and(|(a, b)| a.is_file() != b.is_file()) {
                conflicts.insert(old_name.clone());
            } else if change.new.is_some() && is_free(objects, sides[other].0, new_name)? {
                base_edits.extend(moved(change.old));
                side_edits[other].extend(moved(change.new));
            }
        }
        conflicts.extend(in_renamed_folders(
            objects,
            sides[this].0,
            &renames[this],
            other_changes,
        )?);
    }
    let [ours, theirs] = [0, 1].map(|side| objects.edit(Some(sides[side].0), &side_edits[side]));
    Ok(Aligned { base: objects.edit(Some(base), &base_edits)?, sides: [ours?, theirs?], conflicts })
}

/// As in git, an empty file is never taken to be renamed, since all empty files look alike.
fn renames_of(objects: &Objects, base: &Oid, (tree, changes): Side) -> Result<Renames> {
    if changes.iter().all(|change| change.new.is_some()) {
        return Ok(Renames::new());
    }
    let mut renames = diff::renames(objects, base, tree)?;
    for change in changes.iter().filter(|change| change.new.is_none()) {
        if objects.can_load(change, 0)? {
            renames.remove(&change.name);
        }
    }
    Ok(renames)
}

/// Whether a file can be put at `name` in `tree` without displacing a file or a folder.
fn is_free(objects: &Objects, tree: &Oid, name: &[u8]) -> Result<bool> {
    let (tree, path) = (objects.find_tree(tree)?, as_path(name));
    let is_no_folder = |entry: git2::TreeEntry| entry.kind() != Some(git2::ObjectType::Tree);
    let mut folders = path.ancestors().skip(1).filter(|folder| *folder != "");
    Ok(tree.get_path(path).is_err()
        && !folders.any(|folder| tree.get_path(folder).is_ok_and(is_no_folder)))
}

/// The files that `changes` add under a folder which `renames` have left, and `tree` no longer has.
fn in_renamed_folders(
    objects: &Objects,
    tree: &Oid,
    renames: &Renames,
    changes: &[Change],
) -> Result<Vec<Vec<u8>>> {
    let tree = objects.find_tree(tree)?;
    let mut gone = BTreeSet::from_iter(renames.keys().filter_map(|name| as_path(name).parent()));
    gone.retain(|folder| *folder != "" && tree.get_path(folder).is_err());
    let is_misplaced = |change: &&Change| {
        change.old.is_none() && change.path().parent().is_some_and(|folder| gone.contains(folder))
    };
    Ok(changes.iter().filter(is_misplaced).map(|change| change.name.clone()).collect())
}
