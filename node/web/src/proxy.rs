//! An operation from the page, passed to the node's socket. The answer goes back line by line, as
//! the node wrote it, at the browser's own pace.

use std::convert::Infallible;

use axum::{
    Extension,
    body::{Body, Bytes},
    extract::{Path, State, rejection::BytesRejection},
    http::{HeaderMap, header},
    response::IntoResponse,
};
use bedo_api::{
    Call, Code, Error, Identity, Operation, Reply, Result, devices::DevicePass, web::CallOn,
};
use futures::stream;

use crate::{
    socket::Answer,
    state::{Shared, Site},
};

pub async fn call(
    State(shared): State<Shared>,
    Path(op): Path<String>,
    pass: Option<Extension<DevicePass>>,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> impl IntoResponse {
    let idem = headers.get("idempotency-key").and_then(|key| key.to_str().ok()).map(str::to_owned);
    let asked = async {
        let body = body.map_err(|why| Error::new(Code::TooLarge, why.body_text(), "send less"))?;
        let args = serde_json::from_slice(&body)
            .map_err(|why| Error::invalid(format!("the call is not JSON: {why}"), "correct it"))?;
        let mut call = Call { op, args, identity: Identity::default(), idem };
        match shared.site {
            Site::Local => {}
            Site::Remote(machine) => {
                let there = CallOn {
                    machine: machine.to_string(),
                    op: call.op,
                    args: call.args,
                    idem: call.idem.take(),
                };
                call.op = CallOn::NAME.to_owned();
                call.args = serde_json::to_value(there)?;
            }
            Site::Device => call.identity.device = Some(pass.ok_or_else(Error::not_paired)?.0),
        }
        Answer::to(&shared.home, &call).await
    };
    let first = Some((asked.await, shared));
    let lines = stream::unfold(first, async |rest| {
        let (answer, shared) = rest?;
        let (line, rest) = next_line(answer, &shared).await;
        Some((Ok::<_, Infallible>(line), rest.map(|answer| (Ok(answer), shared))))
    });
    ([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines))
}

/// Also gives the rest of the answer, if more follows.
async fn next_line(answer: Result<Answer>, shared: &Shared) -> (Vec<u8>, Option<Answer>) {
    let read = async {
        let mut answer = answer?;
        let line = tokio::select! {
            biased;
            () = shared.closed() => return Err(closed()),
            line = answer.next_line() => line?,
        };
        let rest = line.starts_with(br#"{"item":"#).then_some(answer);
        Ok((line, rest))
    };
    read.await.unwrap_or_else(|error| {
        let line = serde_json::to_string(&Reply::<(), ()>::Error(error)).unwrap_or_default();
        ((line + "\n").into_bytes(), None)
    })
}

fn closed() -> Error {
    Error::new(
        Code::PageClosed,
        "the page is no longer served at this address",
        "run `bedo web` for a new link",
    )
}
