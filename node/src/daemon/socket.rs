//! The owner-only socket on which the node takes calls.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    sync::Arc,
    time::Duration,
};

use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
    sync::mpsc,
};

use crate::{
    api::{Code, Error, Reply, Result},
    config::Home,
    ops::{Runtime, table},
    sys,
};

/// The largest call, as JSON: room for the largest message with every byte escaped.
const MAX_CALL: u64 = 16 << 20;

pub fn listen(home: &Home) -> Result<UnixListener> {
    let path = home.socket()?;
    // This node holds the home's lock, so a socket that is there was left by a dead one.
    fs::remove_file(&path).ok();
    let listener = UnixListener::bind(&path).and_then(|listener| {
        fs::set_permissions(&path, Permissions::from_mode(0o600)).map(|()| listener)
    });
    listener.map_err(|error| Error::io("listen on", &path, &error))
}

pub async fn serve(runtime: Arc<Runtime>, listener: UnixListener) {
    loop {
        match listener.accept().await {
            Ok((client, _)) => _ = tokio::spawn(converse(runtime.clone(), client)),
            Err(error) => {
                tracing::warn!(%error, "cannot accept a call");
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
    }
}

async fn converse(runtime: Arc<Runtime>, client: UnixStream) -> io::Result<()> {
    let peer = client.peer_cred()?;
    if ![sys::process::user_id(), 0].contains(&peer.uid()) {
        return Ok(());
    }
    let ancestor = peer.pid().and_then(|pid| runtime.harness.session_of(pid.try_into().ok()?));
    let (input, mut output) = client.into_split();
    let mut input = BufReader::new(input);
    loop {
        let mut line = Vec::new();
        if (&mut input).take(MAX_CALL).read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        if !line.ends_with(b"\n") {
            let error = Error::new(Code::TooLarge, "the call is too large", "send less at once");
            return output.write_all(&table::line(&Reply::<(), ()>::Error(error))).await;
        }
        let (lines, mut queued) = mpsc::channel(2);
        let (runtime, ancestor) = (runtime.clone(), ancestor.clone());
        let answer = async move {
            let result = async {
                table::dispatch(runtime, serde_json::from_slice(&line)?, ancestor, lines.clone())
                    .await
            };
            let reply: Reply<Value, ()> = result.await.map_or_else(Reply::Error, Reply::Ok);
            lines.send(table::line(&reply)).await.ok();
            Ok(())
        };
        let write = async {
            while let Some(line) = queued.recv().await {
                output.write_all(&line).await?;
            }
            io::Result::Ok(())
        };
        // A client sends nothing while it waits, so input here means that it has gone.
        tokio::select! {
            biased;
            written = async { tokio::try_join!(answer, write) } => written.map(drop)?,
            _ = input.fill_buf() => return Ok(()),
        }
    }
}
