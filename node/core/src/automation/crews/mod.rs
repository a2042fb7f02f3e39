//! Crews: standing work that turns a project's tickets into pull requests.
//!
//! A crew lives on its implementer's machine. Each [`ticket`] is at one stage, which is stored in the transaction that
//! makes that stage's task, so a crash repeats no prompt. [`case`] moves a ticket on when its task ends. Whatever needs
//! git or a service is one of the [`chores`], which may be done twice. One errand for each crew does those, and
//! [`look`]s for news, when [`schedule`] asks for it.

pub mod actions;
pub mod allowances;
pub mod cards;
mod case;
mod chores;
mod errand;
mod forge;
pub mod listing;
mod look;
pub mod ops;
pub mod roster;
pub mod schedule;
mod setup;
mod ticket;
mod untrusted;
mod words;

#[cfg(feature = "simulation")]
pub use self::forge::offline::read_answer;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use bedo_api::{Code, Error, Result, listing};
use bedo_crdt::Content;
use bedo_proto::{BedoRef, MachineId, Name, Nonce, ThreadId, crew::Terms, task::Cause};
use serde::{Deserialize, Serialize};

use self::ticket::Ticket;
use crate::{
    code::workspaces::Workspace,
    engine::{Topic, Tx, events},
    fleet::Fleet,
    node::Node,
    store::{Cbor, Db},
    tasks::summary,
    threads::{Draft, Thread, Threads, view::chief},
};

/// A crew or one of its tickets has changed. The key is the crew's name.
const CREWS: Topic = Topic("crews");
/// The kind of event that says so.
pub const EVENT: &str = "crew";

#[derive(Clone, Serialize, Deserialize)]
struct Crew {
    /// The threads and branches of its tickets follow from this, so a later crew of the same name gets others.
    id: Nonce,
    terms: Terms,
    implementer: Name,
    reviewer: Option<BedoRef>,
    group: ThreadId,
    /// The machine with whose rights it works.
    authority: MachineId,
    is_declared: bool,
    is_paused: bool,
    /// It has read the list of tickets once, so any other that appears there is new.
    has_listed: bool,
    /// What fails now, each with the code and the words that were said in the group.
    troubles: BTreeMap<Subject, (Code, String)>,
    /// The latest reviews that asked for changes, by which the reviewer can tell that a mistake recurs.
    findings: Vec<String>,
    /// The latest lessons that were proposed, so that none is proposed twice.
    lessons: Vec<String>,
}

/// Something that can fail by itself, while the rest of the crew's work goes on.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Subject {
    /// Reaching the forge and the tracker, and listing the tickets.
    Services,
    Work(String),
    News(String),
    Comment(String),
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Services => write!(f, "reach its tickets and pull requests"),
            Self::Work(ticket) => write!(f, "go on with ticket {ticket}"),
            Self::News(ticket) => write!(f, "read the news of ticket {ticket}"),
            Self::Comment(ticket) => write!(f, "write its comment on ticket {ticket}"),
        }
    }
}

impl Crew {
    fn load(db: &Db, name: &Name) -> Result<Option<Self>> {
        db.value("SELECT value FROM crews WHERE name = ?", &[name])
    }

    fn require(db: &Db, name: &Name) -> Result<Self> {
        Self::load(db, name)?.ok_or_else(|| {
            let hint = format!("its crews are: {}", listing(names(db).unwrap_or_default()));
            Error::new(Code::NotFound, format!("the machine has no crew `{name}`"), hint)
        })
    }

    fn all(db: &Db) -> Result<Vec<Self>> {
        db.values("SELECT value FROM crews ORDER BY name", &[])
    }

    fn name(&self) -> &Name {
        &self.terms.name
    }

    fn save(&self, tx: &mut Tx) -> Result<()> {
        tx.db.run("REPLACE INTO crews VALUES (?, ?)", &[self.name(), &Cbor(self)])?;
        self.announce(tx)
    }

    fn announce(&self, tx: &mut Tx) -> Result<()> {
        tx.notify(CREWS, self.name());
        events::announce(tx.db, EVENT, &self.id.0, Some(self.group), self.name())
    }

    /// Whether it is paused, or its group is archived.
    fn rests(&self, db: &Db) -> Result<bool> {
        Ok(self.is_paused || Thread::load(db, self.group)?.is_some_and(|group| group.archived))
    }

    /// For the tasks that only raise a card or change a machine.
    fn cause(&self, fleet: &Fleet) -> Cause {
        Cause {
            behalf: Some(self.authority).into_iter().filter(|it| *it != fleet.me).collect(),
            ..Cause::default()
        }
    }

    fn say(&self, tx: &mut Tx, fleet: &Fleet, threads: &mut Threads, text: &str) -> Result<()> {
        notice(tx, fleet, threads, self.group, text)
    }
}

/// The Chief is its speaker, so that it counts as news for this machine's person too.
fn notice(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    thread: ThreadId,
    text: &str,
) -> Result<()> {
    let draft = Draft::of(Some(chief()), vec![Content::Notice(summary(text))]);
    threads.try_post(tx, fleet, Thread::load(tx.db, thread)?, draft).map(drop)
}

pub fn names(db: &Db) -> Result<BTreeSet<Name>> {
    Ok(db.all("SELECT name FROM crews", &[])?.into_iter().collect())
}

/// The crews' groups, and the threads of the tickets that they work on.
pub fn threads(db: &Db) -> Result<Vec<ThreadId>> {
    let mut threads = Vec::new();
    for crew in Crew::all(db)? {
        threads.push(crew.group);
        threads
            .extend(Ticket::active(db, crew.name())?.iter().filter_map(|ticket| ticket.job.thread));
    }
    Ok(threads)
}

/// Opens the workspace in which `bedo` implements the ticket of `thread`, if there is such a ticket.
pub fn reopen_workspace(
    node: &Node,
    tx: &mut Tx,
    thread: ThreadId,
    bedo: &Name,
) -> Result<Option<Workspace>> {
    for crew in Crew::all(tx.db)?.iter().filter(|crew| crew.implementer == *bedo) {
        let is_its = |it: &Ticket| it.job.thread == Some(thread) && !it.stage.is_final();
        if let Some(ticket) = Ticket::all(tx.db, crew.name())?.into_iter().find(is_its) {
            return ticket.open_workspace(node, tx, crew).map(Some);
        }
    }
    Ok(None)
}

/// Each crew with each secret that it names.
pub fn secrets(db: &Db) -> Result<BTreeSet<(Name, Name)>> {
    let of = |Crew { terms, .. }| {
        [&terms.forge, terms.tickets()].map(|it| (terms.name.clone(), it.secret.clone()))
    };
    Ok(Crew::all(db)?.into_iter().flat_map(of).collect())
}

pub fn troubles(db: &Db) -> Result<Vec<String>> {
    let of = |Crew { terms, troubles, .. }| {
        troubles.into_values().map(move |(_, text)| format!("crew {}: {text}", terms.name))
    };
    Ok(Crew::all(db)?.into_iter().flat_map(of).collect())
}

/// For when the store may be behind what the crews have done.
pub fn pause_all(tx: &mut Tx, fleet: &Fleet, threads: &mut Threads, why: &str) -> Result<()> {
    for crew in Crew::all(tx.db)? {
        let text = format!(
            "{why}, so the crew is paused. Check its tickets, then run `bedo crew resume {}`.",
            crew.name()
        );
        crew.say(tx, fleet, threads, &text)?;
        Crew { is_paused: true, ..crew }.save(tx)?;
    }
    Ok(())
}
