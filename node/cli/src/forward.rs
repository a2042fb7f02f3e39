//! `forward`: connections from loopback ports here, or from stdin and stdout, to ports of another machine.

use std::{
    collections::VecDeque,
    io::{self, IsTerminal, Read},
    num::NonZeroU16,
    sync::mpsc,
    thread,
    time::Duration,
};

use bedo_api::{
    Error, Result,
    client::pipe::Reader,
    text,
    tunnels::{Connect, Forward, ForwardEvent, PortPair},
};
use bedo_proto::{channel::Channel, task::State};

use crate::{
    channel::{self, Patience},
    follow::Progress,
    node, output,
    session::{self, Session, Status},
};

/// How long a forward waits for this machine's own node to come back.
const RESTART_PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    machine: String,
    /// A port there, with the port here before it if that differs; 0 picks a free one
    #[arg(value_name = "[LOCAL:]PORT", required_unless_present = "stdio")]
    ports: Vec<PortPair>,
    /// Join stdin and stdout to this port, as ssh's ProxyCommand needs
    #[arg(long, value_name = "PORT", conflicts_with = "ports")]
    stdio: Option<NonZeroU16>,
}

impl Args {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        node::require_restarted(session, "`forward`")?;
        match self.stdio {
            Some(port) => join_stdio(session, self.machine, port),
            None => listen(session, Forward { machine: self.machine, ports: self.ports }),
        }
    }
}

fn listen(session: &Session, mut forward: Forward) -> Result<Status> {
    let mut reporter = Reporter::new(session, &forward.machine);
    let mut patience = Patience::new(RESTART_PATIENCE);
    loop {
        let ended = session
            .connect()
            .and_then(|mut node| node.stream(&forward, None, |event| reporter.tell(event)));
        if let Some(error) = reporter.unwritten.take() {
            return session::unprintable(error);
        }
        let Err(error) = ended else {
            session.remark("The forward has been cancelled.");
            return Ok(Status::DONE);
        };
        // After a restart of this machine's node, the same ports are asked for again.
        for pair in &mut forward.ports {
            pair.local = reporter.bound.pop_front().inspect(|_| patience.renew()).or(pair.local);
        }
        patience
            .bear(error.clone())
            .and_then(|_| if reporter.was_ready { Ok(()) } else { Err(error) })?;
    }
}

struct Reporter {
    machine: String,
    json: bool,
    progress: Progress,
    was_ready: bool,
    /// The ports on which the node listens, in the order in which they were asked for.
    bound: VecDeque<u16>,
    /// A browser opens many connections at once, and they all fail alike.
    last_failure: Option<(String, std::time::Instant)>,
    unwritten: Option<io::Error>,
}

impl Reporter {
    fn new(session: &Session, machine: &str) -> Self {
        Self {
            machine: machine.to_owned(),
            json: session.printer.json,
            // It prints on stderr, which a script that waits for `ready` can show to its person.
            progress: Progress::new(false).past_cards(),
            was_ready: false,
            bound: VecDeque::new(),
            last_failure: None,
            unwritten: None,
        }
    }

    fn tell(&mut self, event: ForwardEvent) -> Result<()> {
        match &event {
            ForwardEvent::Task { task } => {
                self.progress.show(*task.clone());
                return Ok(());
            }
            ForwardEvent::Ready => self.was_ready = true,
            ForwardEvent::Port { local, .. } => self.bound.push_back(*local),
            ForwardEvent::Failed { .. } => {}
        }
        let printed = if self.json { session::print_json(&event) } else { self.print(event) };
        self.unwritten = printed.err();
        self.unwritten.as_ref().map_or(Ok(()), |error| Err(Error::internal(error.to_string())))
    }

    fn print(&mut self, event: ForwardEvent) -> io::Result<()> {
        match event {
            ForwardEvent::Port { local, remote } => session::print(&format!(
                "127.0.0.1:{local} leads to port {remote} of {}. Ctrl-C stops.",
                self.machine
            )),
            ForwardEvent::Failed { error } => {
                let words =
                    text::line(&format!("a connection failed: {}; {}", error.message, error.hint));
                let is_repeat = |(last, at): &(String, std::time::Instant)| {
                    *last == words && at.elapsed().as_secs() < 2
                };
                if !self.last_failure.as_ref().is_some_and(is_repeat) {
                    session::warn(&words);
                    self.last_failure = Some((words, std::time::Instant::now()));
                }
                Ok(())
            }
            ForwardEvent::Task { .. } | ForwardEvent::Ready => Ok(()),
        }
    }
}

fn join_stdio(session: &Session, machine: String, remote: NonZeroU16) -> Result<Status> {
    let forward =
        Forward { machine: machine.clone(), ports: vec![PortPair { local: None, remote }] };
    let ((tell, running), mut node) = (mpsc::channel(), session.connect()?);
    thread::spawn(move || {
        let mut progress = Progress::new(false).past_cards();
        let ended = node.stream(&forward, None, |event| {
            match event {
                ForwardEvent::Task { task } if task.state == State::Running => {
                    _ = tell.send(Ok(task.id))
                }
                ForwardEvent::Task { task } => progress.show(*task),
                _ => {}
            }
            Ok(())
        });
        tell.send(ended.and(Err(channel::broken(&forward.machine))))
    });
    let task = running.recv().map_err(Error::internal)??;
    let connect = Connect { task, machine: None, channel: Channel::Port(remote.get()) };
    let (mut reader, mut writer) = session.connector().open(&connect)?;

    let sending = thread::spawn(move || {
        io::copy(&mut io::stdin(), &mut writer).and_then(|_| writer.finish())
    });
    match to_stdout(&mut reader) {
        Ok(true) => {}
        Ok(false) => {
            // A right that has ended breaks the connection, and its task then says so.
            let why = running.recv_timeout(Duration::from_secs(1)).ok().and_then(Result::err);
            return Err(why.unwrap_or_else(|| channel::broken(&machine)));
        }
        Err(error) => return session::unprintable(error),
    }
    // The server may have closed only its own direction.
    bedo_sys::sockets::close_stdout().map_err(Error::internal)?;
    if !io::stdin().is_terminal() {
        sending.join().ok();
    }
    Ok(Status::DONE)
}

/// Says whether the stream had a clean end.
fn to_stdout(reader: &mut Reader) -> io::Result<bool> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        match reader.read(&mut buffer) {
            Ok(0) => return Ok(true),
            Ok(count) => output::put(0, &buffer[..count])?,
            Err(_) => return Ok(false),
        }
    }
}
