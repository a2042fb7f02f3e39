//! The signed envelope around everything that crosses the network and matters.
//!
//! ```text
//! "bedo" 0x01 | kind: u16 | fleet: 32 | author: 32 | CBOR body | ed25519 signature: 64
//! ```

use std::{fmt, sync::Arc};

use ed25519_dalek::{Signature, Signer as _, SigningKey, VerifyingKey};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};

use crate::{FleetId, MachineId, RecordId, cbor};

/// Marks the format. It also keeps these signatures apart from those that libp2p makes with the
/// same key.
const MAGIC: &[u8; 5] = b"bedo\x01";
const KIND_AT: usize = MAGIC.len();
const FLEET_AT: usize = KIND_AT + 2;
const AUTHOR_AT: usize = FLEET_AT + 32;
const BODY_AT: usize = AUTHOR_AT + 32;
const SIGNATURE_LEN: usize = 64;

/// The type of a record's body. The number's range decides how the record is replicated, so a node
/// can pass on kinds that it does not know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind(pub u16);

impl Kind {
    pub const FOUNDING: Kind = Kind(1);
    pub const ADMISSION: Kind = Kind(2);
    pub const REMOVAL: Kind = Kind(3);
    pub const ROLE_CHANGE: Kind = Kind(4);
    pub const RECOVERY: Kind = Kind(5);
    pub const PIN: Kind = Kind(6);
    pub const GRANT: Kind = Kind(7);
    pub const REVOCATION: Kind = Kind(8);

    pub const PROFILE: Kind = Kind(256);
    pub const CHANGE: Kind = Kind(257);

    pub const REQUEST: Kind = Kind(512);
    pub const RECEIPT: Kind = Kind(513);
    pub const CANCEL: Kind = Kind(514);
    pub const CARD: Kind = Kind(515);
    pub const ANSWER: Kind = Kind(516);
    pub const INQUIRY: Kind = Kind(517);
    pub const CARRIED: Kind = Kind(518);
    pub const SEALED: Kind = Kind(519);
    pub const STEPS: Kind = Kind(520);
    pub const NOTIFICATION: Kind = Kind(521);

    /// Whether records of this kind belong to the set that every member keeps.
    pub const fn is_ledger(self) -> bool {
        self.0 < 256
    }

    /// The largest record of this kind, in bytes.
    pub const fn max_len(self) -> usize {
        const KIB: usize = 1024;
        match self {
            Kind::REMOVAL | Kind::ROLE_CHANGE | Kind::RECOVERY => 1024 * KIB,
            kind if kind.is_ledger() => 16 * KIB,
            Kind::NOTIFICATION => 16 * KIB,
            Kind::PROFILE => 512 * KIB,
            Kind::CHANGE | Kind::RECEIPT | Kind::CARD | Kind::STEPS => 2048 * KIB,
            Kind::SEALED => 6145 * KIB,
            _ => 6144 * KIB,
        }
    }
}

/// The content of one kind of record.
pub trait Body: Serialize + DeserializeOwned {
    const KIND: Kind;
}

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error("not a record of format 1")]
    Format,
    #[error("a record of {len} bytes is over the limit of {max}")]
    TooLarge { len: usize, max: usize },
    #[error("the signature is not the author's")]
    Signature,
    #[error("expected a record of kind {}, found kind {}", .expected.0, .found.0)]
    Kind { expected: Kind, found: Kind },
    #[error(transparent)]
    Body(#[from] cbor::Malformed),
}

/// A record whose signature has been checked. Deserialising one checks it.
#[derive(Clone, PartialEq, Eq)]
pub struct Record {
    id: RecordId,
    bytes: Arc<[u8]>,
}

impl Record {
    /// Checks the size, then the signature. The body is not parsed before [`Record::open`].
    pub fn verify(bytes: Vec<u8>) -> Result<Self, RecordError> {
        let record = Self::from_store(bytes)?;
        let (signed, signature) = record.bytes.split_at(record.bytes.len() - SIGNATURE_LEN);
        VerifyingKey::from_bytes(&record.author().0)
            .and_then(|key| key.verify_strict(signed, &Signature::from_slice(signature)?))
            .map_err(|_| RecordError::Signature)?;
        Ok(record)
    }

    /// For bytes that this machine signed or verified before it stored them.
    pub fn from_store(bytes: Vec<u8>) -> Result<Self, RecordError> {
        let len = bytes.len();
        if len < BODY_AT + SIGNATURE_LEN || !bytes.starts_with(MAGIC) {
            return Err(RecordError::Format);
        }
        let max = kind_of(&bytes).max_len();
        if len > max {
            return Err(RecordError::TooLarge { len, max });
        }
        let id = RecordId::derive("record", &[&bytes[..len - SIGNATURE_LEN]]);
        Ok(Self { id, bytes: bytes.into() })
    }

    pub fn id(&self) -> RecordId {
        self.id
    }

    pub fn kind(&self) -> Kind {
        kind_of(&self.bytes)
    }

    pub fn fleet(&self) -> FleetId {
        FleetId(std::array::from_fn(|i| self.bytes[FLEET_AT + i]))
    }

    pub fn author(&self) -> MachineId {
        MachineId(std::array::from_fn(|i| self.bytes[AUTHOR_AT + i]))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn open<B: Body>(&self) -> Result<B, RecordError> {
        if self.kind() != B::KIND {
            return Err(RecordError::Kind { expected: B::KIND, found: self.kind() });
        }
        Ok(cbor::decode(&self.bytes[BODY_AT..self.bytes.len() - SIGNATURE_LEN])?)
    }
}

fn kind_of(bytes: &[u8]) -> Kind {
    Kind(u16::from_be_bytes([bytes[KIND_AT], bytes[KIND_AT + 1]]))
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Record({:?}, kind {} by {:?})", self.id, self.kind().0, self.author())
    }
}

impl Serialize for Record {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.bytes)
    }
}

impl<'de> Deserialize<'de> for Record {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::verify(serde_bytes::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

/// The private half of a machine's key, or of a fleet's recovery key.
#[derive(Clone)]
pub struct SecretKey(SigningKey);

impl SecretKey {
    pub fn from_seed(seed: [u8; 32]) -> Self {
        Self(SigningKey::from_bytes(&seed))
    }

    pub fn seed(&self) -> [u8; 32] {
        self.0.to_bytes()
    }

    pub fn id(&self) -> MachineId {
        MachineId(self.0.verifying_key().to_bytes())
    }

    pub fn signer(&self, fleet: FleetId) -> Signer {
        Signer { key: self.clone(), fleet }
    }
}

/// A key that signs for one fleet.
#[derive(Clone)]
pub struct Signer {
    key: SecretKey,
    fleet: FleetId,
}

impl Signer {
    pub fn id(&self) -> MachineId {
        self.key.id()
    }

    /// Fails only if the record would be larger than other machines accept.
    pub fn sign<B: Body>(&self, body: &B) -> Result<Record, RecordError> {
        let mut bytes = [MAGIC, &B::KIND.0.to_be_bytes()[..], &self.fleet.0, &self.id().0].concat();
        cbor::append(body, &mut bytes);
        let signature = self.key.0.sign(&bytes);
        bytes.extend(signature.to_bytes());
        Record::from_store(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{grant::Revocation, task::Cancel, testing::key};

    fn sample() -> Record {
        let body = Revocation { grant: RecordId([7; 32]) };
        key(1).signer(FleetId([2; 32])).sign(&body).unwrap()
    }

    #[test]
    fn a_record_gives_back_what_was_signed() {
        let record: Record = cbor::decode(&cbor::encode(&sample())).unwrap();
        assert_eq!((record.author(), record.fleet()), (key(1).id(), FleetId([2; 32])));
        assert_eq!(record.open::<Revocation>().unwrap().grant, RecordId([7; 32]));
        assert!(matches!(record.open::<Cancel>(), Err(RecordError::Kind { .. })));
    }

    #[test]
    fn every_changed_or_missing_byte_is_refused() {
        let bytes = sample().bytes().to_vec();
        for at in 0..bytes.len() {
            let mut changed = bytes.clone();
            changed[at] ^= 1;
            assert!(Record::verify(changed).is_err(), "byte {at} changed");
            assert!(Record::verify(bytes[..at].to_vec()).is_err(), "cut at {at}");
        }
    }

    #[test]
    fn size_is_checked_before_the_signature() {
        let mut bytes = sample().bytes().to_vec();
        bytes.resize(Kind::REVOCATION.max_len() + 1, 0);
        assert!(matches!(Record::verify(bytes), Err(RecordError::TooLarge { .. })));
    }
}
