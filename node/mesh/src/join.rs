//! A newcomer's join request to its inviter: sent directly, through a member, or on a connection
//! that the inviter dials.
//!
//! Every route is encrypted to the inviter's key, so nobody else learns the secret.

use std::{collections::BTreeSet, future, net::SocketAddr, time::Duration};

use bedo_api::{Code, Error, Result};
use bedo_proto::{
    MachineId, SecretKey,
    join_key::JoinKey,
    wire::{Greeting, MAX_FRAME, MAX_GREETING, Refusal, Verdict},
};
use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use libp2p::{
    Stream,
    identity::Keypair,
    swarm::{ConnectionId, DialError, SwarmEvent},
};
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{
    Mesh,
    behaviour::Opened,
    codec::{self, Wire},
    greeting, relay,
    transport::{self, Transport},
};

const ATTEMPT: Duration = Duration::from_secs(8);
const PAUSE: Duration = Duration::from_secs(1);
/// How long TCP has before QUIC is tried too. TCP goes first because it reports a closed port
/// sooner.
const TCP_LEAD: Duration = Duration::from_millis(300);
/// How long a newcomer only dials, before it also listens for a call from the inviter.
const ALONE: Duration = Duration::from_secs(2);
/// How many callers other than the inviter a waiting newcomer reads greetings from at once.
const MAX_STRANGERS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Miss {
    Silence,
    AnotherMachine,
}

/// A connection outside any running node's swarm. It closes when this is dropped.
struct Call {
    peer: MachineId,
    stream: Stream,
    _swarm: JoinSet<()>,
}

async fn call_by(
    key: &Keypair,
    peer: Option<MachineId>,
    transport: Transport,
    socket: SocketAddr,
) -> Result<Call, Miss> {
    sleep(if transport == Transport::Quic { TCP_LEAD } else { Duration::ZERO }).await;
    let mut swarm = transport::swarm(key).map_err(|_| Miss::Silence)?;
    swarm
        .dial(transport.dial(peer.and_then(transport::peer_id), socket))
        .map_err(|_| Miss::Silence)?;
    let mut opened = loop {
        match swarm.select_next_some().await {
            SwarmEvent::Behaviour(opened) => break opened,
            SwarmEvent::OutgoingConnectionError {
                error: DialError::WrongPeerId { .. }, ..
            } => return Err(Miss::AnotherMachine),
            SwarmEvent::OutgoingConnectionError { .. } => return Err(Miss::Silence),
            _ => {}
        }
    };
    let mut running = JoinSet::new();
    running.spawn(swarm.for_each(|_| async {}));
    let stream = opened.first_stream().await.map_err(|_| Miss::Silence)?;
    Ok(Call {
        peer: transport::machine_id(opened.peer).ok_or(Miss::Silence)?,
        stream,
        _swarm: running,
    })
}

/// The first of `tries` to succeed within [`ATTEMPT`], or else the most informative failure.
async fn first<T>(
    tries: impl IntoIterator<Item = impl Future<Output = Result<T, Miss>>>,
) -> Result<T, Miss> {
    let mut tries: FuturesUnordered<_> =
        tries.into_iter().map(|each| timeout(ATTEMPT, each)).collect();
    let mut worst = Miss::Silence;
    while let Some(result) = tries.next().await {
        match result.unwrap_or(Err(Miss::Silence)) {
            Ok(found) => return Ok(found),
            Err(miss) => worst = worst.max(miss),
        }
    }
    Err(worst)
}

async fn call(key: &Keypair, peer: Option<MachineId>, addresses: &[String]) -> Result<Call, Miss> {
    let sockets = transport::resolve(addresses).await;
    let ways = sockets
        .into_iter()
        .flat_map(|socket| [Transport::Tcp, Transport::Quic].map(|by| (by, socket)));
    first(ways.map(|(transport, socket)| call_by(key, peer, transport, socket))).await
}

async fn exchange(stream: &mut impl Wire, greeting: &Greeting) -> Result<Verdict, Miss> {
    codec::write(stream, greeting).await.map_err(|_| Miss::Silence)?;
    codec::read(stream, MAX_FRAME).await.map_err(|_| Miss::Silence)
}

/// Reads and discards an unwanted caller's greeting. If the connection closed sooner, the caller
/// could not tell a refusal from a closed port.
async fn hear_out(mut opened: Opened) -> ConnectionId {
    let greeted = async {
        let mut stream = opened.first_stream().await.ok()?;
        codec::read::<Greeting>(&mut stream, MAX_GREETING).await.ok()
    };
    timeout(greeting::TIME, greeted).await.ok();
    opened.connection
}

pub struct Newcomer<'a> {
    own: Keypair,
    key: &'a JoinKey,
    greeting: &'a Greeting,
}

impl<'a> Newcomer<'a> {
    pub fn new(own: &SecretKey, key: &'a JoinKey, greeting: &'a Greeting) -> Result<Self> {
        Ok(Self { own: transport::keypair(own)?, key, greeting })
    }

    /// Asks to join, and retries until `patience` runs out or the key expires. Meanwhile it listens
    /// on `sockets` for a call from the inviter, and passes the addresses for that call to `waits`.
    pub async fn ask(
        &self,
        sockets: &[SocketAddr],
        patience: Duration,
        waits: impl FnOnce(Vec<String>),
    ) -> Result<Verdict> {
        let called = async {
            sleep(ALONE).await;
            match self.be_called(sockets, waits).await {
                Ok(verdict) => verdict,
                Err(_) => future::pending().await,
            }
        };
        let trying = async {
            loop {
                match self.try_each_way().await {
                    Err(Miss::Silence) if self.key.expires > bedo_sys::now() => sleep(PAUSE).await,
                    result => break result,
                }
            }
        };
        let result = tokio::select! {
            verdict = called => Ok(verdict),
            result = trying => result,
            () = sleep(patience) => Err(Miss::Silence),
        };
        result.map_err(|miss| match miss {
            Miss::AnotherMachine => Error::new(
                Code::WrongFleet,
                "the machine at the key's address is not the one that made the key: \
                 the key is of another fleet, or that machine has moved",
                "ask for a new key: `bedo invite`",
            ),
            Miss::Silence => Error::new(
                Code::Unreachable,
                format!("cannot reach the inviting machine at {}", self.key.addresses.join(", ")),
                "check that its node runs (`bedo status`) and that the port is open, then try the \
                 same key again",
            ),
        })
    }

    async fn try_each_way(&self) -> Result<Verdict, Miss> {
        let JoinKey { fleet, inviter, addresses, helpers, .. } = self.key;
        let direct = async {
            let mut call = call(&self.own, Some(*inviter), addresses).await?;
            exchange(&mut call.stream, self.greeting).await
        };
        let forwarded = helpers.iter().map(|(helper, addresses)| async move {
            let mut call =
                call(&self.own, Some(*helper), addresses).await.map_err(|_| Miss::Silence)?;
            let request = Greeting::Forward { fleet: *fleet, to: *inviter };
            codec::write(&mut call.stream, &request).await.map_err(|_| Miss::Silence)?;
            let (mut stream, _) =
                relay::enter(&self.own, call.stream, *inviter).await.map_err(|_| Miss::Silence)?;
            exchange(&mut stream, self.greeting).await
        });
        first(forwarded.map(FutureExt::boxed_local).chain([direct.boxed_local()])).await
    }

    async fn be_called(
        &self,
        sockets: &[SocketAddr],
        waits: impl FnOnce(Vec<String>),
    ) -> Result<Verdict> {
        let mut swarm = transport::listen(&self.own, sockets)?;
        let (mut listening, mut waits) = (BTreeSet::new(), Some(waits));
        let mut all_listed = std::pin::pin!(sleep(Duration::from_millis(200)));
        let (mut calls, mut strangers) = (FuturesUnordered::new(), FuturesUnordered::new());
        loop {
            tokio::select! {
                event = swarm.select_next_some() => match event {
                    SwarmEvent::NewListenAddr { address, .. } => {
                        listening.extend(transport::parse(&address).map(|(_, socket)| socket));
                    }
                    SwarmEvent::Behaviour(mut opened)
                        if transport::machine_id(opened.peer) == Some(self.key.inviter) =>
                    {
                        calls.push(async move {
                            let mut stream = opened.first_stream().await.ok()?;
                            let greeting = codec::read(&mut stream, MAX_GREETING).await.ok()?;
                            let Greeting::Call = greeting else { return None };
                            exchange(&mut stream, self.greeting).await.ok()
                        });
                    }
                    SwarmEvent::Behaviour(opened) if strangers.len() < MAX_STRANGERS => {
                        strangers.push(hear_out(opened));
                    }
                    SwarmEvent::Behaviour(opened) => _ = swarm.close_connection(opened.connection),
                    _ => {}
                },
                () = &mut all_listed, if waits.is_some() => {
                    if let Some(waits) = waits.take() {
                        waits(crate::addresses::to_advertise(&listening));
                    }
                }
                Some(connection) = strangers.next() => {
                    swarm.close_connection(connection);
                }
                Some(Some(verdict)) = calls.next() => return Ok(verdict),
            }
        }
    }
}

impl Mesh {
    /// Connects to the machine at `address`, and returns its id. That is either a member, or a
    /// newcomer that waits with a join key from this machine and is then admitted.
    pub async fn call_at(&self, address: &str) -> Result<MachineId> {
        if transport::resolve(&[address.to_owned()]).await.is_empty() {
            return Err(Error::new(
                Code::Unreachable,
                format!("the name in {address} is not found"),
                "check its spelling, or give an IP address",
            ));
        }
        let mut call = call(&self.0.key, None, &[address.to_owned()]).await.map_err(|_| {
            let hint = "check that `bedo join` or the node runs there, and that the port is open \
                for TCP or UDP";
            Error::new(Code::Unreachable, format!("no other machine answers at {address}"), hint)
        })?;
        if self.knows(call.peer) {
            return Ok(call.peer);
        }
        let judged = timeout(greeting::TIME, async {
            codec::write(&mut call.stream, &Greeting::Call).await.ok()?;
            let asked @ Greeting::Join { .. } =
                codec::read(&mut call.stream, MAX_GREETING).await.ok()?
            else {
                return None;
            };
            greeting::judge(self, call.peer, &mut call.stream, asked).await.ok()
        });
        let message = match judged.await.ok().flatten() {
            Some(Verdict::Joined { .. }) => return Ok(call.peer),
            Some(Verdict::Refused(Refusal::OtherFleet)) | None => {
                format!(
                    "the machine at {address} is not a member, and waits with no key from this \
                     machine"
                )
            }
            Some(_) => format!("the machine at {address} was refused, and says why"),
        };
        Err(Error::new(
            Code::Forbidden,
            message,
            "run `bedo connect` on the machine that made the key, or make a new one with `bedo \
             invite`",
        ))
    }
}
