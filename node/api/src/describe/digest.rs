//! The digest, with what needs a person first.

use bedo_proto::task::State;

use super::steps::step_line;
use crate::{
    digest::Digest,
    steps::{FoldedTurn, Turn},
    tasks::Task,
    text,
};

/// How many lines a section has. Its heading gives the whole count.
const MAX_LINES: usize = 20;

pub fn digest(digest: &Digest) -> String {
    let news = news(digest);
    if digest.out_of_reach.is_empty() {
        return news;
    }
    let away = digest.out_of_reach.join(", ");
    format!("{}\n\nOut of reach, so their latest news may be missing: {away}", news.trim_end())
}

fn news(Digest { since, cards, tasks, turns, threads, routines, .. }: &Digest) -> String {
    let (finished, failed): (Vec<_>, Vec<_>) =
        tasks.iter().partition(|task| task.state == State::Completed);
    let sections = [
        (
            "Cards that wait",
            "`bedo approvals` shows them whole",
            Vec::from_iter(cards.iter().map(|card| {
                format!("{}  {}: {}", card.id.short(), card.title, first_line(&card.summary))
            })),
        ),
        (
            "Did not complete",
            "`bedo task show ID` says more",
            failed.into_iter().map(task).collect(),
        ),
        (
            "Turns with failed steps",
            "`bedo task steps ID` shows them",
            turns.iter().map(turn).collect(),
        ),
        (
            "Finished",
            "`bedo task steps ID` shows what an agent did",
            finished.into_iter().map(task).collect(),
        ),
        (
            "Unread threads",
            "`bedo read THREAD --unread`",
            threads
                .iter()
                .map(|it| {
                    format!("{}  {} unread  {}", it.id.short(), it.unread, first_line(&it.title))
                })
                .collect(),
        ),
        (
            "Routine runs",
            "the latest of each",
            routines
                .iter()
                .filter_map(|routine| {
                    let last = routine.last.as_ref()?;
                    Some(format!(
                        "{} {}: {}, {}",
                        routine.bedo,
                        routine.label,
                        last.state,
                        text::relative(last.at)
                    ))
                })
                .collect(),
        ),
    ];
    let section = |(heading, hint, lines): &(&str, &str, Vec<String>)| {
        let latest = &lines[lines.len().saturating_sub(MAX_LINES)..];
        let shown: String = latest.iter().map(|line| text::indented(&text::line(line))).collect();
        format!("{heading} ({}; {hint}):\n{shown}", lines.len())
    };
    let filled =
        Vec::from_iter(sections.iter().filter(|(.., lines)| !lines.is_empty()).map(section));
    if filled.is_empty() {
        return format!(
            "No card waits, nothing is unread, and this machine knows of no work since {}.",
            text::local(*since)
        );
    }
    filled.join("\n")
}

fn task(task: &Task) -> String {
    let doer = task.bedo.as_ref().or(task.machine.as_ref()).map_or("-", String::as_str);
    let result = match (&task.error, &task.branch) {
        (Some(error), _) => format!(" ({}: {})", task.state, first_line(error)),
        (None, Some(branch)) => format!(" (changes on {branch})"),
        (None, None) => String::new(),
    };
    format!("{}  {doer}  {}{result}", task.id.short(), first_line(&task.summary))
}

fn turn(Turn { folded: FoldedTurn { summary, failures }, bedo, .. }: &Turn) -> String {
    let last = failures.last().map(|step| format!(", the last: {}", step_line(step)));
    format!(
        "{}  {bedo}  {} of {}{}",
        summary.task.short(),
        summary.failed,
        summary.actions,
        last.unwrap_or_default()
    )
}

fn first_line(words: &str) -> String {
    text::clipped(words.lines().next().unwrap_or_default(), 80)
}
