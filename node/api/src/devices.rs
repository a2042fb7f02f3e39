//! Phones: pairing one with this machine, and revoking it.

use std::{fmt, net::SocketAddr};

use bedo_proto::DeviceId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Period, Stamp, operations};

operations! {
    OfferPairing: "phone", Approver => Pairing;
    PairDevice: "device.pair", Approver => DevicePass;
    CheckCookie: "device.check", Approver => bool;
    ListDevices: "devices", Operator => Devices;
    RevokeDevice: "device.revoke", Operator => Device;
}

/// The path of the page on which a device enters its code.
pub const PAIRING_PATH: &str = "/pair";

/// Makes a link and a code with which one device can pair.
#[derive(Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(default)]
pub struct OfferPairing {
    /// What `bedo devices` calls it [default: the kind of phone]
    #[arg(long)]
    pub name: Option<String>,
    /// Let the code work for less than five minutes
    #[arg(long, value_name = "DURATION")]
    pub expires: Option<Period>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Pairing {
    pub url: String,
    /// It can be typed in place of opening `url`.
    pub code: String,
    pub expires: Stamp,
    /// `url` as a QR code, row by row, with `#` for a dark square and a space for a light one.
    pub qr: Vec<String>,
    /// The address to which the HTTPS proxy must pass the requests.
    pub listen: SocketAddr,
}

/// Exchanges a pairing's code, or the secret of its link, for a pass. The page's server calls this.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PairDevice {
    pub code: String,
    /// What the device calls itself.
    pub name: String,
    /// The cookie of its earlier pairing, which this one ends.
    #[serde(default)]
    pub replaces: Option<String>,
}

/// The two secrets by which a device is known. The node stores only their hashes.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct DevicePass {
    pub cookie: String,
    pub proof: String,
}

impl fmt::Debug for DevicePass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DevicePass").finish_non_exhaustive()
    }
}

/// Whether this is the cookie of a paired device, which is enough to load the page's files.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CheckCookie(pub String);

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListDevices;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Devices {
    pub devices: Vec<Device>,
    /// The setting `web.url`.
    pub url: Option<String>,
    /// The person's other machines that have `web.url`. Each keeps its own devices.
    #[serde(default)]
    pub elsewhere: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Device {
    pub id: DeviceId,
    pub name: String,
    pub person: String,
    /// The machine with which it is paired.
    pub machine: String,
    pub paired: Stamp,
    /// When it last called the node, to within five minutes.
    pub last_seen: Stamp,
}

/// Ends the pairing of the device with this id or name, and its open calls.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RevokeDevice(pub String);
