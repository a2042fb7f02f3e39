//! Code on the command line: sending a checkout, what came back, and proposing commits.

use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
};

use bedo_api::{Result, code::*, listing, tasks::Task, text};
use bedo_proto::Digest;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde_json::json;

use crate::{
    input,
    session::{self, Session, Status},
    tasks::Waiting,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Propose a commit on a card; once allowed it is committed, rebased and pushed
    Commit {
        #[arg(long, short, allow_hyphen_values = true)]
        message: String,
        /// Only these [default: every change in the checkout]
        #[arg(value_name = "FILE")]
        files: Vec<String>,
        /// Only commit
        #[arg(long)]
        no_push: bool,
        #[command(flatten)]
        place: Place,
    },
    /// Propose a push of the branch on a card
    Push(Place),
    /// Delete the worktrees and artifacts that are past `code.keep` or `code.keep_mb`, now
    Tidy,
}

#[derive(clap::Args)]
pub struct Place {
    /// A folder of the checkout
    #[arg(long, value_name = "PATH", default_value = ".")]
    repo: PathBuf,
    #[command(flatten)]
    waiting: Waiting,
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        let (place, message, files, push) = match self {
            Command::Commit { message, files, no_push, place } => {
                (place, Some(message), files, !no_push)
            }
            Command::Tidy => {
                session.call(&Tidy)?;
                return session.show(json!({}), |_| "Done.".to_owned());
            }
            Command::Push(place) => (place, None, Vec::new(), true),
        };
        let id = session.change(&Propose {
            repo: input::whole_path(&place.repo),
            message,
            files,
            push,
        })?;
        place.waiting.then(session, id)
    }
}

pub fn snapshot(session: &mut Session, repo: Option<PathBuf>) -> Result<Option<Digest>> {
    let Some(path) = repo else { return Ok(None) };
    session.call(&TakeSnapshot(input::whole_path(&path))).map(warn_of_gaps).map(Some)
}

/// The warnings that this command gave before the work, which its task then lists again.
static WARNED_OF: OnceLock<Vec<String>> = OnceLock::new();

/// Says what will be missing, or sent unfiltered, before any work starts.
pub fn warn_of_gaps(Taken { id, gaps }: Taken) -> Digest {
    gaps.iter().for_each(|gap| session::warn(&format!("warning: {}", text::line(gap))));
    WARNED_OF.set(gaps).ok();
    id
}

pub fn apply(session: &mut Session, id: String) -> Result<Status> {
    session.ask(&ApplyTask(id), applied)
}

pub fn applied<Id>(Applied { checkout, files, .. }: &Applied<Id>) -> String {
    match &files[..] {
        [] => "The checkout has these changes already.".to_owned(),
        _ => format!(
            "Changed in {}, and not staged:\n{}",
            checkout.display(),
            files.iter().map(|file| text::indented(&text::line(file))).collect::<String>()
        ),
    }
}

pub fn fetch(session: &mut Session, id: String, out: &Path, force: bool) -> Result<Status> {
    let Artifacts { id, stored, .. } = session.call(&FindArtifacts(id))?;
    let saved = bedo_api::client::save_artifacts(&stored, out, force)?;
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
    let is_new = |warning: &&String| WARNED_OF.get().is_none_or(|given| !given.contains(warning));
    let warnings = task
        .warnings
        .iter()
        .filter(is_new)
        .map(|warning| format!("warning: {}", text::line(warning)));
    warnings.chain(changes).chain(artifacts).map(|line| line + "\n").collect()
}

/// A progress bar on stderr, where that is a terminal, while any task's files travel.
#[derive(Default)]
pub struct Bar(Option<ProgressBar>);

impl Bar {
    pub fn show(&mut self, task: &Task) {
        let Some(Transfer { back, done, total }) =
            task.transfer.filter(|transfer| transfer.total > 1 << 20)
        else {
            return self.0.take().iter().for_each(ProgressBar::finish_and_clear);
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
