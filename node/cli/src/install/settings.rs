//! Changing one entry of another program's settings, and keeping every other byte.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use bedo_api::{Code, Error, Result};
use bedo_sys::files;
use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstNode, CstObject, CstRootNode},
};
use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table};

/// A settings file: its text on disk, and the edited text that will replace it.
pub struct File {
    pub path: PathBuf,
    before: String,
    pub text: String,
    has_mark: bool,
    has_crlf: bool,
}

impl File {
    /// A missing file reads as an empty one.
    pub fn read(path: PathBuf) -> Result<Self> {
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.map_err(|error| Error::io("read", &path, &error))?,
        };
        let text = files::decode_text(&bytes).map_err(|_| unreadable(&path, "it is not text"))?;
        Ok(Self {
            has_mark: bytes.starts_with("\u{feff}".as_bytes()),
            has_crlf: bytes.windows(2).any(|pair| pair == b"\r\n"),
            before: text.clone(),
            text,
            path,
        })
    }

    pub fn is_changed(&self) -> bool {
        self.text != self.before
    }

    pub fn json(&self) -> Result<Value> {
        jsonc_parser::parse_to_serde_value(&self.text, &ParseOptions::default())
            .map_err(|error| unreadable(&self.path, error))
    }

    pub fn toml(&self) -> Result<Value> {
        toml_edit::de::from_str(&self.text).map_err(|error| unreadable(&self.path, error))
    }

    /// Deletes the file if it has no setting and no comment left, unless it is a symbolic link.
    pub fn write(&self) -> Result<()> {
        let text = if self.has_crlf { self.text.replace('\n', "\r\n") } else { self.text.clone() };
        let is_empty = matches!(text.split_whitespace().collect::<String>().as_str(), "" | "{}");
        let write = || {
            if is_empty && !self.path.is_symlink() {
                return fs::remove_file(&self.path);
            }
            let mode = fs::metadata(&self.path).map(|file| file.permissions());
            if let Some(folder) = self.path.parent() {
                files::create_private_dir(folder)?;
            }
            let mark = if self.has_mark { "\u{feff}" } else { "" };
            files::write_durably(&self.path, format!("{mark}{text}").as_bytes())?;
            mode.map_or(Ok(()), |mode| fs::set_permissions(&self.path, mode))
        };
        write().map_err(|error| Error::io("write", &self.path, &error))
    }

    /// `edit` gets the object under `key`, which is left out if it ends up empty.
    fn edit_json(&mut self, key: &str, edit: impl FnOnce(&CstObject) -> Option<()>) -> Result<()> {
        let root = CstRootNode::parse(&self.text, &ParseOptions::default())
            .map_err(|error| unreadable(&self.path, error))?;
        let before = root.to_serde_value().unwrap_or_else(|| Value::Object(Default::default()));
        let edited = root.object_value_or_create().and_then(|top| {
            let group = top.object_value_or_create(key)?;
            edit(&group)?;
            if group.properties().is_empty()
                && let Some(empty) = top.get(key)
            {
                empty.remove();
            }
            Some(())
        });
        edited.ok_or_else(|| {
            unreadable(&self.path, format!("`{key}` has another shape than usual"))
        })?;
        if root.to_serde_value() != Some(before) {
            self.text = root.to_string();
        }
        Ok(())
    }

    /// Sets the given fields of the entry `name` under `key`, or removes that entry.
    pub fn set_json(&mut self, key: &str, name: &str, fields: Option<&Value>) -> Result<()> {
        self.edit_json(key, |group| {
            let Some(fields) = fields.and_then(Value::as_object) else {
                if let Some(entry) = group.get(name) {
                    entry.remove();
                }
                return Some(());
            };
            let entry = group.object_value_or_create(name)?;
            for (field, value) in fields {
                match entry.get(field) {
                    Some(known) => known.set_value(input(value)),
                    None => _ = entry.append(field, input(value)),
                }
            }
            Some(())
        })
    }

    /// Makes `hook` the only one for `event` whose command ends in `ending`.
    pub fn set_hook(&mut self, event: &str, ending: &str, hook: Option<&Value>) -> Result<()> {
        let is_ours = |hook: &CstNode| {
            let hook = hook.to_serde_value().unwrap_or_default();
            hook["command"].as_str().is_some_and(|command| command.ends_with(ending))
        };
        self.edit_json("hooks", |events| {
            let (groups, mut is_there) = (events.array_value_or_create(event)?, false);
            for group in groups.elements() {
                let Some(hooks) = group.as_object().and_then(|it| it.array_value("hooks")) else {
                    continue;
                };
                for old in hooks.elements().into_iter().filter(is_ours) {
                    if old.to_serde_value().as_ref() == hook {
                        is_there = true;
                    } else if hooks.elements().len() == 1 {
                        group.clone().remove();
                    } else {
                        old.remove();
                    }
                }
            }
            match hook {
                Some(hook) if !is_there => {
                    groups.append(input(&serde_json::json!({ "hooks": [hook] })));
                }
                None if groups.elements().is_empty() => events.get(event)?.remove(),
                _ => {}
            }
            Some(())
        })
    }

    /// As [`File::set_json`].
    pub fn set_toml(&mut self, key: &str, name: &str, fields: Option<&Value>) -> Result<()> {
        let mut document: DocumentMut =
            self.text.parse().map_err(|error| unreadable(&self.path, error))?;
        let odd = || unreadable(&self.path, format!("`{key}` has another shape than usual"));
        let table = || {
            let mut table = Table::new();
            table.set_implicit(true);
            Item::Table(table)
        };
        let group = document.entry(key).or_insert_with(table);
        let blank = if group.is_inline_table() {
            toml_edit::value(toml_edit::InlineTable::new())
        } else {
            table()
        };
        let group = group.as_table_like_mut().ok_or_else(odd)?;
        match fields.and_then(Value::as_object) {
            None => _ = group.remove(name),
            Some(fields) => {
                let entry =
                    group.entry(name).or_insert(blank).as_table_like_mut().ok_or_else(odd)?;
                for (field, value) in fields {
                    let value =
                        serde::Serialize::serialize(value, toml_edit::ser::ValueSerializer::new());
                    entry.insert(field, Item::Value(value.map_err(Error::internal)?));
                }
            }
        }
        self.text = document.to_string();
        Ok(())
    }
}

fn unreadable(path: &Path, cause: impl ToString) -> Error {
    let cause = cause.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
    let hint = "correct the file in an editor, then try again; no file has been changed";
    Error::new(Code::BadConfig, format!("{}: {cause}", path.display()), hint)
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().map(|(name, value)| (name.clone(), input(value))).collect(),
        ),
    }
}
