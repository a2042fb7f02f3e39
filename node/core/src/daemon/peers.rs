//! Hands what the mesh hears to the engine, in the order in which it came.

use std::{collections::BTreeMap, sync::Arc};

use bedo_mesh::Event;
use bedo_proto::{MachineId, wire::Frame};
use tokio::sync::mpsc;

use super::queries::{self, Allowance};
use crate::{
    engine::Tx,
    node::{Node, Runtime},
};

pub async fn serve(runtime: Arc<Runtime>, mut events: mpsc::Receiver<Event>) {
    let mut allowances: BTreeMap<MachineId, Arc<Allowance>> = BTreeMap::new();
    let engine = &runtime.engine;
    while let Some(event) = events.recv().await {
        match event {
            Event::Greeting { peer, greeting, reply } => {
                let verdict =
                    engine.submit(move |node, tx| node.fleet.judge(tx, peer, greeting)).await;
                tokio::spawn(async { verdict.await.map(|verdict| reply.send(verdict).ok()) });
            }
            Event::Refused { peer, refusal } => {
                engine.post(move |node, tx| node.fleet.refused_by(tx, peer, refusal)).await
            }
            Event::Link(peer) => {
                let mesh = runtime.mesh.clone();
                engine.post(move |node, tx| node.link(tx, peer, mesh.path(peer))).await;
            }
            Event::Measured(peer) => {
                let mesh = runtime.mesh.clone();
                let note = move |node: &mut Node, _: &mut Tx| {
                    node.fleet.note_measures(peer, mesh.path(peer));
                    Ok(())
                };
                engine.post(note).await;
            }
            Event::Stream { peer, incoming } => {
                let runtime = runtime.clone();
                let allowance = allowances.entry(peer).or_default().clone();
                tokio::spawn(async move {
                    queries::serve_stream(&runtime, peer, &allowance, incoming).await
                });
            }
            Event::Frame { peer, frame: Frame::Call { id, query }, .. } => {
                let calls = allowances.entry(peer).or_default().calls.clone();
                let Ok(place) = calls.try_acquire_owned() else { continue };
                let runtime = runtime.clone();
                tokio::spawn(async move {
                    let response = queries::answer(&runtime, peer, query).await;
                    runtime.mesh.send(peer, &Frame::Reply { id, response });
                    drop(place);
                });
            }
            Event::Frame { peer, frame: Frame::Reply { id, response }, .. } => {
                runtime.mesh.complete_call(peer, id, response)
            }
            Event::Frame { peer, frame, room } => {
                let step = move |node: &mut Node, tx: &mut Tx| {
                    let _room = room;
                    node.receive(tx, peer, frame)
                };
                engine.post(step).await;
            }
        }
    }
}
