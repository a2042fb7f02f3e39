//! Calls a running node over its socket.

use std::{
    io::{self, BufRead, BufReader, Write},
    os::unix::net::UnixStream,
};

use crate::{
    api::{
        Call, Code, Error, Identity, Operation, Reply, Result,
        bedos::Bedo,
        threads::{Edit, EditThread, ShowThread, ThreadKind},
    },
    config::{Config, Home},
};

pub struct Client {
    socket: BufReader<UnixStream>,
    identity: Identity,
}

impl Client {
    pub fn connect(home: &Home, identity: Identity) -> Result<Self> {
        home.require_fleet()?;
        let path = home.socket()?;
        match UnixStream::connect(&path) {
            Ok(socket) => Ok(Self { socket: BufReader::with_capacity(64 << 10, socket), identity }),
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused
                ) =>
            {
                let message = format!("no node is running (home: {})", home.path().display());
                let hint = match Config::load(home) {
                    Ok(_) => "start it with `bedo up`".to_owned(),
                    Err(broken) => format!("correct {broken}; then start it with `bedo up`"),
                };
                Err(Error::new(Code::NodeNotRunning, message, hint))
            }
            Err(error) => Err(Error::io("connect to", &path, &error)),
        }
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
        let args = serde_json::to_value(op)?;
        let call = Call { op: O::NAME.to_owned(), args, identity: self.identity.clone(), idem };
        let mut line = serde_json::to_vec(&call)?;
        line.push(b'\n');
        self.socket.get_mut().write_all(&line).map_err(|_| Error::node_stopped())?;
        loop {
            line.clear();
            if self.socket.read_until(b'\n', &mut line).is_err() || !line.ends_with(b"\n") {
                return Err(Error::node_stopped());
            }
            match serde_json::from_slice(&line)? {
                Reply::Item(item) => each(item)?,
                Reply::Ok(output) => return Ok(output),
                Reply::Error(error) => return Err(error),
            }
        }
    }
}
