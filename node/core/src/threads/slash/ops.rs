//! What each command does.

use bedo_api::{
    Code, Error, Period, Result,
    bedos::{Bedo, Bedos, ListBedos},
    describe,
    devices::OfferPairing,
    digest::GetDigest,
    fleet::{GetBoard, Where},
    node::{PreviewStop, StopPreview},
    rights::{ListAllowances, ListCards},
    slash::{self, *},
    steps::GetUsage,
    tasks::ListTasks,
    threads::{EditThread, ForkThread, PostNotice, Say, ShowThread, ThreadKind},
    workspaces::ListWorkspaces,
};
use bedo_proto::{
    Name,
    task::{Manage, Recruit},
};
use futures::future::join_all;
use serde::de::IgnoredAny;

use super::{cards, command::Command, context::Context, health::health, work};
use crate::{
    node::{
        compose::{Calls, Compose},
        operation::{Items, register},
    },
    tasks::work::manage::LOG_LINES,
};

const DAY: Period = Period::minutes(24 * 60);

register!(Compose for ListSlashCommands);
impl Compose for ListSlashCommands {
    async fn run(self, _: Calls, _: Items<()>) -> Result<Vec<SlashCommand>> {
        Ok(slash::commands().collect())
    }
}

register!(Compose for RunSlash);
impl Compose for RunSlash {
    async fn run(self, calls: Calls, items: Items<SlashProgress>) -> Result<SlashAnswer> {
        let Self { thread: name, line, keep, wait_for_card } = self;
        let thread = calls.call(ShowThread(name.clone())).await?;
        let command: Command = line.parse()?;
        let keep = keep && command.is_public() && thread.kind == ThreadKind::Direct;
        let here = Context { calls, items, name, thread, wait_for_card };
        let answer = run(&here, command).await?;
        if keep {
            // Only a person may post a notice. Anyone else still gets the answer.
            let text = format!("{}\n{}", line.trim(), answer.text);
            here.calls.call(PostNotice { thread: here.name.clone(), text }).await.ok();
        }
        Ok(answer)
    }
}

async fn run(here: &Context, command: Command) -> Result<SlashAnswer> {
    let (calls, thread) = (&here.calls, here.name.clone());
    Ok(match command {
        Command::Help => {
            let line = |listed: SlashCommand| format!("{:27} {}\n", listed.usage, listed.does);
            SlashAnswer::done(slash::commands().map(line).collect())
        }
        Command::Bedos => SlashAnswer::done(describe::bedos(&calls.call(ListBedos).await?)),
        Command::Fleet => {
            let board = calls.call(GetBoard(Where::default())).await?;
            SlashAnswer::done(describe::board(&board)).about(SlashSubject::Board)
        }
        Command::Routines => {
            SlashAnswer::done(describe::routines(&calls.call(ListBedos).await?.routines()))
        }
        Command::Status => SlashAnswer::done(status(here).await?),
        Command::Health => SlashAnswer::done(health(here).await?),
        Command::Fork { title } => {
            let fork = calls.change(ForkThread { thread, title }).await?;
            let (details, id) = (describe::thread(&fork), fork.id.short());
            SlashAnswer::done(format!("{details}Go on there with `bedo chat {id}`."))
                .about(SlashSubject::Thread(fork.id))
        }
        Command::ShowLead => SlashAnswer::done(describe::thread(&here.thread)),
        Command::Edit(edit) => {
            SlashAnswer::done(describe::thread(&calls.change(EditThread { thread, edit }).await?))
        }
        Command::Loadout { bedo, name } => loadout(here, here.bedo(bedo).await?, name).await?,
        Command::New { bedo } => {
            let Bedo { id, handle, machine, .. } = here.bedo(bedo).await?;
            let done = |_: IgnoredAny| format!("{handle} starts afresh with its next turn here.");
            here.manage(0, machine.as_str(), Manage::NewSession(id, here.thread.id), done).await?
        }
        Command::Stop { bedo: None } => stop(here, here.bedos().await?).await?,
        Command::Stop { bedo } => stop(here, vec![here.bedo(bedo).await?]).await?,
        Command::Now { text } => cards::now(here, text).await?,
        Command::Allowances => {
            SlashAnswer::done(describe::allowances(&calls.call(ListAllowances).await?))
        }
        Command::Approvals => {
            let text = match &calls.call(ListCards { all: false }).await?.cards[..] {
                [] => "No card waits.".to_owned(),
                cards => cards.iter().map(describe::card).collect(),
            };
            SlashAnswer::done(text).about(SlashSubject::Cards)
        }
        Command::Answer(answer) => SlashAnswer::done(cards::answer_card(here, 0, answer).await?),
        Command::Revoke { id } => SlashAnswer::done(cards::revoke(here, id).await?),
        Command::Steps { task } => SlashAnswer::done(work::steps(here, task).await?),
        Command::Usage => {
            SlashAnswer::done(describe::usage_report(&calls.call(GetUsage { since: DAY }).await?))
        }
        Command::Workspaces => SlashAnswer::done(describe::workspaces(
            &calls.call(ListWorkspaces { thread: Some(thread), all: false }).await?,
        )),
        Command::Workspace { verb, bedo } => {
            SlashAnswer::done(work::workspace(here, verb, bedo).await?)
        }
        Command::Digest => {
            SlashAnswer::done(describe::digest(&calls.call(GetDigest { since: DAY }).await?))
        }
        Command::Phone => phone(here).await?,
        Command::ForAgent(line) => {
            let said = calls.change(Say { thread, texts: vec![line], ..Say::default() }).await?;
            let tasks = Vec::from_iter(said.into_iter().flat_map(|said| said.tasks));
            let text = if tasks.is_empty() {
                "The node has no such command, so it was posted as a message. No Bedo was woken."
            } else {
                "Passed on to the Bedo."
            };
            SlashAnswer { tasks, ..SlashAnswer::done(text.to_owned()) }
        }
        Command::Logs { machine, level, since } => {
            let machine = here.machine(machine).await?;
            let action = match (level, since.map(Period::millis)) {
                (None, None) => Manage::ShowLog,
                (level, within_ms) => {
                    Manage::ReadLog { level, within_ms, lines: LOG_LINES, task: None }
                }
            };
            here.manage(0, &machine, action, |lines: Vec<String>| lines.join("\n")).await?
        }
        Command::Restart { machine } => restart(here, &here.machine(machine).await?).await?,
    })
}

async fn status(here: &Context) -> Result<String> {
    let mut open = here.calls.call(ListTasks { last: 0, state: None }).await?.tasks;
    open.retain(|task| task.thread == Some(here.thread.id) && task.joined.is_none());
    let open: Vec<String> = open.iter().map(describe::task).collect();
    let bedos = describe::bedos(&Bedos { bedos: here.bedos().await? });
    Ok(format!("{}\n{}", bedos.trim_end(), open.join("\n")))
}

async fn phone(here: &Context) -> Result<SlashAnswer> {
    if here.thread.kind != ThreadKind::Direct {
        let hint = "type it in a thread with one Bedo, such as your Chief, or run `bedo phone`";
        return Err(Error::new(Code::Usage, "/phone works only in a direct thread", hint));
    }
    let pairing = here.calls.call(OfferPairing::default()).await?;
    let answer = SlashAnswer::done(describe::pairing(&pairing));
    Ok(SlashAnswer { pairing: Some(pairing.into()), ..answer })
}

async fn loadout(here: &Context, bedo: Bedo, name: Option<Name>) -> Result<SlashAnswer> {
    let runs_on = |Bedo { handle, loadout, .. }| {
        let loadout =
            loadout.as_deref().unwrap_or("nothing yet: see `bedo loadouts` on its machine");
        format!("{handle} runs on {loadout}.")
    };
    if name.is_none() {
        return Ok(SlashAnswer::done(runs_on(bedo)));
    }
    if bedo.loadout.as_deref() == Some("program") {
        return Err(Error::new(
            Code::WrongState,
            format!("{} is a program, which a loadout would replace", bedo.handle),
            "if that is meant, use `bedo recruit ID --loadout NAME`",
        ));
    }
    let recruit = Recruit { loadout: name, ..Recruit::new(bedo.id) };
    here.manage(0, bedo.machine.as_str(), Manage::Recruit(recruit), runs_on).await
}

/// Asks the Bedos' machines concurrently, so that an offline machine does not delay the others.
async fn stop(here: &Context, bedos: Vec<Bedo>) -> Result<SlashAnswer> {
    if bedos.is_empty() {
        return Ok(SlashAnswer::done("This thread has no Bedo.".to_owned()));
    }
    let mut stops = Vec::new();
    for (part, bedo) in bedos.into_iter().enumerate() {
        stops.push(stop_one(here, part, bedo));
    }
    let (mut lines, mut tasks, mut state) = (Vec::new(), Vec::new(), SlashState::Done);
    for answer in join_all(stops).await {
        let answer = answer?;
        lines.push(answer.text);
        tasks.extend(answer.tasks);
        if answer.state != SlashState::Done {
            state = answer.state;
        }
    }
    Ok(SlashAnswer { state, tasks, ..SlashAnswer::done(lines.join("\n")) })
}

async fn stop_one(here: &Context, part: usize, bedo: Bedo) -> Result<SlashAnswer> {
    let Bedo { id, handle, machine, online, .. } = bedo;
    let stopped = |turns: u32| match turns {
        0 => format!("{handle} has no turn here."),
        _ => format!("{handle} is stopping."),
    };
    let action = Manage::StopTurns(id, here.thread.id);
    let mut answer = here.manage(part, machine.as_str(), action, stopped).await?;
    if answer.state == SlashState::TimedOut && !online {
        answer.text += &format!("\nThe stop waits for {machine} to come back.");
    }
    Ok(answer)
}

async fn restart(here: &Context, machine: &str) -> Result<SlashAnswer> {
    let place = Where { machine: Some(machine.to_owned()), ..Where::default() };
    // If the name fits no machine, the request below says so.
    let board = here.calls.call(GetBoard(place)).await;
    if board.is_ok_and(|board| board.machines.iter().any(|machine| machine.local)) {
        let tasks = describe::stop_preview(&here.calls.call(PreviewStop).await.unwrap_or_default());
        let text =
            format!("This machine's node has stopped, and should be back in a moment.\n{tasks}");
        here.items.send(SlashProgress::IfStopped(text.trim_end().to_owned())).await?;
    }
    // Release 0.1.0 answers with null.
    let done = |tasks: Option<StopPreview>| {
        let tasks = describe::stop_preview(&tasks.unwrap_or_default());
        format!("The node of {machine} is restarting.\n{tasks}").trim_end().to_owned()
    };
    here.manage(0, machine, Manage::Restart, done).await
}
