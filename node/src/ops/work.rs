//! Starting the runs that are ready, and taking in their exits.

use std::collections::BTreeSet;

use bedo_proto::{
    Name, Nonce, TaskId,
    task::{Command, Manage, State, Work},
};
use serde_json::Value;

use super::Node;
use crate::{
    api::{Code, Error, Result, tasks::TaskKind},
    bedos::{self, turn},
    config::Home,
    engine::{Effect, Tx},
    fleet::Fleet,
    harness::{Exit, Launch},
    tasks::{self, Run, executor, fault},
};

enum Prepared {
    Process(Launch),
    Manage(Manage),
}

impl Node {
    pub(super) fn start_ready_runs(&mut self, tx: &mut Tx) -> Result<()> {
        let ready = tasks::ready(tx, &self.fleet, &mut self.threads)?;
        if ready.is_empty() || self.fleet.is_twinned(self.fleet.me, tx.now) {
            return Ok(());
        }
        let running = Run::running(tx.db)?;
        let mut free = (tx.config.tasks.max_running.get() as usize).saturating_sub(running.len());
        let mut busy: BTreeSet<Name> = running.into_iter().filter_map(|run| run.bedo).collect();
        for mut run in ready {
            if run.kind != TaskKind::Configure
                && (free == 0 || run.bedo.as_ref().is_some_and(|bedo| busy.contains(bedo)))
            {
                continue;
            }
            let (home, fleet) = (&self.home, &self.fleet);
            match tasks::begin(tx, fleet, &mut run, |tx, run, work| {
                prepare(tx, home, fleet, run, work)
            })? {
                Some(Prepared::Process(launch)) => {
                    free -= 1;
                    busy.extend(run.bedo);
                    tx.effect(Effect::Start(launch));
                }
                Some(Prepared::Manage(action)) => match self.manage(tx, action) {
                    Ok(result) => {
                        run.progress.answer = Some(result.to_string());
                        run.end(tx, &self.fleet, State::Completed, None)?;
                    }
                    Err(error) if error.is_failure() => return Err(error),
                    Err(Error { code, message, hint }) => {
                        let code = serde_json::to_value(code)?;
                        let why =
                            fault(code.as_str().unwrap_or_default(), format!("{message}; {hint}"));
                        run.end(tx, &self.fleet, State::Failed, Some(why))?;
                    }
                },
                None => {}
            }
        }
        Ok(())
    }

    fn manage(&mut self, tx: &mut Tx, action: Manage) -> Result<Value> {
        Ok(match action {
            Manage::ShowConfig => self.settings(tx)?,
            Manage::SetConfig { key, .. } if key.to_lowercase().starts_with("rights") => {
                let message = "what others may do on a machine is set only on that machine";
                return Err(Error::new(Code::Forbidden, message, "run `bedo config set` there"));
            }
            Manage::SetConfig { key, value } => {
                serde_json::to_value(self.set_config(tx, &key, value.as_deref())?)?
            }
            Manage::Recruit(recruit) => {
                let bedo = bedos::recruit(tx, recruit)?;
                serde_json::to_value(self.own_bedo(tx, &bedo)?)?
            }
            Manage::Retire(id) => {
                let bedo = bedos::retire(tx, &id)?;
                serde_json::to_value(self.own_bedo(tx, &bedo)?)?
            }
        })
    }

    pub fn exited(&mut self, tx: &mut Tx, task: TaskId, exit: &Exit) -> Result<()> {
        let Some(mut run) = Run::load(tx.db, task)?.filter(|run| run.state() == State::Running)
        else {
            return Ok(());
        };
        let mut end = executor::judge_exit(&mut run, exit);
        if run.bedo.is_some() {
            end = turn::conclude(tx, &self.fleet, &mut self.threads, &mut run, exit, end)?;
        }
        run.end(tx, &self.fleet, end.0, end.1)
    }

    /// Starts nothing more, and tells what runs to stop. Says whether all of it has.
    pub fn wind_down(&mut self, tx: &mut Tx) -> Result<bool> {
        self.serving = false;
        self.fleet.note_online(tx)?;
        let why = format!(
            "the node on {} was stopped while it ran",
            self.fleet.names().machine(self.fleet.me)
        );
        let mut running = Run::running(tx.db)?;
        for run in &mut running {
            executor::stop(tx, &self.fleet, run, State::Failed, fault(fault::NODE_STOPPED, &why))?;
        }
        Ok(running.is_empty())
    }
}

fn prepare(
    tx: &mut Tx,
    home: &Home,
    fleet: &Fleet,
    run: &mut Run,
    work: Work,
) -> Result<Result<Prepared, String>> {
    let (mut launch, project, cwd) = match work {
        Work::Manage(action) => return Ok(Ok(Prepared::Manage(action))),
        Work::Command(Command { argv, project, cwd, env, stdin }) => {
            let stdin = stdin.unwrap_or_default().into_vec();
            (Launch { argv, env, stdin, ..Launch::default() }, project, cwd)
        }
        Work::Turn(turn) => match turn::launch(tx, fleet, turn)? {
            Ok((launch, project)) => (launch, project, None),
            Err(lack) => return Ok(Err(lack)),
        },
    };
    let base = match project.map(|name| tx.config.project_dir(home, &name).ok_or(name)).transpose()
    {
        Ok(base) => base,
        Err(name) => return Ok(Err(format!("has no project `{name}`"))),
    };
    launch.cwd = match cwd {
        Some(cwd) => Some(crate::config::resolve_dir(
            &base.or_else(std::env::home_dir).unwrap_or_default(),
            cwd.as_ref(),
        )),
        None => base,
    };
    launch.session = format!("{}.{}.{}", fleet.me.short(), run.id, Nonce(tx.random()));
    launch.env.push(("BEDO_TASK".to_owned(), run.id.to_string()));
    launch.env.push(("BEDO_MACHINE".to_owned(), fleet.names().machine(fleet.me)));
    run.session = Some(launch.session.clone());
    let output_limit = u64::from(tx.config.tasks.output_mb.get()) << 20;
    Ok(Ok(Prepared::Process(Launch { task: run.id, live: run.live, output_limit, ..launch })))
}
