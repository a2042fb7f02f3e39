//! Reading and changing settings by dotted key, keeping the rest of the file as it was written.

use serde_json::Value as Json;
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, Value};

use super::{Config, Home, read};
use crate::{
    api::{Code, Error, Result, listing},
    sys::files,
};

/// The table whose keys are the user's own.
const PROJECTS: &str = "projects";

/// Every dotted key with its value, of settings that were serialised as JSON.
pub fn entries(settings: &Json) -> impl Iterator<Item = (String, &Json)> {
    settings.as_object().into_iter().flatten().flat_map(|(key, value)| match value {
        Json::Object(table) => {
            table.iter().map(|(name, value)| (format!("{key}.{name}"), value)).collect()
        }
        _ => vec![(key.clone(), value)],
    })
}

/// The value at `key` in settings that were serialised as JSON.
pub fn get(settings: &Json, key: &str) -> Result<Json> {
    let key = key.to_lowercase();
    let (table, name) = split(&key);
    let found = table.map_or(Some(settings), |table| settings.get(table)).and_then(|t| t.get(name));
    found.cloned().ok_or_else(|| {
        let hint = format!("the settings are: {}", listing(entries(settings).map(|(key, _)| key)));
        Error::new(Code::NotFound, format!("there is no setting `{key}`"), hint)
    })
}

/// Applies all of `changes` to the file, or none. A change without a value restores the default.
pub fn set(home: &Home, changes: &[(&str, Option<&str>)]) -> Result<Config> {
    let path = home.config();
    let text = read(&path)?;
    let mut config = Config::parse(&text).map_err(|flaw| flaw.in_file(&path))?;
    let mut document: DocumentMut = text.parse().map_err(Error::internal)?;
    for (key, value) in changes {
        let key = key.to_lowercase();
        let refuse = |cause| {
            Error::invalid(
                format!("cannot set `{key}`: {cause}"),
                "nothing was changed; `bedo config show` lists the settings",
            )
        };
        let (table, name) = split(&key);
        let current = match (table, value) {
            (Some(PROJECTS), Some(_)) => Json::String(String::new()),
            _ => get(&serde_json::to_value(&config)?, &key)?,
        };
        let value = value.map(|text| typed(&current, text)).transpose().map_err(refuse)?;
        let section: &mut dyn TableLike = match table {
            None => document.as_table_mut(),
            Some(table) => (document.entry(table).or_insert(Item::Table(Table::new())))
                .as_table_like_mut()
                .ok_or_else(|| refuse(format!("`{table}` is not a table in the file")))?,
        };
        put(section, name, value);
        config = Config::parse(&document.to_string()).map_err(|flaw| refuse(flaw.cause))?;
    }
    files::write_durably(&path, document.to_string().as_bytes())
        .map_err(|error| Error::io("write", &path, &error))?;
    Ok(config)
}

fn split(key: &str) -> (Option<&str>, &str) {
    key.split_once('.').map_or((None, key), |(table, name)| (Some(table), name))
}

/// Reads `text` as the type that the setting has now. A list may be TOML, or words with commas.
fn typed(current: &Json, text: &str) -> Result<Value, String> {
    match current {
        Json::Array(_) => Ok(text.parse().ok().filter(Value::is_array).unwrap_or_else(|| {
            let words = text.split(',').map(str::trim).filter(|word| !word.is_empty());
            words.collect::<Array>().into()
        })),
        Json::Number(_) => text
            .trim()
            .parse::<i64>()
            .map(Value::from)
            .map_err(|_| format!("{text:?} is not a whole number")),
        Json::Object(_) => Err("it is a group of settings; name one in it".to_owned()),
        _ => Ok(text.into()),
    }
}

fn put(section: &mut dyn TableLike, name: &str, value: Option<Value>) {
    let written = section.iter().map(|(key, _)| key).find(|key| key.to_lowercase() == name);
    let name = written.unwrap_or(name).to_owned();
    match (section.get_mut(&name).and_then(Item::as_value_mut), value) {
        (Some(old), Some(mut new)) => {
            *new.decor_mut() = old.decor().clone();
            *old = new;
        }
        (None, Some(new)) => _ = section.insert(&name, Item::Value(new)),
        (_, None) => _ = section.remove(&name),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn home_with(bytes: impl AsRef<[u8]>) -> (tempfile::TempDir, Home) {
        let dir = tempfile::tempdir().unwrap();
        let home = Home::locate(Some(dir.path().to_owned())).unwrap();
        fs::write(home.config(), bytes).unwrap();
        (dir, home)
    }

    #[test]
    fn a_change_keeps_comments_and_layout() {
        let (_dir, home) = home_with("# mine\ntags = [\"a\"] # why\n");
        set(&home, &[("tags", Some("b, c")), ("projects.my.app", Some("/srv/app"))]).unwrap();
        assert_eq!(
            fs::read_to_string(home.config()).unwrap(),
            "# mine\ntags = [\"b\", \"c\"] # why\n\n[projects]\n\"my.app\" = \"/srv/app\"\n"
        );
    }

    #[test]
    fn a_bad_value_changes_nothing() {
        let (_dir, home) = home_with("tags = []\n");
        for (key, value) in
            [("tasks.max_running", "0"), ("tasks.max_runtime", "soon"), ("nope", "1")]
        {
            assert!(set(&home, &[("tags", Some("x")), (key, Some(value))]).is_err());
        }
        assert_eq!(fs::read_to_string(home.config()).unwrap(), "tags = []\n");
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let text = "tags = [\"büro\"]\r\n[tasks]\r\nmax_running = 2\r\n";
        let marked = format!("\u{feff}{text}");
        let utf16 =
            |unit: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(unit).collect::<Vec<u8>>();
        for bytes in
            [text.into(), marked.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
        {
            let config = Config::load(&home_with(bytes).1).unwrap();
            assert_eq!((listing(config.tags), config.tasks.max_running.get()), ("büro".into(), 2));
        }
    }

    #[test]
    fn a_broken_file_is_named_with_its_line_and_cause() {
        let cases: [(&[u8], &str); 3] = [
            (b"tags = []\n\n[tasks]\nmax_runing = 2\n", "line 4: unknown field `max_runing`"),
            (b"\ntags = gpu\n", "line 2: "),
            (b"tags = []\n# caf\xe9\n", "line 2: the text is not UTF-8"),
        ];
        for (bytes, expected) in cases {
            let message = Config::load(&home_with(bytes).1).unwrap_err().message;
            assert!(message.contains(&format!("config.toml, {expected}")), "{message}");
        }
    }
}
