//! A message as text, for `read`, `chat`, `watch`, `inbox` and exports.

use bedo_api::{
    inbox::Mail,
    listing, text,
    threads::{Message, MessageKind},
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
    format!("{}\n{}", text::line(&heading), text::indented(&body(message)))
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
