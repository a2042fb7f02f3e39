//! Threads as people name and see them.

use std::{collections::BTreeSet, sync::Arc};

use bedo_api::{
    Code, Error, Result,
    steps::FoldedTurn,
    threads::{Message, MessageKind, Preview, ThreadKind},
};
use bedo_crdt::{Origin, Party};
use bedo_proto::{
    BedoRef, MachineId, Name, ThreadId, Time,
    membership::Membership,
    rights::Role,
    shorten,
    step::{Step, TurnSummary},
};

use super::{
    Thread, audience,
    messages::{self, Indexed},
    unread,
};
use crate::{
    agents::steps,
    engine::Tx,
    fleet::{Fleet, Names},
    store::Db,
};

/// The Bedo whose desk shows a machine's cards, and who gets a handoff that names none.
pub fn chief() -> Name {
    "chief".parse().expect("a valid name")
}

pub fn party_name(names: &Names, party: &Party) -> String {
    match party {
        Party::Person(person) => names.person(*person),
        Party::Bedo(bedo) => names.handle(bedo),
    }
}

pub fn not_in_thread(who: &str, thread: &Thread) -> Error {
    let hint = match thread.origin {
        Origin::Group { .. } => "somebody in it can add you with `bedo thread invite`",
        Origin::Direct { .. } => {
            "reach another Bedo in a group, or with `bedo handoff --to @handle`"
        }
        Origin::Desk { .. } => "guests see no desks; ask an admin to add you to a group",
    };
    Error::new(Code::NotInThread, format!("{who} is not in thread {}", thread.id.short()), hint)
}

pub fn not_a_group() -> Error {
    let message = "a direct thread or a desk keeps its participants, title and lead";
    Error::invalid(message, "start a group with `bedo thread new TITLE --with ...`")
}

impl Thread {
    pub fn title(&self, names: &Names) -> String {
        match &self.origin {
            Origin::Group { .. } => self.title.clone().unwrap_or_default(),
            Origin::Direct { bedo, .. } => names.handle(bedo),
            Origin::Desk { bedo } => format!("desk:{}", names.handle(bedo).trim_start_matches('@')),
        }
    }
}

/// Somebody on this machine who looks at threads: its person, or one of its Bedos.
#[derive(Clone, Copy)]
pub struct Viewer<'a> {
    pub fleet: &'a Fleet,
    pub bedo: Option<&'a Name>,
    /// The machines for which the viewer acts. Apart from `current`, it sees only the threads that
    /// all of them may read.
    pub behalf: &'a BTreeSet<MachineId>,
    /// The thread in which the Bedo is taking a turn.
    pub current: Option<ThreadId>,
}

impl Viewer<'_> {
    pub fn party(&self) -> Party {
        match self.bedo {
            Some(id) => Party::Bedo(BedoRef { machine: self.fleet.me, id: id.clone() }),
            None => Party::Person(self.fleet.person_of(self.fleet.me)),
        }
    }

    pub fn scope(&self, now: Time) -> Scope {
        Scope {
            me: self.fleet.me,
            names: self.fleet.names().clone(),
            members: self.fleet.members().clone(),
            party: self.party(),
            behalf: self.behalf.clone(),
            current: self.current,
            now,
        }
    }

    pub fn sees(&self, thread: &Thread, now: Time) -> bool {
        self.scope(now).sees(thread)
    }

    pub fn threads(&self, tx: &Tx) -> Result<Vec<Thread>> {
        self.scope(tx.now).threads(tx.db)
    }

    pub fn view(&self, tx: &Tx, thread: &Thread) -> Result<bedo_api::threads::Thread> {
        self.scope(tx.now).view(tx.db, thread)
    }

    /// Finds a thread by id, id prefix, title, `@handle` or `desk:handle`. During a turn, an empty
    /// `text` means the turn's own thread.
    pub fn find(&self, tx: &Tx, text: &str) -> Result<Thread> {
        self.scope(tx.now).find(tx.db, self.parse(tx, text)?)
    }

    /// The half of [`Viewer::find`] that needs the engine, which alone knows the fleet's Bedos.
    /// [`Scope::find`] is the other half.
    pub fn parse(&self, tx: &Tx, text: &str) -> Result<Wanted> {
        let fleet = self.fleet;
        let lower = text.trim().to_lowercase();
        let origin = if let Some(handle) = lower.strip_prefix("desk:") {
            Origin::Desk { bedo: self.find_bedo(tx, handle, true)? }
        } else if lower.starts_with('@') {
            let bedo = self.find_bedo(tx, &lower, false)?;
            Origin::Direct { person: fleet.person_of(fleet.me), bedo }
        } else {
            return Ok(Wanted::Label(text.to_owned()));
        };
        let thread = Thread::unwritten(fleet, origin);
        if thread.is_desk()
            && fleet.is_guest(fleet.me)
            && !audience::includes(fleet, &thread, fleet.me, tx.now)
        {
            return Err(not_in_thread("this machine", &thread));
        }
        Ok(Wanted::OfBedo(Box::new(thread)))
    }

    /// Also finds a retired Bedo that has a thread here, and for a desk any machine's Chief.
    fn find_bedo(&self, tx: &Tx, handle: &str, desk: bool) -> Result<BedoRef> {
        let fleet = self.fleet;
        fleet.find_bedo(handle, tx.now).or_else(|error| {
            if error.code != Code::UnknownRecipient {
                return Err(error);
            }
            let mut bedos: Vec<BedoRef> = self
                .threads(tx)?
                .iter()
                .filter_map(|thread| thread.origin.bedo().cloned())
                .collect();
            bedos.extend(
                fleet
                    .active(tx.now)
                    .filter(|_| desk)
                    .map(|member| BedoRef { machine: member.id, id: chief() }),
            );
            bedos.sort();
            bedos.dedup();
            fleet.find_bedo_among(handle, bedos, tx.now)
        })
    }
}

/// A thread as a command names it.
pub enum Wanted {
    /// A direct thread or a desk. This empty value is used if the store has no such thread yet.
    OfBedo(Box<Thread>),
    /// An id, the start of one, or a title.
    Label(String),
}

/// What a [`Viewer`] may see at one moment. It borrows nothing from the node, so it can go with a
/// read to another connection.
pub struct Scope {
    me: MachineId,
    pub names: Arc<Names>,
    members: Arc<Membership>,
    party: Party,
    behalf: BTreeSet<MachineId>,
    current: Option<ThreadId>,
    now: Time,
}

impl Scope {
    /// A person sees all that the machine holds. A Bedo sees its own threads, and desks.
    fn sees(&self, thread: &Thread) -> bool {
        let is_in = |machine: &MachineId| {
            *machine == self.me
                || audience::includes_among(&self.members, thread, *machine, self.now)
        };
        let is_person = matches!(self.party, Party::Person(_));
        (is_person || thread.is_desk() || thread.participants.contains(&self.party))
            && (self.current == Some(thread.id) || self.behalf.iter().all(is_in))
    }

    /// Whether the viewer acts for a guest, and so gets only what that guest would get of steps.
    pub fn serves_a_guest(&self) -> bool {
        let is_guest = |machine: &MachineId| {
            self.members.get(*machine).is_none_or(|member| member.role == Role::Guest)
        };
        self.behalf.iter().any(|machine| *machine != self.me && is_guest(machine))
    }

    /// Adds the failures that this machine knows of to the summary of a turn on `machine`.
    pub fn fold(
        &self,
        db: &Db,
        machine: MachineId,
        thread: ThreadId,
        summary: TurnSummary,
    ) -> Result<FoldedTurn> {
        let form = if self.serves_a_guest() { Step::bare } else { Step::short };
        let mut failures = Vec::new();
        if summary.failed > 0 {
            failures = steps::failures(db, machine, thread, summary.task)?;
        }
        Ok(FoldedTurn {
            summary,
            failures: failures.into_iter().map(|step| form(step).into()).collect(),
        })
    }

    /// A message, with the failures of the turn that it ends.
    pub fn message(&self, db: &Db, indexed: Indexed) -> Result<Message> {
        let (machine, mut message) = (indexed.machine, indexed.view(&self.names));
        if let Some(turn) = &mut message.turn {
            *turn = self.fold(db, machine, message.thread, turn.summary)?;
        }
        Ok(message)
    }

    /// The threads that the viewer can read, including those that this machine was removed from.
    pub fn threads(&self, db: &Db) -> Result<Vec<Thread>> {
        let mut threads = Thread::held_by(db, self.me, self.names.person_of(self.me))?;
        threads.retain(|thread| self.sees(thread));
        Ok(threads)
    }

    /// The ids of [`Scope::threads`]. For a person, no thread is loaded to tell.
    pub fn thread_ids(&self, db: &Db) -> Result<BTreeSet<ThreadId>> {
        if matches!(self.party, Party::Person(_))
            && self.behalf.iter().all(|machine| *machine == self.me)
        {
            return Ok(audience::threads_of(db, self.me, self.names.person_of(self.me))?
                .into_iter()
                .collect());
        }
        Ok(self.threads(db)?.iter().map(|thread| thread.id).collect())
    }

    /// Those of [`Scope::threads`] that this machine still gets, in the order of their titles.
    pub fn list(&self, db: &Db, with_archived: bool) -> Result<Vec<bedo_api::threads::Thread>> {
        let person = self.names.person_of(self.me);
        let mut threads = self.threads(db)?;
        threads.retain(|thread| thread.is_desk() || thread.participants.reaches(self.me, person));
        threads.retain(|thread| with_archived || !thread.archived);
        threads.sort_by_cached_key(|thread| thread.title(&self.names).to_lowercase());
        threads.iter().map(|thread| self.view(db, thread)).collect()
    }

    pub fn find(&self, db: &Db, wanted: Wanted) -> Result<Thread> {
        let thread = match wanted {
            Wanted::OfBedo(unwritten) => Thread::load(db, unwritten.id)?.unwrap_or(*unwritten),
            Wanted::Label(text) => self.find_by_label(db, &text)?,
        };
        if self.sees(&thread) {
            Ok(thread)
        } else {
            Err(not_in_thread(&party_name(&self.names, &self.party), &thread))
        }
    }

    fn find_by_label(&self, db: &Db, text: &str) -> Result<Thread> {
        let lower = text.trim().to_lowercase();
        let id = if lower.is_empty() { self.current } else { lower.parse().ok() };
        if let Some(id) = id
            && let Some(thread) = Thread::load(db, id)?
        {
            return Ok(thread);
        }
        if lower.is_empty() {
            let message = "no thread was named, and this is no turn";
            return Err(Error::new(Code::NotFound, message, "name one"));
        }
        let has_title = |thread: &Thread| thread.title(&self.names).to_lowercase() == lower;
        let (mut found, others): (Vec<_>, Vec<_>) =
            self.threads(db)?.into_iter().partition(has_title);
        if found.is_empty() && lower.len() >= 4 {
            found.extend(others.into_iter().filter(|it| it.id.to_string().starts_with(&lower)));
        }
        let label = |thread: &Thread| format!("{} ({})", thread.id, thread.title(&self.names));
        bedo_api::only(text, found, label, || {
            let hint = "`bedo threads` lists yours; \
                        a direct thread is @handle, and a desk is desk:handle";
            Error::new(Code::NotFound, format!("there is no thread `{text}` on this machine"), hint)
        })
    }

    pub fn view(&self, db: &Db, thread: &Thread) -> Result<bedo_api::threads::Thread> {
        let names = &self.names;
        let parties = thread.participants.parties();
        let holders = self.members.all().filter(|member| {
            member.is_active(self.now) && thread.participants.reaches(member.id, member.person.id)
        });
        let may_read = |id| audience::includes_among(&self.members, thread, id, self.now);
        let readers = BTreeSet::from_iter(
            self.members.all().filter(|it| may_read(it.id)).map(|it| it.person.id),
        );
        let sorted = |mut names: Vec<String>| {
            names.sort_by_key(|name| (name.starts_with('@'), name.to_lowercase()));
            names
        };
        Ok(bedo_api::threads::Thread {
            id: thread.id,
            kind: match thread.origin {
                Origin::Group { .. } => ThreadKind::Group,
                Origin::Direct { .. } => ThreadKind::Direct,
                Origin::Desk { .. } => ThreadKind::Desk,
            },
            title: thread.title(names),
            lead: thread.lead().map(|lead| names.handle(lead)),
            participants: sorted(parties.iter().map(|party| party_name(names, party)).collect()),
            machines: sorted(holders.map(|member| member.name.to_string()).collect()),
            unread: unread::count(db, thread.id)?,
            archived: thread.archived,
            person: match thread.origin {
                Origin::Direct { person, .. } => Some(names.person(person)),
                _ => None,
            },
            readers: sorted(readers.into_iter().map(|person| names.person(person)).collect()),
            last: messages::last(db, thread.id, Some(1))?
                .pop()
                .map(|last| preview(last.view(names))),
        })
    }
}

fn preview(Message { at, author, kind, text, .. }: Message) -> Preview {
    const MAX_BYTES: usize = 160;
    let words = Vec::from_iter(text.split_whitespace().take(MAX_BYTES / 2));
    Preview {
        at,
        author: (kind != MessageKind::Notice).then_some(author),
        text: shorten(&words.join(" "), MAX_BYTES),
    }
}
