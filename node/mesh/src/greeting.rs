//! The first exchange on a stream, after which it is a link or is closed.

use std::{io, time::Duration};

use bedo_proto::{
    MachineId, Nonce,
    wire::{Greeting, MAX_FRAME, Verdict},
};
use tokio::sync::oneshot;

use crate::{
    Event, Mesh,
    codec::{self, Wire},
};

/// How long a new connection has to become a link.
pub const TIME: Duration = Duration::from_secs(10);

/// Greets the peer. If it welcomes this machine, returns the nonce that identifies the current run
/// of its node.
pub async fn greet(
    mesh: &Mesh,
    peer: MachineId,
    stream: &mut impl Wire,
) -> io::Result<Option<Nonce>> {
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

/// Answers the peer's greeting. If this machine welcomes it, returns the nonce that identifies the
/// current run of the peer's node.
pub async fn answer(
    mesh: &Mesh,
    peer: MachineId,
    stream: &mut impl Wire,
    greeting: Greeting,
) -> io::Result<Option<Nonce>> {
    let start = if let Greeting::Hello { start, .. } = greeting { Some(start) } else { None };
    let verdict = judge(mesh, peer, stream, greeting).await?;
    Ok(start.filter(|_| matches!(verdict, Verdict::Welcome { .. })))
}

/// Has the engine judge `greeting`, and tells the peer.
pub async fn judge(
    mesh: &Mesh,
    peer: MachineId,
    stream: &mut impl Wire,
    greeting: Greeting,
) -> io::Result<Verdict> {
    let (reply, verdict) = oneshot::channel();
    mesh.report(Event::Greeting { peer, greeting, reply }).await;
    let verdict = verdict.await.map_err(io::Error::other)?;
    codec::write(stream, &verdict).await?;
    if !matches!(verdict, Verdict::Welcome { .. }) {
        // Closing first could discard the verdict, so the other side closes when it has read it.
        codec::read_bytes(stream, 0).await.ok();
    }
    Ok(verdict)
}
