//! Storing the changes that come from other machines, or from a damaged store.

use std::collections::{BTreeMap, BTreeSet};

use bedo_api::Result;
use bedo_crdt::Change;
use bedo_proto::{MachineId, Record, RecordId, ThreadId, wire::ThreadFrame};

use super::{
    Thread, Threads, audience,
    log::{self, Rejected},
    sync::{PAGE_CHANGES, offer, send},
};
use crate::{engine::Tx, fleet::Fleet, store::Db};

/// How changes came to this machine.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Arrival {
    /// As a page of a thread's history, which may begin before this machine's invitation.
    History,
    /// Pushed without a request. Only a machine that is in the thread accepts changes this way.
    Unasked,
}

/// What became of the changes that a peer sent.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Taken {
    pub new: usize,
    /// This machine lacks history that some of them build on.
    pub orphans: bool,
    /// The peer is over a limit. The remaining changes come again with a later round of repair.
    pub deferred: bool,
}

impl Threads {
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
            for (thread, records) in by_thread {
                self.take(tx, fleet, fleet.me, thread, &records, Arrival::History)?;
            }
        }
        if last > 0 {
            let sql = "DELETE FROM strays
                WHERE EXISTS (SELECT 1 FROM changes WHERE changes.id = strays.id)";
            tx.db.run(sql, &[])?;
        }
        Ok(())
    }

    /// Stores those of `records` that are valid and that `peer` may add. Then it confirms them to
    /// `peer`, and offers them to the machines that will not get them from there.
    pub(super) fn take(
        &mut self,
        tx: &mut Tx,
        fleet: &Fleet,
        peer: MachineId,
        id: ThreadId,
        records: &[Record],
        arrival: Arrival,
    ) -> Result<Taken> {
        let changes = new_changes(tx.db, fleet, id, records)?;
        let claimed = changes.first().and_then(|(_, change)| change.origin.clone());
        let thread = match claimed.filter(|origin| origin.id(fleet.id()) == id) {
            Some(origin) => Some(Thread::of(tx.db, fleet, origin)?),
            None => Thread::load(tx.db, id)?,
        };
        let Some(mut thread) = thread else {
            return Ok(Taken { orphans: !changes.is_empty(), ..Taken::default() });
        };
        let may_read = |machine| audience::includes(fleet, &thread, machine, tx.now);
        if thread.is_desk() && !(may_read(fleet.me) && may_read(peer)) {
            return Ok(Taken::default());
        }

        let first = thread.count + 1;
        let mut writer = log::Writer::new(&mut thread);
        let taken = self.append_allowed(tx, fleet, peer, &mut writer, &changes, arrival)?;
        if taken.new == 0 {
            return Ok(taken);
        }
        writer.finish(tx, fleet)?;
        if let Some((last, _)) = changes.last()
            && taken.new == changes.len()
            && peer != fleet.me
        {
            send(tx, fleet, peer, ThreadFrame::Held { thread: id, change: last.id() });
        }
        offer_onward(tx, fleet, peer, &thread, first)?;
        Ok(taken)
    }

    fn append_allowed(
        &mut self,
        tx: &Tx,
        fleet: &Fleet,
        peer: MachineId,
        writer: &mut log::Writer,
        changes: &[(&Record, Change)],
        arrival: Arrival,
    ) -> Result<Taken> {
        let id = writer.thread.id;
        let is_in = |thread: &Thread, machine| audience::includes(fleet, thread, machine, tx.now);

        // A removed participant can still sign valid changes, by naming parents from before the
        // removal. Such a change is accepted only if a current participant sent it or built on it.
        let mut built_on = BTreeSet::<RecordId>::new();
        for (record, change) in changes.iter().rev() {
            if is_in(writer.thread, record.author()) || built_on.contains(&record.id()) {
                built_on.extend(&change.parents);
            }
        }
        // Until the history has reached this machine's own invitation, it cannot know who is in.
        let is_newcomer = audience::limit(tx, fleet, writer.thread, fleet.me)? == 0;
        let trusts_sender = is_newcomer || is_in(writer.thread, peer);
        let mut is_uninvited = is_newcomer && !is_in(writer.thread, fleet.me);

        let mut taken = Taken::default();
        for (record, change) in changes {
            let is_vouched = trusts_sender
                || built_on.contains(&record.id())
                || is_in(writer.thread, peer)
                || is_in(writer.thread, record.author());
            if !is_vouched {
                continue;
            }
            let verdict = writer.judge(tx.db, fleet, record, change)?;
            let stays_uninvited = is_uninvited
                && !verdict.as_ref().is_ok_and(|accepted| {
                    writer.will_reach(accepted, fleet.me, fleet.person_of(fleet.me))
                });
            if stays_uninvited && arrival == Arrival::Unasked {
                // If there is an invitation, it is in the history that this change builds on.
                taken.orphans |= !change.parents.is_empty();
                continue;
            }
            if (stays_uninvited && !self.intake.has_room_uninvited(peer, record))
                || !self.intake.admits(fleet, peer, record, tx.now)
            {
                taken.deferred = true;
                break;
            }
            match verdict {
                Ok(accepted) => {
                    writer.append(tx.db, fleet, accepted)?;
                    taken.new += 1;
                    if stays_uninvited {
                        self.intake.note_uninvited(fleet, peer, id, record);
                    } else if is_uninvited {
                        self.intake.note_invitation(id);
                        is_uninvited = false;
                    }
                }
                Err(Rejected::Orphan) => taken.orphans = true,
                Err(Rejected::Invalid(reason)) => {
                    tracing::warn!(?record, %reason, "refused a change")
                }
            }
        }
        Ok(taken)
    }
}

/// At most a page of the changes to thread `id` that this machine lacks, each once. Their authors
/// are or were in the fleet.
fn new_changes<'a>(
    db: &Db,
    fleet: &Fleet,
    id: ThreadId,
    records: &'a [Record],
) -> Result<Vec<(&'a Record, Change)>> {
    let mut changes = Vec::new();
    let mut seen = BTreeSet::new();
    for record in records.iter().filter(|record| record.fleet() == fleet.id()) {
        if changes.len() < PAGE_CHANGES as usize
            && seen.insert(record.id())
            && !log::holds(db, record.id())?
            && let Ok(change) = record.open::<Change>()
            && change.thread == id
            && fleet.members().ever_belonged(record.author(), change.person)
        {
            changes.push((record, change));
        }
    }
    Ok(changes)
}

/// Offers the changes from number `first` on to the linked machines that `sender` has no link to.
/// A desk goes to all its linked readers, because the sender may not know that they read it.
fn offer_onward(
    tx: &mut Tx,
    fleet: &Fleet,
    sender: MachineId,
    thread: &Thread,
    first: i64,
) -> Result<()> {
    let mut others = audience::linked(tx, fleet, thread, first)?;
    if thread.is_desk() {
        audience::add_reader(tx.db, thread.id, sender)?;
        others.retain(|other| *other != sender);
    } else {
        others.retain(|other| fleet.beyond(sender).any(|beyond| beyond == *other));
    }
    others.into_iter().try_for_each(|other| offer(tx, fleet, other, thread))
}
