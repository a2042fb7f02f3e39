//! `backup`, `restore` and `doctor`.

use std::{
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
    time::Duration,
};

use bedo_api::{
    Code, Error, Need, Result,
    config::secrets::SecretStore,
    doctor::{Diagnose, Finding, Level, Subject},
    node::{Checkup, GetStatus},
    text,
};
use serde_json::json;

use crate::{
    daemon::Daemon,
    input, install, node, service,
    session::{Session, Status},
};

/// Several times what a node takes to try the addresses of a silent machine.
const DIAGNOSIS: Duration = Duration::from_secs(15);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write this machine's key, store, settings, skills and apps to a new file
    Backup {
        file: PathBuf,
        /// Also write the values of `bedo secret` into it
        #[arg(long)]
        with_secrets: bool,
    },
    /// Make this home what a backup holds; start the node afterwards
    Restore { file: PathBuf },
    /// Say what is wrong, and what to do: the network, stuck tasks, the disk and the store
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
        if !matches!(self, Command::Doctor { repair: false, .. })
            && let Err(error) = session.authorize(Need::Operator)
        {
            // The check reads the store, and these commands exist for one that cannot be read.
            let mends_store = !matches!(self, Command::Backup { .. });
            if !(mends_store && matches!(error.code, Code::StoreDamaged | Code::StoreFailed)) {
                return Err(error);
            }
        }
        match self {
            Command::Backup { file, .. } | Command::Restore { file } if file == Path::new("-") => {
                Err(Error::new(Code::Usage, "a backup is a file, not a stream", "name one"))
            }
            Command::Backup { file, with_secrets } => {
                let file = input::whole_path(&file);
                (daemon.backup)(&session.home, &file, with_secrets)?;
                if !with_secrets && !SecretStore::of(&session.home).names().is_empty() {
                    session.remark(
                        "This machine's secrets are not in it. `--with-secrets` would add them.",
                    );
                }
                session.show(json!({ "path": file.to_string_lossy() }), |_| {
                    format!(
                        "Wrote {}. It holds this machine's key{}, so keep it private.",
                        file.display(),
                        if with_secrets { " and its secrets" } else { "" }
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
                session.show(json!({ "replaced": before }), |_| {
                    format!(
                        "Restored.{kept}\nStart the node with `bedo up`; the other machines \
                         then send what is newer."
                    )
                })
            }
            Command::Doctor { repair, force } => {
                let mut checkup = (daemon.check)(&session.home)?;
                if let Some(message) = checkup.damage.clone().filter(|_| !repair) {
                    return Err(Error::damaged("").with_message(message));
                }
                if checkup.damage.is_some() || force {
                    let was_running = node::stop(session)?;
                    checkup.repair = Some((daemon.repair)(&session.home)?);
                    if was_running {
                        node::start(session)?;
                    }
                }
                match diagnose(session) {
                    Ok(found) => {
                        checkup.findings.extend(found);
                        let mismatch = node::other_version(&session.call(&GetStatus)?);
                        let note = |it| Finding::note(Subject::Version, it, node::RESTART);
                        checkup.findings.extend(mismatch.map(note));
                    }
                    Err(error) if [Code::NodeNotRunning, Code::Timeout].contains(&error.code) => {
                        checkup.findings.push(Finding::problem(
                            Subject::Node,
                            error.to_string(),
                            &error.hint,
                        ));
                    }
                    Err(error) => return Err(error),
                }
                checkup.findings.extend(service::examine(&session.home));
                checkup.findings.extend(install::examine());
                checkup.findings.sort_by_key(|finding| finding.level);
                let is_checked = !session.home.is_hidden();
                session.show(checkup, |checkup| report(checkup, is_checked))
            }
        }
    }
}

/// Gives up after [`DIAGNOSIS`], so that `doctor` still reports on a node that hangs.
fn diagnose(session: &Session) -> Result<Vec<Finding>> {
    let (mut node, (tell, told)) = (session.connect()?, mpsc::channel());
    thread::spawn(move || tell.send(node.call(&Diagnose)));
    told.recv_timeout(DIAGNOSIS).unwrap_or_else(|_| {
        let hint =
            "its process id is in node.lock in the home: resume or end that, then run `bedo up`";
        Err(Error::new(Code::Timeout, "the node runs, but does not answer", hint))
    })
}

fn report(Checkup { repair, findings, .. }: &Checkup, is_checked: bool) -> String {
    let store = match repair {
        None if !is_checked => "The store was not checked, since a sandbox hides it.\n".to_owned(),
        None => "The store is sound.\n".to_owned(),
        Some(repair) => format!(
            "The store is rebuilt, with {} changes to threads. The old one is in {}.\n\
             While the node runs (`bedo up`), the other machines send what they hold of its \
             threads. Check `bedo bedos`, `bedo routines` and `bedo tasks`: any that were \
             damaged are gone.\n",
            repair.changes,
            repair.kept_in.display()
        ),
    };
    let finding = |Finding { level, message, hint, .. }: &Finding| {
        let level = if *level == Level::Problem { "problem" } else { "note" };
        format!("{level}: {}\n{}", text::line(message), text::indented(&text::line(hint)))
    };
    let is_well = findings.iter().all(|finding| finding.level == Level::Note);
    store
        + &findings.iter().map(finding).collect::<String>()
        + if is_well { "No problem was found." } else { "" }
}
