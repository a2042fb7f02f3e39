//! The ways in which a feature can handle an operation.

use std::{marker::PhantomData, sync::Arc};

use bedo_api::{Error, Operation, Reply, Result};
use serde::Serialize;
use serde_json::Value;
use tokio::sync::mpsc;

use super::{Node, Runtime};
use crate::{access::Caller, engine::Tx};

/// An operation that is one step of the engine.
pub trait Step: Operation {
    /// How many round trips its effect needs to reach the linked machines, if the caller should
    /// be able to rely on that.
    const SPREAD: usize = 0;

    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Self::Output>;

    /// Drops the arguments that a retry under the same `--idem` key may change.
    fn essence(_args: &mut Value) {}
}

/// An operation that waits, streams, or reads much.
pub trait Wait: Operation {
    fn run(
        self,
        runtime: Arc<Runtime>,
        caller: Caller,
        items: Items<Self::Item>,
    ) -> impl Future<Output = Result<Self::Output>> + Send;
}

/// The lines that go to a client. It is bounded, so a slow client slows only its own operation.
pub struct Items<T>(mpsc::Sender<Vec<u8>>, PhantomData<fn(T)>);

impl<T: Serialize> Items<T> {
    pub fn new(lines: mpsc::Sender<Vec<u8>>) -> Self {
        Self(lines, PhantomData)
    }

    pub async fn send(&self, item: T) -> Result<()> {
        self.send_all([item]).await
    }

    /// In one write.
    pub async fn send_all(&self, items: impl IntoIterator<Item = T>) -> Result<()> {
        let lines: Vec<_> =
            items.into_iter().map(|item| line(&Reply::<(), T>::Item(item))).collect();
        self.0.send(lines.concat()).await.map_err(|_| Error::node_stopped())
    }
}

pub fn line(reply: &impl Serialize) -> Vec<u8> {
    let unsayable = |error| {
        serde_json::to_vec(&Reply::<(), ()>::Error(Error::internal(error))).unwrap_or_default()
    };
    let mut line = serde_json::to_vec(reply).unwrap_or_else(unsayable);
    line.push(b'\n');
    line
}
