//! The state of all jobs, what each incoming frame does to it, and what follows from a change.

use std::{collections::BTreeSet, time::Duration};

use bedo_proto::{
    Kind, MachineId, Nonce, Record, SecretKey, Tag, Time, presence::Profile, wire::Frame,
};

use crate::{
    api::{Error, Result, VERSION, code::Skill},
    bedos::{self, reports, sessions},
    config::Home,
    engine::{State, Topic, Tx, events},
    fleet::{Fleet, invites},
    inbox::{self, wake::Bells},
    mail,
    mesh::MAX_ADDRESSES,
    rights::{self, cards},
    routines,
    store::Db,
    sys::host,
    tasks::{Run, Task, dispatch::Dispatcher, executor, origin, pace::Pace},
    threads::{Threads, retention},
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
    /// Why the settings file could not be read again.
    pub(super) config_error: Option<Error>,
    pub(super) roster_warnings: Vec<String>,
    pub(super) skills: Vec<Skill>,
    pub(super) bells: Bells,
    dispatcher: Dispatcher,
    pace: Pace,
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
            dispatcher: Dispatcher::default(),
            pace: Pace::default(),
            serving: false,
            config_error: None,
            roster_warnings: Vec::new(),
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
        executor::distrust(tx, &self.fleet)?;
        origin::distrust(tx, &self.fleet, &mut self.threads)?;
        reports::forget_all(tx.db)?;
        routines::skip_missed(tx)?;
        rights::spend_counted(tx.db, &self.fleet)?;
        invites::forget_all(tx.db)
    }

    /// Lets go of all that belonged to this home's earlier key. Its threads and Bedos stay.
    pub fn disown(&mut self, tx: &mut Tx) -> Result<()> {
        origin::disown(tx, &self.fleet)?;
        executor::disown(tx)?;
        invites::forget_all(tx.db)?;
        mail::forget_all(tx.db)
    }

    /// A link that is up is always treated as new, since frames may have been lost before it.
    pub fn link(&mut self, tx: &mut Tx, peer: MachineId, up: bool) -> Result<()> {
        self.fleet.set_link(tx, peer, up)?;
        if self.fleet.reaches(peer) { self.repair(tx, peer, true) } else { Ok(()) }
    }

    fn repair(&mut self, tx: &mut Tx, peer: MachineId, new_link: bool) -> Result<()> {
        self.fleet.send_digests(tx, peer);
        self.threads.send_digest(tx, &self.fleet, peer, new_link)?;
        mail::repeat(tx, &self.fleet, peer, new_link)?;
        if new_link { origin::inquire(tx, &self.fleet, peer) } else { Ok(()) }
    }

    pub fn receive(&mut self, tx: &mut Tx, peer: MachineId, frame: Frame) -> Result<()> {
        let Self { fleet, threads, dispatcher, pace, .. } = self;
        if !fleet.is_active(peer, tx.now) {
            return Ok(());
        }
        match frame {
            Frame::Fleet(frame) => {
                let known = fleet.ledger().digest();
                fleet.receive(tx, peer, frame)?;
                // Profiles and changes by a machine that was unknown until now have been refused.
                if fleet.ledger().digest() != known && peer != fleet.me {
                    self.repair(tx, peer, false)?;
                }
                Ok(())
            }
            _ if !fleet.is_active(fleet.me, tx.now) => Ok(()),
            Frame::Thread(frame) => threads.receive(tx, fleet, peer, frame),
            Frame::Mail(record)
                if [Kind::REQUEST, Kind::CANCEL, Kind::INQUIRY].contains(&record.kind())
                    && !pace.admits(fleet, record.author(), tx.now) =>
            {
                fleet.send(tx, peer, Frame::SlowDown);
                Ok(())
            }
            Frame::SlowDown => {
                fleet.slowed.insert(peer, tx.now);
                Ok(())
            }
            Frame::Mail(record) => {
                fleet.send(tx, peer, Frame::Ack(record.id()));
                self.open_mail(tx, &record)
            }
            Frame::Ack(record) => mail::acknowledged(tx.db, peer, record),
            Frame::Probe(probe) if self.serving => {
                executor::receive_probe(tx, fleet, peer, probe);
                Ok(())
            }
            Frame::Offer(offer) => dispatcher.receive_offer(tx, fleet, threads, peer, &offer),
            Frame::Probe(_) | Frame::Call { .. } | Frame::Reply { .. } => Ok(()),
        }
    }

    /// What cannot be read is acknowledged all the same: repeating it would not help.
    fn open_mail(&mut self, tx: &mut Tx, record: &Record) -> Result<()> {
        let (Self { fleet, threads, .. }, author) = (self, record.author());
        if record.fleet() != fleet.id() || !fleet.is_active(author, tx.now) {
            return Ok(());
        }
        let opened = match record.kind() {
            Kind::REQUEST => {
                record.open().map(|request| executor::receive_request(tx, fleet, author, request))
            }
            Kind::CANCEL => {
                record.open().map(|cancel| executor::receive_cancel(tx, fleet, author, &cancel))
            }
            Kind::RECEIPT => record
                .open()
                .map(|receipt| origin::receive_receipt(tx, fleet, threads, author, receipt)),
            Kind::INQUIRY => {
                record.open().map(|inquiry| executor::receive_inquiry(tx, fleet, author, &inquiry))
            }
            Kind::CARD => Ok(cards::receive(tx, fleet, record)),
            Kind::ANSWER => {
                record.open().map(|answer| cards::receive_answer(tx, fleet, author, &answer))
            }
            _ => Ok(Ok(())),
        };
        opened.unwrap_or(Ok(()))
    }

    fn tick(&mut self, tx: &mut Tx) -> Result<()> {
        if tx.every(REPAIR, &mut self.repaired) {
            self.threads.tick(tx)?;
            self.threads.adopt_strays(tx, &self.fleet)?;
            self.apply_retention(tx)?;
            mail::sweep(tx, &self.fleet)?;
            mail::repeat(tx, &self.fleet, self.fleet.me, false)?;
            let peers: Vec<_> = self.fleet.linked().collect();
            peers.into_iter().try_for_each(|peer| self.repair(tx, peer, false))?;
        }
        if tx.every(HOUSEKEEPING, &mut self.tidied) {
            self.fleet.note_online(tx)?;
            self.fleet.linked().try_for_each(|peer| origin::inquire(tx, &self.fleet, peer))?;
            events::compact(tx.db)?;
            super::table::forget_before(tx.db, tx.now - IDEM_KEPT)?;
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

    pub fn own_tags(&self, tx: &Tx) -> BTreeSet<Tag> {
        self.facts.locked_tags.as_ref().unwrap_or(&tx.config.tags).clone()
    }

    pub fn publish_profile(&mut self, tx: &mut Tx) -> Result<()> {
        let running = Run::running(tx.db)?;
        let mut bedos = bedos::profiles(tx, &running)?;
        for bedo in &mut bedos {
            super::bedos::complete(tx.db, bedo)?;
        }
        let advertised = tx.config.advertise.iter().map(ToString::to_string);
        let profile = Profile {
            addresses: advertised
                .chain(self.facts.addresses.iter().cloned())
                .take(MAX_ADDRESSES)
                .collect(),
            tags: self.own_tags(tx),
            platform: host::PLATFORM.to_owned(),
            arch: host::ARCH.to_owned(),
            tools: self.facts.tools.clone(),
            harnesses: tx.config.found_harnesses(),
            projects: tx.config.projects.keys().cloned().collect(),
            release: VERSION.to_owned(),
            running: running.len() as u32,
            max_running: tx.config.tasks.max_running.get(),
            bedos,
            skills: self.skills.iter().filter_map(|skill| skill.published.clone()).collect(),
            ..Profile::default()
        };
        self.fleet.publish_profile(tx, profile)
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
            if !self.serving {
                continue;
            }
            if topics.any(&[Clock]) {
                self.tick(tx)?;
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
            if topics.any(&[Inbox, Clock]) {
                self.bells.ring(tx)?;
            }
            if topics.any(&[Ledger, Presence, Tasks]) {
                self.dispatcher.advance(tx, &self.fleet, &mut self.threads)?;
            }
        }
        tx.reached(tx.now + Duration::from_millis(1));
        Ok(())
    }
}
