//! A peer that speaks the real protocol to one running node, and says whatever a test tells it to.

use std::time::Duration;

use bedo_mesh::{Event, Mesh, Plan};
use bedo_proto::{
    MachineId, SecretKey,
    wire::{Frame, Greeting, Query, Refusal},
};
use tokio::{runtime::Runtime, sync::mpsc};

const PATIENCE: Duration = Duration::from_secs(30);

pub struct Impostor {
    mesh: Mesh,
    events: mpsc::Receiver<Event>,
    node: MachineId,
    runtime: Runtime,
}

impl Impostor {
    /// Dials the `node` at `address` as `key`. It listens nowhere.
    pub fn connect(
        key: &SecretKey,
        hello: Greeting,
        node: MachineId,
        address: &str,
    ) -> Result<Self, Refusal> {
        let runtime = Runtime::new().expect("a runtime starts");
        let started =
            runtime.block_on(async { Mesh::start(key, &[], false) }).expect("a mesh starts");
        started
            .mesh
            .follow(Plan { hello: Some(hello), peers: [(node, vec![address.to_owned()])].into() });
        let mut impostor = Self { mesh: started.mesh, events: started.events, node, runtime };
        match impostor.next() {
            Event::Refused { refusal, .. } => Err(refusal),
            _ => Ok(impostor),
        }
    }

    /// Sends `frames`, and gives all that the node sent until it had handled them.
    pub fn exchange(&mut self, frames: impl IntoIterator<Item = Frame>) -> Vec<Frame> {
        for frame in frames.into_iter().chain([Frame::Call { id: 0, query: Query::Flush }]) {
            assert!(self.mesh.send(self.node, &frame), "the link is down");
        }
        let mut heard = Vec::new();
        loop {
            match self.next() {
                Event::Frame { frame: Frame::Reply { id: 0, .. }, .. } => return heard,
                Event::Frame { frame, .. } => heard.push(frame),
                _ => {}
            }
        }
    }

    fn next(&mut self) -> Event {
        let event = self
            .runtime
            .block_on(async { tokio::time::timeout(PATIENCE, self.events.recv()).await });
        event.ok().flatten().expect("the node answers")
    }
}
