//! Handing a file to the node as an attachment, and saving one.

use std::path::Path;

use bedo_proto::{attachment::MAX_SIZE, code::Artifact};

use super::Client;
use crate::{
    Base64, Error, Result,
    attachments::{ReadAttachment, *},
};

impl Client {
    pub fn upload(&mut self, name: Option<String>, bytes: &[u8]) -> Result<Uploaded> {
        if bytes.len() as u64 > MAX_SIZE {
            return Err(Error::too_large_to_attach(name.as_deref().unwrap_or("stdin")));
        }
        let mut pieces = bytes.chunks(PIECE).map(|piece| Base64(piece.to_vec()));
        let mut draft = self.call(&UploadPiece {
            draft: None,
            bytes: pieces.next().unwrap_or(Base64(Vec::new())),
        })?;
        for bytes in pieces {
            draft = self.call(&UploadPiece { draft: Some(draft), bytes })?;
        }
        self.call(&FinishUpload { draft, name })
    }

    /// Copies the file into `out`, as [`Client::save_artifacts`] does, and gives its new path.
    pub fn save_attachment(&mut self, found: &Found, out: &Path, force: bool) -> Result<String> {
        let Attachment { id, name, size, .. } = found.attachment.clone();
        let file = Artifact { path: name, size, sha256: id, executable: false };
        let piece = |_: &Artifact, offset| ReadAttachment { id: id.to_string(), offset };
        Ok(self.save(vec![(file, found.stored.clone())], piece, out, force)?.concat())
    }
}
