//! Calls on the node's socket.

use bedo_api::{Call, Error, Identity, Operation, Reply, Result, config::Home};
use bedo_sys::sockets::AsyncLocalStream;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

pub struct Answer(BufReader<AsyncLocalStream>);

impl Answer {
    pub async fn to(home: &Home, call: &Call) -> Result<Self> {
        let mut line = serde_json::to_vec(call)?;
        line.push(b'\n');
        let stopped = |_| Error::node_stopped();
        let mut socket = AsyncLocalStream::connect(home.socket()?).await.map_err(stopped)?;
        socket.write_all(&line).await.map_err(stopped)?;
        Ok(Self(BufReader::new(socket)))
    }

    pub async fn next_line(&mut self) -> Result<Vec<u8>> {
        let mut line = Vec::new();
        if self.0.read_until(b'\n', &mut line).await.is_err() || !line.ends_with(b"\n") {
            return Err(Error::node_stopped());
        }
        Ok(line)
    }
}

/// Calls an operation in the server's own name.
pub async fn call<O: Operation<Item = ()>>(home: &Home, op: &O) -> Result<O::Output> {
    let args = serde_json::to_value(op)?;
    let call = Call { op: O::NAME.to_owned(), args, identity: Identity::default(), idem: None };
    match serde_json::from_slice(&Answer::to(home, &call).await?.next_line().await?)? {
        Reply::Ok(output) => Ok(output),
        Reply::Error(error) => Err(error),
        Reply::Item(()) => Err(Error::internal("an operation that streams nothing gave an item")),
    }
}
