//! `phone`, `devices` and `device revoke`.

use bedo_api::{
    Result, describe,
    devices::{ListDevices, OfferPairing, RevokeDevice},
};

use crate::session::{Session, Status};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Pair a phone with the page, by a QR code, a link or a typed code
    Phone(OfferPairing),
    /// List the paired phones
    Devices,
    /// Revoke a paired phone
    #[command(subcommand)]
    Device(Action),
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// End its pairing and its open connections
    Revoke {
        /// Its id or its name
        id: String,
    },
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        match self {
            Command::Phone(offer) => session.ask(&offer, describe::pairing),
            Command::Devices => session.ask(&ListDevices, describe::devices),
            Command::Device(Action::Revoke { id }) => session.order(&RevokeDevice(id), |device| {
                format!("{} is revoked, and its connections have ended.", device.name)
            }),
        }
    }
}
