//! Pairings and devices in words.

use crate::{
    devices::{Devices, Pairing},
    text::{self, Table},
};

/// The light squares around a QR code, by which a scanner finds it.
const MARGIN: usize = 2;

/// Draws two rows of squares on each line. The light squares are the ones drawn, which suits a dark terminal.
fn qr_code(rows: &[String]) -> String {
    let is_light = |x: usize, y: usize| {
        let square = || rows.get(y.checked_sub(MARGIN)?)?.as_bytes().get(x.checked_sub(MARGIN)?);
        square() != Some(&b'#')
    };
    let side = rows.len() + 2 * MARGIN;
    let mut drawing = String::new();
    for y in (0..side).step_by(2) {
        drawing.extend((0..side).map(|x| match (is_light(x, y), is_light(x, y + 1)) {
            (true, true) => '█',
            (true, false) => '▀',
            (false, true) => '▄',
            (false, false) => ' ',
        }));
        drawing.push('\n');
    }
    drawing
}

pub fn pairing(Pairing { url, code, expires, qr, listen }: &Pairing) -> String {
    let page = url.split('#').next().unwrap_or_default();
    format!(
        "{}\nScan this with the phone, or open {url}\n\
         Or open {page} there, and type the code {code}\n\
         It pairs one device, and ends {}. Your HTTPS proxy must pass requests on to {listen}.",
        qr_code(qr),
        text::relative(*expires)
    )
}

pub fn devices(Devices { devices, elsewhere, .. }: &Devices) -> String {
    let mut table = Table::new(["DEVICE", "NAME", "PERSON", "PAIRED", "LAST SEEN"]);
    for device in devices {
        let [paired, last_seen] = [device.paired, device.last_seen].map(text::relative);
        table.row([&device.id.short(), &device.name, &device.person, &paired, &last_seen]);
    }
    let more = |name| format!("{name} keeps its own: see `bedo devices --machine {name}`.");
    let own = table.or("No device is paired with this machine. `bedo phone` pairs one.");
    Vec::from_iter([own.trim_end().to_owned()].into_iter().chain(elsewhere.iter().map(more)))
        .join("\n")
}
