//! A machine's sheet: the settings of one of its Bedos, and its loadouts.

use std::{sync::Arc, time::Duration};

use bedo_api::{Code, Error, Result, bedos::ListLoadouts, web::*};
use bedo_proto::{
    MachineId, Name,
    rights::Right,
    wire::{Query, Response},
};

use crate::{
    access::{self, Caller},
    agents::Bedo,
    engine::Tx,
    node::{
        Node, Runtime,
        operation::{Items, Transact, Wait, register},
    },
};

const SHEET_PATIENCE: Duration = Duration::from_secs(5);

register!(Wait for ReadSheet);
impl Wait for ReadSheet {
    async fn run(self, runtime: Arc<Runtime>, _: Caller, _: Items<()>) -> Result<Sheet> {
        let ReadSheet { machine: name, bedo } = self;
        let wanted = name.clone();
        let find = move |node: &mut Node, tx: &mut Tx| {
            Ok((node.fleet.find_machine(&wanted, tx.now)?.id, node.fleet.me))
        };
        let (machine, me) = runtime.engine.run(find).await?;
        let response = if machine == me {
            Some(sheet(&runtime, me, bedo).await?)
        } else {
            runtime.call(machine, Query::Sheet(bedo), SHEET_PATIENCE).await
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
pub async fn sheet(runtime: &Runtime, asker: MachineId, bedo: Option<Name>) -> Result<Response> {
    let sheet = runtime.engine.run(move |node, tx| own_sheet(node, tx, asker, bedo)).await;
    Ok(Response::Sheet(serde_json::to_string(&sheet)?))
}

fn own_sheet(node: &mut Node, tx: &mut Tx, asker: MachineId, bedo: Option<Name>) -> Result<Sheet> {
    if !access::holds(tx, &node.fleet, asker, Right::Configure) {
        let here = node.fleet.names().machine(node.fleet.me);
        return Err(Error::new(
            Code::Forbidden,
            format!("seeing this needs the right `configure` on {here}"),
            format!("look on {here}, or on an admin's machine"),
        ));
    }
    Ok(Sheet {
        bedo: bedo.map(|id| Bedo::require(tx.db, &id)).transpose()?.map(Bedo::particulars),
        loadouts: ListLoadouts.run(node, tx, &Caller::Operator)?.loadouts,
        kits: tx.config.kits.keys().cloned().collect(),
        roster_warnings: node.roster_warnings.clone(),
    })
}
