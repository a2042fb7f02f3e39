//! Files that go with messages.

use std::path::PathBuf;

pub use bedo_proto::attachment::Attachment;
use bedo_proto::{Digest, Nonce};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Base64, operations};

operations! {
    UploadPiece: "attachment.piece", Anyone => Nonce;
    FinishUpload: "attachment.upload", Anyone => Uploaded;
    AttachToReply: "attachment.reply", Anyone => Attachment;
    UploadOwnFile: "attachment.own", Anyone => Uploaded;
    FindAttachment: "attachment.find", Anyone => Found;
    ReadAttachment: "attachment.read", Anyone => Base64;
}

/// The bytes in one piece of an upload or of a read. Their JSON fits any call.
pub const PIECE: usize = 2 << 20;

/// Adds bytes to a file that is to be attached. It answers with the `draft` for the next piece.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct UploadPiece {
    /// Null for a file's first piece.
    pub draft: Option<Nonce>,
    pub bytes: Base64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct FinishUpload {
    pub draft: Nonce,
    /// With null, the file is named after its type.
    pub name: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Uploaded {
    /// Pass it in `attachments` of `say` or `handoff`, within a day.
    pub upload: Digest,
    pub attachment: Attachment,
}

/// As an upload, for a file in the folder of the calling task, which the node reads itself.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct UploadOwnFile(pub PathBuf);

/// Attaches a file in the folder of the calling turn to the answer with which that turn ends.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AttachToReply(pub PathBuf);

/// Finds an attachment by the start of its id, and fetches it if this machine lacks it.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct FindAttachment(pub String);

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Found {
    pub attachment: Attachment,
    /// The file in the node's home folder that holds it.
    pub stored: PathBuf,
    /// The working folder of the caller's own task, if it calls from inside one.
    pub callers_folder: Option<PathBuf>,
}

/// Reads up to 2 MiB of an attachment.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ReadAttachment {
    pub id: String,
    pub offset: u64,
}
