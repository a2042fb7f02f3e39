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

/// As in ssh, `~` is special at the start of a line: `~.` detaches, and `~~` types one `~`.
#[derive(Default)]
enum Escape {
    #[default]
    LineStart,
    AfterTilde,
    WithinLine,
}

impl Escape {
    /// The keys that are meant for the program, and whether the keys that detach came after them.
    fn sift(&mut self, typed: &[u8]) -> (Vec<u8>, bool) {
        let mut keys = Vec::new();
        for key in typed.iter().copied() {
            match (&self, key) {
                (Self::LineStart, b'~') => {
                    *self = Self::AfterTilde;
                    continue;
                }
                (Self::AfterTilde, b'.') => return (keys, true),
                (Self::AfterTilde, key) if key != b'~' => keys.extend([b'~', key]),
                _ => keys.push(key),
            }
            *self = if matches!(key, b'\r' | b'\n') { Self::LineStart } else { Self::WithinLine };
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
    let cases: [(&[&str], &str, bool); 5] = [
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
