//! Starting the runs that are ready, and taking in what they say and how they end.

use std::collections::VecDeque;

use bedo_proto::{
    BedoRef, Digest, Name, TaskId, cbor,
    code::{Proposal, Returns},
    task::{Command, Manage, State, Turn, Work},
};

use super::Node;
use crate::{
    api::{Error, Result, tasks::TaskKind, threads::MAX_TEXT},
    bedos::{
        harnesses, reports,
        turn::{self, Plan},
        unprompted,
    },
    config::resolve_dir,
    engine::{Effect, Errand, Topic, Tx},
    git::{self, store::Site, tidy},
    harness::{Exit, Launch, Progress, Unprompted},
    inbox, sys,
    tasks::{self, Run, custody, executor, fault, permission},
    threads::{messages, replies},
};

impl Node {
    pub(super) fn start_ready_runs(&mut self, tx: &mut Tx) -> Result<()> {
        let (started, ready) = tasks::ready(tx, &self.fleet, &mut self.threads)?;
        let (mut running, lingering): (Vec<Run>, Vec<Run>) =
            started.into_iter().partition(Run::is_live);
        for run in &lingering {
            if run.is_by_hand && run.stopping.is_some() {
                tx.effect(Effect::Errand(run.id, Errand::Salvage));
            }
            if let Some((state, why)) = run.lingering.clone()
                && !reports::are_awaited(tx.db, run)?
            {
                executor::finish(tx, &self.fleet, run.clone(), state, why)?;
            }
        }
        if self.fleet.is_twinned(self.fleet.me, tx.now) {
            return Ok(());
        }
        let mut ready = VecDeque::from(ready);
        while let Some(mut run) = ready.pop_front() {
            if run.luggage.repo.is_some() && !run.has_code {
                if custody::can_fetch(tx.db, &self.fleet, run.asker, run.id)? {
                    tx.effect(Effect::Errand(run.id, Errand::FetchCode));
                }
                continue;
            }
            if self.leave_in_inbox(tx, &mut run)? {
                continue;
            }
            let is_full = running.len() >= self.max_running(tx.config) as usize;
            let is_busy = run.bedo.as_ref().zip(run.thread).is_some_and(|(bedo, thread)| {
                running.iter().any(|other| other.occupies(bedo, thread))
            });
            if run.kind != TaskKind::Configure && (is_full || is_busy) {
                continue;
            }
            self.assign_worktree(&mut run, running.iter().chain(&lingering));
            if let Some(handoff) = Self::sent_checkout(tx, &run)? {
                run.folder = handoff.folder;
            }
            match tasks::confirm(tx, &self.fleet, &mut run)? {
                Some(Work::Git(proposal)) => self.start_proposal(tx, &mut run, &proposal)?,
                Some(Work::Command(command)) => self.start_command(tx, &mut run, command)?,
                Some(Work::Turn(turn)) => {
                    let riders = self.gather(tx, &run, &mut ready)?;
                    self.start_turn(tx, &mut run, turn, riders)?;
                }
                Some(Work::Manage(action @ Manage::StopTurns(..))) => {
                    self.manage(tx, &mut run, action)?;
                    // It may have ended turns that are still in line here.
                    let open = Run::open(tx.db)?;
                    ready.retain(|run| open.iter().any(|open| open.id == run.id));
                }
                Some(Work::Manage(action)) => self.manage(tx, &mut run, action)?,
                None => {}
            }
            running.extend(Some(run).filter(Run::is_live));
        }
        Ok(())
    }

    /// The lowest that none of `others` has, since its build caches are the likeliest to be warm.
    pub(super) fn assign_worktree<'a>(&self, run: &mut Run, others: impl Iterator<Item = &'a Run>) {
        let Some(store) = self.store(run) else { return };
        let shares_store = |other: &&Run| self.store(other).is_some_and(|its| its.dir == store.dir);
        let taken: Vec<u32> =
            others.filter(shares_store).filter_map(|other| other.worktree).collect();
        // An agent in a terminal cannot be made to leave a folder, so no other work ever gets its own.
        let own = |bedo: &Name| {
            let [a, b, c, ..] = Digest::derive("worktree", &[bedo.as_str().as_bytes()]).0;
            u32::from_be_bytes([a | 0x80, b, c, 0])
        };
        let first = run.bedo.as_ref().filter(|_| run.is_by_hand).map_or(0, own);
        run.worktree = (first..u32::MAX).find(|number| !taken.contains(number));
        run.folder = run.worktree.map(|number| store.folder(number));
    }

    fn start_command(&mut self, tx: &mut Tx, run: &mut Run, command: Command) -> Result<()> {
        let Command { argv, project, cwd, env, stdin, answers, .. } = command;
        let base = match project
            .map(|name| tx.config.project_dir(&self.home, &name).ok_or(name))
            .transpose()
        {
            Ok(base) => run.folder.clone().or(base),
            Err(name) => {
                return executor::decline(
                    tx,
                    &self.fleet,
                    run,
                    &format!("has no project `{name}`"),
                );
            }
        };
        let cwd = match cwd {
            Some(cwd) => Some(resolve_dir(
                &base.or_else(std::env::home_dir).unwrap_or_default(),
                cwd.as_ref(),
            )),
            None => base,
        };
        self.launch(
            tx,
            run,
            Launch {
                argv,
                env,
                cwd,
                answers,
                stdin: stdin.unwrap_or_default().into_vec(),
                ..Launch::default()
            },
        )
    }

    fn start_proposal(&mut self, tx: &mut Tx, run: &mut Run, proposal: &Proposal) -> Result<()> {
        let argv = vec![
            sys::process::own_program().map_err(Error::internal)?.to_string_lossy().into_owned(),
            git::commit::SUBCOMMAND.to_owned(),
        ];
        // So that a pre-commit check knows whose reservations these are.
        let env = run.cause.bedo.iter().map(|id| ("BEDO_AS".to_owned(), id.to_string())).collect();
        self.launch(
            tx,
            run,
            Launch { argv, env, stdin: cbor::encode(proposal), answers: true, ..Launch::default() },
        )
    }

    /// The handoff in whose checkout a report's turn goes on.
    fn sent_checkout(tx: &Tx, run: &Run) -> Result<Option<Run>> {
        if run.kind != TaskKind::Report {
            return Ok(None);
        }
        Ok(run.lingerers(tx.db)?.into_iter().rfind(|handoff| handoff.worktree.is_some()))
    }

    pub(super) fn site(&self, tx: &Tx, run: &mut Run) -> Site {
        let (here, is_scratch) = (self.fleet.names().machine(self.fleet.me), run.folder.is_none());
        let folder =
            run.folder.get_or_insert_with(|| self.home.work().join(run.id.to_string())).clone();
        Site {
            task: run.id,
            is_ready: false,
            worktree: self.store(run).zip(run.worktree),
            folder,
            is_scratch,
            artifacts: run.luggage.artifacts.clone(),
            title: format!("Changes from task {} on {here}", run.id.short()),
            parcels: tidy::outgoing(&self.home, run.id),
            notes: tidy::incoming(&self.home, run.id),
            limit: tx.config.code.limit(),
        }
    }

    /// Takes from `ready` the other messages to the same Bedo in the same thread, so that all that
    /// came during one turn makes one next turn.
    fn gather(
        &mut self,
        tx: &mut Tx,
        lead: &Run,
        ready: &mut VecDeque<Run>,
    ) -> Result<Vec<(Run, Turn)>> {
        let (mut riders, mut size) = (Vec::new(), 0);
        for mut run in std::mem::take(ready) {
            let fits = [lead.kind, run.kind] == [TaskKind::Turn; 2]
                && (&run.bedo, run.thread) == (&lead.bedo, lead.thread);
            if !fits || size > MAX_TEXT {
                ready.push_back(run);
            } else if let Some(Work::Turn(turn)) = tasks::confirm(tx, &self.fleet, &mut run)? {
                size += messages::get(tx.db, turn.message)?
                    .as_ref()
                    .and_then(|message| message.text())
                    .map_or(0, str::len);
                riders.push((run, turn));
            }
        }
        Ok(riders)
    }

    fn start_turn(
        &mut self,
        tx: &mut Tx,
        run: &mut Run,
        turn: Turn,
        riders: Vec<(Run, Turn)>,
    ) -> Result<()> {
        let (mut riders, mut turns): (Vec<Run>, Vec<Turn>) = riders.into_iter().unzip();
        turns.insert(0, turn);
        let plan = match turn::plan(tx, &self.fleet, &self.home, run, &turns, &self.skills)? {
            Ok(plan) => plan,
            Err(lack) => {
                riders.iter_mut().for_each(|rider| rider.progress.joined = Some(run.id));
                return std::iter::once(run)
                    .chain(&mut riders)
                    .try_for_each(|run| executor::decline(tx, &self.fleet, run, &lack));
            }
        };
        riders.iter_mut().try_for_each(|rider| run.carry(tx, &self.fleet, rider))?;
        for (id, turn) in [run.id].into_iter().chain(riders.iter().map(|it| it.id)).zip(&turns) {
            inbox::note_turn(tx, &self.fleet, &mut self.threads, id, turn)?;
        }
        match plan {
            Plan::Launch(launch) => self.launch(tx, run, *launch),
            Plan::Excuse(answer) => {
                run.enter(tx, &self.fleet, State::Running)?;
                self.exited(tx, run.id, &Exit { status: Some(Ok(0)), answer, ..Exit::default() })
            }
        }
    }

    fn launch(&mut self, tx: &mut Tx, run: &mut Run, mut launch: Launch) -> Result<()> {
        // An agent's process outlasts its turn, and keeps the token of its session.
        if launch.agent.is_none() {
            launch.session = tasks::session_token(tx, &self.fleet);
            launch.env.push(("BEDO_TASK".to_owned(), run.id.to_string()));
        }
        launch.env.push(("BEDO_MACHINE".to_owned(), self.fleet.names().machine(self.fleet.me)));
        run.folder = launch.cwd.clone().or(run.folder.take());
        let site = match Self::sent_checkout(tx, run)? {
            Some(mut handoff) => Some(Site { is_ready: true, ..self.site(tx, &mut handoff) }),
            None => (!run.luggage.is_empty()).then(|| self.site(tx, run)),
        };
        launch.cwd = site.as_ref().map(|site| site.folder.clone()).or(launch.cwd);
        run.session = Some(launch.session.clone());
        run.enter(tx, &self.fleet, State::Running)?;
        let output_limit = u64::from(tx.config.tasks.output_mb.get()) << 20;
        tx.effect(Effect::Start(
            Launch { task: run.id, live: run.live, output_limit, ..launch }.into(),
            site.map(Box::new),
        ));
        Ok(())
    }

    /// Notes what a run that is about to end has for its asker.
    pub fn packed(&mut self, tx: &mut Tx, task: TaskId, returns: Returns) -> Result<()> {
        let Some(mut run) = Run::load(tx.db, task)?.filter(|run| !run.state().has_ended()) else {
            return Ok(());
        };
        run.progress.returns = Some(returns).filter(|returns| *returns != Returns::default());
        run.save(tx)
    }

    pub fn progressed(&mut self, tx: &mut Tx, task: TaskId, progress: Progress) -> Result<()> {
        let Some(mut run) = Run::load(tx.db, task)?.filter(Run::is_live) else { return Ok(()) };
        match (progress, run.bedo.clone().zip(run.thread)) {
            (Progress::Said(text), Some((id, thread))) => replies::pass_on(
                tx,
                &self.fleet,
                &mut self.threads,
                thread,
                task,
                BedoRef { machine: self.fleet.me, id },
                text,
            ),
            (Progress::Said(_), None) => Ok(()),
            (Progress::Greeted { harness, version }, _) => {
                harnesses::note_version(tx.db, &harness, version)
            }
            (Progress::Opened(id), _) => turn::opened(tx, &run, id),
            (Progress::Asks(act, what), _) => {
                permission::ask(tx, &self.fleet, &mut self.threads, &mut run, act, what)
            }
        }
    }

    pub fn follow_agent(&mut self, tx: &mut Tx, agent: &Unprompted) -> Result<()> {
        unprompted::ask_for_turn(tx, &self.fleet, &mut self.threads, agent)
    }

    pub fn exited(&mut self, tx: &mut Tx, task: TaskId, exit: &Exit) -> Result<()> {
        let Some(mut run) = Run::load(tx.db, task)?.filter(Run::is_live) else { return Ok(()) };
        let end = executor::judge_exit(&mut run, exit);
        let (state, why) = turn::conclude(tx, &self.fleet, &mut self.threads, &mut run, exit, end)?;
        for mut handoff in run.lingerers(tx.db)? {
            handoff.progress.answer = run
                .progress
                .answer
                .clone()
                .filter(|answer| !answer.is_empty())
                .or(handoff.progress.answer);
            handoff.lingering = Some((state, why.clone()));
            handoff.save(tx)?;
        }
        // Its answer so far may be only that the real work has begun.
        if (run.kind, run.state(), state) == (TaskKind::Handoff, State::Running, State::Completed)
            && reports::are_awaited(tx.db, &run)?
        {
            (run.lingering, run.session) = (Some((state, why)), None);
            [Topic::Runs, Topic::Profile].into_iter().for_each(|topic| tx.touch(topic));
            return run.save(tx);
        }
        executor::finish(tx, &self.fleet, run, state, why)
    }

    /// Starts nothing more, and tells what runs to stop. Says whether all of it has, and whether
    /// the keepers have the parcels that others wait for.
    pub fn wind_down(&mut self, tx: &mut Tx) -> Result<bool> {
        self.serving = false;
        self.fleet.note_online(tx)?;
        self.threads.save_confirmations(tx.db)?;
        let why = format!(
            "the node on {} was stopped while it ran",
            self.fleet.names().machine(self.fleet.me)
        );
        let mut running = Run::running(tx.db)?;
        for run in &mut running {
            executor::stop(tx, &self.fleet, run, State::Failed, fault(fault::NODE_STOPPED, &why))?;
        }
        let leaves_parcels = !self.unconsigned(tx)?.is_empty();
        Ok(running.is_empty() && !leaves_parcels)
    }
}
