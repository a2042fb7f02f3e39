//! The values that this machine's person has stored as secrets. They can have any shape, so they are
//! looked for by their bytes, as they are and in the encodings in which programs print them.

use std::{
    collections::BTreeSet,
    ops::Range,
    sync::{Arc, PoisonError, RwLock},
};

use aho_corasick::AhoCorasick;
use data_encoding::{BASE64_NOPAD, BASE64URL_NOPAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// The fewest bytes of a secret. Masking a shorter one would garble ordinary text.
pub const MIN_SECRET: usize = 4;
/// The fewest bytes of a line of a secret, or of its base64, that are masked by themselves.
const MIN_PART: usize = 8;

/// A process serves one machine, and masks in so many places that each could not be handed the list.
static CURRENT: RwLock<Option<Arc<Known>>> = RwLock::new(None);

pub(super) struct Known {
    forms: BTreeSet<Vec<u8>>,
    finder: AhoCorasick,
}

/// From now on, everything that this process masks hides `values` too.
pub fn set_secrets<'a>(values: impl IntoIterator<Item = &'a str>) {
    *CURRENT.write().unwrap_or_else(PoisonError::into_inner) = Known::of(values).map(Arc::new);
}

pub fn holds_secret(bytes: &[u8]) -> bool {
    Known::current().is_some_and(|known| known.finder.is_match(bytes))
}

impl Known {
    pub fn current() -> Option<Arc<Self>> {
        CURRENT.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn of<'a>(values: impl IntoIterator<Item = &'a str>) -> Option<Self> {
        let forms =
            BTreeSet::from_iter(values.into_iter().flat_map(forms_of).map(String::into_bytes));
        let finder = AhoCorasick::new(&forms).expect("the secrets are far too few to overflow it");
        (!forms.is_empty()).then_some(Self { forms, finder })
    }

    pub fn find<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = Range<usize>> + 'a {
        self.finder.find_overlapping_iter(bytes).map(|found| found.range())
    }

    /// Where the end of `bytes` starts to look like a secret that later bytes could complete.
    pub fn unfinished(&self, bytes: &[u8]) -> usize {
        let earliest = bytes.len().saturating_sub(self.finder.max_pattern_len());
        let starts_a_form = |at: &usize| {
            let end = &bytes[*at..];
            let bounds = (std::ops::Bound::Excluded(end), std::ops::Bound::Unbounded);
            self.forms.range::<[u8], _>(bounds).next().is_some_and(|form| form.starts_with(end))
        };
        (earliest..bytes.len()).find(starts_a_form).unwrap_or(bytes.len())
    }
}

fn forms_of(value: &str) -> Vec<String> {
    const IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    let mut forms = vec![value.to_owned(), utf8_percent_encode(value, IN_URL).to_string()];
    forms.extend(in_json(value));
    forms.retain(|form| form.len() >= MIN_SECRET);
    let mut parts = Vec::from_iter(value.lines().map(|line| line.trim().to_owned()));
    // Within a longer text, as in HTTP's `Basic`, its base64 depends on where it starts.
    for skipped in 0..3 {
        let rest = value.as_bytes().get(skipped..).unwrap_or_default();
        let whole_groups = &rest[..rest.len() / 3 * 3];
        parts.extend([BASE64_NOPAD, BASE64URL_NOPAD].map(|base| base.encode(whole_groups)));
    }
    // `base64` and `openssl` break their output into lines of these widths.
    let encoded = BASE64_NOPAD.encode(&value.as_bytes()[..value.len() / 3 * 3]);
    for width in [76, 64] {
        parts.extend(
            encoded.as_bytes().chunks(width).map(|line| String::from_utf8_lossy(line).into_owned()),
        );
    }
    forms.extend(parts.into_iter().filter(|part| part.len() >= MIN_PART));
    forms
}

/// `value` within a JSON string, as the usual encoders escape it: only where they must, or also beyond ASCII,
/// with or without `/`, or also what HTML reads.
fn in_json(value: &str) -> [String; 4] {
    let quoted = serde_json::Value::from(value).to_string();
    let least = &quoted[1..quoted.len() - 1];
    let escaping = |is_escaped: fn(char) -> bool| -> String {
        let escape = |it: char| {
            it.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
        };
        least.chars().map(|it| if is_escaped(it) { escape(it) } else { it.to_string() }).collect()
    };
    let ascii = escaping(|it| !it.is_ascii());
    [least.to_owned(), ascii.replace('/', "\\/"), ascii, escaping(|it| "<>&".contains(it))]
}

/// Masks only the stored secrets in output that must otherwise stay exact, and flow at once.
#[derive(Default)]
pub struct SecretStream {
    held: Vec<u8>,
}

impl SecretStream {
    /// Takes more output, and gives back all that cannot be the start of a secret. Empty `bytes` end the output.
    pub fn push<'a>(&mut self, bytes: &'a [u8]) -> std::borrow::Cow<'a, [u8]> {
        match Known::current() {
            None if self.held.is_empty() => bytes.into(),
            known => self.push_with(known.as_deref(), bytes).into(),
        }
    }

    fn push_with(&mut self, known: Option<&Known>, bytes: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(bytes);
        let Some(known) = known else { return std::mem::take(&mut self.held) };
        let mut cut = if bytes.is_empty() { self.held.len() } else { known.unfinished(&self.held) };
        let mut secrets = Vec::from_iter(known.find(&self.held));
        // A secret that the cut would split waits whole.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.start));
        for secret in &secrets {
            if secret.start < cut && cut < secret.end && self.held.len() <= super::MAX_HELD {
                cut = secret.start;
            }
        }
        let rest = self.held.split_off(cut);
        let mut released = std::mem::replace(&mut self.held, rest);
        for secret in secrets.into_iter().filter(|secret| secret.start < cut) {
            released[secret.start..secret.end.min(cut)].fill(b'*');
        }
        released
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(secret: &str, pieces: &[&[u8]]) -> String {
        let (known, mut stream) = (Known::of([secret]), SecretStream::default());
        let pieces = pieces.iter().copied().filter(|piece| !piece.is_empty()).chain([&b""[..]]);
        String::from_utf8(
            pieces.flat_map(|piece| stream.push_with(known.as_ref(), piece)).collect(),
        )
        .unwrap()
    }

    #[test]
    fn a_secret_is_masked_wherever_the_output_is_cut() {
        let output = "a é pw\nrd\" b é p é pw\nrd\"".as_bytes();
        for cut in 0..output.len() {
            assert_eq!(
                masked("é pw\nrd\"", &[&output[..cut], &output[cut..]]),
                "a ********* b é p *********"
            );
        }
    }

    #[test]
    fn it_is_masked_in_json_urls_and_base64_and_line_by_line() {
        let secret = "first line/\"1\"\nsecond line";
        for (output, part) in [
            (r#"{"a":"first line/\"1\"\nsecond line"}"#.to_owned(), "first"),
            ("?a=first%20line%2F%221%22%0Asecond%20line".to_owned(), "first"),
            ("+ second line\r\n".to_owned(), "second"),
        ] {
            assert!(!masked(secret, &[output.as_bytes()]).contains(part), "{output}");
        }
        for user in ["", "a:", "ab:", "abc:"] {
            let output = BASE64_NOPAD.encode(format!("{user}{secret}").as_bytes());
            assert!(masked(secret, &[output.as_bytes()]).contains(&"*".repeat(32)), "{user}");
        }
    }

    #[test]
    fn it_is_masked_as_other_json_encoders_write_it_and_in_wrapped_base64() {
        for output in [r"p\u00e4ss/w&rd", r"p\u00e4ss\/w&rd", r"päss/w\u0026rd"] {
            assert_eq!(masked("päss/w&rd", &[output.as_bytes()]), "*".repeat(output.len()));
        }
        let secret = String::from_iter((0..120).map(|number| char::from(b'!' + number % 90)));
        for width in [76, 64] {
            let encoded = BASE64_NOPAD.encode(secret.as_bytes());
            let wrapped = Vec::from_iter(encoded.as_bytes().chunks(width)).join(&b'\n');
            assert_eq!(masked(&secret, &[&wrapped]).replace(['*', '\n'], ""), "");
        }
    }

    #[test]
    fn output_that_starts_no_secret_is_not_held_back() {
        let (known, mut stream) = (Known::of(["hunter2"]), SecretStream::default());
        assert_eq!(stream.push_with(known.as_ref(), b"name? "), b"name? ");
        assert_eq!(stream.push_with(known.as_ref(), b"a hun"), b"a ");
        assert_eq!(stream.push_with(known.as_ref(), b"dred."), b"hundred.");
    }
}
