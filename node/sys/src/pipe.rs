//! Reading a program's output without waiting for a stray process that has inherited the pipe.

use std::{
    io::{self, Read},
    os::fd::AsFd,
};

use rustix::event::{PollFd, PollFlags, Timespec};

/// How often a silent pipe's reader asks whether the program has ended.
const LOOK_EVERY: Timespec = Timespec { tv_sec: 0, tv_nsec: 500_000_000 };

/// Reads a pipe until it closes, or else up to what it holds once `has_ended` is true.
pub struct UntilEnded<P, F> {
    pipe: P,
    has_ended: F,
    /// The bytes that are left, once the program has ended.
    rest: Option<u64>,
}

impl<P: Read + AsFd, F: FnMut() -> bool> UntilEnded<P, F> {
    pub fn new(pipe: P, has_ended: F) -> Self {
        Self { pipe, has_ended, rest: None }
    }
}

impl<P: Read + AsFd, F: FnMut() -> bool> Read for UntilEnded<P, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some(rest) = &mut self.rest {
                let count = self.pipe.by_ref().take(*rest).read(buffer)?;
                *rest -= count as u64;
                return Ok(count);
            }
            if (self.has_ended)() {
                self.rest = Some(rustix::io::ioctl_fionread(&self.pipe)?);
                continue;
            }
            let mut watched = [PollFd::new(&self.pipe, PollFlags::IN)];
            if rustix::io::retry_on_intr(|| rustix::event::poll(&mut watched, Some(&LOOK_EVERY)))?
                > 0
            {
                return self.pipe.read(buffer);
            }
        }
    }
}

#[test]
fn all_that_was_written_before_the_end_is_read_although_the_pipe_stays_open() {
    use std::{cell::Cell, io::Write};

    let ((reader, mut writer), has_ended) = (io::pipe().unwrap(), Cell::new(false));
    let (mut output, mut first) = (UntilEnded::new(reader, || has_ended.get()), [0; 3]);
    writer.write_all(b"onetwosix").unwrap();
    output.read_exact(&mut first).unwrap();
    has_ended.set(true);
    output.read_exact(&mut first).unwrap();
    writer.write_all(b"late").unwrap();
    assert_eq!(io::read_to_string(output).unwrap(), "six");
}
