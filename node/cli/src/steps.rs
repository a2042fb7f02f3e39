//! `task steps`: what an agent did in a turn, or in its whole session.

use std::collections::BTreeSet;

use bedo_api::{Error, Result, describe, steps::*, text};
use bedo_proto::step::StepState;
use serde_json::json;

use crate::session::{self, Session, Status};

#[derive(clap::Args)]
pub struct Args {
    id: String,
    /// Go on until the turn ends
    #[arg(long, short)]
    follow: bool,
    /// Show every turn that the Bedo has taken in the task's thread
    #[arg(long, conflicts_with = "follow")]
    session: bool,
}

impl Args {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        let read = ReadSteps { id: self.id, follow: self.follow };
        if self.session {
            whole_session(session, &read)
        } else if self.follow && !session.printer.json {
            follow(session, &read)
        } else {
            session.ask(&read, describe::steps)
        }
    }
}

/// Prints a line when a step starts, and all of the step when it ends.
fn follow(session: &mut Session, read: &ReadSteps) -> Result<Status> {
    let (mut started, mut unwritten) = (BTreeSet::new(), None);
    let followed = session.client()?.stream(read, None, |step| {
        let lines = match step.state {
            StepState::Running if !started.insert(step.number) => return Ok(()),
            StepState::Running => format!("{:>3}. {}", step.number, describe::step_line(&step)),
            _ => describe::step(&step),
        };
        unwritten = session::print(&lines).err();
        unwritten.as_ref().map_or(Ok(()), |error| Err(Error::internal(error.to_string())))
    });
    match unwritten {
        Some(error) => session::unprintable(error),
        None => session.show(followed?, |steps| {
            if steps.steps.is_empty() {
                describe::steps(steps)
            } else {
                describe::steps_footer(steps)
            }
        }),
    }
}

fn whole_session(session: &mut Session, read: &ReadSteps) -> Result<Status> {
    let named = session.call(read)?;
    let listed =
        named.thread.map(|thread| session.call(&ListTurns(thread.to_string()))).transpose()?;
    let (mut turns, mut lines) = (Vec::new(), String::new());
    for turn in listed
        .into_iter()
        .flat_map(|it| it.turns)
        .filter(|it| Some(&it.bedo) == named.bedo.as_ref())
    {
        let id = turn.folded.summary.task;
        let steps = session.call(&ReadSteps { id: id.to_string(), follow: false })?;
        lines += &format!(
            "{}  {} [task {}]\n{}\n",
            text::local(turn.started),
            turn.bedo,
            id.short(),
            describe::steps(&steps)
        );
        turns.push(steps);
    }
    session.show(json!({ "turns": turns }), |_| {
        if lines.is_empty() { describe::steps(&named) } else { lines }
    })
}
