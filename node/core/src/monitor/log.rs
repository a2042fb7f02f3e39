//! Reading the node's log for a caller that cannot read the file.

use std::time::Duration;

use bedo_api::{
    Error, Result,
    config::log::{self, Filter},
    node::ReadLog,
};

use crate::{
    access::Caller,
    engine::Tx,
    node::{
        Node,
        operation::{Inspect, Reading, register},
    },
};

pub fn filter(
    tx: &Tx,
    level: Option<String>,
    within_ms: Option<u64>,
    task: Option<String>,
) -> Result<Filter> {
    let invalid = |cause: String| Error::invalid(cause, "nothing was read");
    let level = level.map(|level| level.parse()).transpose().map_err(invalid)?;
    let task = task.map(|task| task.parse()).transpose().map_err(invalid)?;
    Ok(Filter {
        level,
        since: within_ms.map(|within| tx.now - Duration::from_millis(within)),
        task,
    })
}

register!(Inspect for ReadLog);
impl Inspect for ReadLog {
    fn prepare(self, node: &Node, tx: &Tx, _: &Caller) -> Result<Reading<Vec<String>>> {
        let (home, filter) =
            (node.home.clone(), filter(tx, self.level, self.within_ms, self.task)?);
        Ok(Box::new(move |_| log::read(&home, &filter, self.lines)))
    }
}
