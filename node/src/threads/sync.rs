//! Exchanging changes with other machines.
//!
//! A change is pushed when it is made. Whatever that misses is pulled: a digest shows that two
//! machines differ, heads show in which thread, and the one that is behind asks for pages.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow,
    time::Duration,
};

use bedo_crdt::{Change, MAX_PARENTS, sync};
use bedo_proto::{
    BedoRef, Digest, MachineId, Record, RecordId, ThreadId, Time,
    wire::{Frame, ThreadFrame},
};

use super::{
    Thread, Threads, audience,
    log::{self, Skipped},
    replies, retention,
};
use crate::{api::Result, engine::Tx, fleet::Fleet, store::Db};

/// A page is this small so that other frames on the link, and other steps, are not held up.
const PAGE_BYTES: usize = 512 << 10;
const PAGE_CHANGES: i64 = 512;
const HEADS_PER_FRAME: usize = 4096;
const MAX_PULLS_PER_PEER: usize = 32;
/// After this long without a page, the question is taken to be lost.
const PULL_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Pulls {
    asked: BTreeMap<(MachineId, ThreadId), Time>,
    /// Peers with changes that were left for later, to keep the pulls few.
    postponed: BTreeSet<MachineId>,
    /// Whether a pull has brought anything since they were.
    fruitful: bool,
    /// The threads that a peer says it does not share, each with this machine's heads at the time.
    /// They are left out of digests while those stay, or the two would differ for ever.
    unshared: BTreeMap<(MachineId, ThreadId), Vec<RecordId>>,
}

#[derive(Default)]
pub(super) struct Taken {
    pub new: usize,
    pub orphans: bool,
}

fn digest(heads: &[(ThreadId, Vec<RecordId>)]) -> Digest {
    let mut digest = Digest::default();
    for (thread, heads) in heads {
        heads.iter().for_each(|head| digest.mix(&[&thread.0, &head.0]));
    }
    digest
}

fn send(tx: &mut Tx, fleet: &Fleet, peer: MachineId, frame: ThreadFrame) {
    fleet.send(tx, peer, Frame::Thread(frame));
}

fn send_heads(tx: &mut Tx, fleet: &Fleet, peer: MachineId, heads: &[(ThreadId, Vec<RecordId>)]) {
    heads
        .chunks(HEADS_PER_FRAME)
        .for_each(|heads| send(tx, fleet, peer, ThreadFrame::Heads(heads.to_vec())));
}

fn is_shared(tx: &Tx, fleet: &Fleet, peer: MachineId, thread: Option<&Thread>) -> bool {
    thread.is_some_and(|thread| {
        [fleet.me, peer].iter().all(|machine| audience::includes(fleet, thread, *machine, tx.now))
    })
}

/// Tells `peer` the newest changes that it may have.
fn offer(tx: &mut Tx, fleet: &Fleet, peer: MachineId, thread: &Thread) -> Result<()> {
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

    /// Of the threads that `peer` shares with this machine.
    pub fn digest(&self, tx: &Tx, fleet: &Fleet, peer: MachineId) -> Result<Digest> {
        Ok(digest(&self.shared(tx, fleet, peer, false)?))
    }

    /// `peer` holds the same of all shared threads, whose digest that is.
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

    /// Forgets the questions to `peer` that are overdue, or with `all` every one.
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
            ThreadFrame::Push { thread, record } => {
                match self.take(tx, fleet, peer, thread, &[record])?.orphans {
                    true => self.pull(tx, fleet, peer, thread),
                    false => Ok(()),
                }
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

        // It may not know yet that it is out. This machine may be out too, as the one who invited it.
        let Some(thread) = thread.filter(|thread| !audience::includes(fleet, thread, peer, tx.now))
        else {
            return Ok(());
        };
        let sql = "SELECT record FROM changes WHERE thread = ? AND number = ?";
        let last = tx.db.one(sql, &[&id, &audience::limit(tx, fleet, &thread, peer)?])?;
        last.into_iter()
            .for_each(|record| send(tx, fleet, peer, ThreadFrame::Push { thread: id, record }));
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

    /// Puts the changes that were saved from a damaged store back in their threads, once their
    /// parents are there.
    pub fn adopt_strays(&mut self, tx: &mut Tx, fleet: &Fleet) -> Result<()> {
        let mut last = 0;
        loop {
            let strays: Vec<(i64, Record)> = tx.db.all(
                "SELECT rowid, record FROM strays WHERE rowid > ? ORDER BY rowid LIMIT ?",
                &[&last, &PAGE_CHANGES],
            )?;
            let mut by_thread = BTreeMap::<ThreadId, Vec<Record>>::new();
            let Some((number, _)) = strays.last() else { break };
            last = *number;
            for (_, record) in strays {
                if let Ok(change) = record.open::<Change>() {
                    by_thread.entry(change.thread).or_default().push(record);
                }
            }
            by_thread.iter().try_for_each(|(thread, records)| {
                self.take(tx, fleet, fleet.me, *thread, records).map(drop)
            })?;
        }
        if last > 0 {
            tx.db.run("DELETE FROM strays WHERE EXISTS (SELECT 1 FROM changes WHERE changes.id = strays.id)", &[])?;
        }
        Ok(())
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
        let taken = self.take(tx, fleet, peer, id, records)?;
        if self.pulls.asked.remove(&(peer, id)).is_none() {
            return Ok(());
        }
        self.pulls.fruitful |= taken.new > 0;
        match next.filter(|_| !taken.orphans) {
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

    /// Stores those of `records` that are valid and vouched for, and tells who will not have them.
    pub(super) fn take(
        &mut self,
        tx: &mut Tx,
        fleet: &Fleet,
        peer: MachineId,
        id: ThreadId,
        records: &[Record],
    ) -> Result<Taken> {
        let mut changes: Vec<(&Record, Change)> = Vec::new();
        for record in records.iter().filter(|record| record.fleet() == fleet.id()) {
            if !log::holds(tx.db, record.id())?
                && let Ok(change) = record.open::<Change>()
                && change.thread == id
                && fleet.ledger().ever_belonged(record.author(), change.person)
                && changes.iter().all(|(other, _)| other.id() != record.id())
                && changes.len() < PAGE_CHANGES as usize
            {
                changes.push((record, change));
            }
        }
        let claimed = changes.first().and_then(|(_, change)| change.origin.clone());
        let thread = match claimed.filter(|origin| origin.id(fleet.id()) == id) {
            Some(origin) => Some(Thread::of(tx.db, fleet, origin)?),
            None => Thread::load(tx.db, id)?,
        };
        let Some(mut thread) = thread else {
            return Ok(Taken { new: 0, orphans: !changes.is_empty() });
        };
        let now = tx.now;
        let is_in = |thread: &Thread, machine| audience::includes(fleet, thread, machine, now);
        if thread.is_desk() && !(is_in(&thread, fleet.me) && is_in(&thread, peer)) {
            return Ok(Taken::default());
        }

        // A change by somebody who has since been removed is valid by its past, whenever it was
        // really signed. It comes in only if a present participant passes it on or built on it.
        let mut built_on = BTreeSet::<RecordId>::new();
        for (record, change) in changes.iter().rev() {
            if is_in(&thread, record.author()) || built_on.contains(&record.id()) {
                built_on.extend(&change.parents);
            }
        }
        // Until the history has reached this machine's own invitation, it cannot know who is in.
        let is_newcomer = audience::limit(tx, fleet, &thread, fleet.me)? == 0;
        let trusts_sender = is_newcomer || is_in(&thread, peer);
        let (first, mut taken) = (thread.count + 1, Taken::default());
        let mut writer = log::Writer::new(&mut thread);
        for (record, change) in &changes {
            let is_vouched = trusts_sender
                || built_on.contains(&record.id())
                || [peer, record.author()].into_iter().any(|machine| is_in(writer.thread, machine));
            if !is_vouched {
                continue;
            }
            match writer.append(tx, fleet, record, change)? {
                Ok(()) => taken.new += 1,
                Err(Skipped::Orphan) => taken.orphans = true,
                Err(Skipped::Invalid(reason)) => {
                    tracing::warn!(?record, %reason, "refused a change")
                }
            }
        }
        if taken.new == 0 {
            return Ok(taken);
        }
        writer.finish(tx, fleet, &mut self.documents)?;
        if let Some((last, _)) =
            changes.last().filter(|_| taken.new == changes.len() && peer != fleet.me)
        {
            send(tx, fleet, peer, ThreadFrame::Held { thread: id, change: last.id() });
        }

        // Whoever the sender is linked with hears from the sender, unless it cannot know they read.
        let mut others = audience::linked(tx, fleet, &thread, first)?;
        if thread.is_desk() {
            audience::add_reader(tx.db, id, peer)?;
            others.retain(|other| *other != peer);
        } else {
            others.retain(|other| fleet.beyond(peer).any(|beyond| beyond == *other));
        }
        others.into_iter().try_for_each(|other| offer(tx, fleet, other, &thread))?;
        Ok(taken)
    }
}

/// What tells another machine where to begin.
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

/// The first changes from `from` to `limit`, and the number of the next if they are not all.
pub(super) fn page(
    db: &Db,
    id: ThreadId,
    from: i64,
    limit: i64,
) -> Result<(Vec<Record>, Option<i64>)> {
    let (mut records, mut next, mut size) = (Vec::new(), None, 0);
    let sql = "SELECT number, record FROM changes WHERE thread = ? AND number BETWEEN ? AND ? ORDER BY number LIMIT ?";
    db.each(sql, &[&id, &from, &limit, &PAGE_CHANGES], |(number, record): (i64, Record)| {
        size += record.bytes().len();
        next = (number < limit).then_some(number + 1);
        records.push(record);
        if size < PAGE_BYTES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    Ok((records, next))
}

/// Answers with one page. It is empty both for a thread that is not here and one not for `peer`.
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
