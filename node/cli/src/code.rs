//! `commit`, `push` and `tidy`.

use std::path::PathBuf;

use bedo_api::{
    Result,
    code::{DeletedBranch, DeletedBranches, TidyBranches, *},
    text::Table,
};
use serde_json::json;

use crate::{
    input,
    session::{Session, Status},
    waiting::Waiting,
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
    /// Close idle workspaces, and delete the checkouts and files past their limits, now
    Tidy {
        /// Instead, delete the bedo/* branches that have been applied or merged
        #[arg(long)]
        branches: bool,
    },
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
            Command::Tidy { branches: true } => return session.ask(&TidyBranches, deleted),
            Command::Tidy { branches: false } => {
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

fn deleted(DeletedBranches { branches }: &DeletedBranches) -> String {
    let mut table = Table::new(["DELETED", "WAS AT", "IN"]);
    for DeletedBranch { checkout, branch, tip } in branches {
        table.row([branch, &tip.short(), &checkout.display()]);
    }
    table.or("No bedo/* branch is left that has been applied or merged.")
}
