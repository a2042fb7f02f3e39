//! What a task changed, as numbers and as a patch to read.

use std::collections::{BTreeMap, BTreeSet};

use bedo_api::{Result, web::Diff};
use bedo_proto::{code::Oid, step::Statistics};
use git2::{Delta, DiffDelta, DiffFile, DiffFindOptions, DiffFormat, DiffOptions};

use super::{
    LARGE_FILE, clip,
    objects::{Objects, failure},
    quoted,
};

/// More than anyone reviews on one page.
const MAX_PATCH: usize = 1 << 20;

/// Counts as `git diff --shortstat` does, so a renamed file is one file.
pub(super) fn statistics(objects: &Objects, base: &Oid, tip: &Oid) -> Result<Statistics> {
    let mut total = Statistics::default();
    // A file that has become a link counts once, although it is a deletion and an addition here.
    let mut names = BTreeSet::new();
    for diff in compare(objects, Some(base), tip, &mut DiffOptions::new())? {
        let counts = diff.stats().map_err(failure)?;
        total.added += counts.insertions() as u64;
        total.removed += counts.deletions() as u64;
        names.extend(diff.deltas().filter_map(|delta| name_of(&delta.new_file())));
    }
    Ok(Statistics { files: names.len() as u64, ..total })
}

pub(super) fn both(objects: &Objects, base: &Oid, tip: &Oid) -> Result<(Statistics, Diff)> {
    Ok((statistics(objects, base, tip)?, patch(objects, base, tip)?))
}

/// The new name of each file that was renamed from `base` to `tip`, by its old name.
pub(super) fn renames(
    objects: &Objects,
    base: &Oid,
    tip: &Oid,
) -> Result<BTreeMap<Vec<u8>, Vec<u8>>> {
    let diffs = compare(objects, Some(base), tip, &mut DiffOptions::new())?;
    let renamed =
        diffs.iter().flat_map(git2::Diff::deltas).filter(|it| it.status() == Delta::Renamed);
    Ok(renamed.filter_map(|it| name_of(&it.old_file()).zip(name_of(&it.new_file()))).collect())
}

fn name_of(file: &DiffFile) -> Option<Vec<u8>> {
    file.path_bytes().map(<[u8]>::to_vec)
}

/// The patch from `base` to `tip`, as `git diff` prints it. Beyond [`MAX_PATCH`], its longest files are cut.
pub(super) fn patch(objects: &Objects, base: &Oid, tip: &Oid) -> Result<Diff> {
    patch_from(objects, Some(base), tip)
}

/// As [`patch`]. With no `base`, every file is new.
pub(super) fn patch_from(objects: &Objects, base: Option<&Oid>, tip: &Oid) -> Result<Diff> {
    let (mut text, mut file_start) = (String::new(), 0);
    for diff in compare(objects, base, tip, DiffOptions::new().indent_heuristic(true))? {
        let printed = diff.print(DiffFormat::Patch, |delta, _, line| {
            if line.origin() == 'F' {
                // This bounds the memory, and leaves more than enough for the last cut.
                if text.len() > 8 * MAX_PATCH {
                    text = clip::fairly(&text, 4 * MAX_PATCH);
                }
                file_start = text.len();
            }
            match line.origin() {
                _ if text.len() - file_start > MAX_PATCH => {}
                // The header of a file, and the line that stands for a binary file's content.
                'F' | 'B' => text += &with_readable_names(line.content(), &delta),
                sign @ ('+' | '-' | ' ') => {
                    text += &format!("{sign}{}", String::from_utf8_lossy(line.content()))
                }
                _ => text += &String::from_utf8_lossy(line.content()),
            }
            true
        });
        printed.map_err(failure)?;
    }
    let clipped = text.len() > MAX_PATCH;
    Ok(Diff { patch: if clipped { clip::fairly(&text, MAX_PATCH) } else { text }, clipped })
}

/// The differences in small files, and then those in large ones, with renames found.
///
/// A large file counts as binary, and is never loaded. libgit2 would load it to see whether another
/// file resembles it, so the large files are compared apart, and only by their ids.
fn compare<'a>(
    objects: &'a Objects,
    base: Option<&Oid>,
    tip: &Oid,
    options: &mut DiffOptions,
) -> Result<[git2::Diff<'a>; 2]> {
    let mut small = [objects.new_index()?, objects.new_index()?];
    let mut large = [objects.new_index()?, objects.new_index()?];
    for change in objects.changes(base, tip)? {
        let sides = if objects.can_load(&change, LARGE_FILE)? { &mut small } else { &mut large };
        for (index, entry) in sides.iter_mut().zip([change.old, change.new]) {
            if let Some(entry) = entry {
                index.add(&entry.in_index(&change.name)).map_err(failure)?;
            }
        }
    }
    let mut diff = |[old, new]: [git2::Index; 2], by_id: bool| {
        options.force_binary(by_id);
        let mut diff = objects.repo.diff_index_to_index(&old, &new, Some(&mut *options))?;
        diff.find_similar(Some(DiffFindOptions::new().renames(true).exact_match_only(by_id)))?;
        Ok(diff)
    };
    Ok([diff(small, false).map_err(failure)?, diff(large, true).map_err(failure)?])
}

/// libgit2 escapes every byte of a name that is not ASCII. This writes such names out, as git does
/// with `core.quotePath` off.
fn with_readable_names(header: &[u8], delta: &DiffDelta) -> String {
    let mut header = String::from_utf8_lossy(header).into_owned();
    let names = [delta.old_file().path_bytes(), delta.new_file().path_bytes()];
    for name in names.into_iter().flatten().filter_map(|name| str::from_utf8(name).ok()) {
        if name.is_ascii() || name.contains(|c: char| c.is_control() || c == '"' || c == '\\') {
            continue;
        }
        for prefix in ["a/", "b/", ""] {
            let readable = format!("{prefix}{name}");
            header = header.replace(&quoted(readable.as_ref()), &readable);
        }
    }
    header
}
