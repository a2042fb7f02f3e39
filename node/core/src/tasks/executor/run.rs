//! What was asked of this machine, and what it did. These rows are also the audit log.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use bedo_api::{rights::Permission, tasks::TaskKind};
use bedo_proto::{
    MachineId, Name, RecordId, TaskId, ThreadId, Time,
    attachment::Attachment,
    code::Inputs,
    rights::Right,
    sandbox::Isolation,
    task::{Cause, ModelTurn, Progress, State, Terminal},
    workspace::WorkspaceId,
};
use serde::{Deserialize, Serialize};

use super::phase::Phase;
use crate::{
    engine::{Moment, Topic, Tx},
    runner::kept::Supervisor,
    sandbox::Place,
};

/// A run on this machine has changed. The key is its id.
pub const RUNS: Topic = Topic("runs");

/// What allowed a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// This machine's own person asked.
    Operator,
    Role,
    /// An admin put the asker and the Bedo in one thread.
    Thread,
    Grants(BTreeSet<RecordId>),
    Approval(MachineId),
}

#[derive(Clone)]
pub struct Run {
    pub id: TaskId,
    pub asker: MachineId,
    pub received: Time,
    pub kind: TaskKind,
    /// `None` where the work never arrived or cannot be read.
    pub needs: Option<Right>,
    pub summary: String,
    pub bedo: Option<Name>,
    pub thread: Option<ThreadId>,
    pub cause: Cause,
    pub deadline: Time,
    pub clock_offset: i64,
    pub max_runtime_ms: u64,
    /// Its asker reads its output as it comes.
    pub live: bool,
    pub phase: Phase,
    /// What its asker is told.
    pub progress: Progress,
    pub basis: Option<Basis>,
    pub permissions: Vec<Permission>,
    pub inputs: Inputs,
    pub worktree: Option<u32>,
    pub workspace: Option<WorkspaceId>,
    /// Where it runs, unless that is a fresh folder.
    pub folder: Option<PathBuf>,
    /// When the request came. `deadline` and `asked` are corrected for clock changes since then.
    pub arrived: Option<Moment>,
    /// When its asker made it, which may be long before it could be sent.
    pub asked: Option<Time>,
    /// Set while it is `running`.
    pub running_since: Option<Moment>,
    /// It is the turn of an ACP agent, as opposed to a plain program or an agent in a terminal.
    pub speaks_acp: bool,
    /// The files that go with the turn's answer.
    pub attached: Vec<Attachment>,
    /// The least sandbox that it must get, and that the work which it starts inherits. It is known from
    /// just before the start. `progress.sandbox` is the one that it got.
    pub isolation: Isolation,
    /// What the grants that cover it demand. That holds also if it needs a card besides.
    pub granted: Isolation,
    pub place: Place,
    /// Its Bedo, if that is a guarded worker, whose tasks' files are kept where its sandbox shows them.
    pub worker: Option<Name>,
    pub terminal: Option<Terminal>,
    /// Set if its program outlives the node.
    pub supervisor: Option<Supervisor>,
    /// For a tunnel: since when its asker has been out of reach.
    pub deserted: Option<Time>,
}

impl Run {
    /// A run of which nothing is known yet but its id.
    pub fn unknown(id: TaskId, asker: MachineId, now: Time) -> Self {
        Self {
            id,
            asker,
            received: now,
            kind: TaskKind::Exec,
            needs: None,
            summary: "(work that this machine never read)".to_owned(),
            bedo: None,
            thread: None,
            cause: Cause::default(),
            deadline: now,
            clock_offset: 0,
            max_runtime_ms: 0,
            live: false,
            phase: Phase::Unadmitted,
            progress: Progress::default(),
            basis: None,
            permissions: Vec::new(),
            inputs: Inputs::default(),
            worktree: None,
            workspace: None,
            folder: None,
            arrived: None,
            asked: None,
            running_since: None,
            speaks_acp: false,
            attached: Vec::new(),
            isolation: Isolation::None,
            granted: Isolation::None,
            place: Place::Nowhere,
            worker: None,
            terminal: None,
            supervisor: None,
            deserted: None,
        }
    }

    pub fn state(&self) -> State {
        self.progress.state()
    }

    pub fn is_live(&self) -> bool {
        matches!(self.phase, Phase::Live { .. })
    }

    /// Whether its asker has sent code that has yet to arrive.
    pub fn lacks_code(&self) -> bool {
        self.inputs.repo.is_some() && matches!(self.phase, Phase::Unadmitted | Phase::Fetching)
    }

    /// Moves on from [`Phase::Unadmitted`], now that it has a `basis`.
    pub fn admit(&mut self) {
        self.phase = if self.lacks_code() { Phase::Fetching } else { Phase::Ready };
    }

    pub fn occupies(&self, bedo: &Name, thread: ThreadId) -> bool {
        self.bedo.as_ref() == Some(bedo) && self.thread == Some(thread)
    }

    /// The cause for any task that is asked for from within this run.
    pub fn cause_of_its_work(&self, here: MachineId) -> Cause {
        Cause {
            bedo: self.bedo.clone(),
            behalf: self.askers(),
            hops: self.cause.hops.saturating_add(1),
            model: self.model_turn(here),
            sandbox: self.isolation,
        }
    }

    /// The ACP agent's turn that this run is, or that has caused this command. `here` is this machine.
    pub fn model_turn(&self, here: MachineId) -> Option<ModelTurn> {
        if self.bedo.is_none() {
            return self.cause.model;
        }
        let thread = self.thread.filter(|_| self.speaks_acp)?;
        Some(ModelTurn { machine: here, thread, task: self.id })
    }

    /// How long the run has been running, without the time spent waiting for a person or asleep.
    pub fn runtime(&self, tx: &Tx) -> Duration {
        let stretch = self.running_since.map(|since| tx.clock.awake_since(since));
        self.progress.runtime(tx.now) + stretch.unwrap_or_default()
    }

    /// The asker, and everyone whose request led to this one.
    pub fn askers(&self) -> BTreeSet<MachineId> {
        self.cause.behalf.iter().copied().chain([self.asker]).collect()
    }

    /// Its receipt's place in the outbox.
    pub fn slot(&self) -> String {
        format!("receipt {}", self.id)
    }
}
