//! Circuits: two streams that a third machine joins, for machines that cannot reach each other.
//!
//! The two ends run their own Noise handshake inside, so the relay sees only how many bytes pass.
//! The relay also tells each end the other's observed address, which is all that hole punching
//! needs.

use std::{
    io,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use bedo_proto::{
    MachineId,
    wire::{Circuit, Greeting, MAX_FRAME, MAX_GREETING},
};
use futures::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use libp2p::{
    Stream,
    core::upgrade::{InboundConnectionUpgrade, OutboundConnectionUpgrade},
    identity::Keypair,
    noise,
};
use tokio::{
    sync::{Semaphore, mpsc},
    time::timeout,
};

use crate::{
    Mesh, Route,
    behaviour::Opener,
    codec::{self, Wire},
    greeting,
    link::{self, Origin},
    transport,
};

/// The most circuits on one connection, enough for one to each machine of a large fleet. A circuit
/// between members has no limit of bytes or time.
const MAX_CIRCUITS: usize = 256;
const MAX_OPENING: usize = 256;
/// How long a circuit may be silent. It is longer than a link's own limit, so the link times out
/// first.
const IDLE: Duration = codec::SILENCE.saturating_mul(3);

fn refused(why: &str) -> io::Error {
    io::Error::other(why.to_owned())
}

/// Takes the streams that `peer` opens beside its link, for as long as the connection lasts.
pub async fn serve(mesh: &Mesh, peer: MachineId, mut incoming: mpsc::Receiver<Stream>) {
    let places = Arc::new(Semaphore::new(MAX_CIRCUITS));
    while let Some(stream) = incoming.recv().await {
        let place = places.clone().try_acquire_owned().ok().filter(|_| mesh.knows(peer));
        let (mesh, Some(place)) = (mesh.clone(), place) else { continue };
        tokio::spawn(async move {
            if let Err(error) = take(&mesh, peer, stream).await {
                tracing::debug!(?peer, %error, "a circuit ended");
            }
            drop(place);
        });
    }
}

async fn take(mesh: &Mesh, peer: MachineId, mut stream: Stream) -> io::Result<()> {
    match codec::read(&mut stream, MAX_OPENING).await? {
        Circuit::To(to) if mesh.0.routes.borrow().relays => {
            join_up(mesh, peer, stream, to, false).await
        }
        Circuit::To(_) | Circuit::Open { .. } => Err(refused("this machine is not a relay")),
        Circuit::From { peer: far, seen_at, joining } => {
            let greeted = timeout(greeting::TIME, async {
                let mut stream = seal(&mesh.0.key, stream, far, false).await?;
                let greeting = codec::read(&mut stream, MAX_GREETING).await?;
                if joining != matches!(greeting, Greeting::Join { .. }) {
                    return Err(refused("a circuit is either for a link or for joining"));
                }
                let start = greeting::answer(mesh, far, &mut stream, greeting).await?;
                Ok(start.map(|start| (stream, start)))
            });
            let Some((stream, start)) = greeted.await?? else { return Ok(()) };
            mesh.sighted(far, seen_at);
            let origin = Origin { dialled: false, route: Route::Relayed(peer), opener: None };
            link::run(mesh, far, stream, start, origin).await
        }
    }
}

/// Makes a link to `peer` through `relay`, and runs it.
pub async fn dial(mesh: &Mesh, relay: MachineId, peer: MachineId) -> io::Result<()> {
    let greeted = timeout(greeting::TIME, async {
        let mut stream = direct(mesh, relay)?.0.open().await?;
        codec::write(&mut stream, &Circuit::To(peer)).await?;
        let (mut stream, seen_at) = enter(&mesh.0.key, stream, peer).await?;
        mesh.sighted(peer, seen_at);
        let start = if mesh.is_linked(peer) {
            None
        } else {
            greeting::greet(mesh, peer, &mut stream).await?
        };
        io::Result::Ok(start.map(|start| (stream, start)))
    });
    let Some((stream, start)) = greeted.await?? else { return Ok(()) };
    let origin = Origin { dialled: true, route: Route::Relayed(relay), opener: None };
    link::run(mesh, peer, stream, start, origin).await
}

/// Waits for the relay to open the circuit requested on `stream`, and runs the Noise handshake with
/// `peer`. Also returns the address at which the relay sees `peer`.
pub async fn enter(
    key: &Keypair,
    mut stream: Stream,
    peer: MachineId,
) -> io::Result<(noise::Output<Stream>, Option<std::net::SocketAddr>)> {
    let Circuit::Open { seen_at } = codec::read(&mut stream, MAX_OPENING).await? else {
        return Err(refused("the relay opened no circuit"));
    };
    Ok((seal(key, stream, peer, true).await?, seen_at))
}

async fn seal(
    key: &Keypair,
    stream: Stream,
    peer: MachineId,
    dialled: bool,
) -> io::Result<noise::Output<Stream>> {
    let noise = noise::Config::new(key).map_err(io::Error::other)?;
    let handshake = if dialled {
        noise.upgrade_outbound(stream, "/noise")
    } else {
        noise.upgrade_inbound(stream, "/noise")
    };
    let (found, stream) = handshake.await.map_err(io::Error::other)?;
    if transport::machine_id(found) == Some(peer) {
        Ok(stream)
    } else {
        Err(refused("another machine is at the end of the circuit"))
    }
}

fn direct(mesh: &Mesh, peer: MachineId) -> io::Result<(Opener, Route)> {
    let links = mesh.0.links.borrow();
    let link = links.get(&peer).and_then(|link| Some((link.opener.clone()?, link.path.route)));
    link.ok_or_else(|| refused("no direct link to that machine"))
}

/// Relays between `near`, a stream that `from` opened, and the machine `to`. If `joining`, `from`
/// is not yet a member, and the circuit carries only enough bytes for a greeting and a verdict.
pub async fn join_up(
    mesh: &Mesh,
    from: MachineId,
    mut near: impl Wire,
    to: MachineId,
    joining: bool,
) -> io::Result<()> {
    // Only QUIC dials from the listening port, so only its observed address can be dialled back
    // through a NAT.
    let seen_at = |machine| match direct(mesh, machine) {
        Ok((_, Route::Quic(socket))) if !joining => Some(socket),
        _ => None,
    };
    let mut far = direct(mesh, to)?.0.open().await?;
    codec::write(&mut far, &Circuit::From { peer: from, seen_at: seen_at(from), joining }).await?;
    codec::write(&mut near, &Circuit::Open { seen_at: seen_at(to) }).await?;
    let limits = if joining {
        [MAX_GREETING, 2 * MAX_FRAME].map(|bytes| bytes as u64)
    } else {
        [u64::MAX; 2]
    };
    let ((from_near, to_near), (from_far, to_far)) = (near.split(), far.split());
    tokio::try_join!(
        pass(mesh, from_near.take(limits[0]), to_far),
        pass(mesh, from_far.take(limits[1]), to_near)
    )
    .map(drop)
}

async fn pass(
    mesh: &Mesh,
    mut input: impl AsyncRead + Unpin,
    mut output: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut buffer = vec![0; 32 << 10];
    loop {
        let count = timeout(IDLE, input.read(&mut buffer)).await??;
        if count == 0 {
            return output.close().await;
        }
        output.write_all(&buffer[..count]).await?;
        output.flush().await?;
        mesh.0.traffic.relayed.fetch_add(count as u64, Ordering::Relaxed);
    }
}
