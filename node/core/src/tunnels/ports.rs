//! The executor's side of a forward: which ports it reaches, and connecting to one.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
};

use bedo_api::{Code, Error, Result};
use bedo_proto::{
    MachineId, TaskId,
    channel::Channel,
    task::{Forward, State, Work},
};
use tokio::net::TcpStream;

use super::{serve, standing};
use crate::{
    daemon::SOCKETS,
    engine::Tx,
    node::{Node, Runtime},
    tasks::{Phase, Run, fault::refusal, load_work},
};

pub fn start(node: &mut Node, tx: &mut Tx, run: &mut Run, forward: &Forward) -> Result<()> {
    for port in &forward.ports {
        if is_nodes_own(tx, *port)? {
            let refused = own_port(&node.fleet.names().machine(node.fleet.me), *port);
            return run.end(tx, &node.fleet, State::Failed, Some(refusal(&refused)));
        }
    }
    run.phase = Phase::live(None);
    run.enter(tx, &node.fleet, State::Running)
}

/// Whether the mesh or the metrics listen there. To them, a forwarded connection would come from this very machine.
fn is_nodes_own(tx: &Tx, port: u16) -> Result<bool> {
    let mesh: Vec<SocketAddr> = tx.db.meta(SOCKETS)?.unwrap_or_default();
    Ok(mesh.iter().chain(&tx.config.metrics).any(|socket| socket.port() == port))
}

fn own_port(here: &str, port: u16) -> Error {
    Error::new(
        Code::Forbidden,
        format!("port {port} on {here} is the node's own"),
        "no right reaches that, so name another port",
    )
}

pub async fn connect(
    runtime: &Runtime,
    peer: MachineId,
    task: TaskId,
    port: u16,
) -> Result<TcpStream> {
    let is_a_page = runtime.page.ports().into_values().any(|page| page == port);
    let check = move |node: &mut Node, tx: &mut Tx| {
        let run = serve::admit(node, tx, peer, task, Channel::Port(port))?;
        let here = node.fleet.names().machine(node.fleet.me);
        let is_covered = match load_work(tx.db, task)? {
            Work::Forward(forward) => {
                forward.ports.contains(&port)
                    && standing::obstacle(tx, &node.fleet, &run, &forward)?.is_none()
            }
            _ => false,
        };
        if !is_covered {
            return Err(Error::new(
                Code::Forbidden,
                format!("the task does not cover port {port} on {here}"),
                "forward that port too",
            ));
        }
        if is_a_page || is_nodes_own(tx, port)? { Err(own_port(&here, port)) } else { Ok(here) }
    };
    let here = runtime.engine.run(check).await?;
    // A server that is told `localhost` listens on one of the two.
    let connected = match TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await {
        Err(first) => TcpStream::connect((Ipv6Addr::LOCALHOST, port)).await.map_err(|_| first),
        connected => connected,
    };
    connected.map_err(|error| {
        let message = match error.kind() {
            io::ErrorKind::ConnectionRefused => format!("nothing listens on port {port} of {here}"),
            _ => format!("cannot connect to port {port} of {here}: {error}"),
        };
        Error::new(
            Code::PortClosed,
            message,
            format!("start the server on {here}, and let it listen on 127.0.0.1"),
        )
    })
}
