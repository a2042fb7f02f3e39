//! The task state machine, shared by the machine that asks and the one that executes.

use std::{fmt, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{CardId, TaskId, Time, code::Outputs, rights::words, sandbox::Isolation, step::Usage};

words! {
    State {
        /// Only the asker knows of it.
        Queued = "queued",
        /// A request is on its way to one machine, which may or may not have it.
        Sent = "sent",
        /// That machine has it on disk.
        Delivered = "delivered",
        Running = "running",
        /// A card holds it.
        Waiting = "waiting",
        Completed = "completed",
        Failed = "failed",
        Cancelled = "cancelled",
        Denied = "denied",
        Expired = "expired",
        /// Nobody can say whether, or how far, it ran.
        Lost = "lost",
    }
}

impl State {
    pub fn has_ended(self) -> bool {
        self >= State::Completed
    }

    /// Whether an executor may take a task from this state to `next`.
    fn leads_to(self, next: State) -> bool {
        use State::*;
        matches!(
            (self, next),
            (Sent, Delivered)
                | (Delivered, Running | Waiting)
                | (Waiting, Delivered | Running)
                | (Running, Waiting | Completed)
                | (Sent | Delivered | Waiting, Denied | Expired)
                | (Sent | Delivered | Waiting | Running, Failed | Cancelled | Lost)
        )
    }
}

/// Enough for any honest task; it bounds what a dishonest executor can make the asker store.
const MAX_STEPS: usize = 256;

#[derive(Debug, thiserror::Error)]
#[error("a task cannot go from {from} to {to}")]
pub struct BadStep {
    from: State,
    to: State,
}

/// Why a task did not complete.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    /// A stable error code, for scripts.
    pub code: String,
    pub message: String,
}

/// All that an executor has to say about a task. Each value repeats the steps before it, so the
/// longest one received is the truth, in whatever order they come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    steps: Vec<(State, Time)>,
    /// The executor will never run it, and another machine may.
    pub declined: bool,
    pub card: Option<CardId>,
    pub exit_code: Option<i32>,
    /// The end of what a command printed.
    pub output: Option<String>,
    pub answer: Option<String>,
    /// The harness and model that the Bedo runs on.
    pub loadout: Option<String>,
    /// The task whose turn also answers this one's message.
    pub joined: Option<TaskId>,
    pub fault: Option<Fault>,
    #[serde(rename = "returns")]
    pub outputs: Option<Outputs>,
    /// How long the task had run at its last step, by a monotonic clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ran_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// The sandbox that its program got. `GuardedIfPossible` here means that it was not possible.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<Isolation>,
    /// How many processes its program left running, which were then ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub orphans: Option<u32>,
    /// It was to be kept, but will end with the service in which the executor's node runs.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_tied_to_service: bool,
}

impl Progress {
    pub fn state(&self) -> State {
        self.steps.last().map_or(State::Sent, |(state, _)| *state)
    }

    pub fn steps(&self) -> &[(State, Time)] {
        &self.steps
    }

    pub fn has_run(&self) -> bool {
        self.steps.iter().any(|(state, _)| *state == State::Running)
    }

    /// Whether there is room for one more card, and for what follows it.
    pub fn may_wait(&self) -> bool {
        self.steps.len() + 4 < MAX_STEPS
    }

    /// How long it has run, not counting its waits for a person. Where the executor has not
    /// measured that, it is worked out from the dates of the steps, up to `now`.
    pub fn runtime(&self, now: Time) -> Duration {
        if let Some(millis) = self.ran_ms {
            return Duration::from_millis(millis);
        }
        let ends = self.steps.iter().skip(1).map(|(_, at)| *at).chain([now]);
        let running =
            self.steps.iter().zip(ends).filter(|((state, _), _)| *state == State::Running);
        running.map(|((_, from), to)| to.since(*from)).sum()
    }

    pub fn step(&mut self, to: State, at: Time) -> Result<(), BadStep> {
        let from = self.state();
        if !from.leads_to(to) || (self.steps.len() + 1 >= MAX_STEPS && !to.has_ended()) {
            return Err(BadStep { from, to });
        }
        self.steps.push((to, at));
        Ok(())
    }

    /// Whether this is a possible history that goes further than `known`.
    pub fn supersedes(&self, known: &Progress) -> bool {
        let mut replay = Progress::default();
        let possible = self.steps.iter().all(|(state, at)| replay.step(*state, *at).is_ok());
        // An executor that was restored from a backup ends a task with fewer steps than it had.
        let further = self.steps.len() > known.steps.len() || self.state().has_ended();
        let honest =
            !self.declined || (self.state().has_ended() && !self.has_run() && !known.has_run());
        possible && further && honest && !known.state().has_ended()
    }
}

#[cfg(test)]
mod tests {
    use super::{State::*, *};

    fn progress(states: &[State]) -> Progress {
        Progress { steps: states.iter().map(|s| (*s, Time(0))).collect(), ..Progress::default() }
    }

    #[test]
    fn an_end_is_final_and_only_running_completes() {
        for from in State::ALL.iter().copied() {
            assert_eq!(from.leads_to(Completed), from == Running);
            assert!(!from.has_ended() || State::ALL.iter().all(|to| !from.leads_to(*to)));
        }
    }

    #[test]
    fn receipts_in_any_order_end_at_the_last() {
        let (early, late) = (progress(&[Delivered]), progress(&[Delivered, Running, Completed]));
        assert!(late.supersedes(&early));
        assert!(!early.supersedes(&late));
        assert!(!late.supersedes(&late));
        assert!(!progress(&[Lost]).supersedes(&late));
    }

    #[test]
    fn impossible_receipts_change_nothing() {
        assert!(!progress(&[Delivered, Completed]).supersedes(&Progress::default()));
        let declined = Progress { declined: true, ..progress(&[Failed]) };
        assert!(declined.supersedes(&Progress::default()));
        assert!(!declined.supersedes(&progress(&[Delivered, Running])));
    }
}
