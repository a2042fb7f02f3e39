//! Receiving records, over a link or from a keeper, and the follow-up that leaves records with
//! keepers.

use bedo_api::Result;
use bedo_proto::{
    Digest, Kind, MachineId, Record, TaskId,
    sealed::{OfflineFrame, Payload},
    wire::{Frame, KeeperFrame},
};

use super::{OUTBOX, keeper};
use crate::{
    access::{answers, card_copies},
    agents::steps,
    code::{
        transfer::pending::{self, Pickup},
        workspaces,
    },
    delivery,
    engine::{Changes, FollowUp, Tx},
    fleet::{LEDGER, PRESENCE},
    node::Node,
    notifications,
    tasks::{RUNS, TASKS, executor::intake, origin},
    threads::MESSAGES,
};

pub const USE_KEEPERS: FollowUp<Node> = FollowUp {
    name: "leaving records with keepers",
    after: &[LEDGER, PRESENCE, MESSAGES, OUTBOX, TASKS, RUNS],
    run: use_keepers,
};

/// The kinds of record that are rate limited because each can add a row to the store. The others
/// only change what this machine asked for, or have limits of their own.
const ADD_A_ROW: [Kind; 4] = [Kind::REQUEST, Kind::CANCEL, Kind::INQUIRY, Kind::CARD];

/// Handles a delivered record. Returns whether to acknowledge it, which is so unless its author is
/// over the rate limit. Repeating a record that cannot be read would not help.
pub fn open_mail(node: &mut Node, tx: &mut Tx, record: &Record) -> Result<bool> {
    let (Node { fleet, threads, mail_rate, .. }, author) = (&mut *node, record.author());
    if record.fleet() != fleet.id() || !fleet.is_active(author, tx.now) {
        return Ok(true);
    }
    if author != fleet.me
        && ADD_A_ROW.contains(&record.kind())
        && !mail_rate.admits(author, fleet.is_guest(author), record, tx.now)
    {
        return Ok(false);
    }
    let opened = match record.kind() {
        Kind::REQUEST => {
            record.open().map(|request| intake::receive_request(tx, fleet, author, request))
        }
        Kind::CANCEL => {
            record.open().map(|cancel| intake::receive_cancel(tx, fleet, author, &cancel))
        }
        Kind::RECEIPT => record
            .open()
            .map(|receipt| origin::receive_receipt(tx, fleet, threads, author, receipt)),
        Kind::INQUIRY => {
            record.open().map(|inquiry| intake::receive_inquiry(tx, fleet, author, &inquiry))
        }
        Kind::CARD => Ok(card_copies::receive(tx, fleet, record)),
        Kind::ANSWER => record.open().map(|answer| answers::receive(tx, fleet, author, &answer)),
        Kind::STEPS => record.open().map(|batch| steps::copies::receive(tx, fleet, author, batch)),
        Kind::NOTIFICATION => {
            record.open().map(|news| notifications::receive(tx, fleet, author, news))
        }
        Kind::CARRIED => record.open().map(|frame| receive_offline(node, tx, author, frame)),
        _ => Ok(Ok(())),
    };
    opened.unwrap_or(Ok(())).map(|()| true)
}

fn receive_offline(
    node: &mut Node,
    tx: &mut Tx,
    author: MachineId,
    frame: OfflineFrame,
) -> Result<()> {
    match frame {
        OfflineFrame::Thread(frame) => node.threads.receive_offline(tx, &node.fleet, author, frame),
        OfflineFrame::Blobs { task, keeper, pack } => {
            pending::expect(tx, author, task, Pickup { keeper, pack })
        }
        OfflineFrame::Fetched(task) if pending::recipient(tx.db, task)? == Some(author) => {
            workspaces::note_fetched(tx, task)?;
            pending::fetched(tx, &node.fleet, task)
        }
        OfflineFrame::Fetched(_) => Ok(()),
        OfflineFrame::Changed(id) => workspaces::sent::collect(tx, &node.fleet, author, id),
    }
}

pub fn receive_keeper_frame(
    node: &mut Node,
    tx: &mut Tx,
    peer: MachineId,
    frame: KeeperFrame,
) -> Result<()> {
    let fleet = &node.fleet;
    let answer = match frame {
        KeeperFrame::Ask => Some(keeper::server::holding(tx.db, peer)?),
        KeeperFrame::Leave(record) => {
            keeper::server::take(tx, fleet, peer, &record)?.map(|(envelope, taken)| {
                KeeperFrame::Left { to: envelope.to, record_id: envelope.record_id, taken }
            })
        }
        KeeperFrame::Deliver { record, ledger } => collect(node, tx, &record, ledger)?,
        KeeperFrame::Collected { from, record_id, ack } => {
            keeper::server::collected(tx.db, peer, from, record_id)?;
            return ack.map_or(Ok(()), |ack| keeper::server::take(tx, fleet, peer, &ack).map(drop));
        }
        KeeperFrame::Release { from, task } => {
            return keeper::server::release(tx.db, peer, from, task);
        }
        KeeperFrame::Holding { record_ids, bundles } => {
            let was_asked = node.keepers.hear(tx, peer, &record_ids)?;
            return if was_asked { pending::review(tx, fleet, peer, &bundles) } else { Ok(()) };
        }
        KeeperFrame::Left { to, record_id, taken } => {
            let task = keeper::client::left(tx, peer, to, record_id, taken)?
                .and_then(|slot| pending::task_in(&slot));
            return task.map_or(Ok(()), |task| pending::announce(tx, fleet, task));
        }
    };
    if let Some(answer) = answer {
        node.fleet.send(tx, peer, Frame::Keeper(answer));
    }
    Ok(())
}

/// Takes in a sealed record from a keeper, and returns the reply. With `None`, the keeper offers
/// the record again later.
fn collect(
    node: &mut Node,
    tx: &mut Tx,
    sealed: &Record,
    ledger: Digest,
) -> Result<Option<KeeperFrame>> {
    let from = sealed.author();
    let opened =
        keeper::client::open(&node.fleet, sealed).filter(|_| node.fleet.ledger().knows(from));
    let Some((envelope, payload)) = opened else { return Ok(None) };
    let is_behind = ledger != node.fleet.ledger().digest();
    let ack = match payload {
        Some(Payload::Mail(record))
            if is_behind && [Kind::REQUEST, Kind::ANSWER].contains(&record.kind()) =>
        {
            return Ok(None);
        }
        Some(Payload::Mail(record)) if record.author() == from => {
            if !open_mail(node, tx, &record)? {
                return Ok(None);
            }
            keeper::client::acknowledgement(tx, &node.fleet, &record)?
        }
        Some(Payload::Ack(record)) => delivery::acknowledged(tx.db, from, record).map(|()| None)?,
        _ => None,
    };
    Ok(Some(KeeperFrame::Collected { from, record_id: envelope.record_id, ack }))
}

/// The tasks whose blobs are still on their way to a keeper.
pub fn pending_uploads(node: &Node, tx: &mut Tx) -> Result<Vec<TaskId>> {
    let pending = pending::pending(tx, &node.fleet, &node.keepers.keepers(&node.fleet, tx.now))?;
    Ok(pending.into_iter().map(|(task, _)| task).collect())
}

/// Leaves with the keepers what the machines that are away should get.
fn use_keepers(node: &mut Node, tx: &mut Tx, changes: &Changes) -> Result<()> {
    let (fleet, now) = (&node.fleet, tx.now);
    node.keepers.greet(tx, fleet);
    let keepers = node.keepers.keepers(fleet, now);
    node.dispatcher.has_keeper = !keepers.is_empty();
    if keepers.is_empty() {
        return node.threads.sync_offline(tx, fleet, &[], &[], false);
    }
    let members = fleet.active(now).map(|member| member.id);
    let away: Vec<_> =
        members.filter(|machine| keeper::client::is_away(fleet, *machine, now)).collect();
    node.threads.sync_offline(tx, fleet, &away, &keepers, changes.any(&[PRESENCE]))?;
    pending::forget_needless(tx, fleet, changes.keys(TASKS))?;
    if changes.any(&[PRESENCE, OUTBOX]) {
        pending::advance(tx, fleet, &keepers)?;
        keepers.into_iter().try_for_each(|keeper| keeper::client::leave(tx, fleet, keeper))?;
    }
    Ok(())
}
