//! Why a task did not complete. `docs/errors.md` explains each code.

use std::time::Duration;

use bedo_api::{Error, Period};
use bedo_proto::{mask, shorten, task::Fault};

use crate::fleet::Fleet;

pub const EXIT_STATUS: &str = "EXIT_STATUS";
pub const CANNOT_START: &str = "CANNOT_START";
pub const MAX_RUNTIME: &str = "MAX_RUNTIME";
pub const CANCELLED: &str = "CANCELLED";
pub const DENIED: &str = "DENIED";
pub const DEADLINE: &str = "DEADLINE";
pub const CARD_EXPIRED: &str = "CARD_EXPIRED";
pub const DECLINED: &str = "DECLINED";
pub const NODE_STOPPED: &str = "NODE_STOPPED";
pub const INTERRUPTED: &str = "INTERRUPTED";
pub const ABANDONED: &str = "ABANDONED";
pub const REMOVED: &str = "REMOVED";
pub const NOT_IN_THREAD: &str = "NOT_IN_THREAD";
pub const NOT_LOGGED_IN: &str = "NOT_LOGGED_IN";
pub const MODEL_ERROR: &str = "MODEL_ERROR";
pub const USAGE_LIMIT: &str = "USAGE_LIMIT";
pub const GIT_FAILED: &str = "GIT_FAILED";
pub const NOT_BROUGHT_BACK: &str = "NOT_BROUGHT_BACK";
pub const RESTORED: &str = "RESTORED";
pub const HUNG: &str = "HUNG";
pub const AGENT_CRASHED: &str = "AGENT_CRASHED";
pub const GAVE_UP: &str = "GAVE_UP";
pub const WORKFLOW_FAILED: &str = "WORKFLOW_FAILED";
pub const PERMISSION_REFUSED: &str = "PERMISSION_REFUSED";
pub const INPUT_NEEDED: &str = "INPUT_NEEDED";

const MAX_SUMMARY: usize = 2048;

pub fn fault(code: &str, message: impl AsRef<str>) -> Fault {
    Fault { code: code.to_owned(), message: summary(message.as_ref()) }
}

/// An operation's error, as the fault of the task that carried it out.
pub fn refusal(error: &Error) -> Fault {
    fault(&error.code.name(), format!("{error}; {}", error.hint))
}

/// The start of `text`, with credentials masked.
pub fn summary(text: &str) -> String {
    shorten(&mask::text(text).0, MAX_SUMMARY)
}

/// For a task that a restored store may have forgotten.
pub fn forgotten(fleet: &Fleet) -> Fault {
    fault(
        RESTORED,
        format!(
            "{} went back to an earlier copy of its store, and cannot say whether this ran since",
            fleet.names().machine(fleet.me)
        ),
    )
}

pub fn overdue(max_runtime_ms: u64) -> Fault {
    fault(
        MAX_RUNTIME,
        format!(
            "it was ended after {}, its --max-runtime",
            Period(Duration::from_millis(max_runtime_ms))
        ),
    )
}
