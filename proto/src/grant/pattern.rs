use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

const MORE: &str = "...";

#[derive(Debug, thiserror::Error)]
pub enum BadPattern {
    #[error("the pattern has an unclosed quote or ends in a backslash")]
    Unclosed,
    #[error("the pattern is empty")]
    Empty,
}

/// A command line that is matched argument by argument. `*` and `?` match within one argument,
/// and a last word `...` matches any more.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pattern(Vec<String>);

impl Pattern {
    pub fn matches(&self, argv: &[String]) -> bool {
        let (words, count_fits) = match self.0.split_last() {
            Some((last, words)) if last == MORE => (words, argv.len() >= words.len()),
            _ => (&self.0[..], argv.len() == self.0.len()),
        };
        count_fits && words.iter().zip(argv).all(|(word, arg)| WildMatch::new(word).matches(arg))
    }

    /// The same pattern, in which a last word `*` also means any more arguments.
    pub(crate) fn with_open_end(&self) -> Self {
        let mut words = self.0.clone();
        if let Some(last) = words.last_mut().filter(|last| *last == "*") {
            MORE.clone_into(last);
        }
        Self(words)
    }
}

impl FromStr for Pattern {
    type Err = BadPattern;

    fn from_str(text: &str) -> Result<Self, BadPattern> {
        let words = shlex::split(text).ok_or(BadPattern::Unclosed)?;
        if words.is_empty() { Err(BadPattern::Empty) } else { Ok(Self(words)) }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&crate::task::command_line(&self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_argument_by_argument() {
        let cases: [(&str, &[&str], bool); 10] = [
            ("cargo test", &["cargo", "test"], true),
            ("cargo test", &["cargo", "test", "--release"], false),
            ("cargo test", &["cargo test"], false),
            ("cargo test ...", &["cargo", "test"], true),
            ("cargo test ...", &["cargo", "test", "a", "b"], true),
            ("cargo test ...", &["cargo"], false),
            ("echo *", &["echo", "a b"], true),
            ("echo *", &["echo", "a", "b"], false),
            ("sh -c 'make ?'", &["sh", "-c", "make x"], true),
            ("echo ... x", &["echo", "y", "x"], false),
        ];
        for (pattern, argv, expected) in cases {
            let argv: Vec<String> = argv.iter().map(|arg| arg.to_string()).collect();
            let matched = pattern.parse::<Pattern>().unwrap().matches(&argv);
            assert_eq!(matched, expected, "{pattern} on {argv:?}");
        }
    }
}
