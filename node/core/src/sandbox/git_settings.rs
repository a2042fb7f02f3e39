//! The part of the user's git settings that confined work gets, so that its commits are like the user's.
//! The file itself stays hidden, since it can hold tokens.

use std::{fs, io, path::Path};

use bedo_api::config::Home;
use bedo_sys::{
    files,
    sandbox::{Access, View},
};

use super::{show_users, tools::users_folder};

const KEPT: [(&str, &[&str]); 4] = [
    ("user", &["name", "email"]),
    ("core", &["autocrlf", "excludesFile"]),
    ("init", &["defaultBranch"]),
    ("filter.lfs", &["clean", "smudge", "process", "required"]),
];

/// Puts them in a file that stands in for the system's settings, which any repository can override.
pub(super) fn show(view: &mut View, home: &Home) {
    let (Ok(users), Ok(folder)) = (git2::Config::open_default(), home.task_sockets()) else {
        return;
    };
    let usual_ignores =
        users_folder(".config", Some("XDG_CONFIG_HOME")).map(|it| it.join("git/ignore"));
    if let Some(ignores) = users.get_path("core.excludesFile").ok().or(usual_ignores) {
        show_users(view, home, &ignores, Access::Read);
    }
    let file = folder.join("gitconfig");
    if keep(&file, &text_of(&users)).is_ok() {
        view.show(&file, Access::Read);
        view.set_variable("GIT_CONFIG_SYSTEM", &file);
    }
}

fn text_of(users: &git2::Config) -> String {
    let mut text = String::from("[include]\npath = /etc/gitconfig\n");
    // The upkeep of a repository that others share is not for a sandbox, which sees only part of it.
    text += "[gc]\nauto = 0\n[maintenance]\nauto = false\n";
    for (section, keys) in KEPT {
        for key in keys {
            if let Ok(value) = users.get_string(&format!("{section}.{key}")) {
                let value = value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
                text += &format!("[{section}]\n{key} = \"{value}\"\n");
            }
        }
    }
    text
}

fn keep(file: &Path, text: &str) -> io::Result<()> {
    if fs::read_to_string(file).is_ok_and(|present| present == text) {
        return Ok(());
    }
    files::create_private_dir(files::folder_of(file))?;
    files::write_durably(file, text.as_bytes())
}
