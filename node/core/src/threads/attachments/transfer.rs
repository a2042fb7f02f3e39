//! Getting an attachment's bytes to the other machines of its thread.
//!
//! They travel as a task's blobs do, on a stream or through a keeper. A transfer's id is derived from
//! the thread, the file and the recipient, so the machine that serves it can tell who may have it.

use std::fs;

use bedo_api::{Error, Result};
use bedo_proto::{
    Checksum, MachineId, TaskId, ThreadId, attachment::Attachment, code::Blob, presence::Feature,
};
use bedo_sys::files;

use super::{ATTACHMENTS, Named};
use crate::{
    code::transfer::{fetcher::Fetcher, pending},
    engine::{FollowUp, Tx},
    fleet::{Fleet, LINKS},
    git::blob,
    node::{Node, Runtime, blocking},
    store::{Cbor, Db},
    tasks::Errand,
    threads::{self, MESSAGES, Thread},
};

pub const FETCH: FollowUp<Node> = FollowUp {
    name: "fetching attachments",
    after: &[ATTACHMENTS, MESSAGES, LINKS],
    run: |node, tx, _| fetch_wanted(node, tx),
};

/// How many fetches one pass starts.
const AT_ONCE: usize = 4;
/// How many of the wanted attachments one pass looks at. They are chosen at random, so those that
/// nobody can serve do not hold up the others.
const LOOKED_AT: i64 = 64;

fn transfer_id(thread: ThreadId, id: Checksum, recipient: MachineId) -> TaskId {
    TaskId::derive("attachment", &[&thread.0, &id.0, &recipient.0])
}

/// The other machines of `thread` that take attachments.
fn peers(tx: &Tx, fleet: &Fleet, thread: &Thread) -> Result<Vec<MachineId>> {
    let mut peers = Vec::new();
    for id in fleet.active(tx.now).map(|member| member.id).filter(|id| *id != fleet.me) {
        if fleet.has_feature(id, Feature::Attachments) && threads::follows(tx, fleet, thread, id)? {
            peers.push(id);
        }
    }
    Ok(peers)
}

/// Notes that this machine holds what it has just posted, and has it left with a keeper for the
/// machines that are away.
pub fn offer(
    tx: &mut Tx,
    fleet: &Fleet,
    thread: &Thread,
    attachments: &[Attachment],
) -> Result<()> {
    for attachment in attachments {
        Named { thread: thread.id, sender: fleet.me, attachment: attachment.clone() }
            .hold(tx.db)?;
        for peer in peers(tx, fleet, thread)? {
            let transfer = transfer_id(thread.id, attachment.id, peer);
            tx.db.run(
                "REPLACE INTO offered_attachments VALUES (?, ?)",
                &[&transfer, &Cbor(attachment.blob())],
            )?;
            pending::hold_for(tx, fleet, transfer, peer)?;
        }
    }
    Ok(())
}

/// The file of `transfer`, if that is an attachment's which this machine has offered.
pub fn offered(db: &Db, transfer: TaskId) -> Result<Option<Blob>> {
    db.value("SELECT value FROM offered_attachments WHERE transfer = ?", &[&transfer])
}

/// Whether `transfer` brings `peer` the attachment `id` of a thread that it is in.
pub fn may_serve(
    tx: &Tx,
    fleet: &Fleet,
    peer: MachineId,
    transfer: TaskId,
    id: Checksum,
) -> Result<bool> {
    let threads: Vec<ThreadId> =
        tx.db.all("SELECT thread FROM held_attachments WHERE id = ?", &[&id])?;
    let thread = threads.into_iter().find(|thread| transfer_id(*thread, id, peer) == transfer);
    let thread = thread.map(|id| Thread::load(tx.db, id)).transpose()?.flatten();
    Ok(thread.is_some_and(|thread| threads::goes_to(fleet, &thread, peer, tx.now)))
}

/// The machines to ask for the file now: its sender, also through a keeper, and then the others.
fn sources(tx: &Tx, fleet: &Fleet, named: &Named) -> Result<Vec<MachineId>> {
    let Some(thread) = Thread::load(tx.db, named.thread)? else { return Ok(Vec::new()) };
    let mut sources = peers(tx, fleet, &thread)?;
    sources.retain(|peer| *peer != named.sender && fleet.reaches(*peer));
    let transfer = transfer_id(named.thread, named.attachment.id, fleet.me);
    if named.sender != fleet.me && pending::can_fetch(tx.db, fleet, named.sender, transfer)? {
        sources.insert(0, named.sender);
    }
    Ok(sources)
}

fn fetch_wanted(node: &mut Node, tx: &mut Tx) -> Result<()> {
    let mut started = 0;
    for named in Named::select(tx.db, "wanted ORDER BY random() LIMIT ?", &[&LOOKED_AT])? {
        if named.is_held(tx.db)? {
            named.hold(tx.db)?;
        } else if started < AT_ONCE && !sources(tx, &node.fleet, &named)?.is_empty() {
            started += 1;
            let transfer = transfer_id(named.thread, named.attachment.id, node.fleet.me);
            tx.effect(Errand::new(transfer, move |runtime| async move {
                fetch(&runtime, transfer, named).await.map(drop)
            }));
        }
    }
    Ok(())
}

/// Fetches the file unless it is here, and returns whether it is here now.
pub(super) async fn fetch_now(runtime: &Runtime, named: Named) -> Result<bool> {
    let me = runtime.engine.run(|node, _| Ok(node.fleet.me)).await?;
    let transfer = transfer_id(named.thread, named.attachment.id, me);
    let _claimed = runtime.errands.wait_for(transfer).await;
    fetch(runtime, transfer, named).await
}

async fn fetch(runtime: &Runtime, transfer: TaskId, named: Named) -> Result<bool> {
    let wanted = named.clone();
    let look = move |node: &mut Node, tx: &mut Tx| {
        Ok((wanted.is_held(tx.db)?, sources(tx, &node.fleet, &wanted)?))
    };
    let (false, sources) = runtime.engine.run(look).await? else { return Ok(true) };
    let (folder, blob) =
        (runtime.home.attachments().join(format!("from-{transfer}")), named.attachment.blob());
    for source in sources {
        match Fetcher::new(runtime, transfer, source)
            .await?
            .fetch(blob, &folder, |_, _, _| Ok(true))
            .await
        {
            Ok(true) => return keep(runtime, transfer, named, folder).await.map(|()| true),
            Ok(false) => {}
            Err(error) => {
                tracing::debug!(%error, "an attachment was not fetched from one machine");
                blob::Arrival::discard(&folder, blob);
            }
        }
    }
    Ok(false)
}

/// Moves a file that has arrived in `folder` to its place, and tells whoever waits for it.
async fn keep(
    runtime: &Runtime,
    transfer: TaskId,
    named: Named,
    folder: std::path::PathBuf,
) -> Result<()> {
    let (id, sender, home) = (named.attachment.id, named.sender, runtime.home.clone());
    blocking(move || {
        let place = super::path(&home, id);
        fs::rename(blob::path(&folder, id), &place)
            .and_then(|()| files::sync_entry(&place))
            .map_err(|error| Error::io("write", &place, &error))?;
        files::remove_tree(&folder);
        Ok(())
    })
    .await?;
    let note = move |node: &mut Node, tx: &mut Tx| {
        named.hold(tx.db)?;
        tx.touch(ATTACHMENTS);
        tx.notify(MESSAGES, named.thread);
        pending::picked_up(tx, &node.fleet, sender, transfer, false)?;
        super::evict(tx.db, &node.fleet, sender)
    };
    for evicted in runtime.engine.run(note).await? {
        tokio::fs::remove_file(super::path(&runtime.home, evicted)).await.ok();
    }
    Ok(())
}
