//! What a terminal shows: its latest bytes for a viewer that comes back soon, and its screen for any other.

use std::{
    collections::{BTreeMap, VecDeque},
    io,
    time::Duration,
};

use bedo_api::mirror::Mirror;
use bedo_proto::channel::{FromProgram, MAX_BYTES, Size, Viewer};
use tokio::{
    io::AsyncWrite,
    sync::{Mutex, watch},
    time::timeout,
};
use vt100::Parser;

use super::say;

/// How much output can be replayed. It is more than a link has on its way when it breaks.
const RECENT: usize = 4 << 20;
/// How long the program waits for a viewer that takes nothing. That viewer then gets a new screen instead.
const PATIENCE: Duration = Duration::from_secs(5);
/// The channel of the viewer that asked for the terminal, until that has opened.
const EXPECTED: u64 = 0;

pub struct Screen {
    shown: watch::Sender<Shown>,
    /// How much has been sent on each channel for which the program waits.
    sent: watch::Sender<BTreeMap<u64, u64>>,
}

struct Shown {
    mirror: Mirror,
    recent: VecDeque<u8>,
    /// The offset at which `recent` ends.
    end: u64,
    /// Set once the program has ended, to its exit status.
    status: Option<Option<i32>>,
}

impl Screen {
    pub fn new(size: Size, expects_viewer: bool) -> Self {
        let shown =
            Shown { mirror: Mirror::new(size), recent: VecDeque::new(), end: 0, status: None };
        Self {
            shown: watch::Sender::new(shown),
            sent: watch::Sender::new(BTreeMap::from_iter(expects_viewer.then_some((EXPECTED, 0)))),
        }
    }

    /// Adds output, once that would take nothing from a viewer that is still reading.
    pub async fn push(&self, bytes: &[u8]) {
        let first_kept =
            (self.shown.borrow().end + bytes.len() as u64).saturating_sub(RECENT as u64);
        self.wait_for_viewers(|sent| sent >= first_kept).await;
        self.shown.send_modify(|shown| {
            shown.mirror.process(bytes);
            shown.recent.drain(..(shown.recent.len() + bytes.len()).saturating_sub(RECENT));
            shown.recent.extend(bytes);
            shown.end += bytes.len() as u64;
        });
    }

    pub async fn finish(&self, status: Option<i32>) {
        self.shown.send_modify(|shown| shown.status = Some(status));
        self.wait_for_viewers(|_| false).await;
    }

    /// Waits until each open channel is far enough, but gives up on the others when none of them moves.
    async fn wait_for_viewers(&self, is_far_enough: impl Fn(u64) -> bool) {
        let mut sent = self.sent.subscribe();
        while !sent.borrow_and_update().values().all(|sent| is_far_enough(*sent)) {
            if timeout(PATIENCE, sent.changed()).await.is_err() {
                self.sent.send_modify(|all| all.retain(|_, sent| is_far_enough(*sent)));
            }
        }
    }

    pub fn size(&self) -> Size {
        let (rows, columns) = self.shown.borrow().mirror.screen().size();
        Size { rows, columns }
    }

    pub fn resize(&self, size: Size) {
        self.shown.send_modify(|shown| shown.mirror.resize(size));
    }

    /// The screen as plain lines.
    pub fn text(&self) -> String {
        let text = self.shown.borrow().mirror.screen().contents();
        if text.is_empty() { text } else { format!("{}\n", text.trim_end()) }
    }

    /// The bytes that it holds for a replay.
    pub fn memory(&self) -> usize {
        self.shown.borrow().recent.len()
    }

    /// Sends `viewer` all that it has not seen, until the program has ended.
    pub async fn show(
        &self,
        viewer: Viewer,
        output: &Mutex<impl AsyncWrite + Unpin>,
    ) -> io::Result<()> {
        let (mut shown, mut reached) = (self.shown.subscribe(), viewer.reached);
        // Somebody who only watches never holds the program up.
        let place =
            (!viewer.is_read_only).then(|| Place(self, u64::from_le_bytes(bedo_sys::random()) | 1));
        loop {
            if let Some((place, reached)) = place.as_ref().zip(reached) {
                place.note(reached);
            }
            let next = shown.borrow_and_update().after(reached);
            match next {
                Some(
                    message @ (FromProgram::Output { reached: end, .. }
                    | FromProgram::Redraw { reached: end, .. }),
                ) => {
                    say(output, message).await?;
                    reached = Some(end);
                }
                Some(last) => return say(output, last).await,
                None => shown.changed().await.map_err(io::Error::other)?,
            }
        }
    }
}

/// One channel's entry among those for which the program waits.
struct Place<'a>(&'a Screen, u64);

impl Place<'_> {
    fn note(&self, sent: u64) {
        self.0.sent.send_if_modified(|all| {
            all.remove(&EXPECTED).is_some() | (all.insert(self.1, sent) != Some(sent))
        });
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.sent.send_modify(|all| _ = all.remove(&self.1));
    }
}

impl Shown {
    /// What to send next to a viewer that has `reached` this offset. `None` while there is nothing new.
    fn after(&self, reached: Option<u64>) -> Option<FromProgram> {
        let behind =
            reached.and_then(|reached| usize::try_from(self.end.checked_sub(reached)?).ok());
        match behind.filter(|behind| *behind <= self.recent.len()) {
            None => Some(FromProgram::Redraw {
                bytes: drawing_of(self.mirror.screen()).into(),
                reached: self.end,
            }),
            Some(0) => self.status.map(FromProgram::Ended),
            Some(behind) => {
                let (start, count) = (self.recent.len() - behind, behind.min(MAX_BYTES));
                let bytes = Vec::from_iter(self.recent.range(start..start + count).copied()).into();
                Some(FromProgram::Output { bytes, reached: self.end - (behind - count) as u64 })
            }
        }
    }
}

/// The bytes that make a terminal show `screen`. Beneath a full-screen program they put what its end will uncover.
fn drawing_of(screen: &vt100::Screen) -> Vec<u8> {
    let mut drawing = String::new();
    if screen.alternate_screen() {
        let (rows, columns) = screen.size();
        let mut beneath = Parser::new(rows, columns, 0);
        *beneath.screen_mut() = screen.clone();
        beneath.process(b"\x1b[?1049l");
        drawing = beneath.screen().contents_formatted() + "\x1b[?1049h";
    }
    (drawing + &screen.state_formatted()).into_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(screen: &Screen, reached: Option<u64>) -> Option<FromProgram> {
        screen.shown.borrow().after(reached)
    }

    #[tokio::test]
    async fn a_viewer_gets_a_replay_while_the_bytes_are_kept_and_else_the_screen() {
        let screen = Screen::new(Size::default(), false);
        screen.push(b"one two").await;
        assert_eq!(
            next(&screen, Some(4)),
            Some(FromProgram::Output { bytes: b"two".to_vec().into(), reached: 7 })
        );
        assert_eq!(next(&screen, Some(7)), None);
        for _ in 0..RECENT / MAX_BYTES {
            screen.push(&[0; MAX_BYTES]).await;
        }
        assert!(matches!(next(&screen, Some(7)), Some(FromProgram::Output { .. })));
        for reached in [None, Some(6), Some(u64::MAX)] {
            assert!(
                matches!(next(&screen, reached), Some(FromProgram::Redraw { .. })),
                "{reached:?}"
            );
        }
    }

    #[tokio::test]
    async fn a_redrawn_full_screen_program_uncovers_the_shell_when_it_ends() {
        let screen = Screen::new(Size::default(), false);
        screen.push(b"$ vi\r\n\x1b[?1049h\x1b[?1h\x1b[Hediting").await;
        let Some(FromProgram::Redraw { bytes, .. }) = next(&screen, None) else {
            panic!("no redraw")
        };
        let Size { rows, columns } = Size::default();
        let mut local = Parser::new(rows, columns, 0);
        local.process(&bytes);
        assert_eq!(
            (local.screen().contents().as_str(), local.screen().application_cursor()),
            ("editing", true)
        );
        local.process(b"\x1b[?1049l$ ");
        assert_eq!(local.screen().contents(), "$ vi\n$ ");
    }
}
