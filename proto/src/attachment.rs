//! Files that go with a message. The message names each by its hash, and the bytes follow apart.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Checksum, Short,
    code::{Blob, InnerPath},
};

pub const MAX_SIZE: u64 = 64 << 20;
/// How many files one message can have.
pub const MAX_COUNT: usize = 16;
/// The longest file name that the usual file systems take, in bytes.
pub const MAX_NAME: usize = 255;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Attachment {
    /// The SHA-256 of its bytes.
    pub id: Checksum,
    pub name: InnerPath,
    pub size: u64,
    /// Its media type, as its sender's machine judged it from its bytes.
    #[serde(rename = "type")]
    pub media_type: Short<128>,
}

impl Attachment {
    pub fn blob(&self) -> Blob {
        Blob { size: self.size, sha256: self.id }
    }

    /// Whether it is within the limits, and its name is that of a file and not a path.
    pub fn is_valid(&self) -> bool {
        let name = self.name.as_str();
        self.size <= MAX_SIZE && name.len() <= MAX_NAME && !name.contains('/')
    }
}
