//! An agent's inbox: reading it, sending letters, and taking tasks from it.

use bedo_api::{
    Period, Result, describe,
    inbox::*,
    text::{self, Table},
};
use bedo_proto::letter::{Category, LetterState};

use crate::{
    input::Text,
    messages::{standing, subject},
    session::{self, Session, Status},
    waiting,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the messages and tasks that wait for the Bedo in --as
    Inbox(ReadInbox),
    /// Send mail to a Bedo
    Send {
        #[arg(long, value_name = "@HANDLE")]
        to: String,
        /// HANDOFF or BLOCKED, which stay pending until acknowledged, DECISION or INFO
        #[arg(long, default_value = "INFO")]
        category: Category,
        #[arg(long, allow_hyphen_values = true)]
        subject: String,
        /// What it is about, such as an issue's id
        #[arg(long, value_name = "REF")]
        work: Option<String>,
        #[command(flatten)]
        text: Text,
    },
    /// Acknowledge a message in the inbox
    Ack { message: String },
}

/// Among the subcommands of `task`.
#[derive(clap::Subcommand)]
pub enum Verb {
    /// Read a task from the inbox: its header on stderr, its request on stdout
    Receive { id: String },
    /// Tell its sender that the work has begun, and set up any code that came with it
    Start { id: String },
    /// Ask its sender a question, and wait for the answer of one that is a Bedo
    Ask {
        id: String,
        #[command(flatten)]
        text: Text,
        /// Stop waiting after this long, with exit status 124; the question stands
        #[arg(long, value_name = "DURATION")]
        timeout: Option<Period>,
    },
    /// Complete it with this answer
    Reply {
        id: String,
        #[command(flatten)]
        text: Text,
    },
    /// End it as failed, and say why
    Fail {
        id: String,
        #[command(flatten)]
        text: Text,
    },
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        match self {
            Command::Inbox(read) if read.sent => session.ask(&read, |found| sent(&found.messages)),
            Command::Inbox(read) => session.ask(&read, |found| inbox(found, read.state.is_some())),
            Command::Send { to, category, subject, work, text } => {
                let letter = SendLetter { to, category, subject, work, text: text.required()? };
                session.order(&letter, |letter| {
                    let (id, to) = (letter.id.short(), &letter.mail.to);
                    format!("Sent {id} to {to}. `bedo inbox --sent` shows whether it was read.")
                })
            }
            Command::Ack { message } => session.order(&Acknowledge(message), |letter| {
                text::line(&format!("Acknowledged: {}", letter.mail.subject))
            }),
        }
    }
}

impl Verb {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        let (id, text, failed) = match self {
            Verb::Receive { id } => {
                let request = session.call(&ReceiveTask(id))?;
                session.remark(header(&request).trim_end());
                return session.show(request, |request| request.text.clone());
            }
            Verb::Start { id } => return session.ask(&StartTask(id), header),
            Verb::Ask { id, text, timeout } => {
                let said = session.change(&AskSender { id, text: text.required()? })?;
                return match said.tasks.first() {
                    Some(turn) => waiting::wait(session, *turn, timeout, waiting::outcome),
                    None => session.show(said, |_| {
                        "Asked. A person sent this task, and their answer comes to the inbox."
                            .into()
                    }),
                };
            }
            Verb::Reply { id, text } => (id, text, false),
            Verb::Fail { id, text } => (id, text, true),
        };
        session.ask(&EndTask { id, text: text.required()?, failed }, describe::task)
    }
}

fn header(Request { task, from, folder, has_code, .. }: &Request) -> String {
    let id = task.id.short();
    let code = match folder {
        Some(_) => "what you change in that folder goes back with your reply".to_owned(),
        None => format!("a checkout came with it, which `bedo task start {id}` sets up"),
    };
    text::fields([
        ("task", Some(task.id.to_string())),
        ("state", Some(task.state.to_string())),
        ("from", Some(from.clone())),
        ("thread", task.thread.map(|thread| thread.short())),
        ("folder", folder.as_ref().map(|folder| folder.display().to_string())),
        ("code", has_code.then_some(code)),
        ("end it", Some(format!("`bedo task reply {id} TEXT` or `bedo task fail {id} TEXT`"))),
    ])
}

/// A message that needs no more attention gets one line, unless it was asked for.
fn inbox(Inbox { messages, tasks, pending, more }: &Inbox, is_whole: bool) -> String {
    let mut parts = Vec::new();
    for Letter { id, from, at, mail, text, .. } in messages {
        let (id, age) = (id.short(), text::relative(*at));
        let heading = format!("{id}  {from}, {age} ({}): {}", standing(mail), subject(mail));
        let is_open = is_whole || mail.pending || mail.state == LetterState::Unread;
        let body = if is_open { text::indented(text) } else { String::new() };
        parts.push(format!("{}\n{body}", text::line(&heading)));
    }
    if *more > 0 {
        session::warn(&format!("{more} more are unread; read the inbox again for them."));
    }
    if messages.iter().any(|letter| letter.mail.pending) {
        parts.push("Acknowledge what is pending with `bedo ack ID`.\n".to_owned());
    }
    let mut table = Table::new(["TASK", "STATE", "FROM", "REQUEST"]);
    for InboxTask { task, from, received } in tasks {
        let state = if *received { task.state.as_str() } else { "new" };
        table.row([&task.id.short(), &state, from, &text::clipped(&task.summary, 60)]);
    }
    if !tasks.is_empty() {
        parts.push(table.or("") + "Read one with `bedo task receive ID`.\n");
    }
    if parts.is_empty() {
        parts.push("The inbox is empty.\n".to_owned());
    }
    if !pending.is_empty() {
        parts.push(format!("Yours that have yet to be acknowledged:\n{}", sent(pending)));
    }
    parts.join("\n")
}

fn sent(letters: &[Letter]) -> String {
    let mut table = Table::new(["MESSAGE", "FROM", "TO", "AGE", "STATE", "SUBJECT"]);
    for Letter { id, from, at, mail, .. } in letters {
        table.row([&id.short(), from, &mail.to, &text::age(*at), &standing(mail), &subject(mail)]);
    }
    table.or("No mail has been sent.")
}
