//! Tasks, from both ends.
//!
//! A [`Task`] is what this machine asked for: [`origin`] keeps it and [`dispatch`] finds it a
//! machine. A [`Run`] is what was asked of this machine: [`executor`] takes it in and [`admission`]
//! decides whether it may start. Work for this machine itself is both, and takes the same path.

mod admission;
pub mod card;
pub mod dispatch;
mod errand;
pub mod executor;
pub mod log;
pub mod ops;
pub mod origin;
pub mod output;
pub mod permission;
mod question;
mod run;
pub mod stop;
mod task;
pub mod view;
pub mod work;

use bedo_api::{Error, Result, tasks::TaskKind};
use bedo_proto::{
    Digest, TaskId,
    cbor::Nested,
    mask,
    task::{Fault, News, Turn, Work},
};

use crate::{
    engine::Tx,
    fleet::Fleet,
    store::{Cbor, Db},
};

pub use admission::{confirm, ready};
pub use bedo_proto::shorten;
pub use errand::Errand;
pub use run::{RUNS, Run, record};
pub use task::{TASKS, Task};

/// Why a task did not complete. `docs/commands.md` explains each.
pub mod fault {
    pub const EXIT_STATUS: &str = "EXIT_STATUS";
    pub const CANNOT_START: &str = "CANNOT_START";
    pub const MAX_RUNTIME: &str = "MAX_RUNTIME";
    pub const CANCELLED: &str = "CANCELLED";
    pub const DENIED: &str = "DENIED";
    pub const DEADLINE: &str = "DEADLINE";
    pub const CARD_EXPIRED: &str = "CARD_EXPIRED";
    pub const DECLINED: &str = "DECLINED";
    pub const NODE_STOPPED: &str = "NODE_STOPPED";
    pub const INTERRUPTED: &str = "INTERRUPTED";
    pub const ABANDONED: &str = "ABANDONED";
    pub const REMOVED: &str = "REMOVED";
    pub const NOT_IN_THREAD: &str = "NOT_IN_THREAD";
    pub const NOT_LOGGED_IN: &str = "NOT_LOGGED_IN";
    pub const MODEL_ERROR: &str = "MODEL_ERROR";
    pub const GIT_FAILED: &str = "GIT_FAILED";
    pub const NOT_BROUGHT_BACK: &str = "NOT_BROUGHT_BACK";
    pub const RESTORED: &str = "RESTORED";
    pub const HUNG: &str = "HUNG";
    pub const AGENT_CRASHED: &str = "AGENT_CRASHED";
    pub const GAVE_UP: &str = "GAVE_UP";
    pub const PERMISSION_REFUSED: &str = "PERMISSION_REFUSED";
}

const MAX_SUMMARY: usize = 2048;

pub fn fault(code: &str, message: impl AsRef<str>) -> Fault {
    Fault { code: code.to_owned(), message: summary(message.as_ref()) }
}

/// An operation's error, as the fault of the task that carried it out.
pub fn refusal(Error { code, message, hint }: &Error) -> Result<Fault> {
    Ok(fault(
        serde_json::to_value(code)?.as_str().unwrap_or_default(),
        format!("{message}; {hint}"),
    ))
}

/// The start of `text`, with credentials masked.
pub fn summary(text: &str) -> String {
    shorten(&mask::text(text).0, MAX_SUMMARY)
}

/// It starts with this machine's id, so that a node can tell its own tokens from another's.
pub fn session_token(tx: &mut Tx, fleet: &Fleet) -> String {
    format!("{}{}", fleet.me.short(), Digest(tx.random()))
}

fn kind_of(work: &Work, handoff: bool) -> TaskKind {
    match work {
        Work::Command(_) => TaskKind::Exec,
        Work::Turn(Turn { news: Some(News::Report(_) | News::Unprompted(_)), .. }) => {
            TaskKind::Report
        }
        Work::Turn(Turn { news: Some(News::Routine(_)), .. }) => TaskKind::Routine,
        Work::Turn(_) if handoff => TaskKind::Handoff,
        Work::Turn(_) => TaskKind::Turn,
        Work::Manage(_) => TaskKind::Configure,
        Work::Git(_) => TaskKind::Commit,
    }
}

/// Work can be megabytes, so it is kept apart from the rows that change.
fn store_work(db: &Db, task: TaskId, work: &Nested<Work>) -> Result<()> {
    db.run("INSERT OR IGNORE INTO works VALUES (?, ?)", &[&task, &Cbor(work)]).map(drop)
}

pub fn load_work(db: &Db, task: TaskId) -> Result<Work> {
    let work = db.value::<Nested<Work>>("SELECT work FROM works WHERE task = ?", &[&task])?;
    work.and_then(|work| work.read().ok())
        .ok_or_else(|| Error::internal("a task's work is not stored"))
}
