//! `uninstall`, and `leave` on the last machine of a fleet.

use std::{fs, path::Path};

use bedo_api::{
    Code, Error, Need, Result,
    fleet::Removal,
    node::{self as api, GetStatus, PreviewStop},
    text,
};
use bedo_sys::files;
use serde::Serialize;

use crate::{
    commit_hooks,
    daemon::Daemon,
    install, node, service,
    session::{Session, Status},
};

#[derive(clap::Args)]
pub struct Args {
    /// Only say what would be removed and what would stay
    #[arg(long)]
    dry_run: bool,
    /// Also delete this machine's key, threads, settings, secrets, skills and apps, for good
    #[arg(long)]
    delete_home: bool,
}

#[derive(Serialize)]
struct Item {
    what: String,
    path: Option<String>,
}

#[derive(Default, Serialize)]
struct Report {
    removed: Vec<Item>,
    kept: Vec<Item>,
    dry_run: bool,
}

impl Report {
    fn remove(&mut self, what: impl Into<String>, path: &Path) {
        self.removed.push(Item { what: what.into(), path: Some(path.display().to_string()) });
    }

    fn keep(&mut self, what: impl Into<String>, path: Option<&Path>) {
        self.kept.push(Item { what: what.into(), path: path.map(|it| it.display().to_string()) });
    }

    /// Deletes a file or a folder, and reports it as kept if that fails.
    fn delete(&mut self, what: &str, path: &Path) {
        match if self.dry_run { Ok(()) } else { delete(path) } {
            Ok(()) => self.remove(what, path),
            Err(error) => {
                self.keep(format!("{what}, which cannot be deleted: {error}"), Some(path))
            }
        }
    }

    fn describe(&self) -> String {
        let list = |heading: &str, items: &[Item]| {
            let lines = items.iter().map(|Item { what, path }| match path {
                Some(path) => format!("{}: {what}\n", text::line(path)),
                None => format!("{what}\n"),
            });
            let lines = if items.is_empty() { "nothing".to_owned() } else { lines.collect() };
            format!("{heading}:\n{}", text::indented(&lines))
        };
        let [removed, kept] = if self.dry_run {
            ["Nothing was changed. This would remove", "It would keep"]
        } else {
            ["Removed", "Kept"]
        };
        list(removed, &self.removed) + &list(kept, &self.kept)
    }
}

impl Args {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        session.authorize(Need::Operator)?;
        if self.delete_home {
            require_no_work(session)?;
        }
        let mut report = Report { dry_run: self.dry_run, ..Report::default() };
        let status = session.call(&GetStatus).ok();
        let jobs = kept_jobs(session);
        session.disconnect();

        if let Some(file) = service::remove(&session.home, self.dry_run)? {
            report.remove("the service", &file);
        }
        if let Some(status) = &status {
            if !self.dry_run {
                node::stop(session)?;
            }
            report.removed.push(Item {
                what: format!("the running node, process {}", status.pid),
                path: None,
            });
        }
        for (harness, edited) in install::undo_all(session, self.dry_run) {
            match edited {
                Ok(files) => files
                    .iter()
                    .for_each(|it| report.remove(format!("what bedo added for {harness}"), it)),
                Err(error) => report
                    .keep(format!("bedo's entries in the settings of {harness}: {error}"), None),
            }
        }
        for (hook, is_whole) in commit_hooks::find(&session.home) {
            if is_whole {
                report.delete("the pre-commit hook", &hook);
            } else {
                report.keep(
                    "a hook that you wrote or edited; take its `reservations check` line out yourself",
                    Some(&hook),
                );
            }
        }

        if jobs > 0 {
            report.keep(format!("kept jobs or shells ({jobs}), which run on until they end"), None);
        }
        if session.home.has_fleet() {
            report.kept.extend(membership(status.as_ref()).map(|what| Item { what, path: None }));
        }
        self.deal_with_home(session, &mut report);
        let program = bedo_sys::program::installed().map_err(Error::internal)?;
        report.keep("the program; remove it in the way that you installed it", Some(&program));
        session.show(report, Report::describe)
    }

    fn deal_with_home(&self, session: &Session, report: &mut Report) {
        let home = session.home.path();
        let (own, others) = session.home.contents();
        if !self.delete_home {
            if !own.is_empty() {
                report.keep(
                    "the home, with the key, threads and settings; `--delete-home` deletes it",
                    Some(home),
                );
            }
        } else if others.is_empty() && !own.is_empty() {
            report.delete("the home", home);
        } else {
            own.iter().for_each(|path| report.delete("part of the home", path));
            if !others.is_empty() {
                report.keep("the files in the home that are not the node's", Some(home));
            }
        }
    }
}

fn membership(status: Option<&api::Status>) -> Option<String> {
    let Some(api::Status { machine, machines, .. }) = status else {
        let cure = "`bedo machine remove NAME` on the owner";
        return Some(format!("its place in its fleet, unless it has left: {cure} ends that"));
    };
    (!machine.removed && *machines > 1).then(|| {
        let cure = if machine.role == bedo_proto::rights::Role::Owner {
            "`bedo recover --key-file FILE` on another machine".to_owned()
        } else {
            format!("`bedo machine remove {}` on the owner", machine.name)
        };
        format!("its place in the fleet, as {}: {cure} ends that", machine.role)
    })
}

fn delete(path: &Path) -> std::io::Result<()> {
    if !path.symlink_metadata()?.is_dir() {
        return fs::remove_file(path);
    }
    files::remove_tree(path);
    // The second try gives the cause.
    if path.exists() { fs::remove_dir_all(path) } else { Ok(()) }
}

/// A node knows best, since a supervisor listens a little longer than its program runs.
fn kept_jobs(session: &mut Session) -> usize {
    session
        .call(&PreviewStop)
        .map_or_else(|_| session.home.kept_programs(), |tasks| tasks.kept.len())
}

/// Refuses while the home holds work that exists nowhere else.
fn require_no_work(session: &mut Session) -> Result<()> {
    if let count @ 1.. = kept_jobs(session) {
        let message = format!("kept jobs or shells still run here ({count})");
        let hint = "nothing was changed; with the node running, `bedo shells` lists them and \
                    `bedo task cancel ID` ends one";
        return Err(Error::new(Code::Conflict, message, hint));
    }
    // A closed workspace leaves a repository here, which `tidy` deletes once its changes have been fetched.
    let folder = session.home.workspaces();
    if !files::children(&folder).is_empty() {
        return Err(Error::new(
            Code::Conflict,
            format!(
                "the workspaces in {} may hold changes that are nowhere else",
                folder.display()
            ),
            "nothing was changed; save each open one of `bedo workspaces` to its branch with \
             `bedo workspace close THREAD`, and then run `bedo tidy`. If this machine has left its fleet, \
             copy what you need and delete that folder yourself",
        ));
    }
    Ok(())
}

/// Ends a fleet whose only machine this is. There is nobody to tell, so its files are just moved aside.
pub fn dissolve(session: &mut Session, daemon: Daemon, name: String) -> Result<Status> {
    session.authorize(Need::Operator)?;
    require_no_work(session)?;
    // With no fleet, the service would fail and be started again for ever.
    if let Some(file) = service::remove(&session.home, false)? {
        session.remark(&format!("Removed the service {}.", file.display()));
    }
    node::stop(session)?;
    let folder = (daemon.dissolve)(&session.home)?.display().to_string();
    let removal =
        Removal { removed: vec![name], kept: Vec::new(), voided: Vec::new(), dry_run: false };
    let mut data = serde_json::to_value(removal)?;
    data["kept_in"] = folder.as_str().into();
    session.show(data, |_| {
        format!(
            "This was the fleet's last machine, so the fleet has ended and the node has stopped.\n\
             Its key and threads are now in {folder}, which works as a --home.\n\
             Go on with `bedo init`, `bedo join KEY` or `bedo uninstall`."
        )
    })
}
