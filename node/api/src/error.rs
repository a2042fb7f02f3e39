//! Errors. Each has a stable code, a message and a next step, and is a refusal or a failure.

use std::{
    fmt, io,
    ops::{Deref, DerefMut},
    path::Path,
    sync::Arc,
};

use bedo_sys::limits;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Stable for scripts. `docs/errors.md` explains each.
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
    DeviceForbidden,
    SignedOut,
    PageClosed,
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
    PortClosed,
    InputNeeded,
    SecretMissing,
    Unauthorized,
    RateLimited,
    OutcomeUnknown,
    DiskFull,
    StoreFailed,
    StoreTooNew,
    StoreDamaged,
    Io,
    #[serde(other)]
    Internal,
}

impl Code {
    /// The code with this spelling, such as `NOT_FOUND`. An unknown one counts as `Internal`.
    pub fn named(name: &str) -> Self {
        serde_json::from_value(name.into()).unwrap_or(Self::Internal)
    }

    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().to_owned()
    }
}

/// Anything that can be kept as the cause of an error, including a plain text.
type Source = Box<dyn std::error::Error + Send + Sync>;

/// Why something was not done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "Report", into = "Report")]
pub enum Error {
    /// The node is healthy, but will not or cannot do what was asked. The caller is told why, and a
    /// task that meets this error ends with it. An error that is read from JSON is always a
    /// refusal, since nothing has failed in the process that reads it.
    Refused(Refusal),
    /// The node itself has failed: its store, its disk or its code. The step is undone, memory is
    /// read again from the store, and the work is not ended because of it.
    Failed(Failure),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal(Report);

#[derive(Clone, Debug, PartialEq)]
pub struct Failure(Report);

/// The contents of an error: a stable code, a message, and a hint on what to do next.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Report {
    pub code: Code,
    pub message: String,
    pub hint: String,
    #[serde(skip)]
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Report {
    fn new(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: hint.into(), source: None }
    }
}

impl Error {
    /// Makes an [`Error::Refused`].
    pub fn new(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Report::new(code, message, hint).into()
    }

    /// Makes an [`Error::Failed`].
    pub fn failed(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::Failed(Failure(Report::new(code, message, hint)))
    }

    /// Keeps `source` for [`std::error::Error::source`]. It reaches the log, and not the JSON.
    pub fn caused_by(mut self, source: impl Into<Source>) -> Self {
        self.source = Some(Arc::from(source.into()));
        self
    }

    pub fn with_message(mut self, message: impl Into<String>) -> Self {
        self.message = message.into();
        self
    }

    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = hint.into();
        self
    }

    /// Returns a refusal as `Ok`, for the caller to handle, and a failure as `Err`, for `?`.
    pub fn refusal(self) -> Result<Refusal, Failure> {
        match self {
            Self::Refused(refusal) => Ok(refusal),
            Self::Failed(failure) => Err(failure),
        }
    }

    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Failed(_))
    }

    pub fn invalid(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(Code::InvalidInput, message, hint)
    }

    pub fn internal(source: impl Into<Source>) -> Self {
        let source: Source = source.into();
        let hint = "this is a bug in bedo: please report it, with node.log from the home folder";
        Self::failed(Code::Internal, source.to_string(), hint).caused_by(source)
    }

    /// `action` completes "cannot ...", as in "read". Only a full disk is a failure of the node.
    pub fn io(action: &str, path: &Path, cause: &io::Error) -> Self {
        let message = format!("cannot {action} {}: {cause}", path.display());
        let error = match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Self::failed(Code::DiskFull, message, "free some space, then try again")
            }
            _ if limits::ran_out_of_files(cause) => {
                Self::new(Code::LimitReached, message, limits::MORE_FILES)
            }
            _ => Self::new(Code::Io, message, "check the path and its permissions"),
        };
        // An `io::Error` cannot be cloned, so this makes one of the same kind and number.
        error.caused_by(match cause.raw_os_error() {
            Some(number) => io::Error::from_raw_os_error(number),
            None => io::Error::new(cause.kind(), cause.to_string()),
        })
    }

    pub fn damaged(cause: impl fmt::Display) -> Self {
        Self::failed(
            Code::StoreDamaged,
            format!("the store is damaged: {cause}"),
            "run `bedo doctor --repair`, which keeps the damaged file and refills from the other \
             machines",
        )
    }

    /// The error for a call whose JSON cannot be parsed. A bad value is reported as the user's
    /// mistake, and any other cause as a mismatch of versions.
    pub fn bad_call(cause: serde_json::Error) -> Self {
        let message = cause.to_string();
        // Nobody types a field's name, so a wrong one comes from another version of the command.
        if !cause.is_data()
            || ["missing field", "unknown field"].iter().any(|it| message.starts_with(it))
        {
            return cause.into();
        }
        Self::invalid(bedo_proto::shorten(&message, 512), "nothing was done; correct that value")
            .caused_by(cause)
    }

    pub fn node_stopped() -> Self {
        let hint = "start it with `bedo up`; what it had acknowledged is kept";
        Self::new(Code::NodeStopped, "the node stopped before it answered", hint)
    }

    pub fn not_paired() -> Self {
        let hint = "run `bedo phone` on the machine that serves this page, and enter its code here";
        Self::new(Code::SignedOut, "this device is not paired, or has been revoked", hint)
    }

    pub fn too_long_to_say() -> Self {
        let hint = "nothing was posted; split it, or say where the file can be found";
        Self::new(Code::TooLarge, "the message is over the limit of 1 MiB", hint)
    }

    pub fn too_large_to_attach(name: &str) -> Self {
        let message = format!(
            "{name} is over {} MiB, the most that an attachment can be",
            bedo_proto::attachment::MAX_SIZE >> 20
        );
        Self::new(Code::TooLarge, message, "nothing was posted; send a large file with --repo")
    }

    /// The cause and the next step in one text, for where there is no place for a hint.
    pub fn in_words(&self) -> String {
        if self.hint.is_empty() { self.message.clone() } else { format!("{self}; {}", self.hint) }
    }

    /// Refuses a name that fits several things, and lists them.
    pub fn ambiguous(name: &str, choices: impl IntoIterator<Item = String>) -> Self {
        let choices: Vec<String> = choices.into_iter().take(20).collect();
        let message = format!("`{name}` fits more than one: {}", choices.join(", "));
        Self::new(Code::Ambiguous, message, "name one of them exactly")
    }
}

/// The only item in `found`, the matches for `name`. If there are several, the error lists each by
/// its `label`. If there is none, `missing` makes the error.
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

impl Deref for Error {
    type Target = Report;

    fn deref(&self) -> &Report {
        let (Self::Refused(Refusal(report)) | Self::Failed(Failure(report))) = self;
        report
    }
}

impl DerefMut for Error {
    fn deref_mut(&mut self) -> &mut Report {
        let (Self::Refused(Refusal(report)) | Self::Failed(Failure(report))) = self;
        report
    }
}

impl Deref for Refusal {
    type Target = Report;

    fn deref(&self) -> &Report {
        &self.0
    }
}

/// Sources cannot be compared, so two reports are equal if they say the same.
impl PartialEq for Report {
    fn eq(&self, other: &Self) -> bool {
        (self.code, &self.message, &self.hint) == (other.code, &other.message, &other.hint)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

impl From<Report> for Error {
    fn from(report: Report) -> Self {
        Self::Refused(Refusal(report))
    }
}

impl From<Error> for Report {
    fn from(error: Error) -> Self {
        let (Error::Refused(Refusal(report)) | Error::Failed(Failure(report))) = error;
        report
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<bedo_proto::RecordError> for Error {
    fn from(source: bedo_proto::RecordError) -> Self {
        let error = match source {
            bedo_proto::RecordError::TooLarge { .. } => {
                Self::new(Code::TooLarge, source.to_string(), "send less at once")
            }
            _ => Self::invalid(source.to_string(), "check that both machines run a current bedo"),
        };
        error.caused_by(source)
    }
}

impl From<serde_json::Error> for Error {
    fn from(source: serde_json::Error) -> Self {
        let message = format!("the node and the command do not understand each other: {source}");
        let hint = "if bedo was upgraded, restart the node: `bedo down && bedo up`; \
                    for a client of your own, see `bedo schema`";
        Self::invalid(message, hint).caused_by(source)
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use serde_json::json;

    use super::*;

    fn io_error(kind: io::ErrorKind) -> Error {
        Error::io("write", "/file".as_ref(), &kind.into())
    }

    #[test]
    fn an_error_keeps_its_source_and_its_kind_when_it_is_reworded() {
        let error = io_error(io::ErrorKind::StorageFull).with_message("no").with_hint("wait");
        let source = error.source().unwrap().downcast_ref::<io::Error>().unwrap();
        assert_eq!(source.kind(), io::ErrorKind::StorageFull);
        assert!(error.refusal().is_err());
        assert!(io_error(io::ErrorKind::NotFound).refusal().is_ok());
    }

    #[test]
    fn the_json_has_three_fields_and_is_read_as_a_refusal_whatever_its_code() {
        let failure = Error::internal(io::Error::other("broken")).with_hint("report it");
        let json = serde_json::to_value(&failure).unwrap();
        assert_eq!(json, json!({ "code": "INTERNAL", "message": "broken", "hint": "report it" }));
        let read: Error = serde_json::from_value(json).unwrap();
        assert_eq!((failure.is_failure(), read.is_failure()), (true, false));
        assert_eq!(*read, *failure);
    }
}
