//! The one error type: a stable code, the cause, and the next step.

use std::{fmt, io, path::Path};

use bedo_sys::limits;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Stable for scripts. `docs/commands.md` explains each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Code {
    Usage,
    InvalidInput,
    NotUtf8,
    TooLarge,
    LimitReached,
    NoFleet,
    AlreadyInFleet,
    NodeNotRunning,
    NodeStopped,
    AlreadyRunning,
    PortInUse,
    ListenFailed,
    BadConfig,
    KeyInvalid,
    KeyUnknown,
    KeyUsedUp,
    KeyExpired,
    KeyRevoked,
    WrongFleet,
    NameTaken,
    Unreachable,
    Removed,
    Forbidden,
    AgentForbidden,
    TagsLocked,
    NotFound,
    UnknownRecipient,
    Ambiguous,
    NoMatch,
    NotInThread,
    WrongState,
    IdemConflict,
    Timeout,
    NotARepository,
    GitFailed,
    Conflict,
    ReservationConflict,
    ReservationStale,
    TmuxFailed,
    DiskFull,
    StoreFailed,
    StoreTooNew,
    StoreDamaged,
    Io,
    #[serde(other)]
    Internal,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Error {
    pub code: Code,
    pub message: String,
    pub hint: String,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: hint.into() }
    }

    pub fn invalid(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(Code::InvalidInput, message, hint)
    }

    pub fn internal(cause: impl fmt::Display) -> Self {
        let hint = "this is a bug in bedo: please report it, with node.log from the home folder";
        Self::new(Code::Internal, cause.to_string(), hint)
    }

    /// `action` completes "cannot ...", as in "read".
    pub fn io(action: &str, path: &Path, cause: &io::Error) -> Self {
        let message = format!("cannot {action} {}: {cause}", path.display());
        match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Self::new(Code::DiskFull, message, "free some space, then try again")
            }
            _ if limits::ran_out_of_files(cause) => {
                Self::new(Code::LimitReached, message, limits::MORE_FILES)
            }
            _ => Self::new(Code::Io, message, "check the path and its permissions"),
        }
    }

    pub fn damaged(cause: impl fmt::Display) -> Self {
        Self::new(
            Code::StoreDamaged,
            format!("the store is damaged: {cause}"),
            "run `bedo doctor --repair`, which keeps the damaged file and refills from the other machines",
        )
    }

    /// For a call that cannot be read. Each type of value names a bad one in its own error.
    pub fn bad_call(cause: serde_json::Error) -> Self {
        let message = cause.to_string();
        // Nobody types a field's name, so a wrong one comes from another version of the command.
        if !cause.is_data()
            || ["missing field", "unknown field"].iter().any(|it| message.starts_with(it))
        {
            return cause.into();
        }
        Self::invalid(bedo_proto::shorten(&message, 512), "nothing was done; correct that value")
    }

    pub fn node_stopped() -> Self {
        let hint = "start it with `bedo up`; what it had acknowledged is kept";
        Self::new(Code::NodeStopped, "the node stopped before it answered", hint)
    }

    pub fn too_long_to_say() -> Self {
        let hint = "nothing was posted; split it, or say where the file can be found";
        Self::new(Code::TooLarge, "the message is over the limit of 1 MiB", hint)
    }

    /// The cause and the next step in one text, for where there is no place for a hint.
    pub fn in_words(&self) -> String {
        if self.hint.is_empty() { self.message.clone() } else { format!("{self}; {}", self.hint) }
    }

    /// Whether the node failed, as opposed to refusing what was asked.
    pub fn is_failure(&self) -> bool {
        matches!(
            self.code,
            Code::Internal | Code::StoreFailed | Code::StoreDamaged | Code::DiskFull
        )
    }

    /// Refuses a name that fits several things, and lists them.
    pub fn ambiguous(name: &str, choices: impl IntoIterator<Item = String>) -> Self {
        let choices: Vec<String> = choices.into_iter().take(20).collect();
        let message = format!("`{name}` fits more than one: {}", choices.join(", "));
        Self::new(Code::Ambiguous, message, "name one of them exactly")
    }
}

/// The one item in `found`. `label` tells several apart, and `missing` explains none.
pub fn only<T>(
    name: &str,
    found: impl IntoIterator<Item = T>,
    label: impl Fn(&T) -> String,
    missing: impl FnOnce() -> Error,
) -> Result<T> {
    let mut found: Vec<T> = found.into_iter().collect();
    if found.len() > 1 {
        return Err(Error::ambiguous(name, found.iter().map(label)));
    }
    found.pop().ok_or_else(missing)
}

/// `items` for a hint: separated by commas, or "none".
pub fn listing<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "none".to_owned() } else { items.join(", ") }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<bedo_proto::RecordError> for Error {
    fn from(error: bedo_proto::RecordError) -> Self {
        match error {
            bedo_proto::RecordError::TooLarge { .. } => {
                Self::new(Code::TooLarge, error.to_string(), "send less at once")
            }
            _ => Self::invalid(error.to_string(), "check that both machines run a current bedo"),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        let hint = "if bedo was upgraded, restart the node: `bedo down && bedo up`";
        Self::invalid(
            format!("the node and the command do not understand each other: {error}"),
            hint,
        )
    }
}
