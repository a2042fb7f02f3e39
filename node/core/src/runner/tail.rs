//! The end of a program's output, which its task's record holds.

use std::collections::VecDeque;

const MAX_BYTES: usize = 16 << 10;

/// Both streams in the order in which they came. The longer one gives way, so that a progress bar on one cannot push
/// out the last words of the other.
#[derive(Default)]
pub struct Tail {
    streams: [Stream; 2],
    /// Grows with each piece.
    clock: u64,
}

#[derive(Default)]
struct Stream {
    pieces: VecDeque<(u64, Vec<u8>)>,
    size: usize,
}

impl Stream {
    fn cut_to(&mut self, size: usize) {
        while let Some((_, first)) = self.pieces.front_mut().filter(|_| self.size > size) {
            // A character is not cut in two.
            let excess = first.len().min(self.size - size);
            let cut = excess
                + first[excess..].iter().take(3).take_while(|byte| *byte & 0xc0 == 0x80).count();
            first.drain(..cut);
            self.size -= cut;
            self.pieces.pop_front_if(|(_, first)| first.is_empty());
        }
    }
}

impl Tail {
    pub fn push(&mut self, stream: usize, bytes: &[u8]) {
        let Ok([own, other]) = self.streams.get_disjoint_mut([stream, 1 - stream]) else { return };
        // One more byte than fits is kept at first, so that a cut is noticed.
        let bytes = &bytes[bytes.len().saturating_sub(MAX_BYTES + 1)..];
        self.clock += 1;
        own.pieces.extend((!bytes.is_empty()).then(|| (self.clock, bytes.to_vec())));
        own.size += bytes.len();
        own.cut_to(MAX_BYTES - other.size.min(MAX_BYTES / 2));
        other.cut_to(MAX_BYTES - own.size);
    }

    pub fn into_text(self) -> String {
        let mut pieces = Vec::from_iter(self.streams.into_iter().flat_map(|stream| stream.pieces));
        pieces.sort_by_key(|(at, _)| *at);
        String::from_utf8_lossy(&Vec::from_iter(pieces.into_iter().flat_map(|(_, bytes)| bytes)))
            .into_owned()
    }
}

#[test]
fn a_flood_on_one_stream_leaves_the_last_line_of_the_other() {
    for (flood, other) in [(0, 1), (1, 0)] {
        let mut tail = Tail::default();
        tail.push(other, b"the disk is full\n");
        (0..1000).for_each(|_| tail.push(flood, "\r€€€€€€€€€€€€€€€€€€€€".as_bytes()));
        tail.push(other, b"giving up\n");
        let text = tail.into_text();
        assert!(text.starts_with("the disk is full\n") && text.ends_with("€giving up\n"), "{text}");
        assert!((MAX_BYTES - 3..=MAX_BYTES).contains(&text.len()) && !text.contains('\u{fffd}'));
    }
}
