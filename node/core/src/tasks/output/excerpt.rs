//! Reading a task's output from its end, for the page.

use std::sync::Arc;

use bedo_api::{
    Base64, Result,
    tasks::Output,
    web::{self, ReadExcerpt},
};
use bedo_proto::{
    MachineId, TaskId,
    presence::Feature,
    wire::{Excerpt, Query, Response, Stretch},
};

use super::{MAX_PAGES, next_page, reader::Location, serve, stored};
use crate::{
    access::Caller,
    daemon::queries,
    engine::Tx,
    node::{
        Node, Runtime, blocking,
        operation::{Items, Wait, register},
    },
    runner::order::{self, MAX_EXCERPT},
};

register!(Wait for ReadExcerpt);
impl Wait for ReadExcerpt {
    async fn run(self, runtime: Arc<Runtime>, _: Caller, _: Items<()>) -> Result<web::Excerpt> {
        let ReadExcerpt { id, stretch } = self;
        let look = move |node: &mut Node, tx: &mut Tx| {
            let location = Location::of(node, tx, id)?;
            let is_current = location
                .peer
                .is_none_or(|peer| node.fleet.has_feature(peer, Feature::OutputExcerpts));
            Ok((location, is_current, node.fleet.me))
        };
        let (location, is_current, me) = runtime.engine.run(look).await?;
        let Excerpt { pieces, from, to, has_earlier } = match location.peer {
            _ if !location.has_run => Excerpt::default(),
            None => read(&runtime, id, stretch).await?,
            Some(_) if !is_current => read_forwards(&runtime, id, stretch.after).await?,
            Some(peer) => {
                match queries::ask_briefly(&runtime, me, peer, Query::Excerpt(id, stretch)).await? {
                    Some(Response::Excerpt(excerpt)) => excerpt,
                    _ => return Err(location.unreachable()),
                }
            }
        };
        let pieces = pieces.into_iter().map(|(stderr, bytes)| Output {
            stderr,
            skipped: 0,
            bytes: Base64(bytes.into_vec()),
        });
        Ok(web::Excerpt { pieces: pieces.collect(), from, to, has_earlier })
    }
}

async fn read(runtime: &Runtime, task: TaskId, stretch: Stretch) -> Result<Excerpt> {
    let dir = runtime.home.output().join(task.to_string());
    blocking(move || Ok(order::excerpt(&dir, stretch))).await
}

/// The answer to [`Query::Excerpt`].
pub async fn serve(
    runtime: &Runtime,
    peer: MachineId,
    task: TaskId,
    stretch: Stretch,
) -> Result<Response> {
    if !serve::may_read(runtime, peer, task).await? {
        return Ok(Response::Refused(serve::REFUSAL.to_owned()));
    }
    read(runtime, task, stretch).await.map(Response::Excerpt)
}

/// An earlier release knows no order, and can be read only from the start. This keeps the end of each stream.
async fn read_forwards(runtime: &Runtime, task: TaskId, after: [u64; 2]) -> Result<Excerpt> {
    let mut reader = stored(runtime, task, after).await?;
    let mut ends = [Vec::new(), Vec::new()];
    for _ in 0..MAX_PAGES {
        let page = next_page(runtime, &mut reader).await?;
        if page.is_empty() {
            break;
        }
        for piece in page {
            let end = &mut ends[usize::from(piece.stderr)];
            end.extend(piece.bytes.0);
            end.drain(..end.len().saturating_sub(MAX_EXCERPT as usize / 2));
        }
    }
    let to = reader.read.at;
    let from = [0, 1].map(|stream| to[stream].saturating_sub(ends[stream].len() as u64));
    let pieces = [false, true].into_iter().zip(ends.map(Into::into)).collect();
    Ok(Excerpt { pieces, from, to, has_earlier: false })
}
