//! `notify add`, `list`, `test` and `remove`, on whichever machine the person is.

use std::{collections::BTreeSet, sync::Arc};

use bedo_api::{
    Code, Error, Result, Stamp,
    notifications::{self as api, AddTarget, ListTargets, RemoveTarget, Targets, TestTargets},
};
use bedo_proto::{
    MachineId,
    channel::Denial,
    notification::{
        Occasion, SecretAddress, Subscription, Target, TargetFormat, TargetNews, TargetQuery, Terms,
    },
    presence::Feature,
    wire::{Query, Response},
};
use futures::future::join_all;

use super::{page_for, send, speaks_for, subscriptions};
use crate::{
    access::Caller,
    daemon::queries,
    delivery,
    engine::Tx,
    fleet::Fleet,
    node::{
        Node, Runtime,
        operation::{Items, Wait, register},
    },
};

/// A target with its two machines.
struct Found {
    view: api::Target,
    sender: MachineId,
    subscriber: MachineId,
}

impl Found {
    /// What the subscriber's profile says of a target whose own machine is silent.
    fn subscribed(
        tx: &Tx,
        fleet: &Fleet,
        subscriber: MachineId,
        subscription: &Subscription,
    ) -> Self {
        let (names, sender) = (fleet.names(), subscription.sender);
        let view = api::Target {
            id: subscription.target,
            machine: names.machine(sender),
            person: names.person(fleet.person_of(subscriber)),
            added_on: names.machine(subscriber),
            on: Occasion::ALL
                .iter()
                .copied()
                .filter(|occasion| subscription.wants(*occasion))
                .collect(),
            with_text: subscription.with_text,
            page: page_for(tx, fleet, sender, subscriber).map(|page| page.to_string()),
            out_of_reach: true,
            format: None,
            last_delivery: None,
            error: None,
            error_at: None,
            waiting: 0,
        };
        Self { view, sender, subscriber }
    }

    fn kept(tx: &Tx, fleet: &Fleet, sender: MachineId, target: Target) -> Self {
        let mut found = Self::subscribed(
            tx,
            fleet,
            target.subscriber,
            &subscriptions::to(&target, sender, tx.now),
        );
        let (error_at, error) =
            target.error.map(|(at, why)| (Stamp(at), String::from(why))).unzip();
        found.view = api::Target {
            out_of_reach: false,
            format: Some(target.terms.format),
            last_delivery: target.delivered.map(Stamp),
            error,
            error_at,
            waiting: target.waiting,
            ..found.view
        };
        found
    }
}

fn views(found: impl IntoIterator<Item = Found>) -> Targets {
    Targets { targets: found.into_iter().map(|found| found.view).collect() }
}

/// Gives `None` if `sender` is out of reach.
async fn ask(
    runtime: &Runtime,
    sender: MachineId,
    query: TargetQuery,
) -> Result<Option<Vec<Target>>> {
    let me = runtime.engine.run(|node, _| Ok(node.fleet.me)).await?;
    match queries::ask_briefly(runtime, me, sender, Query::Targets(query)).await? {
        Some(Response::Targets(Ok(targets))) => Ok(Some(targets)),
        Some(Response::Targets(Err(Denial { code, message, hint }))) => {
            Err(Error::new(Code::named(&code), message, hint))
        }
        _ => Ok(None),
    }
}

async fn find_all(runtime: &Runtime) -> Result<Vec<Found>> {
    let subscribed = |node: &mut Node, tx: &mut Tx| {
        let fleet = &node.fleet;
        let mut all = subscriptions::all(fleet, tx.now);
        all.retain(|(subscriber, _)| speaks_for(fleet, fleet.me, *subscriber));
        Ok((
            fleet.me,
            Vec::from_iter(
                all.into_iter().map(|(machine, it)| Found::subscribed(tx, fleet, machine, it)),
            ),
        ))
    };
    let (me, mut subscribed) = runtime.engine.run(subscribed).await?;
    let senders = BTreeSet::from_iter(subscribed.iter().map(|found| found.sender).chain([me]));
    let answers =
        join_all(senders.iter().map(|sender| ask(runtime, *sender, TargetQuery::List))).await;
    let combine = move |node: &mut Node, tx: &mut Tx| {
        let mut all = Vec::new();
        for (sender, answer) in senders.into_iter().zip(answers) {
            let Some(targets) = answer? else { continue };
            subscribed.retain(|found| !targets.iter().any(|target| target.id == found.view.id));
            for lost in subscribed.iter_mut().filter(|found| found.sender == sender) {
                lost.view.out_of_reach = false;
                lost.view.error = Some(format!(
                    "{} no longer keeps it; remove it, and add it again",
                    lost.view.machine
                ));
            }
            for target in targets {
                let mut found = Found::kept(tx, &node.fleet, sender, target);
                if !subscriptions::all(&node.fleet, tx.now)
                    .iter()
                    .any(|(_, it)| it.target == found.view.id)
                {
                    found.view.error = Some(format!(
                        "{} no longer subscribes to it; add it again",
                        found.view.added_on
                    ));
                }
                all.push(found);
            }
        }
        // Another machine's subscription outlasts a removal until that machine has heard of it.
        all.extend(
            subscribed
                .into_iter()
                .filter(|found| found.view.out_of_reach || found.subscriber == me),
        );
        Ok(all)
    };
    runtime.engine.run(combine).await
}

async fn find(runtime: &Runtime, id: &str) -> Result<Found> {
    let wanted = id.trim().to_lowercase();
    let mut all = find_all(runtime).await?;
    all.retain(|found| wanted.len() >= 4 && found.view.id.to_string().starts_with(&wanted));
    // The text may be an address, so the error does not quote it.
    let missing =
        || Error::new(Code::NotFound, "no target has that id", "`bedo notify list` shows the ids");
    bedo_api::only(id, all, |found| found.view.id.to_string(), missing)
}

fn usual_format(host: &str) -> TargetFormat {
    match host {
        "hooks.slack.com" => TargetFormat::Slack,
        _ if host.starts_with("ntfy.") => TargetFormat::Ntfy,
        _ => TargetFormat::Json,
    }
}

register!(Wait for AddTarget);
impl Wait for AddTarget {
    async fn run(self, runtime: Arc<Runtime>, _: Caller, _: Items<()>) -> Result<Targets> {
        let AddTarget { url, format, on, with_text, machine } = self;
        let address = send::parse_address(&url)?;
        let terms = Terms {
            format: format.unwrap_or_else(|| usual_format(address.host_str().unwrap_or_default())),
            on: if on.is_empty() { Occasion::ALL } else { &on }.iter().copied().collect(),
            with_text,
        };
        let choose = move |node: &mut Node, tx: &mut Tx| {
            subscriptions::require_room(tx.db)?;
            let fleet = &node.fleet;
            let sender = machine
                .map_or(Ok(fleet.me), |name| fleet.find_machine(&name, tx.now).map(|it| it.id))?;
            fleet.require_feature(sender, Feature::Notifications, "--machine")?;
            Ok((sender, fleet.names().machine(sender)))
        };
        let (sender, name) = runtime.engine.run(choose).await?;
        let added =
            ask(&runtime, sender, TargetQuery::Add(SecretAddress(address.into()), terms)).await?;
        let target = added.and_then(|mut targets| targets.pop()).ok_or_else(|| {
            let hint = "try again when it is online; an address is never stored on its way there";
            Error::new(Code::Unreachable, format!("{name} is out of reach"), hint)
        })?;
        let subscribe = move |node: &mut Node, tx: &mut Tx| {
            subscriptions::add(tx, sender, &target)?;
            Ok(Found::kept(tx, &node.fleet, sender, target))
        };
        let found = runtime.engine.run(subscribe).await?;
        runtime.spread(1).await;
        Ok(views([found]))
    }
}

register!(Wait for ListTargets);
impl Wait for ListTargets {
    async fn run(self, runtime: Arc<Runtime>, _: Caller, _: Items<()>) -> Result<Targets> {
        find_all(&runtime).await.map(views)
    }
}

register!(Wait for TestTargets);
impl Wait for TestTargets {
    async fn run(self, runtime: Arc<Runtime>, _: Caller, _: Items<()>) -> Result<Targets> {
        let found = match self.0 {
            Some(id) => vec![find(&runtime, &id).await?],
            None => find_all(&runtime).await?,
        };
        let answers = join_all(
            found.iter().map(|it| ask(&runtime, it.sender, TargetQuery::Test(it.view.id))),
        )
        .await;
        let describe = move |node: &mut Node, tx: &mut Tx| {
            let tested = |(before, answer): (Found, Result<Option<Vec<Target>>>)| {
                Ok(match answer?.map(|mut targets| targets.pop()) {
                    Some(Some(target)) => Found::kept(tx, &node.fleet, before.sender, target),
                    Some(None) => before,
                    None => {
                        Found { view: api::Target { out_of_reach: true, ..before.view }, ..before }
                    }
                })
            };
            found.into_iter().zip(answers).map(tested).collect::<Result<Vec<_>>>()
        };
        runtime.engine.run(describe).await.map(views)
    }
}

register!(Wait for RemoveTarget);
impl Wait for RemoveTarget {
    async fn run(self, runtime: Arc<Runtime>, _: Caller, _: Items<()>) -> Result<Targets> {
        let found = find(&runtime, &self.0).await?;
        let (id, machines) = (found.view.id, BTreeSet::from([found.sender, found.subscriber]));
        let tell = move |node: &mut Node, tx: &mut Tx| {
            let (record, slot) =
                (node.fleet.sign(&TargetNews::Remove(id))?, format!("remove target {id}"));
            machines
                .into_iter()
                .try_for_each(|to| delivery::post(tx, &node.fleet, to, &slot, &record, None))
        };
        runtime.engine.run(tell).await?;
        runtime.spread(1).await;
        Ok(views([found]))
    }
}
