//! Writing to threads, and reading them.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use bedo_api::{Base64, Error, Period, Result, threads::*};
use bedo_crdt::{Content, MAX_ENTRIES, Origin};
use bedo_proto::{BedoRef, MessageId, mask};

use super::groups::title;
use crate::{
    access::Caller,
    agents::{
        inbox::{letters, registry::Agent},
        speech::{self, Addressees, Speech},
    },
    engine::{Tx, events},
    node::{
        Node, Runtime,
        operation::{Inspect, Items, Reading, Transact, Wait, register},
    },
    store::Db,
    tasks::shorten,
    threads::{self, Draft, Thread, export, messages, view::Scope},
};

const MAX_URL: usize = 4096;
/// How long the first reading of a desk waits for it to arrive.
const FETCH_PATIENCE: Period = Period(Duration::from_secs(5));

pub fn message_of(node: &Node, tx: &Tx, id: MessageId) -> Result<Message> {
    let message =
        messages::get(tx.db, id)?.ok_or_else(|| Error::internal("a message was not indexed"))?;
    Ok(message.view(node.fleet.names()))
}

/// The other Bedo that a registered agent means by `@handle`. The two have no direct thread.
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

    /// The count changes nothing about which lines are posted.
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
    let SayMany { say, masked: masked_by_caller } = many;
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
        let new: Vec<_> = woken.iter().filter(|bedo| !present.contains(bedo)).cloned().collect();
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

register!(Wait for SaveThread);
impl Wait for SaveThread {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, _: Items<()>) -> Result<Base64> {
        /// An export holds its whole thread in memory, so they take turns.
        static EXPORTING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
        let turn = EXPORTING.lock().await;
        let save = move |db: &Db, scope: &Scope, thread: Thread| {
            // The read goes on if the client leaves, so it keeps the turn itself.
            let _turn = turn;
            export::file(db, scope, &thread)
        };
        read_thread(&runtime, &caller, self.0, save).await.map(Base64)
    }
}

/// Finds the thread that `name` means to `caller`, and runs `read` with it on a reader connection.
pub(super) async fn read_thread<T: Send + 'static>(
    runtime: &Arc<Runtime>,
    caller: &Caller,
    name: String,
    read: impl FnOnce(&Db, &Scope, Thread) -> Result<T> + Send + 'static,
) -> Result<T> {
    let caller = caller.clone();
    let parse = move |node: &mut Node, tx: &mut Tx| {
        let viewer = caller.viewer(node);
        Ok((viewer.scope(tx.now), viewer.parse(tx, &name)?))
    };
    let (scope, wanted) = runtime.engine.run(parse).await?;
    runtime.read(move |db| read(db, &scope, scope.find(db, wanted)?)).await
}

/// Resolves a thread for reading. A desk that is not here yet is fetched first.
pub async fn open(
    runtime: &Runtime,
    caller: &Caller,
    name: String,
) -> Result<bedo_proto::ThreadId> {
    let caller = caller.clone();
    let thread = runtime.engine.run(move |node, tx| caller.viewer(node).find(tx, &name)).await?;
    let Origin::Desk { bedo } = thread.origin.clone() else { return Ok(thread.id) };
    runtime.summon(bedo.machine).await;
    let find = move |node: &mut Node, tx: &mut Tx| {
        let sources = match node.fleet.reaches(bedo.machine) {
            true => Vec::from_iter(
                (thread.is_unwritten() && bedo.machine != node.fleet.me).then_some(bedo.machine),
            ),
            false => node.fleet.linked().collect(),
        };
        sources.iter().try_for_each(|peer| node.threads.pull(tx, &node.fleet, *peer, thread.id))?;
        Ok((thread.id, !sources.is_empty()))
    };
    let (id, mut fetching) = runtime.engine.run(find).await?;
    let until = tokio::time::Instant::now() + FETCH_PATIENCE.0;
    while fetching && tokio::time::Instant::now() < until {
        runtime.spread(1).await;
        fetching =
            runtime.engine.run(move |node, _| Ok(node.threads.is_pulling(&node.fleet, id))).await?;
    }
    Ok(id)
}

register!(Wait for Read);
impl Wait for Read {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, _: Items<()>) -> Result<Messages> {
        let Read { thread, last, all, unread } = self;
        let id = open(&runtime, &caller, thread).await?;
        let read = runtime.read(move |db| {
            let found = if unread {
                messages::unread(db, id)?
            } else {
                messages::last(db, id, (!all).then(|| last.unwrap_or(50)))?
            };
            Ok((found, events::latest(db)?))
        });
        let (found, cursor) = read.await?;
        if caller.is_operator() {
            // On a full disk this fails, and the messages can still be read.
            runtime.engine.run(move |_, tx| messages::mark_read(tx.db, id, cursor)).await.ok();
        }
        let names = runtime.names().await?;
        Ok(Messages { messages: found.into_iter().map(|message| message.view(&names)).collect() })
    }
}

register!(Inspect for Search);
impl Inspect for Search {
    fn prepare(self, node: &Node, tx: &Tx, caller: &Caller) -> Result<Reading<Messages>> {
        let (Search { text, thread, last }, viewer) = (self, caller.viewer(node));
        let threads = match thread {
            Some(name) => vec![viewer.find(tx, &name)?],
            None => viewer.threads(tx)?,
        };
        let threads = threads.iter().map(|thread| thread.id).collect();
        let names = node.fleet.names().clone();
        Ok(Box::new(move |db| {
            let found = messages::search(db, &threads, &text, last)?.into_iter();
            Ok(Messages { messages: found.map(|message| message.view(&names)).collect() })
        }))
    }
}
