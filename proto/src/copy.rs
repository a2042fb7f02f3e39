//! Copying files between two machines: what each end is asked to do, and what the two say to each other.
//!
//! The sender offers a batch of entries. The receiver says what it has of each file in the batch, and the sender
//! then sends what is missing. Neither end holds more than one batch, however large the copy is.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// The most bytes of a file in one value.
/// With larger ones, the allocator gives their memory back to the system each time, and then has to fault it in again.
/// BLAKE3 is quickest on multiples of 16 KiB.
pub const CHUNK: usize = 48 << 10;
pub const MAX_BATCH: usize = 512;

/// One end of a copy. Paths are as a person wrote them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[schemars(rename = "CopyEnd")]
pub enum End {
    Send {
        sources: Vec<String>,
        recursive: bool,
    },
    /// `names` holds the [`name_of`] each source. The sender can write under no other.
    Receive {
        names: Vec<String>,
        target: String,
        recursive: bool,
    },
}

impl End {
    pub fn paths(&self) -> &[String] {
        match self {
            Self::Send { sources, .. } => sources,
            Self::Receive { target, .. } => std::slice::from_ref(target),
        }
    }
}

/// The name that a source gets in a folder. It is empty for a path such as `src/.`, which means what is in `src`.
pub fn name_of(source: &str) -> &str {
    match source.trim_end_matches('/').rsplit('/').next() {
        None | Some("." | "..") => "",
        Some("~") if source.trim_end_matches('/') == "~" => "",
        Some(name) => name,
    }
}

/// A BLAKE3 hash.
pub type Hash = serde_bytes::ByteArray<32>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The index of the source that it belongs to.
    pub source: usize,
    /// The source's own name, and then the names on the way down from there. None need be UTF-8.
    pub path: Vec<ByteBuf>,
    pub kind: Kind,
    pub mode: u32,
    /// Seconds and nanoseconds since 1970.
    pub modified: (i64, u32),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    File {
        size: u64,
    },
    Link {
        target: ByteBuf,
    },
    Folder,
    /// All that is in the folder has been offered, so it can get its mode and its time.
    FolderEnd,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FromSender {
    /// How many files and links there are, and their bytes.
    Begin {
        files: u64,
        bytes: u64,
    },
    Batch(Vec<Entry>),
    /// The next file of the batch, which has this size, is there already.
    Same(u64),
    /// The next file of the batch cannot be read.
    Unreadable,
    /// The next file of the batch follows, from this offset on.
    Start(u64),
    Data(ByteBuf),
    /// The hash of the whole file.
    Finish(Hash),
    Done(Omissions),
}

/// What a sender has left out, in words. Only the first few of each kind are named.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Omissions {
    /// Sockets, pipes and devices.
    pub special: Vec<String>,
    pub unreadable: Vec<String>,
    pub unreadable_count: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FromReceiver {
    /// One for each file of the batch.
    Has(Vec<Held>),
    /// Everything is in its place.
    Done,
}

/// What the receiver has of a file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Held {
    /// The hash of the file in its place, if that has the right size.
    pub whole: Option<Hash>,
    /// The length and the hash of what an earlier attempt left.
    pub partial: Option<(u64, Hash)>,
}

#[test]
fn a_path_that_ends_in_a_dot_has_no_name() {
    for (source, name) in
        [("a/b", "b"), ("a/b//", "b"), ("~/b", "b"), ("a/~", "~"), ("*.log", "*.log")]
    {
        assert_eq!(name_of(source), name);
    }
    for source in ["", ".", "..", "/", "~", "~/", "a/.", "a/../"] {
        assert_eq!(name_of(source), "", "{source}");
    }
}
