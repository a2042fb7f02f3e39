//! Raising a card for a run, and posting it in the run's thread and on the machine's desk.

use bedo_api::Result;
use bedo_crdt::{Content, Origin};
use bedo_proto::{BedoRef, Digest, card::Shown, mask, rights::Right, task::State};

use super::run::Run;
use crate::{
    access::cards,
    engine::Tx,
    fleet::Fleet,
    tasks::fault::summary,
    threads::{Draft, Thread, Threads, view::chief},
};

pub struct Question {
    pub needs: Right,
    /// Exactly what will run.
    pub summary: String,
    pub reason: String,
    /// What makes a later request the same one, for `approve ID DURATION`.
    pub request: Digest,
}

pub fn raise_card(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    run: &mut Run,
    question: Question,
) -> Result<()> {
    let Question { needs, summary: what, reason, request } = question;
    let (names, own) = (fleet.names(), |id| BedoRef { machine: fleet.me, id });
    let (here, agent) =
        (names.machine(fleet.me), run.bedo.clone().filter(|_| run.progress.has_run()));
    let asking = agent.clone().map(own).or(run
        .cause
        .bedo
        .clone()
        .map(|id| BedoRef { machine: run.asker, id }));
    let who = asking.map_or_else(|| names.machine(run.asker), |bedo| names.handle(&bedo));
    let headline = format!("{who} asks for `{needs}` on {here}");
    let (masked, secrets) = mask::text(&what);
    let mut text = summary(&format!("{headline}: {masked}"));
    if secrets > 0 {
        text += &format!(
            "\nThe request holds a secret. Never type one into a thread: enter it on {here} itself."
        );
    }

    let shown = Shown {
        task: run.id,
        thread: run.thread,
        asker: run.asker,
        needs,
        summary: what,
        reason,
        raised: tx.now,
        expires: tx.now + tx.config.cards.expire.0,
    };
    let card = cards::raise(tx, fleet, shown, request)?;
    let desk = Thread::of(tx.db, fleet, Origin::Desk { bedo: own(chief()) })?;
    let thread = run.thread.map(|id| Thread::load(tx.db, id)).transpose()?.flatten();
    // Every member can read a desk, so it gets only the headline of a request made in another
    // thread.
    let on_desk =
        if agent.is_some() && run.thread != Some(desk.id) { headline } else { text.clone() };
    for (thread, text) in
        [(thread.filter(|thread| thread.id != desk.id), text), (Some(desk), on_desk)]
    {
        let speaker = agent.clone().unwrap_or_else(chief);
        threads.try_post(
            tx,
            fleet,
            thread,
            Draft::of(Some(speaker), vec![Content::Card { card, text }]),
        )?;
    }
    run.progress.card = Some(card);
    run.enter(tx, fleet, State::Waiting)
}
