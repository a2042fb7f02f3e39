//! Raising a card for a run, posting it in the run's thread and on the machine's desk, and reading
//! its answer.

use bedo_api::Result;
use bedo_crdt::{Content, Origin};
use bedo_proto::{BedoRef, card::CardKind, mask, task::State};

use super::run::Run;
use crate::{
    access::cards::{self, Held},
    engine::Tx,
    fleet::Fleet,
    tasks::{
        fault::summary,
        request::{CardRequest, Parties},
    },
    threads::{self, Draft, Thread, Threads, view::chief},
};

impl Run {
    /// Who asks on a card of this run: its own agent once it runs, and before that its asker.
    pub fn parties(&self, fleet: &Fleet) -> Parties {
        let (bedo, model) = if self.progress.has_run() {
            (
                self.bedo.clone().map(|id| BedoRef { machine: fleet.me, id }),
                self.model_turn(fleet.me),
            )
        } else {
            (
                self.cause.bedo.clone().map(|id| BedoRef { machine: self.asker, id }),
                self.cause.model,
            )
        };
        Parties { asker: self.asker, bedo, model, executor: fleet.me }
    }

    /// The run's latest card.
    pub fn card(&self, tx: &Tx) -> Result<Option<Held>> {
        self.progress.card.map_or(Ok(None), |card| cards::get(tx.db, card))
    }
}

pub fn raise_card(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    run: &mut Run,
    request: CardRequest,
) -> Result<()> {
    let Parties { bedo, model, .. } = run.parties(fleet);
    let is_question = matches!(request.about.kind, CardKind::Question | CardKind::Secret);
    let title = request.about.title.as_deref().unwrap_or_default().to_owned();
    let (masked, secrets) = mask::text(&request.summary);
    let separator = if masked.contains('\n') { ":\n" } else { ": " };
    let mut text = summary(&format!("{}{separator}{masked}", title.trim_end_matches('?')));
    if secrets > 0 {
        let here = fleet.names().machine(fleet.me);
        text += &format!(
            "\nThe request holds a secret. Never type one into a thread: enter it on {here} itself."
        );
    }
    let (identity, about_thread) = (request.identity, run.thread.or(model.map(|turn| turn.thread)));
    let shown = request.shown(tx, run.id, about_thread, run.asker);
    let card = cards::raise(tx, fleet, shown, identity)?;

    let speaker =
        bedo.filter(|_| run.progress.has_run() || is_question).map_or_else(chief, |bedo| bedo.id);
    let mut post = |tx: &mut Tx, thread, text| {
        let draft = Draft::of(Some(speaker.clone()), vec![Content::Card { card, text }]);
        threads.try_post(tx, fleet, thread, draft)
    };
    let desk = Thread::of(
        tx.db,
        fleet,
        Origin::Desk { bedo: BedoRef { machine: fleet.me, id: chief() } },
    )?;
    if run.thread == Some(desk.id) {
        post(tx, Some(desk), text)?;
    } else {
        let thread = run.thread.map(|id| Thread::load(tx.db, id)).transpose()?.flatten();
        let is_watched = thread.as_ref().is_some_and(|it| threads::has_guest(fleet, it, tx.now));
        post(tx, thread, if is_watched && !is_question { title.clone() } else { text.clone() })?;
        // Every member can read a desk, so it gets no more than the title of what comes from a thread.
        let is_from_thread = model.is_some() || run.thread.is_some();
        if !is_question {
            post(tx, Some(desk), if is_from_thread { title } else { text })?;
        }
    }
    run.progress.card = Some(card);
    run.enter(tx, fleet, State::Waiting)
}
