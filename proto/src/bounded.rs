//! Text whose size limit is part of its type, so that no path into a record can skip the limit.

use std::{fmt, ops::Deref};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Text of at most `MAX` bytes. Longer text is truncated, also on deserialising: stores and
/// released nodes hold such text, and an error would lose the whole value around it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "String")]
#[schemars(inline, description = "")]
pub struct Short<const MAX: usize>(String);

impl<const MAX: usize> Short<MAX> {
    pub fn cut(text: &str) -> Self {
        Self(shorten(text, MAX))
    }
}

impl<const MAX: usize> From<String> for Short<MAX> {
    fn from(text: String) -> Self {
        if text.len() <= MAX { Self(text) } else { Self::cut(&text) }
    }
}

impl<const MAX: usize> From<Short<MAX>> for String {
    fn from(text: Short<MAX>) -> Self {
        text.0
    }
}

impl<const MAX: usize> Deref for Short<MAX> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<const MAX: usize> fmt::Display for Short<MAX> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Truncates `text` to at most `max` bytes, ending in an ellipsis if anything was cut.
pub fn shorten(text: &str, max: usize) -> String {
    if text.len() <= max {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(max - '…'.len_utf8())])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cbor;

    #[test]
    fn it_travels_as_plain_text_and_longer_text_is_cut_between_characters() {
        assert_eq!(cbor::encode(&Short::<8>::cut("12345678")), cbor::encode("12345678"));
        let read: Short<8> = cbor::decode(&cbor::encode("ééééé")).unwrap();
        assert_eq!(&*read, "éé…");
    }
}
