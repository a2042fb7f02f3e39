//! Four ways in which a feature can handle an operation. The fifth is in `compose.rs`.
//!
//! A feature implements one of the traits for the operation's type, and names that with
//! [`register!`] beside it. The dispatcher finds every handler by itself.

use std::{marker::PhantomData, sync::Arc};

use bedo_api::{Error, Operation, Reply, Result};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{Node, Runtime, pipe::Pipe};
use crate::{access::Caller, engine::Tx, store::Db};

/// An operation that is one step of the engine. It happens whole or not at all, and `--idem` can
/// make it happen only once.
pub trait Transact: Operation {
    /// How many round trips to the linked machines the call waits for, so that the caller can rely
    /// on its effect having reached them.
    const SPREAD: usize = 0;

    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Self::Output>;

    /// Drops the arguments that a retry under the same `--idem` key may change.
    fn essence(_args: &mut Value) {}
}

/// An operation that only reads, and may read much.
pub trait Inspect: Operation {
    /// Runs on the engine's thread, so it only resolves names, decides what `caller` may see, and
    /// clones what is cheap to clone, such as the fleet's names. The reading that it returns then
    /// runs on a reader connection, and sees at least all that was stored until now.
    fn prepare(self, node: &Node, tx: &Tx, caller: &Caller) -> Result<Reading<Self::Output>>;
}

pub type Reading<T> = Box<dyn FnOnce(&Db) -> Result<T> + Send>;

/// An operation that waits, streams, or takes several steps.
pub trait Wait: Operation {
    fn run(
        self,
        runtime: Arc<Runtime>,
        caller: Caller,
        items: Items<Self::Item>,
    ) -> impl Future<Output = Result<Self::Output>> + Send;
}

/// An operation after which the caller's connection becomes a two-way byte stream.
pub trait Upgrade: Operation<Output = ()> {
    fn run(
        self,
        runtime: Arc<Runtime>,
        caller: Caller,
    ) -> impl Future<Output = Result<Pipe>> + Send;
}

/// Makes a handler known to the dispatcher, as in `register!(Transact for Say);`.
macro_rules! register {
    (Transact for $op:ty) => {
        inventory::submit!($crate::node::handler::Handler::transact::<$op>());
    };
    (Inspect for $op:ty) => {
        inventory::submit!($crate::node::handler::Handler::inspect::<$op>());
    };
    (Wait for $op:ty) => {
        inventory::submit!($crate::node::handler::Handler::wait::<$op>());
    };
    (Upgrade for $op:ty) => {
        inventory::submit!($crate::node::handler::Handler::upgrade::<$op>());
    };
    (Compose for $op:ty) => {
        inventory::submit!($crate::node::handler::Handler::compose::<$op>());
    };
}
pub(crate) use register;

/// The lines that go to a client. It is bounded, so a slow client slows only its own operation.
pub struct Items<T>(mpsc::Sender<Vec<u8>>, PhantomData<fn(T)>);

impl<T: Serialize> Items<T> {
    pub fn new(lines: mpsc::Sender<Vec<u8>>) -> Self {
        Self(lines, PhantomData)
    }

    /// For an operation that streams nothing.
    pub fn none() -> Self {
        Self::new(mpsc::channel(1).0)
    }

    /// For passing on the items of another operation as they are.
    pub fn into_lines(self) -> mpsc::Sender<Vec<u8>> {
        self.0
    }

    pub async fn send(&self, item: T) -> Result<()> {
        self.send_all([item]).await
    }

    /// Sends `bytes` as they are, and then the item that they belong to.
    pub async fn send_with_bytes(&self, item: T, bytes: Vec<u8>) -> Result<()> {
        self.write(line(&json!({ "bytes": bytes.len() }))).await?;
        self.write(bytes).await?;
        self.send(item).await
    }

    /// Sends several items in one write.
    pub async fn send_all(&self, items: impl IntoIterator<Item = T>) -> Result<()> {
        let mut lines = Vec::new();
        for item in items {
            lines.extend(line(&Reply::<(), T>::Item(item)));
        }
        self.write(lines).await
    }

    async fn write(&self, bytes: Vec<u8>) -> Result<()> {
        self.0.send(bytes).await.map_err(|_| Error::node_stopped())
    }
}

/// A reply as one line of JSON. One that cannot be serialised becomes an error line.
pub fn line(reply: &impl Serialize) -> Vec<u8> {
    let error_line = |error| {
        serde_json::to_vec(&Reply::<(), ()>::Error(Error::internal(error))).unwrap_or_default()
    };
    let mut line = serde_json::to_vec(reply).unwrap_or_else(error_line);
    line.push(b'\n');
    line
}
