//! The files that a task's globs name.

use std::{
    collections::BTreeSet,
    fs::{self, Metadata},
    path::{Path, PathBuf},
};

use bedo_api::{Error, Result};
use bedo_proto::code::{Artifact, InnerPath, MAX_ARTIFACTS, Outputs};
use bedo_sys::files::{self, Inode};
use glob::{MatchOptions, Pattern};
use serde::{Deserialize, Serialize};

use super::{MAX_NAMED, blob, failed, some_of, task_folder::TaskFolder, too_large};
use crate::sandbox::Sight;

/// In a task folder's `notes`: the files that its globs named before the work began.
const EARLIER: &str = "earlier-artifacts.json";

/// Identifies one version of a file. Any write to the file, or its replacement, changes the stamp.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Stamp {
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

impl Stamp {
    fn of(meta: &Metadata) -> Self {
        let inode = Inode::of(meta);
        Self { inode: inode.number, size: meta.len(), changed: inode.changed }
    }
}

pub fn pattern(glob: &InnerPath) -> Result<Pattern> {
    Pattern::new(glob.as_str()).map_err(|error| {
        Error::invalid(
            format!("--artifact {glob}: {}", error.msg),
            "write it like dist/*.zip or 'target/**/*.xml'",
        )
    })
}

/// Whether `pattern` matches `path`, or a folder that contains it.
pub fn names(pattern: &Pattern, path: &Path) -> bool {
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    path.ancestors().any(|part| part != "" && pattern.matches_path_with(part, options))
}

/// The files in `folder` that `glob` matches, up to `MAX_ARTIFACTS + 1`. Links are not followed.
pub(super) fn find(
    sight: &Sight,
    folder: &Path,
    glob: &InnerPath,
) -> Result<Vec<(PathBuf, Metadata)>> {
    let (pattern, mut found) = (pattern(glob)?, Vec::new());
    let folder = &folder.canonicalize().unwrap_or(folder.to_owned());
    let fixed: PathBuf =
        glob.as_str().split('/').take_while(|part| !part.contains(['*', '?', '['])).collect();
    files::walk(folder, &mut |path, meta| {
        let inner = path.strip_prefix(folder).unwrap_or(path);
        let is_named = names(&pattern, inner) || (meta.is_symlink() && fixed.starts_with(inner));
        if !meta.is_dir() && is_named && sight.shows(path) && found.len() <= MAX_ARTIFACTS {
            found.push((inner.to_owned(), meta.clone()));
        }
        !inner.ends_with(".git") && (inner.starts_with(&fixed) || fixed.starts_with(inner))
    });
    Ok(found)
}

/// Keeps the artifacts that fit within `limit` together, choosing the smallest first but keeping
/// their order. Also returns a message that names any that were left out.
pub fn within<T>(
    mut artifacts: Vec<T>,
    limit: u64,
    describe: impl Fn(&T) -> (u64, &InnerPath),
) -> (Vec<T>, Option<String>) {
    let mut by_size: Vec<(u64, &InnerPath)> = artifacts.iter().map(&describe).collect();
    by_size.sort();
    let (mut room, mut left_out) = (limit, BTreeSet::new());
    for (size, path) in by_size {
        match room.checked_sub(size) {
            Some(rest) => room = rest,
            None => _ = left_out.insert(path.clone()),
        }
    }
    artifacts.retain(|artifact| !left_out.contains(describe(artifact).1));
    let why = (!left_out.is_empty()).then(|| {
        let names = some_of(left_out.iter().map(InnerPath::as_str));
        too_large(&format!("left out {names}, with which the artifacts are"), limit).in_words()
    });
    (artifacts, why)
}

/// Records what is there before the work begins, such as an earlier task's ignored files.
pub(super) fn note_earlier(task: &TaskFolder) -> Result<()> {
    let found = task
        .artifacts
        .iter()
        .flat_map(|glob| find(&task.sandbox.sight(), &task.folder, glob))
        .flatten();
    let stamps: BTreeSet<Stamp> = found.map(|(_, meta)| Stamp::of(&meta)).collect();
    if stamps.is_empty() {
        return Ok(());
    }
    let bytes = serde_json::to_vec(&stamps)?;
    files::create_private_dir(&task.notes)
        .and_then(|()| files::write_durably(&task.notes.join(EARLIER), &bytes))
        .map_err(failed("write to", &task.notes))
}

/// Copies the files that the task's globs match to its blobs. A file that fails is reported,
/// and does not stop the others.
pub(super) fn gather(task: &TaskFolder, outputs: &mut Outputs) {
    let (chosen, why) =
        within(choose(task, outputs), task.limit, |(path, meta)| (meta.len(), path));
    if let Some(why) = why {
        outputs.fall_short(why);
    }
    let noted = fs::read(task.notes.join(EARLIER)).unwrap_or_default();
    let earlier: BTreeSet<Stamp> = serde_json::from_slice(&noted).unwrap_or_default();
    let (mut stale, mut failures, sight) = (Vec::new(), Vec::new(), task.sandbox.sight());
    for (path, meta) in chosen {
        let whole = task.folder.join(path.as_str());
        let kept = sight
            .open(&whole)
            .map_err(failed("read", path.as_str().as_ref()))
            .and_then(|file| blob::keep(file, &task.blobs, task.limit, "it is"));
        match kept {
            Ok(blob) => {
                stale.extend(earlier.contains(&Stamp::of(&meta)).then(|| path.clone()));
                let (size, sha256) = (blob.size, blob.sha256);
                let executable = files::is_executable(&meta);
                outputs.artifacts.push(Artifact { path, size, sha256, executable });
            }
            Err(error) => failures.push((path, error)),
        }
    }
    note_failures(&failures, outputs);
    let unwritten =
        |path| format!("this task did not write the artifact {path}: it was there before");
    outputs.warnings.extend(stale.iter().take(MAX_NAMED).map(unwritten));
    if stale.len() > MAX_NAMED {
        let more = stale.len() - MAX_NAMED;
        outputs.warnings.push(format!("this task did not write {more} more of its artifacts"));
    }
}

/// Names the artifacts that could not be copied, with the first one's reason.
pub fn note_failures(failures: &[(InnerPath, Error)], outputs: &mut Outputs) {
    if let Some((_, error)) = failures.first() {
        let names = some_of(failures.iter().map(|(path, _)| path.as_str()));
        outputs.fall_short(format!("left out {names}: {}", error.in_words()));
    }
}

/// The plain files that the task's globs name, each once.
fn choose(task: &TaskFolder, outputs: &mut Outputs) -> Vec<(InnerPath, Metadata)> {
    let (mut chosen, mut odd) = (Vec::<(InnerPath, Metadata)>::new(), Vec::new());
    for glob in &task.artifacts {
        let found = match find(&task.sandbox.sight(), &task.folder, glob) {
            Ok(found) => found,
            Err(error) => {
                outputs.fall_short(error.in_words());
                continue;
            }
        };
        if found.is_empty() {
            outputs.warnings.push(format!("no file matches --artifact {glob}"));
        }
        for (inner, meta) in found {
            match inner.to_str().and_then(|path| path.parse().ok()).filter(|_| meta.is_file()) {
                None => odd.push(inner),
                Some(path) if chosen.iter().any(|(known, _)| *known == path) => {}
                Some(path) if chosen.len() == MAX_ARTIFACTS => {
                    outputs.fall_short(format!(
                        "a task has at most {MAX_ARTIFACTS} artifacts, so {path} and all after it \
                         in --artifact {glob} are left out; let the work pack them into an archive"
                    ));
                    break;
                }
                Some(path) => chosen.push((path, meta)),
            }
        }
    }
    outputs.warnings.extend(odd.iter().take(MAX_NAMED).map(|path| {
        format!("{} is left out: it is no plain file with a plain name", path.display())
    }));
    chosen
}
