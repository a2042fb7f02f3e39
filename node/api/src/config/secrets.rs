//! The secrets of one machine: a file for each in the home, and the settings that name them.

use std::{fmt, fs, io, path::PathBuf};

use bedo_proto::{Name, mask};
use bedo_sys::files;
use serde::{Deserialize, Serialize};

use super::Home;
use crate::{Code, Error, Result, listing};

/// Room for a private key or a service account's file.
pub const MAX_SECRET: usize = 8 << 10;
/// All output is searched for each of them.
const MAX_SECRETS: usize = 256;

pub struct SecretStore(PathBuf);

impl SecretStore {
    pub fn of(home: &Home) -> Self {
        Self(home.secrets())
    }

    fn file(&self, name: &Name) -> PathBuf {
        self.0.join(name.as_str())
    }

    pub fn names(&self) -> Vec<Name> {
        let name = |file: &PathBuf| file.file_name()?.to_str()?.parse().ok();
        files::children(&self.0).iter().filter_map(name).collect()
    }

    pub fn has(&self, name: &Name) -> bool {
        self.file(name).is_file()
    }

    pub fn read(&self, name: &Name) -> Result<String> {
        fs::read_to_string(self.file(name)).map_err(|error| self.failure("read", name, &error))
    }

    pub fn set(&self, name: &Name, value: &str) -> Result<()> {
        if value.len() > MAX_SECRET {
            return Err(Self::too_large());
        }
        if value.trim().len() < mask::MIN_SECRET {
            let message = format!(
                "a secret needs at least {} bytes, or it could not be masked",
                mask::MIN_SECRET
            );
            return Err(Error::invalid(
                message,
                "nothing was stored; give its value on stdin or at the prompt",
            ));
        }
        if value.contains('\0') {
            return Err(Error::invalid(
                "a variable cannot hold a NUL byte",
                "nothing was stored; store it as base64",
            ));
        }
        if !self.has(name) && self.names().len() >= MAX_SECRETS {
            let message = format!("a machine keeps at most {MAX_SECRETS} secrets");
            return Err(Error::new(
                Code::LimitReached,
                message,
                "remove one with `bedo secret remove NAME`",
            ));
        }
        files::create_private_dir(&self.0)
            .and_then(|()| files::write_durably(&self.file(name), value.as_bytes()))
            .map_err(|error| Error::io("write", &self.file(name), &error))
    }

    pub fn too_large() -> Error {
        let message = format!("a secret is at most {} KiB", MAX_SECRET >> 10);
        Error::new(Code::TooLarge, message, "nothing was stored; give only the token or key")
    }

    pub fn remove(&self, name: &Name) -> Result<()> {
        fs::remove_file(self.file(name))
            .and_then(|()| files::sync_entry(&self.file(name)))
            .map_err(|error| self.failure("remove", name, &error))
    }

    /// Has this process mask the values that are stored now.
    pub fn mask_all(&self) {
        let values = Vec::from_iter(self.names().iter().filter_map(|name| self.read(name).ok()));
        mask::set_secrets(values.iter().map(String::as_str));
    }

    fn failure(&self, action: &str, name: &Name, error: &io::Error) -> Error {
        if error.kind() != io::ErrorKind::NotFound {
            return Error::io(action, &self.file(name), error);
        }
        let hint = format!(
            "`bedo secret set {name}` there stores it; those that are set: {}",
            listing(self.names())
        );
        Error::new(Code::NotFound, format!("the machine has no secret `{name}`"), hint)
    }
}

/// A variable that gets a secret's value, written `VARIABLE=SECRET`. A variable alone stands for the
/// secret of its own name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Binding {
    pub variable: String,
    pub secret: Name,
}

impl TryFrom<String> for Binding {
    type Error = &'static str;

    /// The error does not quote the text, which may be a value that was pasted by mistake.
    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (variable, secret) = text.split_once('=').unwrap_or((&text, &text));
        let variable = variable.trim();
        let is_variable = variable.starts_with(|first: char| !first.is_ascii_digit())
            && variable.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        match secret.parse() {
            Ok(secret) if is_variable && !mask::has_known_shape(&text) => {
                Ok(Self { variable: variable.to_owned(), secret })
            }
            _ => Err(
                "write it as VARIABLE=NAME, where NAME is that of `bedo secret set NAME` and not the value",
            ),
        }
    }
}

impl fmt::Display for Binding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.variable, self.secret)
    }
}

impl From<Binding> for String {
    fn from(binding: Binding) -> Self {
        binding.to_string()
    }
}
