//! Grants, cards and the audit log.

use bedo_api::{
    Period, Result, describe, listing,
    rights::*,
    text::{self, Table},
};
use bedo_proto::{RecordId, task::View};

use crate::{
    remote::Remote,
    session::{Session, Status},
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
        /// For how long repeats, or what --always covers, need no card [default with --always: 30d]
        duration: Option<Period>,
        /// Also allow commands like this in the thread, such as 'cargo test ...'; for another kind of card, the
        /// pattern that it suggests, such as `edits`
        #[arg(long, value_name = "PATTERN")]
        always: Option<String>,
    },
    /// Say no to a card
    Deny {
        /// The card's id, or its task's
        id: String,
        /// Tell the agent why, or what to do instead
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Answer a question card
    Answer {
        /// The card's id, or its task's
        id: String,
        /// One for each question: a choice, its number, or your own words
        #[arg(required = true, value_name = "VALUE", allow_negative_numbers = true)]
        values: Vec<String>,
    },
    /// List the approvals that also cover later requests
    Allowances,
    /// End a standing allowance
    #[command(subcommand)]
    Allowance(AllowanceAction),
    /// Show who asked what of this machine, what allowed it, and how it ended
    Audit {
        #[command(flatten)]
        query: GetAudit,
        #[command(flatten)]
        remote: Remote,
    },
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// Sign a grant, and send it to its holder
    New(Box<NewGrant>),
    /// End a grant, and all that were made from it
    Revoke(RevokeGrant),
}

#[derive(clap::Subcommand)]
pub enum AllowanceAction {
    /// Make such requests need a card again
    Revoke { id: String },
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        match self {
            Command::Grant(Action::New(terms)) => {
                crate::node::require_sandboxes(session, terms.isolation)?;
                let made = session.change(&*terms)?;
                if let Some(advice) = &made.advice {
                    session.remark(&text::line(advice));
                }
                session.show(made, grant)
            }
            Command::Grant(Action::Revoke(revoke)) => session.order(&revoke, grant),
            Command::Grants(list) => session.ask(&list, |Grants { grants }| {
                if grants.is_empty() {
                    "No grants. Make one with `bedo grant new`.".to_owned()
                } else {
                    tree(grants, None, "")
                }
            }),
            Command::Approvals(list) => session.ask(&list, |Cards { cards }| {
                if cards.is_empty() {
                    "No card waits.".to_owned()
                } else {
                    cards.iter().map(describe::card).collect::<Vec<_>>().join("\n")
                }
            }),
            Command::Approve { id, duration: repeat_for, always } => answer(
                session,
                &AnswerCard { id, allow: true, repeat_for, always, ..AnswerCard::default() },
            ),
            Command::Deny { id, reason } => {
                answer(session, &AnswerCard { id, reason, ..AnswerCard::default() })
            }
            Command::Answer { id, values: answers } => {
                answer(session, &AnswerCard { id, allow: true, answers, ..AnswerCard::default() })
            }
            Command::Allowances => session.ask(&ListAllowances, describe::allowances),
            Command::Allowance(AllowanceAction::Revoke { id }) => {
                let before = session.change(&RevokeAllowance(id))?;
                show_verdict(session, false, &before)
            }
            Command::Audit { query, remote } => {
                remote.view(session, View::Audit { last: query.last }, &query, audit)
            }
        }
    }
}

fn answer(session: &mut Session, answer: &AnswerCard) -> Result<Status> {
    let before = session.change(answer)?;
    show_verdict(session, answer.allow, &before)
}

fn show_verdict(session: &mut Session, allowed: bool, before: &Card) -> Result<Status> {
    let card = session.call(&ShowCard(before.id))?;
    let said = describe::verdict(allowed, before, &card)?;
    session.show(card, |_| said)
}

fn grant(grant: &Grant) -> String {
    let on = grant.on.as_ref().map_or("every machine".to_owned(), listing);
    let mut terms = vec![format!("{} on {on}", text::joined(&grant.allow))];
    terms.extend(grant.commands.iter().map(|pattern| format!("command `{pattern}`")));
    terms.extend(grant.ports.iter().map(|port| format!("port {port}")));
    terms.extend(grant.bedo.iter().map(|id| format!("only @{id}")));
    terms.extend(grant.project.iter().map(|name| format!("only in {name}")));
    terms.extend(grant.uses.map(|uses| match grant.used {
        Some(used) => format!("{used} of {uses} uses spent"),
        None => format!("uses: {uses}"),
    }));
    terms.extend(grant.sandbox.map(|level| bedo_api::sandbox::describe(level, grant.no_network)));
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
        if let Some(error) = &entry.error {
            table.under(error);
        }
    }
    table.or("Nothing has been asked of this machine.")
}
