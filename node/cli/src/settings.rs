//! `config`.

use bedo_api::{
    Code, Error, Need, Result,
    config::{self, Config},
    node::{SetConfig, Setting, ShowConfig},
    text,
};
use bedo_proto::task::Manage;
use serde_json::{Value, json};

use crate::{
    input,
    remote::Remote,
    session::{self, Session, Status},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show or change settings; a running node takes them up
    Config {
        #[command(flatten)]
        remote: Remote,
        #[command(subcommand)]
        action: Action,
    },
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show every setting
    Show,
    /// Show one setting, by its dotted key
    Get { key: String },
    /// Change a setting; write a list with commas
    Set {
        key: String,
        #[arg(allow_negative_numbers = true)]
        value: String,
    },
    /// Put a setting back to its default
    Unset { key: String },
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        match self {
            Command::Config { remote, action: Action::Show } => {
                remote.run(session, Manage::ShowConfig, settings, |session, all| {
                    let line = |(key, value): (String, &Value)| format!("{key} = {value}\n");
                    session.show(all, |all| config::entries(all).into_iter().map(line).collect())
                })
            }
            Command::Config { remote, action: Action::Get { key } } => {
                remote.run(session, Manage::ShowConfig, settings, |session, all| {
                    session
                        .show(json!({ "key": key, "value": config::get(&all, &key)? }), |found| {
                            plain(&found["value"])
                        })
                })
            }
            Command::Config { remote, action: Action::Set { key, mut value } } => {
                if key.eq_ignore_ascii_case("roster")
                    && remote.machine.is_none()
                    && !value.is_empty()
                {
                    value = input::whole_path(value.as_ref()).to_string_lossy().into_owned();
                }
                set_anywhere(session, remote, key, Some(value))
            }
            Command::Config { remote, action: Action::Unset { key } } => {
                set_anywhere(session, remote, key, None)
            }
        }
    }
}

pub fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => text::joined(items.iter().map(plain)),
        other => other.to_string(),
    }
}

/// With no node running, the command edits the settings file itself. That is how a person changes
/// a port that keeps the node from starting.
pub fn has_no_node(error: &Error) -> bool {
    matches!(error.code, Code::NodeNotRunning | Code::NoFleet)
}

pub fn settings(session: &mut Session) -> Result<Value> {
    match session.call(&ShowConfig) {
        Err(error) if has_no_node(&error) => {
            Ok(serde_json::to_value(Config::load(&session.home)?)?)
        }
        result => result,
    }
}

pub fn set(session: &mut Session, key: String, value: Option<String>) -> Result<Setting> {
    let change = SetConfig { key, value };
    match session.change(&change) {
        Err(error) if has_no_node(&error) => {
            session.authorize(Need::Operator)?;
            session.home.create()?;
            let all = serde_json::to_value(config::set(
                &session.home,
                &[(&change.key, change.value.as_deref())],
            )?)?;
            Ok(Setting {
                value: config::get(&all, &change.key).unwrap_or_default(),
                key: change.key.to_lowercase(),
                needs_restart: false,
                warnings: Vec::new(),
            })
        }
        result => result,
    }
}

fn set_anywhere(
    session: &mut Session,
    remote: Remote,
    key: String,
    value: Option<String>,
) -> Result<Status> {
    let action = Manage::SetConfig { key: key.clone(), value: value.clone() };
    remote.run(
        session,
        action,
        |session| set(session, key, value),
        |session, setting| {
            for warning in &setting.warnings {
                session::warn(&format!("warning: {warning}"));
            }
            if setting.needs_restart {
                session.remark("This takes effect when the node restarts: `bedo down && bedo up`.");
            }
            session.show(setting, |setting| format!("{} = {}", setting.key, setting.value))
        },
    )
}
