//! Whether a line may be typed into a pane, judged by what the pane shows.
//!
//! Keys that reach a question could answer it for the person. So any doubt holds the line back,
//! which only delays a wake-up.

use unicode_width::UnicodeWidthChar;

/// How far up from the bottom a menu is looked for.
const MENU_LINES: usize = 16;
const FRAME: [char; 5] = [' ', '\u{a0}', '│', '┃', '▌'];
/// What ends an input line on which nothing has been typed.
const PROMPTS: [char; 7] = ['>', '❯', '›', '»', '$', '#', '%'];
const POINTERS: [char; 5] = ['>', '❯', '›', '●', '▶'];
const MENU_HINTS: [&str; 5] =
    ["esc to cancel", "enter to confirm", "enter to select", "enter to continue", "allow once"];
const QUESTION_HINTS: [&str; 6] =
    ["y/n", "yes/no", "password", "passphrase", "press enter", "press any key"];

pub struct Screen<'a> {
    pub text: &'a str,
    /// Its column and row, if it is shown.
    pub cursor: Option<(usize, usize)>,
}

impl Screen<'_> {
    pub fn is_free(&self) -> bool {
        !self.asks() && self.before_cursor().is_none_or(|typed| is_blank_input(&typed))
    }

    /// Whether it ends in a question, or in a menu with no input line below.
    pub fn asks(&self) -> bool {
        let lines = self.text.lines().rev().map(|line| line.trim_matches(FRAME).to_lowercase());
        let lines: Vec<String> = lines.filter(|line| !line.is_empty()).take(MENU_LINES).collect();
        let is_question = |line: &String| {
            line.ends_with('?') || QUESTION_HINTS.iter().any(|hint| line.contains(hint))
        };
        let is_menu =
            |line: &String| is_choice(line) || MENU_HINTS.iter().any(|hint| line.contains(hint));
        let is_input = |line: &String| line.trim_start_matches(PROMPTS).is_empty();
        lines.first().is_some_and(is_question)
            || lines.iter().take_while(|line| !is_input(line)).any(is_menu)
    }

    fn before_cursor(&self) -> Option<String> {
        let (mut columns, row) = self.cursor?;
        let fits = |c: &char| {
            columns.checked_sub(c.width().unwrap_or(0)).map(|left| columns = left).is_some()
        };
        Some(self.text.lines().nth(row)?.chars().take_while(fits).collect())
    }
}

fn is_blank_input(typed: &str) -> bool {
    let typed = typed.trim_matches(FRAME);
    // `> a >` is somebody's text, and `me@box:~$` is a prompt.
    let follows_prompt = typed.split(' ').rev().skip(1).any(|word| word.ends_with(PROMPTS));
    typed.is_empty() || (typed.ends_with(PROMPTS) && !follows_prompt)
}

/// Such as `❯ 1. Yes`.
fn is_choice(line: &str) -> bool {
    let number = line.strip_prefix(POINTERS).and_then(|rest| rest.split_once(['.', ')']));
    number.is_some_and(|(number, _)| number.trim().parse::<u8>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `_` stands for the cursor.
    fn is_free(picture: &str) -> bool {
        let at = |(row, line): (usize, &str)| Some((line.chars().position(|c| c == '_')?, row));
        let cursor = picture.lines().enumerate().find_map(at);
        Screen { text: &picture.replace('_', ""), cursor }.is_free()
    }

    #[test]
    fn an_empty_input_line_is_free() {
        for picture in [
            "_",
            "Done.\n_\n\n",
            "me@box:~$ _",
            "Shall I go on?\n╭────╮\n│ > _ │\n╰────╯\n  ? for shortcuts",
            "› _Explain this codebase\n  100% context left",
            "❯ 1. Yes\n  2. No\nThanks.\n> _",
            "Working…\n❯\n────",
        ] {
            assert!(is_free(picture), "{picture}");
        }
    }

    #[test]
    fn a_question_a_menu_or_half_a_line_is_not() {
        for picture in [
            "Overwrite it? [y/N] _",
            "Allow this command (y/n)\n_",
            "Do you want to proceed?\n_",
            "Password: _",
            "Run rm -r build?\n│ ❯ 1. Yes │\n│   2. No  │\n╰──────╯",
            "Would you like to run it?\n› 1. Yes, proceed (y)\n  2. No (esc)\n\n_",
            "● Allow once\n  Allow always\n  No",
            "> fix the bug in_",
            "$ sort names >_",
        ] {
            assert!(!is_free(picture), "{picture}");
        }
    }
}
