//! The life of one connection: the greeting, then frames in both directions.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bedo_proto::{
    MachineId, Nonce, cbor,
    wire::{Greeting, MAX_FRAME, MAX_GREETING, Verdict},
};
use futures::{
    AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt,
    io::{BufReader, BufWriter},
};
use libp2p::{Stream, swarm::ConnectionId};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot},
    time::timeout,
};

use super::{Event, Mesh, behaviour::Opened, codec};

const GREETING_TIME: Duration = Duration::from_secs(10);
/// What may wait to be sent to one peer. Beyond it frames are dropped, and repaired later.
const QUEUED_FRAMES: usize = 8192;
const QUEUED_BYTES: usize = 32 << 20;

/// The sending end of a link. Dropping it closes the link once its queue is written.
pub struct Link {
    pub connection: ConnectionId,
    pub dialled: bool,
    /// The peer's present start.
    pub start: Nonce,
    queue: mpsc::Sender<(Vec<u8>, OwnedSemaphorePermit)>,
    room: Arc<Semaphore>,
    dropped: Arc<AtomicBool>,
}

impl Link {
    pub fn send(&self, bytes: Vec<u8>) -> bool {
        let size = u32::try_from(bytes.len()).ok().filter(|_| bytes.len() <= MAX_FRAME);
        let room = size.and_then(|size| self.room.clone().try_acquire_many_owned(size).ok());
        let queued = room.is_some_and(|room| self.queue.try_send((bytes, room)).is_ok());
        self.dropped.fetch_or(!queued && size.is_some(), Ordering::Relaxed);
        queued
    }
}

/// Runs until the connection should be closed. `greeting` is given back once the peer is judged.
pub async fn run(
    mesh: &Mesh,
    peer: MachineId,
    opened: Opened,
    greeting: Option<OwnedSemaphorePermit>,
) -> io::Result<()> {
    let Opened { connection, dialled, stream, .. } = opened;
    let greeted = timeout(GREETING_TIME, async {
        let mut stream = stream.await.map_err(io::Error::other)?;
        let start = match dialled {
            true => greet(mesh, peer, &mut stream).await?,
            false => answer(mesh, peer, &mut stream).await?,
        };
        io::Result::Ok(start.map(|start| (stream, start)))
    });
    let Some((stream, start)) = greeted.await?? else { return Ok(()) };
    drop(greeting);

    let (queue, queued) = mpsc::channel(QUEUED_FRAMES);
    let dropped = Arc::new(AtomicBool::new(false));
    let room = Arc::new(Semaphore::new(QUEUED_BYTES));
    if !mesh
        .add_link(peer, Link { connection, dialled, start, queue, room, dropped: dropped.clone() })
    {
        return Ok(());
    }
    mesh.report(Event::Link(peer)).await;
    let _open = mesh.0.open.subscribe();
    let (input, mut output) = stream.split();
    let result = tokio::select! {
        result = receive(mesh, peer, input) => result,
        result = transmit(mesh, peer, &mut output, queued, &dropped) => result,
    };
    mesh.remove_link(peer, connection);
    timeout(codec::HEARTBEAT, output.close()).await.ok();
    mesh.report(Event::Link(peer)).await;
    result
}

async fn greet(mesh: &Mesh, peer: MachineId, stream: &mut Stream) -> io::Result<Option<Nonce>> {
    let hello = mesh.0.plan.borrow().hello.clone();
    let Some(hello) = hello else { return Ok(None) };
    codec::write(stream, &hello).await?;
    match codec::read(stream, MAX_FRAME).await? {
        Verdict::Welcome { start } => return Ok(Some(start)),
        Verdict::Refused(refusal) => mesh.report(Event::Refused { peer, refusal }).await,
        Verdict::Joined { .. } => {}
    }
    Ok(None)
}

async fn answer(mesh: &Mesh, peer: MachineId, stream: &mut Stream) -> io::Result<Option<Nonce>> {
    let greeting = codec::read(stream, MAX_GREETING).await?;
    let start = match greeting {
        Greeting::Hello { start, .. } => Some(start),
        Greeting::Join { .. } => None,
    };
    let (reply, verdict) = oneshot::channel();
    mesh.report(Event::Greeting { peer, greeting, reply }).await;
    let verdict = verdict.await.map_err(io::Error::other)?;
    codec::write(stream, &verdict).await?;
    if matches!(verdict, Verdict::Welcome { .. }) {
        return Ok(start);
    }
    // Closing first could discard the verdict, so the other side closes when it has read it.
    codec::read_bytes(stream, 0).await.ok();
    Ok(None)
}

async fn receive(mesh: &Mesh, peer: MachineId, input: impl AsyncRead + Unpin) -> io::Result<()> {
    let mut input = BufReader::new(input);
    loop {
        let bytes = codec::read_bytes(&mut input, MAX_FRAME).await?;
        if bytes.is_empty() {
            continue;
        }
        let room = mesh
            .0
            .inbound
            .clone()
            .acquire_many_owned(bytes.len() as u32)
            .await
            .map_err(io::Error::other)?;
        // Decoding checks every signature in the frame, which for a page of history takes a while.
        let decoded = match bytes.len() {
            0..=16_384 => cbor::decode(&bytes),
            _ => tokio::task::spawn_blocking(move || cbor::decode(&bytes)).await?,
        };
        match decoded {
            Ok(frame) => mesh.report(Event::Frame { peer, frame, room }).await,
            Err(error) => tracing::debug!(?peer, %error, "skipped a frame"),
        }
    }
}

async fn transmit(
    mesh: &Mesh,
    peer: MachineId,
    output: impl AsyncWrite + Unpin,
    mut queued: mpsc::Receiver<(Vec<u8>, OwnedSemaphorePermit)>,
    dropped: &AtomicBool,
) -> io::Result<()> {
    let mut output = BufWriter::new(output);
    loop {
        match timeout(codec::HEARTBEAT, queued.recv()).await {
            Ok(Some((bytes, _room))) => output.write_all(&bytes).await?,
            Ok(None) => break,
            Err(_) => output.write_all(&[0; 4]).await?,
        }
        if queued.is_empty() {
            output.flush().await?;
            if dropped.swap(false, Ordering::Relaxed) {
                mesh.report(Event::Link(peer)).await;
            }
        }
    }
    output.close().await?;
    // The peer closes when it has read everything, which ends `receive` and with it this wait.
    tokio::time::sleep(codec::HEARTBEAT).await;
    Ok(())
}
