//! The parts of the node that commands run in their own process, such as `init` and `backup`. This
//! crate cannot import the node, so the program's `main` hands them in as functions.

use std::path::{Path, PathBuf};

use bedo_api::{
    Identity, Need, Result,
    config::Home,
    node::{Checkup, Enrolment, Joining, Repair, Setup},
};

#[derive(Clone, Copy)]
pub struct Daemon {
    /// Takes the person's name and the `--idem` key.
    pub found: fn(&Home, &Setup, Option<&str>, Option<&str>) -> Result<Enrolment>,
    pub join: fn(&Home, &Setup, Joining) -> Result<Enrolment>,
    /// Takes whether to log to stderr too, and what to call once the node answers.
    pub serve: fn(&Home, bool, &mut dyn FnMut()) -> Result<()>,
    /// Serves the node's tools on stdin and stdout.
    pub mcp: fn(Home, Identity) -> Result<()>,
    /// Refuses unless this process may work on the home's files with that need.
    pub authorize: fn(&Home, &Identity, Need) -> Result<()>,
    /// Takes whether to include the secrets.
    pub backup: fn(&Home, &Path, bool) -> Result<()>,
    /// Gives the folder that holds what it replaced.
    pub restore: fn(&Home, &Path) -> Result<Option<PathBuf>>,
    /// Moves the fleet out of a home whose node has stopped, and gives the folder that now holds it.
    pub dissolve: fn(&Home) -> Result<PathBuf>,
    pub check: fn(&Home) -> Result<Checkup>,
    pub repair: fn(&Home) -> Result<Repair>,
}
