//! A member that holds a real key and speaks the real protocol, and breaks the rules.
//!
//! Where a forgery is refused, its honest counterpart is shown to work, so that the refusal is
//! known to come from the rule and not from a slip in the test.

mod floods;

use bedo_crdt::Change;
use bedo_proto::{
    FleetId, Kind, SecretKey, TaskId, ThreadId, Time,
    card::{Answer, Card, Shown},
    cbor::{self, Nested},
    grant::Grant,
    membership::{Admission, Person},
    rights::Role,
    task::{Request, State},
    wire::{FleetFrame, Frame, Refusal, ThreadFrame},
};

use crate::harness::{rogue::*, *};

/// A thread of `a` and `with` that holds one message.
fn thread_with(a: &Machine, with: &str) -> ThreadId {
    let id = a.id(&format!("thread new T {with}"));
    a.ok("say T original");
    id.parse().unwrap()
}

#[test]
fn a_stranger_gets_only_a_refusal() {
    let [a] = fleet(["a"]);
    assert_eq!(
        connect(&SecretKey::from_seed([9; 32]), &a, Vec::new()).err(),
        Some(Refusal::Stranger)
    );
    assert_eq!(a.ok("status")["machines"], 1);
}

#[test]
fn a_forged_author_is_refused() {
    let [a] = fleet(["a"]);
    let mut rogue = Rogue::join(&a, "rogue", "member");
    let (thread, owner) = (thread_with(&a, "--with rogue"), rogue.target);
    let head = rogue.history(thread).pop().unwrap();
    let as_owner = Change {
        person: head.open::<Change>().unwrap().person,
        ..rogue.change(thread, &head, "forged")
    };
    rogue.push(thread, rogue.forge(owner, &as_owner));
    rogue.push(thread, rogue.sign(&as_owner));
    rogue.push(thread, rogue.sign(&rogue.change(thread, &head, "honest")));
    assert_eq!(a.texts("T", 0), ["original", "honest"]);

    let request = Request { task: TaskId::new([1; 8], owner), ..rogue.request("true") };
    assert_eq!(
        [rogue.mail(rogue.forge(owner, &request)), rogue.mail(rogue.sign(&request))],
        [None, None]
    );
    assert_eq!(a.ok("audit")["entries"], json!([]));
}

#[test]
fn a_guest_cannot_write_as_another_person_by_admitting_itself_as_theirs() {
    let [a] = fleet(["a"]);
    let mut rogue = Rogue::join(&a, "rogue", "guest");
    let thread = thread_with(&a, "--with rogue");
    let head = rogue.history(thread).pop().unwrap();
    let owner = Person::of_machine(rogue.target, "a".to_owned());
    let own: Admission = rogue.ledger(Kind::ADMISSION)[0].open().unwrap();
    let void = rogue.sign(&Admission { person: owner.clone(), ..own });
    rogue.link.exchange([Frame::Fleet(FleetFrame::Ledger(vec![void]))]);

    let as_owner = Change { person: owner.id, ..rogue.change(thread, &head, "forged") };
    rogue.push(thread, rogue.sign(&as_owner));
    rogue.push(thread, rogue.sign(&rogue.change(thread, &head, "honest")));
    assert_eq!(a.texts("T", 0), ["original", "honest"]);
}

#[test]
fn a_replayed_request_runs_nothing() {
    let [mut a] = fleet(["a"]);
    let mut rogue = Rogue::join(&a, "rogue", "admin");
    let (request, withheld) = (rogue.request(&a.tally()), rogue.request(&a.tally()));
    assert_eq!(rogue.mail(rogue.sign(&request)), Some(State::Running));
    a.until_state(&request.task.to_string(), "completed");
    assert_eq!(rogue.mail(rogue.sign(&request)), Some(State::Completed));

    a.kill();
    a.start();
    let mut rogue = connect(&rogue.key, &a, Vec::new()).unwrap();
    assert_eq!(rogue.mail(rogue.sign(&request)), Some(State::Completed));
    assert_eq!(
        rogue.mail(rogue.sign(&withheld)),
        Some(State::Lost),
        "it was signed for an earlier start"
    );
    assert_eq!(a.tallied(), 1);
}

#[test]
fn a_request_for_another_machine_or_fleet_or_past_its_deadline_is_not_run() {
    let [a, b] = fleet(["a", "b"]);
    let mut rogue = Rogue::join(&a, "rogue", "admin");
    let request = rogue.request(&a.tally());
    assert_eq!(
        rogue.mail(rogue.sign(&Request { executor: key_of(&b).id(), ..request.clone() })),
        None
    );
    assert_eq!(rogue.mail(rogue.key.signer(FleetId([7; 32])).sign(&request).unwrap()), None);
    assert_eq!(
        rogue.mail(rogue.sign(&Request { deadline: Time(0), ..request })),
        Some(State::Expired)
    );
    assert_eq!((rogue.submit("true", &[]), a.tallied()), (Some(State::Running), 0));
}

#[test]
fn a_copied_grant_is_worthless_and_a_widened_one_gives_no_more() {
    let [a] = fleet(["a"]);
    let [mut holder, mut thief] = ["holder", "thief"].map(|name| Rogue::join(&a, name, "guest"));
    a.ok("grant new --to holder --allow exec --on a --command true --delegate");
    let root = thief.ledger(Kind::GRANT).remove(0);
    assert_eq!(thief.submit("true", std::slice::from_ref(&root)), Some(State::Denied));

    let widened = Grant {
        holder: thief.key.id(),
        parent: Some(root.id()),
        commands: Vec::new(),
        machines: None,
        ..root.open().unwrap()
    };
    assert_eq!(thief.submit("true", &[root.clone(), thief.sign(&widened)]), Some(State::Denied));
    let chain = [root, holder.sign(&widened)];
    assert_eq!(
        [thief.submit(&a.tally(), &chain), holder.submit(&a.tally(), &chain)],
        [Some(State::Denied); 2]
    );
    assert_eq!((thief.submit("true", &chain), a.tallied()), (Some(State::Running), 0));
}

#[test]
fn a_back_dated_admission_by_a_removed_admin_admits_nobody() {
    let [a] = fleet(["a"]);
    let (admin, mut friend) =
        (Rogue::join(&a, "admin", "admin"), Rogue::join(&a, "friend", "member"));
    let admit = |seed: u8| {
        let (key, name) = (SecretKey::from_seed([seed; 32]), format!("m{seed}"));
        let person = Person::of_machine(key.id(), name.clone());
        (
            admin.sign(&Admission {
                machine: key.id(),
                name: name.parse().unwrap(),
                person,
                role: Role::Member,
                at: Time(0),
                until: None,
            }),
            key,
        )
    };
    let (admission, key) = admit(1);
    assert!(connect(&key, &a, vec![admission]).is_ok());

    a.ok("machine remove admin");
    let (admission, key) = admit(2);
    assert!(connect(&key, &a, vec![admission.clone()]).is_err());
    friend.link.exchange([Frame::Fleet(FleetFrame::Ledger(vec![admission.clone()]))]);
    assert!(connect(&key, &a, vec![admission]).is_err());
    assert_eq!(column(&a.ok("fleet")["machines"], "name"), json!(["a", "friend", "m1"]));
}

#[test]
fn an_outsider_can_neither_read_a_thread_nor_write_to_it() {
    let [a] = fleet(["a"]);
    let [mut insider, mut outsider] =
        ["insider", "outsider"].map(|name| Rogue::join(&a, name, "admin"));
    let thread = thread_with(&a, "--with insider");
    let head = insider.history(thread).pop().unwrap();
    let asks = [
        ThreadFrame::Want { thread, have: Vec::new() },
        ThreadFrame::More { thread, from: 0 },
        ThreadFrame::Heads(vec![(thread, vec![head.id()])]),
        ThreadFrame::Digest(Default::default()),
        ThreadFrame::Push {
            thread,
            record: outsider.sign(&outsider.change(thread, &head, "let me in")),
        },
    ];
    let heard = cbor::encode(&outsider.link.exchange(asks.map(Frame::Thread)));
    assert!(
        !heard.windows(8).any(|window| window == b"original")
            && !heard.windows(32).any(|window| window == head.id().0)
    );
    assert_eq!(a.texts("T", 0), ["original"]);
}

#[test]
fn no_change_overwrites_or_deletes_anothers_message() {
    let [a] = fleet(["a"]);
    let mut rogue = Rogue::join(&a, "rogue", "admin");
    let thread = thread_with(&a, "--with rogue");
    let [first, victim] = &rogue.history(thread)[..] else { panic!() };
    let before = a.ok("read T --last 1")["messages"][0].take();

    // In the message's own place in the graph; then as a plain key named after it, set and emptied.
    rogue.push(
        thread,
        rogue.sign(&Change {
            at: victim.open::<Change>().unwrap().at,
            ..rogue.change(thread, first, "rewritten")
        }),
    );
    for value in [cbor::encode("rewritten"), Vec::new()] {
        let settings = [(text(&before["id"]), value.into())].into();
        rogue.push(
            thread,
            rogue.sign(&Change { settings, ..rogue.change(thread, victim, "refused") }),
        );
    }
    let after = a.ok("read T")["messages"].take();
    assert_eq!(row(&after, "text", "original"), before);
    assert_eq!(
        (&row(&after, "text", "rewritten")["author"], row(&after, "text", "refused")),
        (&json!("rogue"), Value::Null)
    );
}

#[test]
fn a_card_takes_only_an_entitled_answer_to_what_it_showed() {
    let [a] = fleet(["a"]);
    let (mut asker, mut admin) =
        (Rogue::join(&a, "asker", "member"), Rogue::join(&a, "admin", "admin"));
    let request = asker.request("echo harmless");
    let cards =
        |frame| if let Frame::Mail(record) = frame { record.open::<Card>().ok() } else { None };
    let card = asker.ask(Frame::Mail(asker.sign(&request)), cards).unwrap();
    let yes = |card: &Card| Answer::new(card.id(request.executor), true);

    asker.link.exchange([
        Frame::Mail(asker.sign(&yes(&card))),
        Frame::Mail(asker.forge(admin.key.id(), &yes(&card))),
    ]);
    let other = Card {
        shown: Nested::new(&Shown {
            summary: "echo other".to_owned(),
            ..card.shown.read().unwrap()
        }),
        ..card.clone()
    };
    admin.link.exchange([Frame::Mail(admin.sign(&yes(&other)))]);
    let swapped = Request { task: request.task, ..asker.request(&a.tally()) };
    assert_eq!(asker.mail(asker.sign(&swapped)), Some(State::Waiting));

    admin.link.exchange([Frame::Mail(admin.sign(&yes(&card)))]);
    assert_eq!(a.until_state(&request.task.to_string(), "completed")["output"], "harmless\n");
    assert_eq!(a.tallied(), 0);
}
