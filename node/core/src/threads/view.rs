//! Threads as people name and see them.

use std::collections::BTreeSet;

use bedo_api::{Code, Error, Result, threads::ThreadKind};
use bedo_crdt::{Origin, Party};
use bedo_proto::{BedoRef, MachineId, Name, ThreadId, Time};

use super::{Thread, audience, messages};
use crate::{
    engine::Tx,
    fleet::{Fleet, Names},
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

    pub fn view(&self, tx: &Tx, fleet: &Fleet) -> Result<bedo_api::threads::Thread> {
        let names = fleet.names();
        let holders = fleet
            .active(tx.now)
            .filter(|member| self.participants.reaches(member.id, member.person.id));
        let sorted = |mut names: Vec<String>| {
            names.sort_by_key(|name| (name.starts_with('@'), name.to_lowercase()));
            names
        };
        Ok(bedo_api::threads::Thread {
            id: self.id,
            kind: match self.origin {
                Origin::Group { .. } => ThreadKind::Group,
                Origin::Direct { .. } => ThreadKind::Direct,
                Origin::Desk { .. } => ThreadKind::Desk,
            },
            title: self.title(names),
            lead: self.lead().map(|lead| names.handle(lead)),
            participants: sorted(
                self.participants
                    .parties()
                    .into_iter()
                    .map(|party| party_name(names, party))
                    .collect(),
            ),
            machines: sorted(holders.map(|member| member.name.to_string()).collect()),
            unread: messages::count_unread(tx.db, self.id)?,
            archived: self.archived,
        })
    }
}

/// Somebody on this machine who looks at threads: its person, or one of its Bedos.
#[derive(Clone, Copy)]
pub struct Viewer<'a> {
    pub fleet: &'a Fleet,
    pub bedo: Option<&'a Name>,
    /// The machines for which it acts. It sees nothing that one of them could not.
    pub behalf: &'a BTreeSet<MachineId>,
    /// The thread in which it is taking a turn.
    pub current: Option<ThreadId>,
}

impl Viewer<'_> {
    pub fn party(&self) -> Party {
        match self.bedo {
            Some(id) => Party::Bedo(BedoRef { machine: self.fleet.me, id: id.clone() }),
            None => Party::Person(self.fleet.person_of(self.fleet.me)),
        }
    }

    /// A person sees all that the machine holds. A Bedo sees its own threads, and desks.
    pub fn sees(&self, thread: &Thread, now: Time) -> bool {
        let is_in = |machine: &MachineId| {
            *machine == self.fleet.me || audience::includes(self.fleet, thread, *machine, now)
        };
        (self.bedo.is_none() || thread.is_desk() || thread.participants.contains(&self.party()))
            && (self.current == Some(thread.id) || self.behalf.iter().all(is_in))
    }

    /// All that it can read, including those that it was removed from.
    pub fn threads(&self, tx: &Tx) -> Result<Vec<Thread>> {
        let mut threads = Vec::new();
        for id in audience::own(tx.db, self.fleet)? {
            threads.extend(Thread::load(tx.db, id)?.filter(|thread| self.sees(thread, tx.now)));
        }
        Ok(threads)
    }

    /// By id or its prefix, by title, as `@handle` or as `desk:handle`. In a turn, no name is
    /// the turn's own thread.
    pub fn find(&self, tx: &Tx, text: &str) -> Result<Thread> {
        let (fleet, lower) = (self.fleet, text.trim().to_lowercase());
        let id = lower.parse().ok().or(self.current.filter(|_| lower.is_empty()));
        let by_id = id.map(|id| Thread::load(tx.db, id)).transpose()?.flatten();
        let thread = if let Some(thread) = by_id {
            thread
        } else if lower.is_empty() {
            return Err(Error::new(
                Code::NotFound,
                "no thread was named, and this is no turn",
                "name one",
            ));
        } else if let Some(handle) = lower.strip_prefix("desk:") {
            let desk =
                Thread::of(tx.db, fleet, Origin::Desk { bedo: self.find_bedo(tx, handle, true)? })?;
            if fleet.is_guest(fleet.me) && !audience::includes(fleet, &desk, fleet.me, tx.now) {
                return Err(not_in_thread("this machine", &desk));
            }
            desk
        } else if lower.starts_with('@') {
            let origin = Origin::Direct {
                person: fleet.person_of(fleet.me),
                bedo: self.find_bedo(tx, &lower, false)?,
            };
            Thread::of(tx.db, fleet, origin)?
        } else {
            self.find_by_label(tx, text, &lower)?
        };
        if self.sees(&thread, tx.now) {
            Ok(thread)
        } else {
            Err(not_in_thread(&party_name(fleet.names(), &self.party()), &thread))
        }
    }

    /// A Bedo that has retired is still found by its old threads, and a Chief's desk is always there.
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

    fn find_by_label(&self, tx: &Tx, text: &str, lower: &str) -> Result<Thread> {
        let names = self.fleet.names();
        let (mut found, others): (Vec<_>, Vec<_>) = self
            .threads(tx)?
            .into_iter()
            .partition(|thread| thread.title(names).to_lowercase() == lower);
        if found.is_empty() && lower.len() >= 4 {
            found.extend(
                others.into_iter().filter(|thread| thread.id.to_string().starts_with(lower)),
            );
        }
        bedo_api::only(
            text,
            found,
            |thread| format!("{} ({})", thread.id, thread.title(names)),
            || {
                let hint = "`bedo threads` lists yours; a direct thread is @handle, and a desk is desk:handle";
                Error::new(
                    Code::NotFound,
                    format!("there is no thread `{text}` on this machine"),
                    hint,
                )
            },
        )
    }
}
