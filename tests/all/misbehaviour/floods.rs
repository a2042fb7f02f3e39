//! A peer that sends each kind of record without end. The node keeps a bounded part, and works on.

use std::{collections::BTreeSet, time::Instant};

use bedo_crdt::{Change, Content, Entry, Origin, Party, Setting};
use bedo_proto::{
    Body, CardId, Checksum, Kind, MachineId, Nonce, Record, RecordId, SecretKey, TaskId, Time,
    card::{Answer, Card, Outcome, Shown},
    cbor::Nested,
    code::Inputs,
    membership::{Admission, Person},
    presence::Profile,
    rights::{Right, Role},
    sealed::{Envelope, MailKey, OfflineFrame, Payload},
    task::{Cancel, Inquiry, Progress, Receipt, Request, State, Turn, Work},
    wire::{FleetFrame, Frame, KeeperFrame, ThreadFrame},
};
use serde::{Deserialize, Serialize};

use super::thread_with;
use crate::harness::{rogue::*, *};

const MIB: u64 = 1 << 20;
/// What `docs/protocol.md` allows a guest in a minute.
const GUESTS_RECORDS: usize = 600;

/// Bytes of no meaning, under any kind.
#[derive(Serialize, Deserialize)]
struct Filler<const KIND: u16>(String);

impl<const KIND: u16> Body for Filler<KIND> {
    const KIND: Kind = Kind(KIND);
}

/// Sends the frames a few at a time, since a link queues only so much, and gives the answers.
fn flood(rogue: &mut Rogue, frames: Vec<Frame>) -> Vec<Frame> {
    frames.chunks(8).flat_map(|frames| rogue.link.exchange(frames.to_vec())).collect()
}

fn count(frames: &[Frame], is_meant: impl Fn(&Frame) -> bool) -> usize {
    frames.iter().filter(|frame| is_meant(frame)).count()
}

/// How many of a rate limit's minutes can have begun since `start`.
fn minutes(start: Instant) -> usize {
    1 + start.elapsed().as_secs() as usize / 60
}

/// Checks that the node still runs a task. Gives the size of its store.
fn stored(machine: &mut Machine) -> u64 {
    assert_eq!(machine.ok("exec --machine a -- echo alive")["output"], "alive\n");
    machine.stop();
    machine.home().join("store.db").metadata().unwrap().len()
}

fn task(rogue: &Rogue, number: u64) -> TaskId {
    TaskId::new((1 << 32 | number).to_le_bytes(), rogue.key.id())
}

fn card(rogue: &Rogue, number: u64, summary: usize, outcome: Option<Outcome>) -> Frame {
    let shown = Shown {
        about: Default::default(),
        task: task(rogue, number),
        thread: None,
        asker: rogue.target,
        needs: Right::Exec,
        summary: "x".repeat(summary),
        reason: String::new(),
        raised: Time(0),
        expires: Time(1 << 50),
    };
    let approvers = [rogue.target].into();
    Frame::Mail(rogue.sign(&Card {
        shown: Nested::new(&shown),
        approvers,
        outcome,
        repeat_until: None,
        remarks: Default::default(),
    }))
}

/// A thread of the rogue's own, which nobody else is in: its first change, and `more` in a row.
fn own_thread(rogue: &Rogue, nonce: u8, more: usize, words: &str) -> Vec<Record> {
    let person = Person::of_machine(rogue.key.id(), String::new()).id;
    let founder = Party::Person(person);
    let origin = Origin::Group { machine: rogue.key.id(), founder, nonce: Nonce([nonce; 16]) };
    let thread = origin.id(rogue.fleet);
    let first = rogue.sign(&Change {
        thread,
        parents: BTreeSet::new(),
        origin: Some(origin),
        person,
        at: Time(0),
        entries: vec![Nested::new(&Entry::new(None, Content::Notice(words.to_owned())))],
        settings: [Setting::Title("Theirs".to_owned()).encode()].into(),
    });
    let next = |last: &Record| Some(rogue.sign(&rogue.change(thread, last, words)));
    std::iter::successors(Some(first), next).take(1 + more).collect()
}

/// As a keeper would bring it.
fn carried(rogue: &Rogue, record: Record) -> Frame {
    let page = ThreadFrame::Page { thread: thread_of(&record), records: vec![record], next: None };
    Frame::Mail(rogue.sign(&OfflineFrame::Thread(page)))
}

/// A thread in which the rogue says `words`, and only then invites its target.
fn history_and_invitation(rogue: &Rogue, words: &str) -> Vec<Record> {
    let mut history = own_thread(rogue, 0, 1, words);
    let target = Party::Person(Person::of_machine(rogue.target, String::new()).id);
    history.push(rogue.sign(&Change {
        entries: vec![Nested::new(&Entry::new(None, Content::Invite(target)))],
        ..rogue.change(thread_of(&history[0]), &history[1], "")
    }));
    history
}

fn thread_of(record: &Record) -> bedo_proto::ThreadId {
    record.open::<Change>().unwrap().thread
}

#[test]
fn ledger_records_of_every_kind_share_one_quota_that_void_admissions_do_not_renew() {
    let [mut a] = fleet(["a"]);
    let mut guest = Rogue::join(&a, "guest", "guest");
    for seed in 1..=6 {
        let key = SecretKey::from_seed([seed; 32]);
        let admission = guest.sign(&Admission {
            machine: key.id(),
            name: format!("m{seed}").parse().unwrap(),
            person: Person::of_machine(key.id(), String::new()),
            role: Role::Admin,
            at: Time(0),
            until: None,
        });
        let signer = key.signer(guest.fleet);
        macro_rules! of_each_kind {
            ($text:expr, $($kind:literal)*) => { [$(signer.sign(&Filler::<$kind>($text)).unwrap()),*] };
        }
        let batch = |number| of_each_kind!(format!("{number:15000}"), 1 2 3 4 5 6 7 8 99).to_vec();
        let batches = [vec![admission]].into_iter().chain((0..55).map(batch));
        flood(&mut guest, batches.map(|batch| Frame::Fleet(FleetFrame::Ledger(batch))).collect());
    }
    assert!((8 * MIB..20 * MIB).contains(&stored(&mut a)));
}

#[test]
fn of_many_large_profiles_one_is_kept() {
    let [mut a] = fleet(["a"]);
    let mut member = Rogue::join(&a, "member", "member");
    let profile = |version: u64| {
        let platform = format!("{version}{}", "x".repeat(400_000));
        let profile = Profile { version, platform, ..Profile::default() };
        Frame::Fleet(FleetFrame::Profile(member.sign(&profile)))
    };
    for frame in Vec::from_iter((100..160).map(profile)) {
        member.link.exchange([frame]);
    }
    assert!(
        text(&row(&a.ok("fleet")["machines"], "name", "member")["platform"]).starts_with("159")
    );
    assert!(stored(&mut a) < 4 * MIB);
}

#[test]
fn a_guest_gets_only_so_many_profiles_requests_cancels_and_inquiries_in() {
    let [mut a] = fleet(["a"]);
    let start = Instant::now();
    for name in ["requests", "cancels", "inquiries"] {
        let mut guest = Rogue::join(&a, name, "guest");
        let request = guest.request("true");
        let (executor, nonce) = (request.executor, request.start);
        let record = |number| match (name, task(&guest, number)) {
            ("requests", task) => guest.sign(&Request { task, ..request.clone() }),
            ("cancels", task) => guest.sign(&Cancel { task, executor, start: nonce }),
            (_, task) => guest.sign(&Inquiry { task, executor, heard: None }),
        };
        let frames = (0..1300).map(record).map(Frame::Mail).collect();
        let taken = count(&flood(&mut guest, frames), |frame| matches!(frame, Frame::Ack(_)));
        assert!((GUESTS_RECORDS..=GUESTS_RECORDS * minutes(start)).contains(&taken), "{name}");
    }

    let (mut guest, start) = (Rogue::join(&a, "profiles", "guest"), Instant::now());
    let profile = |version: u64| {
        let profile = Profile { version, release: version.to_string(), ..Profile::default() };
        Frame::Fleet(FleetFrame::Profile(guest.sign(&profile)))
    };
    let frames = (100..1400).map(profile).collect();
    flood(&mut guest, frames);
    let shown = row(&a.ok("fleet")["machines"], "name", "profiles")["version"].take();
    assert!(minutes(start) > 1 || text(&shown).parse::<usize>().unwrap() < 100 + GUESTS_RECORDS);
    assert!(stored(&mut a) < 20 * MIB);
}

#[test]
fn a_large_request_counts_as_many() {
    let [a] = fleet(["a"]);
    let (mut guest, start) = (Rogue::join(&a, "guest", "guest"), Instant::now());
    let request = guest.request(&"x".repeat(1 << 20));
    let frames = (0..45)
        .map(|number| guest.sign(&Request { task: task(&guest, number), ..request.clone() }))
        .map(Frame::Mail)
        .collect();
    let taken = count(&flood(&mut guest, frames), |frame| matches!(frame, Frame::Ack(_)));
    assert!((19..=19 * minutes(start)).contains(&taken), "{taken}");
}

#[test]
fn turns_that_wait_for_a_message_that_never_comes_hold_only_so_much() {
    let [a] = fleet(["a"]);
    let mut guest = Rogue::join(&a, "guest", "guest");
    let artifacts = vec!["x".repeat(1000).parse().unwrap(); 500];
    let turn = Turn {
        inputs: Inputs { artifacts, ..Inputs::default() },
        ..Turn::new("chief".parse().unwrap(), Default::default(), Default::default())
    };
    let states = Vec::from_iter((0..6).map(|_| {
        let request = Request { work: Nested::new(&Work::Turn(turn.clone())), ..guest.request("") };
        guest.mail(guest.sign(&request)).unwrap()
    }));
    assert_eq!(states, [&[State::Delivered; 4][..], &[State::Failed; 2]].concat());
}

#[test]
fn receipts_and_answers_about_nothing_and_unknown_mail_are_not_stored() {
    let [mut a] = fleet(["a"]);
    let mut guest = Rogue::join(&a, "guest", "guest");
    let mut progress = Progress::default();
    progress.answer = Some("x".repeat(100_000));
    let records = |number: u64| {
        let card = CardId::derive("none", &[&number.to_le_bytes()]);
        [
            guest.sign(&Receipt { task: task(&guest, number), progress: progress.clone() }),
            guest.sign(&Answer::new(card, true)),
            guest.sign(&Filler::<999>(format!("{number:x<60000}"))),
        ]
    };
    let frames = (0..100).flat_map(records).map(Frame::Mail).collect();
    assert_eq!(count(&flood(&mut guest, frames), |frame| matches!(frame, Frame::Ack(_))), 300);
    assert!(stored(&mut a) < MIB);
}

#[test]
fn a_keeper_holds_only_a_guests_share_of_sealed_letters() {
    let [mut a, mut away] = fleet(["a", "away"]);
    a.ok("config set keeper true");
    away.stop();
    let (mut guest, to) = (Rogue::join(&a, "guest", "guest"), key_of(&away));
    let mailbox = MailKey::of(&to).mailbox(Nonce::default());
    let payload = |offset| {
        let envelope = Envelope::of_chunk(to.id(), task(&guest, 0), Checksum::default(), offset);
        let chunk = Payload::Chunk(vec![0; 1 << 20]);
        let sealed = mailbox.seal(guest.key.id(), envelope, &chunk, [7; 32]).unwrap();
        Frame::Keeper(KeeperFrame::Leave(guest.sign(&sealed)))
    };
    let frames = (0..24).map(payload).collect();
    let is_taken =
        |frame: &Frame| matches!(frame, Frame::Keeper(KeeperFrame::Left { taken: true, .. }));
    assert_eq!(count(&flood(&mut guest, frames), is_taken), 15);
    assert!(stored(&mut a) < 17 * MIB);
}

#[test]
fn a_card_larger_than_any_honest_one_is_dropped_and_only_so_many_wait() {
    let [mut a] = fleet(["a"]);
    let mut guest = Rogue::join(&a, "guest", "guest");
    let large = (0..4).map(|number| card(&guest, number, 1 << 20, None));
    let frames = large.chain((4..200).map(|number| card(&guest, number, 10, None))).collect();
    flood(&mut guest, frames);
    assert_eq!(column(&a.ok("approvals")["cards"], "summary"), json!(vec!["x".repeat(10); 64]));
    assert!(stored(&mut a) < MIB);
}

#[test]
fn the_oldest_settled_cards_make_room_for_new_ones() {
    let [mut a] = fleet(["a"]);
    let mut guest = Rogue::join(&a, "guest", "guest");
    let denied = Some(Outcome::Denied { by: MachineId::default() });
    let frames = (0..500).map(|number| card(&guest, number, 20_000, denied)).collect();
    flood(&mut guest, frames);
    let newest = json!(task(&guest, 499));
    assert_eq!(list(&a.ok("approvals --all")["cards"]).last().unwrap()["task"], newest);
    assert!(stored(&mut a) < 10 * MIB);

    a.start();
    let kept = column(&a.ok("approvals --all")["cards"], "task");
    assert_eq!((list(&kept).len(), list(&kept).last()), (64, Some(&newest)));
}

#[test]
fn a_thread_that_this_machine_is_not_in_cannot_be_pushed_at_it() {
    let [mut a] = fleet(["a"]);
    let mut guest = Rogue::join(&a, "guest", "guest");
    let history = own_thread(&guest, 1, 20, &"unwanted ".repeat(10_000));
    let thread = thread_of(&history[0]);
    let pushes = history.iter().map(|record| ThreadFrame::Push { thread, record: record.clone() });
    let page = ThreadFrame::Page { thread, records: history[..1].to_vec(), next: None };
    flood(&mut guest, [page].into_iter().chain(pushes).map(Frame::Thread).collect());
    assert!(stored(&mut a) < MIB && !a.has_on_disk("unwanted"));
}

#[test]
fn a_guests_history_is_taken_only_so_far_without_an_invitation() {
    let [mut a] = fleet(["a"]);
    let mut guest = Rogue::join(&a, "guest", "guest");
    let honest = history_and_invitation(&guest, "before you came");
    let unwanted = (1..=40).flat_map(|nonce| own_thread(&guest, nonce, 0, &"x".repeat(1 << 20)));
    let frames = honest.into_iter().chain(unwanted).map(|it| carried(&guest, it)).collect();
    flood(&mut guest, frames);
    assert_eq!(a.texts("Theirs", 1), ["before you came"]);
    // The store holds each message twice: in its signed change, and in the index.
    assert!(stored(&mut a) < 34 * MIB);
}

#[test]
fn an_invalid_invitation_does_not_let_a_guest_push_its_history() {
    let [mut a] = fleet(["a"]);
    let mut guest = Rogue::join(&a, "guest", "guest");
    let words = "x".repeat(1 << 20);
    let target = Party::Person(Person::of_machine(guest.target, String::new()).id);
    let page = |nonce| {
        let first = own_thread(&guest, nonce, 0, &words).remove(0);
        let thread = thread_of(&first);
        let invitation = guest.sign(&Change {
            parents: BTreeSet::new(),
            entries: vec![Nested::new(&Entry::new(None, Content::Invite(target.clone())))],
            ..guest.change(thread, &first, "")
        });
        Frame::Thread(ThreadFrame::Page { thread, records: vec![first, invitation], next: None })
    };
    let frames = (0..4).map(page).collect();
    flood(&mut guest, frames);
    assert!(stored(&mut a) < MIB);
}

#[test]
fn a_page_that_could_not_be_stored_costs_a_guest_none_of_its_room() {
    let [a] = fleet(["a"]);
    let mut guest = Rogue::join(&a, "guest", "guest");
    let words = "x".repeat(1 << 20);
    let history = history_and_invitation(&guest, &words);
    let orphan = guest.sign(&guest.change(thread_of(&history[0]), &history[1], &words));
    let pages = [&history[..1], &vec![orphan; 15], &history[1..]].concat();
    let frames = pages.into_iter().map(|record| carried(&guest, record)).collect();
    flood(&mut guest, frames);
    assert!(a.texts("Theirs", 0) == [words]);
}

#[test]
fn a_guest_writes_to_a_shared_thread_only_so_fast() {
    let [a] = fleet(["a"]);
    let mut guest = Rogue::join(&a, "guest", "guest");
    let thread = thread_with(&a, "--with guest");
    let (head, start) = (guest.history(thread).pop().unwrap(), Instant::now());
    let next = |last: &Record| Some(guest.sign(&guest.change(thread, last, "more")));
    let changes = std::iter::successors(Some(head), next).skip(1).take(1300);
    let frames =
        changes.map(|record| Frame::Thread(ThreadFrame::Push { thread, record })).collect();
    flood(&mut guest, frames);
    let taken = a.texts("T", 0).len() - 1;
    assert!((GUESTS_RECORDS..=GUESTS_RECORDS * minutes(start)).contains(&taken), "{taken}");
}

#[test]
fn siblings_cost_memory_by_their_number_and_not_by_its_square() {
    const SIBLINGS: usize = 12_000;
    let [a] = fleet(["a"]);
    let mut member = Rogue::join(&a, "member", "member");
    let thread = thread_with(&a, "--with member");
    let head = member.history(thread).pop().unwrap();
    let sibling = |number: usize| member.sign(&member.change(thread, &head, &number.to_string()));
    let siblings: Vec<_> = (0..SIBLINGS).map(sibling).collect();
    for records in siblings.chunks(500).map(<[Record]>::to_vec) {
        member.link.exchange([Frame::Thread(ThreadFrame::Page { thread, records, next: None })]);
    }
    let before = a.peak_memory();
    assert_eq!(a.ok("thread title T Wide")["title"], "Wide");
    let grown = a.peak_memory() - before;
    assert!(grown < 8_000 * SIBLINGS as u64, "{} MiB", grown / MIB);

    let heads = member.link.exchange([Frame::Thread(ThreadFrame::Digest(Default::default()))]);
    let offered = |frame: Frame| -> Option<Vec<RecordId>> {
        let Frame::Thread(ThreadFrame::Heads(mut threads)) = frame else { return None };
        threads.pop().map(|(_, heads)| heads)
    };
    assert_eq!(heads.into_iter().find_map(offered).unwrap().len(), bedo_crdt::MAX_PARENTS);
    assert_eq!(a.texts("Wide", 0).len(), 1 + SIBLINGS);
}
