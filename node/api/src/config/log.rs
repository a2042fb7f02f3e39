//! The node's log: its format, and reading it back.

use std::{fmt, fs, io, path::PathBuf, str::FromStr};

use bedo_proto::{Time, mask};
use serde::{Deserialize, Serialize};

use super::Home;
use crate::{Error, Result, Stamp};

/// The most that is read at once, so that it fits the receipt of a task.
const MAX_BYTES: usize = 512 << 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub format: Format,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Level(usize);

const LEVELS: [&str; 5] = ["trace", "debug", "info", "warn", "error"];

impl FromStr for Level {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let word = text.trim().to_lowercase().replace("warning", "warn");
        let level = LEVELS.iter().position(|level| *level == word).map(Self);
        level.ok_or_else(|| format!("{text:?} is not a level: use one of {}", LEVELS.join(", ")))
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(LEVELS[self.0])
    }
}

/// The previous log file, which was rotated out when it grew too large.
pub fn earlier(home: &Home) -> PathBuf {
    home.log().with_extension("log.1")
}

/// A task's id, or the first four or more digits of it.
#[derive(Clone, Debug)]
pub struct TaskPrefix(String);

impl FromStr for TaskPrefix {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let digits = text.trim().to_lowercase();
        if digits.len() < 4 || !digits.chars().all(|c| c.is_ascii_hexdigit()) {
            return Err(format!("{text:?} is not a task's id: give four or more of its digits"));
        }
        Ok(Self(digits))
    }
}

impl fmt::Display for TaskPrefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Which events to read. The default passes all of them.
#[derive(Default)]
pub struct Filter {
    /// This level and above.
    pub level: Option<Level>,
    pub since: Option<Time>,
    /// Only what was logged within this task's span.
    pub task: Option<TaskPrefix>,
}

impl Filter {
    fn passes(&self, event: &Heading) -> bool {
        let is_of_task =
            |prefix: &TaskPrefix| event.task.as_ref().is_some_and(|id| id.starts_with(&prefix.0));
        Some(event.level) >= self.level
            && Some(event.at) >= self.since
            && self.task.as_ref().is_none_or(is_of_task)
    }
}

/// What the first line of an event says about it.
struct Heading {
    at: Time,
    level: Level,
    /// Text that starts with the id of the event's task. More may follow the id.
    task: Option<String>,
}

impl Heading {
    /// Reads either format. Gives `None` for a line that continues an event.
    fn of(line: &str) -> Option<Self> {
        let json: Option<serde_json::Value> = serde_json::from_str(line).ok();
        let mut words = line.split_whitespace();
        let (at, level, task) = match &json {
            Some(event) => {
                let task = event["span"]["id"].as_str();
                (event["timestamp"].as_str()?, event["level"].as_str()?, task)
            }
            None => (
                words.next()?,
                words.next()?,
                words.next().and_then(|it| it.strip_prefix("task{id=")),
            ),
        };
        let (at, level) = (at.parse::<Stamp>().ok()?.0, level.parse().ok()?);
        Some(Self { at, level, task: task.map(String::from) })
    }
}

/// The last `count` lines of the events that pass `filter`.
pub fn read(home: &Home, filter: &Filter, count: u32) -> Result<Vec<String>> {
    let mut bytes = Vec::new();
    for path in [earlier(home), home.log()] {
        match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            read => bytes.extend(read.map_err(|error| Error::io("read", &path, &error))?),
        }
    }
    let text = String::from_utf8_lossy(&bytes);
    // Both are in reverse, since the log is read from its end.
    let (mut lines, mut event) = (Vec::new(), Vec::new());
    let mut size = 0;
    for line in text.lines().rev() {
        event.push(line);
        let Some(heading) = Heading::of(line) else { continue };
        if filter.passes(&heading) {
            size += event.iter().map(|line| line.len()).sum::<usize>();
            if size > MAX_BYTES || lines.len() >= count as usize {
                break;
            }
            lines.append(&mut event);
        }
        event.clear();
    }
    Ok(lines.into_iter().rev().map(|line| mask::text(line).0.into_owned()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_files_and_formats_are_read_and_an_event_stays_whole() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::locate(Some(folder.path().into())).unwrap();
        let old = "2026-01-01T00:00:00.000001Z ERROR bedo: a bug\n  at a place\n\
                   2026-01-02T00:00:00Z  INFO bedo: up\n";
        let new = r#"{"timestamp":"2026-01-03T00:00:00Z","level":"WARN","fields":{}}"#;
        fs::write(earlier(&home), old).unwrap();
        fs::write(home.log(), new).unwrap();
        let old: Vec<&str> = old.lines().collect();
        let day_two = "2026-01-02T00:00:00Z".parse::<Stamp>().unwrap().0;
        let warnings = Filter { level: "warning".parse().ok(), ..Filter::default() };
        assert_eq!(read(&home, &warnings, 9).unwrap(), [old[0], old[1], new]);
        let recent = Filter { since: Some(day_two), ..Filter::default() };
        assert_eq!(read(&home, &recent, 9).unwrap(), [old[2], new]);
        assert_eq!(read(&home, &Filter::default(), 1).unwrap(), [new]);
    }
}
