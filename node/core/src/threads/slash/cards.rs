//! Answering cards from a thread.

use bedo_api::{
    Result, describe,
    rights::{AnswerCard, ListCards, RevokeAllowance, ShowCard},
    slash::SlashAnswer,
    threads::{Say, When},
};

use super::context::Context;

pub async fn answer_card(here: &Context, part: usize, mut answer: AnswerCard) -> Result<String> {
    if answer.id.is_empty() {
        answer.id = here.card().await?.id.to_string();
    }
    let allow = answer.allow;
    let before = here.calls.change_part(part, answer).await?;
    let now = here.calls.call(ShowCard(before.id)).await?;
    describe::verdict(allow, &before, &now)
}

/// Denies with `text` the cards on which the thread's Bedos wait. If the caller can deny none, it
/// says `text` and interrupts them.
pub async fn now(here: &Context, text: String) -> Result<SlashAnswer> {
    let mut cards = here.calls.call(ListCards { all: false }).await?.cards;
    cards.retain(|card| card.thread == Some(here.thread.id) && card.bedo.is_some());
    let mut verdicts = Vec::new();
    for (part, card) in (1..).zip(cards) {
        let denial = AnswerCard {
            id: card.id.to_string(),
            reason: Some(text.clone()),
            ..AnswerCard::default()
        };
        match answer_card(here, part, denial).await {
            Err(error) if error.is_failure() => return Err(error),
            verdict => verdicts.extend(verdict),
        }
    }
    if !verdicts.is_empty() {
        return Ok(SlashAnswer::done(verdicts.join("\n")));
    }
    let say =
        Say { thread: here.name.clone(), texts: vec![text], when: When::Now, ..Say::default() };
    let tasks = here.calls.change(say).await?.into_iter().flat_map(|said| said.tasks).collect();
    Ok(SlashAnswer { tasks, ..SlashAnswer::done("Posted.".to_owned()) })
}

pub async fn revoke(here: &Context, id: String) -> Result<String> {
    let before = here.calls.change(RevokeAllowance(id)).await?;
    describe::verdict(false, &before, &here.calls.call(ShowCard(before.id)).await?)
}
