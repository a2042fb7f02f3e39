//! Posting messages, notices and links.

use std::collections::BTreeSet;

use bedo_api::{Error, Result, threads::*};
use bedo_crdt::{Content, MAX_ENTRIES};
use bedo_proto::{BedoRef, MessageId, mask, presence::Feature};

use super::groups::title;
use crate::{
    access::Caller,
    agents::{
        inbox::{letters, registry::Agent},
        speech::{self, Addressees, Speech},
    },
    devices::limits::check_newcomers,
    engine::Tx,
    node::{
        Node,
        operation::{Transact, register},
    },
    tasks::shorten,
    threads::{self, Draft, attachments, messages},
};

const MAX_URL: usize = 4096;

pub fn message_of(node: &Node, tx: &Tx, id: MessageId) -> Result<Message> {
    let message =
        messages::get(tx.db, id)?.ok_or_else(|| Error::internal("a message was not indexed"))?;
    Ok(message.view(node.fleet.names()))
}

/// If the caller is a registered agent and `thread` is another Bedo's `@handle`, gives that Bedo.
/// Two Bedos have no direct thread, so the message goes to the thread that holds their letters.
fn partner_of(node: &Node, tx: &Tx, caller: &Caller, thread: &str) -> Result<Option<BedoRef>> {
    let own = caller.bedo(node).filter(|_| thread.trim().starts_with('@'));
    match own {
        Some(own) if Agent::load(tx.db, &own.id)?.is_some() => {
            Ok(Some(node.fleet.find_bedo(thread, tx.now)?).filter(|other| *other != own))
        }
        _ => Ok(None),
    }
}

/// Posts something that wakes nobody.
pub fn remark(
    node: &mut Node,
    tx: &mut Tx,
    caller: &Caller,
    thread: &str,
    content: Content,
) -> Result<Message> {
    let mut thread = caller.viewer(node).find(tx, thread)?;
    let ids = node.threads.post(
        tx,
        &node.fleet,
        &mut thread,
        Draft::of(caller.cause().bedo.clone(), vec![content]),
    )?;
    message_of(node, tx, ids[0])
}

register!(Transact for Say);
impl Transact for Say {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Vec<Said>> {
        let (posted, remarks) = post_many(SayMany::of(self), node, tx, caller)?;
        let said = |((id, _, tasks), Remarks { invited, notice })| {
            Ok(Said { message: message_of(node, tx, id)?, tasks, invited, notice })
        };
        posted.messages.into_iter().zip(remarks).map(said).collect()
    }
}

register!(Transact for SayMany);
impl Transact for SayMany {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Posted> {
        Ok(post_many(self, node, tx, caller)?.0)
    }

    /// The `masked` counts do not affect what is posted, so a retry may change them.
    fn essence(args: &mut serde_json::Value) {
        args.as_object_mut().and_then(|args| args.shift_remove("masked"));
    }
}

/// What the author of a message is told besides its id.
struct Remarks {
    invited: Vec<String>,
    notice: Option<String>,
}

fn post_many(
    many: SayMany,
    node: &mut Node,
    tx: &mut Tx,
    caller: &Caller,
) -> Result<(Posted, Vec<Remarks>)> {
    let SayMany { mut say, masked: masked_by_caller } = many;
    let attachments = attachments::uploaded(tx.db, &say.attachments)?;
    if let Some(last) = say.texts.pop() {
        say.texts.push(attachments::caption(last, &attachments));
    }
    let partner = partner_of(node, tx, caller, &say.thread)?;
    let mut thread = match &partner {
        Some(to) => {
            letters::thread(tx, &node.fleet, &mut node.threads, caller.cause().bedo.as_ref(), to)?
        }
        None => caller.viewer(node).find(tx, &say.thread)?,
    };
    if !(1..=MAX_ENTRIES / 2).contains(&say.texts.len()) {
        return Err(Error::invalid(
            format!("one call posts 1 to {} messages", MAX_ENTRIES / 2),
            "split them",
        ));
    }
    let (speaker, mut present) = (caller.bedo(node), thread.bedos());
    let (mut messages, mut counts, mut remarks) = (Vec::new(), Vec::new(), Vec::new());
    let mut all_missed = BTreeSet::new();
    for (at, text) in say.texts.iter().enumerate() {
        let (text, masked) = threads::masked(text)?;
        let masked = masked.saturating_add(masked_by_caller.get(at).copied().unwrap_or(0));
        let Addressees { mut woken, missed } =
            speech::addressees(&node.fleet, &thread, speaker.as_ref(), &text, tx.now)?;
        woken.extend(partner.clone());
        for bedo in woken.iter().filter(|_| !attachments.is_empty()) {
            node.fleet.require_feature(bedo.machine, Feature::Attachments, "--attach")?;
        }
        let new: Vec<_> = woken.iter().filter(|bedo| !present.contains(bedo)).cloned().collect();
        check_newcomers(tx, &node.fleet, caller, &thread, new.iter().map(|bedo| bedo.machine))?;
        remarks.push(Remarks {
            invited: new.iter().map(|bedo| node.fleet.names().handle(bedo)).collect(),
            notice: speech::notice(&missed),
        });
        all_missed.extend(missed);
        present.extend(new);
        counts.push(masked);
        messages.push((Content::Text { text, masked }, woken));
    }
    let speech = Speech {
        cause: caller.cause().clone(),
        messages,
        interrupt: say.when == When::Now,
        start_within: say.start_within,
        turn: None,
        attachments,
    };
    let spoken = speech::speak(tx, &node.fleet, &mut node.threads, &mut thread, speech)?;
    if let Some(notice) = speech::notice(&all_missed) {
        let draft = Draft::of(caller.cause().bedo.clone(), vec![Content::Notice(notice)]);
        node.threads.post(tx, &node.fleet, &mut thread, draft)?;
    }
    let messages = spoken.into_iter().zip(counts).map(|((id, tasks), masked)| (id, masked, tasks));
    Ok((Posted { thread: thread.id, messages: messages.collect() }, remarks))
}

register!(Transact for PostNotice);
impl Transact for PostNotice {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Message> {
        remark(
            node,
            tx,
            caller,
            &self.thread,
            Content::Notice(shorten(&mask::text(&self.text).0, MAX_TEXT)),
        )
    }
}

register!(Transact for ShareLink);
impl Transact for ShareLink {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Message> {
        let url = mask::text(self.url.trim()).0.into_owned();
        let is_web =
            ["http://", "https://"].iter().any(|scheme| url.to_lowercase().starts_with(scheme));
        if !is_web
            || url.len() > MAX_URL
            || url.contains(|c: char| c.is_whitespace() || c.is_control())
        {
            return Err(Error::invalid(
                format!("a link is one http or https address of at most {MAX_URL} bytes"),
                "say anything else in a message",
            ));
        }
        let title = self
            .title
            .filter(|text| !text.trim().is_empty())
            .as_deref()
            .map(title)
            .transpose()?
            .unwrap_or_default();
        remark(node, tx, caller, &self.thread, Content::Link { url, title })
    }
}
