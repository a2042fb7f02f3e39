//! The code that travels with a task: sending a checkout, and taking in what came back.

use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
};

use bedo_api::{Result, code::*, describe, listing, tasks::Task, text, web::Diff};
use bedo_proto::{Digest, code::InnerPath};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde_json::json;

use crate::{
    input,
    session::{self, Session, Status},
};

/// The flags that send a checkout with work.
#[derive(clap::Args)]
pub struct Repo {
    /// Send the checkout that holds this folder, as it is now, and work there
    #[arg(long, value_name = "PATH", conflicts_with = "project")]
    repo: Option<PathBuf>,
    /// Send its history, tags and branch too [default: for a handoff to your own agent]
    #[arg(long, requires = "repo", overrides_with = "no_history")]
    history: bool,
    /// Send only its files
    #[arg(long, requires = "repo")]
    no_history: bool,
    /// Send the ignored files that match too, such as .env
    #[arg(long, value_name = "GLOB", requires = "repo")]
    include: Vec<InnerPath>,
}

impl Repo {
    pub fn snapshot(self, session: &mut Session, for_handoff: bool) -> Result<Option<Digest>> {
        let Some(path) = self.repo.as_deref().map(input::whole_path) else { return Ok(None) };
        let history = input::switch(self.history, self.no_history);
        let take = TakeSnapshotWith { path, history, for_handoff, include: self.include };
        session.client()?.snapshot(take).map(warn_of_gaps).map(Some)
    }
}

pub fn show_diff(session: &Session, Diff { patch, clipped }: Diff) -> Result<Status> {
    if clipped {
        session::warn("warning: only the first MiB of the diff is shown");
    } else if patch.is_empty() {
        session.remark("No file was changed.");
    }
    session.show(json!({ "diff": patch, "clipped": clipped }), |_| patch.clone())
}

/// The warnings that this command gave before the work, which its task then lists again.
static WARNED_OF: OnceLock<Vec<String>> = OnceLock::new();

/// Says what will be missing, or sent unfiltered, before any work starts.
pub fn warn_of_gaps(Taken { id, gaps }: Taken) -> Digest {
    for gap in &gaps {
        session::warn(&format!("warning: {}", text::line(gap)));
    }
    WARNED_OF.set(gaps).ok();
    id
}

pub fn apply(session: &mut Session, id: String) -> Result<Status> {
    session.ask(&ApplyTask(id), describe::applied)
}

pub fn fetch(session: &mut Session, id: String, out: &Path, force: bool) -> Result<Status> {
    let found = session.call(&FindArtifacts(id))?;
    let saved = session.client()?.save_artifacts(&found, out, force)?;
    let Artifacts { id, stored, .. } = found;
    let artifacts: Vec<_> = stored.iter().map(|(artifact, _)| artifact).collect();
    session.show(
        json!({ "id": id, "artifacts": artifacts, "files": saved }),
        |_| match &saved[..] {
            [] => "The task brought no artifacts back.".to_owned(),
            _ => saved.iter().map(|path| text::line(path) + "\n").collect(),
        },
    )
}

/// What came back with a task, and what to do with it.
pub fn brought(task: &Task) -> String {
    let changes = task
        .changes
        .as_ref()
        .zip(task.branch.as_ref())
        .map(|(changes, branch)| changes.describe(branch));
    let names = text::line(&listing(task.artifacts.iter().take(10).map(|artifact| &artifact.path)));
    let artifacts = (!task.artifacts.is_empty()).then(|| {
        format!(
            "Artifacts ({}): {names}\n  bedo task fetch {}",
            task.artifacts.len(),
            task.id.short()
        )
    });
    warnings(task).chain(changes).chain(artifacts).map(|line| line + "\n").collect()
}

/// The task's warnings that this command has not given yet.
pub fn warnings(task: &Task) -> impl Iterator<Item = String> {
    let is_new = |warning: &&String| WARNED_OF.get().is_none_or(|given| !given.contains(warning));
    task.warnings.iter().filter(is_new).map(|warning| format!("warning: {}", text::line(warning)))
}

/// A progress bar on stderr, where that is a terminal, while any task's files travel.
#[derive(Default)]
pub struct Bar(Option<ProgressBar>);

impl Bar {
    pub fn show(&mut self, task: &Task) {
        let Some(Transfer { back, done, total }) =
            task.transfer.filter(|transfer| transfer.total > 1 << 20)
        else {
            if let Some(bar) = self.0.take() {
                bar.finish_and_clear();
            }
            return;
        };
        let bar = self.0.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{msg} {bar:30} {bytes}/{total_bytes}")
                .expect("a valid template");
            ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr())
                .with_style(style)
                .with_finish(indicatif::ProgressFinish::AndClear)
        });
        bar.set_message(if back { "Bringing results back" } else { "Sending the code" });
        bar.set_length(total);
        bar.set_position(done);
    }
}
