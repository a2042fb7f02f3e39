//! Starting, changing, writing to and reading threads.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use bedo_crdt::{Content, MAX_ENTRIES, Origin, Party, Setting};
use bedo_proto::{
    BedoRef, MessageId, Nonce, TaskId, mask,
    presence::Selector,
    task::{Turn, Work},
};

use super::{
    Caller, Node, Runtime,
    table::{Items, Step, Wait},
};
use crate::{
    api::{self, Code, Error, Period, Result, listing, threads::*},
    bedos::mentions::addressees,
    engine::{Tx, events},
    tasks::{
        Task,
        origin::{self, Order},
    },
    threads::{
        self, Draft, Thread, messages,
        view::{not_a_group, party_name},
    },
};

const MAX_TITLE: usize = 512;
/// How long the first reading of a desk waits for it to arrive.
const FETCH_PATIENCE: Period = Period(Duration::from_secs(5));

pub(super) fn title(text: &str) -> Result<String> {
    let title = mask::text(text).0.split_whitespace().collect::<Vec<_>>().join(" ");
    if title.is_empty() || title.len() > MAX_TITLE {
        return Err(Error::invalid(
            format!("a title has 1 to {MAX_TITLE} bytes"),
            "say the rest in a message",
        ));
    }
    Ok(title)
}

impl Node {
    /// A group that nobody has written to, with only the caller in it.
    pub(super) fn new_group(&self, tx: &mut Tx, caller: &Caller) -> Result<Thread> {
        let origin = Origin::Group {
            machine: self.fleet.me,
            founder: caller.viewer(self).party(),
            nonce: Nonce(tx.random()),
        };
        Thread::of(tx.db, &self.fleet, origin)
    }

    /// A person by name, or a Bedo by handle. A bare word that names no person may be a Bedo's id.
    fn find_party(&self, tx: &Tx, text: &str) -> Result<Party> {
        let bedo = || self.fleet.find_bedo(text, tx.now).map(Party::Bedo);
        if text.trim().starts_with('@') {
            return bedo();
        }
        match self.fleet.find_person(text, tx.now) {
            Err(error) if error.code == Code::UnknownRecipient => bedo().map_err(|_| error),
            person => person.map(|person| Party::Person(person.id)),
        }
    }

    /// As [`Node::find_party`], among the thread's own, who may since have left the fleet.
    fn find_participant(&self, tx: &Tx, thread: &Thread, text: &str) -> Result<Party> {
        let name = |party: &Party| party_name(self.fleet.names(), party);
        let in_fleet = self.find_party(tx, text).ok();
        let fits = |party: &&Party| match party {
            _ if in_fleet.as_ref() == Some(party) => true,
            Party::Bedo(bedo) => {
                self.fleet.handle_fits(text, bedo) && !matches!(in_fleet, Some(Party::Person(_)))
            }
            Party::Person(_) => name(party).to_lowercase() == text.trim().to_lowercase(),
        };
        let parties = thread.roster.parties();
        api::only(text, parties.iter().copied().filter(fits).cloned(), name, || {
            let hint = format!("in it are: {}", listing(parties.iter().copied().map(name)));
            Error::new(Code::UnknownRecipient, format!("`{text}` is not in this thread"), hint)
        })
    }

    fn invitations(&self, tx: &Tx, thread: &Thread, names: &[String]) -> Result<Vec<Content>> {
        let parties: BTreeSet<Party> =
            names.iter().map(|name| self.find_party(tx, name)).collect::<Result<_>>()?;
        Ok(parties
            .into_iter()
            .filter(|party| !thread.roster.contains(party))
            .map(Content::Invite)
            .collect())
    }

    fn ask_turn(
        &mut self,
        tx: &mut Tx,
        caller: &Caller,
        say: &Say,
        thread: &Thread,
        message: (MessageId, &str),
        bedo: BedoRef,
    ) -> Result<TaskId> {
        let turn = Turn { bedo: bedo.id, thread: thread.id, message: message.0, project: None };
        let selector = Selector { machine: Some(bedo.machine), ..Selector::default() };
        let order = Order::new(Work::Turn(turn), selector, caller.cause.clone());
        origin::create(
            tx,
            &self.fleet,
            Order { summary: Some(message.1.to_owned()), start_within: say.start_within, ..order },
        )
    }

    fn interrupt(&mut self, tx: &mut Tx, thread: &Thread, bedos: &BTreeSet<BedoRef>) -> Result<()> {
        for (_, mut task) in Task::open(tx.db)? {
            let is_theirs = |bedo: &BedoRef| {
                task.machine() == Some(bedo.machine) && task.bedo.as_ref() == Some(&bedo.id)
            };
            if task.thread == Some(thread.id)
                && task.progress.has_run()
                && bedos.iter().any(is_theirs)
            {
                origin::cancel(tx, &self.fleet, &mut self.threads, &mut task)?;
            }
        }
        Ok(())
    }
}

impl Step for NewThread {
    const SPREAD: usize = 1;

    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<api::threads::Thread> {
        let mut thread = node.new_group(tx, caller)?;
        let draft = Draft {
            bedo: caller.cause.bedo.clone(),
            entries: node.invitations(tx, &thread, &self.with)?,
            settings: vec![Setting::Title(title(&self.title)?)],
        };
        node.threads.post(tx, &node.fleet, &mut thread, draft)?;
        thread.view(tx, &node.fleet)
    }
}

impl Step for EditThread {
    /// A newcomer hears of the thread, and then asks for its history.
    const SPREAD: usize = 2;

    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<api::threads::Thread> {
        let mut thread = caller.viewer(node).find(tx, &self.thread)?;
        if !matches!(thread.origin, Origin::Group { .. }) {
            return Err(not_a_group());
        }
        let mut draft = Draft::of(caller.cause.bedo.clone(), Vec::new());
        let speaker = party_name(node.fleet.names(), &caller.viewer(node).party());
        match self.edit {
            Edit::Invite(names) => draft.entries = node.invitations(tx, &thread, &names)?,
            Edit::Remove(names) => {
                let parties = names
                    .iter()
                    .map(|name| node.find_participant(tx, &thread, name).map(Content::Remove));
                draft.entries = parties.collect::<Result<_>>()?;
            }
            Edit::Title(text) => {
                let title = title(&text)?;
                draft
                    .entries
                    .push(Content::Notice(format!("{speaker} renamed the thread to \"{title}\"")));
                draft.settings.push(Setting::Title(title));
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
        thread.view(tx, &node.fleet)
    }
}

impl Step for ListThreads {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Threads> {
        let (fleet, mut threads) = (&node.fleet, caller.viewer(node).threads(tx)?);
        threads.retain(|thread| {
            thread.is_desk() || thread.roster.reaches(fleet.me, fleet.person_of(fleet.me))
        });
        threads.sort_by_cached_key(|thread| thread.title(fleet.names()).to_lowercase());
        Ok(Threads {
            threads: threads.iter().map(|thread| thread.view(tx, fleet)).collect::<Result<_>>()?,
        })
    }
}

impl Step for Say {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Vec<Said>> {
        let mut thread = caller.viewer(node).find(tx, &self.thread)?;
        if !(1..=MAX_ENTRIES / 2).contains(&self.texts.len()) {
            return Err(Error::invalid(
                format!("one call posts 1 to {} messages", MAX_ENTRIES / 2),
                "split them",
            ));
        }
        let texts: Vec<Content> =
            self.texts.iter().map(|text| threads::text(text)).collect::<Result<_>>()?;
        let speaker = caller.bedo(node);
        let woken = self
            .texts
            .iter()
            .map(|text| addressees(&node.fleet, &thread, speaker.as_ref(), text, tx.now));
        let woken: Vec<BTreeSet<BedoRef>> = woken.collect::<Result<_>>()?;
        let everyone: BTreeSet<BedoRef> = woken.iter().flatten().cloned().collect();
        if self.when == When::Now {
            node.interrupt(tx, &thread, &everyone)?;
        }

        let newcomers = everyone.into_iter().filter(|bedo| !thread.has(bedo));
        let mut entries: Vec<Content> =
            newcomers.map(|bedo| Content::Invite(Party::Bedo(bedo))).collect();
        let invited = entries.len();
        entries.extend(texts);
        let ids = node.threads.post(
            tx,
            &node.fleet,
            &mut thread,
            Draft::of(caller.cause.bedo.clone(), entries),
        )?;

        let mut said = Vec::new();
        for (id, bedos) in ids.into_iter().skip(invited).zip(woken) {
            let message = messages::get(tx.db, id)?
                .ok_or_else(|| Error::internal("a message was not indexed"))?;
            let message = message.view(node.fleet.names());
            let tasks = bedos
                .into_iter()
                .map(|bedo| node.ask_turn(tx, caller, &self, &thread, (id, &message.text), bedo));
            said.push(Said { tasks: tasks.collect::<Result<_>>()?, message });
        }
        Ok(said)
    }
}

/// Resolves a thread for reading. A desk that is not here yet is fetched first.
pub(super) async fn open(
    runtime: &Runtime,
    caller: &Caller,
    name: String,
) -> Result<bedo_proto::ThreadId> {
    let caller = caller.clone();
    let find = move |node: &mut Node, tx: &mut Tx| {
        let thread = caller.viewer(node).find(tx, &name)?;
        let Origin::Desk { bedo } = &thread.origin else { return Ok((thread.id, false)) };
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
        if caller.cause == Default::default() {
            // On a full disk this fails, and the messages can still be read.
            runtime.engine.run(move |_, tx| messages::mark_read(tx.db, id, cursor)).await.ok();
        }
        let names = runtime.names().await?;
        Ok(Messages { messages: found.into_iter().map(|message| message.view(&names)).collect() })
    }
}

impl Wait for Search {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, _: Items<()>) -> Result<Messages> {
        let Search { text, thread, last } = self;
        let scope = runtime.engine.run(move |node, tx| {
            let viewer = caller.viewer(node);
            let threads = thread.map_or_else(
                || viewer.threads(tx),
                |name| viewer.find(tx, &name).map(|thread| vec![thread]),
            )?;
            Ok((threads.iter().map(|thread| thread.id).collect(), node.fleet.names().clone()))
        });
        let (threads, names) = scope.await?;
        let found = runtime.read(move |db| messages::search(db, &threads, &text, last)).await?;
        Ok(Messages { messages: found.into_iter().map(|message| message.view(&names)).collect() })
    }
}
