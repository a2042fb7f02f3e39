//! The pre-commit hooks that `reservations hook` writes, and the home's list of them, by which `uninstall` finds them.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use bedo_api::config::{Config, Home};
use bedo_sys::{files, spawn};

pub const HEAD: &str = "#!/bin/sh\n# Written by `bedo reservations hook`.\n";

fn listed(home: &Home) -> BTreeSet<PathBuf> {
    let list = fs::read(home.hook_list()).unwrap_or_default();
    let paths = list.split(|byte| *byte == 0).filter(|path| !path.is_empty());
    paths.map(|path| files::path_from_bytes(path).to_owned()).collect()
}

/// Adds `hook` to the list, unless a sandbox hides the home. A hook that is not listed works all the same.
pub fn note(home: &Home, hook: &Path) {
    let mut hooks = listed(home);
    if !home.is_hidden() && hooks.insert(hook.to_owned()) {
        let paths = Vec::from_iter(hooks.iter().map(|path| files::path_bytes(path)));
        files::write_durably(&home.hook_list(), &paths.join(&0)).ok();
    }
}

/// The hooks that call the node of `home`, each with whether bedo wrote the whole file. Release 0.1.0 kept no list, so
/// this also looks in the machine's projects and in the current folder.
pub fn find(home: &Home) -> Vec<(PathBuf, bool)> {
    let config = Config::load(home).unwrap_or_default();
    let projects = config.projects.keys().filter_map(|name| config.project_dir(home, name));
    let mut hooks = listed(home);
    hooks.extend(projects.chain([".".into()]).filter_map(|folder| hook_of(&folder)));
    let real = BTreeSet::from_iter(hooks.iter().filter_map(|hook| hook.canonicalize().ok()));
    let calls_home = |line: &str| {
        let words = shlex::split(line).unwrap_or_default();
        words
            .windows(3)
            .any(|it| it[0] == "--home" && *home.path() == *it[1] && it[2] == "reservations")
    };
    let read = real.into_iter().filter_map(|hook| Some((fs::read_to_string(&hook).ok()?, hook)));
    read.filter(|(text, _)| text.lines().any(calls_home))
        .map(|(text, hook)| {
            (hook, text.strip_prefix(HEAD).is_some_and(|rest| rest.lines().count() == 1))
        })
        .collect()
}

fn hook_of(checkout: &Path) -> Option<PathBuf> {
    let args = ["rev-parse", "--path-format=absolute", "--git-path", "hooks/pre-commit"];
    let output = spawn::output(Command::new("git").args(args).current_dir(checkout)).ok()?;
    output.stdout.strip_suffix(b"\n").map(|path| files::path_from_bytes(path).to_owned())
}
