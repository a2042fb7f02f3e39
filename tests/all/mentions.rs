//! What counts as a mention, and what a thread is told when one wakes nobody.

use crate::harness::*;

/// A machine with the group `Team`, which holds a Bedo that answers "done" for each of `ids`.
fn team(ids: &[&str]) -> Machine {
    let [a] = fleet(["a"]);
    a.ok("thread new Team");
    for id in ids {
        a.ok(&format!("recruit {id} -- echo done"));
        a.ok(&format!("thread invite Team @{id}"));
    }
    a
}

fn woken(a: &Machine, words: &str) -> Vec<String> {
    let said = a.ok(&format!("say Team {}", quoted(words)));
    let bedo = |task| text(&a.ok(&format!("task show {}", text(task)))["bedo"]);
    list(&said["tasks"]).iter().map(bedo).collect()
}

fn woke_nobody(a: &Machine) -> Vec<String> {
    let messages = a.ok("read Team --all")["messages"].take();
    let notices = list(&messages).iter().filter(|message| message["kind"] == "notice");
    notices.map(|notice| text(&notice["text"])).filter(|notice| notice.contains(" woke")).collect()
}

#[test]
fn a_mention_needs_no_spaces_in_any_script_and_may_be_emphasised() {
    let a = team(&["dev", "小明", "dev二"]);
    for words in ["请@dev看一下", "@devさん", "_@dev_", "@dev.a님"] {
        assert_eq!(woken(&a, words), ["@dev.a"], "{words}");
    }
    assert_eq!(woken(&a, "请@小明看一下"), ["@小明.a"]);
    assert_eq!(woken(&a, "@dev二看一下"), ["@dev二.a"]);
    assert_eq!(woke_nobody(&a), [""; 0]);
}

#[test]
fn what_the_page_shows_as_code_or_as_a_link_wakes_nobody() {
    let a = team(&["dev"]);
    for words in ["~~~\n@dev\n~~~", "``a @dev``", "see\n\n    @dev", "[@dev](https://x.test)"] {
        assert_eq!(woken(&a, words), [""; 0], "{words}");
    }
}

#[test]
fn a_mention_that_matches_nobody_gets_a_notice() {
    let a = team(&["dev"]);
    a.ok("say Team '@a and @here are people'");
    let notice = "@dve woke nobody: the fleet has no Bedo of that name.";
    assert_eq!(a.ok("say Team '@dve look, @dve'")["notice"], notice);
    assert_eq!(woke_nobody(&a), [notice]);
    assert!(a.run("say Team @dve").text().contains(notice));

    a.ok("recruit dev -- echo over to @qa");
    a.tell("Team", "@dev go");
    a.until_notice("Team", "@qa woke nobody");
}

#[test]
fn a_message_for_a_retired_bedo_gets_a_notice_and_asks_for_no_turn() {
    let a = team(&["dev", "old"]);
    a.ok("thread lead Team @dev");
    a.ok("retire old");
    assert_eq!(woken(&a, "@old look"), [""; 0]);
    a.ok("retire dev");
    assert_eq!(woken(&a, "for the lead"), [""; 0]);
    let notices = ["old", "dev"].map(|id| format!("@{id}.a was not woken: it has been retired."));
    assert_eq!(woke_nobody(&a), notices);
}
