//! A Bedo's reply while it is being written. It goes to whoever watches now, and is never stored.

use std::sync::Arc;

use bedo_api::{Result, threads::Reply};
use bedo_proto::{
    BedoRef, TaskId, ThreadId,
    wire::{Frame, ThreadFrame},
};

use super::{Thread, Threads, audience};
use crate::{
    engine::{Effect, Tx},
    fleet::Fleet,
    node::{Live, Runtime},
};

/// The largest piece of a reply, in bytes. It is small because a few hundred are buffered.
const MAX_PIECE: usize = 128 << 10;

/// Gives a piece of a reply to this machine's watchers. If the Bedo is local, the piece also goes
/// to the thread's other machines.
pub fn pass_on(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    id: ThreadId,
    task: TaskId,
    bedo: BedoRef,
    text: String,
) -> Result<()> {
    let may_speak =
        |thread: &Thread| thread.has(&bedo) && audience::includes(fleet, thread, fleet.me, tx.now);
    let Some(thread) =
        Thread::load(tx.db, id)?.filter(may_speak).filter(|_| text.len() <= MAX_PIECE)
    else {
        return Ok(());
    };
    if bedo.machine == fleet.me {
        for peer in audience::linked(tx, fleet, &thread, i64::MAX)? {
            fleet.send(
                tx,
                peer,
                Frame::Thread(ThreadFrame::Reply {
                    thread: id,
                    task,
                    bedo: bedo.id.clone(),
                    text: text.clone(),
                }),
            );
        }
    }
    threads.drafts.add(tx, fleet.names(), id, task, &bedo, &text)?;
    tx.effect(Reply { thread: id, task, author: fleet.names().handle(&bedo), text });
    Ok(())
}

impl Effect for Reply {
    fn release(self: Box<Self>, runtime: &Arc<Runtime>) {
        runtime.live.send((*runtime.cursor.borrow(), Live::Reply(*self))).ok();
    }
}
