//! Attaching files to a message, and saving them.

use std::path::{Path, PathBuf};

use bedo_api::{
    Code, Error, Result,
    attachments::{AttachToReply, FindAttachment},
    text,
};
use bedo_proto::{Digest, attachment::MAX_SIZE};
use serde_json::json;

use crate::{
    input::{self, Text},
    session::{Session, Status},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Save it in a folder
    Save {
        /// Its id, or the start of that
        id: String,
        #[arg(long, value_name = "DIR", default_value = ".")]
        out: PathBuf,
        /// Replace a file that differs
        #[arg(long)]
        force: bool,
    },
    /// From within a turn: attach a file of its folder to its answer
    Reply { file: PathBuf },
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        match self {
            Command::Save { id, out, force } => {
                let found = session.call(&FindAttachment(id))?;
                let path = session.client()?.save_attachment(&found, &out, force)?;
                let mut data = json!(found.attachment);
                data["path"] = json!(path);
                session.show(data, |_| text::line(&path))
            }
            Command::Reply { file } => {
                let attachment = session.call(&AttachToReply(input::whole_path(&file)))?;
                // A program's stdout is its answer.
                session.show(attachment, |_| String::new())
            }
        }
    }
}

/// A message's text and its files.
#[derive(clap::Args)]
pub struct Composition {
    #[command(flatten)]
    pub text: Text,
    /// Attach this file, of up to 64 MiB; `-` is stdin
    #[arg(long, value_name = "FILE")]
    pub attach: Vec<PathBuf>,
}

impl Composition {
    fn stdin_readers(&self) -> usize {
        self.attach.iter().chain(&self.text.message_file).filter(|path| *path == "-").count()
    }

    /// Warns if stdin holds data that none of the flags reads.
    pub fn watch_stdin(&self) -> input::UnreadStdin {
        input::UnreadStdin::watch(self.stdin_readers() == 0, "--message-file - or --attach -")
    }

    /// Hands the files to the node. Gives the text, which may be empty if there are any, and the uploads.
    pub fn prepare(
        self,
        session: &mut Session,
        read: fn(Text) -> Result<String>,
    ) -> Result<(String, Vec<Digest>)> {
        if self.stdin_readers() > 1 {
            return Err(Error::new(
                Code::Usage,
                "stdin can be read only once",
                "name files for the others",
            ));
        }
        let has_text = self.text.text.is_some() || self.text.message_file.is_some();
        let text =
            if has_text || self.attach.is_empty() { read(self.text)? } else { String::new() };

        Ok((text, self.attach.iter().map(|path| upload(session, path)).collect::<Result<_>>()?))
    }
}

/// Hands a file to the node, or stdin for `-`.
pub fn upload(session: &mut Session, path: &Path) -> Result<Digest> {
    let name =
        path.file_name().filter(|_| path != "-").map(|name| name.to_string_lossy().into_owned());
    let bytes = input::read(path, MAX_SIZE as usize)?;
    Ok(session.client()?.upload(name, &bytes)?.upload)
}
