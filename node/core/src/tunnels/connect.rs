//! The asker's side of a channel.

use std::{sync::Arc, time::Duration};

use bedo_api::{Code, Error, Result, tunnels::Connect};
use bedo_mesh::stream;
use bedo_proto::{
    MachineId, TaskId,
    channel::{Channel, Denial, Opening},
    stream::{MAX_STREAMS, Purpose},
};
use tokio::time::timeout;

use super::serve;
use crate::{
    access::Caller,
    engine::Tx,
    node::{
        Node, Opened, Runtime,
        operation::{Upgrade, register},
        pipe::Pipe,
    },
    tasks::Task,
};

/// How long a channel waits for a link that is down. Its command then tells the person, and asks again.
const LINK_PATIENCE: Duration = Duration::from_secs(2);
const MAX_OPENING: usize = 16 << 10;

register!(Upgrade for Connect);
impl Upgrade for Connect {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller) -> Result<Pipe> {
        let locate = move |node: &mut Node, tx: &mut Tx| {
            let task = Task::load(tx.db, self.task)?;
            require_asker(&caller, task.as_ref())?;
            let executor = task.map_or(self.machine, |task| task.machine());
            Ok(Route::to(node, executor.ok_or_else(serve::not_running)?))
        };
        runtime.engine.run(locate).await?.open(&runtime, self.task, self.channel).await
    }
}

/// Seeing a task is not enough. An agent that could type into its person's shell would have left its sandbox.
pub fn require_asker(caller: &Caller, task: Option<&Task>) -> Result<()> {
    if caller.is_operator() || task.is_some_and(|task| task.cause == *caller.cause()) {
        return Ok(());
    }
    Err(Error::new(
        Code::AgentForbidden,
        "only a person, or whoever asked for a task, can connect to it",
        "ask a person about it",
    ))
}

/// A task's executor.
#[derive(Clone)]
pub struct Route {
    machine: MachineId,
    name: String,
    is_here: bool,
}

impl Route {
    pub fn to(node: &Node, machine: MachineId) -> Self {
        Self {
            machine,
            name: node.fleet.names().machine(machine),
            is_here: machine == node.fleet.me,
        }
    }

    pub fn unreachable(&self) -> Error {
        Error::new(Code::Unreachable, format!("{} is out of reach", self.name), "see `bedo fleet`")
    }

    pub async fn open(
        &self,
        runtime: &Arc<Runtime>,
        task: TaskId,
        channel: Channel,
    ) -> Result<Pipe> {
        let Self { machine, name, is_here } = self;
        if *is_here {
            let opened = serve::Opened::new(runtime, *machine, task, channel).await?;
            let (runtime, (near, far)) = (runtime.clone(), tokio::io::duplex(256 << 10));
            tokio::spawn(async move { opened.serve(&runtime, Box::new(far)).await });
            return Ok(Box::new(near));
        }

        runtime.summon(*machine).await;
        timeout(LINK_PATIENCE, runtime.mesh.link_to(*machine))
            .await
            .map_err(|_| self.unreachable())?;
        let mut stream = match runtime.open(*machine, Purpose::Channel { task, channel }).await? {
            Opened::Stream(stream) => stream,
            Opened::Refused(why) => {
                return Err(Error::new(Code::Forbidden, why, "see `bedo tasks`"));
            }
            Opened::Unavailable => {
                return Err(Error::new(
                    Code::LimitReached,
                    format!("{MAX_STREAMS} connections to {name} are open already"),
                    "close some",
                ));
            }
            Opened::OutOfReach => return Err(self.unreachable()),
        };
        match stream::receive::<Opening>(&mut stream, MAX_OPENING)
            .await
            .map_err(|_| self.unreachable())?
        {
            Ok(()) => Ok(Box::new(stream)),
            Err(Denial { code, message, hint }) => {
                Err(Error::new(Code::named(&code), message, hint))
            }
        }
    }
}
