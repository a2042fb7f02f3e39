//! Recognising that a harness has reached a usage limit. ACP has no code for it.

use agent_client_protocol as acp;
use bedo_proto::Time;
use jiff::{ZonedDateTime, civil, fmt::strtime};
use serde_json::Value;

use super::Failure;

/// What Claude, Codex and Gemini say of a limit, in lower case. Only an error is searched for these.
const PHRASES: [&str; 6] = [
    "usage limit",
    "you've hit your",
    "out of usage",
    "out of extra usage",
    "exhausted your",
    "quota exceeded",
];
/// The status with which HTTP refuses too many requests. Gemini uses it as its error's code.
const TOO_MANY_REQUESTS: i32 = 429;

pub fn in_error(error: &acp::Error) -> Option<Failure> {
    let data = error.data.as_ref().unwrap_or(&Value::Null);
    let cause =
        data["message"].as_str().unwrap_or(error.message.trim_start_matches("Internal error: "));
    let is_marked = matches!(data["errorKind"].as_str(), Some("rate_limit" | "billing_error"))
        || data["codexErrorInfo"] == "usageLimitExceeded"
        || i32::from(error.code) == TOO_MANY_REQUESTS;
    if is_marked { Some(failure(cause)) } else { in_text(cause) }
}

/// The limit that the text of an error speaks of.
pub fn in_text(cause: &str) -> Option<Failure> {
    let lower = cause.to_lowercase();
    PHRASES.iter().any(|phrase| lower.contains(phrase)).then(|| failure(cause))
}

fn failure(cause: &str) -> Failure {
    let cause = format!("{}.", cause.trim().trim_end_matches('.'));
    let lifts = retry_time(&cause, &ZonedDateTime::now());
    Failure::UsageLimit { cause, lifts }
}

/// Reads the local time in Codex's "try again at 8:43 AM" or "try again at Jan 2nd, 2027 8:43 AM".
fn retry_time(cause: &str, now: &ZonedDateTime) -> Option<Time> {
    let (_, when) = cause.rsplit_once("ry again at ")?;
    let when = ["st,", "nd,", "rd,", "th,"]
        .iter()
        .fold(when.trim_end_matches('.').to_owned(), |when, ordinal| when.replace(ordinal, ","));
    let at = match civil::DateTime::strptime("%b %d, %Y %I:%M %p", &when) {
        Ok(at) => at,
        Err(_) => now.date().to_datetime(strtime::parse("%I:%M %p", &when).ok()?.to_time().ok()?),
    };
    // The seconds are left out, so the limit may last until the end of that minute.
    Some(Time(
        at.to_zoned_datetime(now.time_zone().clone()).ok()?.timestamp().as_millisecond() + 60_000,
    ))
}

/// When the limit lifts that Claude reports in the `_meta` of a usage update, if it refuses requests.
pub fn reported_reset(meta: &Value) -> Option<Time> {
    let limit = &meta["_claude/rateLimit"];
    limit["resetsAt"]
        .as_i64()
        .filter(|_| limit["status"] == "rejected")
        .map(|at| Time(at.saturating_mul(1000)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_limit_is_told_from_any_other_error() {
        let error = |code, message: &str, data| acp::Error::new(code, message).data(data);
        for limit in [
            error(-32603, "Internal error: API Error (429)", json!({ "errorKind": "rate_limit" })),
            error(-32603, "Internal error", json!({ "codexErrorInfo": "usageLimitExceeded" })),
            error(-32603, "You've hit your session limit", json!({})),
            error(429, "Rate limit exceeded. Try again later.", json!({})),
        ] {
            assert!(in_error(&limit).is_some(), "{limit:?}");
        }
        assert_eq!(
            in_error(&error(-32603, "Overloaded", json!({ "errorKind": "overloaded" }))),
            None
        );
    }

    #[test]
    fn codex_says_when_to_try_again_in_local_time() {
        let now: ZonedDateTime = "2027-01-01T08:00+02:00[+02:00]".parse().unwrap();
        let minutes = |cause| {
            retry_time(cause, &now).map(|at| (at.0 - now.timestamp().as_millisecond()) / 60_000)
        };
        assert_eq!(minutes("Upgrade, or try again at 1:30 PM."), Some(331));
        assert_eq!(minutes("Try again at Jan 2nd, 2027 8:00 AM."), Some(24 * 60 + 1));
        assert_eq!(minutes("Try again later."), None);
    }
}
