//! The user's own programs and variables that confined work needs in order to run at all.

use std::{
    env,
    path::{Path, PathBuf},
};

use bedo_api::config::{Home, harnesses::Needs};
use bedo_sys::{
    files, host,
    sandbox::{Access, View},
};

use super::show_users;

/// What a program in a `bin` folder finds beside that. `share` is left out: in `~/.local` it holds the user's data.
const BESIDE_BIN: [&str; 5] = ["lib", "lib64", "libexec", "include", "pyvenv.cfg"];

/// The folders in which version managers keep toolchains, each with the variable that can name another.
const TOOLCHAINS: [(&str, &str); 7] = [
    (".rustup", "RUSTUP_HOME"),
    (".pyenv", "PYENV_ROOT"),
    (".rbenv", "RBENV_ROOT"),
    (".asdf", "ASDF_DATA_DIR"),
    (".volta", "VOLTA_HOME"),
    (".local/share/mise", "MISE_DATA_DIR"),
    (".local/share/uv/python", "UV_PYTHON_INSTALL_DIR"),
];

/// The variables that say who and where the user is, and how to reach the network and the toolchains.
const HARMLESS: [&str; 26] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "TZ",
    "TMPDIR",
    "PWD",
    "LANG",
    "LANGUAGE",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "CARGO_HOME",
    "RUSTUP_TOOLCHAIN",
    "JAVA_HOME",
    "GOROOT",
    "DEVELOPER_DIR",
    "TAR_OPTIONS",
    "BEDO_HOME",
    "BEDO_SESSION",
];

pub fn is_harmless(variable: &str) -> bool {
    HARMLESS.iter().any(|name| name.eq_ignore_ascii_case(variable))
        || TOOLCHAINS.iter().any(|(_, name)| *name == variable)
        || variable.starts_with("LC_")
}

/// A folder in the user's home, or the one that `variable` names instead.
pub(super) fn users_folder(usual: &str, variable: Option<&str>) -> Option<PathBuf> {
    let chosen = variable.and_then(env::var_os).map(PathBuf::from).filter(|it| it.is_absolute());
    chosen.or_else(|| Some(env::home_dir()?.join(usual)))
}

/// Shows the programs on the node's PATH, and the toolchains to which they hand over.
pub(super) fn show_installed(view: &mut View, home: &Home) {
    for folder in
        env::split_paths(&env::var_os("PATH").unwrap_or_default()).filter(|it| it.is_absolute())
    {
        show_tools(view, home, &folder);
        show_installation(view, home, &folder);
        // The node itself runs programs from here, with no sandbox.
        view.protect(&folder);
    }
    for folder in TOOLCHAINS.iter().filter_map(|(usual, name)| users_folder(usual, Some(name))) {
        show_tools(view, home, &folder);
    }
}

/// Shows what the programs in `folder` were installed with.
fn show_installation(view: &mut View, home: &Home, folder: &Path) {
    if let Some(packages) = folder.ancestors().filter(|it| it.ends_with("node_modules")).last() {
        show_tools(view, home, packages);
    } else if folder.ends_with("bin") {
        BESIDE_BIN.iter().for_each(|name| show_tools(view, home, &folder.with_file_name(name)));
    }
}

/// Shows `path`, unless that would show the user's whole home or temporary folder with it.
fn show_tools(view: &mut View, home: &Home, path: &Path) {
    if !view.holds_private(path) {
        show_users(view, home, path, Access::Read);
    }
}

/// Shows the files that a Bedo's or a kit's own command line names, such as its script.
pub fn show_command(view: &mut View, home: &Home, argv: &[String]) {
    let program = argv.first().and_then(|name| host::find_program(name));
    if let Some(real) = program.as_ref().and_then(|file| file.canonicalize().ok()) {
        show_installation(view, home, files::folder_of(&real));
    }
    for file in
        argv.iter().map(PathBuf::from).chain(program).filter(|it| it.is_absolute() && it.is_file())
    {
        show_users(view, home, &file, Access::Read);
    }
}

/// Shows a harness its login and its settings. Its conversations are kept in the folder `kept`.
pub fn show_harness(view: &mut View, home: &Home, needs: &Needs, kept: &Path) {
    let Some(folder) = users_folder(needs.folder.0, needs.folder.1) else { return };
    view.make_private(&folder);
    needs.logins.iter().for_each(|name| show_users(view, home, &folder.join(name), Access::Write));
    needs.settings.iter().for_each(|name| show_users(view, home, &folder.join(name), Access::Read));
    for name in needs.sessions {
        if files::create_private_dir(&kept.join(name)).is_ok() {
            view.graft(
                &kept.join(name),
                &folder.canonicalize().unwrap_or(folder.clone()).join(name),
                Access::Write,
            );
        }
    }
}
