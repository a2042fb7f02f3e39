//! A program that talks on a socket, for as long as somebody waits for it.

use std::{io, path::PathBuf};

use bedo_sys::sockets::{self, AsyncLocalStream, LocalStream};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    task::block_in_place,
};

use super::{
    Bounds, Runner,
    environment::Environment,
    process,
    supervisor::{Program, Reply},
};

pub struct Conversation {
    pub session: String,
    pub bounds: Bounds,
    /// With `None`, it is this very program.
    pub program: Option<String>,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub cwd: PathBuf,
}

impl Runner {
    /// Runs the program with `talk` as its stdin and stdout, and gives its exit status and the end of its stderr.
    /// It ends when this future is dropped.
    pub async fn converse(
        &self,
        conversation: Conversation,
        talk: AsyncLocalStream,
    ) -> io::Result<(i32, String)> {
        let Conversation { session, bounds, program, args, env, cwd } = conversation;
        let environment = block_in_place(|| Environment::new(self, &session, &bounds, None))?;
        let argv = [
            vec![program.unwrap_or_else(|| environment.program.to_string_lossy().into_owned())],
            args,
        ]
        .concat();
        let program = Program::conversing(argv, env, &cwd, &environment).line()?;
        let (talk, (control, theirs)) = (talk.into_std()?, LocalStream::pair()?);
        talk.set_nonblocking(false)?;
        let (child, _supervised) =
            process::spawn(self, &session, environment, theirs, sockets::into_stdio(talk))?;
        let stderr = process::reap_with_stderr(child)?;
        let (mut control, mut reply) = (sockets::into_async(control)?, Vec::new());
        control.write_all(&program).await?;
        control.read_to_end(&mut reply).await?;
        match Reply::read(&reply) {
            Some(Reply { report, .. }) => Ok((report.map_err(io::Error::other)?, stderr.await?)),
            None => Err(io::Error::other(stderr.await?)),
        }
    }
}
