//! Reserving paths, and keeping commits out of other people's.

use std::{
    fs,
    path::{Path, PathBuf},
    process,
};

use bedo_api::{
    Code, Error, Period, Result,
    reservations::*,
    text::{self, Table},
};
use bedo_sys::{files, spawn};
use serde_json::json;

use crate::{
    commit_hooks, input, install,
    session::{self, Session, Status},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Claim a path or a glob of this repository across the fleet, or renew your claim
    Reserve {
        scope: String,
        /// From 5m to 24h
        #[arg(long, value_name = "DURATION", default_value_t = USUAL_TTL)]
        ttl: Period,
        /// What it is for, such as an issue's id
        #[arg(long, value_name = "REF")]
        work: Option<String>,
        /// Take it from a holder whose reservation has expired
        #[arg(long)]
        takeover_stale: bool,
        #[command(flatten)]
        place: Place,
    },
    /// Give up a reservation
    Release {
        scope: String,
        #[command(flatten)]
        place: Place,
    },
    /// List the fleet's reservations
    #[command(args_conflicts_with_subcommands = true)]
    Reservations {
        /// Only those in the repository of this checkout
        #[arg(long, value_name = "PATH")]
        repo: Option<PathBuf>,
        #[command(subcommand)]
        action: Option<Action>,
    },
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// Fail if somebody else holds a staged file
    Check,
    /// Make that check this checkout's pre-commit hook
    Hook {
        /// Take it out again
        #[arg(long)]
        undo: bool,
        /// Install it although other repositories run the same hooks, as with a global core.hooksPath
        #[arg(long, conflicts_with = "undo")]
        shared: bool,
    },
}

#[derive(clap::Args)]
pub struct Place {
    /// The folder of a checkout at which SCOPE starts
    #[arg(long, value_name = "PATH", default_value = ".")]
    repo: PathBuf,
}

fn locate(session: &mut Session, folder: &Path) -> Result<Checkout> {
    session.call(&Locate(input::whole_path(folder)))
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        match self {
            Command::Reserve { scope, ttl, work, takeover_stale, place } => {
                let checkout = locate(session, &place.repo)?;
                let (scope, repository) = (checkout.scope(&scope)?, checkout.repository);
                let (reserve, idem) = (
                    Reserve { repository, scope, ttl, work, takeover_stale },
                    session.idem.clone(),
                );
                let held = session.client()?.reserve(reserve, idem)?;
                session.show(held, |Reservation { holder, scope, repo, expires, .. }| {
                    text::line(&format!(
                        "{holder} holds {scope} in {repo} until {}.",
                        text::local(*expires)
                    ))
                })
            }
            Command::Release { scope, place } => {
                let checkout = locate(session, &place.repo)?;
                let (scope, repository) = (checkout.scope(&scope)?, checkout.repository);
                session.order(&Release { repository, scope }, |_| "Released.".to_owned())
            }
            Command::Reservations { repo, action: None } => {
                let checkout = repo.map(|folder| locate(session, &folder)).transpose()?;
                session.ask(&ListReservations(checkout.map(|it| it.repository)), list)
            }
            Command::Reservations { action: Some(Action::Hook { undo, shared }), .. } => {
                hook(session, undo, shared)
            }
            Command::Reservations { action: Some(Action::Check), .. } => match check(session) {
                // Reservations are advice, and must not keep anyone from committing.
                Err(error) if !matches!(error.code, Code::ReservationConflict) => {
                    session::warn(&text::line(&format!(
                        "warning: no reservation was checked: {error}"
                    )));
                    session.show(json!({ "checked": false }), |_| String::new())
                }
                checked => checked
                    .and_then(|()| session.show(json!({ "checked": true }), |_| String::new())),
            },
        }
    }
}

/// Runs git here, and not in the node: only a hook's own environment names the index that is being
/// committed.
fn git(args: &[&str]) -> Result<String> {
    let output = spawn::output(process::Command::new("git").args(args));
    let output = output.map_err(|error| Error::io("run", "git".as_ref(), &error))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(Error::new(Code::GitFailed, said.trim(), "put right what git names"));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn check(session: &mut Session) -> Result<()> {
    let repository = locate(session, ".".as_ref())?.repository;
    let names = git(&["diff", "--cached", "--name-only", "--no-renames", "--no-relative", "-z"])?;
    let files = names.split_terminator('\0').map(String::from).collect();
    session.client()?.recognise()?;
    session.call(&CheckFiles { repository, files })
}

/// Whether other repositories may run the checkout's hooks too: their folder is outside this
/// repository, or a setting that is not this repository's own gives its whole path.
fn shares_hooks(Checkout { top, hooks, .. }: &Checkout) -> Result<bool> {
    let setting = git(&["config", "--show-scope", "--type=path", "--default=", "core.hooksPath"])?;
    let is_for_all = setting.split_once('\t').is_some_and(|(scope, path)| {
        !["local", "worktree"].contains(&scope) && Path::new(path).is_absolute()
    });
    let common = git(&["rev-parse", "--path-format=absolute", "--git-common-dir"])?;
    let real = hooks.ancestors().find_map(|folder| folder.canonicalize().ok()).unwrap_or_default();
    Ok(is_for_all || !(real.starts_with(top) || real.starts_with(common.trim_end_matches('\n'))))
}

fn hook(session: &mut Session, undo: bool, may_share: bool) -> Result<Status> {
    let checkout = locate(session, ".".as_ref())?;
    let (path, is_shared) = (checkout.hooks.join("pre-commit"), shares_hooks(&checkout)?);
    let folder = checkout.hooks.display();
    if is_shared && !undo && !may_share {
        return Err(Error::new(
            Code::Conflict,
            format!("the hooks in {folder} are not this repository's alone, so none was added"),
            "add --shared to check every repository that uses them, or give this one its own with \
             `git config core.hooksPath .git/hooks`",
        ));
    }
    let line = install::hook_line(&install::own_command(session)?)? + " reservations check";
    if !undo {
        commit_hooks::note(&session.home, &path);
    }
    let is_there = path.symlink_metadata().is_ok();
    if is_there
        && !fs::read(&path).is_ok_and(|hook| hook.starts_with(commit_hooks::HEAD.as_bytes()))
    {
        let verb = if undo { "take this line out of" } else { "add this line to" };
        return Err(Error::new(
            Code::Conflict,
            format!("{} is a hook of your own, and was not changed", path.display()),
            format!("{verb} it: {line} || exit"),
        ));
    }
    let write = || {
        if undo {
            return if is_there { fs::remove_file(&path) } else { Ok(()) };
        }
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder)?;
        }
        files::write_durably(&path, format!("{}exec {line}\n", commit_hooks::HEAD).as_bytes())?;
        files::set_mode(&path, 0o755)
    };
    write().map_err(|error| Error::io("write", &path, &error))?;
    let place = if is_shared {
        format!("in every repository that uses the hooks in {folder}")
    } else {
        "here".to_owned()
    };
    let outcome = if undo {
        "no longer checked."
    } else {
        "now checked. `git commit --no-verify` skips that."
    };
    session.show(json!({ "path": path.to_string_lossy(), "installed": !undo }), |_| {
        text::line(&format!("Commits {place} are {outcome}"))
    })
}

fn list(Reservations { reservations }: &Reservations) -> String {
    let mut table = Table::new(["REPO", "SCOPE", "HOLDER", "EXPIRES", "WORK"]);
    for Reservation { repo, scope, holder, work, expires, stale, .. } in reservations {
        let expires = text::relative(*expires) + if *stale { " (stale)" } else { "" };
        table.row([repo, scope, holder, &expires, &text::joined(work)]);
    }
    table.or("No reservations.")
}
