//! A newcomer's one exchange with its inviter.

use std::time::Duration;

use bedo_proto::{
    SecretKey,
    join_key::JoinKey,
    wire::{Greeting, MAX_FRAME, Verdict},
};
use futures::StreamExt;
use libp2p::swarm::{DialError, SwarmEvent};

use super::{
    codec,
    transport::{self, Transport},
};
use crate::api::{Code, Error, Result};

const ATTEMPT: Duration = Duration::from_secs(8);

/// The connection is encrypted to the inviter's key, so nobody else learns the secret.
pub async fn ask_to_join(own: &SecretKey, key: &JoinKey, greeting: &Greeting) -> Result<Verdict> {
    let attempt = |transport| async move {
        let asked = tokio::time::timeout(ATTEMPT, ask(own, key, greeting, transport)).await;
        asked.unwrap_or_else(|_| Err(unreachable(key)))
    };
    match attempt(Transport::Tcp).await {
        Err(error) if error.code == Code::Unreachable => attempt(Transport::Quic).await,
        result => result,
    }
}

async fn ask(
    own: &SecretKey,
    key: &JoinKey,
    greeting: &Greeting,
    transport: Transport,
) -> Result<Verdict> {
    let mut swarm = transport::swarm(own)?;
    let inviter = transport::peer_id(key.inviter).ok_or_else(|| unreachable(key))?;
    let sockets = transport::resolve(&key.addresses).await;
    swarm.dial(transport.dial(inviter, &sockets)).map_err(|_| unreachable(key))?;
    let opened = loop {
        match swarm.select_next_some().await {
            SwarmEvent::Behaviour(opened) => break opened,
            SwarmEvent::OutgoingConnectionError {
                error: DialError::WrongPeerId { .. }, ..
            } => {
                let message = "the machine at the key's address is not the one that made the key: \
                               the key is of another fleet, or that machine has moved";
                return Err(Error::new(
                    Code::WrongFleet,
                    message,
                    "ask for a new key: `bedo invite`",
                ));
            }
            SwarmEvent::OutgoingConnectionError { .. } => return Err(unreachable(key)),
            _ => {}
        }
    };
    let exchange = async {
        let mut stream = opened.stream.await.ok()?;
        codec::write(&mut stream, greeting).await.ok()?;
        codec::read(&mut stream, MAX_FRAME).await.ok()
    };
    let verdict = tokio::select! {
        verdict = exchange => verdict,
        () = swarm.for_each(|_| async {}) => None,
    };
    verdict.ok_or_else(|| unreachable(key))
}

fn unreachable(key: &JoinKey) -> Error {
    Error::new(
        Code::Unreachable,
        format!("cannot reach the inviting machine at {}", key.addresses.join(", ")),
        "check that its node runs (`bedo status`) and that the port is open, then try the same key again",
    )
}
