//! Taking in a file that is to be attached, and handing one out.

use std::{
    fs,
    io::{Seek, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use bedo_api::{Base64, Code, Error, Result, attachments::*, config::Home};
use bedo_proto::{
    Digest, Nonce,
    attachment::{MAX_NAME, MAX_SIZE},
    cbor,
};
use bedo_sys::files;
use file_format::FileFormat;

use super::{Named, transfer};
use crate::{
    access::Caller,
    code::ops::{locate, read_piece},
    engine::Tx,
    git::blob,
    node::{
        Node, Runtime, blocking,
        operation::{Items, Wait, register},
    },
    sandbox::Sandbox,
    store::{Cbor, id_range},
    tasks::{Run, executor::runs::Stage},
    threads::Thread,
};

fn draft_path(home: &Home, draft: Nonce) -> PathBuf {
    home.attachments().join(format!("draft-{draft}"))
}

register!(Wait for UploadPiece);
impl Wait for UploadPiece {
    async fn run(self, runtime: Arc<Runtime>, _: Caller, _: Items<()>) -> Result<Nonce> {
        let draft = self.draft.unwrap_or_else(|| Nonce(bedo_sys::random()));
        blocking(move || {
            let path = draft_path(&runtime.home, draft);
            let append = || {
                files::create_private_dir(&runtime.home.attachments())?;
                let mut file =
                    files::private().create(self.draft.is_none()).append(true).open(&path)?;
                file.write_all(&self.bytes.0).and_then(|()| file.metadata())
            };
            if append().map_err(|error| Error::io("write", &path, &error))?.len() > MAX_SIZE {
                fs::remove_file(&path).ok();
                return Err(Error::too_large_to_attach("the file"));
            }
            Ok(draft)
        })
        .await
    }
}

/// Copies `source` among the attachments, and notes it as an upload.
async fn take_in(
    runtime: &Runtime,
    source: PathBuf,
    sandbox: Sandbox,
    name: Option<String>,
) -> Result<Uploaded> {
    let home = runtime.home.clone();
    let attachment = blocking(move || {
        let unreadable = |error| Error::io("read", &source, &error);
        let mut file = sandbox.sight().open(&source).map_err(unreadable)?;
        if file.metadata().map_err(unreadable)?.len() > MAX_SIZE {
            return Err(Error::too_large_to_attach(name.as_deref().unwrap_or("the file")));
        }
        let format = FileFormat::from_reader(&file).map_err(unreadable)?;
        file.rewind().map_err(unreadable)?;
        let name = name.unwrap_or_else(|| format!("attachment.{}", format.extension()));
        let is_plain = !name.contains('/') && name.len() <= MAX_NAME;
        let name = name.parse().ok().filter(|_| is_plain).ok_or_else(|| {
            Error::invalid(
                format!("`{name}` cannot be the name of an attachment"),
                "rename the file",
            )
        })?;
        let blob = blob::keep(file, &home.attachments(), MAX_SIZE, "the file is")?;
        Ok(Attachment {
            id: blob.sha256,
            name,
            size: blob.size,
            media_type: format.media_type().to_owned().into(),
        })
    })
    .await?;
    // The same file gives the same upload, so that a retry with `--idem` is recognised.
    let upload = Digest::derive("upload", &[&cbor::encode(&attachment)]);
    let note = move |_: &mut Node, tx: &mut Tx| {
        tx.db.run(
            "REPLACE INTO uploads VALUES (?, ?, ?, ?)",
            &[&upload, &attachment.id, &tx.now, &Cbor(&attachment)],
        )?;
        Ok(Uploaded { upload, attachment })
    };
    runtime.engine.run(note).await
}

register!(Wait for FinishUpload);
impl Wait for FinishUpload {
    async fn run(self, runtime: Arc<Runtime>, _: Caller, _: Items<()>) -> Result<Uploaded> {
        let draft = draft_path(&runtime.home, self.draft);
        let uploaded = take_in(&runtime, draft.clone(), Sandbox::NONE, self.name).await;
        tokio::fs::remove_file(draft).await.ok();
        uploaded
    }
}

register!(Wait for UploadOwnFile);
impl Wait for UploadOwnFile {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, _: Items<()>) -> Result<Uploaded> {
        let path = locate(&caller, &self.0)?;
        // No card shows this read, so it must not reach the machine's other files.
        if !path.is_file() || !caller.works_in(&path) {
            let message = format!("{} is no file in the turn's folder", self.0.display());
            return Err(Error::new(
                Code::NotFound,
                message,
                "copy it there first; outside a turn, use `bedo say --attach`",
            ));
        }
        let name = path.file_name().map(|name| name.to_string_lossy().into_owned());
        take_in(&runtime, path, caller.sandbox().clone(), name).await
    }
}

register!(Wait for AttachToReply);
impl Wait for AttachToReply {
    async fn run(
        self,
        runtime: Arc<Runtime>,
        caller: Caller,
        items: Items<()>,
    ) -> Result<Attachment> {
        let no_turn = || {
            Error::new(
                Code::Usage,
                "only a turn has a reply to attach a file to",
                "use `bedo say THREAD --attach FILE`",
            )
        };
        let (bedo, (thread, _)) =
            caller.cause().bedo.clone().zip(caller.turn()).ok_or_else(no_turn)?;
        let Uploaded { attachment, .. } =
            UploadOwnFile(self.0).run(runtime.clone(), caller, items).await?;
        let add = move |_: &mut Node, tx: &mut Tx| {
            let mut run =
                Run::of_bedo(tx.db, &bedo, thread, Stage::Live)?.pop().ok_or_else(no_turn)?;
            run.attached.retain(|earlier| earlier.name != attachment.name);
            run.attached.push(attachment.clone());
            super::require_few(run.attached.len())?;
            run.save(tx).map(|()| attachment)
        };
        runtime.engine.run(add).await
    }
}

/// The attachment whose id starts with `id`, in a thread that `caller` can read. A held one is preferred.
fn find(node: &Node, tx: &Tx, caller: &Caller, id: &str) -> Result<Named> {
    let (low, high) = id_range(id).unwrap_or_default();
    let mut found = std::collections::BTreeMap::new();
    for named in Named::select(tx.db, "id BETWEEN ? AND ? ORDER BY rowid", &[&low, &high])? {
        let is_visible = Thread::load(tx.db, named.thread)?
            .is_some_and(|it| caller.viewer(node).sees(&it, tx.now));
        if is_visible && (named.is_held(tx.db)? || !found.contains_key(&named.attachment.id)) {
            found.insert(named.attachment.id, named);
        }
    }
    let none = || {
        Error::new(
            Code::NotFound,
            format!("there is no attachment `{id}` in your threads"),
            "`bedo read THREAD` shows their ids",
        )
    };
    bedo_api::only(id, found.into_values(), |named: &Named| named.attachment.id.to_string(), none)
}

register!(Wait for FindAttachment);
impl Wait for FindAttachment {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, _: Items<()>) -> Result<Found> {
        let callers_folder = caller.folder().map(Path::to_owned);
        let look = move |node: &mut Node, tx: &mut Tx| {
            let named = find(node, tx, &caller, &self.0)?;
            Ok((named.is_held(tx.db)?, named))
        };
        let (is_held, named) = runtime.engine.run(look).await?;
        if !is_held {
            runtime.summon(named.sender).await;
            if !transfer::fetch_now(&runtime, named.clone()).await? {
                let message = format!(
                    "{} has not come from {} yet, and no machine in reach has it",
                    named.attachment.name,
                    runtime.names().await?.machine(named.sender)
                );
                return Err(Error::new(
                    Code::Unreachable,
                    message,
                    "try again when that machine is back",
                ));
            }
        }
        Ok(Found {
            stored: super::path(&runtime.home, named.attachment.id),
            attachment: named.attachment,
            callers_folder,
        })
    }
}

register!(Wait for ReadAttachment);
impl Wait for ReadAttachment {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, items: Items<()>) -> Result<Base64> {
        let Found { stored, .. } = FindAttachment(self.id).run(runtime, caller, items).await?;
        read_piece(stored, self.offset).await
    }
}
