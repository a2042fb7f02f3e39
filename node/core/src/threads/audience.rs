//! Which machines a thread goes to, and how much of it. Every change that leaves passes through
//! here.

use std::collections::{BTreeMap, BTreeSet};

use bedo_api::Result;
use bedo_crdt::Party;
use bedo_proto::{
    MachineId, PersonId, RecordId, ThreadId, Time, membership::Membership, rights::Role,
};

use super::Thread;
use crate::{
    engine::Tx,
    fleet::Fleet,
    store::{Cbor, Db},
};

/// Whether `machine` is in the thread now, or may read it because it is a desk.
pub fn includes(fleet: &Fleet, thread: &Thread, machine: MachineId, now: Time) -> bool {
    includes_among(fleet.members(), thread, machine, now)
}

/// As [`includes`], for code that runs off the engine and so has no [`Fleet`].
pub fn includes_among(
    members: &Membership,
    thread: &Thread,
    machine: MachineId,
    now: Time,
) -> bool {
    members.active(machine, now).is_some_and(|member| {
        thread.participants.reaches(machine, member.person.id)
            || (thread.is_desk() && member.role >= Role::Member)
    })
}

/// The number of the last change that `machine` may have. A removed participant gets the changes
/// that arrived here up to its removal, so that it learns of the removal, and no later ones.
pub fn limit(tx: &Tx, fleet: &Fleet, thread: &Thread, machine: MachineId) -> Result<i64> {
    if includes(fleet, thread, machine, tx.now) {
        return Ok(thread.count);
    }
    let sql = "SELECT max(until) FROM audience WHERE thread = ? AND holder IN (?, ?)";
    tx.db.number(sql, &[&thread.id, &machine, &fleet.person_of(machine)])
}

/// The linked machines that follow the thread and may have change `number`.
pub fn linked(tx: &Tx, fleet: &Fleet, thread: &Thread, number: i64) -> Result<Vec<MachineId>> {
    let sql = "SELECT holder FROM audience WHERE thread = ? AND (until IS NULL OR until >= ?)";
    let holders: BTreeSet<Vec<u8>> = tx.db.all(sql, &[&thread.id, &number])?.into_iter().collect();
    let follows = |peer: &MachineId| {
        holders.contains(&peer.0[..]) || holders.contains(&fleet.person_of(*peer).0[..])
    };
    let may_read = |peer: &MachineId| !thread.is_desk() || includes(fleet, thread, *peer, tx.now);
    Ok(fleet.linked().filter(follows).filter(may_read).collect())
}

/// Whether `machine` is sent the thread's new changes.
pub fn follows(tx: &Tx, fleet: &Fleet, thread: &Thread, machine: MachineId) -> Result<bool> {
    let sql =
        "SELECT count(*) FROM audience WHERE thread = ? AND holder IN (?, ?) AND until IS NULL";
    Ok(includes(fleet, thread, machine, tx.now)
        && tx.db.number(sql, &[&thread.id, &machine, &fleet.person_of(machine)])? > 0)
}

/// Each set of machines with which this one is in some thread.
pub fn circles(tx: &Tx, fleet: &Fleet) -> Result<BTreeSet<BTreeSet<MachineId>>> {
    let mut holders = BTreeMap::<ThreadId, BTreeSet<Vec<u8>>>::new();
    for (thread, holder) in
        tx.db.all("SELECT thread, holder FROM audience WHERE until IS NULL", &[])?
    {
        holders.entry(thread).or_default().insert(holder);
    }
    let machines = |holders: BTreeSet<Vec<u8>>| {
        let members = fleet.active(tx.now);
        let held = members
            .filter(|m| holders.contains(&m.id.0[..]) || holders.contains(&m.person.id.0[..]));
        BTreeSet::from_iter(held.map(|member| member.id))
    };
    let circles = BTreeSet::from_iter(holders.into_values()).into_iter().map(machines);
    Ok(circles.filter(|circle| circle.contains(&fleet.me)).collect())
}

pub fn follow_participants(db: &Db, thread: &Thread) -> Result<()> {
    if !thread.is_desk() {
        db.run(
            "UPDATE audience SET until = ? WHERE thread = ? AND until IS NULL",
            &[&thread.count, &thread.id],
        )?;
    }
    thread.participants.parties().into_iter().try_for_each(|party| {
        let holder = match party {
            Party::Person(person) => person.0.to_vec(),
            Party::Bedo(bedo) => bedo.machine.0.to_vec(),
        };
        db.run("REPLACE INTO audience VALUES (?, ?, NULL)", &[&holder, &thread.id]).map(drop)
    })
}

/// A desk has no list of readers, so each machine records the peers it has synced the desk with.
pub fn add_reader(db: &Db, desk: ThreadId, machine: MachineId) -> Result<()> {
    db.run("INSERT OR IGNORE INTO audience VALUES (?, ?, NULL)", &[&machine, &desk]).map(drop)
}

/// The threads, with their heads, that both `peer` and this machine are in. With `or_was`, also
/// those of `peer` that this machine has left.
pub fn shared(
    tx: &Tx,
    fleet: &Fleet,
    peer: MachineId,
    or_was: bool,
) -> Result<Vec<(ThreadId, Vec<RecordId>)>> {
    let sql = "SELECT id, heads FROM threads
        WHERE id IN (SELECT thread FROM audience WHERE holder IN (?, ?) AND until IS NULL)
        AND id IN (SELECT thread FROM audience WHERE holder IN (?, ?) AND (until IS NULL OR ?))";
    let rows = tx.db.all(
        sql,
        &[&peer, &fleet.person_of(peer), &fleet.me, &fleet.person_of(fleet.me), &or_was],
    )?;
    let mut shared: Vec<_> = rows.into_iter().map(|(id, Cbor(heads))| (id, heads)).collect();
    if fleet.is_guest(peer) || fleet.is_guest(fleet.me) {
        // A machine that was made a guest is still listed as a reader of the desks it knew.
        let closed = |thread: &Thread| {
            thread.is_desk()
                && [peer, fleet.me].iter().any(|m| !includes(fleet, thread, *m, tx.now))
        };
        shared.retain(|(id, _)| {
            Thread::load(tx.db, *id).is_ok_and(|thread| !thread.as_ref().is_some_and(closed))
        });
    }
    Ok(shared)
}

/// The threads that `machine` or its person is in, or once was.
pub fn threads_of(db: &Db, machine: MachineId, person: PersonId) -> Result<Vec<ThreadId>> {
    db.all("SELECT DISTINCT thread FROM audience WHERE holder IN (?, ?)", &[&machine, &person])
}

impl Thread {
    /// The threads that [`threads_of`] names.
    pub(super) fn held_by(db: &Db, machine: MachineId, person: PersonId) -> Result<Vec<Self>> {
        let sql = "SELECT thread, heads FROM threads WHERE id IN (SELECT thread FROM audience WHERE holder IN (?, ?))";
        Ok(db.all(sql, &[&machine, &person])?.into_iter().map(Self::from_row).collect())
    }
}

pub fn has_guest(fleet: &Fleet, thread: &Thread, now: Time) -> bool {
    fleet.active(now).any(|it| fleet.is_guest(it.id) && includes(fleet, thread, it.id, now))
}
