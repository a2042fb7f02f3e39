//! Sealed payloads, which a keeper holds for an offline machine and cannot read.
//!
//! A payload is encrypted to its recipient with HPKE (RFC 9180: X25519, HKDF-SHA256,
//! ChaCha20-Poly1305), and the result is signed like any record.

use hpke::{
    Deserializable, Kem as _, OpModeR, OpModeS, Serializable, aead::ChaCha20Poly1305,
    kdf::HkdfSha256, kem::X25519HkdfSha256 as Kem,
};
use rand::{SeedableRng, rngs::ChaCha20Rng};
use serde::{Deserialize, Serialize};

use crate::{
    Body, Checksum, Digest, Kind, MachineId, Nonce, Record, RecordId, SecretKey, TaskId, cbor,
    code::Blob, wire::ThreadFrame, workspace::WorkspaceId,
};

const PURPOSE: &[u8] = b"bedo sealed mail 1";

/// The part of a profile that other machines need to seal payloads for that machine.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mailbox {
    /// An X25519 public key.
    #[serde(with = "serde_bytes")]
    pub key: [u8; 32],
    /// Takes the place of the node's start nonce in a request that goes through a keeper. It
    /// changes when the store goes back to an earlier copy.
    pub life: Nonce,
}

/// The private key of a [`Mailbox`]. It is derived from the machine's key, so a backup needs
/// nothing more.
pub struct MailKey(<Kem as hpke::Kem>::PrivateKey);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Payload {
    /// A record from its author's outbox.
    Mail(Record),
    Ack(RecordId),
    Chunk(#[serde(with = "serde_bytes")] Vec<u8>),
}

/// All that a keeper learns of a sealed payload, besides its author and its size.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Envelope {
    pub to: MachineId,
    /// A later payload with the same author, recipient and slot replaces this one.
    pub slot: Digest,
    /// The record that the payload holds or acknowledges.
    #[serde(rename = "letter")]
    pub record_id: RecordId,
    /// Set for a chunk of a task's blobs, which the keeper holds until the recipient asks for it.
    pub bundle: Option<TaskId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sealed {
    pub envelope: Envelope,
    #[serde(with = "serde_bytes")]
    key: Vec<u8>,
    #[serde(with = "serde_bytes")]
    ciphertext: Vec<u8>,
}

/// A message that goes through the outbox, so that it also reaches a recipient with no link.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OfflineFrame {
    Thread(ThreadFrame),
    /// `keeper` holds the task's blobs: its code if `pack` is set, or else the outputs in its last
    /// receipt.
    #[serde(rename = "parcels")]
    Blobs {
        task: TaskId,
        keeper: MachineId,
        pack: Option<Blob>,
    },
    /// The author needs no more of the task's blobs.
    Fetched(TaskId),
    /// The workspace of a checkout that the recipient sent has changes that no task is bringing back.
    Changed(WorkspaceId),
}

impl Body for Sealed {
    const KIND: Kind = Kind::SEALED;
}

impl Body for OfflineFrame {
    const KIND: Kind = Kind::CARRIED;
}

impl Envelope {
    pub fn of_chunk(to: MachineId, task: TaskId, blob: Checksum, offset: u64) -> Self {
        let slot = Digest::derive("chunk", &[&task.0, &blob.0, &offset.to_be_bytes()]);
        Self { to, slot, record_id: RecordId::default(), bundle: Some(task) }
    }

    /// The associated data, which binds a payload to its envelope and its author, so that nobody
    /// can pass it off as their own.
    fn context(&self, author: MachineId) -> Vec<u8> {
        cbor::encode(&(author, self))
    }
}

impl Mailbox {
    /// `entropy` must be fresh for each payload. Returns `None` if the mailbox's key is unusable.
    pub fn seal(
        &self,
        author: MachineId,
        envelope: Envelope,
        payload: &Payload,
        entropy: [u8; 32],
    ) -> Option<Sealed> {
        let (key, ciphertext) =
            hpke::single_shot_seal_with_rng::<ChaCha20Poly1305, HkdfSha256, Kem>(
                &OpModeS::Base,
                &Deserializable::from_bytes(&self.key).ok()?,
                PURPOSE,
                &cbor::encode(payload),
                &envelope.context(author),
                &mut ChaCha20Rng::from_seed(entropy),
            )
            .ok()?;
        Some(Sealed { envelope, key: key.to_bytes().to_vec(), ciphertext })
    }
}

impl MailKey {
    pub fn of(key: &SecretKey) -> Self {
        Self(Kem::derive_keypair(&[PURPOSE, &key.seed()].concat()).0)
    }

    pub fn mailbox(&self, life: Nonce) -> Mailbox {
        Mailbox { key: Kem::sk_to_pk(&self.0).to_bytes().into(), life }
    }

    pub fn open(&self, author: MachineId, sealed: &Sealed) -> Option<Payload> {
        let bytes = hpke::single_shot_open::<ChaCha20Poly1305, HkdfSha256, Kem>(
            &OpModeR::Base,
            &self.0,
            &Deserializable::from_bytes(&sealed.key).ok()?,
            PURPOSE,
            &sealed.ciphertext,
            &sealed.envelope.context(author),
        );
        cbor::decode(&bytes.ok()?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::key;

    #[test]
    fn a_payload_opens_only_for_its_recipient_from_its_author_in_its_envelope() {
        let (author, recipient) = (key(1).id(), MailKey::of(&key(2)));
        let envelope = Envelope::of_chunk(key(2).id(), TaskId::default(), Checksum::default(), 0);
        let payload = Payload::Chunk(b"plain words".to_vec());
        let sealed =
            recipient.mailbox(Nonce::default()).seal(author, envelope, &payload, [7; 32]).unwrap();
        assert!(matches!(recipient.open(author, &sealed), Some(Payload::Chunk(bytes))
                if bytes == b"plain words"));
        assert!(!cbor::encode(&sealed).windows(5).any(|window| window == b"plain"));

        assert!(MailKey::of(&key(3)).open(author, &sealed).is_none());
        assert!(recipient.open(key(3).id(), &sealed).is_none());
        let moved = Sealed { envelope: Envelope { slot: Digest::default(), ..envelope }, ..sealed };
        assert!(recipient.open(author, &moved).is_none());
    }
}
