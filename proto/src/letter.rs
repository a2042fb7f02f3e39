//! Letters: the messages in a Bedo's inbox. A letter is an entry in a thread, and so is each change
//! of its state.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{BedoRef, rights::words};

words! {
    Category {
        Handoff = "HANDOFF",
        Blocked = "BLOCKED",
        Decision = "DECISION",
        Info = "INFO",
    }
}

words! {
    /// It only ever moves forward, so the order in which changes arrive does not matter.
    LetterState {
        Unread = "unread",
        Returned = "returned",
        Read = "read",
        Acked = "acked",
    }
}

impl Category {
    /// Whether a letter of this category, in `state`, still waits for its recipient.
    pub fn is_pending(self, state: LetterState) -> bool {
        matches!(self, Category::Handoff | Category::Blocked)
            && matches!(state, LetterState::Unread | LetterState::Read)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Envelope {
    pub to: BedoRef,
    pub category: Category,
    pub subject: String,
    /// The work that the letter is about, such as a ticket's number in the sender's tracker.
    pub work: Option<String>,
}
