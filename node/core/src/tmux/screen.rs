//! Whether a line may be typed into a pane, judged by what the pane shows.
//!
//! Keys that reach a question could answer it for the person, and no list of questions is complete.
//! So a pane must show an empty input line, and any doubt only delays a wake-up.

use unicode_width::UnicodeWidthChar;

/// How far up from the bottom a menu or an input box is looked for.
const LAST_LINES: usize = 16;
const FRAME: [char; 5] = [' ', '\u{a0}', '│', '┃', '▌'];
const RULES: [char; 8] = ['─', '━', '▀', '▄', '╭', '╮', '╰', '╯'];
/// What ends an input line on which nothing has been typed.
const PROMPTS: [char; 7] = ['>', '❯', '›', '»', '$', '#', '%'];
const POINTERS: [char; 5] = ['>', '❯', '›', '●', '▶'];
const MENU_HINTS: [&str; 5] =
    ["esc to cancel", "enter to confirm", "enter to select", "enter to continue", "allow once"];
const QUESTION_HINTS: [&str; 6] =
    ["y/n", "yes/no", "password", "passphrase", "press enter", "press any key"];

pub struct Screen<'a> {
    pub text: &'a str,
    /// The cursor's column and row. Some agents hide the real cursor in their input box, and draw
    /// their own.
    pub cursor: (usize, usize),
    pub shows_cursor: bool,
    /// A program has the whole screen, as an editor or a pager does.
    pub is_full_screen: bool,
}

impl Screen<'_> {
    pub fn is_free(&self) -> bool {
        let (before, after) = self.around_cursor();
        let is_at_input = match self.shows_cursor {
            false => self.input_box().is_some_and(|text| {
                let is_hint = text == after && is_prompt(&before);
                text.is_empty() || is_hint || text.starts_with("Type your message")
            }),
            // A cursor in an editor can stand after any character that a keyboard has.
            true if self.is_full_screen => {
                is_prompt(&before) && (!before.is_ascii() || self.input_box().is_some())
            }
            // A program that reads plain lines. A menu may have left the cursor below itself.
            true if before.is_empty() => {
                after.is_empty() && !self.may_end_in_menu() && !self.follows_question()
            }
            true if before.trim_start_matches(PROMPTS).is_empty() && after.is_empty() => {
                is_prompt(&before) && !self.follows_question()
            }
            true => is_prompt(&before),
        };
        is_at_input && !self.asks()
    }

    /// Whether `line` stands in the input, and lacks only its Enter.
    pub fn holds(&self, line: &str) -> bool {
        let (before, _) = self.around_cursor();
        // The terminal may have wrapped the line anywhere, so compare without spaces and borders.
        let unspaced = |text: &str| text.replace(FRAME, "");
        let typed = self.text.lines().take(self.cursor.1).collect::<String>() + &before;
        let is_at_cursor = !before.is_empty() && unspaced(&typed).ends_with(&unspaced(line));
        (is_at_cursor || self.input_box() == Some(line)) && !self.asks()
    }

    /// Whether the last words above the cursor's line ask for something, or list choices.
    fn follows_question(&self) -> bool {
        let above = self.text.lines().take(self.cursor.1).map(|line| line.trim_matches(FRAME));
        above.filter(|line| !line.is_empty()).last().is_some_and(|line| {
            let words = line.trim_end_matches([']', ')']).to_lowercase();
            let is_open = QUESTION_HINTS.iter().any(|hint| words.ends_with(hint));
            is_open || line.ends_with(['?', ':']) || is_numbered(line)
        })
    }

    /// The last non-blank lines, from the bottom up.
    fn last_lines(&self) -> Vec<&str> {
        let lines = self.text.lines().rev().map(|line| line.trim_matches(FRAME));
        lines.filter(|line| !line.is_empty()).take(LAST_LINES).collect()
    }

    /// Whether the screen ends in a question or an unmistakable menu, with no input line below.
    fn asks(&self) -> bool {
        let lines: Vec<String> = self.last_lines().iter().map(|line| line.to_lowercase()).collect();
        let is_question = |line: &String| {
            line.ends_with('?') || QUESTION_HINTS.iter().any(|hint| line.contains(hint))
        };
        let is_menu =
            |line: &String| is_choice(line) || MENU_HINTS.iter().any(|hint| line.contains(hint));
        let is_input = |line: &String| line.trim_start_matches(PROMPTS).is_empty();
        lines.first().is_some_and(is_question)
            || lines.iter().take_while(|line| !is_input(line)).any(is_menu)
    }

    fn may_end_in_menu(&self) -> bool {
        self.last_lines().iter().take(LAST_LINES / 2).any(|line| line.starts_with(POINTERS))
    }

    /// The text in the input box: the last line that starts with a prompt, if horizontal rules lie
    /// directly above and below it.
    fn input_box(&self) -> Option<&str> {
        let lines = self.last_lines();
        let at = lines.iter().position(|line| line.starts_with(POINTERS))?;
        let is_rule = |at: usize| lines.get(at).is_some_and(|line| line.starts_with(RULES));
        let text = lines[at].strip_prefix(PROMPTS)?.trim_matches(FRAME);
        (is_rule(at.checked_sub(1)?) && is_rule(at + 1)).then_some(text)
    }

    /// The text before the cursor on its line, and the text from the cursor on.
    fn around_cursor(&self) -> (String, String) {
        let (mut columns, row) = self.cursor;
        let line = self.text.lines().nth(row).unwrap_or_default();
        let is_past = |c: char| {
            columns.checked_sub(c.width().unwrap_or(0)).map(|left| columns = left).is_none()
        };
        let (before, after) = line.split_at(line.find(is_past).unwrap_or(line.len()));
        (before.trim_matches(FRAME).to_owned(), after.trim_matches(FRAME).to_owned())
    }
}

fn is_prompt(typed: &str) -> bool {
    // `> a >` is somebody's text, and `me@box:~$` is a prompt.
    let follows_prompt = typed.split(' ').rev().skip(1).any(|word| word.ends_with(PROMPTS));
    typed.ends_with(PROMPTS) && !follows_prompt
}

fn is_numbered(line: &str) -> bool {
    line.split_once(['.', ')']).is_some_and(|(number, _)| number.trim().parse::<u8>().is_ok())
}

/// Whether `line` is a selected menu entry, such as `❯ 1. Yes`.
fn is_choice(line: &str) -> bool {
    line.strip_prefix(POINTERS).is_some_and(is_numbered)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `_` stands for the cursor, and `^` for one that is hidden. A line `~` makes it full screen.
    fn judge(picture: &str, judge: impl Fn(&Screen) -> bool) -> bool {
        let marks = ['_', '^'];
        let at = |(row, line): (usize, &str)| {
            Some((line.chars().position(|c| marks.contains(&c))?, row))
        };
        let cursor = picture.lines().enumerate().find_map(at).unwrap();
        judge(&Screen {
            text: &picture.replace(marks, ""),
            cursor,
            shows_cursor: picture.contains('_'),
            is_full_screen: picture.ends_with("\n~"),
        })
    }

    #[test]
    fn an_empty_input_line_is_free() {
        for picture in [
            "_",
            "Done.\n_\n\n",
            "me@box:~$ _",
            "Delete it? [y/N] n\n> _",
            "• Shall I go on?\n› _Ask Codex to do anything\n~",
            "❯ 1. Yes\n  2. No\nThanks.\n> _",
            "› Join.\n• Done.\n› _Ask Codex to do anything\n  ← for agents · ? for shortcuts",
            "❯ Join.\n● Shall I go on?\n────\n❯ ^\n────\n  ? for shortcuts",
            "────\n❯ ^Try a question\n────",
            "╭────╮\n│ >   Type your message │\n╰────╯\n~/shop\n^",
        ] {
            assert!(judge(picture, |screen| screen.is_free()), "{picture}");
        }
    }

    #[test]
    fn a_question_a_menu_half_a_line_or_an_unknown_screen_is_not() {
        for picture in [
            "Overwrite it? [y/N] _",
            "Allow this command (y/n)\n_",
            "Do you want to proceed?\n_",
            "Password: _",
            "Run rm -r build?\n│ ^❯ 1. Yes │\n│   2. No  │\n╰──────╯",
            "Would you like to run it?\n› 1. Yes, proceed (y)\n  2. No (esc)\n\n_",
            "────\n Make auto mode your default?\n   ^❯ Yes, set it\n     No, keep manual mode",
            "────\n❯ ^Yes\n  No\n────",
            "Pick one\n_❯ Yes\n  No",
            "Pick one\n❯ Yes\n  No\n_",
            "────\n❯\n────\nTrust it\n❯ Yes\n  No\n^",
            "Loading\n^",
            "> fix the bug in_",
            "────\n❯ fix the bug in^\n────",
            "$ sort names >_",
            "one\n_\nthree\n~",
            "Subject\n# _\n~",
            "Really overwrite it?\n> _",
            "Type anything to go on:\n_",
            "1) keep\n2) drop\n> _",
            "Delete it? [y/N]\n> _",
            "you_",
        ] {
            assert!(
                !judge(picture, |screen| screen.is_free() || screen.holds("News for you")),
                "{picture}"
            );
        }
    }

    #[test]
    fn a_line_that_was_typed_is_seen_in_the_input_and_not_in_the_history() {
        for (picture, expected) in [
            ("> News for you_", true),
            ("› News for\n  you_", true),
            ("────\n> News for you\n────\n^", true),
            ("❯ News for you\nTrust it\n^❯ Yes\n  No", false),
        ] {
            assert_eq!(
                judge(picture, |screen| screen.holds("News for you")),
                expected,
                "{picture}"
            );
        }
    }
}
