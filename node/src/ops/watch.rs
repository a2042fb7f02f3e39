//! `watch`: the event log from a cursor, read at the client's own pace.

use std::{collections::BTreeSet, sync::Arc};

use bedo_proto::ThreadId;

use super::{
    Caller, Runtime,
    table::{Items, Wait},
};
use crate::{
    api::{
        Result,
        node::{Event, Watch},
    },
    engine::events::{self, Logged},
    fleet::Names,
    store::Db,
    threads::messages,
};

const PAGE: i64 = 64;

impl Wait for Watch {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, items: Items<Event>) -> Result<()> {
        let only = match self.thread {
            Some(name) => Some(super::threads::open(&runtime, &caller, name).await?),
            None => None,
        };
        let mut latest = runtime.cursor.subscribe();
        let mut cursor = self.since.unwrap_or(i64::MAX).min(*latest.borrow());
        items.send(Event::Ready).await?;
        while latest.wait_for(|latest| *latest > cursor).await.is_ok() {
            let (until, caller) = (*latest.borrow(), caller.clone());
            // Taken after the events were logged, so it knows every name and thread in them.
            let scope = runtime.engine.run(move |node, tx| {
                let own = caller
                    .cause
                    .bedo
                    .is_some()
                    .then(|| caller.viewer(node).threads(tx))
                    .transpose()?;
                let own: Option<BTreeSet<ThreadId>> =
                    own.map(|threads| threads.iter().map(|thread| thread.id).collect());
                Ok((own, node.fleet.names().clone()))
            });
            let (own, names) = scope.await?;
            let page = runtime.read(move |db| {
                let mut logged = events::after(db, cursor, PAGE)?;
                logged.retain(|event| event.cursor <= until);
                let reached = logged.last().map_or(until, |event| event.cursor);
                logged.retain(|event| only.is_none() || event.thread == only);
                logged.retain(|event| {
                    own.as_ref().zip(event.thread).is_none_or(|(own, thread)| own.contains(&thread))
                });
                let events =
                    logged.into_iter().filter_map(|event| read(db, &names, event).transpose());
                Ok((reached, events.collect::<Result<Vec<_>>>()?))
            });
            let events;
            (cursor, events) = page.await?;
            for event in events {
                items.send(event).await?;
            }
        }
        Ok(())
    }
}

fn read(
    db: &Db,
    names: &Names,
    Logged { cursor, kind, body, .. }: Logged,
) -> Result<Option<Event>> {
    let body = body.unwrap_or_default();
    Ok(match kind.as_str() {
        events::MESSAGE => messages::at_cursor(db, cursor)?
            .map(|message| Event::Message { cursor, message: message.view(names) }),
        events::MACHINE => Some(Event::Machine { cursor, machine: serde_json::from_str(&body)? }),
        events::TASK => Some(Event::Task { cursor, task: serde_json::from_str(&body)? }),
        events::CARD => Some(Event::Card { cursor, card: serde_json::from_str(&body)? }),
        _ => None,
    })
}
