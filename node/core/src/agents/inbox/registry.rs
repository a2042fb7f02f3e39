//! The agents that have registered, and the workers that were spawned for them.

use std::{sync::Arc, time::Duration};

use bedo_api::{Code, Error, Result, inbox::Spawn, listing};
use bedo_proto::{
    Name, Nonce, TaskId, Time,
    presence::{BedoOrigin, BedoProfile},
    task::State,
};
use bedo_sys::identity;
use serde::{Deserialize, Serialize};

use super::{INBOX, Item, Kind};
use crate::{
    agents::{
        self,
        worker_sandbox::{CloseSockets, Guard},
    },
    engine::{Effect, FollowUp, Moment, Tx},
    fleet::{Fleet, PROFILE},
    node::{Node, Runtime},
    store::{Cbor, Db},
    tasks::{Run, executor, fault},
    tmux::Pane,
};

pub const END_EVICTIONS: FollowUp<Node> =
    FollowUp { name: "ending evictions", after: &[INBOX], run: |_, tx, _| end_evictions(tx) };

/// How exact the idle time on the board is. Each change of it goes to every machine.
const ACTIVITY_GRAIN: Duration = Duration::from_secs(10);

#[derive(Clone, Serialize, Deserialize)]
pub struct Agent {
    pub id: Name,
    pub process: Option<Process>,
    /// Other processes that registered as this Bedo with the tools, and may still be running.
    /// Their commands must not pass for the operator's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_processes: Vec<String>,
    /// The pane in which the agent is woken. For a worker, the pane that `spawn` opened.
    pub pane: Option<Pane>,
    pub worker: Option<Worker>,
    pub is_ready: bool,
    pub listener: Option<Nonce>,
    pub active: Time,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Process {
    pub identity: String,
    /// Whether the process registered through `bedo mcp`. If so it is known to be an agent, and the
    /// commands that it starts act as its Bedo.
    pub uses_tools: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Worker {
    /// The task whose card a person must approve before the pane opens.
    #[serde(default)]
    pub gate: Option<TaskId>,
    /// The Bedo that spawned it, if a person did not.
    pub owner: Option<Name>,
    pub harness: String,
    /// What to start. Cleared when the node begins to open the pane.
    pub launch: Option<Spawn>,
    pub wrap_up: Option<TaskId>,
    /// When the node closes the worker's pane, whether or not the worker has wrapped up.
    #[serde(default)]
    pub despawn_at: Option<Time>,
    /// When `despawn_at` was set, so that it can be corrected if the wall clock changes.
    pub evicted: Option<Moment>,
    /// Whether the worker's status line already says that its process has ended.
    #[serde(default)]
    pub is_mourned: bool,
    #[serde(default)]
    pub guard: Guard,
}

impl Agent {
    pub fn load(db: &Db, id: &Name) -> Result<Option<Self>> {
        db.value("SELECT agent FROM registered WHERE bedo = ?", &[id])
    }

    pub fn all(db: &Db) -> Result<Vec<Self>> {
        db.values("SELECT agent FROM registered ORDER BY bedo", &[])
    }

    pub fn in_process(db: &Db, identity: &str) -> Result<Option<Self>> {
        let is_it = |agent: &Self| agent.process.as_ref().is_some_and(|it| it.identity == identity);
        Ok(Self::all(db)?.into_iter().find(is_it))
    }

    pub fn uses_tools(&self) -> bool {
        self.process.as_ref().is_some_and(|process| process.uses_tools)
    }

    /// Whether it is a worker whose process is gone.
    pub fn has_ended(&self) -> bool {
        self.worker.is_some() && self.pane.as_ref().is_some_and(Pane::has_ended)
    }

    pub fn require(db: &Db, id: &Name) -> Result<Self> {
        Self::load(db, id)?.ok_or_else(|| {
            let known = listing(Self::all(db).unwrap_or_default().into_iter().map(|it| it.id));
            Error::new(
                Code::UnknownRecipient,
                format!("no agent is registered as `{id}` on this machine"),
                format!("those that are: {known}; `bedo register ID` adds one"),
            )
        })
    }

    pub fn save(&self, tx: &mut Tx) -> Result<()> {
        tx.db.run("REPLACE INTO registered VALUES (?, ?)", &[&self.id, &Cbor(self)])?;
        tx.touch(PROFILE);
        super::announce(tx, &self.id);
        Ok(())
    }

    fn replace_process(&mut self, new: Option<Process>) {
        let old = std::mem::replace(&mut self.process, new);
        self.former_processes.extend(old.filter(|it| it.uses_tools).map(|it| it.identity));
        let current = self.process.as_ref().map(|process| &process.identity);
        self.former_processes.retain(|it| Some(it) != current && identity::is_alive(it));
    }

    fn new(id: Name, now: Time) -> Self {
        Self {
            id,
            process: None,
            former_processes: Vec::new(),
            pane: None,
            worker: None,
            is_ready: true,
            listener: None,
            active: now,
        }
    }
}

/// Registers an agent. Registering again changes only the given fields. A restarted agent comes
/// back this way, so it is woken again for everything unread.
pub fn register(
    tx: &mut Tx,
    id: &Name,
    job: Option<String>,
    pane: Option<Pane>,
    process: Option<Process>,
) -> Result<()> {
    agents::register(tx, id, job)?;
    let mut agent = Agent::load(tx.db, id)?.unwrap_or_else(|| Agent::new(id.clone(), tx.now));
    // A worker keeps the pane that `despawn` may close.
    if agent.worker.is_none() {
        agent.pane = pane.or(agent.pane);
    }
    if let Some(mut process) = process {
        process.uses_tools |= agent.former_processes.contains(&process.identity);
        if let Some(mut earlier) = Agent::in_process(tx.db, &process.identity)? {
            process.uses_tools |= earlier.uses_tools();
            earlier.replace_process(None);
            earlier.save(tx)?;
        }
        agent.replace_process(Some(process));
    }
    tx.db.run("UPDATE inbox SET is_news = is_unread WHERE bedo = ?", &[id])?;
    Agent { is_ready: true, active: tx.now, ..agent }.save(tx)
}

/// Registers a worker before its pane opens, so that tasks can already queue for it.
pub fn hire(tx: &mut Tx, id: &Name, job: Option<String>, worker: Worker) -> Result<()> {
    if Agent::load(tx.db, id)?.is_some() {
        let hint = "choose another id, or end that one with `bedo despawn` or `bedo unregister`";
        return Err(Error::new(Code::NameTaken, format!("@{id} is registered already"), hint));
    }
    let mut workers = Agent::all(tx.db)?;
    workers.retain(|agent| agent.worker.is_some() && !agent.has_ended());
    if workers.len() >= tx.config.agents.max_workers as usize {
        let ids = listing(workers.iter().map(|agent| &agent.id));
        return Err(Error::new(
            Code::LimitReached,
            format!("this machine has as many workers as it allows: {ids}"),
            "end one with `bedo evict ID`, or raise `agents.max_workers`",
        ));
    }
    agents::register(tx, id, job)?;
    Agent { worker: Some(worker), is_ready: false, ..Agent::new(id.clone(), tx.now) }.save(tx)
}

/// Says on the board which workers have ended by themselves.
pub fn note_ends(tx: &mut Tx) -> Result<()> {
    for mut agent in Agent::all(tx.db)?.into_iter().filter(Agent::has_ended) {
        if agent.worker.as_mut().is_some_and(|it| !std::mem::replace(&mut it.is_mourned, true)) {
            let line = format!("Its process has ended; `bedo despawn {}` removes it", agent.id);
            agents::set_status(tx, &agent.id, &line)?;
            agent.save(tx)?;
        }
    }
    Ok(())
}

/// Despawns each worker whose time to wrap up is over. There is one attempt, whose outcome goes to
/// the audit log.
fn end_evictions(tx: &mut Tx) -> Result<()> {
    for mut agent in Agent::all(tx.db)? {
        if let Some(worker) = &mut agent.worker
            && worker
                .despawn_at
                .take_if(|at| tx.reached(tx.clock.corrected(*at, worker.evicted)))
                .is_some()
        {
            agent.save(tx)?;
            tx.effect(Evict(agent.id));
        }
    }
    Ok(())
}

/// Notes that the agent has just done something.
pub fn stir(tx: &mut Tx, id: &Name) -> Result<()> {
    match Agent::load(tx.db, id)? {
        Some(agent) if tx.now.since(agent.active) >= ACTIVITY_GRAIN => {
            Agent { active: tx.now, ..agent }.save(tx)
        }
        _ => Ok(()),
    }
}

/// Unregisters an agent, and ends its waiting and running tasks. Its unread and pending letters
/// stay, in case it registers again.
pub fn forget(tx: &mut Tx, fleet: &Fleet, id: &Name) -> Result<()> {
    for mut run in Run::open(tx.db)?.into_iter().filter(|run| run.bedo.as_ref() == Some(id)) {
        if run.phase.is_by_hand() {
            let why = fault(fault::GAVE_UP, format!("@{id} left before it replied"));
            executor::stop(tx, fleet, &mut run, State::Failed, why)?;
        } else if super::holds(tx.db, run.id)? && !run.progress.has_run() {
            executor::decline(tx, fleet, &mut run, &format!("no longer has @{id}"))?;
        }
    }
    for item in Item::all(tx.db, id)? {
        if matches!(item.kind, Kind::Report | Kind::Answer(_)) || !item.needs_attention() {
            item.delete(tx.db)?;
        }
    }
    tx.db.run("DELETE FROM registered WHERE bedo = ?", &[id])?;
    tx.effect(CloseSockets(id.clone()));
    super::announce(tx, id);
    Ok(())
}

/// Adds a registered agent's pane, owner and activity to its profile.
pub fn complete(db: &Db, profile: &mut BedoProfile) -> Result<()> {
    let is_registered = profile.origin == Some(BedoOrigin::Registered);
    let Some(agent) = is_registered.then(|| Agent::load(db, &profile.id)).transpose()?.flatten()
    else {
        return Ok(());
    };
    profile.working = !Run::by_hand(db, &agent.id)?.is_empty();
    profile.pane = agent.pane.map(|pane| pane.id.into());
    profile.starting = !agent.is_ready;
    profile.active_at = Some(agent.active);
    if let Some(worker) = agent.worker {
        profile.origin = Some(BedoOrigin::Spawned);
        profile.owner = worker.owner;
        profile.loadout = Some(worker.harness.into());
    }
    Ok(())
}

/// Closes the pane of a worker whose time to wrap up is over.
struct Evict(Name);

impl Effect for Evict {
    fn release(self: Box<Self>, runtime: &Arc<Runtime>) {
        tokio::spawn(agents::workers::end_eviction(runtime.clone(), self.0));
    }
}
