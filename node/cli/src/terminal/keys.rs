//! Reading the keyboard, and finding the keys that detach.

use std::{
    io::{self, Read},
    thread,
    time::Duration,
};

use crate::channel::Backlog;

/// How the keys that detach are named to a person.
pub const TO_DETACH: &str = "Enter ~ .";
const CTRL_C: u8 = 3;
const CTRL_D: u8 = 4;
/// What a terminal puts around pasted text, where the program has asked for that.
const PASTE_START: [u8; 6] = *b"\x1b[200~";
const PASTE_END: [u8; 6] = *b"\x1b[201~";

/// As in ssh, `~` is special at the start of a line: `~.` detaches, and `~~` types one `~`.
#[derive(Default)]
struct Escape {
    place: Place,
    /// The latest keys.
    recent: [u8; PASTE_START.len()],
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    #[default]
    LineStart,
    AfterTilde,
    WithinLine,
    /// Pasted text is passed on as it is.
    WithinPaste,
}

impl Escape {
    /// The keys that are meant for the program, and whether the keys that detach came after them.
    fn sift(&mut self, typed: &[u8]) -> (Vec<u8>, bool) {
        let mut keys = Vec::new();
        for key in typed.iter().copied() {
            self.recent.rotate_left(1);
            self.recent[PASTE_START.len() - 1] = key;
            match (self.place, key) {
                (Place::LineStart, b'~') => {}
                (Place::AfterTilde, b'.') => return (keys, true),
                (Place::AfterTilde, key) if key != b'~' => keys.extend([b'~', key]),
                _ => keys.push(key),
            }
            self.place = match (self.place, key) {
                (Place::WithinPaste, _) if self.recent != PASTE_END => Place::WithinPaste,
                _ if self.recent == PASTE_START => Place::WithinPaste,
                (Place::LineStart, b'~') => Place::AfterTilde,
                (_, b'\r' | b'\n') => Place::LineStart,
                _ => Place::WithinLine,
            };
        }
        (keys, false)
    }
}

/// Calls `each` with all that stdin gives, until it ends or `each` returns false.
fn read(mut each: impl FnMut(&[u8]) -> bool) {
    let mut buffer = vec![0; 16 << 10];
    loop {
        match io::stdin().read(&mut buffer) {
            Ok(count @ 1..) if each(&buffer[..count]) => {}
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            _ => return,
        }
    }
}

/// Passes on what a person types, or with `None` drops it. Says whether they detached, or else their terminal closed.
pub fn from_keyboard(backlog: Option<&Backlog>) -> bool {
    let (mut escape, mut has_detached) = (Escape::default(), false);
    read(|typed| {
        let (keys, detaches) = escape.sift(typed);
        backlog.inspect(|backlog| backlog.push(&keys));
        has_detached = detaches || (backlog.is_none() && keys.contains(&CTRL_C));
        !has_detached
    });
    has_detached
}

/// Passes on a stdin that is no terminal. With `tells_end`, it then never returns.
pub fn from_pipe(backlog: &Backlog, tells_end: bool) {
    read(|bytes| {
        backlog.push(bytes);
        true
    });
    // A terminal's end of input holds for one read only, and is lost if its program changes modes before that read.
    if tells_end {
        loop {
            thread::sleep(Duration::from_millis(250));
            backlog.push(&[CTRL_D]);
        }
    }
}

#[test]
fn a_tilde_is_special_only_at_the_start_of_a_line() {
    let cases: [(&[&str], &str, bool); 6] = [
        (&["\x1b[200~a\r~.\x1b[2", "01~\r~."], "\x1b[200~a\r~.\x1b[201~\r", true),
        (&["~."], "", true),
        (&["ls\r", "~", ".rest"], "ls\r", true),
        (&["cd ~.\r"], "cd ~.\r", false),
        (&["~~."], "~.", false),
        (&["~", "/bin\r~\r"], "~/bin\r~\r", false),
    ];
    for (typed, passed, detaches) in cases {
        let mut escape = Escape::default();
        let (keys, ends): (Vec<_>, Vec<_>) =
            typed.iter().map(|keys| escape.sift(keys.as_bytes())).unzip();
        assert_eq!((keys.concat(), ends.contains(&true)), (passed.into(), detaches), "{typed:?}");
    }
}
