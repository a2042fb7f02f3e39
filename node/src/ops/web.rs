//! Letting a browser in, and the closer looks at a thread and a Bedo that its page takes.

use std::{sync::Arc, time::Duration};

use bedo_proto::{
    MachineId, Name,
    rights::Right,
    wire::{Query, Response},
};

use super::{
    Caller, Node, Runtime, blocking,
    table::{Items, Step, Wait},
};
use crate::{
    api::{Code, Error, Result, bedos::ListLoadouts, web::*},
    bedos::Bedo,
    engine::Tx,
    rights,
    threads::window,
};

const SHEET_PATIENCE: Duration = Duration::from_secs(5);

impl Wait for OpenPage {
    async fn run(self, runtime: Arc<Runtime>, _: Caller, _: Items<()>) -> Result<Link> {
        blocking(move || runtime.page.open(self.port)).await
    }
}

impl Wait for ClosePage {
    async fn run(self, runtime: Arc<Runtime>, _: Caller, _: Items<()>) -> Result<()> {
        blocking(move || runtime.page.close()).await
    }
}

impl Wait for ReadWindow {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, _: Items<()>) -> Result<Window> {
        let ReadWindow { thread, anchor, radius } = self;
        let find = move |node: &mut Node, tx: &mut Tx| {
            Ok((caller.viewer(node).find(tx, &thread)?.id, node.fleet.names().clone()))
        };
        let (thread, names) = runtime.engine.run(find).await?;
        runtime.read(move |db| window::around(db, &names, thread, anchor, radius)).await
    }
}

impl Step for GetReach {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Vec<Reached>> {
        let thread = caller.viewer(node).find(tx, &self.0)?;
        node.threads.reach(tx, &node.fleet, &thread)
    }
}

impl Step for ListWriting {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Vec<Writing>> {
        let thread = caller.viewer(node).find(tx, &self.0)?;
        node.threads.writing(tx.db, node.fleet.names(), thread.id)
    }
}

impl Step for ListFarBehind {
    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Vec<MachineId>> {
        node.threads.far_behind(tx, &node.fleet)
    }
}

impl Wait for ReadSheet {
    async fn run(self, runtime: Arc<Runtime>, _: Caller, _: Items<()>) -> Result<Sheet> {
        let ReadSheet { machine: name, bedo } = self;
        let wanted = name.clone();
        let find = move |node: &mut Node, tx: &mut Tx| {
            Ok((node.fleet.find_machine(&wanted, tx.now)?.id, node.fleet.me))
        };
        let (machine, me) = runtime.engine.run(find).await?;
        let response = match machine == me {
            true => Some(sheet(&runtime, me, bedo).await?),
            false => runtime.call(machine, Query::Sheet(bedo), SHEET_PATIENCE).await,
        };
        match response {
            Some(Response::Sheet(sheet)) => serde_json::from_str(&sheet)?,
            _ => Err(Error::new(
                Code::Unreachable,
                format!("only {name} knows this, and it does not answer"),
                "try again when it is online",
            )),
        }
    }
}

/// The answer to [`Query::Sheet`]. A refusal travels inside it, to keep its code and hint.
pub(super) async fn sheet(
    runtime: &Runtime,
    asker: MachineId,
    bedo: Option<Name>,
) -> Result<Response> {
    let sheet = runtime.engine.run(move |node, tx| node.sheet(tx, asker, bedo)).await;
    Ok(Response::Sheet(serde_json::to_string(&sheet)?))
}

impl Node {
    fn sheet(&mut self, tx: &mut Tx, asker: MachineId, bedo: Option<Name>) -> Result<Sheet> {
        if !rights::holds(tx, &self.fleet, asker, Right::Configure) {
            let here = self.fleet.names().machine(self.fleet.me);
            return Err(Error::new(
                Code::Forbidden,
                format!("seeing this needs the right `configure` on {here}"),
                format!("look on {here}, or on an admin's machine"),
            ));
        }
        Ok(Sheet {
            bedo: bedo.map(|id| Bedo::require(tx.db, &id)).transpose()?.map(Bedo::particulars),
            loadouts: ListLoadouts.run(self, tx, &Caller::default())?.loadouts,
            roster_warnings: self.roster_warnings.clone(),
        })
    }
}
