//! `notify`: the targets to which a person's events are sent.

use bedo_api::{
    Code, Error, Result, listing,
    notifications::{AddTarget, ListTargets, RemoveTarget, Target, Targets, TestTargets},
    text::{self, Table},
};

use crate::{
    input,
    session::{Session, Status},
};

/// Room for any address that a secret can hold.
const MAX_ADDRESS: usize = 16 << 10;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Send your cards, ended work and mentions to ntfy, a Slack-style webhook or a JSON endpoint
    Add(AddTarget),
    /// List your targets, with the last delivery or error of each
    List,
    /// Send a test notification
    Test {
        /// [default: every target]
        id: Option<String>,
    },
    /// Stop sending to a target, and delete its address
    Remove { id: String },
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        match self {
            Command::Add(mut add) => {
                if add.url == "-" {
                    let bytes = input::read("-".as_ref(), MAX_ADDRESS)?;
                    add.url = bedo_sys::files::decode_text(&bytes)
                        .map_err(|_| input::not_utf8("stdin"))?;
                }
                session.ask(&add, |added| added.targets.iter().map(added_words).collect())
            }
            Command::List => session.ask(&ListTargets, list),
            Command::Test { id } => test(session, id),
            Command::Remove { id } => session.ask(&RemoveTarget(id), |removed| {
                removed.targets.iter().map(removed_words).collect()
            }),
        }
    }
}

fn added_words(target: &Target) -> String {
    let Target { id, machine, on, page, with_text, .. } = target;
    let id = id.short();
    let content = if *with_text { "with their text" } else { "without their text" };
    let links = match page {
        Some(page) => format!("They link to {page}."),
        None => "Their links work on a phone only once `web.url` is set.".to_owned(),
    };
    format!(
        "{machine} sends these events to the target {id} as {}, {content}: {}.\n\
         {links} Try it with `bedo notify test {id}`.",
        text::joined(target.format),
        listing(on)
    )
}

fn removed_words(Target { id, machine, out_of_reach, .. }: &Target) -> String {
    if *out_of_reach {
        format!(
            "{machine} is out of reach. It removes the target {} when it hears of this.",
            id.short()
        )
    } else {
        format!("The target {} is removed, and {machine} has deleted its address.", id.short())
    }
}

/// Why the target has not taken the latest notification, as far as that is known.
fn trouble(target: &Target) -> Option<String> {
    if target.out_of_reach {
        Some(format!("{} is out of reach", target.machine))
    } else {
        target.error.clone()
    }
}

fn list(Targets { targets }: &Targets) -> String {
    let mut table = Table::new([
        "TARGET",
        "SENT BY",
        "FOR",
        "FORMAT",
        "EVENTS",
        "TEXT",
        "WAITING",
        "LAST DELIVERY",
    ]);
    for target in targets {
        let (waiting, delivered) = if target.out_of_reach {
            (String::new(), "not known".to_owned())
        } else {
            (
                target.waiting.to_string(),
                target.last_delivery.map_or("none yet".to_owned(), text::relative),
            )
        };
        table.row([
            &target.id.short(),
            &target.machine,
            &target.person,
            &text::joined(target.format),
            &text::joined(&target.on),
            &if target.with_text { "yes" } else { "no" },
            &waiting,
            &delivered,
        ]);
        if let Some(trouble) = trouble(target) {
            let when = target.error_at.map(|at| format!("{}: ", text::relative(at)));
            table.under(&format!("{}{trouble}", when.unwrap_or_default()));
        }
    }
    table.or("You have no targets. Add one with `bedo notify add URL`.")
}

fn test(session: &mut Session, id: Option<String>) -> Result<Status> {
    let tested = session.call(&TestTargets(id))?;
    if tested.targets.is_empty() {
        return Err(Error::new(
            Code::NotFound,
            "you have no target to test",
            "add one with `bedo notify add URL`",
        ));
    }
    let has_failed = tested.targets.iter().any(|target| trouble(target).is_some());
    let line = |target: &Target| match trouble(target) {
        None => format!("The target {} has taken the test.\n", target.id.short()),
        Some(why) => {
            format!("The test of {} has failed: {}.\n", target.id.short(), text::line(&why))
        }
    };
    let status = session.show(tested, |tested| tested.targets.iter().map(line).collect())?;
    Ok(if has_failed { Status::FAILED } else { status })
}
