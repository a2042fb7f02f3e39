//! The one encoding of records, frames and stored values.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// Far deeper than any type here, and far shallower than the stack.
const MAX_NESTING: usize = 32;
/// Most values fit in this many bytes, and so are not moved while they are written.
const USUAL_SIZE: usize = 512;

#[derive(Debug, thiserror::Error)]
#[error("malformed CBOR: {0}")]
pub struct Malformed(String);

pub fn encode<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(USUAL_SIZE);
    append(value, &mut bytes);
    bytes
}

/// The value as a stream carries it, after its length in four bytes.
pub fn with_length<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(USUAL_SIZE);
    bytes.extend([0; 4]);
    append(value, &mut bytes);
    let len = u32::try_from(bytes.len() - 4).unwrap_or(u32::MAX);
    bytes[..4].copy_from_slice(&len.to_be_bytes());
    bytes
}

pub fn append<T: Serialize + ?Sized>(value: &T, bytes: &mut Vec<u8>) {
    ciborium::into_writer(value, bytes).expect("plain data encodes into memory");
}

pub fn decode<T: DeserializeOwned>(mut bytes: &[u8]) -> Result<T, Malformed> {
    let value = ciborium::de::from_reader_with_recursion_limit(&mut bytes, MAX_NESTING)
        .map_err(|error| Malformed(error.to_string()))?;
    match bytes.len() {
        0 => Ok(value),
        extra => Err(Malformed(format!("{extra} bytes after the end"))),
    }
}

/// A value that travels as a byte string of its own, so that a machine which cannot read it (it
/// comes from a newer version) can still read what surrounds it, and pass it on unchanged.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent, bound = "")]
pub struct Nested<T> {
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
    #[serde(skip)]
    of: std::marker::PhantomData<T>,
}

impl<T: Serialize + DeserializeOwned> Nested<T> {
    pub fn new(value: &T) -> Self {
        Self::from_bytes(encode(value))
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        Self { bytes, of: std::marker::PhantomData }
    }

    pub fn read(&self) -> Result<T, Malformed> {
        decode(&self.bytes)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}
