//! The dispatcher. It identifies the caller, checks what the operation needs, and runs its handler.

use std::sync::Arc;

use bedo_api::{Call, Result};
use serde_json::Value;
use tokio::sync::mpsc;

use crate::{
    access::{Caller, Claim, Source},
    engine::Tx,
    node::{
        Node, Runtime,
        handler::{Handler, Kind},
    },
};

pub async fn dispatch(
    runtime: Arc<Runtime>,
    call: Call,
    source: Source,
    lines: mpsc::Sender<Vec<u8>>,
) -> Result<Value> {
    let Call { op, args, identity, idem } = call;
    let (handler, claim) = (Handler::find(&op)?, Claim { identity, source });
    let admit = move |node: &Node, tx: &Tx| Caller::admit(node, tx, &claim, handler.need);
    match handler.kind {
        Kind::Transact { run, spread } => {
            let step = move |node: &mut Node, tx: &mut Tx| {
                let caller = admit(node, tx)?;
                run(node, tx, &caller, args, idem)
            };
            let output = runtime.engine.run(step).await?;
            runtime.spread(spread).await;
            Ok(output)
        }
        Kind::Inspect(prepare) => {
            let step =
                move |node: &mut Node, tx: &mut Tx| prepare(node, tx, &admit(node, tx)?, args);
            let reading = runtime.engine.run(step).await?;
            runtime.read(reading).await
        }
        Kind::Wait(run) => {
            let caller = runtime.engine.run(move |node, tx| admit(node, tx)).await?;
            run(runtime, caller, args, lines).await
        }
    }
}

/// Runs a call within one step, for a node that has no runtime. The operation must not wait.
#[cfg(any(test, feature = "simulation"))]
pub fn run_step(node: &mut Node, tx: &mut Tx, claim: &Claim, call: Call) -> Result<Value> {
    let handler = Handler::find(&call.op)?;
    let caller = Caller::admit(node, tx, claim, handler.need)?;
    match handler.kind {
        Kind::Transact { run, .. } => run(node, tx, &caller, call.args, call.idem),
        Kind::Inspect(prepare) => prepare(node, tx, &caller, call.args)?(tx.db),
        Kind::Wait(_) => Err(bedo_api::Error::internal("an operation that waits needs a runtime")),
    }
}
