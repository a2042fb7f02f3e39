//! The input of `exec --stdin`, which is either signed with the request or streamed after it.

use std::{
    io::{self, Read},
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use bedo_api::{
    Base64, Code, Error, Result,
    client::pipe,
    tasks::{MAX_STDIN, Task},
    tunnels::{Connect, ReleaseInput},
};
use bedo_proto::channel::{Channel, FromProgram, MAX_BYTES};

use crate::{
    channel::{self, Backlog, Patience},
    session::Connector,
};

/// Input that ends within this time counts as ending at once.
pub const AT_ONCE: Duration = Duration::from_millis(250);

pub struct Stdin {
    /// What has been read so far.
    head: Vec<u8>,
    /// The rest. It disconnects at the end of the input.
    chunks: Receiver<Result<Vec<u8>>>,
}

impl Stdin {
    pub fn open() -> Self {
        let (tell, chunks) = mpsc::sync_channel(4);
        thread::spawn(move || {
            let mut buffer = vec![0; MAX_BYTES];
            loop {
                let chunk = match io::stdin().read(&mut buffer) {
                    Ok(0) => return,
                    Ok(count) => Ok(buffer[..count].to_vec()),
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    Err(error) => Err(Error::io("read", "stdin".as_ref(), &error)),
                };
                let has_failed = chunk.is_err();
                if tell.send(chunk).is_err() || has_failed {
                    return;
                }
            }
        });
        Self { head: Vec::new(), chunks }
    }

    /// All of the input, if it ends in `time` and fits a request.
    pub fn whole_within(&mut self, time: Duration) -> Result<Option<Base64>> {
        let start = Instant::now();
        while self.head.len() <= MAX_STDIN {
            match self.chunks.recv_timeout(time.saturating_sub(start.elapsed())) {
                Ok(chunk) => self.head.extend(chunk?),
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => {
                    return Ok(Some(Base64(std::mem::take(&mut self.head))));
                }
            }
        }
        Ok(None)
    }

    /// All of the input. `why` says why it cannot be streamed.
    pub fn whole(mut self, why: &str) -> Result<Base64> {
        self.whole_within(Duration::MAX)?.ok_or_else(|| {
            let limit = MAX_STDIN >> 20;
            Error::new(
                Code::TooLarge,
                format!("--stdin sends at most {limit} MiB here, because {why}"),
                "nothing was run; copy larger input first, with `bedo cp`",
            )
        })
    }

    /// Streams the input to `task`, which runs, until the program has all of it or takes no more.
    /// `failed` is called if the input cannot be read. The program then never sees an end of it.
    pub fn stream(
        self,
        connector: &Connector,
        task: &Task,
        failed: impl FnOnce(Error) + Send + 'static,
    ) -> Result<()> {
        let backlog = Backlog::default();
        let filling = backlog.clone();
        thread::spawn(move || {
            let mut chunks = std::iter::once(Ok(self.head)).chain(self.chunks);
            match chunks.try_for_each(|chunk| chunk.map(|bytes| filling.push(&bytes))) {
                Ok(()) => filling.finish(),
                Err(error) => failed(error),
            }
        });

        let connect = Connect { task: task.id, machine: None, channel: Channel::Input };
        let mut patience = Patience::new(Patience::UNATTENDED);
        loop {
            let error = match connector.open(&connect) {
                Ok((mut reader, writer)) => {
                    patience.renew();
                    backlog.send_on(writer);
                    while let Ok(said) = pipe::receive(&mut reader) {
                        let FromProgram::Taken(count) = said else {
                            return connector.connect()?.call(&ReleaseInput(task.id));
                        };
                        backlog.acknowledge(count);
                    }
                    channel::broken(task.machine.as_deref().unwrap_or_default())
                }
                // The task has ended, and says why itself.
                Err(error) if error.code == Code::WrongState => return Ok(()),
                Err(error) => error,
            };
            patience.bear(error)?;
        }
    }
}
