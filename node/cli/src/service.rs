//! `service` and `logs`: running the node as a system service, and reading its log.

use std::{fs, path::PathBuf, process, thread, time::Duration};

use bedo_api::{
    Error, Need, Period, Result,
    config::{Home, ROSTER_VARIABLES, TAGS_VARIABLES, log},
    doctor::{Finding, Subject},
    node::ReadLog,
};
use bedo_proto::{rights::Right, task::Manage};
use bedo_sys::{
    files,
    service::{Manager, Service},
    spawn,
};
use serde_json::json;

use crate::{
    input, node,
    remote::Remote,
    session::{self, Session, Status},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Have the system start the node when you log in, and again if it fails
    #[command(subcommand)]
    Service(Action),
    /// Show the end of a node's log
    Logs {
        /// Only this level and above: error, warn, info, debug or trace
        #[arg(long)]
        level: Option<log::Level>,
        /// Only what is at most this old
        #[arg(long, value_name = "DURATION")]
        since: Option<Period>,
        /// Only the lines of this task; with --machine, those of the machine that ran it
        #[arg(long, value_name = "ID")]
        task: Option<log::TaskPrefix>,
        /// How many lines
        #[arg(long, default_value_t = 200)]
        last: u32,
        #[command(flatten)]
        remote: Remote,
    },
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// Write a systemd user unit or a launchd agent with your PATH as it is now, and start it
    Install {
        /// Only write the file
        #[arg(long)]
        no_start: bool,
    },
    /// Stop the service and remove its file; the home stays
    Uninstall,
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        if matches!(self, Command::Service(_)) {
            session.authorize(Need::Operator)?;
        }
        match self {
            Command::Service(Action::Install { no_start }) => install(session, no_start),
            Command::Service(Action::Uninstall) => uninstall(session),
            Command::Logs { level, since, task, last, remote } => {
                let asked = ReadLog {
                    level: level.map(|level| level.to_string()),
                    within_ms: since.map(Period::millis),
                    lines: last,
                    task: task.as_ref().map(ToString::to_string),
                };
                let action = Manage::ReadLog {
                    level: asked.level.clone(),
                    within_ms: asked.within_ms,
                    lines: last,
                    task: asked.task.clone(),
                };
                let since = since.map(|since| bedo_sys::now() - since.0);
                let read_here = |session: &mut Session| {
                    if session.home.is_hidden() {
                        return session.call(&asked);
                    }
                    session.home.require_fleet()?;
                    session.authorize(Need::Reads(Right::Logs))?;
                    log::read(&session.home, &log::Filter { level, since, task }, last)
                };
                remote.run(session, action, read_here, |session, lines| {
                    if lines.is_empty() {
                        session.remark("No line of the log matches.");
                    }
                    session.show(json!({ "lines": lines }), |_| lines.join("\n"))
                })
            }
        }
    }
}

fn service(home: &Home) -> Result<Service> {
    let is_usual = Home::locate(None).is_ok_and(|usual| usual.path() == home.path());
    let program = bedo_sys::program::installed().map_err(Error::internal)?;
    let roster = ROSTER_VARIABLES.into_iter().filter_map(|name| {
        Some((
            name,
            input::whole_path(input::variable(name)?.as_ref()).to_string_lossy().into_owned(),
        ))
    });
    let kept = ["PATH"]
        .into_iter()
        .chain(TAGS_VARIABLES)
        .filter_map(|name| Some((name, input::variable(name)?)));
    Service::new(Manager::HERE, &program, home.path(), is_usual, kept.chain(roster).collect())
        .map_err(|cause| Error::invalid(cause, "nothing was written; use a plainer path"))
}

/// Says so if the service of this home names a program that is no longer there.
pub fn examine(home: &Home) -> Option<Finding> {
    let service = service(home).ok()?;
    let program = service.recorded_program().filter(|program| !program.exists())?;
    let message = format!("{} starts {}, which is gone", service.path.display(), program.display());
    Some(Finding::problem(Subject::Node, message, "run `bedo service install` again"))
}

/// Runs one of the service manager's commands. The error is what it said.
fn tell(argv: &[String]) -> Result<(), String> {
    let failed =
        |cause: &dyn ToString| format!("`{}` failed: {}", argv.join(" "), cause.to_string().trim());
    match spawn::output(process::Command::new(&argv[0]).args(&argv[1..])) {
        Ok(ran) if ran.status.success() => Ok(()),
        Ok(ran) => Err(failed(&String::from_utf8_lossy(&ran.stderr))),
        Err(error) => Err(failed(&error)),
    }
}

/// As [`tell`], until the command succeeds or has failed `attempts` times.
fn insist(argv: &[String], attempts: u32) -> Result<(), String> {
    for _ in 1..attempts {
        if tell(argv).is_ok() {
            return Ok(());
        }
        thread::sleep(Duration::from_millis(500));
    }
    tell(argv)
}

fn install(session: &mut Session, no_start: bool) -> Result<Status> {
    session.home.require_fleet()?;
    let service = service(&session.home)?;
    let path = &service.path;
    let write = || {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        files::write_durably(path, service.text().as_bytes())
    };
    write().map_err(|error| Error::io("write", path, &error))?;

    let trouble = if no_start { None } else { start(session, &service)?.err() };
    let started = !no_start && trouble.is_none();
    if let Some(trouble) = &trouble {
        session::warn(&format!("warning: {trouble}"));
    }
    session.show(json!({ "path": path, "started": started }), |_| {
        let next = if started {
            format!("The node now runs as a service. {}", service.tip())
        } else {
            format!(
                "To start it: bedo down && {}",
                bedo_proto::task::command_line(&service.start_command())
            )
        };
        format!("Wrote {}.\n{next}", path.display())
    })
}

/// Starts the service. A running node is stopped only once the service manager has answered, and is
/// started again if the service fails to start.
fn start(session: &mut Session, service: &Service) -> Result<Result<(), String>> {
    if let Err(trouble) = tell(&service.probe_command()) {
        return Ok(Err(trouble));
    }
    tell(&service.stop_command()).ok();
    let was_running = node::stop(session)?;
    let started = insist(&service.start_command(), service.start_attempts());
    if started.is_err() && was_running {
        node::start(session)?;
    }
    Ok(started)
}

/// Stops the service of `home` and deletes its file, unless this is a `dry_run`. Gives the file, if there was one.
pub fn remove(home: &Home, dry_run: bool) -> Result<Option<PathBuf>> {
    // No service can have been installed under a name that cannot be written.
    let Some(service) = service(home).ok().filter(|service| service.path.exists()) else {
        return Ok(None);
    };
    if !dry_run {
        if let Err(trouble) = tell(&service.stop_command()) {
            session::warn(&format!("warning: {trouble}"));
        }
        fs::remove_file(&service.path)
            .map_err(|error| Error::io("remove", &service.path, &error))?;
    }
    Ok(Some(service.path))
}

fn uninstall(session: &Session) -> Result<Status> {
    let path = service(&session.home)?.path;
    let was_installed = remove(&session.home, false)?.is_some();
    session.show(json!({ "path": path, "was_installed": was_installed }), |_| {
        if was_installed {
            format!("Removed {}. Start the node by hand with `bedo up`.", path.display())
        } else {
            "No service was installed for this home.".to_owned()
        }
    })
}

#[test]
fn a_start_that_fails_at_first_is_tried_again_only_so_often() {
    let works_from_the_second_try = |attempts| {
        let folder = tempfile::tempdir().unwrap();
        let script = r#"cd "$0"; test -e tried || { touch tried; echo busy >&2; exit 5; }"#;
        insist(&["sh", "-c", script, folder.path().to_str().unwrap()].map(String::from), attempts)
    };
    assert_eq!(works_from_the_second_try(3), Ok(()));
    assert!(works_from_the_second_try(1).unwrap_err().ends_with("busy"));
}
