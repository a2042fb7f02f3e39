//! The dispatcher. It identifies the caller, checks what the operation needs, and runs its handler.

use std::sync::Arc;

use bedo_api::{Call, Result};
use serde_json::Value;
use tokio::sync::mpsc;

use crate::{
    access::{Caller, Connection, Credentials},
    devices,
    engine::Tx,
    node::{
        Node, Runtime,
        compose::{Calls, Dispatch},
        handler::{Handler, Kind},
        pipe::Pipe,
    },
};

pub enum Answer {
    Output(Value),
    /// The caller's connection is to be joined to this.
    Pipe(Pipe),
}

pub async fn dispatch(
    runtime: Arc<Runtime>,
    call: Call,
    connection: Connection,
    lines: mpsc::Sender<Vec<u8>>,
) -> Result<Answer> {
    let Call { op, args, identity, idem } = call;
    let device = identity.device.clone();
    let served =
        serve(runtime.clone(), Credentials { identity, connection }, op, args, idem, lines);
    let Some(pass) = device else { return served.await };
    tokio::select! {
        biased;
        revoked = devices::attend(&runtime, pass) => Err(revoked),
        answer = served => answer,
    }
}

/// Identifies the caller, and refuses a call that it may not make.
fn admit(
    node: &Node,
    tx: &Tx,
    credentials: &Credentials,
    handler: &Handler,
    args: &Value,
) -> Result<Caller> {
    let caller = Caller::admit(node, tx, credentials, handler.need)?;
    if caller == Caller::Device {
        devices::limits::check(tx, &node.fleet, handler.name, args)?;
    }
    Ok(caller)
}

async fn serve(
    runtime: Arc<Runtime>,
    credentials: Credentials,
    op: String,
    args: Value,
    idem: Option<String>,
    lines: mpsc::Sender<Vec<u8>>,
) -> Result<Answer> {
    let handler = Handler::find(&op)?;
    let admitted = {
        let credentials = credentials.clone();
        move |node: &mut Node, tx: &mut Tx| {
            admit(node, tx, &credentials, handler, &args).map(|caller| (caller, args))
        }
    };
    let output = match handler.kind {
        Kind::Transact { run, spread } => {
            let step = move |node: &mut Node, tx: &mut Tx| {
                let (caller, args) = admitted(node, tx)?;
                run(node, tx, &caller, args, idem)
            };
            let output = runtime.engine.run(step).await?;
            runtime.spread(spread).await;
            Ok(output)
        }
        Kind::Inspect(prepare) => {
            let step = move |node: &mut Node, tx: &mut Tx| {
                let (caller, args) = admitted(node, tx)?;
                prepare(node, tx, &caller, args)
            };
            let reading = runtime.engine.run(step).await?;
            runtime.read(reading).await
        }
        Kind::Wait(run) => {
            let (caller, args) = runtime.engine.run(admitted).await?;
            run(runtime, caller, args, lines).await
        }
        Kind::Compose(run) => {
            let (_, args) = runtime.engine.run(admitted).await?;
            run(Calls::new(on_behalf_of(credentials, runtime), idem), args, lines).await
        }
        Kind::Upgrade(run) => {
            let (caller, args) = runtime.engine.run(admitted).await?;
            return run(runtime, caller, args).await.map(Answer::Pipe);
        }
    };
    output.map(Answer::Output)
}

fn on_behalf_of(credentials: Credentials, runtime: Arc<Runtime>) -> Box<Dispatch> {
    Box::new(move |op, args, idem, lines| {
        let served = serve(runtime.clone(), credentials.clone(), op.to_owned(), args, idem, lines);
        Box::pin(async {
            match served.await? {
                Answer::Output(output) => Ok(output),
                Answer::Pipe(_) => {
                    Err(bedo_api::Error::internal("only a connection can become a stream"))
                }
            }
        })
    })
}

/// Runs a call within one step, for a node that has no runtime. The operation must not wait.
#[cfg(any(test, feature = "simulation"))]
pub fn run_step(
    node: &mut Node,
    tx: &mut Tx,
    credentials: &Credentials,
    call: Call,
) -> Result<Value> {
    let handler = Handler::find(&call.op)?;
    let caller = admit(node, tx, credentials, handler, &call.args)?;
    match handler.kind {
        Kind::Transact { run, .. } => run(node, tx, &caller, call.args, call.idem),
        Kind::Inspect(prepare) => prepare(node, tx, &caller, call.args)?(tx.db),
        Kind::Wait(_) | Kind::Compose(_) | Kind::Upgrade(_) => {
            Err(bedo_api::Error::internal("an operation that waits needs a runtime"))
        }
    }
}
