//! The terminal on stdin, and new terminals for programs.

use std::{
    io,
    os::fd::AsFd,
    path::PathBuf,
    process::{Child, Command},
};

use bedo_proto::channel::Size;
use nix::unistd::{Uid, User};
use rustix::termios::{
    self, InputModes, LocalModes, OptionalActions, SpecialCodeIndex, Termios, Winsize,
};
use tokio::signal::unix::{SignalKind, signal};

/// Throws away what has been typed or pasted and not read, and says whether that was more than blanks.
pub fn discard_input() -> io::Result<bool> {
    let usual = termios::tcgetattr(io::stdin())?;
    let mut at_once = usual.clone();
    at_once.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
    // A read gives up after a tenth of a second, within which the rest of a paste has come.
    at_once.special_codes[SpecialCodeIndex::VMIN] = 0;
    at_once.special_codes[SpecialCodeIndex::VTIME] = 1;
    termios::tcsetattr(io::stdin(), OptionalActions::Now, &at_once)?;
    let mut rest = Vec::new();
    let read = io::Read::read_to_end(&mut io::stdin(), &mut rest);
    termios::tcsetattr(io::stdin(), OptionalActions::Now, &usual)?;
    read.map(|_| !rest.trim_ascii().is_empty())
}

/// While this is held, each key reaches this process as it is typed, and output is not translated.
pub struct RawMode(Termios);

impl RawMode {
    pub fn enter() -> io::Result<Self> {
        let usual = termios::tcgetattr(io::stdin())?;
        let mut raw = usual.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(usual))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.0).ok();
    }
}

/// The size of the terminal on stdin or, failing that, on stdout.
pub fn size() -> Option<Size> {
    let size =
        termios::tcgetwinsize(io::stdin()).or_else(|_| termios::tcgetwinsize(io::stdout())).ok()?;
    Size::new(size.ws_row, size.ws_col)
}

pub enum Event {
    Resized,
    /// The terminal has closed, or this process is told to quit.
    HungUp,
}

/// Calls `handle` on another thread for each event. From this call on, none of them ends the process.
pub fn on_events(handle: impl Fn(Event) + Send + 'static) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let entered = runtime.enter();
    let mut resized = signal(SignalKind::window_change())?;
    let (mut hung_up, mut quit) = (signal(SignalKind::hangup())?, signal(SignalKind::quit())?);
    drop(entered);
    let listen = async move {
        loop {
            let event = tokio::select! {
                _ = resized.recv() => Event::Resized,
                _ = hung_up.recv() => Event::HungUp,
                _ = quit.recv() => Event::HungUp,
            };
            handle(event);
        }
    };
    std::thread::spawn(move || runtime.block_on(listen));
    Ok(())
}

/// Starts `command` as the leader of a session on a new terminal. Also gives that terminal's master side.
pub fn start_on_new(command: Command, size: Size) -> io::Result<(Child, impl AsFd)> {
    let plain = |error| match error {
        pty_process::Error::Io(error) => error,
        other => io::Error::other(other),
    };
    let (master, slave) = pty_process::blocking::open().map_err(plain)?;
    resize(&slave, size)?;
    let mut modes = termios::tcgetattr(&slave)?;
    // Without this, a backspace erases one byte of a character.
    modes.input_modes |= InputModes::IUTF8;
    termios::tcsetattr(&slave, OptionalActions::Now, &modes)?;
    Ok((pty_process::blocking::Command::from(command).spawn(slave).map_err(plain)?, master))
}

/// Sets the size of a terminal, which tells its program.
pub fn resize(terminal: impl AsFd, size: Size) -> io::Result<()> {
    let size =
        Winsize { ws_row: size.rows.get(), ws_col: size.columns.get(), ws_xpixel: 0, ws_ypixel: 0 };
    Ok(termios::tcsetwinsize(terminal, size)?)
}

/// The shell that this user logs in to.
pub fn login_shell() -> PathBuf {
    let named = std::env::var_os("SHELL").map(PathBuf::from);
    let listed = User::from_uid(Uid::effective()).ok().flatten().map(|user| user.shell);
    // A service's user has a shell that only refuses.
    let works = |shell: &PathBuf| {
        shell.is_file() && !shell.ends_with("nologin") && !shell.ends_with("false")
    };
    named.into_iter().chain(listed).find(works).unwrap_or_else(|| "/bin/sh".into())
}
