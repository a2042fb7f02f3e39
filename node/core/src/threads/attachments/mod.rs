//! Attachments: which ones the messages name, and which of them this machine holds.
//!
//! A file is stored once, under its hash. It counts as held only for the threads for which its bytes
//! came here, so naming a hash in one thread gives nobody the file of another.

mod ops;
pub mod transfer;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    time::Duration,
};

use bedo_api::{Code, Error, Result, config::Home};
use bedo_proto::{
    Checksum, Digest, MachineId, MessageId, Name, TaskId, ThreadId,
    attachment::{Attachment, MAX_COUNT},
};
use bedo_sys::files;

use crate::{
    engine::{Topic, Tx},
    fleet::Fleet,
    git::blob,
    node::{Runtime, blocking},
    store::{Cbor, Db},
};

/// An attachment is wanted, or has arrived.
pub const ATTACHMENTS: Topic = Topic("attachments");
/// How long an upload waits for its message.
const UPLOAD_KEPT: Duration = Duration::from_secs(24 * 3600);

pub fn path(home: &Home, id: Checksum) -> PathBuf {
    blob::path(&home.attachments(), id)
}

/// The folder in which the turns of `bedo` in `thread` get their copies. An agent's process outlasts a turn,
/// and its sandbox shows this one folder.
pub fn folder_for_turns(home: &Home, thread: ThreadId, bedo: &Name) -> PathBuf {
    home.attachments().join(format!("turns-{}-{bedo}", thread.short()))
}

pub fn path_for_turn(
    for_turns: &Path,
    turn: TaskId,
    Attachment { id, name, .. }: &Attachment,
) -> PathBuf {
    for_turns.join(format!("{}/{}/{name}", turn.short(), id.short()))
}

/// An attachment of one message.
#[derive(Clone)]
pub struct Named {
    pub thread: ThreadId,
    sender: MachineId,
    pub attachment: Attachment,
}

impl Named {
    fn select(db: &Db, condition: &str, params: crate::store::Params) -> Result<Vec<Self>> {
        let rows = db.all(
            &format!("SELECT thread, sender, value FROM attachments WHERE {condition}"),
            params,
        )?;
        Ok(rows
            .into_iter()
            .map(|(thread, sender, Cbor(attachment))| Self { thread, sender, attachment })
            .collect())
    }

    fn is_held(&self, db: &Db) -> Result<bool> {
        let sql = "SELECT count(*) FROM held_attachments WHERE id = ? AND thread = ?";
        Ok(db.number(sql, &[&self.attachment.id, &self.thread])? > 0)
    }

    fn hold(&self, db: &Db) -> Result<()> {
        let Self { thread, sender, attachment: Attachment { id, size, .. } } = self;
        db.run(
            "INSERT OR IGNORE INTO held_attachments VALUES (?, ?, ?, ?)",
            &[id, thread, sender, &size.cast_signed()],
        )?;
        db.run("UPDATE attachments SET wanted = 0 WHERE id = ? AND thread = ?", &[id, thread])
            .map(drop)
    }

    /// Returns whether it is held. If not, it will be fetched.
    fn want(&self, tx: &mut Tx) -> Result<bool> {
        if self.is_held(tx.db)? {
            return Ok(true);
        }
        let sql = "UPDATE attachments SET wanted = 1 WHERE id = ? AND thread = ? AND NOT wanted";
        if tx.db.run(sql, &[&self.attachment.id, &self.thread])? > 0 {
            tx.touch(ATTACHMENTS);
        }
        Ok(false)
    }
}

pub(super) fn index(
    db: &Db,
    thread: ThreadId,
    message: MessageId,
    sender: MachineId,
    attachments: &[Attachment],
) -> Result<()> {
    for attachment in attachments {
        let is_held = Named { thread, sender, attachment: attachment.clone() }.is_held(db)?;
        let sql = "INSERT OR IGNORE INTO attachments VALUES (?, ?, ?, ?, ?, ?)";
        db.run(sql, &[&attachment.id, &thread, &message, &sender, &!is_held, &Cbor(attachment)])?;
    }
    Ok(())
}

/// Whether this machine holds every attachment of `message`. Those that it lacks will be fetched.
pub fn are_here(tx: &mut Tx, thread: ThreadId, message: MessageId) -> Result<bool> {
    let mut are_here = true;
    for named in Named::select(tx.db, "thread = ? AND message_id = ?", &[&thread, &message])? {
        are_here &= named.want(tx)?;
    }
    Ok(are_here)
}

/// The attachments that these uploads stand for.
pub fn uploaded(db: &Db, uploads: &[Digest]) -> Result<Vec<Attachment>> {
    require_few(uploads.len())?;
    let find = |upload: &Digest| {
        db.value("SELECT value FROM uploads WHERE upload = ?", &[upload])?.ok_or_else(|| {
            Error::invalid("there is no such upload", "nothing was posted; attach the file again")
        })
    };
    uploads.iter().map(find).collect()
}

fn require_few(count: usize) -> Result<()> {
    if count > MAX_COUNT {
        return Err(Error::new(
            Code::LimitReached,
            format!("a message has at most {MAX_COUNT} attachments"),
            "pack the files into an archive",
        ));
    }
    Ok(())
}

/// The text of a message that has only attachments.
pub fn caption(text: String, attachments: &[Attachment]) -> String {
    if text.trim().is_empty() && !attachments.is_empty() {
        return bedo_api::listing(attachments.iter().map(|it| &it.name));
    }
    text
}

pub(super) fn forget_thread(db: &Db, thread: ThreadId) -> Result<()> {
    db.run("DELETE FROM attachments WHERE thread = ?", &[&thread])?;
    db.run("DELETE FROM held_attachments WHERE thread = ?", &[&thread]).map(drop)
}

/// Lets go of the oldest files of `sender` beyond its share, and gives those that nothing needs now.
/// They are fetched again when somebody asks for them.
fn evict(db: &Db, fleet: &Fleet, sender: MachineId) -> Result<Vec<Checksum>> {
    // Either has room for the largest message.
    let share: i64 = if fleet.is_guest(sender) { 1 << 30 } else { 4 << 30 };
    let sql = "DELETE FROM held_attachments WHERE rowid IN (
            SELECT rowid FROM (SELECT rowid, sum(size) OVER (ORDER BY rowid DESC) AS newer
                FROM held_attachments WHERE sender = ? AND sender != ?)
            WHERE newer > ?)
        RETURNING id";
    let mut evicted: Vec<Checksum> = db.all(sql, &[&sender, &fleet.me, &share])?;
    if !evicted.is_empty() {
        let needed = needed(db)?;
        evicted.retain(|id| !needed.contains(id));
    }
    Ok(evicted)
}

fn needed(db: &Db) -> Result<BTreeSet<Checksum>> {
    Ok(db
        .all("SELECT id FROM held_attachments UNION SELECT id FROM uploads", &[])?
        .into_iter()
        .collect())
}

/// Deletes the files of forgotten threads, uploads that no message took, and the copies of old turns.
pub async fn tidy(runtime: &Runtime) -> Result<()> {
    let look = |_: &mut _, tx: &mut Tx| {
        tx.db.run("DELETE FROM uploads WHERE at < ?", &[&(tx.now - UPLOAD_KEPT)])?;
        tx.db.run(
            "DELETE FROM offered_attachments WHERE transfer NOT IN (SELECT task FROM consignments)",
            &[],
        )?;
        needed(tx.db)
    };
    let (needed, folder) = (runtime.engine.run(look).await?, runtime.home.attachments());
    let missing = blocking(move || {
        let mut missing = needed.clone();
        for path in files::children(&folder) {
            let id = path.file_name().and_then(|name| name.to_str()?.parse().ok());
            if let Some(id) = &id {
                missing.remove(id);
            }
            // A file is written before the store hears of it.
            if is_stale(&path)
                && id.is_none_or(|id| !needed.contains(&id))
                && std::fs::remove_file(&path).is_err()
            {
                files::remove_tree(&path);
            } else if path.is_dir() {
                files::children(&path)
                    .iter()
                    .filter(|turn| is_stale(turn))
                    .for_each(|turn| files::remove_tree(turn));
            }
        }
        Ok(missing)
    });
    let missing = missing.await?;
    if missing.is_empty() {
        return Ok(());
    }
    runtime.engine.run(move |_, tx| missing.iter().try_for_each(|id| fetch_again(tx, *id))).await
}

fn is_stale(path: &Path) -> bool {
    path.metadata()
        .and_then(|it| it.modified())
        .is_ok_and(|at| at.elapsed().unwrap_or_default() > UPLOAD_KEPT)
}

/// For a file that is gone, as after a backup was restored into a new home.
fn fetch_again(tx: &mut Tx, id: Checksum) -> Result<()> {
    tx.touch(ATTACHMENTS);
    tx.db.run("DELETE FROM uploads WHERE id = ?", &[&id])?;
    tx.db.run("DELETE FROM held_attachments WHERE id = ?", &[&id])?;
    tx.db.run("UPDATE attachments SET wanted = 1 WHERE id = ?", &[&id]).map(drop)
}
