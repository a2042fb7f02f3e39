//! This machine's reservations, and their conflicts with other machines' reservations.
//!
//! A machine changes only its own reservations. When it learns of a conflicting reservation that
//! wins, it drops its own and tells the Bedo or person who held it.

pub mod ops;

use std::time::Duration;

use bedo_api::{
    Code, Error, Result, Stamp,
    reservations::{CheckFiles, Release, Reserve},
};
use bedo_crdt::{Content, Origin};
use bedo_proto::{
    BedoRef, CLOCK_TOLERANCE, MachineId, Name, Short, Time,
    reservation::{
        self, Claim, MAX_RESERVATIONS, MAX_TTL, MAX_WORK, MIN_TTL, Repository, Reservation,
    },
    rights::Role,
    task::{Cause, News},
};

use crate::{
    agents::{
        self, Bedo,
        speech::{self, Prompting},
    },
    engine::{FollowUp, Tx},
    fleet::{Fleet, LEDGER, PRESENCE, PROFILE},
    node::Node,
    store::{Cbor, Db},
    threads::{Draft, Thread, Threads, view::chief},
};

pub const REVIEW: FollowUp<Node> = FollowUp {
    name: "reviewing reservations",
    after: &[LEDGER, PRESENCE],
    run: |node, tx, _| node.reservations.run(tx, &node.fleet, &mut node.threads),
};

/// How long an expired reservation that was never released still warns of unfinished work.
const STALE_FOR: Duration = Duration::from_secs(7 * 86_400);

/// This machine's reservations, which its profile publishes.
pub fn own(db: &Db) -> Result<Vec<Reservation>> {
    db.values("SELECT reservation FROM reservations ORDER BY rowid", &[])
}

fn store(tx: &mut Tx, reservations: &[Reservation]) -> Result<()> {
    tx.touch(PROFILE);
    tx.db.run("DELETE FROM reservations", &[])?;
    let insert = |one| tx.db.run("INSERT INTO reservations VALUES (?)", &[&Cbor(one)]).map(drop);
    reservations.iter().try_for_each(insert)
}

/// Whether the reservations of `machine` count. A guest may not restrict what others edit.
fn has_say(fleet: &Fleet, machine: MachineId, now: Time) -> bool {
    fleet.members().active(machine, now).is_some_and(|member| member.role > Role::Guest)
}

/// The reservations of the whole fleet. Each expiry is capped at `MAX_TTL` after its profile was
/// signed, plus clock tolerance, so that no machine can reserve for longer.
fn claims(tx: &Tx, fleet: &Fleet) -> Result<Vec<Claim>> {
    let mut claims = Vec::new();
    for machine in fleet.active(tx.now).map(|it| it.id).filter(|it| has_say(fleet, *it, tx.now)) {
        let (listed, signed) = match fleet.profile(machine) {
            _ if machine == fleet.me => (own(tx.db)?, tx.now),
            Some(profile) => (profile.reservations.clone(), profile.at.min(tx.now)),
            None => continue,
        };
        claims.extend(listed.into_iter().take(MAX_RESERVATIONS).map(|listed| {
            let until = listed.until.min(signed + MAX_TTL + CLOCK_TOLERANCE);
            Claim { machine, reservation: Reservation { until, ..listed } }
        }));
    }
    claims.retain(|claim| tx.now < claim.reservation.until + STALE_FOR);
    Ok(claims)
}

fn held(tx: &Tx, fleet: &Fleet) -> Result<Vec<Claim>> {
    Ok(reservation::settle(claims(tx, fleet)?, tx.now).held)
}

fn view(fleet: &Fleet, claim: Claim, now: Time) -> bedo_api::reservations::Reservation {
    let (names, stale, Claim { machine, reservation }) =
        (fleet.names(), !claim.is_live(now), claim);
    bedo_api::reservations::Reservation {
        repo: reservation.repository.name.into(),
        scope: reservation.scope,
        holder: match reservation.bedo {
            Some(id) => names.handle(&BedoRef { machine, id }),
            None => names.person(fleet.person_of(machine)),
        },
        machine: names.machine(machine),
        work: reservation.work.map(String::from),
        since: Stamp(reservation.since),
        expires: Stamp(reservation.until),
        stale,
    }
}

pub fn list(
    tx: &Tx,
    fleet: &Fleet,
    only: Option<&Repository>,
) -> Result<Vec<bedo_api::reservations::Reservation>> {
    let mut held = held(tx, fleet)?;
    held.retain(|claim| only.is_none_or(|only| only.is(&claim.reservation.repository)));
    Ok(held.into_iter().map(|claim| view(fleet, claim, tx.now)).collect())
}

pub fn reserve(
    tx: &mut Tx,
    fleet: &Fleet,
    bedo: Option<Name>,
    Reserve { repository, scope, ttl, work, takeover_stale }: Reserve,
) -> Result<bedo_api::reservations::Reservation> {
    fleet.own(tx.now)?;
    if !has_say(fleet, fleet.me, tx.now) {
        return Err(Error::new(Code::Forbidden, "a guest reserves nothing", "ask a member to"));
    }
    if !(MIN_TTL..=MAX_TTL).contains(&ttl.0) {
        let message = format!("a reservation lasts from 5m to 24h, not {ttl}");
        return Err(Error::invalid(message, "reserve it again to renew it"));
    }
    let work = agents::short_line("work reference", &work.unwrap_or_default(), MAX_WORK)?;
    let work = work.map(Short::from);
    let (since, until) = (tx.now, tx.now + ttl.0);
    let mut claim = Claim {
        machine: fleet.me,
        reservation: Reservation { repository, scope, bedo, work, since, until },
    };
    let blocks =
        |other: &Claim| other.collides_with(&claim) && (other.is_live(tx.now) || !takeover_stale);
    if let Some(other) = held(tx, fleet)?.into_iter().find(blocks) {
        return Err(view(fleet, other, tx.now).refuses(claim.reservation.scope.as_str()));
    }

    let (mut own, new) = (own(tx.db)?, &mut claim.reservation);
    let is_same = |old: &mut Reservation| {
        (&old.bedo, &old.scope) == (&new.bedo, &new.scope) && old.repository.is(&new.repository)
    };
    if let Some(old) = own.extract_if(.., is_same).last() {
        new.since = if tx.now < old.until { old.since } else { since };
        new.work = new.work.take().or(old.work);
    }
    if own.len() >= MAX_RESERVATIONS {
        let message = format!("this machine has {MAX_RESERVATIONS} reservations");
        return Err(Error::new(
            Code::LimitReached,
            message,
            "release some, or use a glob for many",
        ));
    }
    own.push(new.clone());
    store(tx, &own)?;
    Ok(view(fleet, claim, tx.now))
}

/// Releases a scope. A Bedo may release its own reservations, and a person any on this machine.
pub fn release(
    tx: &mut Tx,
    fleet: &Fleet,
    cause: &Cause,
    Release { repository, scope }: &Release,
) -> Result<Vec<bedo_api::reservations::Reservation>> {
    let is_meant = |old: &Reservation| {
        let folder = scope.as_str().strip_suffix("/**");
        let named = [Some(scope.as_str()), folder].contains(&Some(old.scope.as_str()))
            || old.scope.as_str().strip_suffix("/**") == Some(scope.as_str());
        named && old.repository.is(repository)
    };
    let (gone, kept): (Vec<_>, Vec<_>) = own(tx.db)?
        .into_iter()
        .partition(|old| is_meant(old) && (!cause.is_agent() || old.bedo == cause.bedo));
    if gone.is_empty() {
        let other = held(tx, fleet)?.into_iter().find(|claim| is_meant(&claim.reservation));
        let hint = match other.map(|claim| view(fleet, claim, tx.now)) {
            Some(other) => format!("{} does, and releases it on {}", other.holder, other.machine),
            None => "`bedo reservations` lists the scopes as they were reserved".to_owned(),
        };
        return Err(Error::new(Code::NotFound, format!("you do not hold `{scope}`"), hint));
    }
    store(tx, &kept)?;
    let claim = |reservation| Claim { machine: fleet.me, reservation };
    Ok(gone.into_iter().map(|old| view(fleet, claim(old), tx.now)).collect())
}

pub fn check(tx: &Tx, fleet: &Fleet, bedo: Option<&Name>, files: &CheckFiles) -> Result<()> {
    for claim in held(tx, fleet)? {
        let Reservation { repository, scope, .. } = &claim.reservation;
        let is_own = (claim.machine, claim.reservation.bedo.as_ref()) == (fleet.me, bedo);
        if !is_own
            && claim.is_live(tx.now)
            && repository.is(&files.repository)
            && let Some(file) = files.files.iter().find(|file| scope.covers(file))
        {
            return Err(view(fleet, claim, tx.now).refuses(file));
        }
    }
    Ok(())
}

/// The fleet's claims at the last review, each with whether it was live. Profiles change far more
/// often than claims, so this lets most reviews skip the search for conflicts.
#[derive(Default)]
pub struct Review(Vec<(Claim, bool)>);

impl Review {
    /// Drops this machine's reservations that lost a conflict, expired long ago, or whose Bedo is
    /// gone.
    pub fn run(&mut self, tx: &mut Tx, fleet: &Fleet, threads: &mut Threads) -> Result<()> {
        let before = own(tx.db)?;
        if before.is_empty() {
            return Ok(());
        }
        let mut kept = Vec::new();
        for old in &before {
            let has_holder = old
                .bedo
                .as_ref()
                .map_or(Ok(true), |id| Bedo::load(tx.db, id).map(|it| it.is_some()))?;
            let is_forgotten = old.until + STALE_FOR <= tx.now && tx.trusts_date();
            kept.extend((has_holder && !is_forgotten).then(|| old.clone()));
        }
        let claims = claims(tx, fleet)?;
        let seen: Vec<_> =
            claims.iter().map(|claim| (claim.clone(), claim.is_live(tx.now))).collect();
        if seen != self.0 {
            let settled = reservation::settle(claims, tx.now);
            for (lost, winner) in settled.lost.into_iter().filter(|(it, _)| it.machine == fleet.me)
            {
                let winner = &settled.held[winner];
                if winner.is_live(tx.now) && kept.contains(&lost.reservation) {
                    kept.retain(|old| *old != lost.reservation);
                    tell(tx, fleet, threads, lost, winner.clone())?;
                }
            }
        }
        // The transaction may still roll back, so cache the claims only if this review changed
        // nothing.
        self.0 = if kept == before { seen } else { Vec::new() };
        if kept == before { Ok(()) } else { store(tx, &kept) }
    }
}

/// Announces a lost reservation in the person's direct thread with the Bedo that held it, and gives
/// that Bedo a report. If the person held it, the notice goes to their thread with the Chief.
fn tell(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    lost: Claim,
    winner: Claim,
) -> Result<()> {
    let (bedo, winner) = (lost.reservation.bedo.clone(), view(fleet, winner, tx.now));
    let lost = view(fleet, lost, tx.now);
    let how = if lost.stale { "took over" } else { "had earlier reserved" };
    let notice = format!(
        "{} has lost its reservation of `{}` in {}: {} {how} `{}`, and holds it until {}",
        lost.holder, lost.scope, lost.repo, winner.holder, winner.scope, winner.expires
    );
    let own = BedoRef { machine: fleet.me, id: bedo.clone().unwrap_or_else(chief) };
    let origin = Origin::Direct { person: fleet.person_of(fleet.me), bedo: own };
    let mut thread = Thread::of(tx.db, fleet, origin)?;
    let Some(bedo) = bedo else {
        let draft = Draft::of(Some(chief()), vec![Content::Notice(notice)]);
        return threads.try_post(tx, fleet, Some(thread), draft).map(drop);
    };
    let news =
        News::Report(format!("{notice}. Change no more there, and tell them what you did change."));
    let prompting = Prompting { bedo, notice, news, cause: Cause::default() };
    speech::try_prompt(tx, fleet, threads, &mut thread, prompting)
}
