//! Work that gives a Bedo a turn.

use bedo_api::{Result, tasks::TaskKind, threads::MAX_TEXT};
use bedo_proto::task::{State, Turn, Work};

use super::{launch, outcome::exited};
use crate::{
    agents::{
        inbox, steps,
        turn::{self, TurnStart},
    },
    engine::Tx,
    node::Node,
    runner::Exit,
    tasks::executor::{admission, ending, phase::Phase, run::Run, runs::Stage},
    threads::messages,
};

/// The other runs and turns that wait for `lead`'s Bedo in the same thread, so that all messages
/// that came during one turn are answered by a single next turn.
fn gather(node: &Node, tx: &mut Tx, lead: &Run) -> Result<(Vec<Run>, Vec<Turn>)> {
    let (mut riders, mut turns, mut size) = (Vec::new(), Vec::new(), 0);
    if lead.kind != TaskKind::Turn {
        return Ok((riders, turns));
    }
    for mut run in lead.neighbours(tx.db, Stage::InLine)? {
        if run.id != lead.id
            && run.kind == TaskKind::Turn
            && size <= MAX_TEXT
            && !tx.has_setback(run.id)
            && let Some(Work::Turn(turn)) = admission::confirm(tx, &node.fleet, &mut run)?
        {
            let message = messages::get(tx.db, turn.message)?;
            size += message.as_ref().and_then(|message| message.text()).map_or(0, str::len);
            riders.push(run);
            turns.push(turn);
        }
    }
    Ok((riders, turns))
}

pub fn start(node: &mut Node, tx: &mut Tx, run: &mut Run, turn: Turn) -> Result<()> {
    let (mut riders, mut turns) = gather(node, tx, run)?;
    turns.insert(0, turn);
    let plan = match turn::plan(tx, &node.fleet, &node.home, run, &turns, &node.skills)? {
        Ok(plan) => plan,
        Err(lack) => {
            riders.iter_mut().for_each(|rider| rider.progress.joined = Some(run.id));
            return std::iter::once(run)
                .chain(&mut riders)
                .try_for_each(|run| ending::decline(tx, &node.fleet, run, &lack));
        }
    };
    riders.iter_mut().try_for_each(|rider| run.merge_turns(tx, &node.fleet, rider))?;
    for (id, turn) in [run.id].into_iter().chain(riders.iter().map(|it| it.id)).zip(&turns) {
        inbox::note_turn(tx, &node.fleet, &mut node.threads, id, turn)?;
    }
    steps::record::begin(tx, &node.fleet, run)?;
    match plan {
        TurnStart::Launch(launch) => launch::launch(node, tx, run, *launch),
        TurnStart::Excuse(answer) => {
            run.phase = Phase::live(None);
            run.enter(tx, &node.fleet, State::Running)?;
            exited(node, tx, run.id, &Exit { status: Some(Ok(0)), answer, ..Exit::default() })
        }
    }
}
