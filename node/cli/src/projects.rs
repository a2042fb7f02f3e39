//! `project`, which reads and writes the settings `projects` and `setup`.

use std::path::{Path, PathBuf};

use bedo_api::{Code, Error, Result, config, text::Table};
use bedo_proto::{Name, task::Manage};
use serde::{Serialize, de::IgnoredAny};
use serde_json::{Value, json};

use crate::{
    input,
    remote::{Outcome, Remote},
    session::{Session, Status},
    settings,
};

#[derive(clap::Args)]
pub struct Command {
    #[command(flatten)]
    remote: Remote,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Give a folder a name
    Add {
        name: Name,
        dir: PathBuf,
        /// A shell command that runs once in each new workspace, such as `npm ci`
        #[arg(long, value_name = "COMMAND")]
        setup: Option<String>,
    },
    /// List the named folders
    List,
    /// Forget a name; its folder stays
    Remove { name: Name },
}

#[derive(Serialize)]
struct Project {
    name: String,
    dir: String,
    setup: Option<String>,
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        let Self { remote, action } = self;
        // A key stands for one call, and the others can be repeated without harm.
        let idem = session.idem.take();
        let read = |session: &mut Session| {
            remote.clone().get(session, Manage::ShowConfig, settings::settings)
        };
        let mut changes = Vec::new();
        match action {
            Action::Add { name, dir, setup } => {
                let dir =
                    if remote.machine.is_some() { folder_elsewhere(&dir)? } else { folder(&dir)? };
                changes.push((format!("projects.{name}"), Some(dir)));
                changes.extend(setup.map(|command| (format!("setup.{name}"), Some(command))));
            }
            Action::Remove { name } => {
                let all = match read(session)? {
                    Outcome::Done(all) => all,
                    pending => return pending.show(session, list),
                };
                let groups = ["projects", "setup"]
                    .into_iter()
                    .filter(|group| all[group].get(name.as_str()).is_some());
                changes.extend(groups.map(|group| (format!("{group}.{name}"), None)));
                if changes.is_empty() {
                    return Err(Error::new(
                        Code::NotFound,
                        format!("the machine has no project `{name}`"),
                        "`bedo project list` shows them",
                    ));
                }
            }
            Action::List => {}
        }
        session.idem = idem;
        for (key, value) in changes {
            let action = Manage::SetConfig { key: key.clone(), value: value.clone() };
            let here =
                |session: &mut Session| settings::set(session, key, value).map(|_| IgnoredAny);
            if let Outcome::Pending(task) = remote.clone().get(session, action, here)? {
                return Outcome::Pending(task).show(session, list);
            }
            session.idem = None;
        }
        read(session)?.show(session, list)
    }
}

fn list(session: &Session, all: Value) -> Result<Status> {
    let project = |(name, dir): (&String, &Value)| Project {
        name: name.clone(),
        dir: settings::plain(dir),
        setup: all["setup"][name].as_str().map(String::from),
    };
    let projects = Vec::from_iter(all["projects"].as_object().into_iter().flatten().map(project));
    session.show(json!({ "projects": projects }), |_| {
        let mut table = Table::new(["PROJECT", "FOLDER"]);
        for Project { name, dir, setup } in &projects {
            table.row([name, dir]);
            if let Some(command) = setup {
                table.under(&format!("set-up: {command}"));
            }
        }
        table.or("No projects. Name a folder with `bedo project add NAME DIR`.")
    })
}

fn folder(dir: &Path) -> Result<String> {
    let whole =
        config::resolve_dir(".".as_ref(), dir).canonicalize().ok().filter(|whole| whole.is_dir());
    let whole = whole.ok_or_else(|| {
        Error::new(
            Code::NotFound,
            format!("there is no folder {}", dir.display()),
            "create it first",
        )
    })?;
    whole.into_os_string().into_string().map_err(|_| input::not_utf8("the folder's path"))
}

fn folder_elsewhere(dir: &Path) -> Result<String> {
    if !dir.is_absolute() && !dir.starts_with("~") {
        return Err(Error::new(
            Code::Usage,
            "a folder on another machine needs its whole path",
            "start it with / or with a quoted ~",
        ));
    }
    dir.to_str().map(String::from).ok_or_else(|| input::not_utf8("the folder's path"))
}
