//! A skill's files as one value: read from a folder or a repository, merged, and written.

use std::{
    collections::BTreeSet,
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use bedo_api::{Code, Error, Result, listing};
use bedo_proto::{
    Name,
    code::InnerPath,
    mask,
    skill::{Bundle, File, MAX_BYTES, MAX_DESCRIPTION, MAX_FILES},
};
use bedo_sys::files;

use crate::git;

const MAIN: &str = "SKILL.md";

fn too_large() -> Error {
    Error::new(
        Code::TooLarge,
        format!("a skill holds at most {MAX_FILES} files and {} MiB", MAX_BYTES >> 20),
        "name its own folder with --path",
    )
}

/// The start of a folder's `SKILL.md`.
pub fn read_start(folder: &Path) -> Option<Vec<u8>> {
    let (path, mut bytes) = (Some(folder.join(MAIN)).filter(|path| path.is_file())?, Vec::new());
    fs::File::open(path).ok()?.take(16 << 10).read_to_end(&mut bytes).ok().map(|_| bytes)
}

/// One value of the front matter, on one line.
pub fn heading(start: &[u8], key: &str) -> Option<String> {
    let text =
        files::decode_text(start).unwrap_or_else(|_| String::from_utf8_lossy(start).into_owned());
    let mut lines =
        text.strip_prefix("---")?.lines().skip(1).take_while(|line| line.trim_end() != "---");
    let first = lines
        .find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?
        .trim()
        .trim_start_matches(['>', '|', '-']);
    let parts = [first].into_iter().chain(lines.take_while(|line| line.starts_with(' ')));
    let value = parts.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
    let value = mask::text(value.trim_matches(['"', '\''])).0;
    Some(value[..value.floor_char_boundary(MAX_DESCRIPTION)].to_owned())
}

/// Reads a skill's folder. Symlinks are skipped, since they could lead anywhere.
pub fn read(folder: &Path) -> Result<Bundle> {
    let (mut found, mut size) = (Vec::new(), 0);
    files::walk(&folder.join(""), &mut |path, meta| {
        let inner = path
            .strip_prefix(folder)
            .ok()
            .and_then(|inner| inner.to_str()?.parse::<InnerPath>().ok());
        if let Some(inner) = inner.filter(|_| meta.is_file()) {
            size += meta.len();
            found.push(inner);
        }
        !path.ends_with(".git") && found.len() <= MAX_FILES
    });
    if size > MAX_BYTES as u64 || found.len() > MAX_FILES {
        return Err(too_large());
    }
    let load = |inner: InnerPath| read_file(&folder.join(inner.as_str())).map(|file| (inner, file));
    found.into_iter().map(load).collect::<Result<_>>().map(Bundle)
}

pub fn read_file(path: &Path) -> Result<File> {
    let read = path.metadata().and_then(|meta| {
        Ok(File { executable: files::is_executable(&meta), bytes: fs::read(path)?.into() })
    });
    read.map_err(|error| Error::io("read", path, &error))
}

pub fn write_file(path: &Path, file: &File) -> io::Result<()> {
    files::create_private_dir(path.parent().unwrap_or(path))?;
    files::write_durably(path, &file.bytes)?;
    files::set_mode(path, if file.executable { 0o700 } else { 0o600 })
}

/// Writes `bundle` to `folder`. A new folder appears atomically. An existing folder keeps its
/// symlinks and `.git`, which no bundle holds.
pub fn write(bundle: &Bundle, folder: &Path) -> Result<()> {
    if bundle.0.len() > MAX_FILES
        || bundle.0.values().map(|file| file.bytes.len()).sum::<usize>() > MAX_BYTES
    {
        return Err(too_large());
    }
    if !bundle.0.keys().any(|path| path.as_str() == MAIN) {
        return Err(Error::invalid(
            format!("the skill has no {MAIN} that is a plain file"),
            "add one",
        ));
    }
    let failed = |error| Error::io("write", folder, &error);
    let shelf = folder.parent().unwrap_or(folder);
    let draft = files::create_private_dir(shelf)
        .and_then(|()| tempfile::tempdir_in(shelf))
        .map_err(failed)?;
    let (is_new, old) = (!folder.exists(), read(folder)?);
    let target = if is_new { draft.path() } else { folder };
    let changed: Vec<_> =
        bundle.0.iter().filter(|(inner, file)| old.0.get(inner) != Some(file)).collect();
    if let Some(link) = changed
        .iter()
        .find_map(|(inner, _)| files::link_on_the_way(target, inner.as_str().as_ref()))
    {
        return Err(Error::new(
            Code::Conflict,
            format!("{} is a link, and nothing is written through one", link.display()),
            "nothing was changed; move it away",
        ));
    }
    let apply = || -> io::Result<()> {
        old.0
            .keys()
            .filter(|inner| !bundle.0.contains_key(inner))
            .try_for_each(|inner| fs::remove_file(target.join(inner.as_str())))?;
        changed
            .iter()
            .try_for_each(|(inner, file)| write_file(&target.join(inner.as_str()), file))?;
        if is_new {
            fs::rename(target, folder).and_then(|()| files::sync_entry(folder))
        } else {
            Ok(())
        }
    };
    apply().map_err(failed)
}

/// Clones a repository, and returns the skill in it and the skill's name. Without `path`, the skill
/// must be at the top or be the only one.
pub fn fetch(url: &str, path: Option<&InnerPath>) -> Result<(Bundle, Option<Name>)> {
    let clone =
        tempfile::tempdir().map_err(|error| Error::io("use", &std::env::temp_dir(), &error))?;
    git::clone(url, clone.path())?;
    let mut found: Vec<PathBuf> = Vec::new();
    files::walk(clone.path(), &mut |folder, meta| {
        let is_skill = meta.is_dir() && folder.join(MAIN).is_file();
        found.extend(
            folder.strip_prefix(clone.path()).ok().filter(|_| is_skill).map(Path::to_owned),
        );
        !folder.ends_with(".git")
    });
    let known = listing(found.iter().map(|folder| folder.display()));
    let at_top = found.first().is_some_and(|folder| folder == "");
    found.retain(|folder| path.map_or(!at_top || folder == "", |path| folder == path.as_str()));
    let missing = || {
        Error::new(
            Code::NotFound,
            format!("that folder of the repository has no {MAIN}"),
            format!("the folders with one are: {known}"),
        )
    };
    let inner = bedo_api::only(url, found, |folder| folder.display().to_string(), missing)?;
    let folder = clone.path().join(&inner);
    let own_name = read_start(&folder).and_then(|start| heading(&start, "name")?.parse().ok());
    let folder_name = || {
        Path::new(url.trim_end_matches('/').trim_end_matches(".git"))
            .join(&inner)
            .file_name()?
            .to_str()?
            .parse()
            .ok()
    };
    Ok((read(&folder)?, own_name.or_else(folder_name)))
}

pub fn merge(base: &Bundle, ours: &Bundle, theirs: &Bundle) -> Result<Bundle> {
    let (mut merged, mut conflicts) = (Bundle::default(), Vec::new());
    for path in ours.0.keys().chain(theirs.0.keys()).collect::<BTreeSet<_>>() {
        let file = match [base, ours, theirs].map(|side| side.0.get(path)) {
            [base, ours, theirs] if ours == base => Some(theirs.cloned()),
            [base, ours, theirs] if theirs == base || theirs == ours => Some(ours.cloned()),
            [Some(base), Some(ours), Some(theirs)] => {
                let executable = if ours.executable == base.executable {
                    theirs.executable
                } else {
                    ours.executable
                };
                git::merge::texts(&base.bytes, &ours.bytes, &theirs.bytes)?
                    .map(|bytes| Some(File { executable, bytes: bytes.into() }))
            }
            _ => None,
        };
        match file {
            Some(file) => merged.0.extend(file.map(|file| (path.clone(), file))),
            None => conflicts.push(path),
        }
    }
    if conflicts.is_empty() {
        Ok(merged)
    } else {
        Err(Error::new(
            Code::Conflict,
            format!(
                "the original's changes are in conflict with this skill's in {}",
                listing(conflicts)
            ),
            "nothing was changed; install the original under another name, \
             and make those lines agree",
        ))
    }
}
