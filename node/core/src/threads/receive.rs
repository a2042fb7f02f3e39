//! Storing the changes that come from other machines, or from a damaged store.

use std::collections::{BTreeMap, BTreeSet};

use bedo_api::Result;
use bedo_crdt::Change;
use bedo_proto::{MachineId, Record, RecordId, ThreadId, wire::ThreadFrame};

use super::{
    Thread, Threads, audience, intake,
    log::{self, Rejected},
    sync::{PAGE_CHANGES, offer, send},
};
use crate::{engine::Tx, fleet::Fleet};

/// How changes came to this machine.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Arrival {
    /// As a page of a thread's history, which may begin before this machine's invitation.
    History,
    /// Unasked, over a link. Only a machine that is in the thread gets changes that way.
    Unasked,
}

#[derive(Default)]
pub(super) struct Taken {
    pub new: usize,
    /// Some change lacks a parent.
    pub orphans: bool,
    /// The peer is over a limit. What was left comes again with a later round of repair.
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
            by_thread.iter().try_for_each(|(thread, records)| {
                self.take(tx, fleet, fleet.me, *thread, records, Arrival::History).map(drop)
            })?;
        }
        if last > 0 {
            let sql = "DELETE FROM strays
                WHERE EXISTS (SELECT 1 FROM changes WHERE changes.id = strays.id)";
            tx.db.run(sql, &[])?;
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
        arrival: Arrival,
    ) -> Result<Taken> {
        let mut changes: Vec<(&Record, Change)> = Vec::new();
        for record in records.iter().filter(|record| record.fleet() == fleet.id()) {
            if !log::holds(tx.db, record.id())?
                && let Ok(change) = record.open::<Change>()
                && change.thread == id
                && fleet.members().ever_belonged(record.author(), change.person)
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
            return Ok(Taken { orphans: !changes.is_empty(), ..Taken::default() });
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
        let is_uninvited = is_newcomer
            && !is_in(&thread, fleet.me)
            && !changes.iter().any(|(_, change)| intake::invites_me(fleet, change));
        if is_uninvited && arrival == Arrival::Unasked {
            // If there is an invitation, it is in the history that these changes build on.
            let orphans = changes.iter().any(|(_, change)| !change.parents.is_empty());
            return Ok(Taken { orphans, ..Taken::default() });
        }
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
            if (is_uninvited && !self.intake.has_room_uninvited(peer, record))
                || !self.intake.admits(fleet, peer, record, now)
            {
                taken.deferred = true;
                break;
            }
            match writer.judge(tx.db, fleet, record, change)? {
                Ok(accepted) => {
                    writer.append(tx.db, fleet, accepted)?;
                    taken.new += 1;
                    if is_uninvited {
                        self.intake.note_uninvited(fleet, peer, id, record);
                    }
                }
                Err(Rejected::Orphan) => taken.orphans = true,
                Err(Rejected::Invalid(reason)) => {
                    tracing::warn!(?record, %reason, "refused a change")
                }
            }
        }
        if taken.new == 0 {
            return Ok(taken);
        }
        writer.finish(tx, fleet)?;
        if is_newcomer && is_in(&thread, fleet.me) {
            self.intake.note_invitation(id);
        }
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
