//! Telling whether a command is one program with its arguments, so that a pattern can cover it.

use crate::{grant::Pattern, task::command_line};

const SHELLS: [&str; 4] = ["sh", "bash", "dash", "zsh"];
/// Programs whose arguments are another command, so that their first words say nothing of it.
const WRAPPERS: [&str; 12] = [
    "command", "doas", "env", "eval", "exec", "nice", "nohup", "ssh", "sudo", "time", "timeout",
    "xargs",
];

/// A command that runs one program, and neither chains, substitutes nor redirects.
#[derive(Clone, Debug, PartialEq)]
pub struct SimpleCommand(Vec<String>);

impl SimpleCommand {
    /// Reads a line that a shell would run.
    pub fn from_line(line: &str) -> Option<Self> {
        let line = line.trim();
        let line = line.strip_suffix(" 2>&1").unwrap_or(line);
        Self::from_argv(&shlex::split(line).filter(|_| has_only_words(line))?)
    }

    /// Reads arguments that no shell sees, unless they start one with a line to run.
    pub fn from_argv(argv: &[String]) -> Option<Self> {
        let program = argv.first()?;
        let name = ["/bin/", "/usr/bin/"].iter().find_map(|folder| program.strip_prefix(folder));
        if !SHELLS.contains(&name.unwrap_or(program)) {
            let starts_shell = |pair: &[String]| {
                SHELLS.contains(&file_name(&pair[0])) && pair[1].starts_with(['-', '+'])
            };
            return (!argv[1..].windows(2).any(starts_shell)).then(|| Self(argv.to_vec()));
        }
        match &argv[1..] {
            [flag, line] if flag == "-c" || flag == "-lc" => Self::from_line(line),
            [script, ..] if !script.starts_with(['-', '+']) => Some(Self(argv.to_vec())),
            _ => None,
        }
    }

    pub fn fits(&self, pattern: &Pattern) -> bool {
        pattern.with_open_end().matches(&self.0)
    }

    /// A pattern for this program and its subcommand, with any further arguments. A flag such as `-c`,
    /// a variable or a wrapper says little of what will run, so then the pattern is the command itself.
    pub fn suggestion(&self) -> Option<String> {
        let is_vague = self.0.get(1).is_some_and(|word| word.starts_with('-'))
            || self.0[0].contains('=')
            || WRAPPERS.contains(&file_name(&self.0[0]));
        let (words, more) =
            if is_vague { (&self.0[..], "") } else { (&self.0[..self.0.len().min(2)], " ...") };
        let pattern = command_line(words) + more;
        let is_literal = !words.iter().any(|word| word.contains(['*', '?']) || word == "...");
        (is_literal && pattern.parse().is_ok_and(|it| self.fits(&it))).then_some(pattern)
    }
}

fn file_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

/// Whether a shell would find nothing in `line` but words, quotes and file name patterns.
fn has_only_words(line: &str) -> bool {
    let (mut quote, mut characters) = (None, line.chars());
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (Some('\''), _) => {}
            (_, '\\') if characters.next().is_none_or(char::is_control) => return false,
            (_, '$' | '`') => return false,
            (None, '\'' | '"') => quote = Some(character),
            (None, ';' | '&' | '|' | '<' | '>' | '(' | ')' | '{' | '}' | '#') => return false,
            (None, _) if character.is_control() && character != '\t' => return false,
            _ => {}
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(pattern: &str, line: &str) -> bool {
        SimpleCommand::from_line(line).is_some_and(|it| it.fits(&pattern.parse().unwrap()))
    }

    #[test]
    fn a_pattern_covers_one_command_in_any_spelling() {
        for line in [
            "cargo test",
            "cargo test --lib 2>&1",
            "cargo  'test' 'a;b' \"c|d\" e\\&f '$HOME'",
            "/bin/bash -lc 'cargo test x'",
        ] {
            assert!(covers("cargo test ...", line) && covers("cargo test *", line), "{line}");
        }
        assert!(covers("sh check.sh ...", "sh check.sh"));
        assert!(!covers("cargo test ...", "cargo testament"));
        assert!(!covers("cat docs/*", "cat docs/a /etc/passwd"));
    }

    #[test]
    fn a_suggestion_is_no_wider_than_a_subcommand() {
        let suggest = |line| SimpleCommand::from_line(line).unwrap().suggestion();
        assert_eq!(suggest("cargo test --lib").unwrap(), "cargo test ...");
        assert_eq!(suggest("python3 -c 'print(1)'").unwrap(), "python3 -c 'print(1)'");
        assert_eq!(suggest("rm *"), None);
        assert_eq!(suggest("timeout 60 cargo test").unwrap(), "timeout 60 cargo test");
        assert!(!suggest("A=1 B=2 cargo test").unwrap().contains("..."));
    }

    #[test]
    fn no_pattern_covers_a_second_command() {
        for rest in [
            "; rm x",
            "&& rm x",
            "|| rm x",
            "| sh",
            "& rm x",
            "\nrm x",
            "\rrm x",
            "$(rm x)",
            "`rm x`",
            "\"$(rm x)\"",
            "\"`rm x`\"",
            "> x",
            "<(rm x)",
            "2>&1; rm x",
            "'open",
            "\\' ; rm x \\'",
            "#'\nrm x #'",
            "$'\\''; rm x #'",
        ] {
            let line = format!("cargo test {rest}");
            assert!(!covers("...", &line), "{line}");
            let wrapped = ["sh", "-c", &line].map(String::from);
            assert_eq!(SimpleCommand::from_argv(&wrapped), None, "{line}");
        }
        assert!(!covers("sh ...", "sh -ec 'true; rm x'"));
        assert!(!covers("timeout 60 ...", "timeout 60 /bin/sh -c 'true; rm x'"));
        assert!(!covers("cargo test ...", "./bash -c 'cargo test'"));
    }
}
