//! One-time links, and the passes that they become. Only hashes of their secrets are kept.
//!
//! A pass has two halves. Browsers send a cookie to every port of a host, so any other local server
//! that the person visits, such as one that an agent started, sees the cookie. The other half, the
//! proof, lives in the page's own storage, which is bound to the port. An operation needs both.

use std::{fs, io, path::PathBuf, time::Duration};

use bedo_api::{Error, Result, config::Home};
use bedo_proto::{Digest, MachineId, Time};
use bedo_sys::files;
use data_encoding::HEXLOWER;
use serde::{Deserialize, Serialize};

/// Long enough to set up a tunnel and paste the link.
const LINK_LASTS: Duration = Duration::from_secs(10 * 60);
pub const PASS_LASTS: Duration = Duration::from_secs(30 * 86_400);
/// How many links, and how many passes, are kept. A new one beyond this replaces the oldest.
const MAX_KEPT: usize = 32;

#[derive(Serialize, Deserialize)]
pub struct Passes {
    pub port: u16,
    /// The other machine whose page they are for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<MachineId>,
    passes: Vec<Pass>,
    #[serde(skip)]
    links: Vec<(Digest, Time)>,
}

#[derive(Serialize, Deserialize)]
struct Pass {
    cookie: Digest,
    proof: Digest,
    expires: Time,
}

/// The two halves of a new pass, which go to the browser and are not stored.
pub struct Secrets {
    pub cookie: String,
    pub proof: String,
}

fn secret() -> String {
    HEXLOWER.encode(&bedo_sys::random::<24>())
}

fn hash(secret: &str) -> Digest {
    Digest::derive("page", &[secret.as_bytes()])
}

fn file(home: &Home, machine: Option<MachineId>) -> PathBuf {
    machine.map_or_else(|| home.page_passes(), |id| home.path().join(format!("web-{id}.json")))
}

/// The pages that may have passes on disk: this machine's, and those of other machines.
pub fn stored_pages(home: &Home) -> Vec<Option<MachineId>> {
    let machine = |path: PathBuf| {
        path.file_name()?.to_str()?.strip_prefix("web-")?.strip_suffix(".json")?.parse().ok()
    };
    let others = files::children(home.path()).into_iter().filter_map(machine);
    [None].into_iter().chain(others.map(Some)).collect()
}

fn push<T>(list: &mut Vec<T>, item: T) {
    list.drain(..list.len().saturating_sub(MAX_KEPT - 1));
    list.push(item);
}

impl Passes {
    pub fn new(port: u16, machine: Option<MachineId>) -> Self {
        Self { port, machine, passes: Vec::new(), links: Vec::new() }
    }

    /// A file that cannot be read lets nobody in, and the next link replaces it.
    pub fn load(home: &Home, machine: Option<MachineId>, now: Time) -> Option<Self> {
        let mut kept: Self = serde_json::from_slice(&fs::read(file(home, machine)).ok()?).ok()?;
        kept.passes.retain(|pass| now < pass.expires);
        Some(kept)
    }

    pub fn save(&self, home: &Home) -> Result<()> {
        let path = file(home, self.machine);
        files::write_durably(&path, &serde_json::to_vec(self)?)
            .map_err(|error| Error::io("write", &path, &error))
    }

    pub fn forget(home: &Home, machine: Option<MachineId>) -> Result<()> {
        let path = file(home, machine);
        match fs::remove_file(&path).and_then(|()| files::sync_entry(&path)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(Error::io("remove", &path, &error))
            }
            _ => Ok(()),
        }
    }

    pub fn are_in_use(&self) -> bool {
        !self.passes.is_empty()
    }

    /// Gives the link's key, and when it expires.
    pub fn issue_link(&mut self, now: Time) -> (String, Time) {
        let (key, expires) = (secret(), now + LINK_LASTS);
        push(&mut self.links, (hash(&key), expires));
        (key, expires)
    }

    pub fn redeem(&mut self, key: &str, now: Time) -> Option<Secrets> {
        let at = self.links.iter().position(|(link, end)| *link == hash(key) && now < *end)?;
        self.links.remove(at);
        let (cookie, proof) = (secret(), secret());
        let pass = Pass { cookie: hash(&cookie), proof: hash(&proof), expires: now + PASS_LASTS };
        push(&mut self.passes, pass);
        Some(Secrets { cookie, proof })
    }

    /// With no `proof`, only the cookie is checked, which is enough to load the page's files.
    pub fn admit(&self, cookie: &str, proof: Option<&str>, now: Time) -> bool {
        let (cookie, proof) = (hash(cookie), proof.map(hash));
        self.passes.iter().any(|pass| {
            pass.cookie == cookie
                && proof.is_none_or(|proof| proof == pass.proof)
                && now < pass.expires
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_and_passes_end() {
        let (mut passes, start) = (Passes::new(1, None), Time(0));
        let (key, expires) = passes.issue_link(start);
        assert!(passes.redeem(&key, expires).is_none());
        let Secrets { cookie, proof } = passes.redeem(&key, start).unwrap();
        assert!(passes.redeem(&key, start).is_none());
        assert!(passes.admit(&cookie, Some(&proof), expires));
        assert!(!passes.admit(&cookie, Some(&proof), start + PASS_LASTS));
    }

    #[test]
    fn the_oldest_make_room_and_halves_do_not_mix() {
        let (mut passes, now) = (Passes::new(1, None), Time(0));
        let mut enter = |_| {
            let (key, _) = passes.issue_link(now);
            passes.redeem(&key, now).unwrap()
        };
        let given: Vec<Secrets> = (0..=MAX_KEPT).map(&mut enter).collect();
        assert!(!passes.admit(&given[0].cookie, None, now));
        assert!(passes.admit(&given[1].cookie, Some(&given[1].proof), now));
        assert!(!passes.admit(&given[1].cookie, Some(&given[2].proof), now));
    }
}
