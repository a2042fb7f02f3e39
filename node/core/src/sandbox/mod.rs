//! What a task may see of this machine. It knows nothing of rights or task states.
//!
//! A [`Sandbox`] is a plan that can be stored. It is turned into a view of the disk as that is at the
//! moment, each time that a process starts in it or the node reads a file on its behalf.

mod abilities;
mod git_settings;
mod owned_copies;
mod place;
mod tools;

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

pub use abilities::{Abilities, cannot_give};
use bedo_api::config::{Config, Home, resolve_dir};
use bedo_proto::sandbox::Isolation;
use bedo_sys::{
    files,
    folder::Folder,
    sandbox::{Access, View},
};
pub use place::Place;
use serde::{Deserialize, Serialize};
pub use tools::{show_command, show_harness};

pub const LEVEL_VARIABLE: &str = "BEDO_SANDBOX";

/// The most that [`Sight::read`] takes of a file. It is for lists and notes, and not for content.
const MAX_READ: u64 = 16 << 20;

/// The default is no sandbox.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sandbox(Option<Box<Plan>>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Plan {
    /// At least `Guarded`.
    isolation: Isolation,
    home: Home,
    place: Place,
    /// From the settings.
    read: Vec<PathBuf>,
    write: Vec<PathBuf>,
    env: Vec<String>,
    /// The folders of the machine's projects, which other confined work can write.
    projects: Vec<PathBuf>,
}

impl Sandbox {
    pub const NONE: Self = Self(None);

    /// The sandbox of work that was `given` that isolation, and works in `place`.
    pub fn new(given: Isolation, home: &Home, config: &Config, place: Place) -> Self {
        let whole =
            |paths: &[PathBuf]| paths.iter().map(|path| resolve_dir(home.path(), path)).collect();
        Self(given.is_demand().then(|| {
            Box::new(Plan {
                isolation: given,
                home: home.clone(),
                place,
                read: whole(&config.sandbox.read),
                write: whole(&config.sandbox.write),
                env: config.sandbox.env.clone(),
                projects: config
                    .projects
                    .values()
                    .map(|path| resolve_dir(home.path(), path))
                    .collect(),
            })
        }))
    }

    pub fn is_none(&self) -> bool {
        self.0.is_none()
    }

    pub fn isolation(&self) -> Isolation {
        self.0.as_ref().map_or(Isolation::None, |plan| plan.isolation)
    }

    pub fn is_confined(&self) -> bool {
        self.isolation() >= Isolation::Confined
    }

    /// The variable that tells a process its level.
    pub fn variable(&self) -> (String, String) {
        (LEVEL_VARIABLE.to_owned(), self.isolation().level().to_string())
    }

    /// The same, but at most guarded. It suits files that only a guarded task could have written.
    pub fn at_most_guarded(&self) -> Self {
        let guarded =
            |plan: &Plan| Box::new(Plan { isolation: Isolation::Guarded, ..plan.clone() });
        Self(self.0.as_deref().map(guarded))
    }

    /// `None` if there is no sandbox. It blocks.
    pub fn view(&self) -> Option<View> {
        self.view_with(&[])
    }

    /// As [`Self::view`], for a process that also gets the node's variables which start like these.
    pub fn view_with(&self, variables: &[&str]) -> Option<View> {
        let Plan { isolation, home, place, read, write, env, projects } = self.0.as_deref()?;
        let mut view = if self.is_confined() {
            View::closed(*isolation != Isolation::Offline)
        } else {
            View::open()
        };
        hide_node(&mut view, home, self.is_confined());
        view.show(&home.skills(), Access::Read);
        view.show(&home.adapters(), Access::Read);
        place.show(&mut view, home, self.is_confined());
        if !self.is_confined() {
            owned_copies::show(&mut view, home);
            return Some(view);
        }
        for folder in projects.iter().chain(write).chain(place.top()) {
            if !holds_users_home(folder) {
                view.distrust(folder);
            }
        }
        for (paths, access) in [(read, Access::Read), (write, Access::Write)] {
            paths.iter().for_each(|path| show_users(&mut view, home, path, access));
        }
        tools::show_installed(&mut view, home);
        git_settings::show(&mut view, home);
        // A project can lie within the place, or within a folder that the settings let the work write.
        for project in projects.iter().filter(|it| place.top() != Some(it)) {
            place::protect_repository(&mut view, project);
        }
        view.anchor(projects);
        view.keep_variables(|name| {
            tools::is_harmless(name)
                || env.iter().any(|it| it == name)
                || variables.iter().any(|it| name.starts_with(it))
        });
        Some(view)
    }

    /// It blocks.
    pub fn sight(&self) -> Sight {
        Sight(self.view())
    }
}

/// Hides the home, whatever the node's files in it are links to, and the sockets that may be elsewhere.
fn hide_node(view: &mut View, home: &Home, is_confined: bool) {
    let (nodes, users): (Vec<_>, Vec<_>) =
        files::children(home.path()).into_iter().partition(|it| home.owns(it));
    if users_home().is_some_and(|it| it == home.path()) {
        view.replace(home.path());
    } else {
        view.hide(home.path());
    }
    for entry in nodes.iter().filter(|it| it.is_symlink()) {
        view.hide(entry);
    }
    for entry in users.iter().filter(|it| !is_confined && **it != home.skills()) {
        show_users(view, home, entry, Access::Write);
    }
    let sockets = [home.socket(), home.task_sockets()];
    if sockets.iter().flatten().any(|path| path.starts_with(Home::short_folder())) {
        view.hide(&Home::short_folder());
    }
}

fn users_home() -> Option<PathBuf> {
    std::env::home_dir()?.canonicalize().ok()
}

/// Whether `folder` is the user's home folder or is above it.
fn holds_users_home(folder: &Path) -> bool {
    users_home()
        .zip(folder.canonicalize().ok())
        .is_some_and(|(users, real)| users.starts_with(real))
}

/// Shows a path that a person or a setting chose, unless it leads to the node's own files, or confined work
/// can have changed where it leads.
pub fn show_users(view: &mut View, home: &Home, path: &Path, access: Access) {
    let is_users = |real: PathBuf| !home.owns(&real) && !real.starts_with(Home::short_folder());
    if path.canonicalize().is_ok_and(is_users) && !view.is_steerable(path) {
        view.show(path, access);
    }
}

/// The node's access to files on a task's behalf. It reaches only what the task could reach itself,
/// wherever a link leads.
pub struct Sight(Option<View>);

impl Sight {
    /// Fails if `path` does not exist, or is out of the sandbox's reach.
    pub fn require(&self, path: &Path, access: Access) -> io::Result<()> {
        self.0.as_ref().map_or(Ok(()), |view| view.require(path, access).map(drop))
    }

    /// Whether the sandbox sees the real path `real`, which may itself be a link.
    pub fn shows(&self, real: &Path) -> bool {
        self.0.as_ref().is_none_or(|view| view.access(real).is_some())
    }

    pub fn open(&self, path: &Path) -> io::Result<File> {
        self.0.as_ref().map_or_else(|| File::open(path), |view| view.open_file(path))
    }

    pub fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open(path)?.take(MAX_READ).read_to_end(&mut bytes).map(|_| bytes)
    }

    /// Opens a folder in order to change the files in it.
    pub fn folder(&self, path: &Path) -> io::Result<Folder> {
        self.0.as_ref().map_or_else(|| Folder::open(path), |view| view.open_folder(path))
    }
}

/// Why each path in the settings that confined work does not get is left out. It blocks.
pub fn unusable_settings(home: &Home, config: &Config) -> Vec<String> {
    let Some(view) = Sandbox::new(Isolation::Confined, home, config, Place::Nowhere).view() else {
        return Vec::new();
    };
    let mut flaws = Vec::new();
    for (key, paths, access) in [
        ("read", &config.sandbox.read, Access::Read),
        ("write", &config.sandbox.write, Access::Write),
    ] {
        for path in paths.iter().map(|path| resolve_dir(home.path(), path)) {
            let why = match view.require(&path, access) {
                Ok(_) => continue,
                Err(error) if error.kind() == io::ErrorKind::NotFound => "does not exist",
                Err(_) if view.is_steerable(&path) => {
                    "lies within a folder that confined work can write"
                }
                Err(_) => "no sandbox may show",
            };
            flaws.push(format!("`sandbox.{key}` names {}, which {why}", path.display()));
        }
    }
    flaws
}
