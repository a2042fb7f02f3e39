//! Where this program is. An upgrade may replace, move or remove its file while a node runs.

use std::{
    env,
    ffi::OsString,
    io,
    os::unix::process::CommandExt,
    path::{self, Path, PathBuf},
    process::Command,
};

use nix::sys::signal::Signal;

use crate::{os, process::own_program};

/// The path that will still lead to this program after an upgrade. Use it in files, such as a
/// service's unit.
///
/// That is the link by which the program was found, if there is one: a package manager's link
/// stays right after an upgrade, and the file behind it does not.
pub fn installed() -> io::Result<PathBuf> {
    let file = env::current_exe()?;
    // Linux marks the path of a program whose file has been replaced or removed.
    let unmarked = file.to_str().and_then(|path| path.strip_suffix(" (deleted)"));
    let file = unmarked.map_or(file.clone(), PathBuf::from);
    let file = file.canonicalize().unwrap_or(file);

    let folders = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&folders).map(|folder| folder.join("bedo"));
    let as_called = env::args_os().next().and_then(|name| path::absolute(name).ok());
    let leads_here =
        |link: &PathBuf| link.is_absolute() && link.canonicalize().is_ok_and(|it| it == file);
    Ok(on_path.chain(as_called).find(leads_here).unwrap_or(file))
}

/// A path by which another process can start this very program for as long as this one runs.
/// Only Linux has one that outlasts the program's file.
pub fn while_running() -> io::Result<PathBuf> {
    os::processes::running_image().map_or_else(own_program, Ok)
}

/// Replaces this process with the program at `installed`, on the same arguments. If that cannot be
/// run, this very program starts again. It returns only if neither can.
pub fn start_over(installed: &Path) -> io::Error {
    let run =
        |program: &Path| Command::new(program).arg0(installed).args(env::args_os().skip(1)).exec();
    let error = run(installed);
    let path = installed.display();
    tracing::warn!(%error, %path, "cannot run the installed program, so the same version restarts");
    own_program().map_or(error, |program| run(&program))
}

/// A file that holds this very program. If an upgrade has removed its own, that is a copy at `spare`.
pub fn on_disk(spare: &Path) -> io::Result<PathBuf> {
    let program = own_program()?;
    if program == env::current_exe()? {
        return Ok(program);
    }
    if !spare.exists() {
        crate::files::copy_durably(&program, spare, true)?;
    }
    Ok(spare.to_owned())
}

/// Replaces this process with `argv`, which gets the default action for Ctrl-C and Ctrl-\ even if this
/// process ignores them. It returns only if the program cannot be run.
pub fn become_interruptible(argv: &[OsString]) -> io::Error {
    let Some((program, args)) = argv.split_first() else {
        return io::ErrorKind::InvalidInput.into();
    };
    crate::inherited::catch(&[Signal::SIGINT, Signal::SIGQUIT])
        .err()
        .unwrap_or_else(|| Command::new(program).args(args).exec())
}
