//! One turn: what the Bedo is given, and what becomes of its answer.

use std::{collections::BTreeSet, path::PathBuf};

use bedo_api::{
    Result,
    code::Skill,
    config::{Home, agents::Equipment, resolve_dir},
    tasks::TaskKind,
    threads::MAX_TEXT,
};
use bedo_crdt::Content;
use bedo_proto::{
    BedoRef, Digest, ThreadId, cbor, mask,
    task::{Cause, Fault, MAX_HOPS, News, State, Turn},
};

use super::{
    Bedo, budget, prompt,
    sessions::Session,
    speech::{self, Addressees, Speech},
    unprompted,
};
use crate::{
    engine::{Tx, events},
    fleet::Fleet,
    runner::{AgentTurn, Exit, Launch, Occasion, Prompt, Setup},
    tasks::{Run, fault, session_token, shorten},
    threads::{
        self, Draft, Thread, Threads,
        messages::{self, Indexed},
    },
};

/// How many earlier messages an agent is shown.
const CONTEXT: usize = 30;

pub enum TurnStart {
    Launch(Box<Launch>),
    /// Nothing can run, and the node answers for the Bedo.
    Excuse(String),
}

/// Plans one turn that answers all of `turns`, which share a Bedo and a thread. The inner error
/// says why this machine cannot run it, worded to follow the machine's name ("has no project…").
pub fn plan(
    tx: &mut Tx,
    fleet: &Fleet,
    home: &Home,
    run: &mut Run,
    turns: &[Turn],
    skills: &[Skill],
) -> Result<Result<TurnStart, String>> {
    let first = &turns[0];
    let Some(bedo) = Bedo::load(tx.db, &first.bedo)? else {
        return Ok(Err(format!("has no Bedo `{}`", first.bedo)));
    };
    let folder = match first.project.as_ref().or(bedo.project.as_ref()) {
        _ if run.folder.is_some() => run.folder.clone(),
        None => bedo.folder.clone(),
        Some(name) => match tx.config.project_dir(home, name) {
            None => return Ok(Err(format!("has no project `{name}`"))),
            found => found,
        },
    };
    let equipment = match bedo.equipment(tx.config).transpose() {
        Ok(equipment) => equipment,
        Err(lack) if run.kind == TaskKind::Turn && bedo.id == threads::view::chief() => {
            return Ok(Ok(TurnStart::Excuse(format!(
                "I cannot think yet: {} {lack}.\nSlash commands work without one: try /help.",
                fleet.names().machine(fleet.me)
            ))));
        }
        Err(lack) => return Ok(Err(lack)),
    };
    if let Err(spent) = budget::take_turn(tx, &bedo.id)? {
        return Ok(Err(spent));
    }
    run.progress.loadout = bedo.loadout(tx.config);
    if let Some(News::Unprompted(after)) = first.news {
        return Ok(Ok(TurnStart::Launch(unprompted::launch(tx, home, run, after)?.into())));
    }

    let own = BedoRef { machine: fleet.me, id: bedo.id.clone() };
    let env =
        [("BEDO_HANDLE", fleet.names().handle(&own)), ("BEDO_THREAD", first.thread.to_string())];
    let mut launch = Launch {
        env: env.map(|(name, value)| (name.to_owned(), value)).into(),
        ..Launch::default()
    };
    let ids: Vec<_> = turns.iter().map(|turn| turn.message).collect();
    let woke = messages::in_order(tx.db, &ids)?;
    match equipment {
        Some(mut equipment) => {
            equipment.kit.skills.extend(skills.iter().map(|skill| skill.folder.clone()));
            let cwd = folder.unwrap_or_else(|| {
                home.sessions().join(first.thread.to_string()).join(bedo.id.as_str())
            });
            run.folder = Some(cwd.clone());
            let agent = Agent {
                bedo: &bedo,
                skills,
                own,
                thread: first.thread,
                equipment,
                cwd,
                is_sent: run.worktree.is_some(),
            };
            let (token, turn) = agent.turn(tx, fleet, home, first.news.as_ref(), woke)?;
            launch.session = token;
            launch.agent = Some(turn.into());
        }
        None => {
            let woke: Vec<_> =
                woke.into_iter().map(|(_, message)| message.view(fleet.names())).collect();
            let text = match &first.news {
                Some(news) => news.text().to_owned(),
                None => woke
                    .iter()
                    .map(|message| message.text.trim_end_matches('\n'))
                    .collect::<Vec<_>>()
                    .join("\n"),
            };
            let author = woke
                .last()
                .filter(|_| first.news.is_none())
                .map(|message| message.author.clone())
                .unwrap_or_default();
            launch.env.extend(
                [
                    ("BEDO_CHARTER", bedo.charter),
                    ("BEDO_AUTHOR", author),
                    ("BEDO_SKILLS", home.skills().to_string_lossy().into_owned()),
                ]
                .map(|(name, value)| (name.to_owned(), value.replace('\0', ""))),
            );
            launch.argv = bedo.program;
            launch.cwd = folder;
            // With the line end, `read` in a shell sees the last line too.
            launch.stdin = (text + "\n").into_bytes();
            launch.answers = true;
        }
    }
    Ok(Ok(TurnStart::Launch(launch.into())))
}

struct Agent<'a> {
    bedo: &'a Bedo,
    skills: &'a [Skill],
    own: BedoRef,
    thread: ThreadId,
    equipment: Equipment,
    cwd: PathBuf,
    /// Whether the agent works in a checkout that was sent with the task.
    is_sent: bool,
}

impl Agent<'_> {
    /// Builds the agent's prompt, and returns the session's token with the turn.
    fn turn(
        self,
        tx: &mut Tx,
        fleet: &Fleet,
        home: &Home,
        news: Option<&News>,
        woke: Vec<(i64, Indexed)>,
    ) -> Result<(String, AgentTurn)> {
        let Agent { bedo, skills, own, thread, mut equipment, cwd, is_sent } = self;
        let names = fleet.names();
        let mut session = Session::load(tx.db, &bedo.id, thread)?;
        let keeper = Digest::derive(
            "session keeper",
            &[&cbor::encode(&equipment.argv), cwd.as_os_str().as_encoded_bytes()],
        );
        if session.token.is_empty() || session.keeper != keeper {
            session = Session {
                token: session_token(tx, fleet),
                keeper,
                floor: session.floor,
                ..Session::default()
            };
        }
        session.offered = events::latest(tx.db)?;
        session.save(tx.db, &bedo.id, thread)?;

        // A message that wakes the Bedo gets its own turn, so it is left out of the context. The
        // exception is a message older than its machine's first message in this turn: machines
        // request turns in order, so its turn has already run or been lost.
        let prompted: BTreeSet<i64> = woke.iter().map(|(cursor, _)| *cursor).collect();
        let first_of = |machine| {
            woke.iter().find(|(_, message)| message.machine == machine).map(|(cursor, _)| *cursor)
        };
        let since = |cursor: i64, past: Option<i64>| {
            messages::since(tx.db, thread, cursor, CONTEXT, |at, message| {
                !prompted.contains(&at)
                    && (!message.wakes(&own) || Some(at) < past.max(first_of(message.machine)))
            })
        };
        let (catch_up, history) =
            (since(session.seen, None)?, since(session.floor, prompted.first().copied())?);
        let mut prompt = match news {
            Some(news) => prompt::news(news),
            None => woke
                .into_iter()
                .map(|(_, message)| prompt::message(message, names))
                .collect::<Vec<_>>()
                .join("\n"),
        };
        if is_sent {
            prompt = format!("{}\n\n{prompt}", prompt::SENT_CODE);
        }
        equipment
            .kit
            .skills
            .iter_mut()
            .for_each(|folder| *folder = resolve_dir(home.path(), folder));
        let instructions = prompt::instructions(bedo, &names.handle(&own), &equipment.kit, skills);
        let prompt = Prompt {
            setup: Setup { equipment, cwd, instructions }.into(),
            resume: session.id,
            catch_up: prompt::context(catch_up, names, Some(&own)),
            history: prompt::context(history, names, None),
            text: prompt,
        };
        let turn = AgentTurn {
            occasion: Occasion::Prompt(prompt.into()),
            silence: tx.config.agents.silence.0,
            idle: tx.config.agents.idle.0,
        };
        Ok((session.token, turn))
    }
}

/// Applies `change` to the session of `run`, unless the session was renewed meanwhile.
fn in_session(tx: &Tx, run: &Run, change: impl FnOnce(&mut Session)) -> Result<()> {
    let (Some(bedo), Some(thread)) = (&run.bedo, run.thread) else { return Ok(()) };
    let mut session = Session::load(tx.db, bedo, thread)?;
    if run.phase.session() != Some(&session.token) {
        return Ok(());
    }
    change(&mut session);
    session.save(tx.db, bedo, thread)
}

/// Records the agent's session id and advances its cursor, just before the agent gets its prompt.
pub fn opened(tx: &Tx, run: &Run, id: String) -> Result<()> {
    in_session(tx, run, |session| {
        session.id = Some(shorten(&id, 1024));
        session.seen = session.offered;
    })
}

/// Posts the answer of a turn that is over, and says how the run ends.
pub fn conclude(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    run: &mut Run,
    exit: &Exit,
    (state, why): (State, Option<Fault>),
) -> Result<(State, Option<Fault>)> {
    let Some(id) = run.bedo.clone() else { return Ok((state, why)) };
    if let Some(total) = exit.cost {
        let mut before = 0.0;
        in_session(tx, run, |session| before = std::mem::replace(&mut session.cost, total))?;
        // A resumed agent may restart its running total from zero.
        budget::add_cost(tx, &id, if total >= before { total - before } else { total })?;
    }
    let own = BedoRef { machine: fleet.me, id };
    if !exit.aside.is_empty() {
        post(tx, fleet, threads, run, &own, &exit.aside)?;
    }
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
    let Some(text) = post(tx, fleet, threads, run, &own, &exit.answer)? else {
        let why = "the Bedo was removed from the thread before it could answer";
        return Ok((State::Failed, Some(fault(fault::NOT_IN_THREAD, why))));
    };
    run.progress.answer = Some(text);
    Ok((state, None))
}

/// Posts `words`, and returns them masked and shortened as posted. Returns `None` if the Bedo may
/// no longer speak in the thread.
fn post(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    run: &Run,
    own: &BedoRef,
    words: &str,
) -> Result<Option<String>> {
    let (text, masked) = mask::text(words.trim_end());
    let text = shorten(&text, MAX_TEXT);
    let thread = run.thread.map(|id| Thread::load(tx.db, id)).transpose()?.flatten();
    let Some(mut thread) =
        thread.filter(|thread| thread.has(own) && fleet.is_active(fleet.me, tx.now))
    else {
        return Ok(None);
    };
    if !text.is_empty() {
        let cause = run.cause_of_its_work();
        answer(tx, fleet, threads, &mut thread, cause, (&text, masked), own.clone())?;
    }
    Ok(Some(text))
}

/// Posts a Bedo's answer and wakes the Bedos that it mentions. If they cannot be woken, the answer
/// is still posted, and a notice says why.
fn answer(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    thread: &mut Thread,
    cause: Cause,
    (text, masked): (&str, u32),
    own: BedoRef,
) -> Result<()> {
    let (Addressees { mut woken, mut missed }, mut obstacle) =
        match speech::addressees(fleet, thread, Some(&own), text, tx.now) {
            Ok(found) => (found, None),
            Err(error) => (Addressees::default(), Some(error.to_string())),
        };
    if cause.hops > MAX_HOPS && !std::mem::take(&mut woken).is_empty() {
        obstacle = Some(format!(
            "Bedos have woken each other {MAX_HOPS} times in a row, so now a person must step in"
        ));
    }
    let speech = Speech {
        cause,
        messages: vec![(Content::Text { text: text.to_owned(), masked }, woken)],
        ..Speech::default()
    };
    match speech::speak(tx, fleet, threads, thread, speech) {
        Err(error) if error.is_failure() => return Err(error),
        result => obstacle = obstacle.or(result.err().map(|error| error.to_string())),
    }
    missed.extend(obstacle.map(|obstacle| format!("Nobody was woken: {obstacle}.")));
    if let Some(notice) = speech::notice(&missed) {
        let draft = Draft::of(Some(own.id), vec![Content::Notice(notice)]);
        threads.try_post(tx, fleet, Some(thread.clone()), draft)?;
    }
    Ok(())
}
