//! `phone`, `devices` and `device revoke`.

use bedo_api::{
    Operation, Result, describe,
    devices::{ListDevices, OfferPairing, RevokeDevice},
    web::CallOn,
};

use crate::session::{Session, Status};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Pair a phone with the page, by a QR code, a link or a typed code
    Phone {
        #[command(flatten)]
        offer: OfferPairing,
        #[command(flatten)]
        host: Host,
    },
    /// List the paired phones
    Devices(Host),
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
        #[command(flatten)]
        host: Host,
    },
}

#[derive(clap::Args)]
pub struct Host {
    /// The machine that serves the phone's page; it needs `exec` there by role, with no sandbox
    #[arg(long, value_name = "NAME")]
    machine: Option<String>,
}

impl Host {
    fn ask<O: Operation>(
        self,
        session: &mut Session,
        op: &O,
        render: impl FnOnce(&O::Output) -> String,
    ) -> Result<Status> {
        let Some(machine) = self.machine else { return session.order(op, render) };
        let (args, idem) = (serde_json::to_value(op)?, session.idem.clone());
        let output = session.call(&CallOn { machine, op: O::NAME.to_owned(), args, idem })?;
        session.show(serde_json::from_value(output)?, render)
    }
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        match self {
            Command::Phone { offer, host } => host.ask(session, &offer, describe::pairing),
            Command::Devices(host) => host.ask(session, &ListDevices, describe::devices),
            Command::Device(Action::Revoke { id, host }) => {
                host.ask(session, &RevokeDevice(id), |device| {
                    format!("{} is revoked, and its connections have ended.", device.name)
                })
            }
        }
    }
}
