//! Starting, writing to and reading threads.

use std::io::{self, Write};

use bedo_api::{
    Error, Period, Result, describe, listing,
    text::{self, Table},
    threads::*,
};
use bedo_proto::{MessageId, TaskId, mask};

use crate::{
    attachments::Composition,
    export::Export,
    input, messages,
    session::{self, Session, Status},
    slash,
};

/// `say --lines` stops adding lines to a commit once it has reached either of these limits.
const BATCH_LINES: usize = 512;
const BATCH_BYTES: usize = 256 << 10;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start or change a group thread
    #[command(subcommand)]
    Thread(Action),
    /// List the threads that you are in
    Threads(ListThreads),
    /// Post a message, online or not
    Say {
        /// An id or its prefix, a title, @handle or desk:handle
        thread: String,
        #[command(flatten)]
        message: Composition,
        /// Post each line of stdin as a message, and acknowledge each on a line
        #[arg(long, conflicts_with_all = ["text", "message_file", "attach"])]
        lines: bool,
        /// When a busy Bedo gets it
        #[arg(long, value_enum, default_value_t)]
        when: When,
        /// Do not start the turns that it asks for later than this [default: 24h]
        #[arg(long, value_name = "DURATION")]
        start_within: Option<Period>,
    },
    /// Read a thread, oldest first
    Read(Read),
    /// Find messages in your threads
    Search(Search),
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// Start a group
    New(NewThread),
    /// Add people or Bedos; they get the whole history
    Invite(Parties),
    /// Take people or Bedos out; they get nothing that is written after
    Remove(Parties),
    /// Rename a group
    Title { thread: String, title: String },
    /// Choose the Bedo that gets the messages which mention none
    Lead {
        thread: String,
        /// With none, the thread has no lead
        #[arg(value_name = "@HANDLE")]
        bedo: Option<String>,
    },
    /// Start a group with the same participants and the messages so far
    Fork(ForkThread),
    /// Take a thread off everyone's list, until somebody writes to it
    Archive {
        thread: String,
        /// Put it back
        #[arg(long)]
        undo: bool,
    },
    /// Write a thread out as Markdown, JSON or an Automerge file
    Export(Export),
}

#[derive(clap::Args)]
pub struct Parties {
    thread: String,
    #[arg(value_name = "PERSON|@HANDLE", required = true)]
    who: Vec<String>,
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        match self {
            Command::Thread(action) => {
                let (thread, edit) = match action {
                    Action::New(new) => return session.order(&new, describe::thread),
                    Action::Fork(fork) => return session.order(&fork, describe::thread),
                    Action::Export(export) => return export.run(session),
                    Action::Archive { thread, undo } => (thread, Edit::Archived(!undo)),
                    Action::Invite(Parties { thread, who }) => (thread, Edit::Invite(who)),
                    Action::Remove(Parties { thread, who }) => (thread, Edit::Remove(who)),
                    Action::Title { thread, title } => (thread, Edit::Title(title)),
                    Action::Lead { thread, bedo } => (thread, Edit::Lead(bedo)),
                };
                session.order(&EditThread { thread, edit }, describe::thread)
            }
            Command::Threads(threads) => session.ask(&threads, list),
            Command::Say { thread, lines: true, when, start_within, .. } => {
                say_lines(session, Say { thread, when, start_within, ..Say::default() })
            }
            Command::Say { thread, message, when, start_within, .. } => {
                let _stdin = message.watch_stdin();
                if let Some(line) =
                    slash::in_text(&message.text).filter(|_| message.attach.is_empty())
                {
                    return slash::answer(session, &thread, &line);
                }
                let (text, attachments) = message.prepare(session, slash::unescaped)?;
                let said = say(
                    session,
                    &Say { thread, texts: vec![text], when, start_within, attachments },
                )?;
                let unled = said.tasks.is_empty()
                    && said.notice.is_none()
                    && session.call(&ShowThread(said.message.thread.to_string())).is_ok_and(
                        |thread| {
                            thread.lead.is_none()
                                && thread.participants.iter().any(|name| name.starts_with('@'))
                        },
                    );
                if unled {
                    session.remark(
                        "No Bedo was woken: mention one, or name a lead with `bedo thread lead`.",
                    );
                }
                session.show(said, |Said { message, tasks, invited, notice }| {
                    let invited = invited.iter().map(|bedo| {
                        format!(" {bedo} is now in the thread, and its machine gets all of it.")
                    });
                    let turns = tasks
                        .iter()
                        .map(|task| format!(" A Bedo answers in task {}.", task.short()));
                    let notice = notice.iter().map(|notice| format!(" {}", text::line(notice)));
                    format!(
                        "Posted{}.{}",
                        messages::masking(message),
                        invited.chain(turns).chain(notice).collect::<String>()
                    )
                })
            }
            Command::Read(read) => session
                .ask(&read, |found| transcript(&found.messages, "No messages.", |_| String::new())),
            Command::Search(search) => self::search(session, &search),
        }
    }
}

fn search(session: &mut Session, search: &Search) -> Result<Status> {
    if search.before.is_some() {
        crate::node::require_restarted(session, "--before")?;
    }
    let Matches { messages, more } = session.call(search)?;
    let next = messages.first().filter(|_| more).map(|first| first.id.short());
    let empty = if more {
        ""
    } else if search.before.is_some() {
        "No earlier message says that."
    } else {
        "No message says that."
    };
    let status = session.show(Matches { messages, more }, |found| {
        transcript(&found.messages, empty, |message| format!("thread {}  ", message.thread.short()))
    });
    if let Some(id) = next {
        session.remark(&format!("Earlier messages match too. To see them, add `--before {id}`."));
    }
    status
}

/// Posts one message.
pub fn say(session: &mut Session, say: &Say) -> Result<Said> {
    session.change(say)?.pop().ok_or_else(|| Error::internal("the node posted nothing"))
}

/// Lines that arrive while one commit is under way share the next.
fn say_lines(session: &mut Session, say: Say) -> Result<Status> {
    session.client()?;
    let (mut call, mut input) = (SayMany::of(say), input::Lines::of_stdin());
    let mut keys = mask::Lines::default();
    // A retry must repeat each call exactly, so with --idem every line is a call of its own.
    let most = if session.idem.is_some() { 1 } else { BATCH_LINES };
    loop {
        let (mut numbers, mut size, mut flaw) = (Vec::new(), 0, None);
        call.say.texts.clear();
        call.masked.clear();
        while numbers.is_empty() || (input.has_more() && numbers.len() < most && size < BATCH_BYTES)
        {
            match input.next() {
                Some((_, Ok(text))) if text.trim().is_empty() => {}
                Some((number, Ok(text))) => {
                    let (text, masked) = keys.pass(text);
                    size += text.len();
                    numbers.push(number);
                    call.say.texts.push(text);
                    call.masked.push(masked);
                }
                Some((number, Err(error))) => {
                    flaw = Some(from_line(number, error));
                    break;
                }
                None => break,
            }
        }
        let Some(first) = numbers.first() else { return flaw.map_or(Ok(Status::DONE), Err) };
        let idem = session.idem.as_ref().map(|key| format!("{key} line {first}"));
        let posted = session
            .client()?
            .stream(&call, idem, |()| Ok(()))
            .map_err(|error| from_line(*first, error))?;
        // Later calls name the thread by its id, because finding a title scans every thread.
        if session.idem.is_none() && !call.say.thread.contains(['@', ':']) {
            call.say.thread = posted.thread.to_string();
        }
        let mut acks = Vec::new();
        for ((id, masked, tasks), line) in posted.messages.into_iter().zip(numbers) {
            serde_json::to_writer(&mut acks, &Ack { id, line, masked, tasks })?;
            acks.push(b'\n');
        }
        if let Err(error) = io::stdout().write_all(&acks) {
            return session::unprintable(error);
        }
        flaw.map_or(Ok(()), Err)?;
    }
}

#[derive(serde::Serialize)]
struct Ack {
    id: MessageId,
    line: usize,
    masked: u32,
    tasks: Vec<TaskId>,
}

fn from_line(number: usize, error: Error) -> Error {
    let message = format!("stopped at line {number}, with every line before it posted: {error}");
    error.with_message(message)
}

fn kind(thread: &Thread) -> &'static str {
    match thread.kind {
        ThreadKind::Group => "group",
        ThreadKind::Direct => "direct",
        ThreadKind::Desk => "desk",
    }
}

fn list(Threads { threads }: &Threads) -> String {
    let mut table = Table::new(["THREAD", "KIND", "UNREAD", "TITLE", "IN IT"]);
    for thread in threads {
        table.row([
            &thread.id.short(),
            &format!("{}{}", kind(thread), if thread.archived { ", archived" } else { "" }),
            &thread.unread,
            &text::clipped(&thread.title, 60),
            &listing(&thread.participants),
        ]);
    }
    table.or("No threads yet. Start one with `bedo thread new TITLE`, \
         or write to a Bedo with `bedo say @handle TEXT`.")
}

fn transcript(found: &[Message], empty: &str, prefix: fn(&Message) -> String) -> String {
    match found {
        [] => empty.to_owned(),
        found => found.iter().map(|each| prefix(each) + &messages::with_heading(each)).collect(),
    }
}
