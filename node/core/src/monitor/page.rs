//! Opening and closing the node's web page.

use std::sync::Arc;

use bedo_api::{
    Operation, Result,
    node::{GetStatus, Status},
    web::*,
};
use serde_json::Value;

use crate::{
    access::Caller,
    node::{
        Runtime, blocking,
        operation::{Items, Wait, register},
    },
};

register!(Wait for OpenPage);
impl Wait for OpenPage {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, _: Items<()>) -> Result<Link> {
        let mut other = None;
        if let Some(machine) = self.machine {
            // A machine that refuses or is away gets no port.
            let call =
                CallOn { machine, op: GetStatus::NAME.to_owned(), args: Value::Null, idem: None };
            let status: Status =
                serde_json::from_value(call.run(runtime.clone(), caller, Items::none()).await?)?;
            let me = runtime.engine.run(|node, _| Ok(node.fleet.me)).await?;
            other = Some(status.machine.id).filter(|id| *id != me);
        }
        blocking(move || runtime.page.open(self.port, other)).await
    }
}

register!(Wait for ClosePage);
impl Wait for ClosePage {
    async fn run(self, runtime: Arc<Runtime>, _: Caller, _: Items<()>) -> Result<()> {
        blocking(move || runtime.page.close()).await
    }
}
