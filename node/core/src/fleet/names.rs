//! From ids to names for showing, and from what a person typed back to ids.

use std::collections::BTreeMap;

use bedo_api::{Code, Error, Result, listing};
use bedo_proto::{
    BedoRef, MachineId, Name, PersonId, Time,
    ledger::Ledger,
    membership::{Member, Membership, Person},
};

use super::Fleet;

/// The names of everyone who was ever admitted, so that old messages keep their authors.
#[derive(Default)]
pub struct Names {
    machines: BTreeMap<MachineId, (Name, PersonId)>,
    persons: BTreeMap<PersonId, String>,
}

impl Names {
    pub(super) fn of(ledger: &Ledger, members: &Membership) -> Self {
        let admitted = ledger.admissions().map(|a| (a.body.machine, &a.body.name, &a.body.person));
        let mut standing: Vec<&Member> = members.all().collect();
        standing.sort_by_key(|member| member.peak);
        // Later entries win: standing admissions over void ones, and higher ranks over lower.
        let mut names = Self::default();
        for (machine, name, person) in
            admitted.chain(standing.iter().map(|m| (m.id, &m.name, &m.person)))
        {
            names.machines.insert(machine, (name.clone(), person.id));
            names.persons.insert(person.id, person.name.clone());
        }
        names
    }

    pub fn machine(&self, id: MachineId) -> String {
        self.name(id).to_string()
    }

    pub fn name(&self, id: MachineId) -> Name {
        let known = self.machines.get(&id).map(|(name, _)| name.clone());
        known.unwrap_or_else(|| id.short().parse().expect("hex digits are a valid name"))
    }

    pub fn person_of(&self, machine: MachineId) -> PersonId {
        self.machines.get(&machine).map(|(_, person)| *person).unwrap_or_default()
    }

    pub fn person(&self, id: PersonId) -> String {
        self.persons.get(&id).cloned().unwrap_or_else(|| id.short())
    }

    pub fn handle(&self, bedo: &BedoRef) -> String {
        format!("@{}.{}", bedo.id, self.machine(bedo.machine))
    }
}

/// A person's name is free text, but it must not pass for a Bedo's handle.
pub fn person_name(text: &str) -> Result<String> {
    let name = text.trim();
    if name.is_empty()
        || name.len() > 128
        || name.starts_with('@')
        || name.contains(char::is_control)
    {
        let hint = "use one line of at most 128 bytes that does not start with @";
        return Err(Error::invalid(format!("{text:?} is not a valid name for a person"), hint));
    }
    Ok(name.to_owned())
}

/// The members whose name is `text` or, if there are none, whose id starts with it.
fn named<'a>(members: Vec<&'a Member>, text: &str) -> Vec<&'a Member> {
    let by = |fits: &dyn Fn(&Member) -> bool| {
        members.iter().copied().filter(|m| fits(m)).collect::<Vec<_>>()
    };
    let by_name = by(&|member| member.name.as_str() == text);
    if by_name.is_empty() {
        by(&|m| text.len() >= 4 && m.id.to_string().starts_with(text))
    } else {
        by_name
    }
}

impl Fleet {
    pub fn find_machine(&self, text: &str, now: Time) -> Result<&Member> {
        let found = named(self.active(now).collect(), &text.trim().to_lowercase());
        bedo_api::only(
            text,
            found,
            |member| format!("{} ({})", member.id.short(), member.name),
            || {
                let hint = format!(
                    "the machines are: {}",
                    listing(self.active(now).map(|member| &member.name))
                );
                Error::new(
                    Code::NoMatch,
                    format!("no machine of the fleet is named `{text}`"),
                    hint,
                )
            },
        )
    }

    /// Finds a person by their name, or by the name or id of one of their machines.
    pub fn find_person(&self, text: &str, now: Time) -> Result<&Person> {
        let lower = text.trim().to_lowercase();
        let mut found: Vec<&Member> =
            self.active(now).filter(|m| m.person.name.to_lowercase() == lower).collect();
        if found.is_empty() {
            found = named(self.active(now).collect(), &lower);
        }
        let distinct: BTreeMap<PersonId, &Member> =
            found.into_iter().map(|m| (m.person.id, m)).collect();
        let label = |member: &&Member| {
            format!("{} ({} on {})", member.id.short(), member.person.name, member.name)
        };
        let member = bedo_api::only(text, distinct.into_values(), label, || {
            let people: std::collections::BTreeSet<_> =
                self.active(now).map(|m| &m.person.name).collect();
            let hint = format!("the people are: {}; a Bedo is written @id", listing(people));
            Error::new(
                Code::UnknownRecipient,
                format!("nobody in the fleet is called `{text}`"),
                hint,
            )
        })?;
        Ok(&member.person)
    }

    pub fn bedos(&self, now: Time) -> impl Iterator<Item = BedoRef> {
        let profiles =
            self.active(now).filter_map(|member| Some((member.id, self.profile(member.id)?)));
        profiles.flat_map(|(machine, profile)| {
            profile.bedos.iter().map(move |b| BedoRef { machine, id: b.id.clone() })
        })
    }

    /// Whether `@id` or `@id.machine`, with or without the `@`, can mean `bedo`.
    pub fn handle_fits(&self, handle: &str, bedo: &BedoRef) -> bool {
        let handle = handle.trim().trim_start_matches('@').to_lowercase();
        let Some((id, machine)) = handle.split_once('.') else { return bedo.id.as_str() == handle };
        let by_id = machine.len() >= 10 && bedo.machine.to_string().starts_with(machine);
        bedo.id.as_str() == id && (by_id || self.names.machine(bedo.machine) == machine)
    }

    pub fn find_bedo(&self, handle: &str, now: Time) -> Result<BedoRef> {
        self.find_bedo_among(handle, self.bedos(now).collect(), now)
    }

    pub fn find_bedo_among(
        &self,
        handle: &str,
        mut bedos: Vec<BedoRef>,
        now: Time,
    ) -> Result<BedoRef> {
        bedos.retain(|bedo| self.handle_fits(handle, bedo));
        let label = |bedo: &BedoRef| match self.find_machine(&self.names.machine(bedo.machine), now)
        {
            Ok(_) => self.names.handle(bedo),
            Err(_) => format!("@{}.{}", bedo.id, bedo.machine.short()),
        };
        bedo_api::only(handle, bedos, label, || self.unknown_bedo(handle, now))
    }

    pub fn unknown_bedo(&self, handle: &str, now: Time) -> Error {
        let known = listing(self.bedos(now).take(20).map(|bedo| self.names.handle(&bedo)));
        let hint = format!("the Bedos are: {known}; `bedo recruit ID` makes one");
        Error::new(Code::UnknownRecipient, format!("there is no Bedo `{handle}`"), hint)
    }
}
