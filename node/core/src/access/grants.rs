//! Making and listing grants.

use std::{collections::BTreeSet, time::Duration};

use bedo_api::{Code, Error, Result, Stamp, listing, rights::NewGrant};
use bedo_proto::{
    MachineId, Nonce, Record, RecordId,
    grant::{Chain, Flaw, Grant, MAX_CHAIN},
    ledger::Signed,
    presence::{Feature, Profile},
    rights::{Policy, Right},
    sandbox::{Isolation, SandboxLevel},
    task::Work,
};

use super::{
    Uses, judge,
    revocations::{Reach, reach, revocable},
    uses,
};
use crate::{engine::Tx, fleet::Fleet};

/// How long an expired grant stays in the ordinary listing.
const LISTED_AFTER_EXPIRY: Duration = Duration::from_secs(24 * 3600);

pub fn create(tx: &mut Tx, fleet: &mut Fleet, terms: NewGrant) -> Result<bedo_api::rights::Grant> {
    let machine = |name: &String| fleet.find_machine(name, tx.now).map(|member| member.id);
    let on: BTreeSet<MachineId> = terms.on.iter().map(machine).collect::<Result<_>>()?;
    let pattern = |text: &String| {
        let hint = "write it as a command line, like 'cargo test ...'";
        text.parse().map_err(|error| Error::invalid(format!("--command {text:?}: {error}"), hint))
    };
    if terms.uses.is_some() && on.len() != 1 {
        let message =
            "uses are counted by the machine that does the work, so --uses needs exactly one";
        return Err(Error::invalid(
            message,
            "name one machine with --on, and make a grant for each",
        ));
    }
    if !terms.ports.is_empty() && !terms.allow.contains(&Right::Forward) {
        return Err(Error::invalid(
            "--port limits only the right `forward`",
            "add `--allow forward`, or leave out --port",
        ));
    }
    let mut grant = Grant {
        holder: machine(&terms.to)?,
        rights: terms.allow.into_iter().collect(),
        machines: (!terms.on_all).then_some(on),
        commands: terms.commands.iter().map(pattern).collect::<Result<_>>()?,
        ports: terms.ports.into_iter().collect(),
        bedo: terms.bedo,
        project: terms.project,
        uses: terms.uses,
        sandbox: terms.isolation.demand(),
        issued: tx.now,
        expires: tx.now + terms.expires.0,
        delegate: terms.delegate,
        parent: None,
        nonce: Nonce(tx.random()),
    };
    let own_machine_only =
        grant.machines.as_ref().is_some_and(|on| on.iter().all(|m| *m == fleet.me));
    let by_role = grant.rights.is_subset(&fleet.own(tx.now)?.role.default_rights());
    if terms.from.is_some() || !(own_machine_only || by_role) {
        let parent = choose_parent(tx, fleet, &grant, terms.from.as_deref())?;
        // Executors check every link's expiry anyway. Capping it here makes the listing accurate.
        grant.parent = Some(parent.id);
        grant.expires = grant.expires.min(parent.body.expires);
    }
    if grant.sandbox.is_demand() {
        let mut named = grant.machines.iter().flatten();
        named.try_for_each(|it| {
            fleet.require_feature(*it, Feature::Sandboxes, terms.isolation.flag())
        })?;
    }
    if grant.rights.contains(&Right::Forward) {
        // To an earlier release, the whole grant would be unreadable.
        let mut concerned = grant.machines.iter().flatten().chain([&grant.holder]);
        concerned.try_for_each(|it| {
            fleet.require_feature(*it, Feature::Channels, "the right `forward`")
        })?;
    }
    let id = fleet.publish(tx, &grant)?;
    let made = view(tx, fleet, find(fleet, &id.to_string())?, &uses(tx.db)?);
    Ok(bedo_api::rights::Grant { advice: advice(tx, fleet, &grant, made.sandbox), ..made })
}

/// What the issuer should know of a grant that demands the sandbox `demanded`, with its chain.
fn advice(tx: &Tx, fleet: &Fleet, grant: &Grant, demanded: Option<SandboxLevel>) -> Option<String> {
    let runs_programs =
        [Right::Talk, Right::Exec, Right::Code].iter().any(|it| grant.rights.contains(it));
    let covered = fleet.active(tx.now).filter(|it| grant.covers(it.id) && it.id != grant.holder);
    let covered = Vec::from_iter(covered.filter_map(|it| Some((&it.name, fleet.profile(it.id)?))));
    let names = |picks: &dyn Fn(&Profile) -> bool| {
        let picked =
            Vec::from_iter(covered.iter().filter(|(_, its)| picks(its)).map(|(name, _)| name));
        (!picked.is_empty()).then(|| listing(picked))
    };
    let mut advice = Vec::new();
    if fleet.is_guest(grant.holder) && runs_programs {
        if demanded != Some(SandboxLevel::Confined) {
            advice.push(format!(
                "{} is a guest, and a guarded task still runs as the machine's user, with their files and \
                 ssh keys. To keep it from those, revoke this grant and make it again with `--sandbox confined`.",
                fleet.names().machine(grant.holder)
            ));
        } else if grant.project.is_none()
            && let Some(names) = names(&|its| !its.projects.is_empty())
        {
            advice.push(format!(
                "Its work can read and edit every project on {names}; `--project NAME` keeps it to one."
            ));
        }
    }
    if let Some(names) = names(&|its| its.sandbox < grant.sandbox) {
        advice.push(format!("No work will run under it on {names}, for want of that sandbox."));
    } else if runs_programs && let Some(names) = names(&|its| its.sandbox.is_none()) {
        advice.push(format!("Its work will not be guarded on {names}, for want of a sandbox."));
    }
    (!advice.is_empty()).then(|| advice.join(" "))
}

/// A grant that this machine holds and may pass on as `child`.
fn choose_parent<'a>(
    tx: &Tx,
    fleet: &'a Fleet,
    child: &Grant,
    named: Option<&str>,
) -> Result<&'a Signed<Grant>> {
    let obstacle = |parent: &Signed<Grant>| {
        let covered =
            |on: &BTreeSet<MachineId>| on.iter().all(|machine| parent.body.covers(*machine));
        match Chain::ending_in(fleet.ledger(), parent) {
            _ if parent.body.holder != fleet.me => Some("is another machine's".to_owned()),
            _ if !parent.body.delegate => Some("was not given with --delegate".to_owned()),
            _ if !child.rights.is_subset(&parent.body.rights) => {
                Some(format!("gives only {}", listing(&parent.body.rights)))
            }
            _ if parent.body.machines.is_some()
                && !child.machines.as_ref().is_some_and(covered) =>
            {
                Some(Flaw::Machine.to_string())
            }
            Ok(chain) if chain.0.len() == MAX_CHAIN => {
                Some(format!("is already {MAX_CHAIN} delegations deep"))
            }
            Ok(chain) => chain
                .check_alive(fleet.ledger(), fleet.members(), None, tx.now)
                .err()
                .map(|(_, flaw)| flaw.to_string()),
            Err(flaw) => Some(flaw.to_string()),
        }
    };
    let mut held: Vec<_> = match named {
        Some(id) => vec![find(fleet, id)?],
        None => fleet.ledger().grants().filter(|grant| grant.body.holder == fleet.me).collect(),
    };
    // Prefer a parent that allows the same commands: it is most likely the intended one.
    let spells_out = |parent: &Grant| {
        child.commands.iter().all(|c| parent.commands.is_empty() || parent.commands.contains(c))
    };
    held.sort_by_key(|parent| std::cmp::Reverse((spells_out(&parent.body), parent.body.expires)));
    held.iter().copied().find(|parent| obstacle(parent).is_none()).ok_or_else(|| {
        let why = held.first().and_then(|parent| {
            Some(format!(": grant {} {}", parent.id.short(), obstacle(parent)?))
        });
        let message = format!(
            "this machine cannot give {} there{}",
            listing(&child.rights),
            why.unwrap_or_default()
        );
        Error::new(
            Code::Forbidden,
            message,
            "make the grant on an admin's machine, or on the machine that it is for",
        )
    })
}

/// Oldest first, so that each parent comes before its children.
pub fn list(tx: &Tx, fleet: &Fleet, all: bool) -> Result<Vec<bedo_api::rights::Grant>> {
    let used = uses(tx.db)?;
    let mut grants: Vec<_> = fleet.ledger().grants().collect();
    grants.retain(|grant| all || tx.now < grant.body.expires + LISTED_AFTER_EXPIRY);
    grants.sort_by_key(|grant| grant.body.issued);
    Ok(grants.into_iter().map(|grant| view(tx, fleet, grant, &used)).collect())
}

/// The grants by which `executor` will allow `work`, unless its settings say otherwise. None are needed if this
/// machine's role is enough, and `None` means that nothing allows it.
pub fn foresee(tx: &Tx, fleet: &Fleet, executor: MachineId, work: &Work) -> Option<Vec<RecordId>> {
    let (policy, used) = (Policy::default(), Uses::new());
    let chain =
        judge(tx, fleet, executor, &policy, &used).allows(fleet.me, work.needs(), Some(work));
    chain.ok().map(|chain| chain.ids())
}

/// The grant chain to attach to a request for `work`, since `executor` may not have synced it.
pub fn to_attach(tx: &Tx, fleet: &Fleet, executor: MachineId, work: &Work) -> Vec<Record> {
    let ids = foresee(tx, fleet, executor, work).unwrap_or_default();
    ids.into_iter().filter_map(|id| fleet.ledger().get(id).cloned()).collect()
}

pub(super) fn find<'a>(fleet: &'a Fleet, id: &str) -> Result<&'a Signed<Grant>> {
    let prefix = id.to_lowercase();
    let found = fleet
        .ledger()
        .grants()
        .filter(|grant| prefix.len() >= 4 && grant.id.to_string().starts_with(&prefix));
    bedo_api::only(
        id,
        found,
        |grant| grant.id.to_string(),
        || {
            Error::new(
                Code::NotFound,
                format!("there is no grant `{id}`"),
                "`bedo grants` lists them",
            )
        },
    )
}

pub(super) fn view(
    tx: &Tx,
    fleet: &Fleet,
    grant: &Signed<Grant>,
    all_used: &Uses,
) -> bedo_api::rights::Grant {
    let (names, terms) = (fleet.names(), &grant.body);
    let sole =
        terms.machines.as_ref().filter(|on| on.len() == 1).and_then(|on| on.first().copied());
    let used = (sole == Some(fleet.me)).then(|| all_used.get(&grant.id).copied().unwrap_or(0));
    let executor = sole.or(terms.covers(fleet.me).then_some(fleet.me));
    let alive = Chain::ending_in(fleet.ledger(), grant).and_then(|chain| {
        chain
            .check_alive(fleet.ledger(), fleet.members(), executor, tx.now)
            .map_err(|(_, flaw)| flaw)
    });
    let chain = Chain::ending_in(fleet.ledger(), grant).map(|chain| chain.0).unwrap_or_default();
    let sandbox = Chain(chain.clone()).sandbox().max(terms.sandbox);
    let is_spent = chain.iter().any(|link| {
        link.body.uses.is_some_and(|uses| all_used.get(&link.id).is_some_and(|used| *used >= uses))
    });
    let Reach { revoked_on, is_complete, note } = reach(tx, fleet, grant);
    let state = match alive {
        Ok(()) if is_complete => "revoked",
        Err(Flaw::Revoked) => "revoked",
        Err(Flaw::Expired) => "expired",
        Err(_) => "void",
        Ok(()) if !fleet.is_active(terms.holder, tx.now) => "void",
        Ok(()) if is_spent => "used",
        Ok(()) => "active",
    };
    bedo_api::rights::Grant {
        id: grant.id,
        parent: terms.parent,
        from: names.machine(grant.author),
        to: names.machine(terms.holder),
        allow: terms.rights.clone(),
        on: terms
            .machines
            .as_ref()
            .map(|on| on.iter().map(|machine| names.machine(*machine)).collect()),
        commands: terms.commands.iter().map(ToString::to_string).collect(),
        ports: terms.ports.iter().copied().collect(),
        bedo: terms.bedo.clone(),
        project: terms.project.clone(),
        uses: terms.uses,
        used,
        sandbox: sandbox.is_demand().then(|| sandbox.level()),
        no_network: sandbox == Isolation::Offline,
        revocable: revocable(fleet, grant),
        advice: None,
        expires: Stamp(terms.expires),
        delegate: terms.delegate,
        state: state.to_owned(),
        revoked_on,
        note,
    }
}
