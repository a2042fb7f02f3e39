//! Looking at a worker's pane, for a person or an agent who wonders what it waits for.

use bedo_api::{Code, Error, Result, inbox::Screen};
use bedo_proto::{BedoRef, Name, mask};
use serde_json::Value;

use super::inbox::registry::Agent;
use crate::{
    engine::Tx,
    node::{Node, Runtime},
    store::Db,
    tmux::Pane,
};

/// More lines of history than fit a task's answer are of no use.
const MAX_HISTORY: u32 = 2000;

/// Only a pane that `spawn` opened is shown. Any other is a person's own terminal.
pub fn pane_of(db: &Db, id: &Name) -> Result<Pane> {
    let agent = Agent::load(db, id)?.filter(|agent| agent.worker.is_some());
    let agent = agent.ok_or_else(|| {
        Error::new(
            Code::NotFound,
            format!("@{id} is no worker that `spawn` has opened"),
            "`bedo bedos --long` lists them",
        )
    })?;
    agent.pane.filter(|pane| !pane.has_ended()).ok_or_else(|| {
        Error::new(
            Code::WrongState,
            format!("the pane of @{id} is not open"),
            "see `bedo bedos --long`",
        )
    })
}

pub async fn read(runtime: &Runtime, id: Name, history: u32) -> Result<Value> {
    let find = move |node: &mut Node, tx: &mut Tx| {
        let pane = pane_of(tx.db, &id)?;
        Ok((pane, node.fleet.names().handle(&BedoRef { machine: node.fleet.me, id })))
    };
    let (pane, bedo) = runtime.engine.run(find).await?;
    let text = pane.capture(history.min(MAX_HISTORY)).await?;
    Ok(serde_json::to_value(Screen { bedo, text: mask::text(text.trim_end()).0.into_owned() })?)
}
