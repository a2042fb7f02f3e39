//! Passwords in URLs.
//!
//! People write them unescaped, with `/` or `@` inside, so a URL parser would miss just those that
//! matter. What stands between `://USER:` and an `@` is therefore a password, unless it reads as a
//! port or as a placeholder.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{Found, pattern};

/// A user may be an e-mail address, or a variable such as `${USER:-app}`. Some JSON escapes
/// slashes.
static USER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#":\\?/\\?/((?:\{[^\s/{}]*\}|[^\s/:"'`,?\[|])*):"#));

/// What ends a URL: white space, the next URL, or CJK punctuation, which no space follows.
static END: LazyLock<Regex> = LazyLock::new(|| pattern(r"\s|:\\?/\\?/|(?u:[，。、；）」])"));

static CLOSING_QUOTE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"["'`][,:;)\]}>]"#));

/// A quote that closes an HTML tag, or a string that another follows. Any other quote may be part
/// of a password.
static LEAVES_THE_STRING: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"["'`](?:>|[,:;)\]}].*["'`])"#));

/// A port, and then a path, a query, the end of a string or the next host of a list.
static PORT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^(?:[0-9]{1,5}(?:[/"'`\\]|[?,].*[=/:])|(?i:port)/)"#));

/// A clear `HOST:PORT`, which more kinds of punctuation may end than in [`PORT`]. A dotted name
/// allows fewer than `localhost`, since it could be a user name.
static HOST_AND_PORT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:localhost:[0-9]{1,5}\W|[\w-]+(?:\.[\w-]+)+:[0-9]{1,5}[#;|)\]<>\x80-\xff])")
});

/// What a program or a reader is to replace with the password.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        // `${PASSWORD:-default}` holds a password, and `${PASSWORD:?message}` does not.
        r"[$#%]{0,2}\{[^:]*(?::\?.*)?\}",
        r"\$\(.*\)|\\\(.*\)|`.*`",
        r"\$\$?(?:[A-Z_][A-Z0-9_]*|[0-9]|[a-z_:]*(?:pass|pw|token|port)[a-z_]*)",
        r"%[A-Z_]+%|%(?:\(\w+\))?[sv]",
        r"<[\w-]+>|\[[A-Za-z_-]+\]|\*+|\.{3}",
        r#"["'][+.].*[+.]["']"#,
    ];
    pattern(&format!(r#"^["'\\]*(?:{})["'\\]*$"#, forms.join("|")))
});

pub(super) fn find(bytes: &[u8]) -> impl Iterator<Item = Found> {
    // Each search starts at a `://`, and ends at the next one at the latest.
    USER.captures_iter(bytes).filter_map(|groups| {
        let (head, user) = (groups.get(0)?, groups.get(1)?);
        let end = END.find_at(bytes, head.end()).map_or(bytes.len(), |end| end.start());
        let length = password_length(user.as_bytes(), &bytes[head.end()..end])?;
        let secret = head.end()..head.end() + length;
        let is_host = HOST_AND_PORT.is_match(&bytes[user.start()..secret.end]);
        (!is_host).then_some(Found { from: head.start(), secret })
    })
}

/// `rest` is all of the URL after `://USER:`.
fn password_length(user: &[u8], rest: &[u8]) -> Option<usize> {
    // The host follows the last `@` before the path.
    let first = rest.iter().position(|byte| *byte == b'@')?;
    let authority = rest[first..].split(|byte| *byte == b'/').next()?;
    let authority = CLOSING_QUOTE.split(authority).next()?;
    let length = first + authority.iter().rposition(|byte| *byte == b'@')?;
    let password = &rest[..length];

    let before_slash = password.split(|byte| *byte == b'/').next()?;
    let has_slash = before_slash.len() < length;
    let is_drive = user.len() == 1 && matches!(password.first(), Some(b'/' | b'\\'));
    let is_path = is_drive || (has_slash && user.starts_with(b"git@"));
    let is_image_tag = rest[length..].starts_with(b"@sha256:");
    let is_other = is_path
        || is_image_tag
        || PORT.is_match(password)
        || LEAVES_THE_STRING.is_match(&rest[..first])
        || [&rest[..first], before_slash].iter().any(|part| PLACEHOLDER.is_match(part));
    (length > 0 && !is_other).then_some(length)
}
