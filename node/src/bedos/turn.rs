//! One turn: what the Bedo's program is given, and what becomes of its answer.

use bedo_crdt::Content;
use bedo_proto::{
    BedoRef, Name,
    task::{Fault, State, Turn},
};

use super::Bedo;
use crate::{
    api::{Result, threads::MAX_TEXT},
    engine::Tx,
    fleet::Fleet,
    harness::{Exit, Launch},
    tasks::{Run, fault, shorten},
    threads::{self, Draft, Thread, Threads, messages},
};

/// How the turn runs, and in which project; or what this machine lacks for it.
pub fn launch(
    tx: &Tx,
    fleet: &Fleet,
    turn: Turn,
) -> Result<Result<(Launch, Option<Name>), String>> {
    let (Some(bedo), Some(message)) =
        (Bedo::load(tx.db, &turn.bedo)?, messages::get(tx.db, turn.message)?)
    else {
        return Ok(Err(format!("has no Bedo `{}`", turn.bedo)));
    };
    let message = message.view(fleet.names());
    let env = [
        ("BEDO_HANDLE", fleet.names().handle(&BedoRef { machine: fleet.me, id: bedo.id })),
        ("BEDO_CHARTER", bedo.charter),
        ("BEDO_THREAD", turn.thread.to_string()),
        ("BEDO_AUTHOR", message.author),
    ];
    let launch = Launch {
        argv: bedo.program,
        env: env.map(|(name, value)| (name.to_owned(), value.replace('\0', ""))).into(),
        // With the line end, `read` in a shell sees the last line too.
        stdin: format!("{}\n", message.text.trim_end_matches('\n')).into_bytes(),
        answers: true,
        ..Launch::default()
    };
    Ok(Ok((launch, turn.project.or(bedo.project))))
}

/// Posts the answer of a turn whose program has exited, and says how the run ends.
pub fn conclude(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    run: &mut Run,
    exit: &Exit,
    (state, why): (State, Option<Fault>),
) -> Result<(State, Option<Fault>)> {
    if let Some(why) = why {
        let last_words = exit
            .output
            .lines()
            .rfind(|line| !line.trim().is_empty())
            .filter(|_| why.code == fault::EXIT_STATUS);
        let told = last_words.map(|line| {
            fault(&why.code, format!("{}: {}", why.message, shorten(line.trim(), 300)))
        });
        return Ok((state, Some(told.unwrap_or(why))));
    }
    let (text, masked) = bedo_proto::mask::text(exit.answer.trim_end());
    let text = shorten(&text, MAX_TEXT);
    let thread =
        run.thread.map(|id| Thread::load(tx.db, id)).transpose()?.flatten().filter(|thread| {
            let is_in = |id: &Name| thread.has(&BedoRef { machine: fleet.me, id: id.clone() });
            run.bedo.as_ref().is_some_and(is_in)
        });
    let asker_is_in =
        thread.as_ref().is_some_and(|thread| threads::goes_to(fleet, thread, run.asker, tx.now));
    let draft = Draft::of(run.bedo.clone(), vec![Content::Text { text: text.clone(), masked }]);
    if !text.is_empty() && !threads.try_post(tx, fleet, thread, draft)? {
        return Ok((
            State::Failed,
            Some(fault(
                fault::NOT_IN_THREAD,
                "the Bedo was removed from the thread before it could answer",
            )),
        ));
    }
    if asker_is_in {
        run.progress.answer = Some(text);
    } else {
        run.progress.output = None;
    }
    Ok((state, None))
}
