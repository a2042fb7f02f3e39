//! The terms under which a message is indexed, and the FTS5 query that finds a text among them.
//!
//! FTS5's own `trigram` tokenizer finds nothing shorter than three characters, which many Chinese words are, and folds
//! letter case in another way than Rust does. So the terms are made here, and FTS5 only splits them at the blanks.

use std::collections::BTreeSet;

use bedo_proto::ThreadId;

/// How many characters of a text are looked up. Each match is compared with the whole text anyway.
const MAX_LOOKED_UP: usize = 32;
/// With more threads than this, it is quicker to check the thread of each match.
const MAX_NAMED_THREADS: usize = 64;

/// The characters of `lowercase` as the `ascii` tokenizer keeps them. It would split at ASCII punctuation, so each such
/// character is replaced by one of Latin-1. A message that has the real one is then a false match, no more.
fn letters(lowercase: &str) -> impl Iterator<Item = char> {
    lowercase.chars().map(|letter| match u8::try_from(letter) {
        Ok(byte) if byte.is_ascii() && !byte.is_ascii_alphanumeric() => char::from(byte | 0x80),
        _ => letter,
    })
}

fn add(terms: &mut String, term: &[char]) {
    terms.extend(term);
    terms.push(' ');
}

/// Each run of three characters in order, so that a phrase of them is a part of the text. Then each shorter run once,
/// and the thread's id, which no run is as long as.
pub fn of_message(thread: ThreadId, text: &str) -> String {
    let (letters, mut terms) = (Vec::from_iter(letters(&text.to_lowercase())), String::new());
    letters.windows(3).for_each(|run| add(&mut terms, run));
    let mut pairs = Vec::from_iter(letters.array_windows::<2>());
    pairs.sort_unstable();
    pairs.dedup();
    pairs.into_iter().for_each(|pair| add(&mut terms, pair));
    BTreeSet::from_iter(letters).into_iter().for_each(|letter| add(&mut terms, &[letter]));
    terms + &thread.to_string()
}

pub fn query_for_thread(thread: ThreadId) -> String {
    format!("\"{thread}\"")
}

/// A query that every message in `threads` which holds `lowercase` matches. `None` if that is every message.
pub fn query(lowercase: &str, threads: &BTreeSet<ThreadId>) -> Option<String> {
    let (letters, mut phrase) =
        (Vec::from_iter(letters(lowercase).take(MAX_LOOKED_UP)), String::new());
    letters.windows(letters.len().clamp(1, 3)).for_each(|run| add(&mut phrase, run));
    let text = (!phrase.is_empty()).then(|| format!("\"{phrase}\""));
    let within = (1..=MAX_NAMED_THREADS).contains(&threads.len()).then(|| {
        format!("({})", Vec::from_iter(threads.iter().copied().map(query_for_thread)).join(" OR "))
    });
    text.into_iter().chain(within).reduce(|text, within| format!("{text} AND {within}"))
}
