//! What counts as a mention in a run of prose.

use std::ops::Range;

use bedo_proto::mask::MASK;

/// The longest handle: a Bedo's id, a dot and a machine's name.
const MAX_HANDLE_CHARS: usize = 129;

/// The signs that start a mention. Japanese and Chinese keyboards type the full-width one.
pub(super) const SIGNS: [char; 2] = ['@', '＠'];

/// An `@` that starts a word.
#[derive(Debug, PartialEq)]
pub struct Mention {
    /// All after the `@` that could be part of a handle.
    word: String,
}

impl Mention {
    /// Each handle that may be meant, the longest first. Chinese puts no space after a name, and
    /// Japanese and Korean attach a particle to it, so only the known names tell where it ends.
    pub fn readings(&self) -> impl Iterator<Item = &str> {
        let word = self.word.as_str();
        let ends = word.char_indices().map(|(at, last)| at + last.len_utf8()).rev();
        ends.map(|end| word.split_at(end)).filter_map(|(handle, rest)| {
            let rest = rest.trim_start_matches(PUNCTUATION);
            let may_end =
                rest.is_empty() || rest.starts_with(is_unspaced) || handle.ends_with(is_unspaced);
            (may_end && !handle.ends_with(['.', '-'])).then_some(handle)
        })
    }

    pub fn means_person(&self, person: &str) -> bool {
        let own = word_for(person);
        self.readings()
            .map(str::to_lowercase)
            .any(|word| word == own || EVERYBODY.contains(&word.as_str()))
    }

    /// The likeliest handle, judged from the text alone, without knowing which Bedos exist.
    pub fn as_written(&self) -> &str {
        let end = self.word.find(is_unspaced).filter(|at| *at > 0).unwrap_or(self.word.len());
        self.word[..end].trim_end_matches(PUNCTUATION)
    }
}

/// The words that mention every person of a thread.
pub const EVERYBODY: [&str; 4] = ["all", "channel", "everyone", "here"];

/// The word that mentions a person, whose name is free text: `Front Desk` is `@front-desk`.
pub fn word_for(person: &str) -> String {
    let name = person.to_lowercase();
    let parts = name.split(|c: char| !c.is_alphanumeric() && !PUNCTUATION.contains(&c));
    Vec::from_iter(parts.filter(|part| !part.is_empty()))
        .join("-")
        .trim_matches(PUNCTUATION)
        .to_owned()
}

/// What a handle may hold besides letters and digits.
const PUNCTUATION: [char; 3] = ['-', '_', '.'];

/// Thai, Lao, Burmese, Khmer, Chinese, Japanese and Korean, where no space need part a name from
/// the word beside it.
fn is_unspaced(c: char) -> bool {
    matches!(c,
        '\u{e00}'..='\u{eff}'
        | '\u{1000}'..='\u{109f}'
        | '\u{1100}'..='\u{11ff}'
        | '\u{1780}'..='\u{17ff}'
        | '\u{2e80}'..='\u{d7ff}'
        | '\u{f900}'..='\u{faff}'
        | '\u{ff66}'..='\u{ffdc}'
        | '\u{20000}'..='\u{3ffff}')
}

/// Each mention in `prose`, with the place of its `@` and its handle as written. An e-mail
/// address, a URL and a package's scope hold none.
pub(super) fn find(prose: &str) -> impl Iterator<Item = (Range<usize>, Mention)> {
    let (mut in_url, mut last_end) = (false, None);
    prose.char_indices().filter_map(move |(at, c)| {
        in_url = c.is_ascii_graphic() && (in_url || prose[at..].starts_with("://"));
        let is_next_of_several = last_end.is_some_and(|end| prose.get(end..at) == Some("/"));
        if !SIGNS.contains(&c) || in_url || (continues_a_word(&prose[..at]) && !is_next_of_several)
        {
            return None;
        }
        let start = at + c.len_utf8();
        let rest = &prose[start..];
        let in_handle = |c: &char| c.is_alphanumeric() || PUNCTUATION.contains(c);
        let word: String = rest.chars().take_while(in_handle).take(MAX_HANDLE_CHARS).collect();
        let is_scope =
            rest[word.len()..].strip_prefix('/').is_some_and(|next| !next.starts_with(SIGNS))
                && !word.contains(is_unspaced);
        if is_scope || !word.starts_with(char::is_alphanumeric) {
            return None;
        }
        let mention = Mention { word };
        let end = start + mention.as_written().len();
        last_end = Some(end);
        Some((at..end, mention))
    })
}

fn continues_a_word(before: &str) -> bool {
    let before = before.trim_end_matches('_');
    before.ends_with(MASK)
        || before.ends_with(|c: char| c == '/' || (c.is_alphanumeric() && !is_unspaced(c)))
}

#[cfg(test)]
mod tests {
    use crate::markdown::mentions;

    fn written(text: &str) -> Vec<String> {
        mentions(text).iter().map(|mention| mention.as_written().to_owned()).collect()
    }

    #[test]
    fn only_words_that_address_somebody_are_mentions() {
        let text = "@a, ask (@B.gpu-box). Not me@example.com, @types/node, x.com/@y or `@code`;\n\
                    ```\n@fenced\n```\n@ünï? @ @. A stray ` before @last";
        assert_eq!(written(text), ["a", "B.gpu-box", "ünï", "last"]);
        for text in [
            "请@dev看一下",
            "@devさん",
            "@dev님",
            "_@dev_",
            "**@dev**",
            "＠dev さん",
            "请_@dev_看",
            "> @dev",
        ] {
            assert_eq!(written(text), ["dev"], "{text}");
        }
        assert_eq!(written("@dev/@chief.box please look"), ["dev", "chief.box"]);
        let code = ["``a ` @dev``", "~~~\n@dev\n~~~", "a\n\n    @dev"];
        let addresses =
            ["[@dev](https://x.test)", "https://x.test/?u=@dev", "a_@dev", "[masked]@dev"];
        for text in code.into_iter().chain(addresses) {
            assert_eq!(written(text), [""; 0], "{text}");
        }
    }

    #[test]
    fn a_person_is_mentioned_by_their_name_as_one_word() {
        let means = |text| mentions(text)[0].means_person("Front Desk (2nd)");
        assert!(means("@Front-Desk-2nd, look") && means("@everyone"));
        assert!(!means("@front") && !means("@chief.front-desk-2nd"));
    }

    #[test]
    fn a_handle_may_end_wherever_the_script_needs_no_space() {
        let readings = |text| Vec::from_iter(mentions(text)[0].readings().map(String::from));
        assert_eq!(readings("@dev.b看看"), ["dev.b看看", "dev.b看", "dev.b"]);
        assert_eq!(readings("@小明ok"), ["小明ok", "小明", "小"]);
        assert_eq!(readings("@developer_."), ["developer_", "developer"]);
    }
}
