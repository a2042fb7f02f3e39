//! The files that a task's globs name.

use std::{
    fs::File,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use bedo_proto::code::{Artifact, InnerPath, MAX_ARTIFACTS, Returns};
use glob::{MatchOptions, Pattern};

use super::{failed, parcel, too_large};
use crate::{
    api::{Code, Error, Result},
    sys::files,
};

const MAX_WARNINGS: usize = 20;

pub fn pattern(glob: &InnerPath) -> Result<Pattern> {
    Pattern::new(glob.as_str()).map_err(|error| {
        Error::invalid(
            format!("--artifact {glob}: {}", error.msg),
            "write it like dist/*.zip or 'target/**/*.xml'",
        )
    })
}

/// A glob that names a folder names all in it.
pub fn names(pattern: &Pattern, path: &Path) -> bool {
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    path.ancestors().any(|part| part != "" && pattern.matches_path_with(part, options))
}

/// Copies what `globs` name in `folder` to `parcels`. It follows no link.
pub fn gather(
    folder: &Path,
    globs: &[InnerPath],
    parcels: &Path,
    limit: u64,
    returns: &mut Returns,
) -> Result<()> {
    let (mut artifacts, mut total) = (Vec::<Artifact>::new(), 0);
    for glob in globs {
        let (pattern, mut found) = (pattern(glob)?, Vec::new());
        let fixed: PathBuf =
            glob.as_str().split('/').take_while(|part| !part.contains(['*', '?', '['])).collect();
        files::walk(folder, &mut |path, meta| {
            let inner = path.strip_prefix(folder).unwrap_or(path);
            let is_named =
                names(&pattern, inner) || (meta.is_symlink() && fixed.starts_with(inner));
            if !meta.is_dir() && is_named && found.len() <= MAX_ARTIFACTS {
                found.push((inner.to_owned(), meta.clone()));
            }
            !inner.ends_with(".git") && (inner.starts_with(&fixed) || fixed.starts_with(inner))
        });
        if found.is_empty() {
            returns.warnings.push(format!("no file matches --artifact {glob}"));
        }
        for (inner, meta) in found {
            let path = inner
                .to_str()
                .and_then(|path| path.parse::<InnerPath>().ok())
                .filter(|_| meta.is_file());
            let Some(path) = path else {
                if returns.warnings.len() < MAX_WARNINGS {
                    returns.warnings.push(format!(
                        "{} is left out: it is no plain file with a plain name",
                        inner.display()
                    ));
                }
                continue;
            };
            if artifacts.iter().any(|known| known.path == path) {
                continue;
            }
            total += meta.len();
            if total > limit {
                return Err(too_large("the artifacts are", limit));
            }
            if artifacts.len() == MAX_ARTIFACTS {
                return Err(Error::new(
                    Code::LimitReached,
                    format!("more than {MAX_ARTIFACTS} files match --artifact"),
                    "let the work pack them into an archive",
                ));
            }
            let whole = folder.join(inner);
            let parcel = parcel::keep(
                File::open(&whole).map_err(failed("read", &whole))?,
                parcels,
                limit,
                "the artifacts are",
            )?;
            artifacts.push(Artifact {
                path,
                size: parcel.size,
                sha256: parcel.sha256,
                executable: meta.permissions().mode() & 0o100 != 0,
            });
        }
    }
    returns.artifacts = artifacts;
    Ok(())
}
