//! The end that has the files.

use std::{
    fs::File,
    io::{self, Read, Seek},
    path::{Path, PathBuf},
};

use bedo_api::Error;
use bedo_proto::copy::{CHUNK, Entry, FromReceiver, FromSender, Held, Kind, MAX_BATCH, Omissions};
use blake3::Hasher;

use crate::{
    Link, Result, Site, misbehaved, partial,
    walk::{Found, Root},
};

/// How many of the files that are left out are named.
const MAX_NAMED: usize = 20;

struct Sender<'a, 'b> {
    site: &'a Site,
    link: &'a mut Link<'b>,
    batch: Vec<Entry>,
    /// The path and the size of each file in the batch.
    files: Vec<(PathBuf, u64)>,
    omissions: Omissions,
}

pub fn run(site: &Site, roots: &[Root], link: &mut Link) -> Result<()> {
    let (mut entries, mut files, mut bytes) = (0, 0, 0);
    for root in roots {
        root.walk(&mut |_, found| {
            entries += 1;
            if let Found::Entry(Entry { kind, .. }) = found {
                files += u64::from(matches!(kind, Kind::File { .. } | Kind::Link { .. }));
                bytes += if let Kind::File { size } = kind { size } else { 0 };
            }
            Ok(())
        })?;
    }
    link.tell_receiver(&FromSender::Begin { files, bytes })?;

    let mut sender = Sender {
        site,
        link,
        batch: Vec::new(),
        files: Vec::new(),
        omissions: Omissions::default(),
    };
    let mut room = 2 * entries + 8 * MAX_BATCH;
    for root in roots {
        root.walk(&mut |path, found| {
            let endless = || {
                Error::invalid(
                    format!("a folder on {} keeps growing while it is copied", site.machine),
                    "check that the target is not within the source",
                )
            };
            room = room.checked_sub(1).ok_or_else(endless)?;
            sender.add(path, found)
        })?;
    }
    sender.send_batch()?;
    let Sender { link, omissions, .. } = sender;
    link.tell_receiver(&FromSender::Done(omissions))?;
    match link.hear_receiver()? {
        FromReceiver::Done => Ok(()),
        FromReceiver::Has(_) => Err(misbehaved("an answer out of turn")),
    }
}

impl Sender<'_, '_> {
    fn add(&mut self, path: &Path, found: Found) -> Result<()> {
        match found {
            Found::Entry(entry) => {
                if let Kind::File { size } = entry.kind {
                    self.files.push((path.to_owned(), size));
                }
                self.batch.push(entry);
            }
            Found::Special if self.omissions.special.len() < MAX_NAMED => {
                self.omissions.special.push(self.site.name(path))
            }
            Found::Special => {}
            Found::Unreadable(error) => self.leave_out(path, &error),
        }
        if self.batch.len() < MAX_BATCH { Ok(()) } else { self.send_batch() }
    }

    fn leave_out(&mut self, path: &Path, error: &io::Error) {
        self.omissions.unreadable_count += 1;
        if self.omissions.unreadable.len() < MAX_NAMED {
            self.omissions.unreadable.push(format!("{} ({error})", self.site.name(path)));
        }
    }

    fn send_batch(&mut self) -> Result<()> {
        self.link.tell_receiver(&FromSender::Batch(std::mem::take(&mut self.batch)))?;
        let held = match self.link.hear_receiver()? {
            FromReceiver::Has(held) if held.len() == self.files.len() => held,
            _ => return Err(misbehaved("an answer that does not fit what was offered")),
        };
        for ((path, size), held) in std::mem::take(&mut self.files).into_iter().zip(held) {
            match File::open(&path) {
                Ok(file) => self.send_file(file, &path, size, &held)?,
                Err(error) => {
                    self.leave_out(&path, &error);
                    self.link.tell_receiver(&FromSender::Unreadable)?;
                }
            }
        }
        Ok(())
    }

    /// Of a file that grows meanwhile, only the first `size` bytes are sent.
    fn send_file(&mut self, mut file: File, path: &Path, size: u64, held: &Held) -> Result<()> {
        let unreadable = |error| self.site.cannot("read", path, &error);
        let mut if_held = |length, hash| -> io::Result<Option<Hasher>> {
            let hasher = partial::hash_start(&mut file, length)?;
            Ok((hasher.count() == length && partial::sum(&hasher) == hash).then_some(hasher))
        };
        if let Some(hash) = held.whole
            && if_held(size, hash).map_err(unreadable)?.is_some()
        {
            return self.link.tell_receiver(&FromSender::Same(size));
        }
        let mut hasher = match held.partial {
            Some((length, hash)) if length <= size => {
                if_held(length, hash).map_err(unreadable)?.unwrap_or_default()
            }
            _ => Hasher::new(),
        };
        file.seek(io::SeekFrom::Start(hasher.count())).map_err(unreadable)?;
        self.link.tell_receiver(&FromSender::Start(hasher.count()))?;
        while hasher.count() < size {
            let wanted = (size - hasher.count()).min(CHUNK as u64);
            let mut chunk = Vec::with_capacity(wanted as usize);
            if (&file).take(wanted).read_to_end(&mut chunk).map_err(unreadable)? == 0 {
                return Err(
                    unreadable(io::Error::other("it became shorter while it was copied")).into()
                );
            }
            hasher.update(&chunk);
            self.link.tell_receiver(&FromSender::Data(chunk.into()))?;
        }
        self.link.tell_receiver(&FromSender::Finish(partial::sum(&hasher)))
    }
}
