//! Reading and changing settings by dotted key, keeping the rest of the file as it was written.

use bedo_sys::files;
use serde_json::Value as Json;
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, Value};

use super::{Config, Home, read};
use crate::{Code, Error, Result, listing};

/// Flattens settings that were serialised as JSON into dotted keys and their values.
pub fn entries(settings: &Json) -> Vec<(String, &Json)> {
    let mut all = Vec::new();
    for (key, value) in settings.as_object().into_iter().flatten() {
        match value {
            Json::Object(_) => all.extend(
                entries(value).into_iter().map(|(inner, value)| (format!("{key}.{inner}"), value)),
            ),
            _ => all.push((key.clone(), value)),
        }
    }
    all
}

/// The value at `key` in settings that were serialised as JSON.
pub fn get(settings: &Json, key: &str) -> Result<Json> {
    let key = key.to_lowercase();
    parts(&key).into_iter().try_fold(settings, |table, part| table.get(part)).cloned().ok_or_else(
        || {
            let hint = format!(
                "the settings are: {}",
                listing(entries(settings).into_iter().map(|(key, _)| key))
            );
            Error::new(Code::NotFound, format!("there is no setting `{key}`"), hint)
        },
    )
}

/// Applies all of `changes` to the file, or none. A change without a value restores the default.
pub fn set(home: &Home, changes: &[(&str, Option<&str>)]) -> Result<Config> {
    set_if(home, changes, |_| Ok(()))
}

/// As [`set`], but nothing is written unless `accept` takes the settings that would result.
pub fn set_if(
    home: &Home,
    changes: &[(&str, Option<&str>)],
    accept: impl FnOnce(&Config) -> Result<()>,
) -> Result<Config> {
    let path = home.config();
    let text = read(&path)?;
    let mut config = Config::parse(&text).map_err(|flaw| flaw.in_file(&path))?;
    let mut document: DocumentMut = text.parse().map_err(Error::internal)?;
    for (key, value) in changes {
        let key = key.to_lowercase();
        let current = get(&serde_json::to_value(&config)?, &key);
        let readings = match value {
            Some(text) => {
                readings(&key, current.as_ref().ok(), text).into_iter().map(Some).collect()
            }
            None => current.map(|_| vec![None])?,
        };
        // Use the first reading that gives valid settings. If none does, report the first error.
        let attempts = readings.into_iter().map(|value| attempt(document.clone(), &key, value));
        (document, config) = attempts
            .reduce(|first, next| first.or_else(|cause| next.map_err(|_| cause)))
            .unwrap_or(Err(String::new()))
            .map_err(|cause| {
                Error::invalid(
                    format!("cannot set `{key}`: {cause}"),
                    "nothing was changed; `bedo config show` lists the settings",
                )
            })?;
    }
    accept(&config)?;
    files::write_durably(&path, document.to_string().as_bytes())
        .map_err(|error| Error::io("write", &path, &error))?;
    Ok(config)
}

/// Splits a dotted key. All after `projects.` or `setup.` is one part, since a project's name may hold dots.
fn parts(key: &str) -> Vec<&str> {
    key.splitn(
        if key.starts_with("projects.") || key.starts_with("setup.") { 2 } else { usize::MAX },
        '.',
    )
    .collect()
}

/// The TOML values that `text` could mean, the likeliest first, given the setting's `current`
/// value. A list may be written as TOML, or as words with commas.
fn readings(key: &str, current: Option<&Json>, text: &str) -> Vec<Value> {
    let literal = text.trim().parse::<Value>().ok().filter(|value| {
        value.is_array()
            || value.is_bool() && current.is_none_or(|it| it.is_boolean() || it.is_null())
            || value.is_integer()
            || value.is_float()
    });
    let list = Value::from(
        text.split(',').map(str::trim).filter(|word| !word.is_empty()).collect::<Array>(),
    );
    let is_list = match parts(key)[..] {
        // A command is held as a list, but written as a line.
        ["harnesses", _] | ["kits", _, "mcp", _] => false,
        ["loadouts", _, "secrets"] | ["kits", _, "secrets", _] => true,
        _ => current.is_some_and(Json::is_array),
    };
    let plain = if is_list { [list, text.into()] } else { [text.into(), list] };
    match literal {
        Some(number) if current.is_some_and(Json::is_string) && !number.is_array() => plain.into(),
        literal => literal.into_iter().chain(plain).collect(),
    }
}

fn attempt(
    mut document: DocumentMut,
    key: &str,
    value: Option<Value>,
) -> Result<(DocumentMut, Config), String> {
    let mut tables = parts(key);
    let name = tables.pop().unwrap_or_default();
    let mut section: &mut dyn TableLike = document.as_table_mut();
    for part in tables {
        let mut table = Table::new();
        table.set_implicit(true);
        let item = section.entry(&as_written(section, part)).or_insert(Item::Table(table));
        section = item
            .as_table_like_mut()
            .ok_or_else(|| format!("`{part}` is not a group of settings"))?;
    }
    put(section, name, value);
    Config::parse(&document.to_string()).map(|config| (document, config)).map_err(|flaw| flaw.cause)
}

/// The file's own spelling of the key `name`, since keys ignore letter case.
fn as_written(section: &dyn TableLike, name: &str) -> String {
    section
        .iter()
        .map(|(key, _)| key)
        .find(|key| key.to_lowercase() == name)
        .unwrap_or(name)
        .to_owned()
}

fn put(section: &mut dyn TableLike, name: &str, value: Option<Value>) {
    let name = as_written(section, name);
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
            let message = Config::load(&home_with(bytes).1).unwrap_err().to_string();
            assert!(message.contains(&format!("config.toml, {expected}")), "{message}");
        }
    }
}
