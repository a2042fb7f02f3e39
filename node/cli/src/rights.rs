//! Grants, cards and the audit log.

use bedo_api::{Period, Result, listing, rights::*};
use bedo_proto::RecordId;

use crate::{
    session::{Session, Status},
    text::{self, Table},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Give a machine a right, or take it back
    #[command(subcommand)]
    Grant(Action),
    /// Show every chain of grants as a tree
    Grants(ListGrants),
    /// List the cards that wait for an answer
    Approvals(ListCards),
    /// Say yes to a card
    Approve {
        /// The card's id, or its task's
        id: String,
        /// The same asker may repeat the same request for this long
        duration: Option<Period>,
    },
    /// Say no to a card
    Deny {
        /// The card's id, or its task's
        id: String,
    },
    /// Show who asked what of this machine, what allowed it, and how it ended
    Audit(GetAudit),
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// Sign a grant, and send it to its holder
    New(Box<NewGrant>),
    /// End a grant, and all that were made from it
    Revoke(RevokeGrant),
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        match self {
            Command::Grant(Action::New(terms)) => session.order(&*terms, grant),
            Command::Grant(Action::Revoke(revoke)) => session.order(&revoke, grant),
            Command::Grants(list) => {
                session.ask(&list, |Grants { grants }| match grants.is_empty() {
                    true => "No grants. Make one with `bedo grant new`.".to_owned(),
                    false => tree(grants, None, ""),
                })
            }
            Command::Approvals(list) => {
                session.ask(&list, |Cards { cards }| match cards.is_empty() {
                    true => "No card waits.".to_owned(),
                    false => cards.iter().map(card).collect::<Vec<_>>().join("\n"),
                })
            }
            Command::Approve { id, duration } => {
                answer(session, &AnswerCard { id, allow: true, repeat_for: duration })
            }
            Command::Deny { id } => {
                answer(session, &AnswerCard { id, allow: false, repeat_for: None })
            }
            Command::Audit(last) => session.ask(&last, audit),
        }
    }
}

/// Only the executor settles a card, so this reports what it said, if it has been heard.
pub fn give(session: &mut Session, answer: &AnswerCard) -> Result<(Card, String)> {
    session.client()?.unmask()?;
    let before = session.change(answer)?;
    let card = session.call(&ShowCard(before.id))?;
    let said = match (card.state, answer.allow) {
        (CardState::Waiting, _) => format!(
            "Your answer is on its way to {}. The first to arrive there counts.",
            card.machine
        ),
        (CardState::Approved, true) => {
            format!("Approved on {}: {}", card.machine, text::line(&card.summary))
        }
        (CardState::Denied, false) => {
            format!("Denied on {}: {}", card.machine, text::line(&card.summary))
        }
        (CardState::Approved, false) if before.repeat_until.is_some() => match card.repeat_until {
            Some(_) => format!("The end of its repeats is on its way to {}.", card.machine),
            None => "The request needs a new card from now on.".to_owned(),
        },
        _ => return Err(card.already_settled()),
    };
    Ok((card, said))
}

fn answer(session: &mut Session, answer: &AnswerCard) -> Result<Status> {
    let (card, said) = give(session, answer)?;
    session.show(card, |_| said)
}

fn grant(grant: &Grant) -> String {
    let on = grant.on.as_ref().map_or("every machine".to_owned(), listing);
    let mut terms = vec![format!("{} on {on}", text::joined(&grant.allow))];
    terms.extend(grant.commands.iter().map(|pattern| format!("command `{pattern}`")));
    terms.extend(grant.bedo.iter().map(|id| format!("only @{id}")));
    terms.extend(grant.project.iter().map(|name| format!("only in {name}")));
    terms.extend(grant.uses.map(|uses| match grant.used {
        Some(used) => format!("{used} of {uses} uses spent"),
        None => format!("uses: {uses}"),
    }));
    terms.extend(grant.delegate.then(|| "may be passed on".to_owned()));
    terms.push(format!(
        "{} {}",
        if grant.state == "expired" { "ended" } else { "ends" },
        text::relative(grant.expires)
    ));
    terms.extend(grant.note.clone());
    let is_partly_revoked = !grant.revoked_on.is_empty() && grant.note.is_some();
    text::line(&format!(
        "{}  {}  {} -> {}: {}",
        grant.id.short(),
        if is_partly_revoked { "partly revoked" } else { &grant.state },
        grant.from,
        grant.to,
        terms.join("; ")
    ))
}

/// The grants under `parent`. One whose parent is not listed stands at the top.
fn tree(grants: &[Grant], parent: Option<RecordId>, margin: &str) -> String {
    let listed = |id: &RecordId| grants.iter().any(|grant| grant.id == *id);
    let children: Vec<&Grant> =
        grants.iter().filter(|grant| grant.parent.filter(listed) == parent).collect();
    let branch = |(at, child): (usize, &&Grant)| {
        let (twig, stem) = match parent {
            None => ("", ""),
            Some(_) if at + 1 == children.len() => ("└─ ", "   "),
            Some(_) => ("├─ ", "│  "),
        };
        format!(
            "{margin}{twig}{}\n{}",
            grant(child),
            tree(grants, Some(child.id), &format!("{margin}{stem}"))
        )
    };
    children.iter().enumerate().map(branch).collect()
}

pub fn card(card: &Card) -> String {
    let (id, waits) = (card.id.short(), card.state == CardState::Waiting);
    let by =
        card.answered_by.as_ref().map(|machine| format!(" from {machine}")).unwrap_or_default();
    let details = text::fields([
        ("work", Some(card.summary.clone())),
        ("why", Some(card.reason.clone())),
        ("thread", card.thread.map(|thread| thread.short())),
        (
            "repeats",
            card.repeat_until.map(|until| {
                format!("unasked, until {}; `bedo deny {id}` ends that", text::local(until))
            }),
        ),
        ("expires", waits.then(|| text::relative(card.expires))),
        (
            "answer",
            waits.then(|| {
                format!(
                    "`bedo approve {id}` or `bedo deny {id}`, on one of {}",
                    listing(&card.approvers)
                )
            }),
        ),
    ]);
    format!(
        "card {id}, {}{by}: {} asks for `{}` on {}\n{}",
        card.state.as_str(),
        card.asker,
        card.needs,
        card.machine,
        text::indented(&details)
    )
}

fn audit(Audit { entries }: &Audit) -> String {
    let mut table = Table::new(["WHEN", "TASK", "ASKER", "ALLOWED BY", "STATE", "WORK"]);
    for entry in entries {
        let mut asker =
            entry.bedo.as_ref().map_or(entry.asker.clone(), |id| format!("@{id}.{}", entry.asker));
        if !entry.on_behalf_of.is_empty() {
            asker += &format!(" for {}", text::joined(&entry.on_behalf_of));
        }
        let sources =
            text::joined(entry.grants.iter().map(RecordId::short).chain(entry.approver.clone()));
        let basis = format!("{} {sources}", entry.allowed_by.as_deref().unwrap_or_default());
        table.row([
            &text::local(entry.at),
            &entry.task.short(),
            &asker,
            &basis.trim(),
            &entry.state,
            &entry.summary,
        ]);
        for asked in &entry.permissions {
            table.under(&format!(
                "{} ({}): {}",
                if asked.allowed { "allowed" } else { "refused" },
                asked.why,
                asked.summary
            ));
        }
        entry.error.iter().for_each(|error| table.under(error));
    }
    table.or("Nothing has been asked of this machine.")
}
