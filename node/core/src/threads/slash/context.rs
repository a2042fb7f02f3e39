//! The thread in which a command was typed: which Bedo, machine or card the command means there,
//! and asking a machine to act on it.

use std::time::Duration;

use bedo_api::{
    Code, Error, Period, Result,
    bedos::{Bedo, FindBedo, ListBedos},
    describe, only,
    rights::{Card, ListCards},
    slash::{SlashAnswer, SlashProgress, SlashState},
    tasks::{ManageMachine, WaitForTasks},
    threads::{Read, Thread},
};
use bedo_proto::task::{Manage, State};
use serde::de::DeserializeOwned;

use crate::node::{compose::Calls, operation::Items};

/// How long a command waits for another machine.
const PATIENCE: Period = Period(Duration::from_secs(10));

pub struct Context {
    pub calls: Calls,
    pub items: Items<SlashProgress>,
    /// The thread as the caller named it. A direct thread that nobody has written to cannot be
    /// found by its id.
    pub name: String,
    pub thread: Thread,
    pub wait_for_card: bool,
}

impl Context {
    pub async fn bedos(&self) -> Result<Vec<Bedo>> {
        let mut bedos = self.calls.call(ListBedos).await?.bedos;
        bedos.retain(|bedo| self.thread.participants.contains(&bedo.handle));
        Ok(bedos)
    }

    /// The Bedo that is named, else the lead, else the only one in the thread. A name is looked up
    /// in the thread first, and then in the whole fleet.
    pub async fn bedo(&self, named: Option<String>) -> Result<Bedo> {
        let mut here = self.bedos().await?;
        if let Some(name) = named.map(|name| name.to_lowercase()).or(self.thread.lead.clone()) {
            here.retain(|bedo| name == bedo.handle || name == format!("@{}", bedo.id));
            if here.is_empty() {
                return self.calls.call(FindBedo(name)).await;
            }
        }
        let none = || {
            let hint = "name one, or add one with /invite";
            Error::new(Code::UnknownRecipient, "this thread has no Bedo", hint)
        };
        only("this thread", here, |bedo| bedo.handle.clone(), none)
    }

    /// The machine that is named, else that of the Bedo which [`Context::bedo`] finds.
    pub async fn machine(&self, named: Option<String>) -> Result<String> {
        match named {
            Some(name) if !name.starts_with('@') => Ok(name),
            bedo => Ok(self.bedo(bedo).await?.machine.to_string()),
        }
    }

    /// The only waiting card that belongs to this thread or appears among its latest messages. A
    /// card for work that was handed off from this thread appears only in the messages.
    pub async fn card(&self) -> Result<Card> {
        let read = Read { thread: self.name.clone(), last: None, all: false, unread: false };
        let shown = self.calls.call(read).await?.messages;
        let mut cards = self.calls.call(ListCards { all: false }).await?.cards;
        cards.retain(|card| {
            card.thread == Some(self.thread.id)
                || shown.iter().any(|message| message.card == Some(card.id))
        });
        let none = || {
            let hint = "/approvals lists the others; name one";
            Error::new(Code::NotFound, "no card waits in this thread", hint)
        };
        only("this thread", cards, |card| card.id.short(), none)
    }

    /// Asks `machine` to carry out `action`, and waits up to [`PATIENCE`]. If the task ends,
    /// `describe_result` words its result; otherwise the answer gives the task's state. `part`
    /// numbers the requests of a command that makes several.
    pub async fn manage<T: DeserializeOwned>(
        &self,
        part: usize,
        machine: &str,
        action: Manage,
        describe_result: impl FnOnce(T) -> String,
    ) -> Result<SlashAnswer> {
        let manage = ManageMachine { machine: machine.to_owned(), action };
        let id = self.calls.change_part(part, manage).await?;
        let until_card = !self.wait_for_card;
        let wait = WaitForTasks { ids: vec![id], timeout: Some(PATIENCE), until_card };
        let progress = |task| SlashProgress::Task(Box::new(task));
        let task = self.calls.forward(wait, &self.items, progress).await?.tasks.pop();
        let task = task.ok_or_else(|| Error::internal("the wait named no task"))?;
        let state = match task.state {
            state if state.has_ended() => {
                let result = serde_json::from_value(task.result()?)?;
                return Ok(SlashAnswer::done(describe_result(result)));
            }
            State::Waiting => SlashState::NeedsPerson,
            _ => SlashState::TimedOut,
        };
        Ok(SlashAnswer { state, tasks: vec![id], ..SlashAnswer::done(describe::task(&task)) })
    }
}
