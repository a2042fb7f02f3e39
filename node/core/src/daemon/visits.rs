//! Visits: calls that another machine makes here in the operator's name, which is how `bedo web --machine` works.

use std::{io, sync::Arc, time::Duration};

use bedo_api::{Call, Code, Error, Identity, Period, Reply, Result, web::CallOn};
use bedo_mesh::stream::{self, Stream};
use bedo_proto::{MachineId, presence::Feature, rights::Right, stream::Purpose, task::Cause};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    sync::mpsc,
    time::timeout,
};

use super::{
    dispatch::{self, Answer},
    socket::MAX_CALL,
};
use crate::{
    access::{self, Caller, Connection},
    engine::Tx,
    fleet::{LEDGER, PROFILE},
    node::{
        Node, Opened, Runtime,
        operation::{self, Items, Wait, register},
    },
    tasks::{executor::isolation, record},
};

/// A page makes many calls, so the audit log gets one entry for a visitor in this time.
const AUDITED_EVERY: Duration = Duration::from_secs(3600);
/// Nothing announces that a membership has run out, so an open call's right is checked again this often.
const REVIEW_EVERY: Period = Period(Duration::from_secs(10));
const CALL_PATIENCE: Duration = Duration::from_secs(60);
/// Several times the largest answer of any operation.
const MAX_LINE: u64 = 64 << 20;

register!(Wait for CallOn);
impl Wait for CallOn {
    async fn run(self, runtime: Arc<Runtime>, _: Caller, items: Items<Value>) -> Result<Value> {
        let CallOn { machine, op, args, idem } = self;
        let find = move |node: &mut Node, tx: &mut Tx| {
            let id = node.fleet.find_machine(&machine, tx.now)?.id;
            node.fleet.require_feature(id, Feature::Visits, "--machine")?;
            Ok((id, node.fleet.names().machine(id), id == node.fleet.me))
        };
        let (machine, name, is_here) = runtime.engine.run(find).await?;
        let call = serde_json::to_string(&Call { op, args, identity: Identity::default(), idem })?;
        if is_here {
            return answer(runtime, &call, items.into_lines()).await;
        }
        let unreachable =
            || Error::new(Code::Unreachable, format!("{name} is out of reach"), "see `bedo fleet`");
        let Opened::Stream(mut stream) = runtime.open(machine, Purpose::Visit).await? else {
            return Err(unreachable());
        };
        stream::send(&mut stream, &call).await.map_err(|_| unreachable())?;
        let mut lines = BufReader::new(stream);
        loop {
            let mut line = Vec::new();
            if (&mut lines).take(MAX_LINE).read_until(b'\n', &mut line).await.is_err()
                || !line.ends_with(b"\n")
            {
                return Err(unreachable());
            }
            match serde_json::from_slice(&line)? {
                Reply::Item(item) => items.send(item).await?,
                Reply::Ok(output) => return Ok(output),
                Reply::Error(error) => return Err(error),
            }
        }
    }
}

/// Grants and cards do not count: each covers one kind of work, and the operator may do everything.
fn require_welcome(node: &Node, tx: &Tx, peer: MachineId) -> Result<()> {
    let fleet = &node.fleet;
    if access::holds(tx, fleet, peer, Right::Exec) && isolation::of_role(tx, fleet, peer).is_none()
    {
        return Ok(());
    }
    let [here, peer] = [fleet.me, peer].map(|machine| fleet.names().machine(machine));
    let message = format!(
        "acting as the operator of {here} needs `exec` there by role, with no sandbox; {peer} lacks that"
    );
    Err(Error::new(
        Code::Forbidden,
        message,
        format!("no grant or card can allow it; do it on {here} itself"),
    ))
}

fn admit(node: &Node, tx: &mut Tx, peer: MachineId) -> Result<()> {
    require_welcome(node, tx, peer)?;
    let key = format!("visit of {peer}");
    if tx.db.meta(&key)?.is_some_and(|last| (last..last + AUDITED_EVERY).contains(&tx.now)) {
        return Ok(());
    }
    tx.db.set_meta(&key, &tx.now)?;
    let cause = Cause { behalf: [peer].into(), ..Cause::default() };
    record(tx, &node.fleet, cause, "act as this machine's operator", None)
}

async fn answer(runtime: Arc<Runtime>, call: &str, lines: mpsc::Sender<Vec<u8>>) -> Result<Value> {
    let call = Call {
        identity: Identity::default(),
        ..serde_json::from_str(call).map_err(Error::bad_call)?
    };
    match dispatch::dispatch(runtime, call, Connection::Node, lines).await? {
        Answer::Output(output) => Ok(output),
        Answer::Pipe(_) => {
            Err(Error::invalid("a visit cannot become a byte stream", "call it on this machine"))
        }
    }
}

/// Answers one call of `peer`, for as long as that machine is welcome.
pub async fn serve(runtime: &Arc<Runtime>, peer: MachineId, stream: Stream) -> io::Result<()> {
    let (mut input, mut output) = tokio::io::split(stream);
    let (lines, mut queued) = mpsc::channel(2);
    let reply = async move {
        let result = async {
            runtime.engine.run(move |node, tx| admit(node, tx, peer)).await?;
            let call =
                timeout(CALL_PATIENCE, stream::receive::<String>(&mut input, MAX_CALL as usize))
                    .await;
            let call = call.ok().and_then(Result::ok).ok_or_else(Error::node_stopped)?;
            let mut more = [0];
            tokio::select! {
                answered = answer(runtime.clone(), &call, lines.clone()) => answered,
                unwelcome = until_unwelcome(runtime, peer) => Err(unwelcome),
                // A visitor sends nothing while it waits, so this means that it has gone.
                _ = input.read(&mut more) => Err(Error::node_stopped()),
            }
        };
        let reply: Reply<Value, ()> = result.await.map_or_else(Reply::Error, Reply::Ok);
        lines.send(operation::line(&reply)).await.ok();
        Ok(input)
    };
    let write = async {
        while let Some(line) = queued.recv().await {
            output.write_all(&line).await?;
        }
        output.shutdown().await
    };
    let (mut input, ()) = tokio::try_join!(reply, write)?;
    // A refused visitor may still be sending its call, and would miss the refusal if the stream ended now.
    timeout(CALL_PATIENCE, tokio::io::copy(&mut input, &mut tokio::io::sink())).await.ok();
    Ok(())
}

async fn until_unwelcome(runtime: &Runtime, peer: MachineId) -> Error {
    let look =
        move |node: &mut Node, tx: &mut Tx| require_welcome(node, tx, peer).map(|()| None::<()>);
    loop {
        // A change of settings shows as a change of the profile.
        if let Err(error) =
            runtime.until([LEDGER.any(), PROFILE.any()], Some(REVIEW_EVERY), look).await
        {
            return error;
        }
    }
}
