//! The sockets on which the node takes calls: the operator's, and those that it makes for sandboxes.

use std::{
    fs::{self, File},
    io,
    sync::Arc,
    time::Duration,
};

use bedo_api::{
    Call, Code, Error, Operation, Reply, Result,
    config::Home,
    doctor::Diagnose,
    node::{Authorize, GetStatus, Stop},
};
use bedo_sys::{
    ancestry, limits,
    sockets::{self, AsyncLocalStream, LocalListener, Peer},
};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
};

use super::dispatch::{self, Answer};
use crate::{
    access::Connection,
    node::{Runtime, operation, pipe},
    runner::{Arrival, SocketOwner},
};

/// The largest call, as JSON: room for the largest message with every byte escaped.
pub const MAX_CALL: u64 = 16 << 20;
/// Connections beyond the limit, for one call each.
const SPARE_PLACES: usize = 8;

pub fn listen(home: &Home) -> Result<LocalListener> {
    let path = home.socket()?;
    // This node holds the home's lock, so a socket that is there was left by a dead one.
    fs::remove_file(&path).ok();
    sockets::listen(&path).map_err(|error| Error::io("listen on", &path, &error))
}

/// Takes calls until it is dropped. `max_clients` connections may stay open at once.
pub async fn serve(
    runtime: Arc<Runtime>,
    listener: LocalListener,
    mut arrivals: mpsc::Receiver<Arrival>,
    max_clients: usize,
) {
    let [places, spare_places] = [max_clients, SPARE_PLACES].map(Semaphore::new).map(Arc::new);
    // With no descriptor free a client cannot be accepted, even to be refused, and would hang.
    let reserve = || File::open("/dev/null").ok();
    let mut reserved = reserve();
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted.map(|(client, _)| (client, None)),
            Some((client, owner)) = arrivals.recv() => Ok((client, Some(owner))),
        };
        match accepted {
            Ok((client, owner)) => {
                reserved = reserved.or_else(reserve);
                if reserved.is_none() {
                    turn_away(client).await;
                    reserved = reserve();
                    continue;
                }
                let place = places.clone().try_acquire_owned().map(Place::Full);
                match place.or_else(|_| spare_places.clone().try_acquire_owned().map(Place::Spare))
                {
                    Ok(place) => _ = tokio::spawn(converse(runtime.clone(), client, owner, place)),
                    Err(_) => turn_away(client).await,
                }
            }
            Err(error) if limits::ran_out_of_files(&error) && reserved.take().is_some() => {}
            Err(error) => {
                tracing::warn!(%error, "cannot accept a call");
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
    }
}

#[expect(dead_code, reason = "each is held for its permit")]
enum Place {
    Full(OwnedSemaphorePermit),
    /// A connection over the limit. Its client may make one call, from [`WITH_SPARE_PLACE`].
    Spare(OwnedSemaphorePermit),
}

const WITH_SPARE_PLACE: [&str; 4] = [GetStatus::NAME, Authorize::NAME, Diagnose::NAME, Stop::NAME];

fn crowded() -> Error {
    let message = "the node has as many commands connected as its limit of open files allows";
    let hint = format!("end some, such as `bedo watch`, or {}", limits::MORE_FILES);
    Error::new(Code::LimitReached, message, hint)
}

async fn turn_away(mut client: AsyncLocalStream) {
    client.write_all(&operation::line(&Reply::<(), ()>::Error(crowded()))).await.ok();
}

/// Identifies the process that has connected. This is done once, so the connection keeps its
/// identity even if that process's ancestors exit.
fn source_of(runtime: &Runtime, pid: Option<u32>) -> Connection {
    let own_pid = std::process::id();
    let mut chain = match pid {
        None => {
            return Connection::Unknown { reason: "its process is not visible here".to_owned() };
        }
        Some(pid) if pid == own_pid => return Connection::Node,
        Some(pid) => match ancestry::of(pid) {
            Ok(chain) => chain,
            Err(error) => return Connection::Unknown { reason: error.to_string() },
        },
    };
    // Ignore the node and its ancestors, so that a process which the node started is not attributed
    // to whoever started the node.
    if let Some(node) = chain.iter().position(|ancestor| ancestor.pid == own_pid) {
        chain.truncate(node);
    }
    match runtime.runner.session_among(chain.iter().map(|ancestor| ancestor.pid)) {
        Some(session) => Connection::Task { session },
        None => Connection::Process(chain.into()),
    }
}

async fn converse(
    runtime: Arc<Runtime>,
    client: AsyncLocalStream,
    owner: Option<SocketOwner>,
    place: Place,
) -> io::Result<()> {
    let is_spare = matches!(place, Place::Spare(_));
    let peer = Peer::of(&client)?;
    if !peer.is_trusted_user() {
        return Ok(());
    }
    let connection = match owner {
        None => source_of(&runtime, peer.pid),
        Some(SocketOwner::Task(session)) => Connection::Task { session },
        Some(SocketOwner::Worker(id)) => {
            let chain = peer.pid.and_then(|pid| ancestry::of(pid).ok());
            Connection::Worker(id, chain.unwrap_or_default().into())
        }
    };
    let (input, mut output) = client.into_split();
    let mut input = BufReader::new(input);
    loop {
        let mut line = Vec::new();
        if (&mut input).take(MAX_CALL).read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        if !line.ends_with(b"\n") {
            let error = Error::new(Code::TooLarge, "the call is too large", "send less at once");
            return output.write_all(&operation::line(&Reply::<(), ()>::Error(error))).await;
        }
        let (lines, mut queued) = mpsc::channel(2);
        let (runtime, connection) = (runtime.clone(), connection.clone());
        let answer = async move {
            let result = async {
                let call: Call = serde_json::from_slice(&line).map_err(Error::bad_call)?;
                if is_spare && !WITH_SPARE_PLACE.contains(&call.op.as_str()) {
                    return Err(crowded());
                }
                dispatch::dispatch(runtime, call, connection, lines.clone()).await
            };
            let (reply, pipe): (Reply<Value, ()>, _) = match result.await.inspect_err(log_failure) {
                Ok(Answer::Output(output)) => (Reply::Ok(output), None),
                Ok(Answer::Pipe(pipe)) => (Reply::Ok(Value::Null), Some(pipe)),
                Err(error) => (Reply::Error(error), None),
            };
            lines.send(operation::line(&reply)).await.ok();
            Ok(pipe)
        };
        let write = async {
            while let Some(line) = queued.recv().await {
                output.write_all(&line).await?;
            }
            io::Result::Ok(())
        };
        // A client sends nothing while it waits, so input here means that it has gone.
        let pipe = tokio::select! {
            biased;
            written = async { tokio::try_join!(answer, write) } => written?.0,
            _ = input.fill_buf() => return Ok(()),
        };
        if let Some(pipe) = pipe {
            return pipe::join_client(input, output, pipe).await;
        }
        if is_spare {
            return Ok(());
        }
    }
}

/// The client gets only the message, so the log keeps the chain of sources.
fn log_failure(error: &Error) {
    if error.is_failure() {
        tracing::warn!(error = error as &dyn std::error::Error, "a call failed");
    }
}
