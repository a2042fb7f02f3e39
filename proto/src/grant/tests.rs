use std::{collections::BTreeMap, time::Duration};

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::{
    rights::{Policy, Role},
    sandbox::Isolation,
    task::{Command, Turn},
    testing::{NOW, World, id},
};

const EXECUTOR: u8 = 6;
const HOUR: Duration = Duration::from_secs(3600);

/// Machine 0 owns; 1 to 5 are guests, 6 is a member and 7 an admin.
fn world() -> World {
    World::new(&[[Role::Guest; 5].as_slice(), &[Role::Member, Role::Admin]].concat())
}

fn grant(holder: u8, parent: Option<RecordId>) -> Grant {
    Grant {
        sandbox: Isolation::None,
        holder: id(holder),
        rights: [Right::Exec].into(),
        machines: Some([id(EXECUTOR)].into()),
        commands: Vec::new(),
        ports: Default::default(),
        bedo: None,
        project: None,
        uses: None,
        issued: NOW,
        expires: NOW + HOUR,
        delegate: true,
        parent,
        nonce: Nonce::default(),
    }
}

fn command(line: &str) -> Command {
    Command { argv: line.split(' ').map(String::from).collect(), ..Command::default() }
}

type Used = BTreeMap<RecordId, u32>;

fn judge(
    world: &World,
    asker: u8,
    work: &Work,
    used: &Used,
) -> Result<Vec<RecordId>, Option<Flaw>> {
    let (fleet, policy) = (world.fleet(), Policy::default());
    let (ledger, executor) = (&world.ledger, id(EXECUTOR));
    let judge = Judge { ledger, fleet: &fleet, executor, policy: &policy, used, now: NOW };
    let verdict = judge.allows(id(asker), work.needs(), Some(work));
    verdict.map(|chain| chain.ids()).map_err(|refusal| refusal.link.map(|(_, flaw)| flaw))
}

fn ask(world: &World, asker: u8, command: Command) -> Result<Vec<RecordId>, Option<Flaw>> {
    judge(world, asker, &Work::Command(command), &Used::new())
}

#[test]
fn a_grant_binds_its_holder() {
    let mut world = world();
    let granted = world.add(0, &grant(1, None));
    assert_eq!(ask(&world, 1, command("ls")), Ok(vec![granted]));
    assert_eq!(ask(&world, 2, command("ls")), Err(None));
    world.add(2, &grant(2, Some(granted)));
    assert_eq!(ask(&world, 2, command("ls")), Err(Some(Flaw::NotDelegated)));
}

#[test]
fn a_root_grant_needs_an_issuer_with_the_right() {
    let mut world = world();
    world.add(2, &grant(1, None));
    assert_eq!(ask(&world, 1, command("ls")), Err(Some(Flaw::Issuer(Right::Exec))));
    let own = world.add(EXECUTOR, &grant(1, None));
    assert_eq!(ask(&world, 1, command("ls")), Ok(vec![own]));
}

#[test]
fn delegation_stops_four_deep() {
    let mut world = world();
    (0..5).fold(None, |parent, n| Some(world.add(n, &grant(n + 1, parent))));
    assert_eq!(ask(&world, 4, command("ls")).map(|chain| chain.len()), Ok(4));
    assert_eq!(ask(&world, 5, command("ls")), Err(Some(Flaw::TooDeep)));
}

#[test]
fn anyone_up_the_chain_revokes_and_nobody_else() {
    for (by, revoked) in [(0, true), (1, true), (EXECUTOR, true), (3, false)] {
        let mut world = world();
        let root = world.add(0, &grant(1, None));
        let child = world.add(1, &grant(2, Some(root)));
        world.add(by, &Revocation { grant: child });
        assert_eq!(ask(&world, 2, command("ls")).err(), revoked.then_some(Some(Flaw::Revoked)));
        assert!(ask(&world, 1, command("ls")).is_ok());
    }
}

#[test]
fn a_removal_keeps_known_grants_and_never_voids_a_revocation() {
    let mut world = world();
    let kept = world.add(7, &grant(1, None));
    world.add(0, &world.removal(7));
    world.add(7, &grant(2, None));
    assert!(ask(&world, 1, command("ls")).is_ok());
    assert_eq!(ask(&world, 2, command("ls")), Err(Some(Flaw::Void)));
    world.add(7, &Revocation { grant: kept });
    assert_eq!(ask(&world, 1, command("ls")), Err(Some(Flaw::Revoked)));
}

#[test]
fn patterns_allow_no_environment_folder_or_input() {
    let mut world = world();
    world.add(0, &Grant { commands: vec!["ls".parse().unwrap()], ..grant(1, None) });
    let extras = [
        Command { env: vec![("PATH".into(), "/tmp".into())], ..command("ls") },
        Command { cwd: Some("/".into()), ..command("ls") },
        Command { stdin: Some(Vec::new().into()), ..command("ls") },
    ];
    for command in extras {
        assert_eq!(ask(&world, 1, command), Err(Some(Flaw::Extras)));
    }
}

#[test]
fn limits_name_one_bedo_and_one_project() {
    let (helper, app): (Name, Name) = ("helper".parse().unwrap(), "app".parse().unwrap());
    let mut world = world();
    let rights: Rights = [Right::Talk, Right::Exec].into();
    world.add(0, &Grant { rights, bedo: Some(helper.clone()), ..grant(1, None) });
    world.add(0, &Grant { project: Some(app.clone()), ..grant(2, None) });

    let turn = |bedo: &Name| {
        let (thread, message) = Default::default();
        let work = Work::Turn(Turn::new(bedo.clone(), thread, message));
        judge(&world, 1, &work, &Used::new()).err()
    };
    let wrong_bedo = Some(Some(Flaw::Bedo(helper.clone())));
    assert_eq!((turn(&helper), turn(&app)), (None, wrong_bedo.clone()));
    assert_eq!(ask(&world, 1, command("ls")).err(), wrong_bedo);

    let inside = Command { project: Some(app.clone()), ..command("ls") };
    let outside = Command { cwd: Some("/".into()), ..inside.clone() };
    assert!(ask(&world, 2, inside).is_ok());
    assert_eq!(ask(&world, 2, outside), Err(Some(Flaw::Project(app))));
}

#[test]
fn a_date_from_the_future_names_the_clocks() {
    let mut world = world();
    world.add(0, &Grant { issued: NOW + Duration::from_secs(59), ..grant(1, None) });
    world.add(0, &Grant { issued: NOW + Duration::from_secs(61), ..grant(2, None) });
    assert!(ask(&world, 1, command("ls")).is_ok());
    assert_eq!(ask(&world, 2, command("ls")), Err(Some(Flaw::Future(61))));
}

#[test]
fn an_unknown_restriction_refuses_the_grant() {
    #[derive(Serialize, Deserialize)]
    struct Newer(ciborium::Value);
    impl Body for Newer {
        const KIND: Kind = Kind::GRANT;
    }
    let mut fields = ciborium::Value::serialized(&grant(1, None)).unwrap();
    fields.as_map_mut().unwrap().push(("only_on_weekdays".into(), true.into()));
    let mut world = world();
    let stored = world.add(0, &Newer(fields));
    assert!(world.ledger.get(stored).is_some());
    assert_eq!(ask(&world, 1, command("ls")), Err(None));
}

/// The terms of one link, each paired with whether it allows `make test` on the executor.
fn terms() -> impl Strategy<Value = (Grant, u32, bool)> {
    let mostly = || prop::bool::weighted(0.93);
    let patterns = prop::sample::select(
        &[("", true), ("make ...", true), ("* t?st", true), ("", true), ("make", false)][..],
    );
    (mostly(), mostly(), mostly(), mostly(), patterns).prop_map(
        |(right, machine, fresh, unspent, (pattern, fits))| {
            let terms = Grant {
                rights: [if right { Right::Exec } else { Right::Logs }].into(),
                machines: Some([id(if machine { EXECUTOR } else { 0 })].into()),
                expires: if fresh { NOW + HOUR } else { NOW },
                commands: pattern.parse().into_iter().collect(),
                uses: Some(2),
                ..grant(0, None)
            };
            (terms, if unspent { 1 } else { 2 }, right && machine && fresh && unspent && fits)
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_chain_allows_exactly_what_every_link_allows(
        links in prop::collection::vec(terms(), 1..=MAX_CHAIN)
    ) {
        let (mut world, mut used, mut parent) = (world(), Used::new(), None);
        for (issuer, (terms, spent, _)) in (0..).zip(&links) {
            let link = world.add(issuer, &Grant { holder: id(issuer + 1), parent, ..terms.clone() });
            used.insert(link, *spent);
            parent = Some(link);
        }
        let verdict = judge(&world, links.len() as u8, &Work::Command(command("make test")), &used);
        prop_assert_eq!(verdict.is_ok(), links.iter().all(|(_, _, allows)| *allows));
    }
}
