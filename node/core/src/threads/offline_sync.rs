//! Offline sync: a thread's changes for an offline machine go through the outbox, so that a keeper
//! can hold them.
//!
//! These are the frames of a sync, each signed as a record. A page that cannot be used for lack of
//! earlier changes is answered with `Want`, as on a link.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use bedo_api::{Error, Result};
use bedo_proto::{MachineId, ThreadId, sealed::OfflineFrame, wire::ThreadFrame};

use super::{Thread, Threads, audience, receive::Arrival, sync};
use crate::{
    delivery::{self, OUTBOX},
    engine::Tx,
    fleet::Fleet,
    store::Db,
};

/// How long a frame stays in the outbox. After that its changes arrive over a link, or when a later
/// page makes the peer ask for them.
const KEPT: Duration = Duration::from_secs(30 * 86_400);
/// No more pages are queued for a machine that has this many records in the outbox.
const MAX_WAITING: i64 = 1024;

#[derive(Default)]
pub struct OfflineSync {
    /// Threads to queue at once rather than in the next round: those that this machine wrote to, or
    /// that a peer asked for.
    pub(super) urgent: BTreeSet<ThreadId>,
    /// For each machine, the newest row of `changes` when its threads were last scanned.
    looked: BTreeMap<MachineId, i64>,
    /// The `Want`s that were answered in this round. Another waits for the next.
    pub(super) answered: BTreeSet<(MachineId, ThreadId)>,
}

fn queued_through(db: &Db, thread: ThreadId, to: MachineId) -> Result<i64> {
    db.number("SELECT number FROM carried WHERE thread = ? AND machine = ?", &[&thread, &to])
}

/// Records that the changes up to `number` need not be queued for `to`.
pub(super) fn advance(db: &Db, thread: ThreadId, to: MachineId, number: i64) -> Result<()> {
    let sql = "INSERT INTO carried VALUES (?1, ?2, ?3)
        ON CONFLICT DO UPDATE SET number = ?3 WHERE number < ?3";
    db.run(sql, &[&thread, &to, &number]).map(drop)
}

fn post(tx: &mut Tx, fleet: &Fleet, to: MachineId, slot: &str, frame: ThreadFrame) -> Result<()> {
    delivery::post(
        tx,
        fleet,
        to,
        slot,
        &fleet.sign(&OfflineFrame::Thread(frame))?,
        Some(tx.now + KEPT),
    )
}

/// Queues the changes of thread `id` that `to` lacks. Gives false if the outbox filled up first.
fn queue_thread(
    tx: &mut Tx,
    fleet: &Fleet,
    id: ThreadId,
    to: MachineId,
    keepers: &[MachineId],
) -> Result<bool> {
    let Some(thread) = Thread::load(tx.db, id)? else { return Ok(true) };
    // A keeper that is a participant passes the changes on by ordinary sync.
    let passes_on =
        |keeper: &MachineId| thread.participants.reaches(*keeper, fleet.person_of(*keeper));
    if !audience::follows(tx, fleet, &thread, to)? || keepers.iter().all(passes_on) {
        return Ok(true);
    }
    let mut from = Some(queued_through(tx.db, id, to)? + 1).filter(|from| *from <= thread.count);
    while let Some(first) = from {
        if delivery::count(tx.db, to)? >= MAX_WAITING {
            return Ok(false);
        }
        let (records, next) = sync::page(tx.db, id, first, thread.count)?;
        post(
            tx,
            fleet,
            to,
            &format!("page {id} {first}"),
            ThreadFrame::Page { thread: id, records, next: None },
        )?;
        advance(tx.db, id, to, next.map_or(thread.count, |next| next - 1))?;
        from = next;
    }
    Ok(true)
}

impl Threads {
    /// Puts in the outbox what the machines that are `away` lack: of every thread, or without
    /// `all` only of the urgent ones.
    pub fn sync_offline(
        &mut self,
        tx: &mut Tx,
        fleet: &Fleet,
        away: &[MachineId],
        keepers: &[MachineId],
        all: bool,
    ) -> Result<()> {
        let urgent = std::mem::take(&mut self.offline_sync.urgent);
        if away.is_empty() || (urgent.is_empty() && !all) {
            return Ok(());
        }
        self.save_confirmations(tx.db)?;
        let last = tx.db.number("SELECT max(rowid) FROM changes", &[])?;
        for &to in away {
            let mut threads = urgent.clone();
            if all && self.offline_sync.looked.insert(to, last) != Some(last) {
                threads
                    .extend(audience::shared(tx, fleet, to, false)?.into_iter().map(|(id, _)| id));
            }
            for id in threads {
                if !queue_thread(tx, fleet, id, to, keepers)? {
                    self.offline_sync.looked.remove(&to);
                }
            }
        }
        Ok(())
    }

    pub fn receive_offline(
        &mut self,
        tx: &mut Tx,
        fleet: &Fleet,
        peer: MachineId,
        frame: ThreadFrame,
    ) -> Result<()> {
        match frame {
            ThreadFrame::Page { thread: id, records, .. } => {
                let count =
                    |db| Ok::<_, Error>(Thread::load(db, id)?.map_or(0, |thread| thread.count));
                let before = count(tx.db)?;
                let taken = self.take(tx, fleet, peer, id, &records, Arrival::History)?;
                if taken.new > 0 && queued_through(tx.db, id, peer)? >= before {
                    advance(tx.db, id, peer, count(tx.db)?)?;
                }
                match records.last() {
                    _ if fleet.reaches(peer)
                        || delivery::count(tx.db, peer)? >= 2 * MAX_WAITING =>
                    {
                        Ok(())
                    }
                    _ if taken.orphans || taken.deferred => {
                        let want = ThreadFrame::Want { thread: id, have: sync::have(tx.db, id)? };
                        post(tx, fleet, peer, &format!("want {id}"), want)
                    }
                    Some(last) if taken.new > 0 => post(
                        tx,
                        fleet,
                        peer,
                        &format!("held {id}"),
                        ThreadFrame::Held { thread: id, change: last.id() },
                    ),
                    _ => Ok(()),
                }
            }
            ThreadFrame::Want { thread: id, have } => {
                let Some(from) = sync::first_missing(tx.db, id, have)? else { return Ok(()) };
                self.save_confirmations(tx.db)?;
                delivery::withdraw(tx.db, peer, &format!("page {id} "))?;
                tx.db.run("REPLACE INTO carried VALUES (?, ?, ?)", &[&id, &peer, &(from - 1)])?;
                self.offline_sync.looked.remove(&peer);
                if self.offline_sync.answered.insert((peer, id)) {
                    self.offline_sync.urgent.insert(id);
                    tx.touch(OUTBOX);
                }
                Ok(())
            }
            ThreadFrame::Held { .. } => self.receive(tx, fleet, peer, frame),
            _ => Ok(()),
        }
    }
}
