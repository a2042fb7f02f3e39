//! The links and codes with which a device pairs. They are only in memory, so a restart ends them.

use std::{sync::Arc, time::Duration};

use bedo_api::{
    Code, Error, Result, Stamp,
    devices::{DevicePass, OfferPairing, PAIRING_PATH, PairDevice, Pairing},
};
use bedo_proto::{Digest, Time, shorten};
use qrcode::{EcLevel, QrCode};

use super::{Device, hash, listener, new_secret};
use crate::{
    access::Caller,
    agents::short_line,
    engine::Tx,
    node::{
        Node, Runtime,
        operation::{Items, Wait, register},
    },
    tasks::record,
};

const LASTS: Duration = Duration::from_secs(300);
/// A code has 40 bits, so all of these guesses together hit it less than once in 10^11 pairings.
const MAX_WRONG_GUESSES: u8 = 5;
/// A new offer beyond this many replaces the oldest.
const MAX_OFFERS: usize = 4;
const MAX_DEVICES: usize = 32;
const MAX_NAME: usize = 64;
/// Crockford's alphabet, which has no letters that look like a digit.
const ALPHABET: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";

#[derive(Default)]
pub struct Offers(Vec<Offer>);

struct Offer {
    link: Digest,
    code: Digest,
    made: Time,
    expires: Time,
    wrong_guesses: u8,
    name: Option<String>,
}

/// A code as it is compared: in capitals, without separators, and with the letters that people take for digits.
fn normalised(typed: &str) -> String {
    let signs = typed.chars().filter(char::is_ascii_alphanumeric).map(|sign| {
        match sign.to_ascii_uppercase() {
            'O' => '0',
            'I' | 'L' => '1',
            other => other,
        }
    });
    signs.collect()
}

impl Offers {
    /// Uses up the offer that `secret` belongs to. Wrong guesses end only the short codes: a link cannot be guessed,
    /// and so a stranger cannot keep the person from pairing.
    fn redeem(&mut self, secret: &str, now: Time) -> Option<Offer> {
        // A clock that has been set back must not lengthen an offer.
        self.0.retain(|offer| (offer.made..offer.expires).contains(&now));
        let (link, code) = (hash(secret), hash(&normalised(secret)));
        let fits = |offer: &Offer| {
            offer.link == link || (offer.code == code && offer.wrong_guesses < MAX_WRONG_GUESSES)
        };
        if let Some(at) = self.0.iter().position(fits) {
            return Some(self.0.remove(at));
        }
        for offer in &mut self.0 {
            offer.wrong_guesses = offer.wrong_guesses.saturating_add(1);
        }
        None
    }
}

fn qr_rows(url: &str) -> Result<Vec<String>> {
    let code = QrCode::with_error_correction_level(url, EcLevel::L).map_err(Error::internal)?;
    let squares = code.to_colors();
    Ok(squares
        .chunks(code.width())
        .map(|row| row.iter().map(|square| square.select('#', ' ')).collect())
        .collect())
}

fn require_room(tx: &Tx) -> Result<()> {
    if Device::all(tx.db)?.len() < MAX_DEVICES {
        return Ok(());
    }
    let message = format!("{MAX_DEVICES} devices are paired with this machine already");
    Err(Error::new(Code::LimitReached, message, "end one with `bedo device revoke ID`"))
}

register!(Wait for OfferPairing);
impl Wait for OfferPairing {
    async fn run(self, runtime: Arc<Runtime>, _: Caller, _: Items<()>) -> Result<Pairing> {
        let lasts = self.expires.map_or(LASTS, |period| period.0);
        if lasts > LASTS {
            return Err(Error::invalid(
                "a code works for at most five minutes",
                "leave out --expires",
            ));
        }
        let name = short_line("name", &self.name.unwrap_or_default(), MAX_NAME)?;
        let (origin, listen) = listener::require(&runtime).await?;
        let offer = move |node: &mut Node, tx: &mut Tx| {
            require_room(tx)?;
            let link = new_secret(tx);
            let code = String::from_iter(
                tx.random::<8>().map(|byte| char::from(ALPHABET[usize::from(byte % 32)])),
            );
            let expires = tx.now + lasts;
            let offers = &mut node.pairing_offers.0;
            offers.drain(..offers.len().saturating_sub(MAX_OFFERS - 1));
            offers.push(Offer {
                link: hash(&link),
                code: hash(&code),
                made: tx.now,
                expires,
                wrong_guesses: 0,
                name,
            });
            // A browser sends no server the part after `#`, so neither a proxy's log nor a link preview sees it.
            let url = format!("{origin}{PAIRING_PATH}#{link}");
            let code = format!("{}-{}", &code[..4], &code[4..]);
            Ok(Pairing { qr: qr_rows(&url)?, url, code, expires: Stamp(expires), listen })
        };
        runtime.engine.run(offer).await
    }
}

// It is no `Transact`, whose output can be stored for `--idem`.
register!(Wait for PairDevice);
impl Wait for PairDevice {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, _: Items<()>) -> Result<DevicePass> {
        let pair = move |node: &mut Node, tx: &mut Tx| {
            let offer = node.pairing_offers.redeem(self.code.trim(), tx.now).ok_or_else(|| {
                let message = "this code is wrong, used up or too old";
                let hint = format!(
                    "run `bedo phone` for a new one; a code also ends after {MAX_WRONG_GUESSES} wrong tries"
                );
                Error::new(Code::Forbidden, message, hint)
            })?;
            if let Some(earlier) = Device::with_cookie(tx.db, &self.replaces.unwrap_or_default())? {
                earlier.revoke(tx)?;
            }
            require_room(tx)?;
            let own_name = short_line("name", &shorten(&self.name, MAX_NAME), usize::MAX)?;
            let name = offer.name.or(own_name).unwrap_or_else(|| "phone".to_owned());
            record(
                tx,
                &node.fleet,
                caller.cause().clone(),
                &format!("pair the device {name}"),
                None,
            )?;
            Device::pair(tx, name)
        };
        runtime.engine.run(pair).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Time = Time(1_000_000);

    fn offers() -> Offers {
        let (link, code) = (hash("link"), hash("AB01CDEF"));
        Offers(vec![Offer {
            link,
            code,
            made: START,
            expires: START + LASTS,
            wrong_guesses: 0,
            name: None,
        }])
    }

    #[test]
    fn an_offer_works_once_and_only_within_its_time() {
        for late in [START + LASTS, START - LASTS] {
            assert!(offers().redeem("link", late).is_none());
        }
        let mut offers = offers();
        assert!(offers.redeem(" abol-cdef", START).is_some());
        assert!(offers.redeem("link", START).is_none());
    }

    #[test]
    fn wrong_guesses_end_the_code_and_not_the_link() {
        let after = |guesses: u8| {
            let mut offers = offers();
            (0..guesses).for_each(|_| assert!(offers.redeem("WRONG", START).is_none()));
            offers
        };
        assert!(after(MAX_WRONG_GUESSES - 1).redeem("AB01-CDEF", START).is_some());
        assert!(after(MAX_WRONG_GUESSES).redeem("AB01-CDEF", START).is_none());
        assert!(after(u8::MAX).redeem("link", START).is_some());
    }
}
