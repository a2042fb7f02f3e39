//! Recruiting Bedos, and their status lines.

use bedo_proto::{
    Name,
    task::{self, Manage},
};

use super::{
    input::{self, Text},
    remote::Remote,
    session::{Session, Status},
    text::{self, Table},
};
use crate::api::{Result, bedos::*};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the fleet's Bedos
    Bedos,
    /// Make a Bedo, or change the one with this id
    Recruit {
        id: String,
        /// What people call it [default: its id]
        #[arg(long)]
        name: Option<String>,
        /// What it is for, in one line
        #[arg(long)]
        job: Option<String>,
        /// Its standing instructions, which its program gets as BEDO_CHARTER
        #[arg(long)]
        charter: Option<String>,
        /// The project in whose folder it works
        #[arg(long, value_name = "NAME")]
        project: Option<Name>,
        #[command(flatten)]
        remote: Remote,
        /// What runs for each turn: the prompt on stdin, the answer on stdout
        #[arg(last = true)]
        program: Vec<String>,
    },
    /// End a Bedo; its threads stay
    Retire {
        id: String,
        #[command(flatten)]
        remote: Remote,
    },
    /// Set the status line of the Bedo in --as, or list them all
    StatusLine(Text),
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        match self {
            Command::Bedos => session.ask(&ListBedos, list),
            Command::Recruit { id, name, job, charter, project, mut remote, mut program } => {
                let id = locate(&id, &mut remote)?;
                if let Some(first) =
                    program.first_mut().filter(|_| remote.machine.is_none() && project.is_none())
                {
                    anchor(first);
                }
                let recruit = task::Recruit {
                    id,
                    name,
                    job,
                    charter,
                    project,
                    program: Some(program).filter(|argv| !argv.is_empty()),
                };
                remote.run(
                    session,
                    Manage::Recruit(recruit.clone()),
                    |session| session.change(&Recruit(recruit)),
                    |session, bedo| {
                        session.show(bedo, |bedo| {
                            format!("{0} is ready. Try `bedo ask {0} TEXT`.", bedo.handle)
                        })
                    },
                )
            }
            Command::Retire { id, mut remote } => {
                let id = locate(&id, &mut remote)?;
                remote.run(
                    session,
                    Manage::Retire(id.clone()),
                    |session| session.change(&Retire(id)),
                    |session, bedo| {
                        session.show(bedo, |bedo| {
                            format!("{} has retired. Its threads stay.", bedo.handle)
                        })
                    },
                )
            }
            Command::StatusLine(line) => match line.optional()? {
                Some(line) => session.order(&SetStatusLine(line), |bedo| {
                    format!("{}  {}", bedo.handle, doing(bedo))
                }),
                None => session.ask(&ListBedos, list),
            },
        }
    }
}

/// The id in `id`, `@id` or `@id.machine`. The last also says where.
fn locate(handle: &str, remote: &mut Remote) -> Result<Name> {
    match handle.strip_prefix('@').map(|handle| handle.split_once('.').ok_or(handle)) {
        Some(Ok((id, machine))) => {
            remote.machine.get_or_insert(machine.to_owned());
            input::name(id)
        }
        Some(Err(id)) => input::name(id),
        None => input::name(handle),
    }
}

/// A turn starts in a fresh folder, where a path like `./bot.sh` would lead nowhere.
fn anchor(program: &mut String) {
    let whole =
        std::path::absolute(&*program).ok().filter(|whole| program.contains('/') && whole.exists());
    if let Some(whole) = whole.and_then(|whole| whole.into_os_string().into_string().ok()) {
        *program = whole;
    }
}

fn activity(bedo: &Bedo) -> &'static str {
    match (bedo.online, bedo.working) {
        (false, _) => "offline",
        (true, true) => "working",
        (true, false) => "idle",
    }
}

fn status_line(bedo: &Bedo) -> Option<String> {
    Some(format!("{} ({} ago)", bedo.status.as_ref()?, text::age(bedo.status_at?)))
}

/// Whether it works, and its status line or else its job.
pub fn doing(bedo: &Bedo) -> String {
    format!("{}  {}", activity(bedo), status_line(bedo).as_ref().unwrap_or(&bedo.job))
}

fn list(Bedos { bedos }: &Bedos) -> String {
    let mut table = Table::new(["BEDO", "NAME", "STATE", "JOB", "STATUS"]);
    for bedo in bedos {
        table.row([
            &bedo.handle,
            &bedo.name,
            &activity(bedo),
            &text::clipped(&bedo.job, 48),
            &status_line(bedo).unwrap_or_default(),
        ]);
    }
    table.or("No Bedos yet. Make one with `bedo recruit ID -- PROGRAM`.")
}
