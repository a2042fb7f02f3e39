//! A link after its greeting: frames in both directions, heartbeats, pings and streams.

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
    wire::{Frame, MAX_FRAME, Pong},
};
use futures::{
    AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt,
    io::{BufReader, BufWriter},
};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch},
    time::{Instant, sleep, sleep_until, timeout},
};

use crate::{
    Event, Measured, Mesh, Path, Route,
    behaviour::Opener,
    codec::{self, Wire},
    stream::{self, Streams},
};

/// What may wait to be sent to one peer. Beyond it frames are dropped, and repaired later.
const QUEUED_FRAMES: usize = 8192;
const QUEUED_BYTES: usize = 32 << 20;
/// The dialler sends a heartbeat after this much silence, and the other side echoes it. The echo
/// carries the transport's acknowledgement, which saves one packet in four.
const HEARTBEAT: Duration = Duration::from_millis(1500);
/// How long each side has to read the other's last frames.
const FAREWELL: Duration = Duration::from_secs(1);
/// The first ping is measured amid the link's first sync, so a second one follows soon.
const SECOND_PING: Duration = Duration::from_secs(2);
const PING_EVERY: Duration = Duration::from_secs(60);
/// How long a link has to answer a ping after this machine slept or lost an address. Closing a live
/// link by mistake costs only a new dial.
const DOUBT: Duration = Duration::from_millis(750);
/// Two links that open within this time come from both machines dialling at once.
const CROSSING: Duration = Duration::from_secs(2);

/// Who dialled a link's stream, and by which route.
pub struct Origin {
    pub dialled: bool,
    pub route: Route,
    /// Opens circuits on the link's connection. A relayed link has no connection of its own.
    pub opener: Option<Opener>,
}

/// The sending end of a link. Dropping it ends the link's streams, and closes the link once its
/// queue is written.
pub struct Link {
    pub id: u64,
    pub dialled: bool,
    pub path: Path,
    pub opener: Option<Opener>,
    pub streams: Streams,
    /// The nonce that identifies the current run of the peer's node.
    start: Nonce,
    born: Instant,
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

    /// Whether to keep this link rather than `new`. When both machines dial at once, both keep the
    /// better route, or else the link that the lower key dialled. Otherwise `new` wins: it would
    /// not have been dialled unless this link were dead or worse.
    pub fn outranks(&self, new: &Link, has_lower_key: bool) -> bool {
        let rank = |link: &Link| (link.path.route.grade(), link.dialled == has_lower_key);
        self.start == new.start && self.born.elapsed() < CROSSING && rank(self) > rank(new)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.streams.close();
    }
}

/// A heartbeat echo, ping or pong, which a link sends ahead of its queued frames.
enum Cue {
    Echo,
    Ping(u64),
    Pong(u64),
}

struct Life<'a> {
    mesh: &'a Mesh,
    peer: MachineId,
    id: u64,
    dialled: bool,
    route: Route,
    cues: mpsc::Sender<Cue>,
    pongs: watch::Sender<Option<Pong>>,
    streams: Streams,
}

/// Runs a link until its stream should be closed. `start` identifies the current run of the peer's
/// node.
pub async fn run(
    mesh: &Mesh,
    peer: MachineId,
    stream: impl Wire,
    start: Nonce,
    origin: Origin,
) -> io::Result<()> {
    let Origin { dialled, route, opener } = origin;
    let id = mesh.next_id();
    let (queue, queued) = mpsc::channel(QUEUED_FRAMES);
    let (cues, cued) = mpsc::channel(4);
    let streams = Streams::new(dialled);
    let dropped = Arc::new(AtomicBool::new(false));
    let link = Link {
        id,
        dialled,
        path: Path { route, measured: None },
        opener,
        streams: streams.clone(),
        start,
        born: Instant::now(),
        queue,
        room: Arc::new(Semaphore::new(QUEUED_BYTES)),
        dropped: dropped.clone(),
    };
    if !mesh.add_link(peer, link) {
        return Ok(());
    }
    mesh.report(Event::Link(peer)).await;
    let _open = mesh.0.open.subscribe();
    let life =
        Life { mesh, peer, id, dialled, route, cues, pongs: watch::Sender::default(), streams };
    let (input, mut output) = stream.split();
    let result = tokio::select! {
        result = life.receive(input) => result,
        result = life.transmit(&mut output, queued, cued, &dropped) => result,
        result = life.measure() => result,
    };
    if mesh.remove_link(peer, id) || !mesh.is_linked(peer) {
        mesh.report(Event::Link(peer)).await;
    }
    timeout(FAREWELL, output.close()).await.ok();
    result
}

impl Life<'_> {
    async fn receive(&self, input: impl AsyncRead + Unpin) -> io::Result<()> {
        let (Self { mesh, peer, .. }, mut input) = (self, BufReader::new(input));
        loop {
            let bytes = codec::read_bytes(&mut input, MAX_FRAME).await?;
            if bytes.is_empty() {
                if !self.dialled {
                    self.cues.try_send(Cue::Echo).ok();
                }
                continue;
            }
            mesh.0.traffic.received.fetch_add(bytes.len() as u64, Ordering::Relaxed);
            let room = mesh.0.inbound.clone().acquire_many_owned(bytes.len() as u32);
            let room = room.await.map_err(io::Error::other)?;
            // Decoding checks every signature, which for a page of history takes a while. A piece of a stream
            // has none, and is decoded sooner than it would reach another thread.
            let decoded = if bytes.len() <= 16_384 || stream::is_piece(&bytes) {
                cbor::decode(&bytes)
            } else {
                tokio::task::spawn_blocking(move || cbor::decode(&bytes)).await?
            };
            match decoded {
                Ok(Frame::Ping(number)) => _ = self.cues.try_send(Cue::Pong(number)),
                Ok(Frame::Pong(pong)) => _ = self.pongs.send_replace(Some(pong)),
                Ok(Frame::Stream(frame)) => {
                    if let Some(incoming) = self.streams.receive(frame)? {
                        mesh.report(Event::Stream { peer: *peer, incoming }).await;
                    }
                }
                Ok(frame) => mesh.report(Event::Frame { peer: *peer, frame, room }).await,
                Err(error) => tracing::debug!(?peer, %error, "skipped a frame"),
            }
        }
    }

    /// Sends cues first, then queued frames, and the frames of streams only when neither waits.
    async fn transmit(
        &self,
        output: impl AsyncWrite + Unpin,
        mut queued: mpsc::Receiver<(Vec<u8>, OwnedSemaphorePermit)>,
        mut cued: mpsc::Receiver<Cue>,
        dropped: &AtomicBool,
    ) -> io::Result<()> {
        let (mut output, mut last) = (BufWriter::new(output), Instant::now());
        let quiet = if self.dialled { HEARTBEAT } else { HEARTBEAT + HEARTBEAT / 4 };
        loop {
            let (bytes, _room) = tokio::select! {
                biased;
                Some(cue) = cued.recv() => (self.encode(cue, last), None),
                next = queued.recv() => match next {
                    Some((bytes, room)) => (bytes, Some(room)),
                    None => break,
                },
                frame = self.streams.next_frame() => (codec::encode(&Frame::Stream(frame)), None),
                () = sleep_until(last + quiet) => (vec![0; 4], None),
            };
            if !bytes.is_empty() {
                output.write_all(&bytes).await?;
                self.mesh.0.traffic.sent.fetch_add(bytes.len() as u64 - 4, Ordering::Relaxed);
                last = Instant::now();
            }
            if queued.is_empty() {
                output.flush().await?;
                if dropped.swap(false, Ordering::Relaxed) {
                    self.mesh.report(Event::Link(self.peer)).await;
                }
            }
        }
        output.close().await?;
        // The peer closes when it has read everything, which ends `receive` and with it this wait.
        sleep(FAREWELL).await;
        Ok(())
    }

    /// `last` is when the link last sent anything. An echo right after that is not needed.
    fn encode(&self, cue: Cue, last: Instant) -> Vec<u8> {
        match cue {
            Cue::Echo if last.elapsed() < HEARTBEAT / 2 => Vec::new(),
            Cue::Echo => vec![0; 4],
            Cue::Ping(number) => codec::encode(&Frame::Ping(number)),
            Cue::Pong(ping) => {
                let pong = Pong { ping, now: bedo_sys::now(), seen_at: self.route.remote() };
                codec::encode(&Frame::Pong(pong))
            }
        }
    }

    /// Pings periodically, and at once after this machine slept or lost an address. Fails if that
    /// second kind of ping gets no timely answer.
    async fn measure(&self) -> io::Result<()> {
        let (mut doubts, mut pongs) = (self.mesh.0.doubts.subscribe(), self.pongs.subscribe());
        let (mut is_doubted, mut round_trip) = (false, Duration::ZERO);
        for number in 0.. {
            let sent = Instant::now();
            self.cues.send(Cue::Ping(number)).await.ok();
            let answered = async {
                let pong = pongs.wait_for(|pong| pong.is_some_and(|pong| pong.ping == number));
                pong.await.ok().and_then(|pong| *pong)
            };
            let pong = tokio::select! {
                pong = answered => pong,
                _ = doubts.changed() => None,
                () = sleep(DOUBT + 2 * round_trip), if is_doubted => break,
            };
            let Some(Pong { now, seen_at, .. }) = pong else {
                is_doubted = true;
                continue;
            };
            round_trip = sent.elapsed();
            let clock_offset_ms = now.0.saturating_sub((bedo_sys::now() - round_trip / 2).0);
            self.mesh.note(self.peer, self.id, Measured { round_trip, clock_offset_ms, seen_at });
            self.mesh.report(Event::Measured(self.peer)).await;
            let pause = if number == 0 { SECOND_PING } else { PING_EVERY };
            is_doubted = timeout(pause, doubts.changed()).await.is_ok();
        }
        Err(io::Error::other("no answer after this machine slept or moved"))
    }
}
