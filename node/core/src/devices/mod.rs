//! Paired devices: the phones that act for this machine's person, within [`limits`].

pub mod limits;
pub mod listener;
pub mod pairing;

use std::time::Duration;

use bedo_api::{
    Code, Error, Result, Stamp,
    devices::{self as api, CheckCookie, DevicePass, Devices, ListDevices, RevokeDevice},
};
use bedo_proto::{DeviceId, Digest, Time};
use data_encoding::HEXLOWER;
use serde::{Deserialize, Serialize};

use crate::{
    access::Caller,
    engine::{Topic, Tx},
    fleet::Fleet,
    node::{
        Node, Runtime,
        operation::{Transact, register},
    },
    store::{Cbor, Db},
};

/// A device has been revoked.
const REVOKED: Topic = Topic("revoked devices");
/// A device's calls cost a write to the store at most this often.
const NOTED_EVERY: Duration = Duration::from_secs(300);

#[derive(Serialize, Deserialize)]
pub struct Device {
    pub id: DeviceId,
    name: String,
    cookie: Digest,
    proof: Digest,
    paired: Time,
    last_seen: Time,
}

fn hash(secret: &str) -> Digest {
    Digest::derive("device", &[secret.as_bytes()])
}

fn new_secret(tx: &mut Tx) -> String {
    HEXLOWER.encode(&tx.random::<24>())
}

impl Device {
    /// Stores a new device, and gives the pass by which it will be known.
    fn pair(tx: &mut Tx, name: String) -> Result<DevicePass> {
        let pass = DevicePass { cookie: new_secret(tx), proof: new_secret(tx) };
        let device = Self {
            id: DeviceId(tx.random()),
            name,
            cookie: hash(&pass.cookie),
            proof: hash(&pass.proof),
            paired: tx.now,
            last_seen: tx.now,
        };
        device.save(tx.db).map(|()| pass)
    }

    fn all(db: &Db) -> Result<Vec<Self>> {
        let mut all = db.values::<Self>("SELECT value FROM devices", &[])?;
        all.sort_by_key(|device| device.paired);
        Ok(all)
    }

    fn with_cookie(db: &Db, cookie: &str) -> Result<Option<Self>> {
        db.value("SELECT value FROM devices WHERE cookie = ?", &[&hash(cookie)])
    }

    pub fn holding(db: &Db, pass: &DevicePass) -> Result<Option<Self>> {
        Ok(Self::with_cookie(db, &pass.cookie)?.filter(|device| device.proof == hash(&pass.proof)))
    }

    fn save(&self, db: &Db) -> Result<()> {
        db.run("REPLACE INTO devices VALUES (?, ?, ?)", &[&self.id, &self.cookie, &Cbor(self)])
            .map(drop)
    }

    fn revoke(&self, tx: &mut Tx) -> Result<()> {
        tx.touch(REVOKED);
        tx.db.run("DELETE FROM devices WHERE id = ?", &[&self.id]).map(drop)
    }

    fn view(self, fleet: &Fleet) -> api::Device {
        api::Device {
            id: self.id,
            name: self.name,
            person: fleet.names().person(fleet.person_of(fleet.me)),
            machine: fleet.names().machine(fleet.me),
            paired: Stamp(self.paired),
            last_seen: Stamp(self.last_seen),
        }
    }
}

/// Notes that the device is calling, and resolves with the error that ends its call once it is revoked.
pub async fn attend(runtime: &Runtime, pass: DevicePass) -> Error {
    let seen = pass.clone();
    let note = move |_: &mut Node, tx: &mut Tx| match Device::holding(tx.db, &seen)? {
        Some(device) if tx.now.since(device.last_seen) >= NOTED_EVERY => {
            Device { last_seen: tx.now, ..device }.save(tx.db)
        }
        _ => Ok(()),
    };
    runtime.engine.post(note).await;
    let is_gone =
        move |_: &mut Node, tx: &mut Tx| Ok(Device::holding(tx.db, &pass)?.is_none().then_some(()));
    runtime.until([REVOKED.any()], None, is_gone).await.err().unwrap_or_else(Error::not_paired)
}

/// The names of the person's other machines that serve the page to phones.
fn served_elsewhere(fleet: &Fleet, now: Time) -> Vec<String> {
    let others = fleet.active(now).map(|member| member.id).filter(|id| *id != fleet.me);
    others
        .filter(|id| fleet.person_of(*id) == fleet.person_of(fleet.me))
        .filter(|id| fleet.profile(*id).is_some_and(|profile| profile.page.is_some()))
        .map(|id| fleet.names().machine(id))
        .collect()
}

/// For a store that is an earlier copy, which may have forgotten a revocation.
pub fn forget_all(db: &Db) -> Result<()> {
    db.run("DELETE FROM devices", &[]).map(drop)
}

register!(Transact for CheckCookie);
impl Transact for CheckCookie {
    fn run(self, _: &mut Node, tx: &mut Tx, _: &Caller) -> Result<bool> {
        Ok(Device::with_cookie(tx.db, &self.0)?.is_some())
    }
}

register!(Transact for ListDevices);
impl Transact for ListDevices {
    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Devices> {
        let devices =
            Device::all(tx.db)?.into_iter().map(|device| device.view(&node.fleet)).collect();
        let url = tx.config.web.url.as_ref().map(ToString::to_string);
        Ok(Devices { devices, url, elsewhere: served_elsewhere(&node.fleet, tx.now) })
    }
}

register!(Transact for RevokeDevice);
impl Transact for RevokeDevice {
    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<api::Device> {
        let wanted = self.0.trim().to_lowercase();
        let fits = |device: &Device| {
            device.name.to_lowercase() == wanted
                || (wanted.len() >= 4 && device.id.to_string().starts_with(&wanted))
        };
        let missing = || {
            let message = format!(
                "no device `{}` is paired with {}",
                self.0,
                node.fleet.names().machine(node.fleet.me)
            );
            Error::new(
                Code::NotFound,
                message,
                "`bedo devices` lists them; add --machine for another machine's",
            )
        };
        let label = |device: &Device| format!("{} ({})", device.id.short(), device.name);
        let device =
            bedo_api::only(&self.0, Device::all(tx.db)?.into_iter().filter(fits), label, missing)?;
        device.revoke(tx)?;
        Ok(device.view(&node.fleet))
    }
}
