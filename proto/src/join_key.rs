//! The secrets that people copy between machines: join keys and the recovery key.
//!
//! Each is a prefix and lower-case base32 with a checksum. White space and letter case are
//! ignored, so a key survives a chat window or a sheet of paper.

use std::{fmt, str::FromStr};

use data_encoding::BASE32_NOPAD;
use serde::{Deserialize, Serialize};

use crate::{Digest, FleetId, InviteId, MachineId, Nonce, SecretKey, Time, cbor};

pub(crate) const JOIN_PREFIX: &str = "bedo1";
pub(crate) const RECOVERY_PREFIX: &str = "bedorecovery1";
const CHECKSUM_LEN: usize = 4;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadKey {
    #[error("it does not start with `{0}`")]
    Prefix(&'static str),
    #[error("it is mistyped or cut short: its checksum does not match")]
    Mistyped,
}

#[derive(Clone, Debug, PartialEq)]
pub struct JoinKey {
    pub fleet: FleetId,
    pub inviter: MachineId,
    pub addresses: Vec<String>,
    pub secret: Nonce,
    pub expires: Time,
    /// Members that forward the request where the inviter cannot be reached, with their addresses.
    pub helpers: Helpers,
}

pub type Helpers = Vec<(MachineId, Vec<String>)>;

/// A list, not a map, to keep the key short.
#[derive(Serialize, Deserialize)]
struct Packed(
    FleetId,
    MachineId,
    Vec<String>,
    Nonce,
    Time,
    #[serde(default, skip_serializing_if = "Vec::is_empty")] Helpers,
);

impl JoinKey {
    /// The inviter keeps only this hash of the secret.
    pub fn fingerprint(secret: Nonce) -> Digest {
        Digest::derive("invite", &[&secret.0])
    }

    pub fn invite(&self) -> InviteId {
        InviteId::derive("invite id", &[&self.secret.0])
    }
}

impl fmt::Display for JoinKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { fleet, inviter, addresses, secret, expires, helpers } = self.clone();
        let packed = Packed(fleet, inviter, addresses, secret, expires, helpers);
        f.write_str(&spell(JOIN_PREFIX, &cbor::encode(&packed)))
    }
}

impl FromStr for JoinKey {
    type Err = BadKey;

    fn from_str(text: &str) -> Result<Self, BadKey> {
        let Packed(fleet, inviter, addresses, secret, expires, helpers) =
            cbor::decode(&unspell(JOIN_PREFIX, text)?).map_err(|_| BadKey::Mistyped)?;
        Ok(Self { fleet, inviter, addresses, secret, expires, helpers })
    }
}

pub fn spell_recovery_key(key: &SecretKey) -> String {
    spell(RECOVERY_PREFIX, &key.seed())
}

pub fn read_recovery_key(text: &str) -> Result<SecretKey, BadKey> {
    let seed = unspell(RECOVERY_PREFIX, text)?.try_into().map_err(|_| BadKey::Mistyped)?;
    Ok(SecretKey::from_seed(seed))
}

fn spell(prefix: &str, payload: &[u8]) -> String {
    let checksum = Digest::derive(prefix, &[payload]);
    let bytes = [payload, &checksum.0[..CHECKSUM_LEN]].concat();
    format!("{prefix}{}", BASE32_NOPAD.encode(&bytes).to_lowercase())
}

fn unspell(prefix: &'static str, text: &str) -> Result<Vec<u8>, BadKey> {
    let noise = |c: char| c.is_whitespace() || "'\"`\u{ad}\u{200b}\u{feff}".contains(c);
    let text = text.replace(noise, "").to_ascii_uppercase();
    let rest = text.strip_prefix(&prefix.to_uppercase()).ok_or(BadKey::Prefix(prefix))?;
    let bytes = BASE32_NOPAD.decode(rest.as_bytes()).map_err(|_| BadKey::Mistyped)?;
    let (payload, checksum) = bytes.split_last_chunk::<CHECKSUM_LEN>().ok_or(BadKey::Mistyped)?;
    if Digest::derive(prefix, &[payload]).0.starts_with(checksum) {
        Ok(payload.to_vec())
    } else {
        Err(BadKey::Mistyped)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> JoinKey {
        JoinKey {
            fleet: FleetId([1; 32]),
            inviter: MachineId([2; 32]),
            addresses: vec!["127.0.0.1:4717".into()],
            secret: Nonce([3; 16]),
            expires: Time(1_800_000_000_000),
            helpers: vec![(MachineId([4; 32]), vec!["relay.example:4717".into()])],
        }
    }

    #[test]
    fn a_key_survives_pasting() {
        let text = sample().to_string();
        let pasted = format!("\u{feff}  {}\r\n {} {}\n", &text[..3], &text[3..70], &text[70..]);
        assert_eq!(pasted.parse(), Ok(sample()));
        assert_eq!(text.to_uppercase().parse(), Ok(sample()));
    }

    #[test]
    fn every_typo_and_cut_is_noticed() {
        let text = sample().to_string();
        for at in JOIN_PREFIX.len()..text.len() {
            let other = if &text[at..=at] == "a" { "b" } else { "a" };
            let typo = format!("{}{other}{}", &text[..at], &text[at + 1..]);
            assert_eq!(typo.parse::<JoinKey>(), Err(BadKey::Mistyped));
            assert_eq!(text[..at].parse::<JoinKey>(), Err(BadKey::Mistyped));
        }
    }

    #[test]
    fn a_recovery_key_is_not_a_join_key() {
        let text = spell_recovery_key(&SecretKey::from_seed([9; 32]));
        assert_eq!(read_recovery_key(&text).unwrap().seed(), [9; 32]);
        assert_eq!(text.parse::<JoinKey>(), Err(BadKey::Prefix(JOIN_PREFIX)));
    }
}
