//! Tokens, which are known by their prefix or by the word before them.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{Found, pattern};
use crate::join_key::{JOIN_PREFIX, RECOVERY_PREFIX};

/// Each shape has one group, which is the secret.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let unmistakable = [
        &format!(r"(?:{JOIN_PREFIX}|{RECOVERY_PREFIX})[a-z2-7]{{40,}}(?:\s+[a-z2-7]{{20,}})*"),
        r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",
        r"gh[opr]_[A-Za-z0-9]{36,}",
        r"github_pat_\w{30,}",
        r"glpat-[\w-]{20,}",
        r"pypi-AgE[\w-]{40,}",
        r"sk-ant-[a-z]+[0-9]{2}-[\w-]{20,}",
        r"xox[abeprs]-[A-Za-z0-9-]{10,}",
    ];
    // These prefixes also occur inside words, as in `task-` and `highs_`, or in any base64.
    let at_word_start = [
        r"AIza[\w-]{35}",
        r"(?:gh[pousr]|npm|hf)_[A-Za-z0-9]{30,}",
        r"sk-(?:(?:ant|proj|svcacct|admin|or)-[\w-]{20,}|[A-Za-z0-9]{32,})",
        r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}",
    ];
    let word_starts = [
        r"\b|_",
        // A character that a string, a URL or an e-mail escapes.
        r"\\(?:[a-z]|[0-7]{1,3}|x[[:xdigit:]]{2}|u[[:xdigit:]]{4})|[%=][[:xdigit:]]{2}",
        // A terminal's control sequence, however its first byte is written.
        r"\[[0-9;:?]*[A-HJKm]|\(B",
        // A short option with its value attached.
        r"(?:^|\s)-[A-Za-z]",
    ];
    let start = word_starts.join("|");
    let shapes = [
        &format!("({})", unmistakable.join("|")),
        &format!("(?:{start})({})", at_word_start.join("|")),
        &format!(r"(?:{start})((?:AKIA|ASIA)[A-Z0-9]{{16}})(?:\b|_)"),
        r"(?:Bearer|bearer|BEARER) +([A-Za-z0-9._~+/-]{20,}=*)",
        r"(?i:secret_?access_?key)\W{1,24}([A-Za-z0-9/+]{40})",
    ];
    pattern(&shapes.join("|"))
});

/// A part of each shape in [`TOKEN`]. Most output has none of them, and so short a list can be searched with vector
/// instructions. A new shape needs a hint here, or it is never found.
static HINT: LazyLock<Regex> = LazyLock::new(|| {
    let hints = [
        JOIN_PREFIX,
        RECOVERY_PREFIX,
        "eyJ|gh[pousr]_|github_pat_|glpat-|pypi-AgE|sk-|xox|AIza|npm_|hf_|k_live_|k_test_|AKIA|ASIA",
        "earer |EARER |(?i:s_?key)",
    ];
    pattern(&hints.join("|"))
});

/// Words where a bearer token would be, as in `Bearer YOUR_ACCESS_TOKEN_HERE`.
static WORDS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:[A-Z]{1,16}(?:[_-][A-Z]{1,16})+|[a-z]{1,16}(?:[_/-][a-z]{1,16})+)\.?$")
});

pub(super) fn find(bytes: &[u8]) -> impl Iterator<Item = Found> {
    let matches = HINT.is_match(bytes).then(|| TOKEN.captures_iter(bytes));
    matches.into_iter().flatten().filter_map(|groups| {
        let (whole, secret) = (groups.get(0)?, groups.iter().flatten().last()?);
        let is_bearer = whole.as_bytes()[..6].eq_ignore_ascii_case(b"bearer");
        if is_bearer && WORDS.is_match(secret.as_bytes()) {
            return None;
        }
        Some(Found { from: whole.start(), secret: secret.range() })
    })
}
