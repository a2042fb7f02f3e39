//! A queue of bytes that keeps them in the pieces in which they travel, so that few are copied.

use std::collections::VecDeque;

use super::window::MAX_PIECE;

/// A smaller piece joins the one before it, so that a flood of tiny ones takes no more memory than their bytes.
const SMALL: usize = 1024;

#[derive(Default)]
pub struct Pieces {
    pieces: VecDeque<Vec<u8>>,
    /// How much of the first piece has gone.
    taken: usize,
    len: usize,
}

impl Pieces {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn push(&mut self, piece: Vec<u8>) {
        self.len += piece.len();
        match self.pieces.back_mut() {
            Some(last) if piece.len() < SMALL && last.len() < MAX_PIECE => last.extend(piece),
            _ if piece.is_empty() => {}
            _ => self.pieces.push_back(piece),
        }
    }

    /// The next bytes, which need not be all.
    pub fn front(&self) -> &[u8] {
        self.pieces.front().map_or(&[], |first| &first[self.taken..])
    }

    /// Drops `count` bytes of [`Self::front`].
    pub fn advance(&mut self, count: usize) {
        self.len -= count;
        self.taken += count;
        if self.front().is_empty() {
            self.pieces.pop_front();
            self.taken = 0;
        }
    }

    /// Takes the next bytes, but no more than `size`.
    pub fn pop(&mut self, size: usize) -> Vec<u8> {
        if self.taken == 0
            && let Some(whole) = self.pieces.pop_front_if(|first| first.len() <= size)
        {
            self.len -= whole.len();
            return whole;
        }
        let part = self.front()[..size.min(self.front().len())].to_vec();
        self.advance(part.len());
        part
    }
}
