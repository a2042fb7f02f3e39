//! The order in which a program's stdout and stderr came, and reading both in that order from their end.
//!
//! Whenever the other stream takes over, the offsets of both are added to a third log. So a program that writes to one
//! stream costs nothing here.

use std::path::{Path, PathBuf};

use bedo_proto::wire::{Excerpt, Stretch};

use super::log;

const ORDER: usize = 2;
const MARK: usize = 16;
/// Room for the last 57,000 changes of stream. Earlier output is still read, one stream after the other.
const MAX_MARKS: u64 = 1 << 20;
/// The most bytes in one excerpt.
pub const MAX_EXCERPT: u64 = 128 << 10;

pub struct Recorder {
    marks: log::Writer,
    written: [u64; 2],
    latest: Option<usize>,
}

impl Recorder {
    pub fn new(dir: PathBuf) -> Self {
        Self { marks: log::Writer::new(dir, ORDER, MAX_MARKS), written: [0, 0], latest: None }
    }

    /// Notes that `count` more bytes of `stream` have come.
    pub fn note(&mut self, stream: usize, count: usize) {
        if count > 0 && self.latest.replace(stream) == Some(1 - stream) {
            // A mark that cannot be written costs only some of the order.
            self.marks.append(self.written.map(u64::to_le_bytes).as_flattened()).ok();
        }
        self.written[stream] += count as u64;
    }
}

fn marks(dir: &Path) -> Vec<[u64; 2]> {
    let bytes = log::read_range(dir, ORDER, log::kept(dir, ORDER));
    let offset = |half: &[u8]| half.try_into().map_or(0, u64::from_le_bytes);
    bytes
        .chunks_exact(MARK)
        .map(|mark| [offset(&mark[..MARK / 2]), offset(&mark[MARK / 2..])])
        .collect()
}

/// The last [`MAX_EXCERPT`] bytes of `stretch`. It blocks.
pub fn excerpt(dir: &Path, stretch: Stretch) -> Excerpt {
    let kept = [0, 1].map(|stream| log::kept(dir, stream));
    let to =
        [0, 1].map(|it| kept[it].end.min(stretch.before.map_or(u64::MAX, |before| before[it])));
    let floor = [0, 1].map(|it| kept[it].start.max(stretch.after[it]).min(to[it]));
    let (mut from, mut room, mut runs) = (to, MAX_EXCERPT, Vec::new());
    for mark in marks(dir).into_iter().rev().chain([floor]) {
        let lengths = [0, 1].map(|it| from[it].saturating_sub(mark[it].max(floor[it])));
        // Both streams have grown only where their order is not known. Each then gets its share of the room.
        let stderr = lengths[1].min(room - lengths[0].min(room / 2));
        let taken = [lengths[0].min(room - stderr), stderr];
        for stream in [1, 0].into_iter().filter(|stream| taken[*stream] > 0) {
            from[stream] -= taken[stream];
            room -= taken[stream];
            runs.push((stream, taken[stream] as usize));
        }
        if taken != lengths {
            break;
        }
    }
    let mut unsplit = [0, 1].map(|stream| log::read_range(dir, stream, from[stream]..to[stream]));
    let split_off = |(stream, length): (usize, usize)| {
        let bytes = &mut unsplit[stream];
        (stream == 1, bytes.split_off(bytes.len().saturating_sub(length)).into())
    };
    let mut pieces = Vec::from_iter(runs.into_iter().map(split_off));
    pieces.reverse();
    Excerpt { pieces, from, to, has_earlier: from != floor }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn logged(pieces: &[(usize, Vec<u8>)], is_ordered: bool) -> tempfile::TempDir {
        let dir = tempfile::tempdir().unwrap();
        let mut logs =
            [0, 1].map(|stream| log::Writer::new(dir.path().to_owned(), stream, 1 << 20));
        let mut order = Recorder::new(dir.path().to_owned());
        for (stream, bytes) in pieces {
            order.note(*stream, if is_ordered { bytes.len() } else { 0 });
            logs[*stream].append(bytes).unwrap();
        }
        dir
    }

    fn flat(excerpt: &Excerpt) -> Vec<u8> {
        excerpt.pieces.iter().flat_map(|(_, bytes)| bytes.to_vec()).collect()
    }

    #[test]
    fn excerpts_from_the_end_add_up_to_both_streams_in_order() {
        let piece = |number: usize| {
            (number % 3 % 2, format!("line {number} ").repeat(number % 50).into_bytes())
        };
        let pieces = Vec::from_iter((0..3000).map(piece));
        let dir = logged(&pieces, true);
        let (mut all, mut stretch, mut count) = (Vec::new(), Stretch::default(), 0);
        loop {
            let excerpt = excerpt(dir.path(), stretch);
            all.splice(..0, flat(&excerpt));
            stretch.before = Some(excerpt.from);
            count += 1;
            if !excerpt.has_earlier {
                break;
            }
        }
        assert!(all == Vec::from_iter(pieces.into_iter().flat_map(|(_, bytes)| bytes)));
        assert_eq!(count, (all.len() as u64).div_ceil(MAX_EXCERPT));
    }

    #[test]
    fn a_follower_gets_only_what_is_new() {
        let dir = logged(&[(0, b"a".into()), (1, b"b".into()), (0, b"c".into())], true);
        assert_eq!(flat(&excerpt(dir.path(), Stretch { after: [1, 0], before: None })), b"bc");
        assert_eq!(flat(&excerpt(dir.path(), Stretch { after: [9, 9], before: None })), b"");
    }

    #[test]
    fn without_an_order_neither_stream_crowds_the_other_out() {
        for (long, short) in [(0, 1), (1, 0)] {
            let dir = logged(&[(short, b"why".into()), (long, vec![b'.'; 300_000])], false);
            let bytes = flat(&excerpt(dir.path(), Stretch::default()));
            assert!(
                bytes.len() as u64 == MAX_EXCERPT && bytes.windows(3).any(|three| three == b"why")
            );
        }
    }
}
