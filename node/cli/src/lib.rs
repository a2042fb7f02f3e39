//! The command line. It knows a node only by its API.

mod apps;
mod attachments;
mod bedos;
mod channel;
mod chat;
mod code;
mod commit_hooks;
mod copy;
mod crews;
mod daemon;
mod demo;
mod devices;
mod exec;
mod export;
mod fleet;
mod follow;
mod forward;
mod harness;
mod help;
mod inbox;
mod input;
mod install;
mod market;
mod memory;
mod messages;
mod node;
mod notify;
mod output;
mod projects;
mod recruit;
mod remote;
mod rescue;
mod reservations;
mod rights;
mod routines;
mod schema;
mod secrets;
mod service;
mod session;
mod settings;
mod skills;
mod slash;
mod steps;
mod tasks;
mod terminal;
mod threads;
mod transfer;
mod uninstall;
mod waiting;
mod watch;
mod web;
mod workers;
mod workflows;
mod workspaces;

use std::process::ExitCode;

use bedo_api::{Code, Error, Result};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, error::ErrorKind};

pub use self::daemon::Daemon;
use self::session::{Global, Printer, Session, Status};

/// A peer-to-peer fleet for AI coding agents
#[derive(Parser)]
#[command(
    name = "bedo",
    bin_name = "bedo",
    version,
    after_help = "New here? `bedo demo` shows a fleet at work, and `bedo` alone says what to do next.\n\
                  `bedo COMMAND --help` has each command's flags and an example."
)]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Run a three-machine fleet on loopback, and show it working
    Demo {
        /// Then keep it running until Ctrl-C, and open its page in the browser
        #[arg(long)]
        web: bool,
    },
    #[command(flatten)]
    Node(node::Command),
    #[command(flatten)]
    Rescue(rescue::Command),
    #[command(flatten)]
    Service(service::Command),
    /// Take out the service, the agents' settings and the hooks, and say what stays
    Uninstall(uninstall::Args),
    #[command(flatten)]
    Help(help::Command),
    /// Let this machine run Claude Code or Codex as a Bedo
    #[command(subcommand)]
    Harness(harness::Command),
    #[command(name = demo::agent::SUBCOMMAND, hide = true)]
    DemoAgent,
    #[command(flatten)]
    Fleet(fleet::Command),
    #[command(flatten)]
    Settings(settings::Command),
    /// Keep tokens on this machine, out of threads and logs
    #[command(subcommand)]
    Secret(secrets::Command),
    /// Name the folders that work on a machine may use
    Project(projects::Command),
    /// Show what needs you, and what has happened
    Digest(bedo_api::digest::GetDigest),
    /// Follow machines, messages, tasks and cards as they change
    Watch(bedo_api::node::Watch),
    #[command(flatten)]
    Threads(threads::Command),
    /// Run a command on a matching machine, with no shell between
    Exec(Box<exec::Args>),
    #[command(flatten)]
    Tasks(tasks::Command),
    #[command(flatten)]
    Terminals(terminal::Command),
    /// Copy files and folders to, from or between machines
    Cp(copy::Args),
    /// Connect a loopback port here to a loopback port of another machine
    Forward(forward::Args),
    #[command(flatten)]
    Rights(rights::Command),
    #[command(flatten)]
    Bedos(bedos::Command),
    #[command(flatten)]
    Workers(workers::Command),
    #[command(flatten)]
    Inbox(inbox::Command),
    #[command(flatten)]
    Reservations(reservations::Command),
    #[command(flatten)]
    Workflows(workflows::Command),
    #[command(flatten)]
    Routines(routines::Command),
    #[command(flatten)]
    Code(code::Command),
    #[command(flatten)]
    Workspaces(workspaces::Command),
    #[command(flatten)]
    Crews(crews::Command),
    /// Keep notes about a project, which its agents are told
    #[command(subcommand)]
    Memory(memory::Command),
    /// Save a file that is attached to a message
    #[command(subcommand)]
    Attachment(attachments::Command),
    /// Install, adapt and share skills
    Skill(skills::Command),
    #[command(flatten)]
    Apps(apps::Command),
    /// List the apps and skills that the fleet publishes
    Market,
    /// Talk in a thread, live, with cards and slash commands
    Chat {
        /// [default: your thread with this machine's Chief]
        thread: Option<String>,
    },
    /// Open the board and the threads in the browser
    Web(web::Command),
    #[command(flatten)]
    Devices(devices::Command),
    /// Have your cards, ended work and mentions sent to your phone or chat
    #[command(subcommand)]
    Notify(notify::Command),
    /// Serve the fleet's tools to an MCP client, on stdin and stdout
    Mcp {
        #[command(subcommand)]
        command: Option<install::Command>,
    },
    /// Print the JSON schemas of the node's operations; no node is needed
    Schema {
        /// Only this one, such as thread.new
        operation: Option<String>,
    },
}

pub fn run(daemon: Daemon) -> ExitCode {
    let words: Vec<String> = std::env::args_os()
        .skip(1)
        .map(|arg| arg.to_string_lossy().into_owned())
        .take_while(|arg| arg != "--")
        .collect();
    let mut printer =
        Printer { json: words.iter().any(|word| word == "--json"), command: String::new() };
    let mut parse = |mut root: clap::Command| {
        printer.command = command_name(&root, &words);
        let matches = root.try_get_matches_from_mut(std::env::args_os());
        std::mem::forget(root);
        Cli::from_arg_matches_mut(&mut matches?)
    };
    // Help and mistakes need all commands.
    let quick = words.iter().find(|word| *word != "--json").and_then(|name| with_only(name));
    let parsed = quick.and_then(|root| parse(root).ok()).map_or_else(|| parse(root()), Ok);
    let status = match parsed {
        Ok(Cli { global, command }) => {
            printer.json = global.json;
            let done =
                Session::new(global, printer.clone(), daemon).and_then(
                    |mut session| match command {
                        Some(command) => command.run(&mut session, daemon),
                        None => help::next::run(&mut session),
                    },
                );
            done.unwrap_or_else(|error| printer.fail(&error))
        }
        Err(error) => misuse(&printer, &error),
    };
    ExitCode::from(status.0)
}

fn root() -> clap::Command {
    help::explained(Cli::command())
}

/// The command line with little besides the command `name`, if that is one which people and scripts wait for. Building
/// all commands would take a quarter of a short one's time.
fn with_only(name: &str) -> Option<clap::Command> {
    let root = Global::augment_args(clap::Command::new("bedo"));
    Some(match name {
        "exec" => root.subcommand(exec::Args::augment_args(clap::Command::new("exec"))),
        _ if threads::Command::has_subcommand(name) => threads::Command::augment_subcommands(root),
        _ if tasks::Command::has_subcommand(name) => tasks::Command::augment_subcommands(root),
        _ if fleet::Command::has_subcommand(name) => fleet::Command::augment_subcommands(root),
        _ if reservations::Command::has_subcommand(name) => {
            reservations::Command::augment_subcommands(root)
        }
        _ => return None,
    })
}

impl Command {
    fn run(self, session: &mut Session, daemon: Daemon) -> Result<Status> {
        match self {
            Command::Demo { web } => demo::run(session, web),
            Command::Node(command) => command.run(session, daemon),
            Command::Rescue(command) => command.run(session, daemon),
            Command::Service(command) => command.run(session),
            Command::Uninstall(args) => args.run(session),
            Command::Help(command) => command.run(session, root()),
            Command::Harness(command) => command.run(session),
            Command::DemoAgent => {
                demo::agent::serve().map(|()| Status::DONE).map_err(Error::internal)
            }
            Command::Fleet(command) => command.run(session, daemon),
            Command::Settings(command) => command.run(session),
            Command::Secret(command) => command.run(session),
            Command::Project(command) => command.run(session),
            Command::Digest(digest) => session.ask(&digest, bedo_api::describe::digest),
            Command::Watch(watch) => watch::run(session, &watch),
            Command::Threads(command) => command.run(session),
            Command::Exec(args) => args.run(session),
            Command::Tasks(command) => command.run(session),
            Command::Terminals(command) => command.run(session),
            Command::Cp(args) => args.run(session),
            Command::Forward(args) => args.run(session),
            Command::Rights(command) => command.run(session),
            Command::Bedos(command) => command.run(session),
            Command::Workers(command) => command.run(session),
            Command::Inbox(command) => command.run(session),
            Command::Reservations(command) => command.run(session),
            Command::Workflows(command) => command.run(session),
            Command::Routines(command) => command.run(session),
            Command::Code(command) => command.run(session),
            Command::Workspaces(command) => command.run(session),
            Command::Crews(command) => command.run(session),
            Command::Memory(command) => command.run(session),
            Command::Attachment(command) => command.run(session),
            Command::Skill(command) => command.run(session),
            Command::Apps(command) => command.run(session),
            Command::Market => session.ask(&bedo_api::market::GetMarket, market::list),
            Command::Chat { thread } => chat::run(session, thread),
            Command::Schema { operation } => schema::run(session, operation.as_deref()),
            Command::Web(command) => command.run(session),
            Command::Devices(command) => command.run(session),
            Command::Notify(command) => command.run(session),
            Command::Mcp { command: Some(command) } => command.run(session),
            Command::Mcp { command: None } => {
                (daemon.mcp)(session.home.clone(), session.identity.clone()).map(|()| Status::DONE)
            }
        }
    }
}

/// The subcommands among `words`, as in `thread new`. It does not rely on a successful parse,
/// because the envelope of a usage error names the command too.
fn command_name(root: &clap::Command, words: &[String]) -> String {
    let (mut command, mut path, mut words) = (root, Vec::new(), words.iter());
    while let Some(word) = words.next() {
        if let Some(flag) = word.strip_prefix("--") {
            let mut known = root.get_arguments().chain(command.get_arguments());
            if known.any(|arg| arg.get_long() == Some(flag) && arg.get_action().takes_values()) {
                words.next();
            }
        } else if let Some(inner) = command.find_subcommand(word) {
            command = inner;
            path.push(inner.get_name());
        } else {
            break;
        }
    }
    path.join(" ")
}

fn misuse(printer: &Printer, error: &clap::Error) -> Status {
    if error.kind() == ErrorKind::InvalidUtf8 {
        return printer.fail(&input::not_utf8("an argument"));
    }
    if !error.use_stderr() {
        error.print().ok();
        return Status::DONE;
    }
    let rendered = error.render().to_string();
    if !printer.json {
        session::warn(rendered.trim_end());
        return Status::USAGE;
    }
    let cause = match error.kind() {
        ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => "the command is incomplete",
        _ => rendered.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default(),
    };
    let help = ["bedo", &printer.command, "--help"].join(" ").replace("  ", " ");
    printer.fail(&Error::new(
        Code::Usage,
        cause.split_whitespace().collect::<Vec<_>>().join(" "),
        format!("see `{help}`"),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_commands_are_well_formed() {
        root().debug_assert();
    }

    #[test]
    fn a_command_is_named_whatever_surrounds_it() {
        let cases = [
            ("--home thread --json thread new say", "thread new"),
            ("fleet --tag wait", "fleet"),
            ("config --machine b set tags x", "config set"),
            ("nonsense say", ""),
        ];
        for (line, name) in cases {
            assert_eq!(
                command_name(&root(), &line.split(' ').map(String::from).collect::<Vec<_>>()),
                name
            );
        }
    }
}
