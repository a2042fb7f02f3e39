//! The targets that this machine keeps. Each address is one of the machine's secrets.

use std::sync::Arc;

use bedo_api::{Code, Error, Result, config::secrets::SecretStore, notifications::SECRET_PREFIX};
use bedo_proto::{
    MachineId, Name, TargetId,
    channel::Denial,
    notification::{SecretAddress, Target, TargetQuery, Terms},
    rights::Right,
    task::Cause,
    wire::Response,
};

use super::{queue, send, speaks_for};
use crate::{
    access,
    engine::{Effect, Tx},
    fleet::Fleet,
    node::{Node, Runtime, blocking},
    secrets,
    store::{Cbor, Db},
    tasks::record,
};

pub(super) fn secret_of(id: TargetId) -> Name {
    format!("{SECRET_PREFIX}{id}").parse().expect("a valid name")
}

pub(super) fn load(db: &Db, id: TargetId) -> Result<Option<Target>> {
    let target = db.value::<Target>("SELECT value FROM targets WHERE id = ?", &[&id])?;
    target.map(|target| Ok(Target { waiting: queue::count_waiting(db, id)?, ..target })).transpose()
}

pub(super) fn save(db: &Db, target: &Target) -> Result<()> {
    db.run("REPLACE INTO targets VALUES (?, ?)", &[&target.id, &Cbor(target)]).map(drop)
}

/// The targets that `asker` may see, test and remove.
fn of(db: &Db, fleet: &Fleet, asker: MachineId) -> Result<Vec<Target>> {
    let mut targets = Vec::new();
    for id in db.all("SELECT id FROM targets", &[])? {
        targets.extend(
            load(db, id)?.filter(|it| asker == fleet.me || speaks_for(fleet, asker, it.subscriber)),
        );
    }
    targets.sort_by_key(|target| target.added);
    Ok(targets)
}

pub(super) fn remove(tx: &mut Tx, fleet: &Fleet, author: MachineId, id: TargetId) -> Result<()> {
    if of(tx.db, fleet, author)?.iter().any(|target| target.id == id) {
        tx.db.run("DELETE FROM targets WHERE id = ?", &[&id])?;
        tx.db.run("DELETE FROM notifications WHERE target = ?", &[&id])?;
        tx.effect(ForgetAddress(id));
    }
    Ok(())
}

struct ForgetAddress(TargetId);

impl Effect for ForgetAddress {
    fn release(self: Box<Self>, runtime: &Arc<Runtime>) {
        // This is done at once, so that the address is gone when `notify remove` returns. It is still masked until
        // the secrets next change.
        if let Err(error) = SecretStore::of(&runtime.home).remove(&secret_of(self.0)) {
            tracing::warn!(%error, "cannot delete the address of a target");
        }
    }
}

/// The answer to [`bedo_proto::wire::Query::Targets`].
pub async fn serve(runtime: &Runtime, asker: MachineId, query: TargetQuery) -> Result<Response> {
    let answer = async {
        let known = runtime.engine.run(move |node, tx| of(tx.db, &node.fleet, asker)).await?;
        match query {
            TargetQuery::List => Ok(known),
            TargetQuery::Add(address, terms) => {
                Ok(vec![add(runtime, asker, known, address, terms).await?])
            }
            TargetQuery::Test(id) if known.iter().any(|target| target.id == id) => {
                send::test(runtime, id).await?;
                runtime.engine.run(move |_, tx| Ok(Vec::from_iter(load(tx.db, id)?))).await
            }
            TargetQuery::Test(_) => Ok(Vec::new()),
        }
    };
    let denial = |error: Error| Denial {
        code: error.code.name(),
        message: error.message.clone(),
        hint: error.hint.clone(),
    };
    Ok(Response::Targets(answer.await.map_err(denial)))
}

/// A target makes this machine post to any address that it can reach, so adding one is a change of its settings.
fn require_right(node: &Node, tx: &Tx, asker: MachineId) -> Result<()> {
    if access::holds(tx, &node.fleet, asker, Right::Configure) {
        return Ok(());
    }
    let [asker, here] = [asker, node.fleet.me].map(|machine| node.fleet.names().machine(machine));
    let message = format!(
        "a target on {here} needs the right `configure` there by role, which {asker} lacks"
    );
    Err(Error::new(Code::Forbidden, message, "choose another machine, or leave out --machine"))
}

async fn add(
    runtime: &Runtime,
    subscriber: MachineId,
    known: Vec<Target>,
    SecretAddress(address): SecretAddress,
    terms: Terms,
) -> Result<Target> {
    runtime.engine.run(move |node, tx| require_right(node, tx, subscriber)).await?;
    send::parse_address(&address)?;
    let (store, wanted) = (SecretStore::of(&runtime.home), address.clone());
    let is_same = move |it: &Target| {
        it.subscriber == subscriber && store.read(&secret_of(it.id)).is_ok_and(|own| own == wanted)
    };
    let earlier = blocking(move || Ok(known.into_iter().find(is_same))).await?;
    let target = match earlier {
        Some(earlier) => Target { terms, ..earlier },
        None => {
            let id = TargetId(bedo_sys::random());
            secrets::change(runtime, secret_of(id), move |store, name| store.set(name, &address))
                .await?;
            Target {
                id,
                subscriber,
                terms,
                added: bedo_sys::now(),
                delivered: None,
                error: None,
                waiting: 0,
            }
        }
    };
    let keep = move |node: &mut Node, tx: &mut Tx| {
        let cause = Cause { behalf: [subscriber].into(), ..Cause::default() };
        record(
            tx,
            &node.fleet,
            cause,
            &format!("send notifications to the target {}", target.id.short()),
            None,
        )?;
        save(tx.db, &target).map(|()| target)
    };
    runtime.engine.run(keep).await
}
