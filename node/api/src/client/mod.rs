//! Calls a running node over its socket.

mod artifacts;
mod attachments;
pub mod pipe;
mod reservations;
mod snapshots;
pub mod terminal;
mod workflows;

use std::io::{self, BufRead, BufReader, Read, Write};

use bedo_proto::{TaskId, wire::ReadMode};
use bedo_sys::sockets::LocalStream;

use crate::{
    Call, Code, Error, Identity, Operation, Reply, Result,
    bedos::Bedo,
    config::{Config, Home},
    tasks::{Output, ReadOutput},
    threads::{Edit, EditThread, ShowThread, ThreadKind},
};

pub struct Client {
    socket: BufReader<LocalStream>,
    /// Whether a sandbox hides the home, so that its files must come through the node.
    is_sandboxed: bool,
    identity: Identity,
}

impl Client {
    pub fn connect(home: &Home, identity: Identity) -> Result<Self> {
        home.require_fleet()?;
        let path = home.socket()?;
        match LocalStream::connect(&path) {
            Ok(socket) => Ok(Self {
                socket: BufReader::with_capacity(64 << 10, socket),
                identity,
                is_sandboxed: home.is_hidden(),
            }),
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused
                ) =>
            {
                let message = format!("no node is running (home: {})", home.path().display());
                let hint = match Config::load(home) {
                    _ if home.is_hidden() => "a person can start it with `bedo up`".to_owned(),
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

    pub fn is_sandboxed(&self) -> bool {
        self.is_sandboxed
    }

    /// Whether this process runs inside a task. The node then knows its working folder.
    pub fn is_in_task(&self) -> bool {
        self.identity.session.is_some()
    }

    pub fn call<O: Operation>(&mut self, op: &O) -> Result<O::Output> {
        self.stream(op, None, |_| Ok(()))
    }

    /// Invites `bedo` to the thread in which one of its routines will run, unless it is there
    /// already. Returns the thread's id, or `None` for a desk, which is a routine's default.
    pub fn seat(&mut self, bedo: &Bedo, thread: String) -> Result<Option<String>> {
        let mut found = self.call(&ShowThread(thread.clone()))?;
        if !found.participants.contains(&bedo.handle) {
            found =
                self.call(&EditThread { thread, edit: Edit::Invite(vec![bedo.handle.clone()]) })?;
        }
        Ok((found.kind != ThreadKind::Desk).then(|| found.id.to_string()))
    }

    /// Calls `op`, and passes each streamed item to `each`. A call that repeats an `idem` key
    /// returns the result of the first call with that key.
    pub fn stream<O: Operation>(
        &mut self,
        op: &O,
        idem: Option<String>,
        mut each: impl FnMut(O::Item) -> Result<()>,
    ) -> Result<O::Output> {
        self.converse(op, idem, |item, _| each(serde_json::from_str(item)?))
    }

    /// As [`Client::stream`], but `each` gets the item's raw JSON, and whether another line is
    /// already buffered, so that it can put off flushing its own output.
    pub fn converse<O: Operation>(
        &mut self,
        op: &O,
        idem: Option<String>,
        mut each: impl FnMut(&str, bool) -> Result<()>,
    ) -> Result<O::Output> {
        self.exchange(op, idem, |item, _, has_more| each(item, has_more))
    }

    /// Passes each piece of a task's output to `each`, with its bytes.
    pub fn read_output(
        &mut self,
        id: TaskId,
        mode: ReadMode,
        mut each: impl FnMut(&Output, &[u8]) -> Result<()>,
    ) -> Result<()> {
        self.exchange(&ReadOutput { id, mode, raw: true }, None, |item, raw, _| {
            let output: Output = serde_json::from_str(item)?;
            // The node of an earlier release ignores `raw`.
            each(&output, if raw.is_empty() { &output.bytes.0 } else { raw })
        })
    }

    /// `each` also gets the raw bytes that came before the item.
    fn exchange<O: Operation>(
        &mut self,
        op: &O,
        idem: Option<String>,
        mut each: impl FnMut(&str, &[u8], bool) -> Result<()>,
    ) -> Result<O::Output> {
        let args = serde_json::to_value(op)?;
        let call = Call { op: O::NAME.to_owned(), args, identity: self.identity.clone(), idem };
        let mut line = serde_json::to_string(&call)? + "\n";
        // A write error is ignored: a node that refuses a connection closes it at once, and the
        // reason that it sent can still be read below.
        self.socket.get_mut().write_all(line.as_bytes()).ok();
        let mut raw = Vec::new();
        loop {
            line.clear();
            if self.socket.read_line(&mut line).is_err() || !line.ends_with('\n') {
                return Err(Error::node_stopped());
            }
            let value_after = |start| line.strip_prefix(start)?.strip_suffix("}\n");
            if let Some(count) = value_after(r#"{"bytes":"#) {
                // If the node stops meanwhile, the next line is missing too.
                (&mut self.socket).take(serde_json::from_str(count)?).read_to_end(&mut raw).ok();
                continue;
            }
            match value_after(r#"{"item":"#) {
                Some(item) => {
                    each(item, &raw, self.socket.buffer().contains(&b'\n'))?;
                    raw.clear();
                }
                None => match serde_json::from_str(&line)? {
                    Reply::Item(()) => {}
                    Reply::Ok(output) => return Ok(output),
                    Reply::Error(error) => return Err(error),
                },
            }
        }
    }
}
