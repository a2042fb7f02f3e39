//! Passing a slash command to the node, and showing its answer.

use bedo_api::{
    Code, Result,
    slash::{RunSlash, SlashAnswer, SlashProgress, SlashState, is_command},
};
use serde_json::json;

use crate::{
    follow::Progress,
    input::Text,
    session::{Session, Status},
};

/// The command that was typed as an argument. Text from a file is never a command.
pub fn in_text(text: &Text) -> Option<String> {
    text.text.clone().filter(|line| is_command(line))
}

/// The message in `text`. A second slash makes a command a message: `//help` posts `/help`.
pub fn unescaped(text: Text) -> Result<String> {
    match text.text.as_deref().and_then(|line| line.strip_prefix('/')) {
        Some(command) if is_command(command) => Ok(command.to_owned()),
        _ => text.required(),
    }
}

/// Carries out a `say` or an `ask` whose text is a command.
pub fn answer(session: &mut Session, thread: &str, line: &str) -> Result<Status> {
    let SlashAnswer { text, state, tasks, .. } = run(session, thread, line, true)?;
    let (state, status) = match state {
        SlashState::Done => ("completed", Status::DONE),
        SlashState::NeedsPerson => ("waiting", Status::NEEDS_PERSON),
        SlashState::TimedOut => ("waiting", Status::TIMED_OUT),
    };
    let data = json!({ "text": line, "state": state, "answer": text, "tasks": tasks });
    session.show(data, |_| text).map(|_| status)
}

/// With `keep`, a direct thread keeps the answer as a notice.
pub fn run(session: &mut Session, thread: &str, line: &str, keep: bool) -> Result<SlashAnswer> {
    let mut progress = Progress::new(session.printer.json);
    let slash = RunSlash {
        thread: thread.to_owned(),
        line: line.to_owned(),
        keep,
        wait_for_card: !progress.stops_at_card(),
    };
    let idem = session.idem.clone();
    let mut if_stopped = None;
    let answer = session.client()?.stream(&slash, idem, |item| {
        match item {
            SlashProgress::Task(task) => progress.show(*task),
            SlashProgress::IfStopped(text) => if_stopped = Some(text),
        }
        Ok(())
    });
    match (answer, if_stopped) {
        (Err(error), Some(text)) if error.code == Code::NodeStopped => Ok(SlashAnswer::done(text)),
        (answer, _) => answer,
    }
}
