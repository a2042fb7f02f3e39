use std::time::Duration;

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::{
    rights::Role::*,
    testing::{NOW, RECOVERY, World, admission, id},
};

impl World {
    fn change_role(&mut self, by: u8, n: u8, role: Role) {
        let fleet = self.fleet();
        self.add(by, &fleet.role_change(&self.ledger, fleet.get(id(n)).unwrap(), role));
    }

    fn recovery(&self, heir: u8) -> Recovery {
        let fleet = self.fleet();
        fleet.recovery(&self.ledger, fleet.get(id(heir)).unwrap(), NOW, |_| true)
    }
}

#[test]
fn a_key_admits_only_lower_ranks() {
    let mut world = World::new(&[Admin, Member, Guest]);
    for (by, n, role) in [(0, 10, Owner), (1, 11, Admin), (2, 12, Member), (3, 13, Guest)] {
        world.add(by, &admission(n, role));
        assert_eq!(world.role(n), None, "machine {by} admitted a {role}");
    }
    for (by, n, role) in [(1, 21, Member), (2, 22, Guest), (21, 23, Guest)] {
        world.add(by, &admission(n, role));
        assert_eq!(world.role(n), Some(role));
    }
}

#[test]
fn a_member_cannot_admit_a_machine_as_somebody_else() {
    let mut world = World::new(&[Admin, Member]);
    let owner = admission(0, Owner).person;
    world.add(2, &Admission { person: owner.clone(), ..admission(3, Guest) });
    world.add(1, &Admission { person: owner, ..admission(4, Guest) });
    assert_eq!((world.role(3), world.role(4)), (None, Some(Guest)));
}

#[test]
fn an_admission_that_could_never_stand_lets_no_machine_write_as_somebody_else() {
    let mut world = World::new(&[Member, Guest]);
    let owner = admission(0, Owner).person;
    // The guest first makes up an admin, in case that key's word counts for more than its own.
    world.add(2, &admission(3, Admin));
    world.change_role(2, 2, Admin);
    for (by, n) in [(2, 2), (3, 2), (1, 1), (1, 2), (1, 4)] {
        world.add(by, &Admission { person: owner.clone(), ..admission(n, Guest) });
        assert!(!world.fleet().ever_belonged(id(n), owner.id), "machine {by} admitted {n}");
    }
}

#[test]
fn a_machine_keeps_its_person_when_its_admission_turns_void() {
    let mut world = World::new(&[Member, Guest]);
    let (owner, member) = (admission(0, Owner).person, admission(1, Member).person);
    world.change_role(0, 2, Admin);
    world.add(2, &Admission { person: owner.clone(), ..admission(3, Member) });
    world.add(1, &Admission { person: member.clone(), ..admission(4, Guest) });
    for inviter in [1, 2] {
        world.add(0, &Removal { keep: BTreeSet::new(), ..world.removal(inviter) });
    }
    assert_eq!((world.role(3), world.role(4)), (None, None));
    let fleet = world.fleet();
    assert!(fleet.ever_belonged(id(3), owner.id) && fleet.ever_belonged(id(4), member.id));
}

#[test]
fn only_the_owner_removes_a_key_that_was_ever_an_admin() {
    let mut world = World::new(&[Admin, Admin]);
    world.change_role(0, 2, Guest);
    world.add(1, &world.removal(2));
    world.add(1, &world.removal(0));
    assert_eq!((world.role(0), world.role(2)), (Some(Owner), Some(Guest)));
    world.add(0, &world.removal(2));
    assert_eq!(world.role(2), None);
}

#[test]
fn removal_is_final_and_voids_what_it_does_not_keep() {
    let mut world = World::new(&[Admin, Member]);
    world.add(1, &admission(3, Member));
    world.add(0, &world.removal(1));

    world.add(1, &Admission { at: Time(0), ..admission(4, Member) });
    world.add(1, &world.removal(2));
    world.add(1, &Removal { keep: BTreeSet::new(), ..world.removal(1) });
    world.add(0, &Admission { at: Time(5), ..admission(1, Admin) });
    let roles = [1, 2, 3, 4].map(|n| world.role(n));
    assert_eq!(roles, [None, Some(Member), Some(Member), None]);
}

#[test]
fn a_demoted_admin_keeps_its_past_and_loses_its_future() {
    let mut world = World::new(&[Admin]);
    world.add(1, &admission(2, Member));
    world.change_role(0, 1, Member);
    world.add(1, &admission(3, Member));
    world.add(1, &admission(4, Guest));
    world.change_role(0, 1, Guest);
    world.change_role(1, 1, Admin);
    assert_eq!([1, 2, 3].map(|n| world.role(n)), [Some(Guest), Some(Member), None]);
}

#[test]
fn a_membership_lapses_by_itself() {
    let mut world = World::new(&[]);
    let until = NOW + Duration::from_secs(1);
    world.add(0, &Admission { until: Some(until), ..admission(1, Member) });
    assert!(world.fleet().active(id(1), NOW).is_some());
    assert!(world.fleet().active(id(1), until).is_none());
}

#[test]
fn recovery_replaces_the_owner_and_leaves_the_rest() {
    let mut world = World::new(&[Member, Admin]);
    world.add(2, &admission(3, Member));
    world.add(2, &world.recovery(2));
    assert_eq!(world.role(0), Some(Owner), "only the recovery key recovers");

    world.add(RECOVERY, &world.recovery(1));
    world.add(0, &world.removal(2));
    world.add(0, &admission(4, Admin));
    let roles = [0, 1, 2, 3, 4].map(|n| world.role(n));
    assert_eq!(roles, [None, Some(Owner), Some(Admin), Some(Member), None]);

    world.add(1, &admission(5, Admin));
    world.add(RECOVERY, &world.recovery(2));
    let roles = [0, 1, 2, 3, 5].map(|n| world.role(n));
    assert_eq!(roles, [None, None, Some(Owner), Some(Member), Some(Admin)]);
}

#[test]
fn a_proof_convinces_a_member_that_knows_only_the_founding() {
    let mut world = World::new(&[Member]);
    world.change_role(0, 1, Admin);
    world.add(1, &admission(2, Member));
    world.add(0, &world.removal(1));
    world.add(0, &admission(3, Member));

    let mut other = World::new(&[]);
    for record in world.fleet().proof(&world.ledger, id(2)) {
        other.ledger.insert(&record).unwrap();
    }
    assert_eq!([1, 2, 3].map(|n| other.role(n)), [None, Some(Member), None]);
}

#[test]
fn a_pin_reserves_a_tag() {
    let mut world = World::new(&[Admin, Member]);
    let gpu: Tag = "gpu".parse().unwrap();
    let has = |world: &World, n| world.fleet().tags(id(n), &[gpu.clone()].into()).contains(&gpu);
    world.add(2, &world.fleet().pin(&world.ledger, gpu.clone(), [id(2)].into()));
    assert!(has(&world, 0), "a member cannot pin");
    world.add(1, &world.fleet().pin(&world.ledger, gpu.clone(), [id(1)].into()));
    assert_eq!([0, 1, 2].map(|n| has(&world, n)), [false, true, false]);
    world.add(0, &world.fleet().pin(&world.ledger, gpu.clone(), BTreeSet::new()));
    assert!(has(&world, 2));
}

/// Signs random records, authorised or not, each on one of the two sides of a partition.
fn history(acts: &[(bool, u8, u8, u8, Role)]) -> Vec<Record> {
    let mut sides = [(); 2].map(|()| World::new(&[Admin, Admin, Member, Guest]));
    for (side, act, by, n, role) in acts.iter().copied() {
        let world = &mut sides[usize::from(side)];
        let fleet = world.fleet();
        let record = match (act, fleet.get(id(n))) {
            (0..3, Some(_)) => world.sign(by, &world.removal(n)),
            (3..6, Some(member)) => {
                world.sign(by % 2, &fleet.role_change(&world.ledger, member, role))
            }
            (6, Some(_)) => world.sign(RECOVERY, &world.recovery(n)),
            _ => world.sign(by, &admission(n, role)),
        };
        world.ledger.insert(&record).ok();
    }
    sides.iter().flat_map(|world| world.ledger.records().cloned()).collect()
}

fn deliver(records: &[Record]) -> Ledger {
    let mut ledger = World::new(&[]).ledger;
    // A record that comes before its author's admission is sent again, as a digest would cause.
    while records.iter().filter(|record| matches!(ledger.insert(record), Ok(true))).count() > 0 {}
    ledger
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_order_of_delivery_gives_the_same_fleet(
        (records, shuffled) in prop::collection::vec(
            (any::<bool>(), 0..10u8, 0..8u8, 0..8u8, prop::sample::select(Role::ALL)), 0..30,
        )
        .prop_map(|acts| history(&acts))
        .prop_flat_map(|records| (Just(records.clone()), Just(records).prop_shuffle()))
    ) {
        let (one, other) = (deliver(&records), deliver(&shuffled));
        let fleet = Membership::of(&one);
        prop_assert_eq!(one.digest(), other.digest());
        prop_assert_eq!(&fleet, &Membership::of(&other));
        let owners = fleet.all().filter(|member| member.role == Owner && member.is_active(NOW));
        prop_assert_eq!(owners.count(), 1);
        let earlier = Membership::of(&deliver(&shuffled[..shuffled.len() / 2]));
        for member in earlier.all().chain(fleet.all()) {
            prop_assert!(fleet.ever_belonged(member.id, member.person.id));
        }
    }
}
