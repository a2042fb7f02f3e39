//! Handing an open pipe or terminal to another process, and using it there without blocking.

use std::{
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use rustix::{
    io::{Errno, FdFlags},
    net::{
        RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage,
        SendFlags,
    },
};
use tokio::{io::Interest, net::unix::pipe};

use crate::{os, sockets::LocalStream};

type Room = [MaybeUninit<u8>; rustix::cmsg_space!(ScmRights(1))];

/// Writes `byte` to `socket`, and a copy of `descriptor` with it.
pub fn send(socket: &LocalStream, byte: u8, descriptor: impl AsFd) -> io::Result<()> {
    let (mut room, descriptors): (Room, _) = ([MaybeUninit::uninit(); _], [descriptor.as_fd()]);
    let mut enclosed = SendAncillaryBuffer::new(&mut room);
    enclosed.push(SendAncillaryMessage::ScmRights(&descriptors));
    rustix::io::retry_on_intr(|| {
        rustix::net::sendmsg(socket, &[IoSlice::new(&[byte])], &mut enclosed, SendFlags::empty())
    })?;
    Ok(())
}

/// Appends the next byte from `socket` to `bytes`, and gives the descriptor that came with it, if one did.
/// It blocks, and must be called within a runtime.
pub fn receive(socket: &LocalStream, bytes: &mut Vec<u8>) -> io::Result<Option<Descriptor>> {
    let (mut room, mut byte): (Room, _) = ([MaybeUninit::uninit(); _], [0]);
    let mut enclosed = RecvAncillaryBuffer::new(&mut room);
    let read = || {
        rustix::net::recvmsg(
            socket,
            &mut [IoSliceMut::new(&mut byte)],
            &mut enclosed,
            os::sockets::RECEIVE_FLAGS,
        )
    };
    let count = rustix::io::retry_on_intr(read)?.bytes;
    bytes.extend(&byte[..count]);
    let descriptor = enclosed.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    descriptor.map(Descriptor::new).transpose()
}

/// The writing end of a pipe, or the master side of a terminal.
pub struct Descriptor {
    reader: pipe::Receiver,
    writer: pipe::Sender,
}

impl Descriptor {
    fn new(descriptor: OwnedFd) -> io::Result<Self> {
        rustix::io::fcntl_setfd(&descriptor, FdFlags::CLOEXEC)?;
        rustix::io::ioctl_fionbio(&descriptor, true)?;
        let reader = pipe::Receiver::from_owned_fd_unchecked(descriptor.try_clone()?)?;
        Ok(Self { reader, writer: pipe::Sender::from_owned_fd_unchecked(descriptor)? })
    }

    /// Gives 0 once no process has the terminal open.
    pub async fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            self.reader.readable().await?;
            match self.reader.try_read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) if Errno::from_io_error(&error) == Some(Errno::IO) => return Ok(0),
                result => return result,
            }
        }
    }

    /// If it is cancelled, nothing has been written.
    pub async fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            // A full terminal that nobody has open counts as ready for ever, and takes nothing.
            if self.writer.ready(Interest::WRITABLE).await?.is_write_closed() {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            match self.writer.try_write(bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return result,
            }
        }
    }
}

impl AsFd for Descriptor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.writer.as_fd()
    }
}
