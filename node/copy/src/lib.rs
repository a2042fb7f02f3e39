//! The two ends of `bedo cp`. The command runs one, and a process in the task's sandbox runs the other.
//!
//! They speak [`bedo_proto::copy`] over any two-way byte stream. Neither keeps anything between attempts: the
//! receiver finds on its disk what an earlier attempt has left.

mod partial;
mod receive;
mod send;
mod target;
#[cfg(test)]
mod tests;
mod walk;

use std::{
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use bedo_api::{Code, Error, client::pipe, config::resolve_dir};
use bedo_proto::copy::{End, FromReceiver, FromSender};
use wildmatch::WildMatch;

#[derive(Debug)]
pub enum Failure {
    /// The other end has gone. Another attempt goes on from where this one got to.
    Broken,
    Failed(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

type Result<T> = std::result::Result<T, Failure>;

/// Where one end works.
pub struct Site {
    /// The machine's name, for errors.
    pub machine: String,
    /// The folder in which relative paths start.
    pub folder: PathBuf,
}

impl Site {
    pub fn resolve(&self, path: &str) -> PathBuf {
        resolve_dir(&self.folder, path.as_ref())
    }

    /// Such as `gpu:/data/set.tar`.
    fn name(&self, path: &Path) -> String {
        format!("{}:{}", self.machine, path.display())
    }

    /// `action` completes "cannot ...", as in "read".
    fn cannot(&self, action: &str, path: &Path, cause: &io::Error) -> Error {
        let (error, machine) = (Error::io(action, self.name(path).as_ref(), cause), &self.machine);
        match (error.code, cause.kind()) {
            (Code::DiskFull, _) => {
                error.with_hint(format!("free some space on {machine}, and run the command again"))
            }
            (_, io::ErrorKind::NotFound) => {
                Error::new(Code::NotFound, &error.message, format!("check the path on {machine}"))
            }
            (Code::Io, _) => {
                error.with_hint(format!("check the path and its permissions on {machine}"))
            }
            _ => error,
        }
    }
}

/// The stream to the other end.
pub struct Link<'a> {
    pub reader: &'a mut dyn Read,
    pub writer: &'a mut dyn Write,
    /// Sees all that the sender says, whichever end this is.
    pub observer: &'a mut dyn FnMut(&FromSender),
}

impl Link<'_> {
    fn tell_receiver(&mut self, message: &FromSender) -> Result<()> {
        pipe::send(&mut self.writer, message).map_err(lost)?;
        (self.observer)(message);
        Ok(())
    }

    fn hear_sender(&mut self) -> Result<FromSender> {
        pipe::receive(&mut self.reader).map_err(lost).inspect(|message| (self.observer)(message))
    }

    fn tell_sender(&mut self, message: &FromReceiver) -> Result<()> {
        pipe::send(&mut self.writer, message).and_then(|()| self.writer.flush()).map_err(lost)
    }

    fn hear_receiver(&mut self) -> Result<FromReceiver> {
        self.writer.flush().and_then(|()| pipe::receive(&mut self.reader)).map_err(lost)
    }
}

fn lost(error: io::Error) -> Failure {
    if error.kind() == io::ErrorKind::InvalidData {
        misbehaved("what this release cannot read")
    } else {
        Failure::Broken
    }
}

fn misbehaved(what: &str) -> Failure {
    let hint = "nothing was written outside the target. Check which bedo runs there";
    Error::invalid(format!("the other machine sent {what}"), hint).into()
}

/// Whether a source's last part `pattern` stands for `name`. As in a shell, a wildcard skips hidden files.
fn fits(pattern: &str, name: &[u8]) -> bool {
    let is_in_sight = pattern.starts_with('.') || !name.starts_with(b".");
    pattern.as_bytes() == name
        || (has_wildcard(pattern)
            && is_in_sight
            && WildMatch::new(pattern).matches(&String::from_utf8_lossy(name)))
}

fn has_wildcard(pattern: &str) -> bool {
    pattern.contains(['*', '?'])
}

/// Finds the mistakes in `end` that show before anything is sent.
pub fn check(end: &End, site: &Site) -> std::result::Result<(), Error> {
    match end {
        End::Send { sources, recursive } => walk::roots(site, sources, *recursive).map(drop),
        End::Receive { target, recursive, .. }
            if target::folder_to_make(site, target, *recursive).is_some() =>
        {
            Ok(())
        }
        End::Receive { names, target, recursive } => {
            target::Target::open(site, names, target, *recursive).map(drop)
        }
    }
}

/// Makes one attempt at `end`.
pub fn run(end: &End, site: &Site, link: &mut Link) -> Result<()> {
    match end {
        End::Send { sources, recursive } => {
            send::run(site, &walk::roots(site, sources, *recursive)?, link)
        }
        End::Receive { names, target, recursive } => {
            // Nothing is made before the sender has found its files.
            let FromSender::Begin { .. } = link.hear_sender()? else {
                return Err(misbehaved("a part of the copy out of turn"));
            };
            if let Some(folder) = target::folder_to_make(site, target, *recursive) {
                std::fs::create_dir(&folder)
                    .map_err(|error| site.cannot("create", &folder, &error))?;
            }
            receive::run(site, target::Target::open(site, names, target, *recursive)?, link)
        }
    }
}

/// Makes one attempt at a copy between two other machines, by passing on what each says.
pub fn relay(sender: &mut Link, receiver: &mut Link) -> Result<()> {
    loop {
        let message = sender.hear_sender()?;
        receiver.tell_receiver(&message)?;
        match message {
            FromSender::Batch(_) => sender.tell_sender(&receiver.hear_receiver()?)?,
            FromSender::Done(_) => {
                // The receiver has everything, whether or not the sender hears so.
                sender.tell_sender(&receiver.hear_receiver()?).ok();
                return Ok(());
            }
            _ => {}
        }
    }
}
