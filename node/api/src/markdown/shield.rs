//! Hiding from the parser the signs that it would swallow, and bringing them back afterwards.

/// Each sign with its stand-in. Unicode reserves these code points for a program's own use.
pub const BACKSLASH: (char, char) = ('\\', '\u{fdd0}');
const AMPERSAND: (char, char) = ('&', '\u{fdd1}');
const COLON: (char, char) = (':', '\u{fdd2}');
const PIPE: (char, char) = ('|', '\u{fdd3}');
const ALL: [(char, char); 4] = [BACKSLASH, AMPERSAND, COLON, PIPE];

/// Gives `None` for a text that holds a stand-in of its own.
pub fn hide(text: &str) -> Option<String> {
    if text.contains(ALL.map(|(_, stand_in)| stand_in)) {
        return None;
    }
    let mut hidden = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let mut code = code_spans(line).into_iter().peekable();
        for (at, sign) in line.char_indices() {
            code.next_if(|(_, end)| *end <= at);
            let is_code = code.peek().is_some_and(|(start, _)| *start < at);
            hidden.push(match sign {
                '\\' => BACKSLASH.1,
                '&' => AMPERSAND.1,
                // `[FAIL]: name` would define a link, and vanish.
                ':' if line[..at].ends_with(']') => COLON.1,
                // In a table it would end the cell.
                '|' if is_code || line[..at].ends_with('\\') => PIPE.1,
                other => other,
            });
        }
    }
    Some(hidden)
}

pub fn reveal(text: &str) -> String {
    let sign_of =
        |c: char| ALL.iter().find(|(_, stand_in)| *stand_in == c).map_or(c, |(sign, _)| *sign);
    text.chars().map(sign_of).collect()
}

/// Where each run of backticks starts, with the start of the next run of the same length.
fn code_spans(line: &str) -> Vec<(usize, usize)> {
    let (mut spans, mut open, mut at) = (Vec::new(), None, 0);
    for run in line.as_bytes().chunk_by(|a, b| (*a == b'`') == (*b == b'`')) {
        match open {
            _ if run[0] != b'`' => {}
            None => open = Some((at, run.len())),
            Some((start, length)) if length == run.len() => {
                spans.push((start, at));
                open = None;
            }
            Some(_) => {}
        }
        at += run.len();
    }
    spans
}
