//! Calls a running node over its socket.

mod reservations;
pub mod terminal;
mod workflows;

use std::{
    io::{self, BufRead, BufReader, Write},
    path::{Path, PathBuf},
};

use bedo_proto::code::Artifact;
use bedo_sys::{files, sockets::LocalStream};

use crate::{
    Call, Code, Error, Identity, Operation, Reply, Result,
    bedos::Bedo,
    config::{Config, Home},
    threads::{Edit, EditThread, ShowThread, ThreadKind},
};

pub struct Client {
    socket: BufReader<LocalStream>,
    identity: Identity,
}

impl Client {
    pub fn connect(home: &Home, identity: Identity) -> Result<Self> {
        home.require_fleet()?;
        let path = home.socket()?;
        match LocalStream::connect(&path) {
            Ok(socket) => Ok(Self { socket: BufReader::with_capacity(64 << 10, socket), identity }),
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused
                ) =>
            {
                let message = format!("no node is running (home: {})", home.path().display());
                let hint = match Config::load(home) {
                    Ok(_) if !home.store().exists() => {
                        "its store is missing: put store.db back, or run `bedo doctor --repair`"
                            .to_owned()
                    }
                    Ok(_) => "start it with `bedo up`".to_owned(),
                    Err(broken) => format!("correct {broken}; then start it with `bedo up`"),
                };
                Err(Error::new(Code::NodeNotRunning, message, hint))
            }
            Err(error) => Err(Error::io("connect to", &path, &error)),
        }
    }

    /// Whether it calls from within a task, whose folder the node knows.
    pub fn is_in_task(&self) -> bool {
        self.identity.session.is_some()
    }

    pub fn call<O: Operation>(&mut self, op: &O) -> Result<O::Output> {
        self.stream(op, None, |_| Ok(()))
    }

    /// Brings `bedo` into the thread where a routine of its will run. Gives the id by which its
    /// machine knows that thread, or none for its desk.
    pub fn seat(&mut self, bedo: &Bedo, thread: String) -> Result<Option<String>> {
        let mut found = self.call(&ShowThread(thread.clone()))?;
        if !found.participants.contains(&bedo.handle) {
            found =
                self.call(&EditThread { thread, edit: Edit::Invite(vec![bedo.handle.clone()]) })?;
        }
        Ok((found.kind != ThreadKind::Desk).then(|| found.id.to_string()))
    }

    /// With an `idem` key, a repeat of this call gives what the first one gave.
    pub fn stream<O: Operation>(
        &mut self,
        op: &O,
        idem: Option<String>,
        mut each: impl FnMut(O::Item) -> Result<()>,
    ) -> Result<O::Output> {
        self.converse(op, idem, |item, _| each(serde_json::from_str(item)?))
    }

    /// Gives each item as the JSON in which it came, and says whether the next is here already.
    pub fn converse<O: Operation>(
        &mut self,
        op: &O,
        idem: Option<String>,
        mut each: impl FnMut(&str, bool) -> Result<()>,
    ) -> Result<O::Output> {
        let args = serde_json::to_value(op)?;
        let call = Call { op: O::NAME.to_owned(), args, identity: self.identity.clone(), idem };
        let mut line = serde_json::to_string(&call)? + "\n";
        // A node that turns a client away closes at once, and its reason can still be read.
        self.socket.get_mut().write_all(line.as_bytes()).ok();
        loop {
            line.clear();
            if self.socket.read_line(&mut line).is_err() || !line.ends_with('\n') {
                return Err(Error::node_stopped());
            }
            match line.strip_prefix(r#"{"item":"#).and_then(|rest| rest.strip_suffix("}\n")) {
                Some(item) => each(item, self.socket.buffer().contains(&b'\n'))?,
                None => match serde_json::from_str(&line)? {
                    Reply::Item(()) => {}
                    Reply::Ok(output) => return Ok(output),
                    Reply::Error(error) => return Err(error),
                },
            }
        }
    }
}

/// Copies artifacts from the home folder into `out`, and gives their new paths. Nothing is written
/// if one would go through a link, or replace a different file without `force`.
pub fn save_artifacts(
    stored: &[(Artifact, PathBuf)],
    out: &Path,
    force: bool,
) -> Result<Vec<String>> {
    for (artifact, source) in stored {
        let target = out.join(artifact.path.as_str());
        if let Some(link) = files::link_on_the_way(out, artifact.path.as_str().as_ref()) {
            return Err(Error::new(
                Code::Conflict,
                format!("{} is a link, and no artifact is written through one", link.display()),
                "nothing was saved; name another folder with --out",
            ));
        }
        if !force && target.exists() && !files::are_same(source, &target) {
            return Err(Error::new(
                Code::Conflict,
                format!("{} exists, and differs", target.display()),
                "nothing was saved; replace it with --force, or name another folder with --out",
            ));
        }
    }
    let save = |(artifact, source): &(Artifact, PathBuf)| {
        let target = out.join(artifact.path.as_str());
        files::copy_durably(source, &target, artifact.executable)
            .map_err(|error| Error::io("write", &target, &error))?;
        Ok(target.to_string_lossy().into_owned())
    };
    stored.iter().map(save).collect()
}
