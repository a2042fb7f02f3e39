use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
};

use automerge::{Automerge, ROOT, ReadDoc};
use bedo_proto::{FleetId, MachineId, Nonce, PersonId, RecordId, Time, cbor::Nested};
use proptest::{prelude::*, sample::Index, test_runner::RngSeed};

use crate::{sync::Node, *};

fn machine(n: u8) -> MachineId {
    MachineId([n; 32])
}

fn person(n: u8) -> Party {
    Party::Person(PersonId([n; 16]))
}

fn group() -> Origin {
    Origin::Group { machine: machine(0), founder: person(0), nonce: Nonce::default() }
}

fn record(n: usize) -> RecordId {
    RecordId::derive("test", &[&n.to_le_bytes()])
}

fn notice(text: String) -> Entry {
    Entry::new(None, Content::Notice(text))
}

fn change(parents: BTreeSet<RecordId>, text: String) -> Change {
    Change {
        thread: group().id(FleetId::default()),
        origin: parents.is_empty().then(group),
        parents,
        person: PersonId::default(),
        at: Time(0),
        entries: vec![Nested::new(&notice(text))],
        settings: BTreeMap::new(),
    }
}

/// The participants after person `by` signs change number `n` with `content` on top of `past`.
fn act(past: &Participants, n: usize, by: u8, content: Content) -> Result<Participants, Invalid> {
    let entries = [(0, Entry::new(None, content))];
    let after = past.after(&group(), record(n), (machine(by), PersonId([by; 16])), &entries)?;
    Ok(after.unwrap_or_else(|| past.clone()))
}

fn present(participants: &Participants) -> Vec<u8> {
    (0..9).filter(|n| participants.contains(&person(*n))).collect()
}

#[test]
fn only_participants_write() {
    let start = Participants::at_start(&group());
    assert_eq!(act(&start, 1, 1, Content::Invite(person(1))), Err(Invalid::Outsider));
    let joined = act(&start, 1, 0, Content::Invite(person(1))).unwrap();
    assert!(act(&joined, 2, 1, Content::Notice("hi".into())).is_ok());
    let removed = act(&joined, 3, 0, Content::Remove(person(1))).unwrap();
    assert_eq!(act(&removed, 4, 1, Content::Notice("hi".into())), Err(Invalid::Outsider));
    assert_eq!(present(&act(&removed, 5, 0, Content::Invite(person(1))).unwrap()), [0, 1]);
}

#[test]
fn an_invitation_concurrent_with_its_authors_removal_does_not_count() {
    let mut base =
        act(&Participants::at_start(&group()), 1, 0, Content::Invite(person(1))).unwrap();
    base = act(&base, 2, 1, Content::Invite(person(2))).unwrap();
    let removal = act(&base, 3, 0, Content::Remove(person(1))).unwrap();
    let mut late = act(&base, 4, 1, Content::Invite(person(3))).unwrap();
    late = act(&late, 5, 3, Content::Invite(person(4))).unwrap();

    let (mut one, mut other) = (removal.clone(), late.clone());
    one.merge(&late);
    other.merge(&removal);
    assert_eq!(one, other);
    assert_eq!(present(&one), [0, 2]);
}

#[test]
fn a_change_cannot_claim_another_beginning_or_touch_an_entry() {
    let fleet = FleetId::default();
    let root = change(BTreeSet::new(), "first".into());
    assert_eq!(root.check_shape(fleet, machine(0)), Ok(()));
    assert_eq!(root.check_shape(fleet, machine(1)), Err(Invalid::Origin));

    let own = Origin::Group { machine: machine(1), founder: person(1), nonce: Nonce::default() };
    let usurper = Change { origin: Some(own), ..root.clone() };
    assert_eq!(usurper.check_shape(fleet, machine(1)), Err(Invalid::Origin));

    let overwrite = Change { settings: [("~fffe".into(), Vec::new().into())].into(), ..root };
    assert_eq!(overwrite.check_shape(fleet, machine(0)), Err(Invalid::Shape));
}

#[test]
fn a_later_title_replaces_the_ones_it_saw() {
    let mut document = Document::default();
    for (n, parents) in [vec![], vec![0], vec![0], vec![1, 2]].into_iter().enumerate() {
        let mut change = change(parents.into_iter().map(record).collect(), String::new());
        change.settings.extend([Setting::Title(format!("title {n}")).encode()]);
        document.apply(record(n), machine(0), &change).unwrap();
    }
    assert_eq!(document.title().unwrap().as_deref(), Some("title 3"));
    let loaded = Automerge::load(&document.save().unwrap()).unwrap();
    assert_eq!(loaded.get_all(ROOT, "title").unwrap().len(), 1);
}

/// `count` changes on top of the first, none of which sees another.
fn add_siblings(document: &mut Document, count: usize) {
    for n in 1..=count {
        let sibling = change([record(0)].into(), "sibling".into());
        document.apply(record(1_000 + n), machine(9), &sibling).unwrap();
    }
}

#[test]
fn a_flood_of_siblings_keeps_every_entry_and_needs_few_actors() {
    let mut document = Document::default();
    document.apply(record(0), machine(0), &change(BTreeSet::new(), "first".into())).unwrap();
    add_siblings(&mut document, 2_000);
    let mut retitle = change([record(3_000)].into(), "last".into());
    retitle.settings.extend([Setting::Title("new".into()).encode()]);
    document.apply(record(1), machine(0), &retitle).unwrap();

    assert_eq!(document.title().unwrap().as_deref(), Some("new"));
    assert_eq!(document.entries().unwrap().len(), 2_002);
    let changes = Automerge::load(&document.save().unwrap()).unwrap().get_changes(&[]);
    let actors = BTreeSet::from_iter(changes.iter().map(|change| change.actor_id()));
    assert_eq!(actors.len(), 129);
}

/// A random graph in which machines also fork their own history, as a restored one does.
fn graph() -> impl Strategy<Value = Vec<(MachineId, Change)>> {
    let step = (0..3u8, prop::collection::vec(any::<Index>(), 1..3), prop::bool::weighted(0.3));
    prop::collection::vec(step, 1..40).prop_map(|steps| {
        let changes = steps.into_iter().enumerate().map(|(n, (author, picks, retitle))| {
            let parents = picks.iter().filter(|_| n > 0).map(|pick| record(pick.index(n)));
            let mut change = change(parents.collect(), n.to_string());
            change.settings.extend(retitle.then(|| Setting::Title(n.to_string()).encode()));
            (machine(author), change)
        });
        changes.collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_order_of_arrival_gives_the_same_document(changes in graph()) {
        let mut forward = Document::default();
        for (n, (author, change)) in changes.iter().enumerate() {
            forward.apply(record(n), *author, change).unwrap();
        }
        let mut backward = Document::default();
        for _ in 0..changes.len() {
            for (n, (author, change)) in changes.iter().enumerate().rev() {
                backward.apply(record(n), *author, change).ok();
            }
        }
        prop_assert_eq!(forward.entries().unwrap().len(), changes.len());
        prop_assert_eq!(forward.entries().unwrap(), backward.entries().unwrap());
        prop_assert_eq!(forward.title().unwrap(), backward.title().unwrap());
        prop_assert!(Automerge::load(&backward.save().unwrap()).is_ok());
    }

    /// A released node flattens nothing, and must show the same title.
    #[test]
    fn flattening_changes_no_value(changes in graph(), flood_after in any::<Index>()) {
        let (mut whole, mut flattened) = (Document::default(), Document::default());
        for (n, (author, change)) in changes.iter().enumerate() {
            whole.apply(record(n), *author, change).unwrap();
            flattened.apply(record(n), *author, change).unwrap();
            if n == flood_after.index(changes.len()) {
                add_siblings(&mut flattened, 128);
            }
            prop_assert_eq!(whole.title().unwrap(), flattened.title().unwrap());
        }
        let mut entries = flattened.entries().unwrap();
        entries.retain(|entry| *entry != notice("sibling".into()));
        prop_assert_eq!(whole.entries().unwrap(), entries);
    }

    #[test]
    fn the_walk_finds_the_first_change_that_the_peer_lacks(
        changes in graph(),
        picks in prop::collection::vec(any::<Index>(), 0..4),
    ) {
        let node = |n: usize| Node { number: n as i64 + 1, parents: changes[n].1.parents.clone() };
        let nodes: BTreeMap<_, _> = (0..changes.len()).map(|n| (record(n), node(n))).collect();
        let mut heads: BTreeSet<_> = nodes.keys().copied().collect();
        heads.retain(|id| nodes.values().all(|node| !node.parents.contains(id)));
        let mut have: Vec<_> = picks.iter().map(|pick| record(pick.index(changes.len()))).collect();

        let (mut lacking, mut open) = (nodes.clone(), have.clone());
        while let Some(id) = open.pop() {
            open.extend(lacking.remove(&id).into_iter().flat_map(|node| node.parents));
        }
        have.push(record(usize::MAX));
        let Ok(first) = sync::first_missing(&heads, &have, |id| Ok::<_, Infallible>(nodes.get(&id).cloned()));
        prop_assert_eq!(first, lacking.values().map(|node| node.number).min());
    }
}
