//! The terminal on stdin.

use std::io;

use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex};

/// Throws away what has been typed or pasted and not read, and says whether that was more than blanks.
pub fn discard_input() -> io::Result<bool> {
    let usual = termios::tcgetattr(io::stdin())?;
    let mut at_once = usual.clone();
    at_once.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
    // A read gives up after a tenth of a second, within which the rest of a paste has come.
    at_once.special_codes[SpecialCodeIndex::VMIN] = 0;
    at_once.special_codes[SpecialCodeIndex::VTIME] = 1;
    termios::tcsetattr(io::stdin(), OptionalActions::Now, &at_once)?;
    let mut rest = Vec::new();
    let read = io::Read::read_to_end(&mut io::stdin(), &mut rest);
    termios::tcsetattr(io::stdin(), OptionalActions::Now, &usual)?;
    read.map(|_| !rest.trim_ascii().is_empty())
}
