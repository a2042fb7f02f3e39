//! Starting, changing and forking threads.

use std::collections::BTreeSet;

use bedo_api::{Code, Error, Result, listing, threads::*};
use bedo_crdt::{Content, Origin, Party, Setting};
use bedo_proto::{Nonce, mask};

use crate::{
    access::Caller,
    agents::budget,
    devices::limits::check_newcomers,
    engine::Tx,
    node::{
        Node,
        operation::{Transact, register},
    },
    tasks::shorten,
    threads::{
        Draft, Thread, messages,
        view::{not_a_group, party_name},
    },
};

const MAX_TITLE: usize = 512;
/// How many of the latest messages a fork takes along, and how many go in one change.
const FORKED: u32 = 2000;
const QUOTES_AT_ONCE: usize = 256;

pub fn title(text: &str) -> Result<String> {
    let title = mask::text(text).0.split_whitespace().collect::<Vec<_>>().join(" ");
    if title.is_empty() || title.len() > MAX_TITLE {
        return Err(Error::invalid(
            format!("a title has 1 to {MAX_TITLE} bytes"),
            "say the rest in a message",
        ));
    }
    Ok(title)
}

/// A group that nobody has written to, with only the caller in it.
pub fn new_group(node: &Node, tx: &mut Tx, caller: &Caller) -> Result<Thread> {
    if let Some(bedo) = &caller.cause().bedo {
        budget::take_thread(tx, bedo)?;
    }
    let origin = Origin::Group {
        machine: node.fleet.me,
        founder: caller.viewer(node).party(),
        nonce: Nonce(tx.random()),
    };
    Thread::of(tx.db, &node.fleet, origin)
}

/// A person by name, or a Bedo by handle. A bare word that names no person may be a Bedo's id.
fn find_party(node: &Node, tx: &Tx, text: &str) -> Result<Party> {
    let bedo = || node.fleet.find_bedo(text, tx.now).map(Party::Bedo);
    if text.trim().starts_with('@') {
        return bedo();
    }
    match node.fleet.find_person(text, tx.now) {
        Err(error) if error.code == Code::UnknownRecipient => bedo().map_err(|_| error),
        person => person.map(|person| Party::Person(person.id)),
    }
}

/// As [`find_party`], but among the thread's participants, who may since have left the fleet.
fn find_participant(node: &Node, tx: &Tx, thread: &Thread, text: &str) -> Result<Party> {
    let name = |party: &Party| party_name(node.fleet.names(), party);
    let in_fleet = find_party(node, tx, text).ok();
    let fits = |party: &&Party| match party {
        _ if in_fleet.as_ref() == Some(party) => true,
        Party::Bedo(bedo) => {
            node.fleet.handle_fits(text, bedo) && !matches!(in_fleet, Some(Party::Person(_)))
        }
        Party::Person(_) => name(party).to_lowercase() == text.trim().to_lowercase(),
    };
    let parties = thread.participants.parties();
    bedo_api::only(text, parties.iter().copied().filter(fits).cloned(), name, || {
        let hint = format!("in it are: {}", listing(parties.iter().copied().map(name)));
        Error::new(Code::UnknownRecipient, format!("`{text}` is not in this thread"), hint)
    })
}

fn invitations(node: &Node, tx: &Tx, thread: &Thread, names: &[String]) -> Result<Vec<Content>> {
    let parties: BTreeSet<Party> =
        names.iter().map(|name| find_party(node, tx, name)).collect::<Result<_>>()?;
    Ok(parties
        .into_iter()
        .filter(|party| !thread.participants.contains(party))
        .map(Content::Invite)
        .collect())
}

register!(Transact for NewThread);
impl Transact for NewThread {
    const SPREAD: usize = 1;

    fn run(
        self,
        node: &mut Node,
        tx: &mut Tx,
        caller: &Caller,
    ) -> Result<bedo_api::threads::Thread> {
        let mut thread = new_group(node, tx, caller)?;
        let draft = Draft {
            bedo: caller.cause().bedo.clone(),
            entries: invitations(node, tx, &thread, &self.with)?,
            settings: vec![Setting::Title(title(&self.title)?)],
            ..Draft::default()
        };
        node.threads.post(tx, &node.fleet, &mut thread, draft)?;
        caller.viewer(node).view(tx, &thread)
    }
}

register!(Transact for EditThread);
impl Transact for EditThread {
    /// Two round trips: an invited machine hears of the thread, and then asks for its history.
    const SPREAD: usize = 2;

    fn run(
        self,
        node: &mut Node,
        tx: &mut Tx,
        caller: &Caller,
    ) -> Result<bedo_api::threads::Thread> {
        let mut thread = caller.viewer(node).find(tx, &self.thread)?;
        if !thread.is_group() && (thread.is_desk() || !matches!(self.edit, Edit::Archived(_))) {
            return Err(not_a_group());
        }
        let mut draft = Draft::of(caller.cause().bedo.clone(), Vec::new());
        let speaker = party_name(node.fleet.names(), &caller.viewer(node).party());
        match self.edit {
            Edit::Invite(names) => draft.entries = invitations(node, tx, &thread, &names)?,
            Edit::Remove(names) => {
                let parties = names
                    .iter()
                    .map(|name| find_participant(node, tx, &thread, name).map(Content::Remove));
                draft.entries = parties.collect::<Result<_>>()?;
            }
            Edit::Title(text) => {
                let title = title(&text)?;
                draft
                    .entries
                    .push(Content::Notice(format!("{speaker} renamed the thread to \"{title}\"")));
                draft.settings.push(Setting::Title(title));
            }
            Edit::Archived(archived) if archived == thread.archived => {}
            Edit::Archived(archived) => {
                let verb = if archived { "archived" } else { "reopened" };
                draft.entries.push(Content::Notice(format!("{speaker} {verb} the thread")));
                draft.settings.push(Setting::Archived(archived));
            }
            Edit::Lead(None) => {
                draft
                    .entries
                    .push(Content::Notice(format!("{speaker} left the thread without a lead")));
                draft.settings.push(Setting::Lead(None));
            }
            Edit::Lead(Some(handle)) => {
                let lead = node
                    .fleet
                    .find_bedo_among(&handle, thread.bedos(), tx.now)
                    .or_else(|_| node.fleet.find_bedo(&handle, tx.now))?;
                check_newcomers(tx, &node.fleet, caller, &thread, [lead.machine])?;
                draft.entries.extend(
                    (!thread.has(&lead)).then(|| Content::Invite(Party::Bedo(lead.clone()))),
                );
                draft.entries.push(Content::Notice(format!(
                    "{speaker} made {} the lead",
                    node.fleet.names().handle(&lead)
                )));
                draft.settings.push(Setting::Lead(Some(lead)));
            }
        }
        if !draft.entries.is_empty() {
            node.threads.post(tx, &node.fleet, &mut thread, draft)?;
        }
        caller.viewer(node).view(tx, &thread)
    }
}

register!(Transact for ForkThread);
impl Transact for ForkThread {
    const SPREAD: usize = 2;

    /// No machine can write as another, so the fork holds this machine's quotes of what was said.
    fn run(
        self,
        node: &mut Node,
        tx: &mut Tx,
        caller: &Caller,
    ) -> Result<bedo_api::threads::Thread> {
        let (old, names) =
            (caller.viewer(node).find(tx, &self.thread)?, node.fleet.names().clone());
        let usual = format!("{} (fork)", shorten(&old.title(&names), MAX_TITLE - 8));
        let settings = vec![
            Setting::Title(title(&self.title.unwrap_or(usual))?),
            Setting::Lead(old.lead().cloned()),
        ];
        let mut thread = new_group(node, tx, caller)?;
        let others = old
            .participants
            .parties()
            .into_iter()
            .filter(|party| !thread.participants.contains(party));
        let mut entries: Vec<Content> = others.cloned().map(Content::Invite).collect();
        let mut said: Vec<Message> = messages::last(tx.db, old.id, Some(FORKED))?
            .into_iter()
            .map(|message| message.view(&names))
            .collect();
        said.retain(|message| matches!(message.kind, MessageKind::Text | MessageKind::Link));
        entries.push(Content::Notice(format!(
            "Forked from thread {}, with its last {} messages",
            old.id.short(),
            said.len()
        )));
        let mut post = |entries, settings| {
            node.threads.post(
                tx,
                &node.fleet,
                &mut thread,
                Draft { settings, ..Draft::of(caller.cause().bedo.clone(), entries) },
            )
        };
        post(entries, settings)?;

        let (mut quotes, mut size) = (Vec::new(), 0);
        for (left, Message { author, text, .. }) in (0..said.len()).rev().zip(said) {
            size += text.len();
            quotes.push(Content::Quote { author, text });
            if left == 0 || size > MAX_TEXT / 2 || quotes.len() == QUOTES_AT_ONCE {
                post(std::mem::take(&mut quotes), Vec::new())?;
                size = 0;
            }
        }
        caller.viewer(node).view(tx, &thread)
    }
}
