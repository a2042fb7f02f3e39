//! Join keys. Only the machine that made a key redeems it, so its limit of uses is exact.

use std::collections::BTreeSet;

use bedo_api::{
    Code, Error, Period, Result, Stamp,
    fleet::{Invitation, NewInvite},
};
use bedo_proto::{
    InviteId, MachineId, Name, Nonce, Time,
    join_key::JoinKey,
    membership::{Admission, Person},
    rights::Role,
    wire::Refusal,
};
use serde::{Deserialize, Serialize};

use super::{Fleet, names::person_name};
use crate::{
    engine::Tx,
    store::{Cbor, Db, id_range},
};

#[derive(Serialize, Deserialize)]
struct Invite {
    id: InviteId,
    role: Role,
    person: Option<Person>,
    uses: u32,
    admitted: BTreeSet<MachineId>,
    expires: Time,
    member_for: Option<Period>,
    revoked: bool,
}

impl Invite {
    fn refusal(&self, now: Time) -> Option<Refusal> {
        if self.revoked {
            Some(Refusal::KeyRevoked)
        } else if self.admitted.len() >= self.uses as usize {
            Some(Refusal::KeyUsedUp)
        } else {
            (self.expires <= now).then_some(Refusal::KeyExpired)
        }
    }

    fn view(&self, now: Time) -> bedo_api::fleet::Invite {
        let state = match self.refusal(now) {
            None => "open",
            Some(Refusal::KeyUsedUp) => "used",
            Some(Refusal::KeyExpired) => "expired",
            Some(_) => "revoked",
        };
        bedo_api::fleet::Invite {
            id: self.id,
            role: self.role,
            person: self.person.as_ref().map(|person| person.name.clone()),
            uses: self.uses,
            used: self.admitted.len() as u32,
            expires: Stamp(self.expires),
            member_for: self.member_for,
            state: state.to_owned(),
        }
    }

    fn update(&self, db: &Db) -> Result<()> {
        db.run("UPDATE invites SET invite = ? WHERE id = ?", &[&Cbor(self), &self.id]).map(drop)
    }
}

pub fn create(tx: &mut Tx, fleet: &Fleet, terms: NewInvite) -> Result<Invitation> {
    let own = fleet.own(tx.now)?;
    let forbidden = |what: String| {
        let message = format!("this machine's role is {}, so it cannot invite {what}", own.role);
        Error::new(Code::Forbidden, message, "make the key on a machine with a higher role")
    };
    let highest = own.role.next_lower().ok_or_else(|| forbidden("anyone".to_owned()))?;
    let role = terms.role.unwrap_or(if terms.mine { highest } else { Role::Member });
    if role > highest {
        return Err(forbidden(format!("anyone above {highest} (`--role {highest}`)")));
    }
    let person = match terms.person.as_deref().map(person_name).transpose()? {
        None => terms.mine.then(|| own.person.clone()),
        Some(name) => Some(match fleet.find_person(&name, tx.now) {
            Ok(person) if person.name.to_lowercase() == name.to_lowercase() => person.clone(),
            Err(error) if error.code == Code::Ambiguous => return Err(error),
            _ => Person::named_by(fleet.me, name),
        }),
    };
    if let Some(person) = &person
        && own.role < Role::Admin
        && ![own.person.id, Person::named_by(fleet.me, person.name.clone()).id].contains(&person.id)
    {
        return Err(forbidden(format!("a machine as {}'s", person.name)));
    }
    let key = JoinKey {
        fleet: fleet.id(),
        inviter: fleet.me,
        addresses: fleet.profile(fleet.me).map(|own| own.addresses.clone()).unwrap_or_default(),
        helpers: fleet.helpers(tx.now),
        secret: Nonce(tx.random()),
        expires: tx.now + terms.expires.0,
    };
    let invite = Invite {
        id: key.invite(),
        role,
        person,
        uses: terms.uses,
        admitted: BTreeSet::new(),
        expires: key.expires,
        member_for: terms.member_for,
        revoked: false,
    };
    let fingerprint = JoinKey::fingerprint(key.secret);
    tx.db
        .run("INSERT INTO invites VALUES (?, ?, ?)", &[&invite.id, &fingerprint, &Cbor(&invite)])?;
    let known_person = invite
        .person
        .as_ref()
        .is_some_and(|person| fleet.members().all().any(|member| member.person.id == person.id));
    Ok(Invitation { key: key.to_string(), known_person, invite: invite.view(tx.now) })
}

pub fn list(tx: &Tx) -> Result<Vec<bedo_api::fleet::Invite>> {
    let invites = tx.db.values::<Invite>("SELECT invite FROM invites ORDER BY rowid", &[])?;
    Ok(invites.iter().map(|invite| invite.view(tx.now)).collect())
}

pub fn revoke(tx: &Tx, id: &str) -> Result<bedo_api::fleet::Invite> {
    let (low, high) = id_range(id).unwrap_or_default();
    let found = tx
        .db
        .values::<Invite>("SELECT invite FROM invites WHERE id BETWEEN ? AND ?", &[&low, &high])?;
    let mut invite = bedo_api::only(
        id,
        found,
        |invite| invite.id.to_string(),
        || {
            Error::new(
                Code::NotFound,
                format!("this machine made no invite `{id}`"),
                "see `bedo invite list`",
            )
        },
    )?;
    invite.revoked = true;
    invite.update(tx.db)?;
    Ok(invite.view(tx.now))
}

pub fn forget_all(db: &Db) -> Result<()> {
    db.run("DELETE FROM invites", &[]).map(drop)
}

/// Admits `peer`, or says why not. A refusal spends no use, and neither does a repeat.
pub(super) fn redeem(
    tx: &mut Tx,
    fleet: &mut Fleet,
    peer: MachineId,
    secret: Nonce,
    wanted: Name,
    may_rename: bool,
) -> Result<Result<(), Refusal>> {
    let sql = "SELECT invite FROM invites WHERE fingerprint = ?";
    let Some(mut invite) = tx.db.value::<Invite>(sql, &[&JoinKey::fingerprint(secret)])? else {
        return Ok(Err(Refusal::KeyUnknown));
    };
    if let Some(member) = fleet.members.get(peer) {
        return Ok(if member.is_active(tx.now) { Ok(()) } else { Err(fleet.refusal_of(peer)) });
    }
    let may_admit = fleet.own(tx.now).is_ok_and(|own| own.role > invite.role);
    if let Some(refusal) = invite.refusal(tx.now).or((!may_admit).then_some(Refusal::KeyRevoked)) {
        return Ok(Err(refusal));
    }
    let numbered =
        || std::iter::once(wanted.to_string()).chain((2..1000).map(|n| format!("{wanted}-{n}")));
    let mut names = numbered()
        .take(if may_rename { usize::MAX } else { 1 })
        .filter_map(|name| name.parse().ok());
    let Some(name) = names.find(|name| fleet.active(tx.now).all(|member| member.name != *name))
    else {
        return Ok(Err(Refusal::NameTaken));
    };
    // The machine's name becomes its person's name, unless an existing person has that name: the
    // newcomer must not get what is addressed to them.
    let is_free =
        |label: &String| fleet.active(tx.now).all(|m| m.person.name.to_lowercase() != *label);
    let label = Some(name.to_string())
        .filter(is_free)
        .unwrap_or_else(|| format!("{name}-{}", peer.short()));
    let admission = Admission {
        machine: peer,
        name,
        person: invite.person.clone().unwrap_or_else(|| Person::of_machine(peer, label)),
        role: invite.role,
        at: tx.now,
        until: invite.member_for.map(|period| tx.now + period.0),
    };
    invite.admitted.insert(peer);
    invite.update(tx.db)?;
    fleet.publish(tx, &admission)?;
    Ok(Ok(()))
}
