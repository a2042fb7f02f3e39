//! Which Bedos a message is for.

use std::collections::BTreeSet;

use bedo_proto::{BedoRef, Time, rights::Role};

use crate::{
    api::{Code, Result},
    fleet::Fleet,
    threads::Thread,
};

/// The words after each `@` that starts a word. Code between backticks is skipped, so that a
/// decorator or a package scope in a snippet wakes nobody.
fn mentions(text: &str) -> BTreeSet<&str> {
    let in_handle = |c: char| c.is_alphanumeric() || "-_.".contains(c);
    let parts: Vec<&str> = text.split('`').collect();
    let prose = parts.iter().enumerate().filter(|(at, _)| at % 2 == 0 || at + 1 == parts.len());
    let marks =
        prose.flat_map(|(_, part)| part.match_indices('@').map(move |(at, _)| part.split_at(at)));
    let starts = marks
        .filter(|(before, _)| !before.ends_with(|c: char| c.is_alphanumeric() || "/_".contains(c)));
    let words = starts.filter_map(|(_, rest)| {
        let (word, after) =
            rest[1..].split_at(rest[1..].find(|c| !in_handle(c)).unwrap_or(rest.len() - 1));
        (!after.starts_with('/')).then(|| word.trim_end_matches(['.', '-']))
    });
    words.filter(|word| !word.is_empty()).take(256).collect()
}

/// A mention sends the whole thread to the Bedo's machine, and any machine names its own Bedos.
/// So a bare word that may well mean somebody else invites nobody; a full handle always does.
fn may_invite(fleet: &Fleet, handle: &str, now: Time) -> bool {
    let word = handle.to_lowercase();
    let means_people = ["all", "channel", "everyone", "here"].contains(&word.as_str())
        || fleet.active(now).any(|member| member.person.name.to_lowercase() == word);
    let is_guest = |bedo: BedoRef| {
        fleet.members().get(bedo.machine).is_none_or(|member| member.role == Role::Guest)
    };
    word.contains('.') || !(means_people || fleet.find_bedo(handle, now).is_ok_and(is_guest))
}

/// The Bedos that `text` wakes: in a group those it mentions, who need not be in it yet, and
/// otherwise the lead. What a Bedo says wakes only others that it mentions.
pub fn addressees(
    fleet: &Fleet,
    thread: &Thread,
    speaker: Option<&BedoRef>,
    text: &str,
    now: Time,
) -> Result<BTreeSet<BedoRef>> {
    let mut woken = BTreeSet::new();
    if thread.is_group() {
        for handle in mentions(text) {
            let found = fleet.find_bedo_among(&format!("@{handle}"), thread.bedos(), now).or_else(
                |error| match error.code {
                    Code::UnknownRecipient if may_invite(fleet, handle, now) => {
                        fleet.find_bedo(&format!("@{handle}"), now)
                    }
                    _ => Err(error),
                },
            );
            match found {
                Ok(bedo) => _ = woken.insert(bedo),
                Err(error) if error.code == Code::UnknownRecipient => {}
                Err(error) => return Err(error),
            }
        }
    }
    if woken.is_empty() && speaker.is_none() {
        let is_kept = |lead: &&BedoRef| fleet.bedos(now).any(|bedo| bedo == **lead);
        woken.extend(thread.lead().filter(is_kept).cloned());
    }
    woken.retain(|bedo| Some(bedo) != speaker);
    Ok(woken)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_words_that_address_somebody_are_mentions() {
        let text = "@a, ask (@B.gpu-box). Not me@example.com, @types/node, x.com/@y or `@code`;\n\
                    ```\n@fenced\n```\n@ünï? @ @. A stray ` before @last";
        assert_eq!(Vec::from_iter(mentions(text)), ["B.gpu-box", "a", "last", "ünï"]);
    }
}
