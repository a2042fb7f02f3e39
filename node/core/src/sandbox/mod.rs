//! What a task may see of this machine. It knows nothing of rights or task states.
//!
//! A [`Sandbox`] is a plan that can be stored. It is turned into a view of the disk as that is at the
//! moment, each time that a process starts in it or the node reads a file on its behalf.

mod abilities;
mod git_settings;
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
        let Plan { isolation, home, place, read, write, env } = self.0.as_deref()?;
        let mut view = if self.is_confined() {
            View::closed(*isolation != Isolation::Offline)
        } else {
            View::open()
        };
        hide_node(&mut view, home, self.is_confined());
        view.show(&home.skills(), Access::Read);
        if self.is_confined() {
            tools::show_installed(&mut view, home);
            git_settings::show(&mut view, home);
            for (paths, access) in [(read, Access::Read), (write, Access::Write)] {
                paths.iter().for_each(|path| show_users(&mut view, home, path, access));
            }
            view.keep_variables(|name| {
                tools::is_harmless(name)
                    || env.iter().any(|it| it == name)
                    || variables.iter().any(|it| name.starts_with(it))
            });
        }
        place.show(&mut view, home, self.is_confined());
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
    if std::env::home_dir()
        .and_then(|it| it.canonicalize().ok())
        .is_some_and(|it| it == home.path())
    {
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

/// Shows a path that a person or a setting chose, unless it leads to the node's own files.
pub fn show_users(view: &mut View, home: &Home, path: &Path, access: Access) {
    if path
        .canonicalize()
        .is_ok_and(|real| !home.owns(&real) && !real.starts_with(Home::short_folder()))
    {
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
