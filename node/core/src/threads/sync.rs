//! Exchanging changes with other machines.
//!
//! A change is pushed when it is made. Whatever that misses is pulled: a digest shows that two
//! machines differ, heads show in which thread, and the one that is behind asks for pages.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow,
    time::Duration,
};

use bedo_api::Result;
use bedo_crdt::{MAX_PARENTS, sync};
use bedo_proto::{
    BedoRef, Digest, MachineId, Record, RecordId, ThreadId, Time,
    wire::{Frame, ThreadFrame},
};

use super::{Thread, Threads, audience, log, receive::Arrival, replies, retention};
use crate::{agents::steps, engine::Tx, fleet::Fleet, store::Db};

/// A page is this small so that other frames on the link, and other steps, are not held up.
const PAGE_BYTES: usize = 512 << 10;
pub(super) const PAGE_CHANGES: i64 = 512;
const HEADS_PER_FRAME: usize = 4096;
const MAX_PULLS_PER_PEER: usize = 32;
/// After this long without a page, a pull is taken to be lost.
const PULL_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Pulls {
    asked: BTreeMap<(MachineId, ThreadId), Time>,
    /// Peers whose pulls were put off, to limit how many run at once.
    postponed: BTreeSet<MachineId>,
    /// Whether a pull has brought a new change since the postponed peers were last retried.
    fruitful: bool,
    /// The threads that a peer says it does not share, each with this machine's heads at the time.
    /// Such a thread is left out of digests until its heads change, or they would never match.
    unshared: BTreeMap<(MachineId, ThreadId), Vec<RecordId>>,
}

fn digest(heads: &[(ThreadId, Vec<RecordId>)]) -> Digest {
    let mut digest = Digest::default();
    for (thread, heads) in heads {
        heads.iter().for_each(|head| digest.mix(&[&thread.0, &head.0]));
    }
    digest
}

pub(super) fn send(tx: &mut Tx, fleet: &Fleet, peer: MachineId, frame: ThreadFrame) {
    fleet.send(tx, peer, Frame::Thread(frame));
}

/// Sends at most [`MAX_PARENTS`] heads for each thread, in as many frames as needed. A peer reads
/// no more than that, and a flood of concurrent changes could overflow a frame.
fn send_heads(tx: &mut Tx, fleet: &Fleet, peer: MachineId, threads: &[(ThreadId, Vec<RecordId>)]) {
    let (mut frame, mut count) = (Vec::new(), 0);
    for (thread, heads) in threads {
        let heads = &heads[..heads.len().min(MAX_PARENTS)];
        frame.push((*thread, heads.to_vec()));
        count += heads.len().max(1);
        if count >= HEADS_PER_FRAME {
            send(tx, fleet, peer, ThreadFrame::Heads(std::mem::take(&mut frame)));
            count = 0;
        }
    }
    if !frame.is_empty() {
        send(tx, fleet, peer, ThreadFrame::Heads(frame));
    }
}

fn is_shared(tx: &Tx, fleet: &Fleet, peer: MachineId, thread: Option<&Thread>) -> bool {
    thread.is_some_and(|thread| {
        [fleet.me, peer].iter().all(|machine| audience::includes(fleet, thread, *machine, tx.now))
    })
}

/// Tells `peer` the newest changes that it may have.
pub(super) fn offer(tx: &mut Tx, fleet: &Fleet, peer: MachineId, thread: &Thread) -> Result<()> {
    let heads = match audience::limit(tx, fleet, thread, peer)? {
        limit if limit == thread.count => thread.heads.iter().copied().collect(),
        limit => Vec::from_iter(log::id_at(tx.db, thread.id, limit)?),
    };
    if !heads.is_empty() {
        send_heads(tx, fleet, peer, &[(thread.id, heads)]);
    }
    Ok(())
}

impl Threads {
    fn shared(
        &self,
        tx: &Tx,
        fleet: &Fleet,
        peer: MachineId,
        or_was: bool,
    ) -> Result<Vec<(ThreadId, Vec<RecordId>)>> {
        let mut shared = audience::shared(tx, fleet, peer, or_was)?;
        shared.retain(|(id, heads)| self.pulls.unshared.get(&(peer, *id)) != Some(heads));
        Ok(shared)
    }

    /// A digest of the heads of the threads that `peer` shares with this machine.
    pub fn digest(&self, tx: &Tx, fleet: &Fleet, peer: MachineId) -> Result<Digest> {
        Ok(digest(&self.shared(tx, fleet, peer, false)?))
    }

    /// Records that `peer` has the same `digest`, and so holds every change of the shared threads.
    pub fn agreed(
        &mut self,
        tx: &Tx,
        fleet: &Fleet,
        peer: MachineId,
        digest: Digest,
    ) -> Result<()> {
        if self.confirmations.has_agreed(peer, digest) {
            return Ok(());
        }
        let threads = self.shared(tx, fleet, peer, false)?.into_iter().map(|(id, _)| id);
        self.confirmations.agreed(tx.db, peer, digest, threads)
    }

    /// Forgets every overdue pull, and with `all` also the other pulls from `peer`.
    pub fn give_up_on(&mut self, peer: MachineId, now: Time, all: bool) {
        let awaited =
            |to: MachineId, at: Time| !(all && to == peer) && at <= now && now < at + PULL_PATIENCE;
        self.pulls.asked.retain(|(to, _), at| awaited(*to, *at));
    }

    pub fn send_digest(
        &mut self,
        tx: &mut Tx,
        fleet: &Fleet,
        peer: MachineId,
        new_link: bool,
    ) -> Result<()> {
        self.give_up_on(peer, tx.now, new_link);
        self.pulls.unshared.retain(|(with, _), _| !(new_link && *with == peer));
        let shared = self.shared(tx, fleet, peer, false)?;
        send(tx, fleet, peer, ThreadFrame::Digest(digest(&shared)));
        if new_link {
            // No digest covers a thread that this machine left, and it may have left while offline.
            let mut left = audience::shared(tx, fleet, peer, true)?;
            let current: BTreeSet<ThreadId> = shared.iter().map(|(id, _)| *id).collect();
            left.retain(|(id, _)| !current.contains(id));
            send_heads(tx, fleet, peer, &left);
        }
        Ok(())
    }

    pub fn receive(
        &mut self,
        tx: &mut Tx,
        fleet: &Fleet,
        peer: MachineId,
        frame: ThreadFrame,
    ) -> Result<()> {
        match frame {
            ThreadFrame::Digest(theirs) => {
                if theirs == self.digest(tx, fleet, peer)? {
                    return self.agreed(tx, fleet, peer, theirs);
                }
                send_heads(tx, fleet, peer, &self.shared(tx, fleet, peer, true)?);
                Ok(())
            }
            ThreadFrame::Held { thread, change } => {
                self.confirmations.held(tx.db, peer, thread, change)
            }
            ThreadFrame::Heads(threads) => {
                let mut threads = threads.into_iter().take(HEADS_PER_FRAME);
                threads.try_for_each(|(thread, heads)| {
                    self.hear_heads(tx, fleet, peer, thread, &heads)
                })
            }
            ThreadFrame::Want { thread: id, have } => {
                serve(tx, fleet, peer, id, first_missing(tx.db, id, have)?.unwrap_or(i64::MAX))
            }
            ThreadFrame::Unshared(id) => {
                let known = Thread::load(tx.db, id)?
                    .map(|thread| ((peer, id), thread.heads.into_iter().collect()));
                self.pulls.unshared.extend(known);
                Ok(())
            }
            ThreadFrame::More { thread, from } => serve(tx, fleet, peer, thread, from),
            ThreadFrame::Page { thread, records, next } => {
                self.take_page(tx, fleet, peer, thread, &records, next)
            }
            ThreadFrame::Reply { thread, task, bedo, text } => {
                let bedo = BedoRef { machine: peer, id: bedo };
                replies::pass_on(tx, fleet, self, thread, task, bedo, text)
            }
            ThreadFrame::Steps(batch) => steps::copies::receive(tx, fleet, peer, batch),
            ThreadFrame::Push { thread, record } => {
                let taken = self.take(tx, fleet, peer, thread, &[record], Arrival::Unasked)?;
                if taken.orphans { self.pull(tx, fleet, peer, thread) } else { Ok(()) }
            }
        }
    }

    fn hear_heads(
        &mut self,
        tx: &mut Tx,
        fleet: &Fleet,
        peer: MachineId,
        id: ThreadId,
        heads: &[RecordId],
    ) -> Result<()> {
        self.pulls.unshared.remove(&(peer, id));
        let mut is_behind = false;
        for head in heads.iter().take(MAX_PARENTS) {
            is_behind = is_behind
                || !(log::holds(tx.db, *head)? || retention::was_forgotten(tx.db, *head)?);
        }
        let thread = Thread::load(tx.db, id)?;
        if is_behind {
            self.pull(tx, fleet, peer, id)?;
        } else if !is_shared(tx, fleet, peer, thread.as_ref()) {
            send(tx, fleet, peer, ThreadFrame::Unshared(id));
        }

        // A removed peer may not know of its removal, so send it the last change that it may have.
        // This also applies if this machine, which may have invited the peer, has left too.
        let Some(thread) = thread.filter(|thread| !audience::includes(fleet, thread, peer, tx.now))
        else {
            return Ok(());
        };
        let sql = "SELECT record FROM changes WHERE thread = ? AND number = ?";
        let last = tx.db.one(sql, &[&id, &audience::limit(tx, fleet, &thread, peer)?])?;
        if let Some(record) = last {
            send(tx, fleet, peer, ThreadFrame::Push { thread: id, record });
        }
        Ok(())
    }

    /// Asks `peer` for the changes of a thread that this machine lacks.
    pub fn pull(
        &mut self,
        tx: &mut Tx,
        fleet: &Fleet,
        peer: MachineId,
        id: ThreadId,
    ) -> Result<()> {
        if self.pulls.asked.contains_key(&(peer, id)) {
            return Ok(());
        }
        if self.pulls.asked.keys().filter(|(to, _)| *to == peer).count() >= MAX_PULLS_PER_PEER {
            self.pulls.postponed.insert(peer);
            return Ok(());
        }
        let have = have(tx.db, id)?;
        self.pulls.asked.insert((peer, id), tx.now);
        send(tx, fleet, peer, ThreadFrame::Want { thread: id, have });
        Ok(())
    }

    pub fn is_pulling(&self, fleet: &Fleet, id: ThreadId) -> bool {
        fleet.linked().any(|peer| self.pulls.asked.contains_key(&(peer, id)))
    }

    fn take_page(
        &mut self,
        tx: &mut Tx,
        fleet: &Fleet,
        peer: MachineId,
        id: ThreadId,
        records: &[Record],
        next: Option<i64>,
    ) -> Result<()> {
        if self.pulls.asked.remove(&(peer, id)).is_none() {
            return self.take(tx, fleet, peer, id, records, Arrival::Unasked).map(drop);
        }
        let taken = self.take(tx, fleet, peer, id, records, Arrival::History)?;
        self.pulls.fruitful |= taken.new > 0;
        match next.filter(|_| !taken.orphans) {
            _ if taken.deferred => {}
            // Another peer is sending the same history, and is ahead.
            Some(_) if taken.new == 0 && self.is_pulling(fleet, id) => {
                _ = self.pulls.postponed.insert(peer)
            }
            Some(from) => {
                self.pulls.asked.insert((peer, id), tx.now);
                send(tx, fleet, peer, ThreadFrame::More { thread: id, from });
            }
            None if taken.new == 0
                && !is_shared(tx, fleet, peer, Thread::load(tx.db, id)?.as_ref()) =>
            {
                send(tx, fleet, peer, ThreadFrame::Unshared(id))
            }
            None => {}
        }
        if self.pulls.asked.is_empty() && std::mem::take(&mut self.pulls.fruitful) {
            for peer in std::mem::take(&mut self.pulls.postponed) {
                self.send_digest(tx, fleet, peer, false)?;
            }
        }
        Ok(())
    }
}

/// The thread's heads and a sample of its older changes, from which a peer can tell which changes
/// this machine lacks.
pub(super) fn have(db: &Db, id: ThreadId) -> Result<Vec<RecordId>> {
    let Some(thread) = Thread::load(db, id)? else { return Ok(Vec::new()) };
    let mut have = Vec::from_iter(log::newest_heads(db, &thread, MAX_PARENTS)?);
    for number in sync::landmarks(thread.count) {
        have.extend(log::id_at(db, id, number)?);
    }
    Ok(have)
}

pub(super) fn first_missing(db: &Db, id: ThreadId, mut have: Vec<RecordId>) -> Result<Option<i64>> {
    have.truncate(2 * MAX_PARENTS);
    let heads = Thread::load(db, id)?.map(|thread| thread.heads).unwrap_or_default();
    sync::first_missing(&heads, &have, |change| log::node(db, id, change))
}

/// One page of the changes numbered `from` to `limit`, and where the next page starts, if any.
pub(super) fn page(
    db: &Db,
    id: ThreadId,
    from: i64,
    limit: i64,
) -> Result<(Vec<Record>, Option<i64>)> {
    let (mut records, mut next, mut size) = (Vec::new(), None, 0);
    let sql = "SELECT number, record FROM changes WHERE thread = ? AND number BETWEEN ? AND ?
        ORDER BY number LIMIT ?";
    db.each(sql, &[&id, &from, &limit, &PAGE_CHANGES], |(number, record): (i64, Record)| {
        size += record.bytes().len();
        next = (number < limit).then_some(number + 1);
        records.push(record);
        if size < PAGE_BYTES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    Ok((records, next))
}

/// Sends `peer` one page. An unknown thread and a thread that `peer` may not read both give an
/// empty page, so the peer cannot tell them apart.
fn serve(tx: &mut Tx, fleet: &Fleet, peer: MachineId, id: ThreadId, from: i64) -> Result<()> {
    let thread = Thread::load(tx.db, id)?;
    let limit = thread.as_ref().map_or(Ok(0), |thread| audience::limit(tx, fleet, thread, peer))?;
    if limit > 0 && thread.is_some_and(|thread| thread.is_desk()) {
        audience::add_reader(tx.db, id, peer)?;
    }
    let (records, next) = page(tx.db, id, from, limit)?;
    send(tx, fleet, peer, ThreadFrame::Page { thread: id, records, next });
    Ok(())
}
