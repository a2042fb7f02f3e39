//! The stored form of a run. Released versions use this shape, so it has no field for the phase,
//! which is derived from several others.

use std::path::PathBuf;

use bedo_api::{rights::Permission, tasks::TaskKind};
use bedo_proto::{
    MachineId, Name, TaskId, ThreadId, Time,
    attachment::Attachment,
    code::Inputs,
    rights::Right,
    sandbox::Isolation,
    task::{Cause, Fault, Progress, State, Terminal},
    workspace::WorkspaceId,
};
use serde::{Deserialize, Serialize};

use super::{
    phase::{End, Phase},
    run::{Basis, Run},
};
use crate::{engine::Moment, runner::kept::Supervisor, sandbox::Place};

#[derive(Serialize, Deserialize)]
pub struct Row {
    id: TaskId,
    asker: MachineId,
    received: Time,
    kind: TaskKind,
    needs: Option<Right>,
    summary: String,
    bedo: Option<Name>,
    thread: Option<ThreadId>,
    cause: Cause,
    deadline: Time,
    clock_offset: i64,
    max_runtime_ms: u64,
    live: bool,
    progress: Progress,
    basis: Option<Basis>,
    permissions: Vec<Permission>,
    #[serde(rename = "luggage")]
    inputs: Inputs,
    worktree: Option<u32>,
    workspace: Option<WorkspaceId>,
    folder: Option<PathBuf>,
    arrived: Option<Moment>,
    asked: Option<Time>,
    running_since: Option<Moment>,
    session: Option<String>,
    stopping: Option<(State, Fault)>,
    lingering: Option<End>,
    has_code: bool,
    #[serde(default)]
    is_by_hand: bool,
    #[serde(default)]
    is_in_inbox: bool,
    #[serde(default)]
    speaks_acp: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    attached: Vec<Attachment>,
    #[serde(default)]
    isolation: Isolation,
    #[serde(default)]
    granted: Isolation,
    #[serde(default)]
    place: Place,
    worker: Option<Name>,
    terminal: Option<Terminal>,
    supervisor: Option<Supervisor>,
    deserted: Option<Time>,
}

impl Row {
    fn phase(&self) -> Phase {
        if self.progress.state().has_ended() {
            Phase::Ended
        } else if self.progress.joined.is_some() {
            Phase::Riding
        } else if let Some(end) = &self.lingering {
            Phase::Lingering(end.clone())
        } else if self.is_by_hand {
            Phase::ByHand { stopping: self.stopping.clone() }
        } else if self.progress.has_run() {
            Phase::Live { session: self.session.clone(), stopping: self.stopping.clone() }
        } else if self.basis.is_none() {
            Phase::Unadmitted
        } else if self.inputs.repo.is_some() && !self.has_code {
            Phase::Fetching
        } else if self.is_in_inbox {
            Phase::InInbox
        } else {
            Phase::Ready
        }
    }
}

impl From<Row> for Run {
    fn from(row: Row) -> Self {
        Self {
            phase: row.phase(),
            id: row.id,
            asker: row.asker,
            received: row.received,
            kind: row.kind,
            needs: row.needs,
            summary: row.summary,
            bedo: row.bedo,
            thread: row.thread,
            cause: row.cause,
            deadline: row.deadline,
            clock_offset: row.clock_offset,
            max_runtime_ms: row.max_runtime_ms,
            live: row.live,
            progress: row.progress,
            basis: row.basis,
            permissions: row.permissions,
            inputs: row.inputs,
            worktree: row.worktree,
            workspace: row.workspace,
            folder: row.folder,
            arrived: row.arrived,
            asked: row.asked,
            running_since: row.running_since,
            speaks_acp: row.speaks_acp,
            attached: row.attached,
            isolation: row.isolation,
            granted: row.granted,
            place: row.place,
            worker: row.worker,
            terminal: row.terminal,
            supervisor: row.supervisor,
            deserted: row.deserted,
        }
    }
}

impl From<Run> for Row {
    fn from(run: Run) -> Self {
        Self {
            session: run.phase.session().cloned(),
            stopping: run.phase.stopping().cloned(),
            has_code: run.inputs.repo.is_some() && !run.lacks_code(),
            is_by_hand: run.phase.is_by_hand(),
            is_in_inbox: run.phase == Phase::InInbox,
            lingering: if let Phase::Lingering(end) = run.phase { Some(end) } else { None },
            id: run.id,
            asker: run.asker,
            received: run.received,
            kind: run.kind,
            needs: run.needs,
            summary: run.summary,
            bedo: run.bedo,
            thread: run.thread,
            cause: run.cause,
            deadline: run.deadline,
            clock_offset: run.clock_offset,
            max_runtime_ms: run.max_runtime_ms,
            live: run.live,
            progress: run.progress,
            basis: run.basis,
            permissions: run.permissions,
            inputs: run.inputs,
            worktree: run.worktree,
            workspace: run.workspace,
            folder: run.folder,
            arrived: run.arrived,
            asked: run.asked,
            running_since: run.running_since,
            speaks_acp: run.speaks_acp,
            attached: run.attached,
            isolation: run.isolation,
            granted: run.granted,
            place: run.place,
            worker: run.worker,
            terminal: run.terminal,
            supervisor: run.supervisor,
            deserted: run.deserted,
        }
    }
}
