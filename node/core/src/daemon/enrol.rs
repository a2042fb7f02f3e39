//! `init` and `join`: giving a home its key, its settings and its first records.

use bedo_api::{
    Address, Code, Error, Result, Stamp,
    config::{self, Config, Home},
    listing,
    node::{Enrolment, Joining, Setup},
};
use bedo_proto::{
    Digest, FleetId, Nonce, Record, SecretKey,
    join_key::{JoinKey, spell_recovery_key},
    membership::{Founding, Person},
    rights::{Policy, Right, Rights, Role},
    wire::{Greeting, Refusal, Verdict},
};

use super::{SOCKETS, block_on, watchers};
use crate::{
    engine::{Engine, Tx},
    fleet::{Fleet, LEDGER, person_name, profile::publish_profile},
    node::Node,
    store::{Db, Readers},
};

/// Identifies the `init` that made this home, if it had an `--idem` key.
const FOUNDED_BY: &str = "founded by";

pub fn found(
    home: &Home,
    setup: &Setup,
    person: Option<&str>,
    idem: Option<&str>,
) -> Result<Enrolment> {
    let call = idem.map(|key| {
        Digest::derive("init", &[key.as_bytes(), &bedo_proto::cbor::encode(&(setup, person))])
    });
    if home.has_fleet() {
        let repeated =
            call.is_some() && Readers::new(home.store()).with(|db| db.meta(FOUNDED_BY))? == call;
        return if repeated {
            enrolled(home)
        } else {
            Err(already_in_fleet(home, Code::AlreadyInFleet, "a fleet"))
        };
    }
    let name = setup.name.clone().unwrap_or_else(bedo_sys::host::name);
    let person = person.map_or_else(|| Ok(name.to_string()), person_name)?;
    home.create()?;
    let _lock = home.lock()?;
    if home.has_fleet() {
        return Err(already_in_fleet(home, Code::AlreadyInFleet, "a fleet"));
    }
    check(home, setup)?;
    let (config, key) = (configure(home, setup)?, home.read_or_create_key()?);

    let recovery = SecretKey::from_seed(bedo_sys::random());
    let person = Person::of_machine(key.id(), person);
    let founding = key.signer(FleetId::default()).sign(&Founding {
        recovery: recovery.id(),
        name,
        person,
        at: bedo_sys::now(),
    })?;
    let enrolment = Db::create(&home.store(), |db| {
        Fleet::found(&db, &founding, bedo_sys::now())?;
        if let Some(call) = &call {
            db.set_meta(FOUNDED_BY, call)?;
        }
        write(db, home, &key, config, |_, _| Ok(()))
    })?;
    Ok(Enrolment { recovery_key: Some(spell_recovery_key(&recovery)), ..enrolment })
}

pub fn join(home: &Home, setup: &Setup, joining: Joining) -> Result<Enrolment> {
    let Joining { key, new_key, patience, waits, allow, consents } = joining;
    let key: JoinKey = key.parse().map_err(|cause| {
        let hint = "copy the whole key again, or make a new one with `bedo invite`";
        Error::new(Code::KeyInvalid, format!("that is not a join key: {cause}"), hint)
    })?;
    let mut name = setup.name.clone();
    if home.has_fleet() {
        let present = enrolled(home)?;
        if present.fleet != key.fleet {
            return Err(already_in_fleet(home, Code::WrongFleet, "another fleet than the key's"));
        }
        match (new_key, present.machine.removed) {
            (false, false)
                if narrowed(Config::load(home)?.rights, allow.as_ref())
                    != Config::load(home)?.rights =>
            {
                let hint = "narrow its rights with `bedo config set rights.owner RIGHT,...`, \
                    and the same for admin and member";
                return Err(Error::new(
                    Code::AlreadyInFleet,
                    "this machine has joined already, so --allow changed nothing",
                    hint,
                ));
            }
            (false, false) => return Ok(present),
            (false, true) => {
                return Err(explain(Refusal::Removed { proof: Vec::new() }, &key, setup));
            }
            (true, _) => name = name.or(Some(present.machine.name)),
        }
    }
    let mut intended = Config::load(home)?;
    intended.rights = narrowed(intended.rights, allow.as_ref());
    consents(&Vec::from_iter(
        Role::ALL.iter().rev().map(|role| format!("{role}: {}", powers(&intended, *role))),
    ))?;
    home.create()?;
    let _lock = home.lock()?;
    check(home, setup)?;
    // The limits are on disk before any machine can ask anything of this one.
    if allow.is_some() {
        keep_rights(home, &intended.rights)?;
    }
    let own = if home.has_fleet() {
        SecretKey::from_seed(bedo_sys::random())
    } else {
        home.read_or_create_key()?
    };

    let name = name.unwrap_or_else(bedo_sys::host::name);
    let greeting = Greeting::Join {
        fleet: key.fleet,
        secret: key.secret,
        name,
        may_rename: setup.name.is_none(),
    };
    let (sockets, mut was_offered) = (sockets(home, setup).unwrap_or_default(), false);
    let offer = |listening: Vec<String>| {
        was_offered = true;
        waits(&Vec::from_iter(setup.advertise.iter().map(ToString::to_string).chain(listening)));
    };
    let verdict =
        block_on(bedo_mesh::Newcomer::new(&own, &key, &greeting)?.ask(&sockets, patience.0, offer));
    let (ledger, profiles) = match verdict {
        Ok(Verdict::Joined { ledger, profiles }) => (ledger, profiles),
        Ok(Verdict::Refused(refusal)) => return Err(explain(refusal, &key, setup)),
        Ok(Verdict::Welcome { .. }) => return Err(explain(Refusal::Stranger, &key, setup)),
        Err(_) if key.expires <= bedo_sys::now() => {
            return Err(explain(Refusal::KeyExpired, &key, setup));
        }
        Err(error) => return Err(error),
    };
    let is_founding = |record: &&Record| record.id().0 == key.fleet.0;
    let founding = ledger
        .first()
        .filter(is_founding)
        .cloned()
        .ok_or_else(|| explain(Refusal::OtherFleet, &key, setup))?;

    let (config, returning) = (configure(home, setup)?, home.has_fleet());
    let take = move |node: &mut Node, tx: &mut Tx| {
        node.fleet.take_welcome(tx, &ledger, &profiles)?;
        node.fleet.own(tx.now)?;
        // Keep these ports, since the inviter may know no other address for this machine.
        if was_offered {
            tx.db.set_meta(SOCKETS, &sockets)?;
        }
        node.disown(tx)
    };
    if returning {
        let enrolment = write(super::rescue::open(home)?, home, &own, config, take)?;
        return home.write_key(&own).map(|()| enrolment);
    }
    Db::create(&home.store(), |db| {
        Fleet::found(&db, &founding, bedo_sys::now())?;
        write(db, home, &own, config, take)
    })
}

fn narrowed(policy: Policy, allow: Option<&Rights>) -> Policy {
    let Some(allow) = allow else { return policy };
    Policy {
        owner: &policy.owner & allow,
        admin: &policy.admin & allow,
        member: &policy.member & allow,
    }
}

fn keep_rights(home: &Home, policy: &Policy) -> Result<()> {
    let list = |rights: &Rights| Vec::from_iter(rights.iter().map(|it| it.as_str())).join(",");
    let [owner, admin, member] = [&policy.owner, &policy.admin, &policy.member].map(list);
    let changes = [("rights.owner", &owner), ("rights.admin", &admin), ("rights.member", &member)];
    config::set(home, &changes.map(|(key, rights)| (key, Some(rights.as_str())))).map(drop)
}

/// What a machine of `role` can do on this one, in words.
fn powers(config: &Config, role: Role) -> String {
    let rights = config.rights.rights(role);
    let holds = |right| rights.contains(&right);
    let can = match role {
        _ if holds(Right::Exec) => "run any command as this user",
        _ if holds(Right::Code) && holds(Right::Talk) => {
            "have this machine's Bedos run code that it sends, as this user"
        }
        _ if holds(Right::Forward) => "connect to every port on loopback, and ask for more by card",
        _ if holds(Right::Configure) => {
            "change this machine's settings and Bedos, and ask for more by card"
        }
        _ if holds(Right::Talk) => "give work to this machine's Bedos, and ask for more by card",
        Role::Guest => "do only what a grant allows",
        _ if rights.is_empty() => "only ask by card",
        _ => "use only these rights, and ask for more by card",
    };
    format!("can {can} [rights: {}]", listing(rights))
}

/// Finds what would stop the node from starting, before a join key is spent or a fleet is founded.
fn check(home: &Home, setup: &Setup) -> Result<()> {
    config::locked_tags()?;
    Config::load(home)?;
    if setup.no_start { Ok(()) } else { sockets(home, setup).map(drop) }
}

fn sockets(home: &Home, setup: &Setup) -> Result<Vec<std::net::SocketAddr>> {
    let stored = Config::load(home)?.listen;
    bedo_mesh::choose_sockets(if setup.listen.is_empty() { &stored } else { &setup.listen }, &[])
}

fn configure(home: &Home, setup: &Setup) -> Result<Config> {
    let addresses =
        |addresses: &[Address]| addresses.iter().map(Address::as_str).collect::<Vec<_>>().join(",");
    let tags = setup.tags.iter().map(|tag| tag.as_str()).collect::<Vec<_>>().join(",");
    let switch = |is_on: bool| if is_on { "true".to_owned() } else { String::new() };
    let lists = [
        ("tags", tags),
        ("listen", addresses(&setup.listen)),
        ("advertise", addresses(&setup.advertise)),
        ("keeper", switch(setup.keeper)),
        ("relay", switch(setup.relay)),
    ];
    let given = lists.iter().filter(|(_, list)| !list.is_empty());
    config::set(home, &given.map(|(key, list)| (*key, Some(list.as_str()))).collect::<Vec<_>>())
}

/// Runs one step on a node that is not started.
pub(super) fn write(
    db: Db,
    home: &Home,
    key: &SecretKey,
    config: Config,
    step: impl FnOnce(&mut Node, &mut Tx) -> Result<()> + Send + 'static,
) -> Result<Enrolment> {
    let node = Node::load(
        &db,
        home.clone(),
        key,
        Nonce(bedo_sys::random()),
        watchers::facts(&config, Vec::new())?,
    )?;
    Engine::new(db, node, config, bedo_sys::random(), bedo_sys::clocks::Clocks::read()).step(
        |node, tx| {
            step(node, tx)?;
            publish_profile(node, tx)?;
            tx.touch(LEDGER);
            Ok(describe(&node.fleet, tx.config))
        },
    )
}

fn enrolled(home: &Home) -> Result<Enrolment> {
    let (key, config) = (home.read_key()?, Config::load(home)?);
    Readers::new(home.store())
        .with(|db| Ok(describe(&Fleet::load(db, &key, Nonce::default())?, &config)))
}

fn describe(fleet: &Fleet, config: &Config) -> Enrolment {
    let now = bedo_sys::now();
    let line = |role: Role| {
        let others: Vec<_> = fleet
            .active(now)
            .filter(|m| m.role == role && m.id != fleet.me)
            .map(|m| &m.name)
            .collect();
        let who =
            if others.is_empty() { String::new() } else { format!(" (now {})", listing(others)) };
        format!("{role}{who}: {}", powers(config, role))
    };
    let mut machine = fleet.machine(fleet.me, now);
    machine.online = false;
    Enrolment {
        fleet: fleet.id(),
        machine,
        rights: Role::ALL.iter().rev().copied().map(line).collect(),
        recovery_key: None,
    }
}

fn already_in_fleet(home: &Home, code: Code, which: &str) -> Error {
    let message = format!("this machine is already in {which} (home: {})", home.path().display());
    Error::new(code, message, "start it with `bedo up`, or give a second fleet its own --home")
}

fn explain(refusal: Refusal, key: &JoinKey, setup: &Setup) -> Error {
    let again = "ask for a new one: `bedo invite` on a machine of the fleet";
    match refusal {
        Refusal::KeyUsedUp => Error::new(Code::KeyUsedUp, "the join key is used up", again),
        Refusal::KeyExpired => Error::new(
            Code::KeyExpired,
            format!("the join key expired at {}", Stamp(key.expires)),
            again,
        ),
        Refusal::KeyRevoked => Error::new(
            Code::KeyRevoked,
            "the join key was revoked, or its maker may no longer invite",
            again,
        ),
        Refusal::KeyUnknown | Refusal::Stranger => {
            Error::new(Code::KeyUnknown, "the inviting machine does not know this join key", again)
        }
        Refusal::OtherFleet => Error::new(
            Code::WrongFleet,
            "the join key is of another fleet than the machine at its address",
            again,
        ),
        Refusal::NameTaken => {
            let message =
                format!("the fleet already has a machine named `{}`", listing(&setup.name));
            Error::new(Code::NameTaken, message, "choose another --name; the key is not spent")
        }
        Refusal::Removed { .. } => {
            let hint = "come back under a new machine key: `bedo down && bedo join --new-key KEY`";
            Error::new(
                Code::Removed,
                "this machine was removed from the fleet, which is final for its key",
                hint,
            )
        }
    }
}
