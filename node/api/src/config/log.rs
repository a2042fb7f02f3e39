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

/// The file that the log was before it last grew too large.
pub fn earlier(home: &Home) -> PathBuf {
    home.log().with_extension("log.1")
}

/// When a line was written and its level, in either format. A line that goes on an event has none.
fn heading(line: &str) -> Option<(Time, Level)> {
    let json: Option<serde_json::Value> = serde_json::from_str(line).ok();
    let (at, level) = match &json {
        Some(event) => event["timestamp"].as_str().zip(event["level"].as_str())?,
        None => line.split_whitespace().next().zip(line.split_whitespace().nth(1))?,
    };
    Some((at.parse::<Stamp>().ok()?.0, level.parse().ok()?))
}

/// The last `count` lines of at least `level` that are from `since` or later.
pub fn read(
    home: &Home,
    level: Option<Level>,
    since: Option<Time>,
    count: u32,
) -> Result<Vec<String>> {
    let mut bytes = Vec::new();
    for path in [earlier(home), home.log()] {
        match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            read => bytes.extend(read.map_err(|error| Error::io("read", &path, &error))?),
        }
    }
    let (text, mut lines, mut more) = (String::from_utf8_lossy(&bytes), Vec::new(), Vec::new());
    let mut size = 0;
    for line in text.lines().rev() {
        more.push(line);
        let Some((at, its_level)) = heading(line) else { continue };
        if Some(its_level) >= level && Some(at) >= since {
            size += more.iter().map(|line| line.len()).sum::<usize>();
            if size > MAX_BYTES || lines.len() >= count as usize {
                break;
            }
            lines.append(&mut more);
        }
        more.clear();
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
        let old = "2026-01-01T00:00:00.000001Z ERROR bedo: a bug\n  at a place\n2026-01-02T00:00:00Z  INFO bedo: up\n";
        let new = r#"{"timestamp":"2026-01-03T00:00:00Z","level":"WARN","fields":{}}"#;
        fs::write(earlier(&home), old).unwrap();
        fs::write(home.log(), new).unwrap();
        let old: Vec<&str> = old.lines().collect();
        let day_two = "2026-01-02T00:00:00Z".parse::<Stamp>().unwrap().0;
        assert_eq!(read(&home, "warning".parse().ok(), None, 9).unwrap(), [old[0], old[1], new]);
        assert_eq!(read(&home, None, Some(day_two), 9).unwrap(), [old[2], new]);
        assert_eq!(read(&home, None, None, 1).unwrap(), [new]);
    }
}
