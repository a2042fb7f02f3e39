//! Showing a viewer what a task's log holds, where there is no terminal to show.

use std::io;

use bedo_api::text;
use bedo_mesh::stream;
use bedo_proto::{
    TaskId,
    channel::{FromProgram, MAX_BYTES, Viewer},
    wire::{Read, ReadMode},
};
use tokio::io::AsyncWriteExt;

use crate::{
    engine::Tx,
    node::{Node, Runtime, pipe::Pipe},
    tasks::{RUNS, Run},
};

/// Sends a viewer that comes after the end what the log holds. If the log has lost some of it, that is the last screen.
pub async fn ended_terminal(
    runtime: &Runtime,
    run: &Run,
    viewer: Viewer,
    mut pipe: Pipe,
) -> io::Result<()> {
    let mut reached = viewer.reached;
    while let Some(at) = reached {
        let [chunk, _] = runtime
            .runner
            .page(Read { task: run.id, at: [at, u64::MAX], mode: ReadMode::Stored }, MAX_BYTES)
            .await
            .chunks;
        if chunk.bytes.is_empty() {
            break;
        }
        reached = (chunk.offset == at).then_some(at + chunk.bytes.len() as u64);
        if let Some(reached) = reached {
            stream::send(&mut pipe, &FromProgram::Output { bytes: chunk.bytes.into(), reached })
                .await?;
        }
    }
    if reached.is_none() {
        let screen = text::harmless(run.progress.output.as_deref().unwrap_or_default())
            .replace('\n', "\r\n");
        stream::send(
            &mut pipe,
            &FromProgram::Redraw { bytes: screen.into_bytes().into(), reached: u64::MAX },
        )
        .await?;
    }
    stream::send(&mut pipe, &FromProgram::Ended(run.progress.exit_code)).await?;
    pipe.shutdown().await
}

/// Follows the log of a kept job that has no terminal. A viewer that comes back gets it from the start again.
pub async fn job(runtime: &Runtime, task: TaskId, viewer: Viewer, pipe: Pipe) -> io::Result<()> {
    let (mut input, mut output) = tokio::io::split(pipe);
    let show = async {
        if viewer.reached.is_some() {
            let cleared =
                FromProgram::Redraw { bytes: b"\x1b[H\x1b[2J".to_vec().into(), reached: 0 };
            stream::send(&mut output, &cleared).await?;
        }
        let mut read = Read { task, at: [0, 0], mode: ReadMode::Follow };
        loop {
            let page = runtime.runner.page(read, MAX_BYTES / 2).await;
            for (at, chunk) in
                read.at.iter_mut().zip(page.chunks).filter(|(_, it)| !it.bytes.is_empty())
            {
                *at = chunk.offset + chunk.bytes.len() as u64;
                let lines =
                    Vec::from_iter(chunk.bytes.split(|byte| *byte == b'\n')).join(&b"\r\n"[..]);
                stream::send(&mut output, &FromProgram::Output { bytes: lines.into(), reached: 0 })
                    .await?;
            }
            if page.last {
                break;
            }
        }
        let ended = move |_: &mut Node, tx: &mut Tx| {
            Ok(Run::load(tx.db, task)?.filter(|run| !run.is_live()))
        };
        let run = runtime.until([RUNS.of(task)], None, ended).await.map_err(io::Error::other)?;
        stream::send(&mut output, &FromProgram::Ended(run.and_then(|run| run.progress.exit_code)))
            .await?;
        output.shutdown().await
    };
    let mut ignored = tokio::io::sink();
    tokio::select! {
        shown = show => shown,
        gone = tokio::io::copy(&mut input, &mut ignored) => gone.map(drop),
    }
}
