//! `cp`: copying files to, from or between machines. It makes one attempt after another until all is there.

mod far_end;
mod place;
mod tally;

use std::io::{BufReader, BufWriter};

use bedo_api::{
    Code, Error, Result,
    client::pipe::{Reader, Writer},
    listing,
    node::GetStatus,
    sandbox::SandboxTerms,
    text,
    tunnels::StartCopy,
    workspaces::WhichWorkspace,
};
use bedo_copy::{Failure, Link, Site};
use bedo_proto::{
    Name,
    copy::{End, FromSender, Omissions},
};

use self::{far_end::FarEnd, place::Side, tally::Tally};
use crate::{
    channel::{self, Patience},
    node,
    session::{self, Session, Status},
};

const BUFFER: usize = 64 << 10;

/// The reader is dropped first, and so breaks the stream before a flush can wait on it.
type Pipe = (BufReader<Reader>, BufWriter<Writer>);

#[derive(clap::Args)]
pub struct Args {
    /// What to copy, as PATH or MACHINE:PATH
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<String>,
    /// Where it goes, as PATH or MACHINE:PATH
    target: String,
    /// Copy folders, with all that is in them
    #[arg(long, short, short_aliases = ['R', 'a'])]
    recursive: bool,
    /// Relative paths there start in this project [default: in the user's home folder]
    #[arg(long, value_name = "NAME", conflicts_with = "thread")]
    project: Option<Name>,
    /// Relative paths there start in this thread's workspace; write them as :PATH
    #[arg(long = "in", value_name = "THREAD")]
    thread: Option<String>,
    /// With --in: whose workspace, if the thread has several
    #[arg(long, value_name = "@BEDO", requires = "thread")]
    bedo: Option<String>,
    #[command(flatten)]
    isolation: SandboxTerms,
}

impl Args {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        let sides = place::sides(&self.sources, &self.target, self.recursive)?;
        node::require_restarted(session, "`cp`")?;
        let site = Site {
            machine: session.call(&GetStatus)?.machine.name.to_string(),
            folder: std::env::current_dir()
                .map_err(|error| Error::io("find", ".".as_ref(), &error))?,
        };
        let own = sides.iter().find(|side| side.machine.is_none()).map(|side| side.end.clone());
        own.iter().try_for_each(|end| bedo_copy::check(end, &site))?;
        let hold = |Side { machine, end }| {
            let request = StartCopy {
                machine: Some(machine?).filter(|name| !name.is_empty()),
                end,
                project: self.project.clone(),
                workspace: self
                    .thread
                    .clone()
                    .map(|thread| WhichWorkspace { thread, bedo: self.bedo.clone() }),
                isolation: self.isolation,
            };
            Some(FarEnd::new(session.connector(), request, session.printer.json))
        };
        let mut far = Vec::from_iter(sides.into_iter().filter_map(hold));

        let mut tally = Tally::new();
        repeat(own.as_ref(), &site, &mut far, &mut tally)?;

        let (copied, omissions) = tally.finish();
        report(&omissions)?;
        session.show(copied, tally::Copied::describe)
    }
}

/// Without an `own` end, `far` holds the sender and the receiver.
fn repeat(own: Option<&End>, site: &Site, far: &mut [FarEnd], tally: &mut Tally) -> Result<()> {
    let mut patience = Patience::new(Patience::UNATTENDED);
    loop {
        let mut pipes = Vec::new();
        for end in far.iter_mut() {
            let Some((reader, writer)) = end.open(&mut patience)? else { return Ok(()) };
            pipes.push((
                BufReader::with_capacity(BUFFER, reader),
                BufWriter::with_capacity(BUFFER, writer),
            ));
        }
        let before = tally.copied.bytes;
        match attempt(own, site, &mut pipes, &mut |said| tally.note(said)) {
            Ok(()) => {
                // Dropping a reader breaks its stream, which could lose the last word to a sender.
                let (_readers, writers): (Vec<_>, Vec<_>) = pipes.into_iter().unzip();
                for writer in writers.into_iter().flat_map(BufWriter::into_inner) {
                    writer.finish().ok();
                }
                far.iter_mut().for_each(FarEnd::await_end);
                return Ok(());
            }
            Err(Failure::Failed(error)) => return Err(error),
            Err(Failure::Broken) => tally.note_break(),
        }
        drop(pipes);
        if tally.copied.bytes > before {
            patience.renew();
        }
        patience.bear(channel::broken(&listing(far.iter().map(FarEnd::machine))))?;
    }
}

fn attempt(
    own: Option<&End>,
    site: &Site,
    pipes: &mut [Pipe],
    observer: &mut dyn FnMut(&FromSender),
) -> Result<(), Failure> {
    match (own, pipes) {
        (Some(end), [(reader, writer)]) => {
            bedo_copy::run(end, site, &mut Link { reader, writer, observer })
        }
        (None, [(reader, writer), receiver]) => bedo_copy::relay(
            &mut Link { reader, writer, observer },
            &mut Link { reader: &mut receiver.0, writer: &mut receiver.1, observer: &mut |_| () },
        ),
        _ => Err(Error::internal("a copy has two ends").into()),
    }
}

fn report(Omissions { special, unreadable, unreadable_count }: &Omissions) -> Result<()> {
    for path in special {
        session::warn(&format!(
            "warning: {} is a socket, a pipe or a device, and was left out",
            text::line(path)
        ));
    }
    if *unreadable_count == 0 {
        return Ok(());
    }
    Err(Error::new(
        Code::Io,
        format!(
            "{} could not be read: {}",
            text::count(*unreadable_count, "path"),
            listing(unreadable)
        ),
        "all else was copied; check their permissions, and run the command again",
    ))
}
