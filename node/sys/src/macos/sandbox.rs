//! Sandboxes made by Seatbelt. A profile can only refuse a path, and cannot put anything else there.
//! So a private home is another folder, which `HOME` names, with links to what the view shows.

use std::{
    env,
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    process::{Child, Command},
};

use crate::{
    files,
    sandbox::{Access, Leader, Rule, View},
    spawn,
};

pub const TOOL: &str = "sandbox-exec";
pub const COMPLAINT: &str = "sandbox-exec: ";
pub const CAN_GRAFT: bool = false;

/// What a closed view shows.
pub const SYSTEM: [&str; 11] = [
    "/usr",
    "/bin",
    "/sbin",
    "/opt",
    "/etc",
    "/System",
    "/Library",
    "/Applications",
    "/var/db/timezone",
    "/var/select",
    "/nix/store",
];

/// The last is a second way to every user's files.
pub const SYSTEM_SECRETS: [&str; 4] =
    ["/etc/master.passwd", "/etc/ssh", "/Library/Keychains", "/System/Volumes/Data"];

pub const TEMPORARY: [&str; 2] = ["/tmp", "/var/tmp"];

/// Seatbelt leaves the owners of files as they are.
pub const MUST_BE_OWNED: &[&str] = &[];

const OPEN: &str = include_str!("guarded.sb");
const CLOSED: &str = include_str!("confined.sb");
const NETWORK: &str = include_str!("network.sb");

/// macOS shows no processes as files.
pub fn is_about_processes(_path: &Path) -> bool {
    false
}

/// The profile, and the paths for its parameters `P0`, `P1` and so on. As parameters, paths need no
/// quoting. Of two rules for one path, the later wins.
fn profile(view: &View) -> (String, Vec<&Path>) {
    let mut text = String::from(if view.is_closed { CLOSED } else { OPEN });
    if view.is_closed && view.has_network {
        text += NETWORK;
    }
    let mut rules = Vec::from_iter(view.rules.iter().filter_map(|(path, rule)| match rule {
        Rule::Show(access) => Some((path.as_path(), Some(*access))),
        Rule::Hide | Rule::Private => Some((path, None)),
        Rule::Graft(source, access) => Some((source, Some(*access))),
        Rule::Link(_) => None,
    }));
    rules.extend(view.backing.iter().map(|folder| (folder.as_path(), Some(Access::Write))));
    rules.sort();
    for (number, (_, access)) in rules.iter().enumerate() {
        let within = format!("(subpath (param \"P{number}\"))");
        let verdict = |needed| if *access >= Some(needed) { "allow" } else { "deny" };
        let (reads, writes) = (verdict(Access::Read), verdict(Access::Write));
        text += &format!("({reads} file-read-data file-read-xattr {within})\n");
        text += &format!("({reads} network-outbound (remote unix-socket {within}))\n");
        text += &format!("({writes} file-write* file-link {within})\n");
    }
    (text, rules.into_iter().map(|(path, _)| path).collect())
}

/// Makes the private home in `backing`, with a link for each thing that the view has in the real one.
fn private_home(view: &View, backing: &Path) -> PathBuf {
    let (private, real) =
        (backing.join("home"), env::home_dir().and_then(|home| home.canonicalize().ok()));
    files::create_private_dir(&private).ok();
    for (path, rule) in &view.rules {
        let target = match rule {
            Rule::Show(_) => path,
            Rule::Graft(target, _) | Rule::Link(target) => target,
            Rule::Hide | Rule::Private => continue,
        };
        let inner = real.as_ref().and_then(|real| path.strip_prefix(real).ok());
        if let Some(inner) = inner.filter(|inner| files::link_on_the_way(&private, inner).is_none())
        {
            let link = private.join(inner);
            files::create_private_dir(files::folder_of(&link))
                .and_then(|()| files::symlink(target, &link))
                .ok();
        }
    }
    private
}

fn assignment(name: &str, path: &Path) -> OsString {
    OsString::from_iter([name.as_ref(), "=".as_ref(), path.as_os_str()])
}

pub fn prefix(view: &View, _leader: Leader) -> Vec<OsString> {
    let (text, paths) = profile(view);
    let mut words = Vec::from(["/usr/bin/sandbox-exec", "-p", &text].map(OsString::from));
    for (number, path) in paths.into_iter().enumerate() {
        words.extend(["-D".into(), assignment(&format!("P{number}"), path)]);
    }
    words.push("/usr/bin/env".into());
    words.extend(view.withheld.iter().flat_map(|name| ["-u".into(), name.clone()]));
    words.extend(view.variables.iter().map(|(name, value)| assignment(name, value)));
    if let Some(backing) = view.backing.as_ref().filter(|_| view.is_closed) {
        words.extend([
            assignment("HOME", &private_home(view, backing)),
            assignment("TMPDIR", backing),
        ]);
    }
    words
}

pub fn start(_view: &View, command: &mut Command) -> io::Result<Child> {
    spawn::start(command)
}

pub fn cure(_is_installed: bool) -> &'static str {
    "Seatbelt profiles do not nest: start the node outside any sandbox, as `bedo service install` does"
}

#[test]
fn a_profile_takes_paths_as_parameters_and_the_deepest_last() {
    let folder = tempfile::Builder::new().prefix("a \"b\" (c)").tempdir().unwrap();
    let (top, mut view) = (folder.path().canonicalize().unwrap(), View::open());
    files::create_private_dir(&top.join("skills")).unwrap();
    view.hide(&top);
    view.show(&top.join("skills"), Access::Read);
    let (text, paths) = profile(&view);
    assert_eq!(paths, [top.clone(), top.join("skills")]);
    let added = Vec::from_iter(text.strip_prefix(OPEN).unwrap().lines());
    let verdicts = Vec::from_iter(added.iter().map(|line| line[1..].split(' ').next().unwrap()));
    assert_eq!(verdicts, ["deny", "deny", "deny", "allow", "allow", "deny"]);
    assert!(added[3].ends_with("(subpath (param \"P1\")))") && !text.contains("(c)"));
}
