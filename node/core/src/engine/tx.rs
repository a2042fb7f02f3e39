//! All that a step may touch.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use bedo_api::{config::Config, threads::Reply};
use bedo_mesh::{Plan, Routes};
use bedo_proto::{MachineId, Name, TaskId, Time, WorkflowId, skill, wire::Frame};
use rand::{Rng, rngs::ChaCha20Rng};

use super::clock::Clock;
use crate::{git::store::Workspace, runner::Launch, store::Db};

/// Something for the outside world, held back until its cause is on disk.
#[derive(Debug)]
pub enum Effect {
    Send {
        to: MachineId,
        frame: Frame,
    },
    /// The machines to keep links with.
    Connect(Plan),
    Route(Routes),
    Start(Box<Launch>, Option<Box<Workspace>>),
    /// It is asked for again until it is done, and only one for a task runs at a time.
    Errand(TaskId, Errand),
    Stop(TaskId),
    /// The answer to the request for permission on which a task's agent waits.
    Answer {
        task: TaskId,
        allow: bool,
    },
    /// For whoever watches now.
    Reply(Reply),
    /// Wakes an agent through its pane.
    Ring(Name),
    /// Closes the pane of a worker whose time to wrap up is over.
    Despawn(Name),
    Restart,
}

/// A task's slow work beside its program.
#[derive(Debug)]
pub enum Errand {
    FetchCode,
    FetchReturns,
    /// Packs what an agent in a terminal has left of a task that was called off.
    Salvage,
    /// Leaves its parcels with this keeper.
    Consign(MachineId),
    Skill(skill::Action),
    Chore(WorkflowId),
}

/// A kind of change that other jobs may have to follow up.
#[derive(Clone, Copy)]
pub enum Topic {
    Ledger,
    /// Links and other machines' profiles.
    Presence,
    /// Something that this machine's own profile shows.
    Profile,
    Messages,
    /// The outbox, or what a keeper holds of it.
    Mail,
    Tasks,
    Runs,
    Routines,
    Inbox,
    /// Time has passed. Whoever still waits for a moment asks for it again.
    Clock,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Topics(u16);

impl Topics {
    pub const ALL: Topics = Topics(u16::MAX);

    pub fn any(self, topics: &[Topic]) -> bool {
        topics.iter().any(|topic| self.0 & (1 << *topic as u8) != 0)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

#[derive(Default)]
pub(super) struct Pending {
    pub effects: Vec<Effect>,
    pub topics: Topics,
    pub wake: Option<Time>,
    own_frames: VecDeque<Frame>,
}

impl Pending {
    pub fn mark(&self) -> (usize, usize) {
        (self.effects.len(), self.own_frames.len())
    }

    pub fn rewind(&mut self, (effects, own_frames): (usize, usize)) {
        self.effects.truncate(effects);
        self.own_frames.truncate(own_frames);
    }
}

pub struct Tx<'a> {
    pub db: &'a Db,
    /// By the wall clock, which may be set at any time. Spans are measured with `clock`.
    pub now: Time,
    pub clock: &'a Clock,
    pub config: &'a mut Arc<Config>,
    rng: &'a mut ChaCha20Rng,
    pending: &'a mut Pending,
}

impl<'a> Tx<'a> {
    pub(super) fn new(
        db: &'a Db,
        clock: &'a Clock,
        config: &'a mut Arc<Config>,
        rng: &'a mut ChaCha20Rng,
        pending: &'a mut Pending,
    ) -> Self {
        Self { db, now: clock.wall(), clock, config, rng, pending }
    }

    pub fn random<const N: usize>(&mut self) -> [u8; N] {
        let mut bytes = [0; N];
        self.rng.fill_bytes(&mut bytes);
        bytes
    }

    pub fn effect(&mut self, effect: Effect) {
        self.pending.effects.push(effect);
    }

    /// A frame from this machine to itself. It is handled in this same transaction.
    pub fn loop_back(&mut self, frame: Frame) {
        self.pending.own_frames.push_back(frame);
    }

    pub fn next_own_frame(&mut self) -> Option<Frame> {
        self.pending.own_frames.pop_front()
    }

    pub fn touch(&mut self, topic: Topic) {
        self.pending.topics.0 |= 1 << topic as u8;
    }

    pub fn take_topics(&mut self) -> Topics {
        std::mem::take(&mut self.pending.topics)
    }

    /// Whether `moment` has come. If not, the engine wakes for it.
    pub fn reached(&mut self, moment: Time) -> bool {
        if moment > self.now {
            self.pending.wake = Some(self.pending.wake.map_or(moment, |wake| wake.min(moment)));
        }
        moment <= self.now
    }

    /// Whether things may be thrown away for their age. For some minutes after the wall clock has
    /// leapt ahead they may not, since it may come back; the engine wakes when that time is over.
    pub fn trusts_date(&mut self) -> bool {
        self.reached(self.now + self.clock.probation())
    }

    /// Whether `period` has passed since `last`, which it then renews. A clock that was set back
    /// counts as time passing, or the work would stop until it had caught up.
    pub fn every(&mut self, period: Duration, last: &mut Time) -> bool {
        let due = *last > self.now || self.reached(*last + period);
        if due {
            *last = self.now;
            self.reached(self.now + period);
        }
        due
    }
}
