//! Finding what the sender has to offer.

use std::{
    collections::BTreeSet,
    fs::{self, Metadata},
    io,
    path::{Path, PathBuf},
};

use bedo_api::{Code, Error};
use bedo_proto::copy::{Entry, Kind, name_of};
use bedo_sys::files::{self, Inode};
use serde_bytes::ByteBuf;

use crate::{Result, Site, fits, has_wildcard, partial};

/// A file or folder that a source names. If that is a link, it stands for what it leads to.
pub struct Root {
    source: usize,
    name: ByteBuf,
    path: PathBuf,
    meta: Metadata,
}

pub enum Found {
    Entry(Entry),
    /// A socket, a pipe or a device.
    Special,
    Unreadable(io::Error),
}

pub fn roots(
    site: &Site,
    sources: &[String],
    recursive: bool,
) -> std::result::Result<Vec<Root>, Error> {
    let (mut roots, mut names) = (Vec::new(), BTreeSet::new());
    for (source, text) in sources.iter().enumerate() {
        for (name, path) in matches(site.resolve(text), name_of(text)) {
            let meta = fs::metadata(&path).map_err(|error| missing(site, text, &path, &error))?;
            if meta.is_dir() && !recursive {
                let hint = "add -r to copy it with all that is in it";
                return Err(Error::invalid(format!("{} is a folder", site.name(&path)), hint));
            }
            if !meta.is_dir() && !meta.is_file() {
                let message = format!("{} is no plain file", site.name(&path));
                return Err(Error::new(
                    Code::InvalidInput,
                    message,
                    "`bedo exec` can pass its bytes through",
                ));
            }
            if !name.is_empty() && !names.insert(name.clone()) {
                let message = format!("{} has the same name as another source", site.name(&path));
                return Err(Error::invalid(message, "copy them to different targets"));
            }
            roots.push(Root { source, name, path, meta });
        }
    }
    Ok(roots)
}

fn missing(site: &Site, source: &str, path: &Path, cause: &io::Error) -> Error {
    let error = site.cannot("read", path, cause);
    if error.code == Code::NotFound && source.contains(['*', '?', '[', '{']) {
        let hint = format!("{}; the only wildcards are * and ?, in a path's last part", error.hint);
        return error.with_hint(hint);
    }
    error
}

/// What `path` stands for. That is itself, unless it does not exist and its last part `name` has a wildcard.
fn matches(path: PathBuf, name: &str) -> Vec<(ByteBuf, PathBuf)> {
    let mut found = Vec::new();
    if has_wildcard(name) && path.symlink_metadata().is_err() {
        found.extend(
            files::children(files::folder_of(&path))
                .into_iter()
                .map(|path| (last_name(&path), path)),
        );
        found.retain(|(child, _)| fits(name, child));
    }
    if found.is_empty() { vec![(ByteBuf::from(name), path)] } else { found }
}

fn last_name(path: &Path) -> ByteBuf {
    ByteBuf::from(files::path_bytes(path.file_name().unwrap_or_default().as_ref()))
}

pub type Visit<'a> = dyn FnMut(&Path, Found) -> Result<()> + 'a;

impl Root {
    /// Visits all that is below it in order, and each folder both before and after what is in it.
    pub fn walk(&self, visit: &mut Visit) -> Result<()> {
        self.descend(&self.path, vec![self.name.clone()], &self.meta, visit)
    }

    fn descend(
        &self,
        path: &Path,
        names: Vec<ByteBuf>,
        meta: &Metadata,
        visit: &mut Visit,
    ) -> Result<()> {
        let (seconds, nanoseconds) = Inode::of(meta).modified;
        let entry = |kind| {
            let (mode, modified) = (files::mode(meta), (seconds, nanoseconds as u32));
            Found::Entry(Entry { source: self.source, path: names.clone(), kind, mode, modified })
        };
        if meta.is_file() {
            return visit(path, entry(Kind::File { size: meta.len() }));
        }
        if meta.is_symlink() {
            let link = |target: PathBuf| {
                entry(Kind::Link { target: ByteBuf::from(files::path_bytes(&target)) })
            };
            return visit(path, fs::read_link(path).map_or_else(Found::Unreadable, link));
        }
        if !meta.is_dir() {
            return visit(path, Found::Special);
        }
        let listed = fs::read_dir(path)
            .and_then(|all| all.map(|it| Ok(it?.file_name())).collect::<io::Result<Vec<_>>>());
        let mut children = match listed {
            Ok(children) => children,
            Err(error) => return visit(path, Found::Unreadable(error)),
        };
        children.retain(|name| !name.as_encoded_bytes().starts_with(partial::PREFIX.as_bytes()));
        children.sort();
        visit(path, entry(Kind::Folder))?;
        for child in children.into_iter().map(|name| path.join(name)) {
            match child.symlink_metadata() {
                Ok(meta) => {
                    self.descend(&child, [&names[..], &[last_name(&child)]].concat(), &meta, visit)?
                }
                Err(error) => visit(&child, Found::Unreadable(error))?,
            }
        }
        visit(path, entry(Kind::FolderEnd))
    }
}
