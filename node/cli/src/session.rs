//! What every command shares: its connection to the node, and the one place where results and
//! errors are printed.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use bedo_api::{
    Code, Error, Identity, Need, Operation, Result, SESSION_VARIABLE,
    client::{Client, pipe},
    config::Home,
    text,
    tunnels::Connect,
};
use serde::Serialize;

use crate::{daemon::Daemon, input};

#[derive(clap::Args)]
#[command(next_help_heading = "Everywhere")]
pub struct Global {
    /// The folder with this machine's key, store and settings [env: BEDO_HOME]
    #[arg(long, global = true, value_name = "DIR")]
    home: Option<PathBuf>,
    /// Print one JSON envelope
    #[arg(long, global = true)]
    pub json: bool,
    /// Act as this Bedo of this machine [env: BEDO_AS]
    #[arg(long = "as", global = true, value_name = "BEDO")]
    acting_as: Option<String>,
    /// Make a retry with the same key return what the first call made
    #[arg(long, global = true, value_name = "KEY")]
    idem: Option<String>,
}

/// The exit status of the process.
#[derive(Clone, Copy, PartialEq)]
pub struct Status(pub u8);

impl Status {
    pub const DONE: Status = Status(0);
    pub const FAILED: Status = Status(1);
    pub const USAGE: Status = Status(2);
    pub const TIMED_OUT: Status = Status(124);
    pub const NEEDS_PERSON: Status = Status(125);
    /// As a shell reports SIGHUP, SIGINT and SIGPIPE.
    pub const HUNG_UP: Status = Status(129);
    pub const INTERRUPTED: Status = Status(130);
    pub const READER_GONE: Status = Status(141);
    /// From `exec`, whose other statuses are the remote command's.
    pub const NOT_RUN: Status = Status(255);

    pub fn of_program(exit_code: Option<i32>) -> Self {
        exit_code.and_then(|code| code.try_into().ok()).map_or(Self::NOT_RUN, Self)
    }
}

#[derive(Clone)]
pub struct Printer {
    pub json: bool,
    pub command: String,
}

#[derive(Serialize)]
struct Envelope<'a, T> {
    ok: bool,
    command: &'a str,
    data: Option<&'a T>,
    error: Option<&'a Error>,
}

impl Printer {
    pub fn fail(&self, error: &Error) -> Status {
        if self.json {
            print_json(&Envelope::<()> {
                ok: false,
                command: &self.command,
                data: None,
                error: Some(error),
            })
            .ok();
        } else {
            warn(&format!("error: {}\nhint: {}", text::line(&error.message), error.hint));
        }
        match error.code {
            Code::Usage => Status::USAGE,
            Code::Timeout => Status::TIMED_OUT,
            _ => Status::FAILED,
        }
    }
}

/// Makes connections to the node, on any thread.
#[derive(Clone)]
pub struct Connector {
    home: Home,
    identity: Identity,
}

impl Connector {
    pub fn connect(&self) -> Result<Client> {
        Client::connect(&self.home, self.identity.clone())
    }

    pub fn open(&self, connect: &Connect) -> Result<(pipe::Reader, pipe::Writer)> {
        self.connect()?.into_pipe(connect)
    }
}

pub struct Session {
    pub home: Home,
    pub printer: Printer,
    pub idem: Option<String>,
    pub identity: Identity,
    daemon: Daemon,
    client: Option<Client>,
}

impl Session {
    pub fn new(global: Global, printer: Printer, daemon: Daemon) -> Result<Self> {
        let home = global.home.or_else(|| {
            std::env::var_os("BEDO_HOME").filter(|dir| !dir.is_empty()).map(Into::into)
        });
        let bedo = global
            .acting_as
            .or_else(|| input::variable("BEDO_AS"))
            .map(|handle| input::name(handle.trim().trim_start_matches('@')));
        let identity = Identity {
            bedo: bedo.transpose()?,
            session: input::variable(SESSION_VARIABLE),
            ..Identity::default()
        };
        Ok(Self {
            home: Home::locate(home)?,
            printer,
            idem: global.idem,
            identity,
            daemon,
            client: None,
        })
    }

    pub fn connector(&self) -> Connector {
        Connector { home: self.home.clone(), identity: self.identity.clone() }
    }

    /// A connection of its own, for a call that runs beside others.
    pub fn connect(&self) -> Result<Client> {
        self.connector().connect()
    }

    /// Comes before any work on the home's own files, which no operation of the node guards.
    pub fn authorize(&self, need: Need) -> Result<()> {
        (self.daemon.authorize)(&self.home, &self.identity, need)
    }

    pub fn disconnect(&mut self) {
        self.client = None;
    }

    /// As [`Session::connect`], but it hands over the session's own connection if there is one.
    pub fn take_client(&mut self) -> Result<Client> {
        self.client.take().map_or_else(|| self.connect(), Ok)
    }

    pub fn client(&mut self) -> Result<&mut Client> {
        let client = self.take_client()?;
        Ok(self.client.insert(client))
    }

    pub fn call<O: Operation>(&mut self, op: &O) -> Result<O::Output> {
        self.client()?.call(op)
    }

    /// Calls with the `--idem` key. A key stands for one call, so a command uses this only once.
    pub fn change<O: Operation>(&mut self, op: &O) -> Result<O::Output> {
        let idem = self.idem.clone();
        self.client()?.stream(op, idem, |_| Ok(()))
    }

    /// Prints the command's result: `data` for a script, or what `render` makes of it for a person.
    pub fn show<T: Serialize>(&self, data: T, render: impl FnOnce(&T) -> String) -> Result<Status> {
        let printed = if self.printer.json {
            print_json(&Envelope {
                ok: true,
                command: &self.printer.command,
                data: Some(&data),
                error: None,
            })
        } else {
            print(&render(&data))
        };
        printed.map_or_else(unprintable, |()| Ok(Status::DONE))
    }

    /// Calls `op`, and prints its output.
    pub fn ask<O: Operation>(
        &mut self,
        op: &O,
        render: impl FnOnce(&O::Output) -> String,
    ) -> Result<Status> {
        let output = self.call(op)?;
        self.show(output, render)
    }

    /// Calls `op` with the `--idem` key, and prints its output.
    pub fn order<O: Operation>(
        &mut self,
        op: &O,
        render: impl FnOnce(&O::Output) -> String,
    ) -> Result<Status> {
        let output = self.change(op)?;
        self.show(output, render)
    }

    /// Prints a remark on stderr, unless the output is JSON.
    pub fn remark(&self, remark: &str) {
        if !self.printer.json {
            warn(remark);
        }
    }
}

/// Handles a failed write to stdout. A closed pipe, as `head` leaves it, is not an error.
pub fn unprintable(error: io::Error) -> Result<Status> {
    match error.kind() {
        io::ErrorKind::BrokenPipe => Ok(Status::READER_GONE),
        _ => Err(Error::new(
            Code::Io,
            format!("cannot write the output: {error}"),
            "what was asked has been done; check where the output goes",
        )),
    }
}

/// Prints lines for a person, with control codes made harmless.
pub fn print(lines: &str) -> io::Result<()> {
    match lines.trim_end_matches('\n') {
        "" => Ok(()),
        lines => writeln!(io::stdout().lock(), "{}", text::harmless(lines)),
    }
}

pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    writeln!(io::stdout().lock(), "{}", text::json(value)?)
}

pub fn warn(lines: &str) {
    writeln!(io::stderr().lock(), "{}", text::harmless(lines)).ok();
}
