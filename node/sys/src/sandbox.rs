//! What a sandboxed process can see of the machine, and starting a process with that view.
//!
//! Linux enforces a [`View`] with bubblewrap, and macOS with Seatbelt.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::File,
    io,
    path::{Path, PathBuf},
    process::{Child, Command},
};

use crate::{files, folder::Folder, os};

pub use crate::os::sandbox::MUST_BE_OWNED;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Read,
    Write,
}

/// What the sandbox has at a path, and at all below it that no other rule names.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Rule {
    /// The machine's own files.
    Show(Access),
    /// Nothing, and nothing can be put there.
    Hide,
    /// An empty folder, which goes with the sandbox.
    Private,
    /// This other file or folder of the machine.
    Graft(PathBuf, Access),
    /// A symbolic link to this path.
    Link(PathBuf),
}

/// How the first process of a sandbox relates to the others.
#[derive(Clone, Copy, PartialEq)]
pub enum Leader {
    /// It has no terminal, and on Linux every other process ends with it.
    Background,
    /// It keeps the terminal of the process that starts it.
    Terminal,
}

/// Why this machine cannot make a sandbox, and what to do about it.
#[derive(Clone, Debug, PartialEq)]
pub struct Lack {
    pub cause: String,
    pub cure: &'static str,
}

#[derive(Clone, Debug, PartialEq)]
pub struct View {
    /// Whether everything is out of reach unless a rule shows it.
    pub(crate) is_closed: bool,
    pub(crate) has_network: bool,
    /// By real path. In this order a folder comes before all that is in it.
    pub(crate) rules: BTreeMap<PathBuf, Rule>,
    /// The variables that the process does not inherit.
    pub(crate) withheld: Vec<OsString>,
    pub(crate) variables: Vec<(&'static str, PathBuf)>,
    /// An empty folder for the private folders, on a system that cannot make them in memory.
    pub(crate) backing: Option<PathBuf>,
    /// The real paths of the folders in which confined work may have left links.
    distrusted: Vec<PathBuf>,
}

impl View {
    /// The whole machine, as its user sees it, but none of its other processes.
    pub fn open() -> Self {
        Self {
            is_closed: false,
            has_network: true,
            rules: BTreeMap::new(),
            withheld: Vec::new(),
            variables: Vec::new(),
            backing: None,
            distrusted: Vec::new(),
        }
    }

    /// Only the system's programs and settings, read-only, with a private home and temporary folder.
    pub fn closed(has_network: bool) -> Self {
        let mut view = Self { is_closed: true, has_network, ..Self::open() };
        for path in os::sandbox::SYSTEM {
            view.show(path.as_ref(), Access::Read);
        }
        for path in os::sandbox::SYSTEM_SECRETS {
            view.hide(path.as_ref());
        }
        let own = std::env::home_dir().into_iter().chain([std::env::temp_dir()]);
        for path in own.chain(os::sandbox::TEMPORARY.map(PathBuf::from)) {
            view.make_private(&path);
        }
        view
    }

    /// Gives at least `access` to `path`, if it exists and is not itself hidden.
    pub fn show(&mut self, path: &Path, access: Access) {
        if let Some(real) = self.resolve(path)
            && self.access(&real) < Some(access)
            && self.rules.get(&real) != Some(&Rule::Hide)
        {
            self.rules.insert(real, Rule::Show(access));
        }
    }

    /// Shows `folder` read-only, except that the file `lock` can be made in it. On Linux the folder is then a
    /// private one with the present entries in it, so a file that is later replaced outside stays as it was.
    pub fn show_lockable(&mut self, folder: &Path, lock: &str) {
        let Some(real) =
            self.resolve(folder).filter(|real| self.access(real) < Some(Access::Write))
        else {
            return;
        };
        if !os::sandbox::CAN_GRAFT {
            self.rules.insert(real.join(lock), Rule::Show(Access::Write));
            return self.show(&real, Access::Read);
        }
        self.rules.insert(real.clone(), Rule::Private);
        for entry in files::children(&real)
            .iter()
            .filter(|it| it.extension().is_none_or(|ending| ending != "lock"))
        {
            self.show(entry, Access::Read);
        }
    }

    /// Makes `path` read-only, if it could be written. It can then not be moved or deleted either.
    pub fn protect(&mut self, path: &Path) {
        if let Ok(real) = path.canonicalize()
            && self.access(&real) == Some(Access::Write)
        {
            self.rules.insert(real, Rule::Show(Access::Read));
        }
    }

    /// Hides `path`, also if a folder above it is shown later. What is in it can still be shown.
    pub fn hide(&mut self, path: &Path) {
        if let Some(real) = self.resolve(path) {
            self.rules.insert(real, Rule::Hide);
        }
    }

    /// As [`Self::hide`], but what is in its place can be written to.
    pub fn replace(&mut self, path: &Path) {
        if let Some(real) = self.resolve(path) {
            self.rules.insert(real, Rule::Private);
        }
    }

    /// Puts an empty, writable folder in the place of `path`, if that exists and no rule names it yet.
    pub fn make_private(&mut self, path: &Path) {
        if let Some(real) = self.resolve(path).filter(|real| real.parent().is_some()) {
            self.rules.entry(real).or_insert(Rule::Private);
        }
    }

    /// Whether `path` is a private folder, or has one in it.
    pub fn holds_private(&self, path: &Path) -> bool {
        let holds = |real: PathBuf| {
            self.rules.iter().any(|(it, rule)| *rule == Rule::Private && it.starts_with(&real))
        };
        path.canonicalize().is_ok_and(holds)
    }

    /// Keeps each of `paths`, and every folder above a rule, from being renamed. Otherwise a process could
    /// move a folder aside with all that is protected in it, and make its own in that place.
    pub fn anchor(&mut self, paths: &[PathBuf]) {
        let named = paths.iter().filter_map(|path| path.canonicalize().ok());
        for path in Vec::from_iter(named.chain(self.rules.keys().cloned())) {
            for folder in path.ancestors() {
                if self.access(folder) == Some(Access::Write) {
                    self.rules.entry(folder.to_owned()).or_insert(Rule::Show(Access::Write));
                }
            }
        }
    }

    /// Notes that anything in `folder` may be a link to any other place. See [`Self::is_steerable`].
    pub fn distrust(&mut self, folder: &Path) {
        self.distrusted.extend(folder.canonicalize());
    }

    /// Whether whoever can write in a distrusted folder decides where `path` leads.
    pub fn is_steerable(&self, path: &Path) -> bool {
        /// As many links as Linux follows in one path.
        const MAX_LINKS: usize = 40;
        let (mut open, mut links) = (vec![path.to_owned()], 0);
        while let Some(path) = open.pop().filter(|_| !self.distrusted.is_empty()) {
            for step in path.ancestors() {
                let Some(Ok(folder)) = step.parent().map(Path::canonicalize) else { continue };
                if links > MAX_LINKS || self.distrusted.iter().any(|it| folder.starts_with(it)) {
                    return true;
                }
                if let Ok(target) = step.read_link() {
                    open.push(folder.join(target));
                    links += 1;
                }
            }
        }
        false
    }

    /// The folders whose files take up memory.
    pub fn folders_in_memory(&self) -> Vec<PathBuf> {
        let private = self
            .rules
            .iter()
            .filter(|(_, rule)| **rule == Rule::Private)
            .map(|(path, _)| path.clone());
        private
            .chain(self.is_closed.then(|| "/dev".into()))
            .filter(|_| os::sandbox::CAN_GRAFT)
            .collect()
    }

    /// Puts the machine's folder `source` at `path`, which must exist or be in a private folder.
    pub fn graft(&mut self, source: &Path, path: &Path, access: Access) {
        self.rules.insert(path.to_owned(), Rule::Graft(source.to_owned(), access));
    }

    /// Shows the file `source`, and gives a path that leads to it in the sandbox. Where the system can, that
    /// is `path`, in a hidden folder, which goes on working when `source` is replaced or deleted.
    pub fn pin(&mut self, source: &Path, path: &Path) -> PathBuf {
        self.show(source, Access::Read);
        if !os::sandbox::CAN_GRAFT {
            return source.to_owned();
        }
        self.graft(source, path, Access::Read);
        path.to_owned()
    }

    /// Puts a link to `target` at `path`, which must be in a hidden or private folder.
    pub fn link(&mut self, path: &Path, target: &Path) {
        self.rules.insert(path.to_owned(), Rule::Link(target.to_owned()));
    }

    /// Keeps the inherited variables from the process, except those that are `wanted`.
    pub fn keep_variables(&mut self, wanted: impl Fn(&str) -> bool) {
        let names = std::env::vars_os().map(|(name, _)| name);
        self.withheld = names.filter(|name| !name.to_str().is_some_and(&wanted)).collect();
    }

    pub fn set_variable(&mut self, name: &'static str, value: &Path) {
        self.variables.push((name, value.to_owned()));
    }

    /// Names an empty folder that lasts as long as the sandbox. macOS keeps the private folders there.
    pub fn back_with(&mut self, folder: &Path) {
        self.backing = Some(folder.to_owned());
    }

    /// The real path of `path`. The links on the way there are noted, so that `path` works inside too.
    fn resolve(&mut self, path: &Path) -> Option<PathBuf> {
        let real = path.canonicalize().ok()?;
        for link in path.ancestors().filter(|part| real != path && part.is_symlink()) {
            let place = link.parent()?.canonicalize().ok()?.join(link.file_name()?);
            self.rules.entry(place).or_insert(Rule::Link(link.canonicalize().ok()?));
        }
        Some(real)
    }

    /// What a process in the sandbox may do with the machine's file at `real`, a path with no link in it.
    pub fn access(&self, real: &Path) -> Option<Access> {
        if os::sandbox::is_about_processes(real) {
            return None;
        }
        match real.ancestors().find_map(|path| self.rules.get(path)) {
            Some(Rule::Show(access)) => Some(*access),
            Some(_) => None,
            None => (!self.is_closed).then_some(Access::Write),
        }
    }

    /// The rules that change anything. A link or a mask is needless where its folder is as it should be.
    #[cfg(target_os = "linux")]
    pub(crate) fn effective_rules(&self) -> impl Iterator<Item = (&Path, &Rule)> {
        let rules = self.rules.iter().map(|(path, rule)| (path.as_path(), rule));
        rules.filter(|(path, rule)| {
            let is_in_sight = path.parent().is_some_and(|folder| self.access(folder).is_some());
            match rule {
                Rule::Link(_) => !is_in_sight,
                Rule::Hide => is_in_sight || path.is_dir() && self.has_rules_within(path),
                Rule::Show(_) | Rule::Private | Rule::Graft(..) => true,
            }
        })
    }

    #[cfg(target_os = "linux")]
    fn has_rules_within(&self, folder: &Path) -> bool {
        self.rules.keys().any(|path| path != folder && path.starts_with(folder))
    }

    /// The real path of `path`, if the sandbox has `access` there.
    pub fn require(&self, path: &Path, access: Access) -> io::Result<PathBuf> {
        let real = path.canonicalize()?;
        if self.access(&real) < Some(access) {
            return Err(io::Error::new(
                io::ErrorKind::PermissionDenied,
                "it is outside the sandbox",
            ));
        }
        Ok(real)
    }

    /// Opens a plain file that the sandbox can read. Swapping a link in meanwhile makes this fail.
    pub fn open_file(&self, path: &Path) -> io::Result<File> {
        let file = os::files::open_without_links(&self.require(path, Access::Read)?)?;
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it is no plain file"));
        }
        Ok(file)
    }

    /// As [`Self::open_file`], for a folder that the sandbox can write to.
    pub fn open_folder(&self, path: &Path) -> io::Result<Folder> {
        os::files::open_without_links(&self.require(path, Access::Write)?).map(Folder::from)
    }

    /// The words that, put before a command line, run it in the sandbox. Start it with [`Self::start`].
    pub fn prefix(&self, leader: Leader) -> Vec<OsString> {
        os::sandbox::prefix(self, leader)
    }

    /// Starts a `command` that has the [`Self::prefix`].
    pub fn start(&self, command: &mut Command) -> io::Result<Child> {
        os::sandbox::start(self, command)
    }

    /// Tries whether this machine can enforce the view.
    pub fn try_out(&self) -> Result<(), Lack> {
        let words = self.prefix(Leader::Background);
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).args(["/bin/sh", "-c", ":"]).current_dir("/");
        let (cause, is_installed) = match crate::spawn::output(&mut command) {
            Ok(output) if output.status.success() => return Ok(()),
            Ok(output) => {
                let said = String::from_utf8_lossy(&output.stderr);
                let said = said.lines().next().map_or(output.status.to_string(), String::from);
                (format!("{} fails: {said:.200}", os::sandbox::TOOL), true)
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                (format!("{} is not installed", os::sandbox::TOOL), false)
            }
            Err(error) => (format!("{} cannot be run: {error}", os::sandbox::TOOL), false),
        };
        Err(Lack { cause, cure: os::sandbox::cure(is_installed) })
    }
}

/// Whether `stderr` is the complaint of the tool that makes sandboxes, which then started nothing.
pub fn is_complaint(stderr: &str) -> bool {
    stderr.starts_with(os::sandbox::COMPLAINT)
}

#[cfg(test)]
mod tests {
    use std::{fs, io::Read};

    use super::*;
    /// A folder with `secret/key`, `secret/work/file`, and a link to the key beside that file.
    fn scene() -> (tempfile::TempDir, PathBuf, View) {
        let folder = tempfile::tempdir().unwrap();
        let secret = folder.path().canonicalize().unwrap().join("secret");
        fs::create_dir_all(secret.join("work")).unwrap();
        fs::write(secret.join("key"), "key").unwrap();
        fs::write(secret.join("work/file"), "file").unwrap();
        files::symlink("../key".as_ref(), &secret.join("work/link")).unwrap();
        let mut view = View::open();
        view.hide(&secret);
        view.show(&secret.join("work"), Access::Write);
        (folder, secret, view)
    }

    #[test]
    fn the_deepest_rule_decides_and_a_hidden_folder_stays_hidden() {
        let (folder, secret, mut view) = scene();
        view.show(&secret, Access::Write);
        view.show(folder.path(), Access::Write);
        view.protect(&secret.join("work/file"));
        let access = |name| view.access(&secret.join(name));
        assert_eq!(
            ["key", "work/new", "work/file"].map(access),
            [None, Some(Access::Write), Some(Access::Read)]
        );
    }

    #[test]
    fn a_file_is_opened_only_where_the_sandbox_could_read_it() {
        let (_folder, secret, view) = scene();
        let mut text = String::new();
        view.open_file(&secret.join("work/file")).unwrap().read_to_string(&mut text).unwrap();
        assert_eq!(text, "file");
        for path in [secret.join("work/link"), secret.join("work/../key"), secret.join("work")] {
            assert!(view.open_file(&path).is_err(), "{}", path.display());
        }
        assert!(view.open_folder(&secret).is_err());
    }

    #[test]
    fn a_link_that_is_swapped_in_after_the_check_is_not_followed() {
        let (_folder, secret, _) = scene();
        assert!(os::files::open_without_links(&secret.join("work/file")).is_ok());
        assert!(os::files::open_without_links(&secret.join("work/link")).is_err());
    }
}
