//! Which results a checkout has taken in, so that a later round is merged from there.

use std::{collections::BTreeSet, fs};

use bedo_api::Result;
use bedo_proto::code::Oid;
use bedo_sys::files;

use super::{change::find, failed, objects::Objects, source::Opened};

const MAX_KEPT: usize = 1024;
/// How many of them a merge looks at. Each costs a short walk of commits.
const MAX_LATEST: usize = 32;

/// The raw commits that were applied to the checkout, the latest first.
pub fn all(opened: &Opened) -> Vec<Oid> {
    let list = fs::read_to_string(opened.own_file("applied")).unwrap_or_default();
    list.lines().filter_map(|id| id.to_owned().try_into().ok()).collect()
}

pub fn latest(opened: &Opened) -> Vec<Oid> {
    all(opened).into_iter().take(MAX_LATEST).collect()
}

pub fn note(opened: &Opened, tip: &Oid) -> Result<()> {
    let earlier = all(opened).into_iter().filter(|it| it != tip).take(MAX_KEPT);
    let lines: String =
        [tip.clone()].into_iter().chain(earlier).map(|id| format!("{id}\n")).collect();
    let path = opened.own_file("applied");
    files::write_durably(&path, lines.as_bytes()).map_err(failed("write", &path))
}

/// How much of the changes from `snapshot` to `tip` the tree `files` has had: up to the commit that
/// this gives. A result whose files are all as in the snapshot again was undone, and does not count.
pub fn reached(
    objects: &Objects,
    applied: &[Oid],
    snapshot: &Oid,
    tip: &Oid,
    files: &Oid,
) -> Result<Oid> {
    let edited =
        BTreeSet::from_iter(objects.changes(Some(snapshot), files)?.into_iter().map(|it| it.name));
    for result in applied.iter().take(MAX_LATEST).filter(|it| objects.leads_to(snapshot, it)) {
        let reached = match result {
            _ if objects.leads_to(result, tip) => result,
            _ if objects.leads_to(tip, result) => tip,
            _ => continue,
        };
        if objects.changes(Some(snapshot), result)?.iter().any(|it| edited.contains(&it.name)) {
            return Ok(reached.clone());
        }
    }
    Ok(snapshot.clone())
}

/// The tree of `tip` without the changes that the user has undone. A change counts as undone if its
/// file is the same in `files` as in `snapshot`.
pub fn without_undone(objects: &Objects, snapshot: &Oid, tip: &Oid, files: &Oid) -> Result<Oid> {
    let edited = objects.changes(Some(snapshot), files)?;
    let changes = objects.changes(Some(snapshot), tip)?;
    let undone = changes.iter().filter(|change| find(&edited, &change.name).is_none());
    objects.edit(Some(tip), &Vec::from_iter(undone.map(|change| (&change.name[..], change.old))))
}
