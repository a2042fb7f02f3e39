//! Which Bedos a message is for.

use std::collections::BTreeSet;

use bedo_api::{
    Result, markdown,
    mentions::{EVERYBODY, Mention, word_for},
};
use bedo_proto::{BedoRef, Time};

use crate::{fleet::Fleet, threads::Thread};

/// How many missed mentions a notice explains. A pasted log can hold hundreds of `@` words.
const MAX_TOLD: usize = 8;

#[derive(Default)]
pub struct Addressees {
    pub woken: BTreeSet<BedoRef>,
    /// For each addressee that is not woken, a sentence that says why.
    pub missed: BTreeSet<String>,
}

/// The notice that tells the thread which addressees were not woken.
pub fn notice(missed: &BTreeSet<String>) -> Option<String> {
    let mut sentences = Vec::from_iter(missed.iter().take(MAX_TOLD).cloned());
    if missed.len() > MAX_TOLD {
        sentences.push(format!("{} more mentions woke nobody.", missed.len() - MAX_TOLD));
    }
    (!sentences.is_empty()).then(|| sentences.join(" "))
}

/// Whom a mention means.
enum Meant {
    Bedo(BedoRef),
    People,
    /// A guest's Bedo, which a bare id does not bring in.
    Outsider(BedoRef),
    /// A Bedo of the thread that takes no more turns.
    Gone(BedoRef),
}

/// The Bedos that `text` wakes. In a group these are the Bedos that it mentions, who need not be
/// participants yet. A person's message that names no Bedo wakes the lead. A Bedo never wakes
/// itself.
pub fn addressees(
    fleet: &Fleet,
    thread: &Thread,
    speaker: Option<&BedoRef>,
    text: &str,
    now: Time,
) -> Result<Addressees> {
    let (mut found, mut names_a_bedo) = (Addressees::default(), false);
    let mentions = if thread.is_group() { markdown::mentions(text) } else { Vec::new() };
    for mention in mentions {
        let (meant, written) = (resolve(fleet, thread, &mention, now)?, mention.as_written());
        names_a_bedo |= matches!(meant, Some(Meant::Bedo(_) | Meant::Gone(_)));
        let why = match meant {
            Some(Meant::Bedo(bedo)) => {
                found.woken.insert(bedo);
                continue;
            }
            Some(Meant::People) => continue,
            Some(Meant::Gone(bedo)) => farewell(fleet, &bedo, now),
            Some(Meant::Outsider(bedo)) => format!(
                "@{written} woke nobody: to bring in a guest's Bedo, write {}.",
                fleet.names().handle(&bedo)
            ),
            None => format!("@{written} woke nobody: the fleet has no Bedo of that name."),
        };
        found.missed.insert(why);
    }
    if let Some(lead) = thread.lead().filter(|_| !names_a_bedo && speaker.is_none()) {
        if is_gone(fleet, lead, now) {
            found.missed.insert(farewell(fleet, lead, now));
        } else {
            found.woken.insert(lead.clone());
        }
    }
    found.woken.retain(|bedo| Some(bedo) != speaker);
    Ok(found)
}

/// Finds whom `mention` means. The longest reading that matches wins, and a Bedo in the thread wins
/// over a Bedo outside it.
fn resolve(fleet: &Fleet, thread: &Thread, mention: &Mention, now: Time) -> Result<Option<Meant>> {
    let (gone, present): (Vec<_>, Vec<_>) =
        thread.bedos().into_iter().partition(|bedo| is_gone(fleet, bedo, now));
    for word in mention.readings() {
        let handle = format!("@{word}");
        let among = |bedos: Vec<BedoRef>| {
            if bedos.iter().any(|bedo| fleet.handle_fits(&handle, bedo)) {
                fleet.find_bedo_among(&handle, bedos, now).map(Some)
            } else {
                Ok(None)
            }
        };
        if let Some(bedo) = among(present.clone())? {
            return Ok(Some(Meant::Bedo(bedo)));
        }
        if let Some(bedo) = gone.iter().find(|bedo| fleet.handle_fits(&handle, bedo)) {
            return Ok(Some(Meant::Gone(bedo.clone())));
        }
        // Inviting a Bedo sends the whole thread to its machine, and each machine chooses its
        // Bedos' ids. So a bare id invites nobody if it could mean people, or if it matches a
        // guest's Bedo.
        let (is_bare, is_people) = (!word.contains('.'), means_people(fleet, word, now));
        match if is_bare && is_people { None } else { among(fleet.bedos(now).collect())? } {
            Some(bedo) if is_bare && fleet.is_guest(bedo.machine) => {
                return Ok(Some(Meant::Outsider(bedo)));
            }
            Some(bedo) => return Ok(Some(Meant::Bedo(bedo))),
            None if is_people => return Ok(Some(Meant::People)),
            None => {}
        }
    }
    Ok(None)
}

fn means_people(fleet: &Fleet, word: &str, now: Time) -> bool {
    let word = word.to_lowercase();
    EVERYBODY.contains(&word.as_str())
        || fleet.active(now).any(|member| word_for(&member.person.name) == word)
}

/// Whether the Bedo was retired or its machine left the fleet. A Bedo whose machine's profile has
/// not arrived yet counts as present.
fn is_gone(fleet: &Fleet, bedo: &BedoRef, now: Time) -> bool {
    !fleet.is_active(bedo.machine, now)
        || fleet.profile(bedo.machine).is_some_and(|profile| profile.bedo(&bedo.id).is_none())
}

fn farewell(fleet: &Fleet, bedo: &BedoRef, now: Time) -> String {
    let why = if fleet.is_active(bedo.machine, now) {
        "it has been retired"
    } else {
        "its machine is no longer in the fleet"
    };
    format!("{} was not woken: {why}.", fleet.names().handle(bedo))
}
