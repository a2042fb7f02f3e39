//! Listing, showing, applying and closing the workspaces of a thread, on whichever machine they are.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bedo_api::{
    Code, Error, Result, Stamp,
    code::ApplyTask,
    describe, listing,
    node::GetStatus,
    only,
    tasks::{ManageMachine, Task, WaitForTasks},
    web::Diff,
    workspaces::*,
};
use bedo_proto::{
    BedoRef, MachineId, ThreadId,
    presence::Feature,
    task::Manage,
    wire::{Query, Response},
    workspace::{Action, Listing, WorkspaceId},
};
use futures::future::join_all;

use super::sent::{self, Sent};
use crate::{
    access::Caller,
    code::diffs,
    daemon::queries,
    engine::Tx,
    fleet::Names,
    node::{
        Node, Runtime,
        compose::{Calls, Compose},
        operation::{Items, Wait, register},
    },
};

register!(Wait for ListWorkspaces);
impl Wait for ListWorkspaces {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, _: Items<()>) -> Result<Workspaces> {
        Ok(list(&runtime, caller, self).await?.0)
    }
}

/// Also gives the machine of each workspace.
pub async fn list(
    runtime: &Runtime,
    caller: Caller,
    ListWorkspaces { thread, all }: ListWorkspaces,
) -> Result<(Workspaces, BTreeMap<WorkspaceId, MachineId>)> {
    let look = move |node: &mut Node, tx: &mut Tx| {
        let (fleet, viewer) = (&node.fleet, caller.viewer(node));
        let threads = match &thread {
            Some(name) => vec![viewer.find(tx, name)?],
            None => viewer.threads(tx)?,
        };
        let mut hosts =
            BTreeSet::from_iter(threads.iter().flat_map(|it| it.bedos()).map(|it| it.machine));
        hosts.retain(|host| {
            fleet.is_active(*host, tx.now) && fleet.has_feature(*host, Feature::Workspaces)
        });
        hosts.insert(fleet.me);
        let threads: BTreeSet<ThreadId> = threads.iter().map(|thread| thread.id).collect();
        Ok((fleet.me, fleet.names().clone(), threads, hosts, sent::all(tx.db)?))
    };
    let (me, names, threads, hosts, sent) = runtime.engine.run(look).await?;
    let ask = async |host: &MachineId| {
        runtime.summon(*host).await;
        queries::ask_briefly(runtime, me, *host, Query::Workspaces).await
    };
    let answers = join_all(hosts.iter().map(ask)).await;
    let (mut workspaces, mut out_of_reach, mut machines, mut gone) =
        (Vec::new(), Vec::new(), BTreeMap::new(), Vec::new());
    for (host, answer) in hosts.into_iter().zip(answers) {
        let mut sent =
            Vec::from_iter(sent.iter().rev().filter(|it| it.bedo.machine == host).cloned());
        let mut found = Vec::new();
        if let Ok(Some(Response::Workspaces(listings))) = answer {
            for listing in listings {
                let known = sent.extract_if(.., |it| it.id == listing.id).next();
                found.push(view(&names, host, known.as_ref(), listing));
            }
            for ended in sent.iter_mut().filter(|it| !it.is_closed) {
                ended.is_closed = true;
                gone.push(ended.clone());
            }
        } else {
            out_of_reach.push(names.machine(host));
        }
        found.extend(
            sent.iter().filter(|it| all || !it.is_closed).map(|it| remembered(&names, me, it)),
        );
        machines.extend(found.iter().map(|workspace| (workspace.id, host)));
        workspaces
            .extend(found.into_iter().filter(|workspace| threads.contains(&workspace.thread)));
    }
    if !gone.is_empty() {
        runtime.engine.run(move |_, tx| gone.iter().try_for_each(|it| it.save(tx.db))).await?;
    }
    Ok((Workspaces { workspaces, out_of_reach }, machines))
}

fn view(names: &Names, machine: MachineId, sent: Option<&Sent>, listing: Listing) -> Workspace {
    let Listing {
        id,
        thread,
        bedo,
        project,
        branch,
        sender,
        path,
        port,
        used,
        is_closed,
        is_shared,
    } = listing;
    Workspace {
        id,
        thread,
        project,
        machine: names.machine(machine),
        bedo: names.handle(&BedoRef { machine, id: bedo }),
        branch: branch.or(sent.and_then(|sent| sent.branch.clone())),
        sent_from: sender.map(|sender| names.machine(sender)),
        path: Some(path),
        port: Some(port),
        shared: is_shared,
        used: Some(Stamp(used)),
        closed: is_closed,
        task: sent.map(|sent| sent.task),
    }
}

fn remembered(names: &Names, me: MachineId, sent: &Sent) -> Workspace {
    Workspace {
        id: sent.id,
        machine: names.machine(sent.bedo.machine),
        thread: sent.thread,
        bedo: names.handle(&sent.bedo),
        project: None,
        branch: sent.branch.clone(),
        sent_from: Some(names.machine(me)),
        path: None,
        port: None,
        shared: false,
        used: None,
        closed: sent.is_closed,
        task: Some(sent.task),
    }
}

/// The one workspace that `which` means among those of its thread. Of one Bedo's, the first listed
/// counts: one whose changes still wait, then the open one, then the latest that was closed.
fn choose(
    Workspaces { mut workspaces, out_of_reach }: Workspaces,
    which: &WhichWorkspace,
) -> Result<Workspace> {
    if let Some(name) = &which.bedo {
        let name = format!("@{}", name.trim_start_matches('@').to_lowercase());
        workspaces.retain(|it| it.bedo == name || it.bedo.starts_with(&format!("{name}.")));
    }
    let mut bedos = BTreeSet::new();
    workspaces.retain(|workspace| bedos.insert(workspace.bedo.clone()));
    let none = || match &out_of_reach[..] {
        [] => Error::new(
            Code::NotFound,
            "that thread has no such workspace",
            "a handoff with --repo or --worktree opens one; `bedo workspaces` lists them",
        ),
        away => Error::new(
            Code::Unreachable,
            format!("its workspace can only be on {}, which is out of reach", listing(away)),
            "try again when that is back",
        ),
    };
    only(&which.thread, workspaces, |it| format!("--bedo {}", it.bedo), none)
}

fn of_thread(which: &WhichWorkspace, all: bool) -> ListWorkspaces {
    ListWorkspaces { thread: Some(which.thread.clone()), all }
}

fn require_in_reach(workspace: &Workspace) -> Result<()> {
    if workspace.path.is_some() {
        return Ok(());
    }
    let branch =
        workspace.branch.as_ref().map(|it| format!("; what has come back is on the branch {it}"));
    Err(Error::new(
        Code::Unreachable,
        format!("{} is out of reach", workspace.machine),
        format!("try again when it is back{}", branch.unwrap_or_default()),
    ))
}

register!(Wait for DiffWorkspace);
impl Wait for DiffWorkspace {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, _: Items<()>) -> Result<Diff> {
        let (all, machines) = list(&runtime, caller, of_thread(&self.0, false)).await?;
        let workspace = choose(all, &self.0)?;
        require_in_reach(&workspace)?;
        diffs::fetch(&runtime, machines[&workspace.id], Query::WorkspaceDiff(workspace.id)).await
    }
}

async fn find(calls: &Calls, which: &WhichWorkspace) -> Result<Workspace> {
    choose(calls.call(of_thread(which, true)).await?, which)
}

/// Has the workspace's machine carry out `action`, and gives the task once it has ended.
async fn ask(calls: &Calls, workspace: &Workspace, action: Action) -> Result<Task> {
    require_in_reach(workspace)?;
    let manage = ManageMachine {
        machine: workspace.machine.clone(),
        action: Manage::Workspace(workspace.id, action),
    };
    let wait =
        WaitForTasks { ids: vec![calls.change(manage).await?], timeout: None, until_card: true };
    match calls.outcome(wait).await?.tasks.pop() {
        Some(task) if task.state.has_ended() => Ok(task),
        Some(task) => Err(Error::new(
            Code::Forbidden,
            describe::task(&task),
            "it goes on once its card is approved",
        )),
        None => Err(Error::internal("the wait named no task")),
    }
}

register!(Compose for ApplyWorkspace);
impl Compose for ApplyWorkspace {
    async fn run(self, calls: Calls, _: Items<()>) -> Result<WorkspaceApplied> {
        let workspace = find(&calls, &self.0).await?;
        let Some(machine) = workspace.sent_from.clone() else {
            let applied =
                serde_json::from_value(ask(&calls, &workspace, Action::Apply).await?.result()?)?;
            return Ok(WorkspaceApplied { applied, machine: workspace.machine, note: None });
        };
        if calls.call(GetStatus).await?.machine.name.as_str() != machine {
            return Err(Error::new(
                Code::WrongState,
                format!("its checkout is on {machine}"),
                "apply it there; `bedo workspace diff` works here too",
            ));
        }
        let (mut latest, mut note) = (workspace.task, None);
        if workspace.path.is_some() {
            let task = ask(&calls, &workspace, Action::Collect).await?;
            task.result()?;
            // Another task may have brought the last changes meanwhile.
            let brought = find(&calls, &self.0).await?;
            latest = task
                .changes
                .map(|_| task.id)
                .or(brought.task.filter(|_| brought.id == workspace.id))
                .or(latest);
        } else if !workspace.closed {
            note = Some(format!(
                "{} is out of reach, so this is what had come back before",
                workspace.machine
            ));
        }
        let task = latest.ok_or_else(|| {
            Error::new(Code::NotFound, "the workspace has no changes", "nothing was applied")
        })?;
        Ok(WorkspaceApplied {
            applied: calls.call(ApplyTask(task.to_string())).await?,
            machine,
            note,
        })
    }
}

register!(Compose for CloseWorkspace);
impl Compose for CloseWorkspace {
    async fn run(self, calls: Calls, _: Items<()>) -> Result<Closed> {
        let mut all = calls.call(of_thread(&self.0, false)).await?;
        all.workspaces.retain(|workspace| !workspace.closed);
        let task = ask(&calls, &choose(all, &self.0)?, Action::Close).await?;
        Ok(serde_json::from_value(task.result()?)?)
    }
}
