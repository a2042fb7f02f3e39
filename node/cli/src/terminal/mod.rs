//! `shell`, `attach` and `shells`, and the terminal of `exec -t`.

mod attach;
mod display;
mod keys;
pub mod task;
mod viewer;

use bedo_api::{
    Result, listing,
    text::{self, Table},
    tunnels::{ListTerminals, Terminals},
};
use bedo_proto::{Name, task::Terminal};

use crate::{
    exec::{self, Setting},
    session::{Session, Status},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Open a shell on a machine; Enter ~ . detaches from it
    Shell(Box<ShellArgs>),
    /// Go back to a terminal, or look at a worker's pane or a running job
    Attach(attach::Args),
    /// List your terminals and kept jobs on all machines
    Shells(ListTerminals),
}

#[derive(clap::Args)]
pub struct ShellArgs {
    /// The same as --machine
    #[arg(value_name = "MACHINE", conflicts_with = "machine")]
    host: Option<String>,
    /// The name by which `bedo attach` finds it
    #[arg(long)]
    name: Option<Name>,
    /// Let it end with that machine's node, and with this terminal
    #[arg(long)]
    no_keep: bool,
    #[command(flatten)]
    setting: Setting,
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        match self {
            Self::Shell(args) => {
                let ShellArgs { host, name, no_keep, setting } = *args;
                exec::with_status_of_program(session, setting.work.waiting.detach, |session| {
                    let (mut request, waiting) = setting.into_request(session)?;
                    request.place.machine = request.place.machine.or(host);
                    request.keep = !no_keep;
                    task::open(session, request, Terminal { name, ..Terminal::default() }, waiting)
                })
            }
            Self::Attach(args) => {
                exec::with_status_of_program(session, false, |session| args.run(session))
            }
            Self::Shells(query) => session.ask(&query, list),
        }
    }
}

fn list(Terminals { terminals, out_of_reach }: &Terminals) -> String {
    let mut table = Table::new(["TASK", "NAME", "STATE", "ON", "FROM", "AGE", "WORK"]);
    for terminal in terminals {
        table.row([
            &terminal.id.short(),
            &text::joined(&terminal.name),
            &terminal.state,
            &terminal.machine,
            &terminal.origin,
            &text::age(terminal.started),
            &text::clipped(&terminal.summary, 60),
        ]);
    }
    let table = table.or("No terminals. `bedo shell MACHINE` opens one.");
    if out_of_reach.is_empty() {
        return table;
    }
    format!("{}\nNot asked, as out of reach: {}.", table.trim_end(), listing(out_of_reach))
}
