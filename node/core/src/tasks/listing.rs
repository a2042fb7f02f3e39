//! Lists of tasks, for `tasks` and `audit`. They can be long, so they suit a reader connection.

use bedo_api::{Result, Stamp, rights::AuditEntry};
use bedo_proto::{MachineId, TaskId};

use super::{
    asker::task::Task,
    executor::{
        run::{Basis, Run},
        runs,
    },
    view::Either,
};
use crate::{fleet::Names, store::Db};

/// The newest `last` tasks and all that are open, oldest first. `me` is this machine.
pub fn recent(db: &Db, me: MachineId, last: u32) -> Result<Vec<Either>> {
    let select = |column: &str, table: &str| {
        format!(
            "SELECT {column} FROM {table} WHERE number IN (SELECT number FROM {table} WHERE open)
                 OR number > (SELECT max(number) FROM {table}) - ? ORDER BY number"
        )
    };
    let mut all = Vec::new();
    for task in db.values::<Task>(&select("task", "tasks"), &[&last])? {
        all.push((task.created, task.state(), Either::Asked(task.into())));
    }
    for run in runs::select(db, &select("run", "runs"), &[&last])? {
        if run.asker != me {
            all.push((run.received, run.state(), Either::Executed(run.into())));
        }
    }
    all.sort_by_key(|(at, ..)| *at);
    let newest = all.split_off(all.len().saturating_sub(last as usize));
    all.retain(|(_, state, _)| !state.has_ended());
    Ok(all.into_iter().chain(newest).map(|(.., task)| task).collect())
}

/// The ids of the runs that [`audit`] would list.
pub fn audited(db: &Db, last: u32) -> Result<Vec<TaskId>> {
    db.all("SELECT id FROM runs ORDER BY number DESC LIMIT ?", &[&last])
}

/// The last requests that this machine was sent, and what allowed each, oldest first.
pub fn audit(db: &Db, names: &Names, last: u32) -> Result<Vec<AuditEntry>> {
    let runs = runs::select(db, "SELECT run FROM runs ORDER BY number DESC LIMIT ?", &[&last])?;
    Ok(runs.into_iter().rev().map(|run| audit_entry(names, run)).collect())
}

fn audit_entry(names: &Names, run: Run) -> AuditEntry {
    let (allowed_by, grants, approver) = match run.basis {
        None => (None, Vec::new(), None),
        Some(Basis::Operator) => (Some("operator"), Vec::new(), None),
        Some(Basis::Role) => (Some("role"), Vec::new(), None),
        Some(Basis::Thread) => (Some("thread"), Vec::new(), None),
        Some(Basis::Grants(grants)) => (Some("grant"), grants.into_iter().collect(), None),
        Some(Basis::Approval(by)) => (Some("approval"), Vec::new(), Some(names.machine(by))),
    };
    AuditEntry {
        at: Stamp(run.received),
        task: run.id,
        kind: run.kind,
        asker: names.machine(run.asker),
        person: names.person(names.person_of(run.asker)),
        bedo: run.cause.bedo,
        on_behalf_of: run.cause.behalf.into_iter().map(|machine| names.machine(machine)).collect(),
        needs: run.needs,
        summary: run.summary,
        allowed_by: allowed_by.map(str::to_owned),
        grants,
        approver,
        permissions: run.permissions,
        state: run.progress.state(),
        exit_code: run.progress.exit_code,
        error: run.progress.fault.map(|fault| fault.message),
    }
}
