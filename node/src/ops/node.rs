//! The state of all jobs, what each incoming frame does to it, and what follows from a change.

use std::{collections::BTreeSet, time::Duration};

use bedo_proto::{
    MachineId, Nonce, SecretKey, Tag, Time,
    wire::{FleetFrame, Frame},
};

use super::links::Circles;
use crate::{
    api::{Error, Result, code::Skill},
    bedos::{reports, sessions},
    config::{Config, Home},
    engine::{State, Topic, Tx, events},
    fleet::{Fleet, RateLimit, invites},
    inbox::{self, wake::Bells},
    mail::{self, depots::Depots, keeper},
    mesh::Path,
    reservations::Review,
    rights::{self, card_copies, cards},
    routines,
    store::Db,
    tasks::{Run, Task, custody, dispatch::Dispatcher, executor, origin},
    threads::{Threads, retention},
    workflows,
};

/// How often digests go out to repair whatever was lost, and the outbox is sent again.
const REPAIR: Duration = Duration::from_secs(10);
const HOUSEKEEPING: Duration = Duration::from_secs(300);
const IDEM_KEPT: Duration = Duration::from_secs(30 * 86_400);
/// A chain of follow-ups is a handful long. Past this, the rest waits for the next batch.
const MAX_ROUNDS: usize = 64;

/// What the node knows of its surroundings, from outside the engine.
#[derive(Clone, Default, PartialEq)]
pub struct Facts {
    pub addresses: Vec<String>,
    pub tools: BTreeSet<Tag>,

    pub locked_tags: Option<BTreeSet<Tag>>,
}

pub struct Node {
    pub home: Home,
    pub facts: Facts,
    pub fleet: Fleet,
    pub threads: Threads,
    /// What a check of the store has found since the start.
    pub damage: Option<Error>,
    /// Why the node runs without the metrics that its settings ask for.
    pub metrics_error: Option<Error>,
    /// How many tasks its limit of open files lets it run at once.
    pub max_tasks: u32,
    /// Why the settings file could not be read again.
    pub(super) config_error: Option<Error>,
    pub(super) roster_warnings: Vec<String>,
    pub(super) is_profile_abridged: bool,
    pub(super) skills: Vec<Skill>,
    pub(super) bells: Bells,
    reservations: Review,
    pub(super) dispatcher: Dispatcher,
    pub(super) mail_rate: RateLimit,
    pub(super) depots: Depots,
    pub(super) circles: Option<Circles>,
    /// The routines that run at start have yet to.
    is_fresh: bool,
    /// Whether it starts work and speaks for its machine. `init` and `join` use it without that.
    pub(super) serving: bool,
    repaired: Time,
    tidied: Time,
}

impl Node {
    pub fn load(db: &Db, home: Home, key: &SecretKey, start: Nonce, facts: Facts) -> Result<Self> {
        Ok(Self {
            home,
            facts,
            fleet: Fleet::load(db, key, start)?,
            threads: Threads::default(),
            bells: Bells::default(),
            reservations: Review::default(),
            dispatcher: Dispatcher::default(),
            mail_rate: RateLimit::default(),
            depots: Depots::default(),
            circles: None,
            serving: false,
            damage: None,
            metrics_error: None,
            max_tasks: u32::MAX,
            config_error: None,
            roster_warnings: Vec::new(),
            is_profile_abridged: false,
            is_fresh: true,
            skills: Vec::new(),
            repaired: Time(0),
            tidied: Time(0),
        })
    }

    /// The first step of a running node.
    pub fn start(&mut self, tx: &mut Tx) -> Result<()> {
        self.serving = true;
        executor::recover(tx, &self.fleet)?;
        self.take_up_roster(tx)?;
        self.take_up_skills(tx);
        mail::repeat(tx, &self.fleet, self.fleet.me, true)?;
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
        rights::spend_counted(tx.db, &self.fleet)?;
        invites::forget_all(tx.db)
    }

    /// Lets go of all that belonged to this home's earlier key. Its threads and Bedos stay.
    pub fn disown(&mut self, tx: &mut Tx) -> Result<()> {
        origin::disown(tx, &self.fleet)?;
        executor::disown(tx)?;
        workflows::give_up(tx, "this machine took a new key")?;
        invites::forget_all(tx.db)?;
        mail::forget_all(tx.db)
    }

    /// A link that is up is always treated as new, since frames may have been lost before it.
    pub fn link(&mut self, tx: &mut Tx, peer: MachineId, path: Option<Path>) -> Result<()> {
        self.fleet.set_path(tx, peer, path);
        self.depots.doubt(tx, peer);
        self.fleet.set_link(tx, peer, path.is_some())?;
        if !self.fleet.reaches(peer) {
            return Ok(());
        }
        self.send_digests(tx, peer, true)?;
        mail::repeat(tx, &self.fleet, peer, true)?;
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
                    keeper::deliver(tx, &self.fleet, peer, true)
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
                let answer = if self.open_mail(tx, &record)? {
                    Frame::Ack(record.id())
                } else {
                    Frame::SlowDown
                };
                self.fleet.send(tx, peer, answer);
                Ok(())
            }
            Frame::Keeper(frame) => self.receive_keeper_frame(tx, peer, frame),
            Frame::Ack(record) => mail::acknowledged(tx.db, peer, record),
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
            mail::sweep(tx, &self.fleet)?;
            mail::repeat(tx, &self.fleet, self.fleet.me, false)?;
            self.depots.tick(tx)?;
            inbox::agents::note_ends(tx)?;
            self.circles = None;
            for peer in self.fleet.linked() {
                self.threads.give_up_on(peer, tx.now, false);
                let summary =
                    self.fleet.summary(peer, self.threads.digest(tx, &self.fleet, peer)?, tx.now);
                self.fleet.send(tx, peer, Frame::Summary(summary));
                mail::repeat(tx, &self.fleet, peer, false)?;
                keeper::deliver(tx, &self.fleet, peer, false)?;
            }
        }
        if tx.every(HOUSEKEEPING, &mut self.tidied) {
            self.fleet.note_online(tx)?;
            for peer in self.fleet.linked() {
                origin::inquire(tx, &self.fleet, peer)?;
                self.depots.ask_again(tx, &self.fleet, peer);
            }
            events::compact(tx.db)?;
            keeper::sweep(tx, &self.fleet)?;
            if tx.trusts_date() {
                custody::sweep(tx)?;
                let open_runs = Run::open(tx.db)?.into_iter().map(|run| run.id).collect();
                card_copies::sweep(tx, &self.fleet, &open_runs)?;
                super::table::forget_before(tx.db, tx.now - IDEM_KEPT)?;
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

    pub(super) fn max_running(&self, config: &Config) -> u32 {
        config.tasks.max_running.get().min(self.max_tasks)
    }

    pub fn own_tags(&self, config: &Config) -> BTreeSet<Tag> {
        self.facts.locked_tags.as_ref().unwrap_or(&config.tags).clone()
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
                self.publish_profile(tx)?;
            }
            if topics.any(&[Ledger, Presence]) {
                self.fleet.plan_links(tx)?;
                self.fleet.announce_changes(tx)?;
            }
            if self.serving && topics.any(&[Clock]) {
                self.tick(tx)?;
            }
            if topics.any(&[Ledger, Presence, Messages, Mail, Tasks, Runs]) {
                self.plan_routes(tx, topics)?;
                self.use_keepers(tx, topics)?;
            }
            if !self.serving {
                continue;
            }
            if topics.any(&[Ledger]) && self.fleet.is_active(self.fleet.me, tx.now) {
                rights::revocations::countersign(tx, &mut self.fleet)?;
            }
            if topics.any(&[Ledger, Runs]) {
                cards::review(tx, &self.fleet)?;
            }
            if topics.any(&[Ledger, Presence, Runs, Tasks, Messages]) {
                self.start_ready_runs(tx)?;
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
                    std::mem::take(&mut self.is_fresh),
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
                inbox::agents::end_evictions(tx)?;
            }
            if topics.any(&[Ledger, Presence, Tasks]) {
                self.dispatcher.advance(tx, &self.fleet, &mut self.threads)?;
            }
        }
        tx.reached(tx.now + Duration::from_millis(1));
        Ok(())
    }
}
