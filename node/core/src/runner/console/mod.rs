//! The terminal or the streamed input of a running program, and the channels that reach it.
//!
//! Everything is counted by offsets, so a channel can break at any byte and the next goes on from there.

mod screen;

use std::{collections::BTreeMap, io, sync::Arc};

use bedo_mesh::stream;
use bedo_proto::{
    Nonce,
    channel::{FromProgram, MAX_BYTES, Size, ToProgram, Viewer},
};
use bedo_sys::{descriptor::Descriptor, terminal};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    sync::{Mutex, watch},
};

pub use screen::Screen;

/// Input is acknowledged after this many bytes, so that a keystroke costs no reply besides its echo.
const ACKNOWLEDGE_EVERY: u64 = 16 << 10;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Kind {
    Input,
    Terminal(Size),
}

#[derive(Clone)]
enum Port {
    /// The program has yet to start.
    Pending,
    Open(Arc<Descriptor>),
    Closed,
}

pub struct Console {
    port: watch::Sender<Port>,
    /// How much of each sender's input the program has. Holding it is the turn to write.
    taken: Mutex<BTreeMap<Option<Nonce>, u64>>,
    pub screen: Option<Screen>,
}

impl Console {
    /// With `expects_viewer`, the first output waits for a viewer that has yet to come.
    pub fn new(kind: Kind, expects_viewer: bool) -> Self {
        let screen = if let Kind::Terminal(size) = kind {
            Some(Screen::new(size, expects_viewer))
        } else {
            None
        };
        Self { port: watch::Sender::new(Port::Pending), taken: Mutex::default(), screen }
    }

    /// Takes the pipe or the terminal of a program that has started. Gives a terminal back, to be read.
    pub fn open(&self, descriptor: Option<Descriptor>) -> Option<(Arc<Descriptor>, &Screen)> {
        let descriptor = descriptor.map(Arc::new);
        self.port.send_replace(descriptor.clone().map_or(Port::Closed, Port::Open));
        descriptor.zip(self.screen.as_ref())
    }

    /// Notes that the program has ended, and waits briefly until its viewers have been sent everything.
    pub async fn close(&self, status: Option<i32>) {
        self.port.send_replace(Port::Closed);
        if let Some(screen) = &self.screen {
            screen.finish(status).await;
        }
    }

    /// Serves one channel: the terminal to `viewer`, or with `None` the streamed input.
    pub async fn serve(
        &self,
        viewer: Option<Viewer>,
        channel: impl AsyncRead + AsyncWrite,
    ) -> io::Result<()> {
        let (input, output) = tokio::io::split(channel);
        let output = Mutex::new(output);
        let served = match (viewer, &self.screen) {
            (None, None) => self.take_input(None, input, &output).await,
            (Some(viewer), Some(screen)) => {
                let size = viewer.size.filter(|_| !viewer.is_read_only);
                // The program may take long to start, and its output should not wait for the size.
                size.inspect(|size| screen.resize(*size));
                let take = async {
                    self.resize(size).await;
                    self.take_input(Some(viewer), input, &output).await
                };
                tokio::select! {
                    shown = screen.show(viewer, &output) => shown,
                    taken = take => taken,
                }
            }
            _ => Err(io::Error::other("the program has no such channel")),
        };
        served.and(output.into_inner().shutdown().await)
    }

    /// Returns once a streamed input is complete, or the program has closed it.
    async fn take_input(
        &self,
        viewer: Option<Viewer>,
        input: impl AsyncRead + Unpin,
        output: &Mutex<impl AsyncWrite + Unpin>,
    ) -> io::Result<()> {
        let (mut input, mut size, mut acknowledged) =
            (BufReader::new(input), viewer.and_then(|it| it.size), 0);
        loop {
            match stream::receive(&mut input, 2 * MAX_BYTES).await? {
                _ if viewer.is_some_and(|it| it.is_read_only) => {}
                ToProgram::Resize(new) => {
                    size = Some(new);
                    self.resize(size).await;
                }
                ToProgram::Input { offset, bytes } => {
                    // Of several viewers, the one that types decides the size.
                    if self
                        .screen
                        .as_ref()
                        .zip(size)
                        .is_some_and(|(screen, size)| screen.size() != size.bounded())
                    {
                        self.resize(size).await;
                    }
                    match self.write(viewer.map(|it| it.id), offset, &bytes).await? {
                        Some(taken) if taken >= acknowledged + ACKNOWLEDGE_EVERY => {
                            acknowledged = taken;
                            say(output, FromProgram::Taken(taken)).await?;
                        }
                        None if viewer.is_none() => break,
                        _ => {}
                    }
                }
                ToProgram::End if viewer.is_none() => break,
                ToProgram::End => {}
            }
        }
        self.descriptor().await;
        self.port.send_replace(Port::Closed);
        say(output, FromProgram::InputClosed).await
    }

    /// Writes the part of `bytes` that is new, and says how much of `sender`'s input the program then has.
    /// `None` if the program takes no input any more.
    async fn write(
        &self,
        sender: Option<Nonce>,
        offset: u64,
        bytes: &[u8],
    ) -> io::Result<Option<u64>> {
        let Some(descriptor) = self.descriptor().await else { return Ok(None) };
        let mut all = self.taken.lock().await;
        let taken = all.entry(sender).or_default();
        let known =
            taken.checked_sub(offset).ok_or_else(|| io::Error::other("some input is missing"))?;
        let mut rest = bytes.get(known.try_into().unwrap_or(usize::MAX)..).unwrap_or_default();
        while !rest.is_empty() {
            let Ok(count) = descriptor.write(rest).await else { return Ok(None) };
            *taken += count as u64;
            rest = &rest[count..];
        }
        Ok(Some(*taken))
    }

    async fn resize(&self, size: Option<Size>) {
        if let Some((screen, size)) = self.screen.as_ref().zip(size)
            && let Some(master) = self.descriptor().await
        {
            screen.resize(size);
            terminal::resize(&*master, size.bounded()).ok();
        }
    }

    /// Waits until the program has started.
    async fn descriptor(&self) -> Option<Arc<Descriptor>> {
        let mut port = self.port.subscribe();
        let port = port.wait_for(|port| !matches!(port, Port::Pending)).await.ok()?.clone();
        if let Port::Open(descriptor) = port { Some(descriptor) } else { None }
    }
}

async fn say(output: &Mutex<impl AsyncWrite + Unpin>, message: FromProgram) -> io::Result<()> {
    stream::send(&mut *output.lock().await, &message).await
}
