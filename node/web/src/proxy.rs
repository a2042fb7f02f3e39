//! An operation from the page, passed to the node's socket. The answer goes back line by line, as
//! the node wrote it, at the browser's own pace.

use std::{convert::Infallible, sync::Arc};

use axum::{
    body::{Body, Bytes},
    extract::{Path, State, rejection::BytesRejection},
    http::{HeaderMap, header},
    response::IntoResponse,
};
use bedo_api::{Call, Code, Error, Identity, Reply, Result};
use bedo_sys::sockets::AsyncLocalStream;
use futures::{StreamExt, stream};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::state::Shared;

type Answer = BufReader<AsyncLocalStream>;

pub async fn call(
    State(shared): State<Arc<Shared>>,
    Path(op): Path<String>,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> impl IntoResponse {
    let idem = headers.get("idempotency-key").and_then(|key| key.to_str().ok()).map(str::to_owned);
    let asked = async {
        let body = body.map_err(|why| Error::new(Code::TooLarge, why.body_text(), "send less"))?;
        let args = serde_json::from_slice(&body)
            .map_err(|why| Error::invalid(format!("the call is not JSON: {why}"), "correct it"))?;
        ask(&shared, &Call { op, args, identity: Identity::default(), idem }).await
    };
    let lines = stream::unfold(Some(asked.await), async |answer| Some(next_line(answer?).await));
    let body = Body::from_stream(lines.take_until(shared.closed()).map(Ok::<_, Infallible>));
    ([(header::CONTENT_TYPE, "application/x-ndjson")], body)
}

async fn ask(shared: &Shared, call: &Call) -> Result<Answer> {
    let mut line = serde_json::to_vec(call)?;
    line.push(b'\n');
    let stopped = |_| Error::node_stopped();
    let mut socket = AsyncLocalStream::connect(shared.home.socket()?).await.map_err(stopped)?;
    socket.write_all(&line).await.map_err(stopped)?;
    Ok(BufReader::new(socket))
}

/// Also gives the rest of the answer, if more follows.
async fn next_line(answer: Result<Answer>) -> (Vec<u8>, Option<Result<Answer>>) {
    let read = async {
        let (mut answer, mut line) = (answer?, Vec::new());
        if answer.read_until(b'\n', &mut line).await.is_err() || !line.ends_with(b"\n") {
            return Err(Error::node_stopped());
        }
        let rest = line.starts_with(br#"{"item":"#).then_some(Ok(answer));
        Ok((line, rest))
    };
    read.await.unwrap_or_else(|error| {
        let line = serde_json::to_string(&Reply::<(), ()>::Error(error)).unwrap_or_default();
        ((line + "\n").into_bytes(), None)
    })
}
