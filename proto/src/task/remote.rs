//! The work that stands in for ssh: terminals, copies of files, and forwarded ports.

use std::{
    collections::BTreeSet,
    path::{Component, Path},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Name, ThreadId, channel::Size, copy::End, sandbox::Isolation};

/// The terminal of a command. With no program, the command is the user's login shell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "TerminalTerms")]
pub struct Terminal {
    pub size: Size,
    /// The name by which its person attaches to it.
    pub name: Option<Name>,
    /// It shows the tmux pane of this worker, in place of a shell.
    pub worker: Option<Name>,
}

/// The executor's end of a copy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Files {
    pub end: End,
    /// Relative paths start in this project, or else in this workspace, or else in the user's home folder.
    pub project: Option<Name>,
    pub workspace: Option<(ThreadId, Name)>,
    /// The sandbox that its asker demands.
    pub sandbox: Isolation,
}

impl Files {
    /// Whether every path is spelled as one below the folder in which relative paths start.
    pub fn stays_within(&self) -> bool {
        let goes_down = |step| matches!(step, Component::Normal(_) | Component::CurDir);
        self.end
            .paths()
            .iter()
            .all(|path| !path.starts_with('~') && Path::new(path).components().all(goes_down))
    }
}

/// Connections to loopback ports of the executor, for as long as the task runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Forward {
    pub ports: BTreeSet<u16>,
    /// The workspace whose shared port this is. The people of its thread need no right for that.
    pub shared_by: Option<(ThreadId, Name)>,
}
