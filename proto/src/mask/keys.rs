//! Private keys in PEM or OpenPGP armour.
//!
//! A diff, `grep -n`, a logger and a JSON encoder each put something of their own around every line
//! of a key. So a key is known only by its BEGIN or END line and by the base64 beside that, and
//! nothing is assumed about what lies between.

use std::{ops::Range, sync::LazyLock};

use regex::bytes::{Match, Regex};

use super::{Found, MASK, MAX_HELD, pattern};

/// The most that a program is taken to print between two lines of a key.
const MAX_GAP: usize = 1024;
/// Shorter base64 may as well be a word.
const MIN_RUN: usize = 16;

static EDGE: LazyLock<Regex> =
    LazyLock::new(|| pattern("-----(?:BEGIN|END) [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"));
static BASE64: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!("[A-Za-z0-9+/]{{{MIN_RUN},}}=*")));
/// Base64 with only blanks before it needs no other sign of being the key.
static BARE_BODY: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:\s+[A-Za-z0-9+/=]{20,})+"));

fn is_begin(edge: &Match) -> bool {
    edge.as_bytes().starts_with(b"-----BEGIN")
}

/// The base64 in `bytes[within]` that is no hash, path or identifier. A line of a key has 26
/// capitals on average, and fewer than eight once in ten million.
fn encoded(bytes: &[u8], within: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    BASE64
        .find_iter(&bytes[within.clone()])
        .filter(|run| run.as_bytes().iter().filter(|byte| byte.is_ascii_uppercase()).count() >= 8)
        .map(move |run| within.start + run.start()..within.start + run.end())
}

pub(super) fn find(bytes: &[u8]) -> Vec<Found> {
    let (mut keys, mut edges, mut floor) = (Vec::new(), EDGE.find_iter(bytes).peekable(), 0);
    while let Some(edge) = edges.next() {
        let ceiling = edges.peek().map_or(bytes.len(), Match::start);
        let after = edge.end()..ceiling;
        let closes = |next: &Match| {
            !is_begin(next) && after.len() <= MAX_HELD && BASE64.is_match(&bytes[after.clone()])
        };
        let key = if !is_begin(&edge) {
            start_of_body(bytes, floor..edge.start()).map(|start| start..edge.end())
        } else if let Some(end) = edges.next_if(closes) {
            Some(edge.start()..end.end())
        } else {
            end_of_body(bytes, after).map(|end| edge.start()..end)
        };
        floor = key.as_ref().map_or(edge.end(), |key| key.end);
        keys.extend(key.map(|secret| Found { from: secret.start, secret }));
    }
    keys
}

/// Where a key's base64 ends if its END line is missing, as after `head`.
fn end_of_body(bytes: &[u8], after: Range<usize>) -> Option<usize> {
    let mut end = after.start + BARE_BODY.find(&bytes[after.clone()]).map_or(0, |body| body.end());
    for run in encoded(bytes, end..after.end) {
        if run.start - end > MAX_GAP {
            break;
        }
        end = run.end;
    }
    (end > after.start).then_some(end)
}

/// Where a key's base64 starts if its BEGIN line is missing, as after `tail`.
fn start_of_body(bytes: &[u8], before: Range<usize>) -> Option<usize> {
    let mut start = before.end;
    for run in Vec::from_iter(encoded(bytes, before.clone())).into_iter().rev() {
        if start - run.end > MAX_GAP {
            break;
        }
        start = run.start;
    }
    (start < before.end).then_some(start)
}

/// Masks a private key whose lines are posted one by one.
#[derive(Default)]
pub struct Lines {
    /// Inside a key, the bytes that have passed since its latest line.
    gap: Option<usize>,
    /// How many bytes stood before and after the base64 of the line before. A key's last line can
    /// be too short to be known in any other way.
    margins: Option<(usize, usize)>,
}

impl Lines {
    /// `line` without its part of a key, and how many credentials were hidden in it.
    pub fn pass(&mut self, mut line: String) -> (String, u32) {
        let body = self.gap.and_then(|_| self.body(line.as_bytes()));
        let long = body.as_ref().filter(|body| body.len() >= MIN_RUN);
        self.margins = long.map(|body| (body.start, line.len() - body.end));
        self.gap = match EDGE.find_iter(line.as_bytes()).last() {
            Some(edge) => is_begin(&edge).then_some(0),
            None if body.is_some() => Some(0),
            None => self.gap.map(|gap| gap + line.len()).filter(|gap| *gap <= MAX_GAP),
        };
        let Some(body) = body else { return (line, 0) };
        line.replace_range(body, MASK);
        (line, 1)
    }

    fn body(&self, line: &[u8]) -> Option<Range<usize>> {
        if let Some(runs) = encoded(line, 0..line.len()).reduce(|first, last| first.start..last.end)
        {
            return Some(runs);
        }
        let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=".contains(byte);
        let between = |(before, after): (usize, usize)| {
            let middle = before..line.len().saturating_sub(after);
            (!middle.is_empty() && line[middle.clone()].iter().all(is_base64)).then_some(middle)
        };
        let blanks =
            (line.len() - line.trim_ascii_start().len(), line.len() - line.trim_ascii_end().len());
        self.margins.and_then(between).or(between(blanks).filter(|body| body.len() >= MIN_RUN))
    }
}
