//! `recruit`: making a Bedo, or changing one.

use bedo_api::{
    Result,
    bedos::{Bedo, Recruit},
    sandbox::SandboxTerms,
};
use bedo_proto::{
    Name,
    task::{self, Manage},
};

use crate::{
    input,
    remote::Remote,
    session::{Session, Status},
};

#[derive(clap::Args)]
pub struct Args {
    id: String,
    /// What people call it [default: its id]
    #[arg(long)]
    name: Option<String>,
    /// What it is for, in one line
    #[arg(long)]
    job: Option<String>,
    /// Its standing instructions
    #[arg(long)]
    charter: Option<String>,
    /// An emoji or a letter for the page; an empty one takes it away
    #[arg(long)]
    icon: Option<String>,
    /// red, orange, yellow, green, teal, blue, purple, pink or auto
    #[arg(long, alias = "color")]
    colour: Option<task::Colour>,
    /// A kit that it gets besides those of its loadout
    #[arg(long = "kit", value_name = "NAME", value_delimiter = ',', conflicts_with = "no_kits")]
    kits: Vec<Name>,
    /// Take its own kits away
    #[arg(long)]
    no_kits: bool,
    /// The project in whose folder it works
    #[arg(long, value_name = "NAME")]
    project: Option<Name>,
    /// Give it a worktree of its project for each thread
    #[arg(long, conflicts_with = "no_worktree")]
    worktree: bool,
    /// Let it work in the project's own folder again
    #[arg(long)]
    no_worktree: bool,
    /// The agent that it runs on; with a PROGRAM, that program speaks ACP
    #[arg(long)]
    harness: Option<Name>,
    /// The harness, model and kits that it runs on
    #[arg(long)]
    loadout: Option<Name>,
    #[command(flatten)]
    isolation: SandboxTerms,
    #[command(flatten)]
    remote: Remote,
    /// What runs for each turn: the prompt on stdin, the answer on stdout
    #[arg(last = true)]
    program: Vec<String>,
}

impl Args {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        let Self {
            id,
            name,
            job,
            charter,
            icon,
            colour,
            kits,
            no_kits,
            project,
            harness,
            loadout,
            worktree,
            no_worktree,
            isolation,
            mut remote,
            mut program,
        } = self;
        let id = locate(&id, &mut remote)?;
        if let Some(first) =
            program.first_mut().filter(|_| remote.machine.is_none() && project.is_none())
        {
            make_absolute(first);
        }
        crate::node::require_sandboxes(session, isolation)?;
        let recruit = task::Recruit {
            sandbox: isolation.given(),
            id,
            name,
            job,
            charter,
            project,
            harness,
            loadout,
            icon,
            colour,
            kits: (no_kits || !kits.is_empty()).then_some(kits),
            is_new: None,
            worktree: input::switch(worktree, no_worktree),
            program: Some(program).filter(|argv| !argv.is_empty()),
        };
        remote.run(
            session,
            Manage::Recruit(recruit.clone()),
            |session| session.change(&Recruit(recruit)),
            |session, bedo| session.show(bedo, recruited),
        )
    }
}

fn recruited(Bedo { handle, machine, loadout, .. }: &Bedo) -> String {
    if loadout.is_some() {
        return format!("{handle} is ready. Try `bedo ask {handle} TEXT`.");
    }
    format!(
        "{handle} is recruited, but cannot work yet: `bedo loadouts` on {machine} says what to \
         install."
    )
}

/// Takes the id from `id`, `@id` or `@id.machine`. The last form also sets the machine in `remote`.
pub fn locate(handle: &str, remote: &mut Remote) -> Result<Name> {
    match handle.strip_prefix('@').map(|handle| handle.split_once('.').ok_or(handle)) {
        Some(Ok((id, machine))) => {
            remote.machine.get_or_insert(machine.to_owned());
            input::name(id)
        }
        Some(Err(id)) => input::name(id),
        None => input::name(handle),
    }
}

/// Makes a path like `./bot.sh` absolute, because a turn starts in a fresh folder.
fn make_absolute(program: &mut String) {
    let whole =
        std::path::absolute(&*program).ok().filter(|whole| program.contains('/') && whole.exists());
    if let Some(whole) = whole.and_then(|whole| whole.into_os_string().into_string().ok()) {
        *program = whole;
    }
}
