//! Inboxes, for the agents that run in a terminal, where the node cannot give them a turn.
//!
//! Work, letters and reports all arrive as tasks, so every item has passed the executor's checks. A
//! work task stays `delivered` until the agent starts it. Any other item's task ends on arrival.

pub mod letters;
pub mod ops;
pub mod registry;
pub mod wake;
pub mod work;

use std::collections::BTreeSet;

use bedo_api::{
    Result,
    inbox::{Inbox, Letter, Mail, ReadInbox},
    tasks::TaskKind,
};
use bedo_proto::{
    BedoRef, MessageId, Name, TaskId, ThreadId,
    letter::{Category, LetterState},
    task::{State, Turn},
};
use serde::{Deserialize, Serialize};

use super::budget;
use crate::{
    engine::{Topic, Tx},
    fleet::Fleet,
    store::{Cbor, Db},
    tasks::{Run, executor},
    threads::{Threads, messages},
};

/// An inbox or its agent has changed. The key is the Bedo's id.
pub const INBOX: Topic = Topic("inbox");

/// The capacity of an inbox. When it is full, the oldest item that needs no attention is dropped.
const MAX_ITEMS: usize = 1000;
/// The most messages that one read returns. `MAX_LISTED_BYTES` limits their text.
const MAX_LISTED: usize = 100;
const MAX_LISTED_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Work,
    Letter(Category),
    Report,
    /// A person's answer to what the agent asked about this task.
    Answer(TaskId),
}

#[derive(Serialize, Deserialize)]
struct Item {
    task: TaskId,
    bedo: Name,
    thread: ThreadId,
    message: MessageId,
    kind: Kind,
    /// Work is `read` once it has been received.
    state: LetterState,
    /// The checkout that came with the work is on disk.
    has_folder: bool,
    /// The agent has asked the person who sent the work a question, and has had no answer.
    #[serde(default)]
    awaits_answer: bool,
}

impl Item {
    fn new(task: TaskId, turn: &Turn, kind: Kind) -> Self {
        Self {
            task,
            bedo: turn.bedo.clone(),
            thread: turn.thread,
            message: turn.message,
            kind,
            state: LetterState::Unread,
            has_folder: false,
            awaits_answer: false,
        }
    }

    fn load(db: &Db, task: TaskId) -> Result<Option<Self>> {
        db.value("SELECT item FROM inbox WHERE task = ?", &[&task])
    }

    fn all(db: &Db, bedo: &Name) -> Result<Vec<Self>> {
        db.values("SELECT item FROM inbox WHERE bedo = ? ORDER BY number", &[bedo])
    }

    fn save(&self, tx: &mut Tx) -> Result<()> {
        let sql = "INSERT INTO inbox (task, bedo, is_work, is_unread, is_news, item)
            VALUES (?1, ?2, ?3, ?4, ?4, ?5)
            ON CONFLICT DO UPDATE SET is_unread = ?4, is_news = is_news AND ?4, item = ?5";
        let (is_work, is_unread) = (self.kind == Kind::Work, self.state == LetterState::Unread);
        tx.db.run(sql, &[&self.task, &self.bedo, &is_work, &is_unread, &Cbor(self)])?;
        announce(tx, &self.bedo);
        Ok(())
    }

    fn delete(&self, db: &Db) -> Result<()> {
        db.run("DELETE FROM inbox WHERE task = ?", &[&self.task]).map(drop)
    }

    fn needs_attention(&self) -> bool {
        match self.kind {
            Kind::Work => true,
            Kind::Letter(category) if category.is_pending(self.state) => true,
            Kind::Letter(_) | Kind::Report | Kind::Answer(_) => self.state == LetterState::Unread,
        }
    }

    /// The item as a letter. `None` for work, or if retention has deleted the thread.
    fn letter(&self, db: &Db, fleet: &Fleet) -> Result<Option<Letter>> {
        let Some(message) = messages::get(db, self.message)? else { return Ok(None) };
        let mut message = message.view(fleet.names());
        if self.kind == Kind::Report {
            let subject = std::mem::replace(&mut message.text, work::news(db, self.task)?);
            let to = std::mem::replace(&mut message.author, message.machine.clone());
            let (category, state) = (Category::Info, self.state);
            message.mail = Some(Mail { to, category, subject, work: None, state, pending: false });
        }
        if let Kind::Answer(task) = self.kind {
            message.mail = Some(Mail {
                to: fleet.names().handle(&BedoRef { machine: fleet.me, id: self.bedo.clone() }),
                category: Category::Info,
                subject: format!("The answer to your question about task {}", task.short()),
                work: Some(task.to_string()),
                state: self.state,
                pending: false,
            });
        }
        Ok(letters::view(message))
    }
}

/// Wakes the callers that wait for a change to this Bedo's inbox.
fn announce(tx: &mut Tx, bedo: &Name) {
    tx.notify(INBOX, bedo);
}

pub fn holds(db: &Db, task: TaskId) -> Result<bool> {
    Ok(db.one::<bool>("SELECT 1 FROM inbox WHERE task = ?", &[&task])?.is_some())
}

pub fn has_unread(db: &Db, bedo: &Name) -> Result<bool> {
    Ok(db.one::<bool>("SELECT 1 FROM inbox WHERE bedo = ? AND is_unread", &[bedo])?.is_some())
}

/// The threads of the items that still need attention.
pub fn threads(db: &Db) -> Result<BTreeSet<ThreadId>> {
    let items = db.values::<Item>("SELECT item FROM inbox", &[])?;
    Ok(items.into_iter().filter(Item::needs_attention).map(|item| item.thread).collect())
}

/// Returns whether one more item fits, after dropping an old item if the inbox is full.
fn make_room(db: &Db, bedo: &Name) -> Result<bool> {
    if db.number("SELECT count(*) FROM inbox WHERE bedo = ?", &[bedo])? < MAX_ITEMS as i64 {
        return Ok(true);
    }
    let spare = Item::all(db, bedo)?.into_iter().find(|item| !item.needs_attention());
    spare.map_or(Ok(false), |item| item.delete(db).map(|()| true))
}

/// Puts an authorised turn into its Bedo's inbox, or declines it if the inbox is full or the budget
/// is spent.
pub fn put(tx: &mut Tx, fleet: &Fleet, run: &mut Run, turn: &Turn) -> Result<()> {
    if !make_room(tx.db, &turn.bedo)? {
        let why = format!("has {MAX_ITEMS} things in the inbox of @{} already", turn.bedo);
        return executor::decline(tx, fleet, run, &why);
    }
    if let Err(spent) = budget::take_turn(tx, &turn.bedo)? {
        return executor::decline(tx, fleet, run, &spent);
    }
    let kind = match letters::category(tx.db, fleet, turn)? {
        _ if run.kind == TaskKind::Report => Kind::Report,
        Some(category) => Kind::Letter(category),
        None => work::take_as_answer(tx, fleet, run, turn)?.map_or(Kind::Work, Kind::Answer),
    };
    Item::new(run.id, turn, kind).save(tx)?;
    if kind == Kind::Work {
        return run.save(tx);
    }
    run.enter(tx, fleet, State::Running)?;
    run.end(tx, fleet, State::Completed, None)
}

/// For a Bedo that the node runs: if `turn` delivers a letter, records the letter as read.
pub fn note_turn(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    task: TaskId,
    turn: &Turn,
) -> Result<()> {
    match letters::category(tx.db, fleet, turn)? {
        Some(category) if make_room(tx.db, &turn.bedo)? => {
            let mut item = Item::new(task, turn, Kind::Letter(category));
            letters::advance(tx, fleet, threads, &mut item, LetterState::Read)
        }
        _ => Ok(()),
    }
}

/// Reads an inbox. If not every message fits, those that need attention are chosen first, so that
/// old letters cannot hide them.
pub fn read(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    bedo: &Name,
    terms: &ReadInbox,
) -> Result<Inbox> {
    let (work, mut mail): (Vec<Item>, Vec<Item>) =
        Item::all(tx.db, bedo)?.into_iter().partition(|item| item.kind == Kind::Work);
    mail.retain(|item| terms.state.map_or(item.state != LetterState::Acked, |s| s == item.state));
    let mut mail: Vec<(isize, Item)> = (0..).zip(mail).collect();
    mail.sort_by_key(|(at, item)| {
        if item.needs_attention() { (false, item.state, *at) } else { (true, item.state, -at) }
    });

    let (mut listed, mut bytes, mut more) = (Vec::new(), 0, 0);
    for (at, mut item) in mail {
        if listed.len() == MAX_LISTED || bytes > MAX_LISTED_BYTES {
            more += usize::from(item.state == LetterState::Unread);
            continue;
        }
        let Some(letter) = item.letter(tx.db, fleet)? else {
            item.delete(tx.db)?;
            continue;
        };
        if !terms.peek {
            letters::advance(tx, fleet, threads, &mut item, LetterState::Read)?;
        }
        bytes += letter.text.len();
        listed.push((at, letter));
    }
    listed.sort_by_key(|(at, _)| *at);

    let own = BedoRef { machine: fleet.me, id: bedo.clone() };
    let tasks = work.iter().filter_map(|item| work::view(tx, fleet, item).transpose());
    Ok(Inbox {
        messages: listed.into_iter().map(|(_, letter)| letter).collect(),
        tasks: tasks.collect::<Result<_>>()?,
        pending: letters::sent(tx.db, fleet, Some(&own), |mail| mail.pending)?,
        more,
    })
}
