//! `backup`, `restore` and `doctor`.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::{
    Daemon, input, node,
    session::{Session, Status},
};
use crate::api::{Code, Error, Result, node::Checkup};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write this machine's key, store, settings and skills to a new file; the node may be running
    Backup { file: PathBuf },
    /// Make this home what a backup holds; start the node afterwards
    Restore { file: PathBuf },
    /// Check the store for damage
    Doctor {
        /// Rebuild a damaged store from what is sound in it, and refill it from the other machines
        #[arg(long)]
        repair: bool,
        /// Rebuild it although no damage was found
        #[arg(long, requires = "repair")]
        force: bool,
    },
}

impl Command {
    pub fn run(self, session: &mut Session, daemon: Daemon) -> Result<Status> {
        let is_agent = session.identity.session.is_some() || session.identity.bedo.is_some();
        match self {
            Command::Backup { .. }
            | Command::Restore { .. }
            | Command::Doctor { repair: true, .. }
                if is_agent =>
            {
                Err(Error::new(
                    Code::AgentForbidden,
                    "only a person can do this, not a Bedo or a process that a task started",
                    "run it in a terminal",
                ))
            }
            Command::Backup { file } | Command::Restore { file } if file == Path::new("-") => {
                Err(Error::new(Code::Usage, "a backup is a file, not a stream", "name one"))
            }
            Command::Backup { file } => {
                let file = input::whole_path(&file);
                (daemon.backup)(&session.home, &file)?;
                session.show(json!({ "path": file.to_string_lossy() }), |_| {
                    format!(
                        "Wrote {}. It holds this machine's key, so keep it private.",
                        file.display()
                    )
                })
            }
            Command::Restore { file } => {
                let before = (daemon.restore)(&session.home, &file)?
                    .map(|folder| folder.to_string_lossy().into_owned());
                let kept = before
                    .as_ref()
                    .map(|folder| format!(" What was here before is in {folder}."))
                    .unwrap_or_default();
                session.show(json!({ "replaced": before }), |_| format!("Restored.{kept}\nStart the node with `bedo up`; the other machines then send what is newer."))
            }
            Command::Doctor { repair, force } => {
                let mut checkup = (daemon.check)(&session.home)?;
                if let Some(message) = checkup.damage.clone().filter(|_| !repair) {
                    return Err(Error { message, ..Error::damaged("") });
                }
                if checkup.damage.is_some() || force {
                    let was_running = node::stop(session)?;
                    checkup.repair = Some((daemon.repair)(&session.home)?);
                    if was_running {
                        node::start(session)?;
                    }
                }
                session.show(checkup, |Checkup { repair, .. }| match repair {
None => "The store is sound.".to_owned(),
Some(repair) => format!("The store is rebuilt, with {} changes to threads. The damaged one is in {}.\nWhile the node runs (`bedo up`), the other machines send what they hold of its threads. Check `bedo bedos`, `bedo routines` and `bedo tasks`: those that were damaged are gone.", repair.changes, repair.kept_in.display()) })
            }
        }
    }
}
