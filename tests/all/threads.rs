//! Threads: who gets them, and that everyone reads the same.

use crate::harness::*;

#[test]
fn two_sides_write_apart_and_a_third_carries_the_absent_author() {
    let [mut a, mut b, mut c, outsider] = fleet(["a", "b", "c", "outsider"]);
    let thread = a.id("thread new 'Secret plans' --with b --with c");
    a.ok(&format!("say {thread} 'confidential: together'"));
    b.texts(&thread, 1);
    b.stop();
    a.ok(&format!("say {thread} 'confidential: from a'"));
    c.texts(&thread, 2);
    a.kill();
    c.stop();

    b.start();
    b.ok("say 'secret PLANS' 'confidential: from b'");
    b.ok(&format!("say {} 'confidential: b again'", &thread[..8]));
    c.start();
    let reading = b.texts(&thread, 4);
    b.reach(&c);
    c.texts(&thread, 4);
    b.stop();
    a.start();
    assert_eq!([a.texts(&thread, 4), c.texts(&thread, 4)], [reading.clone(), reading.clone()]);
    let mut sorted = reading;
    sorted.sort();
    assert_eq!(
        sorted,
        ["b again", "from a", "from b", "together"].map(|text| format!("confidential: {text}"))
    );

    a.reach(&outsider);
    outsider.refused(&format!("read {thread}"), "NOT_FOUND");
    assert!(
        a.has_on_disk("confidential")
            && !outsider.has_on_disk("confidential")
            && !outsider.has_on_disk("Secret plans")
    );
}

#[test]
fn a_newcomer_gets_the_history_and_a_removed_one_nothing_more() {
    let [a, b] = fleet(["a", "b"]);
    let thread = a.id("thread new Plans");
    a.ok("say Plans before");
    assert_eq!(a.ok("thread invite Plans b")["participants"], json!(["a", "b"]));
    assert_eq!(b.texts(&thread, 1), ["before"]);
    b.ok("thread title Plans 'Better plans'");
    a.until("threads", |data| data["threads"][0]["title"] == "Better plans");

    a.ok(&format!("thread remove {thread} b"));
    a.ok(&format!("say {thread} 'after the removal'"));
    a.reach(&b);
    b.refused(&format!("say {thread} hello"), "NOT_IN_THREAD");
    assert!(!b.has_on_disk("after the removal"));
    assert_eq!(b.ok("threads")["threads"], json!([]));
}

#[test]
fn lines_are_acknowledged_one_by_one_and_survive_a_kill() {
    let [mut a, mut b] = fleet(["a", "b"]);
    let thread = a.id("thread new Log --with b");
    let (mut events, mut say) = (a.watch("--thread Log"), a.spawn("say Log --lines --json"));
    say.write("first");
    assert_eq!(say.json()["id"], events.json()["message"]["id"]);

    b.stop();
    let lines: Vec<String> = (0..3000).map(|number| format!("line {number}")).collect();
    assert_eq!(say.finish(lines.join("\r\n").as_bytes()).text().lines().count(), 3000);
    a.kill();
    a.start();
    b.start();
    assert_eq!(b.texts(&thread, 3001)[1..], lines);
}

#[test]
fn reading_searching_and_unread_counts() {
    let [a, b] = fleet(["a", "b"]);
    a.ok("thread new Notes --with b");
    for words in ["one", "'100% Über'", "'- three'"] {
        a.ok(&format!("say Notes {words}"));
    }
    b.until("threads", |data| data["threads"][0]["unread"] == 3);
    assert_eq!(
        column(&b.ok("read Notes --last 2")["messages"], "text"),
        json!(["100% Über", "- three"])
    );
    assert_eq!(b.ok("read Notes --unread")["messages"], json!([]));
    assert_eq!(column(&b.ok("search '% über'")["messages"], "author"), json!(["a"]));
    assert_eq!(b.ok("search _")["messages"], json!([]));

    let second = a.id("thread new notes");
    assert!(a.refused("read Notes", "AMBIGUOUS").contains(&second));
    a.refused("thread new Other --with nobody", "UNKNOWN_RECIPIENT");
}

#[test]
fn a_retried_say_posts_once() {
    let [a] = fleet(["a"]);
    a.ok("thread new Notes");
    assert_eq!(a.id("say Notes once --idem k"), a.id("say Notes once --idem k"));
    a.refused("say Notes other --idem k", "IDEM_CONFLICT");
    a.feed("say Notes --lines --idem batch", b"x\n");
    a.feed("say Notes --lines --idem batch", b"x\ny\n");
    assert_eq!(a.texts("Notes", 0), ["once", "x", "y"]);
}

#[test]
fn a_retried_line_is_known_whichever_lines_come_before_it() {
    let [a] = fleet(["a"]);
    a.ok("thread new Log");
    for lines in ["one\ntwo\n", "\ntwo\nthree\n"] {
        assert_eq!(a.feed("--idem key say Log --lines", lines.as_bytes()).status, 0);
    }
    assert_eq!(a.texts("Log", 3), ["one", "two", "three"]);
}

#[test]
fn a_search_is_paged_and_a_bedo_pages_only_through_its_own_threads() {
    let [a] = fleet(["a"]);
    a.ok("thread new Notes");
    a.ok("thread new Other");
    let lines: String = (0..600).map(|number| format!("Étape {number}\n")).collect();
    assert_eq!(a.feed("say Notes --lines", lines.as_bytes()).status, 0);
    // The node sends no event when it has indexed them.
    let (index, start) = (a.home().join("search.db"), std::time::Instant::now());
    let count_indexed = || {
        let index = rusqlite::Connection::open_with_flags(
            &index,
            rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY,
        )?;
        index.query_row("SELECT count(*) FROM terms", [], |row| row.get::<_, i64>(0))
    };
    while count_indexed().unwrap_or(0) < 600 {
        assert!(start.elapsed() < PATIENCE, "{:?}", count_indexed());
        std::thread::yield_now();
    }
    let elsewhere = a.id("say Other étape");

    let (mut found, mut before) = (Vec::new(), String::new());
    for more in [true, true, false] {
        let page = a.ok(&format!("search ÉTAPE --thread Notes --last 200 {before}"));
        assert_eq!(page["more"], more);
        before = format!("--before {}", text(&page["messages"][0]["id"]));
        found.splice(0..0, list(&page["messages"]).iter().map(|message| text(&message["text"])));
    }
    assert_eq!(found, Vec::from_iter(lines.lines()));

    let shown = a.run("search étape --last 1");
    assert!(format!("{shown:?}").contains(&format!("--before {}", &elsewhere[..10])), "{shown:?}");
    assert_eq!(
        a.ok(&format!("search étape --last 1 --before {}", &elsewhere[..10]))["messages"][0]["text"],
        "Étape 599"
    );
    a.refused("search étape --before nonsense", "NOT_FOUND");
    assert_eq!(a.ok("--as chief search étape")["messages"], json!([]));
    a.refused(&format!("--as chief search étape --before {elsewhere}"), "NOT_FOUND");
}
