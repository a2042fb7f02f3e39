//! Moving a run from one state to the next, and notifying its asker and watchers.

use bedo_api::{Error, Period, Result, tasks::TaskKind};
use bedo_proto::{
    TaskId,
    card::Outcome,
    task::{Cause, Fault, Receipt, State},
};

use super::{
    phase::Phase,
    run::{Basis, Run},
};
use crate::{
    access::cards,
    code::transfer::pending,
    delivery,
    engine::{Tx, events},
    fleet::{Fleet, PROFILE},
    tasks::{
        fault::{refusal, summary},
        log, view,
    },
};

impl Run {
    /// Moves to `state`, stores that, and tells the asker.
    pub fn enter(&mut self, tx: &mut Tx, fleet: &Fleet, state: State) -> Result<()> {
        if self.progress.has_run() || state == State::Running {
            tx.touch(PROFILE);
            self.progress.ran_ms = Some(Period(self.runtime(tx)).millis());
            self.running_since = (state == State::Running).then(|| tx.clock.moment());
        }
        self.progress.step(state, tx.now).map_err(Error::internal)?;
        self.save(tx)?;
        let asker = fleet.names().machine(self.asker);
        let why = log::reason(self.kind, self.progress.fault.as_ref());
        log::note(tx, self.id, format!("the run for {asker} is {state}{why}"));
        self.send_receipt(tx, fleet)?;
        if self.asker != fleet.me {
            events::announce(tx.db, view::EVENT, &self.id.0, self.thread, &self.view(tx, fleet)?)?;
        }
        Ok(())
    }

    pub fn end(
        &mut self,
        tx: &mut Tx,
        fleet: &Fleet,
        state: State,
        fault: Option<Fault>,
    ) -> Result<()> {
        if let Some(card) = self.progress.card {
            cards::settle(tx, fleet, card, Outcome::Withdrawn)?;
        }
        // Only the asker needs the work, for a retry. The executor deletes it, as it may hold
        // secrets.
        if self.asker != fleet.me {
            tx.db.run("DELETE FROM works WHERE task = ?", &[&self.id])?;
        }
        if self.progress.outputs.is_some() {
            pending::hold_for(tx, fleet, self.id, self.asker)?;
        }
        self.progress.fault = fault;
        self.phase = Phase::Ended;
        self.enter(tx, fleet, state)
    }

    /// Makes this turn answer `rider`'s message too. The turn then has only the rights that all of
    /// its askers share. It takes the lower hop count, so a person's message resets that count.
    pub fn merge_turns(&mut self, tx: &mut Tx, fleet: &Fleet, rider: &mut Run) -> Result<()> {
        self.cause
            .behalf
            .extend(rider.askers().into_iter().filter(|machine| *machine != self.asker));
        self.cause.hops = self.cause.hops.min(rider.cause.hops);
        rider.progress.sandbox = self.progress.sandbox;
        rider.progress.joined = Some(self.id);
        rider.progress.loadout = self.progress.loadout.clone();
        rider.phase = Phase::Riding;
        rider.enter(tx, fleet, State::Running)
    }

    /// Moves the runs that were merged into this turn to this run's state.
    pub fn lead_riders(&self, tx: &mut Tx, fleet: &Fleet) -> Result<()> {
        for mut rider in self.riders(tx.db)? {
            if rider.state() != self.state()
                && (self.state() == State::Running || rider.progress.may_wait())
            {
                rider.progress.card = self.progress.card;
                rider.enter(tx, fleet, self.state())?;
            }
        }
        Ok(())
    }

    pub fn send_receipt(&self, tx: &mut Tx, fleet: &Fleet) -> Result<()> {
        let receipt = fleet.sign(&Receipt { task: self.id, progress: self.progress.clone() })?;
        delivery::post(tx, fleet, self.asker, &self.slot(), &receipt, None)
    }
}

/// Puts something that was done here without a task in the audit log.
pub fn record(
    tx: &mut Tx,
    fleet: &Fleet,
    cause: Cause,
    what: &str,
    error: Option<&Error>,
) -> Result<()> {
    let mut run = Run {
        kind: TaskKind::Configure,
        summary: summary(what),
        basis: Some(if cause.behalf.iter().all(|it| *it == fleet.me) {
            Basis::Operator
        } else {
            Basis::Role
        }),
        cause,
        ..Run::unknown(TaskId::new(tx.random(), fleet.me), fleet.me, tx.now)
    };
    run.progress.fault = error.map(refusal);
    let end = if error.is_some() { State::Failed } else { State::Completed };
    for state in [State::Delivered, State::Running, end] {
        run.progress.step(state, tx.now).map_err(Error::internal)?;
    }
    run.phase = Phase::Ended;
    run.save(tx)
}
