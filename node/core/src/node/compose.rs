//! Operations that are made of other operations.

use bedo_api::{Operation, Reply, Result};
use futures::future::BoxFuture;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::mpsc;

use super::operation::Items;

/// An operation that only calls other operations. It gets neither the node nor the runtime, so it
/// cannot do anything that its caller could not do by calling them directly.
pub trait Compose: Operation {
    fn run(
        self,
        calls: Calls,
        items: Items<Self::Item>,
    ) -> impl Future<Output = Result<Self::Output>> + Send;
}

/// Runs an operation, given its name, its arguments, an `--idem` key, and where its items go.
pub type Dispatch = dyn Fn(&str, Value, Option<String>, Lines) -> Answer + Send + Sync;
type Lines = mpsc::Sender<Vec<u8>>;
type Answer = BoxFuture<'static, Result<Value>>;

/// Makes calls in the name of the current call's client. Each goes through the dispatcher, which
/// identifies that client and checks it again, exactly as for a call on the socket.
pub struct Calls {
    dispatch: Box<Dispatch>,
    idem: Option<String>,
}

impl Calls {
    pub fn new(dispatch: Box<Dispatch>, idem: Option<String>) -> Self {
        Self { dispatch, idem }
    }

    /// For an operation that streams nothing, and needs no `--idem` key.
    pub async fn call<O: Operation<Item = ()>>(&self, op: O) -> Result<O::Output> {
        self.send(op, None, mpsc::channel(1).0).await
    }

    /// For the call that changes something. It carries the client's `--idem` key.
    pub async fn change<O: Operation<Item = ()>>(&self, op: O) -> Result<O::Output> {
        self.change_part(0, op).await
    }

    /// For one of several changes. A key stands for one call, so each `part` gets a key of its own.
    pub async fn change_part<O: Operation<Item = ()>>(
        &self,
        part: usize,
        op: O,
    ) -> Result<O::Output> {
        let key = self.idem.as_ref().map(|key| match part {
            0 => key.clone(),
            _ => format!("{key} part {part}"),
        });
        self.send(op, key, mpsc::channel(1).0).await
    }

    /// For an operation whose items are of no interest.
    pub async fn outcome<O: Operation>(&self, op: O) -> Result<O::Output> {
        let (sender, mut written) = mpsc::channel(1);
        let discard = async { while written.recv().await.is_some() {} };
        tokio::join!(self.send(op, None, sender), discard).0
    }

    /// Passes each item that `op` streams through `wrap`, and on to the client.
    pub async fn forward<O: Operation, T: Serialize>(
        &self,
        op: O,
        items: &Items<T>,
        wrap: impl Fn(O::Item) -> T,
    ) -> Result<O::Output> {
        let (sender, mut written) = mpsc::channel::<Vec<u8>>(1);
        let pass_on = async {
            while let Some(lines) = written.recv().await {
                for line in lines.split_inclusive(|byte| *byte == b'\n') {
                    if let Reply::<(), O::Item>::Item(item) = serde_json::from_slice(line)? {
                        items.send(wrap(item)).await?;
                    }
                }
            }
            Ok(())
        };
        Ok(tokio::try_join!(self.send(op, None, sender), pass_on)?.0)
    }

    async fn send<O: Operation>(
        &self,
        op: O,
        idem: Option<String>,
        lines: Lines,
    ) -> Result<O::Output> {
        let args = serde_json::to_value(op)?;
        let output = (self.dispatch)(O::NAME, args, idem, lines).await?;
        Ok(serde_json::from_value(output)?)
    }
}
