//! Sending a letter, and telling its sender how it stands.

use std::time::Duration;

use bedo_api::{
    Code, Error, Period, Result,
    inbox::{Letter, Mail, SendLetter},
    threads::Message,
};
use bedo_crdt::{Content, Origin, Party, Setting};
use bedo_proto::{
    BedoRef, MessageId, Name, Nonce, cbor,
    letter::{Category, Envelope, LetterState},
    reservation::MAX_WORK,
    task::{Cause, Turn},
};

use super::{Item, Kind, MAX_LISTED};
use crate::{
    agents::{
        self,
        speech::{self, Speech},
    },
    engine::Tx,
    fleet::Fleet,
    store::Db,
    tasks::shorten,
    threads::{self, Draft, Thread, Threads, messages},
};

const MAX_SUBJECT: usize = 256;
/// How long a letter waits for its recipient's machine.
const DELIVER_WITHIN: Period = Period(Duration::from_secs(30 * 86_400));
/// The most text shown for each letter in the sent list. The thread holds the full text.
const SENT_TEXT: usize = 4096;

pub(super) fn view(message: Message) -> Option<Letter> {
    let Message { id, thread, author, at, text, masked, mail, .. } = message;
    Some(Letter { id, thread, from: author, at, mail: mail?, text, masked })
}

/// The thread for letters from this machine to `to`, which is the same each time. A person writes
/// in their direct thread with `to`. The Bedo `from` writes in a group of the two Bedos and this
/// machine's person.
pub fn thread(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    from: Option<&Name>,
    to: &BedoRef,
) -> Result<Thread> {
    let person = fleet.person_of(fleet.me);
    let Some(id) = from else {
        return Thread::of(tx.db, fleet, Origin::Direct { person, bedo: to.clone() });
    };
    let (own, names) = (BedoRef { machine: fleet.me, id: id.clone() }, fleet.names());
    let title = shorten(&format!("{} to {}", names.handle(&own), names.handle(to)), 512);
    let nonce = Nonce::derive("mail", &[&cbor::encode(to)]);
    let origin = Origin::Group { machine: fleet.me, founder: Party::Bedo(own), nonce };
    let mut thread = Thread::of(tx.db, fleet, origin)?;
    if thread.is_unwritten() {
        let draft = Draft {
            settings: vec![Setting::Title(title)],
            ..Draft::of(Some(id.clone()), vec![Content::Invite(Party::Person(person))])
        };
        threads.post(tx, fleet, &mut thread, draft)?;
    }
    Ok(thread)
}

pub fn send(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    cause: Cause,
    letter: SendLetter,
) -> Result<Letter> {
    let to = fleet.find_bedo(&letter.to, tx.now)?;
    let subject =
        agents::short_line("subject", &letter.subject, MAX_SUBJECT)?.ok_or_else(|| {
            Error::invalid("the subject is empty", "say in a few words what the message is about")
        })?;
    let work = agents::short_line("work reference", &letter.work.unwrap_or_default(), MAX_WORK)?;
    let (text, masked) = threads::masked(&letter.text)?;

    let mut thread = thread(tx, fleet, threads, cause.bedo.as_ref(), &to)?;
    let envelope = Envelope { to: to.clone(), category: letter.category, subject, work };
    let speech = Speech {
        cause,
        messages: vec![(Content::Letter { envelope, text, masked }, [to].into())],
        start_within: Some(DELIVER_WITHIN),
        ..Speech::default()
    };
    let id = speech::speak(tx, fleet, threads, &mut thread, speech)?[0].0;
    let sent = messages::get(tx.db, id)?.and_then(|message| view(message.view(fleet.names())));
    sent.ok_or_else(|| Error::internal("a letter was not indexed"))
}

/// The category of the message of `turn`, if that message is a letter to the turn's Bedo.
pub(super) fn category(db: &Db, fleet: &Fleet, turn: &Turn) -> Result<Option<Category>> {
    let (message, own) =
        (messages::get(db, turn.message)?, BedoRef { machine: fleet.me, id: turn.bedo.clone() });
    let envelope = message.as_ref().and_then(|message| message.envelope());
    Ok(envelope.filter(|envelope| envelope.to == own).map(|envelope| envelope.category))
}

/// Advances an item to `state`, never backwards. For a letter, also posts the new state to its
/// thread, where the sender sees it.
pub(super) fn advance(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    item: &mut Item,
    state: LetterState,
) -> Result<()> {
    if state <= item.state {
        return Ok(());
    }
    item.state = state;
    if let Kind::Letter(_) = item.kind {
        let change = Content::LetterState { message: item.message, state };
        let draft = Draft::of(Some(item.bedo.clone()), vec![change]);
        threads.try_post(tx, fleet, Thread::load(tx.db, item.thread)?, draft)?;
    }
    item.save(tx)
}

pub fn acknowledge(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    bedo: &Name,
    id: &str,
) -> Result<Letter> {
    let (prefix, mut items) = (id.trim().to_lowercase(), Item::all(tx.db, bedo)?);
    let fits = |id: MessageId| prefix.len() >= 4 && id.to_string().starts_with(&prefix);
    items.retain(|item| item.kind != Kind::Work && fits(item.message));
    items.dedup_by_key(|item| item.message);
    let missing = || {
        let message = format!("there is no message `{id}` in the inbox of @{bedo}");
        Error::new(Code::NotFound, message, "only its recipient acknowledges it; see `bedo inbox`")
    };
    let mut item = bedo_api::only(id, items, |item| item.message.to_string(), missing)?;
    advance(tx, fleet, threads, &mut item, LetterState::Acked)?;
    item.letter(tx.db, fleet)?.ok_or_else(missing)
}

/// The latest sent letters that match `wanted`, oldest first. With no `from`, these are the letters
/// from every machine of this machine's person.
pub fn sent(
    db: &Db,
    fleet: &Fleet,
    from: Option<&BedoRef>,
    wanted: impl Fn(&Mail) -> bool,
) -> Result<Vec<Letter>> {
    messages::letters(db, MAX_LISTED, |message| {
        let is_own = match from {
            Some(bedo) => message.speaker().as_ref() == Some(bedo),
            None => fleet.person_of(message.machine) == fleet.person_of(fleet.me),
        };
        let letter = is_own.then(|| view(message.view(fleet.names())))??;
        wanted(&letter.mail).then(|| Letter { text: shorten(&letter.text, SENT_TEXT), ..letter })
    })
}
