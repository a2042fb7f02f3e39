//! Which feature takes each incoming frame, and what follows from a change.

use std::{collections::BTreeSet, time::Duration};

use bedo_api::Result;
use bedo_mesh::Path;
use bedo_proto::{
    MachineId,
    wire::{FleetFrame, Frame},
};

use crate::{
    access::{self, card_copies, cards},
    agents::{
        inbox::{self},
        reports, sessions,
        skills::ops::take_up_skills,
    },
    automation::{routines, workflows},
    code::transfer::pending,
    delivery::{
        self,
        keeper::{self},
        receive::{open_mail, receive_keeper_frame, use_keepers},
    },
    engine::{State, Topic, Tx, events},
    fleet::{invites, links::plan_routes, profile::publish_profile},
    node::Node,
    settings::take_up_roster,
    store::Db,
    tasks::{Run, Task, executor, origin, work::start_ready_runs},
    threads::retention,
};

/// How often digests go out to repair whatever was lost, and the outbox is sent again.
const REPAIR: Duration = Duration::from_secs(10);
const HOUSEKEEPING: Duration = Duration::from_secs(300);
const IDEM_KEPT: Duration = Duration::from_secs(30 * 86_400);
/// A chain of follow-ups is a handful long. Past this, the rest waits for the next batch.
const MAX_ROUNDS: usize = 64;

impl Node {
    /// The first step of a running node.
    pub fn start(&mut self, tx: &mut Tx) -> Result<()> {
        self.serving = true;
        executor::recover(tx, &self.fleet)?;
        take_up_roster(self, tx)?;
        take_up_skills(self, tx);
        delivery::repeat(tx, &self.fleet, self.fleet.me, true)?;
        [Topic::Ledger, Topic::Profile, Topic::Clock].into_iter().for_each(|topic| tx.touch(topic));
        Ok(())
    }

    /// For a store that is an earlier copy: gives up all that could otherwise be done twice.
    pub fn distrust(&mut self, tx: &mut Tx) -> Result<()> {
        events::leap(tx.db, tx.now)?;
        self.fleet.begin_new_life(tx)?;
        executor::distrust(tx, &self.fleet)?;
        origin::distrust(tx, &self.fleet, &mut self.threads)?;
        reports::forget_all(tx.db)?;
        workflows::give_up(tx, "this machine went back to an earlier copy of its store")?;
        routines::skip_missed(tx)?;
        access::spend_counted(tx.db, &self.fleet)?;
        invites::forget_all(tx.db)
    }

    /// Lets go of all that belonged to this home's earlier key. Its threads and Bedos stay.
    pub fn disown(&mut self, tx: &mut Tx) -> Result<()> {
        origin::disown(tx, &self.fleet)?;
        executor::disown(tx)?;
        workflows::give_up(tx, "this machine took a new key")?;
        invites::forget_all(tx.db)?;
        delivery::forget_all(tx.db)
    }

    /// A link that is up is always treated as new, since frames may have been lost before it.
    pub fn link(&mut self, tx: &mut Tx, peer: MachineId, path: Option<Path>) -> Result<()> {
        self.fleet.set_path(tx, peer, path);
        self.keepers.doubt(tx, peer);
        self.fleet.set_link(tx, peer, path.is_some())?;
        if !self.fleet.reaches(peer) {
            return Ok(());
        }
        self.send_digests(tx, peer, true)?;
        delivery::repeat(tx, &self.fleet, peer, true)?;
        origin::inquire(tx, &self.fleet, peer)
    }

    fn send_digests(&mut self, tx: &mut Tx, peer: MachineId, new_link: bool) -> Result<()> {
        self.fleet.send_digests(tx, peer);
        self.threads.send_digest(tx, &self.fleet, peer, new_link)
    }

    pub fn receive(&mut self, tx: &mut Tx, peer: MachineId, frame: Frame) -> Result<()> {
        let Self { fleet, threads, dispatcher, .. } = self;
        if !fleet.is_active(peer, tx.now) {
            return Ok(());
        }
        match frame {
            Frame::Fleet(frame) => {
                let known = fleet.ledger().digest();
                let is_level =
                    matches!(frame, FleetFrame::Digests { ledger, .. } if ledger == known);
                fleet.receive(tx, peer, frame)?;
                // Profiles and changes by a machine that was unknown until now have been refused.
                let has_grown = fleet.ledger().digest() != known && peer != fleet.me;
                if has_grown {
                    self.send_digests(tx, peer, false)?;
                }
                // Kept work is taken only between equal ledgers, which these may now be.
                if is_level || has_grown {
                    keeper::server::deliver(tx, &self.fleet, peer, true)
                } else {
                    Ok(())
                }
            }
            Frame::Summary(theirs) => {
                let shared = threads.digest(tx, fleet, peer)?;
                match theirs == fleet.summary(fleet.me, shared, tx.now) {
                    true => threads.agreed(tx, fleet, peer, shared),
                    false => self.send_digests(tx, peer, false),
                }
            }
            _ if !fleet.is_active(fleet.me, tx.now) => Ok(()),
            Frame::Thread(frame) => threads.receive(tx, fleet, peer, frame),
            Frame::SlowDown => {
                fleet.slowed.insert(peer, tx.now);
                Ok(())
            }
            Frame::Mail(record) => {
                let answer = if open_mail(self, tx, &record)? {
                    Frame::Ack(record.id())
                } else {
                    Frame::SlowDown
                };
                self.fleet.send(tx, peer, answer);
                Ok(())
            }
            Frame::Keeper(frame) => receive_keeper_frame(self, tx, peer, frame),
            Frame::Ack(record) => delivery::acknowledged(tx.db, peer, record),
            Frame::Probe(probe) if self.serving => {
                executor::receive_probe(tx, fleet, peer, probe);
                Ok(())
            }
            Frame::Offer(offer) => dispatcher.receive_offer(tx, fleet, threads, peer, &offer),
            Frame::Probe(_)
            | Frame::Ping(_)
            | Frame::Pong(_)
            | Frame::Call { .. }
            | Frame::Reply { .. } => Ok(()),
        }
    }

    fn tick(&mut self, tx: &mut Tx) -> Result<()> {
        for (peer, path) in self.fleet.forgotten_links(tx.now) {
            self.link(tx, peer, Some(path))?;
        }
        if tx.every(REPAIR, &mut self.repaired) {
            self.threads.tick(tx)?;
            self.threads.adopt_strays(tx, &self.fleet)?;
            if tx.trusts_date() {
                self.apply_retention(tx)?;
            }
            delivery::sweep(tx, &self.fleet)?;
            delivery::repeat(tx, &self.fleet, self.fleet.me, false)?;
            self.keepers.tick(tx)?;
            inbox::registry::note_ends(tx)?;
            self.circles = None;
            for peer in self.fleet.linked() {
                self.threads.give_up_on(peer, tx.now, false);
                let summary =
                    self.fleet.summary(peer, self.threads.digest(tx, &self.fleet, peer)?, tx.now);
                self.fleet.send(tx, peer, Frame::Summary(summary));
                delivery::repeat(tx, &self.fleet, peer, false)?;
                keeper::server::deliver(tx, &self.fleet, peer, false)?;
            }
        }
        if tx.every(HOUSEKEEPING, &mut self.tidied) {
            self.fleet.note_online(tx)?;
            for peer in self.fleet.linked() {
                origin::inquire(tx, &self.fleet, peer)?;
                self.keepers.ask_again(tx, &self.fleet, peer);
            }
            events::compact(tx.db)?;
            keeper::server::sweep(tx, &self.fleet)?;
            if tx.trusts_date() {
                pending::sweep(tx)?;
                let open_runs = Run::open(tx.db)?.into_iter().map(|run| run.id).collect();
                card_copies::sweep(tx, &self.fleet, &open_runs)?;
                crate::node::idem::forget_before(tx.db, tx.now - IDEM_KEPT)?;
            }
        }
        Ok(())
    }

    /// A thread in which work is under way stays, and so does a routine's group.
    fn apply_retention(&mut self, tx: &Tx) -> Result<()> {
        let Some(kept) = tx.config.retention else { return Ok(()) };
        let asked = Task::open(tx.db)?.into_iter().filter_map(|(_, task)| task.thread);
        let mut busy: BTreeSet<_> =
            Run::open(tx.db)?.into_iter().filter_map(|run| run.thread).chain(asked).collect();
        busy.extend(routines::groups(tx, &self.fleet)?);
        busy.extend(inbox::threads(tx.db)?);
        for thread in retention::quiet_since(tx.db, tx.now - kept.0)? {
            if !busy.contains(&thread) {
                self.threads.forget(tx.db, thread)?;
                sessions::forget_thread(tx.db, thread)?;
            }
        }
        Ok(())
    }
}

impl State for Node {
    fn reload(&mut self, db: &Db) -> Result<()> {
        self.threads.reload();
        self.fleet.reload(db)
    }

    /// Each job looks at its own tables for what it can do next, so a follow-up that a crash or a
    /// failed commit dropped is simply found again. No job calls a higher one.
    fn settle(&mut self, tx: &mut Tx) -> Result<()> {
        use Topic::*;
        for _ in 0..MAX_ROUNDS {
            while let Some(frame) = tx.next_own_frame() {
                self.receive(tx, self.fleet.me, frame)?;
            }
            let topics = tx.take_topics();
            if topics.is_empty() {
                return Ok(());
            }
            if topics.any(&[Profile]) {
                publish_profile(self, tx)?;
            }
            if topics.any(&[Ledger, Presence]) {
                self.fleet.plan_links(tx)?;
                self.fleet.announce_changes(tx)?;
            }
            if self.serving && topics.any(&[Clock]) {
                self.tick(tx)?;
            }
            if topics.any(&[Ledger, Presence, Messages, Mail, Tasks, Runs]) {
                plan_routes(self, tx, topics)?;
                use_keepers(self, tx, topics)?;
            }
            if !self.serving {
                continue;
            }
            if topics.any(&[Ledger]) && self.fleet.is_active(self.fleet.me, tx.now) {
                access::revocations::countersign(tx, &mut self.fleet)?;
            }
            if topics.any(&[Ledger, Runs]) {
                cards::review(tx, &self.fleet)?;
            }
            if topics.any(&[Ledger, Presence, Runs, Tasks, Messages]) {
                start_ready_runs(self, tx)?;
            }
            if topics.any(&[Tasks, Runs]) {
                reports::deliver(tx, &self.fleet, &mut self.threads)?;
            }
            if topics.any(&[Tasks, Routines, Clock]) && self.fleet.is_active(self.fleet.me, tx.now)
            {
                routines::advance(
                    tx,
                    &self.fleet,
                    &mut self.threads,
                    std::mem::take(&mut self.startup_routines_pending),
                )?;
            }
            if topics.any(&[Runs]) {
                inbox::work::sweep(tx.db)?;
            }
            if topics.any(&[Ledger, Presence, Clock]) {
                self.reservations.run(tx, &self.fleet, &mut self.threads)?;
            }
            if topics.any(&[Tasks, Clock]) {
                workflows::advance(tx, &self.fleet, &mut self.threads)?;
            }
            if topics.any(&[Inbox, Clock]) {
                self.bells.ring(tx)?;
                inbox::registry::end_evictions(tx)?;
            }
            if topics.any(&[Ledger, Presence, Tasks]) {
                self.dispatcher.advance(tx, &self.fleet, &mut self.threads)?;
            }
        }
        tx.reached(tx.now + Duration::from_millis(1));
        Ok(())
    }
}
