//! Text for people: tables, ages, and escaping that keeps anyone's words from steering a terminal.

use std::{borrow::Cow, fmt::Write};

use bedo_proto::Time;
use jiff::tz::TimeZone;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::Stamp;

/// Control codes, and the marks that make text display in another order than it has.
fn steers_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes every character that could control a terminal, except line ends and tabs.
pub fn harmless(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        match c {
            '\n' | '\t' => safe.push(c),
            c if steers_terminal(c) => safe.extend(c.escape_default()),
            c => safe.push(c),
        }
    }
    safe
}

pub fn json(value: &impl Serialize) -> serde_json::Result<String> {
    Ok(harmless_json(&serde_json::to_string(value)?).into_owned())
}

/// Escapes, in one line of JSON, the characters that JSON allows unescaped but that a terminal
/// would act on. The JSON keeps its meaning.
pub fn harmless_json(json: &str) -> Cow<'_, str> {
    if json.is_ascii() && !json.contains('\x7f') {
        return json.into();
    }
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        if steers_terminal(c) { _ = write!(safe, "\\u{:04x}", u32::from(c)) } else { safe.push(c) }
    }
    safe.into()
}

/// Escapes text onto one line, so that it cannot pass for the next row.
pub fn line(text: &str) -> String {
    harmless(text).replace('\n', "\\n").replace('\t', " ")
}

/// Indents text under a heading, so that it cannot pass for the next heading.
pub fn indented(text: &str) -> String {
    text.trim_end().split('\n').map(|line| format!("  {line}\n")).collect()
}

pub fn clipped(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Such as `1 file` or `3 files`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Such as `812 B` or `1.4 MiB`.
pub fn size(bytes: u64) -> String {
    match (bytes.max(1).ilog2() / 10).min(4) {
        0 => format!("{bytes} B"),
        power => format!(
            "{:.1} {}iB",
            bytes as f64 / 1024f64.powi(power as i32),
            ["K", "M", "G", "T"][power as usize - 1]
        ),
    }
}

/// A table's cell for a list.
pub fn joined<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(",")
}

fn span(from: Time, to: Time) -> String {
    match to.since(from).as_secs_f64() {
        seconds @ ..90.0 => format!("{seconds:.0}s"),
        seconds @ ..5400.0 => format!("{:.0}m", seconds / 60.0),
        seconds @ ..172_800.0 => format!("{:.0}h", seconds / 3600.0),
        seconds => format!("{:.0}d", seconds / 86_400.0),
    }
}

pub fn age(at: Stamp) -> String {
    span(at.0, bedo_sys::now())
}

/// Such as `in 8h` or `5m ago`.
pub fn relative(at: Stamp) -> String {
    let now = bedo_sys::now();
    if at.0 > now { format!("in {}", span(now, at.0)) } else { format!("{} ago", span(at.0, now)) }
}

pub fn local(at: Stamp) -> String {
    at.timestamp().to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

/// Labelled lines. One without a value is left out.
pub fn fields<const N: usize>(fields: [(&str, Option<String>); N]) -> String {
    let width = fields.iter().map(|(label, _)| label.len() + 1).max().unwrap_or(0);
    let row = |(label, value): (&str, Option<String>)| {
        Some(format!("{:width$} {}\n", format!("{label}:"), line(&value?)))
    };
    fields.into_iter().filter_map(row).collect()
}

/// Rows of cells, each with the lines that stand under it.
pub struct Table<const N: usize>(Vec<([String; N], String)>);

impl<const N: usize> Table<N> {
    pub fn new(headings: [&str; N]) -> Self {
        Self(vec![(headings.map(String::from), String::new())])
    }

    pub fn row(&mut self, cells: [&dyn ToString; N]) {
        let cell = |cell: &dyn ToString| {
            Some(line(&cell.to_string()))
                .filter(|text| !text.is_empty())
                .unwrap_or_else(|| "-".to_owned())
        };
        self.0.push((cells.map(cell), String::new()));
    }

    /// Adds a line under the last row. It does not widen the columns.
    pub fn under(&mut self, text: &str) {
        if let Some((_, lines)) = self.0.last_mut() {
            lines.push_str(&indented(&line(text)));
        }
    }

    /// The table, or `empty` if it has no rows.
    pub fn or(self, empty: &str) -> String {
        if self.0.len() == 1 {
            return empty.to_owned();
        }
        let widths: [usize; N] = std::array::from_fn(|at| {
            self.0.iter().map(|(cells, _)| cells[at].width()).max().unwrap_or(0)
        });
        let row = |(cells, under): &([String; N], String)| {
            let padded = cells
                .iter()
                .zip(widths)
                .map(|(cell, width)| cell.clone() + &" ".repeat(width - cell.width() + 2));
            format!("{}\n{under}", padded.collect::<String>().trim_end())
        };
        self.0.iter().map(row).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\x1b]0;x\x07\rb\u{9b}2J\u{202e}c\n\tü";

    #[test]
    fn control_codes_are_spelled_out() {
        assert_eq!(harmless(HOSTILE), "a\\u{1b}]0;x\\u{7}\\rb\\u{9b}2J\\u{202e}c\n\tü");
    }

    #[test]
    fn json_is_harmless_and_means_the_same() {
        let json = json(&HOSTILE).unwrap();
        assert!(!json.contains(steers_terminal));
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), HOSTILE);
    }

    #[test]
    fn columns_line_up_by_what_a_terminal_shows() {
        let mut table = Table::new(["NAME", "X"]);
        table.row([&"東京都", &"one\ntwo"]);
        table.under("a long line that stands alone");
        table.row([&"b", &""]);
        assert_eq!(
            table.or(""),
            "NAME    X\n東京都  one\\ntwo\n  a long line that stands alone\nb       -\n"
        );
    }
}
