//! The one place where the product starts a process.
//!
//! Clippy forbids `Command::spawn`, `output` and `status` everywhere else, so whatever must hold
//! for every child process is added to [`start`].

use std::{
    ffi::OsStr,
    io,
    os::unix::process::CommandExt,
    process::{Child, Command, Output, Stdio},
};

/// A command of the standard library or of tokio.
pub trait Startable: sealed::Sealed {}

impl Startable for Command {}
impl Startable for tokio::process::Command {}

/// Starts `command`, and returns the `Child` of the same library.
pub fn start<C: Startable>(command: &mut C) -> io::Result<C::Child> {
    // The arguments and the environment can hold secrets, so they are not logged.
    let program = command.as_std().get_program();
    tracing::trace!(?program, "starting a process");
    command.spawn_unchecked()
}

/// Runs `command` to its end with no input, and returns what it printed.
pub fn output(command: &mut Command) -> io::Result<Output> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    start(command)?.wait_with_output()
}

/// Gives the process a group of its own, so that no signal to this process's group reaches it, such
/// as the one from Ctrl-C. [`crate::process::kill_group`] ends that group.
pub fn in_own_group(command: &mut Command) -> &mut Command {
    command.process_group(0)
}

/// Sets the name that the process finds in `argv[0]`, and that `ps` shows.
pub fn named(command: &mut Command, name: impl AsRef<OsStr>) -> &mut Command {
    command.arg0(name)
}

#[expect(clippy::disallowed_methods, reason = "every other start comes through here")]
mod sealed {
    use super::*;

    pub trait Sealed {
        type Child;
        fn as_std(&mut self) -> &mut Command;
        fn spawn_unchecked(&mut self) -> io::Result<Self::Child>;
    }

    impl Sealed for Command {
        type Child = Child;

        fn as_std(&mut self) -> &mut Command {
            self
        }

        fn spawn_unchecked(&mut self) -> io::Result<Child> {
            self.spawn()
        }
    }

    impl Sealed for tokio::process::Command {
        type Child = tokio::process::Child;

        fn as_std(&mut self) -> &mut Command {
            self.as_std_mut()
        }

        fn spawn_unchecked(&mut self) -> io::Result<Self::Child> {
            self.spawn()
        }
    }
}
