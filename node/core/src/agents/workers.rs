//! Registering agents, and the workers in tmux panes.

use std::sync::Arc;

use bedo_api::{
    Code, Error, Period, Result, bedos::Bedo, config::agents::terminal_command, inbox::*,
};
use bedo_proto::{BedoRef, Name, TaskId, task::command_line};
use bedo_sys::host;

use super::{
    inbox::{
        INBOX, letters,
        registry::{self, Agent, Process, Worker},
        wake::{self, Bells},
    },
    ops::bedos::{dismiss, own_bedo},
    speech::{self, Speech},
    worker_gate,
    worker_sandbox::Guard,
};
use crate::{
    access::Caller,
    agents,
    engine::Tx,
    fleet::profile::within_profile,
    node::{
        Node, Runtime,
        operation::{Items, Transact, Wait, register},
    },
    sandbox::LEVEL_VARIABLE,
    tasks::{Task, record, shorten},
    threads,
    tmux::{Pane, Program},
};

const WRAP_UP: &str = "Your pane is about to be closed. Start nothing new: save your work, reply to \
    or fail your other tasks, and release your reservations. Then reply to this task with where \
    things stand.";

fn first_prompt(id: &Name) -> String {
    format!(
        "You are @{id}, a worker in a Bedo Mesh fleet. Report that you are ready, with the tool \
         bedos_register or by running `bedo ready`, and end your turn. You are told when work \
         arrives: see `bedo inbox`, take a task with `bedo task start ID`, read it with \
         `bedo task receive ID`, and answer it with `bedo task reply ID TEXT`."
    )
}

fn registered_agent(node: &Node, tx: &Tx, id: &Name) -> Result<Bedo> {
    own_bedo(node, tx, &agents::Bedo::require(tx.db, id)?)
}

/// Loads an agent that `caller` may manage. A person may manage every agent on the machine. An
/// agent may manage itself and the workers that it spawned.
fn managed_agent(tx: &Tx, caller: &Caller, id: &Name) -> Result<Agent> {
    let (agent, own) = (Agent::require(tx.db, id)?, caller.cause().bedo.as_ref());
    let is_owner = agent.worker.as_ref().is_some_and(|worker| worker.owner.as_ref() == own);
    if !caller.is_operator() && own != Some(id) && !(is_owner && own.is_some()) {
        let message = format!("@{id} is neither the caller nor one of its workers");
        return Err(Error::new(Code::AgentForbidden, message, "ask a person to do it"));
    }
    Ok(agent)
}

fn managed_worker(tx: &Tx, caller: &Caller, id: &Name) -> Result<(Agent, Worker)> {
    let agent = managed_agent(tx, caller, id)?;
    let worker = agent.worker.clone().ok_or_else(|| {
        Error::new(
            Code::WrongState,
            format!("`spawn` did not open the pane of @{id}, so it is not closed from here"),
            format!("take it off the board with `bedo unregister {id}`"),
        )
    })?;
    Ok((agent, worker))
}

/// Puts something that `caller` did here in the audit log.
fn audit_worker(
    node: &Node,
    tx: &mut Tx,
    caller: &Caller,
    what: &str,
    error: Option<&Error>,
) -> Result<()> {
    record(tx, &node.fleet, caller.cause().clone(), what, error)
}

register!(Wait for Register);
impl Wait for Register {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, _: Items<()>) -> Result<Bedo> {
        let Register { id, job, pane, process } = self;
        let process = process
            .and_then(|named| caller.process_named(named))
            .map(|identity| Process { uses_tools: caller.is_tool_of(&identity), identity });
        let asker = caller.clone();
        let check = move |node: &mut Node, tx: &mut Tx| {
            if asker.sandbox().is_confined() {
                let message = "confined work cannot register an agent or reach tmux";
                return Err(Error::new(Code::AgentForbidden, message, "ask a person to do it"));
            }
            if asker.turn().is_some() {
                let message = "the node runs this agent, so it is on the board already";
                return Err(Error::new(Code::AgentForbidden, message, "see `bedo bedos`"));
            }
            node.fleet.own(tx.now).map(drop)
        };
        runtime.engine.run(check).await?;
        let pane = match pane {
            Some(Tmux { socket, target: Some(target) }) => {
                Some(Pane::mark(&socket, &target).await?)
            }
            _ => None,
        };
        let register = move |node: &mut Node, tx: &mut Tx| {
            let place = pane.as_ref().map(|pane| format!(" in pane {}", pane.id));
            within_profile(node, tx, |tx| registry::register(tx, &id, job, pane, process))?;
            node.bells.reset(&id);
            audit_worker(
                node,
                tx,
                &caller,
                &format!("register @{id}{}", place.unwrap_or_default()),
                None,
            )?;
            registered_agent(node, tx, &id)
        };
        let bedo = runtime.engine.run(register).await?;
        runtime.spread(1).await;
        Ok(bedo)
    }
}

register!(Transact for Unregister);
impl Transact for Unregister {
    const SPREAD: usize = 1;

    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Bedo> {
        if managed_agent(tx, caller, &self.0)?.worker.is_some() && !caller.is_operator() {
            let message = format!("@{} is a worker, whose pane would run on", self.0);
            return Err(Error::new(Code::AgentForbidden, message, "despawn it instead"));
        }
        audit_worker(node, tx, caller, &format!("unregister @{}", self.0), None)?;
        dismiss(node, tx, &self.0)
    }
}

register!(Transact for FindRegistered);
impl Transact for FindRegistered {
    fn run(self, _: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Option<Name>> {
        let agent = Agent::in_process(tx.db, &self.process)?;
        Ok(agent.filter(|agent| agent.uses_tools() || !self.surely_agent).map(|agent| agent.id))
    }
}

fn worker_argv(spawn: &Spawn) -> Result<Vec<String>> {
    let argv = match (&spawn.program[..], &spawn.harness) {
        ([_, ..], _) => spawn.program.clone(),
        ([], Some(name)) => terminal_command(
            name,
            spawn.model.as_deref(),
            spawn.profile.as_deref(),
            first_prompt(&spawn.id),
        )?,
        ([], None) => {
            let hint = "name one with --harness, or a program after two dashes";
            return Err(Error::new(Code::Usage, "the worker has no harness", hint));
        }
    };
    if !host::is_on(spawn.path.as_ref(), &argv[0]) {
        let message = format!("there is no program `{}` on your PATH", argv[0]);
        return Err(Error::new(Code::NotFound, message, "install it, and log in to it"));
    }
    Ok(argv)
}

register!(Transact for Spawn);
impl Transact for Spawn {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Name> {
        node.fleet.own(tx.now)?;
        if !caller.is_operator() && !self.program.is_empty() {
            let message = "only a person chooses the program of a worker";
            return Err(Error::new(Code::AgentForbidden, message, "name a harness instead"));
        }
        worker_argv(&self)?;
        if self.here && self.tmux.target.is_none() {
            return Err(Error::new(
                Code::Usage,
                "--here splits the tmux window that the command runs in, and it runs in none",
                "run it in tmux, or leave out --here",
            ));
        }
        let harness = self.harness.as_ref().map_or("program", Name::as_str);
        let model = self.model.as_ref().map(|model| format!(" {model}")).unwrap_or_default();
        let (id, job) = (self.id.clone(), self.job.clone());
        let harness = shorten(&format!("{harness}{model}"), 128);
        let worker = Worker {
            guard: Guard::choose(node, tx, caller)?,
            owner: caller.cause().bedo.clone(),
            gate: worker_gate::raise(node, tx, caller, &self, &harness)?,
            harness,
            launch: Some(self),
            wrap_up: None,
            despawn_at: None,
            evicted: None,
            is_mourned: false,
        };
        within_profile(node, tx, |tx| registry::hire(tx, &id, job, worker)).map(|()| id)
    }
}

register!(Wait for OpenPane);
impl Wait for OpenPane {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, _: Items<()>) -> Result<Bedo> {
        let (asker, id) = (caller.clone(), self.0.clone());
        let look = move |node: &mut Node, tx: &mut Tx| {
            Ok((managed_worker(tx, &asker, &id)?.1.gate, registered_agent(node, tx, &id)?))
        };
        let (gate, starting) = runtime.engine.run(look).await?;
        // Spawned, so that a caller who disconnects cannot leave a pane open but unrecorded.
        let opening = tokio::spawn(async move {
            if let Some(gate) = gate
                && !worker_gate::is_passed(&runtime, gate).await?
            {
                return runtime.engine.run(move |node, tx| dismiss(node, tx, &self.0)).await;
            }
            open_pane(runtime, caller, self.0, gate).await
        });
        if gate.is_some() { Ok(starting) } else { opening.await.map_err(Error::internal)? }
    }
}

/// `passed` is the gate that was approved. The id may have gone to another worker since.
async fn open_pane(
    runtime: Arc<Runtime>,
    caller: Caller,
    id: Name,
    passed: Option<TaskId>,
) -> Result<Bedo> {
    let (asker, name) = (caller.clone(), id.clone());
    let begin = move |node: &mut Node, tx: &mut Tx| {
        let (agent, mut worker) = managed_worker(tx, &asker, &name)?;
        let launch = worker.launch.take_if(|_| worker.gate == passed);
        let (guard, sandbox) = (worker.guard, worker.guard.sandbox(&node.home, tx.config, &name));
        Agent { worker: Some(worker), ..agent }.save(tx).map(|()| (launch, guard, sandbox))
    };
    let (Some(spawn), guard, sandbox) = runtime.engine.run(begin).await? else {
        return runtime.engine.run(move |node, tx| registered_agent(node, tx, &id)).await;
    };
    let home = runtime.home.path().to_string_lossy().into_owned();
    let open = async {
        let env = vec![
            ("BEDO_AS", id.to_string()),
            ("BEDO_HOME", home),
            ("PATH", spawn.path.clone()),
            (LEVEL_VARIABLE, sandbox.isolation().level().to_string()),
        ];
        let argv = worker_argv(&spawn)?;
        let program = Program {
            title: id.to_string(),
            name: argv[0].clone(),
            argv: guard.wrap(&runtime, &sandbox, &id, argv)?,
            env,
            cwd: spawn.cwd.clone(),
            splits: spawn.here,
        };
        Pane::open(&spawn.tmux, program).await
    };
    let opened = open.await;
    let note = move |node: &mut Node, tx: &mut Tx| {
        let runs = spawn.harness.filter(|_| spawn.program.is_empty());
        let runs = runs.map_or_else(|| command_line(&spawn.program), |name| name.to_string());
        let place = opened.as_ref().map(|pane| format!(" in pane {}", pane.id)).unwrap_or_default();
        audit_worker(
            node,
            tx,
            &caller,
            &format!("spawn @{id}{place}: {runs}"),
            opened.as_ref().err(),
        )?;
        match opened {
            Ok(pane) => {
                Agent { pane: Some(pane), ..Agent::require(tx.db, &id)? }.save(tx)?;
                registered_agent(node, tx, &id).map(Ok)
            }
            Err(error) => dismiss(node, tx, &id).map(|_| Err(error)),
        }
    };
    let bedo = runtime.engine.run(note).await?;
    runtime.spread(1).await;
    bedo
}

register!(Wait for AwaitReady);
impl Wait for AwaitReady {
    async fn run(self, runtime: Arc<Runtime>, _: Caller, _: Items<()>) -> Result<Bedo> {
        let AwaitReady { id, timeout } = self;
        let interests = [INBOX.of(&id)];
        let late = format!("@{id} was not ready within {}", timeout.unwrap_or(Period::ZERO));
        let look = move |node: &mut Node, tx: &mut Tx| {
            let agent = Agent::require(tx.db, &id)?;
            if !agent.is_ready && agent.has_ended() {
                let hint = format!("run its program to see why, and `bedo despawn {id}`");
                let message = format!("@{id} ended before it was ready");
                return Err(Error::new(Code::TmuxFailed, message, hint));
            }
            agent.is_ready.then(|| registered_agent(node, tx, &id)).transpose()
        };
        let hint = "look at its pane, where it may wait for an answer; work for it waits meanwhile";
        runtime
            .until(interests, timeout, look)
            .await?
            .ok_or_else(|| Error::new(Code::Timeout, late, hint))
    }
}

register!(Transact for Ready);
impl Transact for Ready {
    const SPREAD: usize = 1;

    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Bedo> {
        let id = caller.acting(tx)?;
        let agent = Agent::require(tx.db, &id)?;
        if !agent.is_ready {
            Agent { is_ready: true, ..agent }.save(tx)?;
            audit_worker(node, tx, caller, &format!("@{id} is ready"), None)?;
        }
        registered_agent(node, tx, &id)
    }
}

register!(Transact for AskToWrapUp);
impl Transact for AskToWrapUp {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<TaskId> {
        let (agent, worker) = managed_worker(tx, caller, &self.0)?;
        let earlier = worker.wrap_up.map(|id| Task::load(tx.db, id)).transpose()?.flatten();
        if let Some(task) = earlier.filter(|task| !task.state().has_ended()) {
            return Ok(task.id);
        }
        audit_worker(node, tx, caller, &format!("evict @{}", self.0), None)?;
        let (Node { fleet, threads, .. }, from) = (&mut *node, caller.cause().bedo.as_ref());
        let to = BedoRef { machine: fleet.me, id: self.0 };
        let mut thread = letters::thread(tx, fleet, threads, from, &to)?;
        let messages = vec![(threads::text(WRAP_UP)?, [to].into())];
        let speech = Speech { cause: caller.cause().clone(), messages, ..Speech::default() };
        let task = speech::speak(tx, fleet, threads, &mut thread, speech)?[0].1[0];
        Agent { worker: Some(Worker { wrap_up: Some(task), ..worker }), ..agent }.save(tx)?;
        caller.expect_report(node, tx, task).map(|()| task)
    }
}

register!(Transact for DespawnAfter);
impl Transact for DespawnAfter {
    fn run(self, _: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<()> {
        let (agent, worker) = managed_worker(tx, caller, &self.id)?;
        // A repeated request never extends the deadline.
        let earlier = worker.despawn_at.map(|at| tx.clock.corrected(at, worker.evicted));
        let despawn_at = earlier.into_iter().chain([tx.now + self.timeout.0]).min();
        let evicted = Some(tx.clock.moment());
        Agent { worker: Some(Worker { despawn_at, evicted, ..worker }), ..agent }.save(tx)
    }
}

pub async fn end_eviction(runtime: Arc<Runtime>, id: Name) {
    if let Err(error) = despawn(runtime, Caller::Operator, id.clone()).await {
        tracing::warn!(%error, bedo = %id, "cannot despawn a worker that was evicted");
    }
}

register!(Wait for Despawn);
impl Wait for Despawn {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, _: Items<()>) -> Result<Despawned> {
        // Spawned, because a worker that despawns itself disconnects before this finishes.
        tokio::spawn(despawn(runtime, caller, self.0)).await.map_err(Error::internal)?
    }
}

async fn despawn(runtime: Arc<Runtime>, caller: Caller, id: Name) -> Result<Despawned> {
    let (asker, name) = (caller.clone(), id.clone());
    let (agent, worker) =
        runtime.engine.run(move |_, tx| managed_worker(tx, &asker, &name)).await?;
    let closed = match &agent.pane {
        Some(pane) => pane.close().await,
        None if worker.launch.is_some() => Ok(false),
        None => Err(Error::new(
            Code::TmuxFailed,
            format!("the pane of @{id} is still being opened, or the node stopped meanwhile"),
            "try again; or close its window yourself, and run `bedo unregister`",
        )),
    };
    let note = move |node: &mut Node, tx: &mut Tx| {
        let outcome = match (&closed, agent.pane) {
            (Ok(true), Some(pane)) => format!(": closed pane {}", pane.id),
            (Ok(_), _) => ": it had ended, and no pane was touched".to_owned(),
            (Err(_), _) => String::new(),
        };
        audit_worker(node, tx, &caller, &format!("despawn @{id}{outcome}"), closed.as_ref().err())?;
        match closed {
            Ok(closed) => Ok(Ok(Despawned { bedo: dismiss(node, tx, &id)?, closed })),
            Err(error) => Ok(Err(error)),
        }
    };
    let despawned = runtime.engine.run(note).await?;
    runtime.spread(1).await;
    despawned
}

/// Types the wake-up line into an agent's pane, if the pane shows an empty input line.
pub async fn ring(runtime: Arc<Runtime>, id: Name) -> Result<()> {
    let name = id.clone();
    let typed = match runtime.engine.run(move |_, tx| Bells::target(tx.db, &name)).await? {
        None => None,
        Some((pane, through)) => match pane.nudge(&wake::line(&id)).await {
            Ok(is_typed) => is_typed.then_some(through),
            // The pane's process has ended, so retrying is pointless.
            Err(_) if pane.has_ended() => Some(through),
            Err(error) => {
                tracing::warn!(%error, bedo = %id, "cannot wake an agent; its inbox keeps everything");
                return Ok(());
            }
        },
    };
    runtime.engine.run(move |node, tx| node.bells.rang(tx, &id, typed)).await
}
