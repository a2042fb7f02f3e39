//! Sharing a workspace's port with the people of its thread, and opening one that is shared.

use std::{collections::BTreeMap, sync::Arc};

use bedo_api::{
    Code, Error, Result,
    threads::Message,
    tunnels::{ForwardEvent, OpenSharedPort, PortPair, SharePort, SharedPort},
    workspaces::ListWorkspaces,
};
use bedo_crdt::Content;
use bedo_proto::{BedoRef, shorten, workspace::WorkspaceId};
use tokio::{
    sync::{Mutex, mpsc},
    task::JoinHandle,
};

use super::forward::Forwarder;
use crate::{
    access::Caller,
    code::workspaces::{self, Workspace},
    engine::Tx,
    node::{
        Node, Runtime,
        operation::{Items, Transact, Wait, register},
    },
    tasks::{RUNS, ops::exec::find_workspace, summary},
    threads::ops::messages::remark,
};

/// The shared ports that this node forwards.
#[derive(Default)]
pub struct OpenPorts(Mutex<BTreeMap<WorkspaceId, OpenPort>>);

struct OpenPort {
    local: u16,
    forwarding: JoinHandle<Result<()>>,
}

register!(Transact for SharePort);
impl Transact for SharePort {
    const SPREAD: usize = 1;

    fn run(mut self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Message> {
        let own = caller.bedo(node).map(|bedo| node.fleet.names().handle(&bedo));
        self.workspace.bedo = self.workspace.bedo.or(own);
        let (thread, bedo) = find_workspace(node, tx, caller, &self.workspace)?;
        let (handle, host) =
            (node.fleet.names().handle(&bedo), node.fleet.names().machine(bedo.machine));
        if bedo.machine != node.fleet.me
            || !(caller.is_operator() || caller.bedo(node).as_ref() == Some(&bedo))
        {
            return Err(Error::new(
                Code::Forbidden,
                format!("only {handle}, or a person on {host}, shares the port of that workspace"),
                format!("ask {handle} to share it"),
            ));
        }
        let mut workspace = Workspace::of(tx.db, thread, &bedo.id)?.ok_or_else(|| {
            Error::new(
                Code::NotFound,
                format!("{handle} has no workspace in that thread"),
                "a handoff with --repo or --worktree opens one",
            )
        })?;
        workspace.is_port_shared = !self.stop;
        workspace.save(tx.db)?;
        tx.touch(RUNS);
        let title = self
            .title
            .map(|title| format!(": {}", shorten(summary(&title).trim(), 200)))
            .unwrap_or_default();
        let content = if self.stop {
            Content::Notice(format!("The port of the workspace of {handle} is no longer shared."))
        } else {
            let command = format!("bedo workspace open {} --bedo {handle}", thread.short());
            let title =
                format!("{handle} shares its workspace's port{title}. Open it with `{command}`.");
            Content::Link { url: format!("port:{handle}"), title }
        };
        remark(node, tx, caller, &self.workspace.thread, content)
    }
}

register!(Wait for OpenSharedPort);
impl Wait for OpenSharedPort {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, _: Items<()>) -> Result<SharedPort> {
        let (asker, query) =
            (caller.clone(), ListWorkspaces { thread: Some(self.0.thread.clone()), all: false });
        let find = move |node: &mut Node, tx: &mut Tx| {
            let (thread, bedo) = find_workspace(node, tx, &asker, &self.0)?;
            Ok((thread, bedo, node.fleet.names().clone(), node.fleet.me))
        };
        let (thread, bedo, names, me) = runtime.engine.run(find).await?;
        let (handle, listed) =
            (names.handle(&bedo), workspaces::ops::list(&runtime, caller.clone(), query).await?.0);
        let BedoRef { machine, id } = bedo;
        if listed.out_of_reach.contains(&names.machine(machine)) {
            return Err(Error::new(
                Code::Unreachable,
                format!("{} is out of reach", names.machine(machine)),
                "try again when it is back",
            ));
        }
        let shared = listed.workspaces.iter().find(|it| it.bedo == handle && it.shared);
        let Some((workspace, remote)) =
            shared.and_then(|it| Some((it.id, it.port?.try_into().ok()?)))
        else {
            return Err(Error::new(
                Code::NotFound,
                format!("{handle} shares no port in that thread"),
                "ask it to share its workspace's port",
            ));
        };
        if machine == me {
            return Ok(shared_port(u16::from(remote)));
        }

        let mut open = runtime.shared_ports.0.lock().await;
        open.retain(|_, port| !port.forwarding.is_finished());
        if let Some(port) = open.get(&workspace) {
            return Ok(shared_port(port.local));
        }
        // A page often names its own port, so it gets the same one here if that is free.
        let listen = async |local| {
            Forwarder::listen(
                &runtime,
                machine,
                &[PortPair { local: Some(local), remote }],
                Some((thread, id.clone())),
            )
            .await
        };
        let forwarder = match listen(remote.get()).await {
            Err(error) if error.code == Code::PortInUse => listen(0).await,
            first => first,
        }?;
        let (tell, mut events) = mpsc::channel(16);
        let forwarding = tokio::spawn(forwarder.run(runtime.clone(), caller, tell));
        while let Some(event) = events.recv().await {
            if let ForwardEvent::Port { local, .. } = event {
                open.insert(workspace, OpenPort { local, forwarding });
                return Ok(shared_port(local));
            }
        }
        forwarding.await.map_err(Error::internal)?.and(Err(super::serve::not_running()))
    }
}

/// The page's own cookie is for 127.0.0.1, and so does not go to a server under this name.
fn shared_port(port: u16) -> SharedPort {
    SharedPort { url: format!("http://localhost:{port}/"), port }
}
