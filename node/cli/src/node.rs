//! `init`, `join`, `up`, `down` and `status`.

use std::{
    io::{BufRead, BufReader},
    process::{self, Stdio},
};

use bedo_api::{
    Code, Error, Need, Period, Result,
    config::ROSTER_VARIABLES,
    describe,
    node::{Enrolment, GetStatus, Joining, PreviewStop, Setup, Stop},
    sandbox::SandboxTerms,
    text,
    workflows::ListWorkflows,
};
use bedo_proto::rights::{Right, Rights};
use bedo_sys::spawn;
use serde_json::json;

use crate::{
    daemon::Daemon,
    help, input,
    session::{self, Session, Status},
};

const JOIN_KEY_VARIABLE: &str = "BEDO_JOIN_KEY";
const SERVE: &str = "__serve";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Found a fleet, and start its first node
    Init {
        /// Your name in the fleet [default: the machine's]
        #[arg(long)]
        person: Option<String>,
        #[command(flatten)]
        setup: Setup,
    },
    /// Join a fleet with a key from `bedo invite`, and start the node
    Join {
        /// The join key; `-` reads it from stdin [env: BEDO_JOIN_KEY]
        key: Vec<String>,
        /// Come back as a new machine, after a removal or when this home is a copy
        #[arg(long)]
        new_key: bool,
        /// How long to keep trying, and to wait for the inviter's `bedo connect`
        #[arg(long, default_value = "10m", value_name = "DURATION")]
        timeout: Period,
        /// Let the fleet's machines use only these rights here, whatever their role; `none` allows nothing
        #[arg(long, value_name = "RIGHT,...", value_parser = rights)]
        allow: Option<Rights>,
        /// Say who will be able to do what here, and ask before joining
        #[arg(long)]
        confirm: bool,
        #[command(flatten)]
        setup: Setup,
    },
    /// Start the node
    Up {
        /// Run in this process, and log to stderr too
        #[arg(long)]
        foreground: bool,
    },
    /// Stop the node, and those of its tasks that are not kept
    Down {
        /// Only say which tasks it would end
        #[arg(long)]
        dry_run: bool,
    },
    /// Say how this node is
    Status,
    /// What `up` starts. It prints one line: `null` once it answers, or the error.
    #[command(name = SERVE, hide = true)]
    Serve,
}

impl Command {
    pub fn run(self, session: &mut Session, daemon: Daemon) -> Result<Status> {
        match self {
            Command::Init { person, setup } => {
                let enrolment = (daemon.found)(
                    &session.home,
                    &setup,
                    person.as_deref(),
                    session.idem.as_deref(),
                )?;
                enrolled(session, enrolment, &setup)
            }
            Command::Join { key, new_key, timeout, allow, confirm, setup } => {
                let is_narrowed = allow.is_some();
                if new_key {
                    session.authorize(Need::Operator)?;
                }
                let joining = Joining {
                    key: join_key(&key)?,
                    new_key,
                    patience: timeout,
                    waits: &ask_for_call,
                    allow,
                    consents: &|powers| consent(powers, confirm, is_narrowed),
                };
                let enrolment = (daemon.join)(&session.home, &setup, joining)?;
                enrolled(session, enrolment, &setup)
            }
            Command::Up { foreground: true } => {
                let session = &*session;
                let mut ready = || {
                    _ = session
                        .connect()
                        .and_then(|mut node| session.show(node.call(&GetStatus)?, describe::node))
                };
                (daemon.serve)(&session.home, true, &mut ready).map(|()| Status::DONE)
            }
            Command::Up { foreground: false } => {
                let (state, started) = start(session)?;
                let verb = if started { "now runs" } else { "was already running" };
                session.show(state, |state| {
                    format!("The node of {} {verb}, as process {}.", state.machine.name, state.pid)
                })
            }
            Command::Down { dry_run: true } => session.ask(&PreviewStop, |preview| {
                Some(describe::stop_preview(preview))
                    .filter(|said| !said.is_empty())
                    .unwrap_or_else(|| "No task runs here.".to_owned())
            }),
            Command::Down { dry_run: false } => down(session),
            Command::Status => {
                let mut state = session.call(&GetStatus)?;
                let mismatch = other_version(&state).map(|it| format!("{it}; {RESTART}"));
                state.warnings.extend(mismatch);
                session.show(state, describe::node)
            }
            Command::Serve => {
                bedo_sys::process::detach();
                let report = |error: Option<Error>| _ = session::print_json(&error);
                let served = (daemon.serve)(&session.home, false, &mut || report(None));
                Ok(served
                    .map_err(|error| report(Some(error)))
                    .map_or(Status::FAILED, |()| Status::DONE))
            }
        }
    }
}

fn down(session: &mut Session) -> Result<Status> {
    // A node that has too many clients refuses these and hangs up, so each gets its own connection.
    let listed = session.connect().and_then(|mut node| node.call(&ListWorkflows { last: 0 }));
    let workflows = listed.map(|it| it.workflows).unwrap_or_default();
    let tasks = session.connect().and_then(|mut node| node.call(&PreviewStop)).unwrap_or_default();
    let was_running = stop(session)?;
    for workflow in workflows.iter().filter(|it| it.machine.is_none() && !it.state.has_ended()) {
        session::warn(&format!(
            "warning: this machine carries workflow {} ({}), which takes no further step until `bedo up`",
            workflow.id.short(),
            workflow.template
        ));
    }
    let said = if was_running { "The node has stopped." } else { "No node was running." };
    let data = json!({ "running": false, "was_running": was_running, "ended": tasks.ended, "kept": tasks.kept });
    session.show(data, |_| describe::stop_preview(&tasks) + said)
}

pub const RESTART: &str = "restart it with `bedo down && bedo up`";

/// An upgrade replaces the command at once, and the node only when it restarts.
pub fn other_version(state: &bedo_api::node::Status) -> Option<String> {
    let running = &state.machine.version;
    (running != bedo_api::VERSION).then(|| {
        format!("the node still runs bedo {running}, and this command is {}", bedo_api::VERSION)
    })
}

/// As [`require_restarted`], if `terms` ask for a sandbox.
pub fn require_sandboxes(session: &mut Session, terms: SandboxTerms) -> Result<()> {
    if terms.demand().is_demand() { require_restarted(session, terms.flag()) } else { Ok(()) }
}

/// For a `flag` that a node of an earlier release would pass over in silence.
pub fn require_restarted(session: &mut Session, flag: &str) -> Result<()> {
    other_version(&session.call(&GetStatus)?).map_or(Ok(()), |mismatch| {
        Err(Error::new(
            Code::Usage,
            format!("{flag} cannot be used yet: {mismatch}"),
            "restart the node: `bedo down && bedo up`",
        ))
    })
}

fn rights(list: &str) -> Result<Rights, String> {
    let words = list
        .split(',')
        .filter(|word| !word.trim().is_empty() && !word.trim().eq_ignore_ascii_case("none"));
    words.map(|word| word.parse::<Right>().map_err(|error| format!("{error}, none"))).collect()
}

/// Says what joining allows the fleet's machines, and with `asks` waits for a yes.
fn consent(powers: &[String], asks: bool, is_narrowed: bool) -> Result<()> {
    session::warn(&format!(
        "By joining, you let the fleet's machines do this here, by their role:\n{}",
        text::indented(&powers.join("\n")).trim_end()
    ));
    if !asks {
        return Ok(());
    }
    eprint!(
        "{}Join? [y/N] ",
        if is_narrowed { "" } else { "`--allow talk` or `--allow none` would narrow that. " }
    );
    let answer = std::io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    if ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) {
        return Ok(());
    }
    let hint = "the key is not spent; answer y on stdin, or join with other rights in --allow";
    Err(Error::new(Code::Forbidden, "this machine has not joined, since you did not say yes", hint))
}

fn ask_for_call(addresses: &[String]) {
    let commands: String =
        addresses.iter().map(|address| format!("  bedo connect {address}\n")).collect();
    session::warn(&format!(
        "The inviting machine cannot be reached from here yet. If it can reach this one, \
         run there:\n\
         {commands}Use this machine's public address if it has another. Waiting; Ctrl-C gives up."
    ));
}

/// A key that was pasted with spaces and no quotes arrives as several arguments.
fn join_key(words: &[String]) -> Result<String> {
    match words {
        [] => input::variable(JOIN_KEY_VARIABLE).ok_or_else(|| {
            Error::new(
                Code::Usage,
                "no join key was given",
                "make one with `bedo invite` on a machine of the fleet",
            )
        }),
        [word] if word == "-" => input::key_file("-".as_ref()),
        words => Ok(words.concat()),
    }
}

/// Stops the node, and returns whether it was running.
pub fn stop(session: &mut Session) -> Result<bool> {
    let stopped = session.call(&Stop);
    session.disconnect();
    for task in stopped.iter().flatten().flat_map(|unfinished| &unfinished.0) {
        session::warn(&format!(
            "warning: the files of task {} may not have reached a keeper; \
             the rest goes when the node runs again",
            task.short()
        ));
    }
    match stopped {
        Err(error) if error.code == Code::NodeNotRunning => Ok(false),
        Err(error) if error.code != Code::NodeStopped => Err(error),
        _ => session.home.wait_until_free().map(|()| true),
    }
}

/// Starts the node unless it runs already, and says whether it did.
pub fn start(session: &mut Session) -> Result<(bedo_api::node::Status, bool)> {
    match session.call(&GetStatus) {
        Err(error) if error.code == Code::NodeNotRunning => {}
        state => return state.map(|state| (state, false)),
    }
    let program = bedo_sys::process::own_program().map_err(Error::internal)?;
    let mut command = process::Command::new(&program);
    spawn::named(&mut command, bedo_sys::program::installed().map_err(Error::internal)?);
    command.arg(SERVE).arg("--home").arg(session.home.path()).current_dir("/");
    command.env_remove("BEDO_AS").env_remove(JOIN_KEY_VARIABLE);
    for name in ROSTER_VARIABLES {
        if let Some(file) = input::variable(name) {
            command.env(name, input::whole_path(file.as_ref()));
        }
    }
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut node =
        spawn::start(&mut command).map_err(|error| Error::io("start", &program, &error))?;

    let report = node.stdout.take().and_then(|stdout| BufReader::new(stdout).lines().next()?.ok());
    match report.and_then(|line| serde_json::from_str::<Option<Error>>(&line).ok()) {
        Some(None) => Ok((session.call(&GetStatus)?, true)),
        // Another `up` won the race.
        Some(Some(error)) if error.code == Code::AlreadyRunning => {
            session.call(&GetStatus).map(|state| (state, false)).map_err(|_| error)
        }
        Some(Some(error)) => Err(error),
        None => Err(Error::new(
            Code::NodeStopped,
            "the node ended as it started",
            "see why with `bedo up --foreground`",
        )),
    }
}

fn enrolled(session: &mut Session, mut enrolment: Enrolment, setup: &Setup) -> Result<Status> {
    if !setup.no_start {
        let (state, _) = start(session).map_err(|mut error| {
            error.hint = format!(
                "this machine is in the fleet, but its node did not start: {}; then run `bedo up`",
                error.hint
            );
            if let Some(key) = &enrolment.recovery_key {
                error.hint += &format!(". Keep the recovery key, which is not shown again: {key}");
            }
            error
        })?;
        enrolment.machine = state.machine;
    }
    session.show(enrolment, |Enrolment { fleet, machine, rights, recovery_key }| {
        let node =
            if machine.online { "Its node is running." } else { "Start its node with `bedo up`." };
        let mut said = format!(
            "This machine is {} ({}) in fleet {}. {node}\n\n",
            machine.name,
            machine.role,
            fleet.short()
        );
        said += &format!(
            "What other machines can do here, by their role:\n{}",
            text::indented(&rights.join("\n"))
        );
        said += "To narrow that, run for example `bedo config set rights.admin talk`, and the \
                 same for rights.owner.\n";
        if machine.online && machine.harnesses.is_empty() {
            let (command, why) = help::next::INSTALL_HARNESS;
            said += &format!("\nRun `{command}` to {why}.\n");
        }
        if let Some(key) = recovery_key {
            said += &format!(
                "\nThe recovery key is shown only this once. Keep it off this machine: \
                 it takes the fleet over.\n  {key}\n\n\
                 Add a machine of yours with `bedo invite --mine`."
            );
        }
        said
    })
}
