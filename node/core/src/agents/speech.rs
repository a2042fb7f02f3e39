//! Saying something in a thread, and asking for the turns that it wakes.

use std::collections::BTreeSet;

use bedo_api::{Error, Period, Result};
use bedo_crdt::{Content, Party, Setting};
use bedo_proto::{
    BedoRef, MessageId, Name, TaskId,
    attachment::Attachment,
    presence::Selector,
    step::TurnSummary,
    task::{Cause, News, Turn, Work},
};

use crate::{
    engine::Tx,
    fleet::Fleet,
    tasks::origin::{self, Order},
    threads::{Draft, Thread, Threads},
};

pub use super::mentions::{Addressees, addressees, notice};
#[derive(Default)]
pub struct Speech {
    /// Who speaks, and for whom.
    pub cause: Cause,
    /// Each message, with the Bedos that it wakes.
    pub messages: Vec<(Content, BTreeSet<BedoRef>)>,
    pub interrupt: bool,
    pub start_within: Option<Period>,
    /// What the turn did that ends with these words.
    pub turn: Option<TurnSummary>,
    /// They go with the last message.
    pub attachments: Vec<Attachment>,
}

/// Posts the messages in one change, which also invites the Bedos that they wake. Returns each
/// message's id with the turns requested for it.
pub fn speak(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    thread: &mut Thread,
    speech: Speech,
) -> Result<Vec<(MessageId, Vec<TaskId>)>> {
    let Speech { cause, messages, interrupt, start_within, turn, attachments } = speech;
    let newcomers: BTreeSet<&BedoRef> =
        messages.iter().flat_map(|(_, woken)| woken).filter(|bedo| !thread.has(bedo)).collect();
    let mut draft = Draft::of(
        cause.bedo.clone(),
        newcomers.into_iter().map(|bedo| Content::Invite(Party::Bedo(bedo.clone()))).collect(),
    );
    draft.settings.extend(thread.archived.then_some(Setting::Archived(false)));
    draft.turn = turn;
    draft.attachments = attachments;
    let first = draft.entries.len();
    for (content, woken) in &messages {
        draft.wakes.insert(draft.entries.len(), woken.clone());
        draft.entries.push(content.clone());
    }
    let ids = threads.post(tx, fleet, thread, draft)?;

    let mut spoken = Vec::new();
    for (id, (content, woken)) in ids.into_iter().skip(first).zip(messages) {
        let summary = match content {
            Content::Text { text, .. } => Some(text),
            Content::Letter { envelope, .. } => {
                Some(format!("{}: {}", envelope.category, envelope.subject))
            }
            _ => None,
        };
        let ask = |bedo: BedoRef| {
            let turn = Turn { interrupt, ..Turn::new(bedo.id, thread.id, id) };
            let order = Order::new(Work::Turn(turn), Selector::only(bedo.machine), cause.clone());
            origin::create(tx, fleet, Order { summary: summary.clone(), start_within, ..order })
        };
        spoken.push((id, woken.into_iter().map(ask).collect::<Result<_>>()?));
    }
    Ok(spoken)
}

/// A turn that this machine asks of one of its own Bedos, when nobody has spoken.
pub struct Prompting {
    pub bedo: Name,
    /// The notice posted to the thread. Only the Bedo sees `news`.
    pub notice: String,
    pub news: News,
    pub cause: Cause,
}

/// As [`prompt`], for what the node adds by itself: a Bedo that has left the thread is no error.
pub fn try_prompt(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    thread: &mut Thread,
    prompting: Prompting,
) -> Result<()> {
    if !thread.has(&BedoRef { machine: fleet.me, id: prompting.bedo.clone() }) {
        return Ok(());
    }
    prompt(tx, fleet, threads, thread, prompting)
        .err()
        .filter(Error::is_failure)
        .map_or(Ok(()), Err)
}

pub fn prompt(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    thread: &mut Thread,
    prompting: Prompting,
) -> Result<TaskId> {
    let Prompting { bedo, notice, news, cause } = prompting;
    let mut draft = Draft::of(Some(bedo.clone()), vec![Content::Notice(notice.clone())]);
    draft.wakes.insert(0, [BedoRef { machine: fleet.me, id: bedo.clone() }].into());
    let message = threads.post(tx, fleet, thread, draft)?[0];
    let turn = Turn { news: Some(news), ..Turn::new(bedo, thread.id, message) };
    origin::create(
        tx,
        fleet,
        Order {
            summary: Some(notice),
            ..Order::new(Work::Turn(turn), Selector::only(fleet.me), cause)
        },
    )
}
