//! How much room a machine of the fleet has left.

use std::sync::Arc;

use bedo_api::{Error, Result, node::GetFreeDisk};
use bedo_proto::{
    MachineId,
    presence::Feature,
    wire::{Query, Response},
};
use bedo_sys::files;

use crate::{
    access::Caller,
    daemon::queries,
    engine::Tx,
    node::{
        Node, Runtime,
        operation::{Items, Wait, register},
    },
};

register!(Wait for GetFreeDisk);
impl Wait for GetFreeDisk {
    async fn run(self, runtime: Arc<Runtime>, _: Caller, _: Items<()>) -> Result<Option<u64>> {
        let find = move |Node { fleet, .. }: &mut Node, tx: &mut Tx| {
            let machine = fleet.find_machine(&self.0, tx.now)?.id;
            Ok(fleet.has_feature(machine, Feature::RemoteCare).then_some((fleet.me, machine)))
        };
        let Some((me, machine)) = runtime.engine.run(find).await? else { return Ok(None) };
        Ok(match queries::ask_briefly(&runtime, me, machine, Query::Disk).await {
            Ok(Some(Response::Disk { free })) => Some(free),
            _ => None,
        })
    }
}

/// The answer to [`Query::Disk`]. A guest gets none.
pub async fn serve(runtime: &Runtime, peer: MachineId) -> Result<Response> {
    if runtime
        .engine
        .run(move |node, _| Ok(peer != node.fleet.me && node.fleet.is_guest(peer)))
        .await?
    {
        return Err(queries::not_kept("that for a guest"));
    }
    let home = runtime.home.path();
    files::free_space(home)
        .map(|free| Response::Disk { free })
        .map_err(|error| Error::io("measure", home, &error))
}
