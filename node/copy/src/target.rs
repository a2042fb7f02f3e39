//! Where the receiver puts each entry.
//!
//! The sender is not trusted. Its names are taken one at a time, each is opened within the folder before it, and no
//! link is followed. So nothing that it says, and no link that it has sent, leads out of the target.

use std::{
    path::{Path, PathBuf},
    rc::Rc,
};

use bedo_api::{Code, Error};
use bedo_proto::copy::{Entry, Kind};
use bedo_sys::{files, folder::Folder};

use crate::{Result, Site, fits, misbehaved, partial};

pub struct Target<'a> {
    site: &'a Site,
    names: &'a [String],
    recursive: bool,
    /// The folder that gets the sources.
    root: Rc<Folder>,
    root_path: PathBuf,
    renaming: Option<Renaming>,
    /// Entries come in order, so most are in the same folder as the one before.
    last: Option<(PathBuf, Rc<Folder>)>,
}

/// The target is no folder to copy into, but the new name of the only source.
struct Renaming {
    name: PathBuf,
    /// The source that has taken the name. A wildcard must not match a second.
    taken_by: Option<Vec<u8>>,
}

/// The place of one entry.
#[derive(Clone)]
pub struct Spot {
    pub folder: Rc<Folder>,
    pub name: PathBuf,
    /// For errors.
    pub path: PathBuf,
}

impl<'a> Target<'a> {
    pub fn open(
        site: &'a Site,
        names: &'a [String],
        target: &str,
        recursive: bool,
    ) -> std::result::Result<Self, Error> {
        let mut path = site.resolve(target);
        let is_unfinished = path.join(marker(names)).exists();
        let mut renaming = None;
        if !path.is_dir() || is_unfinished {
            if is_unfinished {
                path = path.canonicalize().map_err(|error| site.cannot("open", &path, &error))?;
            } else if let Ok(other) = path.read_link() {
                let message = format!("{} is a link to {}", site.name(&path), other.display());
                return Err(Error::new(
                    Code::Conflict,
                    message,
                    "name what it leads to, or remove the link first",
                ));
            }
            let is_a_name = names.len() == 1 && (is_unfinished || !target.ends_with('/'));
            let name =
                path.file_name().filter(|_| is_a_name).ok_or_else(|| no_folder(site, &path))?;
            renaming = Some(Renaming { name: name.into(), taken_by: None });
            path.pop();
        }
        let root = Folder::open(&path.join("."))
            .map_err(|error| site.cannot("open the folder", &path, &error))?;
        Ok(Self {
            site,
            names,
            recursive,
            root: root.into(),
            root_path: path,
            renaming,
            last: None,
        })
    }

    /// The name of the file that marks a new folder as an unfinished copy, if `entry` is that folder. Without the
    /// mark, the next attempt would take the folder for one to copy into.
    pub fn marker_for(&self, entry: &Entry) -> Option<PathBuf> {
        (self.renaming.is_some() && entry.path.len() == 1).then(|| marker(self.names))
    }

    /// `None` for the folder whose contents are copied into the target, which stays as it is.
    pub fn locate(&mut self, entry: &Entry) -> Result<Option<Spot>> {
        let (first, below) =
            entry.path.split_first().ok_or_else(|| misbehaved("a file with no name"))?;
        let is_allowed = match entry.kind {
            Kind::File { .. } if below.is_empty() => !first.is_empty(),
            Kind::Link { .. } if below.is_empty() => false,
            _ => self.recursive,
        };
        if !is_allowed || !self.names.get(entry.source).is_some_and(|name| fits(name, first)) {
            return Err(misbehaved("a file that was not asked for"));
        }
        let mut inner = match &mut self.renaming {
            Some(Renaming { name, taken_by }) => {
                if *taken_by.get_or_insert_with(|| first.to_vec()) != **first {
                    return Err(no_folder(self.site, &self.root_path.join(name)).into());
                }
                name.clone()
            }
            None if first.is_empty() => PathBuf::new(),
            None => single_name(first)?.to_owned(),
        };
        for name in below {
            inner.push(single_name(name)?);
        }
        let Some((parent, name)) = inner.parent().zip(inner.file_name()) else { return Ok(None) };
        Ok(Some(Spot {
            folder: self.enter(parent)?,
            name: name.into(),
            path: self.root_path.join(&inner),
        }))
    }

    fn enter(&mut self, inner: &Path) -> Result<Rc<Folder>> {
        if let Some((_, folder)) = self.last.as_ref().filter(|(path, _)| path == inner) {
            return Ok(folder.clone());
        }
        let mut folder = self.root.clone();
        for name in inner {
            let failed =
                |error| self.site.cannot("open the folder", &self.root_path.join(inner), &error);
            folder = folder.enter(name.as_ref()).map_err(failed)?.into();
        }
        self.last = Some((inner.to_owned(), folder.clone()));
        Ok(folder)
    }
}

/// The folder that a recursive copy makes first, because `target` ends in a slash and is missing. The sources go into
/// it, so that a second run of the command does what the first did.
pub fn folder_to_make(site: &Site, target: &str, recursive: bool) -> Option<PathBuf> {
    Some(site.resolve(target)).filter(|path| recursive && target.ends_with('/') && !path.exists())
}

fn marker(names: &[String]) -> PathBuf {
    // No file has a slash in its name, so this is the name of no partial file.
    partial::name_for(format!("/{}", names.join("/")).as_ref())
}

fn single_name(bytes: &[u8]) -> Result<&Path> {
    let name = files::path_from_bytes(bytes);
    if name.file_name() == Some(name.as_os_str()) {
        Ok(name)
    } else {
        Err(misbehaved("a name that leads out of its folder"))
    }
}

fn no_folder(site: &Site, path: &Path) -> Error {
    let message = format!("{} is no folder to copy into", site.name(path));
    Error::new(
        Code::NotFound,
        message,
        format!("create it on {} first, or name another", site.machine),
    )
}
