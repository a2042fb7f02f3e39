//! The end that gets the files.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
};

use bedo_api::{Code, Error, text};
use bedo_proto::copy::{Entry, FromReceiver, FromSender, Held, Kind, MAX_BATCH};
use bedo_sys::{files, folder::set_attributes};
use blake3::Hasher;

use crate::{
    Failure, Link, Result, Site, misbehaved, partial,
    target::{Spot, Target},
};

struct Receiver<'a, 'b> {
    site: &'a Site,
    link: &'a mut Link<'b>,
    target: Target<'a>,
    /// The new folder that is marked as unfinished until the very end, and the name of its mark.
    marked: Option<(Entry, PathBuf)>,
}

pub fn run<'a>(site: &'a Site, target: Target<'a>, link: &'a mut Link) -> Result<()> {
    let mut receiver = Receiver { site, link, target, marked: None };
    loop {
        match receiver.link.hear_sender()? {
            FromSender::Batch(entries) if entries.len() <= MAX_BATCH => {
                receiver.take_batch(&entries)?
            }
            FromSender::Done(_) => break,
            _ => return Err(out_of_turn()),
        }
    }
    if let Some((entry, marker)) = receiver.marked.take() {
        receiver.close_folder(&entry, Some(&marker))?;
    }
    // The copy is complete, whether or not the sender hears so.
    receiver.link.tell_sender(&FromReceiver::Done).ok();
    Ok(())
}

fn out_of_turn() -> Failure {
    misbehaved("a part of the copy out of turn")
}

impl Receiver<'_, '_> {
    fn take_batch(&mut self, entries: &[Entry]) -> Result<()> {
        let mut held = Vec::new();
        for entry in entries {
            let Some(spot) = self.target.locate(entry)? else { continue };
            self.require_room_for(&entry.kind, &spot)?;
            let prepared = match &entry.kind {
                Kind::File { size } => survey(&spot, *size).map(|found| held.push(found)),
                Kind::Link { target } => place_link(&spot, files::path_from_bytes(target), entry),
                Kind::Folder => open_folder(&spot, entry, self.target.marker_for(entry)),
                Kind::FolderEnd => Ok(()),
            };
            prepared.map_err(|error| self.site.cannot("write", &spot.path, &error))?;
        }
        self.link.tell_sender(&FromReceiver::Has(held))?;
        for entry in entries {
            match (&entry.kind, self.target.marker_for(entry)) {
                (Kind::File { size }, _) => self.take_file(entry, *size)?,
                (Kind::FolderEnd, Some(marker)) => self.marked = Some((entry.clone(), marker)),
                (Kind::FolderEnd, None) => self.close_folder(entry, None)?,
                (Kind::Folder | Kind::Link { .. }, _) => {}
            }
        }
        Ok(())
    }

    /// A folder never takes the place of a file, nor a file that of a folder or a device.
    fn require_room_for(&self, kind: &Kind, spot: &Spot) -> Result<()> {
        let present = spot
            .folder
            .look_at(&spot.name)
            .map_err(|error| self.site.cannot("write", &spot.path, &error))?;
        let obstacle = match (kind, present) {
            (Kind::Folder, Some(present)) if present.is_symlink() => {
                "is a link, and a folder of that name was to be copied there"
            }
            (Kind::Folder, Some(present)) if !present.is_dir() => {
                "is no folder, and a folder of that name was to be copied there"
            }
            (Kind::Folder | Kind::FolderEnd, _) | (_, None) => return Ok(()),
            (_, Some(present)) if present.is_dir() => {
                "is a folder, and a file of that name was to be copied there"
            }
            (_, Some(present)) if !present.is_file() && !present.is_symlink() => "is no plain file",
            _ => return Ok(()),
        };
        let hint = format!("move it away on {}, or name another target", self.site.machine);
        Err(Error::new(Code::Conflict, format!("{} {obstacle}", self.site.name(&spot.path)), hint)
            .into())
    }

    fn close_folder(&mut self, entry: &Entry, marker: Option<&Path>) -> Result<()> {
        let Some(spot) = self.target.locate(entry)? else { return Ok(()) };
        let failed = |error| self.site.cannot("write", &spot.path, &error);
        let folder = spot.folder.enter(&spot.name).map_err(failed)?;
        marker.map_or(Ok(()), |marker| folder.remove_file(marker)).map_err(failed)?;
        // Another user's folder, and a file system without modes, refuse this.
        set_attributes(&folder, entry.mode, entry.modified).ok();
        Ok(())
    }

    fn take_file(&mut self, entry: &Entry, size: u64) -> Result<()> {
        let spot = self.target.locate(entry)?.ok_or_else(out_of_turn)?;
        let draft = partial::name_for(&spot.name);
        match self.link.hear_sender()? {
            FromSender::Unreadable => Ok(()),
            FromSender::Same(_) => {
                spot.folder
                    .read_file(&spot.name)
                    .and_then(|file| set_attributes(file, entry.mode, entry.modified))
                    .ok();
                spot.folder.remove_file(&draft).ok();
                Ok(())
            }
            FromSender::Start(offset) if offset <= size => {
                self.require_space(&spot, size - offset)?;
                let failed = |error| self.site.cannot("write", &spot.path, &error);
                let mut file = partial::lock(&spot.folder, &draft).map_err(failed)?;
                let written = self
                    .fill(&mut file, &spot, offset, size)
                    .and_then(|()| Ok(install(&file, &draft, &spot, entry).map_err(failed)?));
                // Only a broken link leaves something that is worth resuming.
                if let Err(Failure::Failed(_)) = written {
                    spot.folder.remove_file(&draft).ok();
                }
                written
            }
            _ => Err(out_of_turn()),
        }
    }

    fn require_space(&self, spot: &Spot, needed: u64) -> Result<()> {
        let Some(free) = spot.folder.free_space().filter(|free| *free < needed) else {
            return Ok(());
        };
        let cause = format!(
            "it needs {} more, and the disk has {} free",
            text::size(needed),
            text::size(free)
        );
        Err(self
            .site
            .cannot("write", &spot.path, &io::Error::new(io::ErrorKind::StorageFull, cause))
            .into())
    }

    /// Appends what the sender sends to the first `offset` bytes of `file`, and checks the hash of the whole.
    fn fill(&mut self, file: &mut File, spot: &Spot, offset: u64, size: u64) -> Result<()> {
        let failed = |error| self.site.cannot("write", &spot.path, &error);
        let mut hasher = file
            .set_len(offset)
            .and_then(|()| partial::hash_start(file, offset))
            .map_err(failed)?;
        loop {
            match self.link.hear_sender()? {
                FromSender::Data(bytes) if hasher.count() + bytes.len() as u64 <= size => {
                    file.write_all(&bytes).map_err(failed)?;
                    hasher.update(&bytes);
                }
                FromSender::Finish(hash)
                    if hasher.count() == size && hash == partial::sum(&hasher) =>
                {
                    return Ok(());
                }
                FromSender::Finish(_) => {
                    let message = format!(
                        "the copy of {} does not have the hash of its source",
                        self.site.name(&spot.path)
                    );
                    return Err(Error::new(
                        Code::Io,
                        message,
                        "the file was not replaced, so run the command again",
                    )
                    .into());
                }
                _ => return Err(out_of_turn()),
            }
        }
    }
}

/// What is there already of a file of `size` bytes.
fn survey(spot: &Spot, size: u64) -> io::Result<Held> {
    let hash_of = |name: &Path, fits: &dyn Fn(u64) -> bool| -> io::Result<Option<Hasher>> {
        let found = spot.folder.look_at(name)?.filter(|found| found.is_file() && fits(found.len()));
        // A file that cannot be read can still be replaced.
        Ok(found
            .and_then(|_| partial::hash_start(&mut spot.folder.read_file(name).ok()?, size).ok()))
    };
    let whole = hash_of(&spot.name, &|length| length == size)?;
    let partial = hash_of(&partial::name_for(&spot.name), &|length| length > 0)?;
    Ok(Held {
        whole: whole.as_ref().map(partial::sum),
        partial: partial.map(|it| (it.count(), partial::sum(&it))),
    })
}

fn install(file: &File, draft: &Path, spot: &Spot, entry: &Entry) -> io::Result<()> {
    set_attributes(file, entry.mode, entry.modified).ok();
    // After a power cut, a file that was replaced must hold either the old bytes or the new.
    if spot.folder.look_at(&spot.name)?.is_some() {
        file.sync_data()?;
    }
    spot.folder.rename(draft, &spot.name)
}

fn place_link(spot: &Spot, target: &Path, entry: &Entry) -> io::Result<()> {
    if spot.folder.link_target(&spot.name).ok().is_none_or(|present| present.as_os_str() != target)
    {
        let draft = partial::name_for(&spot.name);
        spot.folder.remove_file(&draft).ok();
        spot.folder.symlink(target, &draft)?;
        spot.folder.rename(&draft, &spot.name)?;
    }
    spot.folder.date_link(&spot.name, entry.modified).ok();
    Ok(())
}

/// Until its end, the folder lets its owner write. Others get no more than the source gives them.
fn open_folder(spot: &Spot, entry: &Entry, marker: Option<PathBuf>) -> io::Result<()> {
    spot.folder.create_dir_all(&spot.name)?;
    let folder = spot.folder.enter(&spot.name)?;
    set_attributes(&folder, entry.mode | 0o700, entry.modified).ok();
    marker.map_or(Ok(()), |marker| folder.edit_file(&marker).map(drop))
}
