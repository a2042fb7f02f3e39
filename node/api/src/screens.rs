//! A terminal for a client that has no emulator: the node sends the screen's cells, and takes keys.

use bedo_proto::{MachineId, Nonce, TaskId, channel::Size};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::operations;

operations! {
    WatchScreen: "terminal.watch", Approver => Option<i32>, streams Screen;
    TypeKeys: "terminal.type", Approver => ();
}

/// Attaches to a terminal, and streams its screen whenever that changes. It answers with the program's exit status.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct WatchScreen {
    pub task: TaskId,
    /// The task's executor. It is needed only for a terminal that another machine has asked for.
    pub machine: Option<MachineId>,
    /// The terminal gets this size.
    pub size: Size,
}

/// Sends keys, a new size, or both, to the terminal of a `terminal.watch` that is under way.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TypeKeys {
    /// From the screens of that call.
    pub viewer: Nonce,
    /// What a terminal would send for the keys.
    #[serde(default)]
    pub text: String,
    pub size: Option<Size>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "TerminalScreen")]
pub struct Screen {
    pub viewer: Nonce,
    /// From the top, each without the blank cells at its end.
    pub rows: Vec<Vec<Cells>>,
    /// Its row and its column, from 0; null while it is hidden.
    pub cursor: Option<(u16, u16)>,
    /// The arrow keys are to be sent as `ESC O`, and not as `ESC [`.
    pub application_cursor: bool,
    /// Pasted text is to be marked as such.
    pub bracketed_paste: bool,
}

/// Cells in a row that look alike. Any character beyond ASCII stands alone, since fonts differ in its width.
#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cells {
    pub text: String,
    /// In columns.
    pub width: u16,
    #[serde(flatten)]
    pub look: Look,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Look {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub colour: Option<Ink>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub background: Option<Ink>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub bold: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dim: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub italic: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub underline: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub inverse: bool,
}

/// One of xterm's 256 colours, or red, green and blue.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Ink {
    Numbered(u8),
    Mixed([u8; 3]),
}
