//! The fleet as this machine knows it: who is a member, what each says of itself, who is online.

mod admin;
mod board;
pub mod effects;
pub mod follow_ups;
mod gate;
pub mod invites;
mod ledger;
pub mod links;
mod names;
pub mod ops;
mod presence;
pub mod profile;
mod rate_limit;
mod reports;
mod routes;
mod sightings;

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bedo_api::{Code, Error, Result};
use bedo_proto::{
    Body, Digest, FleetId, MachineId, Nonce, PersonId, Record, SecretKey, Signer, Time, cbor,
    ledger::Ledger,
    membership::{Member, Membership},
    rights::Role,
    sealed::{MailKey, Mailbox},
    wire::{FleetFrame, Frame, Refusal},
};

use crate::{
    engine::{Moment, Topic, Tx},
    store::Db,
};

pub use board::{EVENT, routine};
pub use names::{Names, person_name};
pub use rate_limit::RateLimit;
pub use routes::{SMALL, is_public};

/// The ledger has grown, so members, roles or grants may have changed.
pub const LEDGER: Topic = Topic("ledger");
/// A link, a route or a machine's profile has changed.
pub const PRESENCE: Topic = Topic("presence");
/// A machine has come or gone. This is much rarer than [`PRESENCE`], and always comes with it.
pub const LINKS: Topic = Topic("links");
/// Something has changed that this machine's own profile shows.
pub const PROFILE: Topic = Topic("profile");

const LIFE: &str = "life";

pub struct Fleet {
    pub me: MachineId,
    /// A random value that identifies this run of the node.
    pub start: Nonce,
    /// Identifies the store's history. It changes only when the store goes back to an earlier copy.
    life: Nonce,
    signer: Signer,
    pub mail_key: MailKey,
    ledger: Ledger,
    members: Arc<Membership>,
    names: Arc<Names>,
    profiles: BTreeMap<MachineId, presence::Heard>,
    /// The digest of `profiles` at one moment. A round of repair needs it for each link.
    profiles_digest: Cell<Option<(Time, Digest)>>,
    profile_rate: RateLimit,
    sightings: BTreeMap<MachineId, Time>,
    links: reports::Links,
    /// When the latest link to each machine came up.
    linked_since: BTreeMap<MachineId, Moment>,
    /// Why each machine that refuses this one does so.
    refusals: BTreeMap<MachineId, Refusal>,
    twin: presence::Twin,
    /// When each peer last told this machine that it is over the peer's rate limit.
    pub slowed: BTreeMap<MachineId, Time>,
    /// What watchers and the mesh were last told.
    announced: BTreeMap<MachineId, board::Announced>,
    planned: Option<ledger::Planned>,
    routing: routes::Routing,
}

impl Fleet {
    pub fn load(db: &Db, key: &SecretKey, start: Nonce) -> Result<Self> {
        let ledger = ledger::read(db)?;
        let mut fleet = Self {
            me: key.id(),
            start,
            life: db.meta(LIFE)?.unwrap_or_default(),
            mail_key: MailKey::of(key),
            signer: key.signer(ledger.fleet()),
            ledger,
            members: Arc::default(),
            names: Arc::default(),
            profiles: BTreeMap::new(),
            profiles_digest: Cell::new(None),
            profile_rate: RateLimit::default(),
            sightings: BTreeMap::new(),
            links: reports::Links::default(),
            linked_since: BTreeMap::new(),
            refusals: BTreeMap::new(),
            twin: presence::Twin::default(),
            slowed: BTreeMap::new(),
            announced: BTreeMap::new(),
            planned: None,
            routing: routes::Routing::default(),
        };
        fleet.recompute();
        fleet.read_presence(db)?;
        Ok(fleet)
    }

    /// Writes the first record of a new store.
    pub fn found(db: &Db, founding: &Record, now: Time) -> Result<()> {
        ledger::write(db, founding, now)
    }

    pub fn reload(&mut self, db: &Db) -> Result<()> {
        self.ledger = ledger::read(db)?;
        self.recompute();
        self.announced = BTreeMap::new();
        self.planned = None;
        self.routing.told = None;
        self.life = db.meta(LIFE)?.unwrap_or_default();
        self.read_presence(db)
    }

    fn recompute(&mut self) {
        self.profiles_digest.set(None);
        self.members = Arc::new(Membership::of(&self.ledger));
        self.names = Arc::new(Names::of(&self.ledger, &self.members));
    }

    pub fn id(&self) -> FleetId {
        self.ledger.fleet()
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub fn members(&self) -> &Arc<Membership> {
        &self.members
    }

    pub fn names(&self) -> &Arc<Names> {
        &self.names
    }

    pub fn active(&self, now: Time) -> impl Iterator<Item = &Member> {
        self.members.all().filter(move |member| member.is_active(now))
    }

    pub fn is_active(&self, machine: MachineId, now: Time) -> bool {
        self.members.active(machine, now).is_some()
    }

    /// A machine that is not known counts as a guest.
    pub fn is_guest(&self, machine: MachineId) -> bool {
        self.members.get(machine).is_none_or(|member| member.role == Role::Guest)
    }

    pub fn person_of(&self, machine: MachineId) -> PersonId {
        self.names.person_of(machine)
    }

    /// This machine, if it is still in the fleet.
    pub fn own(&self, now: Time) -> Result<&Member> {
        self.members.active(self.me, now).ok_or_else(|| {
            let cause = match self.members.get(self.me) {
                None => "the machine that admitted it was removed".to_owned(),
                Some(Member { removed: None, .. }) => "its membership has run out".to_owned(),
                Some(Member { removed: Some(removed), .. }) => {
                    let reason = removed
                        .reason
                        .as_ref()
                        .map(|reason| format!(" ({reason})"))
                        .unwrap_or_default();
                    match removed.by {
                        by if by == self.me => "it left".to_owned(),
                        by if by == self.ledger.recovery_key() => {
                            "the recovery key named a new owner".to_owned()
                        }
                        by => format!("{} removed it{reason}", self.names.machine(by)),
                    }
                }
            };
            let hint = "its threads can still be read here; to come back, get a new key and run \
                        `bedo down && bedo join --new-key KEY`";
            Error::new(
                Code::Removed,
                format!("this machine is no longer in the fleet: {cause}"),
                hint,
            )
        })
    }

    pub fn mailbox(&self) -> Mailbox {
        self.mail_key.mailbox(Nonce::derive("life", &[&self.me.0, &self.life.0]))
    }

    /// Invalidates the requests that keepers hold for this machine. A store that went back to an
    /// earlier copy may have forgotten that it ran them.
    pub fn begin_new_life(&mut self, tx: &mut Tx) -> Result<()> {
        self.life = Nonce(tx.random());
        tx.db.set_meta(LIFE, &self.life)
    }

    /// Whether `nonce` names this run of the node or the store's current life. Only then is this
    /// machine sure to remember having run a request that carries it.
    pub fn vouches_for(&self, nonce: Nonce) -> bool {
        nonce == self.start || nonce == self.mailbox().life
    }

    pub fn sign(&self, body: &impl Body) -> Result<Record> {
        Ok(self.signer.sign(body)?)
    }

    /// The other machines that a frame can reach now.
    pub fn linked(&self) -> impl Iterator<Item = MachineId> {
        self.links.all().map(|(peer, _)| *peer)
    }

    pub fn reaches(&self, machine: MachineId) -> bool {
        machine == self.me || self.links.has(machine)
    }

    /// The linked machines that will not hear from `source` directly.
    pub fn beyond(&self, source: MachineId) -> impl Iterator<Item = MachineId> {
        let its_links = self.links.of(source);
        self.linked().filter(move |peer| {
            *peer != source && its_links.is_none_or(|links| !links.contains(peer))
        })
    }

    /// Sends a frame if there is a link, and otherwise drops it. A caller that needs delivery
    /// retries.
    pub fn send(&self, tx: &mut Tx, to: MachineId, frame: Frame) {
        if to == self.me {
            tx.loop_back(frame);
        } else if self.links.has(to) {
            tx.effect(effects::SendFrame { to, frame });
        }
    }

    /// One digest of the ledger, the profiles, the shared `threads` and the links of machine `of`.
    /// If two machines compute the same, a round of repair between them has nothing to send.
    pub fn summary(&self, of: MachineId, threads: Digest, now: Time) -> Nonce {
        let links = match self.links.of(of) {
            Some(links) => cbor::encode(links),
            None => cbor::encode(&BTreeSet::from_iter(self.linked())),
        };
        let parts = [self.ledger.digest(), self.profiles_digest(now), threads];
        Nonce::derive("summary", &[&cbor::encode(&parts), &links])
    }

    pub fn send_digests(&self, tx: &mut Tx, peer: MachineId) {
        let digests = FleetFrame::Digests {
            ledger: self.ledger.digest(),
            profiles: self.profiles_digest(tx.now),
        };
        self.send(tx, peer, Frame::Fleet(FleetFrame::Links(self.linked().collect())));
        self.send(tx, peer, Frame::Fleet(digests));
        self.send_sightings(tx, peer);
    }

    pub fn receive(&mut self, tx: &mut Tx, peer: MachineId, frame: FleetFrame) -> Result<()> {
        match frame {
            FleetFrame::Digests { ledger, profiles } => {
                if ledger != self.ledger.digest() {
                    let ids = self.ledger.records().map(Record::id).collect();
                    self.send(tx, peer, Frame::Fleet(FleetFrame::LedgerIds(ids)));
                }
                if profiles != self.profiles_digest(tx.now) {
                    self.send_versions(tx, peer);
                }
            }
            FleetFrame::Links(links) => self.hear_links(tx, peer, links)?,
            FleetFrame::Sightings(ages) => self.hear_sightings(tx, peer, ages)?,
            FleetFrame::LedgerIds(held) => self.send_missing(tx, peer, &held),
            FleetFrame::Ledger(records) => self.add_records(tx, &records, peer)?,
            FleetFrame::Versions(held) => self.send_newer(tx, peer, &held),
            FleetFrame::Profile(record) => self.hear_profile(tx, &record, peer)?,
        }
        Ok(())
    }
}
