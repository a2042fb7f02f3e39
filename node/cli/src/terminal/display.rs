//! Showing a remote terminal's output here, and leaving this terminal as it was found.

use std::io::{self, IsTerminal, Write};

use bedo_api::{mirror::Mirror, text};
use bedo_proto::channel::Size;

/// Switches off what a program may have switched on: application keys, the mouse, reports of focus, bracketed paste,
/// the two extended keyboard protocols, a scrolling region, a hidden cursor, and colours.
const INITIAL_MODES: &str = "\x1b[?1l\x1b>\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?1004l\x1b[?2004l\
                             \x1b[>4m\x1b[<u\x1b7\x1b[r\x1b8\x1b[?7h\x1b[?25h\x1b[m";
const LEAVE_FULL_SCREEN: &str = "\x1b[?1049l";

pub struct Display {
    out: Box<dyn Write + Send>,
    /// What has been shown, if `out` is a terminal.
    shown: Option<Mirror>,
    has_notice: bool,
}

impl Display {
    /// With `json`, stdout is left to the envelope.
    pub fn new(json: bool, size: Option<Size>) -> Self {
        let (out, is_terminal): (Box<dyn Write + Send>, _) = if !json {
            (Box::new(io::stdout()), io::stdout().is_terminal())
        } else if io::stderr().is_terminal() {
            (Box::new(io::stderr()), true)
        } else {
            (Box::new(io::sink()), false)
        };
        Self {
            out,
            shown: is_terminal.then(|| Mirror::new(size.unwrap_or_default())),
            has_notice: false,
        }
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        if let Some(shown) = &mut self.shown {
            shown.process(bytes);
        }
        self.put(bytes)
    }

    pub fn redraw(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.reset().and_then(|()| self.write(bytes))
    }

    pub fn resize(&mut self, size: Size) {
        if let Some(shown) = &mut self.shown {
            shown.resize(size);
        }
    }

    /// Tells the person something until [`Display::withdraw_notice`]: on a line of its own, or over the last line of a
    /// full-screen program.
    pub fn notice(&mut self, words: &str) -> io::Result<()> {
        if std::mem::replace(&mut self.has_notice, true) {
            return Ok(());
        }
        let Some(screen) = self.shown.as_ref().map(Mirror::screen) else {
            return writeln!(io::stderr(), "bedo: {}", text::line(words));
        };
        let (rows, columns) = screen.size();
        let place =
            if screen.alternate_screen() { format!("\x1b[{rows}H") } else { "\r\n".to_owned() };
        let words =
            text::clipped(&format!("bedo: {}", text::line(words)), usize::from(columns.get()) - 1);
        self.put(format!("{place}\x1b[m\x1b[K\x1b[7m{words}\x1b[m").as_bytes())
    }

    pub fn withdraw_notice(&mut self) -> io::Result<()> {
        let has_notice = std::mem::take(&mut self.has_notice);
        let Some(screen) = self.shown.as_ref().map(Mirror::screen).filter(|_| has_notice) else {
            return Ok(());
        };
        let repair = if screen.alternate_screen() {
            screen.contents_formatted()
        } else {
            format!(
                "\r\x1b[K\x1b[A\x1b[{}G{}",
                screen.cursor_position().1 + 1,
                screen.attributes_formatted()
            )
        };
        self.put(repair.as_bytes())
    }

    /// Restores the terminal, with the cursor at the start of a line. Nothing is shown after this.
    pub fn close(&mut self) {
        self.withdraw_notice().and_then(|()| self.reset()).ok();
        if self.shown.take().is_some_and(|shown| shown.screen().cursor_position().1 > 0) {
            self.put(b"\r\n").ok();
        }
        self.out = Box::new(io::sink());
    }

    fn reset(&mut self) -> io::Result<()> {
        let Some(shown) = &self.shown else { return Ok(()) };
        let leave = if shown.screen().alternate_screen() { LEAVE_FULL_SCREEN } else { "" };
        self.write([leave, INITIAL_MODES].concat().as_bytes())
    }

    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.out.write_all(bytes).and_then(|()| self.out.flush())
    }
}
