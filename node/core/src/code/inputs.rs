//! Fitting a task's inputs to the machine that gets it. A default is left out for a release that
//! lacks it, and a flag keeps the task away from such a machine.

use bedo_api::Result;
use bedo_proto::{
    MachineId, Time,
    code::Inputs,
    presence::{Feature, Selector},
    task::{Command, Turn, Work},
};

use crate::{
    fleet::Fleet,
    git::source::{HistoryWish, Source, TAGS_STAY_BEHIND},
    tasks::Task,
};

/// Keeps `selector` to the machines that can take what was asked to go with `source`.
pub fn narrow(
    fleet: &Fleet,
    selector: &mut Selector,
    source: Option<&Source>,
    now: Time,
) -> Result<()> {
    match source {
        Some(source) if source.wish == HistoryWish::Required => {
            fleet.narrow(selector, Feature::Workspaces, "--history", now)
        }
        Some(source) if !source.snapshot.included.is_empty() => {
            fleet.narrow(selector, Feature::Workspaces, "--include", now)
        }
        _ => Ok(()),
    }
}

/// Takes out of `work` what `executor` is not to get, and notes in `task` what the user will miss.
pub fn fit(fleet: &Fleet, task: &mut Task, executor: MachineId, work: &mut Work) {
    let is_current = fleet.has_feature(executor, Feature::Workspaces);
    let bedo = task.bedo.as_ref().and_then(|id| fleet.profile(executor)?.bedo(id));
    let is_agent =
        bedo.is_some_and(|it| !it.has_inbox() && it.loadout.as_deref() != Some("program"));
    let is_own = fleet.person_of(executor) == fleet.person_of(fleet.me);
    if let Work::Turn(turn) = work
        && !is_current
    {
        turn.worktree = None;
    }
    let (Work::Turn(Turn { inputs, .. }) | Work::Command(Command { inputs, .. })) = work else {
        return;
    };
    let (Inputs { repo: Some(snapshot), keep, .. }, Some(source)) = (inputs, &task.files.source)
    else {
        return;
    };
    let mut omitted = Vec::new();
    if keep.take_if(|_| !is_current).is_some() && is_agent {
        let name = fleet.names().machine(executor);
        omitted.push(format!(
            "the bedo on {name} is too old to keep the checkout, so a reply will not work in it"
        ));
    }
    let stays = !is_current || (source.wish == HistoryWish::OwnAgents && !(is_own && is_agent));
    if snapshot.history.take_if(|_| stays).is_some() && source.has_tags {
        omitted.push(TAGS_STAY_BEHIND.to_owned());
    }
    task.files.omitted = omitted;
    task.files.omits_history = stays;
}
