//! The registered handlers, with their types erased so that one table can hold them all.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use bedo_api::{Code, Error, Need, Operation, Result};
use futures::future::BoxFuture;
use serde_json::Value;
use tokio::sync::mpsc;

use super::{
    Node, Runtime,
    compose::{Calls, Compose},
    idem,
    operation::{Inspect, Items, Reading, Transact, Upgrade, Wait},
    pipe::Pipe,
};
use crate::{access::Caller, engine::Tx};

pub struct Handler {
    pub name: &'static str,
    pub need: Need,
    pub kind: Kind,
}

inventory::collect!(Handler);

/// Each function takes the call's arguments as JSON, and gives its output as JSON.
pub enum Kind {
    Transact { run: TransactFn, spread: usize },
    Inspect(InspectFn),
    Wait(WaitFn),
    Compose(ComposeFn),
    Upgrade(UpgradeFn),
}

type TransactFn = fn(&mut Node, &mut Tx, &Caller, Value, Option<String>) -> Result<Value>;
type InspectFn = fn(&Node, &Tx, &Caller, Value) -> Result<Reading<Value>>;
type WaitFn =
    fn(Arc<Runtime>, Caller, Value, mpsc::Sender<Vec<u8>>) -> BoxFuture<'static, Result<Value>>;
type UpgradeFn = fn(Arc<Runtime>, Caller, Value) -> BoxFuture<'static, Result<Pipe>>;
type ComposeFn = fn(Calls, Value, mpsc::Sender<Vec<u8>>) -> BoxFuture<'static, Result<Value>>;

impl Handler {
    pub fn find(name: &str) -> Result<&'static Self> {
        static BY_NAME: LazyLock<HashMap<&str, &Handler>> = LazyLock::new(|| {
            inventory::iter::<Handler>().map(|handler| (handler.name, handler)).collect()
        });
        BY_NAME.get(name).copied().ok_or_else(|| {
            let hint = "if bedo was upgraded, restart the node: `bedo down && bedo up`";
            Error::new(Code::Usage, format!("the running node has no operation `{name}`"), hint)
        })
    }

    pub const fn transact<O: Transact>() -> Self {
        Self::new::<O>(Kind::Transact { run: transact::<O>, spread: O::SPREAD })
    }

    pub const fn inspect<O: Inspect>() -> Self {
        Self::new::<O>(Kind::Inspect(inspect::<O>))
    }

    pub const fn wait<O: Wait>() -> Self {
        Self::new::<O>(Kind::Wait(wait::<O>))
    }

    pub const fn compose<O: Compose>() -> Self {
        Self::new::<O>(Kind::Compose(compose::<O>))
    }

    pub const fn upgrade<O: Upgrade>() -> Self {
        Self::new::<O>(Kind::Upgrade(|runtime, caller, args| {
            Box::pin(async { parse::<O>(args)?.run(runtime, caller).await })
        }))
    }

    const fn new<O: Operation>(kind: Kind) -> Self {
        Self { name: O::NAME, need: O::NEED, kind }
    }
}

fn parse<O: Operation>(args: Value) -> Result<O> {
    serde_json::from_value(args).map_err(Error::bad_call)
}

fn transact<O: Transact>(
    node: &mut Node,
    tx: &mut Tx,
    caller: &Caller,
    args: Value,
    idem: Option<String>,
) -> Result<Value> {
    let mut key = None;
    if let Some(text) = idem {
        let mut essence = args.clone();
        O::essence(&mut essence);
        let asked = idem::Key::new(text, O::NAME, caller.cause().bedo.as_ref(), essence)?;
        if let Some(output) = asked.earlier_output(tx.db)? {
            return Ok(output);
        }
        key = Some(asked);
    }
    let output = serde_json::to_value(parse::<O>(args)?.run(node, tx, caller)?)?;
    if let Some(key) = key {
        key.remember(tx, &output)?;
    }
    Ok(output)
}

fn inspect<O: Inspect>(
    node: &Node,
    tx: &Tx,
    caller: &Caller,
    args: Value,
) -> Result<Reading<Value>> {
    let read = parse::<O>(args)?.prepare(node, tx, caller)?;
    Ok(Box::new(move |db| Ok(serde_json::to_value(read(db)?)?)))
}

fn wait<O: Wait>(
    runtime: Arc<Runtime>,
    caller: Caller,
    args: Value,
    lines: mpsc::Sender<Vec<u8>>,
) -> BoxFuture<'static, Result<Value>> {
    Box::pin(async {
        let output = parse::<O>(args)?.run(runtime, caller, Items::new(lines)).await?;
        Ok(serde_json::to_value(output)?)
    })
}

fn compose<O: Compose>(
    calls: Calls,
    args: Value,
    lines: mpsc::Sender<Vec<u8>>,
) -> BoxFuture<'static, Result<Value>> {
    Box::pin(async {
        let output = parse::<O>(args)?.run(calls, Items::new(lines)).await?;
        Ok(serde_json::to_value(output)?)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_declared_operation_has_one_handler_and_a_name_of_its_own() {
        let mut handled = Vec::from_iter(inventory::iter::<Handler>().map(|it| it.name));
        handled.sort_unstable();
        let declared = Vec::from_iter(bedo_api::declarations().iter().map(|it| it.name));
        assert!(declared.contains(&"status"), "no declarations were collected");
        assert_eq!(handled, declared);
        assert_eq!(declared.windows(2).find(|pair| pair[0] == pair[1]), None);
    }
}
