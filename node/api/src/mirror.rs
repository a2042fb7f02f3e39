//! A model of what a terminal shows, whose memory no output can grow.

use bedo_proto::channel::Size;
use vt100::{Parser, Screen};

const ESCAPE: u8 = 0x1b;
/// It ends whatever control sequence is open, and is ignored otherwise.
const CANCEL: u8 = 0x18;
/// The parser holds a sequence such as a window's title whole, until its end or the next escape.
const MAX_SEQUENCE: usize = 1 << 20;

pub struct Mirror {
    parser: Parser,
    /// At least the length of the sequence that is open.
    since_escape: usize,
}

impl Mirror {
    pub fn new(size: Size) -> Self {
        let Size { rows, columns } = size.bounded();
        Self { parser: Parser::new(rows, columns, 0), since_escape: 0 }
    }

    pub fn process(&mut self, bytes: &[u8]) {
        if self.since_escape > MAX_SEQUENCE {
            self.parser.process(&[CANCEL]);
            self.since_escape = 0;
        }
        let after_escape = bytes.iter().rev().position(|byte| *byte == ESCAPE);
        self.since_escape = after_escape.unwrap_or(self.since_escape + bytes.len());
        self.parser.process(bytes);
    }

    pub fn resize(&mut self, size: Size) {
        let Size { rows, columns } = size.bounded();
        self.parser.set_size(rows, columns);
    }

    pub fn screen(&self) -> &Screen {
        self.parser.screen()
    }
}

#[test]
fn a_sequence_that_never_ends_is_given_up() {
    let mut mirror = Mirror::new(Size::default());
    mirror.process(b"\x1b]0;");
    mirror.process(&vec![b'a'; MAX_SEQUENCE / 2]);
    mirror.process(b"title");
    assert_eq!(mirror.screen().contents(), "");
    mirror.process(&vec![b'a'; MAX_SEQUENCE / 2]);
    mirror.process(b"text");
    assert_eq!(mirror.screen().contents(), "text");
}
