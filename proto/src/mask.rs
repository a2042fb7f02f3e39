//! Hiding credentials before text is signed or stored.
//!
//! Only shapes that announce themselves are masked. Nothing is judged by how random it looks, so
//! commit hashes and UUIDs stay whole.

use std::{borrow::Cow, ops::Range, sync::LazyLock};

use regex::bytes::Regex;

use crate::join_key::{JOIN_PREFIX, RECOVERY_PREFIX};

const MASK: &str = "[masked]";
/// The longest line or key block that a stream holds back while it waits for the end.
const MAX_HELD: usize = 32 << 10;

/// The whole match is masked, or only its group where it has one.
static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    let key_edge = |edge| format!("-----{edge} [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----");
    let (begin, end) = (key_edge("BEGIN"), key_edge("END"));
    let tokens = [
        &format!(r"(?:{JOIN_PREFIX}|{RECOVERY_PREFIX})[a-z2-7]{{40,}}(?:\s+[a-z2-7]{{20,}})*"),
        r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",
        r"AIza[\w-]{35}",
        r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",
        r"(?:gh[pousr]|npm|hf)_[A-Za-z0-9]{30,}",
        r"github_pat_\w{30,}",
        r"glpat-[\w-]{20,}",
        r"pypi-AgE[\w-]{40,}",
        r"sk-(?:(?:ant|proj|svcacct|admin|or)-[\w-]{20,}|[A-Za-z0-9]{32,})",
        r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}",
        r"xox[abeprs]-[A-Za-z0-9-]{10,}",
    ];
    // A word also starts after an underscore, an escaped line end or `=`, or a colour code.
    let start = r"(?:\b|_|\\[nrt]|%[0-9A-Fa-f]{2}|\[[0-9;]*m)";
    let shapes = [
        &format!(r"{begin}(?:(?:[^-]|-[^-])*{end}|(?:\s+[A-Za-z0-9+/=]{{20,}})+)"),
        &format!("{start}({})", tokens.join("|")),
        r"://[^\s/:@]*:([^\s/]+)@",
        r"(?:Bearer|bearer) ([A-Za-z0-9._~+/-]{20,}=*)",
        r"(?:aws_secret_access_key|AWS_SECRET_ACCESS_KEY)\W{1,4}([A-Za-z0-9/+]{40})",
    ];
    Regex::new(&format!("(?-u){}", shapes.join("|"))).expect("the shapes are valid")
});

/// Each credential in `bytes`: the match, and the part of it to hide.
fn find(bytes: &[u8]) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
    CREDENTIAL.captures_iter(bytes).filter_map(|groups| {
        Some((groups.get(0)?.range(), groups.iter().flatten().last()?.range()))
    })
}

/// `text` with its credentials replaced, and how many there were.
pub fn text(text: &str) -> (Cow<'_, str>, u32) {
    let (mut masked, mut copied, mut count) = (String::new(), 0, 0);
    for (_, secret) in find(text.as_bytes()) {
        // Every shape starts and ends next to an ASCII byte, so these are character boundaries.
        masked.extend([&text[copied..secret.start], MASK]);
        (copied, count) = (secret.end, count + 1);
    }
    if count == 0 { (text.into(), 0) } else { ((masked + &text[copied..]).into(), count) }
}

/// Masks a private key block whose lines are posted one by one.
#[derive(Default)]
pub struct Lines {
    in_key: bool,
}

impl Lines {
    pub fn pass(&mut self, line: String) -> String {
        let is_body =
            line.trim().bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
        if line.contains("-----") {
            self.in_key = line.contains("PRIVATE KEY") && !line.contains("-----END ");
        }
        if self.in_key && is_body { MASK.to_owned() } else { line }
    }
}

/// Masks output that arrives in pieces. Each hidden byte becomes `*`, so offsets into the masked
/// and the exact stream are the same.
#[derive(Default)]
pub struct Stream {
    held: Vec<u8>,
    by_words: bool,
}

impl Stream {
    /// Gives each word back as soon as it has ended, where the default waits for the line.
    pub fn by_words() -> Self {
        Self { held: Vec::new(), by_words: true }
    }

    /// Takes more output, and gives back the part that later output cannot change.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(bytes);
        let overdue = self.held.len().saturating_sub(MAX_HELD);
        if overdue == 0 && !self.by_words && !bytes.contains(&b'\n') {
            return Vec::new();
        }
        let recent = &self.held[overdue..];
        let mut settled = recent.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
        // These words announce a credential that follows after a space.
        static HERALD: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new("(?i-u)bearer|secret_access_key|-----").expect("a valid pattern")
        });
        if self.by_words && !HERALD.is_match(&recent[settled..]) {
            settled = recent.iter().rposition(u8::is_ascii_whitespace).map_or(0, |at| at + 1);
        }
        static KEY_EDGE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new("-----(?:BEGIN|END) ").expect("a valid pattern"));
        if let Some(edge) = KEY_EDGE.find_iter(&recent[..settled]).last()
            && edge.as_bytes().ends_with(b"BEGIN ")
        {
            settled = edge.start();
        }
        self.release(overdue + settled)
    }

    pub fn finish(&mut self) -> Vec<u8> {
        self.release(self.held.len())
    }

    fn release(&mut self, mut cut: usize) -> Vec<u8> {
        let mut secrets = Vec::new();
        for (whole, secret) in find(&self.held) {
            if whole.start < cut {
                cut = cut.max(whole.end);
                secrets.push(secret);
            }
        }
        let rest = self.held.split_off(cut);
        let mut released = std::mem::replace(&mut self.held, rest);
        secrets.into_iter().for_each(|secret| released[secret].fill(b'*'));
        released
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Built from parts, so that secret scanners do not flag this file.
    fn secrets() -> Vec<String> {
        let filler = "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8";
        let edge = |edge| format!("-----{edge} OPENSSH PRIVATE KEY-----");
        let mut secrets = ["ghp_", "sk-ant-api03-", "sk-", "xoxb-", "glpat-", "hf_", "sk_live_"]
            .map(|prefix| format!("{prefix}{filler}"))
            .to_vec();
        secrets.push(format!("AKIA{}", "ABCDEFGH23456789"));
        secrets.push(format!("{}\n{filler}\nabc=\n{}", edge("BEGIN"), edge("END")));
        secrets.push(format!("{JOIN_PREFIX}{}", "abcdefg234".repeat(15)));
        secrets
    }

    #[test]
    fn credentials_are_masked_and_counted() {
        for secret in secrets() {
            assert_eq!(text(&format!("ü {secret} ü")), ("ü [masked] ü".into(), 1), "{secret}");
            for before in ["\u{1b}[1;31m", "line\\n", "TOKEN_", "key%3D"] {
                assert_eq!(text(&format!("{before}{secret}")).0, format!("{before}[masked]"));
            }
        }
        let broken = format!("{JOIN_PREFIX}{0}\n  {0} there", "abcdefg234".repeat(7));
        assert_eq!(text(&broken), ("[masked] there".into(), 1));
        let urls = "postgres://app:p@ss:wörd@db/x and https://u:t@example.com:8443/a@b";
        let masked = "postgres://app:[masked]@db/x and https://u:[masked]@example.com:8443/a@b";
        assert_eq!(text(urls), (masked.into(), 2));
    }

    #[test]
    fn a_key_block_is_masked_line_by_line() {
        let (mut lines, block) = (Lines::default(), format!("{}\nafter", secrets()[8]));
        let passed: Vec<String> = block.lines().map(|line| lines.pass(line.to_owned())).collect();
        assert_eq!([&passed[1], &passed[2], &passed[4]], [MASK, MASK, "after"]);
    }

    #[test]
    fn hashes_ids_and_plain_urls_stay_whole() {
        let plain = "3f786850e387550fdab836ed7e6dc881de23001b 123e4567-e89b-12d3-a456-426614174000 \
                     http://localhost:8080/a@b ssh://git@example.com:22/x \
                     task-runner-with-a-long-descriptive-name sk-learn-is-a-python-library-name";
        assert_eq!(text(plain), (plain.into(), 0));
    }

    #[test]
    fn a_stream_masks_the_same_wherever_it_is_cut() {
        for secret in secrets() {
            let whole = format!("one\ntwo {secret}\nthree");
            let expected = format!("one\ntwo {}\nthree", "*".repeat(secret.len()));
            for size in 1..whole.len() {
                let mut stream = Stream::default();
                let mut out: Vec<u8> =
                    whole.as_bytes().chunks(size).flat_map(|piece| stream.push(piece)).collect();
                out.extend(stream.finish());
                assert_eq!(String::from_utf8(out).unwrap(), expected, "pieces of {size}");
            }
        }
    }

    #[test]
    fn a_stream_without_line_ends_holds_back_little() {
        let mut stream = Stream::default();
        let released: usize = (0..100).map(|_| stream.push(&[b'x'; 4096]).len()).sum();
        assert_eq!(released, 100 * 4096 - MAX_HELD);
    }
}
