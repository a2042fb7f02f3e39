//! A message as text, for `read`, `chat`, `watch`, `inbox` and exports.

use bedo_api::{
    describe,
    inbox::Mail,
    listing, text,
    threads::{Message, MessageKind, TaskCard},
};

/// The author's words are indented under the heading, so that they cannot pass for another one.
pub fn with_heading(message: &Message) -> String {
    let about = match (message.task, message.card) {
        (Some(task), _) => format!(" [task {}]", task.short()),
        (_, Some(card)) => format!(" [card {}]", card.short()),
        _ if message.kind == MessageKind::Notice => " [notice]".to_owned(),
        _ => String::new(),
    };
    let is_plain = message.author.starts_with('@') || message.author == message.machine;
    let place = if is_plain { String::new() } else { format!(" on {}", message.machine) };
    let heading = format!(
        "{}  {}{place}{about}{}",
        text::local(message.at),
        message.author,
        masking(message)
    );
    format!("{}\n{}{}", text::line(&heading), text::indented(&body(message)), footer(message))
}

/// What the node adds below a message. It is indented less than the author's words, so that those
/// cannot pass for it.
pub fn footer(message: &Message) -> String {
    let turn = message.turn.as_ref().map(describe::folded_turn);
    let has_session = |card: &TaskCard| {
        card.loadout.as_deref().is_some_and(|it| !["program", "terminal"].contains(&it))
    };
    let session = message.task.filter(|_| message.task_card.as_ref().is_some_and(has_session));
    let session = session
        .map(|task| format!("[the whole session: bedo task steps {} --session]", task.short()));
    let files = Vec::from_iter(message.attachments.iter().map(|file| {
        text::line(&format!(
            "[{}, {}: bedo attachment save {}]",
            file.name,
            text::size(file.size),
            file.id.short()
        ))
    }));
    files
        .iter()
        .chain(&turn)
        .chain(&session)
        .flat_map(|part| part.lines())
        .map(|line| format!(" {line}\n"))
        .collect()
}

pub fn body(message: &Message) -> String {
    if let Some(mail) = &message.mail {
        let heading = format!("To {} ({}): {}", mail.to, standing(mail), subject(mail));
        return format!("{}\n{}", text::line(&heading), message.text);
    }
    let Some(card) = &message.task_card else { return message.text.clone() };
    let facts = [
        Some(card.state.to_string()),
        card.project.as_ref().map(|name| format!("project {name}")),
        card.loadout.clone(),
    ];
    format!(
        "{}\n{}\n{}",
        card.title,
        listing(facts.iter().flatten()),
        card.last_line.as_deref().unwrap_or_default()
    )
}

pub fn masking(message: &Message) -> String {
    match message.masked {
        0 => String::new(),
        1 => " (1 credential masked)".to_owned(),
        count => format!(" ({count} credentials masked)"),
    }
}

/// Such as `BLOCKED, read, pending`.
pub fn standing(mail: &Mail) -> String {
    format!("{}, {}{}", mail.category, mail.state, if mail.pending { ", pending" } else { "" })
}

pub fn subject(mail: &Mail) -> String {
    let work = mail.work.as_ref().map(|work| format!(" [{work}]")).unwrap_or_default();
    format!("{}{work}", mail.subject)
}
