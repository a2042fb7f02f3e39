//! `--idem` keys, which make a repeated call return the output of the first.

use bedo_api::{Code, Error, Result};
use bedo_proto::{Digest, Name, Time};
use serde_json::Value;

use crate::{
    engine::Tx,
    store::{Cbor, Db},
};

const MAX_KEY: usize = 512;

pub struct Key {
    text: String,
    /// Identifies the call, so that a key which is used again for other work is noticed.
    call: Digest,
}

impl Key {
    pub fn new(text: String, operation: &str, bedo: Option<&Name>, args: Value) -> Result<Self> {
        if text.is_empty() || text.len() > MAX_KEY {
            let message = format!("an --idem key has 1 to {MAX_KEY} bytes");
            return Err(Error::invalid(message, "a UUID makes a good one"));
        }
        let call = Digest::derive("call", &[&serde_json::to_vec(&(operation, bedo, args))?]);
        Ok(Self { text, call })
    }

    pub fn earlier_output(&self, db: &Db) -> Result<Option<Value>> {
        let sql = "SELECT call, output FROM idem WHERE key = ?";
        match db.one::<(Digest, Cbor<String>)>(sql, &[&self.text])? {
            None => Ok(None),
            Some((call, Cbor(output))) if call == self.call => {
                Ok(Some(serde_json::from_str(&output)?))
            }
            Some(_) => Err(Error::new(
                Code::IdemConflict,
                format!("the --idem key `{}` was used for a different request", self.text),
                "nothing was done; use a new key for new work",
            )),
        }
    }

    /// `tx` must be the transaction that did the work, so that both are stored or neither is.
    pub fn remember(&self, tx: &Tx, output: &Value) -> Result<()> {
        let sql = "INSERT INTO idem VALUES (?, ?, ?, ?)";
        tx.db.run(sql, &[&self.text, &self.call, &Cbor(output.to_string()), &tx.now]).map(drop)
    }
}

pub fn forget_before(db: &Db, moment: Time) -> Result<()> {
    db.run("DELETE FROM idem WHERE at < ?", &[&moment]).map(drop)
}
