//! `thread export`.

use std::{
    io::{self, IsTerminal, Write},
    path::PathBuf,
};

use bedo_api::{Base64, Code, Error, Result, listing, text, threads::*};
use bedo_sys::files;
use serde_json::json;

use crate::{
    messages,
    session::{self, Session, Status},
};

#[derive(clap::Args)]
pub struct Export {
    thread: String,
    /// [default: by the ending of --out, else markdown]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write to this new file, not to stdout
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "snake_case")]
enum Format {
    #[value(alias = "md")]
    Markdown,
    Json,
    Automerge,
}

impl Export {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        let ending = self.out.as_ref().and_then(|path| path.extension()?.to_str());
        let format = self.format.unwrap_or(match ending {
            Some("json") => Format::Json,
            Some("automerge") => Format::Automerge,
            _ => Format::Markdown,
        });
        let Messages { messages } = session.call(&Read {
            thread: self.thread.clone(),
            last: None,
            all: true,
            unread: false,
        })?;
        let thread = session.call(&ShowThread(self.thread.clone()))?;
        let mut data = json!({ "thread": thread, "messages": messages });
        let bytes = match format {
            Format::Markdown => markdown(&thread, &messages).into_bytes(),
            Format::Json => (text::json(&data)? + "\n").into_bytes(),
            Format::Automerge => session.call(&SaveThread(self.thread))?.0,
        };

        if let Some(path) = self.out {
            let written = files::private()
                .create_new(true)
                .open(&path)
                .and_then(|mut file| file.write_all(&bytes).and_then(|()| file.sync_all()));
            written.map_err(|cause| {
                let error = Error::io("create", &path, &cause);
                if cause.kind() == io::ErrorKind::AlreadyExists {
                    return error
                        .with_hint("it was left as it is; delete it, or name another file");
                }
                error
            })?;
            let data = json!({ "id": thread.id, "format": format, "path": path.to_string_lossy() });
            return session.show(data, |_| {
                format!("Wrote {} messages to {}.", messages.len(), path.display())
            });
        }
        if session.printer.json {
            match format {
                Format::Markdown => data["markdown"] = String::from_utf8_lossy(&bytes).into(),
                Format::Automerge => data["automerge"] = Base64(bytes).to_string().into(),
                Format::Json => {}
            }
            return session.show(data, |_| String::new());
        }
        if format == Format::Automerge && io::stdout().is_terminal() {
            return Err(Error::new(
                Code::Usage,
                "an Automerge file is not text",
                "name a file with --out",
            ));
        }
        io::stdout().write_all(&bytes).map_or_else(session::unprintable, |()| Ok(Status::DONE))
    }
}

/// Each message stands in a code block, so that none can pass for a heading or hold live markup.
fn markdown(thread: &Thread, messages: &[Message]) -> String {
    let plain = |words: &str| {
        text::line(words).chars().fold(String::new(), |mut safe, c| {
            safe.extend("\\`*_[]<>&#!|~".contains(c).then_some('\\').into_iter().chain([c]));
            safe
        })
    };
    let mut page = format!(
        "# {}\n\nThread {}, with {}.\n",
        plain(&thread.title),
        thread.id,
        plain(&listing(&thread.participants))
    );
    for message in messages {
        let body = text::harmless(messages::body(message).trim_end());
        let fence =
            "`".repeat(body.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
        let kind = if message.kind == MessageKind::Text { "" } else { " (notice)" };
        page += &format!(
            "\n## {}{kind}, {}\n\n{fence}text\n{body}\n{fence}\n",
            plain(&message.author),
            message.at
        );
    }
    page
}
